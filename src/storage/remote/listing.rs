//! The keys below a prefix of a bucket. Large subfolders are listed side by side.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use chrono::DateTime;
use serde::Deserialize;

use super::Remotes;
use super::bucket::Cloud;
use super::call::Call;
use super::response::{Failure, MOST_PAGE_BYTES, version_of};
use super::store::{Ask, Kind, split_url};
use crate::storage::in_parallel;
use crate::storage::location::{Listener, Location, Stat};
use crate::types::{Error, Result};

/// The pages that are asked for together.
const WIDTH: usize = 64;
/// Subfolders are listed one by one only if they have about this many keys, or more. Each takes a
/// request, where a page has a thousand keys.
const KEYS_WORTH_A_REQUEST: usize = 32;

/// A page that is yet to be asked for.
struct Job {
    prefix: String,
    is_shallow: bool,
    token: Option<String>,
    /// The keys that were shown before a folder above was split up.
    shown: Arc<HashSet<String>>,
}

struct Page {
    files: Vec<(String, Stat)>,
    folders: Vec<String>,
    next: Option<String>,
}

impl Remotes {
    /// Shows `listener` each file once. The order depends on the keys alone.
    pub fn list(&self, folder: &Location, listener: &mut Listener<'_>) -> Result<()> {
        let store = self.store(folder)?;
        let cloud = match &store.kind {
            Kind::Bucket(bucket) => bucket.cloud,
            Kind::Hub(hub) => return hub.list(self, folder, listener),
            Kind::Web => {
                let cause = format!("{folder} is no file, and a web server cannot be listed");
                return Err(
                    Error::spec(cause).remedy("Name the files, as in shard-{000..099}.tar.")
                );
            }
        };
        let key = split_url(folder)?.2.trim_matches('/');
        let root = if key.is_empty() { String::new() } else { format!("{key}/") };
        let first =
            Job { prefix: root.clone(), is_shallow: false, token: None, shown: Arc::default() };
        let (mut waiting, mut width) = (VecDeque::from([first]), 1);
        while !waiting.is_empty() {
            let jobs: Vec<_> = waiting.drain(..width.min(waiting.len())).collect();
            let fetch = |job: usize| {
                let page =
                    Call::new(self, folder)?.retrying(|call| page(call, cloud, &jobs[job]))?;
                page.ok_or_else(|| folder.absent())
            };
            let mut is_ended = false;
            in_parallel(jobs.len(), WIDTH, fetch, |job, page: Result<Page>| {
                let (job, page) = (&jobs[job], page?);
                for (key, stat) in page.files.iter().filter(|(key, _)| !job.shown.contains(key)) {
                    if let Some(name) = key.strip_prefix(&root).filter(|_| !is_ended) {
                        is_ended = listener(name.as_bytes(), *stat)?.is_break();
                    }
                }
                job.plan_rest(page, &mut waiting);
                Ok(())
            })?;
            if is_ended {
                break;
            }
            // A listener that wants only the first few should not cost many requests.
            width = WIDTH.min(2 * width);
        }
        Ok(())
    }
}

impl Job {
    /// Adds the pages that follow from this job's.
    fn plan_rest(&self, page: Page, waiting: &mut VecDeque<Self>) {
        let job = |prefix: &str, is_shallow, token, shown: &Arc<_>| Self {
            prefix: prefix.to_owned(),
            is_shallow,
            token,
            shown: Arc::clone(shown),
        };
        let folders = page.folders.iter().filter(|_| self.is_shallow);
        waiting.extend(folders.map(|folder| job(folder, false, None, &self.shown)));
        let Some(token) = page.next else { return };
        let keys = || page.files.iter().map(|(key, _)| key);
        let subfolders = keys().filter_map(|key| key.strip_prefix(&self.prefix)?.split_once('/'));
        let subfolders = subfolders.map(|(folder, _)| folder).collect::<HashSet<_>>().len();
        let is_first = self.token.is_none() && !self.is_shallow;
        waiting.push_front(
            if is_first && (1..=page.files.len() / KEYS_WORTH_A_REQUEST).contains(&subfolders) {
                let earlier = self.shown.iter().filter(|key| key.starts_with(&self.prefix));
                job(&self.prefix, true, None, &Arc::new(earlier.chain(keys()).cloned().collect()))
            } else {
                job(&self.prefix, self.is_shallow, Some(token), &self.shown)
            },
        );
    }
}

fn page(call: &mut Call<'_>, cloud: Cloud, job: &Job) -> Result<Page, Failure> {
    let (prefix, is_shallow, token) = (&job.prefix, job.is_shallow, job.token.as_deref());
    let xml = call.send(&Ask::Page { prefix, is_shallow, token })?.body(MOST_PAGE_BYTES)?;
    let page = match cloud {
        Cloud::Azure => quick_xml::de::from_reader::<_, AzurePage>(&xml[..]).map(Page::from),
        _ => quick_xml::de::from_reader::<_, S3Page>(&xml[..]).map(Page::from),
    };
    let mut page =
        page.map_err(|why| Failure::transient(format!("its listing is garbled: {why}")))?;
    page.next.take_if(|token| token.is_empty());
    if page.next.is_none() && memchr::memmem::find(&xml, b"<IsTruncated>true<").is_some() {
        return Err(Failure::transient("its listing is cut short, with no token to go on from"));
    }
    Ok(page)
}

/// A page of S3's, or of Google's.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Page {
    #[serde(default)]
    contents: Vec<S3Object>,
    #[serde(default)]
    common_prefixes: Vec<Prefix>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Object {
    key: String,
    size: u64,
    last_modified: Option<String>,
    e_tag: Option<String>,
}

#[derive(Deserialize)]
struct Prefix {
    #[serde(rename = "Prefix", alias = "Name")]
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzurePage {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blobs {
    #[serde(default)]
    blob: Vec<Blob>,
    #[serde(default)]
    blob_prefix: Vec<Prefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    #[serde(rename = "Content-Length", default)]
    size: u64,
    etag: Option<String>,
    resource_type: Option<String>,
}

impl From<S3Page> for Page {
    fn from(page: S3Page) -> Self {
        let file = |S3Object { key, size, last_modified, e_tag }| {
            let date =
                || Some(DateTime::parse_from_rfc3339(&last_modified?).ok()?.timestamp() as u64);
            (key, Stat::new(size, e_tag.as_deref().map(version_of).or_else(date).unwrap_or(0)))
        };
        Self {
            files: page.contents.into_iter().map(file).collect(),
            folders: page.common_prefixes.into_iter().map(|prefix| prefix.name).collect(),
            next: page.next_continuation_token,
        }
    }
}

impl From<AzurePage> for Page {
    fn from(page: AzurePage) -> Self {
        let file = |Blob { name, properties: Properties { size, etag, resource_type } }| {
            let stat = Stat::new(size, etag.as_deref().map_or(0, version_of));
            resource_type.is_none_or(|kind| kind != "directory").then_some((name, stat))
        };
        Self {
            files: page.blobs.blob.into_iter().filter_map(file).collect(),
            folders: page.blobs.blob_prefix.into_iter().map(|prefix| prefix.name).collect(),
            next: page.next_marker,
        }
    }
}
