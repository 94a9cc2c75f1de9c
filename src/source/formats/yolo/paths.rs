//! Where the paths in a `data.yaml` or a list of images lead. They are often those of the machine
//! that the dataset was made on.

use std::path::{Component, Path, PathBuf};

use super::config::Config;
use crate::source::formats::shared::label_files::choose_splits;
use crate::source::open::expand_home;
use crate::types::{Error, Result};

/// `written` from `base`. No link is followed, since labels lie beside a link to the images, and not
/// beside its target.
fn joined(base: &Path, written: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in base.join(expand_home(written.as_ref())).components() {
        if part == Component::ParentDir && !path.is_symlink() {
            _ = path.pop()
        } else {
            path.push(part)
        }
    }
    path
}

/// The longest end of `written`, of `least` parts or more, that leads anywhere from `base`.
fn by_its_end(base: &Path, written: &str, least: usize) -> Option<PathBuf> {
    let ends = written.match_indices('/').map(|(slash, _)| &written[slash + 1..]);
    let ends = ends.filter(|end| !end.starts_with(['/', '.']) && end.split('/').count() >= least);
    ends.take(32).map(|end| joined(base, end)).find(|path| path.exists())
}

/// The folder or list that a split names, and whether only the end of its path was found.
pub(super) fn of_place(config: &Config, written: &str) -> Option<(PathBuf, bool)> {
    let (folder, written) = (config.folder(), written.replace('\\', "/"));
    let written = written.strip_suffix('/').unwrap_or(&written);
    let path = config.path.as_deref().unwrap_or_default().replace('\\', "/");
    let working = std::env::current_dir().unwrap_or_else(|_| folder.to_owned());
    let mut bases = vec![joined(folder, &path), folder.to_owned()];
    if !path.is_empty() {
        bases.extend([joined(&working, &path), joined(&working.join("datasets"), &path)]);
    }
    // Roboflow writes ../train/images for train/images.
    let spellings = || written.strip_prefix("../").into_iter().chain([written]);
    let mut places = bases.iter().flat_map(|base| spellings().map(|each| joined(base, each)));
    let exact = places.find(|place| place.exists()).map(|place| (place, false));
    exact.or_else(|| Some((by_its_end(folder, written, 1)?, true)))
}

/// The folders and lists of the split that is `wanted`, or else of all that are there.
pub(super) fn of_split(
    config: &Config,
    wanted: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let (file, mut places, mut absent) = (config.file.display(), Vec::new(), None);
    let mut splits = config.splits.clone();
    // A small dataset often validates on what it trains on.
    splits.dedup_by(|later, earlier| wanted.is_none() && later.1 == earlier.1);
    for (split, all) in choose_splits(splits, wanted, &config.file, warnings)? {
        for written in all {
            let Some((place, is_guessed)) = of_place(config, &written) else {
                let cause =
                    format!("{file}: the split {split:?} is in {written}, which does not exist");
                warnings.push(format!("{cause}, and is left out."));
                absent.get_or_insert(cause);
                continue;
            };
            if is_guessed {
                let place = place.display();
                warnings
                    .push(format!("{file}: there is no {written}, so {place} is read instead."));
            }
            places.push(place);
        }
    }
    match absent {
        Some(cause) if wanted.is_some() || places.is_empty() => Err(Error::data(cause)
            .remedy("Give its path from the file's own folder, or set \"path\" to the dataset's.")),
        _ => Ok(places),
    }
}

/// The image that a line of `list` names. If there is none, its record will be bad.
pub(super) fn of_listed(list: &Path, line: &str) -> PathBuf {
    let (folder, line) = (list.parent().unwrap_or(list), line.replace('\\', "/"));
    let path = joined(folder, &line);
    // CVAT puts data/ before each path.
    if path.exists() { path } else { by_its_end(folder, &line, 2).unwrap_or(path) }
}
