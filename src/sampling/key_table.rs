//! What a sampler or a batcher knows of every record, in an index file that all ranks map.
//!
//! Its sections are a [`Summary`] in JSON, and two of `u64`s, which depend on the [`KeyKind`]:
//!
//! | Kind | Values | Starts |
//! |---|---|---|
//! | Weight | The buckets of an [alias table](super::alias) | |
//! | Class | The indices, sorted by class | Where each class begins, and then the end |
//! | Length | The bits of each record's `f64`, or [`UNKNOWN`] | |
//! | Shape | A hash of each record's shape, or [`UNKNOWN`] | |

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::alias;
use crate::storage::{Cache, IndexFile, IndexWriter};
use crate::sys::edit_mapped;
use crate::types::{Error, Interrupt, Result};

const VERSION: u64 = 1;
const SUMMARY: usize = 0;
const VALUES: usize = 1;
const STARTS: usize = 2;

/// The key of a bad record.
pub(crate) const UNKNOWN: u64 = u64::MAX;

/// What a key stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyKind {
    Weight,
    Class,
    Length,
    Shape,
}

/// The records whose key could not be computed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BadKeys {
    pub count: u64,
    /// The index and the error of the first few.
    pub first: Vec<(u64, String)>,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    /// Of all that the keys were computed from.
    stamp: u64,
    /// Of the other sections.
    digest: u64,
    bad: BadKeys,
}

pub(crate) struct KeyTable {
    file: IndexFile<3>,
    summary: Summary,
}

/// Stores the keys of the records from an index on. Any thread may call it, in any order.
pub(crate) type StoreKeys<'s> = dyn Fn(u64, &[u64]) -> Result<()> + Sync + 's;

impl KeyTable {
    /// Opens the table called `name`, unless it has another `stamp`. Then `compute` must store the
    /// key of every record: the bits of an `f64` for a weight or a length, and else any number.
    pub fn open_or_build(
        (cache, name): (&Cache, u64),
        kind: KeyKind,
        stamp: u64,
        compute: impl Fn(&StoreKeys<'_>) -> Result<BadKeys>,
    ) -> Result<Self> {
        let fresh =
            |file: &IndexFile<3>| file.json(SUMMARY).is_ok_and(|s: Summary| s.stamp == stamp);
        let file = IndexFile::open_or_build(cache, name, VERSION, fresh, |index| {
            let mut keys = index.temporary().map_err(unwritable)?;
            let bad = compute(&|first, run| spool(&keys, kind, first, run).map_err(unwritable))?;
            let digest = edit_mapped(&mut keys, |bytes| {
                arrange(kind, bytemuck::try_cast_slice_mut(bytes).unwrap_or_default(), index)
            });
            index.push_json(SUMMARY, &Summary { stamp, digest: digest.map_err(unwritable)??, bad });
            Ok(())
        })?;
        Ok(Self { summary: file.json(SUMMARY)?, file })
    }

    pub fn values(&self) -> &[u64] {
        self.file.words(VALUES)
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.file.words(STARTS).len() - 1
    }

    /// The indices of a class's records.
    #[inline]
    pub fn members(&self, class: usize) -> &[u64] {
        let starts = self.file.words(STARTS);
        &self.values()[starts[class] as usize..starts[class + 1] as usize]
    }

    /// The same for tables that give the same order, wherever they were built.
    pub fn digest(&self) -> u64 {
        self.summary.digest
    }

    pub fn bad(&self) -> &BadKeys {
        &self.summary.bad
    }
}

fn unwritable(why: io::Error) -> Error {
    Error::io("cannot write the records' keys to the cache folder", &why)
        .or_remedy("Free some space, or name another cache_dir or FLATBATCH_CACHE.")
}

/// A class is written with its record's index, so that the two can be sorted together.
fn spool(file: &File, kind: KeyKind, first: u64, keys: &[u64]) -> io::Result<()> {
    if kind != KeyKind::Class {
        return file.write_all_at(bytemuck::cast_slice(keys), 8 * first);
    }
    let pairs: Vec<_> = keys.iter().zip(first..).map(|(&key, index)| [key, index]).collect();
    file.write_all_at(bytemuck::cast_slice(&pairs), 16 * first)
}

/// Writes the sections for the spooled `keys`, and gives their digest.
fn arrange(kind: KeyKind, keys: &mut [u64], index: &mut IndexWriter<3>) -> Result<u64> {
    let mut digest = Xxh3::new();
    let mut write = |section: usize, words: &mut dyn Iterator<Item = u64>| -> Result<()> {
        let mut block = Vec::new();
        loop {
            block.clear();
            block.extend((&mut *words).take(4096));
            if block.is_empty() {
                return Ok(());
            }
            digest.update(bytemuck::cast_slice(&block));
            index.push(section, bytemuck::cast_slice(&block));
            Interrupt::check()?;
        }
    };
    match kind {
        KeyKind::Length | KeyKind::Shape => write(VALUES, &mut keys.iter().copied())?,
        KeyKind::Weight => {
            let keys = &*keys;
            let weight = |index: usize| {
                if keys[index] == UNKNOWN { 0.0 } else { f64::from_bits(keys[index]) }
            };
            let all_zero = || {
                Error::spec("all the weights are zero").remedy("Give some record a weight above 0.")
            };
            write(VALUES, &mut alias::buckets(keys.len(), weight).ok_or_else(all_zero)?)?;
        }
        KeyKind::Class => {
            let pairs = keys.as_chunks_mut::<2>().0;
            pairs.sort_unstable_by_key(|&[class, index]| {
                u128::from(class) << 64 | u128::from(index)
            });
            let known = &pairs[..pairs.partition_point(|&[class, _]| class != UNKNOWN)];
            write(VALUES, &mut known.iter().map(|&[_, index]| index))?;
            let ends = known.chunk_by(|a, b| a[0] == b[0]).scan(0, |end, class| {
                *end += class.len() as u64;
                Some(*end)
            });
            write(STARTS, &mut std::iter::once(0).chain(ends))?;
        }
    }
    Ok(digest.digest())
}
