//! Datasets, read where they lie. Each format is one [`Source`].

mod braces;
mod coco;
mod columns;
mod concat;
mod dataset;
mod detect;
mod files;
mod flat;
mod folder;
mod grouping;
mod hive;
mod mds;
mod open;
mod packed;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "cli")]
pub(crate) mod pieces;
mod range;
mod record;
mod request;
mod selection;
mod shard_table;
mod sharding;
mod split;
mod splits;
mod table;
mod text;
mod unread;
mod webdataset;

pub use columns::Columns;
pub use dataset::Dataset;
pub use flat::Flat;
#[cfg(feature = "cli")]
pub(crate) use folder::media::Media;
pub(crate) use grouping::Grouping;
pub use open::OpenOptions;
pub(crate) use selection::Selection;
pub use sharding::Sharding;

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

    /// What a record has stored, where [`read`](Self::read) fails only because that does not fit
    /// the field's type. It is shown to someone who looks at the whole record.
    #[doc(hidden)]
    fn misfit<'a>(&'a self, _record: u64, _field: usize, _: &'a Scratch) -> Option<Value<'a>> {
        None
    }

    /// The whole of a field, if it lies in memory. Its columns are then copied many rows at a time.
    #[doc(hidden)]
    fn flat(&self, _field: usize) -> Option<Flat<'_>> {
        None
    }

    /// Whether the dots in a field's name stand for nesting, as in `clean.path`, and are not just
    /// part of it, as in `meta.json`.
    #[doc(hidden)]
    fn is_nested(&self, _field: usize) -> bool {
        false
    }

    /// The folder that the paths in its records start from, such as that of its table.
    #[doc(hidden)]
    fn root(&self) -> Option<&std::path::Path> {
        None
    }

    /// [`root`](Self::root), where it differs between records.
    #[doc(hidden)]
    fn root_of(&self, _record: u64) -> Option<&std::path::Path> {
        self.root()
    }

    /// The shards that the records lie in, if they do.
    #[doc(hidden)]
    fn sharding(&self) -> Option<&dyn Sharding> {
        None
    }

    /// The height and width of the picture that a field's boxes lie on, if the dataset states them.
    /// Boxes that follow an image of another size are a bad record.
    #[doc(hidden)]
    fn picture_size(&self, _record: u64, _field: usize) -> Option<(u32, u32)> {
        None
    }

    /// A number that changes when a field's stored bytes do, and is cheaper to have than they are,
    /// such as from a file's size and time. Without one, `cache()` reads the field and hashes it.
    #[doc(hidden)]
    fn stamp(&self, _record: u64, _field: usize, _scratch: &Scratch) -> Option<u64> {
        None
    }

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
