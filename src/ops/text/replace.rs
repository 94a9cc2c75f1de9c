//! `replace`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{check_text, text_of};
use crate::ops::arguments::require;
use crate::ops::roles::BuiltIn;
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

/// Replaces substrings in one pass from the left. Of those that begin at one offset, the longest is
/// taken, and what is put in is never looked at again.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    mapping: Mapping,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
struct Mapping {
    /// Sorted, so that keys with one prefix lie together, the shortest first.
    pairs: Vec<(String, String)>,
    /// Where the keys that begin with each byte start.
    starts: Box<[usize; 257]>,
}

impl Replace {
    /// Replaces the first of each pair with its second.
    pub fn new(mapping: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let pairs = mapping.into_iter().map(|(old, new)| (old.into(), new.into()));
        Self { mapping: BTreeMap::<String, String>::from_iter(pairs).into() }
    }
}

impl From<BTreeMap<String, String>> for Mapping {
    fn from(sorted: BTreeMap<String, String>) -> Self {
        let pairs: Vec<_> = sorted.into_iter().collect();
        let first = |key: &str| key.bytes().next().map(usize::from);
        let start = |byte| pairs.partition_point(|(key, _)| first(key) < Some(byte));
        Self { starts: Box::new(std::array::from_fn(start)), pairs }
    }
}

impl Mapping {
    /// The pair with the longest key that begins `text`, which is not empty.
    fn longest(&self, text: &[u8]) -> Option<&(String, String)> {
        let first = usize::from(text[0]);
        let (mut candidates, mut found) =
            (&self.pairs[self.starts[first]..self.starts[first + 1]], None);
        for len in 1..=text.len() {
            let Some(shortest) = candidates.first() else { break };
            if shortest.0.len() == len {
                found = Some(shortest);
            }
            let Some(next) = text.get(len) else { break };
            let start = candidates.partition_point(|(key, _)| key.as_bytes().get(len) < Some(next));
            let rest = &candidates[start..];
            candidates = &rest[..rest.partition_point(|(key, _)| key.as_bytes()[len] == *next)];
        }
        found
    }

    /// Calls `put` with each piece of the result.
    fn pieces(&self, text: &[u8], mut put: impl FnMut(&[u8])) {
        let (mut kept, mut at) = (0, 0);
        while at < text.len() {
            at += 1;
            if let Some((old, new)) = self.longest(&text[at - 1..]) {
                put(&text[kept..at - 1]);
                put(new.as_bytes());
                at += old.len() - 1;
                kept = at;
            }
        }
        put(&text[kept..]);
    }
}

impl Op for Replace {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        require(self.mapping.starts[0] == 0, || "the mapping has an empty key".to_owned())?;
        check_text(input).map(|()| ValueType::Text)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (text, mut len, mut pieces) = (text_of(value)?, 0, 0);
        self.mapping
            .pieces(text.as_bytes(), |piece| (len, pieces) = (len + piece.len(), pieces + 1));
        if pieces == 1 {
            return Ok(Value::Text(text));
        }
        let (bytes, mut at) = (sample.scratch.zeroed(len)?, 0);
        self.mapping.pieces(text.as_bytes(), |piece| {
            bytes[at..][..piece.len()].copy_from_slice(piece);
            at += piece.len();
        });
        text_of(Value::Bytes(bytes)).map(Value::Text)
    }
}

impl BuiltIn for Replace {}
