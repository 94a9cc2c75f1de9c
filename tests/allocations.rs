//! Once warm, no record and no JPEG touches the heap on its way to the arena.
//!
//! The allocator counts every thread, so this file holds one test.

#[path = "../benches/photos/mod.rs"]
mod photos;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use flatbatch::ops::{
    AutoAugment, AutoAugmentPolicy, BlockMask, CenterCrop, ColorJitter, DecodeImage, Erasure,
    GaussianBlur, Get, Interpolation, PadTo, RandAugment, RandomAffine, RandomErasing,
    RandomGrayscale, RandomPhotometricDistort, RandomResizedCrop, Resize, TimmRandAugment, ToFloat,
};
use flatbatch::{
    Array, Builder, Columns, Dataset, Error, Loader, Op, Sample, Value, ValueType, field,
};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(start, layout) }
    }
}

/// The fewest allocations in any stretch of `epochs`. Working space still grows now and then, when
/// a worker meets its largest sample yet, but an allocation for each batch would be in them all.
fn allocations_once_warm(builder: Builder, epochs: usize) -> usize {
    let mut loader = builder.shuffle(true).threads(2).build().unwrap();
    let stretch = |_| {
        let before = ALLOCATIONS.load(Relaxed);
        (0..epochs).for_each(|_| loader.epoch().for_each(|batch| drop(batch.unwrap())));
        ALLOCATIONS.load(Relaxed) - before
    };
    (0..5).map(stretch).min().unwrap()
}

struct Allocates;

impl Op for Allocates {
    fn output(&self, input: &ValueType) -> Result<ValueType, Error> {
        Ok(input.clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, _: &mut Sample<'a>) -> Result<Value<'a>, Error> {
        drop(std::hint::black_box(Box::new(0)));
        Ok(value)
    }
}

#[test]
fn a_warm_loader_makes_no_heap_allocation() {
    let floats = vec![0.5f32; 16 * 5000];
    let shapes: Vec<_> = (0..5000).map(|record| [record % 9]).collect();
    let columns = Columns::new()
        .text("name", (0..5000).map(|record| record.to_string()))
        .and_then(|c| c.dense("x", Array::new(&[5000, 16], &floats)?))
        .and_then(|c| {
            c.ragged("y", shapes.iter().map(|s| Array::new(s, &floats[..s[0]]).unwrap()))
        });
    let records = Loader::builder(Dataset::from_columns(columns.unwrap()).unwrap());
    let records = ["name", "x", "y", "_index"].into_iter().fold(records, |b, n| b.column(n, n));
    assert_eq!(allocations_once_warm(records.clone().batch_size(256), 20), 0);
    assert_eq!(allocations_once_warm(records.clone().batch_size(1), 1), 0);
    let padded = flatbatch::stack(["x", "x"]).then(PadTo::new().length(20));
    let masks = flatbatch::block_mask(BlockMask::new(4)).then(Get::new("indices"));
    let shaped = records.clone().column("padded", padded).column("masks", masks);
    let shaped = shaped.column("longest", field("y").then(PadTo::new()));
    assert_eq!(allocations_once_warm(shaped.batch_size(256), 4), 0);
    let control = records.column("planted", field("_index").then(Allocates)).batch_size(256);
    assert!(allocations_once_warm(control, 1) >= 4000);

    let temporary = tempfile::tempdir().unwrap();
    let data = photos::open(&photos::folder(temporary.path(), 24), temporary.path());
    let unaided = field("image").then(DecodeImage::new().checkpoints(false));
    let evaluation = unaided.clone().then(Resize::new(256)).then(CenterCrop::new(224));
    let augmented = unaided
        .then(RandomResizedCrop::new(64))
        .then(ColorJitter::new().brightness(0.4).contrast(0.4).saturation(0.2).hue(0.1))
        .then(RandomGrayscale::new())
        .then(GaussianBlur::new(9))
        .then(RandAugment::new().num_ops(8))
        .then(RandomPhotometricDistort::new())
        .then(AutoAugment::new().policy(AutoAugmentPolicy::Svhn))
        .then(TimmRandAugment::new("rand-m9-n8-mstd0.5-t3aw"))
        .then(RandomAffine::new(9.0).interpolation(Interpolation::Bicubic))
        .then(ToFloat::new())
        .then(RandomErasing::new().value(Erasure::Random));
    for image in [photos::training_recipe(), evaluation, augmented] {
        let photos = Loader::builder(data.clone()).column("image", image).batch_size(8);
        assert_eq!(
            allocations_once_warm(photos.column("path", "path").column("label", "label"), 4),
            0
        );
    }
}
