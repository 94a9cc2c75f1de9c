//! A loader's options, as a spec has them. Ranks, threads and memory that it leaves out come from
//! the launcher and the machine.

use std::collections::BTreeMap;
use std::env;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::batching::Ranks;
use crate::sys::{self, Budget, Launch};
use crate::types::{ByteSize, Error, Result, lock};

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
    pub drop_last: bool,
    pub pad_last: bool,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
    pub threads: Option<usize>,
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
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 1,
            shuffle: false,
            seed: 0,
            lanes: None,
            drop_last: false,
            pad_last: false,
            rank: None,
            world_size: None,
            threads: None,
            prefetch: 2,
            memory_limit: None,
            on_error: OnError::Raise,
            max_error_rate: 0.01,
            channels_last: false,
            _version: IgnoredAny,
            _source: IgnoredAny,
            _values: IgnoredAny,
            _columns: IgnoredAny,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let cause = if self.batch_size == 0 {
            "batch_size must be at least 1".to_owned()
        } else if self.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            format!("threads must be from 1 to {MAX_THREADS}")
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

    pub fn ranks(&self) -> Result<Ranks> {
        let world_size = self.world_size.map_or_else(|| variable("WORLD_SIZE"), |n| Ok(Some(n)))?;
        let rank = match (self.rank, world_size) {
            (None, None | Some(1)) => Some(0),
            (None, _) => variable("RANK")?,
            (given, _) => given,
        };
        let world_size = world_size.unwrap_or(1);
        let rank = rank.filter(|&rank| rank < world_size).ok_or_else(|| {
            let given = rank.map_or("not given".to_owned(), |rank| rank.to_string());
            Error::spec(format!("the rank is {given}, and the world size {world_size}"))
                .remedy("Pass a world_size of 1 or more, and a rank below it.")
        })?;
        Ok(Ranks { rank, world_size })
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| sys::cores(&Launch::new(self.world_size)))
    }

    /// The ranks on this machine.
    pub fn local_ranks(&self) -> u64 {
        Launch::new(self.world_size).ranks
    }

    /// Loaders without a limit of their own share this rank's part of half of the memory.
    pub fn budget(&self) -> Arc<Budget> {
        // Keyed by the number of ranks, which Lightning tells only after the first loaders are made.
        static DEFAULTS: Mutex<BTreeMap<u64, Arc<Budget>>> = Mutex::new(BTreeMap::new());
        if let Some(limit) = self.memory_limit {
            return Budget::new(limit.0);
        }
        let (ranks, half) = (self.local_ranks(), sys::memory() / 2);
        lock(&DEFAULTS).entry(ranks).or_insert_with(|| Budget::new(half / ranks)).child()
    }
}

fn variable(name: &str) -> Result<Option<u64>> {
    let parse = |text: String| {
        text.parse().map_err(|_| {
            Error::spec(format!("the variable {name} is {text:?}, not a whole number, 0 or more"))
                .remedy("Correct it, or pass rank and world_size.")
        })
    };
    env::var(name).ok().filter(|text| !text.is_empty()).map(parse).transpose()
}
