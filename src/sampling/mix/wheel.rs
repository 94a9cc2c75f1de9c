//! Deals positions out among a mix's parts, in a way that can be counted within each lane.
//!
//! Each part has an arc of a wheel, as long as its share. Each position turns the wheel by the
//! golden ratio of a circle, which spreads any run of positions nearly evenly, and draws from the
//! arc that it stops at. A lane's positions turn it by a constant too, so the stops in an arc are a
//! sum of floors, which Euclid's algorithm adds up in a few steps.

/// The wheel has this many points.
const CIRCLE: u128 = 1 << 64;
const TURN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Where each arc begins, and then the whole circle.
pub(super) struct Wheel(Vec<u128>);

impl Wheel {
    /// `shares` add up to 1.
    pub fn new(shares: impl Iterator<Item = f64>) -> Self {
        let lengths: Vec<_> = shares.map(|share| (share * CIRCLE as f64) as u128).collect();
        // The longest arc takes up what rounding has left over, or is short of.
        let longest = (0..lengths.len()).max_by_key(|&arc| lengths[arc]);
        let (total, mut starts) = (lengths.iter().sum::<u128>(), vec![0]);
        for (arc, &length) in lengths.iter().enumerate() {
            starts.push(
                starts[arc] + if Some(arc) == longest { length + CIRCLE - total } else { length },
            );
        }
        Self(starts)
    }

    /// The part that `position` draws from.
    pub fn part_at(&self, position: u64) -> usize {
        self.0.partition_point(|&start| start <= u128::from(position.wrapping_mul(TURN))) - 1
    }

    /// How many positions before `end` draw from `part`, among those of `lane` out of `lanes`.
    pub fn count(&self, part: usize, (lane, lanes): (u64, u64), end: u64) -> u64 {
        let (turns, turn) = (end.saturating_sub(lane).div_ceil(lanes), lanes.wrapping_mul(TURN));
        // The circles that a stop has made differ by one, from the arc's two ends, if it is in the arc.
        let first = u128::from(lane.wrapping_mul(TURN)) + CIRCLE;
        let circles = |from: u128| sum_of_floors(turns.into(), turn.into(), first - from, CIRCLE);
        circles(self.0[part]).wrapping_sub(circles(self.0[part + 1]))
    }
}

/// The sum of `(step * i + first) / divisor` for each `i` below `n`, modulo 2^64.
fn sum_of_floors(mut n: u128, mut step: u128, mut first: u128, mut divisor: u128) -> u64 {
    let mut sum = 0u64;
    while n > 0 {
        let (steps, firsts) = (step / divisor, first / divisor);
        let whole = (n * (n - 1) / 2).wrapping_mul(steps).wrapping_add(n * firsts);
        sum = sum.wrapping_add(whole as u64);
        (step, first) = (step - steps * divisor, first - firsts * divisor);
        // What is left counts the points under a line. Count them by rows instead of columns.
        let height = step * n + first;
        n = height / divisor;
        (first, step, divisor) = (height - n * divisor, divisor, step);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lanes_count_is_that_of_its_positions_one_by_one() {
        for shares in [&[1.0][..], &[0.5, 0.5], &[0.7, 1e-30, 0.001, 0.299]] {
            let wheel = Wheel::new(shares.iter().copied());
            for (lanes, from) in [(1, 0), (7, 0), (64, 0), (64, 1 << 61)] {
                for part in 0..shares.len() {
                    let count = |lane, end| wheel.count(part, (lane, lanes), end);
                    let mut counts: Vec<_> = (0..lanes).map(|lane| count(lane, from)).collect();
                    assert!(from > 0 || counts.iter().all(|&count| count == 0));
                    for position in from..from + 3000 {
                        let lane = position % lanes;
                        assert_eq!(count(lane, position), counts[lane as usize]);
                        counts[lane as usize] += u64::from(wheel.part_at(position) == part);
                    }
                }
            }
        }
    }
}
