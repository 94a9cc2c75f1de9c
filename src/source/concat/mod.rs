//! Datasets laid end to end.

mod classes;
mod fields;
mod shards;

use std::path::Path;

use serde_json::json;

use super::dataset::Opened;
use super::{Dataset, Field, Sharding, Source};
use crate::Value;
use crate::storage::Cache;
use crate::sys::Scratch;
use crate::types::{Error, Result, ValueType, keyed};
use classes::Classes;
use shards::Shards;

struct Concat {
    parts: Vec<Dataset>,
    /// The first record of each part, and then the number of records.
    starts: Vec<u64>,
    fields: Vec<Field>,
    /// For each field, its number in each part that has it.
    numbers: Vec<Vec<Option<usize>>>,
    /// For each field, why a record of any other part has no value.
    absences: Vec<String>,
    classes: Classes,
    shards: Shards,
}

impl Dataset {
    /// The records of each dataset in turn. `_index` numbers them anew, from 0.
    ///
    /// Fields are matched by name, and are [missing](Value::Missing) in a dataset that lacks them.
    /// Numbers are widened where that loses nothing. If the datasets have different classes, `label`
    /// is renumbered to a joint list, with a [warning](Self::warnings).
    ///
    /// ```
    /// use flatbatch::Dataset;
    ///
    /// let both = Dataset::concat([Dataset::range(3)?, Dataset::range(9)?.select([7, 1])?])?;
    /// assert_eq!(both.len(), 5);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        if parts.is_empty() {
            return Err(Error::spec("concat needs at least one dataset"));
        }
        let cache = parts.iter().find_map(Self::cache).cloned();
        let specs: Option<Vec<_>> = parts.iter().map(Self::to_json).collect();
        let spec = specs.map(|specs| json!({ "concat": specs }));

        let starts = running_totals(parts.iter().map(Self::len))?;
        let fields = fields::join(&parts)?;
        let number = |field: &Field, part: &Self| {
            part.fields().iter().position(|own| own.name == field.name)
        };
        let numbers = fields.iter().map(|f| parts.iter().map(|part| number(f, part)).collect());
        let absences = fields.iter().map(|f| format!("its dataset has no field {:?}", f.name));
        let (classes, shards) = (Classes::join(&parts, &fields)?, Shards::new(&parts, &starts)?);
        let warnings = classes.warning().into_iter().chain(shards.warning()).collect();
        let (numbers, absences) = (numbers.collect(), absences.collect());
        let concat = Concat { parts, starts, fields, numbers, absences, classes, shards };
        // Checkpoints go to the cache folder of the first part that has files.
        let home = cache.is_some().then(|| concat.fingerprint());
        let cache = cache.unwrap_or_else(|| Cache::new(None));
        Opened { cache, home, spec, warnings, ..Opened::new(concat) }.into_dataset()
    }
}

/// 0, and then the sum after each of `sizes`.
fn running_totals(sizes: impl Iterator<Item = u64>) -> Result<Vec<u64>> {
    let mut totals = vec![0u64];
    for size in sizes {
        let total = totals[totals.len() - 1].checked_add(size);
        totals.push(
            total.ok_or_else(|| Error::spec("there are more records than int64 can number"))?,
        );
    }
    Ok(totals)
}

/// Which of the spans that begin at `starts` holds `number`, and how far into it.
fn locate(starts: &[u64], number: u64) -> (usize, u64) {
    let span = starts.partition_point(|&start| start <= number) - 1;
    (span, number - starts[span])
}

impl Concat {
    /// The part that has a record, and the record's number in that part's source.
    fn find(&self, record: u64) -> (usize, u64) {
        let (part, place) = locate(&self.starts, record);
        (part, self.parts[part].record(place))
    }
}

impl Source for Concat {
    fn records(&self) -> u64 {
        self.starts[self.parts.len()]
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let (part, record) = self.find(record);
        let Some(own) = self.numbers[field][part] else {
            return Ok(Value::Missing(&self.absences[field]));
        };
        match (
            self.parts[part].source().read(record, own, scratch)?,
            &self.fields[field].value_type,
        ) {
            (Value::Array(array), &ValueType::Array { dtype, .. }) => {
                let array = self.classes.renumber(array, field, part, scratch)?;
                Ok(array.cast(dtype, scratch)?.into())
            }
            (value, _) => Ok(value),
        }
    }

    fn misfit<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Option<Value<'a>> {
        let (part, record) = self.find(record);
        self.parts[part].source().misfit(record, self.numbers[field][part]?, scratch)
    }

    fn is_nested(&self, field: usize) -> bool {
        let mut owners = self.parts.iter().zip(&self.numbers[field]);
        owners.any(|(part, own)| own.is_some_and(|own| part.source().is_nested(own)))
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        let (part, record) = self.find(record);
        self.parts[part].source().root_of(record)
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(&self.shards)
    }

    fn picture_size(&self, record: u64, field: usize) -> Option<(u32, u32)> {
        let (part, record) = self.find(record);
        self.parts[part].source().picture_size(record, self.numbers[field][part]?)
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let (part, record) = self.find(record);
        self.parts[part].source().stamp(record, self.numbers[field][part]?, scratch)
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (part, record) = self.find(record);
        let name = self.parts[part].source().describe(record);
        Some(name.unwrap_or_else(|| format!("record {record} of dataset {part}")))
    }

    fn classes(&self) -> Vec<String> {
        self.classes.names.clone()
    }

    fn fingerprint(&self) -> u64 {
        self.parts.iter().map(Dataset::fingerprint).fold(0, keyed)
    }
}
