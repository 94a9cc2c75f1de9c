//! A dataset's files on a local or mounted disk.

use std::ffi::CStr;
use std::io;
use std::thread::sleep;
use std::time::Duration;

use crate::sys::{ReadBuffer, Scratch, open_for_reading};
use crate::types::{Error, Result};

/// How long to wait before each further try.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(10), Duration::from_millis(100), Duration::from_millis(1000)];

/// Reads a whole file into `scratch`. It is not mapped: mapped data counts as resident memory,
/// and a file that is cut short under a mapping kills the process.
pub(crate) fn read_whole<'a>(path: &CStr, scratch: &'a Scratch) -> Result<&'a [u8]> {
    let file = retried(|| open_for_reading(path))?;
    let size = retried(|| file.metadata())?.len();
    let mut buffer = ReadBuffer::new(usize::try_from(size).unwrap_or(usize::MAX), scratch)?;
    retried(|| buffer.fill(&file, 0))?;
    Ok(buffer.into_bytes())
}

pub(super) fn retried<T>(mut call: impl FnMut() -> io::Result<T>) -> Result<T> {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied, UnexpectedEof};
    let mut pauses = RETRIES.iter();
    loop {
        let error = match call() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let remedy = match (error.kind(), pauses.next()) {
            (NotFound | NotADirectory | IsADirectory, _) => {
                "Put it back, or remove any broken link to it and open the dataset again."
            }
            (PermissionDenied, _) => "Give this user the right to read it.",
            (UnexpectedEof, _) => "It shrank while it was being read. Let its writer finish first.",
            (_, None) => "Check the disk or the mount that it lies on.",
            (_, Some(&pause)) => {
                sleep(pause);
                continue;
            }
        };
        return Err(Error::io("the file cannot be read", &error).remedy(remedy));
    }
}
