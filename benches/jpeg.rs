//! From a file's bytes to planar strips. One iteration is one pass over the photos in the folder
//! that `FLATBATCH_BENCH_PHOTOS` names, by default `../shared/data/imagenet`.

use std::hint::black_box;
use std::path::{Path, PathBuf};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use flatbatch::Scratch;
use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::{Jpeg, Request};

/// x, y, width and height.
type Rectangle = [u32; 4];

struct Photo {
    file: Vec<u8>,
    checkpoints: Option<Vec<u8>>,
    training: Rectangle,
    evaluation: Rectangle,
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

fn centre(width: u32, height: u32, side: u32) -> Rectangle {
    [(width - side) / 2, (height - side) / 2, side, side]
}

/// A draw of torchvision's `RandomResizedCrop`.
fn random_crop(width: u32, height: u32, uniform: &mut impl FnMut() -> f64) -> Rectangle {
    for _ in 0..10 {
        let area = f64::from(width * height) * (0.08 + 0.92 * uniform());
        let ratio = (4.0f64 / 3.0).powf(2.0 * uniform() - 1.0);
        let [w, h] = [area * ratio, area / ratio].map(|square| square.sqrt().round() as u32);
        if (1..=width).contains(&w) && (1..=height).contains(&h) {
            let [x, y] =
                [width - w, height - h].map(|room| (uniform() * f64::from(room + 1)) as u32);
            return [x, y, w, h];
        }
    }
    centre(width, height, width.min(height))
}

fn photos() -> Vec<Photo> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/imagenet");
    let mut paths =
        files_under(&std::env::var_os("FLATBATCH_BENCH_PHOTOS").map_or(shared, PathBuf::from));
    paths.sort();
    let mut state = 7u64;
    let mut uniform = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    };
    let photo = |path| {
        let (file, scratch) = (std::fs::read(path).ok()?, Scratch::default());
        let jpeg = Jpeg::parse(&file, &scratch).ok()?;
        let (width, height) = (jpeg.width(), jpeg.height());
        let whole = Request {
            x: 0,
            y: 0,
            width,
            height,
            reduction: 1,
            checkpoints: None,
            simd: Simd::best(),
        };
        let checkpoints = jpeg.decode(&whole, &scratch, &mut |_| {}).ok()?.map(<[u8]>::to_vec);
        let evaluation = centre(width, height, (width.min(height) * 7 / 8).max(1));
        Some(Photo {
            file,
            checkpoints,
            training: random_crop(width, height, &mut uniform),
            evaluation,
        })
    };
    paths.iter().filter_map(photo).collect()
}

fn decode(criterion: &mut Criterion) {
    let photos = photos();
    if photos.is_empty() {
        return eprintln!("SKIPPED: set FLATBATCH_BENCH_PHOTOS to a folder of JPEG files");
    }
    let mut group = criterion.benchmark_group("jpeg");
    group.sample_size(10).throughput(Throughput::Elements(photos.len() as u64));
    let mut scratch = Scratch::default();
    for (name, is_training, is_first_epoch, reduction, simd) in [
        ("training", true, false, 1, Simd::best()),
        ("evaluation", false, false, 1, Simd::best()),
        ("training, first epoch", true, true, 1, Simd::best()),
        ("training, half size", true, false, 2, Simd::best()),
        ("training, plain", true, false, 1, Simd::PLAIN),
    ] {
        let mut decode = |photo: &Photo| {
            scratch.reset();
            let rectangle = if is_training { photo.training } else { photo.evaluation };
            let [x, y, width, height] = rectangle.map(|pixels| pixels / reduction);
            let checkpoints = photo.checkpoints.as_deref().filter(|_| !is_first_epoch);
            let request = Request {
                x,
                y,
                width: width.max(1),
                height: height.max(1),
                reduction,
                checkpoints,
                simd,
            };
            let jpeg = Jpeg::parse(&photo.file, &scratch).unwrap();
            jpeg.decode(&request, &scratch, &mut |strip| _ = black_box(strip)).unwrap();
        };
        group.bench_function(name, |bencher| bencher.iter(|| photos.iter().for_each(&mut decode)));
    }
}

criterion_group!(benches, decode);
criterion_main!(benches);
