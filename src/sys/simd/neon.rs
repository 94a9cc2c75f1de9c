//! [`Vectors`] in NEON.

use std::arch::aarch64::*;

use fearless_simd::aarch64::Neon;
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u32x4, u64x2};

use super::Vectors;

/// Runs intrinsics on the named vectors.
macro_rules! call {
    ($v:ident, |$($vector:ident),*| $intrinsics:expr) => {{
        $(let $vector = $vector.into();)*
        // SAFETY: the token proves that the processor has NEON, and these touch no memory.
        unsafe { $intrinsics }.simd_into($v)
    }};
}

#[inline(always)]
fn zip_as<T: SimdBase<Neon, ByteVector = u8x16<Neon>>>(
    a: u8x16<Neon>,
    b: u8x16<Neon>,
) -> [u8x16<Neon>; 2] {
    let (first, second) = T::from_bytes(a).interleave(T::from_bytes(b));
    [first.to_bytes(), second.to_bytes()]
}

impl Vectors for Neon {
    const BLOCKS: usize = 1;
    const FUSED: bool = true;

    #[inline(always)]
    fn join(self, [first, _]: [u8x16<Self>; 2]) -> Self::u8s {
        first
    }

    #[inline(always)]
    fn block(self, bytes: Self::u8s, _: usize) -> u8x16<Self> {
        bytes
    }

    #[inline(always)]
    fn in_order(self, packed: Self::u8s) -> Self::u8s {
        packed
    }

    #[inline(always)]
    fn zip<const SIZE: usize>(self, a: Self::u8s, b: Self::u8s) -> [Self::u8s; 2] {
        match SIZE {
            1 => zip_as::<u8x16<Self>>(a, b),
            2 => zip_as::<u16x8<Self>>(a, b),
            4 => zip_as::<u32x4<Self>>(a, b),
            _ => zip_as::<u64x2<Self>>(a, b),
        }
    }

    #[inline(always)]
    fn unzip(self, a: Self::i32s, b: Self::i32s) -> [Self::i32s; 2] {
        a.deinterleave(b).into()
    }

    #[inline(always)]
    fn pack_i16(self, a: Self::i32s, b: Self::i32s) -> Self::i16s {
        a.saturating_narrow(b)
    }

    #[inline(always)]
    fn pack_u8(self, a: Self::i16s, b: Self::i16s) -> Self::u8s {
        call!(self, |a, b| vqmovun_high_s16(vqmovun_s16(a), b))
    }

    #[inline(always)]
    fn mul_high(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
        let (first, second) = a.widening_mul(b);
        first.bitcast::<Self::i16s>().unzip_high(second.bitcast::<Self::i16s>())
    }

    #[inline(always)]
    fn mul_high_u16(self, a: Self::u16s, b: Self::u16s) -> Self::u16s {
        let (first, second) = a.widening_mul(b);
        first.bitcast::<Self::u16s>().unzip_high(second.bitcast::<Self::u16s>())
    }

    #[inline(always)]
    fn mul_rounded(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
        call!(self, |a, b| vqrdmulhq_s16(a, b))
    }

    #[inline(always)]
    fn add_dot(self, sums: Self::i32s, pairs: Self::i16s, weights: Self::i16s) -> Self::i32s {
        call!(self, |sums, pairs, weights| {
            let sums = vmlal_s16(sums, vget_low_s16(pairs), vget_low_s16(weights));
            vmlal_high_s16(sums, pairs, weights)
        })
    }

    #[inline(always)]
    fn dot_bytes(self, pairs: Self::u8s, weights: Self::u8s) -> Self::i16s {
        call!(self, |pairs, weights| {
            let sums = vmull_u8(vget_low_u8(pairs), vget_low_u8(weights));
            vreinterpretq_s16_u16(vmlal_high_u8(sums, pairs, weights))
        })
    }

    #[inline(always)]
    fn differences(self, pairs: Self::u8s, factor: u8) -> Self::i16s {
        call!(self, |pairs| {
            let seconds = vmull_high_u8(pairs, vdupq_n_u8(factor));
            vreinterpretq_s16_u16(vmlsl_u8(seconds, vget_low_u8(pairs), vdup_n_u8(factor)))
        })
    }

    #[inline(always)]
    fn round(self, floats: Self::f32s) -> Self::i32s {
        call!(self, |floats| vcvtnq_s32_f32(floats))
    }

    #[inline(always)]
    fn pack_f16(self, a: Self::f32s, b: Self::f32s) -> Self::u8s {
        call!(self, |a, b| vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(a), b)))
    }

    /// Arm's cores see for themselves that whole lines are being written, and do not read them.
    #[inline(always)]
    fn stream(self, bytes: Self::u8s, to: &mut [u8]) {
        self.store(bytes, to);
    }
}
