//! Detecting a dataset's format from its file names, or else from their content.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, FileType};
use std::io::Read;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::unsupported::Unsupported;
use super::{Request, ends_in, hive, last_part};
use crate::source::formats::FORMATS;
use crate::storage::{Location, is_litter, unpacked};
use crate::types::{Error, ErrorKind, Result};

/// How much of a folder is examined: the entries in each folder, and the number of folders.
const MAX_ENTRIES: usize = 4000;
const MAX_FOLDERS: usize = 12;
/// How many files are probed by content, if no name shows the format.
const MAX_UNKNOWN_FILES: usize = 4;
const HEAD_BYTES: u64 = 64 << 10;

/// The start of a file, for formats to recognise.
pub(crate) struct Head {
    pub file: Location,
    /// Decompressed.
    pub bytes: Vec<u8>,
    /// If they begin a JSON object, their ASCII characters other than white space. Otherwise empty.
    pub json: Vec<u8>,
}

/// How a format recognised a file, strongest first. On a tie, the first in `FORMATS` wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// The very first bytes.
    Magic,
    /// Bytes at a later offset.
    Header,
    JsonKeys,
    /// An ending that several formats have.
    Name,
}

impl Head {
    fn new(file: &Location, bytes: Vec<u8>) -> Self {
        // Without its zeros and its byte-order mark, UTF-16 reads as ASCII.
        let mut json = bytes.clone();
        json.retain(|byte| byte.is_ascii() && *byte != 0 && !byte.is_ascii_whitespace());
        if !json.starts_with(b"{") {
            json.clear();
        }
        Self { file: file.clone(), bytes, json }
    }

    /// Whether the file is a JSON object with a list under `key`, at any depth.
    pub fn has_json_list(&self, key: &str) -> bool {
        memmem::find(&self.json, format!("\"{key}\":[").as_bytes()).is_some()
    }

    fn format(&self) -> Option<(Evidence, &'static str)> {
        let all = FORMATS.iter().filter_map(|f| Some(((f.matches_content)(self)?, f.name)));
        all.min_by(|a, b| a.0.cmp(&b.0))
    }

    fn unsupported(&self) -> Option<Unsupported> {
        Unsupported::by_name(self.file.file_name()).or_else(|| Unsupported::by_content(&self.bytes))
    }
}

/// The name of the format of the request's first path.
pub(super) fn detect(request: &Request) -> Result<&'static str> {
    let is_given = |option| request.options.contains_key(option);
    if let Some(format) = FORMATS.iter().find(|format| format.implied_by.is_some_and(is_given)) {
        return Ok(format.name);
    }
    let path = request.locations.location(0);
    let (is_remote, is_file) = (path.local().is_none(), request.locations.known_stat(0).is_some());
    if let Some(format) = by_name(path.file_name()).filter(|_| is_file || is_remote) {
        return Ok(format);
    }
    // The manifest comes first, since a web server answers for a folder as if it were a file.
    if !is_file && let Some(format) = by_manifest(&path)? {
        return Ok(format);
    }
    if path.find()?.is_some() { by_content(&path) } else { of_folder(&path, request) }
}

fn by_manifest(folder: &Location) -> Result<Option<&'static str>> {
    for format in FORMATS {
        let Some(manifest) = format.manifest.map(|name| folder.join(name)) else { continue };
        match manifest.find_beside()?.map(|_| by_content(&manifest)) {
            Some(Err(error)) if error.kind() == ErrorKind::Io => return Err(error),
            Some(Ok(name)) if name == format.name => return Ok(Some(name)),
            _ => {}
        }
    }
    Ok(None)
}

fn by_name(name: &[u8]) -> Option<&'static str> {
    FORMATS.iter().find(|format| (format.matches_name)(name)).map(|format| format.name)
}

/// The start of a file, unpacked.
pub(crate) fn head_of(file: &Location) -> Result<Vec<u8>> {
    let (mut head, failed) = (Vec::new(), |why| Error::io(format!("cannot read {file}"), &why));
    let input = unpacked(file.read(file.stat()?)?).map_err(failed)?;
    input.take(HEAD_BYTES).read_to_end(&mut head).map_err(failed)?;
    Ok(head)
}

fn by_content(file: &Location) -> Result<&'static str> {
    let head = Head::new(file, head_of(file)?);
    head.format().map(|(_, name)| name).ok_or_else(|| match head.unsupported() {
        Some(kind) => kind.refuse(format_args!("{file} is")),
        None => Error::data(format!("{file} is a file of no format that flatbatch knows"))
            .remedy("Name a dataset's folder, or say what the file is, as in format=\"table\"."),
    })
}

fn of_folder(folder: &Location, request: &Request) -> Result<&'static str> {
    // For each format, the depth and path of the shallowest file that matches it.
    let mut found = BTreeMap::<&str, (usize, Vec<u8>)>::new();
    let (mut unknown, mut has_metadata) = (BTreeSet::new(), false);
    let mut note = |path: &[u8]| {
        let name = last_part(path);
        let marked = FORMATS.iter().find(|format| (format.marks_folder)(name));
        has_metadata |= marked.is_some_and(|format| format.name == "folder");
        let format = match marked.map(|format| format.name).or_else(|| by_name(name)) {
            _ if path.starts_with(b"_delta_log/") => "parquet",
            _ if hive::is_in_work_folder(path) => return,
            Some(format) => format,
            None if name.starts_with(b"_") || name.ends_with(b"$folder$") => return,
            None => {
                // Data files go first: they usually have a number in their name, unlike a README or
                // a licence.
                let is_text = ends_in(name, &[".json", ".txt", ".md"]);
                unknown.insert((is_text || !name.iter().any(u8::is_ascii_digit), path.to_vec()));
                if unknown.len() > MAX_UNKNOWN_FILES {
                    unknown.pop_last();
                }
                return;
            }
        };
        let seen = (path.iter().filter(|&&byte| byte == b'/').count(), path.to_vec());
        if found.get(format).is_none_or(|best| seen < *best) {
            found.insert(format, seen);
        }
    };
    match folder.local() {
        Some(root) => visit_top_files(root, &mut note),
        None => {
            let mut left = MAX_ENTRIES;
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
        // Sidecars may be named like tables.
        found.retain(|&format, _| format == "folder" || !request.options.contains_key("sidecars"));
    }
    let is_for_folder = |option: &&str| request.options.contains_key(*option);
    let is_folder = has_metadata || ["allow_empty", "media", "metadata"].iter().any(is_for_folder);
    let is_last_resort = |name: &str| FORMATS.iter().any(|f| f.name == name && f.is_last_resort);
    let (last_resorts, mut found): (BTreeMap<_, _>, _) =
        found.into_iter().partition(|(format, _)| is_last_resort(format));
    let may_be_images = found.is_empty() || found.contains_key("folder");
    if let Some(root) = folder.local().filter(|_| may_be_images && !is_folder) {
        for format in FORMATS.iter().filter(|format| (format.matches_layout)(root, request)) {
            found.remove("folder");
            found.insert(format.name, (0, b"the labelled images".to_vec()));
        }
    }
    if found.is_empty() && !is_folder {
        found = last_resorts;
    }
    match found.first_key_value() {
        None => of_unknown_files(folder, unknown.into_iter().map(|(_, path)| path)),
        Some((format, _)) if found.len() == 1 => Ok(format),
        Some(_) => {
            let choices = found.iter().map(|(format, (_, name))| {
                format!("format={format:?} for {}", String::from_utf8_lossy(name))
            });
            let choices = choices.collect::<Vec<_>>().join(", or ");
            Err(Error::spec(format!("{folder} holds more than one kind of dataset"))
                .remedy(format!("Name the files that you mean, or pass {choices}.")))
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
        let bytes = if is_special { Vec::new() } else { head_of(&file).unwrap_or_default() };
        let head = Head::new(&file, bytes);
        if let Some((Evidence::Magic, format)) = head.format() {
            return Ok(format);
        }
        let refuse =
            |kind: Unsupported| kind.refuse(format_args!("{folder} holds {file}. That is"));
        refusal = refusal.or(head.unsupported().map(refuse));
    }
    // The folder format walks the whole tree, so it can better report what a local folder holds.
    if folder.local().is_some() {
        return Ok("folder");
    }
    Err(refusal.unwrap_or_else(|| {
        Error::data(format!("there is no dataset at {folder}"))
            .remedy("Check the URL. It should name files, or the prefix that holds them.")
    }))
}

/// Calls `note` with the files near the top of `root`. Listing errors are left for the format to
/// report.
fn visit_top_files(root: &Path, note: &mut dyn FnMut(&[u8])) {
    let mut queue = VecDeque::from([PathBuf::new()]);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = queue.pop_front() else { return };
        let mut inner = Vec::new();
        let entries = fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
        for entry in entries.take(MAX_ENTRIES) {
            let name = entry.file_name();
            let is_folder =
                |kind: FileType| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            match folder.join(&name) {
                _ if is_litter(name.as_bytes()) || hive::is_work_folder(name.as_bytes()) => {}
                path if entry.file_type().is_ok_and(is_folder) => inner.push(path),
                path => note(path.as_os_str().as_bytes()),
            }
        }
        // Only a few per level, so that the search goes deep as well as wide.
        inner.sort_unstable();
        queue.extend(inner.into_iter().take(MAX_FOLDERS / 3));
    }
}
