//! Which members of a tar make each record, and the table that says so.
//!
//! A *run* is a stretch of neighbouring members with one key. Mostly each record is one run, and
//! the table has a word for where each begins and one for where the last ends.
//!
//! Where runs must be joined, each of those words instead has [`JOINED`] set, and counts the runs
//! from that record's first to the last of all. The runs lie just before the words, in the order of
//! their records, each as its start and its end.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::census::{Kinds, MEDIA, kind_of};
use super::members;
use super::tar::{Member, Members};
use crate::sys::HeapReservation;
use crate::types::{Interrupt, Result};

const JOINED: u64 = 1 << 63;

/// Where a run begins and ends in its tar.
pub(super) type Run = [u64; 2];

pub(super) struct Records {
    /// There are none unless some are joined.
    pub runs: Vec<Run>,
    pub words: Vec<u64>,
    /// Whether the tar has its closing blocks. Without them, its writer may have been killed.
    pub closed: bool,
    /// The links that are named like members of records.
    pub links: u64,
    /// The offset of a record that repeats an earlier record's key, but with another set of fields.
    pub ambiguous: Option<u64>,
}

impl Records {
    pub fn count(&self) -> u64 {
        self.words.len() as u64 - 1
    }
}

/// Where a record lies.
pub(super) enum Extent {
    Bytes(Range<u64>),
    /// In `count` runs, of which the first lies `back` runs before the table's words.
    Runs {
        back: u64,
        count: u64,
    },
}

impl Extent {
    /// From a record's word of the table, and the next.
    pub fn new([own, next]: [u64; 2]) -> Self {
        match own & JOINED {
            0 => Self::Bytes(own..next),
            _ => Self::Runs { back: own - JOINED, count: own - next },
        }
    }
}

/// A member, as [`walk`] reports it.
pub(super) struct SeenMember<'s> {
    pub key: &'s [u8],
    pub field: &'s [u8],
    pub member: Member,
    pub begins_run: bool,
    /// Where it ends, with its padding.
    end: u64,
    /// Differs between archives that were joined with `cat`.
    archive: u64,
}

/// Calls `visit` with each member that belongs to a record, and returns the finished walker.
fn walk(
    file: &File,
    len: u64,
    mut visit: impl FnMut(SeenMember<'_>) -> Result<()>,
) -> Result<Members<'_>> {
    let (mut members, mut last_key) = (Members::scanning(file, len), Vec::new());
    while let Some(member) = members.next()? {
        Interrupt::check()?;
        let Some((key, field)) = members::split(members.name()) else { continue };
        let begins_run = key != last_key;
        if begins_run {
            key.clone_into(&mut last_key);
        }
        let (end, archive) = (members.position(), members.zero_blocks);
        visit(SeenMember { key, field, member, begins_run, end, archive })?;
    }
    Ok(members)
}

/// Finds the records of a tar, and calls `visit` once with each member.
pub(super) fn find(
    file: &File,
    len: u64,
    mut visit: impl FnMut(&SeenMember<'_>) -> Result<()>,
) -> Result<Records> {
    let (mut words, mut keys, mut end) = (Vec::new(), Vec::new(), 0);
    let members = walk(file, len, |seen| {
        if seen.begins_run {
            words.push(seen.member.start);
            keys.push(xxh3_64(seen.key));
        }
        end = seen.end;
        visit(&seen)
    })?;
    words.push(end);
    let (closed, links) = (members.ended, members.links);
    let mut records = Records { runs: Vec::new(), words, closed, links, ambiguous: None };
    keys.sort_unstable();
    if keys.windows(2).any(|pair| pair[0] == pair[1]) {
        drop(keys);
        join(file, len, &mut records)?;
    }
    Ok(records)
}

/// A run, while it is being joined.
struct PendingRun {
    key: [u64; 2],
    run: Run,
    /// Its members' range in the list of all members' fields.
    fields: Range<usize>,
    kinds: Kinds,
    archive: u64,
    /// Where the first run of its record begins.
    record: u64,
}

/// Joins each run to the latest record with its key, unless that has one of its fields already: tars
/// that were joined with `cat` may use a key again. From one such archive to the next, a JPEG and a
/// PNG count as the same field. Records keep the order of their first members.
fn join(file: &File, len: u64, records: &mut Records) -> Result<()> {
    let count = records.count() as usize;
    let _claim = HeapReservation::claim(count * (size_of::<PendingRun>() + size_of::<Run>() + 32))?;
    let (mut parts, mut fields) = (Vec::<PendingRun>::with_capacity(count), Vec::new());
    walk(file, len, |SeenMember { key, field, member, begins_run, end, archive }| {
        if begins_run {
            let (key, fields) = (bytemuck::cast(xxh3_128(key)), fields.len()..fields.len());
            let (run, record) = ([member.start, end], member.start);
            parts.push(PendingRun { key, run, fields, kinds: 0, archive, record });
        }
        fields.push(xxh3_64(&field.to_ascii_lowercase()));
        if let Some(part) = parts.last_mut() {
            (part.run[1], part.fields.end) = (end, fields.len());
            part.kinds |= kind_of(field);
        }
        Ok(())
    })?;
    parts.sort_unstable_by_key(|part| (part.key, part.run));
    let (mut has, mut had) = (BTreeSet::new(), BTreeSet::new());
    for same_key in parts.chunk_by_mut(|a, b| a.key == b.key) {
        let PendingRun { mut record, mut archive, .. } = same_key[0];
        // The kinds of the record's members: all, and those in earlier archives.
        let (mut kinds, mut earlier) = (0, 0);
        let mut end_record = |record, has: &mut BTreeSet<u64>, had: &mut BTreeSet<u64>| {
            if !had.is_empty() && had != has {
                records.ambiguous.get_or_insert(record);
            }
            *had = std::mem::take(has);
        };
        for part in same_key {
            let own = &fields[part.fields.clone()];
            if std::mem::replace(&mut archive, part.archive) != part.archive {
                earlier = kinds;
            }
            if earlier & part.kinds & MEDIA != 0 || own.iter().any(|field| has.contains(field)) {
                end_record(record, &mut has, &mut had);
                (record, kinds, earlier) = (part.record, 0, 0);
            }
            kinds |= part.kinds;
            has.extend(own);
            part.record = record;
        }
        end_record(record, &mut has, &mut had);
        had.clear();
    }
    if parts.iter().all(|part| part.record == part.run[0]) {
        return Ok(());
    }
    parts.sort_unstable_by_key(|part| (part.record, part.run));
    let firsts = parts.iter().enumerate().filter(|(_, part)| part.record == part.run[0]);
    records.words.clear();
    records.words.extend(firsts.map(|(at, _)| JOINED + (parts.len() - at) as u64).chain([JOINED]));
    records.runs = parts.iter().map(|part| part.run).collect();
    Ok(())
}
