//! A dataset's index: flat sections in one versioned, checksummed file that all ranks map.
//!
//! The file is little-endian: 8 bytes of magic, a `u64` version, a `u64` count of sections, a `u64`
//! length for each, the sections (each padded to 8 bytes), and the XXH3 of all that.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3;

use super::inventory::mark_used;
use super::open_files::{INDEXES, Permit};
use super::{Cache, retry_if_stale};
use crate::sys::{MappedFile, Scratch, is_on_network};
use crate::types::{Error, Result};

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"FBINDEX\0");
/// An index of this size is written a huge page at a time. A kernel that caches it in such pages can
/// map it in them too, which makes a shuffled read of its columns much faster.
const LARGE_INDEX: u64 = 64 << 20;
const HUGE_PAGE: usize = 2 << 20;
const SMALL_WRITE: usize = 64 << 10;

/// A checked, mapped index with `N` sections.
#[derive(Debug)]
pub(crate) struct IndexFile<const N: usize> {
    /// `None` if too many indexes are open.
    file: Option<(File, Permit)>,
    map: MappedFile,
    sections: [Range<usize>; N],
}

impl<const N: usize> IndexFile<N> {
    /// Opens the index called `key`. If it is missing, damaged, of another `version` or no longer
    /// `fresh`, one process builds it while the others wait. Where the cache cannot be written,
    /// it is built in a temporary file instead.
    pub fn open_or_build(
        cache: &Cache,
        key: u64,
        version: u64,
        fresh: impl Fn(&Self) -> bool,
        build: impl Fn(&mut IndexWriter<N>) -> Result<()>,
    ) -> Result<Self> {
        let entry = cache.entry("index", key);
        let stored = || {
            let index = Self::open(&mut File::open(&entry.path).ok()?, key, version).ok()?;
            fresh(&index).then_some(index)
        };
        let built_in = |folder: &Path, file: &mut File| -> io::Result<Result<Self>> {
            let mut writer = IndexWriter::new(folder)?;
            if let Err(error) = build(&mut writer) {
                return Ok(Err(error));
            }
            writer.finish(version, file)?;
            Self::open(file, key, version).map(Ok)
        };
        let cached = || -> io::Result<Result<Self>> {
            let _lock = entry.lock()?;
            if let Some(index) = stored() {
                return Ok(Ok(index));
            }
            let mut draft = entry.draft()?;
            let index = built_in(entry.folder(), draft.as_file_mut())?;
            Ok(index.map(|own| entry.publish(draft, stored).ok().flatten().unwrap_or(own)))
        };
        if let Some(index) = stored() {
            return Ok(index);
        }
        // Building may read shards from the cache.
        retry_if_stale(|| {
            cached().unwrap_or_else(|why| {
                let temporary = || built_in(&std::env::temp_dir(), &mut tempfile::tempfile()?);
                temporary().map_err(|_| {
                    let doing = format!("cannot write an index to {}", entry.folder().display());
                    Error::io(doing, &why)
                        .or_remedy("Free some space, or name another cache_dir or FLATBATCH_CACHE.")
                })?
            })
        })
    }

    pub fn bytes(&self, section: usize) -> &[u8] {
        &self.map.bytes()[self.sections[section].clone()]
    }

    pub fn words(&self, section: usize) -> &[u64] {
        let bytes = self.bytes(section);
        bytemuck::cast_slice(&bytes[..bytes.len() / 8 * 8])
    }

    /// A hash of the whole file.
    pub fn checksum(&self) -> u64 {
        u64::from_le_bytes(*self.map.bytes().last_chunk().expect("the file has been checked"))
    }

    /// What [`IndexWriter::push_json`] wrote as all of a section.
    pub fn json<T: DeserializeOwned>(&self, section: usize) -> Result<T> {
        serde_json::from_slice(self.bytes(section)).map_err(Error::data)
    }

    /// Copies a part of a section, so that its pages do not become resident. It is aligned for any
    /// element.
    pub fn read<'a>(
        &self,
        section: usize,
        part: Range<usize>,
        scratch: &'a Scratch,
    ) -> Result<&'a [u8]> {
        let words = scratch.zeroed::<u64>(part.len().div_ceil(8))?;
        let bytes = &mut bytemuck::cast_slice_mut(words)[..part.len()];
        let Some((file, _)) = &self.file else {
            bytes.copy_from_slice(&self.bytes(section)[part]);
            return Ok(bytes);
        };
        let read = file.read_exact_at(bytes, (self.sections[section].start + part.start) as u64);
        read.map_err(|why| Error::io("the dataset's index cannot be read", &why))?;
        Ok(bytes)
    }

    /// Another machine can remove a file from a network file system, and touching its mapping then
    /// kills the process. So a copy is mapped: one for the machine's ranks, or else a private one.
    fn open(file: &mut File, key: u64, version: u64) -> io::Result<Self> {
        if !is_on_network(file) {
            return Self::map(file, version);
        }
        mark_used(file);
        let mut checksum = [0; 8];
        file.read_exact_at(&mut checksum, file.metadata()?.len().saturating_sub(8))?;
        let mut copy_to = |copy: &mut File| {
            file.rewind()?;
            io::copy(file, copy).and_then(|_| Self::map(copy, version))
        };
        let for_the_machine = Cache::of_this_machine().and_then(|cache| {
            let entry = cache.entry("index", key);
            let _lock = entry.lock().ok()?;
            let earlier =
                File::open(&entry.path).and_then(|mut copy| Self::map(&mut copy, version));
            earlier.ok().filter(|copy| copy.checksum().to_le_bytes() == checksum).or_else(|| {
                let mut draft = entry.draft().ok()?;
                let copy = copy_to(draft.as_file_mut()).ok()?;
                draft.persist(&entry.path).ok().and(Some(copy))
            })
        });
        let private = || copy_to(&mut tempfile::tempfile()?);
        for_the_machine.map_or_else(private, Ok).or_else(|_| Self::map(file, version))
    }

    fn map(file: &mut File, version: u64) -> io::Result<Self> {
        let damaged = || io::Error::from(io::ErrorKind::InvalidData);
        let size = file.metadata()?.len();
        if size % 8 != 0 || size < 8 * (4 + N as u64) {
            return Err(damaged());
        }
        // Checksummed by reading, so that the pages do not all become resident.
        file.rewind()?;
        let mut summed = Checksummed { inner: io::sink(), sum: Xxh3::new() };
        io::copy(&mut Read::by_ref(file).take(size - 8), &mut summed)?;
        let map = MappedFile::new(file)?;
        let words: &[u64] = bytemuck::try_cast_slice(map.bytes()).map_err(|_| damaged())?;
        let head = [MAGIC, version, N as u64];
        if !words.starts_with(&head) || words.last() != Some(&summed.sum.digest()) {
            return Err(damaged());
        }
        let mut end = 8 * (3 + N);
        let sections = std::array::from_fn(|section| {
            let start = end.next_multiple_of(8);
            end = start + words[3 + section].min(size) as usize;
            start..end
        });
        if end.next_multiple_of(8) as u64 + 8 != size {
            return Err(damaged());
        }
        mark_used(file);
        let file = INDEXES.permit().and_then(|permit| Some((file.try_clone().ok()?, permit)));
        Ok(Self { file, map, sections })
    }
}

/// Spools each section to a file of its own, so that building an index takes no memory per record.
pub(crate) struct IndexWriter<const N: usize> {
    folder: PathBuf,
    spools: Vec<BufWriter<File>>,
    lens: [u64; N],
    failure: Option<io::Error>,
}

impl<const N: usize> IndexWriter<N> {
    fn new(folder: &Path) -> io::Result<Self> {
        let spools = (0..N).map(|_| tempfile::tempfile_in(folder).map(BufWriter::new));
        let spools = spools.collect::<io::Result<_>>()?;
        Ok(Self { folder: folder.to_owned(), spools, lens: [0; N], failure: None })
    }

    /// A file without a name, on the disk that the index is written to.
    pub fn temporary(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }

    /// Appends to a section. A failure to write shows when the index is finished.
    pub fn push(&mut self, section: usize, bytes: &[u8]) {
        self.lens[section] += bytes.len() as u64;
        if self.failure.is_none() {
            self.failure = self.spools[section].write_all(bytes).err();
        }
    }

    pub fn push_word(&mut self, section: usize, word: u64) {
        self.push(section, &word.to_le_bytes());
    }

    pub fn push_json(&mut self, section: usize, value: &impl Serialize) {
        self.push(section, &serde_json::to_vec(value).expect("an index holds plain data"));
    }

    /// The bytes in a section so far.
    pub fn size(&self, section: usize) -> u64 {
        self.lens[section]
    }

    fn finish(self, version: u64, file: &mut File) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        let head = [MAGIC, version, N as u64].into_iter().chain(self.lens);
        let head: Vec<_> = head.flat_map(u64::to_le_bytes).collect();
        let mut all: Box<dyn Read + '_> = Box::new(&head[..]);
        for (spool, len) in self.spools.into_iter().zip(self.lens) {
            let mut spool = spool.into_inner()?;
            spool.rewind()?;
            all =
                Box::new(all.chain(spool).chain(io::repeat(0).take(len.next_multiple_of(8) - len)));
        }
        let is_large = self.lens.iter().sum::<u64>() >= LARGE_INDEX;
        let size = if is_large { HUGE_PAGE } else { SMALL_WRITE };
        let (mut out, mut block) =
            (Checksummed { inner: file, sum: Xxh3::new() }, Vec::with_capacity(size));
        while all.by_ref().take(size as u64).read_to_end(&mut block)? > 0 {
            out.write_all(&block)?;
            block.clear();
        }
        out.inner.write_all(&out.sum.digest().to_le_bytes())
    }
}

/// A writer that hashes what passes through it.
struct Checksummed<W> {
    inner: W,
    sum: Xxh3,
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.sum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
