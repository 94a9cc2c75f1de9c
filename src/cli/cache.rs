//! `flatbatch cache`.

use std::path::PathBuf;

use serde_json::{Map, json};

use super::terminal::{Terminal, counted};
use crate::storage::Cache;
use crate::types::{ByteSize, Result};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[arg(value_enum, default_value = "size")]
    action: Action,
    /// [default: $FLATBATCH_CACHE or ~/.cache/flatbatch]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// Show how much each kind of file takes
    Size,
    /// Remove the files that flatbatch made, but for shards in use
    Clear,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let cache = Cache::new(arguments.cache_dir.as_deref());
    let mut held = cache.holdings()?;
    let before: u64 = held.iter().map(|kind| kind.bytes).sum();
    if arguments.action == Action::Clear {
        cache.clear()?;
        held = cache.holdings()?;
    }
    let (files, bytes) = held.iter().fold((0, 0), |sum, k| (sum.0 + k.files, sum.1 + k.bytes));
    let (folder, removed) = (cache.folder.to_string_lossy(), before.saturating_sub(bytes));

    terminal.line(&folder)?;
    let rows = held.iter().map(|k| (k.kind, k.files, k.bytes)).chain([("total", files, bytes)]);
    let row = |(kind, files, bytes): (&str, _, _)| {
        [kind.to_owned(), format!("{:>10}", ByteSize(bytes).to_string()), counted(files, "file")]
    };
    terminal.table(rows.map(row))?;
    if arguments.action == Action::Clear {
        let rest = if files > 0 { " The rest is in use." } else { "" };
        terminal.line(format_args!("Removed {}.{rest}", ByteSize(removed)))?;
    }
    let kinds = held.iter().map(|k| (k.kind.into(), json!({"files": k.files, "bytes": k.bytes})));
    let kinds: Map<_, _> = kinds.collect();
    terminal.report(&json!({"folder": folder, "bytes": bytes, "removed": removed, "kinds": kinds}))
}
