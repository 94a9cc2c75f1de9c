//! The pool that arenas come from and return to.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::arena::{Arena, Buffers};
use super::headroom::Headroom;
use super::slab::FreeLists;
use super::{BatchStruct, LayoutOptions, Reader, Schema};
use crate::sys::{Budget, Hooks, OutOfMemory, Scratch};
use crate::types::{Error, Result, ValueType, lock};

/// The most empty lists of buffers that are kept for later batches.
const SPARE_LISTS: usize = 256;

/// Recycles the memory of batches. A loader has its own; make one to fill batches by hand.
///
/// ```
/// use flatbatch::{DType, Dense, Pool, Strings, ValueType};
///
/// let columns = [("x", ValueType::array(DType::F32, &[2])), ("name", ValueType::Text)];
/// let pool = Pool::new(columns, 64)?;
/// let mut arena = pool.arena(2)?;
/// arena.dense_mut::<f32>("x")?.copy_from_slice(&[1.0, 2.0, 3.0, 4.0]);
/// arena.set_text("name", 0, "first")?;
/// arena.set_text("name", 1, "second")?;
///
/// let batch = arena.finish()?;
/// assert_eq!(batch.column::<Dense<f32>>("x")?.row(1), [3.0, 4.0]);
/// assert_eq!(batch.column::<Strings>("name")?.row(1), "second");
/// # Ok::<(), flatbatch::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    schema: Arc<Schema>,
    free_lists: Arc<FreeLists>,
    /// `None` once the pool is closed.
    spares: Mutex<Option<Spares>>,
    held: AtomicUsize,
}

#[derive(Debug, Default)]
struct Spares {
    lists: Vec<Vec<Buffers>>,
    /// Used in turn, so that all of them have their headroom by the end of the warm-up.
    staging: VecDeque<Scratch>,
    staged: Headroom,
}

impl Pool {
    /// A pool for batches of these columns, with at most `rows` rows.
    pub fn new<N: Into<String>>(
        columns: impl IntoIterator<Item = (N, ValueType)>,
        rows: usize,
    ) -> Result<Self> {
        let columns = columns
            .into_iter()
            .map(|(name, value_type)| (name.into(), value_type, LayoutOptions::default()));
        Ok(Self::within(Schema::new(columns, rows)?, 2, Budget::new(u64::MAX), None))
    }

    /// An arena of `rows` rows, all zeros and empty strings.
    pub fn arena(&self, rows: usize) -> Result<Arena> {
        let most = self.schema().rows;
        if rows > most {
            return Err(Error::spec(format!("the pool's arenas hold {most} rows, not {rows}")));
        }
        let mut arena = self.take(rows)?;
        arena.clear();
        Ok(arena)
    }

    /// Checks a [`batch_struct!`](crate::batch_struct) against the columns, once for all batches.
    pub fn reader<T: BatchStruct>(&self) -> Result<Reader<T>> {
        Reader::new(self.schema())
    }

    /// A pool of which `expected_in_use` arenas are usually out at once.
    pub(crate) fn within(
        schema: Schema,
        expected_in_use: usize,
        budget: Arc<Budget>,
        hooks: Option<Arc<dyn Hooks>>,
    ) -> Self {
        Self(Arc::new(Shared {
            free_lists: FreeLists::new(schema.columns.len(), expected_in_use, budget, hooks),
            schema: Arc::new(schema),
            spares: Mutex::new(Some(Spares::default())),
            held: AtomicUsize::new(0),
        }))
    }

    /// An arena whose dense columns still hold some earlier batch.
    pub(crate) fn take(&self, rows: usize) -> Result<Arena, OutOfMemory> {
        let (list, staging) = match &mut *lock(&self.0.spares) {
            Some(spares) => (spares.lists.pop(), spares.staging.pop_front()),
            None => (None, None),
        };
        let staging = staging.unwrap_or_else(|| Scratch::within(self.budget()));
        let arena = Arena::new(self.clone(), rows, list.unwrap_or_default(), staging)?;
        self.0.free_lists.age(1);
        Ok(arena)
    }

    pub(crate) fn schema(&self) -> &Arc<Schema> {
        &self.0.schema
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.0.free_lists.budget
    }

    /// The batches that have been handed out, and of which some slab has not come back.
    pub(crate) fn held(&self) -> usize {
        self.0.held.load(Relaxed)
    }

    pub(crate) fn forked(&self) -> bool {
        self.0.free_lists.forked()
    }

    /// Gives back the memory that has stayed idle for long.
    pub(crate) fn release_idle(&self) {
        self.0.free_lists.age(0);
        if let Some(spares) = &mut *lock(&self.0.spares) {
            spares.staging.retain(|staging| !staging.is_outsized());
        }
    }

    /// Gives back all the memory that nobody holds.
    pub(crate) fn release_spares(&self) {
        self.0.free_lists.clear();
        lock(&self.0.spares).iter_mut().for_each(|spares| spares.staging.clear());
    }

    /// Stops recycling. Held batches stay valid, and are unmapped as they are dropped.
    pub(crate) fn close(&self) {
        self.0.free_lists.close();
        *lock(&self.0.spares) = None;
    }

    pub(super) fn free_lists(&self) -> &Arc<FreeLists> {
        &self.0.free_lists
    }

    pub(super) fn take_back(&self, mut list: Vec<Buffers>, staging: Option<Scratch>) {
        list.clear();
        if self.forked() {
            return;
        }
        let Some(spares) = &mut *lock(&self.0.spares) else { return };
        if list.capacity() > 0 && spares.lists.len() < SPARE_LISTS {
            spares.lists.push(list);
        }
        if let Some(mut staging) = staging {
            spares.staged.note(staging.mapped_in_use());
            staging.reset();
            staging.keep_ready(spares.staged.capacity(self.budget()).unwrap_or(0));
            // Each reset counts towards freeing the space that an outsized batch needed.
            spares.staging.iter_mut().for_each(Scratch::reset);
            spares.staging.push_back(staging);
        }
    }
}

/// Counts one batch as held for as long as it lives.
#[derive(Debug)]
pub(super) struct HeldCount(Pool);

impl HeldCount {
    pub fn new(pool: &Pool) -> Self {
        pool.0.held.fetch_add(1, Relaxed);
        Self(pool.clone())
    }
}

impl Drop for HeldCount {
    fn drop(&mut self) {
        self.0.0.held.fetch_sub(1, Relaxed);
    }
}
