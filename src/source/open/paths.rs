//! Expanding the paths that a user gives: `~`, variables, `::` lists, braces and wildcards.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use glob::{MatchOptions, Pattern, PatternError};

use super::media::is_media;
use super::{Files, braces, hive};
use crate::storage::{
    Location, PARALLEL_STATS, Progress, Remotes, STAT_RUN, Stat, in_parallel, is_litter,
    refuse_loop,
};
use crate::types::{Error, ErrorKind, Result};

const SHELL_MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// What makes a path more than one name, unless a file has just that name.
const SPECIAL: [&str; 6] = ["{", ":", "*", "?", "[", "\\"];

/// The locations so far. Local paths wait until there are enough to be looked up side by side.
struct Expansion {
    template: Location,
    locations: Files,
    waiting: Vec<PathBuf>,
}

/// Expands `paths` to files and folders, and says whether any had a wildcard.
pub(super) fn expand(paths: &[PathBuf], remotes: &Arc<Remotes>) -> Result<(Files, bool)> {
    let (template, mut has_wildcards) = (Location::new(b"", remotes), false);
    let mut all = Expansion { locations: Files::new(&template), template, waiting: Vec::new() };
    for path in paths {
        let is_special = |text: &&str| SPECIAL.iter().any(|mark| text.contains(mark));
        let Some(text) = path.to_str().filter(is_special).filter(|_| !expand_home(path).exists())
        else {
            all.add_local(path)?;
            continue;
        };
        if text.starts_with("pipe:") {
            return Err(Error::spec(format!("{text:?} is a command, and flatbatch runs none"))
                .remedy("Give the URL itself, such as s3://bucket/shard-{000..099}.tar."));
        }
        for part in substitute_variables(text)?.split("::") {
            braces::expand(part, &mut |name| all.add(name).map(|wild| has_wildcards |= wild))?;
        }
    }
    all.look_up()?;
    if all.locations.len() == 0 {
        return Err(Error::spec("the list of paths is empty").remedy("Name at least one."));
    }
    Ok((all.locations, has_wildcards))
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

impl Expansion {
    fn len(&self) -> usize {
        self.locations.len() + self.waiting.len()
    }

    /// Adds the matches of `name`, and says whether it has a wildcard.
    fn add(&mut self, name: &str) -> Result<bool> {
        let (name, first) = (name.strip_prefix("file://").unwrap_or(name), self.len());
        let (location, mut has_wildcard) =
            (self.template.other(name.as_bytes()), name.contains(WILDCARDS));
        if location.local().is_none() {
            self.look_up()?;
            let url = location.remotes().admit(&location)?;
            has_wildcard &= !url.is_on_web();
            if has_wildcard {
                self.add_remote_matches(&url)?
            } else {
                self.locations.push(&url, None)
            }
        } else {
            has_wildcard = has_wildcard && !Path::new(name).exists();
            if has_wildcard {
                self.add_local_matches(name)?
            } else {
                self.add_local(name.as_ref())?
            }
        }
        if self.len() == first {
            return Err(Error::new(ErrorKind::Io, format!("nothing matches {name}"))
                .remedy("Check the pattern."));
        }
        Ok(has_wildcard)
    }

    /// Folders match too, but a bare `*` that matches files stands for those alone.
    fn add_remote_matches(&mut self, url: &Location) -> Result<()> {
        let name = String::from_utf8_lossy(url.as_bytes());
        let plain = &name[..name.find(WILDCARDS).unwrap_or(0)];
        let (folder, rest) = name.split_at(plain.rfind('/').map_or(0, |at| at + 1));
        let pattern =
            Pattern::new(rest.trim_end_matches('/')).map_err(|why| invalid(&name, &why))?;
        let is_unasked = |part: &[u8]| {
            hive::is_work_folder(part) && !rest.split('/').any(|given| given.as_bytes() == part)
        };
        let matches =
            |name: &[u8]| pattern.matches_with(&String::from_utf8_lossy(name), SHELL_MATCHING);
        let (folder, progress) = (url.other(folder.as_bytes()), Progress::files(None));
        let (first, mut subfolders) = (self.len(), BTreeSet::new());
        let wanted = |name: &[u8]| !hive::folders(name).any(is_unasked) && !hive::is_marker(name);
        folder.list(&wanted, &mut |name, stat| {
            if matches(name) && !rest.ends_with('/') {
                self.locations.push(&folder.join(name), Some(stat));
            } else if let Some(end) =
                memchr::memchr_iter(b'/', name).find(|&at| matches(&name[..at]))
            {
                subfolders.insert(name[..=end].to_vec());
            }
            progress.advance(1).map(ControlFlow::Continue)
        })?;
        if self.len() == first || !rest.ends_with('*') {
            subfolders.iter().for_each(|name| self.locations.push(&folder.join(name), None));
        }
        // Loose files and folders come in the order that they have on a disk.
        let is_shard = |file: usize| {
            self.locations.known_stat(file).is_some()
                && !is_media(self.locations.location(file).file_name())
        };
        match (first..self.len()).all(is_shard) {
            true => self.locations.sort_from(first),
            false => self.locations.sort_by_parts_from(first),
        }
        Ok(())
    }

    fn add_local_matches(&mut self, name: &str) -> Result<()> {
        let pattern = expand_home(Path::new(name));
        let (progress, mut checked) = (Progress::files(None), PathBuf::new());
        // The crate's own rule for leading dots panics on names that are not UTF-8.
        for path in glob::glob(&pattern.to_string_lossy()).map_err(|why| invalid(name, &why))? {
            let path = path.map_err(|why| {
                Error::io(format!("cannot list {}", why.path().display()), why.error())
            })?;
            let matched = path.iter().filter(|part| !pattern.iter().any(|given| given == *part));
            let is_ignored = |name: &[u8]| {
                is_litter(name) || hive::is_work_folder(name) || hive::is_marker(name)
            };
            if !matched.map(OsStrExt::as_bytes).any(is_ignored) {
                if name.contains("**") {
                    refuse_loops(&path, &pattern, &mut checked)?;
                }
                self.add_local(&path)?;
            }
            progress.advance(1)?;
        }
        Ok(())
    }

    fn add_local(&mut self, path: &Path) -> Result<()> {
        self.waiting.push(path.to_owned());
        if self.waiting.len() == STAT_RUN { self.look_up() } else { Ok(()) }
    }

    /// Adds the local paths that are waiting.
    fn look_up(&mut self) -> Result<()> {
        let paths = std::mem::take(&mut self.waiting);
        let find = |at: usize| {
            let full = expand_home(&paths[at]);
            let found = fs::metadata(&full)?;
            // A file keeps its own name, which a link's target may lack.
            let full =
                if found.is_dir() { fs::canonicalize(full) } else { std::path::absolute(full) };
            Ok((full?, Stat::settled(&found)))
        };
        in_parallel(paths.len(), PARALLEL_STATS, find, |at, found: io::Result<_>| {
            let (full, stat) = found.map_err(|why| missing(&paths[at], &why))?;
            self.locations.push(&self.template.other(full.as_os_str().as_bytes()), stat);
            Ok(())
        })
    }
}

fn invalid(pattern: &str, why: &PatternError) -> Error {
    Error::spec(format!("{pattern:?} is not a valid pattern: {why}"))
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
