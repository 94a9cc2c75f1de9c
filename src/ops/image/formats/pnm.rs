//! PBM, PGM, PPM and PAM.

use image::codecs::pnm::PnmDecoder;
use image::{ColorType, ImageDecoder};

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Mode, Options, damaged};
use crate::Sample;
use crate::types::Result;

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let (scratch, bad) = (sample.scratch, |why| damaged("PNM", why));
    let decoder = PnmDecoder::new(file).map_err(bad)?;
    let size = options.admit(decoder.dimensions().0, decoder.dimensions().1)?;
    let (kind, most): (ColorType, _) = (decoder.color_type(), decoder.header().maximal_sample());
    let colour = [Colour::Gray, Colour::GrayAlpha, Colour::Rgb, Colour::Rgba];
    let colour = colour[usize::from(kind.channel_count()) - 1];
    let bits = usize::from(kind.bits_per_pixel()) / colour.channels();
    let samples = scratch.zeroed(usize::try_from(decoder.total_bytes()).unwrap_or(usize::MAX))?;
    decoder.read_image(samples).map_err(bad)?;

    // The library stretches samples to the full range. Raw ones go back to how they were stored,
    // and 16-bit colour is rounded to its upper byte, as Pillow does for this format alone.
    let (top, shift) = match (options.mode, bits, colour) {
        (Mode::Raw, ..) => (most, 0),
        (_, 16, Colour::Rgb) => (255, 8),
        _ => ((1 << bits) - 1, 0),
    };
    let full = (1u32 << bits) - 1;
    let scaled = |sample: u32| ((sample * top + full / 2) / full) << shift;
    if top != full && bits == 8 {
        samples.iter_mut().for_each(|sample| *sample = scaled((*sample).into()) as u8);
    } else if top != full {
        for sample in samples.as_chunks_mut().0 {
            *sample = (scaled(u16::from_ne_bytes(*sample).into()) as u16).to_ne_bytes();
        }
    }
    Stored::unpack(samples, size, Packing::Interleaved, Meaning::new(colour, bits), scratch)
}
