//! What a format is asked to open: locations, options, and where its index goes.

use std::ops::ControlFlow;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Files, ends_in, hive};
use crate::storage::{Cache, Location, PARALLEL_STATS, Progress, in_parallel};
use crate::types::{Error, Result, json};

pub(crate) struct Request {
    /// The paths, with patterns expanded. There is at least one. Local paths are absolute, and
    /// local files have their stat. A URL may be a file, a folder or neither.
    pub locations: Files,
    /// Whether any of them was matched by a wildcard, and so was not chosen by name.
    pub has_wildcards: bool,
    pub cache: Cache,
    /// The key of this dataset's index and checkpoints in the cache.
    pub cache_key: u64,
    /// The options that are the format's own.
    pub options: Map<String, Value>,
}

impl Request {
    /// The format's options, in a struct that denies unknown fields.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        json::typed("option", &Value::Object(self.options.clone()))
    }

    /// The named files, and the files in each named folder that end in one of `endings`, sorted.
    pub fn files(&self, endings: &[&str]) -> Result<Files> {
        self.files_among(&self.looked_up()?, endings)
    }

    /// As [`files`](Self::files), but a named URL with such an ending is taken for a file, and has no
    /// stat yet.
    pub fn files_on_trust(&self, endings: &[&str]) -> Result<Files> {
        self.files_among(&self.locations, endings)
    }

    /// The locations, with the stat of each file. Spark's folders are named like files, as in
    /// `out.parquet`, so such a name in a bucket gets a slash if files lie below it.
    fn looked_up(&self) -> Result<Files> {
        let (mut found, mut all) =
            (self.locations.clone(), Files::new(&self.locations.location(0)));
        found.find_all()?;
        let is_folder = |file: usize| {
            let (location, mut has_files) = (found.location(file), false);
            // Some tools mark a folder with an empty object of its name.
            if location.local().is_none() && found.known_stat(file).is_none_or(|s| s.size == 0) {
                let mut note = |_: &[u8], _| {
                    has_files = true;
                    Ok(ControlFlow::Break(()))
                };
                location.list(&|_| true, &mut note).ok();
            }
            has_files
        };
        in_parallel(found.len(), PARALLEL_STATS, is_folder, |file, is_folder| {
            match is_folder {
                true => all.push(&found.location(file).join(b""), None),
                false => all.push(&found.location(file), found.known_stat(file)),
            }
            Ok(())
        })?;
        Ok(all)
    }

    fn files_among(&self, locations: &Files, endings: &[&str]) -> Result<Files> {
        let progress = Progress::files(None);
        let wanted = |path: &[u8]| ends_in(path, endings) && !hive::is_in_work_folder(path);
        expand_folders(locations, endings, |folder, files| {
            let first = files.len();
            folder.list(&wanted, &mut |name, stat| {
                files.push(&folder.join(name), Some(stat));
                progress.advance(1).map(ControlFlow::Continue)
            })?;
            if files.len() == first {
                let cause = format!("no file in {folder} ends in {}", endings.join(" or "));
                return Err(Error::data(cause).remedy("Check the path and the format."));
            }
            files.sort_from(first);
            Ok(())
        })
    }

    /// As [`files`](Self::files), where `add_folder` chooses the files of each named folder.
    #[cfg(feature = "arrow")]
    pub fn files_with(
        &self,
        endings: &[&str],
        add_folder: impl FnMut(&Location, &mut Files) -> Result<()>,
    ) -> Result<Files> {
        expand_folders(&self.looked_up()?, endings, add_folder)
    }
}

fn expand_folders(
    locations: &Files,
    endings: &[&str],
    mut add_folder: impl FnMut(&Location, &mut Files) -> Result<()>,
) -> Result<Files> {
    let mut files = Files::new(&locations.location(0));
    for (location, mut stat) in locations.entries() {
        let by_its_name = location.local().is_none() && ends_in(location.file_name(), endings);
        if stat.is_none() && !by_its_name {
            stat = location.find()?;
        }
        if stat.is_some() || by_its_name {
            files.push(&location, stat);
        } else {
            add_folder(&location, &mut files)?;
        }
    }
    Ok(files)
}
