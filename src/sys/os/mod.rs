//! What Linux and macOS do in different ways. Both files have the same functions.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
use linux as this;
#[cfg(target_os = "macos")]
use macos as this;
#[cfg(any(feature = "cli", feature = "internals"))]
pub use this::anonymous_memory;
pub(crate) use this::memory_file;
#[cfg(feature = "cli")]
pub(crate) use this::resident_memory;
pub(super) use this::{affinity_of, is_local};

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("flatbatch runs on Linux and macOS. On Windows, use WSL.");

/// A bit for each core. A `cpu_set_t` ends at 1024 cores.
#[derive(PartialEq, Eq)]
pub(super) struct CoreSet([u64; 128]);

impl CoreSet {
    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }
}

/// How often the calling thread has gone to sleep, as for a disk. Waiting for a core does not count.
pub(crate) fn thread_sleeps() -> u64 {
    // SAFETY: a `rusage` is all integers, and is a valid place to write to.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(this::USAGE_OF_THREAD, &mut usage);
        usage
    };
    usage.ru_nvcsw as u64
}
