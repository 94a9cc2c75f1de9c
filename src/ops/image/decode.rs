//! `decode_image`.

use std::sync::Arc;

use serde::Deserialize;

use super::pixels::lazy::Image;
use crate::codec::image::{self as codec, Context, Mode, Options, common_dtype};
use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Examples, Roles};
use crate::types::{DType, ImageType, Result, Stage, ValueType};
use crate::{Op, Sample, Value};

/// Pillow's limit too, above which it takes a file for a decompression bomb.
const MAX_PIXELS: u64 = 178_956_970;

/// Decodes JPEG, PNG, WebP, AVIF, BMP, GIF, TIFF and PNM, told apart by content.
///
/// A JPEG is only decoded once all the geometry after it is known, and then only under the crop.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecodeImage {
    mode: Mode,
    exif: bool,
    draft: bool,
    max_pixels: Option<u64>,
    checkpoints: bool,
    dtype: Option<DType>,
    /// The channels of the dataset's first images in [`Mode::Raw`], if they agree.
    #[serde(skip)]
    raw_channels: Option<usize>,
}

impl DecodeImage {
    /// Decodes to RGB, as stored, with Pillow's exact pixels.
    pub fn new() -> Self {
        Self {
            mode: Mode::Rgb,
            exif: false,
            draft: false,
            max_pixels: Some(MAX_PIXELS),
            checkpoints: true,
            dtype: None,
            raw_channels: None,
        }
    }

    setters! {
        /// The channels of the result.
        mode: Mode,
        /// Turns the picture as its EXIF orientation says.
        exif: bool,
        /// Lets a JPEG that is then shrunk be decoded at 1/2, 1/4 or 1/8 size, giving up exact
        /// pixels.
        draft: bool,
        /// An image with more pixels is a bad record. `None` lifts the limit.
        max_pixels: Option<u64>,
        /// Whether JPEG checkpoints are kept in the cache folder. They never change a pixel.
        checkpoints: bool,
        /// The samples' type, for [`Mode::Raw`]. By default, what the dataset's first images need.
        dtype: DType,
    }

    fn decode<'a>(&self, file: &'a [u8], sample: &Sample<'a>) -> Result<Image<'a>> {
        let Self { mode, exif, draft, checkpoints, dtype, .. } = *self;
        let max_pixels = self.max_pixels.unwrap_or(u64::MAX);
        let options = Options { mode, exif, draft, max_pixels, dtype };
        let (picture, dtype) = codec::decode(file, &context(options, checkpoints, sample))?;
        Ok(Image::new(picture, dtype, mode == Mode::Raw))
    }
}

fn context<'a>(options: Options, use_checkpoints: bool, sample: &Sample<'a>) -> Context<'a> {
    let Sample { scratch, stopwatch, simd, record, step, .. } = *sample;
    let checkpoints = sample.checkpoints.filter(|_| use_checkpoints);
    Context { options, scratch, stopwatch, simd, checkpoints, record, step }
}

/// An image file's height and width as stored, and whether its EXIF orientation may swap them.
/// `None` if it cannot be read.
pub(crate) fn size_of_file<'a>(
    file: &'a [u8],
    sample: &Sample<'a>,
) -> Option<((usize, usize), bool)> {
    /// The most pixels that are decoded only to learn a size.
    const LIMIT: u64 = 1 << 27;
    let options =
        Options { mode: Mode::Raw, exif: true, draft: false, max_pixels: LIMIT, dtype: None };
    codec::stored_size(file, &context(options, false, sample))
}

default_is_new!(DecodeImage);

impl Op for DecodeImage {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        if *input != ValueType::Bytes {
            let remedy = match input {
                ValueType::Image(_) => "Decode once.",
                ValueType::Text => "If it is a file's name, put read_file() before it.",
                ValueType::Array { dtype, shape } if shape.is_empty() && !dtype.is_float() => {
                    "If it is a file's number, put read_file(root, suffix) before it."
                }
                _ => "Start from a field that holds a file's bytes, such as \"image\".",
            };
            return Err(wrong_input("bytes", input).remedy(remedy));
        }
        let dtype = self.dtype.unwrap_or(DType::U8);
        require(dtype == DType::U8 || self.mode == Mode::Raw, || {
            format!("dtype must be uint8 unless mode=\"raw\", not {dtype}")
        })?;
        require(!matches!(dtype, DType::Bool | DType::BF16), || {
            format!("dtype must be an integer type, float16, float32 or float64, not {dtype}")
        })?;
        let channels = self.mode.channels().or(self.raw_channels);
        let raw = self.mode == Mode::Raw;
        Ok(ValueType::Image(ImageType {
            channels,
            size: None,
            dtype,
            normalized: false,
            raw,
            layered: false,
        }))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        sample.stopwatch.enter(Stage::Decode);
        Ok(self.decode(value.as_bytes()?, sample)?.into())
    }
}

impl BuiltIn for DecodeImage {
    fn roles(&self) -> Roles<'_> {
        Roles { decodes: true, applies_exif: Some(self.exif), ..Roles::lazy() }
    }

    fn fitted(&self, examples: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        if self.mode != Mode::Raw {
            return Ok(None);
        }
        let (mode, max_pixels) = (Mode::Raw, self.max_pixels);
        let as_stored = Self { mode, max_pixels, checkpoints: false, ..Self::new() };
        let (mut channels, mut dtype) = (Vec::new(), None);
        examples(&mut |value, sample| {
            let image = as_stored.decode(value.as_bytes()?, sample)?;
            channels.push(image.channels());
            let own = image.dtype();
            dtype = Some(dtype.map_or(own, |so_far| common_dtype(so_far, own).unwrap_or(so_far)));
            Ok(())
        })?;
        channels.dedup();
        let raw_channels = channels.first().copied().filter(|_| channels.len() == 1);
        let dtype = self.dtype.or(dtype).or(Some(DType::U8));
        Ok(Some(Arc::new(Self { dtype, raw_channels, ..self.clone() })))
    }

    fn cache_key(&self) -> Option<String> {
        // Raw images that version 0.1.0 cached may lack bands, and must not be found again.
        let suffix = if self.mode == Mode::Raw { " with every band" } else { "" };
        Some(format!("{self:?}{suffix}"))
    }
}
