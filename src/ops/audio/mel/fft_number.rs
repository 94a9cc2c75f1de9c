//! [`Lanes`] as a number that rustfft can transform.
//!
//! rustfft's SIMD code rounds differently on each processor. Its plain code is generic over the
//! number type, so with this one it transforms several frames at once, each exactly as it would
//! alone.

use std::ops::{Div, Neg, Rem};

use rustfft::num_complex::Complex;
use rustfft::num_traits::{FromPrimitive, Num, One, Signed, Zero};

use crate::ops::audio::lanes::Lanes;

/// Each pair of `lanes` as a real and an imaginary part.
pub(super) fn as_complex(lanes: &mut [Lanes]) -> &mut [Complex<Lanes>] {
    // SAFETY: `Complex` is `repr(C)`, with two fields of this type.
    unsafe { std::slice::from_raw_parts_mut(lanes.as_mut_ptr().cast(), lanes.len() / 2) }
}

impl Neg for Lanes {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::splat(-0.0) - self
    }
}

impl Div for Lanes {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        self.each(other, f32::div)
    }
}

impl Zero for Lanes {
    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    fn is_zero(&self) -> bool {
        *self == Self::zero()
    }
}

impl One for Lanes {
    #[inline(always)]
    fn one() -> Self {
        Self::splat(1.0)
    }
}

impl FromPrimitive for Lanes {
    fn from_i64(value: i64) -> Option<Self> {
        Some(Self::splat(value as f32))
    }

    fn from_u64(value: u64) -> Option<Self> {
        Some(Self::splat(value as f32))
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Option<Self> {
        Some(Self::splat(value as f32))
    }
}

// rustfft asks for the rest, but never calls it.
impl Rem for Lanes {
    type Output = Self;

    fn rem(self, other: Self) -> Self {
        self.each(other, f32::rem)
    }
}

impl Num for Lanes {
    type FromStrRadixErr = <f32 as Num>::FromStrRadixErr;

    fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
        f32::from_str_radix(text, radix).map(Self::splat)
    }
}

impl Signed for Lanes {
    fn abs(&self) -> Self {
        self.each(*self, |value, _| value.abs())
    }

    fn abs_sub(&self, other: &Self) -> Self {
        self.each(*other, |value, other| (value - other).max(0.0))
    }

    fn signum(&self) -> Self {
        self.each(*self, |value, _| value.signum())
    }

    fn is_positive(&self) -> bool {
        self.0.iter().all(Signed::is_positive)
    }

    fn is_negative(&self) -> bool {
        self.0.iter().all(Signed::is_negative)
    }
}
