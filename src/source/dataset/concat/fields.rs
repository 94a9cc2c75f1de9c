//! The fields of joined datasets.

use crate::source::{Dataset, Field};
use crate::types::{DType, Error, Result, ValueType};

/// Every field of any part, in the order in which they first appear.
pub(super) fn join(parts: &[Dataset]) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        for field @ Field { name, value_type } in part.fields() {
            let Some(earlier) = fields.iter_mut().find(|earlier| earlier.name == *name) else {
                fields.push(field.clone());
                continue;
            };
            earlier.value_type = common_type(&earlier.value_type, value_type).ok_or_else(|| {
                let before = &earlier.value_type;
                Error::spec(format!(
                    "concat: field {name:?} is {value_type} in dataset {number}, but {before} before it"
                ))
                .remedy("Give it one type in all of them, as dtypes= does for a table.")
            })?;
        }
    }
    Ok(fields)
}

fn common_type(one: &ValueType, other: &ValueType) -> Option<ValueType> {
    match (one, other) {
        (
            ValueType::Array { dtype, shape },
            ValueType::Array { dtype: other_dtype, shape: other_shape },
        ) if shape.len() == other_shape.len() => {
            // Whole numbers come before floats, so each kind stays itself where it can.
            let mut wider =
                DType::ALL.iter().filter(|&&wide| holds(wide, *dtype) && holds(wide, *other_dtype));
            let alike = shape.iter().zip(other_shape).map(|(a, b)| a.filter(|_| a == b));
            Some(ValueType::Array { dtype: *wider.next()?, shape: alike.collect() })
        }
        _ => (one == other).then(|| one.clone()),
    }
}

/// Whether `wide` has every value of `narrow`.
fn holds(wide: DType, narrow: DType) -> bool {
    if let Some(((least, most), (low, high))) = wide.whole_range().zip(narrow.whole_range()) {
        return least <= low && high <= most;
    }
    wide == narrow || narrow == DType::Bool || (wide.is_float() && wide.size() > narrow.size())
}
