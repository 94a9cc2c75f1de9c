//! What `cache()` keeps: one [slotted file](super::slotted) for each expression of a dataset.
//!
//! A slot is six `u64`: its entry's offset, capacity, length and checksum, the stamp of what the
//! entry was made from, and a checksum of those five, which is seeded with the record's number.
//!
//! A stale entry is overwritten if the new one fits. A damaged one is not, since its place may have
//! become another's. Nothing in here can fail a sample: at worst the value is made again.

use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cache::Cache;
use super::slotted::SlottedFile;
use crate::sys::{Scratch, free_space};
use crate::types::{Array, DType};

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"FBVALUES");
const VERSION: u64 = 1;
/// The most that Linux writes in one call.
const LARGEST_ENTRY: usize = 0x7fff_f000;
/// The space that is left free on the disk, for checkpoints and logs.
const LEFT_FREE: u64 = 256 << 20;

type Slot = [u64; 6];

#[derive(Debug)]
pub(crate) struct ValueStore {
    file: SlottedFile,
    limit: u64,
}

impl ValueStore {
    /// `key` stays the same when the dataset changes, so that the new store replaces the old one.
    pub fn new(cache: &Cache, key: u64, fingerprint: u64, records: u64) -> Self {
        let header = [MAGIC, VERSION, fingerprint, records];
        let file = SlottedFile::new(cache.entry("values", key), header, size_of::<Slot>());
        Self { file, limit: cache.shard_limit.unwrap_or(u64::MAX) }
    }

    /// The record's entry, aligned to a word, if it is whole and was saved with this `stamp`.
    pub fn load<'a>(&self, record: u64, stamp: u64, scratch: &'a Scratch) -> Option<&'a [u8]> {
        self.entry(self.slot(record).filter(|&[.., own, _]| own == stamp)?, scratch)
    }

    pub fn save(&self, record: u64, stamp: u64, entry: &[u8], scratch: &Scratch) -> Option<()> {
        let (files, len) = (self.file.files()?, entry.len() as u64);
        let fits = |&slot: &Slot| slot[1] >= len && self.entry(slot, scratch).is_some();
        let (offset, capacity) = match self.slot(record).filter(fits) {
            Some([offset, capacity, ..]) => {
                files.random_access.write_all_at(entry, offset).ok()?;
                (offset, capacity)
            }
            None => {
                let size = files.random_access.metadata().ok()?.len();
                let has_space =
                    free_space(self.file.path()).is_none_or(|free| free > len + LEFT_FREE);
                if entry.len() > LARGEST_ENTRY || size + len > self.limit || !has_space {
                    return None;
                }
                (files.append(entry, u64::MAX)?, len)
            }
        };
        let mut slot = [offset, capacity, len, xxh3_64(entry), stamp, 0];
        slot[5] = checksum(&slot, record);
        files.random_access.write_all_at(bytemuck::bytes_of(&slot), self.file.slot(record)).ok()
    }

    fn slot(&self, record: u64) -> Option<Slot> {
        let (file, mut slot) = (&self.file.files()?.random_access, Slot::default());
        file.read_exact_at(bytemuck::bytes_of_mut(&mut slot), self.file.slot(record)).ok()?;
        (slot[5] == checksum(&slot, record)).then_some(slot)
    }

    fn entry<'a>(&self, slot: Slot, scratch: &'a Scratch) -> Option<&'a [u8]> {
        let [offset, _, len, checksum, ..] = slot;
        let entry = Array::room(DType::U8, &[len as usize], scratch).ok()?;
        self.file.files()?.random_access.read_exact_at(entry, offset).ok()?;
        (xxh3_64(entry) == checksum).then_some(entry)
    }
}

fn checksum(slot: &Slot, record: u64) -> u64 {
    xxh3_64_with_seed(bytemuck::cast_slice(&slot[..5]), record)
}
