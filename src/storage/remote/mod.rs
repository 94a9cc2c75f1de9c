//! Object stores and web servers, reached through `object_store`.

#[cfg(feature = "remote")]
mod client;
#[cfg(feature = "remote")]
mod download;
#[cfg(feature = "remote")]
mod settings;
#[cfg(feature = "remote")]
mod stores;

use std::collections::BTreeMap;

/// The stores of one dataset.
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub(crate) struct Remotes {
    /// `object_store`'s settings, which win over the environment's.
    options: BTreeMap<String, String>,
    retries: u32,
    #[cfg(feature = "remote")]
    clients: client::Clients,
}

impl Remotes {
    pub fn new(options: BTreeMap<String, String>, retries: u32) -> std::sync::Arc<Self> {
        std::sync::Arc::new(Self {
            options,
            retries,
            #[cfg(feature = "remote")]
            clients: client::Clients::new(),
        })
    }
}

#[cfg(not(feature = "remote"))]
mod absent {
    use std::io::Read;
    use std::ops::Range;

    use crate::storage::location::{Listener, Location, Stat};
    use crate::types::{Error, Result};

    impl super::Remotes {
        pub fn stat(&self, file: &Location) -> Result<Option<Stat>> {
            Err(refusal(file))
        }

        pub fn list(&self, folder: &Location, _: &mut Listener<'_>) -> Result<()> {
            Err(refusal(folder))
        }

        pub fn read(&self, file: &Location, _: Stat, _: Range<u64>) -> Result<Box<dyn Read>> {
            Err(refusal(file))
        }
    }

    fn refusal(url: &Location) -> Error {
        Error::spec(format!("{url} is a URL, and this build of flatbatch reads only local files"))
            .remedy("Build it with the feature \"remote\".")
    }
}
