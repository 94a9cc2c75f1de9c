//! Ops that number a string, such as `hash`, on a field that holds several: a window of text, or
//! a stored list of strings. Both are read as JSON text.

use std::sync::Arc;

use crate::ops::EachString;
use crate::ops::roles::BuiltIn;
use crate::plan::{Action, Plan};
use crate::types::{Result, ValueType};

impl Plan {
    /// Makes `op` number each string of its `input`, where that has several.
    pub(super) fn fit_to_lists(
        &self,
        op: Arc<dyn BuiltIn>,
        input: usize,
    ) -> Result<Arc<dyn BuiltIn>> {
        let numbers_strings = op.roles().elementwise && op.roles().casts_to.is_none();
        let Some(field) = self.text_field_of(input).filter(|_| numbers_strings) else {
            return Ok(op);
        };
        let mut lengths: Vec<_> =
            self.data.source().window_sizes(field).into_iter().map(Some).collect();
        if lengths.is_empty() && EachString::fits(&mut |visit| self.visit_examples(input, visit))? {
            lengths.push(None);
        }
        Ok(lengths.into_iter().fold(op, EachString::around))
    }

    /// The field that the text of `step` is read from. From text to text, as with `lower`, a list
    /// stays one.
    fn text_field_of(&self, step: usize) -> Option<usize> {
        self.chain_steps(step)
            .take_while(|step| step.value_type == ValueType::Text && !step.roles().user_code)
            .take_while(|step| !matches!(step.action, Action::ReadDrawn { .. }))
            .find_map(|step| step.field())
    }
}
