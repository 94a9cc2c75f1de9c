//! Pixels to normalised floats.

use half::{bf16, f16};

use crate::codec::pixels::sample_value;
use crate::sys::Simd;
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

    #[cfg(target_arch = "x86_64")]
    fn number(self) -> usize {
        match self {
            Self::One(channel) => channel,
            Self::All(channels) => 3 + channels,
        }
    }
}

/// Three vectors of eight hold a whole number of pixels, at any number of channels.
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
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    terms: Vec<Terms>,
    /// The bits of the result for each channel and level.
    tables: Box<[[u32; 256]; 4]>,
    /// Whether every level comes to the same bfloat16 without the low gain, and with ties rounded
    /// up. That is nearly always so, and halves the work.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    coarse: bool,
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
        let agrees = |(Terms { high, offset, .. }, table): (&Terms, &[u32; 256])| {
            let float = |level: u8| f32::from(level).mul_add(high[0], offset[0]);
            (0..=255).map(|level| float(level).to_bits().wrapping_add(0x8000) >> 16).eq(*table)
        };
        let coarse = dtype == DType::BF16 && terms.iter().zip(&*tables).all(agrees);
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
        let done = match simd.avx2() {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `simd` proves that the processor has AVX2, FMA and F16C.
            true => unsafe { avx2::convert(self, from, which, to) },
            _ => 0,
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

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Channels, DType, Floats, Terms};

    /// Converts as many whole pairs of vectors as `from` has, and returns that number of samples.
    ///
    /// A batch is far larger than the cache and is next read by another core or a GPU, so aligned
    /// rows get non-temporal stores. That saves reading each cache line first.
    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn convert(floats: &Floats, from: &[u8], which: Channels, to: &mut [u8]) -> usize {
        let terms = &floats.terms[which.number()];
        let streamed = to.as_ptr().addr().is_multiple_of(64) && to.len().is_multiple_of(64);
        let store = |to: &mut [u8; 32], bits: __m256i| match streamed {
            // SAFETY: `to` has 32 bytes, and is aligned since the whole row is. The writer fences.
            true => unsafe { _mm256_stream_si256(to.as_mut_ptr().cast(), bits) },
            false => *to = bytemuck::cast(bits),
        };
        let joined = |first, second| {
            _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(first, second))
        };
        match floats.dtype {
            _ if floats.coarse => each_pair::<1, true>(from, terms, to, |[to], [first, second]| {
                let half = _mm256_set1_epi32(0x8000);
                let up =
                    |x| _mm256_srli_epi32::<16>(_mm256_add_epi32(_mm256_castps_si256(x), half));
                store(to, joined(up(first), up(second)));
            }),
            DType::F16 => each_pair::<1, false>(from, terms, to, |[to], [first, second]| {
                let half = |floats| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats);
                store(to, _mm256_set_m128i(half(second), half(first)));
            }),
            DType::BF16 => each_pair::<1, false>(from, terms, to, |[to], [first, second]| {
                store(to, joined(to_bfloat16(first), to_bfloat16(second)));
            }),
            _ => each_pair::<2, false>(from, terms, to, |[left, right], [first, second]| {
                store(left, _mm256_castps_si256(first));
                store(right, _mm256_castps_si256(second));
            }),
        }
        from.len() / 16 * 16
    }

    /// Two whole periods at a time, so that the terms stay in registers.
    #[inline]
    #[target_feature(enable = "avx2,fma,f16c")]
    fn each_pair<const STORES: usize, const COARSE: bool>(
        from: &[u8],
        terms: &Terms,
        to: &mut [u8],
        store: impl Fn(&mut [[u8; 32]; STORES], [__m256; 2]),
    ) {
        let vectors = |terms: [f32; 24]| bytemuck::cast::<_, [__m256; 3]>(terms);
        let (high, low, offset) = (vectors(terms.high), vectors(terms.low), vectors(terms.offset));
        let floats = |eight: [u8; 8], phase: usize| {
            let eight = _mm_cvtsi64_si128(i64::from_ne_bytes(eight));
            let eight = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(eight));
            let rest = if COARSE {
                offset[phase]
            } else {
                _mm256_fmadd_ps(eight, low[phase], offset[phase])
            };
            _mm256_fmadd_ps(eight, high[phase], rest)
        };
        let periods = |from: &[[[u8; 8]; 2]], to: &mut [[[u8; 32]; STORES]]| {
            for (pair, (&[first, second], to)) in (0..3).zip(from.iter().zip(to)) {
                store(to, [floats(first, 2 * pair % 3), floats(second, (2 * pair + 1) % 3)]);
            }
        };
        let (from, last_from) = from.as_chunks().0.as_chunks().0.as_chunks::<3>();
        let (to, last_to) = to.as_chunks_mut().0.as_chunks_mut().0.as_chunks_mut::<3>();
        from.iter().zip(to).for_each(|(from, to)| periods(from, to));
        periods(last_from, last_to);
    }

    /// Rounds to nearest, with ties to even, into the low half of each word.
    #[target_feature(enable = "avx2")]
    fn to_bfloat16(floats: __m256) -> __m256i {
        let bits = _mm256_castps_si256(floats);
        let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff));
        _mm256_srli_epi32::<16>(rounded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(floats: &Floats, from: &[u8], which: Channels, simd: Simd) -> Vec<u8> {
        let mut to = vec![0; from.len() * floats.dtype.size()];
        floats.convert(from, DType::U8, which, &mut to, simd);
        crate::sys::streaming::fence();
        to
    }

    #[test]
    fn to_float_is_exactly_a_division_by_255() {
        let levels: Vec<u8> = (0..=255).collect();
        let divided: Vec<f32> = levels.iter().map(|&level| f32::from(level) / 255.0).collect();
        let floats = Floats::new(&[0.0], &[1.0], DType::F32);
        let bytes = converted(&floats, &levels, Channels::One(0), Simd::best());
        assert_eq!(bytes, bytemuck::cast_slice::<_, u8>(&divided));
    }

    #[test]
    fn the_kernel_and_its_twin_give_the_same_bytes() {
        let levels: Vec<u8> = (0..256 * 12 + 12).map(|index| (index / 12) as u8).collect();
        for dtype in [DType::F32, DType::F16, DType::BF16] {
            let floats =
                Floats::new(&[0.485, 0.456, 0.406, 0.5], &[0.229, 0.224, 0.225, 2.0], dtype);
            for which in (0..4).map(Channels::One).chain((1..=4).map(Channels::All)) {
                let [fast, plain] = [Simd::best(), Simd::PLAIN]
                    .map(|simd| converted(&floats, &levels, which, simd));
                assert_eq!(fast, plain, "{dtype} {which:?}");
            }
        }
    }
}
