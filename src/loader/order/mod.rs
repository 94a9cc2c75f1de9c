//! The sampler and the batcher that a spec asks for, and the fingerprint of their order.

mod check;
mod listed;

use std::ops::Range;
use std::sync::Arc;

pub(super) use listed::ListedOrder;

use super::keys::key_table;
use crate::batching::{
    Batcher, Cut, FixedBatcher, ListedBatcher, Ranks, Tail, WindowRule, WindowedBatcher,
};
use crate::plan::{BatcherKind, KeySource, SamplerKind, Spec};
use crate::sampling::{
    Balanced, Groups, KeyKind, KeyTable, Lanes, Mixed, Repeated, Resized, Sampler, Shuffled,
    Stored, Weighted,
};
use crate::source::Grouping;
use crate::sys::{Budget, Reservation};
use crate::types::{Error, Result, hash_text, keyed};

pub(crate) struct Order {
    pub(super) batcher: Arc<dyn Batcher>,
    /// What a saved state is tied to: the records and their order, but not the ops. It has 53 bits,
    /// so that every JSON reader keeps it whole.
    pub(super) fingerprint: u64,
    /// The runs of shards that are read side by side: a mix's parts, or else all of them.
    pub(super) parts: Vec<Range<u64>>,
    /// The positions that a batcher sorts at once, or 0.
    pub(super) window_len: u64,
    /// The errors of the records that the sampler leaves out.
    pub(super) never_drawn: Vec<String>,
    pub(super) listed: Option<ListedOrder>,
    _memory: Reservation,
}

/// How a sampler's positions are put in batches.
#[derive(Clone)]
struct Batching {
    rule: Option<Arc<WindowRule>>,
    seed: u64,
    batch_size: u64,
    tail: Tail,
}

impl Batching {
    fn of(&self, sampler: Arc<dyn Sampler>, ranks: Ranks) -> Arc<dyn Batcher> {
        let Self { seed, batch_size, tail, .. } = *self;
        match &self.rule {
            Some(rule) => Arc::new(WindowedBatcher::new(sampler, Arc::clone(rule), seed, ranks)),
            None => Arc::new(FixedBatcher { sampler, seed, batch_size, ranks, tail }),
        }
    }
}

/// An order while it is being made.
struct Maker<'m> {
    spec: &'m Spec,
    shards: &'m Arc<Grouping>,
    budget: &'m Arc<Budget>,
    fingerprint: u64,
    parts: Vec<Range<u64>>,
    never_drawn: Vec<String>,
}

impl Order {
    /// `shards` are those of the spec's dataset. This computes any keys that are not in the cache.
    pub fn new(
        spec: &Spec,
        shards: &Arc<Grouping>,
        ranks: Ranks,
        budget: &Arc<Budget>,
    ) -> Result<Self> {
        check::check(spec, ranks)?;
        let (settings, is_shuffled) = (&spec.settings, spec.is_shuffled());
        let order = keyed(
            keyed(spec.data.fingerprint(), is_shuffled.into()),
            if is_shuffled { settings.seed } else { 0 },
        );
        let fingerprint =
            spec.lanes().filter(|&lanes| lanes > 0).map_or(order, |lanes| keyed(order, lanes));
        let parts = std::iter::once(0..shards.shard_count()).collect();
        let mut maker = Maker { spec, shards, budget, fingerprint, parts, never_drawn: Vec::new() };

        let sampler = maker.sampler().map_err(|error| check::in_sampler(error, spec))?;
        let tail = match (settings.drop_last, settings.pad_last) {
            (true, _) => Tail::Drop,
            (_, true) => Tail::Pad,
            _ => Tail::Keep,
        };
        let rule = maker
            .window_rule(sampler.lanes().is_some(), tail)
            .map_err(|error| check::in_batcher(error, spec))?;
        let (mut memory, window_len) =
            (Reservation::new(budget), rule.as_ref().map_or(0, |rule| rule.window_len));
        let bytes = rule.as_ref().map_or(0, |rule| rule.bytes(sampler.epoch_len()));
        memory.resize(bytes).map_err(|refusal| {
            check::in_batcher(Error::from(refusal).remedy("Raise memory_limit."), spec)
        })?;

        let batching = Batching {
            rule: rule.map(Arc::new),
            seed: settings.seed,
            batch_size: settings.batch_size as u64,
            tail,
        };
        let (batcher, listed): (Arc<dyn Batcher>, _) = if spec.is_listed() {
            let batcher = Arc::new(ListedBatcher::new(settings.batch_size));
            let records = spec.data.len();
            (batcher.clone(), Some(ListedOrder { batcher, batching, rank: ranks.rank, records }))
        } else {
            (batching.of(sampler, ranks), None)
        };
        let Maker { fingerprint, parts, never_drawn, .. } = maker;
        Ok(Self {
            batcher,
            fingerprint: fingerprint >> 11,
            parts,
            window_len,
            never_drawn,
            listed,
            _memory: memory,
        })
    }
}

impl Maker<'_> {
    /// Adds something that decides the order to the fingerprint.
    fn note(&mut self, what: &str, numbers: &[u64]) {
        self.fingerprint =
            numbers.iter().copied().fold(keyed(self.fingerprint, hash_text(what)), keyed);
    }

    fn sampler(&mut self) -> Result<Arc<dyn Sampler>> {
        let (spec, records, seed) = (self.spec, self.spec.data.len(), self.spec.settings.seed);
        let epoch_len = spec.settings.epoch_size.unwrap_or(records);
        if epoch_len != records {
            self.note("epoch_size", &[epoch_len]);
        }
        Ok(match spec.sampler_kind() {
            _ if spec.is_listed() => {
                self.note("listed", &[spec.sampler.is_some().into()]);
                Arc::new(Stored(records))
            }
            None => self.each_in_turn(epoch_len)?,
            Some(SamplerKind::Stored | SamplerKind::Listed) => Arc::new(Stored(records)),
            Some(&SamplerKind::Repeat(times)) => {
                self.note("repeat", &[times]);
                Arc::new(Repeated {
                    inner: self.each_in_turn(epoch_len.div_ceil(times))?,
                    times,
                    epoch_len,
                })
            }
            Some(SamplerKind::Weighted(weights)) => {
                let table = self.sampler_table(("weights", &weights.0), KeyKind::Weight)?;
                self.note("weighted", &[table.digest()]);
                Arc::new(Weighted { table, seed, epoch_len })
            }
            Some(SamplerKind::Balanced { key, power }) => {
                let table = self.sampler_table(("key", &key.0), KeyKind::Class)?;
                check::classes(spec, &table, &key.0, 1, 1)?;
                self.note("balanced", &[table.digest(), (power + 0.0).to_bits()]);
                Arc::new(Balanced::new(table, *power, seed, epoch_len))
            }
            Some(&SamplerKind::Group { ref key, k }) => {
                let table = self.sampler_table(("key", &key.0), KeyKind::Class)?;
                let (runs, digest) = (spec.settings.batch_size as u64 / k, table.digest());
                check::classes(spec, &table, &key.0, runs, k)?;
                let groups = Groups::new(table, k, runs, seed, epoch_len.next_multiple_of(k));
                self.note("group", &[digest, k, groups.batch_round()]);
                Arc::new(groups)
            }
        })
    }

    /// The order in which no record comes twice before the others of its dataset have come once.
    fn each_in_turn(&mut self, epoch_len: u64) -> Result<Arc<dyn Sampler>> {
        let (spec, records, seed) = (self.spec, self.spec.data.len(), self.spec.settings.seed);
        let inner: Arc<dyn Sampler> = match (spec.data.mixture(), spec.lanes()) {
            (Some(mixture), lanes) => {
                let (shards, all_in_lanes) =
                    (Arc::clone(self.shards), spec.settings.lanes.is_some());
                let mixed = Mixed::new(
                    shards,
                    &mixture,
                    lanes.map(|_| seed),
                    lanes.unwrap_or(0),
                    all_in_lanes,
                )?;
                self.note("mix", &[mixed.digest()]);
                self.parts = mixed.part_shards().collect();
                Arc::new(mixed)
            }
            (None, None) => Arc::new(Stored(records)),
            (None, Some(0)) => Arc::new(Shuffled { records, seed }),
            (None, Some(lanes)) => Arc::new(Lanes::new(Arc::clone(self.shards), lanes, seed)),
        };
        Ok(if epoch_len == records { inner } else { Arc::new(Resized { inner, epoch_len }) })
    }

    fn sampler_table(&mut self, key: (&str, &KeySource), kind: KeyKind) -> Result<KeyTable> {
        let table = key_table(self.spec, self.budget, key, kind)?;
        let (first, count) = (&table.bad().first, table.bad().count);
        self.never_drawn
            .extend(first.iter().map(|(_, cause)| format!("{cause}, so it is never drawn")));
        if let more @ 1.. = count - first.len() as u64 {
            self.never_drawn
                .push(format!("{more} more records have no {}, and are never drawn", key.0));
        }
        Ok(table)
    }

    fn window_rule(&mut self, has_lanes: bool, tail: Tail) -> Result<Option<WindowRule>> {
        let (spec, batch_size) = (self.spec, self.spec.settings.batch_size as u64);
        let (table, cut, most) = match spec.batcher_kind() {
            None | Some(BatcherKind::Listed) => return Ok(None),
            Some(&BatcherKind::Length { ref key, max_total }) => {
                let table = key_table(spec, self.budget, ("key", &key.0), KeyKind::Length)?;
                (table, Cut::Length { max_total }, max_total.unwrap_or(0.0))
            }
            Some(BatcherKind::Shape(expr)) => {
                let key = KeySource::Own(expr.clone());
                (key_table(spec, self.budget, ("expr", &key), KeyKind::Shape)?, Cut::Shape, -1.0)
            }
        };
        self.note(
            "batcher",
            &[table.digest(), most.to_bits(), batch_size, (tail == Tail::Drop).into()],
        );
        let (window_len, seed) = (
            WindowRule::window_len(batch_size, has_lanes),
            spec.is_shuffled().then_some(spec.settings.seed),
        );
        Ok(Some(WindowRule { table, cut, batch_size, window_len, seed, tail }))
    }
}
