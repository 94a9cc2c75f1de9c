//! macOS.

use std::fs::File;
use std::io;

use super::CoreSet;

/// macOS counts only for the whole process, so another thread's sleep may be taken for this one's.
/// That can start readers which were not needed, and changes no result.
pub(super) const USAGE_OF_THREAD: libc::c_int = libc::RUSAGE_SELF;

/// macOS binds no process to cores.
pub(in crate::sys) fn affinity_of(_process: u32) -> Option<CoreSet> {
    None
}

/// Whether only this machine can change a file system.
pub(in crate::sys) fn is_local(disk: &libc::statfs) -> bool {
    disk.f_flags & libc::MNT_LOCAL as u32 != 0
}

/// A file with no name, which can be passed to another process.
pub(crate) fn memory_file() -> io::Result<File> {
    tempfile::tempfile()
}

/// The bytes of this process's memory that no file backs: Activity Monitor's "Memory".
#[cfg(any(feature = "cli", feature = "internals"))]
pub fn anonymous_memory() -> u64 {
    usage().ri_phys_footprint
}

/// The bytes of all of this process's resident memory.
#[cfg(feature = "cli")]
pub(crate) fn resident_memory() -> u64 {
    usage().ri_resident_size
}

/// All zeros if the system does not say.
#[cfg(any(feature = "cli", feature = "internals"))]
fn usage() -> libc::rusage_info_v0 {
    // SAFETY: the record is all integers, and is of the version that is asked for.
    unsafe {
        let mut usage: libc::rusage_info_v0 = std::mem::zeroed();
        libc::proc_pid_rusage(libc::getpid(), libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        usage
    }
}
