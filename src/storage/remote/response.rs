//! A server's answer: what its headers say, its body, and the ways in which a request fails.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use reqwest::{StatusCode, Url, Version};

use super::connections::Session;
use super::pacing::Turn;
use crate::types::{ByteSize, Error, ErrorKind, Result, hash_text};

/// How much of an error's body is read.
const MOST_ERROR_BYTES: usize = 16 << 10;
/// The largest page of a listing that is accepted.
pub(super) const MOST_PAGE_BYTES: usize = 64 << 20;

/// Why a request failed. No text here holds a query, which may be a secret.
pub(super) enum Failure {
    Absent,
    /// The server understood the request, and will not serve it.
    Rejected(StatusCode, String),
    /// A connection that had been kept was found closed.
    Stale(String),
    /// The machine's credentials could not be got.
    Unsigned(String),
    /// With the wait that the server asked for.
    Transient(String, Option<Duration>),
    Final(Error),
}

impl Failure {
    pub fn transient(why: impl Into<String>) -> Self {
        Self::Transient(why.into(), None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// An error with its root cause, and without the query of any URL in it.
pub(super) fn describe(error: &dyn std::error::Error) -> String {
    let mut words = error.to_string();
    let root = std::iter::successors(error.source(), |error| error.source()).last();
    if let Some(root) = root.map(|root| root.to_string()).filter(|root| !words.contains(root)) {
        words = format!("{words}: {root}");
    }
    without_queries(&words)
}

fn without_queries(words: &str) -> String {
    let words = words.split(' ').map(|word| word.split('?').next().unwrap_or(word));
    words.collect::<Vec<_>>().join(" ")
}

/// A number for an ETag. The quotes that headers have, and some listings lack, do not count.
pub(super) fn version_of(etag: &str) -> u64 {
    hash_text(etag.trim_matches('"'))
}

pub(super) struct Response {
    /// `None` only while it is dropped.
    answer: Option<reqwest::Response>,
    session: Arc<Session>,
    turn: Option<Turn>,
    has_ended: bool,
}

impl Response {
    pub fn new(answer: reqwest::Response, session: Arc<Session>, turn: Option<Turn>) -> Self {
        Self { answer: Some(answer), session, turn, has_ended: false }
    }

    fn answer(&self) -> &reqwest::Response {
        self.answer.as_ref().expect("only drop takes the answer")
    }

    pub fn status(&self) -> StatusCode {
        self.answer().status()
    }

    pub fn url(&self) -> &Url {
        self.answer().url()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.answer().headers().get(name)?.as_bytes()).ok()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.header(name)?.trim().parse().ok()
    }

    /// The offset of the body in its file.
    pub fn start(&self) -> Option<u64> {
        if self.status() != StatusCode::PARTIAL_CONTENT {
            return Some(0);
        }
        let range = self.header("content-range")?.strip_prefix("bytes")?;
        range.trim_start_matches([' ', '=']).split_once('-')?.0.parse().ok()
    }

    /// The size of the whole file, if the server says.
    pub fn size(&self) -> Option<u64> {
        match self.status() {
            StatusCode::PARTIAL_CONTENT => {
                self.header("content-range")?.rsplit_once('/')?.1.trim().parse().ok()
            }
            _ => self.number("content-length"),
        }
    }

    /// A number that changes with the file, from its ETag or else its date.
    pub fn version(&self) -> Option<u64> {
        let date = || DateTime::parse_from_rfc2822(self.header("last-modified")?).ok();
        self.header("etag").map(version_of).or_else(|| Some(date()?.timestamp() as u64))
    }

    /// The next piece of the body, or `None` at its end.
    pub fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let answer = self.answer.as_mut().expect("only drop takes the answer");
        let chunk = self.session.run(answer.chunk())?;
        let chunk = chunk.map_err(|why| Failure::transient(describe(&why.without_url())))?;
        self.has_ended = chunk.is_none();
        Ok(chunk)
    }

    /// All of a body that is no data, such as a page of a listing.
    pub fn body(&mut self, most: usize) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk()? {
            if body.len() + chunk.len() > most {
                let cause = format!("the server's answer is over {}", ByteSize(most as u64));
                return Err(Error::new(ErrorKind::Io, cause).remedy("Check the endpoint.").into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The text of an answer that is no file. Reading it frees the connection.
    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(&self.body(MOST_ERROR_BYTES).unwrap_or_default()).into_owned()
    }

    /// What an answer that is no success means. Of its `text` only the stores' codes are kept, since
    /// the rest may repeat a token.
    pub fn failure(&self, text: &str) -> Failure {
        let status = self.status();
        let code = self.header("x-error-code").or(self.header("x-ms-error-code"));
        let words = match code.or_else(|| element(text, "Code")) {
            Some(code) => format!("{status}, {:.100}", without_queries(code)),
            None => status.to_string(),
        };
        match status.as_u16() {
            404 | 410 => Failure::Absent,
            408 | 429 | 500 | 502.. => Failure::Transient(words, self.wait()),
            _ => Failure::Rejected(status, words),
        }
    }

    /// How long the server asks to be left alone: in seconds, until a date, or as the Hub says it.
    fn wait(&self) -> Option<Duration> {
        let date = |name| Some(DateTime::parse_from_rfc2822(self.header(name)?).ok()?.to_utc());
        let until = || (date("retry-after")? - date("date").unwrap_or_else(Utc::now)).to_std().ok();
        let window = || {
            let mut parts = self.header("ratelimit")?.split([';', ',']).map(str::trim);
            parts.find(|part| *part == "r=0")?;
            parts.find_map(|part| part.strip_prefix("t=")?.parse().ok())
        };
        let seconds = self.header("retry-after").and_then(|text| text.trim().parse().ok());
        seconds.or_else(window).and_then(|s| Duration::try_from_secs_f64(s).ok()).or_else(until)
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        let is_read = self.has_ended || self.answer().content_length() == Some(0);
        let is_kept = self.answer().version() >= Version::HTTP_11
            && !self.header("connection").is_some_and(|how| how.eq_ignore_ascii_case("close"));
        self.turn.iter_mut().for_each(|turn| turn.is_reusable = is_read && is_kept);
        self.answer = None;
        self.session.settle();
    }
}

/// The text of the first element called `name`, in a store's error.
pub(super) fn element<'x>(xml: &'x str, name: &str) -> Option<&'x str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
