//! Slabs: the mappings that hold a column's buffers, each recycled on its own.
//!
//! Because no two buffers share a mapping, keeping one column of a batch pins only that column,
//! and the other columns' pages go straight to the next batch while they are still warm.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::headroom::Headroom;
use super::mapping::Mapping;
use crate::sys::{Budget, Hooks, OutOfMemory, Pages};
use crate::types::lock;

/// A spare slab is unmapped once this much time has passed without it, or this many batches if it
/// is one too many or far too large. Touching fresh pages costs several times as much as
/// filling warm ones, so this errs on keeping.
const IDLE_BATCHES: u64 = 64;
const IDLE_TIME: Duration = Duration::from_secs(10);
/// With `FLATBATCH_POISON=1`, a slab that comes back is filled with this, so a late read shows.
const POISON: u8 = 0xA5;

/// The slabs that nobody holds, on one shelf for each buffer of each column.
#[derive(Debug)]
pub(super) struct Shelves {
    stock: Mutex<Stock>,
    pub budget: Arc<Budget>,
    /// How many slabs of one shelf a loader may need at once when its user keeps nothing.
    usual: usize,
    hooks: Option<Arc<dyn Hooks>>,
    poison: bool,
    process: u32,
}

#[derive(Debug)]
struct Stock {
    shelves: Vec<Shelf>,
    batches: u64,
    closed: bool,
}

#[derive(Debug, Default)]
struct Shelf {
    /// The one that has been idle longest comes first.
    spares: Vec<Spare>,
    leased: usize,
    needs: Headroom,
}

impl Shelf {
    /// The size for a slab whose bytes vary, unless the user is keeping such slabs.
    fn room(&self, usual: usize, budget: &Budget) -> Option<usize> {
        self.needs.room(budget).filter(|_| self.leased < usual)
    }

    /// The latest spare that suits `len` bytes. Failing that, one of the wrong size makes way for
    /// a new one, so that a ragged column settles on as many slabs as a dense one has.
    fn take(&mut self, len: usize) -> Option<Arc<Mapping>> {
        let suits =
            |spare: &Spare| spare.pages.size() >= len && !spare.is_outsized(self.needs.most());
        let found = self.spares.iter().rposition(suits);
        if found.is_none() && !self.spares.is_empty() {
            self.spares.remove(0);
        }
        found.map(|found| self.spares.remove(found).pages)
    }
}

#[derive(Debug)]
struct Spare {
    pages: Arc<Mapping>,
    since: Instant,
    since_batch: u64,
}

impl Spare {
    fn is_outsized(&self, wanted: usize) -> bool {
        self.pages.size() > wanted.saturating_mul(2).saturating_add(1 << 20)
    }
}

impl Shelves {
    pub fn new(
        shelves: usize,
        usual: usize,
        budget: Arc<Budget>,
        hooks: Option<Arc<dyn Hooks>>,
    ) -> Arc<Self> {
        let shelves = (0..shelves).map(|_| Shelf::default()).collect();
        let stock = Mutex::new(Stock { shelves, batches: 0, closed: false });
        let poison = std::env::var_os("FLATBATCH_POISON").is_some_and(|value| value == "1");
        Arc::new(Self { stock, budget, usual, hooks, poison, process: std::process::id() })
    }

    /// A slab of at least `len` bytes, with [headroom](Headroom) if that `varies`.
    pub fn lease(
        self: &Arc<Self>,
        shelf: usize,
        len: usize,
        varies: bool,
    ) -> Result<Slab, OutOfMemory> {
        let (spare, room) = {
            let own = &mut lock(&self.stock).shelves[shelf];
            own.needs.note(len);
            let room = own.room(self.usual, &self.budget).filter(|_| varies);
            (own.take(room.unwrap_or(len)), room)
        };
        let pages = match spare {
            Some(pages) => pages,
            None => {
                // Slack that is never touched costs nothing, and spares the next batch a mapping.
                let slack =
                    || Pages::new(len.saturating_add(usize::from(varies) * len / 4), &self.budget);
                let pages = room.map_or_else(slack, |room| Pages::touched(room, &self.budget));
                let pages = pages.or_else(|_| {
                    self.clear();
                    Pages::new(len, &self.budget)
                });
                self.mapped(pages?)
            }
        };
        Ok(self.lend(shelf, pages))
    }

    /// A slab with headroom, to be swapped for a [`lease`](Self::lease) once its size is known.
    ///
    /// Every batch in flight then has one. Otherwise their number would depend on how many are
    /// finished at once, and memory would step up at the first stall, however late it came.
    pub fn lease_ahead(self: &Arc<Self>, shelf: usize) -> Option<Slab> {
        let (spare, room) = {
            let own = &mut lock(&self.stock).shelves[shelf];
            let room = own.room(self.usual, &self.budget).filter(|&room| room > 0)?;
            (own.take(room), room)
        };
        let fresh = || Pages::touched(room, &self.budget).ok().map(|pages| self.mapped(pages));
        Some(self.lend(shelf, spare.or_else(fresh)?))
    }

    fn mapped(&self, pages: Pages) -> Arc<Mapping> {
        Arc::new(Mapping::new(pages, self.hooks.as_ref()))
    }

    fn lend(self: &Arc<Self>, shelf: usize, pages: Arc<Mapping>) -> Slab {
        lock(&self.stock).shelves[shelf].leased += 1;
        Slab { pages: Some(pages), shelves: Arc::clone(self), shelf }
    }

    /// Unmaps the slabs that have stayed idle, after `batches` more batches.
    pub fn age(&self, batches: u64) {
        let (mut stock, now) = (lock(&self.stock), Instant::now());
        stock.batches += batches;
        let batch = stock.batches;
        for Shelf { spares, leased, needs } in &mut stock.shelves {
            let mut count = *leased + spares.len();
            spares.retain(|spare| {
                let recent = batch - spare.since_batch < IDLE_BATCHES;
                let needed = (count <= self.usual || recent) && !spare.is_outsized(needs.most());
                let kept = needed && now - spare.since < IDLE_TIME;
                count -= usize::from(!kept);
                kept
            });
        }
    }

    /// Unmaps every spare slab.
    pub fn clear(&self) {
        lock(&self.stock).shelves.iter_mut().for_each(|shelf| shelf.spares.clear());
    }

    /// Unmaps every spare slab, and from now on each one that comes back.
    pub fn close(&self) {
        lock(&self.stock).closed = true;
        self.clear();
    }

    /// Whether this is a child of `fork`, where the locks may be held by threads that are gone.
    pub fn forked(&self) -> bool {
        self.process != std::process::id()
    }
}

/// A share in a slab. The last share to be dropped puts the slab back on its shelf.
#[derive(Clone, Debug)]
pub(super) struct Slab {
    pages: Option<Arc<Mapping>>,
    shelves: Arc<Shelves>,
    shelf: usize,
}

impl Slab {
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.pages.as_ref().expect("only drop takes the pages").start()
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        let Some(mut pages) = self.pages.take() else { return };
        if self.shelves.forked() {
            return;
        }
        // Shares are given up under the lock, so exactly one of them finds itself the last.
        let mut stock = lock(&self.shelves.stock);
        let last = Arc::get_mut(&mut pages).is_some();
        stock.shelves[self.shelf].leased -= usize::from(last);
        if last && !stock.closed {
            if self.shelves.poison {
                // SAFETY: this is the last share, so nobody else has the right to use the pages.
                unsafe { pages.start().write_bytes(POISON, pages.size()) };
            }
            let spare = Spare { pages, since: Instant::now(), since_batch: stock.batches };
            stock.shelves[self.shelf].spares.push(spare);
        } else {
            drop(pages);
        }
    }
}
