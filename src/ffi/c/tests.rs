//! Panics, which the tests in C cannot cause.

use std::ffi::CStr;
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
    };
    let spec = cr#"{"columns": ["x"], "batch_size": 2, "on_error": "skip", "threads": 2}"#;
    let (mut loader, mut batch, mut error) = (null_mut(), null_mut(), null_mut());
    // SAFETY: every pointer is to a live local, or is a handle that has not been released.
    unsafe {
        assert_eq!(flatbatch_loader_new_with(spec.as_ptr(), &options, &mut loader, null_mut()), 0);
        for _epoch in 0..2 {
            assert_eq!(flatbatch_loader_start_epoch(loader, null_mut()), FLATBATCH_OK);
            assert_eq!(flatbatch_loader_next(loader, -1, &mut batch, &mut error), FLATBATCH_OK);
            super::batch::flatbatch_batch_release(batch);
            let status = flatbatch_loader_next(loader, -1, &mut batch, &mut error);
            assert_eq!((status, batch), (FLATBATCH_ERROR_BUG, null_mut()));
            let message = CStr::from_ptr(flatbatch_error_message(error)).to_str().unwrap();
            assert!(message.contains("record 2: it panicked: planted"), "{message}");
            flatbatch_error_release(error);
        }
        flatbatch_loader_release(loader);
    }
}

#[test]
fn a_panic_in_a_call_does_not_cross_into_c() {
    let mut error = null_mut();
    // SAFETY: `error` is a live local, and then a live error.
    unsafe {
        assert_eq!(guard(&mut error, || panic!("planted")), FLATBATCH_ERROR_BUG);
        let message = CStr::from_ptr(flatbatch_error_message(error)).to_str().unwrap();
        assert!(
            message.starts_with("it panicked: planted (src/ffi/c/tests.rs, line "),
            "{message}"
        );
        flatbatch_error_release(error);
    }
}
