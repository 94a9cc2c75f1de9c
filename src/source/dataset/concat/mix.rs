//! Mixes: joined datasets whose parts come in chosen shares. Their order is in `sampling`.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::running_totals;
use super::shards::{shard_count, shards_of};
use super::spec::MAX_NESTED_JOINS;
use crate::source::hooks::locate;
use crate::source::open::OpenPart;
use crate::source::{Dataset, Field, Sharding};
use crate::types::{Error, Result, json};

/// What a mix has besides a join.
pub(super) struct Mix {
    pub weights: Option<Arc<[f64]>>,
    /// The first record of each part, and then the number of records.
    starts: Vec<u64>,
    /// How deeply mixes are nested in it, counting its own.
    depth: usize,
}

/// A mix, as its sampler needs it.
pub(crate) struct Mixture {
    /// `None` for the parts' sizes.
    pub weights: Option<Arc<[f64]>>,
    pub parts: Vec<MixPart>,
}

pub(crate) struct MixPart {
    /// Its shards, among those of the outermost mix. A part without any counts as one.
    pub shards: Range<u64>,
    pub is_streamed: bool,
    /// `Some` if the part is itself a mix.
    pub inner: Option<Mixture>,
}

impl Mixture {
    /// Whether it, or any mix in it, was given weights.
    pub fn has_weights(&self) -> bool {
        self.weights.is_some()
            || self.parts.iter().flat_map(|part| &part.inner).any(Self::has_weights)
    }
}

impl Dataset {
    /// The field of a mix that has the number of a record's part.
    pub(crate) const SOURCE: &str = "_source";

    /// As [`concat`](Self::concat), but a loader takes each part's share of its rows from that part.
    ///
    /// `weights` need not add up to 1, and are the parts' sizes by default. Each part goes through
    /// passes of its own, which carry on from one epoch to the next. The field `_source` is the
    /// number of a record's part.
    ///
    /// ```
    /// use flatbatch::{Dataset, Dense, Loader};
    ///
    /// let mixed = Dataset::mix([Dataset::range(1000)?, Dataset::range(10)?], Some(&[3.0, 1.0]))?;
    /// let mut loader = Loader::builder(mixed).column("part", "_source").batch_size(40).build()?;
    /// let batch = loader.epoch().next().unwrap()?;
    /// assert_eq!(batch.column::<Dense<i64>>("part")?.values().iter().sum::<i64>(), 10);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn mix(parts: impl IntoIterator<Item = Self>, weights: Option<&[f64]>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        check_parts(&parts).map_err(|error| error.at("mix"))?;
        if let Some(weights) = weights {
            check_weights(weights, parts.len()).map_err(|error| error.at("mix"))?;
        }
        let depth =
            parts.iter().filter_map(Self::mix_of).map(|mix| mix.depth).max().unwrap_or(0) + 1;
        if depth > MAX_NESTED_JOINS {
            return Err(Error::spec(format!("mixes are nested over {MAX_NESTED_JOINS} deep"))
                .remedy("Give all the parts to one call of mix()."));
        }
        let starts = running_totals(parts.iter().map(Self::len))?;
        Self::join(parts, Some(Mix { weights: weights.map(Arc::from), starts, depth }))
    }

    /// Opens a source's `mix` and `weights`.
    pub(crate) fn mix_from_json(
        parts: &Value,
        weights: Option<Value>,
        open: OpenPart<'_>,
    ) -> Result<Self> {
        let parts: Vec<Value> = json::typed("mix", parts).map_err(|error| error.at("mix"))?;
        let weights = weights.map(|weights| json::typed::<Vec<f64>>("weight", &weights));
        let weights = weights.transpose().map_err(|error| error.at("weights"))?;
        Self::mix(parts.iter().map(open).collect::<Result<Vec<_>>>()?, weights.as_deref())
    }

    fn mix_of(&self) -> Option<&Mix> {
        self.joined()?.mix.as_ref()
    }

    pub(crate) fn is_mix(&self) -> bool {
        self.mix_of().is_some()
    }

    /// The number of the part that has `record`, if this is a mix.
    pub(crate) fn part_of(&self, record: u64) -> Option<usize> {
        Some(locate(&self.mix_of()?.starts, record).0)
    }

    pub(crate) fn mixture(&self) -> Option<Mixture> {
        self.mixture_from(0)
    }

    fn mixture_from(&self, mut first_shard: u64) -> Option<Mixture> {
        let weights = self.mix_of()?.weights.clone();
        let parts = self.joined()?.parts.iter().map(|part| {
            let shards = first_shard..first_shard + shard_count(part);
            first_shard = shards.end;
            let is_streamed = shards_of(part).is_some_and(Sharding::is_streamed);
            MixPart { inner: part.mixture_from(shards.start), shards, is_streamed }
        });
        Some(Mixture { weights, parts: parts.collect() })
    }
}

fn check_parts(parts: &[Dataset]) -> Result<()> {
    if parts.is_empty() {
        return Err(Error::spec("it needs at least one dataset"));
    }
    if let Some(part) = parts.iter().position(Dataset::is_empty) {
        return Err(Error::spec(format!("dataset {part} is empty")).remedy("Leave it out."));
    }
    match parts.iter().position(|part| part.is_mix() && shards_of(part).is_none()) {
        Some(part) => {
            Err(Error::spec(format!("dataset {part} is a mix that is selected out of order"))
                .remedy("Sort its indices, or select from its parts."))
        }
        None => Ok(()),
    }
}

fn check_weights(weights: &[f64], parts: usize) -> Result<()> {
    let wrong = weights.iter().position(|weight| !(weight.is_finite() && *weight >= 0.0));
    let cause = match wrong {
        _ if weights.len() != parts => {
            format!("there are {} weights for {parts} datasets", weights.len())
        }
        Some(part) => format!("the weight of dataset {part} is {}", weights[part]),
        None if weights.iter().all(|&weight| weight == 0.0) => "all the weights are zero".into(),
        None if weights.iter().sum::<f64>().is_infinite() => {
            "the weights add up to infinity".into()
        }
        None => return Ok(()),
    };
    Err(Error::spec(cause).remedy("Give one weight for each dataset: a finite number that is not negative, and not all of them 0."))
}

/// The warning for a stored field that has the name of the mix's own.
pub(super) fn warning(fields: &[Field]) -> Option<String> {
    let name = Dataset::SOURCE;
    fields.iter().any(|field| field.name == name).then(|| {
        format!("mix: a dataset stores a field {name:?}, so that name gives it, and not the number of a row's part.")
    })
}
