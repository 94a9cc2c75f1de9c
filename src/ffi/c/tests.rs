//! Panics, which the tests in C cannot cause.

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use super::dataset::flatbatch_dataset;
use super::loader::*;
use super::status::*;
use crate::{Dataset, Field, Result, Scratch, Source, Value, ValueType};

struct Panicking;

impl Source for Panicking {
    fn records(&self) -> u64 {
        4
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::new("x", ValueType::Text)]
    }

    fn read<'a>(&'a self, record: u64, _: usize, _: &'a Scratch) -> Result<Value<'a>> {
        assert!(record != 2, "planted");
        Ok(Value::Text("fine"))
    }
}

#[test]
fn a_panic_in_a_worker_arrives_as_an_error_and_is_never_skipped() {
    let dataset = flatbatch_dataset(Dataset::new(Panicking).unwrap());
    let options = flatbatch_loader_options {
        size: size_of::<flatbatch_loader_options>(),
        dataset: &dataset,
        quiet: 0,
        ops: null(),
        op_count: 0,
        hooks: null(),
        datasets: null(),
        dataset_count: 0,
    };
    let spec = cr#"{"columns": ["x"], "batch_size": 2, "on_error": "skip", "threads": 2}"#;
    let (mut loader, mut batch, mut error) = (unset(), unset(), unset());
    // SAFETY: each output is read after the call that set it, and each handle is released once.
    unsafe {
        assert_eq!(flatbatch_loader_new_with(spec.as_ptr(), &options, Some(&mut loader), None), 0);
        let loader = Box::from_raw(loader.assume_init());
        for _epoch in 0..2 {
            assert_eq!(flatbatch_loader_start_epoch(Some(&loader), None), FLATBATCH_OK);
            assert_eq!(
                flatbatch_loader_next(Some(&loader), -1, Some(&mut batch), None),
                FLATBATCH_OK
            );
            drop(Box::from_raw(batch.assume_init()));
            let status =
                flatbatch_loader_next(Some(&loader), -1, Some(&mut batch), Some(&mut error));
            assert_eq!((status, batch.assume_init()), (FLATBATCH_ERROR_BUG, null_mut()));
            let message = Box::from_raw(error.assume_init()).source.to_string();
            assert!(message.contains("record 2: it panicked: planted"), "{message}");
        }
    }
}

#[test]
fn a_panic_in_a_call_does_not_cross_into_c() {
    let mut error = unset();
    assert_eq!(guard(Some(&mut error), || panic!("planted")), FLATBATCH_ERROR_BUG);
    // SAFETY: the call has failed, and so has set `error`.
    let message = unsafe { Box::from_raw(error.assume_init()) }.source.to_string();
    assert!(message.starts_with("it panicked: planted (src/ffi/c/tests.rs, line "), "{message}");
}

fn unset<T>() -> MaybeUninit<*mut T> {
    MaybeUninit::new(null_mut())
}
