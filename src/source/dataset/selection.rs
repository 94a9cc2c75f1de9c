//! Which of a source's records a dataset has, and in what order.

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::split::SplitPart;
use crate::types::{Error, Result, json, keyed};

/// The most lazy selections that are chained. After that, the records are listed.
const MAX_CHAIN_LEN: usize = 16;

/// Maps a dataset's indices to its source's record numbers.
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
    SplitPart(SplitPart),
    /// The second selection, applied to the result of the first. Neither is a list.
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

pub(super) fn out_of_range(index: impl std::fmt::Display, len: u64) -> Error {
    Error::spec(format!("index {index} is outside a dataset of {len} records"))
}

impl Selection {
    pub fn all(len: u64) -> Self {
        Self::Stepped { start: 0, step: 1, len }
    }

    /// The indices in Python's `range(start, stop, step)`.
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
            if later.len() >= MAX_CHAIN_LEN {
                let cause = format!("there are over {MAX_CHAIN_LEN} selections in a row");
                return Err(Error::spec(cause));
            }
            let chain =
                |outer, inner| Ok(Self::Chained(Arc::new([outer, Self::from_json(inner)?])));
            return later.iter().try_fold(Self::from_json(first)?, chain);
        }
        if value.get("split").is_some() {
            return Ok(Self::SplitPart(json::typed("key", value)?));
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
            Self::SplitPart(part) => json!(part),
            Self::Chained(_) => self.chain_steps().into_iter().map(Self::to_json).collect(),
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Stepped { len, .. } => *len,
            Self::Listed(records) => records.len() as u64,
            Self::SplitPart(part) => part.len(),
            Self::Chained(chain) => chain[1].len(),
        }
    }

    pub fn is_all(&self, records: u64) -> bool {
        matches!(*self, Self::Stepped { start: 0, step: 1, len } if len == records)
    }

    #[inline]
    pub fn record(&self, index: u64) -> u64 {
        match self {
            Self::Stepped { start, step, .. } => {
                start.wrapping_add(index.wrapping_mul(*step as u64))
            }
            Self::Listed(records) => records[index as usize],
            _ => self.computed(index),
        }
    }

    #[inline(never)]
    fn computed(&self, index: u64) -> u64 {
        match self {
            Self::SplitPart(part) => part.record(index),
            Self::Chained(chain) => chain[0].record(chain[1].record(index)),
            _ => self.record(index),
        }
    }

    /// The records of the first few of `indices`, for as long as each follows the one before it.
    #[inline]
    pub fn first_run(&self, indices: Range<u64>) -> Range<u64> {
        let first = self.record(indices.start);
        let len = match self {
            Self::Stepped { step: 1, .. } => indices.end - indices.start,
            _ => indices.zip(first..).take_while(|&(at, next)| self.record(at) == next).count()
                as u64,
        };
        first..first + len
    }

    /// Whether it leaves records out at random.
    pub fn is_random_split(&self) -> bool {
        self.chain_steps().iter().any(|step| matches!(step, Self::SplitPart(_)))
    }

    /// Whether the record numbers never decrease.
    pub fn is_ascending(&self) -> bool {
        match self {
            Self::Stepped { step, len, .. } => *step > 0 || *len < 2,
            Self::Listed(records) => records.is_sorted(),
            Self::SplitPart(_) => true,
            Self::Chained(chain) => chain.iter().all(Self::is_ascending),
        }
    }

    /// How many of an ascending selection's record numbers are below `record`.
    pub fn count_before(&self, record: u64) -> u64 {
        match self {
            Self::Stepped { start, step, len } => {
                record.saturating_sub(*start).div_ceil(step.unsigned_abs()).min(*len)
            }
            Self::Listed(records) => records.partition_point(|&own| own < record) as u64,
            Self::SplitPart(part) => part.count_before(record),
            Self::Chained(chain) => chain[1].count_before(chain[0].count_before(record)),
        }
    }

    /// The selections that were made one after another to give this one.
    fn chain_steps(&self) -> Vec<&Self> {
        match self {
            Self::Chained(chain) => chain.iter().flat_map(Self::chain_steps).collect(),
            _ => vec![self],
        }
    }

    /// The selection that results from picking `indices` out of this one.
    pub fn narrowed(&self, indices: Self) -> Result<Self> {
        let indices = match indices {
            Self::Chained(chain) => {
                return self.narrowed(chain[0].clone())?.narrowed(chain[1].clone());
            }
            Self::SplitPart(part) => Self::SplitPart(part.of(self.len())?),
            _ => indices,
        };
        let outside = |index: &u64| *index >= self.len();
        let stray = match &indices {
            Self::Stepped { len: 0, .. } | Self::SplitPart(_) | Self::Chained(_) => None,
            Self::Stepped { len, .. } => {
                [0, len - 1].map(|end| indices.record(end)).into_iter().find(outside)
            }
            Self::Listed(indices) => indices.iter().copied().find(outside),
        };
        if let Some(index) = stray {
            return Err(out_of_range(index as i64, self.len()));
        }
        Ok(match (self, indices) {
            (Self::Stepped { step: outer, .. }, Self::Stepped { start, step, len }) => {
                let step = if len > 1 { outer * step } else { 1 };
                Self::Stepped { start: self.record(start), step, len }
            }
            (_, Self::Listed(mut indices)) => {
                for index in Arc::make_mut(&mut indices) {
                    *index = self.record(*index);
                }
                Self::Listed(indices)
            }
            (_, indices) if indices.len() == 0 => Self::all(0),
            (Self::Stepped { .. } | Self::Chained(_), indices)
                if self.chain_steps().len() < MAX_CHAIN_LEN =>
            {
                Self::Chained(Arc::new([self.clone(), indices]))
            }
            (_, indices) => {
                let records = (0..indices.len()).map(|index| self.record(indices.record(index)));
                Self::Listed(Arc::new(records.collect()))
            }
        })
    }

    /// The same for the same records, whether they were listed or stepped through.
    pub fn fingerprint(&self) -> u64 {
        let len = self.len();
        let [first, second] = [0, 1].map(|index| if index < len { self.record(index) } else { 0 });
        let summary = keyed(keyed(len, first), second);
        let is_uneven = |two: &[u64]| two[1].wrapping_sub(two[0]) != second.wrapping_sub(first);
        match self {
            Self::Listed(records) if records.windows(2).any(is_uneven) => {
                keyed(summary, xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(records)))
            }
            Self::SplitPart(part) => keyed(summary, part.fingerprint()),
            Self::Chained(chain) => chain.iter().map(Self::fingerprint).fold(summary, keyed),
            _ => summary,
        }
    }
}
