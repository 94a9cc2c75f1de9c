//! A full shuffle: each record once an epoch, in any order.

use super::{Draw, Sampler, Stream};
use crate::types::Permutation;

pub(crate) struct Shuffled {
    pub records: u64,
    pub seed: u64,
}

impl Sampler for Shuffled {
    fn epoch_len(&self) -> u64 {
        self.records
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let permutation = Permutation::new(self.records, Stream::Order.key(self.seed, epoch));
        permutation.each(positions, |at, index| draws[at] = Draw::once(index));
    }
}
