//! Private to the Python package: `loader.preview()`.

use std::ptr;

use super::batch::flatbatch_batch;
use super::guard::{boxed, given, guard, output, release};
use super::loader::flatbatch_loader;
use super::status::flatbatch_error;
use crate::preview::contact_sheet;

/// A PNG file. Python reads the first two fields.
#[repr(C)]
pub struct Png {
    data: *const u8,
    size: usize,
    owned: Vec<u8>,
}

/// Draws the contact sheet of a batch, which must have come from this loader.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_preview(
    loader: *const flatbatch_loader,
    batch: *const flatbatch_batch,
    png: *mut *mut Png,
    error: *mut *mut flatbatch_error,
) -> i32 {
    // SAFETY: the caller keeps the header's rules for pointers.
    unsafe {
        guard(error, || {
            let png = output(png, ptr::null_mut(), "png")?;
            let (loader, batch) = (given(loader, "loader")?, given(batch, "batch")?);
            let owned = contact_sheet(&loader.loader, &batch.batch)?;
            *png = boxed(Png { data: owned.as_ptr(), size: owned.len(), owned });
            Ok(())
        })
    }
}

/// Frees a PNG.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flatbatch_python_png_release(png: *mut Png) {
    // SAFETY: the caller gives up null or a live PNG.
    unsafe { release(png) }
}
