//! The Huffman kernel: several cursors into one scan, advanced in turn.
//!
//! A look-up must wait for the one before it, but not for those of other cursors, so the processor
//! overlaps them. That holds only while no branch depends on the data. So a cursor's whole state is
//! a bit position and a *slot*, the index of its next coefficient in a run of blocks. Tables
//! indexed by the slot say which look-up table applies and where the block ends.

#[cfg(target_arch = "x86_64")]
mod avx2;

use super::Block;
use super::lookup::{Entry, INDEX_BITS, LEAD, LookupTables, MAX_ENTRY_BITS, Skip};
use super::unstuff::{ScanData, word_at};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// Three hide most of a look-up's latency. Five no longer fit the registers.
pub const CURSORS: usize = 4;
/// The most blocks in a run.
const MAX_RUN_BLOCKS: usize = 48;
/// A run, and a block that takes what is written past it.
const SLOTS: usize = (MAX_RUN_BLOCKS + 1) * 64;
/// The slot of a cursor with nothing to do, which never advances.
const IDLE: usize = MAX_RUN_BLOCKS * 64 + 32;
/// The zeros after a scan's data. A run that begins at its very end reads no further.
pub const SLACK: usize = MAX_RUN_BLOCKS * 64 * MAX_ENTRY_BITS / 8 + 16;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
struct Memory {
    values: [[i16; SLOTS]; CURSORS],
    /// For each slot, where its look-up table begins.
    tables: [u16; SLOTS],
    /// For each slot, the first of the next block.
    limits: [u16; SLOTS],
    /// Each block's component.
    components: [u8; MAX_RUN_BLOCKS],
}

/// Why the cursors came to a halt.
pub struct Halt {
    pub cursor: usize,
    /// The MCUs of its run that it has finished: all, unless it `failed`.
    pub mcus: usize,
    /// Whether it met an undefined code.
    pub failed: bool,
}

pub struct Cursors<'a> {
    lookup: &'a LookupTables<'a>,
    /// What a skim needs of each entry, small enough for the L1 cache.
    skips: &'a [Skip],
    bytes: &'a [u8],
    end_bit: usize,
    memory: &'a mut Memory,
    /// The slot at which every run ends. Shorter runs begin later.
    end_slot: usize,
    first_slots: [usize; CURSORS],
    slots: [usize; CURSORS],
    bits: [usize; CURSORS],
    simd: Simd,
}

impl<'a> Cursors<'a> {
    pub fn new(
        lookup: &'a LookupTables<'a>,
        stream: &ScanData<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        assert!(
            stream.bytes.len() >= stream.len + SLACK && word_at(stream.bytes, 8 * stream.len) == 0
        );
        let memory = &mut scratch.zeroed::<Memory>(1)?[0];
        let blocks = MAX_RUN_BLOCKS / lookup.blocks().len() * lookup.blocks().len();
        for (i, block) in lookup.blocks().iter().cycle().take(blocks).enumerate() {
            let tables = &mut memory.tables[64 * i..][..64];
            tables.fill(block.ac as u16);
            tables[0] = block.dc as u16;
            tables[64 - LEAD..].fill(block.tail as u16);
            memory.components[i] = block.component as u8;
            memory.limits[64 * i..][..64].fill(64 * (i + 1) as u16);
        }
        (memory.tables[IDLE], memory.limits[IDLE]) = (lookup.entries.len() as u16 - 1, IDLE as u16);
        let end_bit = 8 * stream.len;
        Ok(Self {
            lookup,
            skips: &[],
            bytes: stream.bytes,
            end_bit,
            memory,
            end_slot: 64 * blocks,
            first_slots: [0; CURSORS],
            slots: [IDLE; CURSORS],
            bits: [end_bit; CURSORS],
            simd,
        })
    }

    /// The same cursors, now able to [`skim`](Self::skim) too.
    pub fn for_skimming(self, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let skips = scratch.zeroed(self.lookup.entries.len())?;
        skips.iter_mut().zip(self.lookup.entries).for_each(|(skip, entry)| *skip = entry.skip());
        Ok(Self { skips, ..self })
    }

    pub fn lookup(&self) -> &'a LookupTables<'a> {
        self.lookup
    }

    /// The most MCUs in a run.
    pub fn longest_run(&self) -> usize {
        self.end_slot / (64 * self.lookup.blocks().len())
    }

    /// Gives `cursor` a run of `mcus`, the first of which begins at `bit`.
    pub fn start(&mut self, cursor: usize, bit: usize, mcus: usize) {
        let slot = self.end_slot.checked_sub(64 * self.lookup.blocks().len() * mcus);
        self.slots[cursor] = slot.expect("a run fits its cursor");
        self.first_slots[cursor] = self.slots[cursor];
        self.bits[cursor] = bit.min(self.end_bit);
    }

    pub fn stop(&mut self, cursor: usize) {
        (self.slots[cursor], self.bits[cursor]) = (IDLE, self.end_bit);
    }

    pub fn is_idle(&self, cursor: usize) -> bool {
        self.slots[cursor] == IDLE
    }

    /// The position that `cursor` has reached.
    pub fn bit(&self, cursor: usize) -> usize {
        self.bits[cursor]
    }

    /// The blocks of the cursor's run, and one more.
    pub fn blocks(&mut self, cursor: usize) -> &mut [Block] {
        self.memory.values[cursor][self.first_slots[cursor]..self.end_slot + 64].as_chunks_mut().0
    }

    /// Zeroes every block, as [`decode`](Self::decode) needs.
    pub fn clear(&mut self) {
        self.memory.values.as_flattened_mut().fill(0);
    }

    /// Decodes until a cursor halts, or returns `None` if all are idle. It writes the coefficients
    /// that are not zero, and as coefficient 0 the difference from the block before.
    pub fn decode(&mut self) -> Option<Halt> {
        self.run::<CURSORS, false>()
    }

    /// As [`decode`](Self::decode) for the first `N` cursors, but it writes in place of coefficient
    /// 0 the low 16 bits of the block's position, also for the block before which it halts.
    pub fn skim<const N: usize>(&mut self) -> Option<Halt> {
        self.run::<N, true>()
    }

    fn run<const N: usize, const SKIM: bool>(&mut self) -> Option<Halt> {
        assert!(!SKIM || self.skips.len() == self.lookup.entries.len());
        if (0..N).all(|cursor| self.is_idle(cursor)) {
            return None;
        }
        let cursor = match self.simd.avx2() {
            // SAFETY: `simd` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            true => unsafe { self.run_avx2::<N, SKIM>() },
            _ => self.run_with::<SKIM>(Self::run_until_miss::<N, SKIM>),
        };
        let slot = self.slots[cursor];
        if SKIM {
            self.memory.values[cursor][slot] = self.bits[cursor] as i16;
        }
        let mcus = (slot - self.first_slots[cursor]) / (64 * self.lookup.blocks().len());
        Some(Halt { cursor, mcus, failed: slot != self.end_slot })
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn run_avx2<const N: usize, const SKIM: bool>(&mut self) -> usize {
        self.run_with::<SKIM>(|cursors| match N {
            CURSORS => avx2::run_until_miss::<SKIM>(cursors),
            _ => cursors.run_until_miss::<N, SKIM>(),
        })
    }

    /// Decodes long codes one by one as look-ups miss. Returns the cursor that halted.
    #[inline(always)]
    fn run_with<const SKIM: bool>(&mut self, run_until_miss: impl Fn(&mut Self) -> usize) -> usize {
        loop {
            let cursor = run_until_miss(self);
            let (mut bit, mut slot) = (self.bits[cursor], self.slots[cursor]);
            if slot == self.end_slot {
                return cursor;
            }
            let (component, is_dc) = (self.memory.components[slot / 64].into(), slot % 64 == 0);
            let word = word_at(self.bytes, bit);
            let Some(entry) = Entry::read(self.lookup.decoder(component, is_dc), is_dc, word)
            else {
                return cursor;
            };
            // SAFETY: the slot is inside a run, as an idle cursor never misses.
            unsafe { apply::<SKIM>(self.memory, cursor, &entry, word, &mut bit, &mut slot) };
            (self.bits[cursor], self.slots[cursor]) = (bit, slot);
        }
    }

    /// Returns the first cursor whose look-up misses.
    #[inline(always)]
    fn run_until_miss<const N: usize, const SKIM: bool>(&mut self) -> usize {
        let (bytes, entries, memory) = (self.bytes, self.lookup.entries, &mut *self.memory);
        let (skips, mut bits, mut slots) = (self.skips, self.bits, self.slots);
        let cursor = 'halt: loop {
            for cursor in 0..N {
                let (bit, slot) = (&mut bits[cursor], &mut slots[cursor]);
                debug_assert!(*bit / 8 + 8 <= bytes.len() && *slot <= IDLE);
                // SAFETY: a run begins at `end_bit` or before, and each entry fills a slot and
                // takes at most `MAX_ENTRY_BITS`, so the word lies within `SLACK`. Slots stay at or
                // below `end_slot` by `limits`, and each has a whole table; that of `end_slot` is
                // all misses. An idle cursor stays on zeros, so it reads only the first entry of
                // its table.
                unsafe {
                    let word = bytes.as_ptr().add(*bit / 8).cast::<u64>().read_unaligned();
                    let word = u64::from_be(word) << (*bit % 8);
                    let table = usize::from(*memory.tables.get_unchecked(*slot));
                    let index = table + (word >> (64 - INDEX_BITS)) as usize;
                    let entry = match SKIM {
                        true => &Entry::from_skip(*skips.get_unchecked(index)),
                        false => entries.get_unchecked(index),
                    };
                    if entry.advance == 0 {
                        break 'halt cursor;
                    }
                    apply::<SKIM>(memory, cursor, entry, word, bit, slot);
                }
            }
        };
        (self.bits, self.slots) = (bits, slots);
        cursor
    }
}

/// Applies `entry`, whose bits are at the top of `word`.
///
/// A run of zeros that passes the end of the block puts its value last, as in Pillow.
///
/// # Safety
/// `slot` is inside a run or is `IDLE`, and the entry advances.
#[inline(always)]
unsafe fn apply<const SKIM: bool>(
    memory: &mut Memory,
    cursor: usize,
    entry: &Entry,
    word: u64,
    bit: &mut usize,
    slot: &mut usize,
) {
    let values = memory.values[cursor].as_mut_ptr();
    // SAFETY: such a slot is more than `LEAD` before `SLOTS`, and its limit is from 1 to `IDLE`.
    unsafe {
        let limit = usize::from(*memory.limits.get_unchecked(*slot));
        let next = (*slot + usize::from(entry.advance)).min(limit);
        if SKIM {
            values.add(*slot).write(*bit as i16);
        } else {
            widen(&entry.lead, values.add(*slot));
            let number = word.wrapping_shr(u32::from(entry.bits).wrapping_neg()) as i16;
            values.add(next - 1).write(number.wrapping_add(i16::from_le_bytes(entry.bias)));
        }
        (*bit, *slot) = (*bit + usize::from(entry.bits), next);
    }
}

/// Spelt out for x86, where the compiler would do it a byte at a time.
///
/// # Safety
/// `to` has room for the values.
#[inline(always)]
unsafe fn widen(lead: &[i8; LEAD], to: *mut i16) {
    // SAFETY: every x86-64 processor has SSE2, and the store is of `LEAD` values.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::*;
        let bytes = _mm_cvtsi32_si128(bytemuck::cast(*lead));
        _mm_storel_epi64(to.cast(), _mm_srai_epi16::<8>(_mm_unpacklo_epi8(bytes, bytes)));
    }
    // SAFETY: the caller has made sure of the room.
    #[cfg(not(target_arch = "x86_64"))]
    unsafe {
        to.cast::<[i16; LEAD]>().write(lead.map(i16::from));
    }
}
