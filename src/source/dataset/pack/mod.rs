//! Documents packed into rows of one length.
//!
//! The plan computes each document's values and gives them to a [`Spool`]. [`layout`] cuts the
//! documents into pieces and puts those in rows, and [`file`] keeps the result. Separators and
//! padding are put in as a row is read, so their values are in no file.

mod file;
mod layout;
mod options;
mod spool;

use std::ops::Range;

pub(crate) use file::{PackFile, Skipped};
pub(crate) use options::PackOptions;
pub use options::PackStrategy;
pub(crate) use spool::Spool;

use super::Opened;
pub(crate) use super::by_name::ByName;
use crate::Value;
use crate::source::{Dataset, Field, Source, SourceHooks};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType, hash_text, keyed};
use layout::Piece;
use options::Marks;

/// The fields that a pack adds to its columns.
const ADDED: [&str; 2] = ["position_ids", "segment_ids"];

/// One of the values of each document.
pub(crate) struct Column {
    pub name: String,
    pub dtype: DType,
    /// The extents after the first axis.
    pub item_shape: Vec<usize>,
    /// The field that it is read from, in place. Otherwise the pack's file has its values.
    pub stored: Option<usize>,
}

impl Column {
    /// The numbers at each position of a row.
    fn width(&self) -> usize {
        self.item_shape.iter().product()
    }
}

/// A pack whose arguments have been checked.
pub(crate) struct Packing {
    data: Dataset,
    options: PackOptions,
    columns: Vec<Column>,
    /// For each column.
    marks: Vec<Marks>,
}

impl Packing {
    pub fn new(data: &Dataset, columns: Vec<Column>, options: &PackOptions) -> Result<Self> {
        if let Some(Column { name, .. }) = columns.iter().find(|own| ADDED.contains(&&*own.name)) {
            let cause = format!("it adds a field called {name:?} itself");
            return Err(Error::spec(cause).remedy("Give the column another name."));
        }
        let marks = options.marks(&columns)?;
        Ok(Self { data: data.clone(), options: options.clone(), columns, marks })
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// `arguments` are those of its spec, if it has one.
    pub fn into_dataset(
        self,
        file: PackFile,
        arguments: Option<serde_json::Value>,
    ) -> Result<Dataset> {
        let (data, length) = (self.data.clone(), self.options.length);
        let described = |(column, marks): (&Column, &Marks)| {
            hash_text(&format!("{} {} {:?}", column.name, column.dtype, marks.bits()))
        };
        let fingerprint = (self.columns.iter().zip(&self.marks).map(described))
            .fold(keyed(keyed(data.fingerprint(), file.digest()), length as u64), keyed);
        let shapes = self.columns.iter().map(|column| [&[length], &column.item_shape[..]].concat());
        let shapes = shapes.chain(ADDED.map(|_| vec![length])).collect();
        let warnings = self.warnings(&file);
        let source = Packed { packing: self, file, shapes, fingerprint };
        Opened::made_from(source, ("pack", &data), arguments, warnings).into_dataset()
    }

    fn warnings(&self, file: &PackFile) -> Vec<String> {
        let PackOptions { separator, pad_value, .. } = &self.options;
        let mut warnings = Vec::from_iter(file.skipped().warning());
        if self.columns.len() == 1 {
            return warnings;
        }
        for (number, Column { name, .. }) in self.columns.iter().enumerate() {
            // The values of a column that is read in place have not been seen.
            let is_mask = file.is_mask(number) || name.ends_with("mask");
            let mut warn_of_mask = |argument: &str| {
                warnings.push(format!(
                    "pack: {name:?} looks like a mask, but gets the {argument} too. Give \
                     {argument} as a dict, with a value for each column."
                ));
            };
            if is_mask && separator.others.is_some_and(|all| all.to_f64() > 1.0) {
                warn_of_mask("separator");
            }
            if is_mask
                && file.has_padding()
                && pad_value.others.is_some_and(|all| all.to_f64() != 0.0)
            {
                warn_of_mask("pad_value");
            }
            let pad = pad_value.get(name).map_or(0.0, |pad| pad.to_f64());
            let is_chosen = pad != 0.0 && pad_value.others.is_none();
            if name == "labels" && pad >= 0.0 && !is_chosen && file.has_padding() {
                warnings.push(format!(
                    "pack: \"labels\" is padded with {pad}, which a loss takes for a token. Pass \
                     pad_value={{\"labels\": -100}}."
                ));
            }
        }
        warnings
    }
}

struct Packed {
    packing: Packing,
    file: PackFile,
    /// For each field.
    shapes: Vec<Vec<usize>>,
    fingerprint: u64,
}

/// Each piece of a row, with the positions that it takes.
fn placed(pieces: &[Piece]) -> impl Iterator<Item = (&Piece, Range<usize>)> {
    pieces.iter().scan(0, |end, piece| {
        let start = std::mem::replace(end, *end + piece.len());
        Some((piece, start..*end))
    })
}

impl Packed {
    fn column<'a>(&self, row: u64, number: usize, scratch: &'a Scratch) -> Result<&'a [u8]> {
        let (column, pieces) = (&self.packing.columns[number], self.file.pieces(row));
        let Marks { separator, start, pad } = self.packing.marks[number];
        let (dtype, size) = (column.dtype, column.dtype.size() * column.width());
        let room = Array::room(dtype, &self.shapes[number], scratch)?;
        if column.stored.is_none() {
            self.file.values(row, number, scratch)?.cast_into(dtype, room)?;
        }
        let mut end = 0;
        for (piece, positions) in placed(pieces) {
            let own = &mut room[positions.start * size..positions.end * size];
            let (tokens, rest) = own.split_at_mut(piece.tokens().len() * size);
            if let Some(field) = column.stored.filter(|_| !tokens.is_empty()) {
                self.read_stored(piece, field, dtype, tokens, scratch)?;
            }
            separator.fill(dtype, rest);
            start.inspect(|start| start.fill(dtype, &mut own[..size]));
            end = positions.end;
        }
        pad.fill(dtype, &mut room[end * size..]);
        Ok(room)
    }

    fn read_stored(
        &self,
        piece: &Piece,
        field: usize,
        dtype: DType,
        to: &mut [u8],
        scratch: &Scratch,
    ) -> Result<()> {
        let data = &self.packing.data;
        let (source, record) = (data.source(), data.record(piece.document()));
        let from_whole =
            || source.read(record, field, scratch)?.as_array()?.rows(piece.tokens(), scratch);
        let array =
            source.read_slice(record, field, piece.tokens(), scratch).unwrap_or_else(from_whole);
        let copied = array.and_then(|array| array.cast_into(dtype, to));
        copied.map_err(|error| error.at(data.describe(record)))
    }
}

impl Source for Packed {
    fn records(&self) -> u64 {
        self.file.rows()
    }

    fn fields(&self) -> Vec<Field> {
        let columns = self.packing.columns.iter().map(|column| (&*column.name, column.dtype));
        let all = columns.chain(ADDED.map(|name| (name, DType::I64))).zip(&self.shapes);
        all.map(|((name, dtype), shape)| Field::new(name, ValueType::array(dtype, shape))).collect()
    }

    fn read<'a>(&'a self, row: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let (columns, shape) = (&self.packing.columns, &self.shapes[field]);
        if let Some(&Column { dtype, .. }) = columns.get(field) {
            return Ok(Array::from_bytes(dtype, shape, self.column(row, field, scratch)?)?.into());
        }
        let ids = scratch.zeroed::<i64>(shape[0])?;
        for ((_, positions), segment) in placed(self.file.pieces(row)).zip(1..) {
            match field == columns.len() {
                true => ids[positions].iter_mut().zip(0..).for_each(|(id, at)| *id = at),
                false => ids[positions].fill(segment),
            }
        }
        Ok(Array::new(shape, ids)?.into())
    }

    fn describe(&self, _: u64) -> Option<String> {
        Some("a packed row".to_owned())
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl SourceHooks for Packed {
    fn field_stamp(&self, field: usize) -> Option<u64> {
        // The fingerprint covers computed values, but not which field is read in place.
        let Packing { data, columns, .. } = &self.packing;
        let stored = columns.get(field).and_then(|column| column.stored);
        let name = stored.map(|own| hash_text(&data.fields()[own].name));
        Some(name.into_iter().fold(self.file.stamp(), keyed))
    }
}

/// The error for a temporary file that cannot be written.
fn unwritable(why: std::io::Error) -> Error {
    Error::io("cannot write to the cache folder", &why)
        .or_remedy("Free some space, or name another cache_dir or FLATBATCH_CACHE.")
}
