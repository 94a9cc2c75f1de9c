//! Transposes squares of 16 bytes, so that a column of pixels can be worked on as a vector.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use crate::sys::simd::Vectors;

pub(crate) type Tile = [[u8; 16]; 16];

/// Stands in for [`Vectors`] at the plain level, in code that is written once for all levels.
#[derive(Clone, Copy)]
pub(crate) struct Plain;

pub(crate) trait Tiles: Copy {
    fn transpose(self, tile: &mut Tile);
}

impl Tiles for Plain {
    fn transpose(self, tile: &mut Tile) {
        *tile = std::array::from_fn(|y| std::array::from_fn(|x| tile[x][y]));
    }
}

impl<V: Vectors> Tiles for V {
    #[inline(always)]
    fn transpose(self, tile: &mut Tile) {
        let mut rows = [u8x16::splat(self, 0); 16];
        for (to, from) in rows.iter_mut().zip(&*tile) {
            *to = u8x16::load_array_ref(self, from);
        }
        for (to, from) in tile.iter_mut().zip(&transposed(rows)) {
            from.store_slice(to);
        }
    }
}

#[inline(always)]
pub(crate) fn transposed<V: Vectors>(rows: [u8x16<V>; 16]) -> [u8x16<V>; 16] {
    zipped(zipped(zipped(zipped(rows))))
}

#[inline(always)]
fn zipped<V: Vectors>(rows: [u8x16<V>; 16]) -> [u8x16<V>; 16] {
    let mut next = rows;
    for i in 0..8 {
        let (first, second) = (rows[i], rows[i + 8]);
        (next[2 * i], next[2 * i + 1]) = (first.zip_low(second), first.zip_high(second));
    }
    next
}
