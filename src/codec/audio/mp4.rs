//! M4A and MP4: the first audio track, in AAC-LC of one or two channels or in ALAC.

use std::io::Cursor;

use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_AAC, CODEC_ID_AC3, CODEC_ID_ALAC, CODEC_ID_EAC3, CODEC_ID_FLAC, CODEC_ID_MP3,
    CODEC_ID_OPUS,
};
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::default::formats::IsoMp4Reader;

use super::codecs::packets::{Codec, LIBRARY_HEAP, PacketStream, PacketTable};
use super::codecs::symphonia::{describe_failure, read_setup};
use super::{big_endian, damaged, unsupported, without_audio};
use crate::codec::iso_boxes::{children, find};
use crate::sys::Scratch;
use crate::types::Result;

pub(super) const NAME: &str = "M4A";
pub(super) const AAC_PACKET: u32 = 1024;
/// The most that symphonia takes in a packet of ALAC.
pub(super) const LONGEST_PACKET: u64 = 1 << 16;

pub(super) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<PacketStream<'a>> {
    let movie = find(file, b"moov").ok_or_else(|| damaged(NAME, "it has no whole index"))?;
    check_fragments(file)?;
    let _heap = scratch.reserve(LIBRARY_HEAP + 8 * movie.len())?;
    let failed = |why| damaged(NAME, describe_failure(why));
    let stream = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
    let mut reader = IsoMp4Reader::try_new(stream, Default::default()).map_err(failed)?;
    let other_codec = || unsupported("an MP4 whose audio is neither AAC nor ALAC");
    let track = reader.first_track(TrackType::Audio).ok_or_else(|| without_audio("an MP4"))?;
    let params =
        track.codec_params.as_ref().and_then(|params| params.audio()).ok_or_else(other_codec)?;
    let (id, codec) = (track.id, params.codec);
    match codec {
        CODEC_ID_AAC | CODEC_ID_ALAC => {}
        CODEC_ID_OPUS => return Err(unsupported("Opus inside MP4")),
        CODEC_ID_FLAC => return Err(unsupported("FLAC inside MP4")),
        CODEC_ID_MP3 => return Err(unsupported("MP3 inside MP4")),
        CODEC_ID_AC3 | CODEC_ID_EAC3 => return Err(unsupported("AC-3 inside MP4")),
        _ => return Err(other_codec()),
    }
    let setup = scratch.copy(params.extra_data.as_deref().unwrap_or_default())?;
    // The codec's own header is trusted over the container's.
    let (rate, channels) = read_setup(NAME, codec, setup)?;
    let ticks = track.time_base.map_or(rate, |base| base.denom.get()).max(1);
    let samples = |time: u64| time.saturating_mul(rate.into()) / u64::from(ticks);

    let (mut table, mut unread) = (PacketTable::new(scratch), file.len());
    while let Some(packet) = reader.next_packet().map_err(failed)? {
        let rest = unread.checked_sub(packet.data.len().max(1));
        unread = rest.ok_or_else(|| damaged(NAME, "its index claims more than it holds"))?;
        if packet.track_id == id {
            let len =
                if codec == CODEC_ID_AAC { AAC_PACKET.into() } else { samples(packet.dur.get()) };
            if len > LONGEST_PACKET {
                return Err(damaged(NAME, format!("it claims {len} samples in one packet")));
            }
            table.push(scratch.copy(&packet.data)?, len as u32)?;
        }
    }
    if table.len() == 0 {
        return Err(damaged(NAME, "it has no audio"));
    }
    let delay = edit_start(movie, id).map(samples).filter(|&delay| delay > 0);
    let delay =
        delay.or_else(|| itunes_delay(movie)).unwrap_or(0).min(table.samples() as u64) as i64;
    let span = delay..table.samples();
    Ok(PacketStream::new(NAME, Codec::Symphonia(codec, setup), table, (rate, channels), span))
}

/// symphonia would take a file that is cut inside a fragment for a shorter one.
fn check_fragments(file: &[u8]) -> Result<()> {
    let Some((name, content)) = children(file).last() else { return Ok(()) };
    let rest = &file[content.as_ptr_range().end.addr() - file.as_ptr().addr()..];
    if name == *b"moof" || matches!(rest.get(4..8), Some(b"moof" | b"mdat")) {
        return Err(damaged(NAME, "its data ends too early"));
    }
    Ok(())
}

/// Where a track's edit list starts it, in the track's time scale. symphonia does not report it.
fn edit_start(movie: &[u8], id: u32) -> Option<u64> {
    // Times take 8 bytes in version 1 of a box, and 4 before.
    let width = |content: &[u8]| if content.first() == Some(&1) { 8 } else { 4 };
    let (_, track) = children(movie).find(|(name, track)| {
        let id_in = |header| big_endian(header, 4 + 2 * width(header), 4);
        name == b"trak" && find(track, b"tkhd").and_then(id_in) == Some(id.into())
    })?;
    let list = find(find(track, b"edts")?, b"elst")?;
    let width = width(list);
    // An edit with a negative start time is a pause, and is skipped.
    let edit = list.get(8..)?.chunks_exact(2 * width + 4).find(|edit| edit[width] < 0x80)?;
    big_endian(edit, width, width)
}

/// The delay as Apple's encoders state it: the second hexadecimal number in a tag.
fn itunes_delay(movie: &[u8]) -> Option<u64> {
    let name = b"iTunSMPB";
    let tag = find(&movie[memchr::memmem::find(movie, name)? + name.len()..], b"data")?;
    let number = std::str::from_utf8(tag.get(8..)?).ok()?.split_whitespace().nth(1)?;
    u64::from_str_radix(number, 16).ok()
}
