//! Requests for one file or folder: their redirects, and when they are made again.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use reqwest::{Request, StatusCode, Url};

use super::Remotes;
use super::connections::SESSION_WIDTH;
use super::response::{Failure, Response, element};
use super::store::{Ask, Kind, Store, plain_request, web_url};
use crate::storage::location::{Location, REFUSED};
use crate::types::{Error, ErrorKind, Interrupt, Result, hash_text, mix};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait than this is taken to be down.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// A wait from this length on is announced, so that it is not taken for a hang.
const NOTABLE_WAIT: Duration = Duration::from_secs(10);
/// A store that has never answered is more likely misnamed than down, so it gets fewer tries.
const RETRIES_AT_FIRST: u32 = 4;
const MOST_REDIRECTS: usize = 10;
/// How often in a row credentials are read again before a refusal counts.
const RENEWALS: u32 = 2;

pub(super) struct Call<'c> {
    remotes: &'c Remotes,
    pub place: &'c Location,
    pub store: Arc<Store>,
    /// Where another host was last found to serve the file. Going there at once spares the first
    /// host, which may count requests.
    pub shortcut: Option<Url>,
    /// Which version of the store's credentials the last request had.
    credentials: u64,
    tries: Tries,
}

/// What has gone wrong since the last success.
#[derive(Default)]
struct Tries {
    failures: u32,
    stale: usize,
    renewals: u32,
}

impl<'c> Call<'c> {
    pub fn new(remotes: &'c Remotes, place: &'c Location) -> Result<Self> {
        let (store, tries) = (remotes.store(place)?, Tries::default());
        Ok(Self { remotes, place, store, shortcut: None, credentials: 0, tries })
    }

    /// Does `attempt` until it succeeds. It gives `None` if there is no such file.
    pub fn retrying<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        loop {
            match attempt(self) {
                outcome @ (Ok(_) | Err(Failure::Absent)) => {
                    self.succeeded();
                    return Ok(outcome.ok());
                }
                Err(failure) => self.recover(failure)?,
            }
        }
    }

    /// Notes that the store has answered, so that failures count from nothing again.
    pub fn succeeded(&mut self) {
        self.tries = Tries::default();
        self.store.has_answered.store(true, Relaxed);
    }

    /// Makes one try, and follows its redirects.
    pub fn send(&mut self, ask: &Ask<'_>) -> Result<Response, Failure> {
        if let Some(url) = self.shortcut.take()
            && let Ok(response) = self.store.connections.send(plain_request(url.clone(), ask))
            && response.status().is_success()
        {
            self.shortcut = Some(url);
            return Ok(response);
        }
        let mut first = self.request(ask)?;
        let mut url = first.url().clone();
        for _ in 0..MOST_REDIRECTS {
            // Credentials go only to the scheme, host and port that they are meant for.
            let mut request = plain_request(url.clone(), ask);
            let is_elsewhere = url.origin() != first.url().origin();
            if !is_elsewhere {
                request.headers_mut().clone_from(first.headers());
            }
            let mut response = self.store.connections.send(request)?;
            if response.status().is_success() {
                self.shortcut = (is_elsewhere && matches!(ask, Ask::Get(_))).then_some(url);
                return Ok(response);
            }
            // The Hub describes a large file in the redirect to it.
            let is_described = response.header("x-linked-size").is_some();
            if matches!((&self.store.kind, ask), (Kind::Hub(_), Ask::Head)) && is_described {
                return Ok(response);
            }
            let text = response.text();
            let region = response.header("x-amz-bucket-region").or(element(&text, "Region"));
            if let (Kind::Bucket(bucket), Some(region), false) =
                (&self.store.kind, region, is_elsewhere)
                && bucket.move_to(region, self.credentials)?
            {
                first = self.request(ask)?;
                url = first.url().clone();
                continue;
            }
            let target = response.header("location").filter(|_| response.status().is_redirection());
            url = target.and_then(|to| url.join(to).ok()).ok_or_else(|| response.failure(&text))?;
        }
        let cause = format!("it redirects more than {MOST_REDIRECTS} times");
        Err(Failure::Rejected(StatusCode::LOOP_DETECTED, cause))
    }

    fn request(&mut self, ask: &Ask<'_>) -> Result<Request, Failure> {
        match &self.store.kind {
            Kind::Web => Ok(plain_request(web_url(self.place)?, ask)),
            Kind::Hub(hub) => {
                let url = match ask {
                    Ask::Api(url) => (*url).clone(),
                    _ => hub.file_url(self.remotes, self.place)?,
                };
                Ok(hub.request(url, ask, &mut self.credentials))
            }
            Kind::Bucket(bucket) => {
                bucket.request(self.place, ask, &self.store.connections, &mut self.credentials)
            }
        }
    }

    /// Prepares for another try, or gives the error.
    pub fn recover(&mut self, failure: Failure) -> Result<()> {
        let place = self.place;
        let is_unsigned = matches!(failure, Failure::Unsigned(_));
        let (why, wait) = match failure {
            Failure::Absent => return Err(place.absent()),
            Failure::Final(error) => return Err(error.naming(place)),
            // Every connection of a session may have been closed at once.
            Failure::Stale(_) if self.tries.stale < SESSION_WIDTH => {
                self.tries.stale += 1;
                return Ok(());
            }
            Failure::Rejected(status, why) if matches!(status.as_u16(), 400 | 401 | 403) => {
                match self.renew() {
                    Ok(true) => return Ok(()),
                    Err(error) => (format!("{why}, and {}", error.cause()), None),
                    // Whatever renews the keys may be a little late.
                    Ok(false) if status == StatusCode::BAD_REQUEST => (why, None),
                    Ok(false) => return Err(self.refusal(status, &why)),
                }
            }
            Failure::Stale(why) | Failure::Unsigned(why) | Failure::Rejected(_, why) => (why, None),
            Failure::Transient(why, wait) => (why, wait),
        };
        let has_answered = self.store.has_answered.load(Relaxed);
        let most = if has_answered || wait.is_some() { u32::MAX } else { RETRIES_AT_FIRST };
        self.tries.failures += 1;
        let failures = self.tries.failures;
        if failures <= self.remotes.retries.min(most) {
            return self.pause(&why, wait.unwrap_or_default());
        }
        if let (Kind::Bucket(bucket), true) = (&self.store.kind, is_unsigned && !has_answered) {
            // A public bucket needs no credentials.
            self.tries = Tries::default();
            return bucket.do_without_credentials(&why, self.credentials).map_err(|e| e.at(place));
        }
        let remedy = match why.contains("Expired") {
            true => "Renew the keys in ~/.aws, or name a credential_process there that does.",
            false => "Check the network, the endpoint and the region, or raise retries.",
        };
        let cause = format!("cannot fetch {place}, in {failures} tries: {why}");
        Err(Error::new(ErrorKind::Io, cause).remedy(remedy))
    }

    /// Reads the credentials again, and says whether there are others than were refused.
    fn renew(&mut self) -> Result<bool> {
        let is_renewed = match &self.store.kind {
            _ if self.tries.renewals == RENEWALS => false,
            Kind::Web => false,
            Kind::Hub(hub) => hub.renew(self.credentials),
            Kind::Bucket(bucket) => bucket.renew(self.credentials)?,
        };
        self.tries.renewals += u32::from(is_renewed);
        Ok(is_renewed)
    }

    fn refusal(&self, status: StatusCode, why: &str) -> Error {
        let cause = format!("{}: {REFUSED}: {why}", self.place);
        let remedy = match &self.store.kind {
            Kind::Web => "Check the address, and that any signature in it has not expired.",
            Kind::Hub(hub) => hub.remedy(status),
            Kind::Bucket(bucket) => match bucket.lacking() {
                Some(lacking) => return lacking.at(cause),
                None => "Check the credentials and the region, and that they may read and list it.",
            },
        };
        Error::new(ErrorKind::Io, cause).remedy(remedy)
    }

    /// Sleeps for at least the `wait` that the server asked for.
    fn pause(&self, why: &str, wait: Duration) -> Result<()> {
        let (place, seconds) = (self.place, wait.as_secs());
        if wait > LONGEST_WAIT {
            let cause = format!("cannot fetch {place}: {why}, and it asks to wait {seconds} s");
            return Err(Error::new(ErrorKind::Io, cause).remedy("Try again after that."));
        }
        static ANNOUNCED_UNTIL: AtomicU64 = AtomicU64::new(0);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if wait >= NOTABLE_WAIT && ANNOUNCED_UNTIL.fetch_max(now + seconds, Relaxed) <= now {
            writeln!(io::stderr(), "flatbatch: {place}: {why}. Waiting {seconds} s, as asked.")
                .ok();
        }
        // Ranks that failed together should not come back together.
        let jitter = mix(u64::from(std::process::id()) ^ hash_text(&place.to_string())) % 256;
        let pause = FIRST_PAUSE.saturating_mul(1 << (self.tries.failures - 1).min(16));
        Interrupt::sleep(wait + pause.min(LONGEST_PAUSE).mul_f64(0.75 + jitter as f64 / 512.0))
    }
}
