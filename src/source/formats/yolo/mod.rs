//! YOLO's labels, as Ultralytics lays them out: a text file for each image, and a `data.yaml`.

mod config;
mod lines;
mod paths;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::config::Config;
use self::lines::Rules;
use super::Format;
use super::shared::label_files::{
    ImageList, Layout, Opening, Scan, choose_splits, local_paths, split_folders,
};
use super::shared::objects::layout::Summary;
use super::shared::sidecars::SidecarOption;
use crate::source::dataset::Opened;
use crate::source::open::media::Media;
use crate::source::open::{Evidence, Request};
use crate::types::{Error, Result, hash_text};

const LAYOUT: Layout = Layout {
    ending: "txt",
    label_folders: &["labels", "Labels"],
    remedy: "Name a data.yaml, or a folder in which images/a.jpg has its labels in labels/a.txt or \
             beside it.",
};

pub(super) const FORMAT: Format = Format {
    matches_content: |head| config::is_yaml(head.file.file_name()).then_some(Evidence::Name),
    matches_layout: |root, request| {
        let has_config = || !matches!(Config::in_folder(root), Ok(None));
        LAYOUT.matches(root) || (request.options.contains_key("split") && has_config())
    },
    ..Format::new("yolo", open)
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    split: Option<String>,
    classes: Option<Vec<String>>,
    kpt_shape: Option<[u64; 2]>,
    sidecars: SidecarOption,
}

fn open(request: &Request) -> Result<Opened> {
    let options: Options = request.options()?;
    let (named, mut warnings) = (local_paths(request, &LAYOUT)?, Vec::new());
    let (first, wanted) = (&named[0], options.split.as_deref());
    let own_config = match named.len() {
        1 if first.is_dir() => Config::in_folder(first)?,
        1 if config::is_yaml(first.as_os_str().as_bytes()) => Some(Config::read(first)?),
        _ => None,
    };
    // Folders, images, and lists of images.
    let places: Vec<PathBuf> = match &own_config {
        Some(config) if !config.splits.is_empty() => {
            paths::of_split(config, wanted, &mut warnings)?
        }
        _ if named.len() == 1 => {
            let root = own_config.as_ref().map_or(&**first, Config::folder);
            let mut chosen = choose_splits(split_folders(root), wanted, root, &mut warnings)?;
            vec![chosen.pop().filter(|_| wanted.is_some()).map_or(root.to_owned(), |(_, at)| at)]
        }
        _ => {
            choose_splits::<()>(Vec::new(), wanted, first, &mut warnings).map(|_| named.clone())?
        }
    };
    let config = own_config.or_else(|| Config::above(first, &mut warnings));
    let classes = match options.classes.or_else(|| config.as_ref()?.classes.clone()) {
        Some(classes) => classes,
        None => config::listed_classes(first)?,
    };
    let rules = Rules::new(classes.len(), options.kpt_shape.or_else(|| config?.kpt_shape))?;
    let settings = hash_text(&format!("{places:?} {classes:?} {:?}", rules.keypoints));
    let opening =
        Opening { request, layout: &LAYOUT, settings, sidecars: &options.sidecars, warnings };
    opening.open(|scan| {
        let mut images = ImageList::default();
        places.iter().try_for_each(|place| add(scan, place, &mut images))?;
        images.sort();
        scan.read_labels(&images, true, |text, size| rules.parse(text, size))?;
        let keypoints = rules.keypoints.map(|(count, _)| count);
        Ok(Summary { classes: classes.clone(), has_masks: true, keypoints, ..Summary::default() })
    })
}

/// Adds a folder of images, an image, or the images that a text file lists.
fn add(scan: &mut Scan<'_>, place: &Path, images: &mut ImageList) -> Result<()> {
    let is_image = |path: &Path| Media::of(path.as_os_str().as_bytes()) == Some(Media::Image);
    if place.is_dir() {
        return scan.add_folder(place, images);
    } else if is_image(place) {
        images.push(place);
        return Ok(());
    }
    let list = scan.text(place)?.unwrap_or_default();
    for (number, line) in lines::numbered(&list) {
        if !is_image(line.as_ref()) || line.contains('\0') {
            let cause = format!("line {number} is no image's path: {:?}", format!("{line:.60}"));
            return Err(Error::data(cause).at(place.display()).remedy(LAYOUT.remedy));
        }
        images.push(&paths::of_listed(place, line));
    }
    Ok(())
}
