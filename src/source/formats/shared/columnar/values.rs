//! Reading one field of one record, from wherever its value is kept.

use super::element::Element;
use super::fields::Storage;
use super::outputs::{Fallback, Output, OutputSource};
use super::rows::Cell;
use super::schema::Column;
use super::{Columnar, FileOf, partitions, tensor, unpacked};
use crate::Value;
use crate::source::SourceHooks;
use crate::source::hooks::Sharded;
use crate::source::open::as_path;
use crate::storage::{Location, path_below, read_whole};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Number, Result, ValueType};

/// The row groups in which a stored column is compared with the partition of its name.
const COMPARED_GROUPS: usize = 64;

/// A record's stored value of one column.
pub(crate) enum Found<'a> {
    Value(Value<'a>),
    /// As in [`Cell::Mistyped`].
    Mistyped(&'a [u8]),
    Null,
}

/// A record whose fields are being read.
pub(super) struct Record<'a> {
    pub source: &'a Columnar,
    pub record: u64,
    pub scratch: &'a Scratch,
}

impl<'a> Record<'a> {
    pub fn value(&self, output: &'a Output) -> Result<Value<'a>> {
        let value = match output.source {
            OutputSource::Column(column, fallback) => match self.checked(column)? {
                None => self.fall_back(self.source.column(column), fallback)?,
                value => value,
            },
            OutputSource::Partition(key) => self.partition(key, &output.field.value_type)?,
            OutputSource::Tensor { data, shape } => self.tensor(data, shape)?,
        };
        Ok(value.unwrap_or(Value::Missing(&output.missing_reason)))
    }

    pub fn stored(&self, column: usize) -> Result<Found<'a>> {
        let Self { source, record, scratch } = *self;
        let storage = source.storage(column);
        if let Storage::Unpacked(slot) = storage {
            let (shard, row) = source.find(record);
            let file = source.groups.open(shard, source)?;
            let entry = slot * source.records_in(shard) + row;
            return match unpacked::Reader::new(&file, None, scratch).read(entry)? {
                Some(Cell::Value(cell)) => value_of(source.column(column), cell, scratch),
                Some(Cell::Mistyped(mistyped)) => Ok(Found::Mistyped(mistyped)),
                None => Ok(Found::Null),
            };
        }
        if storage == Storage::Direct {
            return self
                .direct(column, |direct, row| (direct.read)(row))
                .unwrap_or(Ok(Found::Null));
        }
        source.indexed.check(|| source.find(record).0, column)?;
        match source.indexed.read(record, column, scratch)? {
            Found::Value(Value::Array(range)) if storage == Storage::InPlace => {
                let [offset, len]: [u64; 2] = bytemuck::pod_read_unaligned(range.bytes());
                let (shard, _) = source.find(record);
                let number = source.catalog.row(shard).file;
                let file = source.in_place.files.open(number, &FileOf(source, shard))?;
                value_of(source.column(column), file.read(offset, len, scratch)?, scratch)
            }
            found => Ok(found),
        }
    }

    /// A stored value, unless it is null. One that does not fit its type is an error.
    #[inline]
    fn checked(&self, column: usize) -> Result<Option<Value<'a>>> {
        match self.stored(column)? {
            Found::Value(value) => Ok(Some(value)),
            Found::Mistyped(mistyped) => Err(misfit(self.source.column(column), mistyped)),
            Found::Null => Ok(None),
        }
    }

    fn fall_back(&self, column: &Column, fallback: Fallback) -> Result<Option<Value<'a>>> {
        Ok(match fallback {
            Fallback::None => None,
            Fallback::Partition(key) => self.partition(key, &column.value_type())?,
            Fallback::Path(path) => match self.stored(path)? {
                Found::Value(Value::Text(path)) => Some(self.linked(path)?),
                _ => None,
            },
            Fallback::EmptyList(list) => match (self.stored(list)?, column.element.dtype()) {
                (Found::Value(_), _) if column.is_json() => Some(Value::Text("[]")),
                (Found::Value(_), Some(dtype)) if column.shape[0].is_none() => {
                    let shape = self.scratch.zeroed::<usize>(column.shape.len())?;
                    for (extent, fixed) in shape.iter_mut().zip(&column.shape) {
                        *extent = fixed.unwrap_or(0);
                    }
                    Some(Array::from_stored(dtype, shape, &[], self.scratch)?.into())
                }
                _ => None,
            },
        })
    }

    /// The file that a `{bytes, path}` struct without bytes names.
    fn linked(&self, path: &str) -> Result<Value<'a>> {
        let Self { source, record, scratch } = *self;
        let absent = |why| format!("its bytes are null, and its path {path:?} {why}");
        let root = source.root_of(record).filter(|_| !Location::is_url(path.as_bytes()));
        let Some(root) = root else {
            return Ok(Value::Missing(scratch.text(&absent("is followed only on a disk"))?));
        };
        let full = path_below(root, path.as_bytes(), "", scratch)?;
        if !as_path(full.to_bytes()).is_file() {
            return Ok(Value::Missing(scratch.text(&absent("is not a file"))?));
        }
        read_whole(full, scratch).map(Value::Bytes).map_err(|error| error.at(path))
    }

    fn partition(&self, key: usize, value_type: &ValueType) -> Result<Option<Value<'a>>> {
        let Self { source, record, scratch } = *self;
        let file = source.catalog.table.name(source.find(record).0);
        let Some(text) = source.partitions.text(file, key) else { return Ok(None) };
        partitions::value(&text, value_type, scratch)?.map(Some).ok_or_else(|| {
            let (name, text) = (&source.partitions.keys[key].name, String::from_utf8_lossy(&text));
            Error::data(format!(
                "its folder {name}={text} gives no {value_type}, as the stored column {name:?} is"
            ))
            .remedy("Open the files that store that column apart from those that do not.")
        })
    }

    fn tensor(&self, data: usize, shape: usize) -> Result<Option<Value<'a>>> {
        let parts = self.checked(data)?.zip(self.checked(shape)?);
        let Some((Value::Array(elements), Value::Array(extents))) = parts else { return Ok(None) };
        let (dtype, bytes) = (elements.dtype(), elements.bytes());
        let order = self.source.column(data).tensor_axes.as_deref().unwrap_or_default();
        let stored = self.scratch.zeroed::<usize>(order.len())?;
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
        let (shape, buffer) =
            (self.scratch.copy(order)?, Array::room(dtype, stored, self.scratch)?);
        shape.iter_mut().for_each(|axis| *axis = stored[*axis]);
        tensor::transpose(bytes, stored, order, dtype.size(), buffer);
        Ok(Some(Array::from_bytes(dtype, shape, buffer)?.into()))
    }
}

/// A warning, if a local column of whole numbers or text contradicts the folders of its name.
pub(super) fn partition_mismatch(source: &Columnar, output: &Output) -> Option<String> {
    let OutputSource::Column(number, Fallback::Partition(key)) = output.source else { return None };
    let Column { name, element, unit, .. } = source.column(number);
    let is_rounded = element.dtype().is_some_and(DType::is_float);
    if source.storage(number) != Storage::Packed || unit.is_some() || is_rounded {
        return None;
    }
    let (scratch, starts) = (Scratch::default(), source.starts().split_last()?.1);
    let differs = |&&record: &&u64| {
        let record = Record { source, record, scratch: &scratch };
        let folder = record.partition(key, &output.field.value_type);
        match (record.checked(number), folder) {
            (Ok(Some(Value::Array(a))), Ok(Some(Value::Array(b)))) => a.bytes() != b.bytes(),
            // Java encodes a space as a plus.
            (Ok(Some(Value::Text(a))), Ok(Some(Value::Text(b)))) => {
                a != b && a != b.replace('+', " ")
            }
            (Ok(Some(_)), Err(_)) => true,
            _ => false,
        }
    };
    let &record = starts.iter().step_by(starts.len().div_ceil(COMPARED_GROUPS)).find(differs)?;
    let file = source.catalog.table.location(source.find(record).0);
    Some(format!(
        "{file} stores another {name:?} than its folder's name gives. The stored one is read."
    ))
}

/// The value that a cell of `column` stands for.
pub(crate) fn value_of<'a>(
    column: &Column,
    cell: &'a [u8],
    scratch: &'a Scratch,
) -> Result<Found<'a>> {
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
    let start = mistyped[..mistyped.len().min(60)].escape_ascii();
    let more = if mistyped.len() > 60 { "..." } else { "" };
    if let Some(dtype) = column.element.dtype().filter(|_| !mistyped.starts_with(b"[")) {
        let unit = column.unit.as_ref().map_or(String::new(), |unit| format!(" in {unit}"));
        return Error::data(format!(
            "its {name:?} has {start}, which does not fit {dtype}{unit}, the type that joins it \
             with the other files or that dtypes gives it"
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
