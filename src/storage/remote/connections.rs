//! The connections that a process keeps to each host, which all of its datasets share.
//!
//! No thread runs in the background, so `fork` is safe. A session's sockets are served by whichever
//! of the threads that wait on it came first. More threads get more sessions, so that decrypting is
//! spread over cores.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use reqwest::{Client, Request, Url};
use tokio::runtime::{Builder, Runtime};

use super::http_client::ClientSettings;
use super::pacing::{Pacing, Turn};
use super::response::{Failure, Response, describe};
use crate::sys::{PerProcess, open_file_limit};
use crate::types::{Error, Interrupt, Result, lock};

/// A request that gets nothing for this long has failed.
const STALL: Duration = Duration::from_secs(30);
/// The requests that one session takes before another is begun, and the connections that it keeps.
pub(super) const SESSION_WIDTH: usize = 16;
const MOST_SESSIONS: usize = 8;
/// The most hosts whose connections are kept. A table of URLs may name millions.
const MOST_HOSTS: usize = 16;

static HOSTS: LazyLock<PerProcess<Mutex<Vec<Weak<Host>>>>> = LazyLock::new(PerProcess::default);

/// One store's hold on the hosts that it has used. Their connections close with the last hold.
pub(super) struct Connections {
    settings: ClientSettings,
    hosts: Mutex<Vec<Arc<Host>>>,
}

struct Host {
    /// `None` stands for any host, and keeps no connection.
    origin: Option<String>,
    settings: ClientSettings,
    sessions: Mutex<Vec<Arc<Session>>>,
    pacing: Arc<Pacing>,
}

/// A runtime, and a client whose connections live in it. Each request under way holds an `Arc`.
pub(super) struct Session {
    /// It is made when it is first needed, since that reads the system's certificates.
    client: OnceLock<Result<Client>>,
    has_answered: AtomicBool,
    process: u32,
    runtime: Option<Runtime>,
}

impl Connections {
    pub fn new(settings: ClientSettings) -> Self {
        Self { settings, hosts: Mutex::default() }
    }

    /// Sends a request, and waits for the head of its answer.
    pub fn send(&self, request: Request) -> Result<Response, Failure> {
        let host = self.host(Some(request.url()));
        let mut turn = host.origin.as_ref().map(|_| host.pacing.turn()).transpose()?;
        let session = host.session()?;
        let idle =
            if host.origin.is_some() { SESSION_WIDTH.min(open_file_limit() / 32) } else { 0 };
        let client = session.client.get_or_init(|| self.settings.client(idle)).clone()?;
        let may_be_stale = idle > 0 && session.has_answered.load(Relaxed);
        match session.run(async { client.execute(request).await })? {
            Ok(answer) => {
                session.has_answered.store(true, Relaxed);
                turn.iter_mut().for_each(Turn::note_answer);
                Ok(Response::new(answer, session, turn))
            }
            Err(why) if why.is_builder() => Err(Error::spec(describe(&why.without_url())).into()),
            Err(why) if may_be_stale && !why.is_connect() && !why.is_timeout() => {
                Err(Failure::Stale(describe(&why.without_url())))
            }
            Err(why) => Err(Failure::transient(describe(&why.without_url()))),
        }
    }

    /// Waits for work that makes its own connections, if any.
    pub fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        self.host(None).session()?.run(work)
    }

    fn host(&self, url: Option<&Url>) -> Arc<Host> {
        let mut origin = url.map(|url| url.origin().ascii_serialization());
        let mut held = lock(&self.hosts);
        if let Some(host) = held.iter().find(|host| host.origin == origin) {
            return Arc::clone(host);
        }
        let mut all = lock(HOSTS.get());
        all.retain(|host| host.strong_count() > 0);
        let find = |origin: &Option<String>| {
            let mut living = all.iter().filter_map(Weak::upgrade);
            living.find(|host| host.origin == *origin && host.settings == self.settings)
        };
        if all.len() > MOST_HOSTS.min(open_file_limit() / 64) && find(&origin).is_none() {
            origin = None;
        }
        let host = find(&origin).unwrap_or_else(|| {
            let (settings, sessions) = (self.settings.clone(), Mutex::default());
            let host = Arc::new(Host { origin, settings, sessions, pacing: Arc::default() });
            all.push(Arc::downgrade(&host));
            host
        });
        if !held.iter().any(|own| Arc::ptr_eq(own, &host)) {
            held.push(Arc::clone(&host));
        }
        host
    }
}

impl Host {
    /// The first session that has room, so that the same connections are used again.
    fn session(&self) -> Result<Arc<Session>> {
        let users = |session: &Arc<Session>| Arc::strong_count(session) - 1;
        let mut all = lock(&self.sessions);
        let has_room = all.iter().position(|session| users(session) < SESSION_WIDTH);
        if has_room.is_none() && all.len() < (open_file_limit() / 256).clamp(1, MOST_SESSIONS) {
            all.push(Arc::new(Session::new()?));
        }
        let least_used = || all.iter().min_by_key(|session| users(session)).expect("there is one");
        Ok(Arc::clone(has_room.map_or_else(least_used, |at| &all[at])))
    }
}

impl Session {
    fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = Some(runtime.map_err(|why| Error::io("cannot make a connection", &why))?);
        let (client, process) = (OnceLock::new(), std::process::id());
        Ok(Self { client, has_answered: false.into(), process, runtime })
    }

    /// Waits for `work`, unless it stalls or this thread is interrupted.
    pub fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let (mut work, begun) = (pin!(work), Instant::now());
        self.runtime.as_ref().expect("only drop takes the runtime").block_on(async {
            while begun.elapsed() < STALL {
                Interrupt::check()?;
                if let Ok(done) = tokio::time::timeout(Interrupt::TICK, &mut work).await {
                    return Ok(done);
                }
            }
            Err(Failure::transient(format!("nothing came for {} s", STALL.as_secs())))
        })
    }

    /// Lets the connection of a dropped response close, or go back to the pool.
    pub fn settle(&self) {
        if let Some(runtime) = self.runtime.as_ref().filter(|_| self.process == std::process::id())
        {
            runtime.block_on(tokio::task::yield_now());
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let (client, runtime) = (self.client.take(), self.runtime.take());
        if self.process == std::process::id() {
            drop(client);
            runtime.into_iter().for_each(Runtime::shutdown_background);
        } else {
            // After a fork, the sockets and the poller are still the parent's.
            std::mem::forget((client, runtime));
        }
    }
}
