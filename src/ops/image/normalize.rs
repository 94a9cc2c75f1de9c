//! `to_float` and `normalize`.

use std::sync::OnceLock;

use serde::Deserialize;

use super::pixels::floats::Floats;
use crate::ops::arguments::{check_float_dtype, check_mean_and_std, float32, one_or_more};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{DType, Error, ImageType, Result, ValueType};
use crate::{Op, Sample, Value};

/// Turns pixels into floats from 0 to 1.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToFloat {
    dtype: DType,
    #[serde(skip)]
    floats: OnceLock<Floats>,
}

impl ToFloat {
    /// Gives float32.
    pub fn new() -> Self {
        Self { dtype: float32(), floats: OnceLock::new() }
    }

    setters! {
        /// `F32`, `F16` or `BF16`.
        dtype: DType,
    }
}

default_is_new!(ToFloat);

impl Op for ToFloat {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = input.as_image()?;
        check_float_dtype(self.dtype)?;
        if image.is_scaled() {
            let remedy = "Remove it: normalize() and to_float() both give floats, of any dtype.";
            return Err(Error::spec(format!("its input is {input} already")).remedy(remedy));
        }
        Ok(ValueType::Image(ImageType { dtype: self.dtype, raw: false, ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let floats = self.floats.get_or_init(|| Floats::new(&[0.0], &[1.0], self.dtype));
        Ok(value.into_image(sample)?.with_floats(floats).into())
    }
}

impl BuiltIn for ToFloat {
    fn roles(&self) -> Roles<'_> {
        Roles { normalizes: Some((&[0.0], &[1.0])), ..Roles::lazy() }
    }
}

/// Turns pixels into floats from 0 to 1, unless [`ToFloat`] has, and gives `(x - mean) / std`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    #[serde(deserialize_with = "one_or_more")]
    mean: Vec<f64>,
    #[serde(deserialize_with = "one_or_more")]
    std: Vec<f64>,
    #[serde(default = "float32")]
    dtype: DType,
    #[serde(skip)]
    floats: OnceLock<Floats>,
}

impl Normalize {
    /// Each has one number for all channels, or one for each.
    pub fn new(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        Self { mean: mean.into(), std: std.into(), dtype: float32(), floats: OnceLock::new() }
    }

    setters! {
        /// `F32`, `F16` or `BF16`.
        dtype: DType,
    }

    fn fits(&self, channels: usize) -> bool {
        [&self.mean, &self.std].iter().all(|given| given.len() == 1 || given.len() == channels)
    }

    fn mismatch(&self, channels: impl std::fmt::Display) -> String {
        let (means, deviations) = (self.mean.len(), self.std.len());
        format!(
            "it has {means} means and {deviations} deviations for an image of {channels} channels"
        )
    }
}

impl Op for Normalize {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = input.as_image().map_err(|error| match input {
            ValueType::Array { dtype, shape } if dtype.is_float() || shape.len() < 2 => {
                error.remedy("For numbers that are not pixels, use standardize().")
            }
            _ => error,
        })?;
        check_float_dtype(self.dtype)?;
        if image.normalized {
            return Err(Error::spec("its input is normalised already").remedy("Normalise once."));
        }
        let most = self.mean.len().max(self.std.len()).max(1);
        if !self.fits(image.channels.unwrap_or(most)) {
            let channels = image.channels.map_or("any number of".to_owned(), |n| n.to_string());
            let remedy = "Give one number, or one for each channel.";
            return Err(Error::spec(self.mismatch(channels)).remedy(remedy));
        }
        check_mean_and_std(&self.mean, &self.std)?;
        Ok(ValueType::Image(ImageType { dtype: self.dtype, normalized: true, raw: false, ..image }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        if !self.fits(image.channels()) {
            return Err(Error::data(self.mismatch(image.channels())));
        }
        let floats = self.floats.get_or_init(|| Floats::new(&self.mean, &self.std, self.dtype));
        Ok(image.with_floats(floats).into())
    }
}

impl BuiltIn for Normalize {
    fn roles(&self) -> Roles<'_> {
        Roles { normalizes: Some((&self.mean, &self.std)), ..Roles::lazy() }
    }
}
