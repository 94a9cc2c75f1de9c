//! The Huffman kernel: several places in one scan, stepped in turn.
//!
//! A step must wait for the one before it, but not for those of other lanes, so the processor
//! overlaps them. That holds only while no branch depends on the data. So a lane's whole state is
//! a bit position and a *slot*, the place of its next coefficient in a run of blocks, and tables
//! indexed by the slot say which steps apply and where the block ends.

#[cfg(target_arch = "x86_64")]
mod avx2;

use super::Block;
use super::steps::{INDEX, LEAD, LONGEST, Step, Steps, Stride};
use super::unstuff::{Stream, word_at};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// Three hide most of a step's latency. Five no longer fit the registers.
pub const LANES: usize = 4;
/// The most blocks in a run.
const RUN: usize = 48;
/// A run, and a block that takes what is written past it.
const SLOTS: usize = (RUN + 1) * 64;
/// The slot of a lane with nothing to do, which steps on the spot.
const IDLE: usize = RUN * 64 + 32;
/// The zeros after a stream. A run that begins at its very end reads no further.
pub const SLACK: usize = RUN * 64 * LONGEST / 8 + 16;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
struct Memory {
    values: [[i16; SLOTS]; LANES],
    /// For each slot, where its table of steps begins.
    tables: [u16; SLOTS],
    /// For each slot, the first of the next block.
    limits: [u16; SLOTS],
    /// For each block, whose it is.
    components: [u8; RUN],
}

/// Why the lanes came to a halt.
pub struct Halt {
    pub lane: usize,
    /// The MCUs of its run that it has finished: all, unless it `failed`.
    pub mcus: usize,
    /// Whether it met an undefined code.
    pub failed: bool,
}

pub struct Lanes<'a> {
    steps: &'a Steps<'a>,
    /// What a skim needs of each step, small enough for the fastest cache.
    strides: &'a [Stride],
    bytes: &'a [u8],
    end_bit: usize,
    memory: &'a mut Memory,
    /// The slot at which every run ends. Shorter runs begin later.
    end_slot: usize,
    first_slots: [usize; LANES],
    slots: [usize; LANES],
    bits: [usize; LANES],
    simd: Simd,
}

impl<'a> Lanes<'a> {
    pub fn new(
        steps: &'a Steps<'a>,
        stream: &Stream<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        assert!(
            stream.bytes.len() >= stream.len + SLACK && word_at(stream.bytes, 8 * stream.len) == 0
        );
        let memory = &mut scratch.zeroed::<Memory>(1)?[0];
        let blocks = RUN / steps.blocks().len() * steps.blocks().len();
        for (i, block) in steps.blocks().iter().cycle().take(blocks).enumerate() {
            let tables = &mut memory.tables[64 * i..][..64];
            tables.fill(block.ac as u16);
            tables[0] = block.dc as u16;
            tables[64 - LEAD..].fill(block.tail as u16);
            memory.components[i] = block.component as u8;
            memory.limits[64 * i..][..64].fill(64 * (i + 1) as u16);
        }
        (memory.tables[IDLE], memory.limits[IDLE]) = (steps.steps.len() as u16 - 1, IDLE as u16);
        let end_bit = 8 * stream.len;
        Ok(Self {
            steps,
            strides: &[],
            bytes: stream.bytes,
            end_bit,
            memory,
            end_slot: 64 * blocks,
            first_slots: [0; LANES],
            slots: [IDLE; LANES],
            bits: [end_bit; LANES],
            simd,
        })
    }

    /// As [`new`](Self::new), for lanes that can also [`skim`](Self::skim).
    pub fn for_skimming(
        steps: &'a Steps<'a>,
        stream: &Stream<'a>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let strides = scratch.zeroed(steps.steps.len())?;
        strides.iter_mut().zip(steps.steps).for_each(|(stride, step)| *stride = step.stride());
        Ok(Self { strides, ..Self::new(steps, stream, simd, scratch)? })
    }

    pub fn steps(&self) -> &'a Steps<'a> {
        self.steps
    }

    /// The most MCUs in a run.
    pub fn longest_run(&self) -> usize {
        self.end_slot / (64 * self.steps.blocks().len())
    }

    /// Gives `lane` a run of `mcus`, the first of which begins at `bit`.
    pub fn start(&mut self, lane: usize, bit: usize, mcus: usize) {
        let slot = self.end_slot.checked_sub(64 * self.steps.blocks().len() * mcus);
        self.slots[lane] = slot.expect("a run fits its lane");
        self.first_slots[lane] = self.slots[lane];
        self.bits[lane] = bit.min(self.end_bit);
    }

    pub fn rest(&mut self, lane: usize) {
        (self.slots[lane], self.bits[lane]) = (IDLE, self.end_bit);
    }

    pub fn is_resting(&self, lane: usize) -> bool {
        self.slots[lane] == IDLE
    }

    /// The position that `lane` has reached.
    pub fn bit(&self, lane: usize) -> usize {
        self.bits[lane]
    }

    /// The blocks of the lane's run, and one more.
    pub fn blocks(&mut self, lane: usize) -> &mut [Block] {
        self.memory.values[lane][self.first_slots[lane]..self.end_slot + 64].as_chunks_mut().0
    }

    /// Zeroes every block, as [`decode`](Self::decode) needs.
    pub fn clear(&mut self) {
        self.memory.values.as_flattened_mut().fill(0);
    }

    /// Steps until a lane halts, or returns `None` if all rest. It writes the coefficients that
    /// are not zero, and as coefficient 0 the difference from the block before.
    pub fn decode(&mut self) -> Option<Halt> {
        self.run::<LANES, false>()
    }

    /// As [`decode`](Self::decode) for the first `N` lanes, but it writes in place of coefficient
    /// 0 the low 16 bits of the block's position, also for the block before which it halts.
    pub fn skim<const N: usize>(&mut self) -> Option<Halt> {
        self.run::<N, true>()
    }

    fn run<const N: usize, const SKIM: bool>(&mut self) -> Option<Halt> {
        assert!(!SKIM || self.strides.len() == self.steps.steps.len());
        if (0..N).all(|lane| self.is_resting(lane)) {
            return None;
        }
        let lane = match self.simd.avx2() {
            // SAFETY: `simd` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            true => unsafe { self.step_on_avx2::<N, SKIM>() },
            _ => self.step_on::<SKIM>(Self::take_listed_steps::<N, SKIM>),
        };
        let slot = self.slots[lane];
        if SKIM {
            self.memory.values[lane][slot] = self.bits[lane] as i16;
        }
        let mcus = (slot - self.first_slots[lane]) / (64 * self.steps.blocks().len());
        Some(Halt { lane, mcus, failed: slot != self.end_slot })
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn step_on_avx2<const N: usize, const SKIM: bool>(&mut self) -> usize {
        self.step_on::<SKIM>(|lanes| match N {
            LANES => avx2::take_listed_steps::<SKIM>(lanes),
            _ => lanes.take_listed_steps::<N, SKIM>(),
        })
    }

    /// Returns the lane that halted.
    #[inline(always)]
    fn step_on<const SKIM: bool>(
        &mut self,
        take_listed_steps: impl Fn(&mut Self) -> usize,
    ) -> usize {
        loop {
            let lane = take_listed_steps(self);
            let (mut bit, mut slot) = (self.bits[lane], self.slots[lane]);
            if slot == self.end_slot {
                return lane;
            }
            let (component, is_dc) = (self.memory.components[slot / 64].into(), slot % 64 == 0);
            let word = word_at(self.bytes, bit);
            let Some(step) = Step::read(self.steps.decoder(component, is_dc), is_dc, word) else {
                return lane;
            };
            // SAFETY: the slot is inside a run, as the idle one always has a listed step.
            unsafe { take::<SKIM>(self.memory, lane, &step, word, &mut bit, &mut slot) };
            (self.bits[lane], self.slots[lane]) = (bit, slot);
        }
    }

    /// Returns the first lane for which the tables list no step.
    #[inline(always)]
    fn take_listed_steps<const N: usize, const SKIM: bool>(&mut self) -> usize {
        let (bytes, steps, memory) = (self.bytes, self.steps.steps, &mut *self.memory);
        let (strides, mut bits, mut slots) = (self.strides, self.bits, self.slots);
        let lane = 'halt: loop {
            for lane in 0..N {
                let (bit, slot) = (&mut bits[lane], &mut slots[lane]);
                debug_assert!(*bit / 8 + 8 <= bytes.len() && *slot <= IDLE);
                // SAFETY: a run begins at `end_bit` or before, and each step fills a slot and takes
                // at most `LONGEST` bits, so the word lies within `SLACK`. Slots stay at or below
                // `end_slot` by `limits`, and each has a whole table; that of `end_slot` lists no
                // step. An idle lane stays on zeros, so it reads the first step of its table alone.
                unsafe {
                    let word = bytes.as_ptr().add(*bit / 8).cast::<u64>().read_unaligned();
                    let word = u64::from_be(word) << (*bit % 8);
                    let table = usize::from(*memory.tables.get_unchecked(*slot));
                    let index = table + (word >> (64 - INDEX)) as usize;
                    let step = match SKIM {
                        true => &Step::of_stride(*strides.get_unchecked(index)),
                        false => steps.get_unchecked(index),
                    };
                    if step.advance == 0 {
                        break 'halt lane;
                    }
                    take::<SKIM>(memory, lane, step, word, bit, slot);
                }
            }
        };
        (self.bits, self.slots) = (bits, slots);
        lane
    }
}

/// Takes `step`, whose bits are at the top of `word`.
///
/// A run of zeros that passes the end of the block puts its value last, as in Pillow.
///
/// # Safety
/// `slot` is inside a run or is `IDLE`, and the step advances.
#[inline(always)]
unsafe fn take<const SKIM: bool>(
    memory: &mut Memory,
    lane: usize,
    step: &Step,
    word: u64,
    bit: &mut usize,
    slot: &mut usize,
) {
    let values = memory.values[lane].as_mut_ptr();
    // SAFETY: such a slot is more than `LEAD` before `SLOTS`, and its limit is from 1 to `IDLE`.
    unsafe {
        let limit = usize::from(*memory.limits.get_unchecked(*slot));
        let next = (*slot + usize::from(step.advance)).min(limit);
        if SKIM {
            values.add(*slot).write(*bit as i16);
        } else {
            widen(&step.lead, values.add(*slot));
            let number = word.wrapping_shr(u32::from(step.bits).wrapping_neg()) as i16;
            values.add(next - 1).write(number.wrapping_add(i16::from_le_bytes(step.bias)));
        }
        (*bit, *slot) = (*bit + usize::from(step.bits), next);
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
