//! From expressions to a plan, with every mistake found before any work.

use std::collections::HashMap;
use std::sync::Arc;

use super::expr::{Expr, Node};
use super::{Action, Output, Plan, Spec, Step};
use crate::ops::Settle;
use crate::sys::{Budget, Simd};
use crate::types::{DType, Error, Result, ValueType, hash_text, keyed, unknown};
use crate::{Dataset, Field, Op};

impl Plan {
    pub fn new(spec: &Spec, budget: &Arc<Budget>) -> Result<Self> {
        if spec.columns.is_empty() {
            return Err(Error::spec("there are no columns").remedy("Ask for at least one."));
        }
        let mut plan = Self {
            data: spec.data.clone(),
            steps: Vec::new(),
            early: Vec::new(),
            announced: Vec::new(),
            late: Vec::new(),

            columns: Vec::new(),

            channels_last: spec.settings.channels_last,
            simd: Simd::chosen(),
            budget: Arc::clone(budget),
        };
        let mut planned = HashMap::new();
        for (name, expr) in &spec.columns {
            let step = plan.add(expr, name, &mut 0, &mut planned)?;
            let step = plan.settled(step, None)?;
            plan.announce(step);
            if let ValueType::Parts(parts) = &plan.steps[step].value_type {
                let cause = format!("column {name:?} is {}", plan.steps[step].value_type);
                let first = parts.first().map_or("", |(name, _)| name);
                return Err(Error::spec(cause).remedy(format!("Take one, as in [{first:?}].")));
            }
            let copied = match &plan.steps[step].action {
                Action::Read { fields, .. } => {
                    plan.data.source().flat(fields[0]).map(|_| fields[0])
                }
                _ => None,
            };
            plan.columns.push(Output { name: name.clone(), step, copied });
        }
        let Self { steps, columns, early, .. } = &mut plan;
        early.retain(|&step| {
            let followed =
                steps[step + 1..].iter().any(|later| later.action.inputs().contains(&step));
            followed || columns.iter().any(|column| column.step == step && column.copied.is_none())
        });
        Ok(plan)
    }

    /// The step that gives `expr`. An expression that several columns share belongs to the first.
    /// `drawn` counts the column's random ops, so that those of two inputs draw independently.
    fn add(
        &mut self,
        expr: &Expr,
        column: &str,
        drawn: &mut u64,
        planned: &mut HashMap<*const Node, usize>,
    ) -> Result<usize> {
        if let Some(&step) = planned.get(&Arc::as_ptr(&expr.0)) {
            return Ok(step);
        }
        let step = match &*expr.0 {
            Node::Field(names) => self.add_field(names, column)?,
            Node::Apply { input, op } => {
                let input = self.add(input, column, drawn, planned)?;
                let input = self.settled(input, Some(op))?;
                self.add_op(op, input, column, drawn)?
            }
            Node::Inputs(exprs) => {
                let inputs = exprs.iter().map(|expr| {
                    let input = self.add(expr, column, drawn, planned)?;
                    self.settled(input, None)
                });
                let inputs = inputs.collect::<Result<_>>()?;
                self.add_gather(inputs, column)
            }
        };
        planned.insert(Arc::as_ptr(&expr.0), step);
        Ok(step)
    }

    fn add_field(&mut self, names: &[String], column: &str) -> Result<usize> {
        let (place, stored) = (format!("column {column:?}"), self.data.fields());
        let known =
            || stored.iter().map(|f| f.name.as_str()).chain([Dataset::INDEX, Dataset::VALID]);
        let find = |name: &String| known().position(|known| known == name);
        let mut fields: Vec<_> = names.iter().filter_map(find).collect();
        let wanted = names.first().map_or("", String::as_str);
        let field = *fields.first().ok_or_else(|| unknown("field", wanted, known()).at(&place))?;
        // `_index` and `_valid` are never missing, and never stand in.
        fields.retain(|&field| field < stored.len());
        let reads_it =
            |step: &Step| matches!(&step.action, Action::Read { fields: f, .. } if *f == fields);
        if let Some(step) = self.steps.iter().position(reads_it).filter(|_| field < stored.len()) {
            return Ok(step);
        }
        let (action, value_type) = match field.checked_sub(stored.len()) {
            None => {
                let Field { name, value_type } = &stored[field];
                let mut others = fields.iter().map(|&other| &stored[other]);
                if let Some(other) = others.find(|other| other.value_type != *value_type) {
                    let (other, its_type) = (&other.name, &other.value_type);
                    let cause = format!("{name:?} is {value_type}, but {other:?} is {its_type}");
                    return Err(Error::spec(cause).at(&place).remedy("Name fields of one type."));
                }
                let checkpoints = Box::new(self.data.checkpoints(field));
                (Action::Read { fields, checkpoints }, value_type.clone())
            }
            Some(0) => (Action::Index, ValueType::scalar(DType::I64)),
            Some(_) => (Action::Valid, ValueType::scalar(DType::Bool)),
        };
        let origin = self.steps.len();
        self.steps.push(Step { action, value_type, place, origin, ops: 0, draws: 0 });
        self.early.push(origin);
        Ok(origin)
    }

    fn add_gather(&mut self, inputs: Vec<usize>, column: &str) -> usize {
        inputs.iter().for_each(|&input| self.announce(input));
        let steps = || inputs.iter().map(|&input| &self.steps[input]);
        let parts = steps().enumerate().map(|(at, step)| (at.to_string(), step.value_type.clone()));
        let value_type = ValueType::Parts(parts.collect());
        let ops = steps().map(|step| step.ops).max().unwrap_or(0);
        let draws = steps().map(|step| step.draws).max().unwrap_or(0);
        let (origin, place) = (self.steps.len(), format!("column {column:?}"));
        self.steps.push(Step {
            action: Action::Gather(inputs),
            value_type,
            place,
            origin,
            ops,
            draws,
        });
        self.late.push(origin);
        origin
    }

    fn add_op(
        &mut self,
        op: &Arc<dyn Op>,
        input: usize,
        column: &str,
        drawn: &mut u64,
    ) -> Result<usize> {
        let Step { origin, ops, draws, ref value_type, .. } = self.steps[input];
        let draws = draws.max(*drawn);
        let place = format!("column {column:?}, op {} ({})", ops + 1, op.name());
        let checked = |op: &Arc<dyn Op>| op.output(value_type).map_err(|error| error.at(&place));
        checked(op)?;
        let op = op
            .fitted(&mut |visit| self.show_examples(input, visit))?
            .unwrap_or_else(|| Arc::clone(op));
        let value_type = checked(&op)?;

        // An op that draws without saying so still gets numbers that no other op has.
        let key = keyed(hash_text(column), draws);
        let key = if op.is_random() { key } else { keyed(key, ops as u64) };
        let (ops, draws, step) = (ops + 1, draws + u64::from(op.is_random()), self.steps.len());
        *drawn = draws;
        if op.is_lazy() && self.early.contains(&input) {
            self.early.push(step);
        } else {
            self.announce(input);
            self.late.push(step);
        }
        let action = Action::Apply { op, input, key };
        self.steps.push(Step { action, value_type, place, origin, ops, draws });
        Ok(step)
    }

    /// A step that gives the value of `input` in a type that `taker`, or else a column, takes.
    /// It counts as part of `input`, in messages and in the keys of draws.
    fn settled(&mut self, input: usize, taker: Option<&Arc<dyn Op>>) -> Result<usize> {
        let Step { ref value_type, ref place, ops, .. } = self.steps[input];
        let settler =
            taker.map_or_else(|| Settle::of(value_type, None), |op| op.settler(value_type));
        let (Some(settler), place) = (settler, place.clone()) else { return Ok(input) };
        let step = self.add_op(&settler, input, "", &mut 0)?;
        (self.steps[step].place, self.steps[step].ops) = (place, ops);
        Ok(step)
    }

    /// Notes that the value of `step` is going to be computed.
    fn announce(&mut self, step: usize) {
        if matches!(self.steps[step].value_type, ValueType::Image(_)) && self.early.contains(&step)
        {
            self.announced.push(step);
        }
    }
}
