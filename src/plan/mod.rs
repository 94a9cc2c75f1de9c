//! The spec, and its check into a plan: typed steps that make one sample.

mod check;
mod expr;
mod run;
mod settings;
mod spec;

use std::sync::Arc;

pub use expr::{Expr, field, first_field, inputs};
pub(crate) use run::Ticket;
pub use settings::OnError;
pub(crate) use settings::Settings;
pub(crate) use spec::Spec;

use crate::storage::CheckpointStore;
use crate::sys::{Budget, Simd};
use crate::types::ValueType;
use crate::{Dataset, Op};

/// All that is done for each sample. Every type in it has been checked.
pub(crate) struct Plan {
    pub data: Dataset,
    /// Each comes after its input.
    steps: Vec<Step>,
    /// The steps that compute no pixels, which run first.
    early: Vec<usize>,
    /// Those of them whose images are then computed, once for each use.
    announced: Vec<usize>,
    late: Vec<usize>,
    columns: Vec<Output>,
    channels_last: bool,
    simd: Simd,
    budget: Arc<Budget>,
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
        op: Arc<dyn Op>,
        input: usize,
        key: u64,
    },
    /// Makes parts of these steps' values.
    Gather(Vec<usize>),
}

impl Action {
    /// The steps whose values it takes.
    fn inputs(&self) -> &[usize] {
        match self {
            Self::Read { .. } | Self::Index | Self::Valid => &[],
            Self::Apply { input, .. } => std::slice::from_ref(input),
            Self::Gather(inputs) => inputs,
        }
    }
}

struct Output {
    name: String,
    step: usize,
    /// The flat field that this column is a plain copy of. It needs no step to be run.
    copied: Option<usize>,
}

impl Plan {
    /// Each column's name and type.
    pub fn columns(&self) -> impl Iterator<Item = (String, ValueType)> {
        self.columns.iter().map(|out| (out.name.clone(), self.steps[out.step].value_type.clone()))
    }
}
