//! Premultiplied alpha, which Pillow uses whenever it interpolates between pixels.

use super::planes::PlanesMut;

/// Multiplies each colour by its alpha, if there is one.
pub(crate) fn premultiply(planes: &mut PlanesMut<'_>) {
    map_colours(planes, |colour, alpha| {
        let product = colour * alpha + 128;
        (product + (product >> 8)) >> 8
    });
}

/// Undoes [`premultiply`].
pub(crate) fn unpremultiply(planes: &mut PlanesMut<'_>) {
    map_colours(planes, |colour, alpha| {
        (255 * colour).checked_div(alpha).unwrap_or(colour).min(255)
    });
}

/// Replaces each colour with `change(colour, alpha)`.
fn map_colours(planes: &mut PlanesMut<'_>, change: impl Fn(u32, u32) -> u32) {
    if planes.extents.channels % 2 == 1 {
        return;
    }
    let plane = planes.stride * planes.extents.height;
    let (colours, alphas) = planes.bytes.split_at_mut(plane * (planes.extents.channels - 1));
    for colours in colours.chunks_exact_mut(plane) {
        for (colour, &alpha) in colours.iter_mut().zip(&*alphas) {
            *colour = change(u32::from(*colour), alpha.into()) as u8;
        }
    }
}
