//! From a URL to a store, with each cloud's usual settings.

use std::collections::HashMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fs};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use super::Remotes;
use crate::storage::Location;
use crate::types::{Error, Result, unknown};

const SCHEMES: [&str; 9] = ["s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "http", "https"];

/// A URL, cut into what names the store and what names the object.
pub(super) struct Address {
    pub origin: String,
    pub key: Path,
}

impl Address {
    pub fn of(place: &Location) -> Result<Self> {
        let url = String::from_utf8_lossy(place.as_bytes());
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let on_the_web = scheme.starts_with("http");
        let (rest, query) =
            rest.split_at(rest.find('?').filter(|_| on_the_web).unwrap_or(rest.len()));
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let key = if on_the_web { Path::from_url_path(key) } else { Path::parse(key) };
        let key = key.map_err(|why| Error::spec(format!("{place} is not a valid URL: {why}")))?;
        Ok(Self { origin: format!("{scheme}://{host}{query}"), key })
    }
}

/// Applies the settings that all stores share, and the user's own.
macro_rules! built {
    ($remotes:expr, $builder:expr, $url:expr, $client_key:expr) => {{
        // Retries and stalls are dealt with above the store, where a download can be resumed.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let mut builder = $builder
            .with_url($url)
            .with_retry(once)
            .with_config($client_key(ClientConfigKey::Timeout), "1year")
            .with_config($client_key(ClientConfigKey::AllowHttp), "true");
        for (name, value) in &$remotes.options {
            builder = builder.with_config(setting(name)?, value);
        }
        builder.build().map(|store| Box::new(store) as Box<dyn ObjectStore>)
    }};
}

impl Remotes {
    pub(super) fn connect(&self, origin: &str) -> Result<Box<dyn ObjectStore>> {
        // It fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let (scheme, host) = origin.split_once("://").unwrap_or_default();
        match scheme {
            "s3" | "s3a" => built!(self, amazon()?, origin, S3::Client),
            "gs" | "gcs" => {
                let (builder, url) =
                    (GoogleCloudStorageBuilder::from_env(), format!("gs://{host}"));
                built!(self, builder, url, GoogleConfigKey::Client)
            }
            "az" | "abfs" | "abfss" => built!(self, azure(), origin, AzureConfigKey::Client),
            "http" | "https" => built!(self, HttpBuilder::new(), origin, |key| key),
            _ => return Err(unknown("kind of URL", scheme, SCHEMES)),
        }
        .map_err(|why| Error::spec(why).remedy("Set it in the environment, or in storage_options."))
    }
}

fn setting<Key: FromStr>(name: &str) -> Result<Key> {
    name.to_lowercase().parse().map_err(|_| {
        Error::spec(format!("this store has no setting {name:?}")).remedy(
            "Give storage_options the names of the object_store crate, such as \"endpoint\".",
        )
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The environment's settings, and for what it leaves open, those of the AWS tools' files.
fn amazon() -> Result<AmazonS3Builder> {
    let (mut builder, chosen) = (AmazonS3Builder::from_env(), variable("AWS_PROFILE"));
    let name = chosen.as_deref().unwrap_or("default");
    let mut profile = section("AWS_CONFIG_FILE", "config", name);
    profile.extend(section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name));
    profile.extend(variable("S3_ENDPOINT_URL").map(|url| ("endpoint_url".to_owned(), url)));

    let mut wanted = vec![("region", S3::Region), ("endpoint_url", S3::Endpoint)];
    if builder.get_config_value(&S3::AccessKeyId).is_none() {
        // Going on to the machine's own role would read as someone whom the user did not name.
        if chosen.is_some() && !profile.contains_key("aws_access_key_id") {
            return Err(Error::spec(format!("the AWS profile {name:?} holds no keys")).remedy(
                "Put the output of `aws configure export-credentials --format env` in the environment.",
            ));
        }
        wanted.push(("aws_access_key_id", S3::AccessKeyId));
        wanted.push(("aws_secret_access_key", S3::SecretAccessKey));
        wanted.push(("aws_session_token", S3::Token));
    }
    for (name, key) in wanted {
        if let Some(value) = profile.get(name).filter(|_| builder.get_config_value(&key).is_none())
        {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

/// The settings of one profile, in the file that `named_by` names or else `~/.aws/file`.
fn section(named_by: &str, file: &str, profile: &str) -> HashMap<String, String> {
    let usual = || Some(env::home_dir()?.join(".aws").join(file));
    let path = variable(named_by).map(PathBuf::from).or_else(usual);
    let text = path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let title = |line: &str| {
        let title = line.strip_prefix('[').and_then(|rest| rest.split(']').next());
        title.map(|title| title.trim().trim_start_matches("profile ").trim() == profile)
    };
    let lines = text.lines().map(str::trim).skip_while(|line| title(line) != Some(true)).skip(1);
    let pairs =
        lines.take_while(|line| title(line).is_none()).filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned())).collect()
}

/// The environment's settings, with the `az` tool's names and its connection string.
fn azure() -> MicrosoftAzureBuilder {
    let mut builder = MicrosoftAzureBuilder::from_env();
    let string = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let parts: HashMap<_, _> = string.split(';').filter_map(|part| part.split_once('=')).collect();
    for (name, part, key) in [
        ("AZURE_STORAGE_ACCOUNT", "AccountName", AzureConfigKey::AccountName),
        ("AZURE_STORAGE_KEY", "AccountKey", AzureConfigKey::AccessKey),
        ("AZURE_STORAGE_SAS_TOKEN", "SharedAccessSignature", AzureConfigKey::SasKey),
        ("AZURE_STORAGE_ENDPOINT", "BlobEndpoint", AzureConfigKey::Endpoint),
    ] {
        if let Some(value) = variable(name).or_else(|| Some(parts.get(part)?.to_string())) {
            builder = builder.with_config(key, value);
        }
    }
    builder
}
