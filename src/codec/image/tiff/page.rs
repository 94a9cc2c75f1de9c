//! The tags of one page, checked: its size, its samples, and where its strips or tiles lie.

use super::super::ifd::{Directory, Field};
use super::super::{Options, unsupported};
use super::compression::Compression;
use super::damaged;
use crate::codec::bytes::slice_at;
use crate::types::{ByteSize, DType, Result};

pub(super) mod tag {
    pub const SUBFILE_TYPE: u16 = 254;
    pub const WIDTH: u16 = 256;
    pub const HEIGHT: u16 = 257;
    pub const BITS_PER_SAMPLE: u16 = 258;
    pub const COMPRESSION: u16 = 259;
    pub const PHOTOMETRIC: u16 = 262;
    pub const FILL_ORDER: u16 = 266;
    pub const DESCRIPTION: u16 = 270;
    pub const MAKE: u16 = 271;
    pub const STRIP_OFFSETS: u16 = 273;
    pub const SAMPLES_PER_PIXEL: u16 = 277;
    pub const ROWS_PER_STRIP: u16 = 278;
    pub const STRIP_BYTE_COUNTS: u16 = 279;
    pub const PLANAR_CONFIGURATION: u16 = 284;
    pub const T4_OPTIONS: u16 = 292;
    pub const PREDICTOR: u16 = 317;
    pub const COLOUR_MAP: u16 = 320;
    pub const TILE_WIDTH: u16 = 322;
    pub const TILE_HEIGHT: u16 = 323;
    pub const TILE_OFFSETS: u16 = 324;
    pub const TILE_BYTE_COUNTS: u16 = 325;
    pub const SUB_DIRECTORIES: u16 = 330;
    pub const INK_SET: u16 = 332;
    pub const EXTRA_SAMPLES: u16 = 338;
    pub const SAMPLE_FORMAT: u16 = 339;
    pub const JPEG_TABLES: u16 = 347;
    pub const YCBCR_COEFFICIENTS: u16 = 529;
    pub const YCBCR_SUBSAMPLING: u16 = 530;
    pub const REFERENCE_BLACK_WHITE: u16 = 532;
    pub const IMAGE_DEPTH: u16 = 32997;
    pub const GDAL_NO_DATA: u16 = 42113;
    pub const DNG_VERSION: u16 = 50706;
}

pub(super) mod photometric {
    pub const WHITE_IS_ZERO: u32 = 0;
    pub const BLACK_IS_ZERO: u32 = 1;
    pub const RGB: u32 = 2;
    pub const PALETTE: u32 = 3;
    pub const MASK: u32 = 4;
    pub const INKS: u32 = 5;
    pub const YCBCR: u32 = 6;
}

/// What each sample was replaced by before compression.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Predictor {
    None,
    /// Its difference from the pixel to the left.
    Horizontal,
    /// The same for each byte, once a row's bytes are sorted by significance.
    FloatingPoint,
}

#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub file: &'a [u8],
    pub directory: Directory<'a>,
    pub width: usize,
    pub height: usize,
    pub bands: usize,
    pub bits: usize,
    /// The smallest dtype that holds a sample.
    pub dtype: DType,
    pub photometric: u32,
    pub compression: Compression,
    pub predictor: Predictor,
    /// The bits of each stored byte are in reverse order.
    pub reversed: bool,
    /// The size of a strip or a tile, and the bands in it: all of them, or one.
    pub chunk_width: usize,
    pub chunk_height: usize,
    pub chunk_bands: usize,
    /// The pixels across and down that share their Cb and Cr, outside a JPEG.
    pub subsampling: (usize, usize),
    offsets: Field<'a>,
    byte_counts: Option<Field<'a>>,
}

/// A strip or a tile.
pub(super) struct Chunk<'a> {
    /// `None` where a sparse file leaves it out.
    pub data: Option<&'a [u8]>,
    pub first_band: usize,
    /// The part of the image that it covers.
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// The one value of a tag, which some repeat for each band.
fn single_value(directory: &Directory<'_>, tag: u16, default: u32) -> Result<u32> {
    let Some(field) = directory.field(tag) else { return Ok(default) };
    let value = field.get(0).and_then(|value| value.try_into().ok());
    value.ok_or_else(|| damaged(format_args!("the value of tag {tag} is missing or too large")))
}

impl<'a> Page<'a> {
    pub fn parse(file: &'a [u8], directory: Directory<'a>, options: &Options) -> Result<Self> {
        let value = |tag: u16, default: u32| single_value(&directory, tag, default);
        let (width, height) =
            options.check_size((value(tag::WIDTH, 0)?, value(tag::HEIGHT, 0)?))?;
        let compression = Compression::from_code(value(tag::COMPRESSION, 1)?)?;
        let bands = value(tag::SAMPLES_PER_PIXEL, 1)? as usize;
        if !(1..=usize::from(u16::MAX)).contains(&bands) {
            return Err(damaged(format_args!("it claims {bands} bands")));
        }
        if value(tag::IMAGE_DEPTH, 1)? > 1 {
            return Err(unsupported("a volumetric TIFF"));
        }
        let (bits, dtype) = sample_type(&directory, bands)?;
        let default = if bands >= 3 { photometric::RGB } else { photometric::WHITE_IS_ZERO };
        let photometric = value(tag::PHOTOMETRIC, default)?;
        let chunk_bands = if value(tag::PLANAR_CONFIGURATION, 1)? == 2 { 1 } else { bands };

        let (chunk_width, chunk_height) = match directory.field(tag::TILE_WIDTH) {
            Some(_) => (value(tag::TILE_WIDTH, 0)? as usize, value(tag::TILE_HEIGHT, 0)? as usize),
            None => match value(tag::ROWS_PER_STRIP, 0)? as usize {
                0 => (width, height),
                rows => (width, rows.min(height)),
            },
        };
        if chunk_width == 0 || chunk_height == 0 {
            return Err(damaged("its tiles have no size"));
        }
        let either = |tile: u16, strip: u16| directory.field(tile).or(directory.field(strip));
        let offsets = either(tag::TILE_OFFSETS, tag::STRIP_OFFSETS);
        let page = Self {
            file,
            directory,
            width,
            height,
            bands,
            bits,
            dtype,
            photometric,
            compression,
            predictor: Predictor::None,
            reversed: value(tag::FILL_ORDER, 1)? == 2 && !compression.is_image_format(),
            chunk_width,
            chunk_height,
            chunk_bands,
            subsampling: (1, 1),
            offsets: offsets.ok_or_else(|| damaged("it does not say where its pixels are"))?,
            byte_counts: either(tag::TILE_BYTE_COUNTS, tag::STRIP_BYTE_COUNTS),
        };
        compression.check(&page)?;
        // If one of these were cut off, its default would be used unnoticed.
        page.check_present(tag::EXTRA_SAMPLES)?;
        page.check_present(tag::YCBCR_COEFFICIENTS)?;
        page.check_present(tag::REFERENCE_BLACK_WHITE)?;
        page.check_present(tag::GDAL_NO_DATA)?;
        let page = Self { predictor: page.read_predictor()?, ..page };
        Ok(Self { subsampling: page.read_subsampling()?, ..page })
    }

    fn read_predictor(&self) -> Result<Predictor> {
        use Compression::*;
        Ok(match (self.value(tag::PREDICTOR, 1)?, self.compression) {
            (0 | 1, _) => Predictor::None,
            // tifffile applies the predictor here and libtiff does not, though both write the tag.
            (_, PackBits) => return Err(unsupported("a PackBits TIFF with a predictor")),
            (_, None | Fax(_) | Jpeg | WebP) => Predictor::None,
            (2, _) if self.bits == 8 * self.dtype.size() => Predictor::Horizontal,
            (3, _) if self.dtype.is_float() => Predictor::FloatingPoint,
            (other, _) => {
                let bits = self.bits;
                return Err(unsupported(format_args!("a {bits}-bit TIFF with predictor {other}")));
            }
        })
    }

    fn read_subsampling(&self) -> Result<(usize, usize)> {
        if !self.holds_ycbcr() {
            return Ok((1, 1));
        }
        let factors = self.directory.field(tag::YCBCR_SUBSAMPLING);
        let factor = |axis: usize| factors.and_then(|factors| factors.get(axis)).unwrap_or(2);
        let is_plain = (self.chunk_bands, self.dtype, self.bits) == (3, DType::U8, 8)
            && self.predictor == Predictor::None;
        match (factor(0), factor(1)) {
            (1, 1) => Ok((1, 1)),
            (across @ (1 | 2 | 4), down @ (1 | 2 | 4)) if is_plain => {
                Ok((across as usize, down as usize))
            }
            _ => Err(unsupported(
                "a subsampled YCbCr TIFF with separate planes, a predictor or 16 bits",
            )),
        }
    }

    /// Fails if the page has this tag, but the file ends before its values.
    pub fn check_present(&self, tag: u16) -> Result<()> {
        if self.directory.field(tag).is_some_and(|field| field.bytes.is_none()) {
            return Err(damaged(format_args!("it ends before the value of tag {tag}")));
        }
        Ok(())
    }

    pub fn value(&self, tag: u16, default: u32) -> Result<u32> {
        single_value(&self.directory, tag, default)
    }

    /// Whether its decoded bands are Y, Cb and Cr. A JPEG's decoder gives RGB instead.
    pub fn holds_ycbcr(&self) -> bool {
        let is_converted = self.compression.is_image_format() && self.chunk_bands == 3;
        self.photometric == photometric::YCBCR && self.bands >= 3 && !is_converted
    }

    /// Whether both pages have the same size, and are stored in the same way.
    pub fn has_same_layout(&self, other: &Self) -> bool {
        let layout = |page: &Self| {
            let chunk = (page.chunk_width, page.chunk_height, page.chunk_bands, page.subsampling);
            (page.width, page.height, page.bands, page.bits, page.dtype, page.compression, chunk)
        };
        layout(self) == layout(other)
    }

    /// The value of the tiles that a sparse file leaves out.
    pub fn no_data(&self) -> f64 {
        let text = self.directory.field(tag::GDAL_NO_DATA).and_then(|field| field.bytes);
        let text = text.and_then(|text| str::from_utf8(text).ok()).unwrap_or_default();
        text.trim_matches(['\0', ' ']).parse().unwrap_or(0.0)
    }

    /// The bytes in a row of a chunk, or in a row of blocks if it is subsampled.
    pub fn stride(&self) -> usize {
        match self.subsampling {
            (1, 1) => (self.chunk_width * self.chunk_bands * self.bits).div_ceil(8),
            (across, down) => self.chunk_width.div_ceil(across) * (across * down + 2),
        }
    }

    /// The bytes in `rows` rows of a chunk.
    pub fn bytes_in(&self, rows: usize) -> usize {
        self.stride().saturating_mul(rows.div_ceil(self.subsampling.1))
    }

    /// The bytes of all its chunks, once they are unpacked to whole samples.
    pub fn unpacked_bytes(&self) -> u64 {
        let (width, height) = (self.chunk_width, self.chunk_height);
        let factors = [self.chunks(), width, height, self.chunk_bands, self.dtype.size()];
        factors.into_iter().fold(1, |bytes, factor| bytes.saturating_mul(factor as u64))
    }

    fn grid(&self) -> (usize, usize) {
        (self.width.div_ceil(self.chunk_width), self.height.div_ceil(self.chunk_height))
    }

    pub fn chunks(&self) -> usize {
        (self.grid().0 * self.grid().1).saturating_mul(self.bands / self.chunk_bands)
    }

    pub fn chunk(&self, index: usize) -> Result<Chunk<'a>> {
        let (across, down) = self.grid();
        let (x, y) = (index % across * self.chunk_width, index / across % down * self.chunk_height);
        let (width, height) =
            (self.chunk_width.min(self.width - x), self.chunk_height.min(self.height - y));
        let unlisted = || damaged("its list of strips or tiles is incomplete");
        let offset = self.offsets.get(index).ok_or_else(unlisted)?;
        let rest = (self.file.len() as u64).saturating_sub(offset);
        let stated = self.byte_counts.map_or(Some(rest), |counts| counts.get(index));
        let len = match (stated.ok_or_else(unlisted)?, self.compression) {
            (0, _) if offset == 0 => None,
            // Writers often get the length of a lone strip wrong, and libtiff works it out again.
            (_, Compression::None) if self.chunks() == 1 => Some(self.bytes_in(height) as u64),
            (len, Compression::None) => Some(len.min(self.bytes_in(height) as u64)),
            (0, _) if self.chunks() == 1 => Some(rest),
            (len, _) => Some(len),
        };
        let data = len.map(|len| {
            slice_at(self.file, offset, len).filter(|_| offset > 0).ok_or_else(|| {
                let (has, end) = (self.file.len(), offset.saturating_add(len));
                damaged(format_args!("it has {has} bytes, but pixels from byte {offset} to {end}"))
            })
        });
        let first_band = index / (across * down) * self.chunk_bands;
        Ok(Chunk { data: data.transpose()?, first_band, x, y, width, height })
    }

    /// Checks that the file can hold each chunk, before memory is spent on any.
    pub fn check_chunks(&self) -> Result<()> {
        for index in 0..self.chunks() {
            let Chunk { data: Some(data), height, .. } = self.chunk(index)? else { continue };
            let (has, needs) = (data.len(), self.bytes_in(height));
            if needs.div_ceil(self.compression.max_ratio()) > has {
                let needs = ByteSize(needs as u64);
                return Err(damaged(format_args!("{has} bytes cannot hold {needs} of pixels")));
            }
        }
        Ok(())
    }
}

/// The bits in a sample, and the dtype that holds it.
fn sample_type(directory: &Directory<'_>, bands: usize) -> Result<(usize, DType)> {
    let shared = |tag: u16| {
        let (first, field) = (single_value(directory, tag, 1)?, directory.field(tag));
        let mut values = (0..bands).map_while(|band| field?.get(band));
        match values.all(|value| value == u64::from(first)) {
            true => Ok(first),
            false => Err(unsupported("a TIFF whose bands differ in their type")),
        }
    };
    let (bits, format) = (shared(tag::BITS_PER_SAMPLE)?, shared(tag::SAMPLE_FORMAT)?);
    let dtype = match (format, bits) {
        (1 | 4, 1..=8) => DType::U8,
        (1 | 4, 9..=16) => DType::U16,
        (1 | 4, 32) => DType::U32,
        (1 | 4, 64) => DType::U64,
        (2, 8) => DType::I8,
        (2, 16) => DType::I16,
        (2, 32) => DType::I32,
        (2, 64) => DType::I64,
        (3, 16) => DType::F16,
        (3, 32) => DType::F32,
        (3, 64) => DType::F64,
        (1 | 4, _) => return Err(unsupported(format_args!("a TIFF of {bits}-bit integers"))),
        (2, _) => return Err(unsupported(format_args!("a TIFF of signed {bits}-bit integers"))),
        (3, _) => return Err(unsupported(format_args!("a TIFF of {bits}-bit floats"))),
        (5 | 6, _) => return Err(unsupported("a TIFF of complex numbers")),
        _ => return Err(damaged(format_args!("it claims sample format {format}"))),
    };
    Ok((bits as usize, dtype))
}
