//! A buffer that is read at random, and never changes.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{Budget, OutOfMemory, Pages};

/// A copy of some values in a mapping of its own. A large one gets huge pages, which spares a walk
/// of the page tables for nearly every read of a shuffled epoch.
#[derive(Debug)]
pub struct Frozen<T> {
    pages: Pages,
    len: usize,
    values: PhantomData<T>,
}

impl<T: bytemuck::Pod> Frozen<T> {
    pub fn new(values: &[T]) -> Result<Self, OutOfMemory> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let pages = Pages::new(bytes.len(), &Budget::new(u64::MAX))?;
        // SAFETY: the mapping is new, and at least that long.
        unsafe { pages.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(Self { pages, len: values.len(), values: PhantomData })
    }
}

impl<T: bytemuck::Pod> Deref for Frozen<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `new` wrote `len` values at the start of a page, and nothing writes there again.
        unsafe { std::slice::from_raw_parts(self.pages.start().cast(), self.len) }
    }
}
