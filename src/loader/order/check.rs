//! Orders that cannot work, or would ignore an option, refused with the reason.

use crate::batching::Ranks;
use crate::plan::{BatcherKind, KeySource, SamplerKind, Spec};
use crate::sampling::KeyTable;
use crate::types::{Error, Number, Result};
use crate::{Scratch, Value};

/// Windows are numbered in 32 bits.
const MAX_SORTED_BATCH: usize = 1 << 30;

/// Names the spec's sampler in an error.
pub(super) fn in_sampler(error: Error, spec: &Spec) -> Error {
    let name = match spec.sampler_kind() {
        Some(SamplerKind::Weighted(_)) => "WeightedSampler",
        Some(SamplerKind::Balanced { .. }) => "BalancedSampler",
        Some(SamplerKind::Group { .. }) => "GroupSampler",
        Some(SamplerKind::Repeat(_)) => "RepeatSampler",
        Some(SamplerKind::Listed) => "sampler",
        _ if spec.is_listed() => "batcher",
        _ => return error,
    };
    error.at(name)
}

/// Names the spec's batcher in an error.
pub(super) fn in_batcher(error: Error, spec: &Spec) -> Error {
    error.at(match spec.batcher_kind() {
        Some(BatcherKind::Length { .. }) => "LengthBatcher",
        Some(BatcherKind::Shape(_)) => "ShapeBatcher",
        _ => "batcher",
    })
}

fn refuse(cause: impl std::fmt::Display, remedy: &str) -> Result<()> {
    Err(Error::spec(cause).remedy(remedy))
}

/// All that can be checked before any key is computed.
pub(super) fn check(spec: &Spec, ranks: Ranks) -> Result<()> {
    if (spec.settings.batch_size as u64).checked_mul(ranks.world_size).is_none() {
        return Err(Error::spec("batch_size times world_size is too large"));
    }
    if spec.data.is_empty() && (spec.settings.epoch_size.is_some() || spec.draws_singly()) {
        return Err(Error::spec("the dataset is empty, so there is nothing to draw"));
    }
    sampler(spec).and_then(|()| single_draws(spec)).map_err(|error| in_sampler(error, spec))?;
    batcher(spec, ranks).map_err(|error| in_batcher(error, spec))
}

fn sampler(spec: &Spec) -> Result<()> {
    let (batch_size, epoch_size) = (spec.settings.batch_size as u64, spec.settings.epoch_size);
    match spec.sampler_kind() {
        _ if spec.is_listed() && (spec.settings.shuffle || epoch_size.is_some()) => refuse(
            "it lists each epoch's records, so shuffle and epoch_size would have no effect",
            "Leave them out.",
        ),
        Some(SamplerKind::Repeat(0)) => Err(Error::spec("n must be at least 1")),
        Some(SamplerKind::Group { k: 0, .. }) => Err(Error::spec("k must be at least 1")),
        Some(SamplerKind::Balanced { power, .. }) if !power.is_finite() => {
            Err(Error::spec(format!("power must be a finite number, not {power}")))
        }
        Some(&SamplerKind::Group { k, .. }) => {
            let sizes = [("batch_size", batch_size), ("epoch_size", epoch_size.unwrap_or(0))];
            match sizes.into_iter().find(|(_, size)| size % k != 0) {
                Some((name, size)) => {
                    refuse(format!("{name} is {size}, not a multiple of k={k}"), "Make it one.")
                }
                None if spec.batcher.is_some() => {
                    refuse("a batcher would break its runs up", "Use one or the other.")
                }
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

fn single_draws(spec: &Spec) -> Result<()> {
    match spec.settings.lanes {
        _ if !spec.draws_singly() => Ok(()),
        _ if spec.data.mixture().is_some_and(|mixture| mixture.has_weights()) => refuse(
            "it draws from all records by itself, so the weights of the mix would have no effect",
            "Leave the weights out, or the sampler.",
        ),
        Some(lanes @ 1..) => refuse(
            format!("it draws single records, so lanes can only be 0, not {lanes}"),
            "Leave lanes out.",
        ),
        None if spec.data.is_streamed() => refuse(
            "it draws single records from shards that must be fetched or unpacked, which would fetch them all the time",
            "Weigh whole datasets with fb.mix, or pass lanes=0 if all the shards fit in the cache.",
        ),
        _ => Ok(()),
    }
}

fn batcher(spec: &Spec, ranks: Ranks) -> Result<()> {
    let settings = &spec.settings;
    match spec.batcher_kind() {
        None => Ok(()),
        Some(BatcherKind::Listed)
            if spec.sampler.is_some() || settings.drop_last || settings.pad_last =>
        {
            refuse(
                "it lists each batch, so a sampler, drop_last and pad_last would have no effect",
                "Leave them out.",
            )
        }
        Some(BatcherKind::Listed) => Ok(()),
        Some(&BatcherKind::Length { max_total: Some(most), .. })
            if !(most > 0.0 && most.is_finite()) =>
        {
            Err(Error::spec(format!("max_total must be a finite number above 0, not {most}")))
        }
        Some(BatcherKind::Length { max_total: Some(_), .. }) if settings.pad_last => {
            refuse("pad_last would fill batches beyond max_total", "Leave one of them out.")
        }
        Some(BatcherKind::Length { max_total: Some(_), .. }) if settings.batch_size == 1 => refuse(
            "batch_size is 1, so max_total would have no effect",
            "Set batch_size to the most rows that a batch may have.",
        ),
        _ if settings.batch_size > MAX_SORTED_BATCH => {
            Err(Error::spec(format!("batch_size must be at most {MAX_SORTED_BATCH}")))
        }
        Some(BatcherKind::Length { max_total: Some(_), .. } | BatcherKind::Shape(_))
            if spec.is_listed() && ranks.world_size > 1 =>
        {
            refuse(
                "each rank has a sampler of its own, so the ranks would get different numbers of batches",
                "Use shuffle=True or one of flatbatch's samplers.",
            )
        }
        _ => Ok(()),
    }
}

/// Checks that there are `least` classes, and that each has `k` records.
pub(super) fn classes(
    spec: &Spec,
    table: &KeyTable,
    key: &KeySource,
    least: u64,
    k: u64,
) -> Result<()> {
    let count = table.classes();
    if (count as u64) < least {
        return refuse(
            format!("a batch needs {least} different classes, but there are {count}"),
            "Lower batch_size, or raise k.",
        );
    }
    let mut small =
        (0..count).map(|class| table.members(class)).filter(|members| (members.len() as u64) < k);
    let Some(members) = small.next() else { return Ok(()) };
    let others = match small.count() {
        0 => String::new(),
        more => format!(", and {more} more classes have too few"),
    };
    let (class, record) =
        (class_name(spec, key, members[0]), spec.data.describe(spec.data.record(members[0])));
    refuse(
        format!(
            "the class{class}, that of {record}, has {} record(s), fewer than k={k}{others}",
            members.len()
        ),
        "Lower k, or leave such classes out with select().",
    )
}

/// A record's class after a space, if the key is a stored field.
fn class_name(spec: &Spec, key: &KeySource, index: u64) -> String {
    let (data, expr) = match key {
        KeySource::Own(expr) => (&spec.data, expr),
        KeySource::Beside(data, expr) => (data, expr),
        KeySource::Numbers(numbers) => return format!(" {}", numbers[index as usize]),
    };
    let (scratch, field) = (Scratch::default(), expr.field_name().unwrap_or_default());
    match data.read(index, field, &scratch) {
        Ok(Value::Text(text)) => format!(" {text:?}"),
        Ok(Value::Array(array)) => Number::all_of(array)
            .take(1)
            .map(|label| {
                let names = if crate::Field::names_labels(field) && label.to_f64() >= 0.0 {
                    data.classes()
                } else {
                    Vec::new()
                };
                names
                    .get(label.to_f64() as usize)
                    .map_or(format!(" {label}"), |name| format!(" {label} ({name:?})"))
            })
            .collect(),
        _ => String::new(),
    }
}
