//! WebM and Matroska: the first audio track, as FFmpeg decodes it.
//!
//! The elements are walked here, since symphonia's reader does not tell how many samples the last
//! block is padded with.

mod ebml;
mod segment;

use symphonia::core::codecs::audio::well_known::CODEC_ID_AAC;

use self::ebml::{Lacing, child};
use self::segment::Track;
use super::codecs::packets::{Codec, LIBRARY_HEAP, PacketStream, PacketTable};
use super::codecs::{self, Encoding, RawFormat, SampleType, opus, vorbis};
use super::flac::Flac;
use super::list::concatenated;
use super::{FileBytes, Recording, catch_library_panic, damaged, mp4, unsupported};
use crate::codec::bytes::from_be;
use crate::sys::Scratch;
use crate::types::Result;

const NAME: &str = "WebM or Matroska file";

const CODEC_ID: u64 = 0x86;
const CODEC_PRIVATE: u64 = 0x63a2;
const CODEC_DELAY: u64 = 0x56aa;
const CONTENT_ENCODINGS: u64 = 0x6d80;
const AUDIO: u64 = 0xe1;
const SAMPLING_FREQUENCY: u64 = 0xb5;
const CHANNELS: u64 = 0x9f;
const BIT_DEPTH: u64 = 0x6264;

pub(super) fn open<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<&'a dyn Recording> {
    let track = segment::audio_track(file, scratch)?;
    if child(track.entry, CONTENT_ENCODINGS).is_some() {
        return Err(unsupported("Matroska with an encrypted or compressed track"));
    }
    let name = child(track.entry, CODEC_ID).unwrap_or_default();
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let setup = child(track.entry, CODEC_PRIVATE).unwrap_or_default();
    let joined = || concatenated(track.frames.iter().copied(), scratch);
    Ok(match name {
        b"A_OPUS" => scratch.put(track.opus(setup, scratch)?)?,
        b"A_VORBIS" => scratch.put(track.vorbis(setup, scratch)?)?,
        b"A_AAC" => scratch.put(catch_library_panic(NAME, || track.aac(setup, scratch))?)?,
        b"A_FLAC" => {
            let metadata = setup.get(4..).unwrap_or_default();
            scratch.put(Flac::from_frames(metadata, joined()?, scratch)?)?
        }
        _ => {
            let unsupported_codec =
                || unsupported(format!("Matroska with {} audio", name.escape_ascii()));
            track.pcm(name).ok_or_else(unsupported_codec)?.open(
                FileBytes::Held(joined()?),
                None,
                scratch,
            )?
        }
    })
}

/// The Vorbis or Opus channel for each channel in WAV's order, which is what FFmpeg gives.
fn wav_order(channels: usize) -> &'static [usize] {
    match channels {
        3 | 5 => &[0, 2, 1],
        6 => &[0, 2, 1, 5, 3, 4],
        7 => &[0, 2, 1, 6, 5, 3, 4],
        8 => &[0, 2, 1, 7, 5, 6, 3, 4],
        _ => &[],
    }
}

fn samples(nanoseconds: u64, rate: u32) -> i64 {
    (nanoseconds as f64 * f64::from(rate) / 1e9).round().min(u32::MAX.into()) as i64
}

impl<'a> Track<'a> {
    fn packets(
        &self,
        codec: Codec<'a>,
        table: PacketTable<'a>,
        delay: i64,
        format @ (rate, _): (u32, usize),
    ) -> PacketStream<'a> {
        // Padding that is longer than its packet is a muxer's mistake.
        let padding = Some(samples(self.padding, rate)).filter(|&len| len <= table.last_samples());
        let span = delay..table.samples() - padding.unwrap_or(0);
        PacketStream::new(NAME, codec, table, format, span)
    }

    fn opus(&self, setup: &'a [u8], scratch: &'a Scratch) -> Result<PacketStream<'a>> {
        let (header, mut table) = (opus::Header::parse(NAME, setup)?, PacketTable::new(scratch));
        for frame in self.frames {
            table.push(frame, opus::samples(NAME, frame, opus::CLOCK)?)?;
        }
        let (delay, channels) = (header.pre_skip.into(), header.channels());
        let order = if header.is_surround { wav_order(channels) } else { &[] };
        let packets = self.packets(Codec::Opus(header), table, delay, (opus::CLOCK, channels));
        Ok(packets.with_order(order))
    }

    fn vorbis(&self, setup: &'a [u8], scratch: &'a Scratch) -> Result<PacketStream<'a>> {
        let parts = &mut [&[][..]; _];
        let Some(&[identification, _, setup]) = ebml::unlace(Lacing::Xiph, setup, parts) else {
            return Err(damaged(NAME, "it lacks Vorbis's three headers"));
        };
        let headers = vorbis::Headers::parse(NAME, identification, setup)?;
        let (mut table, mut last_block) = (PacketTable::new(scratch), None);
        for frame in self.frames {
            headers.push(frame, &mut last_block, &mut table)?;
        }
        // A stated delay is that of the first packet, which gives no samples here.
        let packets =
            self.packets(Codec::Vorbis(headers), table, 0, (headers.rate, headers.channels));
        Ok(packets.with_order(wav_order(headers.channels)))
    }

    fn aac(&self, setup: &'a [u8], scratch: &'a Scratch) -> Result<PacketStream<'a>> {
        let _heap = scratch.reserve(LIBRARY_HEAP + setup.len())?;
        let (rate, channels) = codecs::symphonia::read_setup(NAME, CODEC_ID_AAC, setup)?;
        let mut table = PacketTable::new(scratch);
        self.frames.iter().try_for_each(|frame| table.push(frame, mp4::AAC_PACKET))?;
        let delay = samples(child(self.entry, CODEC_DELAY).map_or(0, from_be), rate);
        Ok(self.packets(Codec::Symphonia(CODEC_ID_AAC, setup), table, delay, (rate, channels)))
    }

    fn pcm(&self, name: &[u8]) -> Option<RawFormat> {
        let audio = child(self.entry, AUDIO)?;
        let width = from_be(child(audio, BIT_DEPTH)?).div_ceil(8);
        let sample = match name {
            b"A_PCM/INT/LIT" | b"A_PCM/INT/BIG" if width == 1 => SampleType::U8,
            b"A_PCM/INT/LIT" | b"A_PCM/INT/BIG" => SampleType::integer(width)?,
            b"A_PCM/FLOAT/IEEE" => SampleType::float(width)?,
            _ => return None,
        };
        Some(RawFormat {
            format: NAME,
            encoding: Encoding::Pcm { sample, big_endian: name.ends_with(b"BIG") },
            rate: child(audio, SAMPLING_FREQUENCY).map_or(8000.0, ebml::float) as u32,
            channels: child(audio, CHANNELS).map_or(1, from_be).min(u32::MAX.into()) as usize,
        })
    }
}
