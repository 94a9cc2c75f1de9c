//! Warnings about a folder that holds train, validation and test splits, as a Hugging Face
//! repository does.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Files, Request};

/// The words that name each split.
const SPLITS: [&[&str]; 3] = [
    &["train", "training"],
    &["validation", "valid", "val", "dev"],
    &["test", "testing", "eval", "evaluation"],
];

/// A warning, if the `classes` of the folder `root` are all named like splits.
pub(crate) fn splits_as_classes(root: &Path, classes: &[String]) -> Option<String> {
    let are_splits =
        classes.len() > 1 && classes.iter().all(|class| named(class.as_bytes()).is_some());
    let (root, classes) = (root.display(), are_splits.then(|| classes.join(", "))?);
    Some(format!("The classes of {root} are {classes}. Did you mean to open one of them?"))
}

/// A warning, if one folder was named and the `files` in it are of more than one split.
pub(crate) fn mixed_splits(request: &Request, files: &Files) -> Option<String> {
    let folder = (request.locations.len() == 1).then(|| request.locations.location(0))?;
    let (folder, mut found) = (folder.to_string(), BTreeMap::new());
    let folder = folder.trim_end_matches('/');
    for name in files.entries().map(|(file, _)| file.to_string()) {
        if let Some(name) = name.strip_prefix(folder).filter(|name| name.starts_with('/'))
            && let Some((split, end)) = split_of(name)
        {
            let rest = if name[end..].contains('/') { "*/**/*" } else { "*" };
            let ending = name.rsplit('.').next().unwrap_or_default();
            found
                .entry(split)
                .or_insert_with(|| format!("{folder}{}{rest}.{ending}", &name[..end]));
        }
    }
    let names: Vec<_> = found.keys().map(|&split| SPLITS[split][0]).collect();
    let pattern = found.values().next().filter(|_| names.len() > 1)?;
    Some(format!(
        "{folder} holds the splits {}, which are read as one dataset. To read one of them, open a \
         pattern such as {pattern:?}.",
        names.join(" and ")
    ))
}

/// The first split that a word of `name` names, and where that word ends.
fn split_of(name: &str) -> Option<(usize, usize)> {
    let mut end = 0;
    name.as_bytes().split(|byte| !byte.is_ascii_alphabetic()).find_map(|word| {
        end += word.len() + 1;
        named(word).map(|split| (split, end - 1))
    })
}

fn named(word: &[u8]) -> Option<usize> {
    let is_word = |known: &&str| word.eq_ignore_ascii_case(known.as_bytes());
    SPLITS.iter().position(|words| words.iter().any(is_word))
}
