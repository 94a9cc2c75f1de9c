//! The ranks, threads and memory of a loader: from its settings, or else from the launcher and the
//! machine.

use std::collections::BTreeMap;
use std::env;
use std::sync::{Arc, Mutex};

use super::Settings;
use crate::batching::Ranks;
use crate::sys::{self, Budget, Launch};
use crate::types::{Error, Result, lock};

impl Settings {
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
