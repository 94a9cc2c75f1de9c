//! Sizes as people write them.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

/// A number of bytes, read from a number or from text such as `"2GiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ByteSize(pub u64);

impl ByteSize {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let unit = unit.strip_suffix('b').unwrap_or(unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000u64), |rest| (rest, 1024));
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
        Self::from_float(number.trim().parse::<f64>().ok()? * base.pow(power as u32) as f64)
    }

    fn from_float(bytes: f64) -> Option<Self> {
        (bytes.is_finite() && bytes >= 0.0).then_some(Self(bytes as u64))
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let number = || value.as_u64().map(Self).or_else(|| Self::from_float(value.as_f64()?));
        value.as_str().map_or_else(number, Self::parse).ok_or_else(|| {
            de::Error::custom(format!(
                "{value} is not a size such as 1000000, \"500MB\" or \"2GiB\""
            ))
        })
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).ilog2() / 10).min(4) {
            0 => write!(f, "{} bytes", self.0),
            power => {
                let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
                write!(f, "{:.1} {unit}", self.0 as f64 / (1u64 << (10 * power)) as f64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ByteSize;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("2GiB", 2 << 30), ("1.5 kb", 1500), ("64Mi", 64 << 20), ("7", 7), ("1e3B", 1000)]
        {
            assert_eq!(ByteSize::parse(text), Some(ByteSize(bytes)), "{text}");
        }
        for text in ["", "GiB", "-1MB", "2 GiG", "1,5GB"] {
            assert_eq!(ByteSize::parse(text), None, "{text}");
        }
    }
}
