//! A remote file's size and version, from whatever its server is willing to tell.

use std::sync::atomic::Ordering::Relaxed;

use reqwest::StatusCode;
use xxhash_rust::xxh3::Xxh3;

use super::Remotes;
use super::call::Call;
use super::response::{Failure, Response, version_of};
use super::store::{Ask, Kind, split_url};
use crate::storage::location::{Location, Stat};
use crate::types::Result;

impl Remotes {
    pub fn stat(&self, file: &Location) -> Result<Option<Stat>> {
        let (mut call, key) = (Call::new(self, file)?, split_url(file)?.2);
        let is_repository = matches!(call.store.kind, Kind::Hub(_)) && key.split('/').count() < 3;
        if file.file_name().is_empty() || key.is_empty() || is_repository {
            return Ok(None);
        }
        call.retrying(look_up)
    }
}

fn look_up(call: &mut Call<'_>) -> Result<Stat, Failure> {
    let is_web = matches!(call.store.kind, Kind::Web);
    let mut is_head_rejected = false;
    if !call.store.lacks_head.load(Relaxed) {
        match call.send(&Ask::Head) {
            // A page that is made on demand may claim to be empty.
            Ok(head) => {
                if let Some(stat) = stat_of(&head)?.filter(|stat| stat.size > 0 || !is_web) {
                    return Ok(stat);
                }
            }
            // A presigned URL is good only for GET. And only a body says why a request is refused.
            Err(Failure::Rejected(..)) => is_head_rejected = true,
            Err(failure) => return Err(failure),
        }
    }
    let mut response = match call.send(&Ask::Get(Some(0..1))) {
        Err(Failure::Rejected(StatusCode::RANGE_NOT_SATISFIABLE, _)) => {
            call.send(&Ask::Get(None))?
        }
        Ok(part) if part.status() == StatusCode::PARTIAL_CONTENT && part.size().is_none() => {
            call.send(&Ask::Get(None))?
        }
        other => other?,
    };
    call.store.lacks_head.fetch_or(is_head_rejected && is_web, Relaxed);
    if let Some(stat) = stat_of(&response)? {
        if response.status() == StatusCode::PARTIAL_CONTENT {
            response.text();
        }
        return Ok(stat);
    }
    // Only its end tells the size of a file that comes without a length.
    let (mut size, mut content) = (0, Xxh3::new());
    while let Some(chunk) = response.chunk()? {
        size += chunk.len() as u64;
        content.update(&chunk);
    }
    Ok(Stat::new(size, response.version().unwrap_or_else(|| content.digest())))
}

/// What the headers say, if they give a size.
fn stat_of(response: &Response) -> Result<Option<Stat>, Failure> {
    // Azure's hierarchical accounts have an object for each folder.
    if response.header("x-ms-resource-type").is_some_and(|kind| kind != "file") {
        return Err(Failure::Absent);
    }
    let (size, version) = match response.status().is_redirection() {
        true => {
            (response.number("x-linked-size"), response.header("x-linked-etag").map(version_of))
        }
        false => (response.size(), response.version()),
    };
    Ok(size.map(|size| Stat::new(size, version.unwrap_or(0))))
}
