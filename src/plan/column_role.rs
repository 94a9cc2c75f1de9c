//! What each column shows, so that a preview can draw it.

use super::Plan;
use crate::ops::BoxLayout;
use crate::ops::roles::Content;

/// What the plan knows of one view of a column.
pub(crate) struct ColumnRole {
    pub content: Content,
    /// Its last geometry step. Values that have the same one line up with each other.
    pub geometry: Option<usize>,
    /// The mean and standard deviation with which its pixels were turned into floats.
    pub normalization: Option<(Vec<f64>, Vec<f64>)>,
    /// How its numbers are written, if they are boxes.
    pub box_layout: BoxLayout,
    /// The field that it comes from, if any.
    pub field: String,
    /// No op has changed its values.
    pub is_as_stored: bool,
}

impl Plan {
    /// For each view of each column. A column that is made a batch at a time has none.
    pub fn column_roles(&self) -> Vec<Vec<ColumnRole>> {
        let views = |steps: &[usize]| steps.iter().map(|&step| self.column_role(step)).collect();
        self.columns.iter().map(|column| views(&column.steps)).collect()
    }

    fn column_role(&self, last: usize) -> ColumnRole {
        let normalization = self.chain_steps(last).find_map(|step| step.roles().normalizes);
        let field = self.chain_steps(last).find_map(|step| self.field_name(step));
        ColumnRole {
            content: self.steps[last].content.current,
            geometry: self.geometry(last).next(),
            normalization: normalization.map(|(mean, std)| (mean.to_vec(), std.to_vec())),
            box_layout: self.box_layout(last).unwrap_or_default(),
            field: field.unwrap_or_default().to_owned(),
            is_as_stored: self
                .chain_steps(last)
                .all(|step| step.op().is_none() || step.roles().keeps_values),
        }
    }
}
