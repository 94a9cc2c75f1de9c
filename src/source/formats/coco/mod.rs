//! COCO's object annotations: a record for each image, with a row for each of its objects.

mod categories;
mod images;
mod layout;
mod mask;
mod scalars;
mod scan;
mod segmentation;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use self::categories::Labels;
use self::images::{Found, Images};
use self::mask::{Canvas, Mask};
use super::Format;
use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::DecodeImage;
use crate::source::dataset::Opened;
use crate::source::open::{Evidence, Request};
use crate::source::{Field, Source, SourceHooks};
use crate::storage::{IndexFile, Progress, read_named, stamp_named, unpacked};
use crate::sys::{Scratch, Simd};
use crate::types::{
    Array, DType, Element, Error, ErrorKind, ImageType, Result, Stopwatch, ValueType, hash_text,
    keyed,
};
use crate::{Image, Op, Sample, Value};

const VERSION: u64 = 2;
/// How many images are probed, when their folder is guessed.
const PROBES: u64 = 16;

mod section {
    /// A [`Summary`](super::Summary), as JSON.
    pub const SUMMARY: usize = 0;
    pub const IMAGES: usize = 1;
    /// Each image's path and then the text of its id. Each ends in a NUL.
    pub const PATHS: usize = 2;
    /// In the order of the file.
    pub const OBJECTS: usize = 3;
    /// The objects' numbers, image by image.
    pub const ORDER: usize = 4;
    /// Where each image begins in that order, and then the end.
    pub const STARTS: usize = 5;
    /// Read with `pread`, since they are most of the index.
    pub const SEGMENTATIONS: usize = 6;
    pub const COUNT: usize = 7;
}

type Index = IndexFile<{ section::COUNT }>;

#[derive(Deserialize, Serialize)]
struct Summary {
    /// The stamp of the annotation file.
    stamp: u64,
    fingerprint: u64,
    classes: Vec<String>,
    /// `None` if each label is its category's id.
    labels: Option<Labels>,
    /// Whether `image_id` is text.
    has_named_images: bool,
    has_masks: bool,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ImageEntry {
    id: i64,
    path: u64,
    /// 0 where the file does not say.
    height: u32,
    width: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Object {
    /// The key of its category's id.
    label: i64,
    corners: [f32; 4],
    segmentation: u64,
    segmentation_bytes: u32,
    is_crowd: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    images: Option<PathBuf>,
}

struct Coco {
    index: Index,
    summary: Summary,
    images: Option<Images>,
}

pub(super) const FORMAT: Format = Format {
    matches_content: |head| layout::is_coco(head).then_some(Evidence::JsonKeys),
    marks_folder: |name| name.starts_with(b"instances") && name.ends_with(b".json"),
    implied_by: Some("images"),
    ..Format::new("coco", open)
};

fn open(request: &Request) -> Result<Opened> {
    let Options { images } = request.options()?;
    let images = images.as_deref().map(layout::named_images).transpose()?;
    let (file, stat) = layout::annotations(request)?;
    let summary = |index: &Index| index.json::<Summary>(section::SUMMARY);
    let stamp = keyed(stat.stamp, hash_text(&file.to_string()));
    let fresh = |index: &Index| summary(index).is_ok_and(|summary| summary.stamp == stamp);
    let index = Index::open_or_build(&request.cache, request.cache_key, VERSION, fresh, |index| {
        let progress = Progress::bytes(stat.size);
        let mut reader = unpacked(progress.reading(file.read(stat)?))
            .map_err(|why| Error::io("the file cannot be read", &why).naming(&file))?;
        scan::scan(&mut reader, stamp, index).map_err(|error| error.naming(&file))
    })?;
    let mut coco = Coco { summary: summary(&index)?, index, images: None };
    let probes: Vec<_> = (0..coco.records().min(PROBES)).map(|record| coco.path(record)).collect();
    let is_named = images.is_some();
    let images = match images {
        Some(folder) => Some(Images::new(folder, &probes)),
        None => file.local().and_then(|file| layout::guessed_images(file, &probes)),
    };
    let warning = match &images {
        None => Some("its images were not found: name their folder with images=".into()),
        Some(images) if images.shortens_all && !is_named => Some(format!(
            "names such as {:?} lead to no file, so their ends are looked for in {}. Name the \
             folder with images= to be sure",
            probes[0],
            images.folder.display()
        )),
        Some(_) => None,
    };
    coco.images = images;
    let warnings = coco.summary.warnings.iter().chain(&warning);
    let warnings = warnings.map(|clause| format!("{file}: {clause}.")).collect();
    Ok(Opened { warnings, ..Opened::new(coco) })
}

impl Coco {
    fn entries(&self) -> &[ImageEntry] {
        bytemuck::cast_slice(self.index.words(section::IMAGES))
    }

    /// An image's path if `which` is 0, and the text of its id if it is 1.
    fn text(&self, record: u64, which: usize) -> &str {
        let onwards =
            &self.index.bytes(section::PATHS)[self.entries()[record as usize].path as usize..];
        let text = onwards.split(|&byte| byte == 0).nth(which);
        text.and_then(|text| str::from_utf8(text).ok()).unwrap_or_default()
    }

    fn path(&self, record: u64) -> &str {
        self.text(record, 0)
    }

    fn find(&self, images: &Images, record: u64) -> Found {
        images.find(self.path(record), (0..self.records()).map(|record| self.path(record)))
    }

    fn image<'a>(&self, record: u64, scratch: &'a Scratch) -> Result<Value<'a>> {
        let Some(images) = &self.images else {
            return Ok(Value::Missing("the folder of images was not found: name it with images="));
        };
        let name = self.path(record);
        let read =
            |folder: &Path, name: &[u8]| read_named(folder, name, "", scratch).map(Value::Bytes);
        let absent = match read(&images.folder, name.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::MemoryLimit => error,
            result => return result,
        };
        match self.find(images, record) {
            Found::File(file) => read(Path::new(""), file.as_os_str().as_bytes()),
            Found::Nothing => Err(absent),
            Found::Ambiguous(file) => Err(Error::data(format!(
                "there is no file {name}, and {} may be another image, since some of the dataset's \
                 paths end alike",
                file.display()
            ))
            .remedy(
                "Name a folder with images= that has their subfolders, or correct each file_name.",
            )),
        }
    }

    /// Height and width, from the image itself where the annotations do not give them.
    fn mask_size(&self, record: u64, scratch: &Scratch) -> Result<Option<(u32, u32)>> {
        if let Some(size) = self.size(record) {
            return Ok(Some(size));
        }
        let file = match self.image(record, scratch)? {
            Value::Missing(_) => return Ok(None),
            file => file,
        };
        let (decode, stopwatch) = (DecodeImage::new(), Stopwatch::default());
        let mut sample = Sample::new(scratch, &stopwatch, Simd::chosen());
        Ok(match decode.apply(file, &mut sample)? {
            Value::Image(image) => Some((image.shape()[1] as u32, image.shape()[2] as u32)),
            _ => None,
        })
    }

    fn label(&self, object: &Object) -> i64 {
        self.summary.labels.as_ref().map_or(object.label, |labels| labels[&object.label])
    }

    /// Height and width, as the annotations give them.
    fn size(&self, record: u64) -> Option<(u32, u32)> {
        let ImageEntry { height, width, .. } = self.entries()[record as usize];
        let is_valid = |side| (1..=LONGEST_SIDE).contains(&side);
        (is_valid(height) && is_valid(width)).then_some((height, width))
    }

    /// The numbers of an image's objects.
    fn numbers(&self, record: u64) -> &[u64] {
        let starts = &self.index.words(section::STARTS)[record as usize..];
        &self.index.words(section::ORDER)[starts[0] as usize..starts[1] as usize]
    }

    fn object(&self, number: u64) -> &Object {
        &bytemuck::cast_slice(self.index.words(section::OBJECTS))[number as usize]
    }

    /// An array with `row` of each object. A row of one number has no axis of its own.
    fn rows<'a, T: Element + Pod, const N: usize>(
        &self,
        record: u64,
        scratch: &'a Scratch,
        row: impl Fn(&Object) -> [T; N],
    ) -> Result<Array<'a>> {
        let numbers = self.numbers(record);
        let rows = scratch.zeroed::<[T; N]>(numbers.len())?;
        rows.iter_mut().zip(numbers).for_each(|(to, &number)| *to = row(self.object(number)));
        Array::new(scratch.copy(&[numbers.len(), N][..N.min(2)])?, rows.as_flattened())
    }

    fn boxes<'a>(&self, record: u64, scratch: &'a Scratch) -> Result<Value<'a>> {
        let boxes = self.rows(record, scratch, |object| object.corners)?;
        if boxes.values::<f32>()?.iter().all(|side| side.is_finite()) {
            return Ok(boxes.into());
        }
        Ok(Value::Missing("one of its annotations has no bbox of four numbers"))
    }

    fn masks<'a>(&'a self, record: u64, scratch: &'a Scratch) -> Result<Value<'a>> {
        if !self.summary.has_masks {
            return Ok(Value::Missing("no annotation of the file has a segmentation"));
        }
        let Some(size @ (height, width)) = self.mask_size(record, scratch)? else {
            let reason = "the image has no width and height, and its folder was not found";
            return Ok(Value::Missing(reason));
        };
        if height.checked_mul(width).is_none() {
            return Err(Error::data(format!("{width}x{height} is too large for a mask")));
        }
        let (numbers, canvas) = (self.numbers(record), &*scratch.put(Canvas::new(size, scratch))?);
        let masks = Image::layered(numbers.len(), size, scratch, |layer| {
            let object = self.object(numbers[layer]);
            let start = object.segmentation as usize;
            let part = start..start + object.segmentation_bytes as usize;
            let bytes = self.index.read(section::SEGMENTATIONS, part, scratch)?;
            let mask = Mask::new(bytemuck::cast_slice(bytes), canvas)
                .map_err(|e| e.at(format_args!("annotation {} of the file", numbers[layer] + 1)))?;
            Ok(scratch.put(mask)?)
        });
        Ok(masks?.into())
    }
}

impl Source for Coco {
    fn records(&self) -> u64 {
        self.entries().len() as u64
    }

    fn fields(&self) -> Vec<Field> {
        let masks = ImageType {
            channels: None,
            size: None,
            dtype: DType::U8,
            normalized: false,
            raw: true,
            layered: true,
        };
        let image_id = match self.summary.has_named_images {
            true => ValueType::Text,
            false => ValueType::scalar(DType::I64),
        };
        vec![
            Field::new("image", ValueType::Bytes),
            Field::new("path", ValueType::Text),
            Field::new("image_id", image_id),
            Field::new("boxes", ValueType::Array { dtype: DType::F32, shape: vec![None, Some(4)] }),
            Field::new("labels", ValueType::ragged(DType::I64, 1)),
            Field::new("masks", ValueType::Image(masks)),
            Field::new("iscrowd", ValueType::ragged(DType::I64, 1)),
        ]
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        Ok(match field {
            0 => self.image(record, scratch)?,
            1 => Value::Text(self.path(record)),
            2 if self.summary.has_named_images => Value::Text(self.text(record, 1)),
            2 => Array::scalar(&self.entries()[record as usize].id).into(),
            3 => self.boxes(record, scratch)?,
            4 => self.rows(record, scratch, |object| [self.label(object)])?.into(),
            5 => self.masks(record, scratch)?,
            _ => self.rows(record, scratch, |object| [i64::from(object.is_crowd)])?.into(),
        })
    }

    fn describe(&self, record: u64) -> Option<String> {
        let file = match self.images.as_ref().map(|images| self.find(images, record)) {
            Some(Found::File(file)) => file,
            _ => self.root_of(record).unwrap_or(Path::new("")).join(self.path(record)),
        };
        Some(file.display().to_string())
    }

    fn classes(&self) -> Vec<String> {
        self.summary.classes.clone()
    }

    fn fingerprint(&self) -> u64 {
        self.summary.fingerprint
    }
}

impl SourceHooks for Coco {
    fn root_of(&self, _: u64) -> Option<&Path> {
        self.images.as_ref().map(|images| images.folder.as_path())
    }

    fn picture_size(&self, record: u64, _field: usize) -> Option<(u32, u32)> {
        self.size(record)
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let images = self.images.as_ref().filter(|_| field == 0)?;
        let stamp_of = |folder: &Path, name: &[u8]| stamp_named(folder, name, "", scratch).ok();
        let stamp = stamp_of(&images.folder, self.path(record).as_bytes())?;
        match (stamp == 0).then(|| self.find(images, record)) {
            Some(Found::File(file)) => stamp_of(Path::new(""), file.as_os_str().as_bytes()),
            _ => Some(stamp),
        }
    }
}
