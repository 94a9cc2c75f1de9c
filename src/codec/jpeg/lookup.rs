//! Tables that turn the next few bits of a sequential scan into several coefficients at once.

use fearless_simd::prelude::*;

use super::Error;
use super::header::{Header, MCU_BLOCKS};
use super::huffman::{Code, CodeTable, Decoder, extend};
use crate::sys::simd::{Vectors, with_vectors};
use crate::sys::{Scratch, Simd};

/// The bits of the scan that index a table.
pub const INDEX_BITS: u32 = 11;
const TABLE: usize = 1 << INDEX_BITS;
/// The most bits that an entry takes: the longest code and the longest value.
pub const MAX_ENTRY_BITS: usize = 16 + 15;
/// The coefficients that the leading symbols of an entry may span.
pub const LEAD: usize = 4;

/// A code that is too long for the AC table takes two look-ups. The first takes this many ones,
/// with which nearly all such codes begin, and the second is in the long table.
pub const PREFIX_BITS: u32 = 6;
/// How far the first moves a cursor: to an odd slot, from which it writes over no earlier value.
pub const PREFIX_SLOTS: usize = 3;

/// A DC, an AC, a tail and a long table.
const SET: usize = 4 * TABLE;
const SETS: usize = 4;
/// Where the table of an idle cursor begins. Its one entry is zeros, and does not move.
pub const IDLE_TABLE: usize = SETS * SET;
/// Where a table of misses begins.
pub const MISS_TABLE: usize = IDLE_TABLE + 32;

/// What one look-up decodes: any number of leading symbols that lie wholly within the index bits,
/// then a last one whose code and sign do. All zeros is a miss: the code is longer, or undefined.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    /// Added to all the bits of the entry, taken as a number, this gives the last symbol's value.
    /// Little-endian.
    pub bias: [u8; 2],
    /// The next coefficients, as far as the leading symbols set them.
    pub lead: [i8; LEAD],
    /// How many coefficients it moves on by: 64 or more if it ends the block.
    pub advance: u8,
    /// 64 less the bits that it takes.
    pub shift: u8,
}

/// How far an entry moves. That is all that the next look-up waits for, and unlike the
/// entries these fit the L1 cache.
#[derive(Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Skip {
    pub bits: u8,
    /// Minus the slots that it moves on by, since only so does a whole block's 128 fit.
    pub step: i8,
}

impl Skip {
    pub const MISS: Self = Self { bits: 0, step: i8::MAX };
}

impl Entry {
    /// Takes the prefix of a long code, and has the value 0.
    const PREFIX: Self = Self {
        bias: (1 - (1i16 << PREFIX_BITS)).to_le_bytes(),
        lead: [0; LEAD],
        advance: 0,
        shift: 64 - PREFIX_BITS as u8,
    };

    /// For a cursor that has already moved on by `ahead` slots. It cannot go back.
    #[inline(always)]
    fn skip(self, ahead: usize) -> Skip {
        match (2 * self.advance.min(64)).checked_sub(ahead as u8) {
            Some(step @ 1..) => Skip { bits: self.bits(), step: step.wrapping_neg() as i8 },
            _ => Skip::MISS,
        }
    }

    #[inline(always)]
    pub fn bits(&self) -> u8 {
        64 - self.shift
    }

    /// The value of the last symbol, where `word` begins with the entry's bits.
    #[inline(always)]
    pub fn last_value(&self, word: u64) -> i16 {
        (word.wrapping_shr(self.shift.into()) as i16).wrapping_add(i16::from_le_bytes(self.bias))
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
            shift: (64 - code.length - size) as u8,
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

    /// The fields as one number, `bias` lowest, so that the compiler can work on four at once.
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
    /// Entries of one symbol, for the rest of a long code.
    pub long: usize,
}

/// How the blocks of a scan are coded.
pub struct BlockCodes<'a> {
    blocks: [BlockTables; MCU_BLOCKS],
    count: usize,
    last_blocks: [Option<usize>; 4],
    /// The DC and AC code of each component.
    decoders: [[&'a Decoder<'a>; 2]; 4],
}

impl<'a> BlockCodes<'a> {
    /// The blocks of an MCU, in order.
    pub fn blocks(&self) -> &[BlockTables] {
        &self.blocks[..self.count]
    }

    /// The last block of each component that there is.
    pub fn last_blocks(&self) -> [Option<usize>; 4] {
        self.last_blocks
    }

    pub fn decoder(&self, component: usize, is_dc: bool) -> &'a Decoder<'a> {
        self.decoders[component][usize::from(!is_dc)]
    }
}

/// A set of four tables for each pair of codes that a scan uses. A set is built only if the file
/// before had other codes. All files have the same, unless their writer optimised them.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct LookupTables {
    pub entries: [Entry; MISS_TABLE + TABLE],
    pub skips: [Skip; MISS_TABLE + TABLE],
    /// Working space for [`build`].
    shorter: [Entry; TABLE / 2],
    /// The DC and AC code that each set was built from, and whether it was.
    sources: [[[u8; CodeTable::MAX_BYTES]; 2]; SETS],
    is_built: [bool; SETS],
}

impl LookupTables {
    /// Makes the tables for a file of one scan, whose components are in the frame's order.
    pub fn prepare<'a>(
        &mut self,
        header: &Header<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<BlockCodes<'a>, Error> {
        let Header { frame, tables, scan, .. } = header;
        let parts = scan.parts();
        self.skips[MISS_TABLE..].fill(Skip::MISS);

        let mut built: [Option<(usize, [&Decoder<'_>; 2])>; 4] = [None; 4];
        let (mut blocks, mut sets) = ([BlockTables::default(); MCU_BLOCKS], 0);
        for (c, (part, component)) in parts.iter().zip(frame.components()).enumerate() {
            let earlier = parts[..c].iter().position(|earlier| earlier.tables == part.tables);
            let (set, decoders) = match earlier.and_then(|c| built[c]) {
                Some(shared) => shared,
                None => {
                    let (dc, ac) = (tables.dc(part)?, tables.ac(part)?);
                    self.prepare_set(sets, dc, ac, simd);
                    sets += 1;
                    (sets - 1, [&*scratch.put(Decoder::new(dc))?, scratch.put(Decoder::new(ac))?])
                }
            };
            built[c] = Some((set, decoders));
            let [dc, ac, tail, long] = [0, 1, 2, 3].map(|table| set * SET + table * TABLE);
            let tables = BlockTables { component: c, dc, ac, tail, long };
            blocks[component.first_block..][..component.across * component.down].fill(tables);
        }
        let decoders = built.map(|own| own.or(built[0]).expect("a scan has a part").1);
        let last = |c: usize| blocks[..frame.blocks].iter().rposition(|block| block.component == c);
        Ok(BlockCodes {
            blocks,
            count: frame.blocks,
            last_blocks: [0, 1, 2, 3].map(last),
            decoders,
        })
    }

    fn prepare_set(&mut self, set: usize, dc: CodeTable<'_>, ac: CodeTable<'_>, simd: Simd) {
        let sources = [dc.to_bytes(), ac.to_bytes()];
        if self.is_built[set] && self.sources[set] == sources {
            return;
        }
        self.is_built[set] = false;
        let entries = &mut self.entries[set * SET..][..SET];
        let skips = &mut self.skips[set * SET..][..SET];
        simd.vectorised(
            #[inline(always)]
            || build(dc, ac, entries, &mut self.shorter),
        );
        fill_skips(&mut skips[..3 * TABLE], entries, 0, simd);
        fill_skips(&mut skips[3 * TABLE..], &entries[3 * TABLE..], PREFIX_SLOTS, simd);
        let prefix = Skip { bits: PREFIX_BITS as u8, step: -(PREFIX_SLOTS as i8) };
        for index in 2 * TABLE - (TABLE >> PREFIX_BITS)..2 * TABLE {
            if skips[index] == Skip::MISS {
                (entries[index], skips[index]) = (Entry::PREFIX, prefix);
            }
        }
        (self.sources[set], self.is_built[set]) = (sources, true);
    }
}

/// Gives each of `skips` its entry's [`skip`](Entry::skip).
fn fill_skips(skips: &mut [Skip], entries: &[Entry], ahead: usize, simd: Simd) {
    match simd.vectors() {
        Some(vectors) => with_vectors!(vectors, |v| fill_skips_simd(v, skips, entries, ahead)),
        None => skips.iter_mut().zip(entries).for_each(|(skip, entry)| *skip = entry.skip(ahead)),
    }
}

#[inline(always)]
fn fill_skips_simd<V: Vectors>(v: V, skips: &mut [Skip], entries: &[Entry], ahead: usize) {
    let pairs = bytemuck::cast_slice::<_, [u8; 16]>(entries).chunks_exact(4 * V::BLOCKS);
    let (ahead, whole): (V::i16s, V::i16s) = (v.splat(ahead as i16), v.splat(64));
    let miss: V::i16s = v.splat(bytemuck::cast(Skip::MISS));
    for (skips, pairs) in skips.chunks_exact_mut(8 * V::BLOCKS).zip(pairs) {
        let mut fours: [V::i32s; 2] = [v.splat(0); 2];
        for (half, four) in fours.iter_mut().enumerate() {
            let first = v.load_blocks(|block| &pairs[4 * block + 2 * half]);
            let second = v.load_blocks(|block| &pairs[4 * block + 2 * half + 1]);
            *four = v.unzip(first.bitcast(), second.bitcast())[1] >> 16;
        }
        // The advance is in the low byte of each, and the shift in the high one.
        let counts = v.pack_i16(fours[0], fours[1]);
        let steps = ahead - ((counts & 0xFF).min(whole) << 1);
        v.store(steps.simd_lt(0).select((steps << 8) | (whole - (counts >> 8)), miss), skips);
    }
}

/// Fills the DC, AC, tail and long tables. `shorter[1 << n..2 << n]` becomes the AC table for an index
/// of n bits, from which the longer ones are made by putting one more symbol in front.
#[inline(always)]
fn build(dc: CodeTable<'_>, ac: CodeTable<'_>, tables: &mut [Entry], shorter: &mut [Entry]) {
    for index in 1..INDEX_BITS - 1 {
        let (done, rest) = shorter.split_at_mut(1 << index);
        fill(&mut rest[..1 << index], ac, false, 0, done);
    }
    fill(&mut tables[..TABLE], dc, true, 0, shorter);
    fill(&mut tables[TABLE..2 * TABLE], ac, false, 0, shorter);
    fill(&mut tables[2 * TABLE..3 * TABLE], ac, false, 0, &[]);
    fill(&mut tables[3 * TABLE..], ac, false, PREFIX_BITS, &[]);
}

/// The table is for what follows `ones` bits that are all 1.
#[inline(always)]
fn fill(table: &mut [Entry], codes: CodeTable<'_>, is_dc: bool, ones: u32, shorter: &[Entry]) {
    let (index, miss, mut filled) = (table.len().ilog2(), bytemuck::Zeroable::zeroed(), 0);
    codes.for_each_code(
        index + ones,
        #[inline(always)]
        |code| {
            let length = code.length.saturating_sub(ones);
            let Some(bits) = code.bits.checked_sub(((1 << ones) - 1) << length) else { return };
            let code = Code { bits, length, ..code };
            let (size, free) = (u32::from(code.symbol & 15), index - code.length);
            let range = &mut table[(code.bits << free) as usize..][..1 << free];
            filled += range.len();
            let signed = [true, false].map(|negative| Entry::single(code, is_dc, negative));
            let left = 1 << free.saturating_sub(size);
            let may_lead = size < 8 && size < free && usize::from(signed[0].advance) <= LEAD;
            let helps =
                |followers: &&[Entry]| may_lead && followers.iter().any(|it| it.packed() != 0);
            if let Some(followers) = shorter.get(left..2 * left).filter(helps) {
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
            } else {
                range.fill(miss);
            }
        },
    );
    table[filled..].fill(miss);
}

/// Puts the symbol of `alone`, whose `bits` stand for `value`, before each of `followers`.
#[inline(always)]
fn lead_with(alone: Entry, bits: u32, value: i8, followers: &[Entry], out: &mut [Entry]) {
    const BIAS: u64 = 0xFFFF;
    const LEADS: u64 = 0xFFFF_FFFF << 16;
    const COUNTS: u64 = 0xFFFF << 48;
    let span = 8 * u32::from(alone.advance);
    // The leading values that move out of the entry to make room.
    let lost = LEADS & !(LEADS >> span);
    let own = (u64::from(alone.advance) << 48 | u64::from(value as u8) << (span + 8))
        .wrapping_sub(u64::from(alone.bits()) << 56);
    // Shifted down by a follower's `shift` less 32, this is `bits` shifted up by its bits.
    let (alone, high_bits) = (alone.packed(), u64::from(bits) << 32);
    for (out, follower) in out.iter_mut().zip(followers) {
        let follower = follower.packed();
        let bias = follower.wrapping_sub(high_bits >> (follower >> 56 & 31)) & BIAS;
        let both =
            own.wrapping_add(follower & COUNTS) + bias + ((follower & LEADS) << span & LEADS);
        let fits = follower != 0 && follower & lost == 0;
        *out = bytemuck::cast(if fits { both } else { alone }.to_le());
    }
}
