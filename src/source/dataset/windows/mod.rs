//! Windows: a dataset whose records are runs of another's.

mod groups;
mod stack;

use std::path::Path;

use serde::Deserialize;

use super::by_name::ByName;
use super::{Grouping, Opened};
use crate::Value;
use crate::source::hooks::GROUP;
use crate::source::{Dataset, Field, Sharding, Source, SourceHooks};
use crate::storage::{HasLooseFiles, LooseFiles};
use crate::sys::Scratch;
use crate::types::{Error, Number, Result, json, keyed};
use groups::Groups;
use stack::Stacker;

/// The arguments of [`Dataset::windows`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Windows {
    size: u64,
    #[serde(default = "one")]
    stride: u64,
    within: Option<String>,
    #[serde(default)]
    fill_missing: ByName,
}

fn one() -> u64 {
    1
}

impl Windows {
    /// Windows of `size` records, one from each record on.
    pub fn new(size: u64) -> Self {
        Self { size, stride: 1, within: None, fill_missing: ByName::default() }
    }

    /// How many records lie between the starts of two windows.
    pub fn stride(self, stride: u64) -> Self {
        Self { stride, ..self }
    }

    /// Keeps each window within a run of records that agree in this field.
    pub fn within(self, field: impl Into<String>) -> Self {
        Self { within: Some(field.into()), ..self }
    }

    /// The number that stands for a record's missing value of a field.
    pub fn fill_missing(mut self, field: impl Into<String>, value: f64) -> Self {
        self.fill_missing.set(field.into(), Number::Float(value));
        self
    }

    /// How many fit in a run of `records`.
    fn count_in(&self, records: u64) -> u64 {
        records.checked_sub(self.size).map_or(0, |spare| spare / self.stride + 1)
    }
}

impl Dataset {
    /// A dataset whose records are runs of this one's, stacked on a new first axis.
    ///
    /// Text becomes a JSON list, and bytes and images become parts that are named by position.
    ///
    /// ```
    /// use flatbatch::{Array, Columns, Dataset, Scratch, Windows};
    ///
    /// let columns = Columns::new().dense("x", Array::new(&[5], &[0u16, 1, 2, 3, 4])?)?;
    /// let windows = Dataset::from_columns(columns)?.windows(&Windows::new(3).stride(2))?;
    /// let scratch = Scratch::default();
    /// assert_eq!(windows.read(1, "x", &scratch)?.as_array()?.values::<u16>()?, [2, 3, 4]);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn windows(&self, windows: &Windows) -> Result<Self> {
        open(self, windows, None).map_err(|error| error.at("windows"))
    }

    /// The same, from the other keys of a source that has `windows`.
    pub(crate) fn windows_from_json(&self, arguments: serde_json::Value) -> Result<Self> {
        json::typed("argument", &arguments)
            .and_then(|windows| open(self, &windows, Some(arguments)))
            .map_err(|error| error.at("windows"))
    }
}

struct Windowed {
    data: Dataset,
    shards: Grouping,
    windows: Windows,
    groups: Option<Groups>,
    /// One for each field.
    stackers: Vec<Stacker>,
    records: u64,
    fingerprint: u64,
}

fn open(data: &Dataset, windows: &Windows, spec: Option<serde_json::Value>) -> Result<Dataset> {
    let Windows { size, stride, ref within, ref fill_missing } = *windows;
    if size == 0 || stride == 0 {
        return Err(Error::spec("size and stride must be at least 1"));
    }
    data.refuse_mix("windows")?;
    let names: Vec<_> = data.fields().iter().map(|field| field.name.as_str()).collect();
    fill_missing.check_names("field", &names).map_err(|error| error.at("fill_missing"))?;
    let stacker = |field: &Field| Stacker::new(field, size, fill_missing);
    let stackers = data.fields().iter().map(stacker).collect::<Result<Vec<_>>>()?;
    let groups = within.as_ref().map(|name| Groups::open(data, name, windows)).transpose()?;

    let records = groups.as_ref().map_or(windows.count_in(data.len()), Groups::windows);
    let fingerprint = [size, stride, groups.as_ref().map_or(0, Groups::digest)]
        .into_iter()
        .chain(stackers.iter().map(Stacker::digest))
        .fold(data.fingerprint(), keyed);
    let warnings = [
        groups.as_ref().and_then(|groups| groups.warning(windows)),
        (data.len() < size && groups.is_none()).then(|| {
            format!("windows: there are none, since {} records are fewer than {size}.", data.len())
        }),
        (size > 1 && groups.is_none() && data.selection.is_random_split()).then(|| {
            "windows: the dataset is a random split, so a window skips the records of the other \
             part. To hold out the end, use select() with a range."
                .to_owned()
        }),
    ];
    let source = Windowed {
        data: data.clone(),
        shards: Grouping::new(data.clone()),
        windows: windows.clone(),
        groups,
        stackers,
        records,
        fingerprint,
    };
    Opened::made_from(source, ("windows", data), spec, warnings.into_iter().flatten())
        .into_dataset()
}

impl Windowed {
    /// The index at which a window begins.
    #[inline]
    fn first_index(&self, window: u64) -> u64 {
        let (start, within) = self.groups.as_ref().map_or((0, window), |all| all.find(window));
        start + within * self.windows.stride
    }

    fn first_record(&self, window: u64) -> u64 {
        self.data.record(self.first_index(window))
    }

    fn inner_shards(&self) -> &dyn Sharding {
        self.shards.sharding().expect("windows have shards only if their dataset does")
    }
}

impl Source for Windowed {
    fn records(&self) -> u64 {
        self.records
    }

    fn fields(&self) -> Vec<Field> {
        let stacked = |(field, own): (&Field, &Stacker)| Field::new(&field.name, own.value_type());
        self.data.fields().iter().zip(&self.stackers).map(stacked).collect()
    }

    fn read<'a>(&'a self, window: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let first = self.first_index(window);
        self.stackers[field].read(&self.data, first..first + self.windows.size, field, scratch)
    }

    fn describe(&self, window: u64) -> Option<String> {
        let record = self.first_record(window);
        let first = self.data.source().describe(record);
        Some(format!("the window from {}", first.unwrap_or_else(|| format!("record {record}"))))
    }

    fn classes(&self) -> Vec<String> {
        self.data.classes()
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl SourceHooks for Windowed {
    fn field_stamp(&self, field: usize) -> Option<u64> {
        self.data.source().field_stamp(field)
    }

    fn prefetch(&self, windows: &[u64], _: u64, field: usize) {
        // Finding a window's group twice would cost more than it saves.
        if self.groups.is_none() {
            let firsts = &mut [0; GROUP][..windows.len()];
            firsts
                .iter_mut()
                .zip(windows)
                .for_each(|(first, &own)| *first = self.first_record(own));
            self.data.source().prefetch(firsts, self.windows.size, field);
        }
    }

    fn is_nested(&self, field: usize) -> bool {
        self.data.source().is_nested(field)
    }

    fn window_sizes(&self, field: usize) -> Vec<usize> {
        [self.data.source().window_sizes(field), vec![self.windows.size as usize]].concat()
    }

    fn root_of(&self, window: u64) -> Option<&Path> {
        self.data.source().root_of(self.first_record(window))
    }

    fn loose_files_of(&self, window: u64) -> Option<&LooseFiles> {
        Some(self.data.loose_files(self.first_record(window)))
    }

    fn is_user_code(&self, window: u64) -> bool {
        let first = self.first_index(window);
        let is_code = |index| self.data.source().is_user_code(self.data.record(index));
        is_code(first) || is_code(first + self.windows.size - 1)
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        self.shards.sharding().filter(|_| self.data.selection.is_ascending()).map(|_| self as _)
    }
}

/// A window belongs to the shard of its first record. One that runs into the next fetches that.
impl Sharding for Windowed {
    fn count(&self) -> u64 {
        self.inner_shards().count()
    }

    fn start(&self, shard: u64) -> u64 {
        if shard == self.count() {
            return self.records;
        }
        let (index, stride) = (self.shards.range_of(shard).start, self.windows.stride);
        match &self.groups {
            Some(groups) => groups.windows_before(index, stride),
            None => index.div_ceil(stride).min(self.records),
        }
    }

    fn is_streamed(&self) -> bool {
        self.inner_shards().is_streamed()
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        self.inner_shards().cached_bytes(shard)
    }

    fn is_remote(&self, shard: u64) -> bool {
        self.inner_shards().is_remote(shard)
    }

    fn cache_limit(&self) -> u64 {
        self.inner_shards().cache_limit()
    }

    fn fetch(&self, shard: u64, pin: bool) -> Result<()> {
        self.inner_shards().fetch(shard, pin)
    }

    fn release(&self, shard: u64) {
        self.inner_shards().release(shard);
    }
}
