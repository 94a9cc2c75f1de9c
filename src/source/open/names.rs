//! Paths and URLs as bytes, which is how listings and index files hold them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::storage::Codec;

#[inline]
pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// What follows the last slash, or all of `path` if it has none.
pub(crate) fn last_part(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Whether `name` has one of the `endings`, in any case, before any ending of compression.
pub(crate) fn ends_in(name: &[u8], endings: &[&str]) -> bool {
    fn without<'n>(name: &'n [u8], ending: &str) -> Option<&'n [u8]> {
        let (stem, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        end.eq_ignore_ascii_case(ending.as_bytes()).then_some(stem)
    }
    let name = Codec::ENDINGS.iter().find_map(|ending| without(name, ending)).unwrap_or(name);
    endings.iter().any(|ending| without(name, ending).is_some())
}
