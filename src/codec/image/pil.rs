//! Pillow's own pixels, as an MDS `pil` column holds them: a `u32` each for the width, the height
//! and the length of the mode, then the mode and the rows.

use super::mode::{ColourModel, PixelFormat};
use super::stored::StoredImage;
use super::{Context, Mode, damaged, raw_only};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::types::{DType, Result};

/// The width, the height, the mode and the rows, if `file` begins like such an image.
pub(super) fn parse(file: &[u8]) -> Option<(u32, u32, &[u8], &[u8])> {
    let (head, rest) = file.split_first_chunk::<12>()?;
    let [width, height, len]: [u32; 3] = bytemuck::pod_read_unaligned(head);
    let (mode, rows) = rest.split_at_checked(len as usize).filter(|_| (1..=6).contains(&len))?;
    let known =
        ["1", "L", "LA", "P", "PA", "I", "I;16", "F", "RGB", "RGBA", "CMYK", "YCbCr", "LAB", "HSV"];
    known.iter().any(|known| known.as_bytes() == mode).then_some((width, height, mode, rows))
}

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let (width, height, mode, rows) = parse(file).expect("the file was recognised");
    let size = options.check_size((width, height))?;
    let (colour, bits) = match mode {
        b"1" => (ColourModel::Gray, 1),
        b"L" => (ColourModel::Gray, 8),
        b"LA" => (ColourModel::GrayAlpha, 8),
        b"I;16" => (ColourModel::Gray, 16),
        b"RGB" => (ColourModel::Rgb, 8),
        b"RGBA" => (ColourModel::Rgba, 8),
        b"CMYK" => (ColourModel::Cmyk, 8),
        _ if options.mode != Mode::Raw => {
            return Err(raw_only(format_args!("a Pillow image of mode {}", mode.escape_ascii())));
        }
        // The palette is not stored, so indices are all that there is.
        b"P" => (ColourModel::Gray, 8),
        b"PA" => (ColourModel::GrayAlpha, 8),
        b"I" | b"F" => (ColourModel::Gray, 32),
        _ => (ColourModel::Rgb, 8),
    };
    if rows.len() != (size.0 * colour.channels() * bits).div_ceil(8) * size.1 {
        return Err(damaged("Pillow image", format_args!("it has {} bytes of pixels", rows.len())));
    }
    let format = PixelFormat::new(colour, bits);
    if bits < 32 {
        return StoredImage::unpack(rows, size, format, scratch);
    }
    let extents = Extents { channels: 1, height: size.1, width: size.0, depth: 4 };
    let planes = PlanesMut::new(extents, scratch)?;
    planes.bytes[..rows.len()].copy_from_slice(rows);
    let dtype = if mode == b"F" { DType::F32 } else { DType::I32 };
    Ok(StoredImage { dtype, ..StoredImage::new(planes.into_picture(scratch)?, format) })
}
