//! The plan of a sampler's or a batcher's key: one number for each record.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::pure::PurePlan;
use super::{Action, Expr, Plan, Spec};
use crate::sampling::{KeyKind, UNKNOWN};
use crate::sys::{Budget, Scratch};
use crate::types::{Array, Error, Number, Result, Stopwatch, ValueType, hash_text, keyed};
use crate::{Dataset, Sample, Value};

pub(crate) struct KeyPlan {
    pub pure: PurePlan,
    kind: KeyKind,
    /// A hash of the expression.
    pub id: u64,
}

impl KeyPlan {
    /// `name` is what messages call the key.
    pub fn new(
        data: Dataset,
        (name, expr): (&str, &Expr),
        kind: KeyKind,
        budget: &Arc<Budget>,
    ) -> Result<Self> {
        let plan = Plan::new(
            &Spec { columns: vec![(name.into(), expr.clone())], ..Spec::new(data) },
            budget,
        )?;
        let (&[last], None) = (&plan.columns[0].steps[..], plan.columns[0].options.views) else {
            return Err(Error::spec(format!(
                "its {name} must be one value for each record, without views"
            )));
        };
        check_type(&plan.steps[last].value_type, kind, name)?;
        if kind == KeyKind::Length {
            plan.check_time_is_last(last, name)?;
        }
        // Draws that leave the shape as it is do not matter to a shape.
        let decisive = if kind == KeyKind::Shape {
            plan.shape_chain(last).last().unwrap_or(last)
        } else {
            last
        };
        if let Some(op) = plan.random_op_before(decisive) {
            return Err(Error::spec(format!("its {name} draws random numbers, in {op}")).remedy(
                "It is computed once for all epochs. Give the expression from before that op.",
            ));
        }
        let all = plan.ancestors(last, Action::inputs);
        let hashes = plan.hashes(&all, &|op| {
            op.cache_key().ok_or_else(|| {
                Error::spec(format!(
                    "its {name} runs {}, which may give another value each time",
                    op.name()
                ))
                .remedy("Compute it once, as with data.column(), and pass that array. Or promise that a map() is pure, with key=\"v1\".")
            })
        })?;

        let padding = hash_text(&format!("{:?}", plan.columns[0].pads));
        let id = keyed(keyed(hashes[last], padding), kind as u64);
        Ok(Self { pure: PurePlan::new(plan), kind, id })
    }

    /// The key of a record, as a [`KeyTable`](crate::sampling::KeyTable) takes it.
    pub fn key(&self, index: u64, scratch: &Scratch, stopwatch: &Stopwatch) -> Result<u64> {
        let last = self.pure.plan.columns[0].steps[0];
        self.pure
            .compute(index, scratch, stopwatch, |values, sample| self.word(values[last], sample))
    }

    fn word(&self, value: Value<'_>, sample: &Sample<'_>) -> Result<u64> {
        let (image_shape, clip_shape);
        let shape = match value {
            Value::Missing(why) => {
                return Err(Error::data(why)
                    .remedy("Give a value with fill_missing(), or pass on_error=\"skip\"."));
            }
            Value::Array(array)
                if self.kind == KeyKind::Weight
                    || self.kind == KeyKind::Class
                    || array.shape().is_empty() =>
            {
                return number_word(array, self.kind);
            }
            Value::Text(text) if self.kind == KeyKind::Length => {
                return Ok((text.chars().count() as f64).to_bits());
            }
            Value::Bytes(bytes) if self.kind == KeyKind::Length => {
                return Ok((bytes.len() as f64).to_bits());
            }
            Value::Array(array) => array.shape(),
            Value::Image(image) => {
                image_shape = image.shape();
                &image_shape
            }
            Value::Clip(clip) => {
                clip_shape = [clip.channels(), clip.length()];
                &clip_shape
            }
            _ => return Ok(xxh3_64(value.as_bytes()?) >> 1),
        };
        let pads = self.pure.plan.columns[0].pads.as_ref();
        let shape = pads.map_or(Ok(shape), |pads| pads.shape_for(shape, sample))?;
        Ok(match self.kind {
            KeyKind::Shape => shape.iter().fold(0, |all, &extent| keyed(all, extent as u64)) >> 1,
            _ => (shape[shape.len() - 1] as f64).to_bits(),
        })
    }
}

fn check_type(given: &ValueType, kind: KeyKind, name: &str) -> Result<()> {
    let shape = given.tensor().map(|(_, shape)| shape);
    let is_number =
        shape.as_ref().is_some_and(|shape| shape.iter().all(|&extent| extent == Some(1)));
    let (wanted, remedy) = match kind {
        KeyKind::Weight if !is_number => {
            ("one number", "Take one with [0], or turn text into one with lookup() or cast().")
        }
        KeyKind::Class if !is_number && shape.is_some() => (
            "one number or text",
            "Take one with [0]. If a record has several labels, give it a weight, for a \
                 WeightedSampler.",
        ),
        KeyKind::Shape if shape.as_ref().is_none_or(Vec::is_empty) => (
            "an array or an image",
            "Give the expression whose shape varies, such as a decoded image.",
        ),
        _ => return Ok(()),
    };
    Err(Error::spec(format!("its {name} is {given}, not {wanted}")).remedy(remedy))
}

/// The key that an array's one number is.
fn number_word(array: Array<'_>, kind: KeyKind) -> Result<u64> {
    let number = Number::all_of(array).next().expect("the type has one number");
    let value = number.to_f64();
    let (cause, remedy) = match (kind, number) {
        // This keeps the order of negative classes too.
        (KeyKind::Class, Number::Whole(whole)) => {
            return Ok((whole as u64 ^ 1 << 63).min(UNKNOWN - 1));
        }
        (KeyKind::Class, _) if value.fract() == 0.0 => {
            return Ok((value as i64 as u64 ^ 1 << 63).min(UNKNOWN - 1));
        }
        (KeyKind::Class, _) => {
            ("class", "A class is a whole number or text. Divide other numbers into bins first.")
        }
        _ if value.is_finite() && value >= 0.0 => return Ok(value.abs().to_bits()),
        (KeyKind::Weight, _) => ("weight", "A weight is a finite number that is not negative."),
        _ => ("length", "A length is a finite number that is not negative."),
    };
    Err(Error::spec(format!("its {cause} is {number}")).remedy(remedy))
}
