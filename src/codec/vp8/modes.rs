//! How each macroblock is predicted (section 11).

use super::bits::Bits;
use super::header::Header;
use super::tables::MODE_PROBABILITIES;

/// The directions are those in which samples are carried on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Mean,
    TrueMotion,
    Down,
    Right,
    DownRight,
    SteepRight,
    DownLeft,
    SteepLeft,
    FlatDown,
    FlatUp,
}

/// The modes of the four blocks along one side of a macroblock.
pub type EdgeModes = [Mode; 4];

pub struct Modes {
    pub segment: usize,
    pub has_tokens: bool,
    /// Whether each block of luma has a mode of its own. If not, all of `luma` are the same.
    pub is_split: bool,
    pub luma: [EdgeModes; 4],
    pub chroma: Mode,
}

impl Modes {
    /// Reads the next macroblock's, and leaves its own in `above` and `left`.
    #[inline(always)]
    pub fn read(header: &mut Header<'_>, above: &mut EdgeModes, left: &mut EdgeModes) -> Self {
        let mut bits = header.bits;
        let segment = match header.segment_probabilities {
            Some([first, _, high]) if bits.read(first) => 2 + usize::from(bits.read(high)),
            Some([_, low, _]) => usize::from(bits.read(low)),
            None => 0,
        };
        let has_tokens = !matches!(header.skip_probability, Some(skip) if bits.read(skip));
        let (is_split, mut luma) = (!bits.read(145), [[Mode::Mean; 4]; 4]);
        if is_split {
            for (row, left) in luma.iter_mut().zip(left) {
                for (mode, above) in row.iter_mut().zip(&mut *above) {
                    *mode = block_mode(&mut bits, *above, *left);
                    (*above, *left) = (*mode, *mode);
                }
            }
        } else {
            let mode = match bits.read(156) {
                false => [Mode::Mean, Mode::Down][usize::from(bits.read(163))],
                true => [Mode::Right, Mode::TrueMotion][usize::from(bits.read(128))],
            };
            (luma, *above, *left) = ([[mode; 4]; 4], [mode; 4], [mode; 4]);
        }
        let chroma = match () {
            () if !bits.read(142) => Mode::Mean,
            () if !bits.read(114) => Mode::Down,
            () => [Mode::Right, Mode::TrueMotion][usize::from(bits.read(183))],
        };
        header.bits = bits;
        Self { segment, has_tokens, is_split, luma, chroma }
    }
}

#[inline(always)]
fn block_mode(bits: &mut Bits<'_>, above: Mode, left: Mode) -> Mode {
    let tree = &MODE_PROBABILITIES.as_chunks::<9>().0[10 * above as usize + left as usize];
    if !bits.read(tree[0]) {
        Mode::Mean
    } else if !bits.read(tree[1]) {
        Mode::TrueMotion
    } else if !bits.read(tree[2]) {
        Mode::Down
    } else if !bits.read(tree[3]) {
        match bits.read(tree[4]) {
            false => Mode::Right,
            true => [Mode::DownRight, Mode::SteepRight][bits.choose(tree[5], [0, 1]) as usize],
        }
    } else if !bits.read(tree[6]) {
        Mode::DownLeft
    } else if !bits.read(tree[7]) {
        Mode::SteepLeft
    } else {
        [Mode::FlatDown, Mode::FlatUp][bits.choose(tree[8], [0, 1]) as usize]
    }
}
