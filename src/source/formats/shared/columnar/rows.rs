//! From a column's levels and values to a cell for each row.

use super::element::Element;
use super::promotion::Widening;
use super::schema::{Column, Leaf};
use super::tensor::transpose;
use crate::types::{Array, ByteSize, Error, Number, Result};

const MAX_CELL_BYTES: usize = 1 << 30;

/// One row's value of a field. A null has no cell.
#[derive(Clone, Copy)]
pub(crate) enum Cell<'c> {
    /// Text, bytes or elements, the last after their [extents](Column::stored_axes) as `u64`.
    Value(&'c [u8]),
    /// What does not fit the field's type: JSON for lists, the bytes of a string, or a number's digits.
    Mistyped(&'c [u8]),
}

/// Takes a cell and its row.
pub(crate) type Sink<'s> = dyn FnMut(u64, Cell<'_>) -> Result<()> + 's;

pub(crate) struct Rows<'r> {
    pub leaf: &'r Leaf,
    /// How many rows there must be.
    pub count: u64,
    /// Whether the values are the offsets and lengths of byte arrays, rather than the arrays.
    pub in_place: bool,
    column: &'r Column,
    widening: Option<Widening>,
    /// A number in the current row that the column's type cannot hold.
    misfit: Option<Number>,
    sink: &'r mut Sink<'r>,
    done: u64,
    /// The current row's repetition and definition levels.
    levels: Vec<(u8, i16)>,
    /// Its elements, after space for its extents, and where each ends if their size varies.
    values: Vec<u8>,
    ends: Vec<usize>,
    /// The row as JSON, or a tensor that is being transposed.
    json: Vec<u8>,
}

impl<'r> Rows<'r> {
    pub fn new(
        (column, leaf): (&'r Column, &'r Leaf),
        count: u64,
        in_place: bool,
        sink: &'r mut Sink<'r>,
    ) -> Self {
        let (levels, ends, json) = Default::default();
        let (values, widening) = (vec![0; 8 * column.shape.len()], Widening::new(column, leaf));
        Self {
            leaf,
            count,
            in_place,
            column,
            widening,
            misfit: None,
            sink,
            done: 0,
            levels,
            values,
            ends,
            json,
        }
    }

    #[inline]
    pub fn push(
        &mut self,
        repetition: usize,
        definition: i16,
        stored: Option<&[u8]>,
    ) -> Result<()> {
        let (Leaf { element, defined, lists, .. }, mut buffer) = (self.leaf, [0; 8]);
        let mut value = stored.map(|stored| element.convert(stored, &mut buffer)).transpose()?;
        let (mut wide, mut misfit) = (0, None);
        if let Some((widening, narrow)) = self.widening.zip(value) {
            value = widening.apply(narrow, &mut wide).map_err(|number| misfit = Some(number)).ok();
        }
        // A list can only continue if it had an element before, and has one now.
        let continues = |list: usize| {
            let before = self.levels.last().map_or(0, |&(_, before)| before);
            lists.get(list).is_some_and(|&filled| before.min(definition) >= filled)
        };
        if !(0..=*defined).contains(&definition) || !repetition.checked_sub(1).is_none_or(continues)
        {
            return Err(Error::data("its levels do not fit the schema"));
        }
        if lists.is_empty() {
            let row = self.next_row()?;
            let Some(value) = value else {
                return misfit.map_or(Ok(()), |number| self.emit_misfit(row, number));
            };
            let is_mistyped = self.column.element == Element::Text
                && !self.in_place
                && str::from_utf8(value).is_err();
            let cell = if is_mistyped { Cell::Mistyped(value) } else { Cell::Value(value) };
            return (self.sink)(row, cell);
        }
        if repetition == 0 {
            self.end_row()?;
        }
        self.levels.push((repetition as u8, definition));
        self.misfit = self.misfit.or(misfit);
        if let Some(value) = value {
            self.values.extend_from_slice(value);
            self.ends.extend(element.dtype().is_none().then_some(self.values.len()));
        }
        if self.values.len().max(4 * self.levels.len()) > MAX_CELL_BYTES {
            let limit = ByteSize(MAX_CELL_BYTES as u64);
            return Err(Error::data(format!("the lists of one row take over {limit}")));
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.end_row()?;
        if self.done < self.count {
            return Err(Error::data(format!("it has {} of {} rows", self.done, self.count)));
        }
        Ok(())
    }

    fn next_row(&mut self) -> Result<u64> {
        if self.done == self.count {
            return Err(Error::data(format!("it has more than its {} rows", self.count)));
        }
        self.done += 1;
        Ok(self.done - 1)
    }

    #[cold]
    fn emit_misfit(&mut self, row: u64, number: Number) -> Result<()> {
        (self.sink)(row, Cell::Mistyped(number.to_string().as_bytes()))
    }

    fn end_row(&mut self) -> Result<()> {
        let Some(&(_, first)) = self.levels.first() else { return Ok(()) };
        let (row, is_json) = (self.next_row()?, self.column.is_json());
        if let Some(number) = self.misfit.take() {
            self.emit_misfit(row, number)?;
        } else if first >= self.leaf.lists[0] - 1 {
            if !is_json && self.write_shape().is_some() {
                self.transpose_tensors();
                (self.sink)(row, Cell::Value(&self.values))?;
            } else {
                self.write_json()?;
                let json = &self.json;
                (self.sink)(row, if is_json { Cell::Value(json) } else { Cell::Mistyped(json) })?;
            }
        }
        self.levels.clear();
        self.values.truncate(8 * self.column.shape.len());
        self.ends.clear();
        Ok(())
    }

    /// Puts the extents before the elements, if the row is an array of the field's shape.
    fn write_shape(&mut self) -> Option<()> {
        let (Leaf { lists, defined, tensor, .. }, shape) = (self.leaf, &self.column.shape);
        let (mut extents, mut counts) = ([None; Array::MAX_AXES], [0; Array::MAX_AXES]);
        extents[..shape.len()].copy_from_slice(shape);
        let innermost = lists.len() - 1;
        if let Some(tensor) = tensor {
            extents[innermost] = Some(tensor.elements());
        }
        let mut close = |lists: std::ops::Range<usize>, counts: &[usize]| {
            let mut fits = |list: usize| *extents[list].get_or_insert(counts[list]) == counts[list];
            lists.into_iter().all(&mut fits).then_some(())
        };
        let mut open = 0;
        for &(repetition, definition) in &self.levels {
            close(repetition.into()..open, &counts)?;
            open = repetition.into();
            if open > 0 {
                counts[open - 1] += 1;
            }
            let mut is_empty = false;
            while open < lists.len() && !is_empty && definition >= lists[open] - 1 {
                is_empty = definition < lists[open];
                counts[open] = usize::from(!is_empty);
                open += 1;
            }
            (is_empty || definition == *defined).then_some(())?;
        }
        close(0..open, &counts)?;
        let tensor_shape = tensor.iter().flat_map(|tensor| tensor.shape());
        for (extent, own) in extents[innermost..].iter_mut().zip(tensor_shape) {
            *extent = Some(own);
        }
        for (buffer, extent) in self.values.chunks_mut(8).zip(&extents[..shape.len()]) {
            buffer.copy_from_slice(&extent.unwrap_or(0).to_le_bytes());
        }
        Some(())
    }

    /// Puts the elements of each tensor in the row in the order of its logical axes.
    fn transpose_tensors(&mut self) {
        let permuted = self.leaf.tensor.as_ref().filter(|tensor| !tensor.permutation.is_sorted());
        let Some((tensor, dtype)) = permuted.zip(self.column.element.dtype()) else { return };
        let elements = &mut self.values[8 * self.column.shape.len()..];
        for one in elements.chunks_exact_mut((tensor.elements() * dtype.size()).max(1)) {
            self.json.clear();
            self.json.extend_from_slice(one);
            transpose(&self.json, &tensor.stored, &tensor.permutation, dtype.size(), one);
        }
    }

    fn write_json(&mut self) -> Result<()> {
        let (Leaf { defined, lists, .. }, json) = (self.leaf, &mut self.json);
        let Column { element, shape, .. } = self.column;
        let (mut open, mut start, mut ends) = (0, 8 * shape.len(), self.ends.iter());
        json.clear();
        for &(repetition, definition) in &self.levels {
            json.extend((repetition.into()..open).map(|_| b']'));
            open = repetition.into();
            json.extend((open > 0).then_some(b','));
            let mut is_empty = false;
            while open < lists.len() && !is_empty && definition >= lists[open] - 1 {
                is_empty = definition < lists[open];
                json.push(b'[');
                open += 1;
            }
            if definition == *defined {
                let fixed = start + element.dtype().map_or(0, |dtype| dtype.size());
                let end = ends.next().copied().unwrap_or(fixed);
                element.write_json(&self.values[start..end], json)?;
                start = end;
            } else if !is_empty {
                json.extend(b"null");
            }
        }
        json.extend((0..open).map(|_| b']'));
        Ok(())
    }
}
