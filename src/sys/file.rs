//! Files opened without the heap, and files mapped whole.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

/// Opens a file without allocating, however long its path, and without waiting on a pipe.
pub fn open_for_reading(path: &CStr) -> io::Result<File> {
    let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
    // SAFETY: `path` ends in a NUL.
    match unsafe { libc::open(path.as_ptr(), flags) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor was just opened, and nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// One of flatbatch's own finished files, mapped for reading.
#[derive(Debug)]
pub struct MappedFile(memmap2::Mmap);

impl MappedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: flatbatch replaces such files by renaming, and never writes to a finished one.
        unsafe { memmap2::Mmap::map(file) }.map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
