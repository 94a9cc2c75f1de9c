//! A pass over every record that goes on past bad ones, for `flatbatch check` and `index`.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;

use crate::batch::{Pool, Schema};
use crate::batching::SampleKey;
use crate::plan::{Plan, Spec};
use crate::source::Grouping;
use crate::sys::Scratch;
use crate::types::{Error, ErrorKind, Result, Stopwatch, lock};

/// The most records that a thread takes at once.
const MAX_RUN: u64 = 64;

/// What a record must give, besides files that decode in full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    /// One image or clip at least, if any is to be decoded. Other values may be missing.
    AnyFile,
    /// Every column, as for a loader.
    Columns,
}

/// A bad record.
pub(crate) struct Fault {
    pub record: u64,
    /// What messages call the record.
    pub name: String,
    pub cause: String,
}

struct Audit {
    plan: Plan,
    pool: Pool,
    shards: Grouping,
    demand: Demand,
    /// The error of each shard that cannot be read, so that it is not fetched for every record.
    unreadable_shards: Mutex<HashMap<u64, String>>,
}

/// Examines every record on the spec's threads. `report` gets, in order, the length of each run of
/// records and the bad ones among them.
pub(crate) fn audit(
    spec: &Spec,
    demand: Demand,
    report: &mut dyn FnMut(u64, Vec<Fault>) -> Result<()>,
) -> Result<()> {
    spec.settings.check()?;
    let (budget, threads) = (spec.settings.budget(), spec.settings.threads());
    let plan = Plan::new(spec, &budget)?;
    let pool = Pool::within(Schema::new(plan.columns(), 1)?, threads, budget, None);
    let shards = Grouping::new(spec.data.clone());
    let audit = &Audit { plan, pool, shards, demand, unreadable_shards: Mutex::default() };
    let (records, next) = (spec.data.len(), &AtomicU64::new(0));
    let run = (records / (16 * threads as u64)).clamp(1, MAX_RUN);

    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(threads);
        for sender in std::iter::repeat_n(sender, threads) {
            let work = move || {
                let mut scratch = Scratch::within(audit.pool.budget());
                while let first = next.fetch_add(run, Relaxed)
                    && first < records
                    && let faults = audit.faults(first..records.min(first + run), &mut scratch)
                    && sender.send((first, faults)).is_ok()
                {}
            };
            let started = thread::Builder::new().spawn_scoped(scope, work);
            started.map_err(|why| Error::io(format!("cannot start {threads} threads"), &why))?;
        }
        let (mut out_of_order, mut due) = (BTreeMap::new(), 0);
        for (first, faults) in receiver {
            out_of_order.insert(first, faults);
            while let Some(faults) = out_of_order.remove(&due) {
                report(run.min(records - due), faults?)?;
                due += run;
            }
        }
        Ok(())
    })
}

impl Audit {
    fn faults(&self, indices: Range<u64>, scratch: &mut Scratch) -> Result<Vec<Fault>> {
        let (data, mut faults) = (&self.plan.data, Vec::new());
        for index in indices {
            let record = data.record(index);
            let cause = match self.known_shard_error(index) {
                Some(cause) => cause,
                None => match self.examine(index, scratch) {
                    Ok(()) => continue,
                    Err(error) if error.kind() == ErrorKind::MemoryLimit => return Err(error),
                    Err(error) => self.shard_error(index, &error).unwrap_or(error.cause().into()),
                },
            };
            let name = data.describe(record);
            faults.push(Fault { record, cause: cause.replacen(&format!("{name}: "), "", 1), name });
        }
        Ok(faults)
    }

    fn examine(&self, index: u64, scratch: &mut Scratch) -> Result<()> {
        let sample_key = SampleKey::of_record(index);
        scratch.reset();
        self.plan.examine(sample_key, self.demand == Demand::AnyFile, scratch)?;
        if self.demand == Demand::Columns {
            scratch.reset();
            let arena = self.pool.take(1)?;
            self.plan.run(
                (sample_key, None),
                false,
                &mut arena.claim(1),
                0,
                scratch,
                &Stopwatch::default(),
            )?;
        }
        Ok(())
    }

    fn known_shard_error(&self, index: u64) -> Option<String> {
        let known = lock(&self.unreadable_shards);
        if known.is_empty() { None } else { known.get(&self.shards.shard_of(index)).cloned() }
    }

    /// Why the record's whole shard cannot be read, if that is what `error` comes from.
    fn shard_error(&self, index: u64, error: &Error) -> Option<String> {
        let sharding = self.shards.sharding().filter(|_| error.kind() == ErrorKind::Io)?;
        let shard = self.shards.shard_of(index);
        let cause = sharding.fetch(shard, false).err()?.cause().to_owned();
        Some(lock(&self.unreadable_shards).entry(shard).or_insert(cause).clone())
    }
}
