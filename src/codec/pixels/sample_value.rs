//! Single samples of any dtype that an image can have, to and from `f64`.

use half::{bf16, f16};

use crate::types::DType;

/// The bytes of `value` as a `dtype`, followed by zeros. Integers saturate.
pub(crate) fn encode(value: f64, dtype: DType) -> [u8; 8] {
    let mut bytes = [0; 8];
    let mut put = |own: &[u8]| bytes[..own.len()].copy_from_slice(own);
    match dtype {
        DType::Bool | DType::U8 => put(&[value as u8]),
        DType::U16 => put(&(value as u16).to_ne_bytes()),
        DType::U32 => put(&(value as u32).to_ne_bytes()),
        DType::U64 => put(&(value as u64).to_ne_bytes()),
        DType::I8 => put(&(value as i8).to_ne_bytes()),
        DType::I16 => put(&(value as i16).to_ne_bytes()),
        DType::I32 => put(&(value as i32).to_ne_bytes()),
        DType::I64 => put(&(value as i64).to_ne_bytes()),
        DType::F16 => put(&f16::from_f64(value).to_ne_bytes()),
        DType::BF16 => put(&bf16::from_f64(value).to_ne_bytes()),
        DType::F32 => put(&(value as f32).to_ne_bytes()),
        DType::F64 => put(&value.to_ne_bytes()),
    }
    bytes
}

/// The value of the `dtype` that `bytes` hold.
#[inline]
pub(crate) fn decode(bytes: &[u8], dtype: DType) -> f64 {
    use bytemuck::pod_read_unaligned as read;
    match dtype {
        DType::Bool | DType::U8 => bytes[0].into(),
        DType::U16 => read::<u16>(bytes).into(),
        DType::U32 => read::<u32>(bytes).into(),
        DType::U64 => read::<u64>(bytes) as f64,
        DType::I8 => read::<i8>(bytes).into(),
        DType::I16 => read::<i16>(bytes).into(),
        DType::I32 => read::<i32>(bytes).into(),
        DType::I64 => read::<i64>(bytes) as f64,
        DType::F16 => read::<f16>(bytes).into(),
        DType::BF16 => read::<bf16>(bytes).into(),
        DType::F32 => read::<f32>(bytes).into(),
        DType::F64 => read(bytes),
    }
}

/// The least and the greatest finite value of `dtype`.
pub(crate) fn range(dtype: DType) -> (f64, f64) {
    let max = match (dtype.whole_range(), dtype) {
        (Some((min, max)), _) => return (min as f64, max as f64),
        (_, DType::F16) => f16::MAX.into(),
        (_, DType::F64) => f64::MAX,
        _ => f32::MAX.into(),
    };
    (-max, max)
}

/// The first `N` bytes of what [`encode`] gave.
pub(crate) fn prefix<const N: usize>(encoded: [u8; 8]) -> [u8; N] {
    std::array::from_fn(|index| encoded[index])
}
