//! Inferring a column's type from all of its cells.

use super::options::Declared;
use super::spelling::{self, *};
use crate::source::formats::shared::packed::Rows;
use crate::source::formats::shared::text::{Json, Parsed};
use crate::types::{DType, Error, Result, ValueType};

/// The axes that a list of numbers may have. A deeper one is text.
const MAX_AXES: usize = 6;

#[derive(Default)]
pub(super) struct Column {
    pub name: String,
    pub declared: Option<Declared>,
    /// Whether its name is the dotted path through nested objects.
    pub is_nested: bool,
    pub seen: Spellings,
    numbers: u64,
    others: u64,
    /// The first cell that is not a plain number, with its location.
    first_non_number: Option<String>,
    /// Whether some cell is text that is not even a number in another spelling.
    pub has_words: bool,
    lists: Lists,
}

/// What all lists of a column have in common.
#[derive(Default)]
struct Lists {
    elements: Spellings,
    /// `None` along an axis where they differ.
    shape: Vec<Option<usize>>,
    /// The axes of those that hold any number.
    axes: Option<usize>,
}

/// The extents of nested lists of numbers.
#[derive(Default)]
struct Shape {
    extents: [Option<usize>; MAX_AXES],
    /// How deep the elements lie.
    axes: Option<usize>,
    irregular: bool,
}

impl Shape {
    fn read(
        &mut self,
        json: &mut Json<'_>,
        axis: usize,
        element: &mut impl FnMut(&str),
    ) -> Parsed<()> {
        let mut len = 0;
        json.list(|json| {
            len += 1;
            match json.peek()? {
                b'[' if axis + 1 < MAX_AXES => return self.read(json, axis + 1, element),
                b'[' | b'{' | b'"' => self.irregular = json.value().map(|_| true)?,
                _ => element(json.word("a value", Some)?),
            }
            self.irregular |= *self.axes.get_or_insert(axis + 1) != axis + 1;
            Ok(())
        })?;
        self.irregular |= *self.extents[axis].get_or_insert(len) != len;
        Ok(())
    }

    /// Calls `element` with each element of `list`, and returns the shape if the list is
    /// rectangular.
    fn of(list: &str, mut element: impl FnMut(&str)) -> Option<Self> {
        let mut shape = Self::default();
        shape.read(&mut Json::new(list), 0, &mut element).ok()?;
        let full = shape.axes.is_none_or(|axes| axes == shape.extents().count());
        (full && !shape.irregular).then_some(shape)
    }

    fn extents(&self) -> impl Iterator<Item = usize> {
        self.extents.into_iter().flatten()
    }
}

impl Lists {
    /// Whether `list` is an array with as many axes as the others. An empty one may have fewer.
    fn try_add(&mut self, list: &str) -> bool {
        let spelled = |word: &str| match spelling(word) {
            ABSENT if word == "NaN" => UNMARKED,
            ABSENT => TEXT,
            other => other,
        };
        let Some(shape) = Shape::of(list, |word| self.elements |= spelled(word)) else {
            return false;
        };
        for (axis, extent) in shape.extents().enumerate() {
            match self.shape.get_mut(axis) {
                Some(known) => *known = known.filter(|&known| known == extent),
                None => self.shape.push(Some(extent)),
            }
        }
        self.axes = self.axes.or(shape.axes);
        let agrees = shape.axes.is_none() || shape.axes == self.axes;
        agrees && self.elements & TEXT == 0 && self.axes.is_none_or(|axes| axes == self.shape.len())
    }
}

/// The type that holds all these spellings exactly, unless that is text.
fn dtype(seen: Spellings) -> Option<DType> {
    let only = |allowed: Spellings| seen & !(allowed | ABSENT) == 0;
    if only(WHOLE | WIDE) {
        Some(DType::I64)
    } else if only(BOOL) {
        Some(DType::Bool)
    } else {
        (only(WHOLE | UNMARKED | POINTS) || only(WHOLE | UNMARKED | COMMAS)).then_some(DType::F64)
    }
}

/// Whether a cell is a number as some country or spreadsheet writes it.
fn looks_numeric(cell: &str) -> bool {
    let groups =
        cell.trim().trim_start_matches(['-', '−']).split([',', '.', ' ', '\u{a0}', '\u{202f}']);
    let last = groups.clone().count() - 1;
    let digits = |group: &str| !group.is_empty() && group.bytes().all(|b| b.is_ascii_digit());
    groups.enumerate().all(|(n, group)| digits(group) && (n == 0 || n == last || group.len() == 3))
}

impl Column {
    pub fn new(name: String, declared: Option<Declared>) -> Self {
        Self { name, declared, ..Self::default() }
    }

    /// Records a cell and its spelling. It fails if the cell is not of the declared type.
    #[inline]
    pub fn note(
        &mut self,
        cell: &str,
        mut spelled: Spellings,
        location: impl Fn() -> String,
    ) -> Result<()> {
        if spelled == LIST && (self.seen & TEXT != 0 || !self.lists.try_add(cell)) {
            spelled = TEXT;
        }
        self.seen |= spelled;
        match self.declared {
            Some(Declared::Text) => {}
            Some(Declared::Numbers(dtype)) => self.require(cell, spelled, dtype)?,
            None if spelled & (TEXT | HUGE) != 0 => {
                self.others += 1;
                self.has_words = self.has_words || spelled & QUOTED != 0 || !looks_numeric(cell);
                self.first_non_number
                    .get_or_insert_with(|| format!("{} has {}", location(), quoted(cell)));
            }
            None => self.numbers += u64::from(spelled != ABSENT),
        }
        Ok(())
    }

    fn require(&self, cell: &str, spelled: Spellings, dtype: DType) -> Result<()> {
        let mixed = self.seen & LIST != 0 && self.seen & !(LIST | ABSENT) != 0;
        let mut rows = Rows::default();
        if spelled & TEXT == 0 && !mixed && self.convert(cell.as_bytes(), dtype, &mut rows).is_ok()
        {
            return Ok(());
        }
        let wanted = match self.seen & LIST {
            0 => dtype.to_string(),
            _ => format!("a list of {dtype} like the others"),
        };
        let remedy = match spelling(cell) & FLOATS {
            0 => "Fix the cell, or give the column another type in dtypes.",
            _ => "Fix the cell, name the decimal mark with decimal=, or change dtypes.",
        };
        let cause = format!("column {:?} has {}, which is not {wanted}", self.name, quoted(cell));
        Err(Error::data(cause).remedy(remedy))
    }

    pub fn value_type(&self) -> ValueType {
        let dtype = match (self.declared, self.seen & !ABSENT) {
            (Some(Declared::Numbers(dtype)), _) => Some(dtype),
            (Some(Declared::Text), _) | (None, 0) => None,
            (None, LIST) => dtype(self.lists.elements),
            (None, seen) => dtype(seen),
        };
        let Some(dtype) = dtype else { return ValueType::Text };
        ValueType::Array { dtype, shape: self.lists.shape.clone() }
    }

    /// Says why a column that seems meant for numbers is text.
    pub fn warning(&self) -> Option<String> {
        let is_meant_as_text = self.declared.is_some() || self.seen & PADDED != 0;
        if is_meant_as_text || self.value_type() != ValueType::Text {
            return None;
        }
        let seen = self.seen | self.lists.elements;
        let why = match &self.first_non_number {
            Some(cell) if seen & (HUGE | TEXT) == HUGE => {
                format!("{cell}, which int64 cannot hold")
            }
            Some(cell) if self.numbers > self.others => cell.clone(),
            Some(cell) if !self.has_words => format!("{cell} (decimal= names the decimal mark)"),
            Some(_) => return None,
            None if seen & (WIDE | HUGE) != 0 => "float64 would round its whole numbers".to_owned(),
            None if seen & POINTS != 0 && seen & COMMAS != 0 => {
                "its numbers have both points and commas".to_owned()
            }
            None => return None,
        };
        let name = &self.name;
        Some(format!("Column {name:?} is read as text, because {why}. dtypes= can give its type."))
    }

    /// Appends a cell as a number or an array, or returns false if the value is missing.
    #[inline]
    pub fn convert(&self, cell: &[u8], dtype: DType, rows: &mut Rows) -> Result<bool> {
        let cell = str::from_utf8(cell.trim_ascii()).map_err(Error::data)?;
        if is_absent(cell.as_bytes()) {
            return Ok(false);
        }
        let mut fits = true;
        let mut put = |word: &str| fits &= spelling::put(word, dtype, &mut rows.values).is_some();
        if self.lists.shape.is_empty() {
            put(cell);
        } else {
            let own = Shape::of(cell, put).unwrap_or_default().extents;
            let extents =
                self.lists.shape.iter().zip(own).map(|(all, own)| own.or(*all).unwrap_or(0));
            rows.shapes.extend(extents);
        }
        if fits { Ok(true) } else { Err(Error::data(format!("{} is not {dtype}", quoted(cell)))) }
    }
}

/// The start of a cell, for a message.
pub(super) fn quoted(cell: &str) -> String {
    match cell.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
