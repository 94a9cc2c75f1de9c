//! Signed requests to S3, Google Cloud Storage and Azure, with credentials that are kept fresh.
//!
//! `object_store` finds the credentials, and addresses and signs each request, which is then taken
//! from it unsent. It would hide the headers of a failure, tidy the keys of a listing, and follow
//! redirects with a session's token.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ClientConfigKey, ClientOptions, GetOptions, ObjectStore, RetryConfig};
use reqwest::Request;

use super::connections::Connections;
use super::http_client::ClientSettings;
use super::response::{Failure, describe};
use super::settings::{self, Settings};
use super::store::{Ask, invalid_url, split_url};
use crate::storage::Location;
use crate::types::{Error, ErrorKind, Result, lock};

/// After a refusal, the tokens of a signer that is older than this are got anew.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
/// How soon keys that are about to expire are asked for again, if no new ones came.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cloud {
    Amazon,
    Google,
    Azure,
}

pub(super) struct Bucket {
    pub cloud: Cloud,
    url: String,
    options: BTreeMap<String, String>,
    signer: Mutex<Signer>,
}

struct Signer {
    store: Arc<dyn SigningStore>,
    settings: Settings,
    /// It rises whenever the credentials or the region change.
    version: u64,
    made: Instant,
}

trait SigningStore: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> SigningStore for T {}

impl Bucket {
    pub fn new(
        cloud: Cloud,
        url: &str,
        options: &BTreeMap<String, String>,
    ) -> Result<(Self, ClientSettings)> {
        let settings = settings::find(cloud, options, false)?;
        let (client, signer) = (settings.client(), Signer::new(cloud, url, settings, 0)?.into());
        Ok((Self { cloud, url: url.to_owned(), options: options.clone(), signer }, client))
    }

    /// A signed request. `version` is set to that of its credentials.
    pub fn request(
        &self,
        place: &Location,
        ask: &Ask<'_>,
        connections: &Connections,
        version: &mut u64,
    ) -> Result<Request, Failure> {
        let mut signer = lock(&self.signer);
        if signer.settings.renew_at.is_some_and(|time| time <= SystemTime::now()) {
            // The old keys may serve for a while yet. If they do not, the refusal says why.
            signer.settings.renew_at = Some(SystemTime::now() + RENEWAL_PAUSE);
            self.read_credentials(&mut signer).ok();
        }
        let (store, taken) = (Arc::clone(&signer.store), Taken::default());
        *version = signer.version;
        drop(signer);
        let outcome = if let Ask::Page { prefix, is_shallow, token } = *ask {
            let (delimiter, page_token) = (is_shallow.then(|| "/".into()), token.map(Into::into));
            let mut options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
            options.extensions.insert(taken.clone());
            let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
            connections.run(store.list_paginated(prefix, options))?.err()
        } else {
            let key = Path::parse(split_url(place)?.2).map_err(|why| invalid_url(place, why))?;
            let range =
                if let Ask::Get(range) = ask { range.clone().map(Into::into) } else { None };
            let head = matches!(ask, Ask::Head);
            let mut options = GetOptions { range, head, ..Default::default() };
            options.extensions.insert(taken.clone());
            connections.run(store.get_opts(&key, options))?.err()
        };
        let Some(signed) = lock(&taken.0).take().map(|request| request.into_parts().0) else {
            let why = outcome.map(|why| describe(&why)).unwrap_or_default();
            return Err(Failure::Unsigned(why));
        };
        let mut url = signed.uri.to_string();
        if self.cloud == Cloud::Google {
            // Its URL is not signed, and stand-ins for it know these only as themselves.
            url = url.replace("%2E", ".").replace("%2D", "-").replace("%5F", "_");
        }
        let url = url.parse().map_err(|why| invalid_url(place, why))?;
        let mut request = Request::new(signed.method, url);
        *request.headers_mut() = signed.headers;
        Ok(request)
    }

    /// Reads the credentials again after `version` of them was refused, and says whether another
    /// try is worth making.
    pub fn renew(&self, version: u64) -> Result<bool> {
        let mut signer = lock(&self.signer);
        if signer.version == version {
            self.read_credentials(&mut signer)?;
        }
        Ok(signer.version != version)
    }

    fn read_credentials(&self, signer: &mut Signer) -> Result<()> {
        let fresh = settings::find(self.cloud, &self.options, true)?.at_place_of(&signer.settings);
        let is_same = fresh.values == signer.settings.values;
        // A search for the machine's own credentials that has failed is not made again.
        let is_in_vain = signer.settings.lacking.is_some() && !fresh.has_keys();
        if !is_in_vain && (!is_same || signer.made.elapsed() > TRUSTED_FOR) {
            *signer = Signer::new(self.cloud, &self.url, fresh, signer.version + 1)?;
        }
        Ok(())
    }

    /// Follows S3's word that the bucket lies in `region`, and says whether that is news to a request
    /// that was signed with `version`.
    pub fn move_to(&self, region: &str, version: u64) -> Result<bool> {
        let is_name = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if self.cloud != Cloud::Amazon || region.is_empty() || !is_name {
            return Ok(false);
        }
        let mut signer = lock(&self.signer);
        if signer.settings.region() != region {
            let settings = signer.settings.clone().in_region(region);
            *signer = Signer::new(self.cloud, &self.url, settings, signer.version + 1)?;
        }
        Ok(signer.version != version)
    }

    /// Sends requests unsigned from now on, since no credentials are to be had.
    pub fn do_without_credentials(&self, why: &str, version: u64) -> Result<()> {
        let lacking = Error::new(ErrorKind::Io, format!("no credentials were found: {why}"))
            .remedy("Put them in the environment, or sign in with the cloud's own tool.");
        let mut signer = lock(&self.signer);
        if signer.version == version && signer.settings.lacking.is_some() {
            return Err(Error::new(ErrorKind::Io, format!("no request can be made: {why}")));
        }
        let settings = signer.settings.clone().unsigned(self.cloud, lacking);
        *signer = Signer::new(self.cloud, &self.url, settings, signer.version + 1)?;
        Ok(())
    }

    /// Why requests go unsigned, if the user did not ask for that.
    pub fn lacking(&self) -> Option<Error> {
        lock(&self.signer).settings.lacking.clone()
    }
}

impl Signer {
    fn new(cloud: Cloud, url: &str, settings: Settings, version: u64) -> Result<Self> {
        macro_rules! build {
            ($builder:ty) => {{
                let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
                let builder = <$builder>::new().with_url(url).with_retry(once);
                let mut builder = builder.with_http_connector(Interceptor(settings.client()));
                for (name, value) in &settings.values {
                    builder = builder.with_config(name.parse().map_err(Error::spec)?, value);
                }
                builder.build().map(|store| Arc::new(store) as Arc<dyn SigningStore>)
            }};
        }
        let store = match cloud {
            Cloud::Amazon => build!(AmazonS3Builder),
            Cloud::Google => build!(GoogleCloudStorageBuilder),
            Cloud::Azure => build!(MicrosoftAzureBuilder),
        };
        let remedy = "Set it in the environment, or in storage_options.";
        let store = store.map_err(|why| Error::spec(why).remedy(remedy))?;
        Ok(Self { store, settings, version, made: Instant::now() })
    }
}

/// Where a request that carries this is put, instead of being sent.
#[derive(Clone, Default)]
struct Taken(Arc<Mutex<Option<HttpRequest>>>);

/// `object_store`'s HTTP client. It sends only the requests for tokens.
struct Interceptor(ClientSettings);

impl std::fmt::Debug for Interceptor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Interceptor")
    }
}

impl HttpConnector for Interceptor {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // A machine's metadata service gets a short wait, and some token services need TLS.
        let own = [ClientConfigKey::ConnectTimeout, ClientConfigKey::AllowHttp];
        let own = own.into_iter().filter_map(|key| Some((key, options.get_config_value(&key)?)));
        Ok(HttpClient::new(Self(self.0.clone().with(own))))
    }
}

#[async_trait]
impl HttpService for Interceptor {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(taken) = request.extensions_mut().remove::<Taken>() {
            *lock(&taken.0) = Some(request);
            return Err(HttpError::new(HttpErrorKind::Unknown, std::fmt::Error));
        }
        // Tokens are seldom fetched, and each time perhaps in another runtime.
        let client = self.0.client(0).map_err(|why| HttpError::new(HttpErrorKind::Unknown, why))?;
        client.call(request).await
    }
}
