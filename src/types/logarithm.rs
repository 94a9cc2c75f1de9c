//! A logarithm of plain float operations, which vectorises and is the same on every processor.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

/// The natural logarithm of a positive number that is not subnormal, to about 1e-7. Infinity and
/// NaN stay as they are.
#[inline(always)]
pub(crate) fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let near_one = f32::from_bits((x.to_bits() as i32).wrapping_sub(exponent << 23) as u32);
    let s = (near_one - 1.0) / (near_one + 1.0);
    let q = s * s;
    let series = s * (2.0 + q * (2.0 / 3.0 + q * (2.0 / 5.0 + q * (2.0 / 7.0))));
    if x < f32::INFINITY { exponent as f32 * LN_2 + series } else { x }
}
