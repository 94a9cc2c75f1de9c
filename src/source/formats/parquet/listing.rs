//! Which files of a folder are a Parquet dataset: those with Parquet's ending, or if it has none,
//! those whose content is Parquet.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::ops::ControlFlow;

use super::{ENDINGS, lakehouse};
use crate::source::open::media::is_media;
use crate::source::open::{Files, Request, ends_in, hive};
use crate::storage::{Location, Progress, Stat};
use crate::types::{Error, Result};

/// Files that often lie among Parquet files, and are not worth looking into.
const OTHER_ENDINGS: [&str; 14] = [
    ".md", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".tar", ".py", ".yaml", ".yml", ".crc",
    ".npy", ".md5", ".sha256",
];
/// What writers put after `.parquet` to tell how the pages are compressed.
const CODECS: [&str; 8] = [".snappy", ".gzip", ".lz4", ".lzo", ".br", ".brotli", ".zlib", ".sz"];
/// Once this many files with one ending have all been Parquet, or none has, the rest are taken to
/// be alike. In an object store, each probe is a request.
const ENOUGH_PROBES: u32 = 16;

/// The files of the dataset, and warnings about what is left out or may be stale.
pub(super) fn files(request: &Request) -> Result<(Files, Vec<String>)> {
    let mut warnings = Vec::new();
    let files = request.files_with(&ENDINGS, |folder, files| {
        lakehouse::refuse_table_folder(folder)?;
        warnings.extend(add_folder(folder, files)?);
        Ok(())
    })?;
    if request.has_wildcards {
        warnings.extend(lakehouse::table_warning(&files.location(0)));
    }
    Ok((files, warnings))
}

fn add_folder(folder: &Location, files: &mut Files) -> Result<Vec<String>> {
    let (table_file, hidden) = (RefCell::new(None), RefCell::new(None::<Vec<u8>>));
    let wanted = |path: &[u8]| {
        if lakehouse::suggests_table(path) {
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
        lakehouse::refuse_suggested_table(folder, &path)?;
    }
    listed.sort_from(0);

    let has_ending = |file: &Location| ends_in(file.file_name(), &ENDINGS);
    let by_ending = listed.iter().any(|(file, _)| has_ending(&file));
    let (first, mut probes) = (files.len(), HashMap::new());
    let (mut leftover, mut unmarked) = (None, None);
    for (file, stat) in listed.iter() {
        if has_ending(&file) {
            files.push(&file, Some(stat));
        } else if is_leftover(file.file_name()) {
            leftover.get_or_insert(file);
        } else if !by_ending {
            if is_parquet(&file, stat, &mut probes)? {
                files.push(&file, Some(stat));
            }
        } else if unmarked.is_none() && is_parquet(&file, stat, &mut probes).unwrap_or(false) {
            unmarked = Some(file);
        }
        progress.advance(0)?;
    }
    let left_out = [
        ("Names that begin with an underscore", hidden.take().map(|path| folder.join(&path))),
        ("Names that look like backups or unfinished files", leftover),
        ("Beside files that end in .parquet, Parquet files without that ending", unmarked),
    ];
    let remedy = "To read such files, name them in a list or a pattern.";
    let warning = |(kind, file): (&str, Option<Location>)| {
        Some(format!("{kind} are left out, such as {}. {remedy}", file?))
    };
    let left_out: Vec<_> = left_out.into_iter().filter_map(warning).collect();
    if files.len() == first {
        let remedy = left_out.first().map_or("Check the path and the format.", String::as_str);
        return Err(Error::data(format!("no file in {folder} is Parquet")).remedy(remedy));
    }
    Ok(left_out)
}

/// Whether a name such as `a.parquet.bak` goes on after Parquet's ending, and not with a codec.
fn is_leftover(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let mut rests = ENDINGS.iter().filter_map(|ending| Some(name.rsplit_once(ending)?.1));
    rests.any(|rest| rest.starts_with(['.', '~']) && !CODECS.contains(&rest))
}

/// Whether a file without Parquet's ending, as Hive and Athena write them, is Parquet. `probes`
/// counts the negative and positive results for each ending.
fn is_parquet(
    file: &Location,
    stat: Stat,
    probes: &mut HashMap<Vec<u8>, [u32; 2]>,
) -> Result<bool> {
    // Hive leaves an empty file for an empty bucket, and Hadoop one for each folder in a store.
    if stat.size < 4 {
        return Ok(false);
    }
    let name = file.file_name();
    let ending = memchr::memrchr(b'.', name).map_or(&[][..], |dot| &name[dot..]);
    let ending = ending.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect();
    let counts = probes.entry(ending).or_default();
    match (counts[0], counts[1]) {
        (0, ENOUGH_PROBES..) if name.iter().any(u8::is_ascii_digit) => return Ok(true),
        (ENOUGH_PROBES.., 0) if name.contains(&b'.') => return Ok(false),
        _ => {}
    }
    let mut magic = [0; 4];
    let read = file.read_range(stat, 0..4)?.read_exact(&mut magic);
    read.map_err(|why| Error::io(format!("cannot read {file}"), &why))?;
    let is_parquet = matches!(&magic, b"PAR1" | b"PARE");
    counts[usize::from(is_parquet)] += 1;
    Ok(is_parquet)
}
