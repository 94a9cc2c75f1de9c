//! I/O threads that follow the order ahead of the workers, and bring its shards into the cache.
//!
//! Nothing here is needed for a right result. A worker that lacks a shard fetches it itself, and
//! that is where errors come from, in batch order.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::engine;
use crate::order::Position;
use crate::source::Sharding;
use crate::sys::{Heap, thread_cpu_time};
use crate::types::{Error, Result, Stage, catch_panic, lock};

const THREADS: usize = 4;
/// Shards that are fetched beyond those of the next few steps.
const AHEAD: usize = 8;
/// The most shards that are fetched for, and so kept open by, one loader.
const MOST_SHARDS: usize = 192;
/// How many of this rank's rows are looked at in advance.
const HORIZON: u64 = 1 << 18;

pub(super) struct Fetcher {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    loader: Arc<engine::Shared>,
    /// The steps whose shards count as in use: those in flight, and a round of the lanes.
    near: u64,
    /// This rank's part of the cache.
    room: u64,
    window: Mutex<Window>,
    work: Condvar,
}

/// The shards of the coming steps. Steps are numbered as they are handed out.
#[derive(Default)]
struct Window {
    /// The step that is handed out next.
    next: Option<Position>,
    taken: u64,
    /// The first step that has not been looked at, and its number.
    unseen: (Position, u64),
    looking: bool,
    /// By their first use.
    wants: VecDeque<Want>,
    /// The fetches that are under way, which hold memory.
    fetching: usize,
    paused: bool,
    closed: bool,
}

struct Want {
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
    pub fn start(loader: &Arc<engine::Shared>, depth: usize, room: u64) -> Result<Self> {
        let engine::Shared { order, schedule, .. } = &**loader;
        let near = depth as u64 + 1 + order.lanes.unwrap_or(0) / schedule.stride();
        let (loader, window, work) = (Arc::clone(loader), Mutex::default(), Condvar::new());
        let shared = Arc::new(Shared { loader, near, room, window, work });
        let fetcher = Self { shared, threads: Mutex::default() };
        for index in 0..THREADS {
            let shared = Arc::clone(&fetcher.shared);
            let thread =
                thread::Builder::new().name(format!("flatbatch-io-{index}")).spawn(move || {
                    shared.loader.interrupt.heed();
                    Heap::serve(shared.loader.pool.budget(), THREADS);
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
            before => before.is_some_and(|before| shared.loader.schedule.after(before) == position),
        };
        window.taken = if in_turn { window.taken + 1 } else { window.unseen.1 + 1 };
        if window.unseen.1 <= window.taken {
            window.unseen = (position, window.taken);
        }
        shared.let_go(&mut window);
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
        self.shared.let_go(&mut window);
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
        self.loader.order.grouping.sharding().expect("only shards are fetched")
    }

    fn serve(&self) {
        let mut window = lock(&self.window);
        while !window.closed {
            window = if let Some(want) = self.next_to_fetch(&window).filter(|_| !window.paused) {
                self.fetch(window, want)
            } else if self.should_look(&window) {
                self.look(window)
            } else {
                self.work.wait(window).unwrap_or_else(PoisonError::into_inner)
            };
        }
    }

    fn is_near(&self, want: &Want, window: &Window) -> bool {
        want.first < window.taken.saturating_add(self.near)
    }

    /// The first shard that fits in the room, and is not yet as ready as it should be.
    fn next_to_fetch(&self, window: &Window) -> Option<usize> {
        let mut room = Some(self.room);
        let mut fitting = window.wants.iter().take(MOST_SHARDS).take_while(|want| {
            room = room.and_then(|room| room.checked_sub(want.bytes));
            room.is_some()
        });
        fitting.position(|want| {
            want.state == State::Waiting
                || (want.state == State::Fetched && self.is_near(want, window))
        })
    }

    fn fetch<'s>(
        &'s self,
        mut window: MutexGuard<'s, Window>,
        want: usize,
    ) -> MutexGuard<'s, Window> {
        let (pin, want) = (self.is_near(&window.wants[want], &window), &mut window.wants[want]);
        let (shard, first) = (want.shard, want.first);
        want.state = State::Fetching;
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
        match window.wants.iter_mut().find(|want| (want.shard, want.first) == (shard, first)) {
            Some(want) => want.state = state,
            None if state == State::Pinned => self.sharding().release(shard),
            None => {}
        }
        window
    }

    fn should_look(&self, window: &Window) -> bool {
        let Some(next) = window.next.filter(|_| !window.looking) else { return false };
        let (unseen, number) = window.unseen;
        let ahead = window.wants.iter().filter(|want| !self.is_near(want, window)).count();
        let horizon = (HORIZON / self.loader.schedule.batch_size).max(self.near);
        ahead < AHEAD
            && window.wants.len() < MOST_SHARDS
            && number - window.taken < horizon
            && unseen.epoch.wrapping_sub(next.epoch) <= 1
            && self.loader.schedule.steps_from(unseen.offset) > 0
    }

    /// Adds the shards of one more step.
    fn look<'s>(&'s self, mut window: MutexGuard<'s, Window>) -> MutexGuard<'s, Window> {
        let (position, number) = window.unseen;
        window.looking = true;
        drop(window);
        let (share, order) =
            (self.loader.schedule.share(position.offset), self.loader.order.of(position.epoch));
        let (mut shards, mut place) = (Vec::new(), [0]);
        for row in 0..share.rows {
            order.places(&share, row, &mut place);
            let shard = self.loader.order.grouping.shard_of(place[0]);
            if shards.last() != Some(&shard) && shards.len() < MOST_SHARDS {
                shards.push(shard);
            }
        }
        let mut window = lock(&self.window);
        window.looking = false;
        if window.unseen == (position, number) && !window.closed {
            window.unseen = (self.loader.schedule.after(position), number + 1);
            for shard in shards {
                match (
                    window.wants.iter_mut().find(|want| want.shard == shard),
                    self.sharding().cached_bytes(shard),
                ) {
                    (Some(want), _) => want.last = number,
                    (None, 0) => {}
                    (None, bytes) => window.wants.push_back(Want {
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
    fn let_go(&self, window: &mut Window) {
        let (taken, before) = (window.taken, window.wants.len());
        window.wants.retain(|want| {
            if want.last < taken && want.state == State::Pinned {
                self.sharding().release(want.shard);
            }
            want.last >= taken
        });
        let made_room = window.wants.len() < before;
        for want in window.wants.iter_mut().filter(|want| made_room && want.state == State::Failed)
        {
            want.state = State::Waiting;
        }
    }
}
