//! What a dataset's fields hold, from a look at some of its records.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::ops::roles::BuiltIn;
use crate::ops::{DecodeImage, registry};
use crate::source::Media;
use crate::storage::{HasLooseFiles, Location};
use crate::sys::{Scratch, Simd};
use crate::types::{ByteSize, Number, Result, Stopwatch, ValueType};
use crate::{Dataset, Op, Sample, Value};

pub(super) const SAMPLE_RATE: usize = 16_000;
/// The records whose fields are all read. Each has a bit in [`Profile::present`].
const SURVEYED_RECORDS: u64 = 64;
/// The records that are searched for a missing number or text, since those are often rare.
const SEARCHED_RECORDS: u64 = 20_000;
const EXAMPLES: usize = 3;
const EXAMPLE_LENGTH: usize = 48;

/// What was seen of one field.
pub(super) struct Profile {
    pub name: String,
    pub value_type: ValueType,
    /// The kind of file that it holds, or that it names if it is text.
    pub media: Option<Media>,
    /// A bit for each surveyed record that has the field.
    pub present: u64,
    pub has_missing: bool,
    pub has_bad: bool,
    /// Whether the dataset's annotations are for its images once they are upright.
    pub needs_exif: bool,
    /// By surveyed record: the height and width of its image, or 1 and the length of its clip at
    /// [`SAMPLE_RATE`].
    pub sizes: BTreeMap<usize, (usize, usize)>,
    pub examples: Vec<String>,
}

impl Profile {
    /// How many of the records that have both files have them in one size, and how many do not.
    pub fn compare_sizes(&self, other: &Self) -> (usize, usize) {
        let pairs = self.sizes.iter().filter_map(|(at, own)| Some((own, other.sizes.get(at)?)));
        let alike = pairs.clone().filter(|(own, other)| own == other).count();
        (alike, pairs.count() - alike)
    }
}

/// At most `most` indices, spread evenly. Of shards that must be fetched, only the first are used.
pub(super) fn spread_indices(data: &Dataset, most: u64) -> impl Iterator<Item = u64> + use<> {
    let len = if data.is_streamed() { data.len().min(4 * SURVEYED_RECORDS) } else { data.len() };
    let count = len.min(most);
    let span = if data.is_streamed() { count } else { len };
    (0..count).map(move |at| (u128::from(at) * u128::from(span) / u128::from(count)) as u64)
}

pub(super) fn survey(data: &Dataset) -> Vec<Profile> {
    let audio = registry::make("decode_audio", &json!({ "sample_rate": SAMPLE_RATE }));
    let audio = audio.and_then(Result::ok);
    let mut surveyor = Surveyor { data, audio, scratch: Scratch::default(), reads_files: false };
    let mut profiles = Vec::from_iter((0..data.fields().len()).map(|at| surveyor.profile(at)));
    // Files that text fields name are read only where the records hold no file themselves.
    if profiles.iter().all(|profile| profile.media.is_none()) {
        surveyor.reads_files = true;
        let texts =
            profiles.iter_mut().enumerate().filter(|(_, p)| p.value_type == ValueType::Text);
        texts.for_each(|(field, profile)| *profile = surveyor.profile(field));
    }
    for (field, profile) in profiles.iter_mut().enumerate() {
        let is_number = profile.value_type.tensor().is_some_and(|(_, shape)| shape.is_empty());
        if is_number || profile.value_type == ValueType::Text {
            profile.has_missing = profile.has_missing || surveyor.finds_missing(field);
        }
    }
    profiles
}

struct Surveyor<'d> {
    data: &'d Dataset,
    audio: Option<Arc<dyn BuiltIn>>,
    scratch: Scratch,
    reads_files: bool,
}

impl Surveyor<'_> {
    fn profile(&mut self, field: usize) -> Profile {
        let crate::Field { name, value_type } = self.data.fields()[field].clone();
        let mut profile = Profile {
            name,
            value_type,
            media: None,
            present: 0,
            has_missing: false,
            has_bad: false,
            needs_exif: field == 0 && self.data.format() == Some("yolo"),
            sizes: BTreeMap::new(),
            examples: Vec::new(),
        };
        let (mut files, mut io_errors) = (Vec::new(), 0);
        for (bit, index) in spread_indices(self.data, SURVEYED_RECORDS).enumerate() {
            self.scratch.reset();
            let record = self.data.record(index);
            let value = match self.data.source().read(record, field, &self.scratch) {
                Ok(Value::Missing(_)) => {
                    profile.has_missing = true;
                    continue;
                }
                Ok(value) => value,
                Err(error) => {
                    profile.has_bad = true;
                    // Each attempt on an unreachable object store takes long.
                    io_errors += usize::from(error.kind() == crate::ErrorKind::Io);
                    if io_errors > 1 && self.data.is_streamed() {
                        break;
                    }
                    continue;
                }
            };
            profile.present |= 1 << bit;
            let file = self.file_in(value, record);
            let example = example(value, file);
            if profile.examples.len() < EXAMPLES && !profile.examples.contains(&example) {
                profile.examples.push(example);
            }
            files.push(file.map(|(media, size)| (media, (bit, size))));
        }
        // Where the content does not say, as when the first files are all bad, the name may.
        let from_name = || {
            let last = profile.name.rsplit('.').next().unwrap_or_default();
            let by_field = Media::ALL.into_iter().find(|media| media.field() == last);
            let by_name = by_field.or_else(|| Media::of(format!(".{last}").as_bytes()));
            by_name.filter(|_| profile.value_type == ValueType::Bytes)
        };
        let files_of = |media| files.iter().flatten().filter(move |file| file.0 == media);
        let usual = Media::ALL.into_iter().find(|&media| 4 * files_of(media).count() > files.len());
        profile.media = usual.or_else(from_name);
        if let Some(media) = profile.media {
            profile.sizes = files_of(media).map(|file| file.1).collect();
            profile.has_bad |= profile.sizes.len() < files.len();
        }
        profile
    }

    /// The kind and the size of the file that `value` is or names.
    fn file_in(&self, value: Value<'_>, record: u64) -> Option<(Media, (usize, usize))> {
        let file = match value {
            Value::Bytes(file) => file,
            // Looking at a table sends no request to the hosts that its rows name.
            Value::Text(name) if Location::is_url(name.as_bytes()) => return None,
            Value::Text(name) if self.reads_files && Media::of(name.as_bytes()).is_some() => {
                let root = self.data.source().root_of(record).unwrap_or("".as_ref());
                let files = self.data.loose_files(record);
                files.read(root, name.as_bytes(), "", &self.scratch).ok()?
            }
            _ => return None,
        };
        let (image, stopwatch) = (DecodeImage::new(), Stopwatch::default());
        let mut sample = Sample::new(&self.scratch, &stopwatch, Simd::chosen());
        let decoded: Result<_> = image.apply(Value::Bytes(file), &mut sample).or_else(|error| {
            self.audio.as_ref().ok_or(error)?.apply(Value::Bytes(file), &mut sample)
        });
        match decoded.ok()? {
            Value::Image(image) => Some((Media::Image, (image.shape()[1], image.shape()[2]))),
            Value::Clip(clip) => Some((Media::Audio, (1, clip.length()))),
            _ => None,
        }
    }

    fn finds_missing(&mut self, field: usize) -> bool {
        let (data, scratch) = (self.data, &mut self.scratch);
        let lacks = |index| {
            scratch.reset();
            let value = data.source().read(data.record(index), field, scratch);
            value.ok().map(|value| matches!(value, Value::Missing(_)))
        };
        spread_indices(data, SEARCHED_RECORDS).map_while(lacks).any(|lacks| lacks)
    }
}

fn example(value: Value<'_>, file: Option<(Media, (usize, usize))>) -> String {
    let short = |text: &str| match text.char_indices().nth(EXAMPLE_LENGTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    };
    match (value, file) {
        (Value::Text(text), _) => format!("\"{}\"", short(text)),
        (Value::Bytes(bytes), Some((media, (height, width)))) => {
            let size = ByteSize(bytes.len() as u64);
            match media {
                Media::Image => format!("{width}x{height} in {size}"),
                Media::Audio => format!("{:.2} s in {size}", width as f64 / SAMPLE_RATE as f64),
            }
        }
        (Value::Bytes(bytes), None) => match str::from_utf8(bytes) {
            Ok(text) if text.starts_with(['{', '[']) => short(text),
            _ => ByteSize(bytes.len() as u64).to_string(),
        },
        (Value::Array(array), _) => {
            let word = |number| match number {
                Number::Float(float) if array.dtype().size() < 8 => format!("{:?}", float as f32),
                _ => number.to_string(),
            };
            let first: Vec<_> = Number::all_of(array).take(4).map(word).collect();
            let more = if array.shape().iter().product::<usize>() > 4 { ", ..." } else { "" };
            match array.shape() {
                [] => first.concat(),
                _ => format!("[{}{more}]", first.join(", ")),
            }
        }
        (Value::Image(image), _) => format!("shape {:?}", image.shape()),
        _ => String::new(),
    }
}
