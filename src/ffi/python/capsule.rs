//! A batch's buffers as DLPack capsules.
//!
//! A capsule's destructor must be native code: one made with ctypes fails when it runs while an
//! exception is in flight.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use crate::ffi::c::batch::flatbatch_batch;
use crate::ffi::dlpack::{DLManagedTensor, DLManagedTensorVersioned, Managed, delete};

type PyObject = *mut c_void;
type New =
    unsafe extern "C" fn(*mut c_void, *const c_char, unsafe extern "C" fn(PyObject)) -> PyObject;
type IsValid = unsafe extern "C" fn(PyObject, *const c_char) -> c_int;
type GetPointer = unsafe extern "C" fn(PyObject, *const c_char) -> *mut c_void;

static CAPSULE_API: OnceLock<(New, IsValid, GetPointer)> = OnceLock::new();

/// Takes `PyCapsule_New`, `PyCapsule_IsValid` and `PyCapsule_GetPointer`.
#[unsafe(no_mangle)]
pub extern "C" fn flatbatch_python_init(
    new: Option<New>,
    is_valid: Option<IsValid>,
    get_pointer: Option<GetPointer>,
) {
    if let (Some(new), Some(is_valid), Some(get_pointer)) = (new, is_valid, get_pointer) {
        CAPSULE_API.get_or_init(|| (new, is_valid, get_pointer));
    }
}

/// As `flatbatch_batch_retain`, but gives a new capsule, or null. The GIL must be held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_capsule(
    batch: Option<&flatbatch_batch>,
    index: usize,
    part: i32,
    versioned: i32,
) -> PyObject {
    // SAFETY: the caller holds the GIL.
    let capsule = unsafe {
        batch.and_then(|batch| match versioned {
            0 => capsule::<DLManagedTensor>(batch, index, part),
            _ => capsule::<DLManagedTensorVersioned>(batch, index, part),
        })
    };
    capsule.unwrap_or(ptr::null_mut())
}

/// # Safety
/// The GIL is held.
unsafe fn capsule<M: Managed>(
    batch: &flatbatch_batch,
    index: usize,
    part: i32,
) -> Option<PyObject> {
    let (&(new, ..), managed) = (CAPSULE_API.get()?, batch.retain::<M>(index, part).ok()?);
    // SAFETY: the GIL is held and the name is static. If there is no capsule, the tensor is ours.
    unsafe {
        let capsule = new(managed.cast(), M::CAPSULE_NAME.as_ptr(), destroy::<M>);
        if capsule.is_null() {
            delete(managed);
        }
        Some(capsule)
    }
}

unsafe extern "C" fn destroy<M: Managed>(capsule: PyObject) {
    let Some(&(_, is_valid, get_pointer)) = CAPSULE_API.get() else { return };
    // SAFETY: Python holds the GIL here. A capsule that still has its name still owns its tensor.
    unsafe {
        if is_valid(capsule, M::CAPSULE_NAME.as_ptr()) != 0 {
            delete(get_pointer(capsule, M::CAPSULE_NAME.as_ptr()).cast::<M>());
        }
    }
}
