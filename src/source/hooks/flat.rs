//! A field whose records lie back to back in memory.

use std::ops::Range;

use crate::sys::prefetch;

/// The buffers of such a field.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flat<'a> {
    pub values: &'a [u8],
    /// The byte at which each record begins, and then the end. Empty if all have `row_bytes`.
    pub offsets: &'a [usize],
    pub row_bytes: usize,
    /// `axes` numbers for each record of a ragged field.
    pub shapes: &'a [usize],
    pub axes: usize,
}

impl<'a> Flat<'a> {
    #[inline]
    pub fn bytes(&self, record: u64) -> &'a [u8] {
        &self.values[self.span(record as usize)]
    }

    #[inline]
    pub fn shape(&self, record: u64) -> &'a [usize] {
        &self.shapes[record as usize * self.axes..][..self.axes]
    }

    /// Starts to load all of `records`, so that their cache misses overlap.
    #[inline]
    pub fn prefetch(&self, records: &[u64]) {
        records.iter().filter_map(|&record| self.offsets.get(record as usize)).for_each(prefetch);
        for &record in records {
            if let [first, .., last] | [first @ last] = self.bytes(record) {
                prefetch(first);
                prefetch(last);
            }
        }
    }

    #[inline]
    pub fn span(&self, record: usize) -> Range<usize> {
        match self.offsets {
            [] => record * self.row_bytes..(record + 1) * self.row_bytes,
            offsets => offsets[record]..offsets[record + 1],
        }
    }
}
