//! One type for a column that files store in different ways, and the conversion of values to it.

use super::element::{Element, UNITS};
use super::schema::{Column, Leaf};
use crate::types::{Array, DType, Error, Number, Result};

/// Widens `known` to cover the same column of another file.
pub(super) fn merge(known: &mut Column, mut new: Column) -> Result<()> {
    // A writer that saw no value, or only empty lists, could not know the type.
    let is_untyped =
        |a: &Column, b: &Column| a.element == Element::Null && a.shape.len() <= b.shape.len();
    if !is_untyped(&new, known) && is_untyped(known, &new) {
        std::mem::swap(known, &mut new);
    }
    let conflict = |difference: &str| {
        Err(Error::data(format!("its column {:?} {difference}", new.name))
            .remedy("Open the files apart, or leave that column out of columns=[...]."))
    };
    if let Some((was, is)) = known.kind_of_time.zip(new.kind_of_time).filter(|(a, b)| a != b) {
        return conflict(&format!("is {is}, but in an earlier file it is {was}"));
    }
    known.kind_of_time = known.kind_of_time.or(new.kind_of_time);
    if !is_untyped(&new, known) {
        let common = common_element(known, &new).zip(common_unit(known, &new));
        let Some((element, unit)) = common.filter(|_| known.shape.len() == new.shape.len()) else {
            let (was, is) = (type_of(known), type_of(&new));
            return conflict(&format!("is {is}, but in an earlier file it is {was}"));
        };
        (known.element, known.unit) = (element, unit);
    }
    if known.classes.is_empty() {
        known.classes = new.classes;
    } else if !new.classes.is_empty() && new.classes != known.classes {
        return conflict("has other classes than in an earlier file");
    }
    if known.tensor_axes.is_none() {
        known.tensor_axes = new.tensor_axes;
    } else if new.tensor_axes.is_some() && new.tensor_axes != known.tensor_axes {
        return conflict("has tensors of other axes than in an earlier file");
    }
    for (extent, other) in known.shape.iter_mut().zip(new.shape) {
        *extent = extent.filter(|&extent| Some(extent) == other);
    }
    known.is_media |= new.is_media;
    known.has_unknown_shape |= new.has_unknown_shape;
    Ok(())
}

fn common_element(a: &Column, b: &Column) -> Option<Element> {
    match (a.element.dtype(), b.element.dtype()) {
        _ if a.element == Element::Null || b.element == Element::Null => None,
        (None, None) => Some(if a.element == b.element { a.element } else { Element::Bytes }),
        (Some(one), Some(other)) if one == other => Some(a.element),
        (Some(one), Some(other)) => common_dtype(one, other).map(Element::Number),
        _ => None,
    }
}

/// The smallest type that holds both. Where none does, int64 or float64, and each value is checked.
fn common_dtype(a: DType, b: DType) -> Option<DType> {
    use DType::{Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let holds = |wide: DType, narrow: DType| match wide.whole_range().zip(narrow.whole_range()) {
        Some((wide, narrow)) => wide.0 <= narrow.0 && narrow.1 <= wide.1,
        None => wide == narrow || wide.size() > narrow.size(),
    };
    let (choices, widest): (&[DType], _) = match (a, b) {
        (Bool, _) | (_, Bool) => return None,
        _ if a.is_float() || b.is_float() => (&[F16, F32], F64),
        _ => (&[U8, I8, U16, I16, U32, I32, U64], I64),
    };
    Some(choices.iter().copied().find(|&wide| holds(wide, a) && holds(wide, b)).unwrap_or(widest))
}

/// The finer of two units of time. It is `Some(None)` if neither column has one.
fn common_unit(a: &Column, b: &Column) -> Option<Option<String>> {
    if a.unit == b.unit {
        return Some(a.unit.clone());
    }
    Some(Some(UNITS[unit_rank(&a.unit)?.max(unit_rank(&b.unit)?)].to_owned()))
}

fn unit_rank(unit: &Option<String>) -> Option<usize> {
    UNITS.iter().position(|known| Some(*known) == unit.as_deref())
}

fn type_of(column: &Column) -> String {
    let element = match (column.element, column.element.dtype()) {
        (Element::Null, _) => "null".to_owned(),
        (_, Some(dtype)) => dtype.to_string(),
        (Element::Text, _) => "text".to_owned(),
        _ => "bytes".to_owned(),
    };
    let unit = column.unit.as_ref().map_or(String::new(), |unit| format!(" in {unit}"));
    format!("{}{element}{unit}", "a list of ".repeat(column.shape.len()))
}

/// Turns one file's numbers into those of the column.
#[derive(Clone, Copy)]
pub(super) struct Widening {
    from: DType,
    to: DType,
    /// How many of the column's units of time make one of the file's.
    factor: i128,
}

impl Widening {
    /// There is none if the file has the column's own type.
    pub fn new(column: &Column, leaf: &Leaf) -> Option<Self> {
        let (from, to) = (leaf.element.dtype()?, column.element.dtype()?);
        let steps = unit_rank(&column.unit).zip(unit_rank(&leaf.unit));
        let factor = 1000i128.pow(steps.map_or(0, |(fine, coarse)| fine - coarse) as u32);
        (from != to || factor > 1).then_some(Self { from, to, factor })
    }

    /// Converts `value` into `buffer`. If the column's type cannot hold it exactly, the error is
    /// the number.
    pub fn apply<'r>(self, value: &[u8], buffer: &'r mut u64) -> Result<&'r [u8], Number> {
        let number_in = |dtype, bytes: &[u8]| {
            let array = Array::from_bytes(dtype, &[], bytes).ok();
            array.and_then(|array| Number::all_of(array).next()).expect("it is one element")
        };
        let buffer = bytemuck::bytes_of_mut(buffer);
        buffer[..value.len()].copy_from_slice(value);
        let stored = number_in(self.from, &buffer[..value.len()]);
        let (number, is_exact) = match stored {
            Number::Whole(whole) => {
                let whole = whole * self.factor;
                (Number::Whole(whole), !self.to.is_float() || whole as f64 as i128 == whole)
            }
            other => (other, !other.is_cut_by(self.to)),
        };
        let buffer = &mut buffer[..self.to.size()];
        if is_exact && number.write(self.to, buffer).is_ok() { Ok(buffer) } else { Err(stored) }
    }
}
