//! What a loader reports of itself.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::types::Stage;

/// The loader is the bottleneck once it has been waited for in over this share of the time.
const MAX_WAITING_SHARE: f64 = 0.1;

/// Totals since the loader was made, and its memory now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Rows handed out.
    pub samples: u64,
    /// Bad records for which another stood in.
    pub skipped: u64,
    /// What holds the run back.
    pub bottleneck: Bottleneck,
    /// From the first call for a batch to the end of the latest.
    pub seconds_elapsed: f64,
    /// The part of that which was spent waiting for batches.
    pub seconds_waited: f64,
    /// Time in which a worker stood still for a disk, a download or a shard's unpacking, summed
    /// over the workers.
    pub seconds_waited_for_storage: f64,
    /// The CPU time of the loader's threads.
    pub cpu_seconds: CpuSeconds,
    /// The number of workers.
    pub threads: usize,
    /// The threads that read records ahead of them now. It is 0 where storage is fast.
    pub io_threads: usize,
    /// Bytes of dense columns in the batches that are prefetched, in use and just finished with.
    pub memory_planned: u64,
    /// Bytes in arenas, working space and I/O buffers, held batches included.
    pub memory_in_use: u64,
    /// What `memory_in_use` never exceeds.
    pub memory_limit: u64,
    /// Batches whose memory has not all come back.
    pub batches_held: usize,
}

/// CPU time by stage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CpuSeconds {
    /// Getting records from the source, and fetching and unpacking its shards.
    pub read: f64,
    /// Turning files into pixels.
    pub decode: f64,
    /// All other ops, and writing images to the arena.
    pub transform: f64,
    /// Copying other values to the arena.
    pub pack: f64,
}

/// The model, or else the stage in which the workers have spent the most time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The loop has waited for batches in at most a tenth of its time.
    Model,
    /// See [`Stats::seconds_waited_for_storage`].
    Storage,
    /// See [`CpuSeconds::read`].
    Read,
    /// See [`CpuSeconds::decode`].
    Decode,
    /// See [`CpuSeconds::transform`].
    Transform,
    /// See [`CpuSeconds::pack`].
    Pack,
}

/// The consumer's side of the stats.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub samples: u64,
    pub elapsed: Duration,
    pub waited: Duration,
    first_call: Option<Instant>,
}

impl Progress {
    pub fn add_wait_since(&mut self, begun: Instant) {
        let now = Instant::now();
        self.waited += now - begun;
        self.elapsed = now - *self.first_call.get_or_insert(begun);
    }
}

/// Where the threads' time has gone, in nanoseconds.
#[derive(Default)]
pub(super) struct Clocks {
    /// By stage. A stage that waits, as for the GIL, takes more time than CPU time.
    cpu: [AtomicU64; 4],
    time: [AtomicU64; 4],
    storage: AtomicU64,
}

impl Clocks {
    pub fn charge(&self, stage: Stage, cpu: Duration, time: Duration) {
        add(&self.cpu[stage as usize], cpu);
        add(&self.time[stage as usize], time);
    }

    /// Notes that a worker has waited for records that were being read ahead.
    pub fn charge_storage(&self, time: Duration) {
        add(&self.storage, time);
    }

    /// Shares out a run of rows that took `time`, of which `in_storage` was in calls to storage.
    /// `laps` are the stages' times for its first rows.
    pub fn charge_run(
        &self,
        mut laps: [Duration; 4],
        cpu: Duration,
        time: Duration,
        in_storage: Duration,
    ) {
        let stalled = in_storage.min(time.saturating_sub(cpu));
        add(&self.storage, stalled);
        let read = &mut laps[Stage::Read as usize];
        *read = read.saturating_sub(stalled);
        let timed = laps.iter().sum::<Duration>().max(Duration::from_nanos(1));
        for stage in [Stage::Read, Stage::Decode, Stage::Transform, Stage::Pack] {
            let share = laps[stage as usize].div_duration_f64(timed);
            self.charge(stage, cpu.mul_f64(share), (time - stalled).mul_f64(share));
        }
    }

    pub fn cpu_seconds(&self) -> CpuSeconds {
        let [read, decode, transform, pack] = self.cpu.each_ref().map(seconds);
        CpuSeconds { read, decode, transform, pack }
    }

    pub fn storage_seconds(&self) -> f64 {
        seconds(&self.storage)
    }

    pub fn bottleneck(&self, progress: Progress) -> Bottleneck {
        use Bottleneck::{Decode, Model, Pack, Read, Storage, Transform};
        let clocks = self.time.iter().chain([&self.storage]);
        let stages = clocks.zip([Read, Decode, Transform, Pack, Storage]);
        let longest = stages.max_by_key(|(nanos, _)| nanos.load(Relaxed));
        let is_awaited = progress.waited > progress.elapsed.mul_f64(MAX_WAITING_SHARE);
        longest.filter(|_| is_awaited).map_or(Model, |(_, stage)| stage)
    }
}

fn add(nanos: &AtomicU64, time: Duration) {
    nanos.fetch_add(time.as_nanos() as u64, Relaxed);
}

fn seconds(nanos: &AtomicU64) -> f64 {
    nanos.load(Relaxed) as f64 / 1e9
}
