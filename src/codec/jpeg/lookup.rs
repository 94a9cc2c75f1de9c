//! Tables that turn the next few bits of a sequential scan into several coefficients at once.

use super::Error;
use super::header::{Header, MCU_BLOCKS};
use super::huffman::{Code, CodeTable, Decoder, extend};
use crate::sys::{Scratch, Simd};

/// The bits of the scan that index a table.
pub const INDEX_BITS: u32 = 11;
const TABLE: usize = 1 << INDEX_BITS;
/// The most bits that an entry takes: the longest code and the longest value.
pub const MAX_ENTRY_BITS: usize = 16 + 15;
/// The coefficients that the leading symbols of an entry may span.
pub const LEAD: usize = 4;

/// What one look-up decodes: any number of leading symbols that lie wholly within the index bits,
/// then a last one whose code and sign do. All zeros is a miss: the code is longer, or undefined.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    /// The next coefficients, as far as the leading symbols set them.
    pub lead: [i8; LEAD],
    /// Added to all the bits of the entry, taken as a number, this gives the last symbol's value.
    /// Little-endian.
    pub bias: [u8; 2],
    pub bits: u8,
    /// How many coefficients it moves on by: 64 or more if it ends the block.
    pub advance: u8,
}

/// The `bits` and `advance` of an entry.
pub type Skip = [u8; 2];

impl Entry {
    #[inline(always)]
    pub fn skip(self) -> Skip {
        ((self.packed() >> 48) as u16).to_le_bytes()
    }

    /// An entry that moves as far, but has no coefficients.
    #[inline(always)]
    pub fn from_skip([bits, advance]: Skip) -> Self {
        Self { lead: [0; LEAD], bias: [0; 2], bits, advance }
    }

    /// The entry of one symbol, whose value is negative or not.
    #[inline(always)]
    fn single(code: Code, is_dc: bool, negative: bool) -> Self {
        let (run, size) = (code.symbol >> 4, u32::from(code.symbol & 15));
        let ends_block = !is_dc && size == 0 && run != 15;
        let offset = if negative { 1 - (1 << size) } else { 0 };
        Self {
            lead: [0; LEAD],
            bias: ((offset - (code.bits << size) as i32) as i16).to_le_bytes(),
            bits: (code.length + size) as u8,
            advance: if ends_block { 64 } else { run + 1 },
        }
    }

    /// The entry for whatever code of `decoder` is at the top of `word`.
    #[inline(always)]
    pub fn read(decoder: &Decoder<'_>, is_dc: bool, word: u64) -> Option<Self> {
        let (length, symbol) = decoder.read_long(word)?;
        let code = Code { bits: (word >> (64 - length)) as u32, length, symbol };
        Some(Self::single(code, is_dc, (word << length) as i64 >= 0))
    }

    /// The fields as one number, `lead` lowest, so that the compiler can work on four at once.
    #[inline(always)]
    fn packed(self) -> u64 {
        u64::from_le(bytemuck::cast(self))
    }
}

/// Where the tables for one block of the MCU begin in [`LookupTables::entries`], and its component.
#[derive(Clone, Copy, Default)]
pub struct BlockTables {
    pub component: usize,
    /// For coefficient 0.
    pub dc: usize,
    pub ac: usize,
    /// Entries of one symbol, for where a leading symbol might fill the block.
    pub tail: usize,
}

pub struct LookupTables<'a> {
    /// A table of misses, the tables of the blocks, and last an entry that takes no bits.
    pub entries: &'a [Entry],
    blocks: [BlockTables; MCU_BLOCKS],
    count: usize,
    /// The DC and AC code of each component.
    decoders: [[&'a Decoder<'a>; 2]; 4],
}

impl<'a> LookupTables<'a> {
    /// The tables for a file of one scan, whose components are in the frame's order.
    pub fn new(header: &Header<'a>, simd: Simd, scratch: &'a Scratch) -> Result<Self, Error> {
        let Header { frame, tables, scan, .. } = header;
        let parts = scan.parts();
        // The first earlier component with the same tables.
        let earlier = |c: usize| parts[..c].iter().position(|part| part.tables == parts[c].tables);
        let distinct = (0..parts.len()).filter(|&c| earlier(c).is_none()).count();
        let entries = scratch.zeroed::<Entry>((1 + 3 * distinct) * TABLE + 1)?;
        let shorter = scratch.zeroed(TABLE)?;
        entries[entries.len() - 1].advance = 1;

        let mut built: [Option<(usize, [&Decoder<'_>; 2])>; 4] = [None; 4];
        let (mut blocks, mut free) = ([BlockTables::default(); MCU_BLOCKS], TABLE);
        for (c, (part, component)) in parts.iter().zip(frame.components()).enumerate() {
            let (dc, decoders) = match earlier(c).and_then(|c| built[c]) {
                Some(shared) => shared,
                None => {
                    let (dc, ac) = (tables.dc(part)?, tables.ac(part)?);
                    let out = &mut entries[free..][..3 * TABLE];
                    simd.vectorised(
                        #[inline(always)]
                        || build(dc, ac, out, shorter),
                    );
                    free += 3 * TABLE;
                    let decoders =
                        [&*scratch.put(Decoder::new(dc))?, scratch.put(Decoder::new(ac))?];
                    (free - 3 * TABLE, decoders)
                }
            };
            built[c] = Some((dc, decoders));
            let tables = BlockTables { component: c, dc, ac: dc + TABLE, tail: dc + 2 * TABLE };
            blocks[component.first_block..][..component.across * component.down].fill(tables);
        }
        let decoders = built.map(|own| own.or(built[0]).expect("a scan has a part").1);
        Ok(Self { entries, blocks, count: frame.blocks, decoders })
    }

    /// The blocks of an MCU, in order.
    pub fn blocks(&self) -> &[BlockTables] {
        &self.blocks[..self.count]
    }

    pub fn decoder(&self, component: usize, is_dc: bool) -> &'a Decoder<'a> {
        self.decoders[component][usize::from(!is_dc)]
    }
}

/// Fills the DC, AC and tail tables. `shorter[1 << n..2 << n]` becomes the AC table for an index
/// of n bits, from which the longer ones are made by putting one more symbol in front.
#[inline(always)]
fn build(dc: CodeTable<'_>, ac: CodeTable<'_>, tables: &mut [Entry], shorter: &mut [Entry]) {
    shorter.fill(bytemuck::Zeroable::zeroed());
    for index in 1..INDEX_BITS - 1 {
        let (done, rest) = shorter.split_at_mut(1 << index);
        fill(&mut rest[..1 << index], ac, false, done);
    }
    let shorter = &shorter[..TABLE / 2];
    fill(&mut tables[..TABLE], dc, true, shorter);
    fill(&mut tables[TABLE..2 * TABLE], ac, false, shorter);
    fill(&mut tables[2 * TABLE..], ac, false, &[]);
}

#[inline(always)]
fn fill(table: &mut [Entry], codes: CodeTable<'_>, is_dc: bool, shorter: &[Entry]) {
    let index = table.len().ilog2();
    codes.for_each_code(
        index,
        #[inline(always)]
        |code| {
            let (size, free) = (u32::from(code.symbol & 15), index - code.length);
            let range = &mut table[(code.bits << free) as usize..][..1 << free];
            let signed = [true, false].map(|negative| Entry::single(code, is_dc, negative));
            let left = 1 << free.saturating_sub(size);
            let may_lead = size < 8 && size < free && usize::from(signed[0].advance) <= LEAD;
            if let Some(followers) = shorter.get(left..2 * left).filter(|_| may_lead) {
                for (value, range) in (0..).zip(range.chunks_exact_mut(left)) {
                    let word = (u64::from(value) << 1) << (63 - size);
                    let (alone, bits) = (signed[(word >> 63) as usize], code.bits << size | value);
                    lead_with(alone, bits, extend(word, size) as i8, followers, range);
                }
            } else if size == 0 {
                range.fill(signed[0]);
            } else if free > 0 {
                let (negative, positive) = range.split_at_mut(1 << (free - 1));
                negative.fill(signed[0]);
                positive.fill(signed[1]);
            }
        },
    );
}

/// Puts the symbol of `alone`, whose `bits` stand for `value`, before each of `followers`.
#[inline(always)]
fn lead_with(alone: Entry, bits: u32, value: i8, followers: &[Entry], out: &mut [Entry]) {
    const LEADS: u64 = 0xFFFF_FFFF;
    const BIAS: u64 = 0xFFFF << 32;
    const COUNTS: u64 = 0xFFFF << 48;
    let (shift, alone) = (8 * u32::from(alone.advance), alone.packed());
    let own = (alone & COUNTS) | u64::from(value as u8) << (shift - 8);
    for (out, follower) in out.iter_mut().zip(followers) {
        let follower = follower.packed();
        let lead = (follower & LEADS) << shift;
        let bias = (follower & BIAS).wrapping_sub(u64::from(bits) << 32 << (follower >> 48 & 31));
        let both = own + (follower & COUNTS) + (bias & BIAS) + (lead & LEADS);
        *out = bytemuck::cast(if follower != 0 && lead >> 32 == 0 { both } else { alone }.to_le());
    }
}
