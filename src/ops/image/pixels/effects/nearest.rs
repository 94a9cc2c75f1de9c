//! Affine warps that take the nearest pixel. Pillow finds it in one of three ways, which break ties
//! differently.

use super::Warp;
use crate::codec::pixels::by_depth;
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::codec::pixels::sample_value::{encode, prefix};
use crate::sys::Scratch;
use crate::types::{DType, Result};

/// The offset of a pixel that shows the fill.
pub(super) const OUTSIDE: usize = usize::MAX;

#[inline(always)]
pub(super) fn warp(
    warp: &Warp,
    from: Planes<'_>,
    to: &mut PlanesMut<'_>,
    dtype: DType,
    scratch: &Scratch,
) -> Result<()> {
    let ([a, b, c, d, e, f], Extents { height, width, .. }) = (warp.matrix, to.extents);
    let [columns, rows] = [from.extents.width, from.extents.height].map(|side| side as u32);
    let offset = |x: i32, y: i32| match ((x as u32) < columns) & ((y as u32) < rows) {
        true => y as u32 as usize * columns as usize + x as u32 as usize,
        false => OUTSIDE,
    };
    let index = |at: f64| if at >= 0.0 { at as i32 } else { -1 };
    let (right, bottom) = (width as f64, height as f64);
    let corners = [(0.0, 0.0), (right, 0.0), (right, bottom), (0.0, bottom)];
    let small =
        corners.map(|at| warp.source(at)).iter().all(|(x, y)| x.abs().max(y.abs()) < 32768.0);
    let fixed = |term: f64| (term * 65536.0 + 0.5).floor() as i32;

    let offsets = scratch.zeroed::<usize>(width)?;
    let first = (c + a * 0.5 + b * 0.5, f + d * 0.5 + e * 0.5);
    let upright = dtype != DType::U16 && b == 0.0 && d == 0.0;
    let xs = scratch.zeroed::<i32>(if upright { width } else { 0 })?;
    let steps = std::iter::successors(Some(first.0), |x| Some(x + a));
    xs.iter_mut().zip(steps).for_each(|(x, at)| *x = index(at));
    let (mut down, fills) = (first.1, warp.fill.map(|fill| encode(fill.into(), dtype)));
    for y in 0..height {
        if upright {
            let row = index(down);
            offsets.iter_mut().zip(&*xs).for_each(|(to, &x)| *to = offset(x, row));
            down += e;
        } else if dtype != DType::U16 && small {
            let start = |first, down| fixed(first).wrapping_add(fixed(down).wrapping_mul(y as i32));
            let (mut at, step) = ((start(first.0, b), start(first.1, e)), (fixed(a), fixed(d)));
            for to in offsets.iter_mut() {
                *to = offset(at.0 >> 16, at.1 >> 16);
                at = (at.0.wrapping_add(step.0), at.1.wrapping_add(step.1));
            }
        } else {
            for (x, to) in offsets.iter_mut().enumerate() {
                let (u, v) = warp.source((x as f64 + 0.5, y as f64 + 0.5));
                *to = offset(index(u), index(v));
            }
        }
        copy_row(from, offsets, fills, to, y);
    }
    Ok(())
}

/// Fills row `y` with the pixels at `offsets`.
#[inline(always)]
pub(super) fn copy_row(
    from: Planes<'_>,
    offsets: &[usize],
    fills: [[u8; 8]; 4],
    to: &mut PlanesMut<'_>,
    y: usize,
) {
    let Extents { channels, depth, .. } = to.extents;
    let is_inside = |&offset: &usize| offset != OUTSIDE;
    let start = offsets.iter().position(is_inside).unwrap_or(0);
    let end = offsets.iter().rposition(is_inside).map_or(0, |last| last + 1);
    let inside = &offsets[start..end];
    let pairs = inside.iter().zip(inside.iter().skip(1));
    let is_one_run = pairs.fold(true, |all, (&one, &next)| all & (one.wrapping_add(1) == next));
    for (channel, &fill) in fills.iter().enumerate().take(channels) {
        let (from, to) = (from.data[channel], to.row(channel, y));
        by_depth!(depth, gather(from, start, inside, is_one_run, fill, to));
    }
}

#[inline(always)]
fn gather<const DEPTH: usize>(
    from: &[u8],
    start: usize,
    offsets: &[usize],
    is_one_run: bool,
    fill: [u8; 8],
    to: &mut [u8],
) {
    let (from, fill) = (from.as_chunks::<DEPTH>().0, prefix(fill));
    let (before, rest) = to.as_chunks_mut().0.split_at_mut(start);
    let (to, after) = rest.split_at_mut(offsets.len());
    before.fill(fill);
    after.fill(fill);
    match offsets {
        &[first, ..] if is_one_run => to.copy_from_slice(&from[first..][..offsets.len()]),
        _ => to.iter_mut().zip(offsets).for_each(|(to, &at)| *to = *from.get(at).unwrap_or(&fill)),
    }
}
