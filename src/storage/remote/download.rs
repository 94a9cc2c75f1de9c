//! A remote file's bytes as a stream that survives broken connections.
//!
//! It begins as one request. If that proves slow and much is left, the rest comes in
//! [parts](super::parts), over several connections.

use std::io::{self, Read};
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use reqwest::StatusCode;

use super::Remotes;
use super::call::Call;
use super::parts::Parts;
use super::response::{Failure, Response};
use super::store::{Ask, Kind};
use crate::storage::location::{Location, REFUSED, Stat};
use crate::sys::{HeapReservation, Scratch};
use crate::types::{Error, ErrorKind, Result};

/// How long a request is watched before its rate is judged.
const TRIAL: Duration = Duration::from_millis(100);
/// A request that will end within this time is left alone.
const WORTH_SPLITTING: Duration = Duration::from_millis(500);
/// The most that the HTTP client buffers of one body.
const CONNECTION_BUFFER: usize = 512 << 10;

pub(super) struct Download<'d> {
    call: Call<'d>,
    stat: Stat,
    /// What is wanted, and not yet in `chunk`.
    left: Range<u64>,
    chunk: Bytes,
    body: Option<Body>,
    /// The parts that are on their way. The body is read only up to the first of them.
    parts: Parts,
    may_split: bool,
    /// `Some(false)` once the server has answered a request for a range with the whole file.
    takes_ranges: Option<bool>,
}

/// The answer that is coming in.
struct Body {
    response: Response,
    /// The offsets in the file of its first byte, and of its next.
    start: u64,
    at: u64,
    /// The time that has been spent waiting for it.
    waited: Duration,
}

impl Remotes {
    pub fn read<'d>(
        &'d self,
        file: &'d Location,
        stat: Stat,
        range: Range<u64>,
    ) -> Result<Box<dyn Read + 'd>> {
        Ok(Box::new(Download::new(Call::new(self, file)?, stat, range)))
    }

    /// All of a file that a record names, or `None` if there is none. It takes one request. A web
    /// server that refuses the file makes the record bad, as links die in many ways.
    pub fn read_whole<'a>(
        &self,
        file: &Location,
        scratch: &'a Scratch,
    ) -> Result<Option<&'a [u8]>> {
        let mut call = Call::new(self, file)?;
        let is_web = matches!(call.store.kind, Kind::Web);
        let mut whole = None;
        let response = call.retrying(|call| match call.send(&Ask::Get(None)) {
            Err(Failure::Rejected(_, why)) if is_web => {
                Err(Error::data(format!("{file}: {REFUSED}: {why}")).into())
            }
            Ok(mut response) if response.size().is_none() => {
                whole = Some(read_to_end(&mut response, scratch)?);
                Ok(response)
            }
            other => other,
        })?;
        let Some((size, response)) = response.and_then(|found| Some((found.size()?, found))) else {
            return Ok(whole);
        };
        let bytes = scratch.zeroed(usize::try_from(size).unwrap_or(usize::MAX))?;
        let _buffer = HeapReservation::claim(bytes.len().min(CONNECTION_BUFFER))?;
        let stat = Stat::new(size, response.version().unwrap_or(0));
        let mut download = Download::new(call, stat, 0..size);
        download.body = Some(Body { response, start: 0, at: 0, waited: Duration::ZERO });
        download.read_exact(bytes).map_err(|why| Error::io(file, &why))?;
        Ok(Some(bytes))
    }
}

/// A body that comes without a length.
fn read_to_end<'a>(response: &mut Response, scratch: &'a Scratch) -> Result<&'a [u8], Failure> {
    let (mut _room, mut body) = (None, Vec::new());
    while let Some(chunk) = response.chunk()? {
        if body.len() + chunk.len() > body.capacity() {
            let capacity = 2 * (body.len() + chunk.len());
            let room = HeapReservation::claim(capacity).map_err(Error::from)?;
            body.reserve_exact(capacity - body.len());
            _room = Some(room);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(scratch.copy(&body).map_err(Error::from)?)
}

impl<'d> Download<'d> {
    fn new(call: Call<'d>, stat: Stat, left: Range<u64>) -> Self {
        let (chunk, parts) = (Bytes::new(), Parts::default());
        Self { call, stat, left, chunk, body: None, parts, may_split: true, takes_ranges: None }
    }

    /// Takes in one more chunk, or asks for the rest. After a failure there is no body.
    fn step(&mut self) -> Result<(), Failure> {
        if self.parts.start().is_some_and(|start| start <= self.left.start) {
            return Ok(self.take_part()?);
        }
        let end = self.parts.start().unwrap_or(self.left.end);
        let Some(mut body) = self.body.take() else { return self.ask(self.left.start..end) };
        let begun = Instant::now();
        let Some(chunk) = body.response.chunk()? else {
            // A server may send less of a range than was asked for, and say so.
            if body.response.status() == StatusCode::PARTIAL_CONTENT
                && body.at == self.left.start
                && body.at > body.start
            {
                return Ok(());
            }
            let size = self.stat.size;
            return Err(Failure::transient(format!("it ended after {} of {size} bytes", body.at)));
        };
        let (at, is_unmeasured) = (body.at, body.response.size().is_none());
        (body.at, body.waited) = (at + chunk.len() as u64, body.waited + begun.elapsed());
        let is_last = body.at >= self.stat.size && is_unmeasured;
        if body.at > self.stat.size || (is_last && body.response.chunk()?.is_some()) {
            return Err(changed());
        }
        if body.at > self.left.start {
            let wanted = self.left.start..body.at.min(self.left.end);
            self.chunk = chunk.slice((wanted.start - at) as usize..(wanted.end - at) as usize);
            self.left.start = wanted.end;
            self.call.succeeded();
        }
        self.split_if_slow(&body);
        self.body = Some(body).filter(|_| !self.left.is_empty());
        Ok(())
    }

    fn ask(&mut self, range: Range<u64>) -> Result<(), Failure> {
        let is_partial = self.takes_ranges != Some(false) && range != (0..self.stat.size);
        let response = match self.call.send(&Ask::Get(is_partial.then(|| range.clone()))) {
            Err(Failure::Rejected(StatusCode::RANGE_NOT_SATISFIABLE, _)) => return Err(changed()),
            other => other?,
        };
        let size = response.size().unwrap_or(self.stat.size);
        // A commit's files never change, and the hosts that serve them have ETags of their own.
        let is_versioned = !matches!(self.call.store.kind, Kind::Hub(_))
            && (response.version().is_some() || response.size().is_some());
        if size != self.stat.size
            || (is_versioned && Stat::new(size, response.version().unwrap_or(0)) != self.stat)
        {
            return Err(changed());
        }
        let Some(start) = response.start().filter(|&start| start <= range.start) else {
            self.takes_ranges = Some(false);
            return Err(Failure::transient("it sent another range than was asked for"));
        };
        if is_partial {
            self.takes_ranges = Some(response.status() == StatusCode::PARTIAL_CONTENT);
        }
        self.body = Some(Body { response, start, at: start, waited: Duration::ZERO });
        Ok(())
    }

    /// Fills `bytes` with a part of a file. It says `false` if the server takes no ranges.
    pub fn part(call: Call<'d>, stat: Stat, start: u64, bytes: &mut [u8]) -> Result<bool> {
        let range = start..start + bytes.len() as u64;
        let mut part = Self { may_split: false, ..Self::new(call, stat, range) };
        while part.body.is_none() && part.takes_ranges.is_none() {
            part.ask(part.left.clone()).or_else(|failure| part.call.recover(failure))?;
        }
        if part.takes_ranges != Some(true) {
            return Ok(false);
        }
        part.read_exact(bytes).map(|()| true).map_err(|why| Error::io(part.call.place, &why))
    }

    fn split_if_slow(&mut self, body: &Body) {
        let (done, left) = (body.at - body.start, self.left.end - self.left.start);
        if self.may_split
            && self.takes_ranges != Some(false)
            && self.parts.start().is_none()
            && body.waited >= TRIAL
            && body.waited.as_secs_f64() * left as f64 > WORTH_SPLITTING.as_secs_f64() * done as f64
        {
            self.parts = Parts::begin(&self.call, self.stat, self.left.clone());
        }
    }

    fn take_part(&mut self) -> Result<()> {
        // The last part's memory and its connection go to another.
        self.chunk = Bytes::new();
        self.parts.ask_for_more(&self.call);
        match self.parts.take()? {
            Some((start, bytes)) => {
                self.chunk = bytes.slice(bytes.len().min((self.left.start - start) as usize)..);
                self.left.start += self.chunk.len() as u64;
                self.body = None;
                self.call.succeeded();
            }
            // The first body goes on, if it is still there. Any error comes from that.
            None => (self.parts, self.may_split) = (Parts::default(), false),
        }
        Ok(())
    }
}

fn changed() -> Failure {
    let error = Error::new(ErrorKind::Io, "it has changed since it was looked up");
    error.remedy("Let its writer finish, and open the dataset again.").into()
}

impl Read for Download<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !self.left.is_empty() {
            self.step().or_else(|failure| self.call.recover(failure))?;
        }
        let read = bytes.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut bytes[..read]);
        Ok(read)
    }
}
