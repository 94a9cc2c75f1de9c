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
const MOST_SHARDS: usize = 192;
/// How many of this rank's rows are planned in advance.
const HORIZON: u64 = 1 << 18;

pub(super) struct Fetcher {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    loader: Arc<engine::Shared>,
    /// How many steps from the next on have their shards pinned.
    near: u64,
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
    taken: u64,
    /// The first step that has not been planned, and its number.
    unplanned: (Position, u64),
    planning: bool,
    /// By their first use.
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
    pub fn start(loader: &Arc<engine::Shared>, near: u64, budget: u64) -> Result<Self> {
        let (loader, window, work) = (Arc::clone(loader), Mutex::default(), Condvar::new());
        let shared = Arc::new(Shared { loader, near, budget, window, work });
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
        let in_turn = match window.next.replace(position) {
            _ if window.closed => return,
            Some(before) if before == position => return,
            _ => window.after_next == Some(position),
        };
        window.after_next = Some(shared.loader.batcher.plan(position).next);
        window.taken = if in_turn { window.taken + 1 } else { window.unplanned.1 + 1 };
        if window.unplanned.1 <= window.taken {
            window.unplanned = (position, window.taken);
        }
        shared.release_spent(&mut window);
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
        (window.closed, window.taken) = (true, u64::MAX);
        self.shared.release_spent(&mut window);
        self.shared.work.notify_all();
    }

    pub fn join(&self) {
        lock(&self.threads).drain(..).for_each(|thread| drop(thread.join()));
    }

    /// Forgets threads that this process does not have, as after `fork`.
    pub fn abandon(self) {
        std::mem::forget(self);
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

    fn is_near(&self, need: &NeededShard, window: &Window) -> bool {
        need.first < window.taken.saturating_add(self.near)
    }

    /// The first shard that fits in the budget, and is not yet as ready as it should be.
    fn next_to_fetch(&self, window: &Window) -> Option<usize> {
        let mut budget = Some(self.budget);
        let mut fitting = window.needed.iter().take(MOST_SHARDS).take_while(|need| {
            budget = budget.and_then(|left| left.checked_sub(need.bytes));
            budget.is_some()
        });
        fitting.position(|need| {
            need.state == State::Waiting
                || (need.state == State::Fetched && self.is_near(need, window))
        })
    }

    fn fetch<'s>(
        &'s self,
        mut window: MutexGuard<'s, Window>,
        need: usize,
    ) -> MutexGuard<'s, Window> {
        let (pin, need) = (self.is_near(&window.needed[need], &window), &mut window.needed[need]);
        let (shard, first) = (need.shard, need.first);
        need.state = State::Fetching;
        window.fetching += 1;
        self.work.notify_one();
        drop(window);
        let before = thread_cpu_time();
        let fetched = catch_panic(|| self.sharding().fetch(shard, pin));
        // Its time holds nothing back unless a worker waits for it, which counts that itself.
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
        let ahead = window.needed.iter().filter(|need| !self.is_near(need, window)).count();
        let horizon = (HORIZON / self.loader.batcher.most_rows().max(1) as u64).max(self.near);
        ahead < AHEAD
            && window.needed.len() < MOST_SHARDS
            && number - window.taken < horizon
            && unplanned.epoch.wrapping_sub(next.epoch) <= 1
            && self.loader.batcher.steps_from(unplanned) > 0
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
                if shards.last() != Some(&shard) && shards.len() < MOST_SHARDS {
                    shards.push(shard);
                }
            }
        }
        let mut window = lock(&self.window);
        window.planning = false;
        if window.unplanned == (position, number) && !window.closed {
            window.unplanned = (batch.next, number + 1);
            for shard in shards {
                match (
                    window.needed.iter_mut().find(|need| need.shard == shard),
                    self.sharding().cached_bytes(shard),
                ) {
                    (Some(need), _) => need.last = number,
                    (None, 0) => {}
                    (None, bytes) => window.needed.push_back(NeededShard {
                        shard,
                        bytes,
                        first: number,
                        last: number,
                        state: State::Waiting,
                    }),
                }
            }
        }
        window
    }

    /// Drops the shards that no coming step is known to use.
    fn release_spent(&self, window: &mut Window) {
        let (taken, before) = (window.taken, window.needed.len());
        window.needed.retain(|need| {
            if need.last < taken && need.state == State::Pinned {
                self.sharding().release(need.shard);
            }
            need.last >= taken
        });
        let freed = window.needed.len() < before;
        for need in window.needed.iter_mut().filter(|need| freed && need.state == State::Failed) {
            need.state = State::Waiting;
        }
    }
}
