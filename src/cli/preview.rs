//! `flatbatch preview`.

use std::path::PathBuf;

use serde_json::json;

use super::input::{Input, next_batch};
use super::terminal::{self, Terminal, counted};
use crate::Loader;
use crate::plan::SamplerKind;
use crate::preview::contact_sheet;
use crate::types::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The PNG file to write
    #[arg(short, long, value_name = "FILE", default_value = "preview.png")]
    output: PathBuf,
    /// How many samples to show
    #[arg(short = 'n', long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    samples: u16,
    /// Another seed shows other samples and draws [default: the spec's, or 0]
    #[arg(long)]
    seed: Option<u64>,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let Arguments { input, output, samples, seed } = arguments;
    if output.extension().is_some_and(|ending| !ending.eq_ignore_ascii_case("png")) {
        return Err(Error::spec(format!("a preview is a PNG, not {}", output.display()))
            .remedy("End its name in .png."));
    }
    let job = input.job()?;
    let mut spec = job.spec_to_run()?;
    let is_grouped = matches!(spec.sampler_kind(), Some(SamplerKind::Group { .. }));
    let (settings, samples) = (&mut spec.settings, usize::from(*samples));
    if spec.batcher.is_none() && !is_grouped {
        settings.batch_size = samples;
    }
    settings.prefetch = 0;
    (settings.drop_last, settings.pad_last) = (false, false);
    settings.seed = seed.unwrap_or(settings.seed);
    if job.spec.is_none() && spec.lanes() != Some(0) {
        // One shard is enough to fetch for a look.
        spec.settings.lanes = Some(1);
    }
    let loader = Loader::new(&spec, None).inspect(Loader::print_warnings)?;
    loader.start_epoch()?;
    let (batch, skipped) = next_batch(&loader)?;
    skipped.iter().for_each(|why| terminal::note(format_args!("skipped a bad record: {why}")));
    terminal::save(output, &contact_sheet(&loader, &batch, samples)?)?;

    let (rows, output) = (batch.rows().min(samples) as u64, output.to_string_lossy());
    terminal.line(format_args!("Drew {} in {output}.", counted(rows, "sample")))?;
    terminal.report(&json!({"output": output, "samples": rows, "skipped": skipped}))
}
