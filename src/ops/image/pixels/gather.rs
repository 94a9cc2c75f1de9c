//! Picks the same samples out of many rows.

use crate::codec::pixels::by_depth;
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The sample of a row that each output is a copy of.
pub(super) struct Gather<'a> {
    picks: &'a [u32],
    depth: usize,
    /// Each output is the sample at its own place.
    is_identity: bool,
    #[cfg(target_arch = "x86_64")]
    fast: Option<avx2::Shuffles<'a>>,
}

impl<'a> Gather<'a> {
    /// `depth` is the bytes in a sample.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn new(
        picks: &'a [u32],
        depth: usize,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let is_identity = picks.iter().zip(0..).all(|(&pick, place)| pick == place);
        Ok(Self {
            picks,
            depth,
            is_identity,
            #[cfg(target_arch = "x86_64")]
            fast: match is_identity {
                true => None,
                false => avx2::Shuffles::new(picks, depth, simd, scratch)?,
            },
        })
    }

    /// `from` is a plane from the start of a row on, and `to` is a row of padded planes.
    #[inline]
    pub fn run(&self, from: &[u8], to: &mut [u8]) {
        if self.is_identity {
            let len = self.picks.len() * self.depth;
            return to[..len].copy_from_slice(&from[..len]);
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(fast) = &self.fast {
            return fast.run(from, to);
        }
        by_depth!(self.depth, copy_samples(from, self.picks, to));
    }
}

fn copy_samples<const DEPTH: usize>(from: &[u8], picks: &[u32], to: &mut [u8]) {
    let from = from.as_chunks::<DEPTH>().0;
    to.as_chunks_mut().0.iter_mut().zip(picks).for_each(|(to, &x)| *to = from[x as usize]);
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use crate::sys::{OutOfMemory, Scratch, Simd};

    /// Where 16 outputs lie in more loads than this, the plain loop is as fast.
    const MAX_LOADS: usize = 6;

    /// For each half of 32 output bytes: 16 bytes of the row, and which of them go where.
    #[derive(Clone, Copy, bytemuck::Zeroable)]
    struct Load {
        shuffle: [[u8; 16]; 2],
        starts: [usize; 2],
    }

    pub struct Shuffles<'a> {
        /// `count` for each 32 bytes of output.
        loads: &'a [Load],
        count: usize,
        /// No load in a row ends beyond this.
        reach: usize,
    }

    impl<'a> Shuffles<'a> {
        pub fn new(
            picks: &[u32],
            depth: usize,
            simd: Simd,
            scratch: &'a Scratch,
        ) -> Result<Option<Self>, OutOfMemory> {
            if !simd.avx2() {
                return Ok(None);
            }
            // The first byte that some picks read, and the last.
            let bounds = |picks: &[u32]| {
                let (least, most) = (picks.iter().min(), picks.iter().max());
                let byte = |pick: Option<&u32>| pick.map_or(0, |&pick| pick as usize * depth);
                (byte(least), byte(most) + depth - 1)
            };
            let halves = || picks.chunks(16 / depth);
            let counts = halves().map(bounds).map(|(first, last)| (last - first) / 16 + 1);
            let count = counts.max().unwrap_or(1);
            if count > MAX_LOADS {
                return Ok(None);
            }
            // A shuffle's index with its top bit set gives zero.
            let nothing = Load { shuffle: [[0x80; 16]; 2], starts: [0; 2] };
            let loads = scratch.filled(halves().len().div_ceil(2) * count, nothing)?;
            for (half, picks) in halves().enumerate() {
                let (loads, side) = (&mut loads[half / 2 * count..][..count], half % 2);
                let (first, last) = bounds(picks);
                for (number, load) in loads.iter_mut().enumerate() {
                    load.starts[side] = last.min(first + 16 * number);
                }
                for (output, &pick) in picks.iter().enumerate() {
                    let at = pick as usize * depth - first;
                    for byte in 0..depth {
                        loads[at / 16].shuffle[side][output * depth + byte] =
                            (at % 16 + byte) as u8;
                    }
                }
            }
            Ok(Some(Self { loads, count, reach: bounds(picks).1 + 16 }))
        }

        #[inline]
        pub fn run(&self, from: &[u8], to: &mut [u8]) {
            assert!(self.reach <= from.len() && self.loads.len() * 32 <= to.len() * self.count);
            // SAFETY: `new` saw AVX2, and `from` has `reach` bytes.
            unsafe {
                match self.count {
                    1 => self.shuffle(1, from, to),
                    2 => self.shuffle(2, from, to),
                    count => self.shuffle(count, from, to),
                }
            }
        }

        /// # Safety
        /// `from` must have `reach` bytes.
        #[inline]
        #[target_feature(enable = "avx2")]
        unsafe fn shuffle(&self, count: usize, from: &[u8], to: &mut [u8]) {
            let shuffled = |load: &Load| {
                // SAFETY: no start lies beyond the last byte that is picked, and `reach` is 16 more.
                let bytes = unsafe {
                    let at = |side: usize| from.as_ptr().add(load.starts[side]).cast();
                    _mm256_loadu2_m128i(at(1), at(0))
                };
                _mm256_shuffle_epi8(bytes, bytemuck::cast(load.shuffle))
            };
            let to = to.as_chunks_mut::<32>().0;
            if count == 1 {
                for (to, load) in to.iter_mut().zip(self.loads) {
                    *to = bytemuck::cast(shuffled(load));
                }
                return;
            }
            for (to, loads) in to.iter_mut().zip(self.loads.chunks_exact(count)) {
                let mut bytes = shuffled(&loads[0]);
                for load in &loads[1..] {
                    bytes = _mm256_or_si256(bytes, shuffled(load));
                }
                *to = bytemuck::cast(bytes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::pixels::planes::SLACK;
    use crate::types::Rng;

    #[test]
    fn the_kernel_and_its_twin_give_the_same_bytes() {
        let mut rng = Rng::new(1);
        for case in 0..400 {
            let (scratch, depth) = (Scratch::default(), 1 << (case % 4));
            let (len, size) = (1 + rng.below(300), 1 + rng.below(150));
            let mut picks: Vec<_> = (0..size).map(|at| (at * len / size) as u32).collect();
            if rng.chance(0.5) {
                picks.reverse();
            }
            let row: Vec<_> = (0..len as usize * depth + SLACK).map(|_| rng.bits() as u8).collect();
            let [fast, plain] = [Simd::best(), Simd::PLAIN].map(|simd| {
                let mut to = vec![0; (picks.len() * depth).next_multiple_of(SLACK)];
                Gather::new(&picks, depth, simd, &scratch).unwrap().run(&row, &mut to);
                to[..picks.len() * depth].to_vec()
            });
            assert_eq!(fast, plain, "{len} to {size}, {depth} bytes each");
        }
    }
}
