//! `flatbatch bench`.

use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use super::input::{Input, next_batch};
use super::samples;
use super::terminal::{self, Terminal, counted};
use crate::preview::memory_plot;
use crate::sys::{anonymous_memory, resident_memory};
use crate::types::{ByteSize, Error, Result};
use crate::{CpuSeconds, Expr, Loader};

const IMAGES: usize = 500;
const MIB: f64 = (1 << 20) as f64;
/// How often memory is measured in a run, and how many lines its table has, at most.
const READINGS: f64 = 100.0;
const LINES: f64 = 20.0;

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
#[command(after_help = "Without a dataset, it runs on images that it generates.")]
pub(super) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// How long to run
    #[arg(long, default_value_t = 5.0, value_parser = seconds)]
    seconds: f64,
    /// The samples in a batch [default: the spec's, or 64]
    #[arg(long)]
    batch_size: Option<usize>,
    /// Draw memory over time in this PNG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

fn seconds(given: &str) -> Result<f64, &'static str> {
    given.parse().ok().filter(|time| (0.0..1e9).contains(time)).ok_or("it is not a time")
}

/// The counters and the memory at one moment.
#[derive(Clone, Copy, Serialize)]
struct Reading {
    seconds: f64,
    samples: u64,
    cpu_seconds: f64,
    in_use: u64,
    anonymous: u64,
    rss: u64,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let (mut input, generated) = (arguments.input.clone(), arguments.input.paths.is_empty());
    let folder = generated.then(tempfile::tempdir).transpose();
    let folder = folder.map_err(|why| Error::io("cannot make a temporary folder", &why))?;
    if let Some(folder) = &folder {
        terminal.line(format_args!("No dataset was named, so {IMAGES} images are generated."))?;
        let [images, cache] = ["images", "cache"].map(|name| folder.path().join(name));
        samples::write(&images, IMAGES)
            .map_err(|why| Error::data(format!("cannot write {}: {why}", images.display())))?;
        (input.paths, input.cache_dir) =
            (vec![images.display().to_string()], Some(cache.display().to_string()));
    }
    let mut spec = input.job()?.spec_to_run()?;
    spec.settings.batch_size = arguments.batch_size.unwrap_or(spec.settings.batch_size);
    let loader = Loader::new(&spec, None).inspect(Loader::print_warnings)?;
    let (records, batch_size, threads) =
        (spec.data.len(), spec.settings.batch_size, loader.stats()?.threads);
    let (all, workers) = (counted(records, "record"), counted(threads as u64, "thread"));
    terminal.line(format_args!("{all}, in batches of {batch_size}, on {workers}"))?;
    let row = |(name, expr): &(String, Expr)| [format!("  {name}"), format!("{expr:?}")];
    terminal.table(spec.columns.iter().map(row))?;
    terminal.line("")?;

    let readings = measure(&loader, arguments.seconds, terminal)?;
    let (stats, last) = (loader.stats()?, readings[readings.len() - 1]);
    let (rate, cpu) = rates(&readings[0], &last);
    let peak = |of: fn(&Reading) -> u64| readings.iter().map(of).max().unwrap_or(0);
    let memory = [stats.memory_planned, peak(|r| r.in_use), peak(|r| r.anonymous), peak(|r| r.rss)];
    let speed =
        format!("{} a second, {cpu:.1} µs of CPU each", counted(rate.round() as u64, "sample"));

    let CpuSeconds { read, decode, transform, pack } = stats.cpu_seconds;
    let stages = [read, decode, transform, pack];
    let [read, decode, transform, pack] = stages.map(|s| 100.0 * s / stages.iter().sum::<f64>());
    let [planned, in_use, anonymous, rss] = memory.map(ByteSize);
    terminal.line("")?;
    terminal.line(format_args!("Speed   {speed}"))?;
    terminal.line(format_args!(
        "CPU     {read:.0}% read, {decode:.0}% decode, {transform:.0}% transform, {pack:.0}% pack"
    ))?;
    terminal.line(format_args!("Loader  {planned} planned for batches, {in_use} used at most"))?;
    terminal.line(format_args!("RSS     {rss} at most, {anonymous} without mapped files"))?;
    if stats.skipped > 0 {
        let skipped = counted(stats.skipped, "sample");
        terminal
            .line(format_args!("Skipped {skipped}: `flatbatch check` lists the bad records"))?;
    }
    if let Some(path) = &arguments.plot {
        let series =
            |of: fn(&Reading) -> u64| readings.iter().map(|r| of(r) as f64 / MIB).collect();
        let all = [
            ("RSS", series(|r| r.rss)),
            ("without mapped files", series(|r| r.anonymous)),
            ("batches and working space", series(|r| r.in_use)),
        ];
        let times: Vec<_> = readings.iter().map(|reading| reading.seconds).collect();
        let title = format!("Memory over {}: {speed}", counted(last.samples, "sample"));
        terminal::save(path, &memory_plot(&title, &times, all)?)?;
    }
    terminal.report(&json!({
        "records": records, "batch_size": batch_size, "threads": threads,
        "seconds": last.seconds, "samples": last.samples, "skipped": stats.skipped,
        "samples_per_second": rate, "cpu_seconds": stats.cpu_seconds,
        "memory": {"planned": planned.0, "in_use": in_use.0, "anonymous": anonymous.0, "rss": rss.0},
        "readings": readings,
    }))
}

/// Takes batches for `seconds`, and at least one batch, printing a table as it goes.
fn measure(loader: &Loader, seconds: f64, terminal: &Terminal) -> Result<Vec<Reading>> {
    let reading = |seconds| -> Result<Reading> {
        let stats = loader.stats()?;
        let CpuSeconds { read, decode, transform, pack } = stats.cpu_seconds;
        Ok(Reading {
            seconds,
            samples: stats.samples,
            cpu_seconds: read + decode + transform + pack,
            in_use: stats.memory_in_use,
            anonymous: anonymous_memory(),
            rss: resident_memory(),
        })
    };
    terminal.line("seconds  epochs      samples   samples/s  CPU µs/sample  RSS MiB")?;
    let (mut readings, begun) = (vec![reading(0.0)?], Instant::now());
    let (mut printed, records) = (readings[0], loader.dataset().len() as f64);
    loader.start_epoch()?;
    loop {
        next_batch(loader)?;
        let (now, last) = (begun.elapsed().as_secs_f64(), readings[readings.len() - 1].seconds);
        if now < seconds && now < last + (seconds / READINGS).max(0.05) {
            continue;
        }
        let latest = reading(now)?;
        readings.push(latest);
        let line_of = |time: f64| (time / (seconds / LINES).max(1.0)) as u64;
        if now >= seconds || line_of(now) > line_of(printed.seconds) {
            let ((rate, cpu), Reading { samples, rss, .. }) = (rates(&printed, &latest), latest);
            let (epochs, rss) = (samples as f64 / records, rss as f64 / MIB);
            terminal.line(format_args!(
                "{now:7.1} {epochs:7.1} {samples:12} {rate:11.0} {cpu:14.1} {rss:8.1}"
            ))?;
            printed = latest;
        }
        if now >= seconds {
            return Ok(readings);
        }
    }
}

/// Samples a second, and microseconds of CPU for each, between two readings.
fn rates(from: &Reading, to: &Reading) -> (f64, f64) {
    let samples = (to.samples - from.samples) as f64;
    (samples / (to.seconds - from.seconds), 1e6 * (to.cpu_seconds - from.cpu_seconds) / samples)
}
