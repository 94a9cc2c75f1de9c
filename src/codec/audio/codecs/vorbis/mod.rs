//! Vorbis's headers, and the choice of a decoder for them.
//!
//! symphonia is the faster, but it undoes several couplings in the wrong order, and mixes up the
//! classes of channels whose residues are coded apart. lewton takes those streams.
//!
//! The setup header is skimmed here. That gives each packet's length without building a decoder,
//! and the size of the codebooks before a library allocates them.

mod multichannel;
mod setup;

use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;
use symphonia::core::io::BitReaderRtl;

use self::multichannel::Lewton;
use self::setup::{Bits, skip_codebook, skip_floor, skip_mapping, skip_residue, width};
use super::packets::{Decoder, PacketTable};
use crate::codec::audio::{damaged, little_endian};
use crate::types::Result;

const IDENTIFICATION_SIZE: usize = 30;
const INVALID: &str = "its Vorbis headers are invalid";

#[derive(Clone, Copy)]
pub(crate) struct Headers<'a> {
    pub rate: u32,
    pub channels: usize,
    identification: &'a [u8],
    setup: &'a [u8],
    /// The samples in a short block, and in a long one.
    blocks: [u32; 2],
    modes: u32,
    /// A bit for each mode that uses long blocks.
    long_modes: u64,
    codebook_heap: usize,
    needs_lewton: bool,
}

impl<'a> Headers<'a> {
    pub fn parse(format: &str, identification: &'a [u8], setup: &'a [u8]) -> Result<Self> {
        Self::skim(identification, setup).ok_or_else(|| damaged(format, INVALID))
    }

    /// Section 4.2 of the Vorbis I specification has the fields.
    fn skim(identification: &'a [u8], setup: &'a [u8]) -> Option<Self> {
        let identification = identification.get(..IDENTIFICATION_SIZE)?;
        let channels = u32::from(identification[11]);
        let mut headers = Self {
            rate: little_endian(identification, 12, 4)? as u32,
            channels: channels as usize,
            identification,
            setup,
            blocks: [identification[28] & 15, identification[28] >> 4].map(|power| 1 << power),
            modes: 0,
            long_modes: 0,
            codebook_heap: 0,
            needs_lewton: channels > 2,
        };
        let bits = &mut Bits(BitReaderRtl::new(setup.strip_prefix(b"\x05vorbis")?));
        for _ in 0..=bits.read(8)? {
            headers.codebook_heap += skip_codebook(bits)?;
        }
        let transforms = bits.read(6)? + 1;
        bits.skip(transforms, 16)?;
        for _ in 0..=bits.read(6)? {
            skip_floor(bits)?;
        }
        for _ in 0..=bits.read(6)? {
            let interleaved = bits.read(16)? == 2;
            headers.needs_lewton |= channels > 1 && !interleaved;
            skip_residue(bits)?;
        }
        for _ in 0..=bits.read(6)? {
            headers.needs_lewton |= skip_mapping(bits, channels)? > 1;
        }
        headers.modes = bits.read(6)? + 1;
        for mode in 0..headers.modes {
            headers.long_modes |= u64::from(bits.flag()?) << mode;
            bits.skip(1, 40)?;
        }
        bits.flag()?.then_some(headers)
    }

    /// The bits that a packet's mode takes, after a first bit of 0.
    fn mode_bits(&self) -> u32 {
        width(self.modes - 1)
    }

    /// Whether the packet that begins with this byte has a long block.
    fn is_long(&self, first: u8) -> bool {
        self.long_modes >> (first >> 1 & ((1 << self.mode_bits()) - 1)) & 1 == 1
    }

    /// Adds a packet to the table. `last_block` carries the size of its block on to the next.
    pub fn push<'p>(
        &self,
        packet: &'p [u8],
        last_block: &mut Option<u32>,
        table: &mut PacketTable<'p>,
    ) -> Result<()> {
        // An empty packet or a repeated header holds no audio.
        let Some(first) = packet.first().filter(|&first| first & 1 == 0) else { return Ok(()) };
        let block = self.blocks[usize::from(self.is_long(*first))];
        // The first block only begins the overlap.
        table.push(packet, last_block.replace(block).map_or(0, |last| (last + block) / 4))
    }

    pub(super) fn heap(&self) -> usize {
        self.codebook_heap + 4 * self.setup.len() + 32 * self.channels * self.blocks[1] as usize
    }

    pub(super) fn decoder(&self) -> Result<Box<dyn Decoder + 'a>, String> {
        if !self.needs_lewton {
            let both = [self.identification, self.setup].concat();
            return Ok(Box::new(super::symphonia::Decoder::new(CODEC_ID_VORBIS, &both)?));
        }
        Ok(Box::new(Lewton::new(*self).ok_or(INVALID)?))
    }
}
