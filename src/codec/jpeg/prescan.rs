//! The first pass over a scan, which finds where its MCUs begin and checks that it is undamaged.
//!
//! Restart intervals can be skimmed side by side. Without them, cursors start at arbitrary bits.
//! Such a cursor reads nonsense at first, but Huffman codes soon resynchronise. All that it found
//! is right from the first MCU boundary that the cursor before it also reached.

use super::cursors::{CURSORS, Cursors, Halt, MAX_RUN_BLOCKS, SyncPoint};
use super::header::Header;
use super::unstuff::{ScanData, ends_properly};
use crate::sys::{OutOfMemory, Scratch};

/// The most bytes that a cursor is given at once, which bounds the lists of what cursors found.
const PIECE: usize = 32 << 10;
/// About how many MCUs a cursor skims past its piece, for the next cursor to synchronise in.
const OVERLAP: usize = 3;

/// The sync point of every MCU whose number is a multiple of `spacing`.
pub struct SyncPoints<'a> {
    pub points: &'a mut [SyncPoint],
    pub spacing: usize,
}

/// The spacing at which the points take no more memory than the scan.
pub fn spacing(header: &Header<'_>) -> usize {
    (header.frame.mcus() * size_of::<SyncPoint>()).div_ceil(header.data.len().max(64 << 10))
}

impl SyncPoints<'_> {
    #[inline]
    fn insert(&mut self, mcu: usize, point: SyncPoint) {
        let index = match self.spacing {
            1 => mcu,
            spacing if mcu.is_multiple_of(spacing) => mcu / spacing,
            _ => return,
        };
        if let Some(slot) = self.points.get_mut(index) {
            *slot = point;
        }
    }

    /// Inserts what `moved` makes of the points of the MCUs from `first` on.
    #[inline]
    fn insert_all(
        &mut self,
        first: usize,
        points: &[SyncPoint],
        moved: impl Fn(&SyncPoint) -> SyncPoint,
    ) {
        let index = first.div_ceil(self.spacing);
        let points = points.iter().skip(index * self.spacing - first).step_by(self.spacing);
        self.points.iter_mut().skip(index).zip(points).for_each(|(to, point)| *to = moved(point));
    }
}

/// Returns `None` if the scan is damaged or irregular in any way.
pub fn prescan<'a>(
    header: &Header<'_>,
    stream: &ScanData<'_>,
    cursors: &mut Cursors<'_>,
    scratch: &'a Scratch,
) -> Result<Option<SyncPoints<'a>>, OutOfMemory> {
    let (mcus, spacing) = (header.frame.mcus(), spacing(header));
    let found = SyncPoints { points: scratch.zeroed(mcus.div_ceil(spacing))?, spacing };
    let mut prescan = Prescan { stream, cursors, found, mcus };
    let end = if stream.ends.len() > 1 {
        prescan.by_intervals(header.interval())
    } else {
        let capacity = mcus.min(PIECE / 8) + 2 * prescan.cursors.longest_run();
        prescan.by_speculation(scratch.uncleared_of(CURSORS * capacity)?)
    };
    let unread = end.and_then(|bit| stream.len.checked_sub(bit.div_ceil(8)));
    let found = prescan.found;
    (0..CURSORS).for_each(|cursor| cursors.stop(cursor));
    Ok(unread.is_some_and(|unread| ends_properly(unread, stream.rest)).then_some(found))
}

struct Prescan<'w, 'l, 'a> {
    stream: &'w ScanData<'w>,
    cursors: &'w mut Cursors<'l>,
    found: SyncPoints<'a>,
    mcus: usize,
}

/// How far the scan is known for certain.
struct Progress {
    mcu: usize,
    point: SyncPoint,
}

impl Prescan<'_, '_, '_> {
    /// Returns the bit at which the last MCU ends.
    fn by_intervals(&mut self, interval: usize) -> Option<usize> {
        let (stream, longest) = (self.stream, self.cursors.longest_run());
        let mut waiting = 0..stream.ends.len();
        let mut jobs = [(0, 0, SyncPoint::default()); CURSORS];
        let (mut ends, mut last_bit) = ([SyncPoint::default(); MAX_RUN_BLOCKS], None);
        loop {
            for (cursor, job) in jobs.iter_mut().enumerate() {
                if self.cursors.is_idle(cursor)
                    && let Some(number) = waiting.next()
                {
                    let byte = number.checked_sub(1).map_or(0, |before| stream.ends[before]);
                    let (mcu, bit) = (number * interval, 8 * byte as usize);
                    *job = (number, mcu, SyncPoint::at(bit));
                    self.found.insert(mcu, job.2);
                    self.cursors.start(cursor, bit, interval.min(self.mcus - mcu).min(longest));
                }
            }
            let Some(halt) = self.cursors.skim::<CURSORS>() else { return last_bit };
            let (number, mcu, point) = &mut jobs[halt.cursor];
            let (end_mcu, end_byte) =
                (self.mcus.min((*number + 1) * interval), stream.ends[*number]);
            for &end in self.mcu_ends(&halt, *point, &mut ends) {
                (*mcu, *point) = (*mcu + 1, end);
                if *mcu < end_mcu {
                    self.found.insert(*mcu, end);
                }
            }
            if halt.failed || point.bit > 8 * end_byte {
                return None;
            } else if *mcu < end_mcu {
                self.cursors.start(halt.cursor, point.bit as usize, longest.min(end_mcu - *mcu));
                continue;
            } else if end_mcu == self.mcus {
                last_bit = Some(point.bit as usize);
            } else if point.bit.div_ceil(8) != end_byte {
                // `crop` counts on the next interval beginning at the next byte.
                return None;
            }
            self.cursors.stop(halt.cursor);
        }
    }

    /// Returns the bit at which the last MCU ends. `lists` is a buffer for each cursor's points.
    fn by_speculation(&mut self, lists: &mut [SyncPoint]) -> Option<usize> {
        let capacity = lists.len() / CURSORS;
        let mut known = Progress { mcu: 0, point: SyncPoint::default() };
        while known.mcu < self.mcus {
            let before = known.mcu;
            let counts = self.speculate(known.point.bit as usize, lists);
            for (list, count) in lists.chunks(capacity).zip(counts) {
                self.synchronise(&mut known, &list[..count])?;
            }
            if known.mcu == before || known.point.bit as usize > 8 * self.stream.len {
                return None;
            }
        }
        Some(known.point.bit as usize)
    }

    /// Skims a piece with each cursor, the first from `from`. Returns how many points each listed.
    fn speculate(&mut self, from: usize, lists: &mut [SyncPoint]) -> [usize; CURSORS] {
        let (capacity, longest) = (lists.len() / CURSORS, self.cursors.longest_run());
        let left = 8 * self.stream.len - from;
        let piece = left.div_ceil(CURSORS * left.div_ceil(CURSORS * 8 * PIECE).max(1));
        let (mut counts, mcu_bits) = ([1; CURSORS], (8 * self.stream.len / self.mcus).max(1));
        let run = |bits_left: usize| (bits_left / mcu_bits + OVERLAP).min(longest);
        for cursor in 0..CURSORS {
            let bit = from + (cursor * piece).min(left);
            lists[cursor * capacity] = SyncPoint::at(bit);
            self.cursors.start(cursor, bit, run(piece));
        }
        while let Some(halt) = self.cursors.skim::<CURSORS>() {
            let cursor = halt.cursor;
            let (list, count) = (&mut lists[cursor * capacity..][..capacity], &mut counts[cursor]);
            *count += self.mcu_ends(&halt, list[*count - 1], &mut list[*count..]).len();
            let (bit, start) = (self.cursors.bit(cursor), from + cursor * piece);
            let end = (start + piece).min(from + left);
            if halt.failed && cursor > 0 && bit < (start + piece / 2).min(end) {
                // Most likely it had not yet synchronised.
                (list[0], *count) = (SyncPoint::at(bit + 1), 1);
                self.cursors.start(cursor, bit + 1, longest);
            } else if !halt.failed && bit < end && *count + longest <= capacity {
                self.cursors.start(cursor, bit, run(end - bit));
            } else {
                self.cursors.stop(cursor);
            }
        }
        counts
    }

    /// Skims on from `known` until it meets a point of `list`, and then accepts the rest of `list`.
    fn synchronise(&mut self, known: &mut Progress, mut list: &[SyncPoint]) -> Option<()> {
        while known.mcu < self.mcus && known.point.bit as usize <= 8 * self.stream.len {
            list = &list[list.iter().take_while(|point| point.bit < known.point.bit).count()..];
            let Some((met, rest)) = list.split_first() else { break };
            if met.bit == known.point.bit {
                let offset: [i16; 4] =
                    std::array::from_fn(|c| known.point.dc[c].wrapping_sub(met.dc[c]));
                let rest = &rest[..rest.len().min(self.mcus - known.mcu)];
                let moved = |point: &SyncPoint| SyncPoint {
                    bit: point.bit,
                    dc: std::array::from_fn(|c| point.dc[c].wrapping_add(offset[c])),
                };
                self.found.insert_all(known.mcu + 1, rest, moved);
                let point = moved(rest.last().unwrap_or(met));
                *known = Progress { mcu: known.mcu + rest.len(), point };
                break;
            }
            self.cursors.start(0, known.point.bit as usize, 1);
            let halt = self.cursors.skim::<1>().filter(|halt| !halt.failed)?;
            let point = self.mcu_ends(&halt, known.point, &mut [SyncPoint::default()])[0];
            *known = Progress { mcu: known.mcu + 1, point };
            self.found.insert(known.mcu, point);
        }
        Some(())
    }

    /// The point after each MCU of a skimmed run that began at `start`. They are written to `room`.
    fn mcu_ends<'r>(
        &self,
        halt: &Halt,
        start: SyncPoint,
        room: &'r mut [SyncPoint],
    ) -> &'r [SyncPoint] {
        let ends = &mut room[..halt.mcus];
        self.cursors.mcu_ends(halt.cursor, start.dc, ends);
        ends
    }
}
