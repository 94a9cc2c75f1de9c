//! Where a COCO dataset's annotations and images lie.

use std::path::{Path, PathBuf};

use memchr::memmem;

use super::images::Images;
use crate::source::open::{Head, Request, expand_home};
use crate::storage::{Location, Stat};
use crate::types::{Error, ErrorKind, Result};

/// Whether a file begins like COCO annotations.
pub(super) fn is_coco(head: &Head) -> bool {
    // Some tools write the lists as objects keyed by id. A table's row may have such an object too.
    let is_keyed_by_id = |(key, member): (&str, &str)| {
        let start = memmem::find(&head.json, format!("\"{key}\":{{").as_bytes());
        let first = start.and_then(|start| head.json[start..].split(|&byte| byte == b'{').nth(2));
        first.is_some_and(|first| memmem::find(first, member.as_bytes()).is_some())
    };
    ["images", "annotations", "categories"].iter().any(|key| head.has_json_list(key))
        || [("images", "file_name"), ("annotations", "image_id")].into_iter().any(is_keyed_by_id)
}

/// The one annotation file that the request names, or that its folder holds.
pub(super) fn annotations(request: &Request) -> Result<(Location, Stat)> {
    let mut files = request.files(&[".json"])?;
    let mut choices: Vec<_> = (0..files.len()).collect();
    let is_instances = |&file: &usize| files.location(file).file_name().starts_with(b"instances");
    if request.locations.len() == 1 && choices.iter().any(is_instances) {
        choices.retain(is_instances);
    }
    if let [file] = choices[..] {
        return Ok((files.location(file), files.stat(file)?));
    }
    let names: Vec<_> =
        choices.iter().take(8).map(|&file| files.location(file).to_string()).collect();
    Err(Error::spec(format!("there are {} annotation files: {}", choices.len(), names.join(", ")))
        .remedy("Name one. concat() joins the datasets of several."))
}

/// The folder that the `images` option names.
pub(super) fn named_images(folder: &Path) -> Result<PathBuf> {
    if Location::is_url(folder.as_os_str().as_encoded_bytes()) {
        return Ok(folder.to_owned());
    }
    expand_home(folder).canonicalize().ok().filter(|folder| folder.is_dir()).ok_or_else(|| {
        Error::new(ErrorKind::Io, format!("images: there is no folder {}", folder.display()))
            .remedy("Give the path, from the working folder, of the one that each file_name is in.")
    })
}

/// The folder near `annotations` that holds one of the `probes`, as val2017 lies beside
/// annotations/instances_val2017.json.
pub(super) fn guessed_images(annotations: &Path, probes: &[&str]) -> Option<Images> {
    let name = annotations.file_name()?.to_str()?;
    let stem = name.rsplit_once(".json").map_or(name, |(stem, _)| stem);
    let tails = stem.match_indices(['_', '-']).map(|(at, _)| &stem[at + 1..]);
    let splits = std::iter::once(stem)
        .chain(tails)
        .flat_map(|split| [split.into(), Path::new("images").join(split)]);
    let folders = splits.chain(["", "images", "data", "JPEGImages", "coco"].map(PathBuf::from));
    let near = folders.flat_map(|folder| {
        annotations.ancestors().skip(1).take(2).map(move |base| base.join(&folder))
    });
    Images::among(near, probes)
}
