//! A private rayon pool whose threads can be waited for.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::sys::Hooks;
use crate::types::{Error, Result, lock};

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Threads {
    running: Mutex<Option<(ThreadPool, Vec<JoinHandle<()>>)>>,
    pub count: usize,
}

impl Threads {
    /// Runs `serve` on each of `count` new threads. An op that uses rayon stays in this pool.
    pub fn start(
        count: usize,
        hooks: Option<Arc<dyn Hooks>>,
        serve: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut handles = Vec::with_capacity(count);
        let pool = ThreadPoolBuilder::new()
            .num_threads(count)
            .spawn_handler(|worker| {
                let (index, hooks) = (worker.index(), hooks.clone());
                let named = thread::Builder::new().name(format!("flatbatch-{index}"));
                handles.push(named.spawn(move || {
                    IS_WORKER.set(true);
                    hooks.iter().for_each(|hooks| hooks.thread_started(index));
                    worker.run();
                    hooks.iter().for_each(|hooks| hooks.thread_stopped(index));
                })?);
                Ok(())
            })
            .build()
            .map_err(|why| {
                Error::spec(format!("cannot start {count} threads: {why}")).remedy("Ask for fewer.")
            })?;
        pool.spawn_broadcast(move |_| serve());
        Ok(Self { running: Mutex::new(Some((pool, handles))), count })
    }

    /// Whether this thread is one of any loader's.
    pub fn is_worker() -> bool {
        IS_WORKER.get()
    }

    /// Waits for the threads, whose work must have been told to end, and says whether it did. A
    /// worker does not wait, since it might be waiting for itself.
    pub fn join(&self) -> bool {
        if Self::is_worker() {
            return false;
        }
        let mut running = lock(&self.running);
        let Some((pool, handles)) = running.take() else { return false };
        drop(pool);
        handles.into_iter().for_each(|handle| drop(handle.join()));
        true
    }

    /// Forgets threads that this process does not have, as after `fork`.
    pub fn abandon(&mut self) {
        std::mem::forget(std::mem::take(&mut self.running));
    }
}
