//! Slabs: the mappings that hold a column's buffers, each recycled on its own.
//!
//! Because no two buffers share a mapping, keeping one column of a batch pins only that column,
//! and the other columns' pages go straight to the next batch while they are still warm.
//!
//! No slab is unmapped under the free lists' lock. Its hook may wait for a thread that is giving a
//! batch back.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Part;
use super::headroom::Headroom;
use crate::sys::{Budget, Hooks, OutOfMemory, Pages};
use crate::types::lock;

/// A spare slab is unmapped once this much time has passed without it, or this many batches if it
/// is one too many or far too large. Touching fresh pages costs several times as much as
/// filling warm ones, so these are generous.
const IDLE_BATCHES: u64 = 64;
const IDLE_TIME: Duration = Duration::from_secs(10);
/// With `FLATBATCH_POISON=1`, a slab that comes back is filled with this, so a late read shows.
const POISON: u8 = 0xA5;

/// The slabs that nobody holds, in one free list for each buffer of each column.
#[derive(Debug)]
pub(super) struct FreeLists {
    state: Mutex<State>,
    pub budget: Arc<Budget>,
    /// How many slabs of one list a loader may need at once when its user keeps nothing.
    expected_in_use: usize,
    hooks: Option<Arc<dyn Hooks>>,
    poison: bool,
    process: u32,
}

#[derive(Debug)]
struct State {
    free_lists: Vec<FreeList>,
    batches: u64,
    closed: bool,
}

#[derive(Debug, Default)]
struct FreeList {
    /// The one that has been idle longest comes first.
    spares: Vec<Spare>,
    leased: usize,
    headroom: Headroom,
}

impl FreeList {
    /// The size for a slab whose bytes vary, unless the user is keeping such slabs.
    fn capacity(&self, expected_in_use: usize, budget: &Budget) -> Option<usize> {
        self.headroom.capacity(budget).filter(|_| self.leased < expected_in_use)
    }

    /// The latest spare that suits `len` bytes. If none does, one of the wrong size is given to be
    /// unmapped, so that a ragged column settles on as many slabs as a dense one has.
    fn take(&mut self, len: usize) -> Result<Arc<Mapping>, Option<Spare>> {
        let most = self.headroom.most();
        let suits = |spare: &Spare| spare.mapping.pages.size() >= len && !spare.is_outsized(most);
        match self.spares.iter().rposition(suits) {
            Some(found) => Ok(self.spares.remove(found).mapping),
            None => Err((!self.spares.is_empty()).then(|| self.spares.remove(0))),
        }
    }
}

#[derive(Debug)]
struct Spare {
    mapping: Arc<Mapping>,
    since: Instant,
    since_batch: u64,
}

impl Spare {
    fn is_outsized(&self, wanted: usize) -> bool {
        self.mapping.pages.size() > wanted.saturating_mul(2).saturating_add(1 << 20)
    }
}

impl FreeLists {
    pub fn new(
        columns: usize,
        expected_in_use: usize,
        budget: Arc<Budget>,
        hooks: Option<Arc<dyn Hooks>>,
    ) -> Arc<Self> {
        let free_lists = (0..columns * Part::ALL.len()).map(|_| FreeList::default()).collect();
        let state = Mutex::new(State { free_lists, batches: 0, closed: false });
        let poison = std::env::var_os("FLATBATCH_POISON").is_some_and(|value| value == "1");
        let process = crate::sys::forks();
        Arc::new(Self { state, budget, expected_in_use, hooks, poison, process })
    }

    /// A slab of at least `len` bytes, with [headroom](Headroom) if that `varies`.
    pub fn lease(
        self: &Arc<Self>,
        column: usize,
        part: Part,
        len: usize,
        varies: bool,
    ) -> Result<Slab, OutOfMemory> {
        let list_index = list_index(column, part);
        let (spare, capacity) = {
            let own = &mut lock(&self.state).free_lists[list_index];
            own.headroom.note(len);
            let capacity = own.capacity(self.expected_in_use, &self.budget).filter(|_| varies);
            (own.take(capacity.unwrap_or(len)), capacity)
        };
        let mapping = match spare.ok() {
            Some(mapping) => mapping,
            None => {
                // Slack that is never touched costs nothing, and spares the next batch a mapping.
                let slack =
                    || Pages::new(len.saturating_add(usize::from(varies) * len / 4), &self.budget);
                let pages =
                    capacity.map_or_else(slack, |capacity| Pages::touched(capacity, &self.budget));
                let pages = pages.or_else(|_| {
                    self.clear();
                    Pages::new(len, &self.budget)
                });
                self.mapped(pages?)
            }
        };
        Ok(self.hand_out(list_index, mapping))
    }

    /// A slab for a column's values, to be swapped for a [`lease`](Self::lease) once their size is
    /// known. It has headroom.
    ///
    /// Every batch in flight then has one. Otherwise their number would depend on how many are
    /// finished at once, and memory would step up at the first stall, however late it came.
    pub fn lease_ahead(self: &Arc<Self>, column: usize) -> Option<Slab> {
        let list_index = list_index(column, Part::Values);
        let (spare, capacity) = {
            let own = &mut lock(&self.state).free_lists[list_index];
            let capacity = own
                .capacity(self.expected_in_use, &self.budget)
                .filter(|&capacity| capacity > 0)?;
            (own.take(capacity), capacity)
        };
        let fresh = || Pages::touched(capacity, &self.budget).ok().map(|pages| self.mapped(pages));
        Some(self.hand_out(list_index, spare.ok().or_else(fresh)?))
    }

    /// A slab for a uniform column's `len` bytes, or ahead of their being known. It is as large as
    /// the largest recent batch's, so that any slab serves any shape.
    pub fn lease_largest(
        self: &Arc<Self>,
        column: usize,
        len: Option<usize>,
    ) -> Result<Slab, OutOfMemory> {
        let list_index = list_index(column, Part::Values);
        let (spare, largest) = {
            let own = &mut lock(&self.state).free_lists[list_index];
            len.into_iter().for_each(|len| own.headroom.note(len));
            let is_kept = own.leased >= self.expected_in_use;
            let largest =
                if is_kept { len.unwrap_or(0) } else { own.headroom.most().max(len.unwrap_or(0)) };
            (own.take(largest), largest)
        };
        let fresh = || {
            let pages = Pages::touched(largest, &self.budget).or_else(|refusal| {
                let len = len.ok_or(refusal)?;
                self.clear();
                Pages::new(len, &self.budget)
            });
            pages.map(|pages| self.mapped(pages))
        };
        Ok(self.hand_out(list_index, spare.ok().map_or_else(fresh, Ok)?))
    }

    fn mapped(&self, pages: Pages) -> Arc<Mapping> {
        self.hooks.iter().for_each(|hooks| hooks.slab_mapped(pages.start(), pages.size()));
        let hooks = self.hooks.clone().map(|hooks| (hooks, std::process::id()));
        Arc::new(Mapping { pages, hooks })
    }

    fn hand_out(self: &Arc<Self>, list_index: usize, mapping: Arc<Mapping>) -> Slab {
        lock(&self.state).free_lists[list_index].leased += 1;
        Slab { mapping: Some(mapping), free_lists: Arc::clone(self), list_index }
    }

    /// Unmaps the slabs that have stayed idle, after `batches` more batches.
    pub fn age(&self, batches: u64) {
        let (mut state, now) = (lock(&self.state), Instant::now());
        state.batches += batches;
        let (batch, mut idle) = (state.batches, Vec::new());
        for FreeList { spares, leased, headroom } in &mut state.free_lists {
            let mut count = *leased + spares.len();
            idle.extend(spares.extract_if(.., |spare| {
                let recent = batch - spare.since_batch < IDLE_BATCHES;
                let needed = (count <= self.expected_in_use || recent)
                    && !spare.is_outsized(headroom.most());
                let kept = needed && now - spare.since < IDLE_TIME;
                count -= usize::from(!kept);
                !kept
            }));
        }
        drop(state);
    }

    /// Unmaps every spare slab.
    pub fn clear(&self) {
        let mut state = lock(&self.state);
        let spares: Vec<_> =
            state.free_lists.iter_mut().flat_map(|list| list.spares.drain(..)).collect();
        drop((state, spares));
    }

    /// Unmaps every spare slab, and from now on each one that comes back.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.clear();
    }

    /// Whether this is a child of `fork`, where the locks may be held by threads that are gone.
    pub fn forked(&self) -> bool {
        self.process != crate::sys::forks()
    }
}

fn list_index(column: usize, part: Part) -> usize {
    column * Part::ALL.len() + part as usize
}

/// A counted reference to a slab. Dropping the last one puts the slab back on its free list.
#[derive(Clone, Debug)]
pub(super) struct Slab {
    mapping: Option<Arc<Mapping>>,
    free_lists: Arc<FreeLists>,
    list_index: usize,
}

impl Slab {
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.mapping.as_ref().expect("only drop takes the mapping").pages.start()
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        let Some(mut mapping) = self.mapping.take() else { return };
        if self.free_lists.forked() {
            return;
        }
        // References are dropped under the lock, so exactly one of them finds itself the last.
        let mut state = lock(&self.free_lists.state);
        let last = Arc::get_mut(&mut mapping).is_some();
        state.free_lists[self.list_index].leased -= usize::from(last);
        if last && !state.closed {
            if self.free_lists.poison {
                // SAFETY: this is the last reference, so nobody else has the right to use the pages.
                unsafe { mapping.pages.start().write_bytes(POISON, mapping.pages.size()) };
            }
            let spare = Spare { mapping, since: Instant::now(), since_batch: state.batches };
            state.free_lists[self.list_index].spares.push(spare);
        } else if last {
            drop((state, mapping));
        } else {
            drop((mapping, state));
        }
    }
}

/// A slab's pages. The hooks are told when they are mapped and unmapped.
#[derive(Debug)]
struct Mapping {
    pages: Pages,
    /// With the process that they belong to, since a child of `fork` must not call them.
    hooks: Option<(Arc<dyn Hooks>, u32)>,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some((hooks, _)) = self.hooks.take_if(|(_, process)| *process == std::process::id())
        {
            hooks.slab_unmapped(self.pages.start(), self.pages.size());
        }
    }
}
