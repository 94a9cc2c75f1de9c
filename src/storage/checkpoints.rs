//! Images' checkpoints on disk: one file for each field of a dataset, shared by ranks and runs.
//!
//! It is a [slotted file](super::slotted). A slot is a `u64`: zero, or an entry's offset in the
//! upper 40 bits and its capacity in the lower 24. An entry is a `u64` checksum, the `u64` hash of
//! the image's file, the capacity and the length as `u32`, and the checkpoints. The checksum covers
//! the rest, and is seeded with the record's number.
//!
//! An entry whose image has changed is overwritten. A damaged one is not, since its place may have
//! become another's, and a new one is appended. Nothing in here can fail a sample: at worst it costs
//! the time to gather the checkpoints again.

use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cache::Cache;
use super::slotted::{Files, SlottedFile};
use crate::sys::Scratch;

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"FBJPEGCP");
const VERSION: u64 = 1;
const ENTRY_HEAD: usize = 24;
const CAPACITY_BITS: u32 = 24;
const OFFSET_LIMIT: u64 = 1 << 40;

/// The checkpoints of one field. Its file is opened, or made, when the first image needs it.
#[derive(Debug)]
pub struct CheckpointStore(SlottedFile);

/// What the store has for one record, and the means to save what it lacks.
pub struct Lookup<'a> {
    /// The stored checkpoints, if they are whole and were made from these very bytes.
    pub checkpoints: Option<&'a [u8]>,
    store: &'a CheckpointStore,
    files: &'a Files,
    record: u64,
    content: u64,
    /// The offset and the capacity of the record's own entry, if that is whole.
    owned: Option<(u64, usize)>,
}

impl CheckpointStore {
    /// `key` stays the same when the dataset changes, so that the new store replaces the old one.
    pub fn new(cache: &Cache, key: u64, fingerprint: u64, records: u64) -> Self {
        let header = [MAGIC, VERSION, fingerprint, records];
        Self(SlottedFile::new(cache.entry("checkpoints", key), header, size_of::<u64>()))
    }

    /// Looks for the checkpoints of `image`, which is the file of `record`. `None` means that the
    /// store cannot be used.
    pub fn look_up<'a>(
        &'a self,
        record: u64,
        image: &[u8],
        scratch: &'a Scratch,
    ) -> Option<Lookup<'a>> {
        let files = self.0.files()?;
        let content = xxh3_64(image);
        let mut lookup =
            Lookup { checkpoints: None, store: self, files, record, content, owned: None };
        lookup.read(image.len(), scratch);
        Some(lookup)
    }
}

impl<'a> Lookup<'a> {
    fn read(&mut self, image_len: usize, scratch: &'a Scratch) -> Option<()> {
        let mut slot = [0; 8];
        self.files.random_access.read_exact_at(&mut slot, self.store.0.slot(self.record)).ok()?;
        let slot = u64::from_le_bytes(slot);
        let (offset, capacity) = (slot >> CAPACITY_BITS, slot as usize % (1 << CAPACITY_BITS));
        if offset < self.store.0.table_end() {
            return None;
        }
        // Checkpoints are smaller than their image, which bounds what a damaged slot can cost.
        let entry = scratch.zeroed::<u8>(ENTRY_HEAD + capacity.min(image_len)).ok()?;
        self.files.random_access.read_exact_at(entry, offset).ok()?;
        let word = |at: usize| entry[at..].first_chunk().copied().map(u64::from_le_bytes);
        let (checksum, content, sizes) = (word(0)?, word(8)?, word(16)?);
        let entry = entry.get(..ENTRY_HEAD + (sizes >> 32) as usize)?;
        if checksum == xxh3_64_with_seed(&entry[8..], self.record)
            && sizes as u32 as usize == capacity
        {
            self.owned = Some((offset, capacity));
            self.checkpoints = (content == self.content).then(|| &entry[ENTRY_HEAD..]);
        }
        Some(())
    }

    /// Keeps `checkpoints` for the record, in its old entry if they fit there.
    pub fn save(&self, checkpoints: &[u8], scratch: &Scratch) {
        let reused = self.owned.filter(|&(_, capacity)| capacity >= checkpoints.len());
        let capacity = reused.map_or(checkpoints.len(), |(_, capacity)| capacity);
        let Ok(entry) = scratch.zeroed::<u8>(ENTRY_HEAD + checkpoints.len()) else { return };
        let sizes = (checkpoints.len() as u64) << 32 | capacity as u64;
        entry[8..ENTRY_HEAD].copy_from_slice(bytemuck::bytes_of(&[self.content, sizes]));
        entry[ENTRY_HEAD..].copy_from_slice(checkpoints);
        let checksum = xxh3_64_with_seed(&entry[8..], self.record);
        entry[..8].copy_from_slice(&checksum.to_le_bytes());
        if let Some((offset, _)) = reused {
            self.files.random_access.write_all_at(entry, offset).ok();
        } else if capacity < 1 << CAPACITY_BITS
            && let Some(offset) = self.files.append(entry, OFFSET_LIMIT)
        {
            let slot = offset << CAPACITY_BITS | capacity as u64;
            let at = self.store.0.slot(self.record);
            self.files.random_access.write_all_at(&slot.to_le_bytes(), at).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Once the store is cut, a stale slot points into a newer entry, whose bytes may look like the
    /// slot's own entry. Writing there would spoil the two in turn for ever.
    #[test]
    fn a_stale_slot_never_overwrites_the_entry_that_has_taken_its_place() {
        let (folder, scratch) = (tempfile::tempdir().unwrap(), Scratch::default());
        let store = CheckpointStore::new(&Cache::new(Some(folder.path())), 0, 0, 2);
        let look_up = |record| store.look_up(record, &[0; 1000], &scratch).unwrap();
        look_up(0).save(&[0; 50], &scratch);
        look_up(1).save(&[1; 50], &scratch);
        let stored = std::fs::read(store.0.path()).unwrap();
        let mut lookalike = stored[store.0.table_end() as usize + ENTRY_HEAD..].to_vec();
        *lookalike.last_mut().unwrap() = 2;

        look_up(0).files.random_access.set_len(store.0.table_end()).unwrap();
        look_up(0).save(&lookalike, &scratch);
        assert_eq!(look_up(1).checkpoints, None);
        look_up(1).save(&[1; 50], &scratch);
        assert_eq!(look_up(0).checkpoints, Some(&lookalike[..]));
        assert_eq!(look_up(1).checkpoints, Some(&[1; 50][..]));
    }
}
