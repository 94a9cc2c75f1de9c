//! Files opened and read without the heap, and files mapped whole.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{OutOfMemory, Scratch};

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

/// The most files that this process may have open.
pub(crate) fn open_file_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 0 };
    // SAFETY: `limit` is a valid place to write to.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// Whether the process or the system has as many files open as it may.
pub(crate) fn is_out_of_files(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The bytes that the disk of `path` has left, if `path` exists.
pub fn free_space(path: &Path) -> Option<u64> {
    let (path, mut disk) = (CString::new(path.as_os_str().as_bytes()).ok()?, MaybeUninit::uninit());
    // SAFETY: `path` ends in a NUL, and `disk` is read only once the call has filled it.
    let disk = unsafe {
        (libc::statvfs(path.as_ptr(), disk.as_mut_ptr()) == 0).then(|| disk.assume_init())
    }?;
    #[allow(clippy::useless_conversion, reason = "the count has 32 bits on macOS")]
    Some(u64::from(disk.f_bavail).saturating_mul(disk.f_frsize))
}

/// Whether another machine may be able to take the file away while it is open.
pub(crate) fn is_on_network(file: &File) -> bool {
    let mut disk = MaybeUninit::uninit();
    // SAFETY: the descriptor is open, and `disk` is read only once the call has filled it.
    let disk = unsafe {
        (libc::fstatfs(file.as_raw_fd(), disk.as_mut_ptr()) == 0).then(|| disk.assume_init())
    };
    disk.is_none_or(|disk| !super::os::is_local(&disk))
}

pub(crate) fn user_id() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

/// Scratch space that is filled from a file, and so is not zeroed first.
pub struct ReadBuffer<'a> {
    room: &'a mut [MaybeUninit<u8>],
    filled: usize,
    scratch: &'a Scratch,
}

impl<'a> ReadBuffer<'a> {
    pub fn new(len: usize, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        Ok(Self { room: scratch.unwritten(len)?, filled: 0, scratch })
    }

    /// Fills the buffer with the file's bytes from `offset` on. It can be tried again after an error.
    pub fn fill(&mut self, file: &File, offset: u64) -> io::Result<()> {
        let descriptor = file.as_raw_fd();
        while self.filled < self.room.len() {
            let rest = &mut self.room[self.filled..];
            let at = (offset + self.filled as u64) as libc::off_t;
            // SAFETY: `rest` can be written for its whole length.
            match unsafe { libc::pread(descriptor, rest.as_mut_ptr().cast(), rest.len(), at) } {
                -1 => return Err(io::Error::last_os_error()),
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => self.filled += read as usize,
            }
        }
        Ok(())
    }

    pub fn into_bytes(self) -> &'a [u8] {
        let start = self.room.as_ptr();
        self.scratch.memo.borrow_mut().latest_read = start.addr()..start.addr() + self.filled;
        // SAFETY: `fill` has written the first `filled` bytes.
        unsafe { std::slice::from_raw_parts(start.cast(), self.filled) }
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

    /// Maps a dataset's own file. Its bytes must only be copied, just after a check that it is
    /// unchanged.
    pub(crate) fn of_dataset(file: &File) -> io::Result<Self> {
        // SAFETY: no code relies on two reads of a byte agreeing. A file that is cut between the
        // check and the copy raises SIGBUS, as the manual says.
        unsafe { memmap2::Mmap::map(file) }.map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its whole `u64`s.
    pub fn words(&self) -> &[u64] {
        bytemuck::try_cast_slice(&self.0[..self.0.len() / 8 * 8]).unwrap_or_default()
    }
}

/// Lets `change` work on the bytes of a temporary file, which must have no name and no holes. They
/// are paged to its disk, and so take no anonymous memory.
pub(crate) fn edit_mapped<T>(
    file: &mut File,
    change: impl FnOnce(&mut [u8]) -> T,
) -> io::Result<T> {
    // SAFETY: the file has no name, and `&mut` shuts out every other use of this handle.
    unsafe { memmap2::MmapMut::map_mut(&*file) }.map(|mut map| change(&mut map))
}
