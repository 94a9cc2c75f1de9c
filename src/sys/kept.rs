//! A value that a scratch space keeps from one sample to the next, such as a decoder's tables.

use std::any::TypeId;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Budget, OutOfMemory, Pages};

/// Holds one value, and its type, while nobody uses it.
#[derive(Debug, Default)]
pub(super) struct Keeper(RefCell<Option<(TypeId, Pages)>>);

impl Keeper {
    /// The value that was last given back, or all zeros if that is in use or of another type.
    pub fn take<T: bytemuck::Zeroable + 'static>(
        &self,
        budget: &Arc<Budget>,
    ) -> Result<Kept<'_, T>, OutOfMemory> {
        const { assert!(align_of::<T>() <= 4096 && !std::mem::needs_drop::<T>()) };
        let held = self.0.take().filter(|(kind, _)| *kind == TypeId::of::<T>());
        let pages = match held {
            Some((_, pages)) => pages,
            None => Pages::new(size_of::<T>(), budget)?,
        };
        Ok(Kept { pages: ManuallyDrop::new(pages), keeper: self, value: PhantomData })
    }
}

/// A value that goes back to its scratch space when this is dropped.
pub(crate) struct Kept<'a, T: 'static> {
    pages: ManuallyDrop<Pages>,
    keeper: &'a Keeper,
    value: PhantomData<T>,
}

impl<T> Deref for Kept<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the pages are aligned and large enough. They were mapped as zeros, which are a
        // `T`, and have only been written as a `T` since.
        unsafe { &*self.pages.start().cast() }
    }
}

impl<T> DerefMut for Kept<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and nothing else has the pages.
        unsafe { &mut *self.pages.start().cast() }
    }
}

impl<T> Drop for Kept<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let pages = unsafe { ManuallyDrop::take(&mut self.pages) };
        self.keeper.0.replace(Some((TypeId::of::<T>(), pages)));
    }
}

#[cfg(test)]
mod tests {
    use crate::sys::Scratch;

    #[test]
    fn a_value_outlives_a_reset_but_is_never_shared_or_taken_for_another_type() {
        let mut scratch = Scratch::default();
        *scratch.kept::<u8>().unwrap() = 7;
        scratch.reset();
        let first = scratch.kept::<u8>().unwrap();
        assert_eq!((*first, *scratch.kept::<u8>().unwrap()), (7, 0));
        drop(first);
        assert_eq!(*scratch.kept::<u32>().unwrap(), 0);
    }
}
