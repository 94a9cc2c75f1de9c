//! A keyed permutation, computed one position at a time in constant memory.
//!
//! A saved state means the same order for ever, so this arithmetic can never change.

use super::{keyed, mix, scale_down};

/// Feistel networks mix tiny grids badly, so small sizes walk through one of at least this side.
const LEAST_SIDE: u64 = 16;
const MOST_ROUNDS: usize = 12;

/// A shuffle of `0..len`: a Feistel network over a nearly square grid that covers `len`, applied
/// again while the result lies outside.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permutation {
    len: u64,
    rows: u64,
    columns: u64,
    keys: [u64; MOST_ROUNDS],
    rounds: usize,
}

impl Permutation {
    /// `len` is at most `i64::MAX`.
    pub fn new(len: u64, key: u64) -> Self {
        let columns = len.isqrt().max(LEAST_SIDE);
        let rows = len.div_ceil(columns).max(LEAST_SIDE);
        let rounds = if len < 1 << 16 { MOST_ROUNDS } else { 6 };
        let keys = std::array::from_fn(|round| keyed(key, round as u64));
        Self { len, rows, columns, keys, rounds }
    }

    /// Where `position` goes.
    pub fn at(&self, position: u64) -> u64 {
        self.walk_into_range(self.scramble([position])[0])
    }

    /// Shows `visit` the number of each of `positions`, and where it goes. Taking four at once lets
    /// the processor overlap their rounds.
    #[inline]
    pub fn each(&self, positions: &[u64], mut visit: impl FnMut(usize, u64)) {
        let (fours, rest) = positions.as_chunks::<4>();
        for (group, &four) in fours.iter().enumerate() {
            for (at, cell) in self.scramble(four).into_iter().enumerate() {
                visit(4 * group + at, self.walk_into_range(cell));
            }
        }
        rest.iter().zip(4 * fours.len()..).for_each(|(&position, at)| visit(at, self.at(position)));
    }

    /// Where each position goes in a permutation of its own. Their rounds overlap, as in
    /// [`each`](Self::each).
    #[inline]
    pub fn at_each<const N: usize>(all: [(&Self, u64); N]) -> [u64; N] {
        let mut cells = all.map(|(own, cell)| (cell / own.columns, cell % own.columns));
        let rounds = all.iter().map(|(own, _)| own.rounds).max().unwrap_or(0);
        for round in (0..rounds.min(MOST_ROUNDS)).step_by(2) {
            for ((own, _), cell) in all.iter().zip(&mut cells) {
                let row = shift(cell.0, cell.1, own.keys[round], own.rows);
                let column = shift(cell.1, row, own.keys[round + 1], own.columns);
                *cell = std::hint::select_unpredictable(round < own.rounds, (row, column), *cell);
            }
        }
        std::array::from_fn(|at| {
            let (own, (row, column)) = (all[at].0, cells[at]);
            own.walk_into_range(row * own.columns + column)
        })
    }

    #[inline]
    fn walk_into_range(&self, mut cell: u64) -> u64 {
        while cell >= self.len {
            [cell] = self.scramble([cell]);
        }
        cell
    }

    #[inline]
    fn scramble<const N: usize>(&self, cells: [u64; N]) -> [u64; N] {
        let mut cells = cells.map(|cell| (cell / self.columns, cell % self.columns));
        for keys in self.keys[..self.rounds].chunks_exact(2) {
            for (row, column) in &mut cells {
                *row = shift(*row, *column, keys[0], self.rows);
            }
            for (row, column) in &mut cells {
                *column = shift(*column, *row, keys[1], self.columns);
            }
        }
        cells.map(|(row, column)| row * self.columns + column)
    }
}

/// One round: moves `value` round below `bound`, by a hash of `other`.
#[inline]
fn shift(value: u64, other: u64, key: u64, bound: u64) -> u64 {
    let sum = value + scale_down(mix(other ^ key), bound);
    sum.min(sum.wrapping_sub(bound))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn order(len: u64, key: u64) -> Vec<u64> {
        let (positions, mut order): (Vec<_>, _) = ((0..len).collect(), Vec::new());
        Permutation::new(len, key).each(&positions, |_, index| order.push(index));
        order
    }

    /// How many standard deviations the counts' chi-square lies from that of a uniform draw.
    fn deviation(counts: impl Iterator<Item = u64>, cells: usize, draws: u64) -> f64 {
        let expected = draws as f64 / cells as f64;
        let chi_square = counts.map(|n| (n * n) as f64).sum::<f64>() / expected - draws as f64;
        (chi_square - (cells - 1) as f64) / (2.0 * (cells - 1) as f64).sqrt()
    }

    #[test]
    fn every_index_comes_once() {
        for len in (0..300).chain([4095, 4096, 65_535, 65_536, 100_003]) {
            let mut places = order(len, len);
            places.sort_unstable();
            assert!(places.into_iter().eq(0..len), "{len}");
        }
    }

    #[test]
    fn every_order_of_a_few_records_is_as_likely() {
        for (len, orders) in [(2, 2), (3, 6), (4, 24), (5, 120)] {
            let mut counts = HashMap::new();
            for key in 0..6000 {
                *counts.entry(order(len, key)).or_insert(0) += 1;
            }
            assert!(deviation(counts.into_values(), orders, 6000) < 5.0, "{len}");
        }
    }

    #[test]
    fn neighbouring_positions_draw_independent_indices() {
        for len in [320, 70_000, 1_000_000_000] {
            let mut counts = [0; 256];
            for key in 0..50_000 {
                let pair = [7, 8].map(|position| Permutation::new(len, key).at(position));
                counts[(pair[0] * 16 / len * 16 + pair[1] * 16 / len) as usize] += 1;
            }
            assert!(deviation(counts.into_iter(), 256, 50_000) < 5.0, "{len}");
        }
    }
}
