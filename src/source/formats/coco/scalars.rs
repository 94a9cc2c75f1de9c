//! Numbers and ids, however a labelling tool spells them.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use crate::source::formats::shared::text::{Json, Parsed};
use crate::types::{Error, Number};

/// A string without its quotes, or any other value as it is spelt.
pub(super) fn text<'t>(json: &mut Json<'t>) -> Parsed<Cow<'t, str>> {
    if json.peek()? == b'"' { json.string() } else { json.value().map(Cow::from) }
}

/// A number, even in quotes or as a truth value. Anything else is NaN.
#[inline]
pub(super) fn number(json: &mut Json<'_>) -> Parsed<f64> {
    if let b'0'..=b'9' | b'-' = json.peek()? {
        return json.number();
    }
    Ok(Number::parse(text(json)?.trim()).map_or(f64::NAN, Number::to_f64))
}

/// The id of an image or a category. `7`, `7.0`, `"7"` and `"007"` all have the key 7.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    /// The whole number, or a hash of the name.
    pub key: i64,
    /// Tells `"007"` from `"7"`, for a file that has both.
    pub spelling: u32,
    pub is_name: bool,
}

impl Id {
    fn new(text: &str, is_quoted: bool) -> Self {
        let float = || {
            let whole = text.parse::<f64>().ok().filter(|n| n.fract() == 0.0 && n.abs() < 1e15);
            whole.map(|whole| whole as i64)
        };
        let truth = || text.parse::<bool>().ok().map(i64::from);
        let hash = || xxh3_64(text.as_bytes());
        match text.parse().ok().or_else(float).or_else(truth) {
            Some(key) if !is_quoted || key.to_string() == text => {
                Self { key, spelling: 0, is_name: false }
            }
            Some(key) => Self { key, spelling: hash() as u32 | 1, is_name: false },
            None => Self { key: hash().cast_signed(), spelling: 0, is_name: true },
        }
    }

    /// The id that is an object's key, and its text.
    pub fn of_key(key: &str) -> (Self, Cow<'_, str>) {
        (Self::new(key, true), key.into())
    }

    /// Reads the value of the member `key`, and gives its text too.
    pub fn read<'t>(json: &mut Json<'t>, key: &str) -> Parsed<(Self, Cow<'t, str>)> {
        let first = json.peek()?;
        if let b'[' | b'{' = first {
            return Err(json.stop(Error::data(format!("{key:?} is neither a number nor a name"))));
        }
        let text = text(json)?;
        Ok((Self::new(&text, first == b'"'), text))
    }
}
