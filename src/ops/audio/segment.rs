//! The `offset` and `duration` of `decode_audio`.

use std::ops::Range;

use serde::{Deserialize, Deserializer};

use crate::Value;
use crate::ops::arguments::{require, wrong_input};
use crate::types::{DType, Error, Number, Result, ValueType};

/// How many seconds a segment may go on after the end of its file. Manifests round their times, and
/// tools differ on whether an encoder's padding counts.
const SLACK: f64 = 0.1;

/// A time, for [`DecodeAudio`](super::DecodeAudio). Make a fixed one with `into()`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Seconds {
    /// The same for every record.
    Fixed(f64),
    /// The number at this position among the op's [`inputs`](crate::inputs), where the file is 0.
    Input(usize),
}

impl From<f64> for Seconds {
    fn from(seconds: f64) -> Self {
        Self::Fixed(seconds)
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a number, a field's name or an expression")]
        enum Written {
            Fixed(f64),
            Input { input: usize },
        }
        Ok(match Written::deserialize(deserializer)? {
            Written::Fixed(seconds) => Self::Fixed(seconds),
            Written::Input { input } => Self::Input(input),
        })
    }
}

impl Seconds {
    /// Its value for an op's `input`, unless that is missing. pandas writes NaN for a missing one.
    fn of(self, name: &str, input: Value<'_>) -> Result<Option<f64>> {
        let given = match (self, input) {
            (Self::Fixed(seconds), _) => return Ok(Some(seconds)),
            (Self::Input(position), Value::Parts(parts)) => parts[position],
            _ => unreachable!("its type has been checked"),
        };
        let number = match given {
            Value::Missing(_) => return Ok(None),
            Value::Text(text) => Number::parse(text.trim()).ok_or_else(|| {
                Error::data(format!("its {name} is the text {text:.40?}, not a number of seconds"))
            })?,
            _ => Number::all_of(given.as_array()?).next().expect("the type has one number"),
        };
        Ok(Some(number.to_f64()).filter(|seconds| !seconds.is_nan()))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub offset: Option<Seconds>,
    pub duration: Option<Seconds>,
}

impl Segment {
    pub fn is_given(&self) -> bool {
        self.offset.is_some() || self.duration.is_some()
    }

    /// Checks the arguments against the op's `input`, and gives the type of the file in that.
    pub fn check<'t>(&self, input: &'t ValueType) -> Result<&'t ValueType> {
        let parts = if let ValueType::Parts(parts) = input { &parts[..] } else { &[] };
        for (name, given) in [("offset", self.offset), ("duration", self.duration)] {
            match given {
                Some(Seconds::Fixed(seconds)) => check_time(name, seconds).map_err(Error::spec)?,
                Some(Seconds::Input(position)) => {
                    let part = parts.get(position).filter(|_| position > 0);
                    let absent =
                        || wrong_input(&format!("its {name} from input {position}"), input);
                    let (_, time) = part.ok_or_else(absent)?;
                    let is_number = time.tensor().is_some_and(|(dtype, shape)| {
                        dtype != DType::Bool && shape.iter().all(|&extent| extent == Some(1))
                    });
                    // A table's column is text if it has no value at all.
                    require(is_number || *time == ValueType::Text, || {
                        format!("its {name} is {time}, not a number of seconds")
                    })?;
                }
                None => {}
            }
        }
        let is_used =
            |position| [self.offset, self.duration].contains(&Some(Seconds::Input(position)));
        Ok(if parts.len() > 1 && (1..parts.len()).all(is_used) { &parts[0].1 } else { input })
    }

    /// Which samples it is, of a recording with `length` of them at `rate`.
    pub fn samples(&self, input: Value<'_>, rate: u32, length: usize) -> Result<Range<usize>> {
        let time = |name, given: Option<Seconds>| -> Result<Option<f64>> {
            let seconds = given.map_or(Ok(None), |given| given.of(name, input))?;
            seconds.map_or(Ok(()), |seconds| check_time(name, seconds)).map_err(Error::data)?;
            Ok(seconds)
        };
        let (offset, duration) = (time("offset", self.offset)?, time("duration", self.duration)?);
        let (offset, rate) = (offset.unwrap_or(0.0), f64::from(rate));
        let count = |seconds: f64| (seconds * rate).round() as usize;
        let start = count(offset);
        let end = duration.map_or(length, |duration| start.saturating_add(count(duration)));
        if (start >= length && start > 0) || end > length + count(SLACK) + 1 {
            let lasts = length as f64 / rate;
            let segment = match duration {
                Some(duration) => format!("is from {offset} to {} s", round(offset + duration)),
                None => format!("begins at {offset} s"),
            };
            let cause = format!("its segment {segment}, but the file ends at {} s", round(lasts));
            return Err(Error::data(cause).remedy(match self.duration {
                Some(Seconds::Fixed(_)) if start < length => {
                    "To pad a shorter clip, leave duration out, and put \
                     fix_length(samples, crop=\"start\") after it. Or pass on_error=\"skip\"."
                }
                _ => {
                    "Check that offset and duration are seconds, that duration is no end time, and \
                     that the file is whole. Or pass on_error=\"skip\"."
                }
            }));
        }
        Ok(start..end.min(length))
    }
}

fn check_time(name: &str, seconds: f64) -> Result<(), String> {
    match name {
        "offset" if seconds >= 0.0 && seconds.is_finite() => Ok(()),
        "offset" => Err(format!("offset must be 0 seconds or more, not {seconds}")),
        _ if seconds > 0.0 && seconds.is_finite() => Ok(()),
        _ => Err(format!("{name} must be more than 0 seconds, not {seconds}")),
    }
}

/// To the millisecond, for a message.
fn round(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}
