//! A JPEG decoder that works only on the blocks under a rectangle, and gives Pillow's pixels.
//!
//! `header` reads the segments. The coefficients are then decoded in one of two ways:
//!
//! - The fast path takes an undamaged file of one sequential scan. `prescan` finds where its MCUs
//!   begin, `checkpoints` packs that for the next time, and `crop` decodes those under the
//!   rectangle. Both passes run several `cursors` at once through the tables of `lookup`.
//! - The general path, `scans`, reads any file from the top. Only it explains a file's damage.
//!   It hands the scans of a `progressive` file on, and those have checkpoints of their own.
//!
//! Both hand their blocks to `strips`, which runs `idct`, `upsample` and `color` on them.

mod blocks;
mod checkpoints;
mod color;
mod crop;
mod cursors;
mod header;
mod huffman;
mod idct;
mod lookup;
mod prescan;
mod progressive;
mod scans;
mod segments;
mod strips;
mod unstuff;
mod upsample;

use crate::sys::{OutOfMemory, Scratch, Simd};
use checkpoints::Checkpoints;
use cursors::Cursors;
use header::{ColorSpace, Header};
use strips::StripBuilder;
use unstuff::ScanData;

/// The 64 coefficients of a block, quantised and in zigzag order.
type Block = [i16; 64];

/// Below this many bytes of scan, building the fast path's tables costs more than they save.
const MIN_SCAN_BYTES: usize = 2048;
/// Bit positions in a scan must fit 32 bits.
const MAX_SCAN_BYTES: usize = 500 << 20;

/// Why a file cannot be decoded. Each message is a predicate, to follow the name of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is cut short: it ends after {percent}% of its rows")]
    CutShort { percent: u8 },
    /// A file of several scans has no whole row until the last one.
    #[error("is cut short: it ends after {whole} of its scans")]
    ScansMissing { whole: u16 },
    #[error("is cut short: its end marker is missing")]
    EndMissing,
    #[error("is a damaged JPEG: {0}")]
    Damaged(&'static str),
    #[error("is {0}, which flatbatch cannot decode")]
    Unsupported(&'static str),
    #[error("cannot be decoded: {0}")]
    OutOfMemory(#[from] OutOfMemory),
}

impl Error {
    const NO_SUCH_CODE: Self = Self::Damaged("its data holds an undefined Huffman code");
}

/// The planes that a file decodes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    Gray,
    Rgb,
    /// As Pillow's `CMYK` mode holds them: 0 is no ink.
    Cmyk,
}

/// What to decode, and how.
#[derive(Clone, Copy, Debug)]
pub struct Request<'c> {
    /// The rectangle is in pixels of the reduced image, whose sides are those of the whole one
    /// divided by `reduction` and rounded up. It is not empty, and lies inside.
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    /// 1, 2, 4 or 8.
    pub reduction: u32,
    /// What an earlier decode of the same file returned.
    pub checkpoints: Option<&'c [u8]>,
    pub simd: Simd,
}

/// Some consecutive rows of the rectangle. Strips come top to bottom, and cover it once.
#[derive(Clone, Copy, Debug)]
pub struct Strip<'s> {
    /// Counted from the top of the rectangle.
    pub first_row: usize,
    pub rows: usize,
    pub stride: usize,
    /// `planes[c][r * stride + i]` is pixel `x + i` of row `first_row + r`. Unused planes are
    /// empty. The others run on for at least 32 bytes past the last pixel of their last row.
    pub planes: [&'s [u8]; 4],
}

/// A JPEG file whose headers have been read.
#[derive(Clone, Copy)]
pub struct Jpeg<'a> {
    header: &'a Header<'a>,
}

impl<'a> Jpeg<'a> {
    /// Reads the segments up to the first scan.
    pub fn parse(file: &'a [u8], scratch: &'a Scratch) -> Result<Self, Error> {
        Ok(Self { header: scratch.put(Header::parse(file)?)? })
    }

    /// Reads a strip or a tile of a TIFF, whose tags hold shared tables and say what the colours
    /// are. Four components come out inverted, as those of any JPEG do.
    pub(crate) fn parse_in_tiff(
        tables: &'a [u8],
        data: &'a [u8],
        is_ycbcr: bool,
        scratch: &'a Scratch,
    ) -> Result<Self, Error> {
        let header = Header::parse_abbreviated(tables, data)?;
        let color_space = match header.frame.components().len() {
            1 => ColorSpace::Gray,
            3 if is_ycbcr => ColorSpace::YCbCr,
            // RGB is never subsampled, so the tag is wrong and the stream's own markers decide.
            3 if header.frame.blocks > 3 => header.color_space,
            3 => ColorSpace::Rgb,
            _ => ColorSpace::Cmyk,
        };
        Ok(Self { header: scratch.put(Header { color_space, ..header })? })
    }

    /// The most scratch space that a decode of the whole image takes.
    pub(crate) fn working_bytes(&self) -> usize {
        let frame = &self.header.frame;
        let held_rows =
            if self.header.is_single_scan() { frame.rows.min(16) } else { frame.rows + 2 };
        (1 << 20) + 4 * self.header.data.len() + held_rows * frame.columns * frame.blocks * 160
    }

    pub fn width(&self) -> u32 {
        self.header.frame.width as u32
    }

    pub fn height(&self) -> u32 {
        self.header.frame.height as u32
    }

    pub fn color(&self) -> Color {
        match self.header.frame.components().len() {
            1 => Color::Gray,
            3 => Color::Rgb,
            _ => Color::Cmyk,
        }
    }

    /// The TIFF structure inside the first Exif segment.
    pub fn exif(&self) -> Option<&'a [u8]> {
        self.header.exif
    }

    /// Whether the file is of a kind and size that gains from checkpoints.
    pub fn takes_checkpoints(&self) -> bool {
        self.takes_fast_path() || progressive::takes_checkpoints(self.header)
    }

    fn takes_fast_path(&self) -> bool {
        let Header { scan, data, .. } = self.header;
        self.header.is_single_scan()
            && scan.parts().iter().enumerate().all(|(i, part)| part.component == i)
            && (MIN_SCAN_BYTES..MAX_SCAN_BYTES).contains(&data.len())
    }

    /// Hands the rectangle to `sink`, a strip at a time. An error may follow some strips.
    ///
    /// Returns new checkpoints if the file takes them and the request had no usable ones. A
    /// sequential file with stray bytes inside its scan decodes, but gets none.
    ///
    /// # Panics
    /// If the rectangle or the reduction is not as [`Request`] describes.
    pub fn decode(
        &self,
        request: &Request<'_>,
        scratch: &'a Scratch,
        sink: &mut dyn FnMut(Strip<'_>),
    ) -> Result<Option<&'a [u8]>, Error> {
        let (header, simd) = (self.header, request.simd);
        let mut strips = StripBuilder::new(header, request, scratch, sink)?;
        if self.takes_fast_path() && header.is_long_enough() {
            if let Some(known) = request.checkpoints.and_then(|c| Checkpoints::open(c, header)) {
                let wanted = known.bytes_before(strips.window().end_mcu(&header.frame));
                let stream = ScanData::head(header, wanted, simd, scratch)?;
                let mut cursors = Cursors::new(header, &stream, simd, scratch)?;
                let point = |i| known.get(i);
                crop::decode(header, &mut cursors, known.spacing(), &point, &mut strips)?;
                return Ok(None);
            }
            if let Some(stream) = ScanData::whole(header, simd, scratch)? {
                let mut cursors = Cursors::new(header, &stream, simd, scratch)?;
                if let Some(found) = prescan::prescan(header, &stream, &mut cursors, scratch)? {
                    let point = |i| found.points[i];
                    crop::decode(header, &mut cursors, found.spacing, &point, &mut strips)?;
                    return Ok(Some(checkpoints::pack(&found, header, scratch)?));
                }
            }
        }
        scans::decode(header, &mut strips, request.checkpoints, simd, scratch)
    }
}
