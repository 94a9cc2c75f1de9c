//! The folder names of Hive, Spark and similar tools: `key=value` partitions, and work folders.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Files, Request, last_part};
use crate::source::Field;
use crate::storage::Location;

/// Folders that hold logs, or the output of tasks that failed or have not finished.
#[rustfmt::skip]
const WORK_FOLDERS: [&[u8]; 6] = [
    b"_temporary", b"_delta_log", b"_change_data", b"_spark_metadata", b"_symlink_format_manifest",
    b"_impala_insert_staging",
];
const WORK_PREFIXES: [&[u8]; 3] = [b"_tmp.", b"_task_tmp.", b"__magic"];

pub(crate) fn is_work_folder(name: &[u8]) -> bool {
    WORK_FOLDERS.contains(&name) || WORK_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a file only says that a job has ended, or that a folder exists.
pub(crate) fn is_marker(path: &[u8]) -> bool {
    let name = last_part(path);
    let marks = [&b"_SUCCESS"[..], b"_committed_", b"_started_"];
    marks.iter().any(|mark| name.starts_with(mark)) || name.ends_with(b"$folder$")
}

/// The folders in the path of a file.
pub(crate) fn folders(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path[..memchr::memrchr(b'/', path).unwrap_or(0)].split(|&byte| byte == b'/')
}

pub(crate) fn is_in_work_folder(path: &[u8]) -> bool {
    folders(path).any(is_work_folder)
}

/// The key and the value of each partition folder in a file's path or URL, after its first `skip`
/// bytes.
pub(crate) fn partitions(file: &[u8], skip: usize) -> impl Iterator<Item = [Cow<'_, [u8]>; 2]> {
    let is_web = file.starts_with(b"http");
    let end = memchr::memchr(b'?', file).filter(|_| is_web).unwrap_or(file.len());
    folders(file.get(skip..end).unwrap_or_default()).filter_map(move |folder| {
        if !is_web {
            return Some(split(folder)?.map(decoded));
        }
        // A web address encodes the folder's name once more.
        let folder = decoded(folder);
        Some(split(&folder)?.map(|part| decoded(part).into_owned().into()))
    })
}

fn decoded(name: &[u8]) -> Cow<'_, [u8]> {
    percent_encoding::percent_decode(name).into()
}

fn split(folder: &[u8]) -> Option<[&[u8]; 2]> {
    let equals = memchr::memchr(b'=', folder).filter(|&at| at > 0)?;
    Some([&folder[..equals], &folder[equals + 1..]])
}

/// How many bytes at the start of every file's path lie above the dataset's partitions.
///
/// One named file has no partitions, and one named folder has those inside it. A list or a pattern
/// also has the partition folders that directly hold all of it.
pub(crate) fn root_len(request: &Request) -> usize {
    let first = request.locations.location(0);
    let mut root = first.as_bytes();
    if request.locations.len() == 1 && !request.has_wildcards {
        return root.len();
    }
    for (location, _) in request.locations.entries().skip(1) {
        root = &root[..root.iter().zip(location.as_bytes()).take_while(|(a, b)| a == b).count()];
    }
    while let Some(slash) = memchr::memrchr(b'/', root) {
        root = &root[..slash];
        if split(last_part(root)).is_none() {
            return slash;
        }
    }
    0
}

/// For a format that reads no partitions, the first file to differ from an earlier one in the value
/// of each key. A key with one value tells nothing about a record.
pub(crate) struct VaryingKeys(BTreeMap<String, Location>);

impl VaryingKeys {
    pub fn new(request: &Request, files: &Files) -> Self {
        let (skip, mut values, mut varying) = (root_len(request), BTreeMap::new(), BTreeMap::new());
        for (file, _) in files.entries() {
            for [key, value] in partitions(file.as_bytes(), skip) {
                let first = values.entry(key.to_vec()).or_insert_with(|| value.to_vec());
                if **first != *value {
                    let key = String::from_utf8_lossy(&key).into_owned();
                    varying.entry(key).or_insert_with(|| file.clone());
                }
            }
        }
        Self(varying)
    }

    /// A warning, if one of the keys is no field.
    pub fn warning(&self, fields: &[Field]) -> Option<String> {
        let (key, file) = self.0.iter().find(|(key, _)| fields.iter().all(|f| f.name != **key))?;
        Some(format!(
            "The folder names {key}=... above {file} give no field {key:?}. Only Parquet's do. Open \
             each of those folders alone, or write {key:?} into the files."
        ))
    }
}
