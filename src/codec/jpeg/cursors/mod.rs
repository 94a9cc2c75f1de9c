//! The Huffman kernel: several cursors into one scan, advanced in turn.
//!
//! A look-up must wait for the one before it, but not for those of other cursors, so the processor
//! overlaps them. That holds only while no branch depends on the data. So a cursor's whole state is
//! a bit position and a *slot*, the offset in bytes of its next coefficient in a run of blocks.
//! Tables indexed by the slot say which look-up table applies and where the block ends. An odd slot
//! means that the cursor is halfway through a long code.

#[cfg(target_arch = "x86_64")]
mod avx2;

use fearless_simd::prelude::*;
use fearless_simd::{i8x16, i32x4, u64x2};

use super::header::Header;
use super::huffman::extend;
use super::lookup::{
    BlockCodes, Entry, IDLE_TABLE, INDEX_BITS, LEAD, LookupTables, MAX_ENTRY_BITS, MISS_TABLE,
    PREFIX_BITS, PREFIX_SLOTS, Skip,
};
use super::unstuff::{ScanData, word_at};
use super::{Block, Error};
use crate::sys::simd::{Vectors, with_vectors};
use crate::sys::{Kept, Scratch, Simd};

/// A look-up takes about 20 cycles, in which the processor can work on six. No more fit the
/// registers of x86-64.
pub const CURSORS: usize = 6;
/// The most blocks in a run.
pub const MAX_RUN_BLOCKS: usize = 48;
/// The slots of a block.
const BLOCK: usize = size_of::<Block>();
/// A run, and a block that takes what is written past it.
const SLOTS: usize = (MAX_RUN_BLOCKS + 1) * BLOCK;
/// A cache line before the first slot, since a cursor also writes the value before its own.
const BEFORE: usize = 64;
/// The blocks that a slot can lie in or before.
const STARTS: usize = MAX_RUN_BLOCKS + 2;
/// The slot of a cursor with nothing to do, which never advances.
const IDLE: usize = MAX_RUN_BLOCKS * BLOCK + BLOCK / 2;
/// The zeros after a scan's data. A run that begins at its very end reads no further.
pub const SLACK: usize = MAX_RUN_BLOCKS * 64 * MAX_ENTRY_BITS / 8 + 16;

/// All that the loop touches but the scan, so that one register reaches it.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(256))]
struct Memory {
    values: [[u8; BEFORE + SLOTS]; CURSORS],
    /// For each slot, where its look-up table begins.
    tables: [u16; SLOTS],
    /// For each slot, the step to the next block, which is negative as that of a [`Skip`] is.
    room: [i8; SLOTS],
    /// Positions, counted from address 0.
    bits: [u64; CURSORS],
    slots: [usize; CURSORS],
    /// The low half of the position of each block that a skim has reached.
    starts: [[u32; STARTS]; CURSORS],
    /// Each block's component.
    components: [u8; MAX_RUN_BLOCKS],
    lookup: LookupTables,
}

/// All that is needed to decode from the start of an MCU.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct SyncPoint {
    pub bit: u32,
    /// The last DC coefficient of each component.
    pub dc: [i16; 4],
}

impl SyncPoint {
    pub fn at(bit: usize) -> Self {
        Self { bit: bit as u32, dc: [0; 4] }
    }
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
    codes: BlockCodes<'a>,
    bytes: &'a [u8],
    /// The position of the first of `bytes`.
    origin: u64,
    end_bit: usize,
    /// It outlives the sample, since the next file may have the same Huffman tables.
    memory: Kept<'a, Memory>,
    /// The slot at which every run ends. Shorter runs begin later.
    end_slot: usize,
    longest_run: usize,
    first_slots: [usize; CURSORS],
    /// The MCUs of each cursor's run.
    runs: [usize; CURSORS],
    simd: Simd,
}

impl<'a> Cursors<'a> {
    /// Idle cursors for a file of one scan, whose components are in the frame's order.
    pub fn new(
        header: &Header<'a>,
        stream: &ScanData<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, Error> {
        assert!(
            stream.bytes.len() >= stream.len + SLACK && word_at(stream.bytes, 8 * stream.len) == 0
        );
        let mut memory = scratch.kept::<Memory>()?;
        let codes = memory.lookup.prepare(header, simd, scratch)?;
        let longest_run = MAX_RUN_BLOCKS / codes.blocks().len();
        let end_slot = BLOCK * longest_run * codes.blocks().len();
        let (tables, per_mcu) = (memory.tables.as_chunks_mut::<BLOCK>().0, codes.blocks().len());
        for (tables, block) in tables.iter_mut().zip(codes.blocks()) {
            let pairs = tables.as_chunks_mut().0;
            pairs.fill([block.ac as u16, block.long as u16]);
            pairs[0][0] = block.dc as u16;
            pairs[64 - LEAD..].iter_mut().for_each(|pair| pair[0] = block.tail as u16);
        }
        (per_mcu..end_slot / BLOCK).for_each(|i| tables[i] = tables[i - per_mcu]);
        for (component, block) in memory.components.iter_mut().zip(codes.blocks().iter().cycle()) {
            *component = block.component as u8;
        }
        let room = std::array::from_fn(|slot| (slot as isize - BLOCK as isize) as i8);
        memory.room.as_chunks_mut::<BLOCK>().0.fill(room);
        memory.tables[end_slot] = MISS_TABLE as u16;
        memory.tables[IDLE] = IDLE_TABLE as u16;
        memory.values.as_flattened_mut().fill(0);
        let mut cursors = Self {
            codes,
            bytes: stream.bytes,
            // No address has more than 61 bits.
            origin: 8 * stream.bytes.as_ptr().expose_provenance() as u64,
            end_bit: 8 * stream.len,
            memory,
            end_slot,
            longest_run,
            first_slots: [0; CURSORS],
            runs: [0; CURSORS],
            simd,
        };
        (0..CURSORS).for_each(|cursor| cursors.stop(cursor));
        Ok(cursors)
    }

    /// The most MCUs in a run.
    pub fn longest_run(&self) -> usize {
        self.longest_run
    }

    /// Gives `cursor` a run of `mcus`, the first of which begins at `bit`.
    pub fn start(&mut self, cursor: usize, bit: usize, mcus: usize) {
        let slot = self.end_slot.checked_sub(BLOCK * self.codes.blocks().len() * mcus);
        let slot = slot.expect("a run fits its cursor");
        (self.first_slots[cursor], self.runs[cursor]) = (slot, mcus);
        self.memory.slots[cursor] = slot;
        self.memory.bits[cursor] = self.origin + bit.min(self.end_bit) as u64;
    }

    pub fn stop(&mut self, cursor: usize) {
        self.memory.slots[cursor] = IDLE;
        self.memory.bits[cursor] = self.origin + self.end_bit as u64;
    }

    pub fn is_idle(&self, cursor: usize) -> bool {
        self.memory.slots[cursor] == IDLE
    }

    /// The position that `cursor` has reached.
    pub fn bit(&self, cursor: usize) -> usize {
        (self.memory.bits[cursor] - self.origin) as usize
    }

    /// The blocks of a decoded run, which must be zeroed before the next.
    pub fn blocks(&mut self, cursor: usize) -> &mut [Block] {
        let values = &mut self.memory.values[cursor][BEFORE..];
        bytemuck::cast_slice_mut(&mut values[self.first_slots[cursor]..self.end_slot])
    }

    /// Gives `ends` the point after each MCU of a skimmed run, which began with the coefficients `dc`.
    pub fn mcu_ends(&self, cursor: usize, mut dc: [i16; 4], ends: &mut [SyncPoint]) {
        let (per_mcu, origin) = (self.codes.blocks().len(), self.origin as u32);
        let starts = &self.memory.starts[cursor][self.first_slots[cursor] / BLOCK..];
        let starts = &starts[..=ends.len() * per_mcu];
        let decoders = [0, 1, 2, 3].map(|component| self.codes.decoder(component, true));
        let (bytes, mut sums) = (self.bytes, [0; MAX_RUN_BLOCKS]);
        self.simd.vectorised(
            #[inline(always)]
            || {
                let blocks = starts[..starts.len() - 1].iter().zip(&self.memory.components);
                for ((start, &component), sum) in blocks.zip(&mut sums) {
                    let c = usize::from(component) % 4;
                    let word = word_at(bytes, start.wrapping_sub(origin) as usize);
                    let (length, size) = decoders[c].read(word).unwrap_or_default();
                    dc[c] = dc[c].wrapping_add(extend(word << length, size.into()));
                    *sum = dc[c];
                }
            },
        );
        for (mcu, end) in ends.iter_mut().enumerate() {
            *end = SyncPoint::at(starts[(mcu + 1) * per_mcu].wrapping_sub(origin) as usize);
        }
        for (c, last) in self.codes.last_blocks().into_iter().flatten().enumerate() {
            for (mcu, end) in ends.iter_mut().enumerate() {
                end.dc[c % 4] = sums[mcu * per_mcu + last];
            }
        }
    }

    /// Decodes until a cursor halts, or returns `None` if all are idle. It writes the coefficients
    /// that are not zero, and as coefficient 0 the difference from the block before.
    pub fn decode(&mut self) -> Option<Halt> {
        self.run::<CURSORS, false>()
    }

    /// As [`decode`](Self::decode) for the first `N` cursors, but it notes only where blocks begin.
    pub fn skim<const N: usize>(&mut self) -> Option<Halt> {
        self.run::<N, true>()
    }

    #[inline]
    fn run<const N: usize, const SKIM: bool>(&mut self) -> Option<Halt> {
        if (0..N).all(|cursor| self.is_idle(cursor)) {
            return None;
        }
        let cursor = match self.simd.vectors() {
            // SAFETY: `simd` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            Some(_) if self.simd.avx2() && N == CURSORS => unsafe { self.run_avx2::<SKIM>() },
            Some(vectors) => with_vectors!(vectors, |v| {
                self.run_portable::<N, SKIM>(
                    #[inline(always)]
                    |lead| widen(v, lead),
                )
            }),
            None => self.run_portable::<N, SKIM>(|lead| bytemuck::cast(lead.map(i16::from))),
        };
        let slot = self.memory.slots[cursor];
        let failed = slot != self.end_slot;
        let mcus = match failed {
            true => (slot - self.first_slots[cursor]) / (BLOCK * self.codes.blocks().len()),
            false => self.runs[cursor],
        };
        Some(Halt { cursor, mcus, failed })
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe,popcnt")]
    fn run_avx2<const SKIM: bool>(&mut self) -> usize {
        // SAFETY: `new`, `start` and `stop` have set the memory up, and `bytes` is borrowed.
        self.run_with::<SKIM>(|memory| unsafe { avx2::run_until_miss::<SKIM>(memory) })
    }

    #[inline(always)]
    fn run_portable<const N: usize, const SKIM: bool>(
        &mut self,
        widen: impl Fn([i8; LEAD]) -> u64 + Copy,
    ) -> usize {
        self.run_with::<SKIM>(
            #[inline(always)]
            // SAFETY: `new`, `start` and `stop` have set the memory up, and `bytes` is borrowed.
            |memory| unsafe { memory.run_until_miss::<N, SKIM>(widen) },
        )
    }

    /// Decodes a symbol by itself wherever a look-up misses. Returns the cursor that halted.
    #[inline(always)]
    fn run_with<const SKIM: bool>(
        &mut self,
        run_until_miss: impl Fn(&mut Memory) -> usize,
    ) -> usize {
        let memory = &mut *self.memory;
        loop {
            let cursor = run_until_miss(memory);
            let (bit, slot) = (memory.bits[cursor], memory.slots[cursor]);
            if slot == self.end_slot {
                return cursor;
            }
            let (bit, slot) = match slot % 2 {
                0 => (bit, slot),
                _ => (bit - u64::from(PREFIX_BITS), slot - PREFIX_SLOTS),
            };
            let (component, is_dc) = (memory.components[slot / BLOCK].into(), slot % BLOCK == 0);
            let word = word_at(self.bytes, (bit - self.origin) as usize);
            let Some(entry) = Entry::read(self.codes.decoder(component, is_dc), is_dc, word) else {
                return cursor;
            };
            let next = slot + (2 * usize::from(entry.advance)).min(BLOCK - slot % BLOCK);
            if !SKIM {
                *memory.value_before(cursor, next) = entry.last_value(word).to_ne_bytes();
            }
            (memory.bits[cursor], memory.slots[cursor]) = (bit + u64::from(entry.bits()), next);
        }
    }
}

impl Memory {
    #[inline(always)]
    fn value_before(&mut self, cursor: usize, slot: usize) -> &mut [u8; 2] {
        self.values[cursor][..BEFORE + slot].last_chunk_mut().expect("there are bytes before")
    }

    /// Returns the first cursor whose look-up misses.
    ///
    /// A run of zeros that passes the end of the block puts its value last, as in Pillow.
    ///
    /// A look-up's last value is stored with the next one's leading values. Its address is known
    /// late, and such a store holds up the loads of all cursors: at once, it takes half as long again.
    ///
    /// # Safety
    /// The tables and the cursors are as [`Cursors`] has set them, for a scan that is still there.
    #[inline(always)]
    unsafe fn run_until_miss<const N: usize, const SKIM: bool>(
        &mut self,
        widen: impl Fn([i8; LEAD]) -> u64 + Copy,
    ) -> usize {
        // The compiler does not unroll a loop this long, and would then keep the cursors in memory.
        macro_rules! each_cursor {
            ($cursor:ident => $body:expr) => {
                each_cursor!($cursor in 0 1 2 3 4 5 => $body)
            };
            ($cursor:ident in $($number:literal)* => $body:expr) => {{
                const { assert!([$($number),*].len() == CURSORS) };
                $(if $number < N { let $cursor: usize = $number; $body })*
            }};
        }
        let mut states = [State { bit: 0, slot: 0, last: 0 }; CURSORS];
        each_cursor!(cursor => {
            let (bit, slot) = (self.bits[cursor], self.slots[cursor]);
            let last = if SKIM { 0 } else { i16::from_ne_bytes(*self.value_before(cursor, slot)) };
            states[cursor] = State { bit, slot, last };
        });
        let halted = loop {
            // SAFETY: the caller's promise.
            each_cursor!(cursor => match unsafe { self.step::<SKIM>(cursor, states[cursor], widen) } {
                Some(next) => states[cursor] = next,
                None => break cursor,
            });
        };
        each_cursor!(cursor => {
            let State { bit, slot, last } = states[cursor];
            (self.bits[cursor], self.slots[cursor]) = (bit, slot);
            if !SKIM {
                *self.value_before(cursor, slot) = last.to_ne_bytes();
            }
        });
        halted
    }

    /// One look-up, unless it misses.
    ///
    /// # Safety
    /// As for [`run_until_miss`](Self::run_until_miss), and the state is this cursor's.
    #[inline(always)]
    unsafe fn step<const SKIM: bool>(
        &mut self,
        cursor: usize,
        State { bit, slot, mut last }: State,
        widen: impl Fn([i8; LEAD]) -> u64,
    ) -> Option<State> {
        debug_assert!(slot <= IDLE);
        // SAFETY: a run begins at `end_bit` or before, and each coefficient, zero or not, takes at
        // most `MAX_ENTRY_BITS`, so the word lies within `SLACK`. Slots stay at or below `end_slot`
        // by `room`, and each has a whole table; that of `end_slot` is all misses. An idle cursor
        // stays on zeros, so it reads only the first entry of its table. All these slots are more
        // than `LEAD` values before `SLOTS`.
        unsafe {
            let word = std::ptr::with_exposed_provenance::<u64>((bit / 8) as usize);
            let word = u64::from_be(word.read_unaligned()) << (bit % 8);
            if SKIM {
                // A block's last such note is made at its first slot.
                let block = slot.wrapping_add(BLOCK - 1) / BLOCK;
                *self.starts[cursor].get_unchecked_mut(block) = bit as u32;
            }
            let table = usize::from(*self.tables.get_unchecked(slot));
            let index = table + (word >> (64 - INDEX_BITS)) as usize;
            let Skip { bits: taken, step } = *self.lookup.skips.get_unchecked(index);
            if step == Skip::MISS.step {
                cold();
                return None;
            }
            let room = isize::from(*self.room.get_unchecked(slot));
            if !SKIM {
                let entry = self.lookup.entries.get_unchecked(index);
                let value = self.values[cursor].as_mut_ptr().add(BEFORE + slot).cast::<i16>();
                value.sub(1).write_unaligned(last);
                value.cast::<u64>().write_unaligned(widen(entry.lead));
                last = entry.last_value(word);
            }
            Some(State {
                bit: bit + u64::from(taken),
                slot: slot.wrapping_sub_signed(isize::from(step).max(room)),
                last,
            })
        }
    }
}

/// What a cursor keeps in registers.
#[derive(Clone, Copy)]
struct State {
    bit: u64,
    slot: usize,
    /// The value before the slot, which is not stored yet.
    last: i16,
}

/// The values in 16 bits each. The compiler would do it a byte at a time.
#[inline(always)]
fn widen<V: Vectors>(v: V, lead: [i8; LEAD]) -> u64 {
    let bytes: i8x16<V> = i32x4::load_array(v, [bytemuck::cast(lead), 0, 0, 0]).bitcast();
    bytes.widen().0.bitcast::<u64x2<V>>()[0]
}

/// Tells the compiler that a branch is rare.
#[cold]
fn cold() {}
