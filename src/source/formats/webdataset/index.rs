//! The index of a set of tars: their records are counted by a scan, unless the counts are given.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::members::Kind;
use super::scan::{self, Fields, Scan};
use super::{Index, OFFSETS, PRODUCT, SECTIONS, VERSION};
use crate::source::formats::shared::shard_table::{self, TableWriter};
use crate::source::open::{Files, Request};
use crate::storage::{
    Codec, Draft, IndexWriter, Location, Migration, Origin, Progress, ShardFiles, Stat, Unpack,
    in_parallel,
};
use crate::sys::Scratch;
use crate::types::{ByteSize, Error, Result, keyed};

/// The most tars that are scanned at once: in place, and where each is fetched or unpacked for it.
const PARALLEL_SCANS: usize = 64;
const PARALLEL_FETCHES: usize = 8;
const MAX_SIZES_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    samples_per_shard: Option<PerShard>,
    #[serde(default)]
    fields: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number of records, or a list with one for each tar")]
enum PerShard {
    AllButTheLast(u64),
    Each(Vec<u64>),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// A hash of the files and the counts that the index was built from.
    digest: u64,
    pub fields: Vec<(String, Kind)>,
    pub streamed: bool,
    /// The content hash of the first tar, the only one that is scanned wherever the tars are
    /// stored.
    #[serde(rename = "outline")]
    pub content_hash: u64,
    /// The size in the cache of the first cached tar: relative to its stored size, and in bytes.
    pub growth: (f64, u64),
    pub warnings: Vec<String>,
}

/// What the index keeps of each tar.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ShardEntry {
    /// Both are 0 if the file has not been looked up.
    pub size: u64,
    pub stamp: u64,
    /// 1 if the tar goes through the cache, which then has its table of records.
    pub cached: u64,
    /// Otherwise, where the words of that table begin in the index.
    pub first_offset: u64,
}

pub(super) fn open(request: &Request, mut files: Files, shards: &ShardFiles) -> Result<Index> {
    let options: Options = request.options()?;
    let counts = given_counts(&files, &options)?;
    if counts.iter().all(Option::is_none) {
        files.stat_all()?;
    }
    for file in (0..files.len()).filter(|&file| file == 0 || counts[file].is_none()) {
        files.stat(file)?;
    }
    let digest =
        counts.iter().fold(files.digest(), |all, count| keyed(all, count.unwrap_or(u64::MAX)));
    let fresh =
        |index: &Index| shard_table::summary(index).is_some_and(|s: Summary| s.digest == digest);
    let tars = Tars { files: &files, counts: &counts, shards };
    Index::open_or_build(&request.cache, request.cache_key, VERSION, fresh, |index| {
        tars.build(index, &options, digest)
    })
}

/// The records in each tar, where the user or a `sizes.json` beside it says.
fn given_counts(files: &Files, options: &Options) -> Result<Vec<Option<u64>>> {
    let all = 0..files.len();
    match &options.samples_per_shard {
        Some(PerShard::AllButTheLast(each)) => {
            Ok(all.map(|file| (file + 1 < files.len()).then_some(*each)).collect())
        }
        Some(PerShard::Each(counts)) if counts.len() == files.len() => {
            Ok(counts.iter().copied().map(Some).collect())
        }
        Some(PerShard::Each(counts)) => {
            let cause =
                format!("samples_per_shard has {} counts for {} tars", counts.len(), files.len());
            Err(Error::spec(cause).remedy("Give one for each, or one number for all."))
        }
        None => {
            let (mut folder, mut sizes) = (Vec::new(), HashMap::new());
            let count = |(file, _): (Location, _)| {
                if file.local().is_some() && file.file_name().ends_with(b".tar") {
                    return Ok(None);
                }
                if file.parent().as_bytes() != folder {
                    sizes = sizes_in(&file.parent())?;
                    folder = file.parent().as_bytes().to_vec();
                }
                Ok(sizes.get(&*String::from_utf8_lossy(file.file_name())).copied())
            };
            files.entries().map(count).collect()
        }
    }
}

fn sizes_in(folder: &Location) -> Result<HashMap<String, u64>> {
    let file = folder.join(b"sizes.json");
    let Some(stat) = file.find_beside()? else { return Ok(HashMap::new()) };
    let mut input = BufReader::new(file.read(stat)?.take(MAX_SIZES_BYTES));
    let start = input.fill_buf().map_err(|why| Error::io(format!("cannot read {file}"), &why))?;
    // Some web servers answer for any name, with a page or with the file that the query names.
    if file.is_on_web() && start.trim_ascii_start().first().is_some_and(|&first| first != b'{') {
        return Ok(HashMap::new());
    }
    serde_json::from_reader(input).map_err(|why| {
        if why.is_io() {
            return Error::io(format!("cannot read {file}"), &why.into());
        }
        Error::data(format!("{file} is not an object of names and counts: {why}"))
            .remedy("Correct it, or pass samples_per_shard, which is used in its place.")
    })
}

/// The warnings about one tar, with one slot for each kind.
fn warnings_of(tar: &Location, Scan { records, ambiguous, .. }: &Scan) -> [Option<String>; 3] {
    let links = records.links;
    [
        (!records.closed)
            .then(|| format!("{tar} lacks the end of a tar, so its writer may not have finished.")),
        (links > 0).then(|| {
            format!(
                "{tar} has {links} link(s), which are left out of their records. To store the \
                 files themselves, write it with `tar --dereference --hard-dereference`."
            )
        }),
        ambiguous.as_ref().map(|member| {
            format!(
                "In {tar}, {member} begins a second record with its key, and the two have \
                 different fields. If they are one record, unpack the tar and write it again with \
                 `tar --sort=name`."
            )
        }),
    ]
}

struct Tars<'t> {
    files: &'t Files,
    counts: &'t [Option<u64>],
    shards: &'t ShardFiles,
}

/// Whether a tar goes through the cache and, if it was scanned, the scan and the tar's unpacked
/// size.
type Inspection = (bool, Option<(Scan, u64)>);

impl Tars<'_> {
    fn build(
        &self,
        index: &mut IndexWriter<SECTIONS>,
        options: &Options,
        digest: u64,
    ) -> Result<()> {
        self.announce_download();
        let (mut table, mut fields) = (TableWriter::default(), Fields::default());
        let mut summary = Summary { digest, ..Summary::default() };
        let progress = Progress::files(Some(self.files.len() as u64));
        let (mut census, mut warnings) = (Census::default(), [None, None, None]);
        let is_plain =
            |(tar, _): (Location, _)| tar.local().is_some() && tar.file_name().ends_with(b".tar");
        let most =
            if self.files.entries().all(is_plain) { PARALLEL_SCANS } else { PARALLEL_FETCHES };
        in_parallel(
            self.files.len(),
            most,
            |file| self.inspect(file),
            |file, inspection| {
                let (location, (cached, scanned)) = (self.files.location(file), inspection?);
                let Stat { size, stamp } =
                    self.files.known_stat(file).unwrap_or(Stat { size: 0, stamp: 0 });
                let mut row = ShardEntry { size, stamp, cached: cached.into(), first_offset: 0 };
                let mut records = self.counts[file].unwrap_or(0);
                if let Some((scan, len)) = scanned {
                    let found = scan.records.count();
                    if cached && self.counts[file].is_some_and(|given| given != found) {
                        return Err(super::miscounted(&location, found, records));
                    } else if !cached {
                        index.push(OFFSETS, bytemuck::cast_slice(&scan.records.runs));
                        row.first_offset = index.size(OFFSETS) / 8;
                        index.push(OFFSETS, bytemuck::cast_slice(&scan.records.words));
                    } else if summary.growth.1 == 0 {
                        summary.growth = (len as f64 / size.max(1) as f64, len);
                    }
                    records = found;
                    if file == 0 {
                        summary.content_hash = scan.content_hash;
                    }
                    for (first, own) in warnings.iter_mut().zip(warnings_of(&location, &scan)) {
                        *first = first.take().or(own);
                    }
                    census.merge(scan.census, &location);
                    for (name, kind) in scan.fields.0 {
                        let added = fields.add(name.as_bytes(), |_| kind);
                        added.map_err(|error| error.at(&location))?;
                    }
                }
                summary.streamed |= cached;
                table.push(index, location.as_bytes(), records, bytemuck::cast(row))?;
                progress.advance(1)
            },
        )?;
        let scratch = Scratch::default();
        for name in &options.fields {
            fields.add(name.as_bytes(), |name| Kind::of(name, || Ok(&[]), &scratch))?;
        }
        let warnings = warnings.into_iter().flatten().chain(census.warning()).collect();
        table.finish(index, &Summary { fields: fields.0, warnings, ..summary });
        Ok(())
    }

    fn announce_download(&self) {
        let unknown = (0..self.files.len()).filter(|&file| self.counts[file].is_none());
        let remote = unknown.filter(|&file| self.files.location(file).local().is_none());
        let sizes = remote.filter_map(|file| self.files.known_stat(file)).map(|stat| stat.size);
        let (tars, bytes) = (sizes.clone().count(), ByteSize(sizes.sum()));
        if tars > 1 {
            let advice =
                "To start without that, pass samples_per_shard, or put a sizes.json beside them.";
            writeln!(io::stderr(), "flatbatch: to count their records, {tars} tars ({bytes}) are downloaded once. {advice}").ok();
        }
    }

    fn inspect(&self, file: usize) -> Result<Inspection> {
        let origin = self.origin(file as u64)?;
        let cached = origin.product.is_some();
        if cached && file > 0 && self.counts[file].is_some() {
            return Ok((cached, None));
        }
        let shard = self.shards.open(file as u64, self)?;
        let scan = scan::scan(&shard).map_err(|error| error.at(&origin.location))?;
        Ok((cached, Some((scan, shard.len))))
    }
}

impl Unpack for Tars<'_> {
    fn origin(&self, shard: u64) -> Result<Origin> {
        let (location, stat) =
            (self.files.location(shard as usize), self.files.known_stat(shard as usize));
        let mut head = Vec::new();
        if location.local().is_some() {
            let read = location.open()?.take(8).read_to_end(&mut head);
            read.map_err(|why| Error::io(format!("cannot read {location}"), &why))?;
        }
        let product = (location.local().is_none() || Codec::of(&head).is_some()).then_some(PRODUCT);
        Ok(Origin { location, size: stat.map(|s| s.size), stamp: stat.map(|s| s.stamp), product })
    }

    fn unpack(&self, _: u64, file: &Location, stat: Stat, draft: &mut Draft<'_>) -> Result<u64> {
        scan::unpack(file, stat, draft)
    }

    fn migration(&self) -> Option<Migration> {
        Some(scan::FROM_VERSION_1)
    }
}
