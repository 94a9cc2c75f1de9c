//! What the targets for image files share. It is no target itself.

use std::panic;
use std::sync::Once;

use flatbatch::ops::{DecodeImage, Mode, Resize};
use flatbatch::{Columns, Dataset, ErrorKind, Loader, field};

/// Larger images only slow the search down.
const MAX_PIXELS: u64 = 1 << 16;

/// Decodes `file` as colours and as stored values. Each must give an image or a bad record.
pub fn decode(file: &[u8]) {
    let data = Dataset::from_columns(Columns::new().bytes("x", [file]).unwrap()).unwrap();
    for mode in [Mode::Rgba, Mode::Raw] {
        let decode = DecodeImage::new().mode(mode).exif(true).checkpoints(false);
        let image = field("x").then(decode.max_pixels(Some(MAX_PIXELS))).then(Resize::new((5, 7)));
        let builder = Loader::builder(data.clone()).column("y", image).threads(1).prefetch(0);
        let loader = builder.memory_limit(256 << 20).build();
        abort_on_own_panics();
        if let Err(error) = loader.and_then(|mut loader| loader.epoch().next().expect("one batch"))
        {
            assert!(matches!(error.kind(), ErrorKind::Data | ErrorKind::MemoryLimit), "{error}");
        }
    }
}

/// A decoding library's panic is caught, and is a bad record. One in flatbatch's own code would be
/// too, but is a finding.
fn abort_on_own_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        panic::set_hook(Box::new(|info| {
            if !info.location().is_some_and(|location| location.file().contains("/registry/src/")) {
                eprintln!("{info}");
                std::process::abort();
            }
        }));
    });
}
