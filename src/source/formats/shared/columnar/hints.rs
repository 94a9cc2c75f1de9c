//! What Parquet's own schema cannot say, and writers put in the footer: the lengths of fixed-size
//! lists, tensor types, durations, and the names of classes. An unreadable hint is ignored.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use flatbuffers::{InvalidFlatbuffer, VerifierOptions};
use serde_json::Value;

use super::schema::{MAX_DEPTH, MAX_NAME_BYTES};
use super::tensor::{Extension, pickled_numbers};

/// A hint of more elements is ignored.
const MAX_ELEMENTS: usize = 1 << 30;
/// FlatBuffer tables can share their children, so a small schema could take for ever to walk.
const MAX_TABLES: usize = 200_000;
const MAX_APPARENT_BYTES: usize = 256 << 20;
/// The most strings of one schema that may be other than UTF-8.
const MAX_BINARY_STRINGS: usize = 256;
/// How much of an extension type's metadata is looked at.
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
pub(crate) struct Hints {
    shapes: HashMap<String, Shape>,
    pub(super) classes: HashMap<String, Vec<String>>,
    pub(super) extensions: HashMap<String, Extension>,
    pub(super) durations: HashMap<String, &'static str>,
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
            b"ARROW:schema" => drop(self.encoded_schema(value)),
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
    fn encoded_schema(&mut self, text: &[u8]) -> Option<()> {
        let mut bytes = STANDARD_PAD_INDIFFERENT.decode(text).ok()?;
        let start = if bytes.starts_with(&[0xff; 4]) { 8 } else { 4 };
        let bytes = bytes.get_mut(start..)?;
        mend_strings(bytes, |bytes| arrow_ipc::root_as_message_with_opts(&limits(), bytes).err());
        let message = arrow_ipc::root_as_message_with_opts(&limits(), bytes).ok()?;
        self.take_schema(&arrow_ipc::convert::try_fb_to_schema(message.header_as_schema()?).ok()?);
        Some(())
    }

    pub fn take_schema(&mut self, schema: &Schema) {
        schema.fields().iter().for_each(|field| self.arrow_field(field.name(), field, &[]));
    }

    fn arrow_field(&mut self, name: &str, field: &Field, outer: &[Option<usize>]) {
        let within = |extent| [outer, &[extent]].concat();
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) => values,
            other => other,
        };
        match data_type {
            _ if name.len() > MAX_NAME_BYTES => return,
            DataType::Struct(parts) => {
                for part in parts {
                    self.arrow_field(&format!("{name}.{}", part.name()), part, outer);
                }
            }
            DataType::FixedSizeList(item, length) => {
                self.arrow_field(name, item, &within(usize::try_from(*length).ok()));
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item) => self.arrow_field(name, item, &within(None)),
            _ => {
                if let DataType::Duration(unit) = data_type {
                    self.durations.insert(name.to_owned(), DURATIONS[*unit as usize]);
                }
                return self.note(name, outer);
            }
        }
        if let Some(extension) = field.extension_type_name() {
            let metadata = field.extension_type_metadata().unwrap_or_default().as_bytes();
            let metadata = &metadata[..metadata.len().min(MAX_METADATA_BYTES)];
            let axes = self.shapes.get(&format!("{name}.shape")).and_then(|shape| *shape.last()?);
            let is_struct = matches!(data_type, DataType::Struct(_));
            let name = if is_struct { format!("{name}.data") } else { name.to_owned() };
            self.extensions
                .extend(Extension::new(extension.as_bytes(), metadata, axes).map(|e| (name, e)));
        }
    }
}

/// What the library's check of an Arrow message may spend.
pub(crate) fn limits() -> VerifierOptions {
    VerifierOptions {
        max_depth: MAX_DEPTH + 4,
        max_tables: MAX_TABLES,
        max_apparent_size: MAX_APPARENT_BYTES,
        ..VerifierOptions::default()
    }
}

/// The library refuses a schema with metadata that is not UTF-8, which pyarrow writes. This turns
/// the shapes that Ray pickles into JSON, and blanks any other such string.
pub(crate) fn mend_strings(bytes: &mut [u8], check: impl Fn(&[u8]) -> Option<InvalidFlatbuffer>) {
    for _ in 0..MAX_BINARY_STRINGS {
        let Some(InvalidFlatbuffer::Utf8Error { range, .. }) = check(bytes) else { return };
        let string = &mut bytes[range];
        let json = pickled_numbers(string).map(|shape| Value::from(shape).to_string());
        let json = json.filter(|json| json.len() <= string.len()).unwrap_or_else(|| "?".into());
        string.fill(b' ');
        string[..json.len()].copy_from_slice(json.as_bytes());
    }
}
