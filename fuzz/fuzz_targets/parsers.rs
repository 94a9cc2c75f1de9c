//! Every `.npy` file, JSON text or list gives a value or a bad record, and never a panic.
//!
//! The input goes through each parser as the one record of a dataset, so any such file is a seed.

#![no_main]

use flatbatch::ops::{Cast, DecodeNpy, FillMissing, Get, ParseJson, ParseList};
use flatbatch::{Columns, DType, Dataset, ErrorKind, Expr, Loader, Strings, field};

fn load(data: &Dataset, expr: Expr) -> Option<flatbatch::Batch> {
    load_all(data, [("y".to_owned(), expr)])
}

fn load_all(
    data: &Dataset,
    columns: impl IntoIterator<Item = (String, Expr)>,
) -> Option<flatbatch::Batch> {
    let builder = Loader::builder(data.clone()).threads(1).prefetch(0);
    let builder = columns.into_iter().fold(builder, |all, (name, expr)| all.column(name, expr));
    let batch = builder.build().and_then(|mut loader| loader.epoch().next().expect("one batch"));
    // An array may have more axes than a column can, which is found when the loader is made.
    let expected = |error: &flatbatch::Error| {
        error.kind() == ErrorKind::Data || error.to_string().contains("axes")
    };
    batch.inspect_err(|error| assert!(expected(error), "{error}")).ok()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let data = Dataset::from_columns(Columns::new().bytes("x", [input]).unwrap()).unwrap();
    let (x, json) = (field("x"), field("x").then(ParseJson::new()));
    if input.starts_with(b"\x93") {
        load(&data, x.then(DecodeNpy::new()));
        load(&data, x.then(DecodeNpy::new()).then(Cast::new(DType::I16).shape([-1])));
        return;
    }
    load(&data, x.then(ParseList::new(DType::I8)));
    load(&data, x.then(ParseList::new(DType::F16)));
    load(&data, json.then(Get::new("a")).then(FillMissing::new(0.5)));
    load(&data, json.then(Get::index(-1)).then(Cast::new(DType::U64)));

    // From the third key on, a long object or list is read through an index.
    let keys = [Get::new("a"), Get::new("b"), Get::new(""), Get::index(0), Get::index(-2)];
    for keys in [&keys[..3], &[&keys[3..], &keys[3..]].concat()] {
        let takes = keys.iter().map(|key| json.then(key.clone()).then(FillMissing::new(0.5)));
        let columns = takes.enumerate().map(|(number, take)| (number.to_string(), take));
        load_all(&data, columns);
    }

    // Whatever serde_json takes for a string is that same string here.
    let whole = load(&data, json);
    if let Ok(expected) = serde_json::from_slice::<String>(input) {
        let batch = whole.expect("a valid string");
        assert_eq!(batch.column::<Strings>("y").unwrap().row(0), expected);
    }
});
