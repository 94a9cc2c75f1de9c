//! A run of an epoch's positions, sorted by their records' keys and cut into batches.

use std::ops::Range;
use std::sync::Arc;

use super::{Tail, WindowRule};
use crate::sampling::{CHUNK, Draw, Sampler, Stream, UNKNOWN};
use crate::types::{Permutation, keyed};

/// In a shuffle, lengths that agree in this many leading bits count as equal, which is within 3%.
/// They stay in the shuffle's order, so that each epoch makes other batches of the same sizes.
const LENGTH_BITS: u32 = 5;

/// Which rows may share a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cut {
    /// Those of like length, and so few that their number times the longest is at most this.
    Length { max_total: Option<f64> },
    /// Those of one shape.
    Shape,
}

pub(super) struct Window {
    pub epoch: u64,
    /// Its first position.
    pub start: u64,
    /// Its positions, less `start`, sorted by key. Those whose key is unknown come last.
    sorted: Vec<u32>,
    known: usize,
    /// Each batch's part of `sorted`, in the order in which they are taken.
    pub batches: Vec<Range<u32>>,
}

impl Window {
    /// The most bytes that a position takes in a window, and besides while that is being sorted.
    pub const BYTES: (usize, usize) = (12, 28);

    pub fn new(rule: &WindowRule, sampler: &dyn Sampler, epoch: u64, start: u64) -> Self {
        let mut len = rule.window_len.min(sampler.epoch_len() - start);
        let drops_short =
            rule.tail == Tail::Drop && !matches!(rule.cut, Cut::Length { max_total: Some(_) });
        if drops_short && matches!(rule.cut, Cut::Length { .. }) {
            // After sorting, it would always be the longest records that are dropped.
            len -= len % rule.batch_size;
        }
        let keys = keys_of(rule, sampler, epoch, start..start + len);
        let entry = |(slot, &key): (u64, &u64)| {
            u64::from(rule.cut.group_of(key, rule.seed.is_some())) << 32 | slot
        };
        let mut entries: Vec<_> = (0..).zip(&keys).map(entry).collect();
        entries.sort_unstable();

        let mut batches = rule.cut.batches(&entries, &keys, rule.batch_size);
        batches.retain(|batch| !drops_short || batch.len() as u64 == rule.batch_size);
        let sorted: Vec<_> = entries.iter().map(|&entry| entry as u32).collect();
        let known = sorted.partition_point(|&slot| keys[slot as usize] != UNKNOWN);
        drop((keys, entries));
        let batches = match rule.seed {
            Some(seed) => {
                let order = Permutation::new(
                    batches.len() as u64,
                    keyed(Stream::Batches.key(seed, epoch), start),
                );
                (0..batches.len() as u64)
                    .map(|turn| batches[order.at(turn) as usize].clone())
                    .collect()
            }
            None => {
                let slots = |batch: &Range<u32>| &sorted[batch.start as usize..batch.end as usize];
                batches.sort_by_cached_key(|batch| slots(batch).iter().min().copied());
                batches.shrink_to_fit();
                batches
            }
        };
        Self { epoch, start, sorted, known, batches }
    }
}

/// The key of the record that each position draws.
fn keys_of(
    rule: &WindowRule,
    sampler: &dyn Sampler,
    epoch: u64,
    positions: Range<u64>,
) -> Vec<u64> {
    let (table, mut keys) = (rule.table.values(), Vec::from_iter(positions));
    let mut draws = [Draw::default(); CHUNK];
    for chunk in keys.chunks_mut(CHUNK) {
        sampler.draw(epoch, chunk, &mut draws[..chunk.len()]);
        chunk.iter_mut().zip(&draws).for_each(|(key, draw)| *key = table[draw.index as usize]);
    }
    keys
}

impl Cut {
    /// What a key is sorted by.
    fn group_of(self, key: u64, is_shuffled: bool) -> u32 {
        let ignored_bits = if is_shuffled { f32::MANTISSA_DIGITS - 1 - LENGTH_BITS } else { 0 };
        match self {
            _ if key == UNKNOWN => u32::MAX,
            Self::Length { .. } => (f64::from_bits(key) as f32).to_bits() >> ignored_bits,
            Self::Shape => (key >> 33) as u32,
        }
    }

    /// Cuts sorted `entries`, each a group above a slot of `keys`. An unknown key is a batch alone.
    fn batches(self, entries: &[u64], keys: &[u64], batch_size: u64) -> Vec<Range<u32>> {
        let key_of = |entry: &u64| keys[*entry as u32 as usize];
        let (mut batches, mut open, mut previous) = (Vec::new(), 0..0u32, UNKNOWN);
        for group in entries.chunk_by(|a, b| a >> 32 == b >> 32) {
            // Lengths are ordered as their bits are.
            let longest = f64::from_bits(group.iter().map(key_of).max().unwrap_or(0));
            for key in group.iter().map(key_of) {
                let rows = open.len() as u64 + 1;
                let fits = match self {
                    _ if key == UNKNOWN || rows > batch_size => false,
                    Self::Length { max_total } => {
                        max_total.is_none_or(|most| rows as f64 * longest <= most)
                    }
                    Self::Shape => key == previous,
                };
                if !fits && !open.is_empty() {
                    batches.push(open.clone());
                    open.start = open.end;
                }
                (open.end, previous) = (open.end + 1, key);
            }
        }
        batches.extend(Some(open).filter(|last| !last.is_empty()));
        batches
    }
}

/// One batch of a window.
pub(super) struct WindowRows {
    window: Arc<Window>,
    batch: Range<usize>,
    /// 0 if the batch is only a repeat of another rank's.
    pub own_rows: usize,
    /// The rows after `own_rows` repeat the batch from its start.
    pub len: usize,
}

impl WindowRows {
    pub fn new(window: Arc<Window>, batch: usize, is_own: bool, least_rows: usize) -> Self {
        let batch = window.batches[batch].start as usize..window.batches[batch].end as usize;
        let own_rows = if is_own { batch.len() } else { 0 };
        Self { window, batch, own_rows, len: own_rows.max(least_rows) }
    }

    /// Fills `positions` with those of the rows from `first` on.
    pub fn positions(&self, first: usize, positions: &mut [u64]) {
        for (position, row) in positions.iter_mut().zip(first..) {
            *position = self.position(self.batch.start + row % self.batch.len());
        }
    }

    /// Positions that fit the batch as well as `row` does: up to `most` of its other rows, and as
    /// many that were sorted just before it, or after it where there are none.
    pub fn stand_ins(&self, row: usize, most: usize) -> Vec<u64> {
        let (Range { start, end }, known) = (self.batch.clone(), self.window.known);
        let others = (1..end - start).map(|later| start + (row + later) % (end - start));
        let near = (0..start.min(known)).rev().chain(end..known);
        others.take(most).chain(near.take(most)).map(|at| self.position(at)).collect()
    }

    fn position(&self, sorted_at: usize) -> u64 {
        self.window.start + u64::from(self.window.sorted[sorted_at])
    }
}
