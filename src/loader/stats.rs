//! What a loader reports of itself.

use serde::Serialize;

/// Totals since the loader was made, and its memory now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Rows handed out.
    pub samples: u64,
    /// Bad records for which another stood in.
    pub skipped: u64,
    /// Time spent waiting for batches. If it is a large part of the run, the loader is the
    /// bottleneck.
    pub seconds_waited: f64,
    /// The workers' CPU time.
    pub cpu_seconds: CpuSeconds,
    /// The number of workers.
    pub threads: usize,
    /// Bytes of dense columns in the batches that are prefetched, in use and just finished with.
    pub memory_planned: u64,
    /// Bytes in arenas and working space, held batches included.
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
    /// Getting records from the source.
    pub read: f64,
    /// Turning files into pixels.
    pub decode: f64,
    /// All other ops, and writing images to the arena.
    pub transform: f64,
    /// Copying other values to the arena.
    pub pack: f64,
}
