//! The samplers and batchers that a spec can ask for. `loader/order` makes them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Reader, Spec};
use crate::types::{Error, Result, json, unknown};
use crate::{Dataset, Expr};

/// The default for shards that must be fetched or unpacked.
const DEFAULT_LANES: u64 = 64;

/// A weight, a class or a length for each record.
///
/// It is a field's name, an [`Expr`] that draws nothing, or a `Vec` with a number for each record.
/// It is computed once for the whole dataset, and kept in the cache folder.
#[derive(Clone, Debug)]
pub struct RecordKey(pub(crate) KeySource);

#[derive(Clone, Debug)]
pub(crate) enum KeySource {
    Own(Expr),
    Numbers(Arc<Vec<f64>>),
    /// An expression of another dataset, whose records line up with the loader's.
    Beside(Dataset, Expr),
}

impl From<Expr> for RecordKey {
    fn from(expr: Expr) -> Self {
        Self(KeySource::Own(expr))
    }
}

impl From<&str> for RecordKey {
    fn from(field: &str) -> Self {
        Expr::from(field).into()
    }
}

impl From<Vec<f64>> for RecordKey {
    fn from(numbers: Vec<f64>) -> Self {
        Self(KeySource::Numbers(Arc::new(numbers)))
    }
}

/// Which records an epoch draws. Any sampler shuffles.
///
/// ```
/// use flatbatch::{Dataset, Dense, Loader, Sampler};
///
/// let builder = Loader::builder(Dataset::range(3)?).column("i", "_index").batch_size(50);
/// let mut loader = builder.sampler(Sampler::weighted(vec![1.0, 0.0, 4.0])).epoch_size(50).build()?;
/// let batch = loader.epoch().next().unwrap()?;
/// assert!(!batch.column::<Dense<i64>>("i")?.values().contains(&1));
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sampler(pub(crate) SamplerKind);

#[derive(Clone, Debug)]
pub(crate) enum SamplerKind {
    Weighted(RecordKey),
    Balanced {
        key: RecordKey,
        power: f64,
    },
    Group {
        key: RecordKey,
        k: u64,
    },
    Repeat(u64),
    /// The caller lists each epoch's indices.
    Listed,
    /// Each record in its stored order, even those of a mix.
    Stored,
}

impl Sampler {
    /// Draws with replacement, in proportion to `weights`.
    pub fn weighted(weights: impl Into<RecordKey>) -> Self {
        Self(SamplerKind::Weighted(weights.into()))
    }

    /// Draws with replacement. A class's chance goes with its size to that `power`: at 0 all
    /// classes are as likely, and at 1 all records are.
    pub fn balanced(key: impl Into<RecordKey>, power: f64) -> Self {
        Self(SamplerKind::Balanced { key: key.into(), power })
    }

    /// Runs of `k` different records of one class, with no class twice in a batch.
    pub fn group(key: impl Into<RecordKey>, k: u64) -> Self {
        Self(SamplerKind::Group { key: key.into(), k })
    }

    /// Each record `n` times running, with other random draws, in an epoch of the usual length.
    pub fn repeat(n: u64) -> Self {
        Self(SamplerKind::Repeat(n))
    }
}

/// Which of an epoch's records share a batch.
///
/// ```
/// use flatbatch::{Batcher, Dataset, Loader};
///
/// let by_length = Batcher::length(vec![9.0, 2.0, 8.0, 3.0, 2.0], Some(10.0));
/// let builder = Loader::builder(Dataset::range(5)?).column("i", "_index").batch_size(8);
/// let mut loader = builder.batcher(by_length).build()?;
/// let rows: Vec<_> = loader.epoch().map(|batch| batch.unwrap().rows()).collect();
/// assert_eq!(rows, [1, 3, 1]);
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Batcher(pub(crate) BatcherKind);

#[derive(Clone, Debug)]
pub(crate) enum BatcherKind {
    Length {
        key: RecordKey,
        max_total: Option<f64>,
    },
    Shape(Expr),
    /// The caller lists each epoch's batches.
    Listed,
}

impl Batcher {
    /// Rows of like length share a batch. `key` is a number, or an array whose last axis is the
    /// length. With `max_total`, a batch has so few rows that their number times the longest is
    /// within it, and a record that is too long alone is a batch alone.
    pub fn length(key: impl Into<RecordKey>, max_total: Option<f64>) -> Self {
        Self(BatcherKind::Length { key: key.into(), max_total })
    }

    /// A batch's rows agree in the shape of `expr`. Columns whose shape follows from it are dense.
    pub fn shape(expr: impl Into<Expr>) -> Self {
        Self(BatcherKind::Shape(expr.into()))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WeightedArguments {
    weights: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BalancedArguments {
    key: Value,
    #[serde(default)]
    power: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupArguments {
    key: Value,
    k: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RepeatArguments {
    n: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LengthArguments {
    key: Value,
    max_total: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShapeArguments {
    expr: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BesideArguments {
    dataset: usize,
    field: String,
}

/// An entry's `kind`, and its other keys.
fn kind_of(entry: &Value) -> Result<(String, Value)> {
    let mut arguments: Map<_, _> = json::typed("argument", entry)?;
    match arguments.shift_remove("kind") {
        Some(Value::String(kind)) => Ok((kind, arguments.into())),
        _ => Err(Error::spec("its \"kind\" is not a name")),
    }
}

impl Reader<'_> {
    pub(super) fn sampler(&mut self, entry: &Value) -> Result<Sampler> {
        let (kind, arguments) = kind_of(entry)?;
        Ok(match kind.as_str() {
            "weighted" => {
                let WeightedArguments { weights } = json::typed("argument", &arguments)?;
                Sampler::weighted(self.key("weights", &weights)?)
            }
            "balanced" => {
                let BalancedArguments { key, power } = json::typed("argument", &arguments)?;
                Sampler::balanced(self.key("key", &key)?, power)
            }
            "group" => {
                let GroupArguments { key, k } = json::typed("argument", &arguments)?;
                Sampler::group(self.key("key", &key)?, k)
            }
            "repeat" => Sampler::repeat(json::typed::<RepeatArguments>("argument", &arguments)?.n),
            _ => return Err(unknown("kind", &kind, ["weighted", "balanced", "group", "repeat"])),
        })
    }

    pub(super) fn batcher(&mut self, entry: &Value) -> Result<Batcher> {
        let (kind, arguments) = kind_of(entry)?;
        Ok(match kind.as_str() {
            "length" => {
                let LengthArguments { key, max_total } = json::typed("argument", &arguments)?;
                Batcher::length(self.key("key", &key)?, max_total)
            }
            "shape" => {
                let ShapeArguments { expr } = json::typed("argument", &arguments)?;
                Batcher::shape(self.chain("expr", &expr)?.0)
            }
            _ => return Err(unknown("kind", &kind, ["length", "shape"])),
        })
    }

    fn key(&mut self, name: &str, entry: &Value) -> Result<RecordKey> {
        let located = |error: Error| error.at(name);
        if entry.is_array() {
            return Ok(json::typed::<Vec<f64>>("number", entry).map_err(located)?.into());
        }
        if entry.get("dataset").is_none() {
            return Ok(self.chain(name, entry)?.0.into());
        }
        let BesideArguments { dataset, field } = json::typed("key", entry).map_err(located)?;
        let data = self.given.dataset(dataset).map_err(located)?;
        Ok(RecordKey(KeySource::Beside(data, field.as_str().into())))
    }
}

impl Spec {
    pub fn sampler_kind(&self) -> Option<&SamplerKind> {
        self.sampler.as_ref().map(|sampler| &sampler.0)
    }

    pub fn batcher_kind(&self) -> Option<&BatcherKind> {
        self.batcher.as_ref().map(|batcher| &batcher.0)
    }

    pub fn is_shuffled(&self) -> bool {
        self.settings.shuffle || !matches!(self.sampler_kind(), None | Some(SamplerKind::Stored))
    }

    /// Whether the caller lists each epoch's order.
    pub fn is_listed(&self) -> bool {
        matches!(self.sampler_kind(), Some(SamplerKind::Listed))
            || matches!(self.batcher_kind(), Some(BatcherKind::Listed))
    }

    /// Whether any record may come next, whichever shard it is in.
    pub fn draws_singly(&self) -> bool {
        use SamplerKind::{Balanced, Group, Weighted};
        self.is_listed()
            || matches!(self.sampler_kind(), Some(Weighted(_) | Balanced { .. } | Group { .. }))
    }

    /// `None` for the stored order, 0 for a full shuffle, or else the number of lanes.
    pub fn lanes(&self) -> Option<u64> {
        let default =
            if self.data.is_streamed() && !self.draws_singly() { DEFAULT_LANES } else { 0 };
        (self.is_shuffled() || self.is_listed()).then(|| self.settings.lanes.unwrap_or(default))
    }
}
