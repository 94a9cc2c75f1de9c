//! A COCO annotation file, read once into its index.
//!
//! Annotations may come in any order, and before their images. So each is written as it comes, and
//! only its image's id stays in memory until they can be put in order.

use std::io::Read;

use bytemuck::Zeroable;
use xxhash_rust::xxh3::Xxh3;

use super::categories::Categories;
use super::images::ending;
use super::scalars::{self, Id, number};
use super::{keypoints, segmentation};
use crate::source::formats::shared::objects::layout::{ImageEntry, Object, Summary, section};
use crate::source::formats::shared::text::{Json, Parsed, Text};
use crate::storage::IndexWriter;
use crate::types::{Error, Result};

const OTHER_KIND: &str =
    "Name a file of objects, keypoints or captions, such as instances_val2017.json.";

type Writer = IndexWriter<{ section::COUNT }>;

#[derive(Default)]
struct Scan {
    /// Each image's id, and its number.
    images: Vec<(Id, usize)>,
    /// The id of each annotation's image, and the first such id that is a name.
    image_ids: Vec<Id>,
    named_image_id: Option<String>,
    categories: Categories,
    has_annotations: bool,
    /// Whether some image holds a list of objects itself, which is not read.
    has_inner_annotations: bool,
    segmentation: Vec<u32>,
    without_segmentation: usize,
    keypoints: Vec<f32>,
    /// The most that an annotation has, if any has some.
    most_keypoints: Option<usize>,
    captions: usize,
    paths: Xxh3,
}

pub(super) fn scan(reader: &mut dyn Read, stamp: u64, index: &mut Writer) -> Result<()> {
    let mut scan = Scan::default();
    let mut text = Text::new(reader, None)?;
    if text.peek_after(u8::is_ascii_whitespace)? == Some(b'[') {
        return Err(Error::data("the file is a list, as a model's results are").remedy(OTHER_KIND));
    }
    text.json_object(|text, key| match key {
        "images" => items(text, key, |text, id| scan.image(text, id, index)),
        "annotations" => {
            scan.has_annotations |= peek(text)? != b'n';
            items(text, key, |text, id| match (peek(text)?, id) {
                (b'[', Some(_)) => text.json_list(|text| scan.annotation(text, id, index)),
                _ => scan.annotation(text, None, index),
            })
        }
        "categories" => items(text, key, |text, id| scan.category(text, id)),
        _ if peek(text)? == b'[' => text.json_list(skip_value),
        _ => skip_value(text),
    })?;
    if text.peek_after(u8::is_ascii_whitespace)?.is_some() {
        return Err(Error::data("there is more after the JSON's end").at(text.location(0)));
    }
    scan.finish(stamp, index)
}

fn peek(text: &mut Text<'_>) -> Result<u8> {
    text.json(|json, _| json.peek())
}

fn skip_value(text: &mut Text<'_>) -> Result<()> {
    text.json(|json, _| json.value().map(drop))
}

/// Reads the items of the list called `name`. Where that is an object, `item` gets each one's key.
fn items(
    text: &mut Text<'_>,
    name: &str,
    mut item: impl FnMut(&mut Text<'_>, Option<&str>) -> Result<()>,
) -> Result<()> {
    let refuse = |text: &Text<'_>| {
        let cause =
            format!("{name:?} is neither a list of objects nor an object that holds them by id");
        Err(Error::data(cause).at(text.location(0)).remedy("Write it as a list of objects."))
    };
    let mut checked = |text: &mut Text<'_>, key: Option<&str>| match (peek(text)?, name, key) {
        (b'{', ..)
        | (b'[', "annotations", Some(_))
        | (b'"' | b'0'..=b'9', "categories", Some(_)) => item(text, key),
        _ => refuse(text),
    };
    match peek(text)? {
        b'[' => text.json_list(|text| checked(text, None)),
        b'{' => text.json_object(|text, key| checked(text, Some(key))),
        b'n' => skip_value(text),
        _ => refuse(text),
    }
}

/// Reads an object. Members that are null or NaN, or for which `member` returns false, are skipped.
fn members<'t>(
    json: &mut Json<'t>,
    mut member: impl FnMut(&mut Json<'t>, &str) -> Parsed<bool>,
) -> Parsed<()> {
    json.object(|json, key| {
        if matches!(json.peek()?, b'n' | b'N') || !member(json, key)? {
            json.value()?;
        }
        Ok(())
    })
}

fn required<T>(value: Option<T>, owner: &str, key: &str, json: &Json<'_>) -> Parsed<T> {
    value.ok_or_else(|| {
        json.stop(Error::data(format!("{owner} has no {key:?}")).remedy("Give it one."))
    })
}

/// A box's corners. They are NaN if it has not four numbers.
fn corners(json: &mut Json<'_>) -> Parsed<[f32; 4]> {
    fn gather(json: &mut Json<'_>, numbers: &mut [f64; 4], count: &mut usize) -> Parsed<()> {
        if json.peek()? == b'[' {
            return json.list(|json| gather(json, numbers, count));
        }
        numbers[*count % 4] = number(json)?;
        *count += 1;
        Ok(())
    }
    // Two inner lists may be two corners, so only one list around the whole box is read.
    let (mut numbers, mut count, mut lists) = ([0.0; 4], 0, 0);
    if json.peek()? == b'[' {
        json.list(|json| {
            lists += usize::from(json.peek()? == b'[');
            gather(json, &mut numbers, &mut count)
        })?;
    } else {
        json.value()?;
    }
    let [x, y, width, height] = if count == 4 && lists < 2 { numbers } else { [f64::NAN; 4] };
    Ok([x, y, x + width, y + height].map(|side| side as f32))
}

/// A height or a width. It is 0 unless it is a whole number.
fn side(json: &mut Json<'_>) -> Parsed<u32> {
    number(json).map(|side| if side.fract() == 0.0 { side as u32 } else { 0 })
}

impl Scan {
    /// `key` is the image's own in an object of images.
    fn image(&mut self, text: &mut Text<'_>, key: Option<&str>, index: &mut Writer) -> Result<()> {
        let path = index.size(section::PATHS);
        let (entry, id, name, id_text) = text.json(|json, _| {
            let (mut id, mut entry) = (None, ImageEntry { path, ..ImageEntry::zeroed() });
            // In order of preference.
            let mut names: [Option<String>; 3] = Default::default();
            members(json, |json, key| {
                match key {
                    "id" => id = Some(Id::read(json, key)?),
                    "file_name" => names[0] = Some(json.string()?.into_owned()),
                    "filename" => names[1] = Some(scalars::text(json)?.into_owned()),
                    // LVIS names COCO's images by the folder and the name at the end of a URL.
                    "coco_url" if names[0].is_none() => {
                        let url = scalars::text(json)?;
                        let path = url.split('?').next().unwrap_or_default();
                        names[2] = Some(ending(path, 2).to_owned());
                    }
                    "height" => entry.height = side(json)?,
                    "width" => entry.width = side(json)?,
                    "annotations" | "objects" if matches!(json.peek()?, b'[' | b'{') => {
                        self.has_inner_annotations |= json.value()?.contains(':');
                    }
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let (id, id_text) =
                required(id.or_else(|| key.map(Id::of_key)), "an image", "id", json)?;
            let name = names.into_iter().flatten().next().filter(|name| !name.contains('\0'));
            let name = required(name, "an image", "file_name", json)?;
            Ok((ImageEntry { id: id.key, ..entry }, id, name, id_text.replace('\0', "\u{fffd}")))
        })?;
        for part in [name.as_bytes(), b"\0"] {
            self.paths.update(part);
            index.push(section::PATHS, part);
        }
        index.push(section::PATHS, &[id_text.as_bytes(), b"\0"].concat());
        index.push(section::IMAGES, bytemuck::bytes_of(&entry));
        self.images.push((id, self.images.len()));
        Ok(())
    }

    /// `key` is that of the list that it is in, where each image has a list.
    fn annotation(
        &mut self,
        text: &mut Text<'_>,
        key: Option<&str>,
        index: &mut Writer,
    ) -> Result<()> {
        let (mut object, caption) = text.json(|json, _| {
            let (mut owner, mut label, mut caption, mut other_kind) = (None, None, None, false);
            let mut object = Object { corners: [f32::NAN; 4], ..Object::zeroed() };
            let (mut is_crowd, mut has_valid_keypoints) = (false, true);
            self.segmentation.clear();
            self.keypoints.clear();
            members(json, |json, key| {
                match key {
                    "image_id" => owner = Some(Id::read(json, key)?),
                    "category_id" => label = Some(Id::read(json, key)?),
                    "iscrowd" => is_crowd = number(json)?.abs() > 0.0,
                    "bbox" => object.corners = corners(json)?,
                    "segmentation" => segmentation::read(json, &mut self.segmentation)?,
                    "keypoints" => {
                        has_valid_keypoints = keypoints::read(json, &mut self.keypoints)?
                    }
                    "caption" if json.peek()? == b'"' => caption = Some(json.string()?),
                    _ => {
                        other_kind |= matches!(key, "segments_info" | "video_id");
                        return Ok(false);
                    }
                }
                Ok(true)
            })?;
            // An annotation with a category is an object, even if it has a caption.
            let caption = caption.filter(|_| label.is_none());
            let (owner, has_kind) =
                (owner.or_else(|| key.map(Id::of_key)), label.is_some() || caption.is_some());
            let Some((owner, owner_text)) = owner.filter(|_| has_kind) else {
                let lacking = if has_kind { "image_id" } else { "category_id" };
                let error = Error::data(format!("an annotation has no {lacking:?}"));
                let remedy = if other_kind { OTHER_KIND } else { "Give it one." };
                return Err(json.stop(error.remedy(remedy)));
            };
            if owner.is_name && self.named_image_id.is_none() {
                self.named_image_id = Some(owner_text.into_owned());
            }
            // The whole annotation has been read, so this closure will not run again for it.
            if let Some((label, label_text)) = label {
                self.categories.note_use(label, &label_text);
                object.label = label.key;
            }
            self.image_ids.push(owner);
            object.flags = (Object::CROWD * u16::from(is_crowd))
                | (Object::DAMAGED_KEYPOINTS * u16::from(!has_valid_keypoints));
            Ok((object, caption.map(|caption| serde_json::Value::from(caption).to_string())))
        })?;
        object.shapes = index.size(section::SHAPES);
        if let Some(caption) = caption {
            (object.flags, object.segmentation_bytes) = (Object::CAPTION, caption.len() as u32);
            index.push(section::SHAPES, caption.as_bytes());
            self.captions += 1;
        } else {
            object.segmentation_bytes = size_of_val(&self.segmentation[..]) as u32;
            object.keypoints = (self.keypoints.len() / 3) as u16;
            index.push(section::SHAPES, bytemuck::cast_slice(&self.segmentation));
            index.push(section::SHAPES, bytemuck::cast_slice(&self.keypoints));
            self.without_segmentation += usize::from(self.segmentation.is_empty());
            if object.keypoints > 0 || object.has(Object::DAMAGED_KEYPOINTS) {
                self.most_keypoints = self.most_keypoints.max(Some(object.keypoints.into()));
            }
        }
        index.push(section::OBJECTS, bytemuck::bytes_of(&object));
        Ok(())
    }

    /// `key` is the category's own in an object of categories: its id, or its name.
    fn category(&mut self, text: &mut Text<'_>, key: Option<&str>) -> Result<()> {
        let (id, name) = text.json(|json, _| {
            let (mut id, mut name) = (key.map(Id::of_key), None);
            match json.peek()? {
                b'{' => members(json, |json, key| {
                    match key {
                        "id" => id = Some(Id::read(json, key)?),
                        "name" => name = Some(scalars::text(json)?),
                        _ => return Ok(false),
                    }
                    Ok(true)
                })?,
                b'"' => name = Some(json.string()?),
                _ => (id, name) = (Some(Id::read(json, "id")?), key.map(Into::into)),
            }
            let (id, id_text) = required(id, "a category", "id", json)?;
            Ok((id, name.or(id.is_name.then_some(id_text)).unwrap_or_default().into_owned()))
        })?;
        self.categories.listed.push((id, name));
        Ok(())
    }

    fn finish(mut self, stamp: u64, index: &mut Writer) -> Result<()> {
        if self.images.is_empty() {
            return Err(Error::data("the file lists no images").remedy(OTHER_KIND));
        } else if self.has_inner_annotations && self.image_ids.is_empty() {
            return Err(Error::data("its annotations lie inside its images").remedy(
                "Move them to one list called \"annotations\", each with an \"image_id\".",
            ));
        }
        let (mut warnings, objects) = (Vec::new(), self.image_ids.len() - self.captions);
        if !self.has_annotations {
            warnings
                .push("it has no list called \"annotations\", so no image has objects".to_owned());
        }
        let has_named_images = self.sort_images()?;
        if let orphans @ 1.. = self.group_by_image(index) {
            warnings.push(format!(
                "{orphans} annotation(s) belong to no listed image, and are left out"
            ));
        }
        let has_masks = self.without_segmentation < objects || objects == 0;
        if let (bare @ 1.., true) = (self.without_segmentation, has_masks) {
            warnings.push(format!(
                "{bare} annotation(s) have no segmentation, so their masks are empty"
            ));
        }
        let (classes, labels) = self.categories.finish(&mut warnings)?;
        let summary = Summary {
            stamp,
            fingerprint: self.paths.digest(),
            classes,
            labels,
            has_named_images,
            has_objects: objects > 0 || self.captions == 0,
            has_masks,
            keypoints: self.most_keypoints,
            has_difficult: false,
            has_captions: self.captions > 0,
            warnings,
        };
        index.push_json(section::SUMMARY, &summary);
        Ok(())
    }

    /// Sorts the images by id, and says whether their ids must be given as text.
    fn sort_images(&mut self) -> Result<bool> {
        self.images.sort_unstable();
        let pairs = || self.images.windows(2).map(|pair| (pair[0], pair[1]));
        if let Some(((id, one), (_, other))) = pairs().find(|(a, b)| a.0 == b.0) {
            let id = if id.is_name { "one id".to_owned() } else { format!("the id {}", id.key) };
            let cause =
                format!("two images have {id}: numbers {} and {} of the list", one + 1, other + 1);
            return Err(Error::data(cause).remedy("Give each its own."));
        }
        let has_names = self.images.iter().any(|(id, _)| id.is_name)
            || pairs().any(|(a, b)| a.0.key == b.0.key);
        if let (Some(name), false) = (&self.named_image_id, has_names) {
            let cause = format!("an \"image_id\" is {name:?}, but the ids of images are numbers");
            return Err(Error::data(cause).remedy("Give each annotation the id of its image."));
        }
        Ok(has_names)
    }

    /// Lists each image's annotations in the file's order, and counts those without an image.
    fn group_by_image(&self, index: &mut Writer) -> usize {
        let Self { images, image_ids, .. } = self;
        let number = |id: &Id| match &images[images.partition_point(|image| image.0.key < id.key)..]
        {
            [_, (next, _), ..] if next.key == id.key => {
                images.binary_search_by_key(id, |image| image.0).ok().map(|at| images[at].1)
            }
            onwards => onwards.first().filter(|image| image.0.key == id.key).map(|image| image.1),
        };
        let mut next = vec![0u64; images.len() + 1];
        image_ids.iter().filter_map(number).for_each(|image| next[image + 1] += 1);
        (1..next.len()).for_each(|image| next[image] += next[image - 1]);
        index.push(section::STARTS, bytemuck::cast_slice(&next));

        let mut order = vec![0u64; next[images.len()] as usize];
        for (annotation, id) in (0..).zip(image_ids) {
            let Some(image) = number(id) else { continue };
            order[next[image] as usize] = annotation;
            next[image] += 1;
        }
        index.push(section::ORDER, bytemuck::cast_slice(&order));
        image_ids.len() - order.len()
    }
}
