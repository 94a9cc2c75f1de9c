//! The plan of a sampler's or a batcher's key: one number for each record.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::run::At;
use super::{Action, Dependency, Expr, Plan, Spec};
use crate::batching::SampleKey;
use crate::sampling::{KeyKind, UNKNOWN};
use crate::sys::{Budget, Scratch};
use crate::types::{
    Array, Error, Number, Result, Stopwatch, ValueType, catch_panic, hash_text, keyed,
};
use crate::{Dataset, Sample, Value};

pub(crate) struct KeyPlan {
    plan: Plan,
    kind: KeyKind,
    /// The steps that compute the key, in order. The last gives it.
    steps: Vec<usize>,
    /// What it reads that has a stamp only for each record.
    dependencies: Vec<Dependency>,
    /// A hash of the expression.
    pub id: u64,
    /// Of the dataset, and of the fields that have one stamp for all records.
    pub stamp: u64,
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
        // Draws that leave the shape as it is do not matter to a shape.
        let decisive = if kind == KeyKind::Shape {
            plan.shape_chain(last).last().unwrap_or(last)
        } else {
            last
        };
        let random = plan.ancestors(decisive, Action::inputs).into_iter().find_map(|step| {
            match &plan.steps[step].action {
                Action::Draw(_) => Some("random_record".to_owned()),
                Action::Apply { op, .. } => op.is_random().then(|| op.name()),
                _ => None,
            }
        });
        if let Some(op) = random {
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

        let (mut stamp, mut dependencies) = (plan.data.fingerprint(), plan.dependencies(&all));
        dependencies.retain(|dependency| {
            let whole = match &plan.steps[dependency.step].action {
                Action::Read { fields, .. } => fields.iter().try_fold(0, |all, &one| {
                    Some(keyed(all, plan.data.source().field_stamp(one)?))
                }),
                Action::Apply { .. } => None,
                _ => Some(0),
            };
            stamp = keyed(stamp, whole.unwrap_or(0));
            whole.is_none()
        });
        let steps = plan.ancestors(last, Action::computed_inputs);
        let padding = hash_text(&format!("{:?}", plan.columns[0].pads));
        let id = keyed(keyed(hashes[last], padding), kind as u64);
        Ok(Self { plan, kind, steps, dependencies, id, stamp })
    }

    /// Whether [`stamp`](Self::stamp) must be completed with each record's own.
    pub fn has_record_stamps(&self) -> bool {
        !self.dependencies.is_empty()
    }

    /// A number that changes when what the record's key is made from does.
    pub fn record_stamp(
        &self,
        index: u64,
        scratch: &Scratch,
        stopwatch: &Stopwatch,
    ) -> Result<u64> {
        self.with_sample(index, scratch, stopwatch, |values, key, sample| {
            let mut own =
                self.dependencies.iter().map(|each| self.plan.stamp(each, values, key, sample));
            own.try_fold(index, |all, stamp| Ok(keyed(all, stamp?)))
        })
    }

    /// The key of a record, as a [`KeyTable`](crate::sampling::KeyTable) takes it.
    pub fn key(&self, index: u64, scratch: &Scratch, stopwatch: &Stopwatch) -> Result<u64> {
        self.with_sample(index, scratch, stopwatch, |values, key, sample| {
            self.plan.compute_all(&self.steps, values, key, sample)?;
            self.word(values[self.steps[self.steps.len() - 1]], sample)
        })
    }

    fn with_sample<'a>(
        &'a self,
        index: u64,
        scratch: &'a Scratch,
        stopwatch: &'a Stopwatch,
        work: impl FnOnce(&mut [Value<'a>], SampleKey, &mut Sample<'a>) -> Result<u64>,
    ) -> Result<u64> {
        let key = SampleKey { index, rng_key: 0, valid: true };
        let done = catch_panic(|| {
            let mut sample = self.plan.sample(key, scratch, stopwatch);
            work(scratch.filled(self.plan.steps.len(), Value::Bytes(&[]))?, key, &mut sample)
        });
        done.map_err(|error| self.plan.locate(error, At::Column(0), key))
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
        let pads = self.plan.columns[0].pads.as_ref();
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
        KeyKind::Class if !is_number && shape.is_some() => {
            ("one number or text", "Take one with [0].")
        }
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
