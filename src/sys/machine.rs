//! The cores and the memory that this process may use.

use std::path::Path;
use std::time::Duration;

use super::{Launch, cgroup};

/// This rank's share of the cores that affinity and the cgroups' quotas allow.
pub(crate) fn cores(launch: &Launch) -> usize {
    let machine = sysconf(libc::_SC_NPROCESSORS_ONLN);
    let quota = cgroup::cores(Path::new("/"));
    let affinity = affinity_of(0).map_or(machine, |cores| cores.len());
    launch.share_of_cores(affinity, machine, quota) as usize
}

/// A bit for each core. A `cpu_set_t` ends at 1024 cores.
#[derive(PartialEq, Eq)]
pub(super) struct CoreSet([u64; 128]);

impl CoreSet {
    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }
}

/// The cores that a process may run on, or with 0, the calling thread.
pub(super) fn affinity_of(process: u32) -> Option<CoreSet> {
    let (process, mut mask) = (process.try_into().ok()?, [0u64; 128]);
    // SAFETY: the mask has the size that is stated, and is aligned as a `cpu_set_t` is.
    let status =
        unsafe { libc::sched_getaffinity(process, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    (status == 0).then_some(CoreSet(mask))
}

/// The bytes of memory in the machine, or in this process's cgroup if that is less.
pub fn memory() -> u64 {
    let machine = sysconf(libc::_SC_PHYS_PAGES).saturating_mul(sysconf(libc::_SC_PAGESIZE));
    cgroup::memory(Path::new("/")).map_or(machine, |limit| limit.min(machine))
}

pub(super) fn sysconf(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) as u64 }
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

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// How often the calling thread has gone to sleep, as for a disk. Waiting for a core does not count.
pub(crate) fn thread_sleeps() -> u64 {
    // SAFETY: a `rusage` is all integers, and is a valid place to write to.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    usage.ru_nvcsw as u64
}

/// Makes the C allocator return what has been freed, which glibc otherwise keeps for each thread.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Asks the processor to start loading `value`.
#[inline]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
