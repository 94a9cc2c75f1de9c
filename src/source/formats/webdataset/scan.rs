//! Scanning a tar for the index, and writing one to the cache.

use std::io::{Read, Write};

use xxhash_rust::xxh3::Xxh3;

use super::census::{Census, kind_of};
use super::members::{self, FIRST_DOT, Kind};
use super::records::{self, Extent, Records, Run, SeenMember};
use super::tar::{Member, Members};
use crate::storage::{Draft, Location, Migration, ShardFile, Stat, unpacked};
use crate::sys::Scratch;
use crate::types::{Error, Interrupt, Result};

const MAX_FIELDS: usize = 1024;
/// How many members, and how much of each, go into the content hash. Saved states depend on these.
const HASHED_MEMBERS: usize = 8;
const HASHED_BYTES: u64 = 1024;

/// The fields that have been seen, in that order.
#[derive(Default)]
pub(super) struct Fields(pub Vec<(String, Kind)>);

impl Fields {
    pub fn add(&mut self, name: &[u8], kind: impl FnOnce(&str) -> Kind) -> Result<()> {
        let name = String::from_utf8_lossy(name);
        if self.0.iter().any(|(known, _)| known.eq_ignore_ascii_case(&name)) {
            return Ok(());
        }
        if self.0.len() == MAX_FIELDS {
            let cause = format!("there are over {MAX_FIELDS} fields, such as {name:?}");
            return Err(Error::data(cause).remedy(format!("Rename the members: {FIRST_DOT}.")));
        }
        let name = name.to_ascii_lowercase();
        self.0.push((name.clone(), kind(&name)));
        Ok(())
    }
}

pub(super) struct Scan {
    pub records: Records,
    pub fields: Fields,
    /// A hash of its members' names and sizes, and of the start of the first few.
    pub content_hash: u64,
    pub census: Census,
    /// The name of the member at which [`Records::ambiguous`] points.
    pub ambiguous: Option<String>,
}

pub(super) fn scan(shard: &ShardFile) -> Result<Scan> {
    let (mut fields, scratch) = (Fields::default(), Scratch::default());
    let (mut content_hash, mut hashed) = (Xxh3::new(), 0..HASHED_MEMBERS);
    let len = tar_len(shard, &scratch)?;
    let name_at = |start| {
        let mut members = Members::new(&shard.file, start..len);
        members.next().ok();
        String::from_utf8_lossy(members.name()).into_owned()
    };
    // The start and the kinds of the latest run.
    let (mut census, mut run) = (Census::default(), (0, 0));
    let records = records::find(&shard.file, len, |seen| {
        let &SeenMember { key, field, member: Member { start, data, size }, begins_run, .. } = seen;
        for part in [key, field, &size.to_le_bytes()] {
            content_hash.update(part);
        }
        if hashed.next().is_some() {
            content_hash.update(shard.read(data, size.min(HASHED_BYTES), &scratch)?);
        }
        if begins_run && let (start, kinds @ 1..) = std::mem::replace(&mut run, (start, 0)) {
            census.add(kinds, 1, || name_at(start));
        }
        run.1 |= kind_of(field);
        fields.add(field, |name| Kind::of(name, || shard.read(data, size, &scratch), &scratch))
    })?;
    if !records.runs.is_empty() {
        census = joined_census(shard, &records, name_at)?;
    } else if let (start, kinds @ 1..) = run {
        census.add(kinds, 1, || name_at(start));
    }
    let ambiguous = records.ambiguous.map(name_at);
    Ok(Scan { records, fields, content_hash: content_hash.digest(), census, ambiguous })
}

fn joined_census(
    shard: &ShardFile,
    records: &Records,
    name_at: impl Fn(u64) -> String,
) -> Result<Census> {
    let mut census = Census::default();
    for words in records.words.windows(2) {
        Interrupt::check()?;
        let Extent::Runs { back, count } = Extent::new([words[0], words[1]]) else { continue };
        let runs = &records.runs[records.runs.len() - back as usize..][..count as usize];
        let (mut members, mut kinds) = (Members::of_runs(&shard.file, runs), 0);
        while members.next()?.is_some() {
            kinds |= members::split(members.name()).map_or(0, |(_, field)| kind_of(field));
        }
        census.add(kinds, 1, || name_at(runs[0][0]));
    }
    Ok(census)
}

/// Writes the plain tar and then the table of its [`Records`], and returns their number.
pub(super) fn unpack(file: &Location, stat: Stat, draft: &mut Draft<'_>) -> Result<u64> {
    let failed =
        |why| Error::io(format!("cannot unpack {file}"), &why).or_remedy("Copy or write it again.");
    draft.reserve(stat.size)?;
    draft.copy(unpacked(file.read(stat)?).map_err(failed)?).map_err(failed)?;
    write_table(draft)
}

/// Version 1 has the plain tar too, and then an offset for each run of neighbours and for the end.
pub(super) const FROM_VERSION_1: Migration = Migration {
    product: u64::from_le_bytes(*b"tar 1\0\0\0"),
    convert: |earlier, draft| {
        let len = words_start(earlier, earlier.note.unwrap_or(0));
        draft.reserve(len)?;
        let copied = draft.copy((&earlier.file).take(len));
        copied.map_err(|why| Error::io("cannot read its copy in the cache", &why))?;
        write_table(draft)
    },
};

fn write_table(draft: &mut Draft<'_>) -> Result<u64> {
    let failed = |why| Error::io("cannot write to the cache", &why);
    let records = records::find(draft.file(), draft.len(), |_| Ok(()))?;
    draft.write_all(bytemuck::cast_slice(&records.runs)).map_err(failed)?;
    draft.write_all(bytemuck::cast_slice(&records.words)).map_err(failed)?;
    Ok(records.count())
}

/// Where the words of a cached tar's table begin.
pub(super) fn words_start(shard: &ShardFile, records: u64) -> u64 {
    shard.len - 8 * (records + 1)
}

/// Where the tar ends, and in the cache its table begins.
fn tar_len(shard: &ShardFile, scratch: &Scratch) -> Result<u64> {
    let Some(records) = shard.note else { return Ok(shard.len) };
    let start = words_start(shard, records);
    let first = bytemuck::pod_read_unaligned(shard.read(start, 8, scratch)?);
    Ok(match Extent::new([first; 2]) {
        Extent::Bytes(_) => start,
        Extent::Runs { back, .. } => start - back * size_of::<Run>() as u64,
    })
}
