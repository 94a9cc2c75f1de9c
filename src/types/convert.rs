//! Numbers from one dtype to another.
//!
//! Values that fit come out as from NumPy's `astype`. The 16-bit floats are rounded to the
//! nearest, and ties to even, as in torch. A value that a whole-number dtype cannot hold is an error.

use std::fmt::Display;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Array, DType, Error, Result};
use crate::sys::Scratch;

/// How many elements are widened at a time, on the stack.
const RUN: usize = 512;
/// The same for a short array, for which clearing that much stack would take most of the time.
const SHORT_RUN: usize = 64;

impl<'a> Array<'a> {
    /// This array with elements of `dtype`. It is copied only if they differ.
    pub(crate) fn cast(self, dtype: DType, scratch: &'a Scratch) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self);
        }
        // Clearing a long array would add a third to converting it. Such room is aligned too.
        let to = match Self::bytes_for(dtype, self.shape()) {
            Some(size @ 256..) => scratch.uncleared(size)?,
            _ => Self::room(dtype, self.shape(), scratch)?,
        };
        self.cast_into(dtype, to)?;
        Self::from_bytes(dtype, self.shape(), to)
    }

    /// A copy of its whole numbers as int64. A uint64 keeps its bits.
    pub(crate) fn whole_numbers(self, scratch: &'a Scratch) -> Result<&'a mut [i64]> {
        let wide = scratch.zeroed::<i64>(self.bytes().len() / self.dtype().size())?;
        match self.dtype() {
            DType::I64 | DType::U64 => cast_slice_mut(wide).copy_from_slice(self.bytes()),
            _ => self.cast_into(DType::I64, cast_slice_mut(wide))?,
        }
        Ok(wide)
    }

    /// Writes the elements as `dtype` into `to`, which is aligned and has room for just them.
    pub(crate) fn cast_into(self, dtype: DType, to: &mut [u8]) -> Result<()> {
        let from = self.bytes();
        match self.dtype() {
            _ if from.is_empty() => Ok(()),
            own if own == dtype => {
                to.copy_from_slice(from);
                Ok(())
            }
            DType::U8 if dtype == DType::I64 => to_int64::<u8>(from, to),
            DType::U16 if dtype == DType::I64 => to_int64::<u16>(from, to),
            DType::U32 if dtype == DType::I64 => to_int64::<u32>(from, to),
            DType::I32 if dtype == DType::I64 => to_int64::<i32>(from, to),
            DType::Bool | DType::U8 => through::<u8, i32>(from, dtype, to, widen),
            DType::U16 => through::<u16, i32>(from, dtype, to, widen),
            DType::U32 => through::<u32, i64>(from, dtype, to, widen),
            DType::U64 => through::<u64, u64>(from, dtype, to, widen),
            DType::I8 => through::<i8, i32>(from, dtype, to, widen),
            DType::I16 => through::<i16, i32>(from, dtype, to, widen),
            DType::I32 => through::<i32, i32>(from, dtype, to, widen),
            DType::I64 => through::<i64, i64>(from, dtype, to, widen),
            DType::F16 => through(from, dtype, to, widen_halves),
            DType::BF16 => through(from, dtype, to, <[bf16]>::convert_to_f32_slice),
            DType::F32 => through::<f32, f32>(from, dtype, to, widen),
            DType::F64 => through::<f64, f64>(from, dtype, to, widen),
        }
    }
}

fn widen<T: Copy, W: From<T>>(from: &[T], to: &mut [W]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into());
}

/// Tokens take this way, which needs one pass and no check. `from` need not be aligned.
fn to_int64<T: Pod + Into<i64>>(from: &[u8], to: &mut [u8]) -> Result<()> {
    let from = from.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    cast_slice_mut::<_, i64>(to).iter_mut().zip(from).for_each(|(to, from)| *to = from.into());
    Ok(())
}

/// The bits of float16s as floats. Having no branch, it is several times as fast as `half`'s own.
fn widen_halves(from: &[u16], to: &mut [f32]) {
    const EXPONENT: u32 = 0x1f << 23;
    const REBIAS: u32 = (127 - 15) << 23;
    const LEAST_NORMAL: u32 = REBIAS + (1 << 23);
    for (to, &half) in to.iter_mut().zip(from) {
        let (sign, size) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7fff) << 13);
        let subnormal = f32::from_bits(size + LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL);
        let normal = size + if size & EXPONENT == EXPONENT { 2 * REBIAS } else { REBIAS };
        *to =
            f32::from_bits(sign | if size & EXPONENT == 0 { subnormal.to_bits() } else { normal });
    }
}

/// Converts by way of `W`, which holds every `T` exactly. `from` need not be aligned.
fn through<T: Pod, W: Wide>(
    from: &[u8],
    dtype: DType,
    to: &mut [u8],
    widen: fn(&[T], &mut [W]),
) -> Result<()> {
    match from.len() <= SHORT_RUN * size_of::<T>() {
        true => in_runs::<T, W, SHORT_RUN>(from, dtype, to, widen),
        false => in_runs::<T, W, RUN>(from, dtype, to, widen),
    }
}

fn in_runs<T: Pod, W: Wide, const N: usize>(
    from: &[u8],
    dtype: DType,
    to: &mut [u8],
    widen: fn(&[T], &mut [W]),
) -> Result<()> {
    let (mut aligned, mut wide) = ([T::zeroed(); N], [W::zeroed(); N]);
    for (from, to) in from.chunks(N * size_of::<T>()).zip(to.chunks_mut(N * dtype.size())) {
        let count = from.len() / size_of::<T>();
        let from = bytemuck::try_cast_slice(from).unwrap_or_else(|_| {
            cast_slice_mut(&mut aligned[..count]).copy_from_slice(from);
            &aligned[..count]
        });
        widen(from, &mut wide[..count]);
        narrow(&wide[..count], dtype, to)?;
    }
    Ok(())
}

/// Writes up to [`RUN`] numbers as `dtype`, into aligned room for just them.
pub(super) fn narrow<W: Wide>(from: &[W], dtype: DType, to: &mut [u8]) -> Result<()> {
    fn each<W: Wide, T: Pod>(from: &[W], to: &mut [u8], convert: impl Fn(W) -> T) {
        cast_slice_mut(to).iter_mut().zip(from).for_each(|(to, &from)| *to = convert(from));
    }
    if let Some((least, most)) = dtype.whole_range() {
        let fits = W::between(least, most);
        if !from.iter().fold(true, |all, &number| all & fits(number)) {
            let stray = from.iter().find(|&&number| !fits(number)).expect("one does not fit");
            return Err(Error::data(format!("{stray} does not fit {dtype}"))
                .remedy("Choose a dtype that holds it, or pass on_error=\"skip\"."));
        }
    }
    match dtype {
        DType::Bool => each(from, to, |number| u8::from(number != W::zeroed())),
        DType::U8 | DType::I8 => each(from, to, |number| number.bits() as u8),
        DType::U16 | DType::I16 => each(from, to, |number| number.bits() as u16),
        DType::U32 | DType::I32 => each(from, to, |number| number.bits() as u32),
        DType::U64 | DType::I64 => each(from, to, W::bits),
        DType::BF16 => each(from, to, |number| bf16::from_f32(round_to_odd(number))),
        DType::F32 => each(from, to, W::single),
        DType::F64 => each(from, to, W::double),
        DType::F16 => {
            let singles = &mut [0f32; RUN][..from.len()];
            each(from, cast_slice_mut(singles), round_to_odd);
            cast_slice_mut::<_, f16>(to).convert_from_f32_slice(cast_slice(singles));
        }
    }
    Ok(())
}

/// A float32 that rounds to the same 16-bit float as `number` does. One that is not exact is made
/// odd, so that it is never taken for a tie.
fn round_to_odd<W: Wide>(number: W) -> f32 {
    let (single, double) = (number.single(), number.double());
    if !W::IS_DOUBLE || !single.is_finite() || f64::from(single) == double {
        return single;
    }
    let towards_zero = single.to_bits() - u32::from(f64::from(single).abs() > double.abs());
    f32::from_bits(towards_zero | 1)
}

/// A type that others are widened to.
pub(super) trait Wide: Pod + PartialEq + Display {
    const IS_DOUBLE: bool;

    /// A test of whether a number's whole part is from `least` to `most`.
    fn between(least: i128, most: i128) -> impl Fn(Self) -> bool;
    /// The whole part, in two's complement.
    fn bits(self) -> u64;
    fn single(self) -> f32;
    fn double(self) -> f64;
}

macro_rules! wide {
    ($($type:ty),*: $is_double:expr, $between:expr, $bits:expr) => {$(
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "for some of the types")]
        impl Wide for $type {
            const IS_DOUBLE: bool = $is_double;

            fn between(least: i128, most: i128) -> impl Fn(Self) -> bool {
                $between(least, most)
            }

            fn bits(self) -> u64 {
                $bits(self)
            }

            fn single(self) -> f32 {
                self as f32
            }

            fn double(self) -> f64 {
                self as f64
            }
        }
    )*};
}

wide!(i32, i64, u64, i128:
    false,
    |least: i128, most: i128| {
        let range = least.try_into().unwrap_or(Self::MIN)..=most.try_into().unwrap_or(Self::MAX);
        move |number| range.contains(&number)
    },
    |number| number as u64
);

wide!(f32, f64:
    size_of::<Self>() == 8,
    |least: i128, most: i128| {
        // Both are 0 or a power of two, and so exact.
        let (least, beyond) = (least as Self, (most + 1) as Self);
        move |number| number - least > -1.0 && number < beyond
    },
    |number: Self| if number < 0.0 { number as i64 as u64 } else { number as u64 }
);
