//! One field of an array's rows: where its elements lie, and the value that they make.

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType};

/// The most bytes of other fields that are read along with a run of rows.
const MOST_PASSED_OVER: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Kind {
    Number(DType),
    /// UTF-32, padded with zeros.
    Text,
    /// Padded with zeros.
    Bytes,
    /// NumPy's void.
    Raw,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Leaf {
    pub name: String,
    /// Whether the dots in its name stand for nesting.
    pub is_nested: bool,
    pub kind: Kind,
    pub big_endian: bool,
    /// The number of its array among those of the file, and the size of that one's rows.
    pub array: usize,
    pub row_bytes: usize,
    /// Where its first element lies in a row, and the size of each.
    pub offset: usize,
    pub size: usize,
    /// The extent of each axis, and its step in bytes.
    pub axes: Vec<(usize, usize)>,
}

impl Leaf {
    /// The shape of its numbers. Text and bytes have none.
    pub fn shape(&self) -> Vec<usize> {
        let is_number = matches!(self.kind, Kind::Number(_));
        self.axes.iter().map(|&(extent, _)| extent).filter(|_| is_number).collect()
    }

    /// Several strings are a list in JSON.
    pub fn value_type(&self) -> ValueType {
        match self.kind {
            Kind::Number(dtype) => ValueType::array(dtype, &self.shape()),
            Kind::Bytes if self.axes.is_empty() => ValueType::Bytes,
            Kind::Raw => ValueType::Bytes,
            Kind::Text | Kind::Bytes => ValueType::Text,
        }
    }

    /// The bytes of one row's elements.
    #[inline]
    fn bytes(&self) -> usize {
        self.axes.iter().fold(self.size, |bytes, &(extent, _)| bytes * extent)
    }

    /// The bytes from its first element to the end of its last, over one or more `rows`.
    #[inline]
    pub fn span(&self, rows: usize) -> usize {
        if self.bytes() == 0 {
            return 0;
        }
        let within = self.axes.iter().map(|&(extent, step)| (extent - 1) * step).sum::<usize>();
        (rows - 1) * self.row_bytes + within + self.size
    }

    /// Whether a row's bytes are its value as they lie.
    pub fn is_plain(&self) -> bool {
        let is_number = matches!(self.kind, Kind::Number(dtype) if dtype != DType::Bool);
        is_number && !self.big_endian && self.bytes() > 0 && self.span(1) == self.bytes()
    }

    /// The most rows to read in one call.
    pub fn rows_worth_reading(&self) -> u64 {
        let rows = MOST_PASSED_OVER.checked_div(self.row_bytes - self.bytes());
        rows.map_or(u64::MAX, |rows| rows.max(1) as u64)
    }

    /// The elements of some `rows`, back to back and little-endian, from their [`span`](Self::span).
    #[inline]
    pub fn elements<'a>(
        &self,
        span: &'a [u8],
        rows: usize,
        scratch: &'a Scratch,
    ) -> Result<&'a [u8]> {
        let len = rows * self.bytes();
        if span.len() == len && !self.big_endian || len == 0 {
            return Ok(span);
        }
        let room = Array::room(DType::U8, &[len], scratch)?;
        for (to, from) in room.chunks_mut(self.bytes()).zip(span.chunks(self.row_bytes)) {
            pick(&from[..self.span(1)], &self.axes, to);
        }
        if self.big_endian {
            let unit = if self.kind == Kind::Text { 4 } else { self.size };
            room.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        }
        Ok(room)
    }

    /// The value of one row's `elements`.
    #[inline]
    pub fn value<'a>(
        &self,
        elements: &'a [u8],
        shape: &'a [usize],
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        Ok(match (self.kind, &self.axes[..]) {
            (Kind::Number(dtype), _) => Array::from_stored(dtype, shape, elements, scratch)?.into(),
            (Kind::Raw, _) => Value::Bytes(elements),
            (Kind::Bytes, []) => Value::Bytes(unpadded(elements)),
            (Kind::Text, []) => Value::Text(scratch.text(&self.string(elements)?)?),
            (_, axes) => Value::Text(scratch.text(&self.list(elements, axes)?.to_string())?),
        })
    }

    fn string(&self, element: &[u8]) -> Result<String> {
        if self.kind == Kind::Bytes {
            return Ok(Value::text(unpadded(element))?.as_text()?.to_owned());
        }
        let points = &element[..unpadded(element).len().next_multiple_of(4)];
        let letters =
            points.as_chunks().0.iter().map(|&point| char::from_u32(u32::from_le_bytes(point)));
        letters.collect::<Option<_>>().ok_or_else(|| Error::data("its text is not valid Unicode"))
    }

    fn list(&self, elements: &[u8], axes: &[(usize, usize)]) -> Result<serde_json::Value> {
        let Some((&(extent, _), inner)) = axes.split_first() else {
            return self.string(elements).map(Into::into);
        };
        let each = (elements.len() / extent.max(1)).max(1);
        elements.chunks(each).map(|item| self.list(item, inner)).collect()
    }
}

fn unpadded(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Copies the elements that lie along `axes` in `from`, which ends with the last of them.
fn pick(from: &[u8], axes: &[(usize, usize)], to: &mut [u8]) {
    match axes.split_first() {
        Some((&(extent, step), inner)) if from.len() != to.len() => {
            let (each, span) = (to.len() / extent, from.len() - (extent - 1) * step);
            for (at, to) in to.chunks_mut(each).enumerate() {
                pick(&from[at * step..][..span], inner, to);
            }
        }
        _ => to.copy_from_slice(from),
    }
}
