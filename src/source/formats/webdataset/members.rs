//! WebDataset's rules for a tar member: its key, its field, and its type by the last extension.

use std::io::Read;

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::storage::Codec;
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType, npy};

const MAX_UNZIPPED_BYTES: usize = 1 << 30;

pub(super) const FIRST_DOT: &str = "a member's key ends at the first dot of its file name";

/// The key and the field, unless such a member is ignored.
pub(super) fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let base = memchr::memrchr(b'/', name).map_or(0, |slash| slash + 1);
    let dot = base + memchr::memchr(b'.', &name[base..]).filter(|&dot| dot > 0)?;
    let top = name.split(|&byte| byte == b'/').next()?;
    let is_about_the_shard = top.len() >= 4 && top.starts_with(b"__") && top.ends_with(b"__");
    (!is_about_the_shard).then(|| (&name[..dot], &name[dot + 1..]))
}

/// What a field holds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Kind {
    Bytes,
    Text,
    Integer,
    /// A dtype, and a number of axes.
    Array(DType, usize),
}

impl Kind {
    /// An array's type is that of the field's `first` member. If that is not a numeric array, the
    /// field is bytes.
    pub fn of<'a>(
        field: &str,
        first: impl FnOnce() -> Result<&'a [u8]>,
        scratch: &'a Scratch,
    ) -> Self {
        let plain = field.strip_suffix(".gz").unwrap_or(field);
        match plain.rsplit('.').next().unwrap_or_default() {
            "cls" | "cls2" | "index" | "inx" | "id" => Self::Integer,
            "txt" | "text" | "transcript" => Self::Text,
            "npy" => first()
                .and_then(|stored| npy::parse(unzipped(field, stored, scratch)?, scratch))
                .map_or(Self::Bytes, |array| Self::Array(array.dtype(), array.shape().len())),
            _ => Self::Bytes,
        }
    }

    pub fn value_type(self) -> ValueType {
        match self {
            Self::Bytes => ValueType::Bytes,
            Self::Text => ValueType::Text,
            Self::Integer => ValueType::scalar(DType::I64),
            Self::Array(dtype, axes) => ValueType::ragged(dtype, axes),
        }
    }

    pub fn decode<'a>(
        self,
        field: &str,
        stored: &'a [u8],
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        let bytes = unzipped(field, stored, scratch)?;
        Ok(match self {
            Self::Bytes => Value::Bytes(bytes),
            Self::Text => Value::text(bytes)?,
            Self::Integer => {
                let number =
                    str::from_utf8(bytes).ok().and_then(|text| text.trim().parse::<i64>().ok());
                let number = number.ok_or_else(|| {
                    let start = bytes[..bytes.len().min(40)].escape_ascii();
                    Error::data(format!("its {field} is \"{start}\", not a whole number"))
                })?;
                Array::scalar(&*scratch.put(number)?).into()
            }
            Self::Array(dtype, axes) => {
                npy::parse(bytes, scratch)?.like_the_first(dtype, axes)?.into()
            }
        })
    }
}

fn unzipped<'a>(field: &str, stored: &'a [u8], scratch: &'a Scratch) -> Result<&'a [u8]> {
    if !field.ends_with(".gz") {
        return Ok(stored);
    }
    let damaged = |why| Error::data(format!("its {field} is not valid gzip: {why}"));
    let mut input = Codec::Gzip.reader(stored).map_err(damaged)?;
    // gzip ends with the unpacked size, which is trusted up to deflate's highest ratio.
    let claimed = stored.last_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize);
    let likely = claimed.min(1032 * stored.len()).min(MAX_UNZIPPED_BYTES - 64);
    let (mut buffer, mut len) = (scratch.zeroed::<u8>(likely + 64)?, 0);
    loop {
        match input.read(&mut buffer[len..]).map_err(damaged)? {
            0 => return Ok(&buffer[..len]),
            read => len += read,
        }
        if len == buffer.len() && len >= MAX_UNZIPPED_BYTES {
            return Err(Error::data(format!("its {field} unpacks to over 1 GiB")));
        } else if len == buffer.len() {
            let larger = scratch.zeroed((4 * len).min(MAX_UNZIPPED_BYTES))?;
            larger[..len].copy_from_slice(buffer);
            buffer = larger;
        }
    }
}
