//! Classifying a cell's text: a number, a boolean, a missing value, or plain text.

use crate::types::{DType, Number};

/// The classes of a cell's text, as bits, so that a column can hold the union of its cells'.
pub(super) type Spellings = u16;

pub(super) const BOOL: Spellings = 1;
pub(super) const WHOLE: Spellings = 1 << 1;
/// A whole number that int64 holds, and float64 would round.
pub(super) const WIDE: Spellings = 1 << 2;
/// A whole number that int64 does not hold.
pub(super) const HUGE: Spellings = 1 << 3;
/// A fraction with a point.
pub(super) const POINT: Spellings = 1 << 4;
/// Like `1.234`, where the point might set off thousands.
pub(super) const POINT_OR_THOUSANDS: Spellings = 1 << 5;
pub(super) const COMMA: Spellings = 1 << 6;
pub(super) const COMMA_OR_THOUSANDS: Spellings = 1 << 7;
/// A float with no decimal mark, like `1e-3` or `inf`.
pub(super) const UNMARKED: Spellings = 1 << 8;
/// A number with leading zeros, which is treated as an identifier.
pub(super) const PADDED: Spellings = 1 << 9;
/// A word for a missing number, such as `NA`.
pub(super) const ABSENT: Spellings = 1 << 10;
pub(super) const TEXT: Spellings = 1 << 11;
/// A JSON list of numbers.
pub(super) const LIST: Spellings = 1 << 12;
/// A JSON string, which was not meant as a number however it looks.
pub(super) const QUOTED: Spellings = 1 << 13;

pub(super) const POINTS: Spellings = POINT | POINT_OR_THOUSANDS;
pub(super) const COMMAS: Spellings = COMMA | COMMA_OR_THOUSANDS;
pub(super) const FLOATS: Spellings = POINTS | COMMAS | UNMARKED;

/// The words are those of pandas.
#[inline]
pub(super) fn is_absent(word: &[u8]) -> bool {
    matches!(
        word,
        b"" | b"NA"
            | b"N/A"
            | b"n/a"
            | b"#N/A"
            | b"#NA"
            | b"<NA>"
            | b"NaN"
            | b"nan"
            | b"-NaN"
            | b"-nan"
            | b"null"
            | b"NULL"
            | b"None"
    )
}

fn unsigned(word: &[u8]) -> &[u8] {
    if let [b'-' | b'+', rest @ ..] = word { rest } else { word }
}

fn split_digits(word: &[u8]) -> (&[u8], &[u8]) {
    word.split_at(word.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[inline]
pub(super) fn spelling(cell: &str) -> Spellings {
    let word = cell.trim_ascii();
    let (whole, rest) = split_digits(unsigned(word.as_bytes()));
    let padded = matches!(whole, [b'0', _, ..]);
    match (whole.len(), rest) {
        (1.., []) if padded => return PADDED,
        (1..16, []) => return WHOLE,
        (16.., []) => {
            let exact = |number: i64| number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
            return word.parse().map_or(HUGE, |number| if exact(number) { WHOLE } else { WIDE });
        }
        (0, [b'.' | b',', b'0'..=b'9', ..]) | (1.., _) => {}
        _ if is_absent(word.as_bytes()) => return ABSENT,
        _ if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") => {
            return BOOL;
        }
        _ if rest.eq_ignore_ascii_case(b"inf") || rest.eq_ignore_ascii_case(b"infinity") => {
            return UNMARKED;
        }
        _ => return TEXT,
    }
    let (mark, (fraction, exponent)) = match rest {
        [mark @ (b'.' | b','), rest @ ..] => (Some(*mark), split_digits(rest)),
        _ => (None, (&[][..], rest)),
    };
    match exponent {
        [] if mark == Some(b',') && fraction.is_empty() => return TEXT,
        [] => {}
        [b'e' | b'E', power @ ..] => match split_digits(unsigned(power)) {
            ([_] | [_, _], []) => {}
            // Hexadecimal names such as 12e4567 are no numbers.
            ([_, ..], []) if float(word).is_some_and(f64::is_finite) => {}
            _ => return TEXT,
        },
        _ => return TEXT,
    }
    let grouped =
        matches!((whole.len(), fraction.len(), exponent), (1..=3, 3, [])) && whole != b"0";
    match (mark, grouped) {
        _ if padded => PADDED,
        (None, _) => UNMARKED,
        (Some(b'.'), false) => POINT,
        (Some(b'.'), true) => POINT_OR_THOUSANDS,
        (_, false) => COMMA,
        (_, true) => COMMA_OR_THOUSANDS,
    }
}

fn float(word: &str) -> Option<f64> {
    word.replacen(',', ".", 1).parse().ok()
}

/// Appends `word` as an element of `dtype`, if that type can hold it. Either decimal mark will do.
#[inline]
pub(super) fn put(word: &str, dtype: DType, values: &mut Vec<u8>) -> Option<()> {
    let usual = match dtype {
        DType::I64 => word.parse().ok().map(i64::cast_unsigned),
        DType::F64 => word.parse().ok().map(f64::to_bits),
        _ => None,
    };
    let mut element = usual.unwrap_or(0);
    let element = &mut bytemuck::bytes_of_mut(&mut element)[..dtype.size()];
    if usual.is_none() {
        let number = Number::parse(word).or_else(|| float(word).map(Number::Float))?;
        number.write_whole(dtype, element).ok()?;
    }
    values.extend_from_slice(element);
    Some(())
}
