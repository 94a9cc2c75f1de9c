//! Text ops. They also take bytes that are UTF-8.

mod encode_utf8;
#[cfg(feature = "tokenizers")]
mod encoder;
mod hash;
mod lookup;
mod lower;
mod replace;
#[cfg(feature = "tokenizers")]
mod template;
#[cfg(feature = "tokenizers")]
mod tokenize;
#[cfg(feature = "tokenizers")]
mod tokenizer;

pub use encode_utf8::EncodeUtf8;
pub use hash::Hash;
pub use lookup::Lookup;
pub use lower::Lower;
pub use replace::Replace;
#[cfg(feature = "tokenizers")]
pub use tokenize::{Side, TokenPadding, Tokenize};

use super::arguments::wrong_input;
use crate::Value;
use crate::types::{Error, Result, ValueType};

fn check_text(input: &ValueType) -> Result<()> {
    let is_text = matches!(input, ValueType::Text | ValueType::Bytes);
    if is_text { Ok(()) } else { Err(wrong_input("text", input)) }
}

fn text_of(value: Value<'_>) -> Result<&str> {
    let Value::Bytes(bytes) = value else { return value.as_text() };
    str::from_utf8(bytes).map_err(|why| {
        Error::data(format!("the bytes are not UTF-8 text, from byte {} on", why.valid_up_to()))
    })
}
