//! The loop of [`Cursors::run_until_miss`] for all four cursors, in assembly.
//!
//! It needs every register that there is. The compiler keeps half of the cursors' state in memory,
//! and its loop takes a sixth longer.

use std::arch::asm;
use std::mem::offset_of;

use super::{Cursors, Entry, INDEX_BITS, Memory, SLOTS};

/// Leaves the stream's bits, counted from `$origin`, at the top of `$word`, and the number of their
/// entry in `index`.
#[rustfmt::skip]
macro_rules! look_up {
    ($cursor:literal, $origin:literal, $word:literal) => { concat!(
        "mov {index}, {bit", $cursor, "}\n",
        "shr {index}, 3\n",
        "movbe {index}, [", $origin, " + {index}]\n",
        "mov {spare:e}, {bit", $cursor, ":e}\n",
        "and {spare:e}, 7\n",
        "shlx ", $word, ", {index}, {spare}\n",
        "movzx {spare:e}, word ptr [{memory} + 2 * {slot", $cursor, "} + {tables}]\n",
        "mov {index}, ", $word, "\n",
        "shr {index}, {unused_bits}\n",
        "add {index:e}, {spare:e}\n",
    ) };
}

/// Reads the entry's advance from `$offset`. It halts on a miss, and otherwise does `$first` and
/// then moves the slot on.
#[rustfmt::skip]
macro_rules! advance {
    ($cursor:literal, $offset:literal, $($first:expr),*) => { concat!(
        "movzx {spare:e}, byte ptr [", $offset, "]\n",
        "test {spare:e}, {spare:e}\n",
        "jz 3", $cursor, "f\n",
        $($first,)*
        "add {spare}, {slot", $cursor, "}\n",
        "movzx {slot", $cursor, ":e}, word ptr [{memory} + 2 * {slot", $cursor, "} + {limits}]\n",
        "cmp {spare}, {slot", $cursor, "}\n",
        "cmovb {slot", $cursor, "}, {spare}\n",
    ) };
}

/// The address of the value at the cursor's slot.
#[rustfmt::skip]
macro_rules! value {
    ($cursor:literal) => { concat!("{memory} + 2 * {slot", $cursor, "} + {cursor_size} * ", $cursor) };
}

#[rustfmt::skip]
macro_rules! decode {
    ($cursor:literal) => { concat!(
        look_up!($cursor, "0", "{extra}"),
        advance!($cursor, "{entries} + 8 * {index} + 7",
            "vpmovsxbw xmm0, qword ptr [{entries} + 8 * {index}]\n",
            "vmovq [", value!($cursor), "], xmm0\n"),
        "movzx {spare:e}, byte ptr [{entries} + 8 * {index} + 6]\n",
        "add {bit", $cursor, "}, {spare}\n",
        "neg {spare:e}\n",
        "shrx {extra}, {extra}, {spare}\n",
        "add {extra:e}, [{entries} + 8 * {index} + 4]\n",
        "mov [", value!($cursor), " - 2], {extra:x}\n",
    ) };
}

#[rustfmt::skip]
macro_rules! skim {
    ($cursor:literal) => { concat!(
        look_up!($cursor, "{extra}", "{index}"),
        advance!($cursor, "{entries} + 2 * {index} + 1", "mov [", value!($cursor), "], {bit", $cursor, ":x}\n"),
        "movzx {spare:e}, byte ptr [{entries} + 2 * {index}]\n",
        "add {bit", $cursor, "}, {spare}\n",
    ) };
}

const _: () = assert!(
    offset_of!(Memory, values) == 0
        && size_of::<Entry>() == 8
        && offset_of!(Entry, bias) == 4
        && offset_of!(Entry, bits) == 6
        && offset_of!(Entry, advance) == 7
);

/// Returns the first cursor whose look-up misses.
#[inline]
#[target_feature(enable = "avx2,bmi2,movbe")]
pub fn run_until_miss<const SKIM: bool>(cursors: &mut Cursors<'_>) -> usize {
    // A skim keeps the stream's address in `extra`. A decode needs that register for the word, so
    // it counts bits from address 0. No address has more than 57 bits.
    let start = cursors.bytes.as_ptr().expose_provenance();
    let origin = if SKIM { 0 } else { 8 * start };
    let [mut bit0, mut bit1, mut bit2, mut bit3] = cursors.bits.map(|bit| origin + bit);
    let [slot0, slot1, slot2, slot3] = &mut cursors.slots;
    let cursor: usize;
    macro_rules! run {
        ($decode_one:ident, $entries:expr) => {
            asm!(
                ".p2align 6",
                "2:", $decode_one!(0), $decode_one!(1), $decode_one!(2), $decode_one!(3), "jmp 2b",
                // A cursor halts with zero in `spare`, which then counts up to its number.
                "33: inc {spare}", "32: inc {spare}", "31: inc {spare}", "30:",
                bit0 = inout(reg) bit0, slot0 = inout(reg) *slot0,
                bit1 = inout(reg) bit1, slot1 = inout(reg) *slot1,
                bit2 = inout(reg) bit2, slot2 = inout(reg) *slot2,
                bit3 = inout(reg) bit3, slot3 = inout(reg) *slot3,
                memory = in(reg) &raw mut *cursors.memory,
                entries = in(reg) $entries.as_ptr(),
                extra = inout(reg) start => _,
                index = out(reg) _,
                spare = out(reg) cursor,
                out("xmm0") _,
                tables = const offset_of!(Memory, tables),
                limits = const offset_of!(Memory, limits),
                cursor_size = const 2 * SLOTS,
                unused_bits = const 64 - INDEX_BITS,
                options(nostack),
            )
        };
    }
    // SAFETY: it reads and writes the same addresses as its plain twin, which shows them to be in
    // bounds. It loads 8 bytes where the twin loads 4 or 2, but none outside the entry.
    unsafe {
        match SKIM {
            true => run!(skim, cursors.skips),
            false => run!(decode, cursors.lookup.entries),
        }
    }
    cursors.bits = [bit0, bit1, bit2, bit3].map(|bit| bit - origin);
    cursor
}
