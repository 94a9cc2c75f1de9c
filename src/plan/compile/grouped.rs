//! Which columns can be computed for a group of rows at once: those made from small fields by ops
//! that treat each number by itself.

use crate::plan::{Action, Column, GroupAction, Grouped, Plan, Step};
use crate::types::ValueType;

impl Plan {
    /// `None` if no column is worth it.
    pub(super) fn grouped(&self) -> Option<Grouped> {
        let mut fits = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            fits.push(
                step.action.inputs().iter().all(|&input| fits[input]) && self.fits_a_group(step),
            );
        }
        let is_grouped = |column: &Column| {
            let is_plain =
                column.copied.is_none() && column.pads.is_none() && column.options.views.is_none();
            matches!(column.steps[..], [step] if is_plain && fits[step] && is_numbers(&self.steps[step]))
        };
        let columns: Vec<_> = self.columns.iter().map(is_grouped).collect();
        let chosen = self.columns.iter().filter(|column| is_grouped(column));
        let steps = self.ancestors_of_columns(chosen, Action::inputs);
        let (reads, steps): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|&step| self.steps[step].field().is_some());
        let steps =
            steps.into_iter().map(|step| (step, self.group_action(&self.steps[step]))).collect();
        (!reads.is_empty()).then(|| Grouped {
            other_tasks: self.schedule(|column| !columns[column]),
            columns,
            reads,
            steps,
        })
    }

    fn group_action(&self, step: &Step) -> GroupAction {
        let (input, roles) = match &step.action {
            Action::Apply { op, input, .. } => (&self.steps[*input].value_type, op.roles()),
            Action::Gather { .. } => return GroupAction::Gather,
            _ => return GroupAction::Index,
        };
        match input {
            _ if roles.fills.is_some() => GroupAction::Fill,
            _ if roles.casts_to.is_some() && *input == step.value_type => GroupAction::Keep,
            ValueType::Text | ValueType::Bytes => GroupAction::ApplyToEach,
            _ => GroupAction::ApplyToAll,
        }
    }

    /// Whether a step can run on a group, given that its inputs can.
    fn fits_a_group(&self, step: &Step) -> bool {
        match &step.action {
            Action::Read { fields, .. } => {
                matches!(fields[..], [field] if is_cell(step) && self.data.source().can_gather(field))
            }
            Action::Index => true,
            Action::Gather { inputs, .. } => {
                inputs.iter().all(|&input| is_numbers(&self.steps[input]))
            }
            Action::Apply { op, input, .. } => {
                let (input, roles) = (&self.steps[*input], op.roles());
                match input.value_type {
                    _ if roles.fills.is_some() => is_cell(input) && is_cell(step),
                    // Strings are taken one by one.
                    ValueType::Text | ValueType::Bytes => roles.elementwise && is_cell(step),
                    _ => roles.elementwise,
                }
            }
            _ => false,
        }
    }
}

fn is_numbers(step: &Step) -> bool {
    matches!(step.value_type, ValueType::Array { .. })
}

/// Whether a step gives one number or string.
fn is_cell(step: &Step) -> bool {
    match &step.value_type {
        ValueType::Array { shape, .. } => shape.is_empty(),
        other => matches!(other, ValueType::Text | ValueType::Bytes),
    }
}
