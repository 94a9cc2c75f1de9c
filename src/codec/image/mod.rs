//! Image files to pictures. A format gives its samples as they are stored, with what they mean;
//! `mode` or `raw`, and `orientation`, then turn those into what was asked for, a region at a time.

#[cfg(feature = "avif")]
mod avif;
mod bmp;
mod file_size;
mod gif;
mod ifd;
mod jpeg;
mod mode;
mod orientation;
mod pil;
mod png;
mod pnm;
mod raw;
mod signature;
mod stored;
mod tiff;
mod webp;

use std::fmt::Display;

pub(crate) use file_size::size_of_file;
use image::ImageError;
pub use mode::Mode;
pub(crate) use raw::common_dtype;
use stored::Stored;

use crate::Sample;
use crate::codec::pixels::LONGEST_SIDE;
use crate::codec::pixels::layers::map_layers;
use crate::ops::lazy::Image;
use crate::types::{ByteSize, DType, Error, Result, catch_panic};

/// The arguments of `decode_image`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub mode: Mode,
    pub exif: bool,
    pub draft: bool,
    pub max_pixels: u64,
    pub checkpoints: bool,
    /// The type of a raw image's samples. `None` takes them as they come.
    pub dtype: Option<DType>,
}

impl Options {
    /// Checks the size that a header claims, before any memory is spent on it.
    fn admit(&self, width: u32, height: u32) -> Result<(usize, usize)> {
        let size = || format!("the image is {width}x{height}");
        if width.min(height) == 0 || width.max(height) > LONGEST_SIDE {
            let cause = format!("{}, but a side must be from 1 to {LONGEST_SIDE}", size());
            return Err(Error::data(cause));
        }
        if u64::from(width) * u64::from(height) > self.max_pixels {
            let cause = format!("{}, over the limit of {} pixels", size(), self.max_pixels);
            return Err(Error::data(cause).remedy(RAISE_LIMIT));
        }
        Ok((width as usize, height as usize))
    }
}

/// Refuses a file that is too short for its `bytes` of samples, even if each of its own bytes gave
/// `ratio` of them. It would otherwise be given all that memory first.
fn plausible(format: &str, file: &[u8], ratio: usize, bytes: usize) -> Result<()> {
    if bytes.div_ceil(ratio) > file.len() {
        let (has, claims) = (file.len(), ByteSize(bytes as u64));
        return Err(damaged(format, format!("its {has} bytes cannot hold {claims} of pixels")));
    }
    Ok(())
}

type Decoder = for<'a> fn(&'a [u8], &Options, &Sample<'a>) -> Result<Stored<'a>>;

pub(crate) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Image<'a>> {
    let ((name, decoder), scratch) = (signature::recognise(file)?, sample.scratch);
    // A library that panics on a damaged file has found a bad record, not a bug in the loader.
    let stored = catch_panic(|| Ok(decoder(file, options, sample)))
        .unwrap_or_else(|_| Err(damaged(name, "its data cannot be decoded")))?;
    let is_raw = options.mode == Mode::Raw;
    let dtype = if is_raw { options.dtype.unwrap_or(stored.dtype) } else { DType::U8 };
    let picture = map_layers(stored.picture, scratch, |picture| {
        let picture = match is_raw {
            true => raw::widened(picture, stored.dtype, dtype, scratch)?,
            false => mode::converted(picture, stored.meaning, options.mode, scratch)?,
        };
        orientation::upright(picture, stored.orientation, scratch)
    })?;
    Ok(Image::of_dtype(picture, dtype, is_raw))
}

const CONVERT: &str = "Convert it to an ordinary JPEG, PNG or TIFF, or pass on_error=\"skip\".";
const RAISE_LIMIT: &str = "Raise decode_image(max_pixels=), or pass on_error=\"skip\".";

/// The error for a valid file of a kind that flatbatch lacks.
fn refused(kind: impl Display) -> Error {
    Error::data(format!("the file is {kind}, which flatbatch cannot decode")).remedy(CONVERT)
}

/// The error for a file whose samples can be read, but do not stand for 8-bit colours.
fn only_raw(kind: impl Display) -> Error {
    Error::data(format!("the file is {kind}, which has no conversion to 8-bit colours"))
        .remedy("Pass decode_image(mode=\"raw\") to get its values as they are stored.")
}

fn damaged(format: &str, why: impl Display) -> Error {
    Error::data(format!("the file is a damaged or cut short {format}: {why}"))
}

/// The same for a library's error. Those often show its internal names, so only the kind is told.
fn undecodable(format: &str, ends_early: bool) -> Error {
    damaged(format, if ends_early { "it ends early" } else { "its data cannot be decoded" })
}

/// Explains an error of the `image` crate.
fn explain(format: &str, error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(_) => refused(format_args!("a rare kind of {format}")),
        _ => undecodable(format, matches!(error, ImageError::IoError(_))),
    }
}
