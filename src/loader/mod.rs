//! The loader: epochs, prefetch, bad records and stats.
//!
//! [`order`] makes the batcher, and [`cursor`] says which of its steps comes next. The [`engine`]
//! puts that batch and later ones in the [`queue`], where each [`worker`] fills some of their rows.
//! [`read_ahead`] and the [`fetcher`] wait for storage before the workers do, and change no result.

#[cfg(feature = "cli")]
pub(crate) mod audit;
mod builder;
mod cache_budget;
mod column;
mod cursor;
mod engine;
mod fetcher;
mod keys;
mod order;
mod queue;
mod read_ahead;
mod siblings;
pub(crate) mod skips;
mod state;
mod stats;
mod threads;
mod worker;

use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub use builder::Builder;
use cursor::Cursor;
use engine::{Engine, Finished};
#[cfg(feature = "cli")]
pub(crate) use order::Order;
use skips::Skips;
pub use state::State;
use stats::Progress;
pub use stats::{Bottleneck, CpuSeconds, Stats};

use crate::Dataset;
use crate::batch::{Batch, BatchStruct, Reader};
use crate::batching::{Position, Ranks};
use crate::plan::{ColumnRole, Spec};
use crate::sys::{Hooks, MappedFile};
use crate::types::{Error, ErrorKind, Result, lock};

/// Makes batches on its own threads, ahead of their use.
///
/// ```
/// use flatbatch::{Dataset, Dense, Loader};
///
/// let mut loader = Loader::builder(Dataset::range(10)?)
///     .column("number", "_index")
///     .batch_size(4)
///     .shuffle(true)
///     .build()?;
/// for _ in 0..3 {
///     let mut sum = 0;
///     for batch in loader.epoch() {
///         sum += batch?.column::<Dense<i64>>("number")?.values().iter().sum::<i64>();
///     }
///     assert_eq!(sum, 45);
/// }
/// # Ok::<(), flatbatch::Error>(())
/// ```
pub struct Loader {
    engine: Engine,
    consumer: Mutex<ConsumerState>,
}

/// What changes as batches are handed out.
struct ConsumerState {
    cursor: Cursor,
    skips: Skips,
    progress: Progress,
    /// The rows of the latest batch before any padding.
    own_rows: usize,
}

/// The outcome of waiting for a batch.
pub(crate) enum Next {
    /// With a warning for each record that was skipped in it.
    Batch(Batch, Vec<String>),
    EndOfEpoch,
    Timeout,
}

impl Loader {
    /// Starts to describe a loader of `data`.
    pub fn builder(data: Dataset) -> Builder {
        Builder::new(data)
    }

    /// The loader that a JSON spec describes. It gives the same batches in every language.
    pub fn from_json(spec: &str) -> Result<Self> {
        Builder::from_json(spec)?.build()
    }

    pub(crate) fn new(spec: &Spec, hooks: Option<Arc<dyn Hooks>>) -> Result<Self> {
        spec.settings.check()?;
        let engine = Engine::new(spec, hooks)?;
        let cursor = Cursor::new(Arc::clone(&engine.shared.batcher));
        let skips = Skips::new(spec.settings.max_error_rate, engine.order.never_drawn.clone());
        let consumer = ConsumerState { cursor, skips, progress: Progress::default(), own_rows: 0 };
        if spec.is_listed() {
            engine.mark_impure();
        }
        Ok(Self { engine, consumer: Mutex::new(consumer) })
    }

    /// What is allowed in its columns, but is probably a mistake.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.engine.shared.plan.warnings
    }

    pub(crate) fn print_warnings(&self) {
        for warning in self.warnings() {
            writeln!(std::io::stderr(), "flatbatch: {warning}").ok();
        }
    }

    /// The batches of the next epoch.
    ///
    /// An epoch that is left early counts, and so does one that ends in an error; one from which
    /// no batch was taken does not. Each skipped record is warned of on standard error.
    pub fn epoch(&mut self) -> Epoch<'_> {
        Epoch { loader: self, started: false, ended: false }
    }

    /// Makes the next pass begin at `step` of `epoch`.
    ///
    /// Step 0 of the epoch that a [loaded state](Self::load_state) is in keeps the state's position,
    /// so that a loop which names each epoch resumes correctly.
    pub fn set_epoch(&self, epoch: u64, step: u64) -> Result<()> {
        let mut consumer = self.consumer()?;
        self.engine.expire_prefetched();
        consumer.cursor.set_epoch(epoch, step)
    }

    /// The batches in an epoch, which is the same on every rank. With a [`Batcher`](crate::Batcher),
    /// epochs may differ, and this is the first one's.
    pub fn steps(&self) -> u64 {
        self.steps_in(0)
    }

    /// The batches that the next pass will give, which are fewer if it resumes an epoch.
    pub fn next_steps(&self) -> Result<u64> {
        Ok(self.engine.shared.batcher.steps_from(self.next_pass()?))
    }

    /// The epoch of the pass that is under way, or else of the next one.
    pub fn current_epoch(&self) -> Result<u64> {
        Ok(self.consumer()?.cursor.epoch())
    }

    pub(crate) fn steps_in(&self, epoch: u64) -> u64 {
        self.engine.shared.batcher.steps_from(Position { epoch, offset: 0 })
    }

    pub(crate) fn next_pass(&self) -> Result<Position> {
        Ok(self.consumer()?.cursor.next_pass())
    }

    /// The rows of the latest batch before any padding.
    pub(crate) fn own_rows(&self) -> Result<usize> {
        Ok(self.consumer()?.own_rows)
    }

    /// Gives an epoch its order, where the caller lists it.
    pub(crate) fn list_epoch(
        &self,
        epoch: u64,
        indices: MappedFile,
        ends: Option<MappedFile>,
    ) -> Result<()> {
        let unlisted = || Error::new(ErrorKind::Usage, "the loader makes its own order");
        self.check_process()?;
        self.engine.order.listed.as_ref().ok_or_else(unlisted)?.set(epoch, indices, ends)
    }

    /// The records that are loaded.
    pub fn dataset(&self) -> &Dataset {
        &self.engine.shared.plan.data
    }

    /// Checks a [`batch_struct!`](crate::batch_struct) against the columns, once for all batches.
    pub fn reader<T: BatchStruct>(&self) -> Result<Reader<T>> {
        self.engine.pool().reader()
    }

    /// The position after the last batch that was handed out. Prefetched batches do not count.
    pub fn state(&self) -> Result<State> {
        Ok(State::new(self.engine.order.fingerprint, self.consumer()?.cursor.saved()))
    }

    /// Makes the next pass go on from `state`, at any world size, batch size or thread count.
    pub fn load_state(&self, state: &State) -> Result<()> {
        let position = state
            .position(self.engine.order.fingerprint, self.engine.shared.batcher.epoch_len())?;
        let mut consumer = self.consumer()?;
        self.engine.expire_prefetched();
        consumer.cursor.restore(position);
        Ok(())
    }

    /// Counts, times and memory so far.
    pub fn stats(&self) -> Result<Stats> {
        let consumer = self.consumer()?;
        Ok(self.engine.stats(consumer.progress, consumer.skips.count))
    }

    /// The latest records that were skipped, and why.
    pub fn errors(&self) -> Result<Vec<String>> {
        Ok(self.consumer()?.skips.latest.iter().cloned().collect())
    }

    /// Stops the threads, waits for them, and frees the memory. Batches that are held stay valid.
    pub fn close(&self) {
        self.engine.close();
    }

    /// Notes that user code makes samples, so that no pass uses batches prefetched before it began.
    pub(crate) fn mark_impure(&self) {
        self.engine.mark_impure();
    }

    /// Returns idle memory to the system.
    pub(crate) fn release_spares(&self) {
        self.engine.release_spares();
    }

    /// Tells the threads to stop, without waiting for them.
    pub(crate) fn stop(&self) {
        self.engine.stop();
    }

    /// Whether [`close`](Self::close) would have to wait for a sample.
    pub(crate) fn would_wait(&self) -> bool {
        self.engine.would_wait()
    }

    /// Another reference to the first prefetched batch, if it is ready. It does not count as handed out.
    pub(crate) fn peek(&self) -> Result<Option<Batch>> {
        self.check_process()?;
        self.engine.check_open()?;
        Ok(self.engine.peek())
    }

    /// The rank and the world size.
    pub(crate) fn ranks(&self) -> (u64, u64) {
        let Ranks { rank, world_size } = self.engine.ranks;
        (rank, world_size)
    }

    pub(crate) fn pool(&self) -> &crate::Pool {
        self.engine.pool()
    }

    /// What each view of each column stands for.
    pub(crate) fn column_roles(&self) -> Vec<Vec<ColumnRole>> {
        self.engine.shared.plan.column_roles()
    }

    pub(crate) fn start_epoch(&self) -> Result<()> {
        self.engine.check_open()?;
        let mut consumer = self.consumer()?;
        self.engine.expire_prefetched();
        consumer.cursor.start();
        Ok(())
    }

    /// Waits for the next batch of the epoch that has been started.
    pub(crate) fn next(&self, timeout: Option<Duration>) -> Result<Next> {
        let consumer = &mut *self.consumer()?;
        self.engine.check_open()?;
        let Some(position) = consumer.cursor.upcoming()? else { return Ok(Next::EndOfEpoch) };
        let begun = Instant::now();
        let fetched = self.engine.fetch(position, timeout.and_then(|wait| begun.checked_add(wait)));
        consumer.progress.add_wait_since(begun);
        let recorded = fetched.and_then(|fetched| {
            let Some(Finished { mut batch, skipped, next, own_rows }) = fetched else {
                return Ok(Next::Timeout);
            };
            let samples = consumer.progress.samples + batch.rows() as u64;
            let warnings = consumer.skips.record(skipped, samples)?;
            (consumer.progress.samples, consumer.own_rows) = (samples, own_rows);
            consumer.cursor.advance(next);
            batch.hand_out();
            Ok(Next::Batch(batch, warnings))
        });
        recorded.inspect_err(|_| consumer.cursor.fail())
    }

    /// Waits for the batch that [`next`](Self::next) timed out on, but leaves it there.
    pub(crate) fn wait(&self, time: Duration) {
        let begun = Instant::now();
        if !self.pool().forked() {
            self.engine.wait(time);
            lock(&self.consumer).progress.add_wait_since(begun);
        }
    }

    fn consumer(&self) -> Result<MutexGuard<'_, ConsumerState>> {
        self.check_process().map(|()| lock(&self.consumer))
    }

    fn check_process(&self) -> Result<()> {
        if self.engine.pool().forked() {
            let cause = "the loader was made before this process forked";
            return Err(Error::new(ErrorKind::Usage, cause)
                .remedy("Its threads stayed in the parent. Make a new loader in this process."));
        }
        Ok(())
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("dataset", self.dataset())
            .field("steps", &self.steps())
            .finish()
    }
}

/// One pass over a loader. It ends after an error.
#[derive(Debug)]
pub struct Epoch<'l> {
    loader: &'l Loader,
    started: bool,
    ended: bool,
}

impl Epoch<'_> {
    /// The loader, whose state and stats can be read during the pass.
    pub fn loader(&self) -> &Loader {
        self.loader
    }

    fn advance(&mut self) -> Result<Option<Batch>> {
        if !std::mem::replace(&mut self.started, true) {
            self.loader.start_epoch()?;
        }
        let Next::Batch(batch, warnings) = self.loader.next(None)? else { return Ok(None) };
        skips::warn(&warnings);
        Ok(Some(batch))
    }
}

impl Iterator for Epoch<'_> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let item = if self.ended { None } else { self.advance().transpose() };
        self.ended = !matches!(item, Some(Ok(_)));
        item
    }
}

impl<'l> IntoIterator for &'l mut Loader {
    type Item = Result<Batch>;
    type IntoIter = Epoch<'l>;

    fn into_iter(self) -> Epoch<'l> {
        self.epoch()
    }
}
