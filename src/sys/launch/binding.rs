//! The cores that `torchrun --numa-binding` has given to this rank and to the others.
//!
//! It sets no variable to say so. It narrows each rank's affinity to a NUMA node, a socket, a core
//! complex or a share of a node, so any two ranks have either the same cores or none in common.

use std::fs;

use crate::sys::os::affinity_of;

/// How the launcher has bound the ranks, where it has given this one fewer cores than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Binding {
    /// The cores of the launcher itself.
    pub launcher_cores: u64,
    /// The launcher's children that are bound. Some may not have started yet.
    pub bound_ranks: u64,
    /// Those of them that have this rank's cores, this one included.
    pub sharing_ranks: u64,
}

impl Binding {
    pub fn of_this_process() -> Option<Self> {
        // A rank may have been started by way of a shell script.
        let mut ancestors = std::iter::successors(parent_of(std::process::id()), |&p| parent_of(p));
        let launcher = ancestors.find(|&process| !is_rank(process))?;
        let (own, unbound) = (affinity_of(0)?, affinity_of(launcher)?);
        if own.len() >= unbound.len() {
            return None;
        }
        let processes = fs::read_dir("/proc").ok()?.flatten();
        let children = processes
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|&process| parent_of(process) == Some(launcher));
        let mut binding = Self { launcher_cores: unbound.len(), bound_ranks: 0, sharing_ranks: 0 };
        for cores in children.filter_map(affinity_of) {
            binding.bound_ranks += u64::from(cores != unbound);
            binding.sharing_ranks += u64::from(cores == own);
        }
        Some(binding)
    }
}

fn parent_of(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    parent.trim().parse().ok().filter(|&parent| parent != 0)
}

/// Whether torchrun started `process`, or an ancestor of it.
fn is_rank(process: u32) -> bool {
    let variables = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    variables.split(|&byte| byte == 0).any(|entry| entry.starts_with(b"TORCHELASTIC_RUN_ID="))
}
