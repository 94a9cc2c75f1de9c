//! From a URL to its store, and from what is asked of it to an HTTP request.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use reqwest::header::{ACCEPT_ENCODING, HeaderValue, RANGE};
use reqwest::{Method, Request, Url};

use super::bucket::{Bucket, Cloud};
use super::connections::Connections;
use super::http_client::ClientSettings;
use super::hub::Hub;
use super::{Remotes, settings};
use crate::storage::Location;
use crate::sys::PerProcess;
use crate::types::{Error, Result, lock, unknown};

const SCHEMES: [&str; 10] =
    ["s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf", "http", "https"];
/// A table may name any number of buckets. Those that are forgotten sign in again.
const MOST_STORES: usize = 256;

/// A dataset's stores, by their scheme and bucket. All of the web is one.
#[derive(Default)]
pub(super) struct Stores(PerProcess<Mutex<HashMap<String, Arc<Store>>>>);

pub(super) struct Store {
    pub kind: Kind,
    pub connections: Connections,
    pub has_answered: AtomicBool,
    /// Whether a GET has told a file's size where HEAD would not.
    pub lacks_head: AtomicBool,
}

pub(super) enum Kind {
    Web,
    Hub(Hub),
    Bucket(Bucket),
}

/// What a request is for.
pub(super) enum Ask<'a> {
    Head,
    /// A file, or a range of it.
    Get(Option<Range<u64>>),
    /// One page of a bucket's keys. With `is_shallow`, a subfolder is one entry.
    Page {
        prefix: &'a str,
        is_shallow: bool,
        token: Option<&'a str>,
    },
    /// An address of the Hub's interface.
    Api(&'a Url),
}

/// Cuts a URL into its scheme, its host or bucket, and the rest.
pub(super) fn split_url(place: &Location) -> Result<(&str, &str, &str)> {
    let url = str::from_utf8(place.as_bytes()).map_err(|why| invalid_url(place, why))?;
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
    Ok((scheme, host, key))
}

pub(super) fn invalid_url(place: &Location, why: impl std::fmt::Display) -> Error {
    Error::spec(format!("{place} is not a valid URL: {why}"))
}

/// The address of a file on the web, with its escapes as they were written.
pub(super) fn web_url(place: &Location) -> Result<Url> {
    let url = String::from_utf8_lossy(place.as_bytes()).replace('#', "%23");
    Url::parse(&url).map_err(|why| invalid_url(place, why))
}

/// A request without credentials.
pub(super) fn plain_request(url: Url, ask: &Ask<'_>) -> Request {
    let method = if let Ask::Head = ask { Method::HEAD } else { Method::GET };
    let mut request = Request::new(method, url);
    request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if let Ask::Get(Some(Range { start, end })) = ask {
        let range = format!("bytes={start}-{}", end - 1).try_into().expect("digits are valid");
        request.headers_mut().insert(RANGE, range);
    }
    request
}

impl Remotes {
    /// Checks a URL that the user gave against the options, and gives the name that it is known by.
    pub fn admit(&self, url: &Location) -> Result<Location> {
        match split_url(url)?.0 {
            "http" | "https" => settings::check_web(&self.options).map(|()| url.clone()),
            "hf" => self.pin(url),
            _ => Ok(url.clone()),
        }
    }

    pub(super) fn store(&self, place: &Location) -> Result<Arc<Store>> {
        let (scheme, host, _) = split_url(place)?;
        let name = match scheme {
            "http" | "https" => "web".to_owned(),
            _ => format!("{scheme}://{host}"),
        };
        let mut stores = lock(self.stores.0.get());
        if let Some(store) = stores.get(&name) {
            return Ok(Arc::clone(store));
        }
        let plain = |kind| (kind, ClientSettings::new(&self.options, None));
        let bucket = |cloud, url: &str| {
            let (bucket, client) = Bucket::new(cloud, url, &self.options)?;
            Ok::<_, Error>((Kind::Bucket(bucket), client))
        };
        let (kind, client) = match scheme {
            "http" | "https" => Ok(plain(Kind::Web)),
            "hf" => Hub::new().map(Kind::Hub).map(plain),
            "s3" | "s3a" => bucket(Cloud::Amazon, &name),
            "gs" | "gcs" => bucket(Cloud::Google, &format!("gs://{host}")),
            "az" | "abfs" | "abfss" => bucket(Cloud::Azure, &name),
            _ => Err(unknown("kind of URL", scheme, SCHEMES)),
        }
        .map_err(|error| error.at(place))?;
        if stores.len() == MOST_STORES {
            stores.clear();
        }
        let (connections, has_answered) = (Connections::new(client), false.into());
        let store = Store { kind, connections, has_answered, lacks_head: false.into() };
        Ok(Arc::clone(stores.entry(name).or_insert(Arc::new(store))))
    }
}
