//! `timm_rand_augment`: RandAugment as timm has it, with other changes and magnitudes than
//! torchvision's.

mod changes;
mod config;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{Fill, FilterChoice, colour_image};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Error, Result, ValueType};
use crate::{Op, Sample, Value};
use changes::{Picker, Warps};
use config::Config;

/// Makes several random changes, as timm's `rand_augment_transform` does.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TimmRandAugment {
    /// The settings, or what is wrong with their string.
    #[serde(rename = "config_str", deserialize_with = "parsed")]
    config: Result<Config, String>,
    #[serde(deserialize_with = "warp_filter")]
    interpolation: FilterChoice,
    fill: Fill,
}

fn parsed<'de, D: Deserializer<'de>>(from: D) -> Result<Result<Config, String>, D::Error> {
    Ok(Config::parse(&String::deserialize(from)?))
}

/// Its error lists only the filters that a warp takes.
fn warp_filter<'de, D: Deserializer<'de>>(from: D) -> Result<FilterChoice, D::Error> {
    let given = serde_json::Value::deserialize(from)?;
    FilterChoice::deserialize(&given).map_err(|_| {
        let filters = r#""random", "bicubic", "bilinear" or "nearest""#;
        D::Error::custom(format!("expected {filters}, not {given}"))
    })
}

impl TimmRandAugment {
    /// Takes the string of timm's `--aa`, such as `"rand-m9-mstd0.5-inc1"`.
    pub fn new(config_str: &str) -> Self {
        Self {
            config: Config::parse(config_str),
            interpolation: FilterChoice::Random,
            fill: 128.into(),
        }
    }

    setters! {
        /// The filter of the warps. By default, each is bilinear or bicubic at random.
        interpolation: impl Into<FilterChoice>,
        /// The colour of what lay outside the image. 128 by default.
        fill: impl Into<Fill>,
    }

    fn config(&self) -> Result<&Config> {
        self.config.as_ref().map_err(|cause| Error::spec(cause).remedy(config::SYNTAX))
    }
}

/// DeiT's settings.
impl Default for TimmRandAugment {
    fn default() -> Self {
        Self::new("rand-m9-mstd0.5-inc1")
    }
}

impl Op for TimmRandAugment {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        self.interpolation.check_for_warp()?;
        let image = colour_image(input)?;
        self.config()?;
        self.fill.check(image)?;
        Ok(ValueType::Image(image))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (mut image, config) = (value.into_image(sample)?, self.config()?);
        let mut picker = Picker::new(config.set);
        for _ in 0..config.count {
            let rng = sample.rng();
            let change = picker.pick(rng);
            if !rng.chance(config.p) {
                continue;
            }
            let (level, sign) = (config.level(rng), if rng.chance(0.5) { -1.0 } else { 1.0 });
            let (interpolation, fill) = (self.interpolation.draw(rng), self.fill.levels());
            let warps = Warps { size: image.size(), interpolation, fill };
            if let Some(effect) = change.effect(level, sign, config.set.increasing, warps) {
                image = image.with_effect(effect, sample)?;
            }
        }
        Ok(image.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

impl BuiltIn for TimmRandAugment {
    fn roles(&self) -> Roles<'_> {
        let unrepeatable = self.config.as_ref().is_ok_and(|config| config.set.moves_pixels());
        Roles { unrepeatable, ..Roles::lazy() }
    }
}
