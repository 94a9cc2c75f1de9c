//! The specs that are used when none was given.

use serde_json::{Map, Value, json};

use super::fields::{Profile, SAMPLE_RATE};
use crate::source::Media;
use crate::types::{DType, ValueType};
use crate::{Dataset, IMAGENET_MEAN, IMAGENET_STD};

const BATCH_SIZE: usize = 64;
/// Fields that hold an image of ids have one of these in their name.
const MASK_WORDS: [&str; 4] = ["mask", "seg", "annotation", "label"];

fn is_mask(field: &Profile) -> bool {
    MASK_WORDS.iter().any(|word| field.name.contains(word))
}

/// The image whose crops and flips the boxes and masks follow.
fn leader<'p>(files: &[Vec<&'p Profile>]) -> Option<&'p Profile> {
    let images = || files.iter().map(|group| group[0]).filter(|f| f.media == Some(Media::Image));
    images().find(|field| !is_mask(field)).or(images().next())
}

/// Whether `field` lies on `leader`. A mask does if it has that size in most records.
fn follows(field: &Profile, leader: &Profile) -> bool {
    let is_boxes_or_masks = match &field.value_type {
        ValueType::Array { dtype: DType::F32, shape } => {
            matches!(
                (&*field.name, &shape[..]),
                ("boxes", [None, Some(4)]) | ("keypoints", [None, _, Some(3)])
            )
        }
        other => matches!(other, ValueType::Image(_)),
    };
    let (alike, unlike) = field.compare_sizes(leader);
    let has_its_size = field.media == Some(Media::Image) && alike > unlike;
    field.present != 0
        && (is_boxes_or_masks || (is_mask(field) && has_its_size && field.name != leader.name))
}

fn follow_op() -> Value {
    json!({"op": "follow", "expr": {"value": "image"}})
}

/// A spec that a model could be trained with: the usual ops for each kind of field.
pub(super) fn training(source: &Value, fields: &[Profile]) -> Value {
    let files = alternatives(fields);
    let leader = leader(&files);
    let is_follower = |field: &Profile| leader.is_some_and(|leader| follows(field, leader));
    let has_followers = fields.iter().any(is_follower);

    let (mut values, mut columns, mut has_bad_records) = (Map::new(), Map::new(), false);
    for group in &files {
        let (field, is_leader) = (group[0], leader.is_some_and(|own| own.name == group[0].name));
        let mut entry = decoding(group);
        let ops = entry["ops"].as_array_mut().expect("it has ops");
        if field.media == Some(Media::Audio) {
            *ops.last_mut().expect("it decodes") =
                json!({"op": "decode_audio", "sample_rate": SAMPLE_RATE, "channels": 1});
            ops.push(json!({"op": "fix_length", "samples": median_length(field)}));
        } else if is_follower(field) {
            ops.last_mut().expect("it decodes")["mode"] = json!("raw");
            ops.push(follow_op());
            has_bad_records |= leader.is_some_and(|leader| field.compare_sizes(leader).1 > 0);
        } else {
            ops.extend([
                match has_followers {
                    true => json!({"op": "random_resized_crop", "size": 384, "scale": [0.6, 1.0]}),
                    false => json!({"op": "random_resized_crop", "size": 224}),
                },
                json!({"op": "random_horizontal_flip"}),
                json!({"op": "normalize", "mean": IMAGENET_MEAN, "std": IMAGENET_STD}),
            ]);
        }
        if is_leader && has_followers {
            values.insert("image".to_owned(), entry);
            entry = json!({"value": "image"});
        }
        let present_in: u32 = group.iter().map(|field| field.present.count_ones()).sum();
        let surveyed = fields.iter().fold(0, |all, field| all | field.present).count_ones();
        // A field that most records lack would make them all bad.
        if is_leader || 2 * present_in > surveyed || files.len() == 1 {
            has_bad_records |= present_in < surveyed || group.iter().any(|field| field.has_bad);
            columns.insert(field.name.clone(), entry);
        }
    }
    for field in fields.iter().filter(|field| field.media.is_none() && field.present != 0) {
        let filled =
            |value| json!({"field": field.name, "ops": [{"op": "fill_missing", "value": value}]});
        let entry = match (&field.value_type, field.has_missing) {
            (ValueType::Text, true) => filled(json!("")),
            (ValueType::Array { dtype: DType::Bool, shape }, true) if shape.is_empty() => {
                filled(json!(false))
            }
            (ValueType::Array { shape, .. }, true) if shape.is_empty() => filled(json!(0)),
            (_, true) => continue,
            (ValueType::Bytes, _) if !files.is_empty() => continue,
            _ if is_follower(field) => json!({"field": field.name, "ops": [follow_op()]}),
            _ => json!(field.name),
        };
        has_bad_records |= field.has_bad;
        columns.insert(field.name.clone(), entry);
    }

    let mut spec = json!({ "source": source });
    if !values.is_empty() {
        spec["values"] = values.into();
    }
    (spec["columns"], spec["batch_size"]) = (or_index(columns), json!(BATCH_SIZE));
    spec["shuffle"] = json!(true);
    if has_bad_records {
        skip_bad_records(&mut spec);
    }
    spec
}

/// Makes a spec skip any number of bad records.
pub(super) fn skip_bad_records(spec: &mut Value) {
    (spec["on_error"], spec["max_error_rate"]) = (json!("skip"), json!(1));
}

/// A spec that reads every field, and decodes those that are files. Boxes and files of masks follow
/// their image, which compares their sizes.
pub(super) fn every_field(fields: &[Profile]) -> Value {
    let leader = leader(&alternatives(fields));
    let is_follower = |field: &Profile| leader.is_some_and(|leader| follows(field, leader));
    let entry = |field: &Profile| match field.media {
        _ if leader.is_some_and(|leader| leader.name == field.name) => json!({"value": "image"}),
        Some(_) => {
            let mut entry = decoding(&[field]);
            let ops = entry["ops"].as_array_mut().expect("it has ops");
            ops.extend(is_follower(field).then(follow_op));
            entry
        }
        None if field.name == "boxes" && is_follower(field) => {
            json!({"field": field.name, "ops": [follow_op()]})
        }
        None => json!(field.name),
    };
    let columns = fields.iter().map(|field| (field.name.clone(), entry(field)));
    let mut spec = json!({ "columns": or_index(columns.collect()) });
    if let Some(leader) = leader {
        spec["values"] = json!({ "image": decoding(&[leader]) });
    }
    spec
}

/// A spec that decodes the images as [`training`] names them, unless there are none.
pub(super) fn images(fields: &[Profile]) -> Option<Value> {
    let groups = alternatives(fields).into_iter().filter(|all| all[0].media == Some(Media::Image));
    let columns: Map<_, _> = groups.map(|all| (all[0].name.clone(), decoding(&all))).collect();
    (!columns.is_empty()).then(|| json!({ "columns": columns }))
}

/// The fields that hold files. Those of one kind that no record has together, such as `jpg` and
/// `png`, form one group.
fn alternatives(fields: &[Profile]) -> Vec<Vec<&Profile>> {
    let mut groups: Vec<Vec<&Profile>> = Vec::new();
    for field in fields.iter().filter(|field| field.media.is_some()) {
        let excludes = |other: &&Profile| {
            (other.media, &other.value_type) == (field.media, &field.value_type)
                && other.present & field.present == 0
        };
        match groups.iter_mut().find(|group| group.iter().all(excludes)) {
            Some(group) => group.push(field),
            None => groups.push(vec![field]),
        }
    }
    groups
}

/// The entry that decodes the first of these fields that a record has.
fn decoding(fields: &[&Profile]) -> Value {
    let names: Vec<_> = fields.iter().map(|field| &field.name).collect();
    let names = if let [one] = names[..] { json!(one) } else { json!(names) };
    let read = (fields[0].value_type == ValueType::Text).then_some("read_file");
    let decode =
        if fields[0].media == Some(Media::Audio) { "decode_audio" } else { "decode_image" };
    let mut ops: Vec<_> = read.into_iter().chain([decode]).map(|op| json!({ "op": op })).collect();
    if fields[0].needs_exif {
        ops[0]["exif"] = json!(true);
    }
    json!({"field": names, "ops": ops})
}

/// The median length of the clips, in whole seconds up to 10.
fn median_length(field: &Profile) -> usize {
    let mut lengths: Vec<_> = field.sizes.values().map(|size| size.1).collect();
    lengths.sort_unstable();
    let median = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    median.div_ceil(SAMPLE_RATE).clamp(1, 10) * SAMPLE_RATE
}

fn or_index(columns: Map<String, Value>) -> Value {
    if columns.is_empty() { json!({ "index": Dataset::INDEX }) } else { columns.into() }
}
