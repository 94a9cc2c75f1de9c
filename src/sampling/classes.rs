//! Samplers that choose a class first, and then among its records.

use super::alias::{self, Alias};
use super::{Draw, KeyTable, Sampler, Stream};
use crate::types::{Permutation, keyed, mix, scale_down};

/// Draws with replacement. A class's chance goes with a power of its size.
pub(crate) struct Balanced {
    table: KeyTable,
    /// An alias table of the classes, unless all are as likely.
    buckets: Option<Vec<u64>>,
    seed: u64,
    epoch_len: u64,
}

impl Balanced {
    /// `table` has at least one class.
    pub fn new(table: KeyTable, power: f64, seed: u64, epoch_len: u64) -> Self {
        let size = |class: usize| table.members(class).len() as f64;
        // Dividing by the size that weighs most keeps any power finite.
        let sizes = (0..table.classes()).map(size);
        let most = sizes.reduce(if power > 0.0 { f64::max } else { f64::min }).unwrap_or(1.0);
        let weight = |class: usize| libm::pow(size(class) / most, power);
        let buckets = (power != 0.0).then(|| alias::buckets(table.classes(), weight)).flatten();
        let buckets = buckets.map(Iterator::collect);
        Self { table, buckets, seed, epoch_len }
    }
}

impl Sampler for Balanced {
    fn epoch_len(&self) -> u64 {
        self.epoch_len
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let (key, alias) =
            (Stream::Order.key(self.seed, epoch), self.buckets.as_deref().map(Alias::new));
        let mut chosen = [&0; super::CHUNK];
        // Two rounds, so that the reads of the table overlap.
        for ((draw, chosen), &position) in draws.iter_mut().zip(&mut chosen).zip(positions) {
            let bits = keyed(key, position);
            let class = match alias {
                Some(alias) => alias.item(alias.bucket(bits), mix(!bits)),
                None => scale_down(bits, self.table.classes() as u64),
            };
            let members = self.table.members(class as usize);
            *chosen = &members[scale_down(mix(bits), members.len() as u64) as usize];
            crate::sys::prefetch(*chosen);
            draw.occurrence = bits;
        }
        draws.iter_mut().zip(chosen).for_each(|(draw, &index)| draw.index = index);
    }
}

/// Runs of `k` different records of one class, with no class twice in a batch.
///
/// The runs come in rounds. Usually a round has every class: an epoch divides them in two halves,
/// and each round shuffles each half. A class then comes back only after the other half, so the
/// order does not depend on the size of a batch. A batch that needs more classes than that is a
/// round of its own.
pub(crate) struct Groups {
    table: KeyTable,
    k: u64,
    /// The runs in a batch, if that is a round.
    batch_round: Option<u64>,
    seed: u64,
    epoch_len: u64,
}

impl Groups {
    /// Each class has at least `k` records, and there are at least `runs_in_batch` classes.
    pub fn new(table: KeyTable, k: u64, runs_in_batch: u64, seed: u64, epoch_len: u64) -> Self {
        let batch_round = Some(runs_in_batch).filter(|&runs| runs > table.classes() as u64 / 2 + 1);
        Self { table, k, batch_round, seed, epoch_len }
    }

    /// What the order owes to the size of a batch, or 0.
    pub fn batch_round(&self) -> u64 {
        self.batch_round.unwrap_or(0)
    }

    /// The round that a run is in, and its class.
    fn class_of(&self, key: u64, run: u64) -> (u64, u64) {
        let classes = self.table.classes() as u64;
        let round_len = self.batch_round.unwrap_or(classes);
        let (round, turn) = (run / round_len, run % round_len);
        let round_key = keyed(keyed(key, 0), round);
        if self.batch_round.is_some() {
            return (round, Permutation::new(classes, round_key).at(turn));
        }
        let half = if turn < classes / 2 { 0..classes / 2 } else { classes / 2..classes };
        let within = Permutation::new(half.end - half.start, keyed(round_key, half.start));
        (
            round,
            Permutation::new(classes, keyed(key, 1)).at(half.start + within.at(turn - half.start)),
        )
    }
}

impl Sampler for Groups {
    fn epoch_len(&self) -> u64 {
        self.epoch_len
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let (key, mut draws) = (Stream::Order.key(self.seed, epoch), draws.iter_mut());
        for run in positions.chunk_by(|a, b| a / self.k == b / self.k) {
            let (round, class) = self.class_of(key, run[0] / self.k);
            // A class goes through its records in shuffled passes, each of whole runs.
            let members = self.table.members(class as usize);
            let runs_in_pass = members.len() as u64 / self.k;
            let (pass, first) = (round / runs_in_pass, round % runs_in_pass * self.k);
            let order =
                Permutation::new(members.len() as u64, keyed(keyed(keyed(key, 2), class), pass));
            for (position, draw) in run.iter().zip(&mut draws) {
                let index = members[order.at(first + position % self.k) as usize];
                *draw = Draw { index, occurrence: pass };
            }
        }
    }

    fn run_len(&self) -> Option<u64> {
        Some(self.k)
    }
}
