//! `flatbatch bench`.

use std::error::Error;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Instant;

use flatbatch::ops::{DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop};
use flatbatch::sys::anonymous_memory;
use flatbatch::{CpuSeconds, Dataset, IMAGENET_MEAN, IMAGENET_STD, Loader, OpenOptions, field};

use crate::samples;

const SAMPLES: usize = 500;
const MIB: f64 = (1 << 20) as f64;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of images. Without one, sample images are generated.
    folder: Option<PathBuf>,
    /// How long to run.
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// By default, every core that the process may use.
    #[arg(long)]
    threads: Option<usize>,
    /// The samples in a batch.
    #[arg(long, default_value_t = 64)]
    batch_size: usize,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    if let Some(folder) = &arguments.folder {
        return measure(Dataset::open(folder)?, arguments);
    }
    writeln!(stdout(), "No folder was named, so {SAMPLES} sample images are being generated.")?;
    let temporary = tempfile::tempdir()?;
    let (images, cache) = (temporary.path().join("images"), temporary.path().join("cache"));
    samples::write(&images, SAMPLES)?;
    measure(OpenOptions::new().cache_dir(cache).open(images)?, arguments)
}

fn measure(data: Dataset, arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    data.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    let records = data.len();
    let image = field("image")
        .then(DecodeImage::new())
        .then(RandomResizedCrop::new(224))
        .then(RandomHorizontalFlip::new())
        .then(Normalize::new(IMAGENET_MEAN, IMAGENET_STD));
    let mut builder = Loader::builder(data).column("image", image).column("path", "path");
    if let Some(threads) = arguments.threads {
        builder = builder.threads(threads);
    }
    let mut loader = builder.batch_size(arguments.batch_size).shuffle(true).build()?;
    let mut out = stdout();
    let threads = loader.stats()?.threads;
    writeln!(
        out,
        "{records} images, {threads} threads: random resized crop to 224, flip, normalise\n"
    )?;
    writeln!(out, "seconds  epoch    samples  samples/s  CPU µs/sample  memory MiB")?;

    let (start, mut last) = (Instant::now(), (0.0, loader.stats()?));
    for epoch in 0.. {
        let mut pass = loader.epoch();
        while let Some(batch) = pass.next() {
            drop(batch?);
            let now = start.elapsed().as_secs_f64();
            if now < last.0 + 1.0 {
                continue;
            }
            let stats = pass.loader().stats()?;
            let (total, fresh) = (stats.samples, (stats.samples - last.1.samples) as f64);
            let cpu = 1e6 * (sum(stats.cpu_seconds) - sum(last.1.cpu_seconds)) / fresh;
            let (rate, memory) = (fresh / (now - last.0), anonymous_memory() as f64 / MIB);
            writeln!(out, "{now:7.1} {epoch:6} {total:10} {rate:10.0} {cpu:14.0} {memory:11.1}")?;
            last = (now, stats);
            if now >= arguments.seconds as f64 {
                let CpuSeconds { read, decode, transform, .. } = stats.cpu_seconds;
                let [read, decode, transform] =
                    [read, decode, transform].map(|stage| 100.0 * stage / sum(stats.cpu_seconds));
                writeln!(
                    out,
                    "\nCPU: {read:.0}% read, {decode:.0}% decode, {transform:.0}% transform"
                )?;
                return Ok(());
            }
        }
    }
    Ok(())
}

fn sum(CpuSeconds { read, decode, transform, pack, .. }: CpuSeconds) -> f64 {
    read + decode + transform + pack
}
