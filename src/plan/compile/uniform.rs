//! Which columns a `ShapeBatcher` makes dense: those whose shape follows from its expression's.

use super::Compiler;
use crate::ops::roles::Roles;
use crate::plan::{Action, Expr, Plan};
use crate::types::{Result, ValueType};

impl Compiler<'_> {
    /// Call it after all the columns are added, so that their draws stay as they are.
    pub(super) fn mark_uniform_columns(&mut self, expr: &Expr) -> Result<()> {
        (self.column, self.random_ops) = ("expr", 0);
        let key = self.add_typed(expr.without_padding().0, Roles::default())?.steps[0];
        let plan = &*self.plan;
        let all: Vec<_> = (0..plan.steps.len()).collect();
        // Expressions that are written alike give one shape, whether or not they are shared.
        let hashes =
            plan.hashes(&all, &|op| Ok(op.cache_key().unwrap_or_else(|| format!("{op:p}"))))?;
        let keeps_shape = |&step: &usize| {
            let is_image = |step: usize| matches!(plan.steps[step].value_type, ValueType::Image(_));
            plan.shape_input(step).filter(|&input| {
                is_image(step) && is_image(input) && !plan.steps[step].is_geometry()
            })
        };
        let agreeing: Vec<_> =
            std::iter::successors(Some(key), keeps_shape).map(|step| hashes[step]).collect();
        let follows =
            |&step: &usize| plan.shape_chain(step).any(|step| agreeing.contains(&hashes[step]));
        let uniform: Vec<_> =
            plan.columns.iter().map(|column| column.steps.iter().all(follows)).collect();
        self.plan
            .columns
            .iter_mut()
            .zip(uniform)
            .for_each(|(column, uniform)| column.options.uniform = uniform);
        Ok(())
    }
}

impl Plan {
    /// `step`, the step whose shape decides its shape, the one that decides that, and so on.
    pub(in crate::plan) fn shape_chain(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(step), |&step| self.shape_input(step))
    }

    /// The step whose shape alone decides that of `step`, whatever the values and the draws.
    fn shape_input(&self, step: usize) -> Option<usize> {
        let own = &self.steps[step];
        let (Roles { user_code, draws_size, .. }, &input) =
            (own.roles(), own.action.inputs().first()?);
        let input = match (&self.steps[input].action, &own.value_type) {
            _ if user_code || draws_size => return None,
            // A follower has its leader's height and width, but channels of its own.
            (Action::Gather { inputs, .. }, ValueType::Image(image)) => {
                image.channels?;
                // Without geometry to repeat, its inputs are itself and its leader.
                own.repeats.unwrap_or(if let [_, leader] = inputs[..] { leader } else { inputs[0] })
            }
            (Action::Draw(_), _) => return None,
            _ => input,
        };
        own.value_type.tensor().and(self.steps[input].value_type.tensor()).map(|_| input)
    }
}
