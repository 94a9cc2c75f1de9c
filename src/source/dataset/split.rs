//! A dataset cut in two at random, with each part in the dataset's own order.
//!
//! People train on one part and test on the other for years, so this arithmetic can never change.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::{Dataset, Selection};
use crate::types::{Error, Result, Rng, keyed};

/// Records are dealt out in runs of this many, a bit for each.
const RUN: u64 = u64::BITS as u64;

/// One part of a split, computed a place at a time in constant memory.
///
/// Each run gives the first part its share, to the nearest record, and draws which records those
/// are. Every record is as likely to be drawn as any other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Part {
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
fn share(fraction: f64, records: u64) -> Result<u64> {
    if !(0.0..=1.0).contains(&fraction) {
        return Err(Error::spec(format!("a split's fraction must be from 0 to 1, not {fraction}")));
    }
    Ok(((fraction * records as f64).round_ties_even() as u64).min(records))
}

impl Part {
    /// This part of that many records.
    pub fn of(self, records: u64) -> Result<Self> {
        Ok(Self { sizes: (records, share(self.fraction, records)?), ..self })
    }

    pub fn len(&self) -> u64 {
        let (records, first) = self.sizes;
        if self.rest { records - first } else { first }
    }

    pub fn record(&self, place: u64) -> u64 {
        let (records, len) = (u128::from(self.sizes.0), u128::from(self.len()));
        let run = (((u128::from(place) + 1) * records - self.phase() - 1) / len) as u64 / RUN;
        let (earlier, mut bits) = self.run(run);
        (earlier..place).for_each(|_| bits &= bits - 1);
        run * RUN + u64::from(bits.trailing_zeros())
    }

    /// How many of this part's records come before `record`.
    pub fn places_before(&self, record: u64) -> u64 {
        if record >= self.sizes.0 {
            return self.len();
        }
        let (earlier, bits) = self.run(record / RUN);
        earlier + u64::from((bits & ((1 << (record % RUN)) - 1)).count_ones())
    }

    /// Of the first `x` records, a part has `(x * len + phase) / records`, where `x` ends a run.
    fn phase(&self) -> u128 {
        let phase = Rng::new(keyed(self.seed, u64::MAX)).below(self.sizes.0);
        u128::from(if self.rest { self.sizes.0 - 1 - phase } else { phase })
    }

    /// How many records this part has before a run, and a bit for each that it has in there.
    fn run(&self, run: u64) -> (u64, u64) {
        let (records, len, phase) =
            (u128::from(self.sizes.0), u128::from(self.len()), self.phase());
        let before = |x: u64| ((u128::from(x) * len + phase) / records) as u64;
        let (start, size) = (run * RUN, RUN.min(self.sizes.0 - run * RUN));
        let (earlier, own) = (before(start), before(start + size) - before(start));
        let first = self.draw(run, size, if self.rest { size - own } else { own });
        (earlier, if self.rest { !first } else { first })
    }

    pub fn fingerprint(&self) -> u64 {
        [self.sizes.0, self.sizes.1, self.rest.into()].into_iter().fold(self.seed, keyed)
    }

    /// `count` of the lowest `size` bits, by Floyd's algorithm.
    fn draw(&self, run: u64, size: u64, count: u64) -> u64 {
        let mut rng = Rng::new(keyed(self.seed, run));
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
        let part =
            |rest| self.narrowed(Selection::Part(Part { fraction, seed, rest, sizes: (0, 0) }));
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
        let mut wanted = quotas(fraction, seed, &left, share(fraction, self.len())?);
        let (mut rng, mut parts) = (Rng::new(keyed(seed, u64::MAX)), [Vec::new(), Vec::new()]);
        for (place, class) in (0..).zip(labels.iter().map(|label| classes[label])) {
            let drawn = rng.below(left[class]) < wanted[class];
            wanted[class] -= u64::from(drawn);
            left[class] -= 1;
            parts[usize::from(!drawn)].push(place);
        }
        let [first, rest] = parts.map(|places| self.narrowed(Selection::Listed(Arc::new(places))));
        Ok((first?, rest?))
    }
}

/// Each class's share of `total`. Those that rounding down costs the most get what is left over.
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
