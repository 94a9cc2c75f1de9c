//! Normal noise in bulk.
//!
//! Box and Muller's method, on many generators side by side. The logarithm, sine and cosine are
//! series of plain float operations, so they vectorise and are the same on every processor.

use std::f32::consts::PI;

use super::{Rng, ln};

const GENERATORS: usize = 32;

/// The four words of each xoshiro128+ generator.
pub(crate) struct Normals([[u32; GENERATORS]; 4]);

impl Normals {
    pub fn new(rng: &mut Rng) -> Self {
        Self([[(); GENERATORS]; 4].map(|word| word.map(|()| rng.bits() as u32)))
    }

    /// Adds noise whose standard deviation is `sigma`.
    #[inline(always)]
    pub fn add(&mut self, sigma: f32, values: &mut [f32]) {
        for values in values.chunks_mut(2 * GENERATORS) {
            let noise = self.next();
            values.iter_mut().zip(noise.as_flattened()).for_each(|(x, n)| *x += sigma * n);
        }
    }

    #[inline(always)]
    fn bits(&mut self, generator: usize) -> u32 {
        let [a, b, c, d] = &mut self.0;
        let (a, b, c, d) =
            (&mut a[generator], &mut b[generator], &mut c[generator], &mut d[generator]);
        let (bits, shifted) = (a.wrapping_add(*d), *b << 9);
        (*c, *d) = (*c ^ *a, *d ^ *b);
        (*a, *b) = (*a ^ *d, *b ^ *c);
        (*c, *d) = (*c ^ shifted, d.rotate_left(11));
        bits
    }

    #[inline(always)]
    fn next(&mut self) -> [[f32; GENERATORS]; 2] {
        const UNIT: f32 = 1.0 / 4_294_967_296.0;
        const SIGN: u32 = 1 << 31;
        let [mut xs, mut ys] = [[0.0; GENERATORS]; 2];
        for generator in 0..GENERATORS {
            let (first, second) = (self.bits(generator), self.bits(generator));
            let share = ((first >> 1) as i32 as f32 + 0.5) * (2.0 * UNIT);
            let radius = (-2.0 * ln(share)).abs().sqrt();
            // The angle covers half of the circle, and one more bit chooses the half.
            let (sin, cos) = sin_cos((second << 1) as i32 as f32 * (PI * UNIT));
            xs[generator] = f32::from_bits((radius * cos).to_bits() ^ (second & SIGN));
            ys[generator] = radius * sin;
        }
        [xs, ys]
    }
}

/// The sine and cosine of an angle within a quarter turn of 0, to about 1e-6.
#[inline(always)]
fn sin_cos(angle: f32) -> (f32, f32) {
    let half = 0.5 * angle;
    let q = half * half;
    let sin = half * (1.0 - q * (1.0 / 6.0 - q * (1.0 / 120.0 - q * (1.0 / 5040.0))));
    let cos = 1.0 - q * (0.5 - q * (1.0 / 24.0 - q * (1.0 / 720.0 - q * (1.0 / 40320.0))));
    (2.0 * sin * cos, cos * cos - sin * sin)
}
