//! From a URL to a store.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use super::{Remotes, settings};
use crate::storage::Location;
use crate::types::{Error, Result, unknown};

const SCHEMES: [&str; 9] = ["s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "http", "https"];

/// Cuts a URL into what names the store and what names the object.
pub(super) fn split_url(place: &Location) -> Result<(String, Path)> {
    let url = String::from_utf8_lossy(place.as_bytes());
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let on_the_web = scheme.starts_with("http");
    let (rest, query) = rest.split_at(rest.find('?').filter(|_| on_the_web).unwrap_or(rest.len()));
    let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
    let key = if on_the_web { Path::from_url_path(key) } else { Path::parse(key) };
    let key = key.map_err(|why| Error::spec(format!("{place} is not a valid URL: {why}")))?;
    Ok((format!("{scheme}://{host}{query}"), key))
}

/// Applies the settings that all stores share, and then `$settings`.
macro_rules! built {
    ($builder:expr, $url:expr, $client_key:expr, $settings:expr) => {{
        // Retries and stalls are dealt with above the store, where a download can be resumed.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let settings::Layers { ambient, given } = $settings?;
        let shared = [(ClientConfigKey::Timeout, "1year"), (ClientConfigKey::AllowHttp, "true")];
        let shared = shared.map(|(key, value)| ($client_key(key), value.to_owned()));
        let mut builder = $builder.with_url($url).with_retry(once);
        for (key, value) in ambient.into_iter().chain(shared).chain(given) {
            builder = builder.with_config(key, value);
        }
        builder.build().map(|store| Box::new(store) as Box<dyn ObjectStore>)
    }};
}

impl Remotes {
    pub(super) fn connect(&self, origin: &str) -> Result<Box<dyn ObjectStore>> {
        // It fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let ((scheme, host), options) =
            (origin.split_once("://").unwrap_or_default(), &self.options);
        match scheme {
            "s3" | "s3a" => {
                built!(AmazonS3Builder::new(), origin, S3::Client, settings::amazon(options))
            }
            "gs" | "gcs" => {
                let (builder, url) = (GoogleCloudStorageBuilder::new(), format!("gs://{host}"));
                built!(builder, url, GoogleConfigKey::Client, settings::google(options))
            }
            "az" | "abfs" | "abfss" => {
                let builder = MicrosoftAzureBuilder::new();
                built!(builder, origin, AzureConfigKey::Client, settings::azure(options))
            }
            "http" | "https" => {
                built!(HttpBuilder::new(), origin, |key| key, settings::web(options))
            }
            _ => return Err(unknown("kind of URL", scheme, SCHEMES)),
        }
        .map_err(|why| Error::spec(why).remedy("Set it in the environment, or in storage_options."))
    }
}
