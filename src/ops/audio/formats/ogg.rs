//! Vorbis in Ogg: one stream of one or two channels. symphonia decodes more of them wrongly.

use symphonia::core::checksum::Crc32;
use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::Monitor;
use symphonia::default::formats::OggReader;

use super::packets::{LIBRARY_HEAP, Packets, Table, failed, stream};
use super::{Extent, damaged, little_endian, refused};
use crate::sys::Scratch;
use crate::types::Result;

pub(super) const NAME: &str = "Ogg file";
const PAGE_HEADER: usize = 27;
/// Vorbis's longest block, by which a stated length may pass the packets'.
const SLACK: i64 = 8192;

pub(super) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<Packets<'a>> {
    let (file, header_bytes) = sound_pages(file)?;
    // Comments, with any cover art in them, are copied several times.
    let _heap = scratch.reserve(LIBRARY_HEAP + 8 * header_bytes)?;
    let failed = |why| failed(NAME, why);
    let mut reader = OggReader::try_new(stream(file), Default::default()).map_err(failed)?;
    let described = reader.tracks().first().and_then(|track| {
        let given = track.codec_params.as_ref()?.audio()?;
        let format = (given.sample_rate?, given.channels.as_ref()?.count());
        Some((format, given.extra_data.as_deref()?, track.num_frames))
    });
    let ((rate, channels), setup, end) =
        described.ok_or_else(|| damaged(NAME, "its Vorbis headers are invalid"))?;
    let setup = scratch.copy(setup)?;

    let (mut table, mut start) = (Table::default(), None);
    while let Some(packet) = reader.next_packet().map_err(failed)? {
        // The first packet only begins the overlap. The second starts where the first page says.
        let samples = if start.is_none() { 0 } else { packet.block_dur().get() as u32 };
        start.get_or_insert(packet.pts.get().saturating_add(packet.block_dur().get() as i64));
        table.push(scratch.copy(&packet.data)?, samples, scratch)?;
    }
    let start = start.unwrap_or(0);
    let delay = start.saturating_neg().clamp(0, table.samples());
    let held = table.samples() - delay;
    let claimed = end.map_or(held, |end| (end as i64).saturating_sub(start.max(0)));
    if claimed > held + SLACK || claimed < 0 {
        return Err(damaged(NAME, format!("it claims {claimed} samples, but holds {held}")));
    }
    let extent = Extent { rate, channels, length: claimed.min(held) as usize };
    Ok(Packets {
        format: NAME,
        codec: CODEC_ID_VORBIS,
        setup,
        table: table.finish(),
        delay,
        extent,
    })
}

/// The stream's pages and the size of those before its audio. symphonia would pass over a damaged
/// or missing page in silence.
fn sound_pages(file: &[u8]) -> Result<(&[u8], usize)> {
    let (mut at, mut header_bytes, mut next) = (0, 0, None);
    loop {
        let broken = |why| damaged(NAME, format!("its page at byte {at} {why}"));
        let (page, body) = page(&file[at..]).ok_or_else(|| broken("is incomplete or absent"))?;
        let mut crc = Crc32::new(0);
        [&page[..22], &[0; 4], &page[26..]].iter().for_each(|part| crc.process_buf_bytes(part));
        if little_endian(page, 22, 4) != Some(crc.crc().into()) {
            return Err(broken("fails its checksum"));
        }
        if page[5] & 2 != 0 {
            check_codec(body, at == 0)?;
        }
        let number = little_endian(page, 18, 4);
        if next.is_some_and(|next| number != Some(next)) {
            return Err(broken("is out of order"));
        }
        (at, next) = (at + page.len(), number.map(|number| number + 1));
        if little_endian(page, 6, 8) == Some(0) {
            header_bytes = at;
        }
        if page[5] & 4 != 0 {
            if file[at..].starts_with(b"OggS")
                && file.get(at + 5).is_some_and(|flags| flags & 2 != 0)
            {
                return Err(refused("a chain of Ogg streams"));
            }
            return Ok((&file[..at], header_bytes));
        }
    }
}

/// The page at the start of `bytes`, and its body.
fn page(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let body = PAGE_HEADER + usize::from(*bytes.get(PAGE_HEADER - 1)?);
    let size: usize = bytes.get(PAGE_HEADER..body)?.iter().map(|&size| usize::from(size)).sum();
    let page = bytes.get(..body + size).filter(|page| page.starts_with(b"OggS"))?;
    Some((page, &page[body..]))
}

fn check_codec(header: &[u8], first: bool) -> Result<()> {
    Err(refused(match header {
        _ if !first => "an Ogg file of several streams",
        [1, b'v', b'o', b'r', b'b', b'i', b's', _, _, _, _, 3..=255, ..] => {
            "Vorbis of over two channels"
        }
        _ if header.starts_with(b"\x01vorbis") => return Ok(()),
        _ if header.starts_with(b"OpusHead") => "Opus audio",
        _ if header.starts_with(b"Speex") => "Speex audio",
        _ if header.starts_with(b"\x7fFLAC") => "FLAC inside Ogg",
        _ => "an Ogg file that does not begin with Vorbis",
    }))
}
