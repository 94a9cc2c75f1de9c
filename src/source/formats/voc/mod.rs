//! Pascal VOC: an XML file of boxes for each image, as the challenge has them and labelImg writes them.

mod xml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Format;
use super::shared::label_files::{
    ImageList, Layout, Opening, Scan, choose_splits, files_in, local_paths, split_folders,
};
use super::shared::objects::layout::Summary;
use super::shared::sidecars::SidecarOption;
use crate::source::dataset::Opened;
use crate::source::open::Request;
use crate::types::{Error, ErrorKind, Result, hash_text};

const LAYOUT: Layout = Layout {
    ending: "xml",
    label_folders: &["Annotations", "annotations", "labels"],
    remedy: "Name a folder in which JPEGImages/a.jpg has its objects in Annotations/a.xml or beside it.",
};

pub(super) const FORMAT: Format = Format {
    matches_layout: |root, request| {
        LAYOUT.matches(root) || (request.options.contains_key("split") && LAYOUT.holds_labels(root))
    },
    ..Format::new("voc", open)
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    split: Option<String>,
    classes: Option<Vec<String>>,
    sidecars: SidecarOption,
}

/// The splits of the dataset at `root`. Each is a list of names in `ImageSets`, or else a folder.
fn splits(root: &Path, wanted: Option<&str>) -> Vec<(String, PathBuf)> {
    let sets = root.join("ImageSets");
    let list = |name: &str| {
        let files = [sets.join(format!("Main/{name}.txt")), sets.join(format!("{name}.txt"))];
        Some((name.to_owned(), files.into_iter().find(|file| file.is_file())?))
    };
    match wanted.and_then(list) {
        Some(found) => vec![found],
        None if files_in(&sets).next().is_none() => split_folders(root),
        None => ["train", "val", "trainval", "test"].into_iter().filter_map(list).collect(),
    }
}

fn open(request: &Request) -> Result<Opened> {
    let options: Options = request.options()?;
    let (named, mut warnings) = (local_paths(request, &LAYOUT)?, Vec::new());
    if let Some(file) = named.iter().find(|path| !path.is_dir()) {
        return Err(Error::spec(format!("{} is no folder", file.display())).remedy(LAYOUT.remedy));
    }
    let wanted = options.split.as_deref();
    let mut parts = Vec::new();
    for root in &named {
        let mut chosen = choose_splits(splits(root, wanted), wanted, root, &mut warnings)?;
        parts.push((root, chosen.pop().filter(|_| wanted.is_some()).map(|(_, place)| place)));
    }
    let settings = hash_text(&format!("{parts:?}"));
    let opening =
        Opening { request, layout: &LAYOUT, settings, sidecars: &options.sidecars, warnings };
    opening.open(|scan| {
        let (mut classes, mut records) =
            (Classes::new(options.classes.as_deref()), ImageList::default());
        for (root, split) in &parts {
            let mut images = ImageList::default();
            scan.add_folder(root, &mut images)?;
            images.sort();
            if let Some(split) = split {
                classes.learn(scan, &images)?;
                images = of_split(scan, split, images)?;
            }
            images.iter().for_each(|image| records.push(image));
        }
        scan.read_labels(&records, false, |text, _| xml::parse(text, |name| classes.number(name)))?;
        Ok(Summary { has_difficult: true, ..classes.into_summary() })
    })
}

/// Those of `all` that lie in the folder `split`, or that the file `split` lists, in its order.
fn of_split(scan: &mut Scan<'_>, split: &Path, mut all: ImageList) -> Result<ImageList> {
    if split.is_dir() {
        all.retain(|image| image.starts_with(split));
        return Ok(all);
    }
    let (folder, mut listed) = (all.common_folder(), ImageList::default());
    let list = scan.text(split)?.unwrap_or_default().replace('\0', "\u{fffd}");
    for name in list.split(['\r', '\n']).map(str::trim).filter(|name| !name.is_empty()) {
        let stem = folder.join(name);
        // A name without an image makes a bad record.
        let image = all.with_stem(&stem).or(stem.is_file().then_some(&stem)).map(Path::to_owned);
        listed.push(&image.unwrap_or_else(|| folder.join(format!("{name}.jpg"))));
    }
    Ok(listed)
}

/// The classes that were given, or else all names that occur, in sorted order.
struct Classes<'g> {
    given: Option<&'g [String]>,
    /// Unless they were given, names are numbered as they are met.
    numbers: BTreeMap<String, i64>,
}

impl<'g> Classes<'g> {
    fn new(given: Option<&'g [String]>) -> Self {
        Self { given, numbers: given.into_iter().flatten().cloned().zip(0..).collect() }
    }

    fn number(&mut self, name: &str) -> Result<i64> {
        if let Some(&number) = self.numbers.get(name) {
            return Ok(number);
        } else if self.given.is_some() {
            let cause = format!("the class {:?} is not among classes", format!("{name:.60}"));
            return Err(Error::data(cause).remedy("Add it to that option, or correct the file."));
        }
        let next = self.numbers.len() as i64;
        Ok(*self.numbers.entry(name.to_owned()).or_insert(next))
    }

    /// Meets the classes of all `images`, so that every split numbers them alike.
    fn learn(&mut self, scan: &mut Scan<'_>, images: &ImageList) -> Result<()> {
        for image in images.iter().take(if self.given.is_some() { 0 } else { usize::MAX }) {
            let file = scan.label_path(image);
            match scan.text(&file) {
                Ok(text) => drop(xml::parse(&text.unwrap_or_default(), |name| self.number(name))),
                Err(error) if error.kind() == ErrorKind::Data => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn into_summary(self) -> Summary {
        let (classes, labels) = match self.given {
            Some(given) => (given.to_vec(), None),
            None => {
                let labels = self.numbers.values().copied().zip(0..).collect();
                (self.numbers.into_keys().collect(), Some(labels))
            }
        };
        Summary { classes, labels, ..Summary::default() }
    }
}
