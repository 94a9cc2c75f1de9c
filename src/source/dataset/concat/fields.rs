//! The fields of joined datasets.

use crate::source::{Dataset, Field};
use crate::types::{DType, Error, Result, ValueType};

/// Every field of any part, in the order in which they first appear.
pub(super) fn join(parts: &[Dataset]) -> Result<Vec<Field>> {
    let mut joined: Vec<Field> = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        for field @ Field { name, value_type } in part.fields() {
            let Some(earlier) = joined.iter_mut().find(|earlier| earlier.name == *name) else {
                joined.push(field.clone());
                continue;
            };
            earlier.value_type = holding_both(&earlier.value_type, value_type).ok_or_else(|| {
                let before = &earlier.value_type;
                Error::spec(format!(
                    "concat: field {name:?} is {value_type} in dataset {number}, but {before} before it"
                ))
                .remedy("Give it one type in all of them, as dtypes= does for a table.")
            })?;
        }
    }
    Ok(joined)
}

fn holding_both(one: &ValueType, other: &ValueType) -> Option<ValueType> {
    match (one, other) {
        (
            ValueType::Array { dtype, shape },
            ValueType::Array { dtype: its_dtype, shape: its_shape },
        ) if shape.len() == its_shape.len() => {
            // Whole numbers come before floats, so each kind stays itself where it can.
            let mut wider =
                DType::ALL.iter().filter(|&&wide| holds(wide, *dtype) && holds(wide, *its_dtype));
            let alike = shape.iter().zip(its_shape).map(|(a, b)| a.filter(|_| a == b));
            Some(ValueType::Array { dtype: *wider.next()?, shape: alike.collect() })
        }
        _ => (one == other).then(|| one.clone()),
    }
}

/// Whether `wide` has every value of `narrow`.
fn holds(wide: DType, narrow: DType) -> bool {
    match wide.whole_range().zip(narrow.whole_range()) {
        Some(((least, most), (its_least, its_most))) => least <= its_least && its_most <= most,
        None => {
            wide == narrow
                || narrow == DType::Bool
                || (wide.is_float() && wide.size() > narrow.size())
        }
    }
}
