//! Finding the records of a tar, and what the cache holds of one.

use std::fs::File;
use std::io::Write;

use xxhash_rust::xxh3::Xxh3;

use super::members::{self, FIRST_DOT, Kind};
use super::tar::Members;
use crate::storage::{Draft, Location, ShardFile, Stat, unpacked};
use crate::sys::Scratch;
use crate::types::{Error, Interrupt, Result};

const MOST_FIELDS: usize = 1024;
/// How many members, and how much of each, go into an outline. Saved states depend on these.
const TASTED: usize = 8;
const TASTED_BYTES: u64 = 1024;

/// The fields that have been seen, in that order.
#[derive(Default)]
pub(super) struct Fields(pub Vec<(String, Kind)>);

impl Fields {
    pub fn add(&mut self, name: &[u8], kind: impl FnOnce(&str) -> Kind) -> Result<()> {
        let name = String::from_utf8_lossy(name);
        if self.0.iter().any(|(known, _)| known.eq_ignore_ascii_case(&name)) {
            return Ok(());
        }
        if self.0.len() == MOST_FIELDS {
            return Err(Error::data(format!(
                "there are over {MOST_FIELDS} fields, such as {name:?}"
            ))
            .remedy(format!("Rename the members: {FIRST_DOT}.")));
        }
        let name = name.to_ascii_lowercase();
        self.0.push((name.clone(), kind(&name)));
        Ok(())
    }
}

pub(super) struct Scan {
    /// Where each record begins, and then where the last one ends.
    pub offsets: Vec<u64>,
    pub fields: Fields,
    /// Whether the tar has its closing blocks. Without them, its writer may have been killed.
    pub closed: bool,
    /// Of its members' names and sizes, and of how the first few begin.
    pub outline: u64,
}

/// Shows `member` each one's key and field, offset and size. It gives a [`Scan`]'s offsets and `closed`.
fn walk(
    file: &File,
    len: u64,
    mut member: impl FnMut([&[u8]; 2], u64, u64) -> Result<()>,
) -> Result<(Vec<u64>, bool)> {
    let (mut members, mut offsets) = (Members::new(file, 0..len), Vec::new());
    let (mut key, mut end) = (Vec::new(), 0);
    while let Some(found) = members.next()? {
        Interrupt::check()?;
        let Some((own, field)) = members::split(members.name()) else { continue };
        if own != key {
            offsets.push(found.start);
            own.clone_into(&mut key);
        }
        member([own, field], found.data, found.size)?;
        end = members.position();
    }
    offsets.push(end);
    Ok((offsets, members.ended))
}

pub(super) fn scan(shard: &ShardFile) -> Result<Scan> {
    let (mut fields, scratch) = (Fields::default(), Scratch::default());
    let (mut outline, mut tasted) = (Xxh3::new(), 0..TASTED);
    let (offsets, closed) = walk(&shard.file, table_start(shard), |[key, field], data, size| {
        [key, field, &size.to_le_bytes()].into_iter().for_each(|part| outline.update(part));
        if tasted.next().is_some() {
            outline.update(shard.read(data, size.min(TASTED_BYTES), &scratch)?);
        }
        fields.add(field, |name| Kind::of(name, || shard.read(data, size, &scratch), &scratch))
    })?;
    Ok(Scan { offsets, fields, closed, outline: outline.digest() })
}

/// Writes the plain tar and then its offsets, as [`Scan`] has them. It gives the number of records.
pub(super) fn unpack(file: &Location, stat: Stat, draft: &mut Draft<'_>) -> Result<u64> {
    let failed =
        |why| Error::io(format!("cannot unpack {file}"), &why).or_remedy("Copy or write it again.");
    draft.reserve(stat.size)?;
    draft.copy(unpacked(file.read(stat)?).map_err(failed)?).map_err(failed)?;
    let (offsets, _) = walk(draft.file(), draft.len(), |_, _, _| Ok(()))?;
    draft.write_all(bytemuck::cast_slice(&offsets)).map_err(failed)?;
    Ok(offsets.len() as u64 - 1)
}

/// Where the tar ends, and in the cache its offsets begin.
pub(super) fn table_start(shard: &ShardFile) -> u64 {
    shard.len - shard.note.map_or(0, |records| 8 * (records + 1))
}
