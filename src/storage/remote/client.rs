//! One connection's worth of a store, used by one thread at a time, with retries.

use std::mem::ManuallyDrop;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::runtime::{Builder, Runtime};

use super::Remotes;
use super::stores::split_url;
use crate::storage::location::{Listener, Location, REFUSED, Stat};
use crate::sys::{PerProcess, open_file_limit};
use crate::types::{Error, ErrorKind, Interrupt, Result, hash_text, lock, mix};

/// A request that gets nothing for this long has failed.
const STALL: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A store that has never answered is more likely misnamed than down, so it gets fewer tries.
const RETRIES_AT_FIRST: u32 = 4;
/// The most clients that wait to be used again, for one dataset and for all. Each has about four
/// files open, so there is also at most one for every 32 files that the process may have.
const DATASET_IDLE: usize = 16;
const MOST_IDLE: usize = 128;

/// The clients that no thread is using, from the oldest on. Each has answered at least once.
static IDLE: LazyLock<PerProcess<Mutex<Vec<Client>>>> = LazyLock::new(PerProcess::default);

/// One dataset's clients. Those that are idle are closed when it is dropped.
pub(super) struct Clients {
    dataset: u64,
    any_answered: AtomicBool,
}

impl Clients {
    pub fn new() -> Self {
        static DATASETS: AtomicU64 = AtomicU64::new(0);
        Self { dataset: DATASETS.fetch_add(1, Relaxed), any_answered: AtomicBool::new(false) }
    }

    fn take(&self, origin: &str) -> Option<Client> {
        let mut idle = lock(IDLE.get());
        let suits = |client: &Client| client.dataset == self.dataset && client.origin == origin;
        idle.iter().rposition(suits).map(|at| idle.remove(at))
    }

    fn give_back(&self, client: Client) {
        let (mut idle, is_own) = (lock(IDLE.get()), |each: &Client| each.dataset == self.dataset);
        idle.push(client);
        if idle.iter().filter(|each| is_own(each)).count() > DATASET_IDLE
            && let Some(oldest) = idle.iter().position(is_own)
        {
            idle.remove(oldest);
        }
        let surplus = idle.len().saturating_sub((open_file_limit() / 32).clamp(1, MOST_IDLE));
        idle.drain(..surplus);
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        if self.any_answered.load(Relaxed) {
            lock(IDLE.get()).retain(|client| client.dataset != self.dataset);
        }
    }
}

/// A store with a runtime of its own. No thread runs in the background, each download decrypts on
/// its own thread, and a forked child simply makes new clients.
pub(super) struct Client {
    dataset: u64,
    origin: String,
    process: u32,
    answered: bool,
    parts: Option<(Box<dyn ObjectStore>, Runtime)>,
}

/// Why a request failed.
pub(super) enum Failure {
    Absent,
    Transient(String),
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
        let mut words = error.to_string();
        if let Some(root) =
            causes.last().map(|e| e.to_string()).filter(|root| !words.contains(root))
        {
            words = format!("{words}: {root}");
        }
        // A query may hold a token.
        let words = words.split(' ').map(|word| word.split('?').next().unwrap_or(word));
        let words = words.collect::<Vec<_>>().join(" ");
        let refused = ["401 Unauthorized", "403 Forbidden"].iter().any(|code| words.contains(code));
        match error {
            NotFound { .. } => Self::Absent,
            _ if words.contains("404 Not Found") => Self::Absent,
            _ if refused || matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) => {
                Self::Final(Error::new(ErrorKind::Io, format!("{REFUSED}: {words}")).remedy(
                    "Check the credentials and the region, and that they may read and list it.",
                ))
            }
            _ => Self::Transient(words),
        }
    }
}

impl Client {
    pub fn store(&self) -> &dyn ObjectStore {
        &*self.parts.as_ref().expect("only drop takes the parts").0
    }

    /// Waits for `work`, unless it stalls or this thread is interrupted.
    pub fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let (mut work, begun) = (pin!(work), Instant::now());
        self.parts.as_ref().expect("only drop takes the parts").1.block_on(async {
            while begun.elapsed() < STALL {
                Interrupt::check()?;
                if let Ok(done) = tokio::time::timeout(Interrupt::TICK, &mut work).await {
                    return Ok(done);
                }
            }
            Err(Failure::Transient(format!("nothing came for {} s", STALL.as_secs())))
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let parts = ManuallyDrop::new(self.parts.take());
        // After a fork, the sockets and the poller are still the parent's.
        if self.process == std::process::id()
            && let Some((store, runtime)) = ManuallyDrop::into_inner(parts)
        {
            drop(store);
            runtime.shutdown_background();
        }
    }
}

/// A client on loan, which goes back if it has answered.
pub(super) struct Lease<'r> {
    remotes: &'r Remotes,
    client: Option<Client>,
    pub key: Path,
    failures: u32,
}

impl Lease<'_> {
    pub fn client(&self) -> &Client {
        self.client.as_ref().expect("only drop takes the client")
    }

    /// Notes that the store has answered, so that failures count from nothing again.
    pub fn succeeded(&mut self) {
        self.failures = 0;
        self.remotes.clients.any_answered.store(true, Relaxed);
        self.client.iter_mut().for_each(|client| client.answered = true);
    }

    /// Pauses before another try at `place`, or gives the error.
    pub fn recover(&mut self, failure: Failure, place: &Location) -> Result<()> {
        let why = match failure {
            Failure::Transient(why) => why,
            Failure::Absent => return Err(place.absent()),
            Failure::Final(error) => return Err(error.at(place)),
        };
        let known = self.remotes.clients.any_answered.load(Relaxed);
        self.failures += 1;
        if self.failures > self.remotes.retries.min(if known { u32::MAX } else { RETRIES_AT_FIRST })
        {
            let cause = format!("cannot fetch {place}, in {} tries: {why}", self.failures);
            return Err(Error::new(ErrorKind::Io, cause)
                .remedy("Check the network, the endpoint and the region, or raise retries."));
        }
        // Ranks that failed together should not come back together.
        let jitter = mix(u64::from(std::process::id()) ^ hash_text(self.key.as_ref())) % 256;
        let pause = FIRST_PAUSE.saturating_mul(1 << (self.failures - 1).min(16)).min(LONGEST_PAUSE);
        Interrupt::sleep(pause.mul_f64(0.75 + jitter as f64 / 512.0))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(client) = self.client.take().filter(|client| client.answered) {
            self.remotes.clients.give_back(client);
        }
    }
}

pub(super) fn stat_of(meta: &ObjectMeta) -> Stat {
    let tag = meta.e_tag.as_deref().map(|tag| hash_text(tag.trim_matches('"')));
    Stat::new(meta.size, tag.unwrap_or(meta.last_modified.timestamp() as u64))
}

impl Remotes {
    pub(super) fn lease(&self, place: &Location) -> Result<Lease<'_>> {
        let (origin, key) = split_url(place)?;
        let (dataset, process) = (self.clients.dataset, std::process::id());
        let client = match self.clients.take(&origin) {
            Some(client) => client,
            None => {
                let store = self.connect(&origin).map_err(|error| error.at(place))?;
                let runtime = Builder::new_current_thread().enable_all().build();
                let runtime =
                    runtime.map_err(|why| Error::io(format!("cannot fetch {place}"), &why))?;
                Client { dataset, origin, process, answered: false, parts: Some((store, runtime)) }
            }
        };
        Ok(Lease { remotes: self, client: Some(client), key, failures: 0 })
    }

    pub fn stat(&self, file: &Location) -> Result<Option<Stat>> {
        let mut lease = self.lease(file)?;
        if file.file_name().is_empty() || lease.key.as_ref().is_empty() {
            return Ok(None);
        }
        loop {
            let (client, head) = (lease.client(), GetOptions { head: true, ..Default::default() });
            let answer = client.run(client.store().get_opts(&lease.key, head));
            let stat = match answer.and_then(|answer| Ok(answer?)) {
                Ok(found) => Some(stat_of(&found.meta)),
                Err(Failure::Absent) => None,
                Err(failure) => {
                    lease.recover(failure, file)?;
                    continue;
                }
            };
            lease.succeeded();
            return Ok(stat);
        }
    }

    pub fn list(&self, folder: &Location, listener: &mut Listener<'_>) -> Result<()> {
        if folder.as_bytes().starts_with(b"http") {
            let cause = format!("{folder} is no file, and a web server cannot be listed");
            return Err(Error::spec(cause).remedy("Name the files, as in shard-{000..099}.tar."));
        }
        let (mut lease, mut last) = (self.lease(folder)?, None::<Path>);
        let skipped = lease.key.as_ref().len();
        loop {
            let (store, prefix) = (lease.client().store(), Some(&lease.key));
            let mut objects = match &last {
                Some(last) => store.list_with_offset(prefix, last),
                None => store.list(prefix),
            };
            let failure = loop {
                match lease.client().run(objects.next()) {
                    Ok(Some(Ok(object))) => {
                        lease.succeeded();
                        let name = object.location.as_ref()[skipped..].trim_start_matches('/');
                        if listener(name.as_bytes(), stat_of(&object))? == ControlFlow::Break(()) {
                            return Ok(());
                        }
                        last = Some(object.location);
                    }
                    Ok(None) => return Ok(()),
                    Ok(Some(Err(error))) => break error.into(),
                    Err(failure) => break failure,
                }
            };
            lease.recover(failure, folder)?;
        }
    }
}
