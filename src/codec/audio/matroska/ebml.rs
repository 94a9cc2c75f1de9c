//! Matroska's elements (RFC 8794), and the frames in a block (RFC 9559).

use crate::codec::bytes::from_be;

/// Takes a variable-length integer, and gives its length in bytes too.
fn take_vint(rest: &mut &[u8]) -> Option<(u64, u32)> {
    let len = rest.first().filter(|&&first| first != 0)?.leading_zeros() + 1;
    Some((from_be(rest.split_off(..len as usize)?) ^ (1 << (7 * len)), len))
}

/// Takes an element's ID and the size of its content, which is unknown for an element that a live
/// stream writes as it goes.
pub(super) fn take_header(rest: &mut &[u8]) -> Option<(u64, Option<usize>)> {
    let ((id, id_len), (size, len)) = (take_vint(rest)?, take_vint(rest)?);
    let size = (size + 1 != 1 << (7 * len)).then_some(size as usize);
    Some((id | 1 << (7 * id_len), size))
}

/// The ID and the content of each whole element in `content`.
pub(super) fn children(mut content: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let (id, size) = take_header(&mut content)?;
        Some((id, content.split_off(..size?)?))
    })
}

pub(super) fn child(content: &[u8], wanted: u64) -> Option<&[u8]> {
    children(content).find(|&(id, _)| id == wanted).map(|(_, content)| content)
}

pub(super) fn signed(content: &[u8]) -> i64 {
    let sign = content.first().map_or(0, |&first| i64::from(first as i8) >> 8);
    content.iter().fold(sign, |sum, &byte| sum << 8 | i64::from(byte))
}

pub(super) fn float(content: &[u8]) -> f64 {
    let bits = from_be(content);
    if content.len() == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

/// How the sizes of several frames in one block are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lacing {
    None,
    Xiph,
    Equal,
    Differences,
}

/// A block's track, and its frames still laced.
pub(super) fn block(mut content: &[u8]) -> Option<(u64, Lacing, &[u8])> {
    let (track, _) = take_vint(&mut content)?;
    let [_, _, flags, frames @ ..] = content else { return None };
    let kinds = [Lacing::None, Lacing::Xiph, Lacing::Equal, Lacing::Differences];
    Some((track, kinds[usize::from(flags >> 1 & 3)], frames))
}

/// Splits laced frames, and gives the part of `frames` that they fill.
pub(super) fn unlace<'a, 'f>(
    lacing: Lacing,
    mut rest: &'a [u8],
    frames: &'f mut [&'a [u8]; 256],
) -> Option<&'f [&'a [u8]]> {
    // The last frame's size is not written.
    let last = if lacing == Lacing::None { 0 } else { usize::from(*rest.split_off_first()?) };
    let mut sizes = [0; 255];
    for number in 0..last {
        sizes[number] = match lacing {
            Lacing::Xiph => {
                let full = rest.iter().position(|&byte| byte < 255)?;
                255 * full + usize::from(rest.split_off(..=full)?[full])
            }
            Lacing::Differences if number == 0 => take_vint(&mut rest)?.0 as usize,
            Lacing::Differences => {
                let (biased, len) = take_vint(&mut rest)?;
                let difference = biased as isize - ((1 << (7 * len - 1)) - 1);
                usize::checked_add_signed(sizes[number - 1], difference)?
            }
            _ => rest.len() / (last + 1),
        };
    }
    for (frame, &size) in frames.iter_mut().zip(&sizes[..last]) {
        *frame = rest.split_off(..size)?;
    }
    frames[last] = rest;
    Some(&frames[..=last])
}
