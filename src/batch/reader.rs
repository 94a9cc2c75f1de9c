//! A user's own batch struct, checked against the columns once.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Batch, Schema};
use crate::types::{Error, ErrorKind, Result};

/// Declares a struct whose fields are views of a batch's columns.
///
/// A field reads the column of its own name, or the one named after `=`.
///
/// ```
/// use flatbatch::{Dataset, Dense, Loader, batch_struct};
///
/// batch_struct! {
///     struct Numbers<'a> {
///         number: Dense<'a, i64>,
///         valid: Dense<'a, bool> = "flags.valid",
///     }
/// }
///
/// let mut loader = Loader::builder(Dataset::range(5)?)
///     .column("number", "_index")
///     .column("flags.valid", "_valid")
///     .batch_size(3)
///     .build()?;
/// let reader = loader.reader::<Numbers>()?;
/// let batch = loader.epoch().next().unwrap()?;
/// let numbers = reader.read(&batch)?;
/// assert_eq!(numbers.number.values(), [0, 1, 2]);
/// assert_eq!(numbers.valid.values(), [true; 3]);
/// drop(batch);
/// # Ok::<(), flatbatch::Error>(())
/// ```
///
/// The fields borrow from the batch, so they cannot be used once its arena has gone back:
///
/// ```compile_fail,E0505
/// # use flatbatch::{Dataset, Dense, Loader, batch_struct};
/// # batch_struct! { struct Numbers<'a> { number: Dense<'a, i64> } }
/// # let mut loader = Loader::builder(Dataset::range(5)?).column("number", "_index").build()?;
/// let reader = loader.reader::<Numbers>()?;
/// let batch = loader.epoch().next().unwrap()?;
/// let numbers = reader.read(&batch)?;
/// drop(batch);
/// assert_eq!(numbers.number.values(), [0]);
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[macro_export]
macro_rules! batch_struct {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident<$life:lifetime> {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $view:ty $(= $column:literal)?),+ $(,)?
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name<$life> {
            $($(#[$field_attribute])* $field_visibility $field: $view),+
        }

        impl $crate::BatchStruct for $name<'_> {
            type At<$life> = $name<$life>;

            fn find<$life>(schema: &$life $crate::Schema) -> $crate::Result<::std::vec::Vec<usize>> {
                ::std::result::Result::Ok(::std::vec![$(
                    <$view as $crate::ColumnView>::find(schema, [$($column,)? stringify!($field)][0])?
                ),+])
            }

            fn read<$life>(batch: &$life $crate::Batch, columns: &[usize]) -> $crate::Result<$name<$life>> {
                let mut columns = columns.iter();
                ::std::result::Result::Ok($name {
                    $($field: $crate::ColumnView::read(batch, *columns.next().expect("one column for each field"))?),+
                })
            }
        }
    };
}

/// A struct of column views. [`batch_struct!`](crate::batch_struct) implements it.
pub trait BatchStruct {
    /// The struct, borrowing from a batch for `'a`.
    type At<'a>;

    /// The number of each field's column.
    #[doc(hidden)]
    fn find(schema: &Schema) -> Result<Vec<usize>>;

    /// Views the columns that [`find`](Self::find) gave.
    #[doc(hidden)]
    fn read<'a>(batch: &'a Batch, columns: &[usize]) -> Result<Self::At<'a>>;
}

/// Proof that the struct `T` matches the batches of one loader or pool.
#[derive(Debug)]
pub struct Reader<T> {
    schema: Arc<Schema>,
    columns: Vec<usize>,
    view: PhantomData<fn() -> T>,
}

impl<T: BatchStruct> Reader<T> {
    pub(super) fn new(schema: &Arc<Schema>) -> Result<Self> {
        Ok(Self { columns: T::find(schema)?, schema: Arc::clone(schema), view: PhantomData })
    }

    /// Views `batch` as the struct, without copying or looking up a name.
    pub fn read<'a>(&self, batch: &'a Batch) -> Result<T::At<'a>> {
        if !Arc::ptr_eq(&self.schema, batch.schema()) {
            return Err(Error::new(ErrorKind::Usage, "the batch is from another loader or pool")
                .remedy("Make a reader for each of them."));
        }
        T::read(batch, &self.columns)
    }
}
