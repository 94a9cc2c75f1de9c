//! Rectangles that are painted over, in whole numbers or in finished floats.

use super::super::floats::{Floats, bits};
use super::super::lazy::Image;
use super::Effect;
use crate::Sample;
use crate::codec::pixels::planes::Extents;
use crate::types::{DType, Normals, Result, Rng, keyed};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patch {
    pub top: u32,
    pub left: u32,
    pub size: (u32, u32),
    pub paint: Paint,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Paint {
    /// A value for each channel.
    Flat([f64; 4]),
    /// Standard normal noise, from this key.
    Noise(u64),
}

/// Finished pixels, and what has happened to them since a patch was drawn.
pub(super) struct Surface<'s> {
    pub bytes: &'s mut [u8],
    pub extents: Extents,
    pub dtype: DType,
    pub channels_last: bool,
    /// Whether they have been flipped, down and across.
    pub flipped: [bool; 2],
    /// What they have been normalised with.
    pub normalized: Option<&'s Floats>,
}

impl<'s> Surface<'s> {
    /// Planes to which nothing has happened.
    pub fn new(bytes: &'s mut [u8], extents: Extents, dtype: DType) -> Self {
        Self { bytes, extents, dtype, channels_last: false, flipped: [false; 2], normalized: None }
    }
}

impl Patch {
    pub fn apply<'a>(self, image: Image<'a>, sample: &Sample<'a>) -> Result<Image<'a>> {
        if let Paint::Flat(values) = self.paint {
            image.check_fill(&values)?;
        }
        let Some(floats) = image.floats else {
            return image.with_effect(Effect::Patch(self), sample);
        };
        let (flips, earlier) = (image.geometry.flips(), image.erased);
        let erased = sample.scratch.put(Erased { patch: self, floats, flips, earlier })?;
        Ok(Image { erased: Some(erased), ..image })
    }

    /// The patch for a band that is painted alone, and must not repeat the others' noise.
    pub(super) fn for_band(self, band: usize) -> Self {
        match self.paint {
            Paint::Noise(key) => Self { paint: Paint::Noise(keyed(key, band as u64)), ..self },
            Paint::Flat(_) => self,
        }
    }

    pub(super) fn paint(&self, surface: Surface<'_>, sample: &Sample<'_>) -> Result<()> {
        let Surface { bytes, extents, dtype, channels_last, flipped, normalized } = surface;
        let Extents { channels, height, width, .. } = extents;
        let [top, left, rows, columns] =
            [self.top, self.left, self.size.0, self.size.1].map(|number| number as usize);
        let left = if flipped[1] { width - left - columns } else { left };
        let (channel_step, step) = if channels_last { (1, channels) } else { (height * width, 1) };
        let mut normals = None;
        let values = sample.scratch.zeroed::<f32>(columns)?;
        let codes = sample.scratch.zeroed::<u64>(columns)?;

        for channel in 0..channels {
            let (gain, offset) = normalized.map_or((1.0, 0.0), |floats| floats.line(channel));
            let code = |value: f64| match dtype {
                DType::F64 => value.to_bits(),
                _ if dtype.is_float() => {
                    bits((f64::from(value as f32) * gain + offset) as f32, dtype).into()
                }
                _ => value as i64 as u64,
            };
            for y in top..top + rows {
                match self.paint {
                    Paint::Flat(values) => codes.fill(code(values[channel % 4])),
                    Paint::Noise(key) => {
                        let normals =
                            normals.get_or_insert_with(|| Normals::new(&mut Rng::new(key)));
                        values.fill(0.0);
                        sample.simd.vectorised(
                            #[inline(always)]
                            || normals.add(1.0, values),
                        );
                        codes
                            .iter_mut()
                            .zip(&*values)
                            .for_each(|(to, &value)| *to = code(value.into()));
                    }
                }
                if flipped[1] {
                    codes.reverse();
                }
                let y = if flipped[0] { height - 1 - y } else { y };
                let start = channel * channel_step + (y * width + left) * step;
                let row = &mut bytes[start * dtype.size()..];
                match dtype.size() {
                    1 => store(row, step, codes, |code| [code as u8]),
                    2 => store(row, step, codes, |code| (code as u16).to_ne_bytes()),
                    4 => store(row, step, codes, |code| (code as u32).to_ne_bytes()),
                    _ => store(row, step, codes, u64::to_ne_bytes),
                }
            }
        }
        Ok(())
    }
}

fn store<const N: usize>(
    to: &mut [u8],
    step: usize,
    codes: &[u64],
    bytes: impl Fn(u64) -> [u8; N],
) {
    let places = to.as_chunks_mut().0.iter_mut().step_by(step);
    places.zip(codes).for_each(|(to, &code)| *to = bytes(code));
}

/// A patch on floats, which is painted once they have been written. Only flips and `normalize`
/// can follow it, so it notes how those stood.
pub(in super::super) struct Erased<'a> {
    patch: Patch,
    floats: &'a Floats,
    flips: [bool; 2],
    earlier: Option<&'a Erased<'a>>,
}

impl Erased<'_> {
    pub fn paint(
        &self,
        image: &Image<'_>,
        bytes: &mut [u8],
        channels_last: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        if let Some(earlier) = self.earlier {
            earlier.paint(image, bytes, channels_last, sample)?;
        }
        let (flips, surface) =
            (image.geometry.flips(), Surface::new(bytes, image.extents(), image.dtype()));
        let since = image.floats.filter(|&floats| !std::ptr::eq(floats, self.floats));
        let surface = Surface {
            channels_last,
            flipped: [0, 1].map(|axis| flips[axis] != self.flips[axis]),
            normalized: since,
            ..surface
        };
        self.patch.paint(surface, sample)
    }
}
