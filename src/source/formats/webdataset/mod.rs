//! WebDataset: tars in which the members with one key make a record.
//!
//! The index holds only where each record lies. Its members are found by reading their headers.

mod census;
mod index;
mod members;
mod records;
mod scan;
mod tar;

use std::ops::Range;

use index::{ShardEntry, Summary};
use members::FIRST_DOT;
use records::{Extent, Run};
use tar::{Member, Members};

use super::Format;
use super::shared::shard_table::{self, ShardTable};
use super::shared::whole_records::{Whole, WholeRecords};
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::hooks::Sharded;
use crate::source::open::{Evidence, Request, ends_in, hive, split_warnings};
use crate::source::{Field, Sharding, Source, SourceHooks};
use crate::storage::{
    Draft, IndexFile, Location, Migration, Origin, ShardFile, ShardFiles, Stat, Unpack,
};
use crate::sys::Scratch;
use crate::types::{Error, ErrorKind, Result, ValueType, keyed};

const ENDINGS: [&str; 4] = [".tar", ".tgz", ".tbz2", ".txz"];

const VERSION: u64 = 2;
/// Identifies the layout of a tar in the cache.
const PRODUCT: u64 = u64::from_le_bytes(*b"tar 2\0\0\0");
/// For each tar that is read in place, the table of its [records].
const OFFSETS: usize = shard_table::SECTIONS;
const SECTIONS: usize = OFFSETS + 1;

type Index = IndexFile<SECTIONS>;

struct WebDataset {
    table: ShardTable<SECTIONS>,
    summary: Summary,
    files: ShardFiles,
    whole: WholeRecords,
}

pub(super) const FORMAT: Format = Format {
    list_files: |request| request.files_on_trust(&ENDINGS).ok(),
    matches_name: |name| ends_in(name, &ENDINGS),
    matches_content: |head| {
        (head.bytes.get(257..262) == Some(b"ustar")).then_some(Evidence::Header)
    },
    ..Format::new("webdataset", open)
};

fn open(request: &Request) -> Result<Opened> {
    let (files, first) = (ShardFiles::new(&request.cache), request.locations.location(0));
    let tars = request.files_on_trust(&ENDINGS)?;
    let mut warnings = Vec::from_iter(split_warnings::mixed_splits(request, &tars));
    let keys = hive::VaryingKeys::new(request, &tars);
    let (table, summary) =
        ShardTable::new::<Summary>(index::open(request, tars, &files)?, first.clone(), false);
    if table.records() == 0 {
        return Err(Error::data(format!("the tars at {first} hold no records"))
            .remedy("A record is made of members with names like key.jpg and key.cls."));
    }
    warnings.extend_from_slice(&summary.warnings);
    let opened = Opened::new(WebDataset { table, summary, files, whole: WholeRecords::default() });
    warnings.extend(keys.warning(&opened.fields));
    Ok(Opened { warnings, ..opened })
}

fn miscounted(tar: &Location, found: u64, given: u64) -> Error {
    Error::new(ErrorKind::Io, format!("{tar} holds {found} records, not {given}")).remedy(
        "Correct samples_per_shard or sizes.json, or leave them out to have the tars counted.",
    )
}

impl WebDataset {
    fn row(&self, shard: u64) -> ShardEntry {
        bytemuck::cast(self.table.words(shard))
    }

    /// Where record `within` of an open shard lies.
    fn place<'f>(
        &'f self,
        file: &ShardFile,
        shard: u64,
        within: u64,
        scratch: &'f Scratch,
    ) -> Result<Place<'f>> {
        let records = self.records_in(shard);
        if let Some(found) = file.note.filter(|&found| found != records) {
            return Err(miscounted(&self.table.location(shard), found, records));
        }
        // Reads `len` words of the tar's table, counted from its first record's.
        let words = |from: i64, len: u64| -> Result<&'f [u64]> {
            if file.note.is_none() {
                let from = self.row(shard).first_offset.wrapping_add_signed(from);
                return Ok(&self.table.index.words(OFFSETS)[from as usize..][..len as usize]);
            }
            let start = scan::words_start(file, records).wrapping_add_signed(8 * from);
            let (bytes, words) =
                (file.read(start, 8 * len, scratch)?, scratch.zeroed(len as usize)?);
            bytemuck::cast_slice_mut(words).copy_from_slice(bytes);
            Ok(words)
        };
        let own = words(within as i64, 2)?;
        Ok(match Extent::new([own[0], own[1]]) {
            Extent::Bytes(part) => Place::Bytes(part),
            Extent::Runs { back, count } => {
                Place::Runs(words(-2 * back as i64, 2 * count)?.as_chunks().0)
            }
        })
    }

    /// A field of the record that has these `members`. `read` gives a member's bytes.
    fn field_of<'a, 'f>(
        &'a self,
        field: usize,
        members: impl Fn() -> Members<'f>,
        read: impl FnOnce(Member) -> Result<&'a [u8]>,
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        let (mut walk, wanted, mut found) = (members(), self.summary.fields.get(field), None);
        while let Some(member) = walk.next()? {
            match (members::split(walk.name()), wanted) {
                (Some((key, _)), None) => {
                    return Ok(Value::Text(scratch.text(&String::from_utf8_lossy(key))?));
                }
                (Some((_, own)), Some((name, _)))
                    if own.eq_ignore_ascii_case(name.as_bytes())
                        && found.replace(member).is_some() =>
                {
                    return Err(Error::data(format!("it has two members for the field {name:?}")));
                }
                _ => {}
            }
        }
        if let Some((member, (name, kind))) = found.zip(wanted) {
            return kind.decode(name, read(member)?, scratch);
        }
        let (key, has) = key_and_fields(members())?;
        let name = wanted.map_or("__key__", |(name, _)| name);
        Ok(Value::Missing(scratch.text(&format!(
            "the key {key:?} has the fields {has:?}, but no {name:?} ({FIRST_DOT})"
        ))?))
    }
}

/// The parts of a tar that a record takes.
enum Place<'p> {
    Bytes(Range<u64>),
    Runs(&'p [Run]),
}

impl Place<'_> {
    fn members<'f>(&'f self, file: &'f ShardFile) -> Members<'f> {
        match self {
            Self::Bytes(part) => Members::new(&file.file, part.clone()),
            Self::Runs(runs) => Members::of_runs(&file.file, runs),
        }
    }
}

/// The key of a record, and the names of its fields.
#[cold]
fn key_and_fields(mut members: Members<'_>) -> Result<(String, Vec<String>)> {
    let (mut key, mut fields) = (String::new(), Vec::new());
    while members.next()?.is_some() {
        if let Some((own, field)) = members::split(members.name()) {
            key = String::from_utf8_lossy(own).into_owned();
            fields.push(String::from_utf8_lossy(field).to_ascii_lowercase());
        }
    }
    Ok((key, fields))
}

impl Source for WebDataset {
    fn records(&self) -> u64 {
        self.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        let members =
            self.summary.fields.iter().map(|(name, kind)| Field::new(name, kind.value_type()));
        members.chain([Field::new("__key__", ValueType::Text)]).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let in_memory = |whole: Whole<'a>| {
            let read = |member: Member| Ok(whole.part(member.data, member.size));
            self.field_of(field, || Members::in_memory(whole), read, scratch)
        };
        if let Some(whole) = self.whole.recall(record, scratch) {
            return in_memory(whole);
        }
        let (shard, within) = self.find(record);
        let file = self.files.open(shard, self)?;
        let place = self.place(&file, shard, within, scratch)?;
        if let Place::Bytes(part) = &place
            && let Some(whole) = self.whole.read(record, (&file, part), scratch)?
        {
            return in_memory(whole);
        }
        let read = |member: Member| {
            if let Place::Bytes(part) = &place {
                self.whole.note_field(member.size, part);
            }
            file.read(member.data, member.size, scratch)
        };
        self.field_of(field, || place.members(&file), read, scratch)
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (shard, within) = self.find(record);
        let (tar, file) = (self.table.location(shard), self.files.if_open(shard));
        let scratch = Scratch::default();
        let of = |file: &ShardFile| {
            key_and_fields(self.place(file, shard, within, &scratch)?.members(file))
        };
        Some(match file.as_deref().map(of) {
            Some(Ok((key, _))) => format!("{tar}, key {key:?}"),
            _ => format!("{tar}, sample {within}"),
        })
    }

    fn fingerprint(&self) -> u64 {
        keyed(self.table.fingerprint(), self.summary.content_hash)
    }
}

impl SourceHooks for WebDataset {
    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(self.table.index.checksum())
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(self)
    }

    fn stamp(&self, record: u64, _: usize, _: &Scratch) -> Option<u64> {
        self.shard_stamp(record)
    }
}

impl Unpack for WebDataset {
    fn origin(&self, shard: u64) -> Result<Origin> {
        let ShardEntry { size, stamp, cached, .. } = self.row(shard);
        let (size, stamp) = (stamp != 0).then_some((size, stamp)).unzip();
        let product = (cached == 1).then_some(PRODUCT);
        Ok(Origin { location: self.table.location(shard), size, stamp, product })
    }

    fn unpack(&self, _: u64, file: &Location, stat: Stat, draft: &mut Draft<'_>) -> Result<u64> {
        scan::unpack(file, stat, draft)
    }

    fn migration(&self) -> Option<Migration> {
        Some(scan::FROM_VERSION_1)
    }
}

impl Sharded for WebDataset {
    fn starts(&self) -> &[u64] {
        self.table.starts()
    }

    fn files(&self) -> &ShardFiles {
        &self.files
    }

    fn is_streamed(&self) -> bool {
        self.summary.streamed
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        match (self.row(shard), self.summary.growth) {
            (ShardEntry { cached: 0, .. }, _) => 0,
            (ShardEntry { stamp: 0, .. }, (_, first)) => first,
            (ShardEntry { size, .. }, (growth, _)) => (size as f64 * growth.max(1.0)) as u64,
        }
    }
}
