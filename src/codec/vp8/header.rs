//! What a frame says before its first macroblock (sections 9 and 19.2).

use super::Error;
use super::bits::Bits;
use super::filter::Strength;
use super::tables::{AC_STEPS, DC_STEPS, KEEP_PROBABILITIES, TOKEN_PROBABILITIES};

const START_CODE: [u8; 3] = [0x9D, 0x01, 0x2A];

pub struct Header<'a> {
    pub width: usize,
    pub height: usize,
    /// The first partition, where the macroblocks' modes begin.
    pub bits: Bits<'a>,
    /// Those of the tokens, which take the rows in turn.
    pub partitions: [Bits<'a>; 8],
    pub partition_count: usize,
    pub segments: [Segment; 4],
    pub has_simple_filter: bool,
    /// `None` if all macroblocks are in the first segment.
    pub segment_probabilities: Option<[u8; 3]>,
    /// `None` if all macroblocks have tokens.
    pub skip_probability: Option<u8>,
    pub token_probabilities: [u8; 4 * 8 * 3 * 11],
}

/// What the macroblocks of one segment share.
pub struct Segment {
    /// The quantiser's steps for DC and AC: in luma, in the block of luma's DCs, and in chroma.
    pub luma: [i16; 2],
    pub luma_dc: [i16; 2],
    pub chroma: [i16; 2],
    /// For a macroblock that is predicted whole, and for one that is split.
    pub strengths: [Strength; 2],
}

/// How the segments depart from the frame.
struct Segmentation {
    is_absolute: bool,
    quantisers: [i32; 4],
    filter_levels: [i32; 4],
    probabilities: Option<[u8; 3]>,
}

impl Segmentation {
    fn read(bits: &mut Bits<'_>) -> Self {
        let is_enabled = bits.flag();
        // As in libwebp, segments that state no values have absolute ones of zero.
        let mut all = Self {
            is_absolute: is_enabled,
            quantisers: [0; 4],
            filter_levels: [0; 4],
            probabilities: None,
        };
        if is_enabled {
            let has_map = bits.flag();
            if bits.flag() {
                all.is_absolute = bits.flag();
                all.quantisers = [7; 4].map(|width| bits.optional_signed(width));
                all.filter_levels = [6; 4].map(|width| bits.optional_signed(width));
            }
            let probability = |()| if bits.flag() { bits.unsigned(8) } else { 255 };
            all.probabilities = has_map.then(|| [(); 3].map(probability));
        }
        all
    }

    fn apply(&self, own: i32, frames: u8) -> i32 {
        if self.is_absolute { own } else { own + i32::from(frames) }
    }
}

impl<'a> Header<'a> {
    pub fn parse(frame: &'a [u8]) -> Result<Self, Error> {
        let (head, rest) = frame.split_first_chunk::<10>().ok_or(Error::EndsEarly)?;
        let tag = u32::from_le_bytes([head[0], head[1], head[2], 0]) as usize;
        let side = |at: usize| usize::from(u16::from_le_bytes([head[at], head[at + 1]]) & 0x3FFF);
        let (width, height) = (side(6), side(8));
        // A key frame, of one of the four versions, that is to be shown.
        if tag & 0b11001 != 0b10000 || head[3..6] != START_CODE || width * height == 0 {
            return Err(Error::Malformed);
        }
        let (first, rest) = rest.split_at_checked(tag >> 5).ok_or(Error::EndsEarly)?;
        let mut bits = Bits::new(first);
        // The colour space, and whether samples need clamping.
        bits.unsigned(2);
        let segmentation = Segmentation::read(&mut bits);

        let (has_simple_filter, level, sharpness) =
            (bits.flag(), bits.unsigned(6), bits.unsigned(3));
        let has_deltas = bits.flag() && bits.flag();
        // Of the four for reference frames and the four for modes, a key frame uses the first.
        let deltas = [6; 8].map(|width| if has_deltas { bits.optional_signed(width) } else { 0 });

        let partition_count = 1 << bits.unsigned(2);
        let partitions = partitions(rest, partition_count).ok_or(Error::EndsEarly)?;

        let quantiser = bits.unsigned(7);
        let [luma_dc, dc_dc, dc_ac, chroma_dc, chroma_ac] =
            [4; 5].map(|width| bits.optional_signed(width));
        let segments = std::array::from_fn(|i| {
            let index = segmentation.apply(segmentation.quantisers[i], quantiser);
            let step =
                |steps: &[i16; 128], delta: i32| steps[(index + delta).clamp(0, 127) as usize];
            let own_level = segmentation.apply(segmentation.filter_levels[i], level) + deltas[0];
            let strength = |delta: i32| match level {
                0 => Strength::NONE,
                _ => Strength::new(own_level + delta, sharpness, has_simple_filter),
            };
            let larger = (i32::from(step(&AC_STEPS, dc_ac)) * 155 / 100) as i16;
            Segment {
                luma: [step(&DC_STEPS, luma_dc), step(&AC_STEPS, 0)],
                luma_dc: [2 * step(&DC_STEPS, dc_dc), larger.max(8)],
                chroma: [step(&DC_STEPS, chroma_dc).min(132), step(&AC_STEPS, chroma_ac)],
                strengths: [strength(0), strength(deltas[4])],
            }
        });

        // Whether later frames keep the probabilities.
        bits.flag();
        let token_probabilities = std::array::from_fn(|i| match bits.read(KEEP_PROBABILITIES[i]) {
            true => bits.unsigned(8),
            false => TOKEN_PROBABILITIES[i],
        });
        let skip_probability = bits.flag().then(|| bits.unsigned(8));
        Ok(Self {
            width,
            height,
            bits,
            partitions,
            partition_count,
            segments,
            has_simple_filter,
            segment_probabilities: segmentation.probabilities,
            skip_probability,
            token_probabilities,
        })
    }
}

/// The lengths of all but the last come first.
fn partitions(data: &[u8], count: usize) -> Option<[Bits<'_>; 8]> {
    let (lengths, mut rest) = data.split_at_checked(3 * (count - 1))?;
    let mut partitions = [Bits::new(&[]); 8];
    for (partition, &[low, middle, high]) in partitions.iter_mut().zip(lengths.as_chunks().0) {
        *partition =
            Bits::new(rest.split_off(..u32::from_le_bytes([low, middle, high, 0]) as usize)?);
    }
    partitions[count - 1] = Bits::new(rest);
    (!rest.is_empty()).then_some(partitions)
}
