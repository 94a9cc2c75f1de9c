//! Parses the types that a caller declares. The syntax is the one that error messages print.

use crate::batch::MOST_AXES;
use crate::types::{DType, Error, Result, ValueType};

/// Parses `text`, `bytes`, `int64` or `float32[3, ?]`.
pub(super) fn parse(text: &str) -> Result<ValueType> {
    try_parse(text.trim()).ok_or_else(|| {
        Error::spec(format!("{text:?} is not a type")).remedy(format!(
            "Write \"text\", \"bytes\", a dtype, or a dtype with fewer than {MOST_AXES} axes, such \
             as \"float32[3, ?]\". The dtypes are: {}.",
            DType::NAMES.join(", ")
        ))
    })
}

fn try_parse(text: &str) -> Option<ValueType> {
    let (name, shape) = match text.split_once('[') {
        None if text == "text" => return Some(ValueType::Text),
        None if text == "bytes" => return Some(ValueType::Bytes),
        None => (text, Vec::new()),
        Some((name, extents)) => {
            let extents = extents.strip_suffix(']')?.split(',').map(|extent| match extent.trim() {
                "?" => Some(None),
                number => number.parse().ok().map(Some),
            });
            (name, extents.collect::<Option<_>>()?)
        }
    };
    let dtype = DType::named(name)?;
    (shape.len() < MOST_AXES).then_some(ValueType::Array { dtype, shape })
}

/// Whether every value of type `given` is of type `wanted`.
pub(super) fn accepts(wanted: &ValueType, given: &ValueType) -> bool {
    match (wanted.tensor(), given.tensor()) {
        (Some((dtype, wanted)), Some((given_dtype, given))) => {
            (dtype, wanted.len()) == (given_dtype, given.len())
                && wanted.iter().zip(&given).all(|(want, have)| want.is_none() || want == have)
        }
        _ => wanted == given || (wanted, given) == (&ValueType::Bytes, &ValueType::Text),
    }
}
