//! [`Vectors`] in SSE4 and AVX2.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;
use fearless_simd::x86::{Avx2, Sse4_2};

use super::Vectors;

/// Calls an intrinsic of the level of `$v` on vectors.
macro_rules! call {
    ($v:ident, $intrinsic:path, $($vector:expr),*) => {
        // SAFETY: the token proves that the processor has the instruction, which touches no memory.
        unsafe { $intrinsic($($vector.into()),*) }.simd_into($v)
    };
}

/// The operations that differ between the two levels only in the names of their intrinsics.
macro_rules! alike {
    (
        zip: $($size:pat => $low:ident $high:ident),*;
        unzip: $shuffle_ps:ident;
        pack: $packs:ident $packus:ident;
        mul: $mulhi:ident $mulhi_epu:ident $mulhrs:ident;
        dot: $madd:ident $maddubs:ident;
        round: $cvtps:ident;
        stream: $stream:ident;
    ) => {
        #[inline(always)]
        fn zip<const SIZE: usize>(self, a: Self::u8s, b: Self::u8s) -> [Self::u8s; 2] {
            match SIZE {
                $($size => [call!(self, $low, a, b), call!(self, $high, a, b)]),*
            }
        }

        #[inline(always)]
        fn unzip(self, a: Self::i32s, b: Self::i32s) -> [Self::i32s; 2] {
            let [a, b]: [Self::f32s; 2] = [a.bitcast(), b.bitcast()];
            let even: Self::f32s = call!(self, $shuffle_ps::<0b10_00_10_00>, a, b);
            let odd: Self::f32s = call!(self, $shuffle_ps::<0b11_01_11_01>, a, b);
            [even.bitcast(), odd.bitcast()]
        }

        #[inline(always)]
        fn pack_i16(self, a: Self::i32s, b: Self::i32s) -> Self::i16s {
            call!(self, $packs, a, b)
        }

        #[inline(always)]
        fn pack_u8(self, a: Self::i16s, b: Self::i16s) -> Self::u8s {
            call!(self, $packus, a, b)
        }

        #[inline(always)]
        fn mul_high(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
            call!(self, $mulhi, a, b)
        }

        #[inline(always)]
        fn mul_high_u16(self, a: Self::u16s, b: Self::u16s) -> Self::u16s {
            call!(self, $mulhi_epu, a, b)
        }

        #[inline(always)]
        fn mul_rounded(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
            call!(self, $mulhrs, a, b)
        }

        #[inline(always)]
        fn add_dot(self, sums: Self::i32s, pairs: Self::i16s, weights: Self::i16s) -> Self::i32s {
            let products: Self::i32s = call!(self, $madd, pairs, weights);
            sums + products
        }

        #[inline(always)]
        fn dot_bytes(self, pairs: Self::u8s, weights: Self::u8s) -> Self::i16s {
            call!(self, $maddubs, pairs, weights)
        }

        #[inline(always)]
        fn differences(self, pairs: Self::u8s, factor: u8) -> Self::i16s {
            let weights = self.splat_pair_u8([factor.wrapping_neg(), factor]);
            call!(self, $maddubs, pairs, weights)
        }

        #[inline(always)]
        fn round(self, floats: Self::f32s) -> Self::i32s {
            call!(self, $cvtps, floats)
        }

        #[inline(always)]
        fn stream(self, bytes: Self::u8s, to: &mut [u8]) {
            assert!(to.len() >= Self::BYTES && to.as_ptr().addr().is_multiple_of(Self::BYTES));
            // SAFETY: the token proves the instruction, and the assertion its room and alignment.
            unsafe { $stream(to.as_mut_ptr().cast(), bytes.into()) }
        }
    };
}

impl Vectors for Sse4_2 {
    const BLOCKS: usize = 1;
    const FUSED: bool = false;

    alike! {
        zip: 1 => _mm_unpacklo_epi8 _mm_unpackhi_epi8, 2 => _mm_unpacklo_epi16 _mm_unpackhi_epi16,
            4 => _mm_unpacklo_epi32 _mm_unpackhi_epi32, _ => _mm_unpacklo_epi64 _mm_unpackhi_epi64;
        unzip: _mm_shuffle_ps;
        pack: _mm_packs_epi32 _mm_packus_epi16;
        mul: _mm_mulhi_epi16 _mm_mulhi_epu16 _mm_mulhrs_epi16;
        dot: _mm_madd_epi16 _mm_maddubs_epi16;
        round: _mm_cvtps_epi32;
        stream: _mm_stream_si128;
    }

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

    /// SSE4 has no instruction for it, so this is slow.
    fn pack_f16(self, a: Self::f32s, b: Self::f32s) -> Self::u8s {
        self.load(&[*a, *b].map(|floats| floats.map(half::f16::from_f32)))
    }
}

impl Vectors for Avx2 {
    const BLOCKS: usize = 2;
    const FUSED: bool = true;

    alike! {
        zip: 1 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
            2 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
            4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
            _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64;
        unzip: _mm256_shuffle_ps;
        pack: _mm256_packs_epi32 _mm256_packus_epi16;
        mul: _mm256_mulhi_epi16 _mm256_mulhi_epu16 _mm256_mulhrs_epi16;
        dot: _mm256_madd_epi16 _mm256_maddubs_epi16;
        round: _mm256_cvtps_epi32;
        stream: _mm256_stream_si256;
    }

    #[inline(always)]
    fn join(self, [first, second]: [u8x16<Self>; 2]) -> Self::u8s {
        first.combine(second)
    }

    #[inline(always)]
    fn block(self, bytes: Self::u8s, index: usize) -> u8x16<Self> {
        let (first, second) = bytes.split();
        if index == 0 { first } else { second }
    }

    #[inline(always)]
    fn in_order(self, packed: Self::u8s) -> Self::u8s {
        call!(self, _mm256_permute4x64_epi64::<0b11_01_10_00>, packed)
    }

    #[inline(always)]
    fn pack_f16(self, a: Self::f32s, b: Self::f32s) -> Self::u8s {
        self.join([
            call!(self, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>, a),
            call!(self, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>, b),
        ])
    }
}
