//! Image files to pictures. A format gives its samples as they are stored, with what they mean;
//! `mode` and `orientation` then turn those into what was asked for, a region at a time.

mod bmp;
mod gif;
mod ifd;
mod jpeg;
mod mode;
mod orientation;
mod pil;
mod png;
mod pnm;
mod stored;
mod tiff;
mod webp;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use mode::Mode;
use stored::Stored;

use super::pixels::geometry::LONGEST_SIDE;
use super::pixels::lazy::Image;
use crate::Sample;
use crate::types::{ByteSize, Error, Result, panic_text};

/// The arguments of `decode_image`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub mode: Mode,
    pub exif: bool,
    pub draft: bool,
    pub max_pixels: u64,
    pub checkpoints: bool,
    /// The bytes in a sample of a raw image. `None` takes them as they come.
    pub depth: Option<usize>,
}

impl Options {
    /// Checks the size that a header claims, before any memory is spent on it.
    fn admit(&self, width: u32, height: u32) -> Result<(usize, usize)> {
        let size = || format!("the image is {width}x{height}");
        if width.min(height) == 0 || width.max(height) > LONGEST_SIDE {
            return Err(Error::data(size()));
        }
        if u64::from(width) * u64::from(height) > self.max_pixels {
            let cause = format!("{}, over the limit of {} pixels", size(), self.max_pixels);
            let remedy = "Raise decode_image(max_pixels=), remove it, or pass on_error=\"skip\".";
            return Err(Error::data(cause).remedy(remedy));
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

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Image<'a>> {
    let (name, decoder) = recognise(file)?;
    // A library that panics on a damaged file has found a bad record, not a bug in the loader.
    let stored = catch_unwind(AssertUnwindSafe(|| decoder(file, options, sample)))
        .unwrap_or_else(|panic| Err(damaged(name, panic_text(&*panic))))?;
    let picture = mode::converted(stored.picture, stored.meaning, options, sample.scratch)?;
    let picture = orientation::upright(picture, stored.orientation, sample.scratch)?;
    Ok(Image::new(picture, options.mode == Mode::Raw))
}

fn recognise(file: &[u8]) -> Result<(&'static str, Decoder)> {
    let has = |at: usize, magic: &[u8]| file.get(at..).is_some_and(|rest| rest.starts_with(magic));
    Ok(match file {
        // Its first bytes are a width, which may look like anything.
        _ if pil::parts(file).is_some() => ("Pillow image", pil::decode),
        [0xff, 0xd8, ..] => ("JPEG", jpeg::decode),
        [0x89, b'P', b'N', b'G', ..] => ("PNG", png::decode),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => ("WebP", webp::decode),
        [b'B', b'M', ..] => ("BMP", bmp::decode),
        [b'G', b'I', b'F', b'8', ..] => ("GIF", gif::decode),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => ("TIFF", tiff::decode),
        [b'P', b'1'..=b'6', space, ..] if space.is_ascii_whitespace() => ("PNM", pnm::decode),
        [] => return Err(Error::data("the file is empty")),
        _ if has(0, b"P7\n") => return Err(refused("a PAM image")),
        _ if has(4, b"ftypavi") => return Err(refused("an AVIF image")),
        _ if has(4, b"ftyphei") || has(4, b"ftypmif") => return Err(refused("a HEIF image")),
        _ if has(0, b"\xff\x0a") || has(4, b"JXL ") => return Err(refused("a JPEG XL image")),
        _ if has(4, b"jP  ") => return Err(refused("a JPEG 2000 image")),
        _ if has(0, b"version https://git-lfs") => {
            let cause = "the file is a Git LFS pointer, not the image itself";
            return Err(Error::data(cause).remedy("Run `git lfs pull`."));
        }
        _ => {
            let start = file[..file.len().min(16)].escape_ascii();
            return Err(Error::data(format!(
                "the file is not a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM image: it begins with \"{start}\""
            )));
        }
    })
}

/// The error for a valid file of a kind that flatbatch lacks.
fn refused(kind: impl Display) -> Error {
    Error::data(format!("the file is {kind}, which flatbatch cannot decode")).remedy(CONVERT)
}

const CONVERT: &str = "Save it again as an ordinary JPEG or PNG, or pass on_error=\"skip\".";

fn damaged(format: &str, why: impl Display) -> Error {
    Error::data(format!("the file is a damaged or cut short {format}: {why}"))
}
