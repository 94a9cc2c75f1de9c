//! From a macroblock's coefficients to what is added to its prediction (section 14).

use super::header::Segment;
use super::modes::Modes;
use super::tokens::{Coefficients, LUMA_DC_LANE};
use crate::codec::pixels::tiles::{Tile, Tiles};

/// For each of 16 blocks, what is added to each of its samples, and what is taken from it.
#[derive(Clone, Copy)]
pub struct Residuals {
    pub plus: Tile,
    pub minus: Tile,
}

impl Residuals {
    pub const NONE: Self = Self { plus: [[0; 16]; 16], minus: [[0; 16]; 16] };
}

/// Fills in the residuals of luma and of chroma, and says whether any block had coefficients.
#[inline(always)]
pub fn transform(
    v: impl Tiles,
    found: &mut Coefficients,
    modes: &Modes,
    segment: &Segment,
    to: &mut [Residuals; 2],
) -> bool {
    let mut luma_steps = segment.luma;
    if !modes.is_split && found.has_luma_dc {
        let step = |i: usize| segment.luma_dc[usize::from(i > 0)];
        let block = std::array::from_fn(|i| found.others[i][LUMA_DC_LANE].wrapping_mul(step(i)));
        (found.luma[0], luma_steps[0]) = (inverse_walsh_hadamard(block), 1);
        found.has_luma |= found.luma[0] != [0; 16];
    }
    let planes = [
        (&found.luma, luma_steps, found.has_luma),
        (&found.others, segment.chroma, found.has_chroma),
    ];
    for (&(coefficients, steps, has_any), to) in planes.iter().zip(to) {
        if has_any {
            inverse_dct(coefficients, steps, to);
            v.transpose(&mut to.plus);
            v.transpose(&mut to.minus);
        } else {
            *to = Residuals::NONE;
        }
    }
    found.has_luma || found.has_chroma
}

#[inline(always)]
fn inverse_walsh_hadamard(block: [i16; 16]) -> [i16; 16] {
    let pass =
        |[a, b, c, d]: [i32; 4]| [a + b + c + d, a + b - c - d, a - b - c + d, a - b + c - d];
    let columns = [0, 1, 2, 3].map(|x| pass([0, 4, 8, 12].map(|row| block[row + x].into())));
    let rows = [0, 1, 2, 3].map(|y| pass(columns.map(|column| column[y])));
    std::array::from_fn(|i| ((rows[i / 4][i % 4] + 3) >> 3) as i16)
}

/// Leaves a row for each sample, with a lane for each block. The compiler vectorises the lanes.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "a lane is an index into many rows")]
fn inverse_dct(coefficients: &[[i16; 16]; 16], [dc_step, ac_step]: [i16; 2], to: &mut Residuals) {
    let mut columns = [[0; 16]; 16];
    for x in 0..4 {
        // Rounding the DC rounds every sample.
        let (first_step, rounding) = if x == 0 { (dc_step, 4) } else { (ac_step, 0) };
        for lane in 0..16 {
            let scaled = |y: usize, step: i16| coefficients[4 * y + x][lane].wrapping_mul(step);
            let first = scaled(0, first_step).wrapping_add(rounding);
            let column =
                butterfly(first, scaled(1, ac_step), scaled(2, ac_step), scaled(3, ac_step));
            for y in 0..4 {
                columns[4 * y + x][lane] = column[y];
            }
        }
    }
    for y in [0, 4, 8, 12] {
        for lane in 0..16 {
            let at = |x: usize| columns[y + x][lane];
            let row = butterfly(at(0), at(1), at(2), at(3));
            for (x, &residual) in row.iter().enumerate() {
                to.plus[y + x][lane] = (residual >> 3).clamp(0, 255) as u8;
                to.minus[y + x][lane] = (-(residual >> 3)).clamp(0, 255) as u8;
            }
        }
    }
}

/// The transform along one axis. Only a damaged file makes it wrap.
#[inline(always)]
fn butterfly(a: i16, b: i16, c: i16, d: i16) -> [i16; 4] {
    // The weights are √2 cos(π/8) and √2 sin(π/8), less 1.
    let times = |x: i16, weight: i32| x.wrapping_add(((i32::from(x) * weight) >> 16) as i16);
    let (sum, difference) = (a.wrapping_add(c), a.wrapping_sub(c));
    let outer = times(b, 20091).wrapping_add(times(d, -30068));
    let inner = times(b, -30068).wrapping_sub(times(d, 20091));
    [
        sum.wrapping_add(outer),
        difference.wrapping_add(inner),
        difference.wrapping_sub(inner),
        sum.wrapping_sub(outer),
    ]
}
