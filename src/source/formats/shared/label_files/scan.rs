//! Reading each image's label file into the index, and noting all that the index depends on.

use std::fmt::Display;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use super::{ImageList, Layout, section};
use crate::codec::image::{self as codec, Context, Mode, Options};
use crate::source::formats::shared::objects::layout::{
    ImageEntry, Object, POLYGONS, Summary, fifths,
};
use crate::source::formats::shared::stamps::{MISSING, stamp_of};
use crate::storage::{IndexWriter, Progress, let_settle, path_below, read_if_present};
use crate::sys::{Scratch, Simd};
use crate::types::{ByteSize, Error, ErrorKind, Interrupt, Result, Stopwatch};

const MAX_LABEL_BYTES: u64 = 128 << 20;
/// The header of nearly every JPEG and PNG lies within this many bytes.
const HEADER_BYTES: u64 = 32 << 10;

/// An object, in pixels.
#[derive(Default)]
pub(crate) struct Annotation {
    pub label: i64,
    pub corners: [f64; 4],
    /// The x and y of each corner, if it has a polygon.
    pub polygon: Vec<f64>,
    pub keypoints: Vec<[f32; 3]>,
    pub is_difficult: bool,
}

/// What a label file says.
#[derive(Default)]
pub(crate) struct Labelled {
    /// The height and width of the image, if the file states them.
    pub size: Option<(u32, u32)>,
    pub objects: Vec<Annotation>,
}

/// A count, and the example that sorts first.
#[derive(Default)]
pub(super) struct Tally {
    count: u64,
    example: String,
}

impl Tally {
    pub fn add(&mut self, example: impl Display) {
        let example = example.to_string();
        if self.count == 0 || example < self.example {
            self.example = example;
        }
        self.count += 1;
    }

    fn warning(&self, text: impl Fn(u64, &str) -> String) -> Option<String> {
        (self.count > 0).then(|| text(self.count, &self.example))
    }
}

pub(crate) struct Scan<'i> {
    pub(super) layout: &'static Layout,
    index: &'i mut IndexWriter<{ section::COUNT }>,
    pub(super) progress: Progress,
    /// The last folder of images that was met, and that of its labels.
    pub(super) last_pair: (PathBuf, PathBuf),
    scratch: Scratch,
    paths: Xxh3,
    objects: u64,
    polygons: u64,
    has_labels: bool,
    /// Where the first image's labels would be.
    first_label: Option<PathBuf>,
    faults: Tally,
    turned: Tally,
    pub(super) orphans: Tally,
}

impl<'i> Scan<'i> {
    pub(super) fn new(
        layout: &'static Layout,
        index: &'i mut IndexWriter<{ section::COUNT }>,
    ) -> Self {
        Self {
            layout,
            index,
            progress: Progress::files(None),
            last_pair: Default::default(),
            scratch: Scratch::default(),
            paths: Xxh3::new(),
            objects: 0,
            polygons: 0,
            has_labels: false,
            first_label: None,
            faults: Tally::default(),
            turned: Tally::default(),
            orphans: Tally::default(),
        }
    }

    /// Makes the index stale once `path` changes, comes or goes.
    pub fn watch(&mut self, path: &Path) -> Option<Metadata> {
        let found = fs::metadata(path).ok().inspect(let_settle);
        self.index.push(section::WATCHED, &[path.as_os_str().as_bytes(), b"\0"].concat());
        self.index.push_word(section::STAMPS, found.as_ref().map_or(MISSING, stamp_of));
        found
    }

    /// The text of a file, unless there is none. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&mut self, path: &Path) -> Result<Option<String>> {
        Interrupt::check()?;
        if self.watch(path).is_some_and(|found| found.is_dir() || found.len() > MAX_LABEL_BYTES) {
            let cause = format!("it is no file of up to {}", ByteSize(MAX_LABEL_BYTES));
            return Err(Error::data(cause).at(path.display()));
        }
        self.scratch.reset();
        let file = read(path, u64::MAX, &self.scratch)?;
        Ok(file.map(|file| encoding_rs::UTF_8.decode(file).0.into_owned()))
    }

    /// The path of an image's label file.
    pub fn label_path(&mut self, image: &Path) -> PathBuf {
        let folder = self.label_folder(image.parent().unwrap_or(image));
        folder.join(image.file_name().unwrap_or_default()).with_extension(self.layout.ending)
    }

    /// Makes `images` the records. `parse` gets the text of each label file, and if labels
    /// `are_relative` to the size of their image, that height and width. An error from it makes
    /// only that record bad.
    pub fn read_labels(
        &mut self,
        images: &ImageList,
        are_relative: bool,
        mut parse: impl FnMut(&str, (u32, u32)) -> Result<Labelled>,
    ) -> Result<()> {
        let root = images.common_folder();
        self.index.push(section::ROOT, root.as_os_str().as_bytes());
        self.progress = Progress::files(Some(images.len() as u64));
        for (id, image) in (0..).zip(images.iter()) {
            self.progress.advance(1)?;
            let (label, mut size) = (self.label_path(image), (0, 0));
            let mut read = || {
                let measured = if are_relative { self.measure(image) } else { Ok((0, 0)) };
                size = measured.clone().unwrap_or_default();
                let text = self.text(&label).inspect_err(|_| self.has_labels = true)?;
                self.has_labels |= text.is_some();
                // Without objects, the size is not needed.
                match text.filter(|text| !are_relative || !text.trim().is_empty()) {
                    Some(text) => {
                        parse(&text, measured?).map_err(|error| error.at(label.display()))
                    }
                    None => Ok(Labelled::default()),
                }
            };
            let (labelled, note) = match read() {
                Ok(labelled) => (labelled, String::new()),
                Err(error) if error.kind() == ErrorKind::Data => {
                    self.faults.add(error.cause());
                    (Labelled::default(), error.to_string().replace('\0', " "))
                }
                Err(error) => return Err(error),
            };
            self.first_label.get_or_insert(label);
            let (height, width) = labelled.size.unwrap_or(size);
            let entry = ImageEntry { id, path: self.index.size(section::PATHS), height, width };
            self.index.push(section::IMAGES, bytemuck::bytes_of(&entry));
            let name = image.strip_prefix(&root).unwrap_or(image).as_os_str().as_bytes();
            let name = [name, b"\0"].concat();
            self.paths.update(&name);
            self.index.push(section::PATHS, &[&name, note.as_bytes(), b"\0"].concat());
            self.index.push_word(section::STARTS, self.objects);
            labelled.objects.iter().for_each(|object| self.add(object));
        }
        self.index.push_word(section::STARTS, self.objects);
        Ok(())
    }

    /// An image's height and width once it is upright.
    fn measure(&mut self, image: &Path) -> Result<(u32, u32)> {
        self.watch(image);
        self.scratch.reset();
        let (scratch, stopwatch) = (&self.scratch, &Stopwatch::default());
        let options =
            Options { mode: Mode::Raw, exif: true, draft: false, max_pixels: 1 << 30, dtype: None };
        let simd = Simd::chosen();
        let context =
            Context { options, scratch, stopwatch, simd, checkpoints: None, record: 0, step: 0 };
        let absent = || Error::data(format!("the file {} does not exist", image.display()));
        let start = read(image, HEADER_BYTES, scratch)?.ok_or_else(absent)?;
        let has_header_first = matches!(start, [0xff, 0xd8, ..] | [0x89, b'P', ..]);
        let (size, is_turned) = match has_header_first.then(|| codec::upright_size(start, &context))
        {
            Some(Ok(found)) => found,
            _ => codec::upright_size(read(image, u64::MAX, scratch)?.ok_or_else(absent)?, &context)
                .map_err(|error| error.at(image.display()))?,
        };
        if is_turned {
            self.turned.add(image.display());
        }
        Ok((size.0 as u32, size.1 as u32))
    }

    fn add(&mut self, annotation: &Annotation) {
        let Annotation { label, corners, ref polygon, ref keypoints, is_difficult } = *annotation;
        let mut words = Vec::new();
        if !polygon.is_empty() {
            words.extend([POLYGONS, polygon.len() as u32]);
            words.extend(polygon.iter().copied().map(fifths));
            self.polygons += 1;
        }
        let object = Object {
            label,
            corners: corners.map(|side| side as f32),
            shapes: self.index.size(section::SHAPES),
            segmentation_bytes: size_of_val(&words[..]) as u32,
            keypoints: keypoints.len() as u16,
            flags: Object::DIFFICULT * u16::from(is_difficult),
        };
        self.index.push(section::SHAPES, bytemuck::cast_slice(&words));
        self.index.push(section::SHAPES, bytemuck::cast_slice(keypoints));
        self.index.push(section::OBJECTS, bytemuck::bytes_of(&object));
        self.index.push_word(section::ORDER, self.objects);
        self.objects += 1;
    }

    pub(super) fn finish(self, mut summary: Summary) {
        let (bare, remedy) = (self.objects - self.polygons, self.layout.remedy);
        let warnings = [
            self.first_label.filter(|_| !self.has_labels).map(|first| {
                let first = first.display();
                format!("No image has a label file such as {first}, so none has objects. {remedy}")
            }),
            self.faults.warning(|count, first| {
                format!(
                    "{count} record(s) are bad, since their labels cannot be read. `flatbatch check` \
                     lists them. The first is {first}."
                )
            }),
            self.orphans.warning(|count, first| {
                format!("{count} label file(s) have no image and are left out, such as {first}.")
            }),
            self.turned.warning(|count, first| {
                format!(
                    "{count} image(s) are turned by their EXIF orientation, such as {first}. Their \
                     labels are for the upright picture, so use decode_image(exif=True)."
                )
            }),
            (self.polygons > 0 && bare > 0)
                .then(|| format!("{bare} object(s) have no polygon, so their masks are empty.")),
        ];
        summary.warnings.extend(warnings.into_iter().flatten());
        (summary.has_objects, summary.fingerprint) = (true, self.paths.digest());
        summary.has_masks &= self.polygons > 0 || self.objects == 0;
        self.index.push_json(section::SUMMARY, &summary);
    }
}

/// The first `most` bytes of a file, unless there is none.
fn read<'a>(path: &Path, most: u64, scratch: &'a Scratch) -> Result<Option<&'a [u8]>> {
    let name = path_below(Path::new(""), path.as_os_str().as_bytes(), "", scratch)?;
    read_if_present(name, most, scratch).map_err(|error| error.at(path.display()))
}
