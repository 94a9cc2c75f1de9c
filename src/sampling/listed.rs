//! One epoch's indices as the caller lists them, such as from a torch sampler.

use super::{Draw, Sampler};
use crate::sys::MappedFile;
use crate::types::keyed;

pub(crate) struct Listed {
    /// A `u64` for each position.
    pub indices: MappedFile,
    /// The list is this rank's own, and another rank may have the same record at the same position.
    pub rank: u64,
}

impl Sampler for Listed {
    fn epoch_len(&self) -> u64 {
        self.indices.words().len() as u64
    }

    fn draw(&self, _epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        for (draw, &position) in draws.iter_mut().zip(positions) {
            *draw = Draw {
                index: self.indices.words()[position as usize],
                occurrence: keyed(self.rank, position),
            };
        }
    }
}
