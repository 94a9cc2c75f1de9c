//! Which of a source's records a dataset has, and in what order.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::types::{Error, Result, json, keyed};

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
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Stepped { len, .. } => *len,
            Self::Listed(records) => records.len() as u64,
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
        }
    }

    /// The records at some of this selection's `places`.
    pub fn narrowed(&self, places: Self) -> Result<Self> {
        let outside = |place: &u64| *place >= self.len();
        let stray = match &places {
            Self::Stepped { len: 0, .. } => None,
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
            (_, places) => {
                let records = (0..places.len()).map(|index| self.record(places.record(index)));
                Self::Listed(Arc::new(records.collect()))
            }
        })
    }

    /// The same for the same records, however they were selected.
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
            _ => outline,
        }
    }
}
