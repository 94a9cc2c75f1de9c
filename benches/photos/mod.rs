//! The photos that benchmarks and memory tests run on.

#[path = "../../src/cli/samples.rs"]
mod samples;

use std::env;
use std::path::{Path, PathBuf};

use flatbatch::ops::{DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop};
use flatbatch::{Dataset, Expr, IMAGENET_MEAN, IMAGENET_STD, OpenOptions, field};

/// The folder that `FLATBATCH_BENCH_PHOTOS` names, or else `count` images generated in `temporary`.
pub fn folder(temporary: &Path, count: usize) -> PathBuf {
    env::var_os("FLATBATCH_BENCH_PHOTOS").map_or_else(
        || {
            samples::write(&temporary.join("photos"), count).unwrap();
            temporary.join("photos")
        },
        PathBuf::from,
    )
}

/// Opens `folder` with an empty cache in `temporary`.
pub fn open(folder: &Path, temporary: &Path) -> Dataset {
    OpenOptions::new().cache_dir(temporary.join("cache")).open(folder).unwrap()
}

pub fn training_recipe() -> Expr {
    field("image")
        .then(DecodeImage::new())
        .then(RandomResizedCrop::new(224))
        .then(RandomHorizontalFlip::new())
        .then(Normalize::new(IMAGENET_MEAN, IMAGENET_STD))
}
