//! From a path, or a spec's `source`, to a dataset.

mod braces;
mod detect;
mod files;
pub(super) mod hive;
pub(super) mod media;
mod names;
mod paths;
#[cfg(feature = "cli")]
pub(crate) mod pieces;
mod request;
pub(super) mod split_warnings;
pub(super) mod unsupported;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::Xxh3;

pub(super) use self::detect::{Evidence, Head, head_of};
pub(super) use self::files::Files;
pub(super) use self::names::{as_path, ends_in, last_part};
pub(super) use self::paths::expand_home;
pub(super) use self::request::Request;
use super::Dataset;
use super::dataset::{Opened, concat};
use super::formats::Format;
use crate::storage::{Cache, Remotes};
use crate::types::{ByteSize, Error, Result, json, unknown};

const SOURCE_KINDS: &str = r#"a source has either a "path" and its options, a "range", a "concat", a "mix" and its "weights", or "windows" or a "pack" and their arguments"#;

/// Opens a source that lies within another.
pub(crate) type OpenPart<'o> = &'o dyn Fn(&Value) -> Result<Dataset>;

/// How a dataset is opened.
///
/// ```no_run
/// let data = flatbatch::OpenOptions::new().cache_limit(200 << 30).open("s3://bucket/train")?;
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    /// Under the names that a spec's `source` uses.
    options: Map<String, Value>,
}

/// The options that every format has.
#[derive(Deserialize)]
struct GeneralOptions {
    format: Option<String>,
    cache_dir: Option<PathBuf>,
    cache_limit: Option<ByteSize>,
    retries: Option<u32>,
    storage_options: Option<BTreeMap<String, Value>>,
}

const GENERAL_OPTIONS: [&str; 5] =
    ["format", "cache_dir", "cache_limit", "retries", "storage_options"];

impl OpenOptions {
    /// Detects the format, and uses the default cache folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the format, instead of having it detected.
    pub fn format(self, format: impl Into<String>) -> Self {
        self.with("format", json!(format.into()))
    }

    /// Where indexes, checkpoints and shards are kept, instead of `FLATBATCH_CACHE` or the XDG
    /// cache.
    pub fn cache_dir(self, folder: impl AsRef<Path>) -> Self {
        self.with("cache_dir", json!(folder.as_ref().to_string_lossy()))
    }

    /// The most bytes of fetched and unpacked shards in the cache folder, over all processes. By
    /// default, half of the room that its disk has for them.
    pub fn cache_limit(self, bytes: u64) -> Self {
        self.with("cache_limit", json!(bytes))
    }

    /// How often a failed request to a store is made again. 8 by default.
    pub fn retries(self, retries: u32) -> Self {
        self.with("retries", json!(retries))
    }

    /// A setting of the object store, such as `endpoint`. It wins over the environment.
    pub fn storage_option(mut self, name: &str, value: &str) -> Self {
        self.options.entry("storage_options").or_insert(json!({}))[name] = json!(value);
        self
    }

    /// Gives each image or clip of a folder the field `name`, from a further file. `pattern` is that
    /// file's ending, or a path from the folder in which `*` is the image's path less its ending.
    ///
    /// ```no_run
    /// let options = flatbatch::OpenOptions::new().sidecar("caption", ".txt");
    /// let data = options.sidecar("mask", "../masks/*.png").open("scenes/images")?;
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn sidecar(mut self, name: &str, pattern: &str) -> Self {
        self.options.entry("sidecars").or_insert(json!({}))[name] = json!(pattern);
        self
    }

    /// An option of one format, such as a table's `dtypes` or COCO's `images`, by its name in a spec.
    ///
    /// ```no_run
    /// let dtypes = std::collections::BTreeMap::from([("age", "uint8")]);
    /// let options = flatbatch::OpenOptions::new().option("dtypes", dtypes).option("delimiter", ';');
    /// let data = options.open("people.csv")?;
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    ///
    /// # Panics
    /// If JSON cannot hold `value`.
    pub fn option(self, name: &str, value: impl serde::Serialize) -> Self {
        self.with(name, json!(value))
    }

    fn with(mut self, name: &str, value: Value) -> Self {
        self.options.insert(name.to_owned(), value);
        self
    }

    /// Opens the dataset at `path`: a folder, a file, a glob, a brace pattern or a URL.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        self.open_all([path])
    }

    /// Opens several paths of one format as one dataset.
    pub fn open_all(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Dataset> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let (request, format) = self.request(&paths)?;
        let opened = (format.open)(&request)?;
        let first = request.locations.location(0);
        let pinned = |path: &PathBuf| first.remotes().pinned(&path.to_string_lossy());
        let names: Vec<_> = paths.iter().map(pinned).collect();
        let path = if let [one] = &names[..] { json!(one) } else { json!(names) };
        let spec = [("path".to_owned(), path)].into_iter().chain(self.non_null_options()).collect();
        let (Request { cache, cache_key, .. }, spec) = (request, Some(Value::Object(spec)));
        let (loose_files, format) = (first.loose_files(), Some(format.name));
        Opened { cache, cache_key: Some(cache_key), spec, format, loose_files, ..opened }
            .into_dataset()
    }

    fn non_null_options(&self) -> Map<String, Value> {
        self.options.clone().into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Expands `paths`, and finds their format.
    fn request(&self, paths: &[PathBuf]) -> Result<(Request, &'static Format)> {
        let mut options = self.non_null_options();
        let general: GeneralOptions = json::typed("option", &Value::Object(options.clone()))?;
        let named = general.format.as_deref().map(Format::named).transpose()?;

        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let settings = general.storage_options.into_iter().flatten();
        let settings = settings.map(|(name, value)| (name, text(value))).collect();
        let (locations, has_wildcards) =
            paths::expand(paths, &Remotes::new(settings, general.retries))?;
        let mut cache = Cache::new(general.cache_dir.as_deref().map(expand_home).as_deref());
        cache.shard_limit = general.cache_limit.map(|limit| limit.0);
        options.retain(|name, _| !GENERAL_OPTIONS.contains(&name.as_str()));
        // A format knows only its own options, so it could not suggest these.
        let is_near = |name: &&String| {
            GENERAL_OPTIONS.iter().any(|known| strsim::damerau_levenshtein(name, known) <= 2)
        };
        if let Some(misspelt) = options.keys().find(is_near) {
            return Err(unknown("option", misspelt, GENERAL_OPTIONS));
        }
        let mut request = Request { locations, has_wildcards, cache, cache_key: 0, options };

        let format = named.map_or_else(|| Format::named(detect::detect(&request)?), Ok)?;
        request.cache_key = cache_key(&request, format.name);
        Ok((request, format))
    }
}

/// A hash of the locations, the format and the options that affect the index.
fn cache_key(request: &Request, format: &str) -> u64 {
    let mut options = request.options.clone();
    options.shift_remove("allow_empty");
    options.shift_remove("root");
    options.sort_keys();
    let mut hash = Xxh3::new();
    hash.update(json!([format, options]).to_string().as_bytes());
    for (location, _) in request.locations.entries() {
        hash.update(location.as_bytes());
        hash.update(b"\0");
    }
    hash.digest()
}

impl Dataset {
    /// Opens the `source` of a spec, less its `select`, if it is of a kind that has no expressions.
    pub(crate) fn open_source(mut options: Map<String, Value>, open: OpenPart<'_>) -> Result<Self> {
        if let Some(inner) = options.shift_remove("windows") {
            return open(&inner)?.windows_from_json(options.into());
        }
        let mut take = |key| options.shift_remove(key).filter(|value| !value.is_null());
        let (path, range) = (take("path"), take("range"));
        let (concat, mix) = (take("concat"), take("mix"));
        let weights = mix.as_ref().and_then(|_| take("weights"));
        Ok(match (path, range, concat, mix) {
            (None, None, None, Some(parts)) if options.is_empty() => {
                Self::mix_from_json(&parts, weights, open)?
            }
            (Some(_), .., Some(_)) => return Err(Error::spec(SOURCE_KINDS)),
            (None, None, Some(parts), None) if options.is_empty() => {
                concat::from_json(&parts, open)?
            }
            (Some(Value::String(path)), None, None, None) => OpenOptions { options }.open(path)?,
            (Some(paths), None, None, None) => {
                let paths: Vec<String> =
                    json::typed("path", &paths).map_err(|error| error.at("path"))?;
                OpenOptions { options }.open_all(paths)?
            }
            (None, Some(records), None, None) if options.is_empty() => {
                Self::range(json::typed("range", &records).map_err(|error| error.at("range"))?)?
            }
            _ => {
                let stray = options.keys().find(|name| !GENERAL_OPTIONS.contains(&name.as_str()));
                let known =
                    ["path", "range", "concat", "mix", "weights", "windows", "pack", "select"]
                        .into_iter()
                        .chain(GENERAL_OPTIONS);
                return Err(match stray {
                    Some(name) => unknown("option", name, known),
                    None => Error::spec(SOURCE_KINDS),
                });
            }
        })
    }
}
