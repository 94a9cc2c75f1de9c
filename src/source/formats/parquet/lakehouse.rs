//! Detecting Delta, Iceberg and Hudi tables. Their folders keep the files of earlier versions, and
//! only their logs say which files are current.

use std::ops::ControlFlow;

use crate::source::open::hive;
use crate::storage::Location;
use crate::types::{Error, Result};

#[derive(Clone, Copy)]
struct TableFormat {
    /// Its name, after "a" or "an".
    name: &'static str,
    /// The Python that lists the current files.
    lister: &'static str,
}

const DELTA: TableFormat =
    TableFormat { name: "a Delta", lister: "deltalake.DeltaTable(path).file_uris()" };
const ICEBERG: TableFormat = TableFormat {
    name: "an Iceberg",
    lister: "[task.file.file_path for task in table.scan().plan_files()]",
};
const HUDI: TableFormat =
    TableFormat { name: "a Hudi", lister: "the base files of its latest file slices" };

/// The most folders that a Hudi table's partitions are taken to have.
const HUDI_DEPTH: usize = 6;

impl TableFormat {
    fn cause(self, root: &Location) -> String {
        let (root, name) = (root.to_string(), self.name);
        let root = root.trim_end_matches('/');
        format!(
            "{root} is {name} table, whose folder also holds files that are no longer part of it"
        )
    }

    fn remedy(self) -> String {
        format!(
            "Open a list of its current files, such as {}. If it marks rows as deleted without \
             writing their files again, or has renamed columns, export it as plain Parquet.",
            self.lister
        )
    }

    fn refuse(self, root: &Location) -> Result<()> {
        Err(Error::data(self.cause(root)).remedy(self.remedy()))
    }
}

/// Refuses a folder that is a table, or a part of one.
pub(super) fn refuse_table_folder(folder: &Location) -> Result<()> {
    table_around(folder).map_or(Ok(()), |(format, root)| format.refuse(&root))
}

/// A warning, if a file that a pattern matched lies in a table.
pub(super) fn table_warning(file: &Location) -> Option<String> {
    let (format, root) = table_around(&file.parent())?;
    Some(format!("{}, and a pattern matches those too. {}", format.cause(&root), format.remedy()))
}

/// Whether a file at this path suggests a table further down in the folder that is listed.
pub(super) fn suggests_table(path: &[u8]) -> bool {
    is_delta_log(path) || is_iceberg_metadata(path) || is_named_by_hudi(path)
}

/// Refuses the table that `path` in `folder` [suggests](suggests_table).
pub(super) fn refuse_suggested_table(folder: &Location, path: &[u8]) -> Result<()> {
    let mut above = std::iter::successors(Some(folder.join(path).parent()), parent);
    if is_named_by_hudi(path) {
        return above.take(HUDI_DEPTH).find(is_hudi).map_or(Ok(()), |root| HUDI.refuse(&root));
    }
    let format = if is_delta_log(path) { DELTA } else { ICEBERG };
    format.refuse(&above.nth(1).unwrap_or_else(|| folder.clone()))
}

fn is_delta_log(path: &[u8]) -> bool {
    hive::folders(path).last() == Some(b"_delta_log")
}

fn is_iceberg_metadata(path: &[u8]) -> bool {
    hive::folders(path).last() == Some(b"metadata") && is_metadata_json(path)
}

fn is_metadata_json(name: &[u8]) -> bool {
    name.strip_suffix(b".gz").unwrap_or(name).ends_with(b".metadata.json")
}

/// Hudi ends a file's name with the time of its commit. Its own folder is hidden from a listing.
fn is_named_by_hudi(path: &[u8]) -> bool {
    let time = path.strip_suffix(b".parquet").and_then(|stem| stem.rsplit(|&b| b == b'_').next());
    time.is_some_and(|time| time.len() >= 14 && time.iter().all(u8::is_ascii_digit))
}

/// The table whose root is `folder`, or lies above it with only partitions and `data` between.
fn table_around(folder: &Location) -> Option<(TableFormat, Location)> {
    let mut folder = folder.join(b"");
    loop {
        if has_folder(&folder, b"_delta_log") {
            return Some((DELTA, folder));
        } else if is_hudi(&folder) {
            return Some((HUDI, folder));
        } else if has_file(&folder.join(b"metadata"), &is_metadata_json) {
            return Some((ICEBERG, folder));
        }
        let name = hive::folders(folder.as_bytes()).last()?;
        folder = parent(&folder).filter(|_| name == b"data" || name.contains(&b'='))?;
    }
}

/// The folder above one whose name ends in a slash. A bucket has none.
fn parent(folder: &Location) -> Option<Location> {
    let parent = folder.other(folder.as_bytes().strip_suffix(b"/")?).parent();
    (!parent.as_bytes().is_empty() && !parent.as_bytes().ends_with(b"://")).then_some(parent)
}

fn is_hudi(folder: &Location) -> bool {
    has_folder(folder, b".hoodie")
}

fn has_folder(parent: &Location, name: &[u8]) -> bool {
    let folder = parent.join(name);
    folder.local().map_or_else(|| has_file(&folder, &|_| true), std::path::Path::is_dir)
}

/// A folder that cannot be listed has none.
fn has_file(folder: &Location, wanted: &dyn Fn(&[u8]) -> bool) -> bool {
    let mut found = false;
    let mut note = |_: &[u8], _| {
        found = true;
        Ok(ControlFlow::Break(()))
    };
    folder.list(wanted, &mut note).ok();
    found
}
