//! An object's bytes as a stream that survives broken connections.

use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::GetOptions;

use super::Remotes;
use super::client::{Failure, Lease, stat_of};
use crate::storage::location::{Location, Stat};
use crate::types::{Error, ErrorKind, Result};

struct Download<'d> {
    /// The answer that is coming in, and the offset of its next byte.
    body: Option<(BoxStream<'static, object_store::Result<Bytes>>, u64)>,
    chunk: Bytes,
    lease: Lease<'d>,
    file: &'d Location,
    stat: Stat,
    /// What is wanted, and not yet in `chunk`.
    left: Range<u64>,
    takes_ranges: bool,
}

impl Remotes {
    pub fn read<'d>(
        &'d self,
        file: &'d Location,
        stat: Stat,
        left: Range<u64>,
    ) -> Result<Box<dyn Read + 'd>> {
        let (lease, chunk) = (self.lease(file)?, Bytes::new());
        Ok(Box::new(Download { body: None, chunk, lease, file, stat, left, takes_ranges: true }))
    }
}

impl Download<'_> {
    /// Takes in one more chunk, or asks for the rest. After a failure there is no body.
    fn step(&mut self) -> Result<(), Failure> {
        let client = self.lease.client();
        let Some((mut body, at)) = self.body.take() else {
            let partly = self.takes_ranges && self.left != (0..self.stat.size);
            let range = partly.then(|| self.left.clone().into());
            let options = GetOptions { range, ..Default::default() };
            match client.run(client.store().get_opts(&self.lease.key, options))? {
                Err(why) if partly && is_whole_anyway(&why) => self.takes_ranges = false,
                Ok(answer) if stat_of(&answer.meta) != self.stat => {
                    let error = Error::new(ErrorKind::Io, "it has changed since it was looked up");
                    let remedy = "Let its writer finish, and open the dataset again.";
                    return Err(error.remedy(remedy).into());
                }
                answer => {
                    let answer = answer?;
                    let start = answer.range.start;
                    self.body = Some((answer.into_stream(), start));
                }
            }
            return Ok(());
        };
        let short =
            || Failure::Transient(format!("it ended after {at} of {} bytes", self.stat.size));
        let chunk = client.run(body.next())?.ok_or_else(short)??;
        let end = at + chunk.len() as u64;
        if end > self.left.start {
            let wanted = self.left.start..end.min(self.left.end);
            self.chunk = chunk.slice((wanted.start - at) as usize..(wanted.end - at) as usize);
            self.left.start = wanted.end;
            self.lease.succeeded();
        }
        self.body = Some((body, end));
        Ok(())
    }
}

/// Whether a server answered a request for a range with the whole file.
fn is_whole_anyway(why: &object_store::Error) -> bool {
    matches!(why, object_store::Error::NotSupported { .. })
        || why.to_string().contains("non-partial")
}

impl Read for Download<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !self.left.is_empty() {
            self.step().or_else(|failure| self.lease.recover(failure, self.file))?;
        }
        let read = bytes.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut bytes[..read]);
        Ok(read)
    }
}
