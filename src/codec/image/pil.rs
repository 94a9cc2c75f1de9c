//! Pillow's own pixels, as an MDS `pil` column holds them: a `u32` each for the width, the height
//! and the length of the mode, then the mode and the rows.

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Mode, Options, damaged, only_raw};
use crate::Sample;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::types::{DType, Result};

/// The width, the height, the mode and the rows, if `file` begins like such an image.
pub(super) fn parts(file: &[u8]) -> Option<(u32, u32, &[u8], &[u8])> {
    let (head, rest) = file.split_first_chunk::<12>()?;
    let [width, height, len]: [u32; 3] = bytemuck::pod_read_unaligned(head);
    let (mode, rows) = rest.split_at_checked(len as usize).filter(|_| (1..=6).contains(&len))?;
    let known =
        ["1", "L", "LA", "P", "PA", "I", "I;16", "F", "RGB", "RGBA", "CMYK", "YCbCr", "LAB", "HSV"];
    known.iter().any(|known| known.as_bytes() == mode).then_some((width, height, mode, rows))
}

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let (width, height, mode, rows) = parts(file).expect("the file was recognised");
    let size = options.admit(width, height)?;
    let (colour, bits) = match mode {
        b"1" => (Colour::Gray, 1),
        b"L" => (Colour::Gray, 8),
        b"LA" => (Colour::GrayAlpha, 8),
        b"I;16" => (Colour::Gray, 16),
        b"RGB" => (Colour::Rgb, 8),
        b"RGBA" => (Colour::Rgba, 8),
        b"CMYK" => (Colour::Cmyk, 8),
        _ if options.mode != Mode::Raw => {
            return Err(only_raw(format_args!("a Pillow image of mode {}", mode.escape_ascii())));
        }
        // The palette is not stored, so indices are all that there is.
        b"P" => (Colour::Gray, 8),
        b"PA" => (Colour::GrayAlpha, 8),
        b"I" | b"F" => (Colour::Gray, 32),
        _ => (Colour::Rgb, 8),
    };
    if rows.len() != (size.0 * colour.channels() * bits).div_ceil(8) * size.1 {
        return Err(damaged("Pillow image", format_args!("it has {} bytes of pixels", rows.len())));
    }
    let (meaning, scratch) = (Meaning::new(colour, bits), sample.scratch);
    if bits < 32 {
        return Stored::unpack(rows, size, Packing::Interleaved, meaning, scratch);
    }
    let extents = Extents { channels: 1, height: size.1, width: size.0, depth: 4 };
    let planes = PlanesMut::new(extents, scratch)?;
    planes.bytes[..rows.len()].copy_from_slice(rows);
    let dtype = if mode == b"F" { DType::F32 } else { DType::I32 };
    Ok(Stored { dtype, ..Stored::new(planes.into_picture(scratch)?, meaning) })
}
