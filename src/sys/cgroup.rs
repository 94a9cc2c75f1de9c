//! The limits that control groups of either version set on this process.

use std::fs;
use std::path::{Path, PathBuf};

/// The lowest limit on memory, in bytes. `root` is that of the file system.
pub(super) fn memory(root: &Path) -> Option<u64> {
    let files = ["memory.max", "memory.high", "memory.limit_in_bytes"];
    let limit = |group: &PathBuf| files.iter().filter_map(|file| number(group, file, 0)).min();
    groups(root, "memory").iter().filter_map(limit).min()
}

/// The lowest quota of CPU time, in whole cores.
pub(super) fn cores(root: &Path) -> Option<u64> {
    let quota = |group: &PathBuf| {
        let v2 = || number(group, "cpu.max", 0).zip(number(group, "cpu.max", 1));
        let v1 = || number(group, "cpu.cfs_quota_us", 0).zip(number(group, "cpu.cfs_period_us", 0));
        v2().or_else(v1).and_then(|(time, period)| time.checked_div(period))
    };
    groups(root, "cpu").iter().filter_map(quota).min()
}

/// One word of a group's file. "max" and -1, which mean no limit, give `None`.
fn number(group: &Path, file: &str, word: usize) -> Option<u64> {
    fs::read_to_string(group.join(file)).ok()?.split_whitespace().nth(word)?.parse().ok()
}

/// The folders of this process's groups that may have `controller`, and of all their ancestors.
fn groups(root: &Path, controller: &str) -> Vec<PathBuf> {
    let [memberships, mounts] = ["cgroup", "mountinfo"].map(|file| {
        let bytes = fs::read(root.join("proc/self").join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let has_controller = |list: &str| list.split(',').any(|name| name == controller);
    let own_folder = |mount: &str| {
        let (mount_fields, file_system) = mount.split_once(" - ")?;
        let is_unified = match file_system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, controllers] if has_controller(controllers) => false,
            _ => return None,
        };
        let (_, group) = (memberships.lines())
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
            .find(|(list, _)| if is_unified { list.is_empty() } else { has_controller(list) })?;
        // A container is often shown only its own part of the tree.
        let mut words = mount_fields.split(' ').skip(3);
        let (shown, point) = (words.next()?, root.join(words.next()?.trim_start_matches('/')));
        Some((point, Path::new(group).strip_prefix(shown).unwrap_or(Path::new(""))))
    };
    (mounts.lines().filter_map(own_folder))
        .flat_map(|(point, group)| group.ancestors().map(move |group| point.join(group)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The memory and the cores under a tree of these files, mounted below `/cg`.
    fn limits(groups: &str, mounts: &str, files: &[(&str, &str)]) -> (Option<u64>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        let own = [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)];
        for (file, text) in own.iter().chain(files) {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        (memory(root.path()), cores(root.path()))
    }

    #[test]
    fn the_tightest_ancestor_holds_in_version_2() {
        let mounts = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
                      30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
        let files = [
            ("cg/job/memory.max", "3000"),
            ("cg/job/cpu.max", "650000 100000"),
            ("cg/job/task/memory.max", "max"),
            ("cg/job/task/cpu.max", "max 100000"),
            ("cg/job/small/memory.high", "2000"),
            ("cg/job/small/cpu.max", "100000 50000"),
        ];
        assert_eq!(limits("0::/job/task", mounts, &files), (Some(3000), Some(6)));
        assert_eq!(limits("0::/job/small", mounts, &files), (Some(2000), Some(2)));
        assert_eq!(limits("0::/elsewhere", mounts, &files), (None, None));
    }

    #[test]
    fn each_controller_has_its_own_tree_in_version_1() {
        let mounts = "31 20 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                      32 20 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      33 20 0:29 / /cg/memory rw - cgroup cgroup rw,memory\n\
                      34 20 0:30 / /cg/unified rw - cgroup2 cgroup2 rw";
        let files = [
            ("cg/memory/memory.limit_in_bytes", "9223372036854771712"),
            ("cg/memory/box/memory.limit_in_bytes", "2000"),
            ("cg/memory/job/memory.limit_in_bytes", "1000"),
            ("cg/cpu,cpuacct/job/cpu.cfs_quota_us", "400000"),
            ("cg/cpu,cpuacct/job/cpu.cfs_period_us", "100000"),
            ("cg/cpu,cpuacct/job/task/cpu.cfs_quota_us", "-1"),
            ("cg/cpu,cpuacct/job/task/cpu.cfs_period_us", "100000"),
        ];
        let groups = "6:cpuset:/\n5:cpu,cpuacct:/job/task\n4:memory:/box/inner\n0::/";
        assert_eq!(limits(groups, mounts, &files), (Some(2000), Some(4)));
    }

    #[test]
    fn a_container_sees_only_its_part_of_the_tree() {
        let mounts = "33 20 0:29 /docker/a1 /cg/memory ro - cgroup cgroup rw,memory";
        let files = [
            ("cg/memory/memory.limit_in_bytes", "2000"),
            ("cg/memory/job/memory.limit_in_bytes", "1000"),
        ];
        for (group, wanted) in [("/docker/a1", 2000), ("/docker/a1/job", 1000), ("/", 2000)] {
            assert_eq!(limits(&format!("4:memory:{group}"), mounts, &files).0, Some(wanted));
        }
    }
}
