//! Picks the same samples out of many rows.

use crate::codec::pixels::by_depth;
use crate::sys::simd::{AnyVectors, Vectors, with_vectors};
use crate::sys::{OutOfMemory, Scratch, Simd};

/// The sample of a row that each output is a copy of.
pub(super) struct Gather<'a> {
    picks: &'a [u32],
    depth: usize,
    /// Each output is the sample at its own place.
    is_identity: bool,
    fast: Option<Shuffles<'a>>,
}

impl<'a> Gather<'a> {
    /// `depth` is the bytes in a sample.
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
            fast: match is_identity {
                true => None,
                false => Shuffles::new(picks, depth, simd, scratch)?,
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

/// Where 16 outputs lie in more loads than this, the plain loop is as fast.
const MAX_LOADS: usize = 6;

/// For each half of 32 output bytes: 16 bytes of the row, and which of them go where.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(16))]
struct Load {
    shuffle: [[u8; 16]; 2],
    starts: [usize; 2],
}

impl Load {
    /// # Safety
    /// `from` must have 16 bytes at each start.
    #[inline(always)]
    unsafe fn shuffled<V: Vectors>(&self, v: V, part: usize, from: &[u8]) -> V::u8s {
        // SAFETY: the caller's promise.
        let at = |block: usize| unsafe { &*from.as_ptr().add(self.starts[part + block]).cast() };
        v.shuffle(v.load_blocks(at), v.load(&self.shuffle[part..]))
    }
}

/// The SIMD kernel.
struct Shuffles<'a> {
    vectors: AnyVectors,
    /// `count` for each 32 bytes of output.
    loads: &'a [Load],
    count: usize,
    /// No load in a row ends beyond this.
    reach: usize,
}

impl<'a> Shuffles<'a> {
    fn new(
        picks: &[u32],
        depth: usize,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Option<Self>, OutOfMemory> {
        let Some(vectors) = simd.vectors() else { return Ok(None) };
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
                    loads[at / 16].shuffle[side][output * depth + byte] = (at % 16 + byte) as u8;
                }
            }
        }
        Ok(Some(Self { vectors, loads, count, reach: bounds(picks).1 + 16 }))
    }

    #[inline]
    fn run(&self, from: &[u8], to: &mut [u8]) {
        with_vectors!(self.vectors, |v| match self.count {
            1 => self.shuffle(v, 1, from, to),
            2 => self.shuffle(v, 2, from, to),
            count => self.shuffle(v, count, from, to),
        });
    }

    #[inline(always)]
    fn shuffle<V: Vectors>(&self, v: V, count: usize, from: &[u8], to: &mut [u8]) {
        assert!(self.reach <= from.len() && self.loads.len() * 32 <= to.len() * count);
        for (to, loads) in to.as_chunks_mut::<32>().0.iter_mut().zip(self.loads.chunks_exact(count))
        {
            let mut parts: [V::u8s; 2] = [v.splat(0); 2];
            for load in loads {
                for (part, bytes) in parts.iter_mut().enumerate().take(V::PARTS) {
                    // SAFETY: no start lies beyond the last byte that is picked, and `from` has
                    // `reach` bytes, which is 16 more.
                    *bytes |= unsafe { load.shuffled(v, part, from) };
                }
            }
            for (part, bytes) in parts.into_iter().enumerate().take(V::PARTS) {
                v.store(bytes, &mut to[16 * part..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::pixels::planes::SLACK;
    use crate::sys::simd::assert_levels_agree;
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
            assert_levels_agree((len, size, depth), |simd| {
                let mut to = vec![0; (picks.len() * depth).next_multiple_of(SLACK)];
                Gather::new(&picks, depth, simd, &scratch).unwrap().run(&row, &mut to);
                to[..picks.len() * depth].to_vec()
            });
        }
    }
}
