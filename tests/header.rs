//! The committed C header is what cbindgen makes of the source.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_c_header_has_not_drifted() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src(root.join("src/ffi/mod.rs"));
    let mut generated = Vec::new();
    bindings.generate().unwrap().write(&mut generated);

    let header = root.join("include/flatbatch.h");
    if env::var_os("FLATBATCH_UPDATE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "include/flatbatch.h is out of date. Run: FLATBATCH_UPDATE_HEADER=1 cargo test --test header"
    );
}
