//! What a subcommand is given: a dataset and its options, or a spec file.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{default_spec, fields, terminal};
use crate::loader::Next;
use crate::plan::{Given, Spec};
use crate::types::{Error, Result, json};
use crate::{Batch, Dataset, Loader};

/// A spec may hold a whole tokenizer. A larger file is taken for a dataset without being read.
const MAX_SPEC_BYTES: u64 = 64 << 20;

#[derive(Clone, clap::Args)]
pub(super) struct Input {
    /// A spec file, or a dataset: folders, files, globs, brace patterns or URLs
    #[arg(value_name = "DATASET", required = true)]
    pub paths: Vec<String>,
    /// folder, table, webdataset, mds, parquet, arrow, tokens, numpy, coco, yolo or voc [default: detected]
    #[arg(long)]
    format: Option<String>,
    /// The folder of a COCO file's images [default: looked for nearby]
    #[arg(long, value_name = "FOLDER")]
    images: Option<String>,
    /// Any other option of fb.open, such as delimiter=';' or dtypes='{"age": "uint8"}'
    #[arg(short = 'O', long = "option", value_name = "NAME=VALUE", value_parser = option)]
    options: Vec<(String, Value)>,
    /// Where indexes, checkpoints and shards go [default: $FLATBATCH_CACHE or ~/.cache/flatbatch]
    #[arg(long, value_name = "FOLDER")]
    pub cache_dir: Option<String>,
    /// The most that fetched and unpacked shards may take there, such as 200GiB
    #[arg(long, value_name = "SIZE")]
    cache_limit: Option<String>,
    /// [default: every core that the process may use]
    #[arg(long)]
    threads: Option<usize>,
}

/// A value is JSON if it can be, and else text.
fn option(given: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = given.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.replace('-', "_"), serde_json::from_str(value).unwrap_or_else(|_| json!(value))))
}

/// What was asked for, before anything is opened.
pub(super) struct Job {
    /// As a spec has it.
    pub source: Value,
    /// The spec, if one was given.
    pub spec: Option<Value>,
    threads: Option<usize>,
}

impl Input {
    pub fn job(&self) -> Result<Job> {
        let spec = match &self.paths[..] {
            [path] if self.format.is_none() => read_spec(path)?,
            _ => None,
        };
        let mut source = match (&spec, &self.paths[..]) {
            (Some(spec), _) => spec["source"].clone(),
            (None, [path]) => json!({ "path": path }),
            (None, paths) => json!({ "path": paths }),
        };
        if !source.is_object() {
            return Err(Error::spec(format!("the spec {} has no \"source\"", self.paths[0]))
                .remedy("Add one, such as {\"path\": \"imagenet/train\"}."));
        }
        let named = [
            ("format", &self.format),
            ("images", &self.images),
            ("cache_dir", &self.cache_dir),
            ("cache_limit", &self.cache_limit),
        ];
        let given = named.map(|(name, value)| Some((name.to_owned(), json!(value.as_ref()?))));
        let options: Vec<_> = given.into_iter().flatten().chain(self.options.clone()).collect();
        add_options(&mut source, &options, self.threads);
        Ok(Job { source, spec, threads: self.threads })
    }
}

/// Gives `options` to each source within `source` that opens files, and `threads` to each pack.
fn add_options(source: &mut Value, options: &[(String, Value)], threads: Option<usize>) {
    let Some(own) = source.as_object_mut() else { return };
    if let Some(threads) = threads.filter(|_| own.contains_key("pack")) {
        own.insert("threads".to_owned(), json!(threads));
    }
    let kind =
        ["windows", "pack", "concat", "mix"].into_iter().find(|&kind| own.contains_key(kind));
    match kind.and_then(|kind| own.get_mut(kind)) {
        Some(Value::Array(parts)) => {
            let has_files = |part: &&mut Value| part.get("range").or(part.get("join")).is_none();
            parts.iter_mut().filter(has_files).for_each(|part| add_options(part, options, threads));
        }
        Some(inner) => add_options(inner, options, threads),
        None => own.extend(options.iter().cloned()),
    }
}

impl Job {
    /// Opens the dataset, and prints its warnings.
    pub fn open(&self) -> Result<Dataset> {
        let data = Dataset::from_json(&self.source)?;
        data.warnings().iter().for_each(|text| terminal::note(format_args!("warning: {text}")));
        Ok(data)
    }

    /// Reads `spec` as one of `data`, for a single rank.
    pub fn parse_spec(&self, spec: &Value, data: &Dataset) -> Result<Spec> {
        let given = Given { data: Some(data.clone()), ..Given::default() };
        let mut spec = Spec::from_json(&spec.to_string(), &given)?;
        (spec.settings.rank, spec.settings.world_size) = (Some(0), Some(1));
        spec.settings.threads = self.threads.or(spec.settings.threads);
        Ok(spec)
    }

    /// The spec that was given, or else the default one, which skips bad records.
    pub fn spec_to_run(&self) -> Result<Spec> {
        let data = self.open()?;
        if data.is_empty() {
            return Err(Error::data("the dataset has no records"));
        }
        let spec = self.spec.clone().unwrap_or_else(|| {
            let mut spec = default_spec::training(&self.source, &fields::survey(&data));
            default_spec::skip_bad_records(&mut spec);
            spec
        });
        self.parse_spec(&spec, &data)
    }
}

/// The next batch and its warnings, from a new epoch if the last has ended.
pub(super) fn next_batch(loader: &Loader) -> Result<(Batch, Vec<String>)> {
    loop {
        match loader.next(None)? {
            Next::Batch(batch, warnings) => return Ok((batch, warnings)),
            _ if loader.steps() == 0 => {
                return Err(Error::spec("an epoch has no batch")
                    .remedy("Lower batch_size, or turn drop_last off."));
            }
            _ => loader.start_epoch()?,
        }
    }
}

/// The keys that tell a spec from a dataset in JSON.
#[derive(Deserialize)]
struct SpecKeys {
    source: Option<Value>,
    columns: Option<IgnoredAny>,
}

/// The spec in a file, unless it holds something else.
fn read_spec(path: &str) -> Result<Option<Value>> {
    let is_small = fs::metadata(path).is_ok_and(|f| f.is_file() && f.len() <= MAX_SPEC_BYTES);
    let has_rows = Path::new(path).extension().is_some_and(|end| end == "jsonl" || end == "ndjson");
    let text = (is_small && !has_rows).then(|| fs::read_to_string(path).ok()).flatten();
    let text = text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}').trim_start();
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<SpecKeys>();
    let is_spec = text.starts_with('{')
        && match objects.next() {
            Some(Ok(SpecKeys { source, columns })) => {
                let has_path = source.is_some_and(|source| source.get("path").is_some());
                (has_path || columns.is_some()) && objects.next().is_none()
            }
            _ => text.contains("\"source\"") && text.contains("\"columns\""),
        };
    is_spec.then(|| json::parse("spec", text).map_err(|error| error.at(path))).transpose()
}
