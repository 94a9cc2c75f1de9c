//! A user's own source and op.

use flatbatch::ops::{RandomHorizontalFlip, ToFloat};
use flatbatch::{
    Array, DType, Dataset, Dense, Error, ErrorKind, Field, Loader, OnError, Op, Sample, Scratch,
    Source, Value, ValueType, field,
};

/// Record `n` is a grey image of one row: `n`, `n + 1`, `n + 2`. A few records misbehave.
struct Ramps;

const BAD: u64 = 10;
const PANICS: u64 = 20;
const MISSHAPEN: u64 = 30;

impl Source for Ramps {
    fn records(&self) -> u64 {
        40
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::new("ramp", ValueType::array(DType::U8, &[1, 3]))]
    }

    fn read<'a>(&'a self, record: u64, _: usize, scratch: &'a Scratch) -> Result<Value<'a>, Error> {
        let shape = match record {
            BAD => return Err(Error::data("it is smudged")),
            PANICS => panic!("out of ramps"),
            MISSHAPEN => &[3, 1],
            _ => &[1, 3],
        };
        Ok(Array::new(shape, scratch.copy(&[0, 1, 2].map(|step| record as u8 + step))?)?.into())
    }

    fn describe(&self, record: u64) -> Option<String> {
        assert_ne!(record, PANICS, "it has no name either");
        Some(format!("ramp{record}"))
    }
}

struct InvertColours;

impl Op for InvertColours {
    fn output(&self, input: &ValueType) -> Result<ValueType, Error> {
        Ok(input.as_image()?.to_array())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>, Error> {
        let pixels = value.into_image(sample)?.to_array(sample)?;
        let inverted = sample.scratch().copy(pixels.values::<u8>()?)?;
        inverted.iter_mut().for_each(|level| *level = 255 - *level);
        Ok(Array::new(pixels.shape(), inverted)?.into())
    }
}

fn ramps(records: &[u64], on_error: OnError) -> Loader {
    let flipped = field("ramp").then(RandomHorizontalFlip::new().p(1.0));
    Loader::builder(Dataset::new(Ramps).unwrap().select(records.iter().copied()).unwrap())
        .column("x", flipped.then(InvertColours).then(ToFloat::new()))
        .column("valid", "_valid")
        .batch_size(2)
        .on_error(on_error)
        .build()
        .unwrap()
}

#[test]
fn own_and_built_in_ops_follow_each_other() {
    let batch = ramps(&[0, 5], OnError::Raise).epoch().next().unwrap().unwrap();
    let x = batch.column::<Dense<f32>>("x").unwrap();
    assert_eq!(x.row_shape(), [1, 1, 3]);
    assert_eq!(x.values(), [253.0, 254.0, 255.0, 248.0, 249.0, 250.0].map(|level| level / 255.0));
}

#[test]
fn an_own_op_is_checked_and_named_like_any_other() {
    let builder = Loader::builder(Dataset::range(1).unwrap());
    let error = builder.column("x", field("_index").then(InvertColours)).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Spec);
    assert!(
        error.to_string().starts_with("column \"x\", op 1 (invert_colours): it takes an image")
    );
}

#[test]
fn a_bad_record_is_named_or_stood_in_for() {
    let error = ramps(&[0, BAD], OnError::Raise).epoch().next().unwrap().unwrap_err();
    assert!(error.to_string().starts_with("column \"x\": ramp10 (record 10): it is smudged."));

    let mut loader = ramps(&[0, BAD], OnError::Skip);
    let batch = loader.epoch().next().unwrap().unwrap();
    assert_eq!(batch.column::<Dense<bool>>("valid").unwrap().values(), [true, false]);
    assert_eq!(loader.stats().unwrap().skipped, 1);
}

#[test]
fn a_panic_or_a_broken_declaration_is_an_error_that_is_never_skipped() {
    for (record, cause) in [(PANICS, "out of ramps"), (MISSHAPEN, "uint8[3, 1], not uint8[1, 3]")] {
        let mut loader = ramps(&[0, 1, record, 3, 4, 5], OnError::Skip);
        for _ in 0..2 {
            let [Ok(_), Err(error)] = &loader.epoch().collect::<Vec<_>>()[..] else { panic!() };
            assert_eq!(error.kind(), ErrorKind::Bug);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn batches_outlive_their_loader_on_another_thread() {
    let builder = Loader::builder(Dataset::range(100_000).unwrap()).column("n", "_index");
    let batches: Vec<_> = builder.batch_size(999).build().unwrap().epoch().flatten().collect();
    let numbers = std::thread::spawn(move || {
        let columns = batches.iter().map(|batch| batch.column::<Dense<i64>>("n").unwrap());
        columns.flat_map(|column| column.values()).copied().collect::<Vec<_>>()
    });
    assert!(numbers.join().unwrap().into_iter().eq(0..100_000));
}

#[test]
fn a_caught_panic_prints_nothing_and_any_other_still_does() {
    const CHILD: &str = "FLATBATCH_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let error = ramps(&[PANICS], OnError::Raise).epoch().next().unwrap().unwrap_err();
        assert!(error.to_string().contains("out of ramps (tests/api/extending.rs, line"));
        panic!("the program's own");
    }
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["a_caught_panic_prints_nothing", "--nocapture"])
        .env(CHILD, "1")
        .output();
    let printed = String::from_utf8(child.unwrap().stderr).unwrap();
    assert!(printed.contains("the program's own"), "{printed}");
    assert_eq!(printed.matches("panicked at").count(), 1, "{printed}");
}
