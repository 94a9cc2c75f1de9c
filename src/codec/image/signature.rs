//! Tells a file's format from its first bytes.

use super::{Decoder, bmp, gif, jpeg, pil, png, pnm, tiff, unsupported, webp};
use crate::codec::bytes::{Signature, has_magic, identify};
use crate::types::{Error, Result};

/// Images that there is no decoder for.
const UNSUPPORTED: &[Signature] = &[
    (0, b"P7\n", "a PAM image"),
    (0, b"PF\n", "a PFM image"),
    (0, b"Pf\n", "a PFM image"),
    (0, b"\xff\x0a", "a JPEG XL image"),
    (4, b"JXL ", "a JPEG XL image"),
    (4, b"jP  ", "a JPEG 2000 image"),
    (0, b"\xff\x4f\xff\x51", "a JPEG 2000 image"),
    (0, b"II\xbc", "a JPEG XR image"),
    (0, b"v/1\x01", "an OpenEXR image"),
    (0, b"#?RADIANCE", "a Radiance HDR image"),
    (0, b"#?RGBE", "a Radiance HDR image"),
    (0, b"8BPS", "a Photoshop image"),
    (0, b"qoif", "a QOI image"),
    (0, b"DDS ", "a DDS texture"),
    (0, b"\0\0\x01\0", "a Windows icon"),
    (0, b"SIMPLE  =", "a FITS image"),
    (128, b"DICM", "a DICOM image"),
    (0, b"<svg", "an SVG drawing"),
    (0, b"%PDF-", "a PDF document"),
    (0, b"FUJIFILMCCD-RAW", "a camera's raw photo"),
    (0, b"IIRO", "a camera's raw photo"),
    (0, b"IIU\0", "a camera's raw photo"),
    (4, b"ftypcrx ", "a camera's raw photo"),
];

/// The name of the file's format, and its decoder.
pub(super) fn recognise(file: &[u8]) -> Result<(&'static str, Decoder)> {
    let has = |at: usize, magic: &[u8]| has_magic(file, at, magic);
    Ok(match file {
        // Its first bytes are a width, which may look like anything.
        _ if pil::parse(file).is_some() => ("Pillow image", pil::decode),
        [0xff, 0xd8, ..] => ("JPEG", jpeg::decode),
        [0x89, b'P', b'N', b'G', ..] => ("PNG", png::decode),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => ("WebP", webp::decode),
        [b'B', b'M', ..] => ("BMP", bmp::decode),
        [b'G', b'I', b'F', b'8', ..] => ("GIF", gif::decode),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => ("TIFF", tiff::decode),
        [b'P', b'1'..=b'6', space, ..] if space.is_ascii_whitespace() => ("PNM", pnm::decode),
        #[cfg(feature = "avif")]
        _ if has_brand(file, b"avi") => ("AVIF", super::avif::decode),
        #[cfg(not(feature = "avif"))]
        _ if has_brand(file, b"avi") => {
            return Err(Error::data("the file is an AVIF image, which this build cannot decode")
                .remedy("Build flatbatch with the cargo feature \"avif\"."));
        }
        [] => return Err(Error::data("the file is empty")),
        _ if [b"hei", b"hev", b"mif", b"msf"].iter().any(|brand| has_brand(file, brand)) => {
            return Err(unsupported("a HEIC or HEIF image"));
        }
        _ if has(0, b"version https://git-lfs") => {
            let cause = "the file is a Git LFS pointer, not the image itself";
            return Err(Error::data(cause).remedy("Run `git lfs pull`."));
        }
        _ if has(0, b"\x93NUMPY") => {
            let cause = "the file is a NumPy array, not an image file";
            return Err(Error::data(cause).remedy("Use decode_npy() in place of decode_image()."));
        }
        _ => {
            if let Some(kind) = identify(file, UNSUPPORTED) {
                return Err(unsupported(kind));
            }
            let start = file[..file.len().min(16)].escape_ascii();
            return Err(Error::data(format!(
                "the file is not a JPEG, PNG, WebP, AVIF, BMP, GIF, TIFF or PNM image: it begins with \"{start}\""
            )));
        }
    })
}

/// Whether an ISO media file lists a brand that begins with `prefix`.
fn has_brand(file: &[u8], prefix: &[u8; 3]) -> bool {
    let [_, _, high, low, b'f', b't', b'y', b'p', rest @ ..] = file else { return false };
    let count = usize::from(u16::from_be_bytes([*high, *low])).saturating_sub(8) / 4;
    rest.chunks(4).take(count).any(|brand| brand.starts_with(prefix))
}
