//! A profile in `~/.aws`, and the credentials that it leads to without holding keys itself.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use chrono::DateTime;
use object_store::aws::AmazonS3ConfigKey as S3;
use serde::Deserialize;

use super::settings::variable;
use crate::sys::PerProcess;
use crate::types::{Error, ErrorKind, Interrupt, Result, lock};

/// Keys are renewed this long before they expire, or halfway there if that is later.
const MARGIN: Duration = Duration::from_secs(5 * 60);
const PROCESS_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(5);
/// The settings of the ways to sign in that only Amazon's own tools have.
const OTHER_WAYS: [&str; 4] = ["sso_session", "sso_start_url", "role_arn", "login_session"];

/// What each `credential_process` last gave, so that it does not run for every dataset.
static GIVEN: LazyLock<PerProcess<Mutex<HashMap<String, Credentials>>>> =
    LazyLock::new(PerProcess::default);

pub(super) struct Profile {
    name: String,
    /// Whether `AWS_PROFILE` names it.
    pub is_chosen: bool,
    settings: HashMap<String, String>,
}

#[derive(Clone)]
pub(super) struct Credentials {
    pub values: Vec<(S3, String)>,
    pub renew_at: Option<SystemTime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProcessOutput {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl Profile {
    pub fn read() -> Self {
        let chosen = variable("AWS_PROFILE");
        let (is_chosen, name) = (chosen.is_some(), chosen.unwrap_or_else(|| "default".to_owned()));
        let mut settings = section("AWS_CONFIG_FILE", "config", &name);
        settings.extend(section("AWS_SHARED_CREDENTIALS_FILE", "credentials", &name));
        Self { name, is_chosen, settings }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The credentials of a web identity or a `credential_process`.
    pub fn credentials(&self, is_renewal: bool) -> Result<Option<Credentials>> {
        if let Some((file, role)) = self.get("web_identity_token_file").zip(self.get("role_arn")) {
            let mut values = vec![(S3::WebIdentityTokenFile, file), (S3::RoleArn, role)];
            values.extend(self.get("role_session_name").map(|name| (S3::RoleSessionName, name)));
            let values = values.into_iter().map(|(key, value)| (key, value.to_owned())).collect();
            return Ok(Some(Credentials { values, renew_at: None }));
        }
        let Some(command) = self.get("credential_process") else { return Ok(None) };
        let mut given = lock(GIVEN.get());
        let is_fresh = |last: &&Credentials| last.renew_at.is_none_or(|at| at > SystemTime::now());
        if let Some(last) = given.get(command).filter(|last| !is_renewal && is_fresh(last)) {
            return Ok(Some(last.clone()));
        }
        let found = run(command).map_err(|error| {
            error.at(format_args!("the credential_process of the AWS profile {:?}", self.name))
        })?;
        given.insert(command.to_owned(), found.clone());
        Ok(Some(found))
    }

    /// The error for a profile that gives no credentials. Going on to the machine's own role would
    /// read as someone whom the user did not name.
    pub fn refusal(&self) -> Option<Error> {
        let name = &self.name;
        (self.is_chosen || OTHER_WAYS.iter().any(|way| self.get(way).is_some())).then(|| {
            Error::spec(format!("the AWS profile {name:?} holds no keys")).remedy(format!(
                "For single sign-on or an assumed role, set AWS_PROFILE to another profile that has \
                 the line `credential_process = aws configure export-credentials --profile {name} \
                 --format process`."
            ))
        })
    }
}

/// Runs a `credential_process`. No error repeats its output or its arguments, which may be secret.
fn run(command: &str) -> Result<Credentials> {
    let failed = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Io, why).remedy("Run it by hand, and sign in again if it asks.")
    };
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped());
    let (mut child, begun) = (shell.spawn().map_err(|why| failed(&why))?, Instant::now());
    let mut wait = || loop {
        match child.try_wait().map_err(|why| failed(&why))? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(failed(&format_args!("it ended with {status}"))),
            None if begun.elapsed() > PROCESS_TIMEOUT => return Err(failed(&"it does not end")),
            None => Interrupt::sleep(POLL)?,
        }
    };
    wait().inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))?;
    // An agent that it has started may hold the pipe open, so only one value is read.
    let output = child.stdout.take().expect("it is piped").take(1 << 16);
    let keys = ProcessOutput::deserialize(&mut serde_json::Deserializer::from_reader(output))
        .map_err(|_| failed(&"it printed no JSON with AccessKeyId and SecretAccessKey"))?;
    let expiry = keys.expiration.as_deref().map(DateTime::parse_from_rfc3339).transpose();
    let expiry = expiry.map_err(|_| failed(&"its Expiration is no date"))?.map(SystemTime::from);
    let renew_at = expiry.map(|expiry| {
        expiry - MARGIN.min(expiry.duration_since(SystemTime::now()).unwrap_or_default() / 2)
    });
    let mut values =
        vec![(S3::AccessKeyId, keys.access_key_id), (S3::SecretAccessKey, keys.secret_access_key)];
    values.extend(keys.session_token.filter(|token| !token.is_empty()).map(|t| (S3::Token, t)));
    Ok(Credentials { values, renew_at })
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
