//! `expr["key"]`.

use serde::Deserialize;

use crate::types::{Error, Result, ValueType, unknown};
use crate::{Op, Sample, Value};

/// Takes one of a value's named parts.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    key: String,
}

impl Get {
    /// Takes the part called `key`.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into() }
    }
}

impl Op for Get {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let ValueType::Parts(parts) = input else {
            return Err(Error::spec(format!("it takes a value with parts, but gets {input}")));
        };
        let found = parts.iter().find(|(name, _)| *name == self.key);
        let names = parts.iter().map(|(name, _)| name.as_str());
        Ok(found.ok_or_else(|| unknown("part", &self.key, names))?.1.clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (Value::Parts(values), ValueType::Parts(parts)) = (value, sample.input_type) else {
            unreachable!("the plan has checked the input");
        };
        let found = parts.iter().zip(values).find(|((name, _), _)| *name == self.key);
        Ok(*found.expect("the plan has checked the key").1)
    }
}
