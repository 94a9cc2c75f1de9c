//! The string that configures timm's RandAugment. What timm would pass over in silence is refused.

use super::super::rand_augment::MAX_OPS;
use super::changes::{self, Set};
use crate::types::Rng;

pub(super) const SYNTAX: &str = "Write it like \"rand-m9-mstd0.5-inc1\". After \"rand\" may come \
    m, n, p, mstd, mmax and inc, each with a number, and one of tweights, t3a and t3aw.";

/// The magnitude at which a change has its full strength.
const FULL: f64 = 10.0;
/// An `mstd` above this draws magnitudes uniformly.
const MAX_SIGMA: f64 = 100.0;

#[derive(Clone, Debug)]
pub(super) struct Config {
    pub set: &'static Set,
    /// How many changes are picked.
    pub count: u32,
    /// The chance that a picked change is made.
    pub p: f64,
    magnitude: f64,
    sigma: f64,
    max_magnitude: f64,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::from_parts(text.split('-'))
            .map_err(|cause| format!("in config_str {text:?}, {cause}"))
    }

    fn from_parts<'t>(mut parts: impl Iterator<Item = &'t str>) -> Result<Self, String> {
        if let Some(scheme) = parts.next().filter(|&scheme| scheme != "rand") {
            return Err(format!(
                "{scheme:?} is not \"rand\", and timm's AutoAugment and AugMix are not built in"
            ));
        }
        let (set, magnitude, max_magnitude) = (&changes::PLAIN, FULL, FULL);
        let mut config = Self { set, count: 2, p: 0.5, magnitude, sigma: 0.0, max_magnitude };
        let (mut named_set, mut seen) = (None, Vec::new());
        for part in parts {
            let digit = part.find(|letter: char| letter.is_ascii_digit()).unwrap_or(part.len());
            let (key, value) = part.split_at(if part.starts_with('t') { 1 } else { digit });
            let needs = |what: &str| format!("{key} needs {what}, but the part is {part:?}");
            let whole = || value.parse::<u32>().map_err(|_| needs("a whole number"));
            let number = || value.parse::<f64>().map_err(|_| needs("a number"));
            match (key, value) {
                ("m", _) => config.magnitude = whole()?.into(),
                ("n", _) => config.count = whole()?,
                ("p", _) if number()? > 1.0 => return Err(needs("a number from 0 to 1")),
                ("p", _) => config.p = number()?,
                ("mstd", _) => config.sigma = number()?,
                ("mmax", _) if whole()? == 0 => return Err(needs("a number above 0")),
                ("mmax", _) => config.max_magnitude = whole()?.into(),
                ("inc", _) if whole()? == 0 => {}
                ("inc", _) => config.set = &changes::INCREASING,
                ("t", "weights") => named_set = Some(&changes::WEIGHTED),
                ("t", "3a") => named_set = Some(&changes::THREE_AUGMENT),
                ("t", "3aw") => named_set = Some(&changes::WEIGHTED_THREE_AUGMENT),
                _ => return Err(format!("the part {part:?} is unknown")),
            }
            if seen.contains(&key) {
                return Err(format!("{key} is given twice"));
            }
            seen.push(key);
        }
        config.set = named_set.unwrap_or(config.set);
        let most = if config.set.weighted { config.set.changes.len() as u32 } else { MAX_OPS };
        match config.count <= most {
            true => Ok(config),
            false => Err(format!("n must be at most {most}, not {}", config.count)),
        }
    }

    /// Draws a magnitude, as a share of full strength.
    pub fn level(&self, rng: &mut Rng) -> f64 {
        let magnitude = match self.sigma > MAX_SIGMA {
            true => rng.uniform(0.0, self.magnitude),
            false => self.magnitude + self.sigma * rng.normal(),
        };
        magnitude.clamp(0.0, self.max_magnitude) / FULL
    }
}
