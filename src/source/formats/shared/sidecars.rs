//! The option `sidecars`: further files of each record, such as a caption or a mask, whose names
//! follow from that of its image or clip. They are looked for when they are read.

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use serde_json::Map;

use crate::Value;
use crate::source::dataset::Opened;
use crate::source::open::{as_path, expand_home};
use crate::source::{Field, Flat, Source, SourceHooks};
use crate::storage::{FileName, Location, LooseFiles, Progress, path_below};
use crate::sys::Scratch;
use crate::types::{Error, Result, ValueType};

const PATTERNS: &str = "Give an ending, such as \".txt\", or a path from the folder with one * for \
                        the image's path less its ending, such as \"../masks/*.png\".";

/// How many records of a remote folder are tried for a sidecar. Each takes a request.
const REMOTE_PROBES: u64 = 32;

/// The option as a spec has it: a pattern for each field.
pub(crate) type SidecarOption = Option<Map<String, serde_json::Value>>;

/// A source whose records are files.
pub(crate) trait NamedFiles: SourceHooks {
    /// The folder that names start from.
    fn root(&self) -> &Path;

    /// The path of a record's image or clip.
    fn file_name<'a>(&'a self, record: u64, scratch: &'a Scratch) -> Result<&'a [u8]>;
}

/// One field, whose file is called `before`, the record's name less its ending, and `after`.
struct Sidecar {
    field: String,
    before: String,
    after: String,
}

impl Sidecar {
    fn new(field: &str, pattern: &serde_json::Value) -> Result<Self> {
        let refused = |why| {
            Error::spec(format!("sidecars: the pattern {pattern} of {field:?} {why}"))
                .remedy(PATTERNS)
        };
        let pattern = pattern.as_str().ok_or_else(|| refused("is not text"))?;
        let (before, after) = match pattern.split_once('*') {
            _ if Location::is_url(pattern.as_bytes()) => return Err(refused("is not on a disk")),
            Some((_, after)) if after.contains('*') => return Err(refused("has more than one *")),
            Some(parts) => parts,
            None if pattern.contains('/') => return Err(refused("has no *")),
            None if !pattern.contains('.') => return Err(refused("has no dot")),
            None => ("", pattern),
        };
        let before = match before.strip_prefix("~/") {
            Some(rest) => {
                format!("{}/{rest}", expand_home("~".as_ref()).components().as_path().display())
            }
            None => before.to_owned(),
        };
        Ok(Self { field: field.to_owned(), before, after: after.to_owned() })
    }

    fn is_text(&self) -> bool {
        self.after.rsplit_once('.').is_some_and(|(_, ending)| ending.eq_ignore_ascii_case("txt"))
    }

    /// The sidecar's path from the root, less `after`, for the record called `name`.
    fn stem<'a>(&self, name: &[u8], scratch: &'a Scratch) -> Result<&'a [u8]> {
        let dot = memchr::memrchr2(b'.', b'/', name).filter(|&at| name[at] == b'.');
        joined(self.before.as_bytes(), &name[..dot.unwrap_or(name.len())], scratch)
    }
}

fn joined<'a>(first: &[u8], second: &[u8], scratch: &'a Scratch) -> Result<&'a [u8]> {
    let both = scratch.zeroed(first.len() + second.len())?;
    both[..first.len()].copy_from_slice(first);
    both[first.len()..].copy_from_slice(second);
    Ok(both)
}

pub(crate) struct Sidecars(Vec<Sidecar>, LooseFiles);

impl Sidecars {
    pub fn new(option: &SidecarOption) -> Result<Self> {
        let each = option.iter().flatten().map(|(field, pattern)| Sidecar::new(field, pattern));
        Ok(Self(each.collect::<Result<_>>()?, LooseFiles::default()))
    }

    /// Gives them the credentials of a remote folder.
    pub fn read_by(self, files: &LooseFiles) -> Self {
        Self(self.0, files.clone())
    }

    /// Which files and folders inside `root` are these sidecars.
    pub fn claims(&self, root: &Path) -> Claims {
        let mut claims = Claims::default();
        for Sidecar { before, after, .. } in &self.0 {
            let (folder, start) = before.split_at(before.rfind('/').map_or(0, |slash| slash + 1));
            let mut full = PathBuf::new();
            for part in root.join(folder).components() {
                if part == Component::ParentDir { _ = full.pop() } else { full.push(part) }
            }
            let inside =
                if folder.is_empty() { Ok(Path::new("")) } else { full.strip_prefix(root) };
            match inside.map(|inside| inside.as_os_str().as_bytes()) {
                Ok([]) => claims.files.push((start.to_owned(), after.clone())),
                Ok(inside) => claims.folders.push(inside.to_vec()),
                Err(_) => {}
            }
        }
        claims
    }

    /// Opens `source` with these as further fields.
    pub fn attach(self, source: impl NamedFiles, mut warnings: Vec<String>) -> Result<Opened> {
        if self.0.is_empty() {
            return Ok(Opened { warnings, ..Opened::new(source) });
        }
        let Self(sidecars, files) = self;
        let all = WithSidecars { own_fields: source.fields().len(), source, sidecars, files };
        for sidecar in &all.sidecars {
            warnings.extend(all.warn_if_absent(sidecar)?);
        }
        Ok(Opened { warnings, ..Opened::new(all) })
    }
}

/// The sidecars that lie among the records, and must not be taken for records or classes. Paths
/// start from the root.
#[derive(Default)]
pub(crate) struct Claims {
    /// How their names begin and end.
    files: Vec<(String, String)>,
    folders: Vec<Vec<u8>>,
}

impl Claims {
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// If `path` is named as a sidecar, its record's path less its ending.
    pub fn owner<'p>(&self, path: &'p [u8]) -> Option<&'p [u8]> {
        let stems = self.files.iter().filter_map(|(before, after)| {
            path.strip_prefix(before.as_bytes())?.strip_suffix(after.as_bytes())
        });
        stems.min_by_key(|stem| stem.len())
    }

    /// Whether `path` is a folder of sidecars, or lies in one.
    pub fn covers(&self, path: &[u8]) -> bool {
        self.folders.iter().any(|folder| as_path(path).starts_with(as_path(folder)))
    }

    /// Whether `path` is a folder of sidecars, or holds one.
    pub fn leads_to_folder(&self, path: &[u8]) -> bool {
        self.folders.iter().any(|folder| as_path(folder).starts_with(as_path(path)))
    }
}

struct WithSidecars<S> {
    source: S,
    own_fields: usize,
    sidecars: Vec<Sidecar>,
    files: LooseFiles,
}

impl<S: NamedFiles> WithSidecars<S> {
    fn sidecar(&self, field: usize) -> Option<&Sidecar> {
        self.sidecars.get(field.checked_sub(self.own_fields)?)
    }

    fn path<'a>(&'a self, record: u64, of: &Sidecar, scratch: &'a Scratch) -> Result<&'a CStr> {
        let stem = of.stem(self.source.file_name(record, scratch)?, scratch)?;
        path_below(self.source.root(), stem, &of.after, scratch)
    }

    /// A warning, if no record has the sidecar. It stops at the first that does.
    fn warn_if_absent(&self, sidecar: &Sidecar) -> Result<Option<String>> {
        let (progress, mut scratch, mut first) = (Progress::files(None), Scratch::default(), None);
        let is_remote = Location::is_url(self.source.root().as_os_str().as_bytes());
        let step = if is_remote { self.records().div_ceil(REMOTE_PROBES).max(1) } else { 1 };
        for record in (0..self.records()).step_by(step as usize) {
            let name = self.path(record, sidecar, &scratch)?.to_bytes();
            let path = as_path(name);
            if self.files.stamp(Path::new(""), name, "", &scratch)? != 0 {
                return Ok(None);
            }
            first.get_or_insert_with(|| path.to_owned());
            scratch.reset();
            progress.advance(1)?;
        }
        Ok(first.map(|first| {
            let (field, first) = (&sidecar.field, first.display());
            let (tried, how) = if step > 1 { (" that was tried", "may be") } else { ("", "is") };
            format!(
                "No record{tried} has the sidecar {field:?}, so that field {how} always missing. The \
                 first one's would be {first}. {PATTERNS}"
            )
        }))
    }
}

/// A text file's content, without a byte-order mark or the white space at its end.
fn text_of<'a>(file: &[u8], scratch: &'a Scratch) -> Result<&'a str> {
    match encoding_rs::UTF_8.decode(file) {
        (text, _, false) => Ok(scratch.text(text.trim_end())?),
        _ => Err(Error::data("its text is not UTF-8").remedy("Save it as UTF-8.")),
    }
}

impl<S: NamedFiles> Source for WithSidecars<S> {
    fn records(&self) -> u64 {
        self.source.records()
    }

    fn fields(&self) -> Vec<Field> {
        let field = |sidecar: &Sidecar| {
            let kind = if sidecar.is_text() { ValueType::Text } else { ValueType::Bytes };
            Field::new(&sidecar.field, kind)
        };
        self.source.fields().into_iter().chain(self.sidecars.iter().map(field)).collect()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let Some(sidecar) = self.sidecar(field) else {
            return self.source.read(record, field, scratch);
        };
        let path = self.path(record, sidecar, scratch)?;
        let read = || {
            Ok(match self.files.read_if_present(path, scratch)? {
                Some(file) if sidecar.is_text() => Value::Text(text_of(file, scratch)?),
                Some(file) => Value::Bytes(file),
                None => {
                    let why = joined(b"there is no file ", path.to_bytes(), scratch)?;
                    Value::Missing(str::from_utf8(why).unwrap_or("it has no such sidecar"))
                }
            })
        };
        read().map_err(|error: Error| error.at(as_path(path.to_bytes()).display()))
    }

    fn describe(&self, record: u64) -> Option<String> {
        self.source.describe(record)
    }

    fn classes(&self) -> Vec<String> {
        self.source.classes()
    }

    fn fingerprint(&self) -> u64 {
        self.source.fingerprint()
    }
}

impl<S: NamedFiles> SourceHooks for WithSidecars<S> {
    fn flat(&self, field: usize) -> Option<Flat<'_>> {
        (field < self.own_fields).then(|| self.source.flat(field))?
    }

    fn is_nested(&self, field: usize) -> bool {
        field < self.own_fields && self.source.is_nested(field)
    }

    fn root_of(&self, record: u64) -> Option<&Path> {
        self.source.root_of(record)
    }

    fn picture_size(&self, record: u64, field: usize) -> Option<(u32, u32)> {
        (field < self.own_fields).then(|| self.source.picture_size(record, field))?
    }

    fn file_of<'a>(
        &'a self,
        record: u64,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<FileName<'a>> {
        let Some(sidecar) = self.sidecar(field) else {
            return self.source.file_of(record, field, scratch);
        };
        let name = self.path(record, sidecar, scratch).ok()?.to_bytes();
        Some(FileName { files: &self.files, root: Path::new(""), name, suffix: "" })
    }

    fn stamp(&self, record: u64, field: usize, scratch: &Scratch) -> Option<u64> {
        let Some(sidecar) = self.sidecar(field) else {
            return self.source.stamp(record, field, scratch);
        };
        let path = self.path(record, sidecar, scratch).ok()?;
        self.files.stamp(Path::new(""), path.to_bytes(), "", scratch).ok()
    }
}
