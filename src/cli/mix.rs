//! What `flatbatch inspect` shows of a mix.

use serde::Serialize;
use serde_json::Value;

use super::terminal::{Terminal, with_commas};
use crate::plan::{SamplerKind, Spec};
use crate::sampling::Mixed;
use crate::source::Grouping;
use crate::types::Result;

#[derive(Serialize)]
pub(super) struct Part {
    source: String,
    records: u64,
    /// Its fraction of all rows.
    share: f64,
    /// How often each of its records comes in an epoch.
    repeats: f64,
}

/// The parts of the spec's dataset, if it is a mix that is drawn from as one. `source` opened it.
pub(super) fn parts(spec: &Spec, source: &Value) -> Result<Option<Vec<Part>>> {
    let Some(mixture) = spec
        .data
        .mixture()
        .filter(|_| matches!(spec.sampler_kind(), None | Some(SamplerKind::Repeat(_))))
    else {
        return Ok(None);
    };
    let rows = spec.settings.epoch_size.unwrap_or(spec.data.len()) as f64;
    let shares = Mixed::shares(&Grouping::new(spec.data.clone()), &mixture)?;
    let part = |(number, (share, records)): (usize, (f64, u64))| {
        let own = &source["mix"][number];
        let source = own["path"].as_str().map_or_else(|| own.to_string(), str::to_owned);
        Part { source, records, share, repeats: share * rows / records.max(1) as f64 }
    };
    Ok(Some(shares.into_iter().enumerate().map(part).collect()))
}

pub(super) fn print(parts: &[Part], terminal: &Terminal) -> Result<()> {
    let row = |(number, part): (usize, &Part)| {
        let (share, repeats) =
            (format!("{:.2}%", 100.0 * part.share), format!("{:.3}", part.repeats));
        [
            number.to_string(),
            with_commas(part.records),
            share,
            repeats,
            part.source.chars().take(80).collect(),
        ]
    };
    let head = ["part", "records", "share", "repeats an epoch", "source"].map(String::from);
    terminal.line("")?;
    terminal.table([head].into_iter().chain(parts.iter().enumerate().map(row)))
}
