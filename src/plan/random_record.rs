//! A record that is drawn for each sample, besides the sample's own.

use std::sync::Arc;

use super::expr::{Expr, Node};
use crate::Dataset;
use crate::ops::Get;

/// A record of any dataset, drawn anew for each sample. All its fields come from the same record.
///
/// ```
/// use flatbatch::{Dataset, Dense, Loader, RandomRecord};
///
/// let negative = RandomRecord::new(Dataset::range(100)?.select([7, 9])?).field("_index");
/// let mut loader = Loader::builder(Dataset::range(1)?).column("negative", negative).build()?;
/// let batch = loader.epoch().next().unwrap()?;
/// assert!([7, 9].contains(&batch.column::<Dense<i64>>("negative")?.values()[0]));
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RandomRecord(Expr);

impl RandomRecord {
    /// Each record is as likely, unless `data` is a mix. Shards that must be fetched are refused.
    pub fn new(data: Dataset) -> Self {
        Self(Expr(Arc::new(Node::RandomRecord { data: Some(data), lanes: None })))
    }

    /// The same, for shards that must be fetched and that all fit in the cache: `lanes=0` in a spec.
    pub fn from_any_shard(data: Dataset) -> Self {
        Self(Expr(Arc::new(Node::RandomRecord { data: Some(data), lanes: Some(0) })))
    }

    /// Starts an expression from one of the record's fields.
    pub fn field(&self, name: impl Into<String>) -> Expr {
        self.0.then(Get::new(name))
    }
}
