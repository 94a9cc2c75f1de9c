//! Vorbis, Opus and FLAC in Ogg.
//!
//! A file is a chain of links, nearly always one. Each has one stream of audio, and maybe others,
//! such as video.

mod pages;

use self::pages::{Packet, Page, broken_page};
use super::codecs::packets::{Codec, PacketStream, PacketTable};
use super::codecs::{opus, vorbis};
use super::flac::Flac;
use super::list::{List, concatenated};
use super::{AudioInfo, Recording, Window, damaged, unsupported, without_audio};
use crate::codec::bytes::{Signature, identify};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

const NAME: &str = "Ogg file";
/// How far a stated length may exceed that of the packets: Vorbis's longest block.
const LENGTH_TOLERANCE: i64 = 8192;
const MAX_STREAMS: usize = 64;

/// How the first page of an audio stream begins.
const CODECS: &[Signature] = &[
    (0, b"\x01vorbis", "Vorbis"),
    (0, b"OpusHead", "Opus"),
    (0, b"\x7fFLAC", "FLAC"),
    (0, b"Speex", "Speex audio"),
    (0, b"CELT", "CELT audio"),
    (0, b"PCM ", "PCM inside Ogg"),
    (0, b"fLaC", "FLAC inside Ogg, as FLAC 1.1.0 and earlier wrote it"),
];

pub(super) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<&'a dyn Recording> {
    let pages = pages::pages(file, scratch)?;
    let links = pages.chunk_by(|before, page| before.is_first || !page.is_first);
    // A listener who joins a broadcast gets its headers, and then the pages from that moment on.
    let mut is_broadcast = links.clone().count() > 1 || !pages.iter().any(|page| page.is_last);
    let first_pages = pages.iter().filter(|page| page.is_first);
    let opus_headers = first_pages.filter_map(|page| opus::Header::parse(NAME, page.body).ok());
    let opus_rate = opus_headers.map(|header| header.rate).max().unwrap_or(opus::CLOCK);
    let mut recordings = List::new(scratch);
    for link in links {
        let (codec, serial) = audio_stream(link)?;
        let packets = pages::packets(link.iter().filter(|page| page.serial == serial), scratch)?;
        let stream = Stream { packets, is_broadcast, scratch };
        recordings.push(match codec {
            "Vorbis" => scratch.put(stream.vorbis()?)? as &dyn Recording,
            "Opus" => scratch.put(stream.opus(opus_rate)?)?,
            "FLAC" => scratch.put(stream.flac()?)?,
            other => return Err(unsupported(other)),
        })?;
        is_broadcast = false;
    }
    Ok(scratch.put(Chain::new(recordings.finish())?)?)
}

/// The codec and the serial number of a link's audio.
fn audio_stream(link: &[Page<'_>]) -> Result<(&'static str, u32)> {
    let streams = &link[..link.iter().take_while(|page| page.is_first).take(MAX_STREAMS).count()];
    let is_known = |page: &Page<'_>| streams.iter().any(|first| first.serial == page.serial);
    if let Some(stray) = link.iter().find(|page| !is_known(page)) {
        return Err(broken_page(stray.at, "belongs to a stream whose start is missing"));
    }
    let mut audio =
        streams.iter().filter_map(|page| Some((identify(page.body, CODECS)?, page.serial)));
    match (audio.next(), audio.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(without_audio("Ogg")),
        _ => Err(unsupported("an Ogg file with several audio streams at once")),
    }
}

struct Stream<'a> {
    packets: &'a [Packet<'a>],
    is_broadcast: bool,
    scratch: &'a Scratch,
}

impl<'a> Stream<'a> {
    /// The first `count` packets, and the audio after them.
    fn split(&self, count: usize) -> Result<(&'a [Packet<'a>], &'a [Packet<'a>])> {
        let numbered = self.packets.iter().enumerate();
        let mut checked = numbered.filter(|&(number, _)| number != count || !self.is_broadcast);
        if let Some(at) = checked.find_map(|(_, packet)| packet.gap) {
            return Err(broken_page(at, "follows a missing one"));
        }
        let parts = self.packets.split_at_checked(count).filter(|(_, audio)| !audio.is_empty());
        let is_whole = !self.is_broadcast && self.packets.len() == count;
        let parts = parts.or(is_whole.then_some((self.packets, &[])));
        parts.ok_or_else(|| damaged(NAME, "it ends before its audio begins"))
    }

    fn vorbis(&self) -> Result<PacketStream<'a>> {
        let (headers, audio) = self.split(3)?;
        let headers = vorbis::Headers::parse(NAME, headers[0].bytes, headers[2].bytes)?;
        let (mut table, mut granules) = (PacketTable::new(self.scratch), Granules::default());
        let mut last_block = None;
        for packet in audio {
            headers.push(packet.bytes, &mut last_block, &mut table)?;
            granules.add(packet, table.samples());
        }
        let (delay, end) = granules.span(table.samples())?;
        let format = (headers.rate, headers.channels);
        Ok(PacketStream::new(NAME, Codec::Vorbis(headers), table, format, delay..end))
    }

    fn opus(&self, rate: u32) -> Result<PacketStream<'a>> {
        let (headers, audio) = self.split(2)?;
        let header = opus::Header::parse(NAME, headers[0].bytes)?;
        let (mut table, mut granules) = (PacketTable::new(self.scratch), Granules::default());
        let ticks = i64::from(opus::CLOCK / rate);
        for packet in audio {
            if !packet.bytes.is_empty() {
                table.push(packet.bytes, opus::samples(NAME, packet.bytes, rate)?)?;
            }
            granules.add(packet, table.samples() * ticks);
        }
        let (start, end) = granules.span(table.samples() * ticks)?;
        let start = start + i64::from(header.pre_skip);
        let (delay, length) = (start / ticks, (end - start).max(0) / ticks);
        let format = (rate, header.channels());
        Ok(PacketStream::new(NAME, Codec::Opus(header), table, format, delay..delay + length))
    }

    /// The first packet ends in FLAC's own first metadata block. Each frame is a packet.
    fn flac(&self) -> Result<Flac<'a>> {
        let is_header = |packet: &&Packet<'_>| !packet.bytes.starts_with(&[0xff]);
        let (headers, audio) = self.split(self.packets.iter().take_while(is_header).count())?;
        let metadata = headers.first().and_then(|first| first.bytes.get(13..)).unwrap_or_default();
        let frames = concatenated(audio.iter().map(|packet| packet.bytes), self.scratch)?;
        Flac::from_frames(metadata, frames, self.scratch)
    }
}

/// The granule positions that pages state, each with the samples in the packets up to there.
#[derive(Default)]
struct Granules {
    first: Option<(i64, i64)>,
    last: (i64, i64),
    /// The samples before the last page.
    before_last: i64,
}

impl Granules {
    fn add(&mut self, packet: &Packet<'_>, samples: i64) {
        let Some(granule) = packet.granule else { return };
        self.first.get_or_insert((granule, samples));
        (self.before_last, self.last) = (self.last.1, (granule, samples));
    }

    /// Where the recording starts and ends among the `total` samples of the packets.
    fn span(&self, total: i64) -> Result<(i64, i64)> {
        let Some((granule, samples)) = self.first else { return Ok((0, total)) };
        // A first page that states fewer samples than it holds trims the start, unless it is also
        // the last. One that states more is part of a longer stream.
        let origin = granule.saturating_sub(samples);
        let origin = if samples == total { origin.max(0) } else { origin };
        let end = self.last.0.saturating_sub(origin).saturating_add(total - self.last.1);
        if end > total + LENGTH_TOLERANCE {
            return Err(damaged(NAME, format!("it claims {end} samples, but holds {total}")));
        }
        // Only the last page can be trimmed. A position before it is wrong, and must lose nothing.
        let end = if end < self.before_last - LENGTH_TOLERANCE { total } else { end.min(total) };
        Ok((origin.saturating_neg().clamp(0, samples), end))
    }
}

/// The links of a file, as one recording. libsndfile reads only the first.
struct Chain<'a> {
    links: &'a [&'a dyn Recording],
    info: AudioInfo,
}

impl<'a> Chain<'a> {
    /// There must be at least one link.
    fn new(links: &'a [&'a dyn Recording]) -> Result<Self> {
        let mut info = links[0].info();
        for AudioInfo { rate, channels, length } in links[1..].iter().map(|link| link.info()) {
            if (rate, channels) != (info.rate, info.channels) {
                return Err(unsupported("a chain of Ogg streams that differ in rate or channels"));
            }
            info.length += length;
        }
        Ok(Self { links, info })
    }
}

impl Recording for Chain<'_> {
    fn info(&self) -> AudioInfo {
        self.info
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()> {
        let mut start = 0;
        for link in self.links {
            let end = start + link.info().length;
            let (from, to) = (window.range.start.max(start), window.range.end.min(end));
            if from < to {
                let values = &mut window.values[from - window.range.start..];
                let range = from - start..to - start;
                link.decode(&mut Window { range, values, stride: window.stride }, scratch, simd)?;
            }
            start = end;
        }
        Ok(())
    }
}
