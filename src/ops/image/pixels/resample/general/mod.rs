//! The SIMD kernels of both passes, for any filter.
//!
//! The instructions multiply 16-bit pairs, and a weight has 23 bits. So each weight is split into
//! its low byte and the rest, the two are summed apart, and the sums are joined at the end. That
//! costs a third more than 16-bit weights would, and gives exactly Pillow's bytes.

mod horizontal;
mod vertical;

pub(super) use horizontal::Horizontal;
pub(super) use vertical::Vertical;

use super::PRECISION;
use crate::sys::simd::Vectors;

/// Two neighbouring weights as 16-bit pairs: their upper parts, and their low bytes.
#[inline(always)]
fn split(even: i32, odd: i32) -> (i32, i32) {
    ((even >> 8) & 0xffff | (odd >> 8) << 16, even & 0xff | (odd & 0xff) << 16)
}

/// A running sum, in the two parts of the weights.
#[derive(Clone, Copy)]
struct Sum<V: Vectors>(V::i32s, V::i32s);

impl<V: Vectors> Sum<V> {
    #[inline(always)]
    fn zero(v: V) -> Self {
        Self(v.splat(0), v.splat(0))
    }

    #[inline(always)]
    fn add(&mut self, v: V, pixels: V::i16s, [upper, low]: [V::i16s; 2]) {
        *self = Self(v.add_dot(self.0, pixels, upper), v.add_dot(self.1, pixels, low));
    }

    #[inline(always)]
    fn joined(self) -> V::i32s {
        (self.0 << 8) + self.1
    }

    /// All but the last bit is shifted out first, and that one is rounded after packing.
    #[inline(always)]
    fn rounded_with(self, v: V, next: Self) -> V::i16s {
        let twice = v.pack_i16(self.joined() >> (PRECISION - 1), next.joined() >> (PRECISION - 1));
        v.mul_rounded(twice, v.splat(1 << 14))
    }
}

/// Rounds four vectors of sums to levels. Each block holds four from each vector in turn.
#[inline(always)]
fn levels<V: Vectors>(v: V, [a, b, c, d]: [Sum<V>; 4]) -> V::u8s {
    v.pack_u8(a.rounded_with(v, b), c.rounded_with(v, d))
}
