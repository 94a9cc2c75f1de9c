//! A dataset's files on a local or mounted disk.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Stat, open_files, timed};
use crate::sys::{ReadBuffer, Scratch, is_out_of_files, open_for_reading};
use crate::types::{Error, ErrorKind, Result};

/// How long to wait before each further try.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(10), Duration::from_millis(100), Duration::from_millis(1000)];
const STALE_TRIES: u32 = 8;

/// The path of the file called `name` and then `suffix`, from `root` unless it is absolute.
pub(crate) fn path_below<'a>(
    root: &Path,
    name: &[u8],
    suffix: &str,
    scratch: &'a Scratch,
) -> Result<&'a CStr> {
    let root = if name.starts_with(b"/") { b"" } else { root.as_os_str().as_bytes() };
    let slash: &[u8] = if root.is_empty() || root.ends_with(b"/") { b"" } else { b"/" };
    let pieces = [root, slash, name, suffix.as_bytes(), b"\0"];
    let path = scratch.zeroed::<u8>(pieces.iter().map(|piece| piece.len()).sum())?;
    path.iter_mut().zip(pieces.into_iter().flatten()).for_each(|(to, &from)| *to = from);
    CStr::from_bytes_with_nul(path)
        .map_err(|_| Error::data("the file's name has a NUL character in it"))
}

/// Reads the file that a record names. A name that leads to no file is the record's fault, and not
/// that of the disk.
pub(crate) fn read_named<'a>(
    root: &Path,
    name: &[u8],
    suffix: &str,
    scratch: &'a Scratch,
) -> Result<&'a [u8]> {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    let path = path_below(root, name, suffix, scratch)?;
    read_whole(path, scratch).map_err(|error| {
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        let shown = format!("{:.300}", path.to_string_lossy());
        let cause = match path.metadata() {
            _ if error.kind() != ErrorKind::Io => return error.at(shown),
            Ok(found) if found.is_dir() => "is a folder",
            Err(why) if matches!(why.kind(), NotFound | NotADirectory | InvalidFilename) => {
                "does not exist"
            }
            _ => return error.at(shown),
        };
        Error::data(format!("the file {shown} {cause}"))
    })
}

/// A number that changes when the file that [`read_named`] would read does. It is 0 if there is none.
pub(crate) fn stamp_named(
    root: &Path,
    name: &[u8],
    suffix: &str,
    scratch: &Scratch,
) -> Result<u64> {
    let path = path_below(root, name, suffix, scratch)?.to_bytes();
    let found = timed(|| Path::new(OsStr::from_bytes(path)).metadata());
    Ok(found.map_or(0, |found| xxh3_64_with_seed(path, Stat::of(&found).stamp)))
}

/// Reads a whole file into `scratch`. It is not mapped: mapped data counts as resident memory,
/// and a file that is cut short under a mapping kills the process.
pub(crate) fn read_whole<'a>(path: &CStr, scratch: &'a Scratch) -> Result<&'a [u8]> {
    read_start(&retried(|| open_for_reading(path))?, u64::MAX, scratch)
}

/// The first `most` bytes of a file, or `None` if there is no such file. A link that leads nowhere is
/// an error.
pub(crate) fn read_if_present<'a>(
    path: &CStr,
    most: u64,
    scratch: &'a Scratch,
) -> Result<Option<&'a [u8]>> {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    let file = retried(|| match open_for_reading(path) {
        Err(why) if matches!(why.kind(), NotFound | NotADirectory | InvalidFilename) => Ok(None),
        opened => opened.map(Some),
    })?;
    match file {
        Some(file) => read_start(&file, most, scratch).map(Some),
        None if Path::new(OsStr::from_bytes(path.to_bytes())).is_symlink() => {
            Err(Error::data("the link leads nowhere").remedy("Repair it, or remove it."))
        }
        None => Ok(None),
    }
}

/// Reads a file, but no more than its first `most` bytes.
fn read_start<'a>(file: &File, most: u64, scratch: &'a Scratch) -> Result<&'a [u8]> {
    let size = retried(|| file.metadata())?.len().min(most);
    let mut buffer = ReadBuffer::new(usize::try_from(size).unwrap_or(usize::MAX), scratch)?;
    retried(|| buffer.fill(file, 0))?;
    Ok(buffer.into_bytes())
}

/// Waits until the clock of the file system has moved on from the last change to a file or a
/// folder. Until then, one more change would leave its times as they are.
pub(crate) fn let_settle(found: &Metadata) {
    let tick = Duration::from_millis(if found.ctime_nsec() == 0 { 2000 } else { 20 });
    let changed =
        UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
    // A fuzzer would spend all of its time here.
    if let (Ok(age), false) = (SystemTime::now().duration_since(changed), cfg!(fuzzing)) {
        sleep(tick.saturating_sub(age));
    }
}

/// Refuses a link to a folder that holds it. The system follows such a link some 40 times before it
/// gives up, so a walk would find every file that often.
pub(crate) fn refuse_loop(link: &Path, target: &Metadata) -> Result<()> {
    let same = |other: Metadata| (other.dev(), other.ino()) == (target.dev(), target.ino());
    if target.is_dir() && link.ancestors().skip(1).flat_map(fs::metadata).any(same) {
        let cause = format!("the link {} leads back to a folder that holds it", link.display());
        let remedy = "Point the link elsewhere, or open the folders beside it.";
        return Err(Error::data(cause).remedy(remedy));
    }
    Ok(())
}

/// Runs `work` again if a file that it had open was removed by another machine, as a shard in a
/// shared cache can be where locks do not reach that machine.
#[inline]
pub(crate) fn retry_if_stale<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    let mut tries = 1;
    loop {
        match work() {
            Err(error) if error.is_stale() && tries < STALE_TRIES => tries += 1,
            outcome => return outcome,
        }
    }
}

pub(super) fn retried<T>(mut call: impl FnMut() -> io::Result<T>) -> Result<T> {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied, UnexpectedEof};
    let mut pauses = RETRIES.iter();
    loop {
        let error = match timed(&mut call) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let remedy = match (error.kind(), pauses.next()) {
            (NotFound | NotADirectory | IsADirectory, _) => {
                "Put it back, or open the dataset again. If it is a link, check where it leads."
            }
            (PermissionDenied, _) => "Give this user the right to read it.",
            (UnexpectedEof, _) => "It shrank while it was being read. Let its writer finish first.",
            (_, None) => "Check the disk or the mount that it lies on.",
            (_, Some(&pause)) => {
                if is_out_of_files(&error) {
                    open_files::close_all();
                }
                timed(|| sleep(pause));
                continue;
            }
        };
        return Err(Error::io("the file cannot be read", &error).or_remedy(remedy));
    }
}
