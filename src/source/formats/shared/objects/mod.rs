//! The fields of COCO, YOLO and VOC: a record for each image, with a row for each of its objects.

pub(crate) mod layout;
mod mask;

use bytemuck::Pod;

use self::layout::{ImageEntry, Object, Summary, section};
use self::mask::{Canvas, Mask};
use crate::codec::pixels::LONGEST_SIDE;
use crate::ops::DecodeImage;
use crate::source::Field;
use crate::storage::IndexFile;
use crate::sys::{Scratch, Simd};
use crate::types::{Array, DType, Element, Error, ImageType, Result, Stopwatch, ValueType};
use crate::{Image, Op, Sample, Value};

/// What a field holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Image,
    Path,
    ImageId,
    Boxes,
    Labels,
    Masks,
    IsCrowd,
    Keypoints(usize),
    Difficult,
    Captions,
}

/// The first sections of an index file, as [`layout`] describes them.
pub(crate) struct Objects<const N: usize> {
    index: IndexFile<N>,
    pub summary: Summary,
    parts: Vec<Part>,
}

impl<const N: usize> Objects<N> {
    /// The fields before this one tell of the image itself: `image`, `path` and `image_id`.
    pub const FIRST_ANNOTATION: usize = 3;

    pub fn new(index: IndexFile<N>) -> Result<Self> {
        let summary: Summary = index.json(section::SUMMARY)?;
        let mut parts = vec![Part::Image, Part::Path, Part::ImageId];
        if summary.has_objects {
            parts.extend([Part::Boxes, Part::Labels, Part::Masks, Part::IsCrowd]);
        }
        parts.extend(summary.keypoints.map(Part::Keypoints));
        parts.extend(summary.has_difficult.then_some(Part::Difficult));
        parts.extend(summary.has_captions.then_some(Part::Captions));
        Ok(Self { index, summary, parts })
    }

    pub fn records(&self) -> u64 {
        self.entries().len() as u64
    }

    pub fn fields(&self) -> Vec<Field> {
        let masks = ImageType {
            channels: None,
            size: None,
            dtype: DType::U8,
            normalized: false,
            raw: true,
            layered: true,
        };
        let floats = |row: &[usize]| {
            let shape = [None].into_iter().chain(row.iter().copied().map(Some)).collect();
            ValueType::Array { dtype: DType::F32, shape }
        };
        let field = |part: &Part| match *part {
            Part::Image => Field::new("image", ValueType::Bytes),
            Part::Path => Field::new("path", ValueType::Text),
            Part::ImageId if self.summary.has_named_images => {
                Field::new("image_id", ValueType::Text)
            }
            Part::ImageId => Field::new("image_id", ValueType::scalar(DType::I64)),
            Part::Boxes => Field::new("boxes", floats(&[4])),
            Part::Labels => Field::new("labels", ValueType::ragged(DType::I64, 1)),
            Part::Masks => Field::new("masks", ValueType::Image(masks)),
            Part::IsCrowd => Field::new("iscrowd", ValueType::ragged(DType::I64, 1)),
            Part::Keypoints(count) => Field::new("keypoints", floats(&[count, 3])),
            Part::Difficult => Field::new("difficult", ValueType::ragged(DType::I64, 1)),
            Part::Captions => Field::new("captions", ValueType::Text),
        };
        self.parts.iter().map(field).collect()
    }

    /// Reads a field. `image` reads the record's image file.
    pub fn read<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
        image: impl FnOnce() -> Result<Value<'a>>,
    ) -> Result<Value<'a>> {
        let flags = |flag| self.rows(record, scratch, |object| [i64::from(object.has(flag))]);
        Ok(match self.parts[field] {
            Part::Image => image()?,
            Part::Path => Value::Text(match str::from_utf8(self.path(record)) {
                Ok(path) => path,
                Err(_) => scratch.text(&String::from_utf8_lossy(self.path(record)))?,
            }),
            Part::ImageId if self.summary.has_named_images => Value::Text(self.note(record)),
            Part::ImageId => Array::scalar(&self.entries()[record as usize].id).into(),
            Part::Boxes => self.boxes(record, scratch)?,
            Part::Labels => self.rows(record, scratch, |object| [self.label(object)])?.into(),
            Part::Masks => self.masks(record, scratch, image)?,
            Part::IsCrowd => flags(Object::CROWD)?.into(),
            Part::Keypoints(count) => self.keypoints(record, count, scratch)?.into(),
            Part::Difficult => flags(Object::DIFFICULT)?.into(),
            Part::Captions => self.captions(record, scratch)?,
        })
    }

    pub fn path(&self, record: u64) -> &[u8] {
        self.text(record, 0)
    }

    /// What the format has stored beside an image's path.
    pub fn note(&self, record: u64) -> &str {
        str::from_utf8(self.text(record, 1)).unwrap_or_default()
    }

    /// The height and width that an image's objects are for.
    pub fn size(&self, record: u64) -> Option<(u32, u32)> {
        let ImageEntry { height, width, .. } = self.entries()[record as usize];
        let is_valid = |side| (1..=LONGEST_SIDE).contains(&side);
        (is_valid(height) && is_valid(width)).then_some((height, width))
    }

    fn entries(&self) -> &[ImageEntry] {
        bytemuck::cast_slice(self.index.words(section::IMAGES))
    }

    fn text(&self, record: u64, which: usize) -> &[u8] {
        let start = self.entries()[record as usize].path as usize;
        let mut texts = self.index.bytes(section::PATHS)[start..].split(|&byte| byte == 0);
        texts.nth(which).unwrap_or_default()
    }

    fn label(&self, object: &Object) -> i64 {
        self.summary.labels.as_ref().map_or(object.label, |labels| labels[&object.label])
    }

    /// An image's objects and captions, each with its number.
    fn annotations(&self, record: u64) -> impl Iterator<Item = (u64, &Object)> + Clone {
        let starts = &self.index.words(section::STARTS)[record as usize..];
        let numbers = &self.index.words(section::ORDER)[starts[0] as usize..starts[1] as usize];
        let all: &[Object] = bytemuck::cast_slice(self.index.words(section::OBJECTS));
        numbers.iter().map(move |&number| (number, &all[number as usize]))
    }

    fn objects(&self, record: u64) -> impl Iterator<Item = (u64, &Object)> + Clone {
        self.annotations(record).filter(|(_, object)| !object.has(Object::CAPTION))
    }

    fn shapes<'a>(&self, start: u64, bytes: usize, scratch: &'a Scratch) -> Result<&'a [u8]> {
        self.index.read(section::SHAPES, start as usize..start as usize + bytes, scratch)
    }

    /// An array with `row` of each object. A row of one number has no axis of its own.
    fn rows<'a, T: Element + Pod, const WIDTH: usize>(
        &self,
        record: u64,
        scratch: &'a Scratch,
        row: impl Fn(&Object) -> [T; WIDTH],
    ) -> Result<Array<'a>> {
        let rows = scratch.zeroed::<[T; WIDTH]>(self.objects(record).count())?;
        rows.iter_mut().zip(self.objects(record)).for_each(|(to, (_, object))| *to = row(object));
        Array::new(scratch.copy(&[rows.len(), WIDTH][..WIDTH.min(2)])?, rows.as_flattened())
    }

    fn boxes<'a>(&self, record: u64, scratch: &'a Scratch) -> Result<Value<'a>> {
        let boxes = self.rows(record, scratch, |object| object.corners)?;
        if boxes.values::<f32>()?.iter().all(|side| side.is_finite()) {
            return Ok(boxes.into());
        }
        Ok(Value::Missing("one of its annotations has no bbox of four numbers"))
    }

    /// An object with fewer than `count` gets zeros for the rest, which are not visible.
    fn keypoints<'a>(&self, record: u64, count: usize, scratch: &'a Scratch) -> Result<Array<'a>> {
        let rows = self.objects(record).count();
        let points = scratch.zeroed::<[f32; 3]>(rows * count)?;
        for (row, (number, object)) in self.objects(record).enumerate() {
            if object.has(Object::DAMAGED_KEYPOINTS) {
                let cause = "its keypoints are not a list of x, y and visibility for each";
                return Err(Error::data(cause).at(annotation(number)));
            }
            let own = &mut points[row * count..][..object.keypoints.into()];
            let start = object.shapes + u64::from(object.segmentation_bytes);
            let stored = self.shapes(start, size_of_val(own), scratch)?;
            bytemuck::cast_slice_mut(own).copy_from_slice(stored);
        }
        Array::new(scratch.copy(&[rows, count, 3])?, points.as_flattened())
    }

    /// A list in JSON, as other formats give a list of strings.
    fn captions<'a>(&self, record: u64, scratch: &'a Scratch) -> Result<Value<'a>> {
        let captions = self.annotations(record).filter(|(_, each)| each.has(Object::CAPTION));
        let spans = captions.map(|(_, each)| (each.shapes, each.segmentation_bytes as usize));
        let bytes: usize = spans.clone().map(|(_, bytes)| bytes + 1).sum();
        let (list, mut at) = (scratch.filled(1 + bytes.max(1), b',')?, 1);
        for (start, bytes) in spans {
            list[at..][..bytes].copy_from_slice(self.shapes(start, bytes, scratch)?);
            at += bytes + 1;
        }
        (list[0], list[bytes.max(1)]) = (b'[', b']');
        Value::text(list)
    }

    fn masks<'a>(
        &'a self,
        record: u64,
        scratch: &'a Scratch,
        image: impl FnOnce() -> Result<Value<'a>>,
    ) -> Result<Value<'a>> {
        if !self.summary.has_masks {
            return Ok(Value::Missing("no annotation of the dataset has a segmentation"));
        }
        let size = match self.size(record) {
            None => size_of_image(image()?, scratch)?,
            stated => stated,
        };
        let Some(size @ (height, width)) = size else {
            let reason = "the image has no width and height, and its folder was not found";
            return Ok(Value::Missing(reason));
        };
        if height.checked_mul(width).is_none() {
            return Err(Error::data(format!("{width}x{height} is too large for a mask")));
        }
        let (mut objects, canvas) =
            (self.objects(record), &*scratch.put(Canvas::new(size, scratch))?);
        let masks = Image::layered(objects.clone().count(), size, scratch, |_| {
            let (number, object) = objects.next().expect("each layer is asked for once, in order");
            let bytes = self.shapes(object.shapes, object.segmentation_bytes as usize, scratch)?;
            let mask = Mask::new(bytemuck::cast_slice(bytes), canvas);
            Ok(scratch.put(mask.map_err(|error| error.at(annotation(number)))?)?)
        });
        Ok(masks?.into())
    }
}

fn annotation(number: u64) -> String {
    format!("annotation {} of the file", number + 1)
}

/// The height and width of an image file, unless it is missing.
fn size_of_image<'a>(file: Value<'a>, scratch: &'a Scratch) -> Result<Option<(u32, u32)>> {
    if let Value::Missing(_) = file {
        return Ok(None);
    }
    let (decode, stopwatch) = (DecodeImage::new(), Stopwatch::default());
    let mut sample = Sample::new(scratch, &stopwatch, Simd::chosen());
    Ok(match decode.apply(file, &mut sample)? {
        Value::Image(image) => Some((image.shape()[1] as u32, image.shape()[2] as u32)),
        _ => None,
    })
}
