//! Which files of a folder are a Parquet dataset, as `pyarrow.dataset` chooses them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::ops::ControlFlow;

use super::{ENDINGS, table_formats};
use crate::source::files::Files;
use crate::source::folder::is_media;
use crate::source::hive;
use crate::source::request::{Request, ends_in};
use crate::storage::{Location, Progress, Stat};
use crate::types::{Error, Result};

/// Files that often lie among Parquet files, and are not worth looking into.
const OTHER_ENDINGS: [&str; 12] = [
    ".md", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".tar", ".py", ".yaml", ".yml", ".crc",
    ".npy",
];
/// Once this many files with one ending have all been Parquet, or none has, the rest are taken to
/// be alike. In an object store, each look is a request.
const ENOUGH_LOOKS: u32 = 16;

/// The files of the dataset, and warnings about what is left out or may be stale.
pub(in crate::source) fn files(request: &Request) -> Result<(Files, Vec<String>)> {
    let mut warnings = Vec::new();
    let files = request.files_with(&ENDINGS, |folder, files| {
        table_formats::refuse_around(folder)?;
        warnings.extend(add_folder(folder, files)?);
        Ok(())
    })?;
    if request.has_wildcards {
        warnings.extend(table_formats::warn_of(&files.location(0)));
    }
    Ok((files, warnings))
}

fn add_folder(folder: &Location, files: &mut Files) -> Result<Option<String>> {
    let (table_file, hidden) = (RefCell::new(None), RefCell::new(None::<Vec<u8>>));
    let wanted = |path: &[u8]| {
        if table_formats::is_sign(path) {
            table_file.borrow_mut().get_or_insert_with(|| path.to_vec());
        }
        let is_hidden = path.split(|&byte| byte == b'/').any(|name| name.starts_with(b"_"));
        if is_hidden && ends_in(path, &ENDINGS) && !hive::is_in_work_folder(path) {
            hidden.borrow_mut().get_or_insert_with(|| path.to_vec());
        }
        !is_hidden && !is_media(path) && !ends_in(path, &OTHER_ENDINGS)
    };
    let (mut listed, progress) = (Files::new(folder), Progress::files(None));
    folder.list(&wanted, &mut |path, stat| {
        listed.push(&folder.join(path), Some(stat));
        progress.advance(1).map(ControlFlow::Continue)
    })?;
    if let Some(path) = table_file.take() {
        table_formats::refuse_by_sign(folder, &path)?;
    }
    listed.sort_from(0);

    let (first, mut looks) = (files.len(), HashMap::new());
    for (file, stat) in listed.iter() {
        if ends_in(file.file_name(), &ENDINGS) || is_parquet(&file, stat, &mut looks)? {
            files.push(&file, Some(stat));
        }
        progress.advance(0)?;
    }
    let left_out = hidden.take().map(|path| {
        format!(
            "Names that begin with an underscore are left out, such as {}. To read such files, \
             name them.",
            folder.join(&path)
        )
    });
    if files.len() == first {
        let remedy = left_out.as_deref().unwrap_or("Check the path and the format.");
        return Err(Error::data(format!("no file in {folder} is Parquet")).remedy(remedy));
    }
    Ok(left_out)
}

/// Whether a file without Parquet's ending, as Hive and Athena write them, is Parquet. `looks`
/// counts the noes and the yeses for each ending.
fn is_parquet(file: &Location, stat: Stat, looks: &mut HashMap<Vec<u8>, [u32; 2]>) -> Result<bool> {
    // Hive leaves an empty file for an empty bucket, and Hadoop one for each folder in a store.
    if stat.size < 4 {
        return Ok(false);
    }
    let name = file.file_name();
    let ending = memchr::memrchr(b'.', name).map_or(&[][..], |dot| &name[dot..]);
    let ending = ending.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect();
    let counts = looks.entry(ending).or_default();
    match (counts[0], counts[1]) {
        (0, ENOUGH_LOOKS..) if name.iter().any(u8::is_ascii_digit) => return Ok(true),
        (ENOUGH_LOOKS.., 0) if name.contains(&b'.') => return Ok(false),
        _ => {}
    }
    let mut magic = [0; 4];
    let read = file.read_range(stat, 0..4)?.read_exact(&mut magic);
    read.map_err(|why| Error::io(format!("cannot read {file}"), &why))?;
    let is_parquet = matches!(&magic, b"PAR1" | b"PARE");
    counts[usize::from(is_parquet)] += 1;
    Ok(is_parquet)
}
