//! What a loader does for each sample: [`spec`] reads it from JSON into expressions, [`compile`]
//! checks those into typed steps, and [`run`] executes the steps.
//!
//! A step here is one node of the plan: a read of a field, or one op on one view. The plan knows
//! ops only by the [`Roles`](crate::ops::roles::Roles) that they declare.
//!
//! A sampler's [`key`] and a [`pack`]'s columns are plans too. They are [`pure`], and run once for
//! every record in a [`pass`].

mod column_role;
mod compile;
mod expr;
mod key;
mod objects;
mod pack;
mod pass;
mod pure;
mod random_record;
mod run;
mod spec;

use std::sync::{Arc, Mutex};

pub(crate) use column_role::ColumnRole;
pub use expr::{Expr, FollowOptions, field, first_field, inputs, stack};
pub(crate) use key::KeyPlan;
pub use objects::Objects;
pub use pack::Pack;
pub(crate) use pass::Pass;
pub use random_record::RandomRecord;
pub(crate) use run::StepsAhead;
pub use spec::{Batcher, OnError, RecordKey, Sampler};
pub(crate) use spec::{BatcherKind, Given, KeySource, SamplerKind, Settings, Spec};

use self::compile::Tracked;
use crate::Dataset;
use crate::batch::LayoutOptions;
use crate::ops::Pads;
use crate::ops::roles::{BatchOp, BuiltIn, FileReader, Roles};
use crate::sampling::Mixed;
use crate::storage::{CheckpointStore, ValueStore};
use crate::sys::{Budget, Scratch, Simd};
use crate::types::ValueType;

/// All that is done for each sample and each batch. Every type in it has been checked.
pub(crate) struct Plan {
    pub data: Dataset,
    /// What is allowed in the columns, but is probably a mistake.
    pub warnings: Vec<String>,
    /// Each comes after its inputs.
    steps: Vec<Step>,
    /// The order in which a sample's steps are run.
    tasks: Vec<Task>,
    grouped: Option<Grouped>,
    columns: Vec<Column>,
    batch_steps: Vec<BatchStep>,
    /// For each step that gives a file's bytes, such as `read_file`. One field may name several
    /// files, so each has its own checkpoints.
    file_checkpoints: Vec<(usize, CheckpointStore)>,
    simd: Simd,
    budget: Arc<Budget>,
    /// Holds the first records' JSON while the plan is being compiled.
    example_scratch: Mutex<Option<Scratch>>,
}

struct Step {
    action: Action,
    value_type: ValueType,
    /// Whether the value is an image, a mask, boxes and so on.
    content: Tracked,
    /// What messages call it, such as `column "image", op 1 (decode_image)`.
    location: String,
    /// The step that read the field which this value comes from.
    origin: usize,
    counts: OpCounts,
    /// The leader's step, if this one repeats it for a follower.
    repeats: Option<usize>,
    /// It gathers the parts of objects, whose steps are its inputs.
    is_objects: bool,
    /// For boxes that have just followed an image, a step that gives an image of its size.
    canvas: Option<usize>,
    /// It gives a file that only decoders of parts take, and so may leave it unread.
    is_read_partly: bool,
}

/// The ops up to and including a step. Messages number ops by the first, and RNG keys by the second.
#[derive(Clone, Copy, Default)]
struct OpCounts {
    ops: usize,
    random_ops: u64,
}

enum Action {
    /// Takes the first of `fields` that the record has.
    Read {
        fields: Vec<usize>,
        checkpoints: Box<CheckpointStore>,
    },
    Index,
    Valid,
    /// The number of the record's part in a mix.
    Source,
    /// Gives the number of a random record.
    Draw(Box<RecordDraw>),
    /// Reads a field of the record that the step `input` drew.
    ReadDrawn {
        input: usize,
        field: DrawnField,
    },
    Apply {
        op: Arc<dyn BuiltIn>,
        input: usize,
        rng_key: u64,
        /// Copies of the op's roles, since every sample needs them.
        takes_missing: bool,
        takes_clips: bool,
    },
    /// Makes parts of these steps' values. If it is `lazy`, so is the op that takes them.
    Gather {
        inputs: Vec<usize>,
        lazy: bool,
        /// If one of this many first parts is missing, so is the whole.
        required: usize,
    },
    Cached(Box<Cached>),
}

struct RecordDraw {
    data: Dataset,
    /// The order of `data`, if it is a mix.
    mixed: Option<Mixed>,
    rng_key: u64,
}

enum DrawnField {
    Stored { field: usize, checkpoints: Box<CheckpointStore> },
    Index,
    Source,
}

/// `cache()`: a value that is read from disk, or on a miss computed and stored.
struct Cached {
    input: usize,
    store: ValueStore,
    /// The steps that compute the value, in order.
    steps: Vec<usize>,
    /// What an entry's stamp is made from.
    dependencies: Vec<Dependency>,
}

/// A step that reads something from outside the plan: a field or a file.
struct Dependency {
    step: usize,
    /// The steps that compute the file's name.
    name_steps: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Compute(usize),
    /// Tells this step's lazy image that its pixels will be read. There is one for each use.
    Announce(usize),
}

struct Column {
    name: String,
    value_type: ValueType,
    options: LayoutOptions,
    /// One for each view. A column that a [`BatchStep`] fills has none.
    steps: Vec<usize>,
    /// The flat field that this column is a plain copy of. It needs no step to be run.
    copied: Option<usize>,
    /// The padding that ends its expression, which is applied as the value is stored.
    pads: Option<Pads>,
}

/// The columns that are computed for a group of rows at once.
struct Grouped {
    /// For each of the plan's columns, whether it is one.
    columns: Vec<bool>,
    /// Their steps that read fields, and their other steps in order.
    reads: Vec<usize>,
    steps: Vec<(usize, GroupAction)>,
    /// What is then left to do for each sample.
    other_tasks: Vec<Task>,
}

/// How a step that reads no field is done for a group.
#[derive(Clone, Copy)]
enum GroupAction {
    Index,
    Gather,
    /// Its op changes nothing.
    Keep,
    /// Its op says what the missing rows get.
    Fill,
    /// Its op is given each row's string.
    ApplyToEach,
    /// Its op is given all rows' numbers.
    ApplyToAll,
}

/// An op that runs once for each batch.
struct BatchStep {
    op: Arc<dyn BatchOp>,
    rng_key: u64,
    /// Each column that it fills, and the part that goes there.
    columns: Vec<(usize, usize)>,
}

impl Action {
    /// The steps whose values it takes.
    fn inputs(&self) -> &[usize] {
        match self {
            Self::Read { .. } | Self::Index | Self::Valid | Self::Source | Self::Draw(_) => &[],
            Self::Apply { input, .. } | Self::ReadDrawn { input, .. } => {
                std::slice::from_ref(input)
            }
            Self::Gather { inputs, .. } => inputs,
            Self::Cached(cached) => std::slice::from_ref(&cached.input),
        }
    }

    /// Those of them that must be computed before it. A cache computes its own, on a miss.
    fn computed_inputs(&self) -> &[usize] {
        if let Self::Cached(_) = self { &[] } else { self.inputs() }
    }
}

impl Step {
    fn op(&self) -> Option<&Arc<dyn BuiltIn>> {
        if let Action::Apply { op, .. } = &self.action { Some(op) } else { None }
    }

    /// Its op's roles. A step without an op has none.
    fn roles(&self) -> Roles<'_> {
        self.op().map_or_else(Roles::default, |op| op.roles())
    }

    /// The field that it reads, or the first of several.
    fn field(&self) -> Option<usize> {
        if let Action::Read { fields, .. } = &self.action { Some(fields[0]) } else { None }
    }

    /// Whether it is a geometry op, or repeats one.
    fn is_geometry(&self) -> bool {
        let roles = self.roles();
        self.repeats.is_some() || roles.moves_pixels.is_some() || roles.crops_axis.is_some()
    }
}

impl Plan {
    /// Each column's name, type and layout options.
    pub fn columns(&self) -> impl Iterator<Item = (String, ValueType, LayoutOptions)> {
        self.columns.iter().map(|c| (c.name.clone(), c.value_type.clone(), c.options.clone()))
    }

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

    /// The [`ancestors`](Self::ancestors) of the first view of each of `columns`, in order.
    fn ancestors_of_columns<'c>(
        &self,
        columns: impl IntoIterator<Item = &'c Column>,
        inputs: fn(&Action) -> &[usize],
    ) -> Vec<usize> {
        let each = columns.into_iter().flat_map(|column| self.ancestors(column.steps[0], inputs));
        let mut all: Vec<_> = each.collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// `step`, its first input, that one's first input, and so on.
    fn chain(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(step), |&step| self.steps[step].action.inputs().first().copied())
    }

    /// The first of the steps that `step` gathers, or else itself.
    fn first_part(&self, step: usize) -> usize {
        match &self.steps[step].action {
            Action::Gather { inputs, .. } => inputs.first().copied().unwrap_or(step),
            _ => step,
        }
    }

    fn chain_steps(&self, step: usize) -> impl Iterator<Item = &Step> {
        self.chain(step).map(|step| &self.steps[step])
    }

    /// The geometry steps that the value of `step` has been through or has followed, latest first.
    fn geometry(&self, step: usize) -> impl Iterator<Item = usize> {
        let own = self.chain(step).filter(|&step| self.steps[step].is_geometry());
        own.map(|step| self.steps[step].repeats.unwrap_or(step))
    }

    /// The op of `step` and the step that gives it a name, if it reads a file.
    fn file_reader(&self, step: usize) -> Option<(&dyn FileReader, usize)> {
        let step = &self.steps[step];
        Some((step.roles().reads_file?, step.action.inputs()[0]))
    }

    /// The name of the field that `step` reads, if it reads one.
    fn field_name(&self, step: &Step) -> Option<&str> {
        Some(&self.data.fields()[step.field()?].name)
    }
}
