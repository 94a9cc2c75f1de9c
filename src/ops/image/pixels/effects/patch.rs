//! Rectangles that `random_erasing` paints over, in integer pixels or in normalised floats.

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
    /// Standard normal noise, from this RNG key.
    Noise(u64),
    /// A standard normal value for each channel, from this RNG key.
    RandomColour(u64),
}

/// The pixels to paint on, and the ops that have run since the patch was chosen.
pub(super) struct PatchTarget<'s> {
    pub bytes: &'s mut [u8],
    pub extents: Extents,
    pub dtype: DType,
    pub channels_last: bool,
    /// Whether they have been flipped, down and across.
    pub flipped: [bool; 2],
    /// What they have been normalised with.
    pub normalized: Option<&'s Floats>,
}

impl<'s> PatchTarget<'s> {
    /// Planes on which no later op has run.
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
        let (flips, earlier) = (image.geometry.flips(), image.patch);
        let patch = sample.scratch.put(FloatPatch { patch: self, floats, flips, earlier })?;
        Ok(Image { patch: Some(patch), ..image })
    }

    /// The patch for a band that is painted alone, and must not repeat the others' noise.
    pub(super) fn for_band(self, band: usize) -> Self {
        let paint = match self.paint {
            Paint::Noise(key) => Paint::Noise(keyed(key, band as u64)),
            Paint::RandomColour(key) => Paint::RandomColour(keyed(key, band as u64)),
            flat @ Paint::Flat(_) => flat,
        };
        Self { paint, ..self }
    }

    pub(super) fn paint(&self, target: PatchTarget<'_>, sample: &Sample<'_>) -> Result<()> {
        let PatchTarget { bytes, extents, dtype, channels_last, flipped, normalized } = target;
        let Extents { channels, height, width, .. } = extents;
        let [top, left, rows, columns] =
            [self.top, self.left, self.size.0, self.size.1].map(|number| number as usize);
        let left = if flipped[1] { width - left - columns } else { left };
        let (channel_step, step) = if channels_last { (1, channels) } else { (height * width, 1) };
        let mut normals = None;
        let values = sample.scratch.zeroed::<f32>(columns)?;
        let encoded = sample.scratch.zeroed::<u64>(columns)?;

        for channel in 0..channels {
            let (gain, offset) = normalized.map_or((1.0, 0.0), |floats| floats.line(channel));
            let encode = |value: f64| match dtype {
                DType::F64 => value.to_bits(),
                _ if dtype.is_float() => {
                    bits((f64::from(value as f32) * gain + offset) as f32, dtype).into()
                }
                _ => value as i64 as u64,
            };
            match self.paint {
                Paint::Flat(values) => encoded.fill(encode(values[channel % 4])),
                Paint::RandomColour(key) => {
                    encoded.fill(encode(Rng::new(keyed(key, channel as u64)).normal()));
                }
                Paint::Noise(_) => {}
            }
            for y in top..top + rows {
                if let Paint::Noise(key) = self.paint {
                    let normals = normals.get_or_insert_with(|| Normals::new(&mut Rng::new(key)));
                    values.fill(0.0);
                    sample.simd.vectorised(
                        #[inline(always)]
                        || normals.add(1.0, values),
                    );
                    encoded
                        .iter_mut()
                        .zip(&*values)
                        .for_each(|(to, &value)| *to = encode(value.into()));
                }
                if flipped[1] {
                    encoded.reverse();
                }
                let y = if flipped[0] { height - 1 - y } else { y };
                let start = channel * channel_step + (y * width + left) * step;
                let row = &mut bytes[start * dtype.size()..];
                match dtype.size() {
                    1 => store(row, step, encoded, |bits| [bits as u8]),
                    2 => store(row, step, encoded, |bits| (bits as u16).to_ne_bytes()),
                    4 => store(row, step, encoded, |bits| (bits as u32).to_ne_bytes()),
                    _ => store(row, step, encoded, u64::to_ne_bytes),
                }
            }
        }
        Ok(())
    }
}

fn store<const N: usize>(
    to: &mut [u8],
    step: usize,
    encoded: &[u64],
    bytes: impl Fn(u64) -> [u8; N],
) {
    let targets = to.as_chunks_mut().0.iter_mut().step_by(step);
    targets.zip(encoded).for_each(|(to, &bits)| *to = bytes(bits));
}

/// A patch on floats, which is painted after they have been written. Only flips and `normalize` can
/// follow it, so it records their state at the time.
pub(in super::super) struct FloatPatch<'a> {
    patch: Patch,
    floats: &'a Floats,
    flips: [bool; 2],
    earlier: Option<&'a FloatPatch<'a>>,
}

impl FloatPatch<'_> {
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
        let flips = image.geometry.flips();
        let target = PatchTarget {
            channels_last,
            flipped: [0, 1].map(|axis| flips[axis] != self.flips[axis]),
            normalized: image.floats.filter(|&floats| !std::ptr::eq(floats, self.floats)),
            ..PatchTarget::new(bytes, image.extents(), image.dtype())
        };
        self.patch.paint(target, sample)
    }
}
