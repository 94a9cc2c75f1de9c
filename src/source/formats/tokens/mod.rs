//! Files of tokens: bare, with llm.c's or NumPy's header, or with Megatron's `.idx` beside them.
//!
//! The index is a table of the files that hold the tokens, whose own word is the byte at which
//! those begin. One more section has, for each file of documents, the number of each document's
//! first token and then that of all its tokens.

mod header;
mod megatron;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Format;
use super::shared::array_files::{
    self, ArrayFiles, FilesWriter, Found, HEAD_BYTES, PARALLEL_FILES, REWRITE, unreadable,
};
use super::shared::shard_table::SECTIONS;
use crate::Value;
use crate::source::dataset::Opened;
use crate::source::hooks::Sharded;
use crate::source::open::{Evidence, Files, Head, Request, ends_in, split_warnings};
use crate::source::{Field, Sharding, Source, SourceHooks};
use crate::storage::{Draft, IndexWriter, Location, Origin, ShardFiles, Stat, Unpack, in_parallel};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType, keyed};

const VERSION: u64 = 1;
/// Identifies the layout of a file in the cache, which is that of the raw file.
const PRODUCT: u64 = u64::from_le_bytes(*b"tokens 1");
const DOCUMENTS: usize = SECTIONS;
const ALL_SECTIONS: usize = SECTIONS + 1;

type Writer = IndexWriter<ALL_SECTIONS>;

pub(super) const FORMAT: Format = Format {
    list_files: |request| list(request).ok(),
    matches_content: evidence,
    marks_folder: |name| ends_in(name, &[".bin"]),
    is_last_resort: true,
    ..Format::new("tokens", open)
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    dtype: Option<DType>,
}

#[derive(Deserialize, Serialize)]
struct Summary {
    dtype: DType,
    /// Whether a record is a document, and not a token.
    has_documents: bool,
}

struct Tokens {
    files: ArrayFiles<ALL_SECTIONS>,
    summary: Summary,
}

fn evidence(head: &Head) -> Option<Evidence> {
    if head.bytes.starts_with(megatron::MAGIC) || header::llm_c_dtype(&head.bytes).is_some() {
        return Some(Evidence::Magic);
    }
    ends_in(head.file.file_name(), &[".bin"]).then_some(Evidence::Name)
}

fn list(request: &Request) -> Result<Files> {
    request.files(&[".bin", ".idx"]).or_else(|none| request.files(&[".npy"]).map_err(|_| none))
}

fn open(request: &Request) -> Result<Opened> {
    let (Options { dtype }, mut listed) = (request.options()?, list(request)?);
    listed.stat_all()?;
    let indexed = megatron::pairs(&listed)?;
    let digest =
        indexed.as_ref().map_or(listed.digest(), |[own, bins]| keyed(own.digest(), bins.digest()));
    let (files, summary) = ArrayFiles::open(request, (VERSION, digest), |index| {
        let count = indexed.as_ref().map_or(listed.len(), |[own, _]| own.len());
        let mut files = FilesWriter::new(count, digest);
        let dtype = match &indexed {
            Some(pairs) => add_documents(pairs, dtype, &mut files, index)?,
            None => add_tokens(&listed, dtype, &mut files, index)?,
        };
        if files.records() == 0 {
            let cause = format!("{} holds no tokens", listed.location(0));
            return Err(Error::data(cause).remedy("Check the program that wrote it."));
        }
        files.finish(index, &Summary { dtype, has_documents: indexed.is_some() });
        Ok(())
    })?;
    let warnings = Vec::from_iter(split_warnings::mixed_splits(request, &listed));
    Ok(Opened { warnings, ..Opened::new(Tokens { files, summary }) })
}

/// The dtype of all files so far, which the first has set.
fn agreed(all: &mut Option<DType>, own: DType) -> Result<DType> {
    match *all.get_or_insert(own) {
        first if first == own => Ok(own),
        first => {
            Err(Error::data(format!("its tokens are {own}, but the first file's are {first}"))
                .remedy("Open them one by one, and join them with concat()."))
        }
    }
}

fn add_tokens(
    listed: &Files,
    given: Option<DType>,
    files: &mut FilesWriter,
    index: &mut Writer,
) -> Result<DType> {
    let stat = |at| listed.known_stat(at).expect("all have been looked up");
    let (mut all, read) = (None, |at| header::read(&listed.location(at), stat(at), given));
    in_parallel(listed.len(), PARALLEL_FILES, read, |at, found| {
        let file = &listed.location(at);
        let found = found.and_then(|own| agreed(&mut all, own.dtype).map(|_| own));
        let header::Stream { offset, tokens, size, head, .. } =
            found.map_err(|e| e.naming(file))?;
        let unpacked_bytes = array_files::is_compressed(file).then_some(size);
        files.push(
            index,
            Found { file, stat: stat(at), records: tokens, unpacked_bytes, head, word: offset },
        )
    })?;
    Ok(all.expect("there is a file"))
}

fn add_documents(
    [indexes, bins]: &[Files; 2],
    given: Option<DType>,
    files: &mut FilesWriter,
    index: &mut Writer,
) -> Result<DType> {
    let mut all = None;
    for ((own, own_stat), (file, stat)) in indexes.iter().zip(bins.iter()) {
        let (start, _) =
            array_files::start_and_size(&file, stat, HEAD_BYTES).map_err(|e| e.naming(&file))?;
        let (mut head, mut bounds) = (xxh3_64(&start), 0);
        let mut scan = || {
            let counts = megatron::Counts::read(&own, own_stat)?;
            header::check_dtype(given, agreed(&mut all, counts.dtype)?, "its header")?;
            counts.each_bound((&own, own_stat), stat.size, &mut |token| {
                index.push_word(DOCUMENTS, token);
                (head, bounds) = (keyed(head, token), bounds + 1);
            })
        };
        scan().map_err(|error| error.naming(&own))?;
        let records = bounds - 1;
        files.push(
            index,
            Found { file: &file, stat, records, unpacked_bytes: None, head, word: 0 },
        )?;
    }
    Ok(all.expect("there is a file"))
}

impl Tokens {
    /// The file of a record, and which of its tokens the record has.
    #[inline]
    fn place(&self, record: u64) -> (u64, Range<u64>) {
        let (shard, within) = self.find(record);
        if !self.summary.has_documents {
            return (shard, within..within + 1);
        }
        let bounds = &self.files.table.index.words(DOCUMENTS)[(record + shard) as usize..];
        (shard, bounds[0]..bounds[1])
    }

    #[inline]
    fn bytes<'a>(&self, shard: u64, tokens: Range<u64>, scratch: &'a Scratch) -> Result<&'a [u8]> {
        let size = self.summary.dtype.size() as u64;
        let offset = self.files.entry(shard).word + tokens.start * size;
        self.files.shards.read((shard, self), offset, (tokens.end - tokens.start) * size, scratch)
    }

    fn array<'a>(&self, shard: u64, tokens: Range<u64>, scratch: &'a Scratch) -> Result<Array<'a>> {
        let shape = scratch.copy(&[(tokens.end - tokens.start) as usize])?;
        let shape = &shape[..usize::from(self.summary.has_documents)];
        Array::from_stored(self.summary.dtype, shape, self.bytes(shard, tokens, scratch)?, scratch)
    }
}

impl Source for Tokens {
    fn records(&self) -> u64 {
        self.files.table.records()
    }

    fn fields(&self) -> Vec<Field> {
        let Summary { dtype, has_documents } = self.summary;
        vec![Field::new("tokens", ValueType::ragged(dtype, has_documents.into()))]
    }

    fn read<'a>(&'a self, record: u64, _: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        let (shard, tokens) = self.place(record);
        Ok(self.array(shard, tokens, scratch)?.into())
    }

    fn describe(&self, record: u64) -> Option<String> {
        let (shard, within) = self.find(record);
        let noun = if self.summary.has_documents { "document" } else { "token" };
        Some(format!("{}, {noun} {within}", self.files.table.location(shard)))
    }

    fn fingerprint(&self) -> u64 {
        keyed(self.files.fingerprint(), self.summary.dtype.size() as u64)
    }
}

impl SourceHooks for Tokens {
    fn prefetch(&self, records: &[u64], run: u64, _: usize) {
        let size = self.summary.dtype.size() as u64;
        for (shard, tokens) in records.iter().map(|&record| self.place(record)) {
            let (offset, len) = (self.files.entry(shard).word, (tokens.end - tokens.start) * size);
            self.files.shards.prefetch(
                shard,
                offset + tokens.start * size,
                len.saturating_mul(run),
            );
        }
    }

    fn read_run<'a>(
        &'a self,
        records: Range<u64>,
        _: usize,
        scratch: &'a Scratch,
    ) -> Option<Result<&'a [u8]>> {
        let (shard, first) = self.find(records.start);
        let end = self.records_in(shard).min(first + records.end - records.start);
        (!self.summary.has_documents).then(|| self.bytes(shard, first..end, scratch))
    }

    fn length_of(&self, record: u64, _: usize) -> Option<usize> {
        let (_, Range { start, end }) = self.place(record);
        self.summary.has_documents.then_some((end - start) as usize)
    }

    fn read_slice<'a>(
        &'a self,
        record: u64,
        _: usize,
        range: Range<usize>,
        scratch: &'a Scratch,
    ) -> Option<Result<Array<'a>>> {
        let (shard, all) = self.place(record);
        let tokens = all.start + range.start as u64..all.start + range.end as u64;
        let is_inside = self.summary.has_documents && tokens.end <= all.end;
        is_inside.then(|| self.array(shard, tokens, scratch))
    }

    fn field_stamp(&self, _: usize) -> Option<u64> {
        Some(self.files.table.index.checksum())
    }

    fn sharding(&self) -> Option<&dyn Sharding> {
        Some(self)
    }
}

impl Unpack for Tokens {
    fn origin(&self, shard: u64) -> Result<Origin> {
        Ok(self.files.origin(shard, PRODUCT))
    }

    fn unpack(
        &self,
        shard: u64,
        file: &Location,
        stat: Stat,
        draft: &mut Draft<'_>,
    ) -> Result<u64> {
        let size = self.files.entry(shard).cached_bytes;
        draft.reserve(size)?;
        match draft.copy(array_files::contents(file, stat)?).map_err(unreadable)?.max(1) {
            len if len == size => Ok(0),
            len => Err(Error::data(format!("it holds {len} bytes, not {size}")).remedy(REWRITE)),
        }
    }
}

impl Sharded for Tokens {
    fn starts(&self) -> &[u64] {
        self.files.table.starts()
    }

    fn files(&self) -> &ShardFiles {
        &self.files.shards.files
    }

    fn is_streamed(&self) -> bool {
        self.files.is_streamed()
    }

    fn cached_bytes(&self, shard: u64) -> u64 {
        self.files.entry(shard).cached_bytes
    }
}
