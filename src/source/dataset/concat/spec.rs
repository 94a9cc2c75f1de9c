//! Joined datasets in a spec.
//!
//! JSON parsers limit nesting, so deep joins are written as one list. An entry `{"join": n}` in it
//! joins the `n` datasets before it. The nesting must be kept, because a saved state's fingerprint
//! depends on it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Concat;
use crate::source::open::OpenPart;
use crate::source::{Dataset, Selection};
use crate::types::{Error, Result, json};

/// The most levels that are written one inside the other.
pub(super) const MAX_NESTED_JOINS: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Join {
    join: usize,
    select: Option<Value>,
}

impl Concat {
    /// `None` if a part is in memory.
    pub fn to_json(&self) -> Option<Value> {
        if let Some(mix) = &self.mix {
            let parts = self.parts.iter().map(Dataset::to_json).collect::<Option<Vec<_>>>()?;
            return Some(match &mix.weights {
                Some(weights) => json!({ "mix": parts, "weights": **weights }),
                None => json!({ "mix": parts }),
            });
        }
        let mut entries = Vec::new();
        // Taken from the end, a join's entry comes before those of its parts.
        let mut pending: Vec<_> = self.parts.iter().collect();
        while let Some(part) = pending.pop() {
            entries.push(match part.joined().filter(|_| self.depth > MAX_NESTED_JOINS) {
                Some(inner) => {
                    pending.extend(&inner.parts);
                    part.with_selection(json!({ "join": inner.parts.len() }))
                }
                None => part.to_json()?,
            });
        }
        entries.reverse();
        Some(json!({ "concat": entries }))
    }
}

/// Opens the list under a source's `concat`.
pub fn from_json(entries: &Value, open: OpenPart<'_>) -> Result<Dataset> {
    let entries: Vec<Value> = json::typed("concat", entries).map_err(|error| error.at("concat"))?;
    let mut parts = Vec::new();
    for entry in &entries {
        let part = match entry.get("join") {
            None => open(entry)?,
            Some(_) => join_last(&mut parts, entry).map_err(|error| error.at("join"))?,
        };
        parts.push(part);
    }
    Dataset::concat(parts)
}

fn join_last(parts: &mut Vec<Dataset>, entry: &Value) -> Result<Dataset> {
    let Join { join, select } = json::typed("key", entry)?;
    let first = parts.len().checked_sub(join).ok_or_else(|| {
        Error::spec(format!("it takes {join} datasets, but {} come before it", parts.len()))
    })?;
    let joined = Dataset::concat(parts.drain(first..))?;
    select.map_or(Ok(joined.clone()), |indices| joined.narrowed(Selection::from_json(&indices)?))
}
