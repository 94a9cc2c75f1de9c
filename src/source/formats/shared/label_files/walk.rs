//! Finding images, and the folders of their labels.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layout::{IMAGE_FOLDERS, files_in, is_among, is_folder};
use super::{ImageList, Scan};
use crate::source::open::media::Media;
use crate::storage::{is_litter, refuse_loop};
use crate::types::{Error, Result};

impl Scan<'_> {
    /// Adds the images in and below `top`. Where a folder of images lies beside one of labels, the
    /// other folders there are passed over, since they hold masks and the like.
    pub fn add_folder(&mut self, top: &Path, images: &mut ImageList) -> Result<()> {
        let mut waiting = vec![top.to_owned()];
        while let Some(folder) = waiting.pop() {
            let failed = |why| Error::io(format!("cannot list {}", folder.display()), &why);
            if let Some(found) = self.watch(&folder) {
                refuse_loop(&folder, &found)?;
            }
            let (mut inner, mut own) = (Vec::new(), ImageList::default());
            for entry in fs::read_dir(&folder).map_err(failed)? {
                let entry = entry.map_err(failed)?;
                self.progress.advance(1)?;
                match entry.file_name().as_bytes() {
                    name if is_litter(name) => {}
                    _ if is_folder(&entry) => inner.push(entry.path()),
                    name if Media::of(name) == Some(Media::Image) => own.push(&entry.path()),
                    _ => {}
                }
            }
            let has = |names| inner.iter().any(|path| is_among(path, names));
            if has(&IMAGE_FOLDERS) && has(self.layout.label_folders) {
                inner.retain(|path| is_among(path, &IMAGE_FOLDERS));
            } else {
                own.sort();
                self.count_orphans(&folder, &own);
                own.iter().for_each(|path| images.push(path));
            }
            inner.sort_unstable();
            waiting.extend(inner);
        }
        Ok(())
    }

    /// Counts the label files of a parallel folder that belong to none of the `images` in `folder`.
    fn count_orphans(&mut self, folder: &Path, images: &ImageList) {
        let labels = self.label_folder(folder);
        if labels == folder || self.watch(&labels).is_none() {
            return;
        }
        for name in files_in(&labels).map(|entry| entry.file_name()) {
            let stem = folder.join(&name).with_extension("");
            if self.layout.is_label(&name) && images.with_stem(&stem).is_none() {
                self.orphans.add(labels.join(name).display());
            }
        }
    }

    /// The folder that has the labels of the images in `folder`. Its path has the name of a folder
    /// of labels in place of the last `images`. Without such a folder, it is `folder` itself.
    pub(super) fn label_folder(&mut self, folder: &Path) -> PathBuf {
        let Some(images) = folder.ancestors().find(|above| is_among(above, &IMAGE_FOLDERS)) else {
            return folder.to_owned();
        };
        if self.last_pair.0 != images {
            let layout = self.layout;
            let named = layout.label_folders.iter().map(|name| images.with_file_name(name));
            let mut choices: Vec<_> = named.filter(|path| self.watch(path).is_some()).collect();
            choices.push(images.to_owned());
            let first = choices.iter().position(|choice| layout.holds_labels(choice));
            self.last_pair = (images.to_owned(), choices.swap_remove(first.unwrap_or(0)));
        }
        let below = folder.strip_prefix(images).unwrap_or(folder);
        self.last_pair.1.components().chain(below.components()).collect()
    }
}
