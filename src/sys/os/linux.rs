//! Linux.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

use super::CoreSet;

pub(super) const USAGE_OF_THREAD: libc::c_int = libc::RUSAGE_THREAD;

/// The cores that a process may run on, or with 0, the calling thread.
pub(in crate::sys) fn affinity_of(process: u32) -> Option<CoreSet> {
    let (process, mut mask) = (process.try_into().ok()?, [0u64; 128]);
    // SAFETY: the mask has the size that is stated, and is aligned as a `cpu_set_t` is.
    let status =
        unsafe { libc::sched_getaffinity(process, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    (status == 0).then_some(CoreSet(mask))
}

/// Whether only this machine can change a file system.
pub(in crate::sys) fn is_local(disk: &libc::statfs) -> bool {
    // ext, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, ramfs and overlayfs.
    const LOCAL: [u32; 9] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        0x2fc1_2fc1,
        0xf2f5_2010,
        0xca45_1a4e,
        0x0102_1994,
        0x8584_58f6,
        0x794c_7630,
    ];
    LOCAL.contains(&(disk.f_type as u32))
}

/// A file with no name that lies in memory, and can be passed to another process.
pub(crate) fn memory_file() -> io::Result<File> {
    // SAFETY: the name ends in a NUL, and a descriptor that has just been made has no owner.
    unsafe {
        match libc::memfd_create(c"flatbatch".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// The bytes of this process's resident memory that no file backs, or 0 where Linux does not say.
#[cfg(any(feature = "cli", feature = "internals"))]
pub fn anonymous_memory() -> u64 {
    smaps_bytes("Anonymous:")
}

/// The bytes of all of this process's resident memory, or 0 where Linux does not say.
#[cfg(feature = "cli")]
pub(crate) fn resident_memory() -> u64 {
    smaps_bytes("Rss:")
}

#[cfg(any(feature = "cli", feature = "internals"))]
fn smaps_bytes(label: &str) -> u64 {
    // Unlike the counters in `status`, this is exact.
    let fields = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap_or_default();
    let field = fields.lines().find_map(|line| line.strip_prefix(label));
    field.and_then(|kib| kib.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0) * 1024
}
