//! Pillow's resize, bit for bit: 22-bit weights, summed in 32 bits and rounded to 8 after each pass.

mod general;
mod taps;
mod two_taps;

use std::ops::Range;

pub(super) use taps::{Scaling, Taps};

use crate::codec::pixels::planes::{Planes, PlanesMut};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The bits of a weight's fraction.
const PRECISION: u32 = 22;
const HALF: i32 = 1 << (PRECISION - 1);

fn level(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

/// The kernel that suits a pass.
enum Kernel<T, G> {
    TwoTaps(T),
    General(G),
}

/// The pass along each row.
pub(super) struct Horizontal<'a> {
    taps: Taps<'a>,
    fast: Option<Kernel<two_taps::Horizontal<'a>, general::Horizontal<'a>>>,
}

impl<'a> Horizontal<'a> {
    pub fn new(taps: Taps<'a>, simd: Simd, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        Ok(Self {
            fast: match two_taps::Horizontal::new(&taps, simd, scratch)? {
                Some(kernel) => Some(Kernel::TwoTaps(kernel)),
                None => general::Horizontal::new(&taps, simd, scratch)?.map(Kernel::General),
            },
            taps,
        })
    }

    /// Resamples every row of `from` into padded planes, from their row `first` on.
    pub fn run(&self, from: Planes<'_>, to: &mut PlanesMut<'_>, first: usize) {
        for channel in 0..from.extents.channels {
            if let Some(fast) = &self.fast {
                let (pixels, rows) = (from.data[channel], from.extents.height);
                let (to_stride, to) = (to.stride, to.rows_from(channel, first));
                match fast {
                    Kernel::TwoTaps(kernel) => kernel.run(pixels, from.stride, rows, to, to_stride),
                    Kernel::General(kernel) => kernel.run(pixels, from.stride, rows, to, to_stride),
                }
                continue;
            }
            for y in 0..from.extents.height {
                let row = from.row(channel, y);
                for (output, to) in to.row(channel, first + y).iter_mut().enumerate() {
                    let pixels = &row[self.taps.first[output] as usize..];
                    let terms = self.taps.of(output).zip(pixels).map(|(w, &p)| w * i32::from(p));
                    *to = level(terms.fold(HALF, i32::wrapping_add));
                }
            }
        }
    }
}

/// The pass down each column.
pub(super) struct Vertical<'a> {
    taps: Taps<'a>,
    fast: Option<Kernel<two_taps::Vertical<'a>, general::Vertical<'a>>>,
}

impl<'a> Vertical<'a> {
    pub fn new(taps: Taps<'a>, simd: Simd, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        Ok(Self {
            fast: match two_taps::Vertical::new(&taps, simd) {
                Some(kernel) => Some(Kernel::TwoTaps(kernel)),
                None => general::Vertical::new(&taps, simd, scratch)?.map(Kernel::General),
            },
            taps,
        })
    }

    /// Computes the rows `outputs` into the first rows of padded planes.
    pub fn run(&self, from: Planes<'_>, outputs: Range<usize>, to: &mut PlanesMut<'_>) {
        const RUN: usize = 64;
        for channel in 0..from.extents.channels {
            if let Some(fast) = &self.fast {
                let (outputs, rows) = (outputs.clone(), from.data[channel]);
                let (len, to) = (to.stride, to.rows_from(channel, 0));
                match fast {
                    Kernel::TwoTaps(kernel) => kernel.run(outputs, rows, from.stride, to, len),
                    Kernel::General(kernel) => kernel.run(outputs, rows, from.stride, to, len),
                }
                continue;
            }
            for (y, output) in outputs.clone().enumerate() {
                let first = self.taps.first[output] as usize;
                for (run, to) in to.row(channel, y).chunks_mut(RUN).enumerate() {
                    let mut sums = [HALF; RUN];
                    for (weight, source) in self.taps.of(output).zip(first..) {
                        let pixels = &from.row(channel, source)[run * RUN..];
                        for (sum, &pixel) in sums.iter_mut().zip(pixels) {
                            *sum = sum.wrapping_add(weight.wrapping_mul(pixel.into()));
                        }
                    }
                    to.iter_mut().zip(sums).for_each(|(to, sum)| *to = level(sum));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::geometry::{Geometry, Interpolation};
    use super::*;
    use crate::codec::pixels::planes::Extents;
    use crate::sys::simd::assert_levels_agree;
    use crate::types::Rng;

    #[test]
    fn the_kernels_and_their_twins_give_the_same_bytes() {
        let mut rng = Rng::new(1);
        for case in 0..600 {
            let scratch = Scratch::default();
            let mut side = |most| 1 + rng.below(most) as u32;
            let (len, size, other) = (side([9, 90, 900][case % 3]), side(70), side(70) as usize);
            let mut geometry = Geometry::whole(len, len);
            geometry.x.source.reversed = rng.chance(0.5);
            use Interpolation::{Bicubic, Bilinear, Box, Lanczos};
            let filter = [Bilinear, Bicubic, Lanczos, Box][case % 4];
            geometry.resize((size, size), filter);
            if rng.chance(0.5) {
                geometry.x.flip();
            }
            let scaling = Scaling::new(geometry.x, filter, 1).unwrap();
            let planes = |height, width| Extents { channels: 1, height, width, depth: 1 };
            let mut noise = |extents| {
                let planes = PlanesMut::new(extents, &scratch).unwrap();
                planes.bytes.fill_with(|| [0, 255, rng.bits() as u8][rng.below(3) as usize]);
                planes.freeze()
            };
            let (len, size) = (scaling.reach().len(), size as usize);
            let (wide, tall) = (noise(planes(other, len)), noise(planes(len, other)));
            let padded =
                |e: Extents| PlanesMut::padded(e, scratch.zeroed(e.padded_bytes()).unwrap());
            assert_levels_agree((len, size, filter), |simd| {
                let taps = || Taps::new(&scaling, simd, &scratch).unwrap();
                let mut across = padded(planes(other, size));
                Horizontal::new(taps(), simd, &scratch).unwrap().run(wide, &mut across, 0);
                let mut down = padded(planes(size, other));
                let pass = Vertical::new(taps(), simd, &scratch).unwrap();
                pass.run(tall, 0..size, &mut down);
                [across.freeze(), down.freeze()].map(|done| {
                    (0..done.extents.height).map(|y| done.row(0, y)).collect::<Vec<_>>()
                })
            });
        }
    }
}
