//! Where the label file of an image lies: in a parallel folder, or else beside it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::source::open::media::is_media;
use crate::storage::is_litter;

pub(super) const IMAGE_FOLDERS: [&str; 3] = ["images", "Images", "JPEGImages"];
/// How many levels of folders are searched for a first file of some kind.
const MAX_DEPTH: usize = 5;

pub(crate) struct Layout {
    /// The ending of a label file, without its dot.
    pub ending: &'static str,
    /// What the folder beside one of [`IMAGE_FOLDERS`] may be called.
    pub label_folders: &'static [&'static str],
    /// Tells a user what to open.
    pub remedy: &'static str,
}

/// What a folder holds, in no fixed order. It is empty if the folder cannot be listed.
pub(crate) fn files_in(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| !is_litter(entry.file_name().as_bytes()))
}

pub(super) fn is_folder(entry: &fs::DirEntry) -> bool {
    entry
        .file_type()
        .is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()))
}

/// Whether a file in or below `folder` has a name that is `wanted`.
fn holds(folder: &Path, depth: usize, wanted: &dyn Fn(&OsStr) -> bool) -> bool {
    files_in(folder).any(|entry| match is_folder(&entry) {
        true => depth > 1 && holds(&entry.path(), depth - 1, wanted),
        false => wanted(&entry.file_name()),
    })
}

impl Layout {
    /// Whether a file is named as labels are. labelImg keeps the names of the classes among them.
    pub(super) fn is_label(&self, name: &OsStr) -> bool {
        Path::new(name).extension().is_some_and(|end| end == self.ending) && name != "classes.txt"
    }

    pub fn holds_labels(&self, folder: &Path) -> bool {
        holds(folder, MAX_DEPTH, &|name| self.is_label(name))
    }

    /// Whether `root` has a folder of images beside one of labels. That one holds no images, so the
    /// format `folder` would refuse it as an empty class.
    pub fn matches(&self, root: &Path) -> bool {
        let is_labels = |folder: PathBuf| {
            self.holds_labels(&folder)
                && !holds(&folder, MAX_DEPTH, &|name| is_media(name.as_bytes()))
        };
        IMAGE_FOLDERS.iter().any(|name| root.join(name).is_dir())
            && self.label_folders.iter().map(|name| root.join(name)).any(is_labels)
    }

    /// The folder of images that goes with `folder`, if that is or lies in a folder of labels.
    pub(super) fn images_for(&self, folder: &Path) -> Option<PathBuf> {
        let labels =
            folder.ancestors().take(2).find(|above| is_among(above, self.label_folders))?;
        let below = folder.strip_prefix(labels).ok()?;
        let mut choices = IMAGE_FOLDERS.iter().map(|name| labels.with_file_name(name).join(below));
        choices.find(|images| images.is_dir())
    }
}

/// Whether the last part of `path` is one of `names`.
pub(super) fn is_among(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|own| names.iter().any(|name| own == *name))
}
