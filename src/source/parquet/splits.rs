//! Noticing a folder that holds several splits, as a Hugging Face repository does.

use std::collections::BTreeMap;

use crate::source::files::Files;
use crate::storage::Location;

/// The words that name each split.
const SPLITS: [&[&str]; 3] = [
    &["train", "training"],
    &["validation", "valid", "val", "dev"],
    &["test", "testing", "eval", "evaluation"],
];

/// A warning, if the `files` that were found in `folder` are of more than one split.
pub(super) fn mixed(folder: &Location, files: &Files) -> Option<String> {
    let (folder, mut found) = (folder.to_string(), BTreeMap::new());
    let folder = folder.trim_end_matches('/');
    for file in 0..files.len() {
        let name = files.location(file).to_string();
        let Some(name) = name.strip_prefix(folder).filter(|name| name.starts_with('/')) else {
            continue;
        };
        if let Some((split, end)) = split_of(name) {
            let rest = if name[end..].contains('/') { "*/**/*" } else { "*" };
            found.entry(split).or_insert_with(|| format!("{folder}{}{rest}.parquet", &name[..end]));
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
        let is_word = |known: &&str| word.eq_ignore_ascii_case(known.as_bytes());
        SPLITS.iter().position(|words| words.iter().any(is_word)).map(|split| (split, end - 1))
    })
}
