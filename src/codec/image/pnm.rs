//! PBM, PGM and PPM.

use image::codecs::pnm::PnmDecoder;
use image::{ColorType, ImageDecoder};

use super::mode::{Colour, Meaning};
use super::stored::{Packing, Stored};
use super::{Mode, Options, explain, plausible};
use crate::Sample;
use crate::types::Result;

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let (scratch, bad) = (sample.scratch, |error| explain("PNM", error));
    let decoder = PnmDecoder::new(file).map_err(bad)?;
    let size = options.admit(decoder.dimensions().0, decoder.dimensions().1)?;
    plausible("PNM", file, 8, size.0 * size.1)?;
    let (kind, most): (ColorType, _) = (decoder.color_type(), decoder.header().maximal_sample());
    let colour = if kind.has_color() { Colour::Rgb } else { Colour::Gray };
    let bits = usize::from(kind.bits_per_pixel()) / colour.channels();
    let samples = scratch.zeroed(usize::try_from(decoder.total_bytes()).unwrap_or(usize::MAX))?;
    decoder.read_image(samples).map_err(bad)?;

    // The library stretches samples to the full range. They go back to how they were stored, and
    // from there to a level as Pillow rounds it: in the upper byte, for 16-bit colour.
    let full = (1u32 << bits) - 1;
    let (top, shift) = match (options.mode, bits, colour) {
        (Mode::Raw, ..) => (most, 0),
        (_, 16, Colour::Rgb) => (255, 8),
        _ => (full, 0),
    };
    let scaled = |sample: u32| {
        let stored = (sample * most + full / 2) / full;
        ((f64::from(stored) / f64::from(most) * f64::from(top)).round_ties_even() as u32) << shift
    };
    let unchanged = most == full && top == full;
    if !unchanged && bits == 8 {
        let levels: [u8; 256] = std::array::from_fn(|sample| scaled(sample as u32) as u8);
        samples.iter_mut().for_each(|sample| *sample = levels[usize::from(*sample)]);
    } else if !unchanged {
        for sample in samples.as_chunks_mut().0 {
            *sample = (scaled(u16::from_ne_bytes(*sample).into()) as u16).to_ne_bytes();
        }
    }
    Stored::unpack(samples, size, Packing::Interleaved, Meaning::new(colour, bits), scratch)
}
