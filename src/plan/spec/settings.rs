//! A loader's options, as a spec has them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::types::{ByteSize, Error, Result};

const MAX_THREADS: usize = 4096;
const MAX_PREFETCH: usize = 4096;

/// What a loader does about a bad record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// Its batch is an error, which ends the pass.
    #[default]
    Raise,
    /// The next good record stands in for it, with `_valid` false.
    Skip,
}

/// The top level of a spec.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub batch_size: usize,
    pub shuffle: bool,
    pub seed: u64,
    pub lanes: Option<u64>,
    pub epoch_size: Option<u64>,
    pub drop_last: bool,
    pub pad_last: bool,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
    pub threads: Option<usize>,
    pub io_threads: Option<usize>,
    pub prefetch: usize,
    pub memory_limit: Option<ByteSize>,
    pub on_error: OnError,
    pub max_error_rate: f64,
    pub channels_last: bool,
    // The spec's other keys are read elsewhere. They are here to be suggested for a misspelt key.
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(rename = "source")]
    _source: IgnoredAny,
    #[serde(rename = "values")]
    _values: IgnoredAny,
    #[serde(rename = "columns")]
    _columns: IgnoredAny,
    #[serde(rename = "sampler")]
    _sampler: IgnoredAny,
    #[serde(rename = "batcher")]
    _batcher: IgnoredAny,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 1,
            shuffle: false,
            seed: 0,
            lanes: None,
            epoch_size: None,
            drop_last: false,
            pad_last: false,
            rank: None,
            world_size: None,
            threads: None,
            io_threads: None,
            prefetch: 2,
            memory_limit: None,
            on_error: OnError::Raise,
            max_error_rate: 0.01,
            channels_last: false,
            _version: IgnoredAny,
            _source: IgnoredAny,
            _values: IgnoredAny,
            _columns: IgnoredAny,
            _sampler: IgnoredAny,
            _batcher: IgnoredAny,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let cause = if self.batch_size == 0 {
            "batch_size must be at least 1".to_owned()
        } else if self.epoch_size.is_some_and(|rows| !(1..1 << 62).contains(&rows)) {
            "epoch_size must be at least 1, and below 2^62".to_owned()
        } else if self.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            format!("threads must be from 1 to {MAX_THREADS}")
        } else if self.io_threads.is_some_and(|threads| threads > MAX_THREADS) {
            format!("io_threads must be at most {MAX_THREADS}")
        } else if self.prefetch > MAX_PREFETCH {
            format!("prefetch must be at most {MAX_PREFETCH}")
        } else if self.drop_last && self.pad_last {
            "drop_last and pad_last cannot both be set".to_owned()
        } else if !(0.0..=1.0).contains(&self.max_error_rate) {
            format!("max_error_rate must be from 0 to 1, not {}", self.max_error_rate)
        } else {
            return Ok(());
        };
        Err(Error::spec(cause))
    }
}
