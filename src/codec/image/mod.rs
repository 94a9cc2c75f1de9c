//! Image files to pictures. Each format's decoder gives a `StoredImage`. Then `mode` or `raw`, and
//! `orientation`, wrap its picture to give what was asked for, a region at a time.

#[cfg(feature = "avif")]
mod avif;
mod bmp;
mod deferred;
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
mod whole;

use std::fmt::Display;
use std::io::Cursor;

use image::ImageError;
pub use mode::Mode;
pub(crate) use raw::common_dtype;
use stored::StoredImage;

use super::damaged;
use super::pixels::LONGEST_SIDE;
use super::pixels::layers::map_layers;
use super::pixels::picture::Picture;
use crate::storage::CheckpointStore;
use crate::sys::{Scratch, Simd};
use crate::types::{ByteSize, DType, Error, Result, Stopwatch, catch_panic};

/// What is asked of a decoder.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub mode: Mode,
    pub exif: bool,
    pub draft: bool,
    pub max_pixels: u64,
    /// The type of a raw image's samples. `None` takes them as they come.
    pub dtype: Option<DType>,
}

/// What a decoder is given besides its file.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub options: Options,
    pub scratch: &'a Scratch,
    pub stopwatch: &'a Stopwatch,
    pub simd: Simd,
    /// Where the file's checkpoints are kept, and its key there.
    pub checkpoints: Option<&'a CheckpointStore>,
    pub record: u64,
    /// Attached to errors that are found only when the picture is read, to say which op failed.
    pub step: usize,
}

impl Options {
    /// Checks the size that a header claims, before any memory is spent on it.
    fn check_size(&self, (width, height): (u32, u32)) -> Result<(usize, usize)> {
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

/// Deflate's best compression ratio.
const DEFLATE_RATIO: usize = 1032;
/// LZW's: 4,096 bytes from a code of 12 bits.
const LZW_RATIO: usize = 2731;

/// Refuses a file that could not hold `bytes` of samples even at the format's best compression
/// `ratio`, before that memory is allocated.
fn check_ratio(format: &str, file: &[u8], ratio: usize, bytes: usize) -> Result<()> {
    if bytes.div_ceil(ratio) > file.len() {
        let (has, claims) = (file.len(), ByteSize(bytes as u64));
        return Err(damaged(format, format!("its {has} bytes cannot hold {claims} of pixels")));
    }
    Ok(())
}

type Decoder = for<'a> fn(&'a [u8], &Context<'a>) -> Result<StoredImage<'a>>;

/// The file's picture, and the type of its samples.
pub(crate) fn decode<'a>(
    file: &'a [u8],
    context: &Context<'a>,
) -> Result<(&'a dyn Picture, DType)> {
    let Context { ref options, scratch, .. } = *context;
    let (name, decoder) = signature::recognise(file)?;
    let stored = catch_library_panic(name, || decoder(file, context))?;
    let is_raw = options.mode == Mode::Raw;
    let dtype = if is_raw { options.dtype.unwrap_or(stored.dtype) } else { DType::U8 };
    let picture = map_layers(stored.picture, scratch, |picture| {
        let picture = match is_raw {
            true => raw::widened(picture, stored.dtype, dtype, scratch)?,
            false => mode::converted(picture, stored.format, options.mode, scratch)?,
        };
        orientation::upright(picture, stored.orientation, scratch)
    })?;
    Ok((picture, dtype))
}

/// The height and width of an upright picture, and whether it is so only with `exif`. For most JPEGs
/// and PNGs, the start of the file is enough.
pub(crate) fn upright_size<'a>(
    file: &'a [u8],
    context: &Context<'a>,
) -> Result<((usize, usize), bool)> {
    let (name, decoder) = signature::recognise(file)?;
    let header = ["PNG", "WebP", "TIFF"].contains(&name).then(|| stored_size(file, context));
    let ((height, width), is_transposed, needs_exif) = match header.flatten() {
        // A TIFF is always turned.
        Some((size, may_transpose)) if !may_transpose || name == "TIFF" => {
            (size, may_transpose, false)
        }
        _ => {
            let StoredImage { picture, orientation, .. } =
                catch_library_panic(name, || decoder(file, context))?;
            let size = (picture.extents().height, picture.extents().width);
            (size, orientation::transposes(orientation), (2..=8).contains(&orientation))
        }
    };
    Ok((if is_transposed { (width, height) } else { (height, width) }, needs_exif))
}

/// The height and width as stored, and whether the EXIF orientation may swap them. `None` if `file`
/// cannot be read as an image. Where that is simple, only its header is read.
pub(crate) fn stored_size<'a>(
    file: &'a [u8],
    context: &Context<'a>,
) -> Option<((usize, usize), bool)> {
    let (name, decoder) = signature::recognise(file).ok()?;
    let has = |chunk: &[u8]| memchr::memmem::find(file, chunk).is_some();
    let ((width, height), may_transpose) = match name {
        "PNG" => {
            (::png::Decoder::new(Cursor::new(file)).read_header_info().ok()?.size(), has(b"eXIf"))
        }
        "WebP" => (webp::size(file)?, has(b"EXIF")),
        "TIFF" => return tiff::size(file),
        // A JPEG's pixels are decoded only when they are read.
        _ => {
            let stored = catch_library_panic(name, || decoder(file, context)).ok()?;
            let extents = stored.picture.extents();
            let is_transposed = orientation::transposes(stored.orientation);
            return Some(((extents.height, extents.width), is_transposed));
        }
    };
    Some(((height as usize, width as usize), may_transpose))
}

const CONVERT: &str = "Convert it to an ordinary JPEG, PNG or TIFF, or pass on_error=\"skip\".";
const RAISE_LIMIT: &str = "Raise decode_image(max_pixels=), or pass on_error=\"skip\".";

fn unsupported(kind: impl Display) -> Error {
    super::unsupported(kind, CONVERT)
}

/// The error for a file whose samples can be read, but do not stand for 8-bit colours.
fn raw_only(kind: impl Display) -> Error {
    Error::data(format!("the file is {kind}, which has no conversion to 8-bit colours"))
        .remedy("Pass decode_image(mode=\"raw\") to get its values as they are stored.")
}

/// The error for a library's failure. Its own text often shows internal names, so it is left out.
fn undecodable(format: &str, ends_early: bool) -> Error {
    damaged(format, if ends_early { "it ends early" } else { "its data cannot be decoded" })
}

/// Runs `work`. A library that panics on a damaged file has found a bad record, not a bug.
fn catch_library_panic<T>(format: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(|| Ok(work())).unwrap_or_else(|_| Err(undecodable(format, false)))
}

/// Converts an error of the `image` crate.
fn to_error(format: &str, error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(_) => unsupported(format_args!("a rare kind of {format}")),
        _ => undecodable(format, matches!(error, ImageError::IoError(_))),
    }
}
