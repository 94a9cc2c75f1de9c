//! The SIMD kernel from 8-bit levels to floats.

use fearless_simd::prelude::*;

use super::{Channels, Floats, Terms};
use crate::sys::simd::Vectors;
use crate::types::DType;

/// The shuffles that widen each of 16 bytes to 32 bits.
const WIDEN: [u32; 16] = {
    let (mut lanes, mut at) = ([0; 16], 0);
    while at < 16 {
        lanes[at] = 0x8080_8000 + at as u32;
        at += 1;
    }
    lanes
};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    F32,
    F16,
    BF16,
    /// See [`Floats::coarse`].
    CoarseBF16,
}

/// Converts as many whole blocks as `from` has, and returns that number of samples.
#[inline(always)]
pub fn convert<V: Vectors>(
    v: V,
    floats: &Floats,
    from: &[u8],
    which: Channels,
    to: &mut [u8],
) -> usize {
    // A batch is far larger than the cache and is next read by another core or a GPU, so aligned
    // rows get non-temporal stores. That saves reading each cache line first.
    match to.as_ptr().addr().is_multiple_of(64) && to.len().is_multiple_of(64) {
        true => Row::<V, true>(v).convert(floats, from, which, to),
        false => Row::<V, false>(v).convert(floats, from, which, to),
    }
    from.len() / 16 * 16
}

#[derive(Clone, Copy)]
struct Row<V, const STREAMED: bool>(V);

impl<V: Vectors, const STREAMED: bool> Row<V, STREAMED> {
    #[inline(always)]
    fn convert(self, floats: &Floats, from: &[u8], which: Channels, to: &mut [u8]) {
        let (terms, tables) = (&floats.terms[which.number()], &floats.tables[..]);
        match floats.dtype {
            _ if floats.coarse[usize::from(V::FUSED)] => {
                self.compute(Format::CoarseBF16, terms, from, to);
            }
            // To round as a fused multiply-add does would take longer than to look the results up.
            dtype if !V::FUSED => match which {
                Channels::One(channel) => self.look_up::<1>(&tables[channel..], dtype, from, to),
                Channels::All(1) => self.look_up::<1>(tables, dtype, from, to),
                Channels::All(2) => self.look_up::<2>(tables, dtype, from, to),
                Channels::All(3) => self.look_up::<3>(tables, dtype, from, to),
                Channels::All(_) => self.look_up::<4>(tables, dtype, from, to),
            },
            DType::F16 => self.compute(Format::F16, terms, from, to),
            DType::BF16 => self.compute(Format::BF16, terms, from, to),
            _ => self.compute(Format::F32, terms, from, to),
        }
    }

    /// Three blocks at a time, which are whole periods, so that the terms stay in registers.
    #[inline(always)]
    fn compute(self, format: Format, terms: &Terms, from: &[u8], to: &mut [u8]) {
        let (v, lanes) = (self.0, V::BYTES / 4);
        let mut phases: [[V::f32s; 3]; 3] = [[v.splat(0.0); 3]; 3];
        for (phase, vectors) in phases.iter_mut().enumerate() {
            let (Terms { high, low, offset }, at) = (terms, phase * lanes);
            *vectors = [v.load(&high[at..]), v.load(&low[at..]), v.load(&offset[at..])];
        }
        let len = if format == Format::F32 { 64 } else { 32 };
        let (threes, rest) = from.as_chunks::<16>().0.as_chunks::<3>();
        let (to, to_rest) = to.split_at_mut(threes.len() * 3 * len);
        for ([a, b, c], to) in threes.iter().zip(to.chunks_exact_mut(3 * len)) {
            self.compute_block(format, &phases, 0, a, to);
            self.compute_block(format, &phases, 1, b, &mut to[len..]);
            self.compute_block(format, &phases, 2, c, &mut to[2 * len..]);
        }
        if let [a, ..] = rest {
            self.compute_block(format, &phases, 0, a, to_rest);
        }
        if let [_, b] = rest {
            self.compute_block(format, &phases, 1, b, &mut to_rest[len..]);
        }
    }

    /// Converts the block that is `number` of three.
    #[inline(always)]
    fn compute_block(
        self,
        format: Format,
        phases: &[[V::f32s; 3]; 3],
        number: usize,
        from: &[u8; 16],
        to: &mut [u8],
    ) {
        let (v, bytes) = (self.0, self.0.repeat(from));
        for part in 0..V::PARTS {
            let mut floats: [V::f32s; 2] = [v.splat(0.0); 2];
            for (vector, floats) in (2 * part..).zip(&mut floats) {
                let [high, low, offset] = phases[(2 * V::PARTS * number + vector) % 3];
                let levels = v.shuffle(bytes, v.load(&WIDEN[vector * V::BYTES / 4..]));
                let levels: V::f32s = levels.bitcast::<V::i32s>().to_float();
                let is_coarse = format == Format::CoarseBF16;
                *floats = levels
                    .mul_add(high, if is_coarse { offset } else { levels.mul_add(low, offset) });
            }
            let [first, second] = floats;
            let halves = match format {
                Format::F32 => {
                    self.put(first.to_bytes(), 2 * part, to);
                    self.put(second.to_bytes(), 2 * part + 1, to);
                    continue;
                }
                Format::F16 => v.pack_f16(first, second),
                _ => {
                    let packed = v.pack_i16(
                        to_bfloat16::<V>(first, format),
                        to_bfloat16::<V>(second, format),
                    );
                    v.in_order(packed.to_bytes())
                }
            };
            self.put(halves, part, to);
        }
    }

    #[inline(always)]
    fn look_up<const CHANNELS: usize>(
        self,
        tables: &[[u32; 256]],
        dtype: DType,
        from: &[u8],
        to: &mut [u8],
    ) {
        let tables = tables.first_chunk::<CHANNELS>().expect("each channel has a table");
        match dtype {
            DType::F32 => self.look_up_sized::<CHANNELS, 4>(tables, from, to),
            _ => self.look_up_sized::<CHANNELS, 2>(tables, from, to),
        }
    }

    /// Three vectors at a time, which hold whole pixels.
    #[inline(always)]
    fn look_up_sized<const CHANNELS: usize, const SIZE: usize>(
        self,
        tables: &[[u32; 256]; CHANNELS],
        from: &[u8],
        to: &mut [u8],
    ) {
        let (v, lanes) = (self.0, V::BYTES / SIZE);
        macro_rules! three {
            ($from:expr, $to:expr) => {
                for vector in 0..3 {
                    let Some(levels) = $from.get(vector * lanes..(vector + 1) * lanes) else {
                        break;
                    };
                    let bits = |lane: usize| {
                        tables[(vector * lanes + lane) % CHANNELS][usize::from(levels[lane])]
                    };
                    let bytes = match SIZE {
                        4 => V::u32s::from_fn(v, bits).to_bytes(),
                        _ => V::u16s::from_fn(v, |lane| bits(lane) as u16).to_bytes(),
                    };
                    self.put(bytes, vector, $to);
                }
            };
        }
        let (from, rest) = from.split_at(from.len() - from.len() % (3 * lanes));
        let (to, to_rest) = to.split_at_mut(from.len() * SIZE);
        for (from, to) in from.chunks_exact(3 * lanes).zip(to.chunks_exact_mut(3 * V::BYTES)) {
            three!(from, to);
        }
        three!(rest, to_rest);
    }

    /// Stores vector `number` of `to`.
    #[inline(always)]
    fn put(self, bytes: V::u8s, number: usize, to: &mut [u8]) {
        let to = &mut to[number * V::BYTES..];
        if STREAMED { self.0.stream(bytes, to) } else { self.0.store(bytes, to) }
    }
}

/// Rounds to nearest, into the low half of each lane. Ties go to even, unless it is coarse.
#[inline(always)]
fn to_bfloat16<V: Vectors>(floats: V::f32s, format: Format) -> V::i32s {
    let bits: V::i32s = floats.bitcast();
    match format {
        Format::CoarseBF16 => (bits + 0x8000) >> 16,
        _ => (bits + ((bits >> 16) & 1) + 0x7fff) >> 16,
    }
}
