//! Object stores, web servers and the Hugging Face Hub.
//!
//! A [`call`] is one request, with its redirects and retries. Its [`store`] addresses and signs it,
//! and it travels over the process's [`connections`]. Stats, listings and downloads are made of calls.

#[cfg(feature = "remote")]
mod aws_profile;
#[cfg(feature = "remote")]
mod bucket;
#[cfg(feature = "remote")]
mod call;
#[cfg(feature = "remote")]
mod connections;
#[cfg(feature = "remote")]
mod download;
#[cfg(feature = "remote")]
mod http_client;
#[cfg(feature = "remote")]
mod hub;
#[cfg(feature = "remote")]
mod listing;
#[cfg(feature = "remote")]
mod pacing;
#[cfg(feature = "remote")]
mod parts;
#[cfg(feature = "remote")]
mod response;
#[cfg(feature = "remote")]
mod settings;
#[cfg(feature = "remote")]
mod stat;
#[cfg(feature = "remote")]
mod store;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

/// How often a failed request is made again, unless the user says.
const RETRIES: u32 = 8;

thread_local! {
    static IO_THREADS: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Holds the downloads that this thread begins to a loader's `io_threads`.
pub(crate) fn limit_downloads(io_threads: Option<usize>) {
    IO_THREADS.set(io_threads);
}

/// The stores of one dataset. Nothing is read or contacted until a URL is used.
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub(crate) struct Remotes {
    /// `object_store`'s settings, which win over the environment's.
    options: BTreeMap<String, String>,
    retries: u32,
    #[cfg(feature = "remote")]
    stores: store::Stores,
    #[cfg(feature = "remote")]
    commits: hub::Commits,
}

impl Remotes {
    pub fn new(options: BTreeMap<String, String>, retries: Option<u32>) -> Arc<Self> {
        Arc::new(Self {
            options,
            retries: retries.unwrap_or(RETRIES),
            #[cfg(feature = "remote")]
            stores: store::Stores::default(),
            #[cfg(feature = "remote")]
            commits: hub::Commits::default(),
        })
    }
}

#[cfg(not(feature = "remote"))]
mod absent {
    use std::io::Read;
    use std::ops::Range;

    use crate::storage::location::{Listener, Location, Stat};
    use crate::sys::Scratch;
    use crate::types::{Error, Result};

    impl super::Remotes {
        pub fn admit(&self, url: &Location) -> Result<Location> {
            Err(refusal(url))
        }

        pub fn pinned(&self, path: &str) -> String {
            path.to_owned()
        }

        pub fn stat(&self, file: &Location) -> Result<Option<Stat>> {
            Err(refusal(file))
        }

        pub fn list(&self, folder: &Location, _: &mut Listener<'_>) -> Result<()> {
            Err(refusal(folder))
        }

        pub fn read(&self, file: &Location, _: Stat, _: Range<u64>) -> Result<Box<dyn Read>> {
            Err(refusal(file))
        }

        pub fn read_whole<'a>(&self, file: &Location, _: &'a Scratch) -> Result<Option<&'a [u8]>> {
            Err(refusal(file))
        }
    }

    fn refusal(url: &Location) -> Error {
        Error::spec(format!("{url} is a URL, and this build of flatbatch reads only local files"))
            .remedy("Build it with the feature \"remote\".")
    }
}
