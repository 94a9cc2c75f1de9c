//! Datasets, read in place.
//!
//! `open` expands the paths and detects the format, one of `formats` reads the files as a
//! [`Source`], and `dataset` makes other datasets from its records.
//!
//! A *record number* counts the records of a `Source`. An *index* counts those of a [`Dataset`],
//! after any selection.

mod dataset;
mod formats;
mod hooks;
mod open;

pub(crate) use dataset::concat::{MixPart, Mixture};
pub use dataset::pack::PackStrategy;
pub(crate) use dataset::pack::{self, PackOptions};
pub use dataset::{Columns, Dataset, Windows};
pub(crate) use dataset::{Grouping, Selection};
pub(crate) use hooks::{
    Cells, Flat, GROUP, Gathered, Nullable, RowMask, Sharding, SourceHooks, rows_in,
};
pub use open::OpenOptions;
#[cfg(feature = "cli")]
pub(crate) use open::{media::Media, pieces};

use crate::Value;
use crate::sys::Scratch;
use crate::types::{Result, ValueType};

/// A named part of every record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// What a column calls it. A nested field's name has dots.
    pub name: String,
    /// The type of its values.
    pub value_type: ValueType,
}

impl Field {
    /// A field of that name and type.
    pub fn new(name: impl Into<String>, value_type: ValueType) -> Self {
        Self { name: name.into(), value_type }
    }

    /// Whether a field of this name usually holds the numbers of classes.
    pub(crate) fn names_labels(name: &str) -> bool {
        ["label", "labels", "cls"].contains(&name)
    }

    /// Whether the dotted `name` is `outer` itself, or is nested in it.
    pub(crate) fn is_within(name: &str, outer: &str) -> bool {
        name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// Records that can be read in any order, from many threads at once.
///
/// ```
/// use flatbatch::{Dataset, Error, Field, Loader, Scratch, Source, Strings, Value, ValueType};
///
/// struct Words(Vec<String>);
///
/// impl Source for Words {
///     fn records(&self) -> u64 {
///         self.0.len() as u64
///     }
///
///     fn fields(&self) -> Vec<Field> {
///         vec![Field::new("word", ValueType::Text)]
///     }
///
///     fn read<'a>(&'a self, record: u64, _field: usize, _: &'a Scratch) -> Result<Value<'a>, Error> {
///         Ok(Value::Text(&self.0[record as usize]))
///     }
/// }
///
/// let data = Dataset::new(Words(vec!["flat".into(), "batch".into()]))?;
/// let mut loader = Loader::builder(data).column("word", "word").batch_size(2).build()?;
/// let batch = loader.epoch().next().unwrap()?;
/// assert_eq!(batch.column::<Strings>("word")?.data(), "flatbatch");
/// # Ok::<(), Error>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// The number of records, which never changes.
    fn records(&self) -> u64;

    /// The fields of every record.
    fn fields(&self) -> Vec<Field>;

    /// Reads one field, by its number among [`fields`](Self::fields). The value may borrow from
    /// the source, or from `scratch`.
    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>>;

    /// What an error should call a record besides its number, such as its file.
    fn describe(&self, _record: u64) -> Option<String> {
        None
    }

    /// The name of each label, if there are any.
    fn classes(&self) -> Vec<String> {
        Vec::new()
    }

    /// A number that changes when the records or their order do, but not when they are moved to
    /// another path. A saved state is refused by a dataset with another one.
    fn fingerprint(&self) -> u64 {
        0
    }
}
