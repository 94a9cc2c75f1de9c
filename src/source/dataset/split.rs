//! A dataset cut in two at random, with each part in the dataset's own order.
//!
//! People train on one part and test on the other for years, so this arithmetic can never change.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::{Dataset, Selection};
use crate::types::{Error, Result, Rng, keyed};

/// Records are divided in blocks of this many, with one bit for each.
const BLOCK: u64 = u64::BITS as u64;

/// One part of a split, computed index by index in constant memory.
///
/// The split is random, but even: each block is divided in the given proportion, to the nearest
/// record. Every record is equally likely to be in the first part.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitPart {
    #[serde(rename = "split")]
    fraction: f64,
    #[serde(default)]
    seed: u64,
    /// Whether this is the second part.
    #[serde(default)]
    rest: bool,
    /// The records in both parts, and in the first.
    #[serde(skip)]
    sizes: (u64, u64),
}

/// How many of `records` the first part gets.
fn first_part_len(fraction: f64, records: u64) -> Result<u64> {
    if !(0.0..=1.0).contains(&fraction) {
        return Err(Error::spec(format!("a split's fraction must be from 0 to 1, not {fraction}")));
    }
    Ok(((fraction * records as f64).round_ties_even() as u64).min(records))
}

impl SplitPart {
    /// This part, applied to a dataset of `records` records.
    pub fn of(self, records: u64) -> Result<Self> {
        Ok(Self { sizes: (records, first_part_len(self.fraction, records)?), ..self })
    }

    pub fn len(&self) -> u64 {
        let (records, first) = self.sizes;
        if self.rest { records - first } else { first }
    }

    pub fn record(&self, index: u64) -> u64 {
        let (records, len) = (u128::from(self.sizes.0), u128::from(self.len()));
        let block = (((u128::from(index) + 1) * records - self.phase() - 1) / len) as u64 / BLOCK;
        let (earlier, mut bits) = self.block(block);
        (earlier..index).for_each(|_| bits &= bits - 1);
        block * BLOCK + u64::from(bits.trailing_zeros())
    }

    /// How many of this part's records come before `record`.
    pub fn count_before(&self, record: u64) -> u64 {
        if record >= self.sizes.0 {
            return self.len();
        }
        let (earlier, bits) = self.block(record / BLOCK);
        earlier + u64::from((bits & ((1 << (record % BLOCK)) - 1)).count_ones())
    }

    /// Of the first `x` records, a part has `(x * len + phase) / records`, where `x` ends a block.
    fn phase(&self) -> u128 {
        let phase = Rng::new(keyed(self.seed, u64::MAX)).below(self.sizes.0);
        u128::from(if self.rest { self.sizes.0 - 1 - phase } else { phase })
    }

    /// How many records this part has before a block, and a bit for each that it has within the
    /// block.
    fn block(&self, block: u64) -> (u64, u64) {
        let (records, len, phase) =
            (u128::from(self.sizes.0), u128::from(self.len()), self.phase());
        let before = |x: u64| ((u128::from(x) * len + phase) / records) as u64;
        let (start, size) = (block * BLOCK, BLOCK.min(self.sizes.0 - block * BLOCK));
        let (earlier, own) = (before(start), before(start + size) - before(start));
        let first = self.draw(block, size, if self.rest { size - own } else { own });
        (earlier, if self.rest { !first } else { first })
    }

    pub fn fingerprint(&self) -> u64 {
        [self.sizes.0, self.sizes.1, self.rest.into()].into_iter().fold(self.seed, keyed)
    }

    /// Chooses `count` of the lowest `size` bits, by Floyd's algorithm.
    fn draw(&self, block: u64, size: u64, count: u64) -> u64 {
        let mut rng = Rng::new(keyed(self.seed, block));
        (size - count..size).fold(0, |bits, highest| {
            let bit = 1 << rng.below(highest + 1);
            bits | if bits & bit == 0 { bit } else { 1 << highest }
        })
    }
}

impl Dataset {
    /// Two datasets: `fraction` of the records, drawn at random, and the rest. Each keeps this
    /// one's order. A seed gives the same parts in every version.
    ///
    /// ```
    /// let (train, test) = flatbatch::Dataset::range(1000)?.split(0.9, 0)?;
    /// assert_eq!((train.len(), test.len()), (900, 100));
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn split(&self, fraction: f64, seed: u64) -> Result<(Self, Self)> {
        let part = |rest| {
            self.narrowed(Selection::SplitPart(SplitPart { fraction, seed, rest, sizes: (0, 0) }))
        };
        Ok((part(false)?, part(true)?))
    }

    /// As [`split`](Self::split), but each label's records are divided in that proportion, to the
    /// nearest record. There is one label for each record, and the parts take 8 bytes for each.
    pub fn split_stratified<L: Hash + Eq>(
        &self,
        fraction: f64,
        seed: u64,
        labels: &[L],
    ) -> Result<(Self, Self)> {
        if labels.len() as u64 != self.len() {
            let cause = format!("stratify has {} labels for {} records", labels.len(), self.len());
            return Err(Error::spec(cause));
        }
        // Classes are numbered as they appear, so that how a label is spelt changes nothing.
        let (mut classes, mut left) = (HashMap::new(), Vec::new());
        for label in labels {
            let class = *classes.entry(label).or_insert(left.len());
            left.resize(classes.len(), 0);
            left[class] += 1;
        }
        let mut wanted = quotas(fraction, seed, &left, first_part_len(fraction, self.len())?);
        let (mut rng, mut parts) = (Rng::new(keyed(seed, u64::MAX)), [Vec::new(), Vec::new()]);
        for (index, class) in (0..).zip(labels.iter().map(|label| classes[label])) {
            let drawn = rng.below(left[class]) < wanted[class];
            wanted[class] -= u64::from(drawn);
            left[class] -= 1;
            parts[usize::from(!drawn)].push(index);
        }
        let [first, rest] =
            parts.map(|indices| self.narrowed(Selection::Listed(Arc::new(indices))));
        Ok((first?, rest?))
    }
}

/// Divides `total` among the classes, by the largest remainder method.
fn quotas(fraction: f64, seed: u64, sizes: &[u64], total: u64) -> Vec<u64> {
    let exact = |class: usize| fraction * sizes[class] as f64;
    let mut quotas: Vec<_> = (0..sizes.len()).map(|class| exact(class) as u64).collect();
    let mut order: Vec<_> =
        (0..sizes.len()).filter(|&class| quotas[class] < sizes[class]).collect();
    order.sort_by_key(|&class| (!exact(class).fract().to_bits(), keyed(seed, class as u64)));
    let spare = total.saturating_sub(quotas.iter().sum());
    order.into_iter().take(spare as usize).for_each(|class| quotas[class] += 1);
    quotas
}
