//! Columns that are stored in folder names such as `year=2024`. Their values are read from the path
//! of a record's file, so no index holds them.

use std::borrow::Cow;

use super::schema::check_count;
use crate::Value;
use crate::source::open::{Files, Request, hive};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Number, Result, ValueType};

/// How Hive spells a null.
const NULL: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

pub(super) struct Key {
    pub name: String,
    /// As in pyarrow: int32 if that holds every value, and else text.
    pub value_type: ValueType,
}

pub(super) struct Partitions {
    /// The bytes of each file's path that lie above the partitions.
    root_len: usize,
    pub keys: Vec<Key>,
}

impl Partitions {
    pub fn find(request: &Request, files: &Files) -> Result<Self> {
        let (root_len, mut keys) = (hive::root_len(request), Vec::<Key>::new());
        for file in (0..files.len()).map(|file| files.location(file)) {
            for [name, value] in hive::partitions(file.as_bytes(), root_len) {
                let (Ok(name), Ok(text)) = (str::from_utf8(&name), str::from_utf8(&value)) else {
                    return Err(Error::data(format!("a partition folder of {file} is not UTF-8"))
                        .remedy("Rename that folder."));
                };
                let key = keys.iter().position(|key| key.name == name).unwrap_or_else(|| {
                    keys.push(Key { name: name.into(), value_type: ValueType::scalar(DType::I32) });
                    keys.len() - 1
                });
                if *value != *NULL && int32(text).is_none() {
                    keys[key].value_type = ValueType::Text;
                }
                check_count(keys.len())?;
            }
        }
        Ok(Self { root_len, keys })
    }

    /// What the path of `file` gives a key, unless that is nothing or null.
    pub fn text<'f>(&self, file: &'f [u8], key: usize) -> Option<Cow<'f, [u8]>> {
        let is_key = |[name, _]: &[Cow<'_, [u8]>; 2]| **name == *self.keys[key].name.as_bytes();
        let [_, value] = hive::partitions(file, self.root_len).find(is_key)?;
        Some(value).filter(|value| **value != *NULL)
    }
}

fn int32(text: &str) -> Option<i32> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        _ if text.contains('+') => None,
        Some(digits) if digits.len() <= 8 => {
            u32::from_str_radix(digits, 16).ok().map(u32::cast_signed)
        }
        _ => text.parse().ok(),
    }
}

/// The `text` of a folder's name as a value of `value_type`, if it is one.
pub(super) fn value<'a>(
    text: &[u8],
    value_type: &ValueType,
    scratch: &'a Scratch,
) -> Result<Option<Value<'a>>> {
    let Ok(text) = str::from_utf8(text) else { return Ok(None) };
    Ok(match value_type {
        ValueType::Text => Some(Value::Text(scratch.text(text)?)),
        ValueType::Bytes => Some(Value::Bytes(scratch.text(text)?.as_bytes())),
        &ValueType::Array { dtype, ref shape } if shape.is_empty() => {
            let buffer = Array::room(dtype, &[], scratch)?;
            let number = int32(text).map(|whole| Number::Whole(whole.into()));
            match number.or_else(|| Number::parse(text)).map(|n| n.write_whole(dtype, buffer)) {
                Some(Ok(())) => Some(Array::from_bytes(dtype, &[], buffer)?.into()),
                _ => None,
            }
        }
        _ => None,
    })
}
