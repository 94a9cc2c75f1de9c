//! Walker's alias table, which makes a weighted draw with one read of memory.
//!
//! There is a `u64` bucket for each item, and all buckets are as likely. Its low bits are another
//! item, the alias. The others are the chance that the bucket gives its own item and not that one.

use crate::types::scale_down;

#[derive(Clone, Copy)]
pub(super) struct Alias<'t> {
    buckets: &'t [u64],
    alias_bits: u32,
}

/// The bits that an item's number takes. There is always one, so that a full chance fits too.
fn alias_bits(items: usize) -> u32 {
    items.max(1).ilog2() + 1
}

impl<'t> Alias<'t> {
    pub fn new(buckets: &'t [u64]) -> Self {
        Self { buckets, alias_bits: alias_bits(buckets.len()) }
    }

    /// The bucket that 64 random bits choose. Its read starts at once.
    #[inline]
    pub fn bucket(self, bits: u64) -> u64 {
        let bucket = scale_down(bits, self.buckets.len() as u64);
        crate::sys::prefetch(&self.buckets[bucket as usize]);
        bucket
    }

    /// The item that `bucket` gives for 64 other random bits.
    #[inline]
    pub fn item(self, bucket: u64, bits: u64) -> u64 {
        let entry = self.buckets[bucket as usize];
        let is_own = bits >> self.alias_bits < entry >> self.alias_bits;
        std::hint::select_unpredictable(is_own, bucket, entry & ((1 << self.alias_bits) - 1))
    }
}

/// The buckets for `items` weights, in order, or `None` if all are 0. None is negative or infinite.
///
/// It keeps no lists. One sweep tops up each light item's bucket from the heavy items in turn, and
/// a heavy one that has become light is topped up from the next. The sweep is run twice side by
/// side, for the light items' buckets and for the heavy ones'.
pub(super) fn buckets(
    items: usize,
    weight: impl Fn(usize) -> f64 + Copy,
) -> Option<impl Iterator<Item = u64>> {
    let heaviest = (0..items).max_by(|&a, &b| weight(a).total_cmp(&weight(b)))?;
    let most = Some(weight(heaviest)).filter(|&most| most > 0.0)?;
    let mean = (0..items).map(|item| weight(item) / most).sum::<f64>() / items as f64;
    let bits = alias_bits(items);
    let full = 1u128 << (64 - bits);
    let mass = move |item: usize| (weight(item) / most / mean * full as f64) as u128;
    let sweep = move || {
        let mut lights = (0..items).filter(move |&item| mass(item) < full);
        let mut heavies = (0..items).filter(move |&item| mass(item) >= full);
        let mut giver = heavies.next().map(|item| (item, mass(item)));
        // Each step gives whether its item is light, its own chance and its alias.
        std::iter::from_fn(move || match giver {
            Some((item, left)) if left < full => {
                giver = heavies.next().map(|next| (next, mass(next) - (full - left)));
                Some((false, left, giver.map_or(item, |(next, _)| next)))
            }
            Some((item, left)) => Some(match lights.next() {
                Some(light) => {
                    giver = Some((item, left - (full - mass(light))));
                    (true, mass(light), item)
                }
                None => {
                    giver = heavies.next().map(|next| (next, mass(next)));
                    (false, 0, item)
                }
            }),
            // Rounding has left these without a giver.
            None => lights.next().map(|light| (true, mass(light), heaviest)),
        })
    };
    let (mut lights, mut heavies) = (sweep().filter(|step| step.0), sweep().filter(|step| !step.0));
    Some((0..items).map(move |item| {
        let step = if mass(item) < full { lights.next() } else { heavies.next() };
        let (_, chance, alias) = step.expect("the sweep fills every bucket");
        (chance as u64) << bits | alias as u64
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn the_buckets_add_up_to_each_weight() {
        let mut rng = Rng::new(1);
        for items in (1..70).chain([1000]) {
            for power in [0, 1, 8] {
                let mut weights: Vec<_> =
                    (0..items).map(|_| rng.uniform(0.0, 1.0).powi(power)).collect();
                weights
                    .iter_mut()
                    .skip(1)
                    .step_by(3 + 99 * (items % 2))
                    .for_each(|weight| *weight = 0.0);
                let (bits, mut got) = (alias_bits(items), vec![0.0; items]);
                for (item, entry) in buckets(items, |item| weights[item]).unwrap().enumerate() {
                    let chance = (entry >> bits) as f64 / (1u64 << (64 - bits)) as f64;
                    got[item] += chance;
                    got[(entry % (1 << bits)) as usize] += 1.0 - chance;
                }
                let mean = weights.iter().sum::<f64>() / items as f64;
                for (got, weight) in got.into_iter().zip(weights) {
                    assert!((got - weight / mean).abs() < 1e-9 && (weight > 0.0 || got == 0.0));
                }
            }
        }
    }
}
