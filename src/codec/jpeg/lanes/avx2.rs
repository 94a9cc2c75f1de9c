//! The loop of [`Lanes::take_listed_steps`] for all four lanes, in assembly.
//!
//! It needs every register that there is. The compiler keeps half of the lanes' state in memory,
//! and its loop takes a sixth longer.

use std::arch::asm;
use std::mem::offset_of;

use super::{INDEX, Lanes, Memory, SLOTS, Step};

/// Leaves the stream's bits, counted from `$origin`, at the top of `$word`, and the number of their
/// step in `index`.
#[rustfmt::skip]
macro_rules! look_up {
    ($lane:literal, $origin:literal, $word:literal) => { concat!(
        "mov {index}, {bit", $lane, "}\n",
        "shr {index}, 3\n",
        "movbe {index}, [", $origin, " + {index}]\n",
        "mov {spare:e}, {bit", $lane, ":e}\n",
        "and {spare:e}, 7\n",
        "shlx ", $word, ", {index}, {spare}\n",
        "movzx {spare:e}, word ptr [{memory} + 2 * {slot", $lane, "} + {tables}]\n",
        "mov {index}, ", $word, "\n",
        "shr {index}, {unused_bits}\n",
        "add {index:e}, {spare:e}\n",
    ) };
}

/// Reads the step's advance from `$place`. With none it halts, and otherwise does `$first` and then
/// moves the slot on.
#[rustfmt::skip]
macro_rules! advance {
    ($lane:literal, $place:literal, $($first:expr),*) => { concat!(
        "movzx {spare:e}, byte ptr [", $place, "]\n",
        "test {spare:e}, {spare:e}\n",
        "jz 3", $lane, "f\n",
        $($first,)*
        "add {spare}, {slot", $lane, "}\n",
        "movzx {slot", $lane, ":e}, word ptr [{memory} + 2 * {slot", $lane, "} + {limits}]\n",
        "cmp {spare}, {slot", $lane, "}\n",
        "cmovb {slot", $lane, "}, {spare}\n",
    ) };
}

/// The address of the value at the lane's slot.
#[rustfmt::skip]
macro_rules! value {
    ($lane:literal) => { concat!("{memory} + 2 * {slot", $lane, "} + {lane_size} * ", $lane) };
}

#[rustfmt::skip]
macro_rules! decode {
    ($lane:literal) => { concat!(
        look_up!($lane, "0", "{extra}"),
        advance!($lane, "{steps} + 8 * {index} + 7",
            "vpmovsxbw xmm0, qword ptr [{steps} + 8 * {index}]\n",
            "vmovq [", value!($lane), "], xmm0\n"),
        "movzx {spare:e}, byte ptr [{steps} + 8 * {index} + 6]\n",
        "add {bit", $lane, "}, {spare}\n",
        "neg {spare:e}\n",
        "shrx {extra}, {extra}, {spare}\n",
        "add {extra:e}, [{steps} + 8 * {index} + 4]\n",
        "mov [", value!($lane), " - 2], {extra:x}\n",
    ) };
}

#[rustfmt::skip]
macro_rules! skim {
    ($lane:literal) => { concat!(
        look_up!($lane, "{extra}", "{index}"),
        advance!($lane, "{steps} + 2 * {index} + 1", "mov [", value!($lane), "], {bit", $lane, ":x}\n"),
        "movzx {spare:e}, byte ptr [{steps} + 2 * {index}]\n",
        "add {bit", $lane, "}, {spare}\n",
    ) };
}

const _: () = assert!(
    offset_of!(Memory, values) == 0
        && size_of::<Step>() == 8
        && offset_of!(Step, bias) == 4
        && offset_of!(Step, bits) == 6
        && offset_of!(Step, advance) == 7
);

/// Returns the first lane for which the tables list no step.
#[inline]
#[target_feature(enable = "avx2,bmi2,movbe")]
pub fn take_listed_steps<const SKIM: bool>(lanes: &mut Lanes<'_>) -> usize {
    // A skim keeps the stream's address in `extra`. A decode needs that register for the word, so
    // it counts bits from address 0. No address has more than 57 bits.
    let start = lanes.bytes.as_ptr().expose_provenance();
    let origin = if SKIM { 0 } else { 8 * start };
    let [mut bit0, mut bit1, mut bit2, mut bit3] = lanes.bits.map(|bit| origin + bit);
    let [slot0, slot1, slot2, slot3] = &mut lanes.slots;
    let lane: usize;
    macro_rules! run {
        ($step:ident, $steps:expr) => {
            asm!(
                ".p2align 6",
                "2:", $step!(0), $step!(1), $step!(2), $step!(3), "jmp 2b",
                // A lane halts with zero in `spare`, and counts it up to its number on the way out.
                "33: inc {spare}", "32: inc {spare}", "31: inc {spare}", "30:",
                bit0 = inout(reg) bit0, slot0 = inout(reg) *slot0,
                bit1 = inout(reg) bit1, slot1 = inout(reg) *slot1,
                bit2 = inout(reg) bit2, slot2 = inout(reg) *slot2,
                bit3 = inout(reg) bit3, slot3 = inout(reg) *slot3,
                memory = in(reg) &raw mut *lanes.memory,
                steps = in(reg) $steps.as_ptr(),
                extra = inout(reg) start => _,
                index = out(reg) _,
                spare = out(reg) lane,
                out("xmm0") _,
                tables = const offset_of!(Memory, tables),
                limits = const offset_of!(Memory, limits),
                lane_size = const 2 * SLOTS,
                unused_bits = const 64 - INDEX,
                options(nostack),
            )
        };
    }
    // SAFETY: it reads and writes the same places as its plain twin, which shows them to be in
    // bounds. It loads 8 bytes where the twin loads 4 or 2, but none outside the step.
    unsafe {
        match SKIM {
            true => run!(skim, lanes.strides),
            false => run!(decode, lanes.steps.steps),
        }
    }
    lanes.bits = [bit0, bit1, bit2, bit3].map(|bit| bit - origin);
    lane
}
