//! I/O threads that follow the order ahead of the workers, and bring its shards into the cache.
//!
//! Nothing here is needed for a right result. A worker that lacks a shard fetches it itself, and
//! that is where errors come from, in batch order.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::engine;
use crate::batching::{BatchPlan, Position};
use crate::sampling::Draw;
use crate::source::Sharding;
use crate::sys::{HeapReservation, thread_cpu_time};
use crate::types::{Error, Result, Stage, catch_panic, lock};

const THREADS: usize = 4;
/// Shards that are fetched beyond those of the next few steps.
const AHEAD: usize = 8;
/// The most shards that are fetched for, and so kept open by, one loader.
const MAX_SHARDS: usize = 192;
/// How many of this rank's rows are planned in advance.
const HORIZON: u64 = 1 << 18;

pub(super) struct Fetcher {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    loader: Arc<engine::Shared>,
    /// How many steps from the next on have their shards pinned.
    pinned_steps: u64,
    /// The bytes of the cache that this rank may fill.
    budget: u64,
    window: Mutex<Window>,
    work: Condvar,
}

/// The shards of the coming steps. Steps are numbered as they are handed out.
#[derive(Default)]
struct Window {
    /// The step that is handed out next.
    next: Option<Position>,
    /// The step after that one.
    after_next: Option<Position>,
    /// The number of the step `next`.
    next_number: u64,
    /// The first step that has not been planned, and its number.
    unplanned: (Position, u64),
    planning: bool,
    /// In the order of their first use.
    needed: VecDeque<NeededShard>,
    /// The fetches that are under way, which hold memory.
    fetching: usize,
    paused: bool,
    closed: bool,
}

struct NeededShard {
    shard: u64,
    bytes: u64,
    /// The first and last steps that are known to use it.
    first: u64,
    last: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Fetching,
    Fetched,
    Pinned,
    /// It is tried again once another shard has been let go of.
    Failed,
}

impl Fetcher {
    pub fn start(loader: &Arc<engine::Shared>, pinned_steps: u64, budget: u64) -> Result<Self> {
        let (loader, window, work) = (Arc::clone(loader), Mutex::default(), Condvar::new());
        let shared = Arc::new(Shared { loader, pinned_steps, budget, window, work });
        let fetcher = Self { shared, threads: Mutex::default() };
        for index in 0..THREADS {
            let shared = Arc::clone(&fetcher.shared);
            let thread =
                thread::Builder::new().name(format!("flatbatch-io-{index}")).spawn(move || {
                    shared.loader.interrupt.heed();
                    HeapReservation::serve(shared.loader.pool.budget(), THREADS);
                    shared.serve();
                });
            let failed = |why| Error::io("cannot start a thread", &why);
            lock(&fetcher.threads).push(thread.map_err(failed).inspect_err(|_| fetcher.stop())?);
        }
        Ok(fetcher)
    }

    /// Notes the step that is to be handed out next.
    pub fn follow(&self, position: Position) {
        let (shared, mut window) = (&*self.shared, lock(&self.shared.window));
        let is_consecutive = match window.next.replace(position) {
            _ if window.closed => return,
            Some(before) if before == position => return,
            _ => window.after_next == Some(position),
        };
        window.after_next = Some(shared.loader.batcher.plan(position).next);
        window.next_number =
            if is_consecutive { window.next_number + 1 } else { window.unplanned.1 + 1 };
        if window.unplanned.1 <= window.next_number {
            window.unplanned = (position, window.next_number);
        }
        shared.release_unneeded(&mut window);
        shared.work.notify_one();
    }

    /// Begins no more fetches while `paused`, so that a batch can have their memory.
    pub fn pause(&self, paused: bool) {
        if std::mem::replace(&mut lock(&self.shared.window).paused, paused) && !paused {
            self.shared.work.notify_one();
        }
    }

    pub fn is_fetching(&self) -> bool {
        lock(&self.shared.window).fetching > 0
    }

    /// Tells the threads to stop, and lets go of every shard.
    pub fn stop(&self) {
        let mut window = lock(&self.shared.window);
        (window.closed, window.next_number) = (true, u64::MAX);
        self.shared.release_unneeded(&mut window);
        self.shared.work.notify_all();
    }

    pub fn join(&self) {
        lock(&self.threads).drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn sharding(&self) -> &dyn Sharding {
        self.loader.shards.sharding().expect("only shards are fetched")
    }

    fn serve(&self) {
        let mut window = lock(&self.window);
        while !window.closed {
            window = if let Some(need) = self.next_to_fetch(&window).filter(|_| !window.paused) {
                self.fetch(window, need)
            } else if self.should_plan_ahead(&window) {
                self.plan_ahead(window)
            } else {
                self.work.wait(window).unwrap_or_else(PoisonError::into_inner)
            };
        }
    }

    fn should_pin(&self, need: &NeededShard, window: &Window) -> bool {
        need.first < window.next_number.saturating_add(self.pinned_steps)
    }

    /// The first shard that fits in the budget, and is not yet as ready as it should be.
    fn next_to_fetch(&self, window: &Window) -> Option<usize> {
        let mut budget = Some(self.budget);
        let mut fitting = window.needed.iter().take(MAX_SHARDS).take_while(|need| {
            budget = budget.and_then(|left| left.checked_sub(need.bytes));
            budget.is_some()
        });
        fitting.position(|need| {
            need.state == State::Waiting
                || (need.state == State::Fetched && self.should_pin(need, window))
        })
    }

    fn fetch<'s>(
        &'s self,
        mut window: MutexGuard<'s, Window>,
        need: usize,
    ) -> MutexGuard<'s, Window> {
        let (pin, need) =
            (self.should_pin(&window.needed[need], &window), &mut window.needed[need]);
        let (shard, first) = (need.shard, need.first);
        need.state = State::Fetching;
        window.fetching += 1;
        self.work.notify_one();
        drop(window);
        let before = thread_cpu_time();
        let fetched = catch_panic(|| self.sharding().fetch(shard, pin));
        // Only CPU time is charged here. A worker that waits for the shard charges that wait itself.
        self.loader.clocks.charge(Stage::Read, thread_cpu_time() - before, Duration::ZERO);
        let state = match fetched {
            Ok(()) if pin => State::Pinned,
            Ok(()) => State::Fetched,
            _ => State::Failed,
        };
        let mut window = lock(&self.window);
        window.fetching -= 1;
        if window.paused {
            // The queue's lock comes first, and keeps the consumer from missing this.
            drop(window);
            drop(lock(&self.loader.queue));
            self.loader.progress.notify_all();
            window = lock(&self.window);
        }
        match window.needed.iter_mut().find(|need| (need.shard, need.first) == (shard, first)) {
            Some(need) => need.state = state,
            None if state == State::Pinned => self.sharding().release(shard),
            None => {}
        }
        window
    }

    fn should_plan_ahead(&self, window: &Window) -> bool {
        let Some(next) = window.next.filter(|_| !window.planning) else { return false };
        let (unplanned, number) = window.unplanned;
        let ahead = window.needed.iter().filter(|need| !self.should_pin(need, window)).count();
        let horizon =
            (HORIZON / self.loader.batcher.most_rows().max(1) as u64).max(self.pinned_steps);
        ahead < AHEAD
            && window.needed.len() < MAX_SHARDS
            && number - window.next_number < horizon
            && unplanned.epoch.wrapping_sub(next.epoch) <= 1
            && self.loader.batcher.has_step(unplanned)
    }

    /// Adds the shards of one more step.
    fn plan_ahead<'s>(&'s self, mut window: MutexGuard<'s, Window>) -> MutexGuard<'s, Window> {
        let (position, number) = window.unplanned;
        window.planning = true;
        drop(window);
        let (batch, mut shards) = (self.loader.batcher.plan(position), Vec::new());
        let mut chunk = [Draw::default(); BatchPlan::CHUNK];
        for first in (0..batch.rows()).step_by(chunk.len()) {
            let draws = &mut chunk[..BatchPlan::CHUNK.min(batch.rows() - first)];
            batch.draw(first, draws);
            for shard in draws.iter().map(|draw| self.loader.shards.shard_of(draw.index)) {
                if shards.last() != Some(&shard) && shards.len() < MAX_SHARDS {
                    shards.push(shard);
                }
            }
        }
        let mut window = lock(&self.window);
        window.planning = false;
        if window.unplanned == (position, number) && !window.closed {
            window.unplanned = (batch.next, number + 1);
            for shard in shards {
                let bytes = self.sharding().cached_bytes(shard);
                if let Some(need) = window.needed.iter_mut().find(|need| need.shard == shard) {
                    need.last = number;
                } else if bytes > 0 {
                    let state = State::Waiting;
                    let need = NeededShard { shard, bytes, first: number, last: number, state };
                    window.needed.push_back(need);
                }
            }
        }
        window
    }

    /// Drops the shards that no coming step is known to use.
    fn release_unneeded(&self, window: &mut Window) {
        let (next_number, before) = (window.next_number, window.needed.len());
        window.needed.retain(|need| {
            if need.last < next_number && need.state == State::Pinned {
                self.sharding().release(need.shard);
            }
            need.last >= next_number
        });
        let freed = window.needed.len() < before;
        for need in window.needed.iter_mut().filter(|need| freed && need.state == State::Failed) {
            need.state = State::Waiting;
        }
    }
}
