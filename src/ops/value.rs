//! What flows from a source, through ops, into a column.

use super::audio::clip::Clip;
use super::lazy::Image;
use super::sample::Sample;
use crate::storage::PartialFile;
use crate::types::{Array, Error, ErrorKind, Result, ValueType};

/// One value of one sample. It borrows from a source, an op, or the sample's scratch space.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Numbers.
    Array(Array<'a>),
    /// A decoded image.
    Image(Image<'a>),
    /// UTF-8 text.
    Text(&'a str),
    /// Raw bytes.
    Bytes(&'a [u8]),
    /// The values of [`ValueType::Parts`], in its order.
    Parts(&'a [Value<'a>]),
    /// No value, with a clause that says why. It may stand for any type. Ops are skipped until a
    /// `fill_missing`, and in a column it makes the record bad.
    Missing(&'a str),
    /// Audio that is yet to be decoded. Only built-in ops are given it.
    #[doc(hidden)]
    Clip(&'a dyn Clip),
    /// Bytes that are yet to be read. Only a built-in op that reads a part of them is given it.
    #[doc(hidden)]
    File(&'a PartialFile<'a>),
}

impl<'a> Value<'a> {
    /// The numbers, if this is an array.
    pub fn as_array(&self) -> Result<Array<'a>> {
        match *self {
            Self::Array(array) => Ok(array),
            Self::Clip(clip) => clip.check_channels().and_then(|()| clip.whole()),
            _ => Err(self.is_not("an array")),
        }
    }

    /// This value, with each clip in it decoded into an array.
    #[inline]
    pub(crate) fn decoded(self, sample: &Sample<'a>) -> Result<Self> {
        let is_clip = |value: &Self| matches!(value, Self::Clip(_));
        match self {
            Self::Clip(_) => self.as_array().map(Self::Array),
            Self::Parts(parts) if parts.iter().any(is_clip) => {
                let parts = sample.scratch.copy(parts)?;
                for part in parts.iter_mut().filter(|part| is_clip(part)) {
                    *part = part.as_array()?.into();
                }
                Ok(Self::Parts(parts))
            }
            _ => Ok(self),
        }
    }

    /// The text, if this is text.
    pub fn as_text(&self) -> Result<&'a str> {
        if let Self::Text(text) = *self { Ok(text) } else { Err(self.is_not("text")) }
    }

    /// The bytes, if this is bytes or text.
    pub fn as_bytes(&self) -> Result<&'a [u8]> {
        match *self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Text(text) => Ok(text.as_bytes()),
            Self::File(file) => file.read(0..file.size()),
            _ => Err(self.is_not("bytes")),
        }
    }

    /// The image, if this is one or an array that [counts as one](ValueType::as_image).
    pub fn into_image(self, sample: &Sample<'a>) -> Result<Image<'a>> {
        match self {
            Self::Image(image) => Ok(image),
            Self::Array(array) => Image::from_array(array, sample.scratch),
            _ => Err(self.is_not("an image")),
        }
    }

    /// The height and width of a value that an image op has taken or given.
    pub(crate) fn image_size(&self) -> Result<(u32, u32)> {
        match self {
            Self::Image(image) => Ok(image.size()),
            _ => Image::size_of_array(self.as_array()?),
        }
    }

    /// Stored bytes as text. They make the record bad unless they are UTF-8.
    pub(crate) fn text(stored: &'a [u8]) -> Result<Self> {
        let invalid = |why| Error::data(format!("its text is not UTF-8: {why}"));
        str::from_utf8(stored).map(Self::Text).map_err(invalid)
    }

    /// Checks that a source or an op gave what it declared.
    #[inline(always)]
    pub(crate) fn check(&self, declared: &ValueType) -> Result<()> {
        let fits = match (self, declared) {
            (Self::Array(array), ValueType::Array { dtype, shape }) => {
                array.dtype() == *dtype && ValueType::shape_fits(shape, array.shape())
            }
            (Self::Image(image), ValueType::Image(declared)) => image.dtype() == declared.dtype,
            (Self::Text(_), ValueType::Text)
            | (Self::Bytes(_) | Self::File(_), ValueType::Bytes) => true,
            (Self::Parts(parts), ValueType::Parts(declared)) => parts.len() == declared.len(),
            (Self::Text(_), ValueType::Json(_)) | (Self::Array(_), ValueType::AnyArray(_)) => true,
            (Self::Missing(_), _) | (Self::Clip(_), ValueType::Array { .. }) => true,
            _ => false,
        };
        if fits { Ok(()) } else { Err(self.is_not(format_args!("{declared}, as declared"))) }
    }

    #[cold]
    fn is_not(&self, wanted: impl std::fmt::Display) -> Error {
        let own = match self {
            Self::Array(array) => ValueType::array(array.dtype(), array.shape()).to_string(),
            Self::Image(image) => format!("an image of {}{:?}", image.dtype(), image.shape()),
            Self::Clip(_) => "audio".to_owned(),
            Self::Text(_) => "text".to_owned(),
            Self::Bytes(_) | Self::File(_) => "bytes".to_owned(),
            Self::Parts(parts) => format!("{} parts", parts.len()),
            Self::Missing(_) => "missing".to_owned(),
        };
        Error::new(ErrorKind::Bug, format!("the value is {own}, not {wanted}"))
    }
}

impl<'a> From<Array<'a>> for Value<'a> {
    fn from(array: Array<'a>) -> Self {
        Self::Array(array)
    }
}

impl<'a> From<Image<'a>> for Value<'a> {
    fn from(image: Image<'a>) -> Self {
        Self::Image(image)
    }
}
