//! `flatbatch index`.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::input::Input;
use super::terminal::{Terminal, counted};
use super::{default_spec, fields};
use crate::batching::Ranks;
use crate::loader::Order;
use crate::loader::audit::{Demand, audit};
use crate::source::Grouping;
use crate::storage::Progress;
use crate::types::Result;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Build only the index and a spec's keys, and no JPEG checkpoints
    #[arg(long)]
    no_checkpoints: bool,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let (job, begun) = (arguments.input.job()?, Instant::now());
    let data = job.open()?;
    let (records, seconds) = (counted(data.len(), "record"), begun.elapsed().as_secs_f64());
    terminal.line(format_args!("Indexed {records} in {seconds:.1} s."))?;

    let given = job.spec.as_ref().map(|spec| job.parse_spec(spec, &data)).transpose()?;
    if let Some(spec) = given.filter(|spec| spec.draws_singly() || spec.batcher.is_some()) {
        spec.settings.check()?;
        let shards = Arc::new(Grouping::new(data.clone()));
        Order::new(&spec, &shards, Ranks::ALONE, &spec.settings.budget())?;
        let more = begun.elapsed().as_secs_f64() - seconds;
        terminal
            .line(format_args!("Computed the keys for sampling and batching in {more:.1} s."))?;
    }

    let seconds = begun.elapsed().as_secs_f64();
    let (mut decoded, mut bad) = (0, 0);
    let spec = || job.spec.clone().or_else(|| default_spec::images(&fields::survey(&data)));
    if let Some(spec) = (!arguments.no_checkpoints).then(spec).flatten() {
        let progress = Progress::records("decoding", data.len());
        audit(&job.parse_spec(&spec, &data)?, Demand::AnyFile, &mut |records, faults| {
            decoded += records - faults.len() as u64;
            bad += faults.len() as u64;
            progress.advance(records)
        })?;
        drop(progress);
        let (records, more) = (counted(decoded, "record"), begun.elapsed().as_secs_f64() - seconds);
        terminal.line(format_args!("Decoded {records} for their checkpoints in {more:.1} s."))?;
    }
    if bad > 0 {
        let bad = counted(bad, "bad record");
        terminal.line(format_args!("Passed over {bad}, which `flatbatch check` lists."))?;
    }
    let seconds = begun.elapsed().as_secs_f64();
    let outcome =
        json!({"records": data.len(), "decoded": decoded, "bad": bad, "seconds": seconds});
    terminal.report(&outcome)
}
