//! The order of a mix.
//!
//! The epochs are laid end to end, so each position has an *overall* number. That number alone says
//! which part the position draws from, and how often that part has been drawn from before it. The
//! part's own passes, laid end to end too, then give the record. [`tree`] does the first step
//! where there are no lanes, and [`wheel`] where there are.

mod lanes;
mod lookups;
mod tree;
mod wheel;

use std::ops::Range;
use std::sync::Arc;

use lanes::MixLanes;
use lookups::Lookups;
use tree::Tree;

use super::{CHUNK, Draw, Sampler, Stream};
use crate::source::{Grouping, MixPart, Mixture};
use crate::types::{Error, Permutation, Result, keyed};

/// Overall numbers wrap round here, which no run reaches.
const OVERALL_MASK: u64 = u64::MAX >> 2;

pub(crate) struct Mixed {
    grouping: Arc<Grouping>,
    /// Those that are not mixes themselves, at any depth, and have a share.
    parts: Vec<Part>,
    tree: Tree,
    lanes: Option<MixLanes>,
}

struct Part {
    shards: Range<u64>,
    /// Where its records lie in the grouping.
    offsets: Range<u64>,
    is_streamed: bool,
    /// Its fraction of all rows.
    share: f64,
    /// The key of its shuffles, or `None` for the stored order.
    key: Option<u64>,
}

impl Part {
    fn len(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }

    /// The shuffle of one of its passes, unless it is in the stored order.
    #[inline]
    fn shuffle(&self, pass: u64) -> Option<Permutation> {
        self.key.map(|key| Permutation::new(self.len(), keyed(key, pass)))
    }

    /// What it gives after `count` draws: an offset in the grouping, and the pass.
    fn draw(&self, count: u64) -> (u64, u64) {
        let (pass, within) = (count / self.len(), count % self.len());
        (self.offsets.start + self.shuffle(pass).map_or(within, |shuffle| shuffle.at(within)), pass)
    }
}

impl Mixed {
    /// `seed` is `None` for the stored order. `lanes` is 0 for a full shuffle of each part. Unless
    /// `all_in_lanes`, only the parts that must be fetched or unpacked are read shard by shard.
    pub fn new(
        grouping: Arc<Grouping>,
        mixture: &Mixture,
        seed: Option<u64>,
        lanes: u64,
        all_in_lanes: bool,
    ) -> Result<Self> {
        let (mut parts, mut tree) = (Vec::new(), Tree::default());
        add_parts(&grouping, mixture, 1.0, &mut parts, &mut tree)?;
        for part in &mut parts {
            part.key = seed.map(|seed| keyed(Stream::Order.key(seed, 0), part.shards.start));
        }
        let lanes = Some(lanes.min(grouping.len())).filter(|&lanes| lanes > 0);
        let lanes = lanes.map(|lanes| MixLanes::new(&parts, lanes, all_in_lanes));
        Ok(Self { grouping, parts, tree, lanes })
    }

    /// Each part's fraction of the rows, and its number of records. A part that is a mix counts as one.
    pub fn shares(grouping: &Grouping, mixture: &Mixture) -> Result<Vec<(f64, u64)>> {
        let size = |part: &MixPart| grouping.range_of_all(&part.shards);
        let sizes: Vec<_> = mixture.parts.iter().map(size).map(|all| all.end - all.start).collect();
        let weights = match &mixture.weights {
            Some(weights) => weights.to_vec(),
            None => sizes.iter().map(|&size| size as f64).collect(),
        };
        if let Some(part) = (0..sizes.len()).find(|&part| sizes[part] == 0 && weights[part] > 0.0) {
            return Err(Error::spec(format!(
                "the selection from the mix leaves its dataset {part} empty"
            ))
            .remedy("Select from the datasets before you mix them, or use concat()."));
        }
        let total: f64 = weights.iter().sum();
        Ok(weights
            .into_iter()
            .map(|weight| if weight > 0.0 { weight / total } else { 0.0 })
            .zip(sizes)
            .collect())
    }

    /// The same for mixes of one dataset that give the same order.
    pub fn digest(&self) -> u64 {
        let of_part = |part: &Part| keyed(part.shards.start, part.share.to_bits());
        let in_lanes = self.lanes.as_ref().map_or(0, MixLanes::digest);
        self.parts.iter().map(of_part).fold(in_lanes, keyed)
    }

    /// The shards of each part that is drawn from.
    pub fn part_shards(&self) -> impl Iterator<Item = Range<u64>> {
        self.parts.iter().map(|part| part.shards.clone())
    }

    /// The index that an overall position draws, where there are no lanes.
    pub fn index_at(&self, overall: u64) -> u64 {
        let mut draw = [Draw::default()];
        self.draw(0, &[overall], &mut draw);
        draw[0].index
    }

    fn overall(&self, epoch: u64, position: u64) -> u64 {
        epoch.wrapping_mul(self.epoch_len()).wrapping_add(position) & OVERALL_MASK
    }
}

/// Adds the parts of a mix that has `share` of all rows, and gives its node of the tree.
fn add_parts(
    grouping: &Grouping,
    mixture: &Mixture,
    share: f64,
    parts: &mut Vec<Part>,
    tree: &mut Tree,
) -> Result<usize> {
    let mut nodes = Vec::new();
    for (part, (own, _)) in mixture.parts.iter().zip(Mixed::shares(grouping, mixture)?) {
        let node = match part {
            _ if own == 0.0 => continue,
            MixPart { inner: Some(inner), .. } => {
                add_parts(grouping, inner, share * own, parts, tree)?
            }
            MixPart { shards, is_streamed, .. } => {
                let (shards, offsets) = (shards.clone(), grouping.range_of_all(shards));
                parts.push(Part {
                    shards,
                    offsets,
                    is_streamed: *is_streamed,
                    share: share * own,
                    key: None,
                });
                tree.add_part(parts.len() - 1)
            }
        };
        nodes.push((own, node));
    }
    tree.add_mix(nodes).ok_or_else(|| Error::spec("the selection from the mix is empty"))
}

impl Sampler for Mixed {
    fn epoch_len(&self) -> u64 {
        self.grouping.len()
    }

    fn draw(&self, epoch: u64, positions: &[u64], draws: &mut [Draw]) {
        let overall = &mut [0; CHUNK][..positions.len()];
        overall
            .iter_mut()
            .zip(positions)
            .for_each(|(own, &position)| *own = self.overall(epoch, position));
        if let Some(lanes) = &self.lanes {
            return lanes.draw(&self.grouping, &self.parts, overall, draws);
        }
        let mut lookups = Lookups::new(draws);
        self.tree.divide(overall, &mut |part, counts, rows| {
            lookups.add(&self.parts[part], counts, rows)
        });
        lookups.finish();
        if let Some(sorted) = self.grouping.sorted() {
            draws.iter_mut().for_each(|draw| draw.index = sorted[draw.index as usize]);
        }
    }

    fn lanes(&self) -> Option<u64> {
        self.lanes.as_ref().map(|lanes| lanes.count)
    }

    fn lane_of(&self, epoch: u64, position: u64) -> u64 {
        self.overall(epoch, position)
    }
}
