//! An index of a JSON object or list, so that looking up many members does not scan it for each.

use super::json::Json;
use crate::sys::Scratch;
use crate::types::hash_text;

/// Shorter JSON is scanned for every key.
const MIN_INDEXED_LEN: usize = 256;
/// This many lookups scan the text, before an index is built for the rest.
const SCANS_BEFORE_INDEX: u32 = 2;

/// What a sample's scratch can remember about a text: that it is valid JSON, or its index.
pub(super) const CHECKED: u64 = 0;
const INDEXED: u64 = 1;

/// The key under which to remember `what` about `json`, if that is long enough to be worth it. A
/// value neither moves nor changes while its sample lasts, so its address identifies it.
pub(super) fn memo_key(json: &[u8], what: u64) -> Option<[u64; 2]> {
    (json.len() >= MIN_INDEXED_LEN)
        .then(|| [json.as_ptr().addr() as u64, (json.len() as u64) << 1 | what])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    /// The hash of the unescaped key, or 0 in a list.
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
    /// The index of an object or a list, once a sample has asked for it often enough. If memory is
    /// short there is none, and the caller scans instead.
    pub fn of(json: Json<'a>, scratch: &'a Scratch) -> Option<Self> {
        let key = memo_key(json.as_written().as_bytes(), INDEXED)?;
        let entries = scratch.recall(key).or_else(|| {
            let entries = (scratch.count(key) == SCANS_BEFORE_INDEX + 1)
                .then(|| entries(json, scratch))??;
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
            .find(|entry| self.json.at(entry.key).string_eq(key))
            .map(|entry| self.json.at(entry.value))
    }

    /// A negative `index` counts from the end.
    pub fn item(&self, index: i64) -> Option<Json<'a>> {
        let index = if index < 0 { index + self.entries.len() as i64 } else { index };
        self.entries.get(usize::try_from(index).ok()?).map(|entry| self.json.at(entry.value))
    }
}

fn entries<'a>(json: Json<'a>, scratch: &'a Scratch) -> Option<&'a [Entry]> {
    let count = json.count_items().ok()?;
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
