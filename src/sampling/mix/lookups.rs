//! From how often a part has been drawn from, to its record, for many rows at once.

use super::Part;
use crate::sampling::Draw;
use crate::types::Permutation;

/// Looks up a chunk's rows in their parts' shuffles, four at a time, whichever parts they are of.
pub(super) struct Lookups<'l> {
    /// A row's index is at first its part's first offset, and in the end its own.
    draws: &'l mut [Draw],
    /// Each is a shuffle, a position in it, and a row.
    waiting: [(Permutation, u64, u8); 4],
    len: usize,
}

impl<'l> Lookups<'l> {
    pub fn new(draws: &'l mut [Draw]) -> Self {
        Self { draws, waiting: [(Permutation::new(1, 0), 0, 0); 4], len: 0 }
    }

    /// Adds the `rows` at which `part` has been drawn from so many times before.
    #[inline]
    pub fn add(&mut self, part: &Part, mut counts: &mut [u64], mut rows: &[u8]) {
        let len = part.len();
        while let Some(&first) = counts.first() {
            let (pass, start) = (first / len, first - first % len);
            let in_pass = counts.iter().take_while(|count| count.wrapping_sub(start) < len).count();
            let ((own, later), (own_rows, later_rows)) =
                (counts.split_at_mut(in_pass), rows.split_at(in_pass));
            let shuffle = part.shuffle(pass);
            for (count, &row) in own.iter_mut().zip(own_rows) {
                *count -= start;
                let index = part.offsets.start + if shuffle.is_some() { 0 } else { *count };
                self.draws[usize::from(row)] = Draw { index, occurrence: pass };
            }
            if let Some(shuffle) = shuffle {
                let fours = in_pass / 4 * 4;
                let draws = &mut *self.draws;
                shuffle.each(&own[..fours], |at, within| {
                    draws[usize::from(own_rows[at])].index += within
                });
                (fours..in_pass).for_each(|at| self.add_one((shuffle, own[at], own_rows[at])));
            }
            (counts, rows) = (later, later_rows);
        }
    }

    #[inline]
    fn add_one(&mut self, lookup: (Permutation, u64, u8)) {
        self.waiting[self.len] = lookup;
        self.len = (self.len + 1) % 4;
        if self.len == 0 {
            let found =
                Permutation::at_each(self.waiting.each_ref().map(|(own, at, _)| (own, *at)));
            for (&(.., row), within) in self.waiting.iter().zip(found) {
                self.draws[usize::from(row)].index += within;
            }
        }
    }

    pub fn finish(self) {
        for &(shuffle, position, row) in &self.waiting[..self.len] {
            self.draws[usize::from(row)].index += shuffle.at(position);
        }
    }
}
