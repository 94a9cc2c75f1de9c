//! Datasets on the Hugging Face Hub, asked for as `huggingface_hub` does.
//!
//! A repository is pinned to one commit when it is first named. Its files are then known by names
//! without a revision, so a later commit fetches only the files that it has changed.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Remotes;
use super::call::Call;
use super::response::{Failure, MOST_PAGE_BYTES, version_of};
use super::settings::{self, flag, variable};
use super::store::{Ask, Kind, invalid_url, plain_request};
use crate::storage::location::{Listener, Location, Stat};
use crate::types::{Error, ErrorKind, Result, lock};

const PREFIX: &str = "hf://datasets/";
const ENDPOINT: &str = "https://huggingface.co";
/// What Python's `quote` escapes, with `safe=""` and by default.
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
const IN_PATH: &AsciiSet = &IN_SEGMENT.remove(b'/');

pub(super) struct Hub {
    endpoint: Url,
    /// The token's header, and how often it has changed.
    token: Mutex<(Option<HeaderValue>, u64)>,
}

/// The parts of `hf://datasets/OWNER/NAME[@REVISION]/PATH`.
struct Address<'a> {
    repository: &'a str,
    revision: Option<String>,
    path: &'a str,
}

/// The commits that revisions stood for, in a list that only grows. It has no lock, since a child
/// of `fork` must keep it. The first of a repository's is meant where a name has no revision.
#[derive(Default)]
pub(super) struct Commits(OnceLock<Box<Pin>>);

struct Pin {
    repository: String,
    revision: String,
    commit: String,
    later: Commits,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

impl<'a> Address<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let rest = url.strip_prefix(PREFIX)?;
        let (owner, after) = rest.split_once('/')?;
        let name = after.split(['/', '@']).next()?;
        let (repository, rest) = rest.split_at(owner.len() + 1 + name.len());
        let is_valid = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let (revision, path) = match rest.strip_prefix('@') {
            None => (None, rest),
            Some(rest) => {
                // These two may be written with their slashes.
                let is_ref = rest.starts_with("refs/convert/") || rest.starts_with("refs/pr/");
                let end = rest.match_indices('/').nth(if is_ref { 2 } else { 0 });
                let (revision, path) = rest.split_at(end.map_or(rest.len(), |(at, _)| at));
                let revision = percent_decode_str(revision).decode_utf8().ok()?;
                (Some(Some(revision.into_owned()).filter(|name| !name.is_empty())?), path)
            }
        };
        let path = path.strip_prefix('/').unwrap_or(path);
        (is_valid(owner) && is_valid(name) && path.split('/').all(|part| part != ".."))
            .then_some(Self { repository, revision, path })
    }

    fn of(place: &'a Location) -> Result<Self> {
        str::from_utf8(place.as_bytes()).ok().and_then(Self::parse).ok_or_else(|| {
            Error::spec(format!("{place} names no dataset on the Hub")).remedy(
                "Write hf://datasets/OWNER/NAME/PATH, with @REVISION after NAME if you wish.",
            )
        })
    }

    fn at(&self, commit: Option<&str>) -> String {
        let revision = commit.map_or(String::new(), |commit| format!("@{commit}"));
        let slash = if self.path.is_empty() { "" } else { "/" };
        format!("{PREFIX}{}{revision}{slash}{}", self.repository, self.path)
    }
}

impl Commits {
    fn find(&self, repository: &str, revision: Option<&str>) -> Option<&str> {
        let mut all = std::iter::successors(self.0.get(), |pin| pin.later.0.get());
        let suits = |pin: &Pin| revision.is_none_or(|revision| pin.revision == revision);
        all.find(|pin| pin.repository == repository && suits(pin)).map(|pin| pin.commit.as_str())
    }

    fn push(&self, repository: &str, revision: &str, commit: String) {
        let (repository, revision) = (repository.to_owned(), revision.to_owned());
        let mut new = Box::new(Pin { repository, revision, commit, later: Self::default() });
        let mut list = self;
        while let Err(back) = list.0.set(new) {
            (new, list) = (back, &list.0.get().expect("it was set").later);
        }
    }
}

impl Hub {
    pub fn new() -> Result<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT.to_owned());
        let endpoint = Url::parse(&format!("{}/", endpoint.trim_end_matches('/'))).ok();
        let endpoint =
            endpoint.filter(|url| url.scheme().starts_with("http")).ok_or_else(|| {
                Error::spec("HF_ENDPOINT is no web address")
                    .remedy(format!("Write it as {ENDPOINT}."))
            })?;
        Ok(Self { endpoint, token: Mutex::new((token(), 0)) })
    }

    /// `version` is set to that of the token.
    pub fn request(&self, url: Url, ask: &Ask<'_>, version: &mut u64) -> Request {
        let is_own = url.origin() == self.endpoint.origin();
        let (mut request, (token, changes)) = (plain_request(url, ask), lock(&self.token).clone());
        request.headers_mut().extend(token.filter(|_| is_own).map(|token| (AUTHORIZATION, token)));
        *version = changes;
        request
    }

    /// Reads the token again, and says whether it is another than `version`.
    pub fn renew(&self, version: u64) -> bool {
        let (fresh, mut known) = (token(), lock(&self.token));
        if fresh != known.0 {
            *known = (fresh, known.1 + 1);
        }
        known.1 != version
    }

    pub fn remedy(&self, status: StatusCode) -> &'static str {
        match (lock(&self.token).0.is_some(), status) {
            (false, _) => {
                "Check its name. If it is private or gated, set HF_TOKEN or run `hf auth login`."
            }
            (true, StatusCode::FORBIDDEN) => {
                "If it is gated, accept its terms on its page. Check that the token may read it."
            }
            (true, _) => "Check its name, and that HF_TOKEN or the saved token is still valid.",
        }
    }

    pub fn file_url(&self, remotes: &Remotes, file: &Location) -> Result<Url> {
        let address = Address::of(file)?;
        let (repository, commit) = (address.repository, remotes.commit(file, &address)?);
        let path = utf8_percent_encode(address.path, IN_PATH);
        self.url(&format!("datasets/{repository}/resolve/{commit}/{path}"), file)
    }

    fn url(&self, path: &str, place: &Location) -> Result<Url> {
        self.endpoint.join(path).map_err(|why| invalid_url(place, why))
    }

    pub fn list(&self, remotes: &Remotes, folder: &Location, to: &mut Listener<'_>) -> Result<()> {
        let address = Address::of(folder)?;
        let (repository, commit) = (address.repository, remotes.commit(folder, &address)?);
        let path = address.path.trim_end_matches('/');
        let (slash, inner) = (if path.is_empty() { "" } else { "/" }, quoted(path));
        let query = "recursive=true&expand=false";
        let first = format!("api/datasets/{repository}/tree/{commit}{slash}{inner}?{query}");
        let (mut next, prefix) = (Some(self.url(&first, folder)?), format!("{path}{slash}"));
        let (mut call, mut is_first) = (Call::new(remotes, folder)?, true);
        while let Some(url) = next {
            let Some((entries, later)) = call.retrying(|call| json::<Vec<Entry>>(call, &url))?
            else {
                // As in a bucket, a folder that does not exist is empty.
                return if is_first { Ok(()) } else { Err(folder.absent()) };
            };
            for Entry { kind, path, size, oid, lfs } in entries {
                let stat = Stat::new(size, version_of(&lfs.map_or(oid, |large| large.oid)));
                if let Some(name) = path.strip_prefix(&prefix).filter(|_| kind == "file")
                    && to(name.as_bytes(), stat)?.is_break()
                {
                    return Ok(());
                }
            }
            (next, is_first) = (later, false);
        }
        Ok(())
    }
}

fn quoted(segment: &str) -> impl std::fmt::Display {
    utf8_percent_encode(segment, IN_SEGMENT)
}

/// One page of the interface's answer, and the address of the next.
fn json<T: DeserializeOwned>(call: &mut Call<'_>, url: &Url) -> Result<(T, Option<Url>), Failure> {
    let mut response = call.send(&Ask::Api(url))?;
    let page = serde_json::from_slice(&response.body(MOST_PAGE_BYTES)?)
        .map_err(|_| Failure::transient("its answer is not that of a Hub"))?;
    let mut links = response.header("link").unwrap_or_default().split('<');
    let next = links.find_map(|link| link.split_once('>').filter(|(_, rel)| rel.contains("next")));
    let next = next.map(|(next, _)| response.url().join(next)).transpose();
    Ok((page, next.map_err(|_| Failure::transient("its link to the next page is no URL"))?))
}

/// `HF_TOKEN`, or else the token that `hf auth login` has saved.
fn token() -> Option<HeaderValue> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").and_then(|text| flag(&text)) == Some(true) {
        return None;
    }
    let path = |name| {
        let path = PathBuf::from(variable(name)?);
        Some(
            path.strip_prefix("~")
                .ok()
                .and_then(|rest| Some(env::home_dir()?.join(rest)))
                .unwrap_or(path),
        )
    };
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")));
    let file = || path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
    let clean = |text: String| {
        Some(text.replace(['\r', '\n'], "").trim().to_owned()).filter(|token| !token.is_empty())
    };
    let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).and_then(clean);
    let token = given.or_else(|| clean(fs::read_to_string(file()?).ok()?))?;
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

impl Remotes {
    /// Pins the revision of a URL that the user gave, and gives the name that it is known by.
    pub(super) fn pin(&self, url: &Location) -> Result<Location> {
        if self.options.keys().any(|name| name.eq_ignore_ascii_case("token")) {
            return Err(Error::spec("the Hub's token cannot be among the storage_options")
                .remedy("They are saved with a spec. Set HF_TOKEN, or run `hf auth login`."));
        }
        settings::check_web(&self.options)?;
        let mut address = Address::of(url)?;
        address.revision.get_or_insert_with(|| "main".to_owned());
        let commit = Some(self.commit(url, &address)?);
        let is_first = self.commits.find(address.repository, None) == commit;
        Ok(url.other(address.at(commit.filter(|_| !is_first)).as_bytes()))
    }

    /// A path that was opened, with the commits that it stood for written out.
    pub fn pinned(&self, path: &str) -> String {
        let pinned = |part: &str| {
            let address = Address::parse(part)?;
            let revision = address.revision.as_deref().unwrap_or("main");
            Some(address.at(Some(self.commits.find(address.repository, Some(revision))?)))
        };
        let parts = path.split("::").map(|part| pinned(part).unwrap_or_else(|| part.to_owned()));
        parts.collect::<Vec<_>>().join("::")
    }

    fn commit(&self, place: &Location, address: &Address<'_>) -> Result<&str> {
        let (repository, revision) = (address.repository, address.revision.as_deref());
        if let Some(commit) = self.commits.find(repository, revision) {
            return Ok(commit);
        }
        let name = revision.unwrap_or("main");
        let is_commit =
            |name: &str| name.len() == 40 && name.bytes().all(|b| b.is_ascii_hexdigit());
        let mut call = Call::new(self, place)?;
        let Kind::Hub(hub) = &call.store.kind else { unreachable!("the address is the Hub's") };
        let path = format!("api/datasets/{repository}/revision/{}?expand=sha", quoted(name));
        let url = hub.url(&path, place)?;
        let found = call.retrying(|call| json::<Revision>(call, &url))?.map(|(found, _)| found.sha);
        let commit = found.filter(|commit| is_commit(commit)).ok_or_else(|| {
            let cause = format!("the Hub has no dataset {repository} with a revision {name:?}");
            Error::new(ErrorKind::Io, cause)
                .remedy("Check both names. If it is private, set HF_TOKEN or run `hf auth login`.")
        })?;
        self.commits.push(repository, name, commit);
        Ok(self.commits.find(repository, revision).expect("it has been added"))
    }
}
