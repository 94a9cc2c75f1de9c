//! Tables that an op works out from its arguments when it is first run.

use std::fmt;
use std::sync::OnceLock;

/// A clone starts empty, since it may be given other arguments. The `Debug` text, which is part of
/// the op's cache key, never changes.
pub(super) struct Prepared<T>(OnceLock<T>);

impl<T> Prepared<T> {
    pub fn get(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(make)
    }
}

impl<T> Default for Prepared<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Clone for Prepared<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> fmt::Debug for Prepared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
