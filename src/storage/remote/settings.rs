//! A store's settings: `storage_options` first, then the environment, then the cloud tools' files.
//!
//! Laying one over the other key by key is not enough. `object_store` ranks some keys above others
//! whichever was set last, and a token or a secret is good only with the identity that it came with.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::SystemTime;
use std::{env, fs};

use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey as S3;
use object_store::azure::AzureConfigKey as Azure;
use object_store::gcp::GoogleConfigKey as Google;

use super::aws_profile::Profile;
use super::bucket::Cloud;
use super::http_client::ClientSettings;
use crate::types::{Error, Result};

type Options = BTreeMap<String, String>;
type Values<Key> = Vec<(Key, String)>;

/// All that is known of a bucket and of who reads it.
#[derive(Clone)]
pub(super) struct Settings {
    /// Under `object_store`'s names. Of several values for one name, the last counts.
    pub values: Values<String>,
    /// Why requests go unsigned, if the user did not ask for that.
    pub lacking: Option<Error>,
    /// When the keys are about to expire.
    pub renew_at: Option<SystemTime>,
    ca_bundle: Option<PathBuf>,
}

/// With `is_renewal`, keys that a program has given are asked for again.
pub(super) fn find(cloud: Cloud, options: &Options, is_renewal: bool) -> Result<Settings> {
    match cloud {
        Cloud::Amazon => amazon(options, is_renewal),
        Cloud::Google => google(options),
        Cloud::Azure => azure(options),
    }
}

impl Settings {
    pub fn client(&self) -> ClientSettings {
        let values = self.values.iter().map(|(name, value)| (name, value));
        ClientSettings::new(values, self.ca_bundle.clone())
    }

    /// These credentials, for the endpoint and the region of `earlier`.
    pub fn at_place_of(mut self, earlier: &Self) -> Self {
        let is_place = |(name, _): &(String, String)| {
            let words = ["endpoint", "region", "base_url", "account_name"];
            words.iter().any(|word| name.contains(word))
        };
        self.values.retain(|each| !is_place(each));
        self.values.extend(earlier.values.iter().filter(|each| is_place(each)).cloned());
        self.sorted()
    }

    pub fn has_keys(&self) -> bool {
        self.get(S3::AccessKeyId).is_some()
    }

    pub fn region(&self) -> &str {
        let default = self.values.iter().find(|(name, _)| name == S3::DefaultRegion.as_ref());
        self.get(S3::Region).or(default.map(|(_, region)| region.as_str())).unwrap_or("us-east-1")
    }

    pub fn in_region(mut self, region: &str) -> Self {
        self.values.push((S3::Region.as_ref().to_owned(), region.to_owned()));
        self.sorted()
    }

    /// For a public bucket. `lacking` is the error if it turns out not to be one.
    pub fn unsigned(mut self, cloud: Cloud, lacking: Error) -> Self {
        self.values.push(("skip_signature".to_owned(), "true".to_owned()));
        if cloud == Cloud::Google {
            self.values.push((Google::BearerToken.as_ref().to_owned(), String::new()));
        }
        Self { lacking: Some(lacking), ..self }
    }

    fn get(&self, key: S3) -> Option<&str> {
        value(&self.values, &key.as_ref().to_owned())
    }

    /// In one order, so that two can be compared. Values for one name keep theirs.
    fn sorted(mut self) -> Self {
        self.values.sort_by(|a, b| a.0.cmp(&b.0));
        self
    }
}

/// The settings of `storage_options`, and those of the machine that do not conflict with them.
struct Layers<Key> {
    ambient: Values<Key>,
    given: Values<Key>,
}

impl<Key: FromStr + PartialEq + AsRef<str>> Layers<Key> {
    fn get(&self, key: &Key) -> Option<&str> {
        value(&self.given, key).or(value(&self.ambient, key))
    }

    fn finish(self) -> Settings {
        let named = |(key, value): (Key, String)| (key.as_ref().to_owned(), value);
        // A download may take any time. One that stalls is noticed elsewhere.
        let ambient = self.ambient.into_iter().map(named).filter(|(name, _)| name != "timeout");
        let values = (ambient.chain([("allow_http".to_owned(), "true".to_owned())]))
            .chain(self.given.into_iter().map(named));
        Settings { values: values.collect(), lacking: None, renew_at: None, ca_bundle: None }
            .sorted()
    }

    fn new(options: &Options, ambient: Values<Key>) -> Result<Self> {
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
fn value<'s, Key: PartialEq>(settings: &'s Values<Key>, key: &Key) -> Option<&'s str> {
    settings.iter().rfind(|(own, _)| own == key).map(|(_, value)| value.as_str())
}

/// A setting that is true or false, in the spellings that `object_store` takes.
pub(super) fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" | "y" => Some(true),
        "0" | "false" | "off" | "no" | "n" => Some(false),
        _ => None,
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables whose names begin with `prefix`, and that `object_store` knows.
fn environment<Key: FromStr>(prefix: &str) -> Values<Key> {
    let setting = |(name, _): (std::ffi::OsString, _)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?;
        name.to_ascii_lowercase().parse().ok().zip(variable(name))
    };
    env::vars_os().filter_map(setting).collect()
}

/// Refuses the options that a web server has no use for.
pub(super) fn check_web(options: &Options) -> Result<()> {
    Layers::<ClientConfigKey>::new(options, Vec::new()).map(drop)
}

fn amazon(options: &Options, is_renewal: bool) -> Result<Settings> {
    const KEYS: &[S3] = &[S3::AccessKeyId, S3::SecretAccessKey, S3::Token];
    const ROLES: [S3; 3] = [
        S3::WebIdentityTokenFile,
        S3::ContainerCredentialsRelativeUri,
        S3::ContainerCredentialsFullUri,
    ];
    let mut layers = Layers::new(options, environment("AWS_"))?;
    layers.disown(&S3::AccessKeyId, KEYS);
    let given_keys = [S3::AccessKeyId, S3::SecretAccessKey].map(|key| value(&layers.given, &key));
    if given_keys.iter().all(Option::is_some) && value(&layers.ambient, &S3::AccessKeyId).is_none()
    {
        layers.ambient.retain(|(key, _)| *key != S3::Token);
    }

    let profile = Profile::read();
    let endpoint = variable("S3_ENDPOINT_URL");
    let mut wanted = vec![
        (S3::DefaultRegion, profile.get("region")),
        (S3::Endpoint, endpoint.as_deref().or(profile.get("endpoint_url"))),
    ];
    let given_id = value(&layers.given, &S3::AccessKeyId);
    if value(&layers.ambient, &S3::AccessKeyId).is_none()
        && given_id.is_none_or(|id| profile.get("aws_access_key_id") == Some(id))
    {
        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        wanted.extend(KEYS.iter().copied().zip(names.map(|name| profile.get(name))));
    }
    for (key, own) in wanted {
        if let Some(own) = own.filter(|_| value(&layers.ambient, &key).is_none()) {
            layers.ambient.push((key, own.to_owned()));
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
    let is_settled = is_signed_in
        || layers.get(&S3::AccessKeyId).is_some()
        || layers.get(&S3::SkipSignature).and_then(flag) == Some(true)
        || (!profile.is_chosen && ROLES.iter().any(|key| layers.get(key).is_some()));
    let (mut renew_at, mut lacking) = (None, None);
    if !is_settled {
        match profile.credentials(is_renewal)? {
            Some(found) => {
                layers.ambient.retain(|(key, _)| !KEYS.contains(key));
                layers.ambient.extend(found.values);
                renew_at = found.renew_at;
            }
            None => lacking = profile.refusal(),
        }
    }
    let ca_bundle = variable("AWS_CA_BUNDLE").or(profile.get("ca_bundle").map(Into::into));
    let settings = Settings { renew_at, ca_bundle: ca_bundle.map(Into::into), ..layers.finish() };
    Ok(match lacking {
        Some(lacking) => settings.unsigned(Cloud::Amazon, lacking),
        None => settings,
    })
}

fn google(options: &Options) -> Result<Settings> {
    const OTHER_WAYS: [Google; 3] =
        [Google::ServiceAccount, Google::ServiceAccountKey, Google::BearerToken];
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
    if OTHER_WAYS.iter().any(|key| layers.get(key).is_some()) {
        return Ok(layers.finish());
    }
    if layers.get(&Google::SkipSignature).and_then(flag) == Some(true) {
        // With any token, the builder does not read the machine's credentials.
        layers.given.push((Google::BearerToken, String::new()));
        return Ok(layers.finish());
    }
    let usual =
        || Some(env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
    let file = layers.get(&Google::ApplicationCredentials).map(PathBuf::from).or_else(usual);
    let refusal = |file: PathBuf| {
        let content: serde_json::Value = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
        let (file, kind) = (file.display(), content["type"].as_str()?);
        (!["service_account", "authorized_user"].contains(&kind)).then(|| {
            Error::spec(format!("{file} holds credentials of the type {kind:?}, which is not taken"))
                .remedy(
                    "Set GOOGLE_APPLICATION_CREDENTIALS to a service account's key, run `gcloud auth \
                     application-default login`, or set GOOGLE_BEARER_TOKEN to the output of `gcloud \
                     auth print-access-token`.",
                )
        })
    };
    Ok(match file.and_then(refusal) {
        Some(lacking) => layers.finish().unsigned(Cloud::Google, lacking),
        None => layers.finish(),
    })
}

/// It also takes the `az` tool's variables, and its connection string.
fn azure(options: &Options) -> Result<Settings> {
    let mut options = options.clone();
    let given_string = options.remove("connection_string").unwrap_or_default();
    let mut ambient =
        connection_string(&variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default());
    ambient.extend(variable("IDENTITY_ENDPOINT").map(|url| (Azure::MsiEndpoint, url)));
    let ambient = environment("AZURE_").into_iter().chain(ambient);
    let of_az = [
        ("AZURE_STORAGE_ACCOUNT", Azure::AccountName),
        ("AZURE_STORAGE_KEY", Azure::AccessKey),
        ("AZURE_STORAGE_SAS_TOKEN", Azure::SasKey),
        ("AZURE_STORAGE_ENDPOINT", Azure::Endpoint),
    ];
    let of_az = of_az.into_iter().filter_map(|(name, key)| Some((key, variable(name)?)));
    let mut layers = Layers::new(&options, ambient.chain(of_az).collect())?;
    layers.given.splice(..0, connection_string(&given_string));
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
    if let Some(endpoint) = layers.get(&Azure::Endpoint).map(|url| url.trim_end_matches('/')) {
        // The portal's SAS strings name no account. Only a key's signature needs its true name.
        let host = endpoint.rsplit("://").next().unwrap_or_default();
        let account = host.split(['.', ':', '/']).next().unwrap_or_default().to_owned();
        layers.given.push((Azure::Endpoint, endpoint.to_owned()));
        layers.ambient.insert(0, (Azure::AccountName, account));
    }
    Ok(layers.finish())
}

fn connection_string(text: &str) -> Values<Azure> {
    let parts = text.split(';').filter_map(|part| part.split_once('='));
    let parts: HashMap<_, _> =
        parts.map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim())).collect();
    let part = |name: &str| parts.get(name).map(|&value| value.to_owned());
    let endpoint = || {
        let scheme = part("defaultendpointsprotocol").unwrap_or_else(|| "https".to_owned());
        let suffix = part("endpointsuffix").filter(|suffix| suffix != "core.windows.net")?;
        Some(format!("{scheme}://{}.blob.{suffix}", part("accountname")?))
    };
    let all = [
        (Azure::AccountName, part("accountname")),
        (Azure::AccessKey, part("accountkey")),
        (Azure::SasKey, part("sharedaccesssignature")),
        (Azure::Endpoint, part("blobendpoint").or_else(endpoint)),
        (Azure::UseEmulator, part("usedevelopmentstorage")),
    ];
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
