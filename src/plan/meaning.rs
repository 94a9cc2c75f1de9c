//! What each column's numbers stand for, as far as the ops that made them tell.

use std::any::Any;

use super::follow::{follows_as_mask, holds_boxes};
use super::{Action, Plan};
use crate::ops::roles::Content;
use crate::types::ValueType;

/// What one view of a column is.
pub(crate) struct Meaning {
    pub role: Role,
    /// The last step that moved it. Values that have the same one lie on each other.
    pub geometry: Option<usize>,
    /// The mean and the deviation that its pixels were turned into floats with.
    pub floats: Option<(Vec<f64>, Vec<f64>)>,
    /// The field that it comes from, if any.
    pub field: String,
    /// No op has touched it.
    pub is_as_stored: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Image,
    /// A picture of ids, or of other stored values.
    Ids,
    /// A mask for each object.
    Objects,
    Boxes,
    Audio,
    /// It tells nothing of the sample.
    Unseen,
    Other,
}

impl Plan {
    /// For each view of each column. A column that is made a batch at a time has none.
    pub fn meanings(&self) -> Vec<Vec<Meaning>> {
        let views = |steps: &[usize]| steps.iter().map(|&step| self.meaning(step)).collect();
        self.columns.iter().map(|column| views(&column.steps)).collect()
    }

    fn meaning(&self, step: usize) -> Meaning {
        let ops = || {
            self.chain(step).filter_map(|step| match &self.steps[step].action {
                Action::Apply { op, .. } => Some(&**op),
                _ => None,
            })
        };
        let typed = || ops().map(|op| op as &dyn Any);
        let field = self.chain(step).find_map(|step| match &self.steps[step].action {
            Action::Read { fields, .. } => Some(self.data.fields()[fields[0]].name.clone()),
            _ => None,
        });
        let image = self.chain(step).find_map(|step| match self.steps[step].value_type {
            ValueType::Image(image) => Some(image),
            _ => None,
        });
        let (field, followed) = (field.unwrap_or_default(), typed().find_map(follows_as_mask));
        let gives = |content| ops().any(|op| op.roles().gives == content);
        let role = match image {
            _ if gives(Content::PixelMask) => Role::Unseen,
            _ if gives(Content::InstanceMasks) => Role::Objects,
            Some(image) if image.layered => Role::Objects,
            Some(image) if image.raw || followed == Some(true) => Role::Ids,
            Some(_) => Role::Image,
            None if gives(Content::Audio) => Role::Audio,
            None if holds_boxes(&self.steps[step].value_type)
                && (followed.is_some() || field == "boxes") =>
            {
                Role::Boxes
            }
            None => Role::Other,
        };
        let floats = ops().find_map(|op| op.roles().normalizes);
        let floats = floats.map(|(mean, std)| (mean.to_vec(), std.to_vec()));
        let (geometry, is_as_stored) = (self.repeated(step).next(), ops().next().is_none());
        Meaning { role, geometry, floats, field, is_as_stored }
    }
}
