//! As dump.c, through the Rust API.

use std::io::{Write, stdout};

use flatbatch::{Dense, Loader, Ragged, Strings};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut loader = Loader::from_json(&std::env::args().nth(1).ok_or("no spec")?)?;
    let mut bytes = Vec::new();
    for _ in 0..2 {
        for batch in &mut loader {
            let batch = batch?;
            let image = batch.column::<Dense<f32>>("image")?;
            bytes.extend(image.values().iter().flat_map(|level| level.to_ne_bytes()));
            bytes.extend(batch.column::<Ragged<u8>>("small")?.values());
            let label = batch.column::<Dense<i64>>("label")?;
            bytes.extend(label.values().iter().flat_map(|label| label.to_ne_bytes()));
            bytes.extend(batch.column::<Strings>("path")?.data().bytes());
        }
    }
    Ok(stdout().write_all(&bytes)?)
}
