//! A COCO annotation file, read once into its index.
//!
//! Annotations may come in any order, and before their images. So each is written as it comes, and
//! only its image's id stays in memory until they can be put in order.

use std::collections::BTreeMap;
use std::io::Read;

use bytemuck::Zeroable;
use xxhash_rust::xxh3::Xxh3;

use super::{Object, Photo, Summary, outline, section};
use crate::source::text::{Json, Parsed, Text};
use crate::storage::IndexWriter;
use crate::types::{Error, Result};

/// `classes` has a place for every id up to the largest, unless that is beyond this.
const LARGEST_CLASS: i64 = 1 << 20;
const OTHER_KIND: &str = "Name a file of object instances, such as instances_val2017.json.";

type Writer = IndexWriter<{ section::COUNT }>;

struct Scan<'i> {
    index: &'i mut Writer,
    /// Each image's id, and its number.
    images: Vec<(i64, usize)>,
    /// The id of each annotation's image.
    owners: Vec<i64>,
    categories: BTreeMap<i64, String>,
    outline: Vec<u32>,
    without_outline: usize,
    paths: Xxh3,
}

pub(super) fn scan(reader: &mut dyn Read, stamp: u64, index: &mut Writer) -> Result<()> {
    let mut scan = Scan {
        index,
        images: Vec::new(),
        owners: Vec::new(),
        categories: BTreeMap::new(),
        outline: Vec::new(),
        without_outline: 0,
        paths: Xxh3::new(),
    };
    let mut text = Text::new(reader, None)?;
    if text.peek_after(u8::is_ascii_whitespace)? == Some(b'[') {
        return Err(Error::data("the file is a list, as a model's results are").remedy(OTHER_KIND));
    }
    text.json_object(|text, key| match key {
        _ if text.json(|json, _| json.peek())? != b'[' => pass(text),
        "images" => text.json_list(|text| scan.image(text)),
        "annotations" => text.json_list(|text| scan.annotation(text)),
        "categories" => text.json_list(|text| scan.category(text)),
        _ => text.json_list(pass),
    })?;
    if text.peek_after(u8::is_ascii_whitespace)?.is_some() {
        return Err(Error::data("there is more after the JSON's end").at(text.place(0)));
    }
    scan.finish(stamp)
}

fn pass(text: &mut Text<'_>) -> Result<()> {
    text.json(|json, _| json.value().map(drop))
}

/// Reads an object. Members that are null, or that `member` gives false for, are passed over.
fn members(
    json: &mut Json<'_>,
    mut member: impl FnMut(&mut Json<'_>, &str) -> Parsed<bool>,
) -> Parsed<()> {
    json.object(|json, key| {
        if json.peek()? == b'n' || !member(json, key)? {
            json.value()?;
        }
        Ok(())
    })
}

/// A whole number, even if it is spelt `7.0`, `"7"` or `true`.
fn whole(json: &mut Json<'_>, key: &str) -> Parsed<i64> {
    let value = json.value()?;
    let word = value.trim_matches('"');
    let float = || {
        word.parse::<f64>().ok().filter(|n| n.fract() == 0.0 && n.abs() < 1e15).map(|n| n as i64)
    };
    let truth = || word.parse::<bool>().ok().map(i64::from);
    word.parse().ok().or_else(float).or_else(truth).ok_or_else(|| {
        let value: String = value.chars().take(40).collect();
        json.stop(Error::data(format!("{key:?} is {value}, not a whole number that int64 holds")))
    })
}

fn required<T>(value: Option<T>, owner: &str, key: &str, json: &Json<'_>) -> Parsed<T> {
    value
        .ok_or_else(|| json.stop(Error::data(format!("{owner} has no {key:?}")).remedy(OTHER_KIND)))
}

/// A box's corners. They are NaN if it has not four numbers.
fn corners(json: &mut Json<'_>) -> Parsed<[f32; 4]> {
    let (mut numbers, mut count) = ([0.0; 4], 0);
    json.list(|json| {
        numbers[count % 4] = json.number()?;
        count += 1;
        Ok(())
    })?;
    let [x, y, width, height] = if count == 4 { numbers } else { [f64::NAN; 4] };
    Ok([x, y, x + width, y + height].map(|side| side as f32))
}

impl Scan<'_> {
    fn image(&mut self, text: &mut Text<'_>) -> Result<()> {
        let path = self.index.size(section::PATHS);
        let (photo, mut name) = text.json(|json, _| {
            let (mut id, mut name, mut photo) = (None, None, Photo { path, ..Photo::zeroed() });
            members(json, |json, key| {
                match key {
                    "id" => id = Some(whole(json, key)?),
                    "file_name" => name = Some(json.string()?.into_owned()),
                    "height" => photo.height = whole(json, key)?.try_into().unwrap_or(0),
                    "width" => photo.width = whole(json, key)?.try_into().unwrap_or(0),
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            photo.id = required(id, "an image", "id", json)?;
            let name = name.filter(|name| !name.contains('\0'));
            Ok((photo, required(name, "an image", "file_name", json)?))
        })?;
        name.push('\0');
        self.paths.update(name.as_bytes());
        self.index.push(section::PATHS, name.as_bytes());
        self.index.push(section::PHOTOS, bytemuck::bytes_of(&photo));
        self.images.push((photo.id, self.images.len()));
        Ok(())
    }

    fn annotation(&mut self, text: &mut Text<'_>) -> Result<()> {
        let (owner, mut object) = text.json(|json, _| {
            let (mut owner, mut label) = (None, None);
            let mut object = Object { corners: [f32::NAN; 4], ..Object::zeroed() };
            self.outline.clear();
            members(json, |json, key| {
                match key {
                    "image_id" => owner = Some(whole(json, key)?),
                    "category_id" => label = Some(whole(json, key)?),
                    "iscrowd" => object.is_crowd = (whole(json, key)? != 0).into(),
                    "bbox" => object.corners = corners(json)?,
                    "segmentation" => outline::read(json, &mut self.outline)?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            object.label = required(label, "an annotation", "category_id", json)?;
            Ok((required(owner, "an annotation", "image_id", json)?, object))
        })?;
        let outline: &[u8] = bytemuck::cast_slice(&self.outline);
        (object.outline, object.outline_bytes) =
            (self.index.size(section::OUTLINES), outline.len() as u32);
        self.index.push(section::OUTLINES, outline);
        self.index.push(section::OBJECTS, bytemuck::bytes_of(&object));
        self.without_outline += usize::from(outline.is_empty());
        self.owners.push(owner);
        Ok(())
    }

    fn category(&mut self, text: &mut Text<'_>) -> Result<()> {
        let (id, name) = text.json(|json, _| {
            let (mut id, mut name) = (None, String::new());
            members(json, |json, key| {
                match key {
                    "id" => id = Some(whole(json, key)?),
                    "name" if json.peek()? == b'"' => name = json.string()?.into_owned(),
                    "name" => json.value()?.clone_into(&mut name),
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            Ok((required(id, "a category", "id", json)?, name))
        })?;
        self.categories.insert(id, name);
        Ok(())
    }

    fn finish(mut self, stamp: u64) -> Result<()> {
        if self.images.is_empty() {
            return Err(Error::data("the file lists no images").remedy(OTHER_KIND));
        }
        let (mut warnings, annotations) = (Vec::new(), self.owners.len());
        if let strays @ 1.. = self.put_in_order()? {
            warnings.push(format!(
                "{strays} annotation(s) belong to no listed image, and are left out"
            ));
        }
        let has_masks = self.without_outline < annotations || annotations == 0;
        if let (bare @ 1.., true) = (self.without_outline, has_masks) {
            warnings.push(format!(
                "{bare} annotation(s) have no segmentation, so their masks are empty"
            ));
        }
        let mut classes = Vec::new();
        match self.categories.keys().find(|id| !(0..=LARGEST_CLASS).contains(*id)) {
            Some(id) => {
                warnings.push(format!("classes is empty, since it cannot have a place {id}"))
            }
            None => self.categories.into_iter().for_each(|(id, name)| {
                classes.resize(id as usize, String::new());
                classes.push(name);
            }),
        }
        let summary =
            Summary { stamp, fingerprint: self.paths.digest(), classes, has_masks, warnings };
        self.index.push_json(section::SUMMARY, &summary);
        Ok(())
    }

    /// Lists each image's annotations in the file's order, and counts those without an image.
    fn put_in_order(&mut self) -> Result<usize> {
        let Self { images, owners, index, .. } = self;
        images.sort_unstable();
        if let Some([(id, _), _]) = images.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(
                Error::data(format!("two images have the id {id}")).remedy("Give each its own.")
            );
        }
        let number =
            |id: &i64| images.binary_search_by_key(id, |image| image.0).ok().map(|at| images[at].1);
        let mut next = vec![0u64; images.len() + 1];
        owners.iter().filter_map(number).for_each(|image| next[image + 1] += 1);
        (1..next.len()).for_each(|image| next[image] += next[image - 1]);
        index.push(section::STARTS, bytemuck::cast_slice(&next));

        let mut order = vec![0u64; next[images.len()] as usize];
        for (image, annotation) in
            owners.iter().zip(0..).filter_map(|(id, n)| Some((number(id)?, n)))
        {
            order[next[image] as usize] = annotation;
            next[image] += 1;
        }
        index.push(section::ORDER, bytemuck::cast_slice(&order));
        Ok(owners.len() - order.len())
    }
}
