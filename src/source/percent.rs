//! The percent-encoding of URLs, which some writers also use in names on a disk.

use std::borrow::Cow;

/// Replaces each `%XX` with its byte. Any other `%` stays as it is.
pub(super) fn decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'%') {
        return text.into();
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let (mut decoded, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(&byte) = rest.split_off_first() {
        if let (b'%', [high, low, after @ ..]) = (byte, rest)
            && let Some((high, low)) = digit(high).zip(digit(low))
        {
            decoded.push(high * 16 + low);
            rest = after;
        } else {
            decoded.push(byte);
        }
    }
    decoded.into()
}
