//! Expanding the paths that a user gives: `~`, variables, `::` lists, braces and wildcards.

use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use glob::{MatchOptions, Pattern};

use super::{Files, braces, hive};
use crate::storage::{Location, Progress, Remotes, Stat, is_litter, refuse_loop};
use crate::types::{Error, ErrorKind, Result};

const SHELL_MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// Expands `paths` to files and folders, and says whether any had a wildcard.
pub(super) fn expand(paths: &[PathBuf], remotes: &Arc<Remotes>) -> Result<(Files, bool)> {
    let template = Location::new("", remotes);
    let (mut locations, mut has_wildcards) = (Files::new(&template), false);
    for path in paths {
        let Some(text) = path.to_str().filter(|_| !expand_home(path).exists()) else {
            add_local(path, &template, &mut locations)?;
            continue;
        };
        if text.starts_with("pipe:") {
            return Err(Error::spec(format!("{text:?} is a command, and flatbatch runs none"))
                .remedy("Give the URL itself, such as s3://bucket/shard-{000..099}.tar."));
        }
        for part in substitute_variables(text)?.split("::") {
            braces::expand(part, &mut |name| {
                add(name, &template, &mut locations).map(|wild| has_wildcards |= wild)
            })?;
        }
    }
    if locations.len() == 0 {
        return Err(Error::spec("the list of paths is empty").remedy("Name at least one."));
    }
    Ok((locations, has_wildcards))
}

/// Replaces `${X}` with the variable `WDS_X`, as WebDataset does.
fn substitute_variables(text: &str) -> Result<String> {
    let Some((before, rest)) = text.split_once("${") else { return Ok(text.to_owned()) };
    let Some((name, after)) = rest.split_once('}') else { return Ok(text.to_owned()) };
    let value = env::var(format!("WDS_{name}")).map_err(|_| {
        Error::spec(format!("{text} needs the variable WDS_{name}")).remedy("Set it.")
    })?;
    Ok(format!("{before}{value}{}", substitute_variables(after)?))
}

/// Adds the matches of `name`, and says whether it has a wildcard.
fn add(name: &str, template: &Location, locations: &mut Files) -> Result<bool> {
    let name = name.strip_prefix("file://").unwrap_or(name);
    let (is_url, first) = (Location::is_url(name.as_bytes()), locations.len());
    let is_literal = || if is_url { name.starts_with("http") } else { Path::new(name).exists() };
    let wildcard = name.find(['*', '?', '[']).filter(|_| !is_literal());
    let invalid = |why| Error::spec(format!("{name:?} is not a valid pattern: {why}"));
    match wildcard {
        None if is_url => locations.push(&template.other(name.as_bytes()), None),
        None => add_local(Path::new(name), template, locations)?,
        Some(wildcard) if is_url => {
            let (folder, rest) = name.split_at(name[..wildcard].rfind('/').map_or(0, |at| at + 1));
            let (folder, pattern) =
                (template.other(folder.as_bytes()), Pattern::new(rest).map_err(invalid)?);
            let is_unasked = |part: &[u8]| {
                hive::is_work_folder(part) && !rest.split('/').any(|given| given.as_bytes() == part)
            };
            let matches = |name: &[u8]| {
                pattern.matches_with(&String::from_utf8_lossy(name), SHELL_MATCHING)
                    && !hive::folders(name).any(is_unasked)
            };
            let progress = Progress::files(None);
            folder.list(&matches, &mut |name, stat| {
                locations.push(&folder.join(name), Some(stat));
                progress.advance(1).map(ControlFlow::Continue)
            })?;
            locations.sort_from(first);
        }
        Some(_) => {
            let pattern = expand_home(Path::new(name));
            let (progress, mut checked) = (Progress::files(None), PathBuf::new());
            // The crate's own rule for leading dots panics on names that are not UTF-8.
            for path in glob::glob(&pattern.to_string_lossy()).map_err(invalid)? {
                let path = path.map_err(|why| {
                    Error::io(format!("cannot list {}", why.path().display()), why.error())
                })?;
                let matched =
                    path.iter().filter(|part| !pattern.iter().any(|given| given == *part));
                let is_ignored = |name: &[u8]| is_litter(name) || hive::is_work_folder(name);
                if !matched.map(OsStrExt::as_bytes).any(is_ignored) {
                    if name.contains("**") {
                        refuse_loops(&path, &pattern, &mut checked)?;
                    }
                    add_local(&path, template, locations)?;
                }
                progress.advance(1)?;
            }
        }
    }
    if locations.len() == first {
        return Err(Error::new(ErrorKind::Io, format!("nothing matches {name}"))
            .remedy("Check the pattern."));
    }
    Ok(wildcard.is_some())
}

/// Refuses a match that `**` reached through a loop of links. `checked` is the folder of the
/// previous match.
fn refuse_loops(path: &Path, pattern: &Path, checked: &mut PathBuf) -> Result<()> {
    let is_new = |folder: &&Path| !pattern.starts_with(folder) && !checked.starts_with(folder);
    for folder in path.ancestors().skip(1).take_while(is_new) {
        fs::metadata(folder).map_or(Ok(()), |target| refuse_loop(folder, &target))?;
    }
    path.parent().unwrap_or(path).clone_into(checked);
    Ok(())
}

fn add_local(path: &Path, template: &Location, locations: &mut Files) -> Result<()> {
    let full = expand_home(path);
    let found = fs::metadata(&full).map_err(|why| missing(path, &why))?;
    // A file keeps its own name, which a link's target may lack.
    let full = if found.is_dir() { fs::canonicalize(full) } else { std::path::absolute(full) };
    let location = template.other(full.map_err(|why| missing(path, &why))?.as_os_str().as_bytes());
    locations.push(&location, Stat::settled(&found));
    Ok(())
}

pub(crate) fn expand_home(path: &Path) -> PathBuf {
    let expanded = || Some(std::env::home_dir()?.join(path.strip_prefix("~").ok()?));
    expanded().filter(|_| !path.exists()).unwrap_or_else(|| path.to_owned())
}

fn missing(path: &Path, why: &io::Error) -> Error {
    if why.kind() != io::ErrorKind::NotFound {
        return Error::io(format!("cannot open {}", path.display()), why);
    }
    let full = std::path::absolute(expand_home(path)).unwrap_or_default();
    let nearest = || {
        let name = full.file_name()?.to_string_lossy();
        let others = fs::read_dir(full.parent()?).ok()?.flatten().take(10_000);
        let others = others.map(|other| other.file_name().to_string_lossy().into_owned());
        let scored = others.map(|other| (strsim::damerau_levenshtein(&name, &other), other));
        scored.min().filter(|&(edits, _)| (1..=name.len() / 3).contains(&edits) && edits <= 2)
    };
    let remedy = match nearest() {
        Some((_, other)) => format!("Did you mean {}?", path.with_file_name(other).display()),
        None => format!("Check the path, which stands for {}.", full.display()),
    };
    Error::new(ErrorKind::Io, format!("{} does not exist", path.display())).remedy(remedy)
}
