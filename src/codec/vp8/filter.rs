//! The loop filter, which smooths the edges of blocks (section 15).
//!
//! It works on 16 lanes of an edge at once, which the compiler vectorises. The two chroma planes
//! share the lanes, and vertical edges are transposed first.

use super::plane::Plane;
use crate::codec::pixels::tiles::{Tile, Tiles};

#[derive(Clone, Copy)]
pub struct Strength {
    /// The largest step across an edge that is smoothed, or 0 for no filter.
    pub edge_limit: u8,
    /// The same for the steps beside it.
    pub interior_limit: u8,
    /// From this step beside the edge up, only the samples next to it change.
    pub high_variance: u8,
    pub has_inner_edges: bool,
}

impl Strength {
    pub const NONE: Self =
        Self { edge_limit: 0, interior_limit: 0, high_variance: 0, has_inner_edges: false };

    pub fn new(level: i32, sharpness: u8, is_simple: bool) -> Self {
        let level = level.clamp(0, 63) as u8;
        let interior = match sharpness {
            0 => level,
            _ => (level >> if sharpness > 4 { 2 } else { 1 }).clamp(1, 9 - sharpness),
        };
        let edge_limit = if level == 0 { 0 } else { 2 * level + interior };
        // The simple filter is the other one, if all steps are allowed and count as high variance.
        let (interior_limit, high_variance) = match is_simple {
            true => (255, 0),
            false => (interior, 1 + u8::from(level >= 15) + u8::from(level >= 40)),
        };
        Self { edge_limit, interior_limit, high_variance, has_inner_edges: false }
    }
}

/// Filters the macroblock in column `x` and row `y`. Those before it must have been filtered.
#[inline(always)]
pub fn macroblock(
    v: impl Tiles,
    [luma, blue, red]: &mut [Plane<'_>; 3],
    (x, y): (usize, usize),
    strength: &Strength,
    is_simple: bool,
) {
    if strength.edge_limit == 0 {
        return;
    }
    let (start, stride) = (luma.offset(16 * x, 16 * y), luma.stride);
    // The macroblock to the left, and this one.
    let mut tiles: [Tile; 2] = [[[0; 16]; 16]; 2];
    for (i, tile) in tiles.iter_mut().enumerate() {
        for (row, to) in tile.iter_mut().enumerate() {
            *to = luma.load(start + row * stride + 16 * i - 16);
        }
        v.transpose(tile);
    }
    edges(&mut tiles.as_flattened_mut()[12..], x > 0, strength);
    for tile in &mut tiles {
        v.transpose(tile);
    }
    for (row, from) in tiles[0].iter().enumerate() {
        luma.store(start + row * stride - 16, from);
    }
    let (rows, top) = (&mut tiles.as_flattened_mut()[12..], start - 4 * stride);
    for (row, to) in rows[..4].iter_mut().enumerate() {
        *to = luma.load(top + row * stride);
    }
    edges(rows, y > 0, strength);
    for (row, from) in rows.iter().enumerate() {
        luma.store(top + row * stride, from);
    }
    if is_simple {
        return;
    }

    let (start, stride, tile) = (blue.offset(8 * x, 8 * y), blue.stride, &mut tiles[0]);
    for row in 0..8 {
        let at = start + row * stride - 8;
        (tile[row], tile[8 + row]) = (blue.load(at), red.load(at));
    }
    v.transpose(tile);
    edges(&mut tile[4..], x > 0, strength);
    v.transpose(tile);
    for row in 0..8 {
        let at = start + row * stride - 8;
        blue.store(at, &tile[row]);
        red.store(at, &tile[8 + row]);
    }
    let (rows, top) = (&mut tile[..12], start - 4 * stride);
    for (row, to) in rows.iter_mut().enumerate() {
        let at = top + row * stride;
        *to = bytemuck::cast([blue.load::<8>(at), red.load::<8>(at)]);
    }
    edges(rows, y > 0, strength);
    for (row, from) in rows.iter().enumerate() {
        blue.store(top + row * stride, &from[..8]);
        red.store(top + row * stride, &from[8..]);
    }
}

/// `rows` are four of the neighbour, if it `has_neighbour`, and then those of the macroblock.
#[inline(always)]
fn edges(rows: &mut [[u8; 16]], has_neighbour: bool, strength: &Strength) {
    if has_neighbour {
        edge::<true>(rows.first_chunk_mut().expect("two blocks"), strength);
    }
    if strength.has_inner_edges {
        for block in 1..rows.len() / 4 - 1 {
            edge::<false>(rows[4 * block..].first_chunk_mut().expect("two blocks"), strength);
        }
    }
}

/// Filters the edge between the two halves of `rows`.
#[inline(always)]
fn edge<const IS_OUTER: bool>(rows: &mut [[u8; 16]; 8], strength: &Strength) {
    let limit = strength.edge_limit + if IS_OUTER { 4 } else { 0 };
    let Strength { interior_limit, high_variance, .. } = *strength;
    let [p3, p2, p1, p0, q0, q1, q2, q3] = rows;
    for i in 0..16 {
        let near = p1[i].abs_diff(p0[i]).max(q1[i].abs_diff(q0[i]));
        let far = (p3[i].abs_diff(p2[i]).max(p2[i].abs_diff(p1[i])))
            .max(q3[i].abs_diff(q2[i]).max(q2[i].abs_diff(q1[i])));
        let across = p0[i].abs_diff(q0[i]);
        let step = across.saturating_add(across).saturating_add(p1[i].abs_diff(q1[i]) / 2);
        let is_smoothed = -i8::from((step <= limit) & (near.max(far) <= interior_limit));
        let varies = -i8::from(near >= high_variance);

        let outer = signed(p1[i]).saturating_sub(signed(q1[i]));
        let inner = signed(q0[i]).saturating_sub(signed(p0[i]));
        let outer = if IS_OUTER { outer } else { outer & varies };
        let total = outer.saturating_add(inner).saturating_add(inner).saturating_add(inner);
        let total = total & is_smoothed;
        let own = if IS_OUTER { total & varies } else { total };
        let (up, down) = (own.saturating_add(3) >> 3, own.saturating_add(4) >> 3);
        pull(&mut p0[i], &mut q0[i], up, down);
        if IS_OUTER {
            let share = |weight: i16| ((i16::from(total & !varies) * weight + 63) >> 7) as i8;
            pull(&mut p0[i], &mut q0[i], share(27), share(27));
            pull(&mut p1[i], &mut q1[i], share(18), share(18));
            pull(&mut p2[i], &mut q2[i], share(9), share(9));
        } else {
            let half = ((down + 1) >> 1) & !varies;
            pull(&mut p1[i], &mut q1[i], half, half);
        }
    }
}

#[inline(always)]
fn signed(sample: u8) -> i8 {
    (sample ^ 128) as i8
}

/// Adds `up` to the sample before the edge, and takes `down` from the one after it.
#[inline(always)]
fn pull(before: &mut u8, after: &mut u8, up: i8, down: i8) {
    *before = signed(*before).saturating_add(up) as u8 ^ 128;
    *after = signed(*after).saturating_sub(down) as u8 ^ 128;
}
