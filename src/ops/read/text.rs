//! Text for a parser to read.

use crate::Value;
use crate::types::{ByteSize, Error, Result};

const MAX_BYTES: u64 = 1 << 30;

/// The text in a value that is text or bytes, without a byte-order mark.
pub(in crate::ops) fn text_of(value: Value<'_>) -> Result<&str> {
    let bytes = value.as_bytes()?;
    if bytes.len() as u64 > MAX_BYTES {
        let (size, limit) = (ByteSize(bytes.len() as u64), ByteSize(MAX_BYTES));
        return Err(Error::data(format!("the text has {size}, over the limit of {limit}")));
    }
    let refused = |cause: &str| Error::data(cause).remedy("Save it as UTF-8.");
    let text = match (value, bytes) {
        (Value::Text(text), _) => text,
        (_, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=127, ..] | [1..=127, 0, ..]) => {
            return Err(refused("the text seems to be UTF-16"));
        }
        _ => str::from_utf8(bytes).map_err(|why| {
            refused(&format!("the text is not UTF-8, at byte {}", why.valid_up_to()))
        })?,
    };
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// The pieces that `separator` divides `text` into, trimmed, and without the empty ones.
pub(in crate::ops) fn pieces<'t>(
    text: &'t str,
    separator: &str,
) -> impl Iterator<Item = &'t str> + Clone {
    text.split(separator).map(str::trim).filter(|piece| !piece.is_empty())
}
