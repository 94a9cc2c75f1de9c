//! The CPU time that one sample spends in each stage of a real loader on one thread.

mod photos;

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use flatbatch::ops::{
    CenterCrop, DecodeImage, Interpolation, Normalize, RandomResizedCrop, Resize,
};
use flatbatch::{Array, Builder, Columns, CpuSeconds, DType, Dataset, Expr, Loader, field};

/// The side of the crop that the resize is measured on, which is near a random crop's mean.
const CROP: u32 = 300;

type Stage = fn(CpuSeconds) -> f64;

fn measure(criterion: &mut Criterion, name: &str, builder: Builder, stage: Stage) {
    let mut loader = builder.shuffle(true).threads(1).prefetch(0).build().unwrap();
    criterion.bench_function(name, |bencher| {
        bencher.iter_custom(|wanted| {
            let before = loader.stats().unwrap();
            loop {
                loader.epoch().for_each(|batch| drop(batch.unwrap()));
                let now = loader.stats().unwrap();
                let samples = now.samples - before.samples;
                if samples >= wanted {
                    let seconds = stage(now.cpu_seconds) - stage(before.cpu_seconds);
                    return Duration::from_secs_f64(seconds * wanted as f64 / samples as f64);
                }
            }
        });
    });
}

fn records(criterion: &mut Criterion) {
    const COUNT: usize = 100_000;
    let all: Stage = |cpu| cpu.read + cpu.decode + cpu.transform + cpu.pack;
    let numbers = Loader::builder(Dataset::range(COUNT as u64).unwrap()).column("index", "_index");
    measure(criterion, "shuffle", numbers.batch_size(1024), all);

    let floats = vec![0.5f32; 16 * COUNT];
    let columns = Columns::new().text("name", (0..COUNT).map(|record| format!("{record:020}")));
    let columns = columns.and_then(|c| c.dense("x", Array::new(&[COUNT, 16], &floats)?)).unwrap();
    let builder = Loader::builder(Dataset::from_columns(columns).unwrap()).batch_size(1024);
    let builder = builder.column("label", "_index").column("name", "name").column("x", "x");
    measure(criterion, "small record", builder, all);
}

fn images(criterion: &mut Criterion) {
    let temporary = tempfile::tempdir().unwrap();
    let data = photos::open(&photos::folder(temporary.path(), 100), temporary.path());
    let loading = |image: Expr| Loader::builder(data.clone()).column("image", image).batch_size(64);
    let photo = field("image").then(DecodeImage::new());
    let (decode, transform): (Stage, Stage) = (|cpu| cpu.decode, |cpu| cpu.transform);

    measure(criterion, "train/read", loading(photos::training_recipe()), |cpu| cpu.read);
    measure(criterion, "train/decode", loading(photos::training_recipe()), decode);
    measure(criterion, "train/resize and normalize", loading(photos::training_recipe()), transform);
    let unaided = field("image").then(DecodeImage::new().checkpoints(false));
    let unaided = loading(unaided.then(RandomResizedCrop::new(224)));
    measure(criterion, "train/decode without checkpoints", unaided, decode);

    for (name, filter) in
        [("bilinear", Interpolation::Bilinear), ("bicubic", Interpolation::Bicubic)]
    {
        let resized =
            photo.then(CenterCrop::new(CROP)).then(Resize::new(224).interpolation(filter));
        measure(criterion, &format!("resize/{name}"), loading(resized), transform);
    }
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let floats =
            photo.then(CenterCrop::new(224)).then(Normalize::new([0.5], [0.2]).dtype(dtype));
        measure(criterion, &format!("normalize/{dtype}"), loading(floats), transform);
    }
}

/// The library that `resize/bilinear` is there to beat.
fn library_resize(criterion: &mut Criterion) {
    let pixels: Vec<_> = (0..3 * CROP * CROP).map(|index| (index * 37) as u8).collect();
    let from = ImageRef::new(CROP, CROP, &pixels, PixelType::U8x3).unwrap();
    let (mut to, mut resizer) = (Image::new(224, 224, PixelType::U8x3), Resizer::new());
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    criterion.bench_function("resize/bilinear in fast_image_resize", |bencher| {
        bencher.iter(|| resizer.resize(black_box(&from), &mut to, &options).unwrap());
    });
}

criterion_group! {
    name = stages;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = records, images, library_resize
}
criterion_main!(stages);
