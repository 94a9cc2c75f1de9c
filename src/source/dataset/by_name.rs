//! An argument that is one number for all fields, or a number for each of some.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::types::{DType, Error, Number, Result, unknown};

#[derive(Clone, Debug, Default)]
pub(crate) struct ByName {
    /// For those that are not named.
    pub others: Option<Number>,
    named: Vec<(String, Number)>,
}

/// A number in the bytes of some dtype, at the start of a word.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Element(pub u64);

impl ByName {
    pub fn set(&mut self, name: String, number: Number) {
        self.named.retain(|(own, _)| *own != name);
        self.named.push((name, number));
    }

    pub fn is_given(&self) -> bool {
        self.others.is_some() || !self.named.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<Number> {
        let named = self.named.iter().find(|(own, _)| own == name);
        named.map(|&(_, number)| number).or(self.others)
    }

    /// Refuses a name that is not `known`. `what` is what the names stand for.
    pub fn check_names(&self, what: &str, known: &[&str]) -> Result<()> {
        let stray = self.named.iter().find(|(name, _)| !known.contains(&name.as_str()));
        stray.map_or(Ok(()), |(name, _)| Err(unknown(what, name, known.iter().copied())))
    }
}

impl Element {
    pub fn new(number: Number, dtype: DType) -> Result<Self> {
        let mut word = 0;
        let fits =
            number.write_whole(dtype, &mut bytemuck::bytes_of_mut(&mut word)[..dtype.size()]);
        fits.map(|()| Self(word)).map_err(|_| Error::spec(format!("{number} does not fit {dtype}")))
    }

    /// Sets every element of `to`, which holds `dtype`.
    pub fn fill(self, dtype: DType, to: &mut [u8]) {
        let bytes = &self.0.to_le_bytes()[..dtype.size()];
        to.iter_mut().zip(bytes.iter().cycle()).for_each(|(to, &byte)| *to = byte);
    }
}

impl<'de> Deserialize<'de> for ByName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // JSON has no word for NaN, so a number may come as text.
        let number = |given: &Value| {
            let parsed = Number::parse(given.to_string().trim_matches('"'));
            parsed.ok_or_else(|| D::Error::custom("expected a number, or one for each name"))
        };
        Ok(match Value::deserialize(deserializer)? {
            Value::Null => Self::default(),
            Value::Object(each) => {
                let named = each.iter().map(|(name, given)| Ok((name.clone(), number(given)?)));
                Self { others: None, named: named.collect::<Result<_, D::Error>>()? }
            }
            one => Self { others: Some(number(&one)?), named: Vec::new() },
        })
    }
}
