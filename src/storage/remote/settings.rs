//! A store's settings: `storage_options` first, then the environment, then the cloud tools' files.
//!
//! Laying one over the other key by key is not enough. `object_store` ranks some keys above others
//! whichever was set last, and a token or a secret is good only with the identity that it came with.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fs};

use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey as S3;
use object_store::azure::AzureConfigKey as Azure;
use object_store::gcp::GoogleConfigKey as Google;

use crate::types::{Error, Result};

type Options = BTreeMap<String, String>;
type Settings<Key> = Vec<(Key, String)>;

/// The settings of `storage_options`, and those of the machine that do not conflict with them.
pub(super) struct Layers<Key> {
    pub ambient: Settings<Key>,
    pub given: Settings<Key>,
}

impl<Key: FromStr + PartialEq> Layers<Key> {
    fn new(options: &Options, ambient: Settings<Key>) -> Result<Self> {
        let parse = |(name, value): (&String, &String)| {
            let key = name.to_lowercase().parse().map_err(|_| {
                Error::spec(format!("this store has no setting {name:?}")).remedy(
                    "Give storage_options the names of the object_store crate, such as \"endpoint\".",
                )
            })?;
            Ok((key, value.clone()))
        };
        Ok(Self { ambient, given: options.iter().map(parse).collect::<Result<_>>()? })
    }

    /// Each of `ways` is a group of keys that settle the same thing. If the user has chosen one way,
    /// the machine's settings for the others are dropped. Says whether the user has.
    fn choose(&mut self, ways: &[&[Key]]) -> bool {
        let is_chosen = |way: &&[Key]| {
            self.given.iter().any(|(key, value)| way.contains(key) && value != "false")
        };
        let (chosen, others): (Vec<&[Key]>, Vec<_>) = ways.iter().copied().partition(is_chosen);
        if !chosen.is_empty() {
            self.ambient.retain(|(key, _)| !others.iter().any(|way| way.contains(key)));
        }
        !chosen.is_empty()
    }

    /// Drops the machine's `belongings` if they are those of another `owner` than the user named.
    fn disown(&mut self, owner: &Key, belongings: &[Key]) {
        if value(&self.given, owner).zip(value(&self.ambient, owner)).is_some_and(|(a, b)| a != b) {
            self.ambient.retain(|(key, _)| key != owner && !belongings.contains(key));
        }
    }
}

/// Of several values for one key, the last counts.
fn value<'s, Key: PartialEq>(settings: &'s Settings<Key>, key: &Key) -> Option<&'s str> {
    settings.iter().rfind(|(own, _)| own == key).map(|(_, value)| value.as_str())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables whose names begin with `prefix`, and that `object_store` knows.
fn environment<Key: FromStr>(prefix: &str) -> Settings<Key> {
    let setting = |(name, _): (std::ffi::OsString, _)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?;
        name.to_ascii_lowercase().parse().ok().zip(variable(name))
    };
    env::vars_os().filter_map(setting).collect()
}

pub(super) fn web(options: &Options) -> Result<Layers<ClientConfigKey>> {
    Layers::new(options, Vec::new())
}

pub(super) fn amazon(options: &Options) -> Result<Layers<S3>> {
    const KEYS: &[S3] = &[S3::AccessKeyId, S3::SecretAccessKey, S3::Token];
    let mut layers = Layers::new(options, environment("AWS_"))?;
    layers.disown(&S3::AccessKeyId, KEYS);
    let has_keys = [S3::AccessKeyId, S3::SecretAccessKey].map(|key| value(&layers.given, &key));
    if has_keys.iter().all(Option::is_some) && value(&layers.ambient, &S3::AccessKeyId).is_none() {
        layers.ambient.retain(|(key, _)| *key != S3::Token);
    }

    let chosen = variable("AWS_PROFILE");
    let name = chosen.as_deref().unwrap_or("default");
    let mut profile = section("AWS_CONFIG_FILE", "config", name);
    profile.extend(section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name));
    profile.extend(variable("S3_ENDPOINT_URL").map(|url| ("endpoint_url".to_owned(), url)));
    let mut wanted = vec![("region", S3::DefaultRegion), ("endpoint_url", S3::Endpoint)];
    let (given_id, profile_id) =
        (value(&layers.given, &S3::AccessKeyId), profile.get("aws_access_key_id"));
    if value(&layers.ambient, &S3::AccessKeyId).is_none()
        && given_id.is_none_or(|id| profile_id.is_some_and(|own| own == id))
    {
        wanted.push(("aws_access_key_id", S3::AccessKeyId));
        wanted.push(("aws_secret_access_key", S3::SecretAccessKey));
        wanted.push(("aws_session_token", S3::Token));
    }
    for (name, key) in wanted {
        if let Some(own) = profile.get(name).filter(|_| value(&layers.ambient, &key).is_none()) {
            layers.ambient.push((key, own.clone()));
        }
    }

    layers.choose(&[&[S3::Endpoint], &[S3::S3Endpoint]]);
    if value(&layers.given, &S3::DefaultRegion).is_some() {
        layers.ambient.retain(|(key, _)| ![S3::Region, S3::DefaultRegion].contains(key));
    }
    let is_signed_in = layers.choose(&[
        KEYS,
        &[S3::WebIdentityTokenFile, S3::RoleArn, S3::RoleSessionName],
        &[S3::ContainerCredentialsRelativeUri],
        &[S3::ContainerCredentialsFullUri, S3::ContainerAuthorizationTokenFile],
        &[S3::SkipSignature],
    ]);
    // Going on to the machine's own role would read as someone whom the user did not name.
    if chosen.is_some() && !is_signed_in && value(&layers.ambient, &S3::AccessKeyId).is_none() {
        return Err(Error::spec(format!("the AWS profile {name:?} holds no keys")).remedy(
            "Put the output of `aws configure export-credentials --format env` in the environment.",
        ));
    }
    Ok(layers)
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

pub(super) fn google(options: &Options) -> Result<Layers<Google>> {
    let account = variable("SERVICE_ACCOUNT").map(|path| (Google::ServiceAccount, path));
    let mut layers =
        Layers::new(options, account.into_iter().chain(environment("GOOGLE_")).collect())?;
    layers.choose(&[
        &[Google::ServiceAccount],
        &[Google::ServiceAccountKey],
        &[Google::ApplicationCredentials],
        &[Google::BearerToken],
        &[Google::SkipSignature],
    ]);
    Ok(layers)
}

/// It also takes the `az` tool's variables, and its connection string.
pub(super) fn azure(options: &Options) -> Result<Layers<Azure>> {
    let mut ambient = environment("AZURE_");
    ambient.extend(variable("IDENTITY_ENDPOINT").map(|url| (Azure::MsiEndpoint, url)));
    let string = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let parts: HashMap<_, _> = string.split(';').filter_map(|part| part.split_once('=')).collect();
    for (name, part, key) in [
        ("AZURE_STORAGE_ACCOUNT", "AccountName", Azure::AccountName),
        ("AZURE_STORAGE_KEY", "AccountKey", Azure::AccessKey),
        ("AZURE_STORAGE_SAS_TOKEN", "SharedAccessSignature", Azure::SasKey),
        ("AZURE_STORAGE_ENDPOINT", "BlobEndpoint", Azure::Endpoint),
    ] {
        let value = variable(name).or_else(|| Some(parts.get(part)?.to_string()));
        ambient.extend(value.map(|value| (key, value)));
    }
    let mut layers = Layers::new(options, ambient)?;
    layers.disown(&Azure::AccountName, &[Azure::AccessKey, Azure::SasKey, Azure::Endpoint]);
    layers.disown(&Azure::ClientId, &[Azure::ClientSecret]);
    layers.choose(&[
        &[Azure::AccessKey],
        &[Azure::SasKey],
        &[Azure::Token],
        &[Azure::ClientId, Azure::ClientSecret, Azure::AuthorityId, Azure::FederatedTokenFile],
        &[Azure::UseAzureCli],
        &[Azure::SkipSignature],
    ]);
    Ok(layers)
}
