//! Reading a shard's record in one call, for all the fields that a sample takes from it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::storage::ShardFile;
use crate::sys::Scratch;
use crate::types::Result;

/// A record up to this size is always read whole, and one over the other size never is.
const SMALL: u64 = 16 << 10;
const HUGE: u64 = 8 << 20;

/// Decides which of one dataset's records are read whole. Larger ones are, once a field has been
/// asked for that is much of its record. So a pass over the labels alone does not read the images.
#[derive(Default)]
pub(crate) struct WholeRecords {
    is_bulk_wanted: AtomicBool,
}

/// A record's bytes, and where they begin in their shard.
#[derive(Clone, Copy)]
pub(crate) struct Whole<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl WholeRecords {
    /// The record, if this sample has read it whole.
    pub fn recall<'a>(&self, record: u64, scratch: &'a Scratch) -> Option<Whole<'a>> {
        let bytes = scratch.recall(self.key(record))?;
        Some(Whole {
            start: bytemuck::pod_read_unaligned(scratch.recall(self.key(!record))?),
            bytes,
        })
    }

    /// Reads the record that lies at `place`, if that is worth it.
    pub fn read<'a>(
        &self,
        record: u64,
        (file, place): (&ShardFile, &Range<u64>),
        scratch: &'a Scratch,
    ) -> Result<Option<Whole<'a>>> {
        let len = place.end.saturating_sub(place.start);
        if len > if self.is_bulk_wanted.load(Relaxed) { HUGE } else { SMALL } {
            return Ok(None);
        }
        let bytes = file.read(place.start, len, scratch)?;
        scratch.remember_read(self.key(record), bytes)?;
        scratch.remember(self.key(!record), bytemuck::bytes_of(&place.start))?;
        Ok(Some(Whole { start: place.start, bytes }))
    }

    /// Notes that a field of `len` bytes was read by itself, from the record at `place`.
    pub fn note_field(&self, len: u64, place: &Range<u64>) {
        if len >= (place.end - place.start) / 4 {
            self.is_bulk_wanted.store(true, Relaxed);
        }
    }

    /// A record's bytes are kept in the scratch space under its number, and their start under the
    /// complement of that.
    fn key(&self, record: u64) -> [u64; 2] {
        [std::ptr::from_ref(self).addr() as u64, record]
    }
}

impl<'a> Whole<'a> {
    /// Its `len` bytes from `offset` of the shard on, which lie within it.
    pub fn part(self, offset: u64, len: u64) -> &'a [u8] {
        &self.bytes[(offset - self.start) as usize..][..len as usize]
    }

    pub fn place(self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }
}
