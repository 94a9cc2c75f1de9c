//! Serialises a value into contiguous bytes, to pass to and from Python or to store in the cache.
//!
//! It is made of 64-bit words, and begins with its kind and a count:
//!
//! | Kind | Count | Then |
//! |---|---|---|
//! | 0 missing, 1 type error | the reason's bytes | those bytes |
//! | 2 text, 3 bytes | its bytes | those bytes |
//! | 4 parts | its parts | for each, its name as text, and its value |
//! | 5 and up, an array of that entry of `DType::ALL` | its axes | the extents, and the elements |
//! | 255 planar image | 1 if it is raw, and 2 more if it is layered | an array of `[C, H, W]` |
//!
//! Bytes are padded to a whole word.

use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ErrorKind, Result, ValueType};
use crate::{Image, Sample, Value};

const MISSING: usize = 0;
/// Python had a value that does not fit its type.
const TYPE_ERROR: usize = 1;
const TEXT: usize = 2;
const BYTES: usize = 3;
const PARTS: usize = 4;
const ARRAY: usize = 5;
const PLANAR: usize = 255;
const WORD: usize = size_of::<usize>();

/// How images are flattened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Images {
    /// As a user's code takes them.
    Arrays,
    /// So that they come back as they were.
    Planar,
}

/// The bytes of `value`.
pub(crate) fn flatten<'a>(
    value: Value<'a>,
    value_type: &ValueType,
    images: Images,
    sample: &Sample<'a>,
) -> Result<&'a [u8]> {
    let (value, mut len) = (materialize(value, images, sample)?, 0);
    for_each_piece(value, value_type, &mut |piece| len += piece.len().next_multiple_of(WORD));
    let (bytes, mut at) = (Array::room(DType::U8, &[len], sample.scratch)?, 0);
    for_each_piece(value, value_type, &mut |piece| {
        bytes[at..][..piece.len()].copy_from_slice(piece);
        at += piece.len().next_multiple_of(WORD);
    });
    Ok(bytes)
}

/// `value`, with its lazy images and clips computed into arrays. A planar image becomes two parts:
/// itself, and its pixels.
fn materialize<'a>(value: Value<'a>, images: Images, sample: &Sample<'a>) -> Result<Value<'a>> {
    match value {
        Value::Image(image) if images == Images::Arrays => Ok(image.to_array(sample)?.into()),
        Value::Image(image) => {
            Ok(Value::Parts(sample.scratch.copy(&[value, image.to_planar(sample)?.into()])?))
        }
        Value::Clip(_) => value.as_array().map(Value::Array),
        Value::Parts(parts) => {
            let parts = sample.scratch.copy(parts)?;
            for part in parts.iter_mut() {
                *part = materialize(*part, images, sample)?;
            }
            Ok(Value::Parts(parts))
        }
        _ => Ok(value),
    }
}

fn for_each_piece(value: Value<'_>, value_type: &ValueType, put: &mut dyn FnMut(&[u8])) {
    let mut string = |kind, bytes: &[u8]| {
        put(bytemuck::bytes_of(&[kind, bytes.len()]));
        put(bytes);
    };
    match (value, value_type) {
        (Value::Missing(why), _) => string(MISSING, why.as_bytes()),
        (Value::Text(text), _) => string(TEXT, text.as_bytes()),
        (Value::Bytes(bytes), _) => string(BYTES, bytes),
        (Value::Array(array), _) => {
            let dtype = DType::ALL.iter().position(|&dtype| dtype == array.dtype());
            put(bytemuck::bytes_of(&[ARRAY + dtype.expect("it has all"), array.shape().len()]));
            put(bytemuck::cast_slice(array.shape()));
            put(array.bytes());
        }
        (Value::Parts(&[Value::Image(image), pixels]), _) => {
            let flags = usize::from(image.is_raw()) + 2 * usize::from(image.is_layered());
            put(bytemuck::bytes_of(&[PLANAR, flags]));
            for_each_piece(pixels, value_type, put);
        }
        (Value::Parts(parts), ValueType::Parts(types)) => {
            put(bytemuck::bytes_of(&[PARTS, parts.len()]));
            for (&part, (name, value_type)) in parts.iter().zip(types) {
                for_each_piece(Value::Text(name), &ValueType::Text, put);
                for_each_piece(part, value_type, put);
            }
        }
        _ => unreachable!("the value has been computed, and checked against its type"),
    }
}

/// The value of that type which `bytes` begin with. They must be aligned to a word.
pub(crate) fn restore<'a>(
    mut bytes: &'a [u8],
    value_type: &ValueType,
    scratch: &'a Scratch,
) -> Result<Value<'a>> {
    take_value(&mut bytes, value_type, scratch)
}

fn take_value<'a>(
    rest: &mut &'a [u8],
    value_type: &ValueType,
    scratch: &'a Scratch,
) -> Result<Value<'a>> {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| damaged());
    let &[kind, count] = take_words(rest, 2)? else { return Err(damaged()) };
    let value = match (kind, value_type) {
        (MISSING, _) => Value::Missing(text(take(rest, count)?)?),
        (TYPE_ERROR, _) => {
            let why = text(take(rest, count)?)?;
            let (cause, remedy) = why.split_once('\n').ok_or_else(damaged)?;
            return Err(Error::data(cause).remedy(remedy));
        }
        (TEXT, _) => Value::Text(text(take(rest, count)?)?),
        (BYTES, _) => Value::Bytes(take(rest, count)?),
        (PLANAR, _) => {
            let &[kind, axes] = take_words(rest, 2)? else { return Err(damaged()) };
            let pixels = take_array(rest, kind, axes, scratch)?;
            Image::from_planar(pixels, count & 1 != 0, count & 2 != 0, scratch)?.into()
        }
        (PARTS, ValueType::Parts(types)) if count == types.len() => {
            let parts = scratch.filled(count, Value::Bytes(&[]))?;
            for (part, (_, value_type)) in parts.iter_mut().zip(types) {
                take_value(rest, &ValueType::Text, scratch)?;
                *part = take_value(rest, value_type, scratch)?;
            }
            Value::Parts(parts)
        }
        (_, ValueType::Image(_)) => {
            Image::from_array(take_array(rest, kind, count, scratch)?, scratch)?.into()
        }
        _ => take_array(rest, kind, count, scratch)?.into(),
    };
    value.check(value_type).map(|()| value)
}

fn take_array<'a>(
    rest: &mut &'a [u8],
    kind: usize,
    axes: usize,
    scratch: &'a Scratch,
) -> Result<Array<'a>> {
    let dtype = kind.checked_sub(ARRAY).and_then(|dtype| DType::ALL.get(dtype));
    let (&dtype, shape) = (dtype.ok_or_else(damaged)?, take_words(rest, axes)?);
    let elements = take(rest, Array::bytes_for(dtype, shape).ok_or_else(damaged)?)?;
    Array::from_stored(dtype, shape, elements, scratch)
}

fn take<'a>(rest: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    let padded = len.checked_next_multiple_of(WORD).and_then(|padded| rest.split_off(..padded));
    Ok(&padded.ok_or_else(damaged)?[..len])
}

fn take_words<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [usize]> {
    bytemuck::try_cast_slice(take(rest, count.saturating_mul(WORD))?).map_err(|_| damaged())
}

fn damaged() -> Error {
    Error::new(ErrorKind::Bug, "a flattened value is damaged")
}
