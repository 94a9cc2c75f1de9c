//! I/O threads that follow the order ahead of the workers, and bring its shards into the cache.
//!
//! Nothing here is needed for a right result. A worker that lacks a shard fetches it itself, and
//! that is where errors come from, in batch order.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::engine;
use crate::batching::{BatchPlan, Position};
use crate::sampling::Draw;
use crate::source::Sharding;
use crate::storage::limit_downloads;
use crate::sys::{HeapReservation, open_file_limit, thread_cpu_time};
use crate::types::{Error, Result, Stage, catch_panic, lock};

/// The fetches that may always be under way at once. More begin only for remote shards, which wait
/// for the network and not for a core.
const FEW_FETCHES: usize = 4;
const MOST_FETCHES: usize = 64;
/// Those further fetches are for no more than this many bytes, nor a quarter of the memory limit,
/// since unpacking a shard can take as much memory. Large shards come in ranges instead.
const BYTES_UNDER_WAY: u64 = 512 << 20;
/// The least memory limit for each fetch, which holds a sixteenth of that in buffers.
const MEMORY_PER_FETCH: u64 = 16 << 20;
/// The fewest shards that are fetched beyond those of the next few steps.
const AHEAD: usize = 8;
/// The most shards that are fetched for, and so kept open by, one loader.
const MAX_SHARDS: usize = 512;
/// How many of this rank's rows are planned in advance, unless its open shards hold more.
const HORIZON: u64 = 1 << 18;

pub(super) struct Fetcher {
    shared: Arc<Shared>,
}

struct Shared {
    loader: Arc<engine::Shared>,
    /// How many steps draw once from each of this rank's lanes.
    round: u64,
    /// How many steps from the next on have their shards pinned.
    pinned_steps: u64,
    /// The bytes of the cache that this rank may fill.
    budget: u64,
    most_threads: usize,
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
    /// Whether the first steps have all of their shards. Until then, later ones would slow them.
    is_started: bool,
    /// The number of the first of those steps.
    first_number: u64,
    /// How far to fetch ahead within the epoch. It grows whenever a remote shard comes late.
    reach: usize,
    threads: Vec<JoinHandle<()>>,
    idle_threads: usize,
    paused: bool,
    closed: bool,
}

struct NeededShard {
    shard: u64,
    bytes: u64,
    records: u64,
    is_remote: bool,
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

impl NeededShard {
    fn is_absent(&self) -> bool {
        matches!(self.state, State::Waiting | State::Fetching)
    }
}

impl Fetcher {
    /// `depth` steps are made ahead of the next, and `round` more draw from the remaining lanes.
    pub fn start(
        loader: &Arc<engine::Shared>,
        depth: u64,
        round: u64,
        budget: u64,
    ) -> Result<Self> {
        let affordable = (loader.pool.budget().limit() / MEMORY_PER_FETCH) as usize;
        let most = affordable.min(open_file_limit() / 16).clamp(FEW_FETCHES, MOST_FETCHES);
        let shared = Arc::new(Shared {
            loader: Arc::clone(loader),
            round: round.max(1),
            pinned_steps: depth + 1 + round,
            budget,
            most_threads: loader.settings.io_threads.unwrap_or(most),
            window: Mutex::default(),
            work: Condvar::new(),
        });
        let begun = shared.add_thread(&mut lock(&shared.window));
        begun.map_err(|why| Error::io("cannot start a thread", &why))?;
        Ok(Self { shared })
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
        if !is_consecutive {
            (window.is_started, window.first_number) = (false, window.next_number);
        }
        window.is_started |= window.next_number >= window.first_number + shared.pinned_steps;
        if window.unplanned.1 <= window.next_number {
            window.unplanned = (position, window.next_number);
        }
        shared.release_unneeded(&mut window);
        shared.reach_further_if_late(&mut window);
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
        let threads = std::mem::take(&mut lock(&self.shared.window).threads);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn sharding(&self) -> &dyn Sharding {
        self.loader.shards.sharding().expect("only shards are fetched")
    }

    /// Starts one more thread, unless there are enough.
    fn add_thread(self: &Arc<Self>, window: &mut Window) -> io::Result<()> {
        if window.threads.len() < self.most_threads {
            let (shared, name) =
                (Arc::clone(self), format!("flatbatch-io-{}", window.threads.len()));
            window.threads.push(thread::Builder::new().name(name).spawn(move || shared.serve())?);
        }
        Ok(())
    }

    fn serve(self: &Arc<Self>) {
        self.loader.interrupt.heed();
        HeapReservation::serve(self.loader.pool.budget(), self.most_threads);
        limit_downloads(self.loader.settings.io_threads);
        let mut window = lock(&self.window);
        while !window.closed {
            window.is_started = window.is_started || self.has_first_shards(&window);
            window = if let Some(need) = self.next_to_fetch(&window).filter(|_| !window.paused) {
                self.fetch(window, need)
            } else if self.should_plan_ahead(&window) {
                self.plan_ahead(window)
            } else {
                window.idle_threads += 1;
                let mut window = self.work.wait(window).unwrap_or_else(PoisonError::into_inner);
                window.idle_threads -= 1;
                window
            };
        }
    }

    fn should_pin(&self, need: &NeededShard, window: &Window) -> bool {
        need.first < window.next_number.saturating_add(self.pinned_steps)
    }

    fn has_first_shards(&self, window: &Window) -> bool {
        let is_planned = window.unplanned.1 >= window.next_number.saturating_add(self.pinned_steps)
            || !self.should_plan_ahead(window) && !window.planning;
        let is_coming = |need: &NeededShard| need.is_remote && self.should_pin(need, window);
        window.next.is_some()
            && is_planned
            && self.fitting(window).filter(|need| is_coming(need)).all(|need| !need.is_absent())
    }

    fn reach_further_if_late(&self, window: &mut Window) {
        let is_late = |need: &NeededShard| {
            need.is_remote && need.first == window.next_number && need.is_absent()
        };
        if window.is_started && window.needed.iter().any(is_late) {
            window.reach = (2 * window.reach.max(AHEAD)).min(self.most_threads);
        }
    }

    /// The first shards, as many as fit in the budget.
    fn fitting<'w>(&self, window: &'w Window) -> impl Iterator<Item = &'w NeededShard> {
        let mut budget = Some(self.budget);
        window.needed.iter().take(MAX_SHARDS).take_while(move |need| {
            budget = budget.and_then(|left| left.checked_sub(need.bytes));
            budget.is_some()
        })
    }

    /// The first shard that is not yet as ready as it should be, and that may be fetched now.
    fn next_to_fetch(&self, window: &Window) -> Option<usize> {
        let under_way = window.needed.iter().filter(|need| need.state == State::Fetching);
        let (local, bytes) = under_way.fold((0, 0), |(local, bytes), need| {
            (local + usize::from(!need.is_remote), need.bytes.saturating_add(bytes))
        });
        let most_bytes = BYTES_UNDER_WAY.min(self.loader.pool.budget().limit() / 4);
        let has_room = |need: &NeededShard| {
            self.loader.settings.io_threads.is_some()
                || window.fetching < FEW_FETCHES
                || if need.is_remote {
                    need.bytes.saturating_add(bytes) <= most_bytes
                } else {
                    local < FEW_FETCHES
                }
        };
        self.fitting(window).position(|need| match need.state {
            State::Waiting => {
                (window.is_started || self.should_pin(need, window)) && has_room(need)
            }
            State::Fetched => self.should_pin(need, window),
            _ => false,
        })
    }

    fn fetch<'s>(
        self: &'s Arc<Self>,
        mut window: MutexGuard<'s, Window>,
        need: usize,
    ) -> MutexGuard<'s, Window> {
        let (pin, need) =
            (self.should_pin(&window.needed[need], &window), &mut window.needed[need]);
        let (shard, first) = (need.shard, need.first);
        need.state = State::Fetching;
        window.fetching += 1;
        if window.idle_threads == 0 && window.fetching == window.threads.len() {
            self.add_thread(&mut window).ok();
        }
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
        // Lanes tend to end their shards together, so each open shard's successor is fetched.
        let open = window.needed.iter().filter(|need| need.first < window.next_number + self.round);
        let (open, records) =
            open.fold((0, 0), |(count, records), need| (count + 1, need.records + records));
        let reach = if unplanned.epoch == next.epoch { window.reach } else { 0 };
        let rows = self.loader.batcher.most_rows().max(1) as u64;
        let horizon = (HORIZON.max(records) / rows).max(self.pinned_steps);
        ahead < AHEAD.max(open).max(reach)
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
                let sharding = self.sharding();
                if let Some(need) = window.needed.iter_mut().find(|need| need.shard == shard) {
                    need.last = number;
                } else if let bytes @ 1.. = sharding.cached_bytes(shard) {
                    window.needed.push_back(NeededShard {
                        shard,
                        bytes,
                        records: sharding.start(shard + 1) - sharding.start(shard),
                        is_remote: sharding.is_remote(shard),
                        first: number,
                        last: number,
                        state: State::Waiting,
                    });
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
