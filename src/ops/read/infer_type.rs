//! Type inference for values whose type only the data can tell.
//!
//! JSON, and arrays from files or text, stay untyped for as long as ops accept them that way.
//! Before any other op, and before a column, the plan inserts this op. It takes a type from the
//! dataset's first records, and refuses a later record that the type would not hold.

use std::fmt::Display;
use std::sync::Arc;

use super::json::Json;
use super::list::{Fractions, List};
use crate::ops::roles::{BuiltIn, Examples, Roles};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ErrorKind, Number, Result, ValueType};
use crate::{Op, Sample, Value};

/// Its `Debug` text, with these names in it, is its cache key.
#[derive(Clone, Debug)]
struct Settle {
    input: ValueType,
    /// The dtype that a `cast` converts to, whatever each record has.
    cast: Option<DType>,
    found: Option<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Numbers {
        dtype: DType,
        axes: usize,
    },
    /// Nothing but `[]`, which any array fits.
    EmptyList,
    String,
    /// Objects, and lists with strings or objects in them, which stay JSON text.
    Structure,
}

impl Kind {
    fn of_json(json: Json<'_>, scratch: &Scratch) -> Result<Self> {
        if json.is_string() {
            return Ok(Self::String);
        }
        if json.as_written().contains(['"', '{']) {
            return Ok(Self::Structure);
        }
        let (list, mut dtype) = (list_in(json, scratch)?, None);
        list.numbers(|number| {
            let own = match number {
                Number::Bool(_) => DType::Bool,
                Number::Whole(_) => DType::I64,
                Number::Float(_) => DType::F64,
            };
            dtype = Some(wider(dtype.unwrap_or(own), own));
            Ok(())
        })?;
        Ok(dtype.map_or(Self::EmptyList, |dtype| Self::Numbers { dtype, axes: list.shape.len() }))
    }

    /// The kind that holds both, or else the earlier one.
    fn merge(self, later: Self) -> Self {
        match (self, later) {
            (Self::EmptyList, Self::Structure | Self::Numbers { axes: 1.., .. }) => later,
            (Self::Numbers { dtype, axes }, Self::Numbers { dtype: other, .. }) => {
                Self::Numbers { dtype: wider(dtype, other), axes }
            }
            _ => self,
        }
    }
}

/// Of two among bool, int64 and float64, the one that holds both.
fn wider(one: DType, other: DType) -> DType {
    if one == DType::Bool || other == DType::F64 { other } else { one }
}

/// The numbers in JSON, or in a string of it. A single number has no axes.
pub(in crate::ops) fn list_in<'a>(json: Json<'a>, scratch: &'a Scratch) -> Result<List<'a>> {
    let mut list = List::parse(json.unquoted(scratch)?, scratch)?;
    if !json.is_list() && list.shape == [1] {
        list.shape = &[];
    }
    Ok(list)
}

/// The op that gives `input` a type, unless it has one or the op with the `next` roles needs none.
pub(crate) fn infer_type(input: &ValueType, next: Roles<'_>) -> Option<Arc<dyn BuiltIn>> {
    match input {
        ValueType::Json(_) if !next.takes_json => {}
        ValueType::AnyArray(_) if !next.takes_any_array => {}
        _ => return None,
    }
    Some(Arc::new(Settle { input: input.clone(), cast: next.casts_to, found: None }))
}

impl Settle {
    /// The dtype and the number of axes, unless the result is text.
    fn numbers(&self) -> Option<(DType, usize)> {
        let (dtype, axes) = match (self.found, &self.input) {
            (Some(Kind::Numbers { dtype, axes }), _) => (dtype, axes),
            (Some(Kind::String | Kind::Structure), _) => (self.cast?, 0),
            (_, ValueType::AnyArray(dtype)) => (dtype.unwrap_or(DType::F32), 1),
            (found, _) => (DType::I64, usize::from(found.is_some())),
        };
        Some((self.cast.unwrap_or(dtype), axes))
    }

    /// The kind of all the examples so far, once `value` is among them.
    fn kind_after(&self, value: Value<'_>, scratch: &Scratch) -> Result<Kind> {
        let kind = match (value, &self.input) {
            (Value::Array(array), ValueType::AnyArray(Some(_))) if array.shape() == [0] => {
                Kind::EmptyList
            }
            (Value::Array(array), _) => {
                Kind::Numbers { dtype: array.dtype(), axes: array.shape().len() }
            }
            _ => match self.cast {
                None => Kind::of_json(Json::checked(value)?, scratch)?,
                Some(dtype) => match list_in(Json::checked(value)?, scratch)?.shape {
                    [0] => Kind::EmptyList,
                    shape => Kind::Numbers { dtype, axes: shape.len() },
                },
            },
        };
        Ok(match (self.found, value) {
            (Some(first @ Kind::Numbers { .. }), Value::Array(_)) => first,
            (found, _) => found.map_or(kind, |found| found.merge(kind)),
        })
    }

    fn json_numbers<'a>(
        &self,
        json: Json<'a>,
        dtype: DType,
        scratch: &'a Scratch,
    ) -> Result<Array<'a>> {
        if self.cast.is_some() {
            return list_in(json, scratch)?.to_array(dtype, Fractions::Dropped, scratch);
        }
        if json.as_written().contains(['"', '{']) {
            return Err(self.mismatch(json.shown(), MIXED_REMEDY));
        }
        let list = list_in(json, scratch)?;
        list.numbers(|number| {
            let held = match (number, dtype) {
                (Number::Whole(whole), DType::F64) => whole as f64 as i128 == whole,
                _ => !number.is_cut_by(dtype),
            };
            if held { Ok(()) } else { Err(self.mismatch(number, DTYPE_REMEDY)) }
        })?;
        list.to_array(dtype, Fractions::Refused, scratch).map_err(|error| match error.kind() {
            ErrorKind::Data => error.remedy(DTYPE_REMEDY),
            _ => error,
        })
    }

    #[cold]
    fn mismatch(&self, what: impl Display, remedy: &str) -> Error {
        let why = match self.found {
            Some(_) => "the type of the first records",
            None => "which is a guess: no early record has a value",
        };
        Error::data(format!("{what} does not fit {}, {why}", self.value_type())).remedy(remedy)
    }

    fn value_type(&self) -> ValueType {
        self.numbers().map_or(ValueType::Text, |(dtype, axes)| ValueType::ragged(dtype, axes))
    }
}

const DTYPE_REMEDY: &str = "Put cast(dtype) right after it, with a dtype that holds them all.";
const AXES_REMEDY: &str = "Put cast(dtype, shape=) right after it. The shape may hold one -1.";
const MIXED_REMEDY: &str =
    "Put cast(dtype) right after it if all are numbers, or fill_missing(\"\") if all are text.";

impl Op for Settle {
    fn output(&self, _: &ValueType) -> Result<ValueType> {
        Ok(self.value_type())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let scratch = sample.scratch;
        let Some((dtype, axes)) = self.numbers() else {
            let json = Json::checked(value)?;
            return match self.found {
                Some(Kind::Structure) => Ok(value),
                _ if json.is_string() => Ok(Value::Text(json.unquoted(scratch)?)),
                _ => Err(self.mismatch(json.shown(), MIXED_REMEDY)),
            };
        };
        let array = match value {
            Value::Array(array) if self.cast.is_some() => array.cast(dtype, scratch)?,
            Value::Array(array) => array,
            _ => self.json_numbers(Json::checked(value)?, dtype, scratch)?,
        };
        if array.shape() == [0] && axes > 0 {
            return Ok(Array::from_bytes(dtype, scratch.zeroed(axes)?, &[])?.into());
        }
        let remedy = match (array.dtype() == dtype, array.shape().len() == axes) {
            (true, true) => return Ok(array.into()),
            (false, true) => DTYPE_REMEDY,
            (_, false) => AXES_REMEDY,
        };
        Err(self.mismatch(ValueType::array(array.dtype(), array.shape()), remedy))
    }
}

impl BuiltIn for Settle {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }

    fn fitted(&self, examples: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        let mut fitted = self.clone();
        // What `fill_missing` gives counts first, whether or not an early record needs it.
        if let ValueType::Json(Some(fill)) = &self.input {
            fitted.found = fitted.kind_after(Value::Text(fill), &Scratch::default()).ok();
        }
        examples(&mut |value, sample| {
            fitted.found = Some(fitted.kind_after(value, sample.scratch)?);
            Ok(())
        })?;
        Ok(Some(Arc::new(fitted)))
    }
}
