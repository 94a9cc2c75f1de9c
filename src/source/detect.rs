//! Telling a dataset's format from its names, and where those do not say, from its content.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::io::Read;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::request::{Request, ends_in};
use super::unread::Unread;
use super::{folder, hive, mds, table, webdataset};
use crate::storage::{Location, is_litter, unpacked};
use crate::types::{Error, ErrorKind, Result};

/// How much of a folder is looked at: entries in each folder, and folders.
const ENTRIES: usize = 4000;
const FOLDERS: usize = 12;
/// The files of unknown names that are looked into, where no name tells the format.
const UNKNOWN_FILES: usize = 4;
const HEAD: u64 = 64 << 10;

/// The format of the first place that is named.
pub(super) fn detect(request: &Request) -> Result<&'static str> {
    let place = request.places.location(0);
    if request.options.contains_key("images") {
        return Ok("coco");
    }
    // The manifest comes first, since a web server answers for a folder as if it were a file.
    let (is_remote, is_file) = (place.local().is_none(), request.places.known(0).is_some());
    match by_name(place.file_name()) {
        Some(format) if is_file || is_remote => Ok(format),
        _ if !is_file && has_manifest(&place)? => Ok("mds"),
        _ if place.find()?.is_some() => by_content(&place),
        _ => of_folder(&place),
    }
}

fn has_manifest(folder: &Location) -> Result<bool> {
    let manifest = folder.join(b"index.json");
    match manifest.find_beside()?.map(|_| by_content(&manifest)) {
        Some(Err(error)) if error.kind() == ErrorKind::Io => Err(error),
        format => Ok(matches!(format, Some(Ok("mds")))),
    }
}

fn by_name(name: &[u8]) -> Option<&'static str> {
    Some(match () {
        () if ends_in(name, &webdataset::ENDINGS) => "webdataset",
        () if ends_in(name, &[".parquet", ".pq", ".parq"]) => "parquet",
        () if ends_in(name, &table::ENDINGS) => "table",
        () if ends_in(name, &mds::ENDINGS) => "mds",
        () if folder::is_media(name) => "folder",
        () => return None,
    })
}

/// The start of a file, unpacked.
pub(super) fn head_of(file: &Location) -> Result<Vec<u8>> {
    let (mut head, failed) = (Vec::new(), |why| Error::io(format!("cannot read {file}"), &why));
    let input = unpacked(file.read(file.stat()?)?).map_err(failed)?;
    input.take(HEAD).read_to_end(&mut head).map_err(failed)?;
    Ok(head)
}

fn by_content(file: &Location) -> Result<&'static str> {
    let mut head = head_of(file)?;
    if head.starts_with(b"PAR1") {
        return Ok("parquet");
    } else if head.get(257..262) == Some(b"ustar") {
        return Ok("webdataset");
    }
    let unread = Unread::named(file.file_name()).or_else(|| Unread::beginning(&head));
    // Without its zeros and its byte-order mark, UTF-16 reads as ASCII.
    head.retain(|byte| byte.is_ascii() && *byte != 0 && !byte.is_ascii_whitespace());
    let has_list = |key: &str| memmem::find(&head, format!("\"{key}\":[").as_bytes()).is_some();
    // Some tools key COCO's lists by id. A table's row may have such an object too.
    let is_keyed_coco = || {
        [("images", "file_name"), ("annotations", "image_id")].iter().any(|(key, member)| {
            let start = memmem::find(&head, format!("\"{key}\":{{").as_bytes());
            let first = start.and_then(|start| head[start..].split(|&byte| byte == b'{').nth(2));
            first.is_some_and(|first| memmem::find(first, member.as_bytes()).is_some())
        })
    };
    match head.first() {
        Some(b'{') if has_list("shards") => Ok("mds"),
        Some(b'{') if ["images", "annotations", "categories"].into_iter().any(has_list) => {
            Ok("coco")
        }
        Some(b'{') if is_keyed_coco() => Ok("coco"),
        _ if ends_in(file.file_name(), &[".json"]) => Ok("table"),
        _ => Err(match unread {
            Some(kind) => kind.refuse(format_args!("{file} is")),
            None => Error::data(format!("{file} is a file of no format that flatbatch knows"))
                .remedy(
                    "Name a dataset's folder, or say what the file is, as in format=\"table\".",
                ),
        }),
    }
}

fn of_folder(folder: &Location) -> Result<&'static str> {
    // For each format, the file nearest the top that speaks for it, and how deep that lies.
    let mut found = BTreeMap::<_, (usize, Vec<u8>)>::new();
    let mut unknown = BTreeSet::new();
    let mut note = |path: &[u8]| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let format = match by_name(name) {
            _ if path.starts_with(b"_delta_log/") => "parquet",
            _ if hive::is_in_work_folder(path) => return,
            _ if name.starts_with(b"instances") && name.ends_with(b".json") => "coco",
            Some("table" | "parquet") if name.starts_with(b"metadata.") => "folder",
            Some(format) => format,
            None if name.starts_with(b"_") || name.ends_with(b"$folder$") => return,
            None => {
                // A part's name has a number in it, and a README's or a licence's has none.
                let is_text = ends_in(name, &[".json", ".txt", ".md"]);
                unknown.insert((is_text || !name.iter().any(u8::is_ascii_digit), path.to_vec()));
                if unknown.len() > UNKNOWN_FILES {
                    unknown.pop_last();
                }
                return;
            }
        };
        let seen = (path.iter().filter(|&&byte| byte == b'/').count(), path.to_vec());
        found
            .entry(format)
            .and_modify(|best| *best = seen.clone().min(best.clone()))
            .or_insert(seen);
    };
    match folder.local() {
        Some(root) => survey(root, &mut note),
        None => {
            let mut left = ENTRIES;
            folder.list(&|_| true, &mut |name, _| {
                note(name);
                left -= 1;
                Ok(if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }
    }
    // Class folders often hold a stray table or archive, and shards are often sorted into folders.
    if found.contains_key("folder") {
        found.retain(|&format, (depth, _)| *depth == 0 || ["folder", "coco"].contains(&format));
    }
    match found.first_key_value() {
        None => of_unknown_files(folder, unknown.into_iter().map(|(_, path)| path)),
        Some((format, _)) if found.len() == 1 => Ok(format),
        Some(_) => {
            let choices = found.iter().map(|(format, (_, name))| {
                format!("format={format:?} for {}", String::from_utf8_lossy(name))
            });
            Err(Error::spec(format!("{folder} holds more than one kind of dataset")).remedy(
                format!(
                    "Name the files that you mean, or pass {}.",
                    choices.collect::<Vec<_>>().join(", or ")
                ),
            ))
        }
    }
}

/// The format of a folder in which no name tells one. Hive and Athena give Parquet no ending.
fn of_unknown_files(
    folder: &Location,
    paths: impl Iterator<Item = Vec<u8>>,
) -> Result<&'static str> {
    let mut refusal = None;
    for file in paths.map(|path| folder.join(&path)) {
        let is_special = file.local().is_some_and(|path| !path.is_file());
        let head = if is_special { Vec::new() } else { head_of(&file).unwrap_or_default() };
        if head.starts_with(b"PAR1") {
            return Ok("parquet");
        }
        let kind = Unread::named(file.file_name()).or_else(|| Unread::beginning(&head));
        let refuse = |kind: Unread| kind.refuse(format_args!("{folder} holds {file}. That is"));
        refusal = refusal.or(kind.map(refuse));
    }
    // A walk sees all of a local folder, so it can better tell what that holds.
    if folder.local().is_some() {
        return Ok("folder");
    }
    Err(refusal.unwrap_or_else(|| {
        Error::data(format!("there is no dataset at {folder}"))
            .remedy("Check the URL. It should name files, or the prefix that holds them.")
    }))
}

/// Shows `note` the files near the top of `root`. What cannot be listed is left to the format.
fn survey(root: &Path, note: &mut dyn FnMut(&[u8])) {
    let mut waiting = VecDeque::from([PathBuf::new()]);
    for _ in 0..FOLDERS {
        let Some(folder) = waiting.pop_front() else { return };
        let mut inner = Vec::new();
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten().take(ENTRIES)
        {
            let is_folder = entry
                .file_type()
                .is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()));
            match folder.join(entry.file_name()) {
                _ if is_litter(entry.file_name().as_bytes()) => {}
                _ if hive::is_work_folder(entry.file_name().as_bytes()) => {}
                path if is_folder => inner.push(path),
                path => note(path.as_os_str().as_bytes()),
            }
        }
        // A few of each level, so that the look goes deep as well as wide.
        inner.sort_unstable();
        waiting.extend(inner.into_iter().take(FOLDERS / 3));
    }
}
