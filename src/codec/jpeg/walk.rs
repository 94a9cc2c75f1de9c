//! The first pass over a scan, which finds where its MCUs begin and that it has no fault.
//!
//! Restart intervals can be walked side by side. Without them, lanes are set down at arbitrary
//! bits. Such a lane reads nonsense at first, but soon falls into step with the true codes, and
//! from the first MCU boundary that it shares with the lane before it, all that it found is true.

use super::header::Header;
use super::huffman::extend;
use super::lanes::{Halt, LANES, Lanes};
use super::unstuff::{Stream, is_closed, word_at};
use crate::sys::{OutOfMemory, Scratch};

/// The most bytes that a lane is given at once, which bounds the lists of what lanes found.
const PIECE: usize = 32 << 10;

/// All that is needed to decode from the start of an MCU.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub struct Point {
    pub bit: u32,
    /// The last DC coefficient of each component.
    pub dc: [i16; 4],
}

impl Point {
    fn at(bit: usize) -> Self {
        Self { bit: bit as u32, dc: [0; 4] }
    }
}

/// The point of every MCU whose number is a multiple of `spacing`.
pub struct Found<'a> {
    pub points: &'a mut [Point],
    pub spacing: usize,
}

/// The spacing at which the points take no more room than the scan.
pub fn spacing(header: &Header<'_>) -> usize {
    (header.frame.mcus() * size_of::<Point>()).div_ceil(header.data.len().max(64 << 10))
}

impl Found<'_> {
    #[inline]
    fn note(&mut self, mcu: usize, point: Point) {
        let index = match self.spacing {
            1 => mcu,
            spacing if mcu.is_multiple_of(spacing) => mcu / spacing,
            _ => return,
        };
        if let Some(place) = self.points.get_mut(index) {
            *place = point;
        }
    }
}

/// Returns `None` if the scan has any fault or oddity.
pub fn walk<'a>(
    header: &Header<'_>,
    stream: &Stream<'_>,
    lanes: &mut Lanes<'_>,
    scratch: &'a Scratch,
) -> Result<Option<Found<'a>>, OutOfMemory> {
    let (mcus, spacing) = (header.frame.mcus(), spacing(header));
    let found = Found { points: scratch.zeroed(mcus.div_ceil(spacing))?, spacing };
    let mut walk = Walk { stream, lanes, found, mcus };
    let end = if stream.ends.len() > 1 {
        walk.by_intervals(header.interval())
    } else {
        let room = mcus.min(PIECE / 8) + 2 * walk.lanes.longest_run();
        walk.by_guesses(scratch.zeroed(LANES * room)?)
    };
    let unread = end.and_then(|bit| stream.len.checked_sub(bit.div_ceil(8)));
    let found = walk.found;
    (0..LANES).for_each(|lane| lanes.rest(lane));
    lanes.clear();
    Ok(unread.is_some_and(|unread| is_closed(unread, stream.rest)).then_some(found))
}

struct Walk<'w, 'l, 'a> {
    stream: &'w Stream<'w>,
    lanes: &'w mut Lanes<'l>,
    found: Found<'a>,
    mcus: usize,
}

/// How far the scan is known for certain.
struct Progress {
    mcu: usize,
    point: Point,
}

impl Walk<'_, '_, '_> {
    /// Returns the bit at which the last MCU ends.
    fn by_intervals(&mut self, interval: usize) -> Option<usize> {
        let (stream, longest) = (self.stream, self.lanes.longest_run());
        let mut waiting = 0..stream.ends.len();
        let mut jobs = [(0, 0, Point::default()); LANES];
        let mut last_bit = None;
        loop {
            for (lane, job) in jobs.iter_mut().enumerate() {
                if self.lanes.is_resting(lane)
                    && let Some(number) = waiting.next()
                {
                    let byte = number.checked_sub(1).map_or(0, |before| stream.ends[before]);
                    let (mcu, bit) = (number * interval, 8 * byte as usize);
                    *job = (number, mcu, Point::at(bit));
                    self.found.note(mcu, job.2);
                    self.lanes.start(lane, bit, interval.min(self.mcus - mcu).min(longest));
                }
            }
            let Some(halt) = self.lanes.skim::<LANES>() else { return last_bit };
            let (number, mcu, point) = &mut jobs[halt.lane];
            let (end_mcu, end_byte) =
                (self.mcus.min((*number + 1) * interval), stream.ends[*number]);
            trace(self.lanes, stream, &halt, point, |point| {
                *mcu += 1;
                if *mcu < end_mcu {
                    self.found.note(*mcu, point);
                }
            });
            if halt.failed || point.bit > 8 * end_byte {
                return None;
            } else if *mcu < end_mcu {
                self.lanes.start(halt.lane, point.bit as usize, longest.min(end_mcu - *mcu));
                continue;
            } else if end_mcu == self.mcus {
                last_bit = Some(point.bit as usize);
            } else if point.bit.div_ceil(8) != end_byte {
                // `crop` counts on the next interval beginning at the next byte.
                return None;
            }
            self.lanes.rest(halt.lane);
        }
    }

    /// Returns the bit at which the last MCU ends. `lists` is room for what the lanes find.
    fn by_guesses(&mut self, lists: &mut [Point]) -> Option<usize> {
        let room = lists.len() / LANES;
        let mut known = Progress { mcu: 0, point: Point::default() };
        while known.mcu < self.mcus {
            let before = known.mcu;
            let counts = self.explore(known.point.bit as usize, lists);
            for (list, count) in lists.chunks(room).zip(counts) {
                self.join(&mut known, &list[..count])?;
            }
            if known.mcu == before || known.point.bit as usize > 8 * self.stream.len {
                return None;
            }
        }
        Some(known.point.bit as usize)
    }

    /// Walks a piece with each lane, the first from `from`. Returns how many points each listed.
    fn explore(&mut self, from: usize, lists: &mut [Point]) -> [usize; LANES] {
        let (room, longest) = (lists.len() / LANES, self.lanes.longest_run());
        let left = 8 * self.stream.len - from;
        let piece = left.div_ceil(LANES * left.div_ceil(LANES * 8 * PIECE).max(1));
        let mut counts = [1; LANES];
        for lane in 0..LANES {
            let bit = from + (lane * piece).min(left);
            lists[lane * room] = Point::at(bit);
            self.lanes.start(lane, bit, longest);
        }
        while let Some(halt) = self.lanes.skim::<LANES>() {
            let lane = halt.lane;
            let (list, count) = (&mut lists[lane * room..][..room], &mut counts[lane]);
            let mut point = list[*count - 1];
            trace(self.lanes, self.stream, &halt, &mut point, |point| {
                list[*count] = point;
                *count += 1;
            });
            let (bit, start) = (self.lanes.bit(lane), from + lane * piece);
            if halt.failed && lane > 0 && bit < (start + piece / 2).min(from + left) {
                // Most likely it was not yet in step.
                (list[0], *count) = (Point::at(bit + 1), 1);
                self.lanes.start(lane, bit + 1, longest);
            } else if !halt.failed
                && bit < (start + piece).min(from + left)
                && *count + longest <= room
            {
                self.lanes.start(lane, bit, longest);
            } else {
                self.lanes.rest(lane);
            }
        }
        counts
    }

    /// Walks on from `known` until it meets a point of `list`, and then takes the rest of that.
    fn join(&mut self, known: &mut Progress, mut list: &[Point]) -> Option<()> {
        while known.mcu < self.mcus && known.point.bit as usize <= 8 * self.stream.len {
            list = &list[list.iter().take_while(|point| point.bit < known.point.bit).count()..];
            let Some((met, rest)) = list.split_first() else { break };
            if met.bit == known.point.bit {
                let offset: [i16; 4] =
                    std::array::from_fn(|c| known.point.dc[c].wrapping_sub(met.dc[c]));
                for point in rest.iter().take(self.mcus - known.mcu) {
                    let dc = std::array::from_fn(|c| point.dc[c].wrapping_add(offset[c]));
                    *known = Progress { mcu: known.mcu + 1, point: Point { bit: point.bit, dc } };
                    self.found.note(known.mcu, known.point);
                }
                break;
            }
            self.lanes.start(0, known.point.bit as usize, 1);
            let halt = self.lanes.skim::<1>().filter(|halt| !halt.failed)?;
            known.mcu += 1;
            trace(self.lanes, self.stream, &halt, &mut known.point, |point| {
                self.found.note(known.mcu, point)
            });
        }
        Some(())
    }
}

/// Moves `point` from the start of a skimmed run over its MCUs, and shows it after each.
#[inline(always)]
fn trace(
    lanes: &mut Lanes<'_>,
    stream: &Stream<'_>,
    halt: &Halt,
    point: &mut Point,
    mut visit: impl FnMut(Point),
) {
    let steps = lanes.steps();
    let mut starts = lanes.blocks(halt.lane)[1..].iter().map(|block| block[0] as u16);
    for _ in 0..halt.mcus {
        for (block, next) in steps.blocks().iter().zip(&mut starts) {
            let word = word_at(stream.bytes, point.bit as usize);
            if let Some((length, size)) = steps.decoder(block.component, true).read(word) {
                let dc = &mut point.dc[block.component];
                *dc = dc.wrapping_add(extend(word << length, size.into()));
            }
            point.bit += u32::from(next.wrapping_sub(point.bit as u16));
        }
        visit(*point);
    }
}
