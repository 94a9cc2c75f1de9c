//! Four floats that are worked on together, such as one value of each of four frames.
//!
//! rustfft's code is compiled for no particular SIMD level, so the arithmetic uses the vectors that
//! every processor of the architecture has. Left to find those itself, the compiler takes minutes.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{
    float32x4_t as Vector, vaddq_f32 as add, vmulq_f32 as mul, vsubq_f32 as sub,
};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{
    __m128 as Vector, _mm_add_ps as add, _mm_mul_ps as mul, _mm_sub_ps as sub,
};
use std::ops::{Add, Mul, Sub};

pub(super) const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub(super) struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn each(self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        Self(std::array::from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }

    /// Writes as many lanes as there is room for.
    #[inline(always)]
    pub fn store(&self, to: &mut [f32]) {
        match to.first_chunk_mut() {
            Some(whole) => *whole = self.0,
            None => to.copy_from_slice(&self.0[..to.len()]),
        }
    }
}

macro_rules! lane_by_lane {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                // SAFETY: both types are four floats, and every such processor has the instruction.
                unsafe {
                    let [a, b] = std::mem::transmute::<[Self; 2], [Vector; 2]>([self, other]);
                    std::mem::transmute::<Vector, Self>($method(a, b))
                }
                #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
                self.each(other, f32::$method)
            }
        }

        impl $trait<f32> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(other))
            }
        }
    )*};
}

lane_by_lane!(Add add, Sub sub, Mul mul);

/// All the values of `lanes`.
#[inline(always)]
pub(super) fn floats(lanes: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lanes)
}

#[cfg(test)]
#[test]
fn vectors_give_what_plain_floats_do() {
    let (a, b) = (Lanes([0.1, -0.0, 3e38, 1e-40]), Lanes([0.7, 0.0, -3e38, 0.3]));
    let bits = |all: [Lanes; 3]| all.map(|lanes| lanes.0.map(f32::to_bits));
    let plain = [a.each(b, f32::add), a.each(b, f32::sub), a.each(b, f32::mul)];
    assert_eq!(bits([a + b, a - b, a * b]), bits(plain));
}
