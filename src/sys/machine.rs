//! The cores and the memory that this process may use.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

/// The cores that affinity and the cgroup's quota leave to this process.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The number of ranks on this machine, as its launcher tells it.
pub fn local_ranks() -> usize {
    // Lightning tells only the world size. Ranks that meet on the loopback are all here.
    let is_local = env::var("MASTER_ADDR").is_ok_and(|at| at == "127.0.0.1" || at == "localhost");
    ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"]
        .into_iter()
        .chain(is_local.then_some("WORLD_SIZE"))
        .find_map(|name| env::var(name).ok()?.parse().ok().filter(|&ranks| ranks > 0))
        .unwrap_or(1)
}

/// The bytes of memory in the machine, or in this process's cgroup if that is less.
pub fn memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, page) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let machine = (pages as u64).saturating_mul(page as u64);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_memory(&groups, Path::new("/sys/fs/cgroup")).map_or(machine, |limit| limit.min(machine))
}

/// The lowest memory limit among the cgroups in `groups` and their ancestors, of either version.
fn cgroup_memory(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (base, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(|group| fs::read_to_string(base.join(group).join(file)).ok())
            .filter_map(|text| text.trim().parse::<u64>().ok())
            .min()
    };
    groups.lines().filter_map(limit_of).min()
}

/// The bytes of this process's resident memory that no file backs, or 0 where Linux does not say.
pub fn anonymous_memory() -> u64 {
    // Unlike the counters in `status`, this is exact.
    let fields = fs::read_to_string("/proc/self/smaps_rollup").unwrap_or_default();
    let field = fields.lines().find_map(|line| line.strip_prefix("Anonymous:"));
    field.and_then(|kib| kib.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0) * 1024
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
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_ancestor_sets_the_memory_in_both_cgroup_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/memory.max", "3000\n"),
            ("job/task/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/box/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_memory("0::/job/task\n", mount.path()), Some(3000));
        assert_eq!(cgroup_memory("5:cpu:/job\n4:memory:/box\n", mount.path()), Some(2000));
        assert_eq!(cgroup_memory("0::/elsewhere\n", mount.path()), None);
    }
}
