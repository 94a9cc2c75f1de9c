//! Merging the schemas of a dataset's files, and choosing where each field is read from.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::element::{Element, Physical};
use super::footer::Chunk;
use super::partitions::Partitions;
use super::promotion::merge;
use super::schema::{self, Column, Leaf};
use crate::storage::Location;
use crate::types::{Result, unknown};

/// A column is small if its mean value is no larger than this,
const SMALL_VALUE: u64 = 256;
/// or all of it is no larger than this,
const SMALL_COLUMN: u64 = 64 << 10;
/// or what is read in place is this many times as large.
const SMALL_SHARE: u64 = 16;
/// The small columns together may take this much of the index, or twice that share.
const MAX_INDEX_BYTES: u64 = 2 << 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    columns: Option<Vec<String>>,
    #[serde(default)]
    as_json: Vec<String>,
}

impl Options {
    /// Whether the column of this name is read.
    pub fn reads(&self, name: &str) -> bool {
        self.columns.as_ref().is_none_or(|names| names.iter().any(|given| is_within(name, given)))
    }
}

/// Where a field's values are read from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Storage {
    /// The index holds them.
    Packed,
    /// The index holds their byte ranges in the file.
    InPlace,
    /// The shard cache holds them, as this column of each row group.
    Unpacked(u64),
}

impl Storage {
    pub fn is_unpacked(self) -> bool {
        matches!(self, Self::Unpacked(_))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Fields {
    pub columns: Vec<Column>,
    #[serde(rename = "homes")]
    pub storages: Vec<Storage>,
    /// Each way in which some file stores a field, with the field's number.
    pub leaves: Vec<(usize, Leaf)>,
    pub warnings: Vec<String>,
}

/// Joins the files' columns by name.
pub(super) struct SchemaMerger<'u> {
    options: &'u Options,
    fields: Fields,
    numbers: HashMap<String, usize>,
    leaves: HashMap<(usize, Leaf), u64>,
    /// For each field, its bytes so far, and whether all of them can be read in place.
    sizes: Vec<(u64, bool)>,
    /// Names that the options may use, though they are not stored fields that are read.
    left_out: HashSet<String>,
}

/// Whether `name` is the field `given`, or a part of it.
pub(super) fn is_within(name: &str, given: &str) -> bool {
    name.strip_prefix(given).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl<'u> SchemaMerger<'u> {
    pub fn new(options: &'u Options, partitions: &Partitions) -> Self {
        let (fields, numbers, leaves, sizes) = Default::default();
        let left_out = partitions.keys.iter().map(|key| key.name.clone()).collect();
        Self { options, fields, numbers, leaves, sizes, left_out }
    }

    /// Adds a file's leaves, and numbers those that are read.
    pub fn add(&mut self, file: &Location, own: Vec<(Column, Leaf)>) -> Result<Vec<Option<u64>>> {
        // Of columns with one name, the first that is in no struct wins.
        let mut winners = HashMap::new();
        for (at, (column, _)) in own.iter().enumerate() {
            let winner = winners.entry(column.name.clone()).or_insert((column.nested, at));
            *winner = (column.nested, at).min(*winner);
        }
        let mut numbers = vec![None; own.len()];
        for (at, (mut column, leaf)) in own.into_iter().enumerate() {
            if !self.options.reads(&column.name) {
                self.left_out.insert(column.name);
            } else if winners[&column.name].1 == at {
                column.as_json = self.options.as_json.iter().any(|n| is_within(&column.name, n));
                let field = self.field(column).map_err(|error| error.at(file))?;
                let Self { leaves, fields, .. } = self;
                numbers[at] = Some(*leaves.entry((field, leaf)).or_insert_with_key(|leaf| {
                    fields.leaves.push(leaf.clone());
                    fields.leaves.len() as u64 - 1
                }));
            } else if self.fields.warnings.is_empty() {
                let name = column.name;
                let warning =
                    format!("{file} has several columns called {name:?}, and only one is read.");
                self.fields.warnings.push(warning);
            }
        }
        Ok(numbers)
    }

    fn field(&mut self, column: Column) -> Result<usize> {
        let columns = &mut self.fields.columns;
        if let Some(&field) = self.numbers.get(&column.name) {
            return merge(&mut columns[field], column).map(|()| field);
        }
        self.numbers.insert(column.name.clone(), columns.len());
        self.sizes.push((0, true));
        columns.push(column);
        schema::check_count(columns.len()).map(|()| columns.len() - 1)
    }

    /// Counts a chunk, and improves the estimate of its size. `whole` says whether its values can
    /// be read in place.
    pub fn count(&mut self, chunk: &mut Chunk, whole: bool) {
        let (field, leaf) = &self.fields.leaves[chunk.leaf as usize];
        let size = match leaf.physical {
            Physical::Fixed(width) => width as u64,
            _ => leaf.element.dtype().map_or(0, |dtype| dtype.size() as u64),
        };
        chunk.bytes = chunk.bytes.max(chunk.values.saturating_mul(size));
        let (bytes, in_place) = &mut self.sizes[*field];
        let is_string = leaf.physical == Physical::Binary && leaf.element.dtype().is_none();
        *bytes = bytes.saturating_add(chunk.bytes);
        *in_place &= leaf.element == Element::Null || (whole && is_string);
    }

    /// Chooses each field's storage, from the footers alone.
    pub fn finish(self, records: u64, is_local: bool) -> Result<Fields> {
        let Self { options, mut fields, sizes, numbers, left_out, .. } = self;
        let mut names: Vec<_> = numbers.keys().chain(&left_out).map(String::as_str).collect();
        names.sort_unstable();
        for given in options.columns.iter().flatten().chain(&options.as_json) {
            if !names.iter().any(|name| is_within(name, given)) {
                return Err(unknown("column", given, names));
            }
        }
        if let Some(Column { name, .. }) = fields.columns.iter().find(|c| c.has_unknown_shape) {
            fields.warnings.push(format!(
                "The column {name:?} holds tensors whose shape cannot be read, so each is flat."
            ));
        }
        let small = records.saturating_mul(SMALL_VALUE);
        let sizes: Vec<_> = (fields.columns.iter().zip(sizes))
            .map(|(column, (bytes, whole))| {
                let is_string = column.shape.is_empty() && column.element.dtype().is_none();
                let dense = records.saturating_mul(column.fixed_bytes().max(1));
                (bytes.max(dense), is_local && whole && is_string && bytes > small)
            })
            .collect();
        let total = |wanted: &dyn Fn(u64, bool) -> bool| {
            let sizes = sizes.iter().filter(|&&(bytes, in_place)| wanted(bytes, in_place));
            sizes.fold(0u64, |total, &(bytes, _)| total.saturating_add(bytes))
        };
        let share = total(&|_, in_place| in_place) / SMALL_SHARE;
        let is_small =
            |bytes, in_place: bool| !in_place && bytes <= small.max(SMALL_COLUMN).max(share);
        let packs = is_local && total(&is_small) <= MAX_INDEX_BYTES.max(2 * share);
        let mut slots = 0..;
        fields.storages.extend(sizes.iter().map(|&(bytes, in_place)| match in_place {
            true => Storage::InPlace,
            false if packs && is_small(bytes, false) => Storage::Packed,
            false => Storage::Unpacked(slots.next().unwrap_or_default()),
        }));
        Ok(fields)
    }
}
