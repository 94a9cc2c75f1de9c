//! A source, and a selection of its records.

mod by_name;
mod columns;
pub(super) mod concat;
mod grouping;
pub(crate) mod pack;
mod selection;
mod split;
mod windows;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use self::columns::Columns;
use self::concat::Concat;
pub(crate) use self::grouping::Grouping;
pub(crate) use self::selection::Selection;
pub use self::windows::Windows;
use super::hooks::DefaultHooks;
use super::{Field, OpenOptions, Source, SourceHooks};
use crate::Value;
use crate::storage::{
    Cache, CheckpointStore, HasLooseFiles, LooseFiles, ValueStore, retry_if_stale,
};
use crate::sys::Scratch;
use crate::types::{Error, Result, catch_panic, hash_text, keyed, unknown};

/// Records to load. It is cheap to clone, and holds no object for each record.
#[derive(Clone)]
pub struct Dataset {
    opened: Arc<Opened>,
    selection: Selection,
}

/// A source, and where it came from.
pub(crate) struct Opened {
    pub source: Box<dyn SourceHooks>,
    pub fields: Vec<Field>,
    pub cache: Cache,
    /// The key of the dataset's files in the cache, unless it is in memory.
    pub cache_key: Option<u64>,
    /// The `source` of a spec that opens it again, unless it is in memory or `joined`.
    pub spec: Option<serde_json::Value>,
    /// The dataset that it is made from, and the key under which `spec` has that one's.
    pub made_from: Option<(&'static str, Dataset)>,
    /// Its parts, if it is the result of `concat` or `mix`.
    pub joined: Option<Arc<Concat>>,
    pub warnings: Vec<String>,
    pub loose_files: LooseFiles,
    /// The name of its format, if it was opened from a path.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub format: Option<&'static str>,
}

impl Opened {
    pub fn new(source: impl SourceHooks) -> Self {
        let (fields, source, cache) = (source.fields(), Box::new(source), Cache::new(None));
        Self {
            source,
            fields,
            cache,
            cache_key: None,
            spec: None,
            made_from: None,
            joined: None,
            warnings: Vec::new(),
            loose_files: LooseFiles::default(),
            format: None,
        }
    }

    /// A source that is made from `data` by `kind`, such as "windows". `arguments` are those of its
    /// spec, if it has one.
    pub fn made_from(
        source: impl SourceHooks,
        (kind, data): (&'static str, &Dataset),
        arguments: Option<serde_json::Value>,
        warnings: impl IntoIterator<Item = String>,
    ) -> Self {
        let (cache, key) = data.cache_entry(source.fingerprint());
        Self {
            cache: cache.clone(),
            cache_key: data.cache().map(|_| key),
            spec: arguments,
            made_from: Some((kind, data.clone())),
            warnings: data.warnings().iter().cloned().chain(warnings).collect(),
            loose_files: data.opened.loose_files.clone(),
            ..Self::new(source)
        }
    }

    pub fn into_dataset(self) -> Result<Dataset> {
        let records = self.source.records();
        if i64::try_from(records).is_err() {
            return Err(Error::spec(format!("{records} records are more than int64 can number")));
        }
        for (number, Field { name, .. }) in self.fields.iter().enumerate() {
            let earlier = self.fields[..number].iter().map(|field| field.name.as_str());
            if earlier.chain([Dataset::INDEX, Dataset::VALID]).any(|taken| taken == name) {
                let cause = format!("there is a field called {name:?} already");
                return Err(Error::spec(cause).remedy("Give this one another name."));
            }
        }
        Ok(Dataset { opened: Arc::new(self), selection: Selection::all(records) })
    }
}

impl HasLooseFiles for Dataset {
    fn loose_files(&self, record: u64) -> &LooseFiles {
        self.source().loose_files_of(record).unwrap_or(&self.opened.loose_files)
    }
}

impl Dataset {
    /// The fields that every dataset has.
    pub(crate) const INDEX: &str = "_index";
    pub(crate) const VALID: &str = "_valid";

    /// Opens a dataset in place, detecting its format. [`OpenOptions`] has more to set.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open(path)
    }

    /// Records that have no field but `_index`.
    pub fn range(records: u64) -> Result<Self> {
        // A mix may have thousands, and `json!` leaves room for more keys.
        let mut spec = serde_json::Map::with_capacity(1);
        spec.insert("range".into(), records.into());
        Opened { spec: Some(spec.into()), ..Opened::new(Numbers(records)) }.into_dataset()
    }

    /// Records that are held in memory.
    pub fn from_columns(columns: Columns) -> Result<Self> {
        Self::with_hooks(columns.finish()?)
    }

    /// The records of your own source.
    pub fn new(source: impl Source) -> Result<Self> {
        Self::with_hooks(DefaultHooks(source))
    }

    /// The records of a built-in source.
    pub(crate) fn with_hooks(source: impl SourceHooks) -> Result<Self> {
        Opened::new(source).into_dataset()
    }

    /// The number of records.
    pub fn len(&self) -> u64 {
        self.selection.len()
    }

    /// Whether there is no record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The stored fields. `_index` and `_valid` exist besides.
    pub fn fields(&self) -> &[Field] {
        &self.opened.fields
    }

    /// The name of each label, if there are any.
    pub fn classes(&self) -> Vec<String> {
        self.opened.source.classes()
    }

    /// What looked unintended when the dataset was opened, such as files that belong to no class.
    pub fn warnings(&self) -> &[String] {
        &self.opened.warnings
    }

    /// The records at these indices, in this order. An index that is given twice yields its record
    /// twice, with different random draws.
    pub fn select(&self, indices: impl IntoIterator<Item = u64>) -> Result<Self> {
        self.narrowed(Selection::Listed(Arc::new(indices.into_iter().collect())))
    }

    /// The records in a range of indices. This takes no memory per record.
    pub fn select_range(&self, indices: Range<u64>) -> Result<Self> {
        let len = indices.end.saturating_sub(indices.start);
        self.narrowed(Selection::Stepped { start: indices.start, step: 1, len })
    }

    /// A stored field of the record at `index`, undecoded. It may be [`Value::Missing`].
    ///
    /// ```
    /// use flatbatch::{Columns, Dataset, Scratch};
    ///
    /// let data = Dataset::from_columns(Columns::new().text("name", ["first", "second"])?)?;
    /// assert_eq!(data.read(1, "name", &Scratch::default())?.as_text()?, "second");
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn read<'a>(&'a self, index: u64, field: &str, scratch: &'a Scratch) -> Result<Value<'a>> {
        if index >= self.len() {
            return Err(selection::out_of_range(index, self.len()));
        }
        let number = self.field_number(field)?;
        let (record, value_type) = (self.record(index), &self.fields()[number].value_type);
        retry_if_stale(|| self.source().read(record, number, scratch))
            .and_then(|value| value.check(value_type).map(|()| value))
            .map_err(|error| error.at(self.describe(record)).at(format_args!("field {field:?}")))
    }

    fn field_number(&self, field: &str) -> Result<usize> {
        let names = || self.fields().iter().map(|field| field.name.as_str());
        names().position(|name| name == field).ok_or_else(|| unknown("field", field, names()))
    }

    /// As [`SourceHooks::read_run`], for a range of indices.
    #[inline]
    fn read_run<'a>(
        &'a self,
        indices: Range<u64>,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<Result<&'a [u8]>> {
        self.source().read_run(self.selection.first_run(indices), field, scratch)
    }

    /// Refuses a mix, whose weights would be lost in what `kind` makes of it.
    pub(crate) fn refuse_mix(&self, kind: &str) -> Result<()> {
        match self.is_mix() {
            true => Err(Error::spec("the dataset is a mix, whose weights would be lost")
                .remedy(format!("Call {kind}() on each part, and mix the results."))),
            false => Ok(()),
        }
    }

    /// A record's location, for an error message.
    pub(crate) fn describe(&self, record: u64) -> String {
        match catch_panic(|| Ok(self.source().describe(record))).ok().flatten() {
            Some(name) => format!("{name} (record {record})"),
            None => format!("record {record}"),
        }
    }

    pub(crate) fn narrowed(&self, indices: Selection) -> Result<Self> {
        Ok(Self { opened: Arc::clone(&self.opened), selection: self.selection.narrowed(indices)? })
    }

    #[inline]
    pub(crate) fn source(&self) -> &dyn SourceHooks {
        &*self.opened.source
    }

    /// The source's record number for `index`.
    #[inline]
    pub(crate) fn record(&self, index: u64) -> u64 {
        self.selection.record(index)
    }

    /// Whether it has all of its source's records, in their order.
    pub(crate) fn is_whole(&self) -> bool {
        self.selection.is_all(self.source().records())
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        keyed(self.source_fingerprint(), self.selection.fingerprint())
    }

    /// The `source` of a spec that gives this dataset, unless it is in memory.
    pub(crate) fn to_json(&self) -> Option<serde_json::Value> {
        let mut spec = self.joined().map_or_else(|| self.opened.spec.clone(), Concat::to_json)?;
        if let Some((kind, data)) = &self.opened.made_from {
            spec.as_object_mut()?.shift_insert(0, (*kind).into(), data.to_json()?);
        }
        Some(self.with_selection(spec))
    }

    /// Adds this dataset's selection, if it has one, to the spec of its source.
    fn with_selection(&self, mut spec: serde_json::Value) -> serde_json::Value {
        if !self.is_whole() {
            spec["select"] = self.selection.to_json();
        }
        spec
    }

    fn joined(&self) -> Option<&Concat> {
        self.opened.joined.as_deref()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn format(&self) -> Option<&str> {
        self.opened.format
    }

    /// Its cache folder, unless it is in memory.
    fn cache(&self) -> Option<&Cache> {
        self.opened.cache_key.map(|_| &self.opened.cache)
    }

    /// Where the checkpoints of the JPEGs called `name` go, such as a field's. All selections of a
    /// source share them.
    pub(crate) fn checkpoints(&self, name: &str) -> CheckpointStore {
        let fingerprint = self.source_fingerprint();
        let key = keyed(self.opened.cache_key.unwrap_or(fingerprint), hash_text(name));
        CheckpointStore::new(&self.opened.cache, key, fingerprint, self.source().records())
    }

    /// Where `cache()` stores the results of the ops that `ops_key` identifies. All selections of a
    /// source share them.
    pub(crate) fn values(&self, ops_key: u64) -> ValueStore {
        let fingerprint = self.source_fingerprint();
        let key = keyed(self.opened.cache_key.unwrap_or(fingerprint), ops_key);
        ValueStore::new(&self.opened.cache, key, fingerprint, self.source().records())
    }

    /// The cache folder, and the name in it of something that is made from these very records.
    pub(crate) fn cache_entry(&self, what: u64) -> (&Cache, u64) {
        let source = self.opened.cache_key.unwrap_or_else(|| self.source_fingerprint());
        (&self.opened.cache, keyed(keyed(source, self.selection.fingerprint()), what))
    }

    /// Whether any of its shards may have to be fetched or unpacked.
    pub(crate) fn is_streamed(&self) -> bool {
        self.source().sharding().is_some_and(|shards| shards.is_streamed())
    }

    fn source_fingerprint(&self) -> u64 {
        keyed(self.source().records(), self.source().fingerprint())
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("len", &self.len()).field("fields", &self.fields()).finish()
    }
}

/// Records with nothing in them but their number.
struct Numbers(u64);

impl Source for Numbers {
    fn records(&self) -> u64 {
        self.0
    }

    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }

    fn read<'a>(&'a self, _: u64, _: usize, _: &'a Scratch) -> Result<Value<'a>> {
        unreachable!("a range has no field to ask for")
    }
}

impl SourceHooks for Numbers {}
