//! A column's type and layout, from the way that its expression ends.

use std::sync::Arc;

use super::Compiler;
use crate::batch::LayoutOptions;
use crate::ops::roles::{BatchOp, Content, Roles};
use crate::ops::{AxisPadding, Key, Pads};
use crate::plan::expr::{Expr, Node};
use crate::plan::{BatchStep, Column, Plan};
use crate::types::{Error, Result, ValueType, hash_text};

impl Compiler<'_> {
    pub(super) fn add_column(&mut self, expr: &Expr, channels_last: bool) -> Result<()> {
        let column = if let Node::Apply { input, op } = &*expr.0
            && let Node::Batch(batch_op) = &*input.0
            && let Some(part) = op.roles().takes_part
        {
            let column = self.batch_column(batch_op, part);
            column.map_err(|e| e.at(format_args!("{} ({})", self.location(), batch_op.name())))?
        } else {
            self.sample_column(expr, channels_last)?
        };
        self.plan.columns.push(column);
        Ok(())
    }

    /// A column that is filled a sample at a time.
    fn sample_column(&mut self, expr: &Expr, channels_last: bool) -> Result<Column> {
        let (unpadded, mut paddings) = expr.without_padding();
        let views = self.add_typed(unpadded, Roles::default())?;
        let (plan, first) = (&*self.plan, views.steps[0]);
        let types: Vec<_> = views.steps.iter().map(|&step| &plan.steps[step].value_type).collect();
        let mut value_type = shared_type(&types).map_err(|error| error.at(self.location()))?;
        let channels_last = channels_last
            && types.iter().all(|each| matches!(each, ValueType::Image(image) if !image.layered));
        let mut options =
            LayoutOptions { views: views.count(), channels_last, ..LayoutOptions::default() };

        match &mut paddings[..] {
            [] => paddings.extend(plan.implied_padding(first)),
            [only] => *only = only.extending(plan.implied_padding(first)),
            _ => {}
        }
        let pads = (!paddings.is_empty()).then(|| Pads::new(&paddings, &value_type, channels_last));
        let pads = pads.transpose().map_err(|e| e.at(self.location_after(first, Pads::NAME)))?;
        let pads = pads.map(|pads| pads.made_dense(plan.has_axis_of_objects(first)));
        if let Some(Pads { longest, shape, .. }) = &pads {
            value_type = ValueType::Array { dtype: longest.dtype, shape: shape.clone() };
            options.longest = Some(longest.clone()).filter(|longest| !longest.margins.is_empty());
        }
        let copied = plan.steps[first]
            .field()
            .filter(|&field| !views.stacked && pads.is_none() && plan.data.is_flat(field));
        let name = self.column.to_owned();
        Ok(Column { name, value_type, options, steps: views.steps, copied, pads })
    }

    /// A column that takes one part of a batch op. The op runs once for all such columns.
    fn batch_column(&mut self, op: &Arc<dyn BatchOp>, part: &Key) -> Result<Column> {
        op.check()?;
        let parts = op.parts();
        let part = part.position(&parts)?;
        let (column, steps) = ((self.plan.columns.len(), part), &mut self.plan.batch_steps);
        match steps.iter_mut().find(|step| Arc::ptr_eq(&step.op, op)) {
            Some(step) => step.columns.push(column),
            None => {
                let (op, rng_key) = (Arc::clone(op), hash_text(self.column));
                steps.push(BatchStep { op, rng_key, columns: vec![column] });
            }
        }
        let (name, value_type) = (self.column.to_owned(), parts[part].1.clone());
        let options = LayoutOptions { whole: true, ..LayoutOptions::default() };
        Ok(Column { name, value_type, options, steps: Vec::new(), copied: None, pads: None })
    }

    /// The error for any use of a batch op but as columns of its parts.
    pub(super) fn refuse_ops_after(&self, op: &dyn BatchOp) -> Error {
        let parts: Vec<_> = op.parts().iter().map(|(name, _)| format!("[{name:?}]")).collect();
        let listed = match &parts[..] {
            [others @ .., last] if !others.is_empty() => {
                format!("{} and {last}", others.join(", "))
            }
            _ => parts.concat(),
        };
        self.refuse(format_args!("{} is drawn a batch at a time, and takes no ops", op.name()))
            .remedy(format!("Make columns of its {listed} as they are."))
    }
}

/// The type that holds each of a column's views.
fn shared_type(types: &[&ValueType]) -> Result<ValueType> {
    let mut shared = types[0].clone();
    if let ValueType::Parts(parts) = &shared {
        let first = parts.first().map_or("", |(name, _)| name);
        let remedy = format!("Take one, as in [{first:?}].");
        return Err(Error::spec(format!("it is {shared}")).remedy(remedy));
    }
    for &other in types.iter().filter(|&&other| other != types[0]) {
        let images = [types[0], other].map(|each| matches!(each, ValueType::Image(_)));
        shared = match (shared.tensor(), other.tensor()) {
            (Some((dtype, own)), Some((its_dtype, its)))
                if (dtype, own.len(), images[0]) == (its_dtype, its.len(), images[1]) =>
            {
                let shape = own.into_iter().zip(its).map(|(own, its)| own.filter(|_| own == its));
                ValueType::Array { dtype, shape: shape.collect() }
            }
            _ => {
                return Err(Error::spec(format!("it stacks {} with {other}", types[0]))
                    .remedy("Give the views one type, or make columns of them."));
            }
        };
    }
    Ok(shared)
}

impl Plan {
    /// Whether the first axis of a value has one mask for each object, and so stays ragged.
    fn has_axis_of_objects(&self, step: usize) -> bool {
        match &self.steps[step].value_type {
            ValueType::Image(image) => image.layered,
            ValueType::Array { shape, .. } if shape.len() == 3 => {
                self.chain_steps(step).any(|step| step.content.current == Content::InstanceMasks)
            }
            _ => false,
        }
    }

    /// The padding that an earlier op, such as a tokenizer, wants for a row that is one of its parts.
    fn implied_padding(&self, step: usize) -> Option<AxisPadding> {
        let op = self.chain_steps(step).find_map(|step| step.roles().pads_parts)?;
        let part = self.chain_steps(step).find_map(|step| step.roles().takes_part)?;
        let is_row = self.steps[step].value_type.tensor()?.1 == [None];
        op.padding_of(part).filter(|_| is_row)
    }
}
