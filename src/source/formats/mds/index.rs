//! From manifests to the index: a row for each shard, and the few layouts that they share.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::ffi::OsStringExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::encoding::Encoding;
use super::hashes::{Algorithm, leading_bits};
use super::manifest::{self, Entry};
use super::{ENDINGS, Index, VERSION};
use crate::source::formats::shared::shard_table::{self, SECTIONS, TableWriter};
use crate::source::open::hive::is_work_folder;
use crate::source::open::{Files, Request, ends_in};
use crate::storage::{Codec, IndexWriter, Location, Progress, is_litter};
use crate::types::{Error, Result, hash_text, keyed};

pub(super) const MANIFEST: &[u8] = b"index.json";
const MAX_LAYOUTS: usize = 4096;
const MAX_COLUMNS: usize = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    digest: u64,
    /// Every column of any shard.
    pub columns: Vec<Column>,
    pub layouts: Vec<Layout>,
    /// Whether any shard is remote or compressed.
    pub streamed: bool,
    /// A hash of the shards' uncompressed sizes.
    pub sizes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub encoding: Encoding,
    /// The first shard with a record that has it.
    pub first_shard: Option<u64>,
}

/// How some shards are stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    /// Each column's number in the summary, and its size unless that varies.
    pub columns: Vec<(usize, Option<u32>)>,
    /// The codec, and what it adds to a shard's name.
    #[serde(rename = "packing")]
    pub compression: Option<(Codec, String)>,
    /// That of each shard's `hash`, if the manifest has any.
    pub algorithm: Option<Algorithm>,
}

/// What the index keeps of each shard.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ShardEntry {
    pub bytes: u64,
    pub compressed_bytes: u64,
    pub layout: u64,
    /// The leading bits of the hash of its file, which is the compressed one if there is one.
    pub hash: u64,
}

/// The index, and the folder that its names start from if there is just one.
pub(super) fn open(request: &Request, manifests: &Files) -> Result<(Index, Option<Location>)> {
    let Options {} = request.options()?;
    let digest = manifests.digest();
    let root = (manifests.len() == 1).then(|| manifests.location(0).parent());
    let fresh =
        |index: &Index| shard_table::summary(index).is_some_and(|s: Summary| s.digest == digest);
    let index = Index::open_or_build(&request.cache, request.cache_key, VERSION, fresh, |index| {
        let progress = Progress::bytes(manifests.iter().map(|(_, stat)| stat.size).sum());
        let mut builder =
            Builder { summary: Summary { digest, ..Summary::default() }, ..Builder::default() };
        for (file, stat) in manifests.iter() {
            builder.summary.streamed |= file.local().is_none();
            let folder = root.is_none().then(|| file.parent());
            let mut add = |entry: Entry<'_>| builder.add(index, &entry, folder.as_ref());
            manifest::read(progress.reading(file.read(stat)?), &mut add)
                .map_err(|error| error.naming(&file))?;
        }
        builder.table.finish(index, &builder.summary);
        Ok(())
    })?;
    Ok((index, root))
}

/// Each manifest that is named, or that a named folder or its subfolders hold.
pub(super) fn manifests(request: &Request) -> Result<Files> {
    let mut manifests = Files::new(&request.locations.location(0));
    for location in (0..request.locations.len()).map(|number| request.locations.location(number)) {
        let named = location.file_name().ends_with(b".json");
        let file = if named { location.clone() } else { location.join(MANIFEST) };
        if let Some(stat) = file.find()? {
            manifests.push(&file, Some(stat));
            continue;
        }
        // The parts of a dataset that was written in parallel, and never merged.
        let (first, mut unfinished) = (manifests.len(), None);
        for name in names_in(&location).filter(|name| !is_litter(name) && !is_work_folder(name)) {
            let part = location.join(&name);
            match part.join(MANIFEST).find()? {
                Some(stat) => manifests.push(&part.join(MANIFEST), Some(stat)),
                None if names_in(&part).any(|name| ends_in(&name, &ENDINGS)) => {
                    unfinished = Some(part)
                }
                None => {}
            }
        }
        if let Some(bare) = unfinished.or((manifests.len() == first).then_some(location)) {
            return Err(Error::data(format!("there is no index.json at {bare}"))
                .remedy("Name the folders that hold one. MDSWriter writes it when it is closed."));
        }
        manifests.sort_from(first);
    }
    Ok(manifests)
}

/// The names in a folder, if it is local and can be listed.
fn names_in(folder: &Location) -> impl Iterator<Item = Vec<u8>> + use<> {
    let entries = folder.local().and_then(|folder| fs::read_dir(folder).ok());
    entries.into_iter().flatten().flatten().map(|entry| entry.file_name().into_vec())
}

#[derive(Default)]
struct Builder {
    table: TableWriter,
    summary: Summary,
    /// Each layout's number, by the hash of its text.
    known: HashMap<u64, usize>,
    shards: u64,
}

impl Builder {
    fn add(
        &mut self,
        index: &mut IndexWriter<SECTIONS>,
        entry: &Entry<'_>,
        folder: Option<&Location>,
    ) -> Result<()> {
        let Entry { format, version, samples, .. } = entry;
        if format != "mds" || *version != 2 {
            let cause = format!("it is {format:?} of version {version}, not \"mds\" of version 2");
            return Err(Error::data(cause).remedy("Write the dataset with MDSWriter."));
        }
        let (name, bytes) = (&*entry.raw_data.basename, entry.raw_data.bytes);
        let packed = entry.compression.as_ref().zip(entry.zip_data.as_ref());
        let compression = packed.map(|(codec, file)| match file.basename.strip_prefix(name) {
            Some(ending) => Ok((&**codec, ending)),
            None => Err(Error::data(format!("{:?} is not named after {name:?}", file.basename))),
        });
        let hashes = &packed.map_or(&entry.raw_data, |(_, file)| file).hashes;
        let (algorithm, digest) = hashes.as_ref().and_then(BTreeMap::first_key_value).unzip();
        let not_hex = || Error::data("its hash is not in hexadecimal");
        let hash = digest.map_or(Ok(0), |digest| leading_bits(digest).ok_or_else(not_hex))?;
        let layout = self.layout(entry, compression.transpose()?, algorithm.copied())?;
        for &(column, _) in self.summary.layouts[layout].columns.iter().filter(|_| *samples > 0) {
            self.summary.columns[column].first_shard.get_or_insert(self.shards);
        }
        if bytes < 8 + 4 * u64::from(*samples) {
            return Err(Error::data(format!("{bytes} bytes cannot hold {samples} samples")));
        }
        let compressed_bytes = packed.map_or(0, |(_, file)| file.bytes);
        let row = ShardEntry { bytes, compressed_bytes, layout: layout as u64, hash };
        let full = folder.map(|folder| folder.join(name.as_bytes()));
        let name = full.as_ref().map_or(name.as_bytes(), Location::as_bytes);
        self.summary.streamed |= packed.is_some();
        (self.shards, self.summary.sizes) = (self.shards + 1, keyed(self.summary.sizes, bytes));
        self.table.push(index, name, entry.samples.into(), bytemuck::cast(row))
    }

    fn layout(
        &mut self,
        entry: &Entry<'_>,
        compression: Option<(&str, &str)>,
        algorithm: Option<Algorithm>,
    ) -> Result<usize> {
        let (codec, ending) = compression.unwrap_or_default();
        let Entry { column_names, column_encodings, column_sizes, .. } = entry;
        let texts = [column_names.get(), column_encodings.get(), column_sizes.get(), codec, ending];
        let key =
            texts.into_iter().map(hash_text).fold(algorithm.map_or(0, |own| own as u64 + 1), keyed);
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let names: Vec<String> = list(column_names)?;
        let encodings: Vec<String> = list(column_encodings)?;
        let sizes: Vec<Option<u32>> = list(column_sizes)?;
        if names.len() != encodings.len() || names.len() != sizes.len() {
            let cause = "its lists of column names, encodings and sizes differ in length";
            return Err(Error::data(cause));
        }
        let mut columns = Vec::new();
        for ((name, encoding), size) in names.into_iter().zip(encodings).zip(sizes) {
            columns.push((self.column(name, &encoding)?, size));
        }
        if self.known.len() == MAX_LAYOUTS {
            return Err(Error::data(format!("the shards have over {MAX_LAYOUTS} sets of columns")));
        }
        let codec = compression.map(|_| codec_named(codec)).transpose()?;
        let compression = codec.map(|codec| (codec, ending.to_owned()));
        self.known.insert(key, self.summary.layouts.len());
        self.summary.layouts.push(Layout { columns, compression, algorithm });
        Ok(self.summary.layouts.len() - 1)
    }

    fn column(&mut self, name: String, written: &str) -> Result<usize> {
        let (columns, encoding) = (&mut self.summary.columns, Encoding::named(written));
        match columns.iter().position(|known| known.name == name) {
            Some(known) if columns[known].encoding == encoding => Ok(known),
            Some(_) => Err(Error::data(format!(
                "its column {name:?} is {written}, unlike that of an earlier shard"
            ))
            .remedy("Open the shards of each kind apart.")),
            None if columns.len() == MAX_COLUMNS => {
                Err(Error::data(format!("there are over {MAX_COLUMNS} columns")))
            }
            None => {
                columns.push(Column { name, encoding, first_shard: None });
                Ok(columns.len() - 1)
            }
        }
    }
}

fn list<T: DeserializeOwned>(text: &RawValue) -> Result<Vec<T>> {
    serde_json::from_str(text.get())
        .map_err(|why| Error::data(format!("its columns are not valid: {why}")))
}

fn codec_named(name: &str) -> Result<Codec> {
    match name.split(':').next().unwrap_or_default() {
        "br" => Ok(Codec::Brotli),
        "bz2" => Ok(Codec::Bzip2),
        "gz" => Ok(Codec::Gzip),
        "snappy" => Ok(Codec::Snappy),
        "zstd" => Ok(Codec::Zstd),
        _ => {
            Err(Error::data(format!("its compression {name:?} is not br, bz2, gz, snappy or zstd")))
        }
    }
}
