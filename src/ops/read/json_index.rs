//! Where the members of a JSON object or list lie, so that taking many costs no scan for each.

use super::json::Json;
use crate::sys::Scratch;
use crate::types::hash_text;

/// Shorter JSON is scanned for every key.
const INDEXED_FROM: usize = 256;
/// So many keys are found by scanning, before an index is made for the rest.
const SCANS: u32 = 2;

/// What a sample remembers of a text: that it is valid JSON, or its index.
pub(super) const CHECKED: u64 = 0;
const INDEXED: u64 = 1;

/// A key for what is known of `json`, if it is long enough to be worth one. A value stays in place
/// and unchanged for as long as its sample lasts, so its address stands for it.
pub(super) fn memo_key(json: &[u8], what: u64) -> Option<[u64; 2]> {
    (json.len() >= INDEXED_FROM)
        .then(|| [json.as_ptr().addr() as u64, (json.len() as u64) << 1 | what])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    /// Of its key's letters, and 0 in a list.
    hash: usize,
    value: [usize; 2],
    key: [usize; 2],
}

pub(super) struct JsonIndex<'a> {
    json: Json<'a>,
    /// Sorted by hash, and then by position.
    entries: &'a [Entry],
}

impl<'a> JsonIndex<'a> {
    /// The index of an object or a list, once a sample has asked for it often enough. Without the
    /// memory for one, scanning does too.
    pub fn of(json: Json<'a>, scratch: &'a Scratch) -> Option<Self> {
        let key = memo_key(json.as_written().as_bytes(), INDEXED)?;
        let entries = scratch.recall(key).or_else(|| {
            let entries = (scratch.count(key) == SCANS + 1).then(|| entries(json, scratch))??;
            scratch.remember(key, bytemuck::cast_slice(entries)).ok()
        })?;
        Some(Self { json, entries: bytemuck::cast_slice(entries) })
    }

    /// Of several members with this key, the last counts.
    pub fn member(&self, key: &str) -> Option<Json<'a>> {
        let hash = hash_text(key) as usize;
        let end = self.entries.partition_point(|entry| entry.hash <= hash);
        let mut alike = self.entries[..end].iter().rev().take_while(|entry| entry.hash == hash);
        alike
            .find(|entry| self.json.at(entry.key).spells(key))
            .map(|entry| self.json.at(entry.value))
    }

    /// A negative `index` counts from the end.
    pub fn item(&self, index: i64) -> Option<Json<'a>> {
        let index = if index < 0 { index + self.entries.len() as i64 } else { index };
        self.entries.get(usize::try_from(index).ok()?).map(|entry| self.json.at(entry.value))
    }
}

fn entries<'a>(json: Json<'a>, scratch: &'a Scratch) -> Option<&'a [Entry]> {
    let mut count = 0;
    json.each_item(|_, _| count += 1).ok()?;
    let (entries, mut filled) = (scratch.zeroed::<Entry>(count).ok()?, 0);
    let add = |key: Option<Json<'a>>, value| {
        let hash = key.map_or(Ok(0), |key| key.unquoted(scratch).map(hash_text));
        if let Ok(hash) = hash {
            let (value, key) = (json.span_of(value), key.map_or([0; 2], |key| json.span_of(key)));
            entries[filled] = Entry { hash: hash as usize, value, key };
            filled += 1;
        }
    };
    json.each_item(add).ok()?;
    entries.sort_unstable();
    (filled == count).then_some(entries)
}
