//! IMA and Microsoft ADPCM. Each function decodes one channel of a block, unless that is invalid.
//!
//! symphonia's decoders round differently from libsndfile's, and the errors add up along a block.

/// The bytes of one channel in a block of Apple's.
pub(super) const APPLE_BLOCK: usize = 34;

const IMA_STEPS: [i32; 89] = [
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66,
    73, 80, 88, 97, 107, 118, 130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449,
    494, 544, 598, 658, 724, 796, 876, 963, 1060, 1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272,
    2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484, 7132, 7845, 8630, 9493,
    10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767,
];

fn saturate(value: i32) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

/// Decodes the codes in `bytes`, low half first, from a sample and an index into the steps.
fn ima_run<'b>(mut last: i16, index: u8, bytes: impl Iterator<Item = &'b u8>, out: &mut [i16]) {
    let mut index = usize::from(index).min(88);
    for (sample, code) in out.iter_mut().zip(bytes.flat_map(|byte| [byte & 15, byte >> 4])) {
        let (step, bit) = (IMA_STEPS[index], |number: u8| i32::from(code >> number & 1));
        let size = (step >> 3) + bit(0) * (step >> 2) + bit(1) * (step >> 1) + bit(2) * step;
        last = saturate(i32::from(last) + size * (1 - 2 * bit(3)));
        let change = [-1, -1, -1, -1, 2, 4, 6, 8][usize::from(code & 7)];
        index = index.saturating_add_signed(change).min(88);
        *sample = last;
    }
}

/// The channels take turns with words of four bytes, of which the first is a header.
pub(super) fn ima(block: &[u8], channel: usize, channels: usize, out: &mut [i16]) -> Option<()> {
    let mut words = block.chunks(4).skip(channel).step_by(channels);
    let [low, high, index, _] = *words.next()? else { return None };
    let (first, rest) = out.split_first_mut()?;
    *first = i16::from_le_bytes([low, high]);
    ima_run(*first, index, words.flatten(), rest);
    Some(())
}

pub(super) fn apple_ima(block: &[u8], channel: usize, out: &mut [i16]) -> Option<()> {
    let [high, low, codes @ ..] = block.as_chunks::<APPLE_BLOCK>().0.get(channel)?;
    ima_run(i16::from_be_bytes([*high, low & 0x80]), low & 0x7f, codes.iter(), out);
    Some(())
}

/// The header has each channel's predictor, then each one's step, second sample and first sample.
pub(super) fn microsoft(
    block: &[u8],
    channel: usize,
    channels: usize,
    out: &mut [i16],
) -> Option<()> {
    const WEIGHTS: [(i32, i32); 7] =
        [(256, 0), (512, -256), (0, 0), (192, 64), (240, 0), (460, -208), (392, -232)];
    /// How a code's size scales the step, in 256ths.
    const GROWTH: [i32; 9] = [230, 230, 230, 230, 307, 409, 512, 614, 768];
    let (header, codes) = block.split_at_checked(7 * channels)?;
    let weights = WEIGHTS.get(usize::from(header[channel]))?;
    let words = header[channels..].as_chunks().0;
    let [mut step, mut last, mut older] =
        [0, 1, 2].map(|field| i16::from_le_bytes(words[field * channels + channel]));
    let (start, rest) = out.split_first_chunk_mut()?;
    *start = [older, last];
    for (sample, at) in rest.iter_mut().zip((channel..).step_by(channels)) {
        let code = i32::from((codes[at / 2] << (4 * (at % 2))) as i8 >> 4);
        let predicted = (i32::from(last) * weights.0 + i32::from(older) * weights.1) >> 8;
        *sample = saturate(predicted + code * i32::from(step));
        (older, last) = (last, *sample);
        step = (((GROWTH[code.unsigned_abs() as usize] * i32::from(step)) >> 8) as i16).max(16);
    }
    Some(())
}
