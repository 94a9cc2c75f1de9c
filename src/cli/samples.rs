//! Generated JPEGs, about as large and as detailed as ImageNet's photos.

use std::error::Error;
use std::fs;
use std::path::Path;

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

/// Writes `count` different images into ten class folders under `root`.
pub(super) fn write(root: &Path, count: usize) -> Result<(), Box<dyn Error>> {
    for index in 0..count {
        let folder = root.join(format!("class{}", index % 10));
        fs::create_dir_all(&folder)?;
        let (width, height) = [(500, 375), (500, 333), (375, 500), (640, 480)][index % 4];
        let mut encoder = Encoder::new_file(folder.join(format!("{index:05}.jpg")), 94)?;
        let sampling = [SamplingFactor::R_4_4_4, SamplingFactor::R_4_2_0];
        encoder.set_sampling_factor(sampling[usize::from(index % 5 == 0)]);
        encoder.encode(&pixels(index as u32, width, height), width, height, ColorType::Rgb)?;
    }
    Ok(())
}

/// Coloured waves with grain on top.
fn pixels(seed: u32, width: u16, height: u16) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9) | 1;
    let mut random = move || {
        state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        (state >> 8) as f32 / (1 << 24) as f32
    };
    let mut waves = |len: u16| -> Vec<[f32; 3]> {
        let rates = [(); 3].map(|()| 0.01 + 0.2 * random());
        (0..len).map(|at| rates.map(|rate| 45.0 * (f32::from(at) * rate).sin())).collect()
    };
    let (across, down) = (waves(width), waves(height));
    let mut pixels = Vec::with_capacity(across.len() * down.len() * 3);
    for row in &down {
        for column in &across {
            let level = 116.0 + 24.0 * random();
            pixels.extend([0, 1, 2].map(|channel| (level + row[channel] + column[channel]) as u8));
        }
    }
    pixels
}
