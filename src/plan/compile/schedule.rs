//! The order in which a sample's steps are run.
//!
//! It goes in rounds. Each begins with the ops that compute, and goes on with all the lazy ones
//! that can follow them. Then each lazy image is told which of its regions will be read, so that
//! one decode can serve every view.

use crate::plan::{Action, Plan, Task};
use crate::types::ValueType;

impl Plan {
    /// The tasks of the columns that are `wanted`, by their numbers.
    pub(super) fn schedule(&self, wanted: impl Fn(usize) -> bool) -> Vec<Task> {
        let is_image = |step: usize| matches!(self.steps[step].value_type, ValueType::Image(_));
        // A step is in `uses` once for each column or computing op that reads its value.
        let stored = self
            .columns
            .iter()
            .enumerate()
            .filter(|&(at, column)| wanted(at) && column.copied.is_none());
        let mut uses: Vec<_> = stored.flat_map(|(_, column)| column.steps.clone()).collect();
        let mut needed = vec![false; self.steps.len()];
        uses.iter().for_each(|&step| needed[step] = true);
        for (at, step) in self.steps.iter().enumerate().rev() {
            if needed[at] {
                let inputs = step.action.computed_inputs();
                inputs.iter().for_each(|&input| needed[input] = true);
                uses.extend(inputs.iter().filter(|_| !step.action.is_lazy()));
            }
        }

        // A step is `unread` if its image has been through lazy ops only.
        let (mut rounds, mut unread) = (Vec::<usize>::new(), Vec::<bool>::new());
        for step in &self.steps {
            let (inputs, lazy) = (step.action.computed_inputs(), step.action.is_lazy());
            let after = inputs.iter().map(|&input| rounds[input]).max().unwrap_or(0);
            rounds.push(after + usize::from(!lazy));
            unread.push(lazy && inputs.first().is_none_or(|&from| unread[from] || !is_image(from)));
        }
        let announced = uses.into_iter().filter(|&step| is_image(step) && unread[step]);
        let steps = (0..self.steps.len()).filter(|&step| needed[step]);
        let mut tasks: Vec<_> =
            steps.map(Task::Compute).chain(announced.map(Task::Announce)).collect();
        tasks.sort_by_key(|&task| {
            let (Task::Compute(step) | Task::Announce(step)) = task;
            (rounds[step], task)
        });
        tasks
    }
}

impl Action {
    fn is_lazy(&self) -> bool {
        match self {
            Self::Apply { op, .. } => op.roles().lazy,
            Self::Gather { lazy, .. } => *lazy,
            Self::Read { .. } | Self::Index | Self::Valid | Self::Source | Self::Cached(_) => true,
            Self::Draw(_) | Self::ReadDrawn { .. } => true,
        }
    }
}
