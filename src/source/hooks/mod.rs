//! What the loader asks of built-in sources, beyond the public [`Source`] trait.

mod flat;
mod gather;
mod sharding;

use std::ops::Range;
use std::path::Path;

pub(crate) use flat::Flat;
pub(super) use flat::FlatKind;
pub(super) use gather::gather;
pub(crate) use gather::{Cells, GROUP, Gathered, Nullable, RowMask, rows_in};
pub(crate) use sharding::Sharding;
pub(super) use sharding::{Sharded, locate};

use super::{Field, Source};
use crate::Value;
use crate::storage::{FileName, LooseFiles};
use crate::sys::Scratch;
use crate::types::{Array, Result};

/// Takes the number of a record among those that were asked for, and its value's shape and bytes.
pub(super) type Place<'p> = dyn FnMut(usize, &[usize], &[u8]) -> Result<()> + 'p;

/// The optional abilities of a built-in source. A user's source gets the defaults.
pub(crate) trait SourceHooks: Source {
    /// The stored value, if [`read`](Source::read) fails only because it does not fit the field's
    /// type. It is shown when a user inspects the whole record.
    fn misfit<'a>(&'a self, _record: u64, _field: usize, _: &'a Scratch) -> Option<Value<'a>> {
        None
    }

    /// All values of a field, if they are in memory. Its columns are then copied many rows at a time.
    fn flat(&self, _field: usize) -> Option<Flat<'_>> {
        None
    }

    /// The same for a field that some records may lack.
    fn nullable(&self, field: usize) -> Option<Nullable<'_>> {
        self.flat(field).map(|flat| Nullable { flat, missing: &[] })
    }

    /// Whether [`gather`](Self::gather) takes this field, which holds one number or string.
    fn can_gather(&self, field: usize) -> bool {
        self.nullable(field).is_some()
    }

    /// Reads `fields` of up to [`GROUP`] records. After an error, each record is
    /// [`read`](Source::read) by itself, so the error is never shown.
    fn gather<'a>(
        &'a self,
        records: &[u64],
        fields: &mut [Gathered<'a>],
        _: &'a Scratch,
    ) -> Result<()> {
        gather(records, fields, |field| self.nullable(field).expect("the field can be gathered"));
        Ok(())
    }

    /// Whether a field that is not [`flat`](Self::flat) can be copied with [`copy`](Self::copy).
    fn can_copy(&self, _field: usize) -> bool {
        false
    }

    /// Gives `place` the values of up to [`GROUP`] `records`, whose cache misses then overlap.
    fn copy(&self, _records: &[u64], _field: usize, _place: &mut Place<'_>) -> Result<()> {
        unreachable!("the source copies no field")
    }

    /// Starts to load a field of the `run` records from each of `records` on, which are read next.
    fn prefetch(&self, _records: &[u64], _run: u64, _field: usize) {}

    /// The bytes of a field of one shape, for as many of `records` as are stored together: at least
    /// the first. They need not be aligned. `None` if records must be read one by one.
    fn read_run<'a>(
        &'a self,
        records: Range<u64>,
        field: usize,
        _: &'a Scratch,
    ) -> Option<Result<&'a [u8]>> {
        self.flat(field).map(|flat| Ok(flat.run(records)))
    }

    /// The extent of an array's first axis, if that is known without reading it.
    fn length_of(&self, _record: u64, _field: usize) -> Option<usize> {
        None
    }

    /// A range of an array's first axis, if that can be read without the rest.
    fn read_slice<'a>(
        &'a self,
        _record: u64,
        _field: usize,
        _range: Range<usize>,
        _: &'a Scratch,
    ) -> Option<Result<Array<'a>>> {
        None
    }

    /// Whether the dots in a field's name stand for nesting, as in `clean.path`, and are not just
    /// part of it, as in `meta.json`.
    fn is_nested(&self, _field: usize) -> bool {
        false
    }

    /// The sizes of the windows that have been taken of a field, from the innermost out.
    fn window_sizes(&self, _field: usize) -> Vec<usize> {
        Vec::new()
    }

    /// The folder that a record's relative paths start from, such as that of its table.
    fn root_of(&self, _record: u64) -> Option<&Path> {
        None
    }

    /// What reads the files that a record names, if it comes from another dataset.
    fn loose_files_of(&self, _record: u64) -> Option<&LooseFiles> {
        None
    }

    /// The name of the file whose bytes a field is, so that a part of it can be read.
    fn file_of<'a>(&'a self, _record: u64, _field: usize, _: &'a Scratch) -> Option<FileName<'a>> {
        None
    }

    /// Whether reading the record runs a user's code, which is called only on workers.
    fn is_user_code(&self, _record: u64) -> bool {
        false
    }

    /// The shards, if the records are stored in shards.
    fn sharding(&self) -> Option<&dyn Sharding> {
        None
    }

    /// The height and width of the image that a field's boxes refer to, if the dataset states them.
    /// Boxes that follow an image of another size are a bad record.
    fn picture_size(&self, _record: u64, _field: usize) -> Option<(u32, u32)> {
        None
    }

    /// A number that changes when a field's stored bytes do, but is cheaper to get, such as from a
    /// file's size and time. Without one, `cache()` reads the field and hashes it.
    fn stamp(&self, _record: u64, _field: usize, _: &Scratch) -> Option<u64> {
        None
    }

    /// A number that changes, or else the fingerprint does, when any record's value of a field may
    /// have. Without one, a sampler's stored keys are checked against each record's stamp.
    fn field_stamp(&self, _field: usize) -> Option<u64> {
        None
    }
}

/// Gives any source the default hooks.
pub(super) struct DefaultHooks<S>(pub S);

impl<S: Source> SourceHooks for DefaultHooks<S> {
    fn is_user_code(&self, _: u64) -> bool {
        true
    }
}

impl<S: Source> Source for DefaultHooks<S> {
    fn records(&self) -> u64 {
        self.0.records()
    }

    fn fields(&self) -> Vec<Field> {
        self.0.fields()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        self.0.read(record, field, scratch)
    }

    fn describe(&self, record: u64) -> Option<String> {
        self.0.describe(record)
    }

    fn classes(&self) -> Vec<String> {
        self.0.classes()
    }

    fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }
}
