//! What is known of a value before any record is read.

use std::fmt;

use super::{DType, Error, Result};

/// The type of a field, or of an op's result. It decides a column's layout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueType {
    /// Numbers. The column is dense if every extent is known, and ragged otherwise.
    Array {
        /// The type of the elements.
        dtype: DType,
        /// The extent of each axis, or `None` where it varies.
        shape: Vec<Option<usize>>,
    },
    /// A decoded image, which becomes a `[C, H, W]` array in a batch.
    Image(ImageType),
    /// UTF-8 text.
    Text,
    /// Raw bytes, such as an encoded image.
    Bytes,
    /// Named parts, of which a column takes one with [`Get`](crate::ops::Get).
    Parts(Vec<(String, ValueType)>),
    /// The text of a JSON value, whose type only the data can tell. It holds the JSON that
    /// `fill_missing` gives, if any. Only built-in ops are given this type.
    #[doc(hidden)]
    Json(Option<String>),
    /// An array whose number of axes, and perhaps whose dtype, only the data can tell. Only
    /// built-in ops are given this type.
    #[doc(hidden)]
    AnyArray(Option<DType>),
}

/// What is known of a decoded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageType {
    pub(crate) channels: Option<usize>,
    /// Height and width.
    pub(crate) size: Option<(u32, u32)>,
    pub(crate) dtype: DType,
    pub(crate) normalized: bool,
    /// It holds stored values, such as ids, and not colours.
    pub(crate) raw: bool,
    /// Each channel is an object's mask. It stays `[C, H, W]`, even with `channels_last`.
    pub(crate) layered: bool,
}

impl ValueType {
    /// One number.
    pub fn scalar(dtype: DType) -> Self {
        Self::Array { dtype, shape: Vec::new() }
    }

    /// An array of one shape in every sample.
    pub fn array(dtype: DType, shape: &[usize]) -> Self {
        Self::Array { dtype, shape: shape.iter().copied().map(Some).collect() }
    }

    /// An array with `axes` axes, whose extents vary.
    pub fn ragged(dtype: DType, axes: usize) -> Self {
        Self::Array { dtype, shape: vec![None; axes] }
    }

    /// This type as an image. A uint8 array counts as one if it is `[H, W]` or `[H, W, C]`.
    pub fn as_image(&self) -> Result<ImageType> {
        let from_array = |height: Option<usize>, width: Option<usize>, channels| {
            let side = |extent: Option<usize>| u32::try_from(extent?).ok();
            let size = side(height).zip(side(width));
            Ok(ImageType {
                channels,
                size,
                dtype: DType::U8,
                normalized: false,
                raw: false,
                layered: false,
            })
        };
        let remedy = match self {
            Self::Image(image) => return Ok(*image),
            Self::Array { dtype: DType::U8, shape } => match shape[..] {
                [height, width] => return from_array(height, width, Some(1)),
                [height, width, channels @ (None | Some(1..=4))] => {
                    return from_array(height, width, channels);
                }
                _ => "An array counts as an image if it is [H, W], or [H, W, C] with C up to 4.",
            },
            Self::Bytes => "Put decode_image() before it.",
            Self::Text => "If it is a file's name, put read_file() and decode_image() before it.",
            Self::Array { dtype, shape } if dtype.is_float() && shape.len() == 2 => {
                "Boxes take follow(image), and a clip is cut by fix_length(). An image is uint8."
            }
            _ => "Use it after decode_image(), or on a uint8 array of [H, W] or [H, W, C].",
        };
        Err(Error::spec(format!("it takes an image, but gets {self}")).remedy(remedy))
    }

    /// Whether `shape` has these `extents` wherever they are known.
    #[inline]
    pub(crate) fn shape_fits(extents: &[Option<usize>], shape: &[usize]) -> bool {
        extents.len() == shape.len()
            && extents.iter().zip(shape).all(|(known, &given)| known.is_none_or(|n| n == given))
    }

    /// The dtype and the shape of one sample in a batch, if this is an array or an image.
    pub(crate) fn tensor(&self) -> Option<(DType, Vec<Option<usize>>)> {
        match self {
            Self::Array { dtype, shape } => Some((*dtype, shape.clone())),
            Self::Image(image) => Some((image.dtype, image.extents().into())),
            _ => None,
        }
    }
}

impl ImageType {
    /// The channels, height and width, where they are known.
    pub(crate) fn extents(self) -> [Option<usize>; 3] {
        let (height, width) = self.size.map(|(h, w)| (h as usize, w as usize)).unzip();
        [self.channels, height, width]
    }

    /// The type of the array that [`Image::to_array`](crate::Image::to_array) gives: `[H, W, C]`.
    pub fn to_array(self) -> ValueType {
        let [channels, height, width] = self.extents();
        let mut shape = vec![height, width, channels];
        shape.rotate_right(self.layered.into());
        ValueType::Array { dtype: self.dtype, shape }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((dtype, shape)) = self.tensor() else {
            return match self {
                Self::Text => f.write_str("text"),
                Self::Json(_) => f.write_str("JSON"),
                Self::AnyArray(_) => f.write_str("an array"),
                Self::Parts(parts) => {
                    let names: Vec<_> = parts.iter().map(|(name, _)| name).collect();
                    write!(f, "the parts {names:?}")
                }
                _ => f.write_str("bytes"),
            };
        };
        let extent = |extent: &Option<usize>| extent.map_or("?".to_owned(), |n| n.to_string());
        let extents = shape.iter().map(extent).collect::<Vec<_>>().join(", ");
        match self {
            Self::Image(_) => write!(f, "an image of {dtype}[{extents}]"),
            _ if shape.is_empty() => write!(f, "{dtype}"),
            _ => write!(f, "{dtype}[{extents}]"),
        }
    }
}
