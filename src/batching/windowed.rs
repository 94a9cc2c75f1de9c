//! Batches of records that are alike, in length or in shape.
//!
//! An epoch's positions are cut into windows of a fixed length, whatever the world size, and each
//! window into batches. A step takes the next batch for each rank. A window has no more batches than
//! positions, so an offset is a window's start plus the batches that have been taken from it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::window::{Cut, Window, WindowRows};
use super::{BatchPlan, Batcher, Position, Ranks, RowPositions, Tail};
use crate::sampling::{KeyTable, Sampler};
use crate::types::lock;

/// The windows that stay sorted.
const KEPT: usize = 2;

/// How a window is made.
pub(crate) struct WindowRule {
    pub table: KeyTable,
    pub cut: Cut,
    pub batch_size: u64,
    /// A multiple of `batch_size`, below 2^32.
    pub window_len: u64,
    /// `None` where the order is not shuffled.
    pub seed: Option<u64>,
    pub tail: Tail,
}

impl WindowRule {
    /// The positions in a window. The longest batch of a window wastes the most on padding, so a
    /// window has many. With lanes it has fewer, since all its records' shards are open at once.
    pub fn window_len(batch_size: u64, has_lanes: bool) -> u64 {
        let wanted = match has_lanes {
            true => batch_size.saturating_mul(256).min(1 << 15),
            false => batch_size.saturating_mul(2048).clamp(1 << 16, 1 << 19),
        };
        (wanted / batch_size).max(1) * batch_size
    }

    /// The most memory that a batcher takes for epochs of that length.
    pub fn bytes(&self, epoch_len: u64) -> usize {
        let (kept, sorting) = Window::BYTES;
        self.window_len.min(epoch_len) as usize * (KEPT * kept + sorting)
    }
}

pub(crate) struct WindowedBatcher {
    sampler: Arc<dyn Sampler>,
    rule: Arc<WindowRule>,
    /// The seed of the ops' draws.
    seed: u64,
    ranks: Ranks,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The latest first.
    windows: Vec<Arc<Window>>,
    /// The number of batches, by epoch and window's start.
    counts: BTreeMap<(u64, u64), u64>,
}

impl WindowedBatcher {
    pub fn new(sampler: Arc<dyn Sampler>, rule: Arc<WindowRule>, seed: u64, ranks: Ranks) -> Self {
        Self { sampler, rule, seed, ranks, known: Mutex::default() }
    }

    fn window(&self, epoch: u64, start: u64) -> Arc<Window> {
        let Known { windows, counts } = &mut *lock(&self.known);
        let window =
            match windows.iter().position(|known| (known.epoch, known.start) == (epoch, start)) {
                Some(at) => windows.remove(at),
                None => {
                    windows.truncate(KEPT - 1);
                    let window = Window::new(&self.rule, &*self.sampler, epoch, start);
                    counts.retain(|&(other, _), _| other.abs_diff(epoch) <= 1);
                    counts.insert((epoch, start), window.batches.len() as u64);
                    Arc::new(window)
                }
            };
        windows.insert(0, Arc::clone(&window));
        window
    }

    /// The batches in a window.
    fn count(&self, epoch: u64, start: u64) -> u64 {
        let WindowRule { ref table, cut, batch_size, window_len, tail, .. } = *self.rule;
        if matches!(cut, Cut::Length { max_total: None }) && table.bad().count == 0 {
            let len = window_len.min(self.epoch_len() - start);
            return if tail == Tail::Drop { len / batch_size } else { len.div_ceil(batch_size) };
        }
        let known = lock(&self.known).counts.get(&(epoch, start)).copied();
        known.unwrap_or_else(|| self.window(epoch, start).batches.len() as u64)
    }

    /// The start of each window from that of `offset` on.
    fn starts_from(&self, offset: u64) -> impl Iterator<Item = u64> + use<> {
        let (len, end) = (self.rule.window_len, self.epoch_len());
        (if offset < end { offset - offset % len } else { end }..end).step_by(len as usize)
    }

    /// The offset of the batch that comes `ahead` batches after `position`, if the epoch has it.
    fn offset_after(&self, Position { epoch, offset }: Position, ahead: u64) -> Option<u64> {
        let mut ahead = ahead.saturating_add(offset % self.rule.window_len);
        self.starts_from(offset).find_map(|start| {
            match ahead.checked_sub(self.count(epoch, start)) {
                Some(beyond) => {
                    ahead = beyond;
                    None
                }
                None => Some(start + ahead),
            }
        })
    }
}

impl Batcher for WindowedBatcher {
    fn plan(&self, position: Position) -> BatchPlan {
        let own = self.offset_after(position, self.ranks.rank);
        // A rank without a batch of its own repeats a record, so that it takes the step too.
        let offset = own.or_else(|| self.offset_after(position, 0)).expect("a step is left");
        let batch = offset % self.rule.window_len;
        let least_rows = if self.rule.tail == Tail::Pad { self.rule.batch_size } else { 1 };
        let window = self.window(position.epoch, offset - batch);
        let rows = WindowRows::new(window, batch as usize, own.is_some(), least_rows as usize);

        let next = self.offset_after(position, self.ranks.world_size).unwrap_or(self.epoch_len());
        let next = self.normalised(Position { offset: next, ..position });
        let sampler = Arc::clone(&self.sampler);
        // Batch ops are keyed by the batch's own offset, so they draw alike at any world size.
        let keyed_by = Position { offset, ..position };
        BatchPlan {
            position,
            ..BatchPlan::new([keyed_by, next], self.seed, 0, sampler, RowPositions::Sorted(rows))
        }
    }

    fn steps_from(&self, Position { epoch, offset }: Position) -> u64 {
        let all: u64 = self.starts_from(offset).map(|start| self.count(epoch, start)).sum();
        let (left, ranks) =
            (all.saturating_sub(offset % self.rule.window_len), self.ranks.world_size);
        if self.rule.tail == Tail::Drop { left / ranks } else { left.div_ceil(ranks) }
    }

    fn has_step(&self, position: Position) -> bool {
        let last = if self.rule.tail == Tail::Drop { self.ranks.world_size - 1 } else { 0 };
        self.offset_after(position, last).is_some()
    }

    fn start_of(&self, epoch: u64, step: u64) -> Option<Position> {
        let start = Position { epoch, offset: 0 };
        let at = |step: u64| {
            let offset = self.offset_after(start, step.saturating_mul(self.ranks.world_size));
            Position { epoch, offset: offset.unwrap_or(self.epoch_len()) }
        };
        if step == 0 { Some(start) } else { self.has_step(at(step - 1)).then(|| at(step)) }
    }

    fn most_rows(&self) -> usize {
        let available = if self.rule.tail == Tail::Pad { u64::MAX } else { self.epoch_len() };
        self.rule.batch_size.min(available) as usize
    }

    fn epoch_len(&self) -> u64 {
        self.sampler.epoch_len()
    }
}
