//! A decoder for the VP8 key frame in a lossy WebP (RFC 6386). It gives libwebp's pixels.
//!
//! A macroblock is predicted from those above it and to its left, so all rows down to the end of
//! the region are decoded. `header`, `modes` and `tokens` read the `bits`. `residuals` and `predict`
//! rebuild each macroblock. Then `filter` smooths their edges, and `colour` converts the region.

mod bits;
mod colour;
mod filter;
mod header;
mod modes;
mod plane;
mod predict;
mod residuals;
mod tables;
#[cfg(test)]
mod tests;
mod tokens;

use super::pixels::picture::Region;
use super::pixels::planes::Planes;
use super::pixels::tiles::{Plain, Tiles};
use crate::sys::simd::with_vectors;
use crate::sys::{OutOfMemory, Scratch, Simd};
use filter::Strength;
use header::Header;
use modes::{EdgeModes, Modes};
use plane::Plane;
use predict::Predictor;
use residuals::Residuals;
use tokens::{Coefficients, EdgeFlags, TokenTrees};

/// How far beyond a region there are pixels that it needs: one for upsampling, and those that the
/// filter reads.
const REACH: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Error {
    Malformed,
    EndsEarly,
    OutOfMemory(OutOfMemory),
}

impl From<OutOfMemory> for Error {
    fn from(error: OutOfMemory) -> Self {
        Self::OutOfMemory(error)
    }
}

/// The red, green and blue of `region`, which lies in the frame and begins at an even column.
/// Unless the frame `is_whole`, the rows below are read too, so that any damage is found.
pub(crate) fn decode<'a>(
    frame: &[u8],
    region: Region,
    is_whole: bool,
    simd: Simd,
    scratch: &'a Scratch,
) -> Result<Planes<'a>, Error> {
    let header = Header::parse(frame)?;
    let (width, height) = (header.width, header.height);
    let reach = |end: usize, side: usize| side.min(end + REACH).div_ceil(16);
    let (columns, rows) = (width.div_ceil(16), reach(region.y + region.height, height));
    let mut decoder = Decoder {
        trees: TokenTrees::new(&header.token_probabilities, scratch)?,
        header,
        above: scratch.filled(columns, Default::default())?,
        planes: [
            Plane::new(16 * columns, 16 * rows, scratch)?,
            Plane::new(8 * columns, 8 * rows, scratch)?,
            Plane::new(8 * columns, 8 * rows, scratch)?,
        ],
        strengths: scratch.filled(columns * rows, Strength::NONE)?,
        filtered_columns: reach(region.x + region.width, width),
        simd,
    };
    let read_rows = if is_whole { rows } else { height.div_ceil(16) };
    match simd.vectors() {
        Some(vectors) => with_vectors!(vectors, |v| decoder.run(v, rows, read_rows)),
        None => decoder.run(Plain, rows, read_rows),
    }?;
    Ok(colour::to_rgb(&decoder.planes, (width, height), region, simd, scratch)?)
}

struct Decoder<'d> {
    header: Header<'d>,
    trees: TokenTrees<'d>,
    /// For each column, what the next macroblock needs of the one above it.
    above: &'d mut [(EdgeModes, EdgeFlags)],
    planes: [Plane<'d>; 3],
    /// The filter's strength in each macroblock.
    strengths: &'d mut [Strength],
    filtered_columns: usize,
    simd: Simd,
}

impl Decoder<'_> {
    /// Reads `read_rows` of macroblocks, and makes the samples of the first `rows`.
    #[inline(always)]
    fn run(
        &mut self,
        v: impl Tiles + Predictor,
        rows: usize,
        read_rows: usize,
    ) -> Result<(), Error> {
        let (header, columns) = (&mut self.header, self.above.len());
        let mut residuals = [Residuals::NONE; 2];
        for y in 0..read_rows {
            let (mut left_modes, mut left_flags) = Default::default();
            let partition = y % header.partition_count;
            for (x, (above_modes, above_flags)) in self.above.iter_mut().enumerate() {
                let modes = Modes::read(header, above_modes, &mut left_modes);
                let mut found = Coefficients::NONE;
                let bits = &mut header.partitions[partition];
                self.trees.read(
                    bits,
                    &modes,
                    (above_flags, &mut left_flags),
                    &mut found,
                    self.simd,
                );
                if y >= rows {
                    continue;
                }
                let segment = &header.segments[modes.segment];
                let has_any = residuals::transform(v, &mut found, &modes, segment, &mut residuals);
                predict::rebuild(v, &mut self.planes, (x, y), &modes, &residuals);
                let strength = segment.strengths[usize::from(modes.is_split)];
                self.strengths[y * columns + x] =
                    Strength { has_inner_edges: modes.is_split || has_any, ..strength };
            }
            if header.bits.is_overrun() || header.partitions[partition].is_overrun() {
                return Err(Error::EndsEarly);
            }
        }
        // Prediction has used the samples as they were before the filter.
        for (y, row) in self.strengths.chunks(columns).enumerate() {
            for (x, strength) in row[..self.filtered_columns].iter().enumerate() {
                filter::macroblock(v, &mut self.planes, (x, y), strength, header.has_simple_filter);
            }
        }
        Ok(())
    }
}
