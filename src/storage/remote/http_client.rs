//! An HTTP client, made from the settings that `object_store` has names for.

use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs};

use object_store::ClientConfigKey as Key;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, redirect};

use crate::types::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an unused connection is kept. Routers forget one after a few minutes, and tell no one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

/// All that decides how a connection is made. Datasets that agree in it share their connections.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct ClientSettings {
    options: Vec<(Key, String)>,
    /// A file of further certificate authorities.
    ca_bundle: Option<PathBuf>,
    /// The variables that the client reads by itself.
    environment: Vec<(String, String)>,
}

impl ClientSettings {
    /// Takes those of `settings` that concern the client.
    pub fn new<'s>(
        settings: impl IntoIterator<Item = (&'s String, &'s String)>,
        ca_bundle: Option<PathBuf>,
    ) -> Self {
        let own = |(name, value): (&String, &String)| {
            Some((name.to_lowercase().parse().ok()?, value.clone()))
        };
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let environment = env::vars_os().filter_map(text).filter(|(name, _)| {
            name.starts_with("SSL_CERT_") || name.to_ascii_uppercase().ends_with("_PROXY")
        });
        let options = settings.into_iter().filter_map(own).collect();
        Self { options, ca_bundle, environment: environment.collect() }
    }

    pub fn with(mut self, options: impl Iterator<Item = (Key, String)>) -> Self {
        self.options.extend(options);
        self
    }

    /// A client that follows no redirect, and keeps up to `idle` connections.
    pub fn client(&self, idle: usize) -> Result<Client> {
        // It fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut builder = Client::builder()
            .user_agent(self.text(Key::UserAgent).unwrap_or(USER_AGENT))
            .redirect(redirect::Policy::none())
            .https_only(!self.flag(Key::AllowHttp, true)?)
            .danger_accept_invalid_certs(self.flag(Key::AllowInvalidCertificates, false)?)
            .connect_timeout(self.time(Key::ConnectTimeout)?.unwrap_or(CONNECT_TIMEOUT))
            .pool_idle_timeout(self.time(Key::PoolIdleTimeout)?.unwrap_or(IDLE_TIMEOUT))
            .pool_max_idle_per_host(idle.min(self.number(Key::PoolMaxIdlePerHost)?.unwrap_or(idle)))
            .http2_keep_alive_interval(self.time(Key::Http2KeepAliveInterval)?)
            .http2_keep_alive_while_idle(self.flag(Key::Http2KeepAliveWhileIdle, false)?)
            .http2_max_frame_size(self.number::<u32>(Key::Http2MaxFrameSize)?);
        let timeouts: [(_, fn(_, _) -> _); 3] = [
            (Key::Timeout, ClientBuilder::timeout),
            (Key::ReadTimeout, ClientBuilder::read_timeout),
            (Key::Http2KeepAliveTimeout, ClientBuilder::http2_keep_alive_timeout),
        ];
        for (key, set) in timeouts {
            if let Some(time) = self.time(key)? {
                builder = set(builder, time);
            }
        }
        if self.flag(Key::Http2Only, false)? {
            builder = builder.http2_prior_knowledge();
        } else if self.flag(Key::Http1Only, true)? {
            builder = builder.http1_only();
        }
        if self.flag(Key::RandomizeAddresses, true)? {
            builder = builder.dns_resolver(Arc::new(AddressesInTurn));
        }
        if let Some(url) = self.text(Key::ProxyUrl) {
            let proxy = Proxy::all(url).map_err(|_| invalid(Key::ProxyUrl, "a URL"))?;
            let excluded = self.text(Key::ProxyExcludes).and_then(NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(excluded));
        }
        builder = match self.flag(Key::NoSystemCertificates, false)? {
            true => builder.tls_certs_only(self.certificates()?),
            false => builder.tls_certs_merge(self.certificates()?),
        };
        builder.build().map_err(|why| Error::spec(super::response::describe(&why)))
    }

    fn certificates(&self) -> Result<Vec<Certificate>> {
        let parse = |pem: &[u8]| Certificate::from_pem_bundle(pem).ok().filter(|c| !c.is_empty());
        let mut all = Vec::new();
        if let Some(path) = &self.ca_bundle {
            let (shown, remedy) =
                (path.display(), "Check AWS_CA_BUNDLE, or the profile's ca_bundle.");
            let unreadable =
                |why| Error::spec(format!("cannot read {shown}: {why}")).remedy(remedy);
            let empty = || Error::spec(format!("{shown} holds no PEM certificate")).remedy(remedy);
            all = parse(&fs::read(path).map_err(unreadable)?).ok_or_else(empty)?;
        }
        if let Some(pem) = self.text(Key::ProxyCaCertificate) {
            let refusal = || invalid(Key::ProxyCaCertificate, "a PEM certificate");
            all.extend(parse(pem.as_bytes()).ok_or_else(refusal)?);
        }
        Ok(all)
    }

    fn text(&self, key: Key) -> Option<&str> {
        self.options.iter().rfind(|(own, _)| *own == key).map(|(_, value)| value.as_str())
    }

    fn flag(&self, key: Key, default: bool) -> Result<bool> {
        let parse = |text| super::settings::flag(text).ok_or_else(|| invalid(key, "true or false"));
        self.text(key).map_or(Ok(default), parse)
    }

    fn number<T: std::str::FromStr>(&self, key: Key) -> Result<Option<T>> {
        self.text(key).map(|text| text.parse().map_err(|_| invalid(key, "a number"))).transpose()
    }

    fn time(&self, key: Key) -> Result<Option<Duration>> {
        let parse =
            |text| humantime::parse_duration(text).map_err(|_| invalid(key, "like \"30s\""));
        self.text(key).map(parse).transpose()
    }
}

const USER_AGENT: &str = concat!("flatbatch/", env!("CARGO_PKG_VERSION"));

fn invalid(key: Key, wanted: &str) -> Error {
    Error::spec(format!("the store's setting {:?} must be {wanted}", key.as_ref()))
        .remedy("Correct it in storage_options, or in the environment.")
}

/// Spreads connections over all of a host's addresses, as the large stores ask.
struct AddressesInTurn;

impl Resolve for AddressesInTurn {
    fn resolve(&self, host: Name) -> Resolving {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        Box::pin(async move {
            let find = move || (host.as_str(), 0).to_socket_addrs();
            let mut all: Vec<_> = tokio::task::spawn_blocking(find).await??.collect();
            // The system has put the family that works best first.
            let first = all.iter().take_while(|each| each.is_ipv4() == all[0].is_ipv4()).count();
            all[..first].rotate_left(TURN.fetch_add(1, Relaxed) % first.max(1));
            Ok(Box::new(all.into_iter()) as Addrs)
        })
    }
}
