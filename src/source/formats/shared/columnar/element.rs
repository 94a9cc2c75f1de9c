//! The types of single values: physical, logical, and as flatbatch returns them.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytemuck::pod_read_unaligned as read;
use serde::{Deserialize, Serialize};

use self::Physical::{Binary, Bool, Double, Fixed, Float, Int32, Int64, Int96};
use crate::types::{DType, Error, Result};

/// The Julian day of 1 January 1970.
const EPOCH_DAY: i64 = 2_440_588;
const NANOSECONDS_A_DAY: i64 = 86_400_000_000_000;
pub(crate) const UNITS: [&str; 4] = ["seconds", "milliseconds", "microseconds", "nanoseconds"];

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Physical {
    Bool,
    Int32,
    Int64,
    Int96,
    Float,
    Double,
    Binary,
    Fixed(i32),
}

impl Physical {
    pub fn new(number: u64, width: u64) -> Result<Self> {
        let fixed = Fixed(width.try_into().unwrap_or(i32::MAX));
        let known = [Bool, Int32, Int64, Int96, Float, Double, Binary, fixed];
        let unknown = || Error::data(format!("a column has the unknown type {number}"));
        known.get(number as usize).copied().ok_or_else(unknown)
    }
}

/// What a node's converted or logical type says.
#[derive(Default)]
pub(crate) struct Annotation {
    pub logical: LogicalType,
    pub scale: i64,
    pub is_time_of_day: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum LogicalType {
    #[default]
    Plain,
    Text,
    List,
    Map,
    Decimal,
    Time(&'static str),
    Number(DType),
    Null,
}

impl Annotation {
    /// What a column with a unit of time counts.
    pub fn kind_of_time(&self) -> &'static str {
        match self.logical {
            LogicalType::Time("days") => "a date",
            _ if self.is_time_of_day => "a time of day",
            _ => "a timestamp",
        }
    }

    /// The element, and its unit. An annotation that does not suit the stored type is ignored.
    pub fn element(&self, physical: Physical) -> (Element, Option<&'static str>) {
        let element = match (physical, self.logical) {
            (_, LogicalType::Null) => Element::Null,
            (Int96, _) => return (Element::Int96, Some(UNITS[3])),
            (Int32 | Int64 | Binary | Fixed(_), LogicalType::Decimal) => Element::Decimal {
                scale: self.scale.clamp(-300, 300) as i16,
                big_endian: !matches!(physical, Int32 | Int64),
            },
            (Fixed(2), LogicalType::Number(DType::F16)) => Element::Number(DType::F16),
            (Int32, LogicalType::Number(dtype)) if dtype.size() <= 4 && !dtype.is_float() => {
                Element::Number(dtype)
            }
            (Int64, LogicalType::Number(DType::U64)) => Element::Number(DType::U64),
            (Bool, _) => Element::Number(DType::Bool),
            (Int32, _) => Element::Number(DType::I32),
            (Int64, _) => Element::Number(DType::I64),
            (Float, _) => Element::Number(DType::F32),
            (Double, _) => Element::Number(DType::F64),
            (Binary, LogicalType::Text) => Element::Text,
            (Binary | Fixed(_), _) => Element::Bytes,
        };
        (element, if let LogicalType::Time(unit) = self.logical { Some(unit) } else { None })
    }
}

/// What a stored value is turned into.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Element {
    Number(DType),
    /// A day and a time, given as nanoseconds since 1970.
    Int96,
    Decimal {
        scale: i16,
        big_endian: bool,
    },
    Text,
    Bytes,
    /// The type of a column in which its writer saw no value.
    Null,
}

impl Element {
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Number(dtype) => Some(dtype),
            Self::Int96 => Some(DType::I64),
            Self::Decimal { .. } | Self::Null => Some(DType::F64),
            Self::Text | Self::Bytes => None,
        }
    }

    /// Converts a stored value, using `buffer` if its bytes change.
    #[inline]
    pub fn convert<'v>(self, stored: &'v [u8], buffer: &'v mut [u8; 8]) -> Result<&'v [u8]> {
        *buffer = match self {
            Self::Number(dtype) => return Ok(&stored[..dtype.size()]),
            Self::Text | Self::Bytes => return Ok(stored),
            Self::Null => return Err(Error::data("it has a value, though its type is null")),
            Self::Int96 => {
                let days = i64::from(read::<i32>(&stored[8..])) - EPOCH_DAY;
                let time = days.saturating_mul(NANOSECONDS_A_DAY);
                time.saturating_add(read(&stored[..8])).to_le_bytes()
            }
            Self::Decimal { scale, big_endian } => {
                let whole = match stored {
                    [first, rest @ ..] if big_endian => (rest.iter())
                        .fold(f64::from(*first as i8), |sum, &byte| sum * 256.0 + f64::from(byte)),
                    [] => 0.0,
                    [_, _, _, _] => read::<i32>(stored).into(),
                    _ => read::<i64>(stored) as f64,
                };
                (whole / libm::pow(10.0, scale.into())).to_le_bytes()
            }
        };
        Ok(buffer)
    }

    /// Appends a converted value as Python's `json` would write it. Bytes are written in Base64.
    pub fn write_json(self, value: &[u8], json: &mut Vec<u8>) -> Result<()> {
        let float = match self.dtype() {
            None if self == Self::Text => {
                let text = str::from_utf8(value).map_err(|_| Error::data("a string is not UTF-8"));
                return serde_json::to_writer(json, text?).map_err(Error::data);
            }
            None => {
                json.push(b'"');
                let start = json.len();
                json.resize(start + value.len().div_ceil(3) * 4, 0);
                STANDARD.encode_slice(value, &mut json[start..]).map_err(Error::data)?;
                json.push(b'"');
                return Ok(());
            }
            Some(DType::Bool) => return write!(json, "{}", value[0] != 0).map_err(Error::data),
            Some(DType::F16) => read::<half::f16>(value).into(),
            Some(DType::F32) => read::<f32>(value).into(),
            Some(DType::F64) => read::<f64>(value),
            Some(dtype) => {
                let signed = dtype.whole_range().is_some_and(|(least, _)| least < 0);
                let mut wide =
                    [if signed && value[value.len() - 1] >= 0x80 { 0xff } else { 0 }; 16];
                wide[..value.len()].copy_from_slice(value);
                return write!(json, "{}", i128::from_le_bytes(wide)).map_err(Error::data);
            }
        };
        match float {
            f64::INFINITY => write!(json, "Infinity"),
            f64::NEG_INFINITY => write!(json, "-Infinity"),
            _ => write!(json, "{float:?}"),
        }
        .map_err(Error::data)
    }
}
