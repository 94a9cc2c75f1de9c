//! Deals positions out among a mix's parts, with a binary tree.
//!
//! Of its first `n` positions, a fork gives `n * share`, rounded, to its lighter side, and the rest to
//! the heavier. The tree is Huffman's, so the rounding errors of the forks above a part shrink on
//! the way down, and add up to less than two rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::sampling::CHUNK;

/// Its root is its last node.
#[derive(Default)]
pub(super) struct Tree(Vec<Node>);

#[derive(Clone, Copy)]
enum Node {
    Part(usize),
    /// `share` is the lighter side's, out of 2^64.
    Fork {
        share: u64,
        lighter: usize,
        heavier: usize,
    },
}

/// Is given a part, how often it was drawn from before each of its positions, and their rows.
type Visit<'v> = dyn FnMut(usize, &mut [u64], &[u8]) + 'v;

impl Tree {
    pub fn add_part(&mut self, part: usize) -> usize {
        self.0.push(Node::Part(part));
        self.0.len() - 1
    }

    /// Joins nodes that have these positive weights, and gives the node above them.
    pub fn add_mix(&mut self, nodes: Vec<(f64, usize)>) -> Option<usize> {
        // Positive floats are ordered as their bits are.
        let entry = |(weight, node): (f64, usize)| Reverse((weight.to_bits(), node));
        let mut lightest: BinaryHeap<_> = nodes.into_iter().map(entry).collect();
        loop {
            let Reverse((light, lighter)) = lightest.pop()?;
            let Some(Reverse((heavy, heavier))) = lightest.pop() else { return Some(lighter) };
            let (light, both) =
                (f64::from_bits(light), f64::from_bits(light) + f64::from_bits(heavy));
            let share = (light / both * (1u128 << 64) as f64) as u64;
            self.0.push(Node::Fork { share, lighter, heavier });
            lightest.push(entry((both, self.0.len() - 1)));
        }
    }

    /// Calls `visit` for each part that some of `positions` draw from. They are overwritten.
    pub fn divide(&self, positions: &mut [u64], visit: &mut Visit<'_>) {
        let mut rows: [u8; CHUNK] = std::array::from_fn(|row| row as u8);
        self.descend(self.0.len() - 1, positions, &mut rows[..positions.len()], visit);
    }

    /// It recurses only to lighter sides, so never deeply.
    fn descend(
        &self,
        mut node: usize,
        mut counts: &mut [u64],
        mut rows: &mut [u8],
        visit: &mut Visit<'_>,
    ) {
        while !counts.is_empty() {
            let (share, lighter, heavier) = match self.0[node] {
                Node::Part(part) => return visit(part, counts, rows),
                Node::Fork { share, lighter, heavier } => (share, lighter, heavier),
            };
            let mut light = 0;
            for at in 0..counts.len() {
                let scaled = u128::from(counts[at]) * u128::from(share) + (1 << 63);
                let (before, is_light) =
                    ((scaled >> 64) as u64, (scaled as u64).overflowing_add(share).1);
                counts[at] = std::hint::select_unpredictable(is_light, before, counts[at] - before);
                counts.swap(at, light);
                rows.swap(at, light);
                light += usize::from(is_light);
            }
            let ((light_counts, heavy_counts), (light_rows, heavy_rows)) =
                (counts.split_at_mut(light), rows.split_at_mut(light));
            self.descend(lighter, light_counts, light_rows, visit);
            (node, counts, rows) = (heavier, heavy_counts, heavy_rows);
        }
    }
}
