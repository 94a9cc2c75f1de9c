//! A caller's own op.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::hooks::UserData;
use super::sample::flatbatch_sample;
use super::sized::{Extensible, read_sized};
use super::status::{flatbatch_error, guard};
use crate::batch::Tensor;
use crate::ffi::dlpack::DLTensor;
use crate::ffi::pointers::{into_handle, out_arg, release, text_arg, usage_error};
use crate::ffi::type_names;
use crate::types::{Array, DType, Error, Result, ValueType};
use crate::{Op, Sample, Value};

/// An op of the caller's, for `flatbatch_loader_options`. Loaders keep what they need, so it may
/// be released before them.
pub struct flatbatch_op(pub(in crate::ffi) Arc<dyn Op>);

/// A function from one value to another, which is run on several of a loader's threads at once.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct flatbatch_op_callbacks {
    /// The caller sets this to `sizeof(flatbatch_op_callbacks)`.
    pub size: usize,
    /// The first argument of each function.
    pub user_data: *mut c_void,
    /// Optional. Called last: when the op and the loaders that use it are all released.
    pub destroy: Option<unsafe extern "C" fn(user_data: *mut c_void)>,
    /// What a spec calls it, as in `{"op": "name"}`. It overrides a built-in op of the same name.
    pub name: *const c_char,
    /// The type that it takes, such as `"uint8[?, ?, 3]"`. A loader that would give it another is
    /// refused. An image counts as an array of `[H, W, C]`.
    pub input: *const c_char,
    /// The type that it gives. Image ops can follow uint8 of `[H, W]` or `[H, W, C]`.
    pub output: *const c_char,
    /// Writes its result into a buffer from `flatbatch_sample_allocate`. `input` is contiguous,
    /// read-only and valid during the call; text and bytes come as uint8 with one axis.
    /// Returns `FLATBATCH_OK`, or what `flatbatch_sample_fail` gives.
    pub apply: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            input: *const DLTensor,
            sample: *mut flatbatch_sample,
        ) -> i32,
    >,
    /// Not zero if it calls `flatbatch_sample_random`. Draws are keyed by the number of random ops
    /// before them.
    pub is_random: i64,
}

// SAFETY: it is `repr(C)`, begins with its size, and holds only integers and nullable pointers.
unsafe impl Extensible for flatbatch_op_callbacks {}

struct CallerOp {
    data: UserData,
    name: String,
    input: ValueType,
    output: ValueType,
    apply: unsafe extern "C" fn(*mut c_void, *const DLTensor, *mut flatbatch_sample) -> i32,
    is_random: bool,
}

impl CallerOp {
    /// # Safety
    /// The header's rules hold for `callbacks`.
    unsafe fn new(callbacks: *const flatbatch_op_callbacks) -> Result<Self> {
        // SAFETY: guaranteed by the caller.
        let op = unsafe { read_sized(callbacks, "callbacks") }?;
        let data = UserData { pointer: op.user_data, destroy: op.destroy };
        // SAFETY: guaranteed by the caller.
        let text = |text, name| unsafe { text_arg(text, name) };
        let name = text(op.name, "callbacks->name")?.to_owned();
        let parse = |text| type_names::parse(text).map_err(|e| e.at(format_args!("op {name:?}")));
        let input = parse(text(op.input, "callbacks->input")?)?;
        let output = parse(text(op.output, "callbacks->output")?)?;
        let apply = op.apply.ok_or_else(|| usage_error("`callbacks->apply` is null"))?;
        Ok(Self { data, name, input, output, apply, is_random: op.is_random != 0 })
    }
}

impl Op for CallerOp {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let given = if let ValueType::Image(image) = input { &image.to_array() } else { input };
        if !type_names::accepts(&self.input, given) {
            return Err(Error::spec(format!("it takes {}, but gets {given}", self.input))
                .remedy("Change the ops before it, or the input that it declares."));
        }
        Ok(self.output.clone())
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let input = match value {
            Value::Array(array) => as_tensor(array),
            Value::Image(image) => as_tensor(image.to_array(sample)?),
            _ => {
                let bytes = value.as_bytes()?;
                as_tensor(Array::from_bytes(DType::U8, &[bytes.len()], bytes)?)
            }
        };
        let rng = Some(sample.rng().clone());
        flatbatch_sample::fill(sample.scratch(), &self.output, rng, |sample| {
            // SAFETY: the caller allows this call of `apply` until its data is destroyed.
            unsafe { (self.apply)(self.data.pointer, &DLTensor::of(&input), sample) }
        })
    }

    fn is_random(&self) -> bool {
        self.is_random
    }

    fn name(&self) -> String {
        self.name.clone()
    }
}

/// The array has the axes of a declared type, which are few enough for a tensor.
fn as_tensor(array: Array<'_>) -> Tensor {
    Tensor::new(array.bytes().as_ptr().cast_mut(), array.dtype(), array.shape(), false)
}

/// Makes an op of the caller's callbacks. It takes `user_data` over, even if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_op_new(
    callbacks: *const flatbatch_op_callbacks,
    op: Option<&mut MaybeUninit<*mut flatbatch_op>>,
    error: Option<&mut MaybeUninit<*mut flatbatch_error>>,
) -> i32 {
    // SAFETY: the caller follows the header's rules for pointers.
    unsafe {
        guard(error, || {
            let caller_op = CallerOp::new(callbacks);
            let op = out_arg(op, "op")?;
            *op = into_handle(flatbatch_op(Arc::new(caller_op?)));
            Ok(())
        })
    }
}

/// Frees an op.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_op_release(op: Option<Box<flatbatch_op>>) {
    release(op)
}
