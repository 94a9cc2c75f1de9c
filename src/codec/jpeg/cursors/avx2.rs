//! The loop of [`Memory::run_until_miss`] for all six cursors, in assembly.
//!
//! It needs every register that there is: two for each cursor, two for a look-up, and the address
//! of the memory. The compiler would keep half of the cursors' state on the stack.

use std::arch::asm;
use std::arch::x86_64::_mm_setr_epi8;
use std::mem::offset_of;

use super::super::lookup::{Entry, INDEX_BITS, Skip};
use super::{BEFORE, BLOCK, CURSORS, Memory, SLOTS, STARTS};

/// `rdi` points this far into the memory. Its low byte is then the count that divides a position
/// into a byte and a bit, which saves a register.
const SKEW: isize = 3;

/// Leaves the stream's bits at the top of `rax`.
#[rustfmt::skip]
macro_rules! load_word {
    ($bit:literal) => { concat!(
        "shrx rax, ", $bit, ", rdi\n",
        "bzhi rcx, ", $bit, ", rdi\n",
        "movbe rax, [rax]\n",
        "shlx rax, rax, rcx\n",
    ) };
}

/// Turns those bits into the number of their entry.
#[rustfmt::skip]
macro_rules! look_up {
    ($slot:literal) => { concat!(
        "shr rax, {unused_bits}\n",
        "add ax, [rdi + 2 * ", $slot, " + {tables}]\n",
    ) };
}

/// Moves the position past that entry, and leaves its step within the block in `rax`. It halts on
/// a miss, which takes no bits, and has the only step from which taking the room overflows.
#[rustfmt::skip]
macro_rules! advance {
    ($cursor:literal, $bit:literal, $slot:literal) => { concat!(
        "movzx ecx, byte ptr [rdi + 2 * rax + {skips}]\n",
        "add ", $bit, ", rcx\n",
        "movsx rax, byte ptr [rdi + 2 * rax + {skips} + 1]\n",
        "movsx rcx, byte ptr [rdi + ", $slot, " + {room}]\n",
        "cmp al, cl\n",
        "jo 3", $cursor, "f\n",
        "cmovl rax, rcx\n",
    ) };
}

/// The value before the cursor's slot.
#[rustfmt::skip]
macro_rules! last_value {
    ($cursor:literal, $slot:literal) => {
        concat!("[rdi + ", $slot, " + {values} + {values_size} * ", $cursor, " - 2]")
    };
}

/// The values are worked out in vector registers. That of the cursor's number holds its last one.
#[rustfmt::skip]
macro_rules! decode {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => { concat!(
        load_word!($bit),
        "vmovq xmm6, rax\n",
        look_up!($slot),
        "vmovq xmm7, [rdi + 8 * rax + {entries}]\n",
        advance!($cursor, $bit, $slot),
        "vpshufb xmm8, xmm7, xmm9\n",
        "vpsraw xmm8, xmm8, 8\n",
        "vpblendw xmm8, xmm8, xmm", $cursor, ", 1\n",
        "vmovdqu ", last_value!($cursor, $slot), ", xmm8\n",
        "sub ", $slot, ", rax\n",
        "vpsrlq xmm8, xmm7, 56\n",
        "vpsrlvq xmm8, xmm6, xmm8\n",
        "vpaddw xmm", $cursor, ", xmm8, xmm7\n",
    ) };
}

#[rustfmt::skip]
macro_rules! skim {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => { concat!(
        load_word!($bit),
        look_up!($slot),
        "lea ecx, [", $slot, " + 127]\n",
        "shr ecx, 7\n",
        "mov [rdi + 4 * rcx + {starts} + {starts_size} * ", $cursor, "], ", $low_bit, "\n",
        advance!($cursor, $bit, $slot),
        "sub ", $slot, ", rax\n",
    ) };
}

#[rustfmt::skip]
macro_rules! restore {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => { concat!(
        "mov ", $bit, ", [rdi + {bits} + 8 * ", $cursor, "]\n",
        "mov ", $slot, ", [rdi + {slots} + 8 * ", $cursor, "]\n",
    ) };
}

#[rustfmt::skip]
macro_rules! save {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => { concat!(
        "mov [rdi + {bits} + 8 * ", $cursor, "], ", $bit, "\n",
        "mov [rdi + {slots} + 8 * ", $cursor, "], ", $slot, "\n",
    ) };
}

#[rustfmt::skip]
macro_rules! restore_last {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => {
        concat!("vpbroadcastw xmm", $cursor, ", word ptr ", last_value!($cursor, $slot), "\n")
    };
}

#[rustfmt::skip]
macro_rules! save_last {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => {
        concat!("vpextrw word ptr ", last_value!($cursor, $slot), ", xmm", $cursor, ", 0\n")
    };
}

#[rustfmt::skip]
macro_rules! halt {
    ($cursor:literal, $bit:literal, $low_bit:literal, $slot:literal) => {
        concat!("3", $cursor, ": mov eax, ", $cursor, "\n", "jmp 4f\n")
    };
}

/// Repeats `$step` with the number and the registers of each cursor.
#[rustfmt::skip]
macro_rules! each_cursor {
    ($step:ident) => { concat!(
        $step!(0, "r8", "r8d", "r9"),
        $step!(1, "r10", "r10d", "r11"),
        $step!(2, "r12", "r12d", "r13"),
        $step!(3, "r14", "r14d", "r15"),
        $step!(4, "rsi", "esi", "rdx"),
        $step!(5, "rbp", "ebp", "rbx"),
    ) };
}

const _: () = assert!(
    CURSORS == 6
        && BLOCK == 128
        && Skip::MISS.step == i8::MAX
        && align_of::<Memory>() >= 256
        && size_of::<Entry>() == 8
        && size_of::<Skip>() == 2
        && offset_of!(Entry, bias) == 0
        && offset_of!(Entry, lead) == 2
        && offset_of!(Entry, shift) == 7
        && offset_of!(Skip, step) == 1
);

/// Returns the first cursor whose look-up misses.
///
/// # Safety
/// As for its twin.
#[inline]
#[target_feature(enable = "avx2,bmi2,movbe")]
pub unsafe fn run_until_miss<const SKIM: bool>(memory: &mut Memory) -> usize {
    let cursor: usize;
    macro_rules! offset {
        ($($field:tt)*) => { offset_of!(Memory, $($field)*) as isize - SKEW };
    }
    macro_rules! run {
        ($step:ident, $before:expr, $after:expr, $($operands:tt)*) => {
            asm!(
                "push rbx", "push rbp",
                each_cursor!(restore), $before,
                ".p2align 6",
                "2:", each_cursor!($step), "jmp 2b",
                each_cursor!(halt),
                "4:", each_cursor!(save), $after,
                "pop rbp", "pop rbx",
                bits = const offset!(bits),
                slots = const offset!(slots),
                tables = const offset!(tables),
                room = const offset!(room),
                skips = const offset!(lookup.skips),
                unused_bits = const 64 - INDEX_BITS,
                $($operands)*
                in("rdi") (&raw mut *memory).byte_offset(SKEW),
                out("rax") cursor,
                out("rcx") _, out("rdx") _, out("rsi") _,
                out("r8") _, out("r9") _, out("r10") _, out("r11") _,
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            )
        };
    }
    // Takes each leading value to the high byte of a word, from the second word on.
    let spread = _mm_setr_epi8(-1, -1, -1, 2, -1, 3, -1, 4, -1, 5, -1, -1, -1, -1, -1, -1);
    // SAFETY: it uses the same addresses as its plain twin, which shows them to be in bounds. It
    // also loads the entry of a miss, which `entries` has room for, and stores three zeros after
    // the leading values, which the block after a run has room for.
    unsafe {
        match SKIM {
            true => run!(
                skim, "", "",
                starts = const offset!(starts),
                starts_size = const 4 * STARTS,
            ),
            false => run!(
                decode, each_cursor!(restore_last), each_cursor!(save_last),
                entries = const offset!(lookup.entries),
                values = const offset!(values) + BEFORE as isize,
                values_size = const BEFORE + SLOTS,
                out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _, out("xmm4") _,
                out("xmm5") _, out("xmm6") _, out("xmm7") _, out("xmm8") _, in("xmm9") spread,
            ),
        }
    }
    cursor
}
