//! One array copied into the corner of a larger one.

use std::fmt;

use crate::types::DType;

/// An axis whose end is padded, and the bytes of the element that it is padded with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Margin {
    pub axis: usize,
    pub fill: [u8; 8],
    /// The start is padded instead. This is allowed only where there is one margin.
    pub leading: bool,
    /// The batch's longest is rounded up to a multiple of this.
    pub multiple: usize,
}

/// This text is in the keys of `cache()`, so it names `multiple` only where that is used.
impl fmt::Debug for Margin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = f.debug_struct("Margin");
        text.field("axis", &self.axis).field("fill", &self.fill).field("leading", &self.leading);
        if self.multiple > 1 {
            text.field("multiple", &self.multiple);
        }
        text.finish()
    }
}

/// How some axes are padded. Where margins meet, the later one's fill is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Padding {
    pub dtype: DType,
    pub margins: Vec<Margin>,
    /// Shapes are `[C, H, W]`, but elements lie as `[H, W, C]`.
    pub channels_last: bool,
}

impl Padding {
    /// Fills `to`, of shape `want`, with `from`, of shape `have`, and the margins.
    pub fn spread(&self, from: &[u8], have: &[usize], to: &mut [u8], want: &[usize]) {
        let interleaved = |shape: &[usize]| [shape[1], shape[2], shape[0]];
        let stored = self.channels_last.then(|| (interleaved(have), interleaved(want)));
        let (have, want) = stored.as_ref().map_or((have, want), |(have, want)| (have, want));
        copy_corner(from, have, to, want);
        if to.is_empty() {
            return;
        }
        for &Margin { axis, fill, leading, .. } in &self.margins {
            let axis = if self.channels_last { (axis + 2) % 3 } else { axis };
            let step = want[axis + 1..].iter().product::<usize>() * self.dtype.size();
            for line in to.chunks_exact_mut(want[axis] * step) {
                let margin = &mut line[have[axis] * step..];
                match self.dtype.size() {
                    1 => margin.fill(fill[0]),
                    2 => repeat::<2>(margin, fill),
                    4 => repeat::<4>(margin, fill),
                    _ => repeat::<8>(margin, fill),
                }
                if leading {
                    line.rotate_left(have[axis] * step);
                }
            }
        }
    }
}

fn copy_corner(from: &[u8], have: &[usize], to: &mut [u8], want: &[usize]) {
    if from.is_empty() || have[1..] == want[1..] {
        return to[..from.len()].copy_from_slice(from);
    }
    let rows = to.chunks_exact_mut(to.len() / want[0]);
    for (to, from) in rows.zip(from.chunks_exact(from.len() / have[0])) {
        copy_corner(from, &have[1..], to, &want[1..]);
    }
}

fn repeat<const SIZE: usize>(to: &mut [u8], fill: [u8; 8]) {
    to.as_chunks_mut::<SIZE>().0.fill(std::array::from_fn(|byte| fill[byte]));
}
