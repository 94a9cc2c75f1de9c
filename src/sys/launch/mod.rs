//! How many ranks share this machine, as their launcher tells it, and what that leaves to each.

mod binding;

use binding::Binding;

/// What Open MPI, MPICH and MVAPICH call the ranks on the machine.
const MPI: [&str; 3] =
    ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"];

/// The ranks on this machine.
pub(crate) struct Launch {
    pub ranks: u64,
    /// Whether the launcher may have given each rank cores of its own, as SLURM and MPI do.
    binds: bool,
    /// The cores that SLURM gave to all of them.
    allotted: Option<u64>,
    /// Whether torchrun started the ranks. Only their affinities tell if it has bound them.
    is_torchrun: bool,
}

impl Launch {
    /// `world_size` is the loader's, if it was given one.
    pub fn new(world_size: Option<u64>) -> Self {
        Self::from_variables(|name| std::env::var(name).ok(), world_size)
    }

    /// One process that has the machine to itself.
    pub fn alone() -> Self {
        Self::from_variables(|_| None, None)
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>, world_size: Option<u64>) -> Self {
        let number = |name: &str| variable(name)?.parse::<u64>().ok();
        // This is set only under srun, unlike the job's counts, which a lone script has too.
        let slurm = || tasks_on(number("SLURM_NODEID")?, &variable("SLURM_STEP_TASKS_PER_NODE")?);
        // A single task may be another launcher.
        let bound = MPI.into_iter().find_map(number).or_else(slurm).filter(|&ranks| ranks > 1);
        // Lightning and torch.multiprocessing set no local count. If the master is on the loopback
        // address, every rank is on this machine.
        let is_local = variable("MASTER_ADDR")
            .is_some_and(|at| ["127.0.0.1", "localhost", "::1"].contains(&at.as_str()));
        let all = number("WORLD_SIZE").or(world_size).filter(|_| is_local);
        let ranks = number("LOCAL_WORLD_SIZE").or(bound).or(all).unwrap_or(1).max(1);
        Self {
            ranks,
            binds: bound == Some(ranks),
            allotted: number("SLURM_CPUS_ON_NODE"),
            is_torchrun: variable("TORCHELASTIC_RUN_ID").is_some(),
        }
    }

    /// One rank's cores, given those of its `affinity`, of the `machine`, and any cgroup's `quota`.
    pub(super) fn share_of_cores(&self, affinity: u64, machine: u64, quota: Option<u64>) -> u64 {
        let binding = (self.is_torchrun && self.ranks > 1).then(Binding::of_this_process);
        self.share(affinity, machine, quota, binding.flatten())
    }

    fn share(&self, affinity: u64, machine: u64, quota: Option<u64>, by: Option<Binding>) -> u64 {
        // What all the ranks would have together, if each had as much as this one.
        let shared = match by {
            Some(binding) if binding.bound_ranks >= self.ranks => {
                affinity * self.ranks / binding.sharing_ranks.clamp(1, self.ranks)
            }
            Some(binding) => binding.launcher_cores,
            None if self.binds => self.allotted.unwrap_or(machine),
            None => affinity,
        };
        (shared.min(quota.unwrap_or(u64::MAX)) / self.ranks).min(affinity).max(1)
    }
}

/// A node's entry in one of SLURM's lists, in which "8(x2),4" means 8, 8 and 4.
fn tasks_on(mut node: u64, list: &str) -> Option<u64> {
    for entry in list.split(',') {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_divided_once_whether_or_not_the_launcher_binds_them() {
        let srun = "SLURM_NODEID=1 SLURM_STEP_TASKS_PER_NODE";
        for (variables, affinity, quota, wanted) in [
            (String::new(), 16, None, 16),
            (String::new(), 16, Some(0), 1),
            ("LOCAL_WORLD_SIZE=4".into(), 16, None, 4),
            ("LOCAL_WORLD_SIZE=4".into(), 16, Some(8), 2),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=8".into(), 12, None, 12),
            ("OMPI_COMM_WORLD_LOCAL_SIZE=8".into(), 96, None, 12),
            ("MPI_LOCALNRANKS=8".into(), 12, Some(16), 2),
            (format!("{srun}=8(x2) SLURM_CPUS_ON_NODE=48"), 6, None, 6),
            (format!("{srun}=8(x2) SLURM_CPUS_ON_NODE=48"), 48, None, 6),
            (format!("{srun}=8(x2) LOCAL_WORLD_SIZE=8"), 12, None, 12),
            (format!("{srun}=1(x2) LOCAL_WORLD_SIZE=8"), 48, None, 6),
        ] {
            let variable = |name: &str| {
                let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
            };
            let cores = Launch::from_variables(variable, None).share_of_cores(affinity, 96, quota);
            assert_eq!(cores, wanted, "{variables}");
        }
    }

    #[test]
    fn cores_that_torchrun_has_bound_are_divided_among_the_ranks_that_share_them() {
        // The machine has two NUMA nodes of 48 cores, in core complexes of 8.
        for (mode, ranks, affinity, bound_ranks, sharing_ranks, quota, wanted) in [
            ("node", 8, 48, 8, 4, None, 12),
            ("node, with every GPU on one", 4, 48, 4, 4, None, 12),
            ("node, before the others start", 8, 48, 1, 1, None, 12),
            ("node, under a quota", 8, 48, 8, 4, Some(16), 2),
            ("exclusive", 8, 12, 8, 1, None, 12),
            ("core-complex", 8, 8, 8, 1, None, 8),
            ("core-complex, before the others start", 8, 8, 2, 1, None, 8),
            ("core-complex, with more GPUs than complexes", 16, 8, 16, 2, None, 4),
        ] {
            let launch = Launch { ranks, binds: false, allotted: None, is_torchrun: true };
            let binding = Binding { launcher_cores: 96, bound_ranks, sharing_ranks };
            assert_eq!(launch.share(affinity, 96, quota, Some(binding)), wanted, "{mode}");
        }
    }
}
