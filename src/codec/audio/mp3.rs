//! The frames of MPEG audio: MP3, and Layers I and II. They are walked here, since symphonia's
//! reader passes over damage in silence and guesses the length of a file that states none.

use symphonia::core::codecs::audio::well_known::{CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3};

use super::codecs::packets::{Codec, PacketStream, PacketTable};
use super::{big_endian, damaged, tags, unsupported};
use crate::sys::Scratch;
use crate::types::Result;

/// How much junk may come before the first frame, after any zeros.
const MAX_JUNK: usize = 64 << 10;
/// The samples by which any decoder's output lags.
const DECODER_DELAY: i64 = 529;

#[derive(Clone, Copy)]
struct Header {
    layer: usize,
    rate: u32,
    channels: usize,
    samples: u32,
    size: usize,
    kilobits: u32,
}

impl Header {
    /// The header of a frame that states its bit rate.
    fn parse(bytes: &[u8]) -> Option<Self> {
        /// For each layer of MPEG-1, then for Layer I and the others at lower rates.
        const KILOBITS: [[u32; 14]; 5] = [
            [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448],
            [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
            [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
            [32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256],
            [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        ];
        let [0xff, kind @ 0xe0..=0xff, rates, mode, ..] = *bytes else { return None };
        let divisor = [Some(4), None, Some(2), Some(1)][usize::from(kind >> 3 & 3)]?;
        let layer = [None, Some(3), Some(2), Some(1)][usize::from(kind >> 1 & 3)]?;
        let rate = [44100, 48000, 32000].get(usize::from(rates >> 2 & 3))? / divisor;
        let table = KILOBITS[if divisor == 1 { layer - 1 } else { (layer + 2).min(4) }];
        let kilobits = *table.get(usize::from(rates >> 4).checked_sub(1)?)?;
        let (samples, slot) = match layer {
            1 => (384, 4),
            3 if divisor > 1 => (576, 1),
            _ => (1152, 1),
        };
        let slots = samples * kilobits * 125 / rate / slot + u32::from(rates >> 1 & 1);
        let channels = if mode >> 6 == 3 { 1 } else { 2 };
        Some(Self { layer, rate, channels, samples, size: (slots * slot) as usize, kilobits })
    }

    fn has_same_format(&self, other: &Self) -> bool {
        (self.layer, self.rate, self.channels) == (other.layer, other.rate, other.channels)
    }

    /// The bytes of side information in a Layer III frame.
    fn side_info(&self) -> usize {
        [[9, 17], [17, 32]][usize::from(self.samples == 1152)][self.channels - 1]
    }

    /// MPEG-1 rules out some bit rates for Layer II, and symphonia does so at any sample rate.
    fn is_forbidden(&self) -> bool {
        matches!(
            (self.layer, self.channels, self.kilobits),
            (2, 1, 224..) | (2, 2, 32 | 48 | 56 | 80)
        )
    }

    fn name(&self) -> &'static str {
        ["MP1", "MP2", "MP3"][self.layer - 1]
    }
}

/// Whether `count` frames of one kind begin here, or all of the rest is such frames.
fn begins_run(mut bytes: &[u8], count: usize) -> bool {
    let Some(first) = Header::parse(bytes) else { return false };
    // Quiet 16-bit samples often look like the headers of the lower layers.
    let count = if first.layer == 3 { count } else { 4 * count };
    (1..count).all(|_| {
        let size = Header::parse(bytes).map_or(0, |header| header.size);
        let Some(rest) = bytes.get(size..) else { return false };
        bytes = rest;
        rest.is_empty() || Header::parse(rest).is_some_and(|next| next.has_same_format(&first))
    })
}

/// The file from its first frame on, if it is MPEG audio.
pub(super) fn find(file: &[u8]) -> Option<&[u8]> {
    let file = tags::strip_trailing(file);
    let file = &file[file.iter().position(|&byte| byte != 0)?..];
    let starts = memchr::memchr_iter(0xff, &file[..file.len().min(MAX_JUNK)]);
    // One frame that happens to end the file proves nothing, unless it is all of it.
    let is_alone = |rest: &[u8]| Header::parse(rest).is_some_and(|only| only.size == rest.len());
    let mut candidates = starts.map(|at| &file[at..]);
    let run = candidates
        .find(|rest| begins_run(rest, 3) && (rest.len() == file.len() || !is_alone(rest)));
    // A Xing header marks the start even if damage follows it, which must not pass for junk.
    let first = Header::parse(file).filter(|first| first.layer == 3);
    let has_xing = first.is_some_and(|first| XingHeader::parse(file, &first).is_some());
    if has_xing { Some(file) } else { run.or(first.map(|_| file)) }
}

/// What an encoder says in a first frame that holds no audio, tagged `Xing` or `Info`.
struct XingHeader {
    frames: Option<u64>,
    /// The samples that were added before and after the recording.
    added: (i64, i64),
}

impl XingHeader {
    fn parse(bytes: &[u8], header: &Header) -> Option<Self> {
        let tag = bytes.get(4 + header.side_info()..header.size).filter(|_| header.layer == 3)?;
        if !tag.starts_with(b"Xing") && !tag.starts_with(b"Info") {
            return None;
        }
        let flags = big_endian(tag, 4, 4)?;
        let sizes = [4, 4, 100, 4].into_iter().enumerate();
        let lame = 8 + sizes.map(|(bit, size)| size * (flags >> bit & 1) as usize).sum::<usize>();
        let added = big_endian(tag, lame + 21, 3).filter(|_| tag[lame] != 0).unwrap_or(0) as i64;
        let frames = big_endian(tag, 8, 4).filter(|&frames| flags & 1 == 1 && frames > 0);
        Some(Self { frames, added: (added >> 12, added & 0xfff) })
    }
}

/// The number of frames in Fraunhofer's VBRI header, whose own frame is decoded as silence.
fn vbri_frames(bytes: &[u8]) -> Option<u64> {
    big_endian(bytes.get(36..)?.strip_prefix(b"VBRI")?, 10, 4)
}

/// A Layer III frame's data may begin in earlier frames, which a captured stream can lack. Such a
/// frame is silenced, as libsndfile does. `reservoir` counts the earlier frames' data bytes.
fn silenced_if_incomplete<'a>(
    frame: &'a [u8],
    header: &Header,
    reservoir: &mut usize,
    scratch: &'a Scratch,
) -> Result<&'a [u8]> {
    let start = if frame[1] & 1 == 0 { 6 } else { 4 };
    let Some(side) = frame.get(start..start + header.side_info()) else { return Ok(frame) };
    // The distance back is the first 9 bits in MPEG-1, and 8 otherwise.
    let (distance_bits, ninth_bit) = if header.samples == 1152 { (9, 0x80) } else { (8, 0) };
    let distance = usize::from(u16::from_be_bytes([side[0], side[1]]) >> (16 - distance_bits));
    let is_complete = distance <= *reservoir;
    *reservoir += frame.len() - start - side.len();
    if is_complete {
        return Ok(frame);
    }
    let silent = scratch.copy(frame)?;
    silent[start + 1] &= ninth_bit;
    silent[start + 2..start + side.len()].fill(0);
    Ok(silent)
}

/// Lists the frames that [`find`] found.
pub(super) fn open<'a>(mut rest: &'a [u8], scratch: &'a Scratch) -> Result<PacketStream<'a>> {
    let first = Header::parse(rest).expect("a frame was found");
    let (name, xing) = (first.name(), XingHeader::parse(rest, &first));
    let claimed = xing.as_ref().map_or_else(|| vbri_frames(rest), |xing| xing.frames);
    rest = &rest[xing.as_ref().map_or(0, |_| first.size)..];
    let (mut table, mut kind, mut reservoir) = (PacketTable::new(scratch), None::<Header>, 0);
    let (mut gap, mut is_cut_short) = (None, false);
    loop {
        // Files are often joined with their tags left in.
        while let Some(size) = tags::leading_size(rest) {
            rest = &rest[size..];
        }
        let fits = |header: &Header| kind.is_none_or(|kind| kind.has_same_format(header));
        let Some(header) = Header::parse(rest).filter(fits) else {
            let mut starts = memchr::memchr_iter(0xff, rest);
            match starts.find(|&at| begins_run(&rest[at..], 4)) {
                None => break,
                Some(0) => {
                    return Err(unsupported(format!("an {name} whose rate or channels change")));
                }
                Some(next) => rest = &rest[next..],
            }
            gap.get_or_insert(table.len());
            continue;
        };
        let Some(mut frame) = rest.split_off(..header.size) else {
            is_cut_short = true;
            break;
        };
        if header.is_forbidden() {
            let (kilobits, channels) = (header.kilobits, ["mono", "stereo"][header.channels - 1]);
            let kind = format!("{channels} MP2 at the non-standard {kilobits} kbit/s");
            return Err(unsupported(kind));
        }
        if header.layer == 3 && reservoir < 512 {
            frame = silenced_if_incomplete(frame, &header, &mut reservoir, scratch)?;
        }
        kind = Some(header);
        table.push(frame, header.samples)?;
    }

    // Only a stated number of frames can tell junk from lost frames, or a cut file from a stream
    // that was stopped.
    let held = table.len() as u64;
    if let Some(before) = gap.filter(|_| claimed != Some(held)) {
        return Err(damaged(name, format!("it has a gap after {before} frames")));
    }
    // Some encoders count the Xing header's own frame.
    if let Some(claimed) = claimed.filter(|&claimed| claimed > held + u64::from(!is_cut_short)) {
        return Err(damaged(name, format!("it claims {claimed} frames, but holds {held}")));
    }
    // One or two headers before other bytes may be a coincidence.
    let kind = kind.filter(|_| held >= 3 || claimed.is_some() || rest.is_empty());
    let Header { layer, rate, channels, .. } =
        kind.ok_or_else(|| damaged(name, format!("it breaks off after {held} frames")))?;
    let (delay, padding) = match xing {
        Some(XingHeader { frames: Some(_), added: (before, after) }) => {
            (before + DECODER_DELAY, (after - DECODER_DELAY).max(0))
        }
        _ => (0, 0),
    };
    let codec = Codec::Symphonia([CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3][layer - 1], &[]);
    let span = delay..table.samples() - padding;
    Ok(PacketStream::new(name, codec, table, (rate, channels), span))
}
