//! Where a record batch keeps each leaf: a [`Level`] for each array on the way down to it.

use std::collections::HashMap;
use std::ops::Range;

use arrow_ipc::{CompressionType, MetadataVersion, RecordBatch};
use arrow_schema::{DataType, Field, Schema, UnionMode};

use super::messages::Reader;
use crate::types::{Error, Result};

/// The most levels of one message, with those of its dictionaries.
const MAX_LEVELS: usize = 1 << 20;
/// What a remote buffer is taken to unpack to, since finding out would cost a request.
const ASSUMED_RATIO: u64 = 4;

/// What a [`Level`] holds besides its validity, and what its `width` is. The index stores these.
pub(super) mod kind {
    pub const NULL: u32 = 0;
    pub const BITS: u32 = 1;
    /// Values of `width` bytes.
    pub const FIXED: u32 = 2;
    pub const DECIMAL: u32 = 3;
    /// Offsets of `width` bytes, and the strings' bytes.
    pub const STRINGS: u32 = 4;
    pub const STRUCT: u32 = 5;
    /// Offsets of `width` bytes.
    pub const LISTS: u32 = 6;
    /// Lists of `width` items.
    pub const FIXED_LISTS: u32 = 7;
    /// With the kinds from here on, a row's values can lie anywhere. This has offsets and sizes of
    /// `width` bytes.
    pub const LIST_VIEWS: u32 = 8;
    /// Each later level is a `VIEW_DATA`, which has one buffer.
    pub const VIEWS: u32 = 9;
    pub const VIEW_DATA: u32 = 10;
    /// Keys of `width` bytes. Each batch of their dictionary follows, as a `DICTIONARY` and the
    /// `width` levels of its values.
    pub const KEYS: u32 = 11;
    pub const DICTIONARY: u32 = 12;
}

/// How a level's buffers are compressed.
pub(super) mod codec {
    pub const NONE: u32 = 0;
    pub const LZ4: u32 = 1;
    pub const ZSTD: u32 = 2;
}

/// A buffer's place in the file.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable,
)]
#[repr(C)]
pub(super) struct Span {
    pub start: u64,
    pub len: u64,
}

/// One array. The index stores this struct's bytes.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Level {
    pub kind: u32,
    pub codec: u32,
    pub width: u64,
    pub len: u64,
    /// The first has the bits of validity, and is empty if there is no null.
    pub buffers: [Span; 3],
}

#[derive(Clone, Default)]
pub(super) struct LeafLayout {
    pub levels: Vec<Level>,
    /// How many values it has, and about what its strings and offsets take when decoded.
    pub values: u64,
    pub bytes: u64,
}

impl LeafLayout {
    /// Whether a row can be read by itself.
    pub fn is_addressable(&self) -> bool {
        self.levels.iter().all(|level| level.codec == codec::NONE && level.kind < kind::LIST_VIEWS)
    }
}

struct Dictionary {
    field: Field,
    len: u64,
    /// `None` until its first batch.
    leaves: Option<Vec<LeafLayout>>,
}

/// The dictionaries of one file, as they are so far.
#[derive(Default)]
pub(super) struct Dictionaries(HashMap<i64, Dictionary>);

/// A record batch's header, with its format's version and the range of its body.
pub(super) type Header<'m> = (RecordBatch<'m>, MetadataVersion, Range<u64>);

#[expect(deprecated, reason = "the library has no other way to tell it")]
fn dictionary_id(field: &Field) -> i64 {
    field.dict_id().unwrap_or_default()
}

fn children(data_type: &DataType) -> Vec<&Field> {
    match data_type {
        DataType::Struct(parts) => parts.iter().map(|part| &**part).collect(),
        DataType::Union(parts, _) => parts.iter().map(|(_, part)| &**part).collect(),
        DataType::RunEndEncoded(ends, values) => vec![ends, values],
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => vec![item],
        _ => Vec::new(),
    }
}

fn count_leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::Union(..) | DataType::RunEndEncoded(..) => 0,
        DataType::Dictionary(_, values) => count_leaves(values),
        nested if nested.is_nested() => {
            children(nested).iter().map(|child| count_leaves(child.data_type())).sum()
        }
        _ => 1,
    }
}

impl Dictionaries {
    pub fn of(schema: &Schema) -> Self {
        let (mut all, mut waiting) =
            (Self::default(), Vec::from_iter(schema.fields().iter().map(|field| &**field)));
        while let Some(field) = waiting.pop() {
            let mut data_type = field.data_type();
            if let DataType::Dictionary(_, values) = data_type {
                data_type = values;
                let own = Dictionary {
                    field: Field::new("", data_type.clone(), true),
                    len: 0,
                    leaves: None,
                };
                all.0.insert(dictionary_id(field), own);
            }
            waiting.extend(children(data_type));
        }
        all
    }

    /// Takes a batch that replaces the dictionary `id`, or that extends it if it `is_delta`.
    pub fn update(
        &mut self,
        id: i64,
        is_delta: bool,
        header: Header<'_>,
        reader: &mut Reader<'_>,
    ) -> Result<()> {
        let unknown = || Error::data(format!("the schema has no dictionary {id}"));
        let len = header.0.length() as u64;
        let added = self.leaves([&self.0.get(&id).ok_or_else(unknown)?.field], header, reader)?;
        let dictionary = self.0.get_mut(&id).ok_or_else(unknown)?;
        if !is_delta {
            (dictionary.len, dictionary.leaves) = (0, None);
        }
        dictionary.len = dictionary.len.saturating_add(len);
        let leaves =
            dictionary.leaves.get_or_insert_with(|| vec![LeafLayout::default(); added.len()]);
        for (leaf, LeafLayout { levels, values, bytes }) in leaves.iter_mut().zip(added) {
            leaf.levels.push(Level {
                kind: kind::DICTIONARY,
                width: levels.len() as u64,
                ..Level::default()
            });
            leaf.levels.extend(levels);
            (leaf.values, leaf.bytes) =
                (leaf.values.saturating_add(values), leaf.bytes.saturating_add(bytes));
        }
        check_levels(leaves.iter().map(|leaf| leaf.levels.len()).sum())
    }

    /// The leaves of a batch of `fields`.
    pub fn leaves<'s>(
        &self,
        fields: impl IntoIterator<Item = &'s Field>,
        (batch, version, body): Header<'_>,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<LeafLayout>> {
        let codec = match batch.compression().map(|compression| compression.codec()) {
            None => codec::NONE,
            Some(CompressionType::LZ4_FRAME) => codec::LZ4,
            Some(CompressionType::ZSTD) => codec::ZSTD,
            Some(other) => {
                return Err(Error::data(format!("it has the unknown compression {}", other.0)));
            }
        };
        let (taken, path, leaves, levels) = Default::default();
        let mut walk = Walk {
            dictionaries: self,
            reader,
            batch,
            version,
            body,
            codec,
            taken,
            path,
            leaves,
            levels,
        };
        fields.into_iter().try_for_each(|field| walk.visit(field))?;
        let rows = batch.length() as u64;
        match walk.leaves.iter().find(|leaf| leaf.levels[0].len != rows) {
            Some(leaf) => Err(Error::data(format!(
                "it has {rows} rows, but a column of {}",
                leaf.levels[0].len
            ))),
            None => Ok(walk.leaves),
        }
    }
}

fn check_levels(levels: usize) -> Result<()> {
    if levels > MAX_LEVELS {
        return Err(Error::data(format!("it has over {MAX_LEVELS} arrays and buffers")));
    }
    Ok(())
}

/// Takes a header's nodes and buffers in the order of the schema.
struct Walk<'w, 'f> {
    dictionaries: &'w Dictionaries,
    reader: &'w mut Reader<'f>,
    batch: RecordBatch<'w>,
    version: MetadataVersion,
    body: Range<u64>,
    codec: u32,
    /// How many nodes, buffers and counts of buffers have been taken.
    taken: [usize; 3],
    /// The levels above the current one.
    path: Vec<Level>,
    leaves: Vec<LeafLayout>,
    /// The levels of all those.
    levels: usize,
}

impl Walk<'_, '_> {
    /// The next item of one of the header's three lists.
    fn take<T>(&mut self, list: usize, mut items: Option<impl Iterator<Item = T>>) -> Result<T> {
        self.taken[list] += 1;
        let item = items.as_mut().and_then(|items| items.nth(self.taken[list] - 1));
        item.ok_or_else(|| Error::data("it has fewer arrays or buffers than the schema needs"))
    }

    fn buffer(&mut self) -> Result<Span> {
        let buffer = self.take(1, self.batch.buffers().map(|all| all.iter()))?;
        let (offset, len, size) =
            (buffer.offset() as u64, buffer.length() as u64, self.body.end - self.body.start);
        if len > 0 && offset.checked_add(len).is_none_or(|end| end > size) {
            return Err(Error::data(format!(
                "it claims {len} bytes at byte {offset} of a body of {size}"
            )));
        }
        Ok(if len == 0 { Span::default() } else { Span { start: self.body.start + offset, len } })
    }

    /// About what a buffer unpacks to.
    fn size_of(&mut self, span: Span) -> Result<u64> {
        Ok(match span.len {
            len if self.codec == codec::NONE || len < 8 => len,
            len if !self.reader.is_local => len.saturating_mul(ASSUMED_RATIO),
            len => bytemuck::pod_read_unaligned::<i64>(self.reader.read(span.start, 8)?)
                .try_into()
                .unwrap_or(len),
        })
    }

    fn visit(&mut self, field: &Field) -> Result<()> {
        let (node, data_type) =
            (self.take(0, self.batch.nodes().map(|all| all.iter()))?, field.data_type());
        let Some((kind, width, buffers)) = describe(data_type) else { return self.skip(data_type) };
        let mut level =
            Level { kind, codec: self.codec, width, len: node.length() as u64, ..Level::default() };
        for buffer in &mut level.buffers[..buffers] {
            *buffer = self.buffer()?;
        }
        if node.null_count() == 0 {
            level.buffers[0] = Span::default();
        } else if buffers > 0 && level.buffers[0].len == 0 && node.null_count() > 0 {
            return Err(Error::data("an array has nulls, but does not say where"));
        }
        self.path.push(level);
        match data_type {
            DataType::Dictionary(_, values) => {
                self.add_dictionary(dictionary_id(field), count_leaves(values), level.len)?
            }
            _ if data_type.is_nested() => {
                children(data_type).into_iter().try_for_each(|child| self.visit(child))?
            }
            _ => self.add_values(level)?,
        }
        self.path.pop();
        Ok(())
    }

    /// Passes over a union or a run-end encoded array, whose node has been taken.
    fn skip(&mut self, data_type: &DataType) -> Result<()> {
        if let DataType::Union(_, mode) = data_type {
            let buffers = 1
                + usize::from(*mode == UnionMode::Dense)
                + usize::from(self.version < MetadataVersion::V5);
            self.taken[1] += buffers;
        }
        let count = self.leaves.len();
        children(data_type).into_iter().try_for_each(|child| self.visit(child))?;
        self.leaves.truncate(count);
        Ok(())
    }

    fn add_values(&mut self, level: Level) -> Result<()> {
        let mut leaf = LeafLayout { values: level.len, ..LeafLayout::default() };
        if level.kind == kind::STRINGS {
            leaf.bytes =
                self.size_of(level.buffers[2])?.saturating_add(level.len.saturating_mul(4));
        } else if level.kind == kind::VIEWS {
            leaf.bytes = level.len.saturating_mul(12);
            for _ in 0..self.take(2, self.batch.variadicBufferCounts().map(|all| all.iter()))? {
                let buffers = [Span::default(), self.buffer()?, Span::default()];
                leaf.levels.push(Level { kind: kind::VIEW_DATA, buffers, ..level });
                leaf.bytes = leaf.bytes.saturating_add(self.size_of(buffers[1])?);
            }
        }
        self.add(leaf)
    }

    /// Adds the `count` leaves of the dictionary `id`, which may have no batch while all `keys` are null.
    fn add_dictionary(&mut self, id: i64, count: usize, keys: u64) -> Result<()> {
        let Dictionary { len, leaves, .. } = &self.dictionaries.0[&id];
        let scaled = |total: u64| total.div_ceil(*len.max(&1)).saturating_mul(keys);
        (0..count).try_for_each(|leaf| {
            let own = leaves.as_ref().and_then(|all| all.get(leaf)).cloned().unwrap_or_default();
            self.add(LeafLayout {
                values: scaled(own.values).max(keys),
                bytes: scaled(own.bytes),
                ..own
            })
        })
    }

    /// Adds a leaf, with the path to it before its own levels.
    fn add(&mut self, mut leaf: LeafLayout) -> Result<()> {
        leaf.levels.splice(..0, self.path.iter().copied());
        self.levels += leaf.levels.len();
        self.leaves.push(leaf);
        check_levels(self.levels)
    }
}

/// The kind, the width and the number of buffers of an array, unless it cannot be read.
fn describe(data_type: &DataType) -> Option<(u32, u64, usize)> {
    use DataType as T;
    let width_of = |data_type: &T| data_type.primitive_width().unwrap_or(0) as u64;
    Some(match data_type {
        T::Union(..) | T::RunEndEncoded(..) => return None,
        T::Null => (kind::NULL, 0, 0),
        T::Boolean => (kind::BITS, 0, 2),
        T::Utf8 | T::Binary => (kind::STRINGS, 4, 3),
        T::LargeUtf8 | T::LargeBinary => (kind::STRINGS, 8, 3),
        T::Utf8View | T::BinaryView => (kind::VIEWS, 16, 2),
        T::Struct(_) => (kind::STRUCT, 0, 1),
        T::List(_) | T::Map(..) => (kind::LISTS, 4, 2),
        T::LargeList(_) => (kind::LISTS, 8, 2),
        T::ListView(_) => (kind::LIST_VIEWS, 4, 3),
        T::LargeListView(_) => (kind::LIST_VIEWS, 8, 3),
        T::FixedSizeList(_, len) => (kind::FIXED_LISTS, *len as u64, 1),
        T::Dictionary(keys, _) => (kind::KEYS, width_of(keys), 2),
        T::FixedSizeBinary(width) => (kind::FIXED, *width as u64, 2),
        T::Decimal32(..) | T::Decimal64(..) | T::Decimal128(..) | T::Decimal256(..) => {
            (kind::DECIMAL, width_of(data_type), 2)
        }
        _ => (kind::FIXED, width_of(data_type), 2),
    })
}
