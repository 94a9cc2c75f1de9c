//! Merging the schemas of a dataset's files, and choosing where each field is read from.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::element::{Element, Physical};
use super::encoding::{Chunk, Encoding};
use super::options::Options;
use super::partitions::Partitions;
use super::promotion::merge;
use super::schema::{self, Column, Leaf};
use crate::source::Field;
use crate::storage::Location;
use crate::types::{Result, unknown};

/// A column is small if its mean value is no larger than this,
const SMALL_VALUE: u64 = 256;
/// or all of it is no larger than this,
const SMALL_COLUMN: u64 = 64 << 10;
/// or what is read in place is this many times as large.
const SMALL_SHARE: u64 = 16;
/// Where a file's own offsets lead to each row, a column is read there if its mean value is larger.
const TINY_VALUE: u64 = 32;
/// No more than this many warnings are kept of what the files leave unread.
const MAX_WARNINGS: usize = 8;
/// The small columns together may take this much of the index, or twice that share.
const MAX_INDEX_BYTES: u64 = 2 << 30;

/// Where a field's values are read from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Storage {
    /// The index holds them.
    Packed,
    /// The index holds their byte ranges in the file.
    InPlace,
    /// The file's own offsets lead to them.
    Direct,
    /// The shard cache holds them, as this column of each row group.
    Unpacked(u64),
}

impl Storage {
    pub fn is_indexed(self) -> bool {
        matches!(self, Self::Packed | Self::InPlace)
    }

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
    /// Whether what can be read in place is [`Storage::Direct`].
    is_direct: bool,
    fields: Fields,
    numbers: HashMap<String, usize>,
    leaves: HashMap<(usize, Leaf), u64>,
    /// For each field, its bytes so far, and whether all of them can be read in place.
    sizes: Vec<(u64, bool)>,
    /// The names of all stored columns and partitions, whether they are read or not.
    stored: HashSet<String>,
}

impl<'u> SchemaMerger<'u> {
    pub fn new(encoding: &Encoding, options: &'u Options, partitions: &Partitions) -> Self {
        let (fields, numbers, leaves, sizes) = Default::default();
        let stored = partitions.keys.iter().map(|key| key.name.clone()).collect();
        Self {
            options,
            is_direct: encoding.direct.is_some(),
            fields,
            numbers,
            leaves,
            sizes,
            stored,
        }
    }

    /// Adds a file's leaves, and numbers those that are read.
    pub fn add(&mut self, file: &Location, own: Vec<(Column, Leaf)>) -> Result<Vec<Option<u64>>> {
        let (mut numbers, mut own) =
            (vec![None; own.len()], Vec::from_iter(own.into_iter().enumerate()));
        own.retain_mut(|(_, (column, _))| {
            let is_read = self.options.reads(&column.name);
            self.stored.insert(column.name.clone());
            self.options.apply(column);
            is_read
        });
        // Of columns with one name, the first that is in no struct wins.
        let mut winners = HashMap::new();
        for &(at, (ref column, _)) in &own {
            let winner = winners.entry(column.name.clone()).or_insert((column.nested, at));
            *winner = (column.nested, at).min(*winner);
        }
        for (at, (column, leaf)) in own {
            if winners[&column.name].1 == at {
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

    /// Notes the columns of a file that are `unreadable`, and its own `warning`.
    pub fn warn(
        &mut self,
        file: &Location,
        unreadable: Vec<(String, &str)>,
        warning: Option<String>,
    ) {
        let new = unreadable
            .into_iter()
            .filter(|(name, _)| self.stored.insert(name.clone()) && self.options.reads(name));
        let left_out = new.map(|(name, kind)| {
            format!("The column {name:?} of {file} is left out, since it holds {kind}. To read it, store it as a plain type.")
        });
        self.fields.warnings.extend(left_out.chain(warning));
        self.fields.warnings.truncate(MAX_WARNINGS);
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
        *in_place &= leaf.element == Element::Null || (whole && (is_string || self.is_direct));
    }

    /// Chooses each field's storage, from the footers alone.
    pub fn finish(self, records: u64, is_local: bool) -> Result<Fields> {
        let Self { options, is_direct, mut fields, sizes, numbers, stored, .. } = self;
        check_names(options.columns.iter().flatten().chain(options.rename.keys()), stored.iter())?;
        check_names(&options.as_json, numbers.keys().chain(&stored))?;
        let classes = options.classes.iter().flat_map(|classes| classes.keys());
        check_names(classes.chain(options.dtypes.keys()), numbers.keys())?;
        fields.columns.iter_mut().try_for_each(|column| options.retype(column))?;
        if let Some(Column { name, .. }) = fields.columns.iter().find(|c| c.has_unknown_shape) {
            fields.warnings.push(format!(
                "The column {name:?} holds tensors whose shape cannot be read, so each is flat."
            ));
        }
        let small = records.saturating_mul(SMALL_VALUE);
        let can_be_direct: Vec<_> =
            sizes.iter().map(|&(_, whole)| is_direct && is_local && whole).collect();
        let sizes: Vec<_> = (fields.columns.iter().zip(sizes))
            .map(|(column, (bytes, whole))| {
                let is_string = column.shape.is_empty() && column.element.dtype().is_none();
                let dense = records.saturating_mul(column.fixed_bytes().max(1));
                let is_large = match is_direct {
                    true => bytes.max(dense) > records.saturating_mul(TINY_VALUE),
                    false => is_string && bytes > small,
                };
                (bytes.max(dense), is_local && whole && is_large)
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
        let storage = |(&(bytes, in_place), can_be_direct): (&(u64, bool), bool)| match in_place {
            _ if packs && is_small(bytes, in_place) => Storage::Packed,
            _ if can_be_direct => Storage::Direct,
            true => Storage::InPlace,
            false => Storage::Unpacked(slots.next().unwrap_or_default()),
        };
        fields.storages.extend(sizes.iter().zip(can_be_direct).map(storage));
        Ok(fields)
    }
}

/// Fails unless each of the names that are `given` is among `known`, or is a struct of some of them.
fn check_names<'n>(
    given: impl IntoIterator<Item = &'n String>,
    known: impl Iterator<Item = &'n String>,
) -> Result<()> {
    let known: BTreeSet<_> = known.map(String::as_str).collect();
    let stray =
        given.into_iter().find(|given| !known.iter().any(|name| Field::is_within(name, given)));
    stray.map_or(Ok(()), |given| Err(unknown("column", given, known)))
}
