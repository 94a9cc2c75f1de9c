//! The operations that kernels need beyond those of `fearless_simd`.
//!
//! A vector is one *block* of 16 bytes, or two with AVX2. Operations that move lanes keep within
//! each block, since AVX2 is slow to cross from one to the other.
//!
//! A block of *pairs* has two members for each lane of a result that is twice as wide. x86 wants the
//! two side by side. NEON wants the first members in one half of the block and the second ones in
//! the other. Kernels need not know: they get pairs only from the functions here that make them.

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::u8x16;

/// Whether the members of pairs lie in the two halves of a block.
const IN_HALVES: bool = cfg!(target_arch = "aarch64");

/// Turns blocks in which each two neighbours of `SIZE` bytes belong together into blocks of pairs.
#[inline(always)]
pub const fn arrange_pairs<const SIZE: usize>(bytes: &mut [u8]) {
    let (blocks, mut index) = (bytes.as_chunks_mut::<16>().0, 0);
    while IN_HALVES && index < blocks.len() {
        let (from, mut at) = (blocks[index], 0);
        while at < 16 {
            blocks[index][at] = from[at % 8 / SIZE * 2 * SIZE + at / 8 * SIZE + at % SIZE];
            at += 1;
        }
        index += 1;
    }
}

/// One level's vectors. A value proves that the processor has that level.
pub trait Vectors: Simd {
    const BLOCKS: usize;
    const BYTES: usize = 16 * Self::BLOCKS;
    /// The vectors in two blocks. Tables are laid out for two, and part `n` begins at block `n`.
    const PARTS: usize = 2 / Self::BLOCKS;
    /// Whether `mul_add` rounds only once.
    const FUSED: bool;

    /// The vector of the first [`BLOCKS`](Self::BLOCKS) of these.
    fn join(self, blocks: [u8x16<Self>; 2]) -> Self::u8s;
    fn block(self, bytes: Self::u8s, index: usize) -> u8x16<Self>;
    /// Moves the first half of each block to the front. After a pack, that puts the lanes in order.
    fn in_order(self, packed: Self::u8s) -> Self::u8s;

    /// Takes `SIZE` bytes from `a` and `b` in turn: from the first half of a block, and the second.
    fn zip<const SIZE: usize>(self, a: Self::u8s, b: Self::u8s) -> [Self::u8s; 2];
    /// The even lanes of a block of `a` and then of `b`, and the odd ones.
    fn unzip(self, a: Self::i32s, b: Self::i32s) -> [Self::i32s; 2];
    /// The lanes of a block of `a` and then of `b`, saturated.
    fn pack_i16(self, a: Self::i32s, b: Self::i32s) -> Self::i16s;
    /// The lanes of a block of `a` and then of `b`, saturated.
    fn pack_u8(self, a: Self::i16s, b: Self::i16s) -> Self::u8s;

    /// `a * b >> 16`.
    fn mul_high(self, a: Self::i16s, b: Self::i16s) -> Self::i16s;
    /// `a * b >> 16`.
    fn mul_high_u16(self, a: Self::u16s, b: Self::u16s) -> Self::u16s;
    /// `a * b / 32768`, with halves rounded up. `b` is not `i16::MIN`.
    fn mul_rounded(self, a: Self::i16s, b: Self::i16s) -> Self::i16s;
    /// Adds the dot product of each pair with a pair of weights, and wraps.
    fn add_dot(self, sums: Self::i32s, pairs: Self::i16s, weights: Self::i16s) -> Self::i32s;
    /// The dot product of each pair with a pair of weights that add up to 127 at most.
    fn dot_bytes(self, pairs: Self::u8s, weights: Self::u8s) -> Self::i16s;
    /// `factor`, which is 127 at most, times the second of each pair less the first.
    fn differences(self, pairs: Self::u8s, factor: u8) -> Self::i16s;

    /// Rounds floats that fit, with ties to even.
    fn round(self, floats: Self::f32s) -> Self::i32s;
    /// Rounds all of `a` and then all of `b` to float16, with ties to even.
    fn pack_f16(self, a: Self::f32s, b: Self::f32s) -> Self::u8s;

    /// Stores past the cache, where the processor has to be told to. `to` is aligned to a vector.
    /// Call [`fence`](crate::sys::streaming::fence) before anything else uses it.
    fn stream(self, bytes: Self::u8s, to: &mut [u8]);

    #[inline(always)]
    fn splat<T: SimdBase<Self>>(self, each: T::Element) -> T {
        T::splat(self, each)
    }

    /// The vector at the start of `from`.
    #[inline(always)]
    fn load<T: Bytes<Bytes = Self::u8s>>(self, from: &[impl Pod]) -> T {
        T::from_bytes(Self::u8s::from_slice(self, &bytemuck::cast_slice(from)[..Self::BYTES]))
    }

    /// Stores a vector at the start of `to`.
    #[inline(always)]
    fn store(self, vector: impl Bytes<Bytes = Self::u8s>, to: &mut [impl Pod]) {
        vector.to_bytes().store_slice(&mut bytemuck::cast_slice_mut(to)[..Self::BYTES]);
    }

    /// The vector whose blocks `block` finds, by their index.
    #[inline(always)]
    fn load_blocks<'b>(self, block: impl Fn(usize) -> &'b [u8; 16]) -> Self::u8s {
        let first = u8x16::load_array_ref(self, block(0));
        self.join([first, u8x16::load_array_ref(self, block(Self::BLOCKS - 1))])
    }

    /// The vector in which every block is this one.
    #[inline(always)]
    fn repeat(self, block: &[u8; 16]) -> Self::u8s {
        Self::u8s::block_splat(u8x16::load_array_ref(self, block))
    }

    /// The bytes of each block at `indices`. An index is under 16, or from 128 up to give zero.
    #[inline(always)]
    fn shuffle(self, bytes: Self::u8s, indices: Self::u8s) -> Self::u8s {
        bytes.swizzle_dyn_within_blocks(indices)
    }

    /// The first half of each block, and the second. [`pack_u8`](Self::pack_u8) undoes it.
    #[inline(always)]
    fn widen(self, bytes: Self::u8s) -> [Self::i16s; 2] {
        let [first, second] = self.zip::<1>(bytes, self.splat(0));
        [first.bitcast(), second.bitcast()]
    }

    /// The pairs of a lane of `a` and one of `b`: from the first half of a block, and the second.
    #[inline(always)]
    fn pair_u8(self, a: Self::u8s, b: Self::u8s) -> [Self::u8s; 2] {
        if IN_HALVES { self.zip::<8>(a, b) } else { self.zip::<1>(a, b) }
    }

    /// As [`pair_u8`](Self::pair_u8).
    #[inline(always)]
    fn pair_i16(self, a: Self::i16s, b: Self::i16s) -> [Self::i16s; 2] {
        let (a, b) = (a.to_bytes(), b.to_bytes());
        let [first, second] = if IN_HALVES { self.zip::<8>(a, b) } else { self.zip::<2>(a, b) };
        [first.bitcast(), second.bitcast()]
    }

    /// As [`pair_u8`](Self::pair_u8), but widened, and so from each quarter of a block.
    #[inline(always)]
    fn pair_widened(self, a: Self::u8s, b: Self::u8s) -> [Self::i16s; 4] {
        if IN_HALVES {
            // If the compiler saw that these are bytes, it would multiply them in slow 32-bit lanes.
            let first: Self::u16s = self.load(&[[0u16, 1, 2, 3, 4, 5, 6, 7]; 2]);
            let (first, second) = ((first | 0x8000).to_bytes(), (first | 0x8008).to_bytes());
            let [left, right] = self.zip::<4>(a, b);
            let [a, b] = [self.shuffle(left, first), self.shuffle(left, second)];
            let [c, d] = [self.shuffle(right, first), self.shuffle(right, second)];
            return [a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()];
        }
        let [left, right] = self.zip::<1>(a, b);
        let ([a, b], [c, d]) = (self.widen(left), self.widen(right));
        [a, b, c, d]
    }

    /// The pairs of the two halves of each lane, low half first.
    #[inline(always)]
    fn pair_halves(self, lanes: Self::i32s) -> Self::i16s {
        const ORDER: [u8; 16] = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];
        match IN_HALVES {
            true => self.shuffle(lanes.to_bytes(), self.repeat(&ORDER)).bitcast(),
            false => lanes.bitcast(),
        }
    }

    /// The same pair everywhere.
    #[inline(always)]
    fn splat_pair_u8(self, pair: [u8; 2]) -> Self::u8s {
        match IN_HALVES {
            true => self.pair_u8(self.splat(pair[0]), self.splat(pair[1]))[0],
            false => self.splat::<Self::u16s>(bytemuck::cast(pair)).bitcast(),
        }
    }

    /// The same pair everywhere.
    #[inline(always)]
    fn splat_pair_i16(self, pair: [i16; 2]) -> Self::i16s {
        match IN_HALVES {
            true => self.pair_i16(self.splat(pair[0]), self.splat(pair[1]))[0],
            false => self.splat::<Self::i32s>(bytemuck::cast(pair)).bitcast(),
        }
    }
}
