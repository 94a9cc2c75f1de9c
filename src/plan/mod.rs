//! The spec, and its check into a plan: typed steps that make one sample.

mod cached;
mod check;
mod column;
#[cfg(feature = "cli")]
mod examine;
mod examples;
mod expr;
mod follow;
mod meaning;
mod run;
mod schedule;
mod spec;

use std::sync::{Arc, Mutex};

pub use expr::{Expr, block_mask, field, first_field, inputs, stack};
pub(crate) use meaning::{Meaning, Role};
pub use spec::OnError;
pub(crate) use spec::{Settings, Spec};

use self::cached::Cached;
use self::column::{Drawn, Output};
use self::schedule::Task;
use crate::Dataset;
use crate::batch::LayoutOptions;
use crate::batching::SampleKey;
use crate::ops::roles::BuiltIn;
use crate::storage::CheckpointStore;
use crate::sys::{Budget, Scratch, Simd};
use crate::types::ValueType;

/// All that is done for each sample. Every type in it has been checked.
pub(crate) struct Plan {
    pub data: Dataset,
    /// Each comes after its input.
    steps: Vec<Step>,
    tasks: Vec<Task>,
    columns: Vec<Output>,
    drawn: Vec<Drawn>,
    /// The ops that give bytes of their own, such as `read_file`. One field may name several
    /// files, so each has its own checkpoints.
    files: Vec<(usize, CheckpointStore)>,
    channels_last: bool,
    simd: Simd,
    budget: Arc<Budget>,
    /// Holds the first records' JSON while the plan is being checked.
    example_scratch: Mutex<Option<Scratch>>,
}

struct Step {
    action: Action,
    value_type: ValueType,
    /// What messages call it, such as `column "image", op 1 (decode_image)`.
    place: String,
    /// The step that read the field which this value comes from.
    origin: usize,
    /// The ops, and the random ops, up to and including this one.
    ops: usize,
    draws: u64,
    /// The leader's step, if this one follows it.
    repeats: Option<usize>,
}

enum Action {
    /// Takes the first of `fields` that the record has.
    Read {
        fields: Vec<usize>,
        checkpoints: Box<CheckpointStore>,
    },
    Index,
    Valid,
    Apply {
        op: Arc<dyn BuiltIn>,
        input: usize,
        key: u64,
    },
    /// Makes parts of these steps' values. If it is `lazy`, so is the op that takes them.
    Gather {
        inputs: Vec<usize>,
        lazy: bool,
    },
    Cached(Box<Cached>),
}

impl Action {
    /// The steps whose values it takes.
    fn inputs(&self) -> &[usize] {
        match self {
            Self::Read { .. } | Self::Index | Self::Valid => &[],
            Self::Apply { input, .. } => std::slice::from_ref(input),
            Self::Gather { inputs, .. } => inputs,
            Self::Cached(cached) => std::slice::from_ref(&cached.input),
        }
    }

    /// Those of them that must be computed before it. A cache computes its own, on a miss.
    fn computed_inputs(&self) -> &[usize] {
        if let Self::Cached(_) = self { &[] } else { self.inputs() }
    }
}

impl Plan {
    /// Whether any field is read a record at a time, and so may need the record's shard.
    pub fn reads_records(&self) -> bool {
        let reads = |step: usize| {
            matches!(self.steps[step].action, Action::Read { .. } | Action::Cached(_))
        };
        self.tasks.iter().any(|task| matches!(*task, Task::Compute(step) if reads(step)))
    }

    /// `step` and all that it comes from by way of `inputs`, in order.
    fn ancestors(&self, step: usize, inputs: fn(&Action) -> &[usize]) -> Vec<usize> {
        let mut needed = vec![false; step + 1];
        needed[step] = true;
        for later in (0..=step).rev() {
            if needed[later] {
                inputs(&self.steps[later].action).iter().for_each(|&input| needed[input] = true);
            }
        }
        (0..=step).filter(|&earlier| needed[earlier]).collect()
    }

    /// Each column's name, type and form.
    pub fn columns(&self) -> impl Iterator<Item = (String, ValueType, LayoutOptions)> {
        self.columns.iter().map(|out| (out.name.clone(), out.value_type.clone(), out.form.clone()))
    }
}
