//! A sampler's or a batcher's key for every record: computed once on all cores, and then mapped.

use std::sync::{Arc, Mutex};

use super::skips::Skips;
use crate::plan::{KeyPlan, KeySource, Pass, Spec};
use crate::sampling::{BadKeys, KeyKind, KeyTable, UNKNOWN};
use crate::sys::{Budget, Scratch};
use crate::types::{Array, Error, ErrorKind, Result, Stopwatch, keyed, lock};
use crate::{Columns, Dataset, OnError};

/// How many bad records' errors are kept.
const BAD_KEPT: usize = 10;
/// Arrays of keys share this many files for each dataset, so that new ones in every epoch do not
/// fill the disk.
const ARRAY_FILES: u64 = 8;

/// The table of a key. `name` is what messages call it.
pub(super) fn key_table(
    spec: &Spec,
    budget: &Arc<Budget>,
    (name, key): (&str, &KeySource),
    kind: KeyKind,
) -> Result<KeyTable> {
    let (data, expr) = match key {
        KeySource::Own(expr) => (spec.data.clone(), expr.clone()),
        KeySource::Beside(data, expr) => (data.clone(), expr.clone()),
        KeySource::Numbers(numbers) => {
            let column = Columns::new().dense(name, Array::new(&[numbers.len()], numbers)?)?;
            (Dataset::from_columns(column)?, name.into())
        }
    };
    let (given, records) = (data.len(), spec.data.len());
    if given != records {
        return Err(Error::spec(format!(
            "there are {given} numbers in its {name}, for {records} records"
        ))
        .remedy("Give one for each record of the dataset, after any select()."));
    }
    let plan = KeyPlan::new(data, (name, &expr), kind, budget)?;
    let pass = Pass::new(records, spec.settings.threads, budget, spec.interpreter.as_ref());
    let stamp = plan.pure.stamp(&pass, "checking keys")?;
    let skips = spec.settings.on_error == OnError::Skip;
    let file =
        if let KeySource::Own(_) = key { plan.id } else { keyed(plan.id, stamp % ARRAY_FILES) };
    let table = KeyTable::open_or_build(spec.data.cache_entry(file), kind, stamp, |store| {
        let bad = Mutex::new(BadKeys::default());
        let key_of = |index, scratch: &Scratch, stopwatch: &Stopwatch| match plan
            .key(index, scratch, stopwatch)
        {
            Err(error) if error.kind() == ErrorKind::Data && skips => {
                let BadKeys { count, first } = &mut *lock(&bad);
                *count += 1;
                first.insert(
                    first.partition_point(|other| other.0 < index),
                    (index, error.cause().into()),
                );
                first.truncate(BAD_KEPT);
                Ok(UNKNOWN)
            }
            key => key,
        };
        pass.words("computing keys", key_of, store)?;
        Ok(std::mem::take(&mut *lock(&bad)))
    })?;
    match table.bad() {
        BadKeys { first, .. } if !skips && !first.is_empty() => {
            Err(Error::data(&first[0].1).remedy("Fix the record, or pass on_error=\"skip\"."))
        }
        BadKeys { count, first } => {
            let last = first.last().map_or("", |(_, cause)| cause);
            Skips::check_rate(*count, records, spec.settings.max_error_rate, last).map(|()| table)
        }
    }
}
