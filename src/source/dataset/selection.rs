//! Which of a source's records a dataset has, and in what order.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::split::Part;
use crate::types::{Error, Result, json, keyed};

/// After this many selections that take no memory, each of the last, the records are listed.
const LONGEST_CHAIN: usize = 16;

/// The record at each place.
#[derive(Clone, Debug)]
pub(crate) enum Selection {
    /// Evenly spaced records, which take no memory.
    Stepped {
        start: u64,
        step: i64,
        len: u64,
    },
    Listed(Arc<Vec<u64>>),
    /// A part of a split, which takes no memory.
    Part(Part),
    /// The second one's places in the first. Neither is listed.
    Chained(Arc<[Self; 2]>),
}

/// A stepped selection in a spec, read as Python's `range`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steps {
    #[serde(default)]
    start: i64,
    stop: i64,
    step: Option<i64>,
}

impl Selection {
    pub fn all(len: u64) -> Self {
        Self::Stepped { start: 0, step: 1, len }
    }

    /// The places in Python's `range(start, stop, step)`.
    pub fn stepped(start: i64, stop: i64, step: i64) -> Result<Self> {
        if step == 0 {
            return Err(Error::spec("a selection's step cannot be 0"));
        }
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let len = (span.max(0) as u64).div_ceil(step.unsigned_abs());
        Ok(Self::Stepped { start: start as u64, step, len })
    }

    pub fn from_json(value: &Value) -> Result<Self> {
        if let Some([first @ Value::Object(_), later @ ..]) = value.as_array().map(Vec::as_slice) {
            if later.len() >= LONGEST_CHAIN {
                return Err(Error::spec(format!(
                    "there are over {LONGEST_CHAIN} selections in a row"
                )));
            }
            let chain =
                |outer, inner| Ok(Self::Chained(Arc::new([outer, Self::from_json(inner)?])));
            return later.iter().try_fold(Self::from_json(first)?, chain);
        }
        if value.get("split").is_some() {
            return Ok(Self::Part(json::typed("key", value)?));
        }
        if value.is_array() {
            return Ok(Self::Listed(Arc::new(json::typed("index", value)?)));
        }
        let Steps { start, stop, step } = json::typed("key", value)?;
        Self::stepped(start, stop, step.unwrap_or(1))
    }

    pub fn to_json(&self) -> Value {
        match *self {
            Self::Stepped { len: 0, .. } => json!([]),
            Self::Stepped { start, step, len } => {
                let stop = self.record(len - 1) as i64 + step.signum();
                json!({"start": start, "stop": stop, "step": step})
            }
            Self::Listed(ref records) => json!(**records),
            Self::Part(part) => json!(part),
            Self::Chained(_) => self.links().into_iter().map(Self::to_json).collect(),
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Stepped { len, .. } => *len,
            Self::Listed(records) => records.len() as u64,
            Self::Part(part) => part.len(),
            Self::Chained(chain) => chain[1].len(),
        }
    }

    pub fn is_all(&self, records: u64) -> bool {
        matches!(*self, Self::Stepped { start: 0, step: 1, len } if len == records)
    }

    #[inline]
    pub fn record(&self, place: u64) -> u64 {
        match self {
            Self::Stepped { start, step, .. } => {
                start.wrapping_add(place.wrapping_mul(*step as u64))
            }
            Self::Listed(records) => records[place as usize],
            _ => self.computed(place),
        }
    }

    #[inline(never)]
    fn computed(&self, place: u64) -> u64 {
        match self {
            Self::Part(part) => part.record(place),
            Self::Chained(chain) => chain[0].record(chain[1].record(place)),
            _ => self.record(place),
        }
    }

    /// Whether no record comes after a later one.
    pub fn is_ascending(&self) -> bool {
        match self {
            Self::Stepped { step, len, .. } => *step > 0 || *len < 2,
            Self::Listed(records) => records.is_sorted(),
            Self::Part(_) => true,
            Self::Chained(chain) => chain.iter().all(Self::is_ascending),
        }
    }

    /// How many places of an ascending selection have a record before `record`.
    pub fn places_before(&self, record: u64) -> u64 {
        match self {
            Self::Stepped { start, step, len } => {
                record.saturating_sub(*start).div_ceil(step.unsigned_abs()).min(*len)
            }
            Self::Listed(records) => records.partition_point(|&own| own < record) as u64,
            Self::Part(part) => part.places_before(record),
            Self::Chained(chain) => chain[1].places_before(chain[0].places_before(record)),
        }
    }

    /// The selections that were made one after another to give this one.
    fn links(&self) -> Vec<&Self> {
        match self {
            Self::Chained(chain) => chain.iter().flat_map(Self::links).collect(),
            _ => vec![self],
        }
    }

    /// The records at some of this selection's `places`.
    pub fn narrowed(&self, places: Self) -> Result<Self> {
        let places = match places {
            Self::Chained(chain) => {
                return self.narrowed(chain[0].clone())?.narrowed(chain[1].clone());
            }
            Self::Part(part) => Self::Part(part.of(self.len())?),
            _ => places,
        };
        let outside = |place: &u64| *place >= self.len();
        let stray = match &places {
            Self::Stepped { len: 0, .. } | Self::Part(_) | Self::Chained(_) => None,
            Self::Stepped { len, .. } => {
                [0, len - 1].map(|end| places.record(end)).into_iter().find(outside)
            }
            Self::Listed(places) => places.iter().copied().find(outside),
        };
        if let Some(stray) = stray {
            let cause =
                format!("index {} is outside a dataset of {} records", stray as i64, self.len());
            return Err(Error::spec(cause));
        }
        Ok(match (self, places) {
            (Self::Stepped { step: outer, .. }, Self::Stepped { start, step, len }) => {
                let step = if len > 1 { outer * step } else { 1 };
                Self::Stepped { start: self.record(start), step, len }
            }
            (_, Self::Listed(mut places)) => {
                Arc::make_mut(&mut places)
                    .iter_mut()
                    .for_each(|place| *place = self.record(*place));
                Self::Listed(places)
            }
            (_, places) if places.len() == 0 => Self::all(0),
            (Self::Stepped { .. } | Self::Chained(_), places)
                if self.links().len() < LONGEST_CHAIN =>
            {
                Self::Chained(Arc::new([self.clone(), places]))
            }
            (_, places) => {
                let records = (0..places.len()).map(|index| self.record(places.record(index)));
                Self::Listed(Arc::new(records.collect()))
            }
        })
    }

    /// The same for the same records, whether they were listed or stepped through.
    pub fn fingerprint(&self) -> u64 {
        let len = self.len();
        let [first, second] = [0, 1].map(|place| if place < len { self.record(place) } else { 0 });
        let outline = keyed(keyed(len, first), second);
        match self {
            Self::Listed(records)
                if records
                    .windows(2)
                    .any(|two| two[1].wrapping_sub(two[0]) != second.wrapping_sub(first)) =>
            {
                keyed(outline, xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(records)))
            }
            Self::Part(part) => keyed(outline, part.fingerprint()),
            Self::Chained(chain) => chain.iter().map(Self::fingerprint).fold(outline, keyed),
            _ => outline,
        }
    }
}
