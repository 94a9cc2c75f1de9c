//! The option `split`.

use std::path::{Path, PathBuf};

use super::layout::IMAGE_FOLDERS;
use crate::types::{Result, unknown};

const VALIDATION: [&str; 3] = ["val", "valid", "validation"];

/// The splits of a dataset that has a folder for each: `images/train`, or `train`.
pub(crate) fn split_folders(root: &Path) -> Vec<(String, PathBuf)> {
    let folder = |name: &str| {
        let bases = IMAGE_FOLDERS.iter().map(|images| root.join(images)).chain([root.to_owned()]);
        Some((name.to_owned(), bases.map(|base| base.join(name)).find(|path| path.is_dir())?))
    };
    ["train"].into_iter().chain(VALIDATION).chain(["test"]).filter_map(folder).collect()
}

/// The one of a dataset's `splits` that is `wanted`. If none is wanted, all of them, with a warning
/// if there are several.
pub(crate) fn choose_splits<T>(
    mut splits: Vec<(String, T)>,
    wanted: Option<&str>,
    dataset: &Path,
    warnings: &mut Vec<String>,
) -> Result<Vec<(String, T)>> {
    let (names, dataset) =
        (Vec::from_iter(splits.iter().map(|(name, _)| &**name)), dataset.display());
    let Some(wanted) = wanted else {
        if let [first, _, ..] = names[..] {
            warnings.push(format!(
                "{dataset} has the splits {}, which are read as one dataset. To read one of them, \
                 pass split={first:?}.",
                names.join(", ")
            ));
        }
        return Ok(splits);
    };
    let synonym =
        || names.iter().position(|name| [*name, wanted].iter().all(|n| VALIDATION.contains(n)));
    match names.iter().position(|name| *name == wanted).or_else(synonym) {
        Some(found) => Ok(vec![splits.swap_remove(found)]),
        None => Err(unknown("split", wanted, names).at(dataset)),
    }
}
