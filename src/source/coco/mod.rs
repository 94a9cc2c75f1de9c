//! COCO's object annotations: a record for each image, with a row for each of its objects.

mod layout;
mod mask;
mod outline;
mod scan;

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use self::mask::{Easel, Mask};
use super::dataset::Opened;
use super::request::Request;
use super::{Field, Source};
use crate::ops::pixels::geometry::LONGEST_SIDE;
use crate::storage::{IndexFile, Progress, read_named, stamp_named, unpacked};
use crate::sys::Scratch;
use crate::types::{Array, DType, Element, Error, ImageType, Result, ValueType, hash_text, keyed};
use crate::{Image, Value};

const VERSION: u64 = 1;
/// The images that are looked for, when their folder is guessed.
const PROBES: u64 = 16;

mod section {
    /// A [`Summary`](super::Summary), as JSON.
    pub const SUMMARY: usize = 0;
    pub const PHOTOS: usize = 1;
    /// Each ends in a NUL.
    pub const PATHS: usize = 2;
    /// In the order of the file.
    pub const OBJECTS: usize = 3;
    /// The objects' numbers, image by image.
    pub const ORDER: usize = 4;
    /// Where each image begins in that order, and then the end.
    pub const STARTS: usize = 5;
    /// Read with `pread`, since they are most of the index.
    pub const OUTLINES: usize = 6;
    pub const COUNT: usize = 7;
}

type Index = IndexFile<{ section::COUNT }>;

#[derive(Deserialize, Serialize)]
struct Summary {
    /// Of the annotation file.
    stamp: u64,
    fingerprint: u64,
    classes: Vec<String>,
    has_masks: bool,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Photo {
    id: i64,
    path: u64,
    /// 0 where the file does not say.
    height: u32,
    width: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Object {
    label: i64,
    corners: [f32; 4],
    outline: u64,
    outline_bytes: u32,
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
    images: Option<PathBuf>,
}

pub(super) fn open(request: &Request) -> Result<Opened> {
    let Options { images } = request.options()?;
    let images = images.as_deref().map(layout::named_images).transpose()?;
    let (file, stat) = layout::annotations(request)?;
    let summary = |index: &Index| index.json::<Summary>(section::SUMMARY);
    let stamp = keyed(stat.stamp, hash_text(&file.to_string()));
    let fresh = |index: &Index| summary(index).is_ok_and(|summary| summary.stamp == stamp);
    let index = Index::open_or_build(&request.cache, request.home, VERSION, fresh, |index| {
        let progress = Progress::bytes(stat.size);
        let reader = unpacked(progress.reading(file.read(stat)?));
        let reader = reader.map_err(|why| Error::io("the file cannot be read", &why));
        reader
            .and_then(|mut reader| scan::scan(&mut reader, stamp, index))
            .map_err(|error| error.naming(&file))
    })?;
    let mut coco = Coco { summary: summary(&index)?, index, images };
    if coco.images.is_none() {
        let probes: Vec<_> =
            (0..coco.records().min(PROBES)).map(|record| coco.path(record)).collect();
        coco.images = file.local().and_then(|file| layout::guessed_images(file, &probes));
    }
    let lost = coco
        .images
        .is_none()
        .then_some("its images were not found: name their folder with images=");
    let warnings = coco.summary.warnings.iter().map(String::as_str).chain(lost);
    let warnings = warnings.map(|clause| format!("{file}: {clause}.")).collect();
    Ok(Opened { warnings, ..Opened::new(coco) })
}

impl Coco {
    fn photos(&self) -> &[Photo] {
        bytemuck::cast_slice(self.index.words(section::PHOTOS))
    }

    fn path(&self, record: u64) -> &str {
        let onwards =
            &self.index.bytes(section::PATHS)[self.photos()[record as usize].path as usize..];
        CStr::from_bytes_until_nul(onwards)
            .ok()
            .and_then(|path| path.to_str().ok())
            .unwrap_or_default()
    }

    /// Height and width, as the annotations give them.
    fn size(&self, record: u64) -> Option<(u32, u32)> {
        let Photo { height, width, .. } = self.photos()[record as usize];
        [height, width]
            .iter()
            .all(|side| (1..=LONGEST_SIDE).contains(side))
            .then_some((height, width))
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
        let Some(size) = self.size(record) else {
            return Ok(Value::Missing("the annotations give the image no width and height"));
        };
        if size.0.checked_mul(size.1).is_none() {
            let (height, width) = size;
            return Err(Error::data(format!("{width}x{height} is too large for a mask")));
        }
        let (numbers, easel) = (self.numbers(record), &*scratch.put(Easel::new(size, scratch))?);
        let masks = Image::layered(numbers.len(), size, scratch, |layer| {
            let &Object { outline, outline_bytes, .. } = self.object(numbers[layer]);
            let part = outline as usize..outline as usize + outline_bytes as usize;
            let outline =
                bytemuck::cast_slice(self.index.read(section::OUTLINES, part, scratch)?);
            let mask = Mask::new(outline, easel);
            Ok(scratch.put(mask.map_err(|error| {
                error.at(format_args!("annotation {} of the file", numbers[layer] + 1))
            })?)?)
        });
        Ok(masks?.into())
    }
}

impl Source for Coco {
    fn records(&self) -> u64 {
        self.photos().len() as u64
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
        vec![
            Field::new("image", ValueType::Bytes),
            Field::new("path", ValueType::Text),
            Field::new("image_id", ValueType::scalar(DType::I64)),
            Field::new("boxes", ValueType::Array { dtype: DType::F32, shape: vec![None, Some(4)] }),
            Field::new("labels", ValueType::ragged(DType::I64, 1)),
            Field::new("masks", ValueType::Image(masks)),
            Field::new("iscrowd", ValueType::ragged(DType::I64, 1)),
        ]
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        Ok(match (field, &self.images) {
            (0, Some(folder)) => {
                Value::Bytes(read_named(folder, self.path(record).as_bytes(), "", scratch)?)
            }
            (0, None) => Value::Missing("the folder of images was not found: name it with images="),
            (1, _) => Value::Text(self.path(record)),
            (2, _) => Array::scalar(&self.photos()[record as usize].id).into(),
            (3, _) => self.boxes(record, scratch)?,
            (4, _) => self.rows(record, scratch, |object| [object.label])?.into(),
            (5, _) => self.masks(record, scratch)?,
            _ => self.rows(record, scratch, |object| [i64::from(object.is_crowd)])?.into(),
        })
    }

    fn root(&self) -> Option<&Path> {
        self.images.as_deref()
    }

    fn picture_size(&self, record: u64, _field: usize) -> Option<(u32, u32)> {
        self.size(record)
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let folder = self.images.as_ref().filter(|_| field == 0)?;
        stamp_named(folder, self.path(record).as_bytes(), "", scratch).ok()
    }

    fn describe(&self, record: u64) -> Option<String> {
        Some(self.images.clone().unwrap_or_default().join(self.path(record)).display().to_string())
    }

    fn classes(&self) -> Vec<String> {
        self.summary.classes.clone()
    }

    fn fingerprint(&self) -> u64 {
        self.summary.fingerprint
    }
}
