//! Ops for one string, such as `hash`, on a field that holds several: a window of text, or a
//! stored list of strings. Both are read as JSON text.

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

    /// Warns if `input`, or one of its parts, is a stored list. A warning is not worth fetching a
    /// shard or calling a user's code for.
    pub(super) fn warn_of_lists(&mut self, input: usize, location: &str) {
        if self.data.is_empty()
            || self.data.is_streamed()
            || self.data.source().is_user_code(self.data.record(0))
        {
            return;
        }
        let texts = match &self.steps[input].action {
            Action::Gather { inputs, .. } => inputs.clone(),
            _ => vec![input],
        };
        for text in texts {
            let is_list = || EachString::fits(&mut |visit| self.visit_examples(text, visit));
            if let Some(field) = self.text_field_of(text).filter(|_| is_list().unwrap_or(false)) {
                let warning = format!(
                    "{location}: the field {:?} holds lists of strings, and each list is taken as one \
                     text, with its brackets and quotes.\nTake one string with random_choice() or \
                     [0]. If the JSON itself is meant, put parse_json() first.",
                    self.data.fields()[field].name
                );
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
        }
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
