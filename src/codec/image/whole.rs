//! The checkpoint of a PNG or a lossy WebP: a mark that the file has been read to its end without an
//! error. Only then may a decode stop at the crop, so that no error depends on where that falls.

use super::Context;
use crate::storage::Lookup;
use crate::sys::Scratch;

/// Version 1. The top two bits set it apart from the versions of a JPEG's checkpoints.
const MARK: &[u8] = &[0xC1];
/// The rest of a smaller file is read about as soon as its mark.
const MIN_FILE_LEN: usize = 4 << 10;

pub(super) struct Wholeness<'a>(Option<Lookup<'a>>);

impl<'a> Wholeness<'a> {
    pub fn look_up(file: &[u8], context: &Context<'a>) -> Self {
        let store = context.checkpoints.filter(|_| file.len() >= MIN_FILE_LEN);
        Self(store.and_then(|store| store.look_up(context.record, file, context.scratch)))
    }

    pub fn is_known(&self) -> bool {
        self.0.as_ref().is_some_and(|found| found.checkpoints == Some(MARK))
    }

    /// Notes that all of the file has been read, now or earlier.
    pub fn confirm(self, scratch: &Scratch) {
        if let Some(lookup) = self.0.as_ref().filter(|_| !self.is_known()) {
            lookup.save(MARK, scratch);
        }
    }
}
