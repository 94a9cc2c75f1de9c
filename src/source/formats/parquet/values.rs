//! Reading one field of one record, from wherever its value is kept.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::element::Element;
use super::fields::Storage;
use super::outputs::{Fallback, Output, OutputSource};
use super::rows::Cell;
use super::schema::Column;
use super::{FileOf, Parquet, partitions, tensor, unpacked};
use crate::Value;
use crate::source::SourceHooks;
use crate::source::hooks::Sharded;
use crate::storage::{Location, path_below, read_whole};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Number, Result, ValueType};

/// The row groups in which a stored column is compared with the partition of its name.
const COMPARED_GROUPS: usize = 64;

/// A record's stored value of one column.
pub(super) enum Found<'a> {
    Value(Value<'a>),
    /// As in [`Cell::Mistyped`].
    Mistyped(&'a [u8]),
    Null,
}

impl Parquet {
    pub(super) fn value<'a>(
        &'a self,
        record: u64,
        output: &'a Output,
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        let value = match output.source {
            OutputSource::Column(column, fallback) => {
                match self.checked(record, column, scratch)? {
                    None => self.fall_back(record, column, fallback, scratch)?,
                    value => value,
                }
            }
            OutputSource::Partition(key) => {
                self.partition(record, key, &output.field.value_type, scratch)?
            }
            OutputSource::Tensor { data, shape } => self.tensor(record, data, shape, scratch)?,
        };
        Ok(value.unwrap_or(Value::Missing(&output.missing_reason)))
    }

    pub(super) fn stored<'a>(
        &'a self,
        record: u64,
        column: usize,
        scratch: &'a Scratch,
    ) -> Result<Found<'a>> {
        let storage = self.storage(column);
        if let Storage::Unpacked(slot) = storage {
            let (shard, row) = self.find(record);
            let file = self.groups.open(shard, self)?;
            return match unpacked::read(&file, slot * self.records_in(shard) + row, scratch)? {
                Some(Cell::Value(cell)) => value_of(self.column(column), cell, scratch),
                Some(Cell::Mistyped(mistyped)) => Ok(Found::Mistyped(mistyped)),
                None => Ok(Found::Null),
            };
        }
        self.indexed.check(|| self.find(record).0, column)?;
        match self.indexed.read(record, column, scratch)? {
            Value::Array(range) if storage == Storage::InPlace => {
                let ([offset, len], shard) =
                    (bytemuck::pod_read_unaligned::<[u64; 2]>(range.bytes()), self.find(record).0);
                let file =
                    self.in_place.open(self.catalog.row(shard).file, &FileOf(self, shard))?;
                value_of(self.column(column), file.read(offset, len, scratch)?, scratch)
            }
            Value::Missing(_) => Ok(self
                .indexed
                .mistyped(record, column, scratch)?
                .map_or(Found::Null, Found::Mistyped)),
            value => Ok(Found::Value(value)),
        }
    }

    /// A stored value, unless it is null. One that does not fit its type is an error.
    #[inline]
    fn checked<'a>(
        &'a self,
        record: u64,
        column: usize,
        scratch: &'a Scratch,
    ) -> Result<Option<Value<'a>>> {
        match self.stored(record, column, scratch)? {
            Found::Value(value) => Ok(Some(value)),
            Found::Mistyped(mistyped) => Err(misfit(self.column(column), mistyped)),
            Found::Null => Ok(None),
        }
    }

    fn fall_back<'a>(
        &'a self,
        record: u64,
        column: usize,
        fallback: Fallback,
        scratch: &'a Scratch,
    ) -> Result<Option<Value<'a>>> {
        let column = self.column(column);
        Ok(match fallback {
            Fallback::None => None,
            Fallback::Partition(key) => {
                self.partition(record, key, &column.value_type(), scratch)?
            }
            Fallback::Path(path) => match self.stored(record, path, scratch)? {
                Found::Value(Value::Text(path)) => Some(self.linked(record, path, scratch)?),
                _ => None,
            },
            Fallback::EmptyList(list) => {
                match (self.stored(record, list, scratch)?, column.element.dtype()) {
                    (Found::Value(_), Some(dtype))
                        if !column.is_json() && column.shape[0].is_none() =>
                    {
                        let shape = scratch.zeroed::<usize>(column.shape.len())?;
                        shape
                            .iter_mut()
                            .zip(&column.shape)
                            .for_each(|(to, fixed)| *to = fixed.unwrap_or(0));
                        Some(Array::from_stored(dtype, shape, &[], scratch)?.into())
                    }
                    (Found::Value(_), _) if column.is_json() => Some(Value::Text("[]")),
                    _ => None,
                }
            }
        })
    }

    /// The file that a `{bytes, path}` struct without bytes names.
    fn linked<'a>(&self, record: u64, path: &str, scratch: &'a Scratch) -> Result<Value<'a>> {
        let absent = |why| format!("its bytes are null, and its path {path:?} {why}");
        let root = self.root_of(record).filter(|_| !Location::is_url(path.as_bytes()));
        let Some(root) = root else {
            return Ok(Value::Missing(scratch.text(&absent("is followed only on a disk"))?));
        };
        let is_file = |full: &&CStr| Path::new(OsStr::from_bytes(full.to_bytes())).is_file();
        match Some(path_below(root, path.as_bytes(), "", scratch)?).filter(is_file) {
            Some(full) => read_whole(full, scratch).map(Value::Bytes).map_err(|e| e.at(path)),
            None => Ok(Value::Missing(scratch.text(&absent("is not a file"))?)),
        }
    }

    fn partition<'a>(
        &self,
        record: u64,
        key: usize,
        value_type: &ValueType,
        scratch: &'a Scratch,
    ) -> Result<Option<Value<'a>>> {
        let file = self.catalog.table.name(self.find(record).0);
        let Some(text) = self.partitions.text(file, key) else { return Ok(None) };
        partitions::value(&text, value_type, scratch)?.map(Some).ok_or_else(|| {
            let (name, text) = (&self.partitions.keys[key].name, String::from_utf8_lossy(&text));
            Error::data(format!(
                "its folder {name}={text} gives no {value_type}, as the stored column {name:?} is"
            ))
            .remedy("Open the files that store that column apart from those that do not.")
        })
    }

    /// A warning, if a local column of whole numbers or text contradicts the folders of its name.
    pub(super) fn partition_mismatch(&self, output: &Output) -> Option<String> {
        let OutputSource::Column(number, Fallback::Partition(key)) = output.source else {
            return None;
        };
        let column = self.column(number);
        let is_rounded = column.element.dtype().is_some_and(DType::is_float);
        if self.storage(number) != Storage::Packed || column.unit.is_some() || is_rounded {
            return None;
        }
        let (scratch, starts) = (Scratch::default(), self.starts().split_last()?.1);
        let differs = |&record: &u64| {
            let folder = self.partition(record, key, &output.field.value_type, &scratch);
            match (self.checked(record, number, &scratch), folder) {
                (Ok(Some(Value::Array(a))), Ok(Some(Value::Array(b)))) => a.bytes() != b.bytes(),
                // Java encodes a space as a plus.
                (Ok(Some(Value::Text(a))), Ok(Some(Value::Text(b)))) => {
                    a != b && a != b.replace('+', " ")
                }
                (Ok(Some(_)), Err(_)) => true,
                _ => false,
            }
        };
        let record =
            starts.iter().copied().step_by(starts.len().div_ceil(COMPARED_GROUPS)).find(differs)?;
        let (file, name) = (self.catalog.table.location(self.find(record).0), &column.name);
        Some(format!(
            "{file} stores another {name:?} than its folder's name gives. The stored one is read."
        ))
    }

    fn tensor<'a>(
        &'a self,
        record: u64,
        data: usize,
        shape: usize,
        scratch: &'a Scratch,
    ) -> Result<Option<Value<'a>>> {
        let parts = self.checked(record, data, scratch)?.zip(self.checked(record, shape, scratch)?);
        let Some((Value::Array(elements), Value::Array(extents))) = parts else { return Ok(None) };
        let (dtype, bytes) = (elements.dtype(), elements.bytes());
        let order = self.column(data).tensor_axes.as_deref().unwrap_or_default();
        let stored = scratch.zeroed::<usize>(order.len())?;
        for (to, extent) in stored.iter_mut().zip(Number::all_of(extents)) {
            *to = if extent.to_f64() >= 0.0 { extent.to_f64() as usize } else { usize::MAX };
        }
        if extents.shape() != [order.len()]
            || !Array::is_countable(stored)
            || Array::bytes_for(dtype, stored) != Some(bytes.len())
        {
            let count = bytes.len() / dtype.size();
            return Err(Error::data(format!("its tensor's shape does not fit its {count} values")));
        }
        if order.is_sorted() {
            return Ok(Some(Array::from_bytes(dtype, stored, bytes)?.into()));
        }
        let (shape, buffer) = (scratch.copy(order)?, Array::room(dtype, stored, scratch)?);
        shape.iter_mut().for_each(|axis| *axis = stored[*axis]);
        tensor::transpose(bytes, stored, order, dtype.size(), buffer);
        Ok(Some(Array::from_bytes(dtype, shape, buffer)?.into()))
    }
}

fn value_of<'a>(column: &Column, cell: &'a [u8], scratch: &'a Scratch) -> Result<Found<'a>> {
    Ok(Found::Value(match column.element.dtype() {
        _ if column.is_json() || column.element == Element::Text => match str::from_utf8(cell) {
            Ok(text) => Value::Text(text),
            Err(_) => return Ok(Found::Mistyped(cell)),
        },
        None => Value::Bytes(cell),
        Some(dtype) => {
            let shape = scratch.zeroed::<usize>(column.stored_axes())?;
            let parts = cell.split_at_checked(size_of_val(shape));
            let (extents, values) = parts.ok_or_else(|| Error::data("its cell is cut short"))?;
            bytemuck::cast_slice_mut(shape).copy_from_slice(extents);
            Array::from_stored(dtype, shape, values, scratch)?.into()
        }
    }))
}

#[cold]
fn misfit(column: &Column, mistyped: &[u8]) -> Error {
    let (name, value_type) = (&column.name, column.value_type());
    let (start, more) = (
        mistyped[..mistyped.len().min(60)].escape_ascii(),
        ["", "..."][(mistyped.len() > 60) as usize],
    );
    if let Some(dtype) = column.element.dtype().filter(|_| !mistyped.starts_with(b"[")) {
        let unit = column.unit.as_ref().map_or(String::new(), |unit| format!(" in {unit}"));
        return Error::data(format!(
            "its {name:?} has {start}, which does not fit {dtype}{unit}, the type that joins it \
             with the other files"
        ))
        .remedy("Open the files apart, or write that column with one type in all of them.");
    } else if column.shape.is_empty() {
        return Error::data(format!("its {name:?} is not valid UTF-8"))
            .remedy("Store that column as binary, or pass on_error=\"skip\".");
    }
    Error::data(format!(
        "its {name:?} has nulls or lists of unequal length, and so is no {value_type}: {start}{more}"
    ))
    .remedy(format!("Open the dataset with as_json=[{name:?}] to get that column as JSON text."))
}
