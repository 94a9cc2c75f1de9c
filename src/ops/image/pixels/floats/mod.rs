//! Pixels to normalised floats.

mod kernel;

use half::{bf16, f16};

use crate::codec::pixels::sample_value;
use crate::sys::Simd;
use crate::sys::simd::with_vectors;
use crate::types::DType;

/// Which channels a row holds.
#[derive(Clone, Copy, Debug)]
pub(super) enum Channels {
    One(usize),
    /// This many, interleaved.
    All(usize),
}

impl Channels {
    #[inline]
    fn at(self, index: usize) -> usize {
        match self {
            Self::One(channel) => channel,
            Self::All(channels) => index % channels,
        }
    }

    fn number(self) -> usize {
        match self {
            Self::One(channel) => channel,
            Self::All(channels) => 3 + channels,
        }
    }
}

/// Three vectors of eight, or of four, hold a whole number of pixels, at any number of channels.
const PERIOD: usize = 24;

/// `level * high + (level * low + offset)` for each sample of a period. The gain is split in two
/// so that a plain division by 255 comes out correctly rounded.
#[derive(Clone, Debug)]
struct Terms {
    high: [f32; PERIOD],
    low: [f32; PERIOD],
    offset: [f32; PERIOD],
}

/// The map `(level / 255 - mean) / std`, precomputed for each kernel.
#[derive(Clone, Debug)]
pub(crate) struct Floats {
    pub dtype: DType,
    /// What each channel's level is multiplied by, on a scale of 0 to 1, and what is then added.
    lines: [(f64, f64); 4],
    /// The map of each channel alone, for an image with layers. It is empty if they share one.
    layers: Vec<Floats>,
    /// For each single channel, and then for each number of interleaved ones.
    terms: Vec<Terms>,
    /// The bits of the result for each channel and level.
    tables: Box<[[u32; 256]; 4]>,
    /// Whether every level comes to the same bfloat16 without the low gain, and with ties rounded
    /// up: if the product is rounded, and if it is fused. That is nearly always so, and halves the work.
    coarse: [bool; 2],
}

impl Floats {
    pub fn new(mean: &[f64], std: &[f64], dtype: DType) -> Self {
        let lines: [_; 4] = std::array::from_fn(|channel| {
            let (mean, std) = (mean[channel % mean.len()], std[channel % std.len()]);
            (1.0 / std, (0.0 - mean) / std)
        });
        let rows = (0..4).map(Channels::One).chain((1..=4).map(Channels::All));
        let terms: Vec<_> = rows
            .map(|which| {
                let line: [_; PERIOD] = std::array::from_fn(|index| lines[which.at(index)]);
                let gain = line.map(|(gain, _)| gain / 255.0);
                Terms {
                    high: gain.map(|gain| gain as f32),
                    low: gain.map(|gain| (gain - f64::from(gain as f32)) as f32),
                    offset: line.map(|(_, offset)| offset as f32),
                }
            })
            .collect();
        let table = |Terms { high, low, offset }: &Terms| {
            std::array::from_fn(|level| {
                let level = level as f32;
                bits(level.mul_add(high[0], level.mul_add(low[0], offset[0])), dtype)
            })
        };
        let tables: Box<[[u32; 256]; 4]> =
            Box::new(std::array::from_fn(|channel| table(&terms[channel])));
        let coarse = [|a, b, c| a * b + c, f32::mul_add].map(|mul_add| {
            let agrees = |(Terms { high, offset, .. }, table): (&Terms, &[u32; 256])| {
                let float = |level: u8| mul_add(f32::from(level), high[0], offset[0]);
                (0..=255).map(|level| float(level).to_bits().wrapping_add(0x8000) >> 16).eq(*table)
            };
            dtype == DType::BF16 && terms.iter().zip(&*tables).all(agrees)
        });
        let (count, of) = (mean.len().max(std.len()), |all: &[f64], n: usize| [all[n % all.len()]]);
        let layers = (0..count).filter(|_| count > 1);
        let layers = layers.map(|n| Self::new(&of(mean, n), &of(std, n), dtype)).collect();
        Self { dtype, lines, layers, terms, tables, coarse }
    }

    /// The map for a picture that holds only this channel.
    pub(super) fn of_layer(&self, channel: usize) -> &Self {
        self.layers.get(channel).unwrap_or(self)
    }

    /// The gain and the offset of a channel.
    pub(super) fn line(&self, channel: usize) -> (f64, f64) {
        self.of_layer(channel).lines[0]
    }

    /// Converts a row of `stored` samples. Call [`fence`](crate::sys::streaming::fence) after the last.
    #[inline]
    pub(super) fn convert(
        &self,
        from: &[u8],
        stored: DType,
        which: Channels,
        to: &mut [u8],
        simd: Simd,
    ) {
        if stored == DType::U16 {
            let levels = from.as_chunks().0.iter().map(|&level| u16::from_ne_bytes(level));
            return self.store(
                to,
                levels.enumerate().map(|(index, level)| {
                    let (gain, offset) = self.lines[which.at(index)];
                    bits((f64::from(level) / 65535.0 * gain + offset) as f32, self.dtype)
                }),
            );
        }
        if stored != DType::U8 {
            let full_scale = stored.whole_range().map_or(1.0, |(_, most)| most as f64);
            let levels = from.chunks_exact(stored.size()).enumerate().map(|(index, level)| {
                let (gain, offset) = self.lines[which.at(index)];
                let level = sample_value::decode(level, stored) / full_scale;
                bits((level * gain + offset) as f32, self.dtype)
            });
            return self.store(to, levels);
        }
        let done = match simd.vectors() {
            Some(vectors) => with_vectors!(vectors, |v| kernel::convert(v, self, from, which, to)),
            None => 0,
        };
        let rest = from.iter().enumerate().skip(done);
        let rest = rest.map(|(index, &level)| self.tables[which.at(index)][usize::from(level)]);
        self.store(&mut to[done * self.dtype.size()..], rest);
    }

    #[inline]
    fn store(&self, to: &mut [u8], bits: impl Iterator<Item = u32>) {
        if self.dtype == DType::F32 {
            to.as_chunks_mut().0.iter_mut().zip(bits).for_each(|(to, b)| *to = b.to_ne_bytes());
        } else {
            let halves = bits.map(|bits| (bits as u16).to_ne_bytes());
            to.as_chunks_mut().0.iter_mut().zip(halves).for_each(|(to, half)| *to = half);
        }
    }
}

pub(super) fn bits(value: f32, dtype: DType) -> u32 {
    match dtype {
        DType::F16 => f16::from_f32(value).to_bits().into(),
        DType::BF16 => bf16::from_f32(value).to_bits().into(),
        _ => value.to_bits(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::assert_levels_agree;
    use crate::types::Rng;

    /// `shift` is how far the result begins beyond a cache line. An aligned one is streamed.
    fn converted(
        floats: &Floats,
        from: &[u8],
        which: Channels,
        shift: usize,
        simd: Simd,
    ) -> Vec<u8> {
        let len = from.len() * floats.dtype.size();
        let mut buffer = vec![0; len + 128];
        let start = buffer.as_ptr().align_offset(64) + shift;
        floats.convert(from, DType::U8, which, &mut buffer[start..][..len], simd);
        crate::sys::streaming::fence();
        buffer[start..][..len].to_vec()
    }

    #[test]
    fn to_float_is_exactly_a_division_by_255() {
        let levels: Vec<u8> = (0..=255).collect();
        let divided: Vec<f32> = levels.iter().map(|&level| f32::from(level) / 255.0).collect();
        let floats = Floats::new(&[0.0], &[1.0], DType::F32);
        for simd in Simd::levels() {
            let bytes = converted(&floats, &levels, Channels::One(0), 0, simd);
            assert_eq!(bytes, bytemuck::cast_slice::<_, u8>(&divided));
        }
    }

    #[test]
    fn the_kernel_and_its_twin_give_the_same_bytes() {
        let levels: Vec<u8> = (0..256 * 12 + 64).map(|index| (index / 12) as u8).collect();
        let (mut rng, mut fine) = (Rng::new(1), 0);
        for case in 0..300 {
            let dtype = [DType::F32, DType::F16, DType::BF16, DType::BF16][case % 4];
            let [mean, std] = [0.0, 0.01].map(|least| [0; 4].map(|_| rng.uniform(least, 1.0)));
            let floats = Floats::new(&mean, &std, dtype);
            fine += usize::from(dtype == DType::BF16 && floats.coarse == [false; 2]);
            let (levels, shift) =
                (&levels[..levels.len() - [0, 32, 52][case % 3]], case / 12 % 2 * 4);
            for which in (0..4).map(Channels::One).chain((1..=4).map(Channels::All)) {
                assert_levels_agree((case, which), |simd| {
                    converted(&floats, levels, which, shift, simd)
                });
            }
        }
        assert!((1..50).contains(&fine), "both ways to bfloat16 have run: {fine}");
    }
}
