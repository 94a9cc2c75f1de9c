//! The types of a tensor's elements.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// A Rust type that a tensor can hold.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + sealed::Sealed {
    /// The type's name at run time.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $rust:ty,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] #[serde(rename = $name)] $variant,)*
        }

        impl DType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) const NAMES: &[&str] = &[$($name),*];

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            /// The bytes in one element.
            #[inline]
            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$rust>(),)* }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name,)* })
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust { const DTYPE: DType = DType::$variant; }
        )*
    };
}

dtypes! {
    Bool "bool" bool,
    U8 "uint8" u8,
    U16 "uint16" u16,
    U32 "uint32" u32,
    U64 "uint64" u64,
    I8 "int8" i8,
    I16 "int16" i16,
    I32 "int32" i32,
    I64 "int64" i64,
    F16 "float16" f16,
    BF16 "bfloat16" bf16,
    F32 "float32" f32,
    F64 "float64" f64,
}

impl DType {
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The least and the greatest value, if it is for whole numbers.
    pub(crate) fn whole_range(self) -> Option<(i128, i128)> {
        let values = 1i128 << (8 * self.size());
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, values - 1)),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some((-values / 2, values / 2 - 1)),
            _ => None,
        }
    }
}
