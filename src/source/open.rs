//! From a path, or a spec's `source`, to a dataset.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde_json::{Value, json};

use super::dataset::Opened;
use super::folder::Folder;
use super::{Dataset, Selection};
use crate::storage::Cache;
use crate::types::{ByteSize, Error, ErrorKind, Result, json, keyed, unknown};

const FORMATS: [&str; 1] = ["folder"];

/// How a dataset is opened.
///
/// ```no_run
/// let data = flatbatch::OpenOptions::new().cache_dir("/scratch/cache").open("imagenet/train")?;
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    format: Option<String>,
    cache_dir: Option<PathBuf>,
    allow_empty: bool,
}

/// The `source` of a spec.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceSpec {
    path: Option<PathBuf>,
    range: Option<u64>,
    format: Option<String>,
    cache_dir: Option<PathBuf>,
    #[serde(default)]
    allow_empty: bool,
    select: Option<Value>,
    /// It bounds fetched and unpacked shards, of which a folder has none.
    #[serde(rename = "cache_limit")]
    _cache_limit: Option<ByteSize>,
}

impl OpenOptions {
    /// Detects the format, and uses the default cache folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the format, instead of having it detected.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// Where indexes and checkpoints are kept, instead of `FLATBATCH_CACHE` or the XDG cache.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Lets a class folder have no image. It still takes up its label.
    pub fn allow_empty(self, allow_empty: bool) -> Self {
        Self { allow_empty, ..self }
    }

    /// Opens the dataset at `path`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        let path = path.as_ref();
        if let Some(format) = self.format.as_deref().filter(|format| !FORMATS.contains(format)) {
            return Err(unknown("format", format, FORMATS));
        }
        let root = fs::canonicalize(expand_home(path)).map_err(|why| missing(path, &why))?;
        if !root.is_dir() {
            let cause = format!("{} is a file, not a folder of images", path.display());
            return Err(Error::data(cause).remedy("Name the folder that holds the class folders."));
        }
        let cache = Cache::new(self.cache_dir.as_deref().map(expand_home).as_deref());
        let home = keyed(xxhash_rust::xxh3::xxh3_64(root.as_os_str().as_bytes()), 0);
        let folder = Folder::open(root, &cache, home)?;
        let warnings = folder.check(self.allow_empty)?;
        let spec = Some(self.to_json(path));
        Opened { cache, home: Some(home), spec, warnings, ..Opened::new(folder) }.into_dataset()
    }

    fn to_json(&self, path: &Path) -> Value {
        let mut spec = json!({"path": path.to_string_lossy()});
        if let Some(format) = &self.format {
            spec["format"] = json!(format);
        }
        if let Some(folder) = &self.cache_dir {
            spec["cache_dir"] = json!(folder.to_string_lossy());
        }
        if self.allow_empty {
            spec["allow_empty"] = json!(true);
        }
        spec
    }
}

impl Dataset {
    /// Opens the `source` of a spec.
    pub(crate) fn from_json(source: &Value) -> Result<Self> {
        let spec: SourceSpec = json::typed("option", source)?;
        let SourceSpec { format, cache_dir, allow_empty, .. } = spec;
        let data = match (spec.path, spec.range) {
            (Some(path), None) => OpenOptions { format, cache_dir, allow_empty }.open(path)?,
            (None, Some(records)) => Self::range(records)?,
            _ => return Err(Error::spec("a source has either a \"path\" or a \"range\"")),
        };
        match spec.select {
            Some(places) => {
                data.narrowed(Selection::from_json(&places).map_err(|e| e.at("select"))?)
            }
            None => Ok(data),
        }
    }
}

fn expand_home(path: &Path) -> PathBuf {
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
    Error::new(ErrorKind::Io, format!("the folder {} does not exist", path.display()))
        .remedy(remedy)
}
