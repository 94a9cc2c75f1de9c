//! The typed builder, the JSON spec and Python give the same bytes.

#[path = "../../benches/photos/mod.rs"]
mod photos;

use std::io::Write;
use std::process::Command;

use flatbatch::{Builder, Dense, Loader, Strings};

const PYTHON: &str = r#"
import sys, flatbatch as fb
image = (fb.field("image").decode_image().random_resized_crop(224).random_horizontal_flip()
         .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD))
data = fb.open(sys.argv[1], cache_dir=sys.argv[2])
loader = fb.Loader(data, {"image": image, "path": "path"}, 3, shuffle=True, seed=9, tensors="numpy")
print(loader.to_json(), file=sys.stderr)
for batch in [*loader, *loader]:
    for pixels, path in zip(batch["image"], batch["path"]):
        sys.stdout.buffer.write(pixels.tobytes() + path.encode())
"#;

fn two_epochs(builder: Builder) -> Vec<u8> {
    let (mut loader, mut bytes) = (builder.build().unwrap(), Vec::new());
    for _ in 0..2 {
        for batch in &mut loader {
            let batch = batch.unwrap();
            let images = batch.column::<Dense<f32>>("image").unwrap();
            for (row, path) in batch.column::<Strings>("path").unwrap().iter().enumerate() {
                bytes.extend(images.row(row).iter().flat_map(|level| level.to_ne_bytes()));
                bytes.extend(path.bytes());
            }
        }
    }
    bytes
}

#[test]
fn threads_batch_size_and_language_change_no_byte() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = photos::folder(temporary.path(), 20);
    let builder = Loader::builder(photos::open(&folder, temporary.path())).shuffle(true).seed(9);
    let builder = builder.column("image", photos::training_recipe()).column("path", "path");
    let wanted = two_epochs(builder.clone().threads(1));
    assert!(wanted.len() > 40 * 3 * 224 * 224 * 4);
    for (threads, batch_size) in [(2, 7), (7, 1), (7, 64)] {
        assert!(two_epochs(builder.clone().threads(threads).batch_size(batch_size)) == wanted);
    }

    let Some(python) = std::env::var_os("FLATBATCH_TEST_PYTHON") else {
        writeln!(std::io::stderr(), "SKIPPED Python's part: FLATBATCH_TEST_PYTHON is not set").ok();
        return;
    };
    let mut command = Command::new(python);
    let output = command.args(["-c", PYTHON]).arg(folder).arg(temporary.path()).output().unwrap();
    let spec = String::from_utf8(output.stderr).unwrap();
    assert!(output.stdout == wanted, "{spec}");
    assert!(two_epochs(Builder::from_json(&spec).unwrap()) == wanted);
}
