//! MP3's frames. They are walked here, since symphonia's reader passes over damage in silence and
//! guesses the length of a file that states none.

use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;

use super::packets::{Packets, Table};
use super::{Extent, big_endian, damaged, refused, tags};
use crate::sys::Scratch;
use crate::types::Result;

const NAME: &str = "MP3";
/// How much junk may come before the first frame, after any zeros.
const JUNK: usize = 4096;
/// The samples by which any decoder's output lags.
const DECODER_DELAY: i64 = 529;

#[derive(Clone, Copy)]
struct Header {
    layer: u8,
    rate: u32,
    channels: usize,
    samples: u32,
    size: usize,
}

impl Header {
    /// The header of a Layer II or III frame that states its bit rate.
    fn parse(bytes: &[u8]) -> Option<Self> {
        const KILOBITS: [[u32; 14]; 3] = [
            [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
            [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
            [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        ];
        let [0xff, kind @ 0xe0..=0xff, rates, mode, ..] = *bytes else { return None };
        let divisor = [Some(4), None, Some(2), Some(1)][usize::from(kind >> 3 & 3)]?;
        let layer = [None, Some(3), Some(2), None][usize::from(kind >> 1 & 3)]?;
        let rate = [44100, 48000, 32000].get(usize::from(rates >> 2 & 3))? / divisor;
        let table = KILOBITS[if divisor == 1 { usize::from(layer) - 2 } else { 2 }];
        let kilobits = table.get(usize::from(rates >> 4).checked_sub(1)?)?;
        let samples = if divisor > 1 && layer == 3 { 576 } else { 1152 };
        let size = (samples * kilobits * 125 / rate) as usize + usize::from(rates >> 1 & 1);
        Some(Self { layer, rate, channels: if mode >> 6 == 3 { 1 } else { 2 }, samples, size })
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.layer, self.rate, self.channels) == (other.layer, other.rate, other.channels)
    }
}

/// Whether `count` frames of one kind begin here, or all of the rest is such frames.
fn begins_run(mut bytes: &[u8], count: usize) -> bool {
    let Some(first) = Header::parse(bytes) else { return false };
    (1..count).all(|_| {
        let size = Header::parse(bytes).map_or(0, |header| header.size);
        let Some(rest) = bytes.get(size..) else { return false };
        bytes = rest;
        rest.is_empty() || Header::parse(rest).is_some_and(|next| next.is_like(&first))
    })
}

/// The file from its first frame on, if it is MPEG audio.
pub(super) fn find(file: &[u8]) -> Option<&[u8]> {
    let file = tags::before_trailers(file);
    let file = &file[file.iter().position(|&byte| byte != 0)?..];
    let starts = memchr::memchr_iter(0xff, &file[..file.len().min(JUNK)]);
    let run = starts.map(|at| &file[at..]).find(|rest| begins_run(rest, 3));
    run.or(Header::parse(file).map(|_| file))
}

/// What an encoder says in a first frame that holds no audio.
struct Summary {
    frames: Option<u64>,
    /// The samples that were added before and after the recording.
    added: (i64, i64),
}

impl Summary {
    fn parse(frame: &[u8], header: &Header) -> Option<Self> {
        let side_info =
            [[9, 17], [17, 32]][usize::from(header.samples == 1152)][header.channels - 1];
        let tag = frame.get(4 + side_info..)?;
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

/// Lists the frames that [`find`] found.
pub(super) fn open<'a>(mut rest: &'a [u8], scratch: &'a Scratch) -> Result<Packets<'a>> {
    let first = Header::parse(rest).expect("a frame was found");
    if first.layer != 3 {
        return Err(refused("MPEG Layer II (MP2) audio"));
    }
    let summary = rest.get(..first.size).and_then(|frame| Summary::parse(frame, &first));
    rest = &rest[summary.as_ref().map_or(0, |_| first.size)..];
    let (mut table, mut kind) = (Table::default(), None);
    loop {
        let broken = |why| damaged(NAME, format!("{why} after {} frames", table.len()));
        // Files are often joined with their tags left in.
        if rest.starts_with(b"TAG") {
            rest = rest.get(128..).unwrap_or_default();
        }
        rest = tags::after_id3(rest)?;
        let Some(header) = Header::parse(rest) else {
            if memchr::memchr_iter(0xff, rest).any(|at| begins_run(&rest[at..], 4)) {
                return Err(broken("it has a gap"));
            }
            break;
        };
        if !kind.get_or_insert(header).is_like(&header) {
            return Err(broken("its rate or its channels change"));
        }
        let frame = rest.split_off(..header.size).ok_or_else(|| broken("it breaks off"))?;
        table.push(frame, header.samples, scratch)?;
    }

    let held = table.len() as u64;
    let (delay, padding) = match summary {
        // Some encoders count the summary's own frame.
        Some(Summary { frames: Some(claimed), .. }) if claimed > held + 1 => {
            return Err(damaged(NAME, format!("it claims {claimed} frames, but holds {held}")));
        }
        Some(Summary { frames: Some(_), added: (before, after) }) => {
            (before + DECODER_DELAY, (after - DECODER_DELAY).max(0))
        }
        _ => (0, 0),
    };
    let Header { rate, channels, .. } = kind.ok_or_else(|| damaged(NAME, "it has no audio"))?;
    let extent =
        Extent { rate, channels, length: (table.samples() - delay - padding).max(0) as usize };
    Ok(Packets {
        format: NAME,
        codec: CODEC_ID_MP3,
        setup: &[],
        table: table.finish(),
        delay,
        extent,
    })
}
