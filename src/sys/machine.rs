//! The cores and the memory that this process may use.

use std::path::Path;
use std::time::Duration;

use super::{Launch, cgroup, os};

/// This rank's share of the cores that affinity and the cgroups' quotas allow.
pub(crate) fn cores(launch: &Launch) -> usize {
    let machine = sysconf(libc::_SC_NPROCESSORS_ONLN);
    let quota = cgroup::cores(Path::new("/"));
    let affinity = os::affinity_of(0).map_or(machine, |cores| cores.len());
    launch.share_of_cores(affinity, machine, quota) as usize
}

/// The bytes of memory in the machine, or in this process's cgroup if that is less.
pub fn memory() -> u64 {
    let machine = sysconf(libc::_SC_PHYS_PAGES).saturating_mul(page_size() as u64);
    cgroup::memory(Path::new("/")).map_or(machine, |limit| limit.min(machine))
}

/// It is 4 KiB on x86-64, 16 KiB on Apple silicon, and 64 KiB on many Grace hosts.
pub(crate) fn page_size() -> usize {
    sysconf(libc::_SC_PAGESIZE) as usize
}

fn sysconf(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) as u64 }
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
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
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing, and every aarch64 processor has it.
    unsafe {
        let address = std::ptr::from_ref(value);
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = value;
}

/// Tells the compiler that this branch is rare. `std::hint` has this from Rust 1.95, but the code
/// also builds with 1.94, which is conda-forge's latest for aarch64.
#[cold]
#[inline(always)]
pub(crate) fn cold_path() {}
