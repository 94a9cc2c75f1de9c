//! The four kinds of scan: the first bits of DC or AC coefficients, or one more bit of them.
//!
//! The time of a scan is that of the chain from one code to the next. So the loops look up each
//! code in `ahead`, which is shifted out of the last word, and do not wait for the next to load.

use std::hint::select_unpredictable;

use crate::sys::cold_path;

use super::super::header::{Frame, MCU_BLOCKS, Scan, Tables};
use super::super::huffman::extend;
use super::super::{Block, Error};
use super::symbols::{Reader, SymbolTable, top_bits};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
/// After so many bits, a word still holds the longest code.
const MOST_SHIFTED: u32 = 57 - 16;

/// For each byte, the numbers of its set bits, a byte each.
static SET_BITS: [u64; 256] = by_rank(false);
/// For each byte, a byte for each of its bits: 0 if that is clear, 128 for the first that is set,
/// 64 for the second, and so on.
static RANK_MASKS: [u64; 256] = by_rank(true);

const fn by_rank(as_masks: bool) -> [u64; 256] {
    let (mut table, mut at) = ([0; 256], 0usize);
    while at < 256 * 8 {
        let (byte, bit) = (at / 8, at % 8);
        let rank = (byte & ((1 << bit) - 1)).count_ones();
        if byte >> bit & 1 == 1 {
            table[byte] |=
                if as_masks { 128 >> rank << (8 * bit) } else { (bit as u64) << (8 * rank) };
        }
        at += 1;
    }
    table
}

/// Reads a scan's units: its MCUs, which are single blocks if it has one component.
pub trait Pass {
    /// Reads unit number `unit` into the start of `blocks`, or past it. `None` for data that the
    /// standard does not allow.
    fn read(
        &mut self,
        reader: &mut Reader<'_>,
        unit: usize,
        blocks: Option<&mut [Block]>,
    ) -> Option<()>;

    /// Begins a restart interval.
    fn restart(&mut self) {}
}

/// For each block of a unit, its component's place in the scan and its own place in the unit.
struct UnitBlocks {
    list: [(usize, usize); MCU_BLOCKS],
    count: usize,
}

impl UnitBlocks {
    fn new(frame: &Frame, scan: &Scan) -> Self {
        let mut list = [(0, 0); MCU_BLOCKS];
        if scan.parts().len() == 1 {
            return Self { list, count: 1 };
        }
        let blocks = scan.parts().iter().enumerate().flat_map(|(number, part)| {
            let component = &frame.components()[part.component];
            (0..component.across * component.down).map(move |i| (number, component.first_block + i))
        });
        let count = list.iter_mut().zip(blocks).map(|(to, block)| *to = block).count();
        Self { list, count }
    }
}

pub struct FirstDc<'t> {
    unit: UnitBlocks,
    tables: [Option<SymbolTable<'t>>; 4],
    last: [i16; 4],
    shift: u32,
}

impl<'t> FirstDc<'t> {
    pub fn new(frame: &Frame, scan: &Scan, tables: &Tables<'t>) -> Result<Self, Error> {
        let (unit, shift) = (UnitBlocks::new(frame, scan), scan.shift);
        let mut pass = Self { unit, tables: [const { None }; 4], last: [0; 4], shift };
        for (table, part) in pass.tables.iter_mut().zip(scan.parts()) {
            *table = Some(SymbolTable::new(tables.dc(part)?));
        }
        Ok(pass)
    }
}

impl Pass for FirstDc<'_> {
    #[inline(always)]
    fn read(
        &mut self,
        reader: &mut Reader<'_>,
        _: usize,
        mut blocks: Option<&mut [Block]>,
    ) -> Option<()> {
        let mut ahead = reader.word();
        for &(part, offset) in &self.unit.list[..self.unit.count] {
            let (word, symbol) = (reader.word(), self.tables[part].as_ref()?.read(ahead)?);
            reader.bit += symbol.total() as usize;
            ahead = word << symbol.total();
            let last = &mut self.last[part];
            *last = last.wrapping_add(extend(symbol.number(word), symbol.size()));
            if let Some(blocks) = &mut blocks {
                blocks[offset][0] = *last << self.shift;
            }
        }
        Some(())
    }

    fn restart(&mut self) {
        self.last = [0; 4];
    }
}

pub struct RefineDc {
    unit: UnitBlocks,
    shift: u32,
}

impl RefineDc {
    pub fn new(frame: &Frame, scan: &Scan) -> Self {
        Self { unit: UnitBlocks::new(frame, scan), shift: scan.shift }
    }
}

impl Pass for RefineDc {
    #[inline(always)]
    fn read(
        &mut self,
        reader: &mut Reader<'_>,
        _: usize,
        blocks: Option<&mut [Block]>,
    ) -> Option<()> {
        if let Some(blocks) = blocks {
            let mut word = reader.word();
            for &(_, offset) in &self.unit.list[..self.unit.count] {
                blocks[offset][0] |= ((word >> 63) as i16) << self.shift;
                word <<= 1;
            }
        }
        reader.bit += self.unit.count;
        Some(())
    }
}

pub struct FirstAc<'p> {
    scan: Scan,
    table: &'p SymbolTable<'p>,
    nonzero: &'p mut [u64],
}

impl<'p> FirstAc<'p> {
    pub fn new(scan: &Scan, table: &'p SymbolTable<'p>, nonzero: &'p mut [u64]) -> Self {
        Self { scan: *scan, table, nonzero }
    }
}

impl Pass for FirstAc<'_> {
    #[inline(always)]
    fn read(
        &mut self,
        reader: &mut Reader<'_>,
        unit: usize,
        blocks: Option<&mut [Block]>,
    ) -> Option<()> {
        if reader.eob_run > 0 {
            reader.eob_run -= 1;
            return Some(());
        }
        let Scan { first: mut k, last, shift, .. } = self.scan;
        let (mut block, mut ahead, mut set) = (blocks.map(|all| &mut all[0]), reader.word(), 0);
        while k <= last {
            let (word, symbol) = (reader.word(), self.table.read(ahead)?);
            reader.bit += symbol.total() as usize;
            ahead = word << symbol.total();
            if let Some(run) = symbol.eob_run(word) {
                reader.eob_run = run - 1;
                break;
            }
            k += symbol.run();
            if symbol.size() != 0 {
                set |= 1u64.checked_shl(k as u32)?;
                if let Some(block) = &mut block {
                    block[k % 64] = extend(symbol.number(word), symbol.size()) << shift;
                }
            }
            k += 1;
        }
        self.nonzero[unit] |= set;
        Some(())
    }
}

/// Each symbol sets a coefficient that was zero, and its run counts only such ones. After it comes
/// a *correction* bit for each of the others that it has passed.
pub struct RefineAc<'p> {
    scan: Scan,
    /// A bit for each coefficient of the scan.
    band: u64,
    /// The places of those that are zero in the block that is being read.
    zeros: [u8; 72],
    table: &'p SymbolTable<'p>,
    nonzero: &'p mut [u64],
}

impl<'p> RefineAc<'p> {
    pub fn new(scan: &Scan, table: &'p SymbolTable<'p>, nonzero: &'p mut [u64]) -> Self {
        let band = (u64::MAX << scan.first) & (u64::MAX >> (63 - scan.last));
        Self { scan: *scan, band, zeros: [0; 72], table, nonzero }
    }
}

impl Pass for RefineAc<'_> {
    #[inline(always)]
    fn read(
        &mut self,
        reader: &mut Reader<'_>,
        unit: usize,
        blocks: Option<&mut [Block]>,
    ) -> Option<()> {
        let (mut block, nonzero) = (blocks.map(|all| &mut all[0]), &mut self.nonzero[unit]);
        let (old, step) = (*nonzero & self.band, 1i16 << self.scan.shift);
        let (mut next, last, mut corrections) = (self.scan.first as u32, self.scan.last as u32, 0);
        if reader.eob_run == 0 {
            let zeros = self.band & !old;
            let (places, count) = (&mut self.zeros, zeros.count_ones() as usize);
            list_set_bits(zeros, places);
            let (mut zero, mut ahead, mut set) = (0, reader.word(), 0);
            while next <= last {
                let (word, symbol) = (reader.word(), self.table.read(ahead)?);
                reader.bit += symbol.total() as usize;
                zero += symbol.run();
                if zero >= count || symbol.size() > 1 {
                    // Only an end of band, or a run without a value, may pass the last zero.
                    reader.eob_run = symbol.eob_run(word).or((symbol.size() == 0).then_some(0))?;
                    break;
                }
                let k = u32::from(places[zero]);
                let passed = k - (next + symbol.run() as u32);
                let shifted = symbol.total() + passed;
                if shifted <= MOST_SHIFTED {
                    corrections = corrections << passed | top_bits(word << symbol.total(), passed);
                    reader.bit += passed as usize;
                    ahead = word << shifted;
                } else {
                    cold_path();
                    corrections = corrections << passed | reader.take(passed);
                    ahead = reader.word();
                }
                if symbol.size() == 1 {
                    set |= 1 << k;
                    if let Some(block) = &mut block {
                        let is_positive = symbol.number(word) >> 63 == 1;
                        block[k as usize % 64] = select_unpredictable(is_positive, step, -step);
                    }
                }
                (zero, next) = (zero + 1, k + 1);
            }
            *nonzero |= set;
        }
        reader.eob_run = reader.eob_run.saturating_sub(1);
        let passed = (old >> 1 >> (next - 1)).count_ones();
        corrections = corrections << passed | reader.take(passed);
        if let Some(block) = block.filter(|_| old != 0) {
            correct(block, old, corrections, step);
        }
        Some(())
    }
}

/// The numbers of the set bits, from the lowest. The rest of the list means nothing.
#[inline(always)]
fn list_set_bits(bits: u64, list: &mut [u8; 72]) {
    let mut len = 0;
    for (byte, first) in bits.to_le_bytes().into_iter().zip((0..).step_by(8)) {
        let numbers = SET_BITS[usize::from(byte)] + first * EACH_BYTE;
        list[len % 64..][..8].copy_from_slice(&numbers.to_le_bytes());
        len += byte.count_ones() as usize;
    }
}

/// Adds `step` to the magnitude of each coefficient of `old` whose correction bit is set. That of
/// the last is the lowest. No branch depends on them.
#[inline(always)]
fn correct(block: &mut Block, old: u64, corrections: u64, step: i16) {
    let (mut bits, mut picked) = (corrections << (64 - old.count_ones()), [0; 64]);
    for (to, byte) in picked.as_chunks_mut().0.iter_mut().zip(old.to_le_bytes()) {
        *to = (((bits >> 56) * EACH_BYTE) & RANK_MASKS[usize::from(byte)]).to_le_bytes();
        bits <<= byte.count_ones();
    }
    for (value, picked) in block.iter_mut().zip(picked) {
        let (more, sign) = (-i16::from(picked != 0) & step & !*value, *value >> 15);
        *value = value.wrapping_add((more ^ sign) - sign);
    }
}
