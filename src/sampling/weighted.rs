//! Draws with replacement, by a weight for each record.

use super::alias::Alias;
use super::{Draw, KeyTable, Sampler, Stream};
use crate::types::{keyed, mix};

pub(crate) struct Weighted {
    /// Of [`KeyKind::Weight`](super::KeyKind::Weight).
    pub table: KeyTable,
    pub seed: u64,
    pub epoch_len: u64,
}

impl Sampler for Weighted {
    fn epoch_len(&self) -> u64 {
        self.epoch_len
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let (alias, key) = (Alias::new(self.table.values()), Stream::Order.key(self.seed, epoch));
        // Two rounds, so that the reads of the table overlap.
        for (draw, &position) in draws.iter_mut().zip(positions) {
            let bits = keyed(key, position);
            *draw = Draw { index: alias.bucket(bits), occurrence: bits };
        }
        for draw in draws {
            draw.index = alias.item(draw.index, mix(!draw.occurrence));
        }
    }
}
