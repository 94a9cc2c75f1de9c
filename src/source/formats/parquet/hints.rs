//! What Parquet's own schema cannot say, and writers put in the footer: the lengths of fixed-size
//! lists, tensor types, durations, and the names of classes. An unreadable hint is ignored.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;

use super::schema::{MAX_DEPTH, MAX_NAME_BYTES};
use super::tensor::Extension;

/// A hint of more elements is ignored.
const MAX_ELEMENTS: usize = 1 << 30;
/// FlatBuffer tables can share their children, so a small schema could take for ever to walk.
const MAX_ARROW_FIELDS: usize = 40_000;
/// How much of one field's metadata is looked at.
const MAX_KEYS: usize = 64;
const MAX_METADATA_BYTES: usize = 4096;

/// In the order of Arrow's units.
const DURATIONS: [&str; 4] = [
    "a duration in seconds",
    "a duration in milliseconds",
    "a duration in microseconds",
    "a duration in nanoseconds",
];

type Shape = Vec<Option<usize>>;

/// Each map is keyed by a field's dotted name.
#[derive(Default)]
pub(super) struct Hints {
    shapes: HashMap<String, Shape>,
    pub classes: HashMap<String, Vec<String>>,
    pub extensions: HashMap<String, Extension>,
    pub durations: HashMap<String, &'static str>,
}

impl Hints {
    /// Reads one entry of a footer's key-value metadata.
    pub fn take(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"huggingface" => {
                let all: Value = serde_json::from_slice(value).unwrap_or_default();
                for (name, feature) in all["info"]["features"].as_object().into_iter().flatten() {
                    self.feature(name, feature, &[]);
                }
            }
            b"ARROW:schema" => drop(self.arrow(value)),
            _ => {}
        }
    }

    pub fn shape(&self, name: &str, axes: usize) -> Shape {
        let shape = self.shapes.get(name).filter(|shape| shape.len() == axes);
        shape.cloned().unwrap_or_else(|| vec![None; axes])
    }

    pub fn is_plausible(shape: &[Option<usize>]) -> bool {
        shape.iter().flatten().fold(1usize, |size, &n| size.saturating_mul(n.max(1)))
            <= MAX_ELEMENTS
    }

    /// Of two hints for a field, the one that fixes more wins.
    fn note(&mut self, name: &str, shape: &[Option<usize>]) {
        let fixed = |shape: &[Option<usize>]| shape.iter().flatten().count();
        let known = self.shapes.get(name).map_or(0, |known| fixed(known));
        if fixed(shape) > known && Self::is_plausible(shape) {
            self.shapes.insert(name.to_owned(), shape.to_vec());
        }
    }

    /// One of Hugging Face's features, inside lists of the extents `outer`.
    fn feature(&mut self, name: &str, feature: &Value, outer: &[Option<usize>]) {
        let extent = |value: &Value| value.as_u64().map(|extent| extent as usize);
        let within = |extent| [outer, &[extent]].concat();
        match (feature, feature["_type"].as_str()) {
            _ if name.len() > MAX_NAME_BYTES => {}
            (Value::Array(one), _) if one.len() == 1 => self.feature(name, &one[0], &within(None)),
            (Value::Object(parts), None) => {
                for (part, feature) in parts {
                    self.feature(&format!("{name}.{part}"), feature, outer);
                }
            }
            (_, Some("List" | "LargeList" | "Sequence")) => {
                self.feature(name, &feature["feature"], &within(extent(&feature["length"])));
            }
            (_, kind) => {
                let own = feature["shape"].as_array().into_iter().flatten().map(extent);
                self.note(name, &outer.iter().copied().chain(own).collect::<Shape>());
                let names = feature["names"].as_array().filter(|_| kind == Some("ClassLabel"));
                let text = |name: &Value| name.as_str().map_or(name.to_string(), str::to_owned);
                if let Some(names) = names {
                    self.classes.insert(name.to_owned(), names.iter().map(text).collect());
                }
            }
        }
    }

    /// An IPC message in Base64: an optional marker, a length, and a FlatBuffer.
    fn arrow(&mut self, text: &[u8]) -> Option<()> {
        let bytes = STANDARD_PAD_INDIFFERENT.decode(text).ok()?;
        let bytes = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
        let schema = Cursor { bytes, at: 0 }.follow()?.field(2)?.follow()?;
        let mut left = MAX_ARROW_FIELDS;
        for field in schema.field(1)?.tables()? {
            let field = field?;
            self.arrow_field(field.name()?, field, &[], (0, &mut left))?;
        }
        Some(())
    }

    fn arrow_field(
        &mut self,
        name: &str,
        field: Cursor<'_>,
        outer: &[Option<usize>],
        (depth, left): (usize, &mut usize),
    ) -> Option<()> {
        const STRUCT: u8 = 13;
        const FIXED_SIZE_LIST: u8 = 16;
        const DURATION: u8 = 18;
        const LISTS: [u8; 4] = [12, 21, 25, 26];
        *left =
            left.checked_sub(1).filter(|_| depth < MAX_DEPTH && name.len() <= MAX_NAME_BYTES)?;
        let [kind] = field.field(2)?.read()?;
        let shape = match kind {
            STRUCT => outer.to_vec(),
            FIXED_SIZE_LIST => {
                let length = field.field(3)?.follow()?.field(0).map_or(Some(0), Cursor::number);
                [outer, &[length]].concat()
            }
            _ if LISTS.contains(&kind) => [outer, &[None]].concat(),
            _ => {
                if kind == DURATION {
                    let [unit] =
                        field.field(3)?.follow()?.field(0).map_or(Some([1]), Cursor::read)?;
                    self.durations.insert(name.to_owned(), DURATIONS.get(usize::from(unit))?);
                }
                self.note(name, outer);
                return Some(());
            }
        };
        for child in field.field(5)?.tables()? {
            let child = child?;
            let name = if kind == STRUCT { &format!("{name}.{}", child.name()?) } else { name };
            self.arrow_field(name, child, &shape, (depth + 1, left))?;
        }
        if let Some((extension, metadata)) = field.extension() {
            let axes = self.shapes.get(&format!("{name}.shape")).and_then(|shape| *shape.last()?);
            let name = if kind == STRUCT { format!("{name}.data") } else { name.to_owned() };
            self.extensions.extend(Extension::new(extension, metadata, axes).map(|e| (name, e)));
        }
        Some(())
    }
}

/// An offset in a FlatBuffer.
#[derive(Clone, Copy)]
struct Cursor<'b> {
    bytes: &'b [u8],
    at: usize,
}

impl<'b> Cursor<'b> {
    fn plus(self, bytes: usize) -> Self {
        Self { at: self.at + bytes, ..self }
    }

    fn read<const N: usize>(self) -> Option<[u8; N]> {
        self.bytes.get(self.at..)?.first_chunk().copied()
    }

    fn number(self) -> Option<usize> {
        Some(u32::from_le_bytes(self.read()?) as usize)
    }

    /// What the offset here points to.
    fn follow(self) -> Option<Self> {
        Some(self.plus(self.number()?))
    }

    /// A field of the table here, unless it has been left at its default.
    fn field(self, number: usize) -> Option<Self> {
        let back = i32::from_le_bytes(self.read()?) as isize;
        let layout = Self { at: self.at.checked_add_signed(-back)?, ..self };
        let entry = |at| layout.plus(at).read().map(u16::from_le_bytes).map(usize::from);
        let (at, size) = (4 + 2 * number, entry(0)?);
        entry(at).filter(|&offset| at < size && offset > 0).map(|offset| self.plus(offset))
    }

    /// The tables in the vector that the offset here points to.
    fn tables(self) -> Option<impl Iterator<Item = Option<Self>>> {
        let vector = self.follow()?;
        Some((0..vector.number()?).map(move |table| vector.plus(4 + 4 * table).follow()))
    }

    /// The name of the Arrow field here.
    fn name(self) -> Option<&'b str> {
        self.field(0).map_or(Some(""), |name| str::from_utf8(name.string()?).ok())
    }

    /// The name and the metadata of the extension type of the Arrow field here.
    fn extension(self) -> Option<(&'b [u8], &'b [u8])> {
        let value = |key: &[u8]| {
            let mut pairs = self.field(6)?.tables()?.take(MAX_KEYS).flatten();
            pairs.find(|pair| pair.field(0).and_then(Self::string) == Some(key))?.field(1)?.string()
        };
        let name = value(b"ARROW:extension:name")?;
        let metadata = value(b"ARROW:extension:metadata").unwrap_or_default();
        Some((name, &metadata[..metadata.len().min(MAX_METADATA_BYTES)]))
    }

    /// The string that the offset here points to.
    fn string(self) -> Option<&'b [u8]> {
        let text = self.follow()?;
        self.bytes.get(text.at + 4..)?.get(..text.number()?)
    }
}
