//! Concatenated datasets.
//!
//! A join does not visit the parts of its parts, so building a dataset up in a loop is cheap. All
//! levels are flattened into one list when a record is first read.

mod classes;
mod fields;
mod flat;
mod gather;
mod leaves;
mod mix;
mod shards;
mod spec;

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::Opened;
use crate::Value;
use crate::source::hooks::locate;
use crate::source::{Dataset, Field, Gathered, Sharding, Source, SourceHooks};
use crate::storage::{Cache, FileName};
use crate::storage::{HasLooseFiles, LooseFiles};
use crate::sys::Scratch;
use crate::types::{Array, Error, Result, ValueType, keyed};
use classes::Classes;
use leaves::{Leaf, Leaves};
use mix::Mix;
pub(crate) use mix::{MixPart, Mixture};
pub(crate) use spec::from_json;

pub(crate) struct Concat {
    parts: Vec<Dataset>,
    records: u64,
    fields: Vec<Field>,
    /// For each field, whether the dots in its name stand for nesting.
    nested: Vec<bool>,
    /// For each field, the message for a record whose part lacks that field.
    missing_reasons: Vec<String>,
    classes: Classes,
    /// With `is_streamed`, this spares an outer join from flattening this one.
    shard_count: u64,
    is_streamed: bool,
    fingerprint: u64,
    /// How deeply joins are nested in it, counting its own.
    depth: usize,
    leaves: OnceLock<Leaves>,
    /// `Some` if it is the result of `mix`.
    mix: Option<Mix>,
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
        if let Some(part) = parts.iter().position(Self::is_mix) {
            return Err(Error::spec(format!(
                "concat: dataset {part} is a mix, whose weights would be lost"
            ))
            .remedy("Join them with mix(), which takes a mix as a part."));
        }
        Self::join(parts, None)
    }

    fn join(parts: Vec<Self>, mix: Option<Mix>) -> Result<Self> {
        let cache = parts.iter().find_map(Self::cache).cloned();
        let records = running_totals(parts.iter().map(Self::len))?[parts.len()];
        let fields = fields::join(&parts)?;
        let is_nested = |field: &Field| {
            let nests = |part: &Self| {
                field_number(part, field).is_some_and(|own| part.source().is_nested(own))
            };
            parts.iter().any(nests)
        };
        let missing_reason = |field: &Field| format!("its dataset has no field {:?}", field.name);
        let classes = Classes::join(&parts, &fields)?;
        let hidden = mix.as_ref().and_then(|_| mix::warning(&fields));
        let warnings =
            [classes.warning(), shards::warning(&parts), hidden].into_iter().flatten().collect();
        let inner_depth = parts.iter().filter_map(Self::joined).map(|inner| inner.depth).max();
        let concat = Arc::new(Concat {
            records,
            nested: fields.iter().map(is_nested).collect(),
            missing_reasons: fields.iter().map(missing_reason).collect(),
            shard_count: running_totals(parts.iter().map(shards::shard_count))?[parts.len()],
            is_streamed: parts.iter().filter_map(shards::shards_of).any(Sharding::is_streamed),
            fingerprint: parts.iter().map(Self::fingerprint).fold(0, keyed),
            depth: inner_depth.unwrap_or(0) + 1,
            leaves: OnceLock::new(),
            mix,
            parts,
            fields,
            classes,
        });
        // Checkpoints go to the cache folder of the first part that has files.
        let cache_key = cache.is_some().then_some(concat.fingerprint);
        let (cache, joined) =
            (cache.unwrap_or_else(|| Cache::new(None)), Some(Arc::clone(&concat)));
        Opened { cache, cache_key, joined, warnings, ..Opened::new(Joined(concat)) }.into_dataset()
    }
}

/// The number of a joint field among a part's own.
fn field_number(part: &Dataset, field: &Field) -> Option<usize> {
    part.fields().iter().position(|own| own.name == field.name)
}

/// 0, and then the sum after each of `sizes`.
fn running_totals(sizes: impl Iterator<Item = u64>) -> Result<Vec<u64>> {
    let too_many = || Error::spec("there are more records than int64 can number");
    let mut totals = vec![0u64];
    for size in sizes {
        totals.push(totals[totals.len() - 1].checked_add(size).ok_or_else(too_many)?);
    }
    Ok(totals)
}

impl Concat {
    fn leaves(&self) -> &Leaves {
        self.leaves.get_or_init(|| Leaves::of(self))
    }

    /// Whether every part has a field just as the join does, and its source `can` read it in some
    /// way. That is given the field's number in the part.
    fn all_parts_can(&self, field: usize, can: impl Fn(&dyn SourceHooks, usize) -> bool) -> bool {
        let joint = &self.fields[field];
        self.leaves().list.iter().all(|leaf| {
            leaf.fields[field].is_some_and(|own| {
                leaf.data.fields()[own] == *joint
                    && !leaf.labels.changes(&joint.name)
                    && can(leaf.data.source(), own)
            })
        })
    }
}

/// Drops the levels one after another, since a long loop of joins would overflow the stack.
impl Drop for Concat {
    fn drop(&mut self) {
        thread_local! {
            static PENDING: RefCell<Option<Vec<Dataset>>> = const { RefCell::new(None) };
        }
        self.leaves.take();
        let drain = |pending: &RefCell<Option<Vec<Dataset>>>| {
            let is_outermost = pending.borrow().is_none();
            pending.borrow_mut().get_or_insert_default().append(&mut self.parts);
            if is_outermost {
                std::iter::from_fn(|| pending.borrow_mut().as_mut()?.pop()).for_each(drop);
                pending.take();
            }
        };
        PENDING.try_with(drain).ok();
    }
}

struct Joined(Arc<Concat>);

impl Joined {
    /// The dataset that has a record, and the record's number in that one's source.
    fn find(&self, record: u64) -> (&Leaf, u64) {
        let Leaves { list, starts, .. } = self.0.leaves();
        let (leaf, index) = locate(starts, record);
        (&list[leaf], list[leaf].data.record(index))
    }

    /// The number of a field in a leaf, unless the join lacks it there or changes its values.
    fn unchanged(&self, leaf: &Leaf, field: usize) -> Option<usize> {
        leaf.fields[field].filter(|_| !leaf.labels.changes(&self.0.fields[field].name))
    }

    fn widened<'a>(&self, own: Array<'a>, field: usize, scratch: &'a Scratch) -> Result<Array<'a>> {
        match self.0.fields[field].value_type {
            ValueType::Array { dtype, .. } => own.cast(dtype, scratch),
            _ => Ok(own),
        }
    }
}

impl Source for Joined {
    fn records(&self) -> u64 {
        self.0.records
    }

    fn fields(&self) -> Vec<Field> {
        self.0.fields.clone()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let (leaf, record) = self.find(record);
        let Some(own) = leaf.fields[field] else {
            return Ok(Value::Missing(&self.0.missing_reasons[field]));
        };
        let Field { name, value_type } = &self.0.fields[field];
        match (leaf.data.source().read(record, own, scratch)?, value_type) {
            (Value::Array(array), &ValueType::Array { dtype, .. }) => {
                let array = leaf.labels.apply(array, name, scratch)?;
                Ok(array.cast(dtype, scratch)?.into())
            }
            (value, _) => Ok(value),
        }
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (leaf, record) = self.find(record);
        let name = leaf.data.source().describe(record);
        Some(name.unwrap_or_else(|| format!("record {record} of dataset {}", leaf.part)))
    }

    fn classes(&self) -> Vec<String> {
        self.0.classes.names.to_vec()
    }

    fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }
}

impl SourceHooks for Joined {
    fn field_stamp(&self, field: usize) -> Option<u64> {
        let own = |leaf: &Leaf| {
            let stamp =
                leaf.fields[field].map_or(Some(0), |own| leaf.data.source().field_stamp(own));
            // A part's own key covers the options that it was opened with.
            Some(leaf.data.cache_entry(stamp?).1)
        };
        self.0.leaves().list.iter().try_fold(0, |all, leaf| Some(keyed(all, own(leaf)?)))
    }

    fn read_run<'a>(
        &'a self,
        records: Range<u64>,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<Result<&'a [u8]>> {
        let Leaves { list, starts, .. } = self.0.leaves();
        let (number, first) = locate(starts, records.start);
        let (leaf, end) = (&list[number], records.end.min(starts[number + 1]) - starts[number]);
        let own = self.unchanged(leaf, field)?;
        let ValueType::Array { dtype, .. } = leaf.data.fields()[own].value_type else {
            return None;
        };
        Some(leaf.data.read_run(first..end, own, scratch)?.and_then(|bytes| {
            let shape = scratch.copy(&[bytes.len() / dtype.size()])?;
            Ok(self.widened(Array::from_bytes(dtype, shape, bytes)?, field, scratch)?.bytes())
        }))
    }

    fn length_of(&self, record: u64, field: usize) -> Option<usize> {
        let (leaf, record) = self.find(record);
        leaf.data.source().length_of(record, leaf.fields[field]?)
    }

    fn read_slice<'a>(
        &'a self,
        record: u64,
        field: usize,
        range: Range<usize>,
        scratch: &'a Scratch,
    ) -> Option<Result<Array<'a>>> {
        let (leaf, record) = self.find(record);
        let own =
            leaf.data.source().read_slice(record, self.unchanged(leaf, field)?, range, scratch);
        Some(own?.and_then(|array| self.widened(array, field, scratch)))
    }

    fn misfit<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Option<Value<'a>> {
        let (leaf, record) = self.find(record);
        leaf.data.source().misfit(record, leaf.fields[field]?, scratch)
    }

    fn can_gather(&self, field: usize) -> bool {
        self.0.all_parts_can(field, |source, own| source.can_gather(own))
    }

    fn gather<'a>(
        &'a self,
        records: &[u64],
        fields: &mut [Gathered<'a>],
        scratch: &'a Scratch,
    ) -> Result<()> {
        self.gather_by_part(records, fields, scratch)
    }

    fn is_nested(&self, field: usize) -> bool {
        self.0.nested[field]
    }

    /// Those of the first part that has any. An op that relies on them refuses other values.
    fn window_sizes(&self, field: usize) -> Vec<usize> {
        let own = |leaf: &Leaf| Some(leaf.data.source().window_sizes(leaf.fields[field]?));
        let mut all = self.0.leaves().list.iter().filter_map(own);
        all.find(|sizes| !sizes.is_empty()).unwrap_or_default()
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        let (leaf, record) = self.find(record);
        leaf.data.source().root_of(record)
    }

    fn loose_files_of(&self, record: u64) -> Option<&LooseFiles> {
        let (leaf, record) = self.find(record);
        Some(leaf.data.loose_files(record))
    }

    fn is_user_code(&self, record: u64) -> bool {
        let (leaf, record) = self.find(record);
        leaf.data.source().is_user_code(record)
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(&*self.0)
    }

    fn picture_size(&self, record: u64, field: usize) -> Option<(u32, u32)> {
        let (leaf, record) = self.find(record);
        leaf.data.source().picture_size(record, leaf.fields[field]?)
    }

    fn file_of<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<FileName<'a>> {
        let (leaf, record) = self.find(record);
        leaf.data.source().file_of(record, leaf.fields[field]?, scratch)
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let (leaf, record) = self.find(record);
        leaf.data.source().stamp(record, leaf.fields[field]?, scratch)
    }
}
