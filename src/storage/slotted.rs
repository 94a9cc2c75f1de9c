//! A file in the cache with a slot for each record, shared by ranks and runs.
//!
//! It is little-endian, and begins with four `u64`: magic, version, the dataset's fingerprint and
//! its number of records. Then come the slots, which are zeros at first, and then the entries that
//! they point to, in the order of their making. Nobody locks it to read or write.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use super::cache::Entry;
use super::inventory::mark_used;
use crate::types::lock;

const HEADER: u64 = 32;
const LARGEST_TABLE: u64 = 1 << 40;

#[derive(Debug)]
pub(super) struct SlottedFile {
    entry: Entry,
    header: [u64; 4],
    slot_size: u64,
    files: OnceLock<Option<Files>>,
}

#[derive(Debug)]
pub(super) struct Files {
    pub random_access: File,
    /// Opened for appending, which gives each process's entry a place of its own. `None` where
    /// the file is read-only or its disk has filled up.
    end: Mutex<Option<File>>,
    table_end: u64,
}

impl SlottedFile {
    /// A file with another header is replaced.
    pub fn new(entry: Entry, header: [u64; 4], slot_size: usize) -> Self {
        Self { entry, header, slot_size: slot_size as u64, files: OnceLock::new() }
    }

    pub fn path(&self) -> &Path {
        &self.entry.path
    }

    /// It is opened or made at the first call. `None` means that it cannot be used.
    pub fn files(&self) -> Option<&Files> {
        self.files.get_or_init(|| self.open_or_make().ok()).as_ref()
    }

    /// Where a record's slot lies.
    pub fn slot(&self, record: u64) -> u64 {
        record.saturating_mul(self.slot_size).saturating_add(HEADER)
    }

    pub fn table_end(&self) -> u64 {
        self.slot(self.header[3])
    }

    fn open_or_make(&self) -> io::Result<Files> {
        if self.table_end() >= LARGEST_TABLE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.open().or_else(|_| {
            let _lock = self.entry.lock()?;
            self.open().or_else(|_| {
                let mut draft = self.entry.draft()?;
                draft.write_all(bytemuck::bytes_of(&self.header))?;
                draft.as_file().set_len(self.table_end())?;
                self.entry.publish(draft, || self.open().ok())?.map_or_else(|| self.open(), Ok)
            })
        })
    }

    fn open(&self) -> io::Result<Files> {
        let (path, table_end) = (self.path(), self.table_end());
        let writable = OpenOptions::new().read(true).write(true).open(path);
        let random_access = writable.or_else(|_| File::open(path))?;
        let (metadata, mut header) = (random_access.metadata()?, [0u64; 4]);
        random_access.read_exact_at(bytemuck::bytes_of_mut(&mut header), 0)?;
        if header != self.header || metadata.len() < table_end {
            return Err(io::ErrorKind::InvalidData.into());
        }
        mark_used(&random_access);
        let same_file = |end: &File| end.metadata().is_ok_and(|end| end.ino() == metadata.ino());
        let end = OpenOptions::new().append(true).open(path).ok().filter(same_file);
        Ok(Files { random_access, end: Mutex::new(end), table_end })
    }
}

impl Files {
    /// Adds an entry, and gives its offset, which is below `limit`. After a failure it adds none.
    pub fn append(&self, entry: &[u8], limit: u64) -> Option<u64> {
        let mut end = lock(&self.end);
        let file = end.as_mut()?;
        let offset = (file.write(entry).ok() == Some(entry.len()))
            .then(|| file.stream_position().ok()?.checked_sub(entry.len() as u64))
            .flatten()
            .filter(|offset| (self.table_end..limit).contains(offset));
        if offset.is_none() {
            *end = None;
        }
        offset
    }
}
