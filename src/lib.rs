//! A training-data loader with flat memory and the least CPU per sample.
//!
//! A [`Loader`] reads a [`Dataset`] where it lies, runs each column's [`ops`] on its own threads,
//! and writes each [`Batch`] into memory that is used again when the batch is dropped.
//!
//! ```no_run
//! use flatbatch::ops::{DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop};
//! use flatbatch::{Dataset, Dense, IMAGENET_MEAN, IMAGENET_STD, Loader, Strings, batch_struct, field};
//!
//! batch_struct! {
//!     struct Photos<'a> {
//!         image: Dense<'a, f32>,
//!         label: Dense<'a, i64>,
//!         path: Strings<'a>,
//!     }
//! }
//!
//! let image = field("image")
//!     .then(DecodeImage::new())
//!     .then(RandomResizedCrop::new(224))
//!     .then(RandomHorizontalFlip::new())
//!     .then(Normalize::new(IMAGENET_MEAN, IMAGENET_STD));
//! let mut loader = Loader::builder(Dataset::open("imagenet/train")?)
//!     .column("image", image)
//!     .column("label", "label")
//!     .column("path", "path")
//!     .batch_size(256)
//!     .shuffle(true)
//!     .build()?;
//! let reader = loader.reader::<Photos>()?;
//! for batch in loader.epoch() {
//!     let batch = batch?;
//!     let Photos { image, label, path } = reader.read(&batch)?;
//!     println!("{} is a {}: {:?}", path.row(0), label.values()[0], image.row_shape());
//! }
//! # Ok::<(), flatbatch::Error>(())
//! ```

#![warn(missing_docs)]

#[cfg(target_endian = "big")]
compile_error!("flatbatch maps little-endian files, and so needs a little-endian machine");

// Each module uses only those after it.
mod ffi;

#[cfg(feature = "cli")]
mod cli;

mod preview;

mod loader;

mod plan;

mod batching;

mod sampling;

mod source;

pub mod ops;

mod codec;

mod storage;

mod batch;

mod types;

mod sys;

/// What this project's own benchmarks, tests and fuzzers reach into. It may change at any time.
#[cfg(feature = "internals")]
pub mod internals {
    pub use crate::codec::jpeg;
    pub use crate::storage::{Cache, CheckpointStore};
    pub use crate::sys::{Simd, anonymous_memory, trim_heap};
}

#[doc(hidden)]
pub use batch::Schema;
pub use batch::{Arena, Batch, BatchStruct, ColumnView, Dense, Pool, Ragged, Reader, Strings};
#[cfg(feature = "cli")]
pub use cli::run_command;
pub use half::{bf16, f16};
pub use loader::{Bottleneck, Builder, CpuSeconds, Epoch, Loader, State, Stats};
pub use ops::lazy::Image;
pub use ops::op::Op;
pub use ops::sample::Sample;
pub use ops::value::Value;
pub use plan::{
    Batcher, Expr, FollowOptions, Objects, OnError, Pack, RandomRecord, RecordKey, Sampler, field,
    first_field, inputs, stack,
};
pub use source::{Columns, Dataset, Field, OpenOptions, PackStrategy, Source, Windows};
pub use sys::{OutOfMemory, Scratch};
pub use types::{Array, DType, Element, Error, ErrorKind, ImageType, Result, Rng, ValueType};

/// Starts an expression whose parts, taken with [`Get`](ops::Get), are columns of patch masks.
pub fn block_mask(mask: ops::BlockMask) -> Expr {
    Expr::from_batch_op(mask)
}

/// The mean of ImageNet's red, green and blue, from 0 to 1.
pub const IMAGENET_MEAN: [f64; 3] = [0.485, 0.456, 0.406];
/// The standard deviation of ImageNet's red, green and blue, from 0 to 1.
pub const IMAGENET_STD: [f64; 3] = [0.229, 0.224, 0.225];
