//! A caller's own records.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::dataset::{flatbatch_dataset, return_dataset};
use super::hooks::UserData;
use super::sample::flatbatch_sample;
use super::sized::{Extensible, read_sized};
use super::status::flatbatch_error;
use crate::ffi::pointers::{text_arg, usage_error};
use crate::ffi::type_names;
use crate::sys::Scratch;
use crate::types::{Error, Result, json};
use crate::{Dataset, Field, Source, Value};

/// Records that the caller reads, in any order and on several threads at once.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct flatbatch_source_callbacks {
    /// The caller sets this to `sizeof(flatbatch_source_callbacks)`.
    pub size: usize,
    /// The first argument of each function.
    pub user_data: *mut c_void,
    /// Optional. Called last: when the dataset, its selections and their loaders are all released.
    pub destroy: Option<unsafe extern "C" fn(user_data: *mut c_void)>,
    /// The number of records.
    pub records: u64,
    /// A JSON object of each field's type, such as `{"x": "float32[3, ?]", "name": "text"}`.
    pub fields: *const c_char,
    /// Reads one field, by its number in `fields`, into a buffer from `flatbatch_sample_allocate`.
    /// Returns `FLATBATCH_OK`, or what `flatbatch_sample_fail` gives.
    pub read: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            record: u64,
            field: usize,
            sample: *mut flatbatch_sample,
        ) -> i32,
    >,
    /// Optional. A number that changes when the records or their order do. A saved state is
    /// refused by a dataset with another one.
    pub fingerprint: u64,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers and nullable pointers.
unsafe impl Extensible for flatbatch_source_callbacks {}

struct CallerSource {
    data: UserData,
    records: u64,
    fields: Vec<Field>,
    read: unsafe extern "C" fn(*mut c_void, u64, usize, *mut flatbatch_sample) -> i32,
    fingerprint: u64,
}

impl CallerSource {
    /// # Safety
    /// The header's rules hold for `source`.
    unsafe fn new(source: *const flatbatch_source_callbacks) -> Result<Self> {
        // SAFETY: guaranteed by the caller.
        let source = unsafe { read_sized(source, "source") }?;
        let data = UserData { pointer: source.user_data, destroy: source.destroy };
        let read = source.read.ok_or_else(|| usage_error("`source->read` is null"))?;
        // SAFETY: guaranteed by the caller.
        let fields = parse_fields(unsafe { text_arg(source.fields, "source->fields") }?)?;
        Ok(Self { data, records: source.records, fields, read, fingerprint: source.fingerprint })
    }
}

fn parse_fields(text: &str) -> Result<Vec<Field>> {
    let listed = json::parse("list of fields", text)?;
    let wrong = || {
        Error::spec(format!("the fields are {listed}, not an object of types"))
            .remedy("Write them like {\"x\": \"float32[3]\", \"name\": \"text\"}.")
    };
    let field = |(name, type_name): (&String, &serde_json::Value)| {
        let value_type = type_names::parse(type_name.as_str().ok_or_else(wrong)?);
        Ok(Field::new(name, value_type.map_err(|error| error.at(format_args!("field {name:?}")))?))
    };
    listed.as_object().ok_or_else(wrong)?.iter().map(field).collect()
}

impl Source for CallerSource {
    fn records(&self) -> u64 {
        self.records
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        flatbatch_sample::fill(scratch, &self.fields[field].value_type, None, |sample| {
            // SAFETY: the caller allows this call of `read` until its data is destroyed.
            unsafe { (self.read)(self.data.pointer, record, field, sample) }
        })
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

/// Makes a dataset of the caller's own records. It takes `user_data` over, even if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_dataset_from_source(
    source: *const flatbatch_source_callbacks,
    dataset: Option<&mut MaybeUninit<*mut flatbatch_dataset>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        let source = CallerSource::new(source);
        return_dataset(dataset, error, || Dataset::new(source?))
    }
}
