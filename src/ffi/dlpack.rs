//! DLPack's structs: exporting a batch's buffers, and reading a caller's tensors.

use std::ffi::{CStr, c_void};
use std::ptr;

use super::pointers::{into_handle, release, slice_arg, usage_error};
use crate::batch::{BufferGuard, MOST_AXES, Tensor};
use crate::types::{Array, DType, Error, Result};

const CPU: i32 = 1;
const CUDA_HOST: i32 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct DLDataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl From<DType> for DLDataType {
    fn from(dtype: DType) -> Self {
        let code = match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
            DType::F16 | DType::F32 | DType::F64 => 2,
            DType::BF16 => 4,
            DType::Bool => 6,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}

/// The default is all zeros, for a buffer that a layout does not have.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DLTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    dtype: DLDataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

impl DLTensor {
    /// A view that points into `tensor`, and so must not outlive it.
    pub(super) fn of(tensor: &Tensor) -> Self {
        Self {
            data: tensor.start.cast(),
            device_type: CPU,
            ndim: tensor.axes as i32,
            dtype: tensor.dtype.into(),
            shape: tensor.shape.as_ptr(),
            strides: tensor.strides.as_ptr(),
            ..Self::default()
        }
    }

    /// A caller's contiguous tensor as an array. Its shape is put in `extents`.
    ///
    /// # Safety
    /// The tensor's pointers are null or valid for its shape, for `'a`.
    pub(super) unsafe fn to_array<'a>(
        self,
        extents: &'a mut Vec<usize>,
        name: &str,
    ) -> Result<Array<'a>> {
        let wrong = |what: &str| Error::spec(format!("`{name}` {what}"));
        if !matches!(self.device_type, CPU | CUDA_HOST) {
            return Err(wrong("is not in the host's memory"));
        }
        let dtype = DType::ALL.iter().copied().find(|&dtype| self.dtype == dtype.into());
        let dtype = dtype.ok_or_else(|| wrong("has a dtype that flatbatch lacks"))?;
        let axes = usize::try_from(self.ndim).ok().filter(|&axes| axes <= MOST_AXES);
        let axes = axes.ok_or_else(|| wrong("has too many axes"))?;
        // SAFETY: guaranteed by the caller.
        let shape = unsafe { slice_arg(self.shape, axes, "shape") }?;
        let shape: Option<_> = shape.iter().map(|&extent| usize::try_from(extent).ok()).collect();
        *extents = shape.ok_or_else(|| wrong("has a negative extent"))?;
        let len = Array::bytes_for(dtype, extents).ok_or_else(|| wrong("is impossibly large"))?;
        if !self.strides.is_null() && len > 0 {
            // SAFETY: guaranteed by the caller.
            let strides = unsafe { slice_arg(self.strides, axes, "strides") }?;
            let packed = |axis: usize| extents[axis + 1..].iter().product::<usize>() as i64;
            if (0..axes).any(|axis| extents[axis] > 1 && strides[axis] != packed(axis)) {
                return Err(wrong("is not contiguous"));
            }
        }
        if self.data.is_null() && len > 0 {
            return Err(usage_error(format!("`{name}.data` is null")));
        }
        let start = self.data.cast::<u8>().wrapping_add(self.byte_offset as usize);
        // SAFETY: guaranteed by the caller.
        Array::from_bytes(dtype, extents, unsafe { slice_arg(start, len, name) }?)
    }
}

/// DLPack's managed tensor from before it had versions.
#[repr(C)]
pub struct DLManagedTensor {
    dl_tensor: DLTensor,
    manager_ctx: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

#[repr(C)]
pub struct DLManagedTensorVersioned {
    version: [u32; 2],
    manager_ctx: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    dl_tensor: DLTensor,
}

/// Either of DLPack's managed tensors.
pub(super) trait Managed: Sized {
    /// What its Python capsule is called until a consumer takes the tensor.
    const CAPSULE_NAME: &CStr;

    fn new(dl_tensor: DLTensor) -> Self;
}

impl Managed for DLManagedTensor {
    const CAPSULE_NAME: &CStr = c"dltensor";

    fn new(dl_tensor: DLTensor) -> Self {
        Self { dl_tensor, manager_ctx: ptr::null_mut(), deleter: delete }
    }
}

impl Managed for DLManagedTensorVersioned {
    const CAPSULE_NAME: &CStr = c"dltensor_versioned";

    fn new(dl_tensor: DLTensor) -> Self {
        Self { version: [1, 0], manager_ctx: ptr::null_mut(), deleter: delete, flags: 0, dl_tensor }
    }
}

/// Owns what a managed tensor points to. `managed` comes first, so the two share an address.
#[repr(C)]
struct Export<M> {
    managed: M,
    tensor: Tensor,
    _guard: BufferGuard,
}

/// Keeps a buffer alive for a DLPack consumer, until its deleter is called.
pub(super) fn export<M: Managed>((tensor, guard): (Tensor, BufferGuard)) -> *mut M {
    let managed = M::new(DLTensor::default());
    let export = into_handle(Export { managed, tensor, _guard: guard });
    // SAFETY: the box was just made, and stays where it is until `delete`.
    unsafe { (*export).managed = M::new(DLTensor::of(&(*export).tensor)) };
    export.cast()
}

/// # Safety
/// `managed` is null or came from [`export`], and is not used again.
pub(super) unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: guaranteed by the caller.
    release((!managed.is_null()).then(|| unsafe { Box::from_raw(managed.cast::<Export<M>>()) }))
}
