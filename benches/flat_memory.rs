//! Reads anonymous RSS while loaders run, and fails if it grows after warm-up.
//!
//! Each case then runs again with a small leak planted in it, and fails if that goes unnoticed.

mod photos;

use std::hint::black_box;
use std::process::ExitCode;

use flatbatch::internals::{anonymous_memory, trim_heap};
use flatbatch::{Array, Builder, Columns, Dataset, Loader};

const MIB: f64 = (1 << 20) as f64;
const READINGS: usize = 100;

struct Case<'c> {
    name: &'c str,
    warm_up: usize,
    count: usize,
    allowed_mib: f64,
    /// The bytes that the control leaks for each unit of `count`.
    leak: usize,
}

impl Case<'_> {
    /// The most that RSS rises above its level after warm-up. `step` says how much it has done.
    fn growth(&self, leak: usize, step: &mut impl FnMut() -> usize) -> f64 {
        let mut advance = |count: usize| {
            let mut done = 0;
            while done < count {
                let more = step();
                std::mem::forget(black_box(vec![1u8; leak * more]));
                done += more;
            }
            anonymous_memory() as f64 / MIB
        };
        // A leak could hide in memory that setting up has freed, and the allocator has kept.
        trim_heap();
        let (warm, mut growth) = (advance(self.warm_up), 0f64);
        for _ in 0..READINGS {
            growth = growth.max(advance(self.count / READINGS) - warm);
            if leak > 0 && growth > self.allowed_mib {
                break;
            }
        }
        growth
    }

    fn passes(&self, mut step: impl FnMut() -> usize) -> bool {
        let Self { name, count, allowed_mib, leak, .. } = *self;
        let growth = self.growth(0, &mut step);
        let caught = self.growth(leak, &mut step) > allowed_mib;
        let verdict = if caught { "caught" } else { "MISSED" };
        println!(
            "{count:>8} {name:<8} grew {growth:.2} MiB (at most {allowed_mib}); a leak of {leak} bytes each was {verdict}"
        );
        growth <= allowed_mib && caught
    }
}

/// Takes one batch after another, epoch after epoch.
fn batches(builder: Builder) -> impl FnMut() -> usize {
    let mut loader = builder.build().unwrap();
    move || {
        // Going on from the state makes this one unbroken pass, with its prefetch intact.
        loader.load_state(&loader.state().unwrap()).unwrap();
        loader.epoch().next().unwrap().unwrap().rows()
    }
}

fn records() -> Builder {
    const COUNT: usize = 100_000;
    let (labels, floats) = (vec![7i64; COUNT], vec![0.5f32; 16 * COUNT]);
    let lengths: Vec<_> = (0..COUNT).map(|record| [record % 17]).collect();
    let ragged = lengths.iter().map(|shape| Array::new(shape, &floats[..shape[0]]).unwrap());
    let columns = Columns::new()
        .text("name", (0..COUNT).map(|record| format!("{record:0width$}", width = record % 40)))
        .and_then(|columns| columns.dense("label", Array::new(&[COUNT], &labels)?))
        .and_then(|columns| columns.dense("x", Array::new(&[COUNT, 16], &floats)?))
        .and_then(|columns| columns.ragged("tokens", ragged));
    let builder = Loader::builder(Dataset::from_columns(columns.unwrap()).unwrap());
    let builder = ["name", "label", "x", "tokens"].into_iter().fold(builder, |b, n| b.column(n, n));
    builder.batch_size(1024).shuffle(true).threads(2)
}

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == "--list") {
        return ExitCode::SUCCESS;
    }
    let temporary = tempfile::tempdir().unwrap();
    let data = photos::open(&photos::folder(temporary.path(), 100), temporary.path());
    let photos = Loader::builder(data).column("image", photos::training_recipe());
    let photos = photos.column("path", "path").batch_size(32).shuffle(true).threads(2);
    let one_loader = || {
        photos.build().unwrap().epoch().next().unwrap().unwrap();
        1
    };
    // `cargo test` takes a quarter of the photos.
    let is_bench = std::env::args().any(|argument| argument == "--bench");
    let decoded = if is_bench { 200_000 } else { 50_000 };
    let case =
        |name, warm_up, count, allowed_mib, leak| Case { name, warm_up, count, allowed_mib, leak };
    let passed = [
        case("records", 500_000, 10_000_000, 1.0, 1).passes(batches(records())),
        case("photos", 5_000, decoded, 2.0, 256).passes(batches(photos.clone())),
        case("loaders", 10, 300, 2.0, 32 << 10).passes(one_loader),
    ];
    if passed == [true; 3] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
