//! From expressions to a plan, with every mistake found before any work.
//!
//! Views are unrolled here: each gets steps of its own, and only a column knows of several.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::expr::{Expr, Node};
use super::{Action, Plan, Spec, Step};
use crate::ops::roles::BuiltIn;
use crate::ops::{Pads, Settle};
use crate::sys::{Budget, Simd};
use crate::types::{DType, Error, Result, ValueType, hash_text, keyed, unknown};
use crate::{Dataset, Field};

const MOST_VIEWS: usize = 1024;
/// Each sample has room for the value of every step.
const MOST_STEPS: usize = 1 << 16;
/// What sets the keys of views apart from all others.
const VIEWS: u64 = u64::MAX;

impl Plan {
    pub fn new(spec: &Spec, budget: &Arc<Budget>) -> Result<Self> {
        if spec.columns.is_empty() {
            return Err(Error::spec("there are no columns").remedy("Ask for at least one."));
        }
        let mut plan = Self {
            data: spec.data.clone(),
            steps: Vec::new(),
            tasks: Vec::new(),
            columns: Vec::new(),
            drawn: Vec::new(),
            files: Vec::new(),
            channels_last: spec.settings.channels_last,
            simd: Simd::chosen(),
            budget: Arc::clone(budget),
            example_scratch: Mutex::default(),
        };
        let mut checker =
            Checker { plan: &mut plan, planned: HashMap::new(), column: String::new(), draws: 0 };
        for (name, expr) in &spec.columns {
            (checker.column, checker.draws) = (name.clone(), 0);
            checker.add_column(name, expr)?;
        }
        (plan.tasks, plan.example_scratch) = (plan.schedule(), Mutex::default());
        Ok(plan)
    }
}

/// The steps that give an expression: one for each view if it is `stacked`, and else just one.
#[derive(Clone)]
pub(super) struct Views {
    pub steps: Vec<usize>,
    pub stacked: bool,
}

impl Views {
    pub fn count(&self) -> Option<usize> {
        self.stacked.then_some(self.steps.len())
    }
}

/// A plan that is being made.
pub(super) struct Checker<'p> {
    pub plan: &'p mut Plan,
    planned: HashMap<*const Node, Views>,
    column: String,
    /// The column's random ops so far. Counting across its inputs makes their draws independent.
    draws: u64,
}

impl Checker<'_> {
    /// The steps that give `expr`. An expression that several columns share belongs to the first.
    pub fn add(&mut self, expr: &Expr) -> Result<Views> {
        if let Some(views) = self.planned.get(&Arc::as_ptr(&expr.0)) {
            return Ok(views.clone());
        }
        let views = match &*expr.0 {
            Node::Field(names) => Views { steps: vec![self.add_field(names)?], stacked: false },
            Node::Apply { input, op } => match expr.without_padding() {
                (_, calls) if calls.is_empty() => self.add_op(input, |_| Ok(Arc::clone(op)), op)?,
                (input, calls) => {
                    self.add_op(input, |input| Ok(Arc::new(Pads::new(&calls, input, false)?)), op)?
                }
            },
            Node::Inputs(exprs) => {
                self.add_each(exprs, |checker, inputs| Ok(checker.add_gather(inputs, false)))?
            }
            Node::Follow { pair: [follower, leader], mask } => {
                let pair = [follower.clone(), leader.without_padding().0.clone()];
                self.add_each(&pair, |checker, pair| checker.add_follow(pair[0], pair[1], *mask))?
            }
            Node::Views { input, n } => self.add_stack(std::iter::repeat_n(input, *n))?,
            Node::Stack(exprs) => self.add_stack(exprs.iter())?,
            Node::BlockMask(_) => {
                return Err(self.refuse("block_mask is drawn a batch at a time, and takes no ops").remedy(
                    "Make columns of its [\"masks\"], [\"indices\"] and [\"weights\"] as they are.",
                ));
            }
        };
        if self.plan.steps.len() > MOST_STEPS {
            return Err(self.refuse(format_args!("all views together have over {MOST_STEPS} ops")));
        }
        self.planned.insert(Arc::as_ptr(&expr.0), views.clone());
        Ok(views)
    }

    /// The same, in a type that `taker`, or else a column, takes. A step that this needs counts as
    /// part of the one before it, in messages and in the keys of draws.
    pub fn add_settled(&mut self, expr: &Expr, taker: Option<&Arc<dyn BuiltIn>>) -> Result<Views> {
        let mut views = self.add(expr)?;
        for step in &mut views.steps {
            let Step { ref value_type, ref place, ops, draws, .. } = self.plan.steps[*step];
            let settler =
                taker.map_or_else(|| Settle::of(value_type, None), |op| op.infer_type(value_type));
            if let Some(settler) = settler {
                *step = self.plan.apply(settler, *step, 0, place.clone(), (ops, draws))?;
            }
        }
        Ok(views)
    }

    /// What messages call the op that comes after so many `ops`.
    pub fn place(&self, ops: usize, name: &str) -> String {
        format!("column {:?}, op {} ({name})", self.column, ops + 1)
    }

    fn refuse(&self, cause: impl std::fmt::Display) -> Error {
        Error::spec(format!("column {:?}: {cause}", self.column))
    }

    fn add_stack<'e>(&mut self, exprs: impl ExactSizeIterator<Item = &'e Expr>) -> Result<Views> {
        let count = exprs.len();
        if !(1..=MOST_VIEWS).contains(&count) {
            return Err(
                self.refuse(format_args!("it can have 1 to {MOST_VIEWS} views, not {count}"))
            );
        }
        let step = |expr| match self.add(expr)? {
            Views { steps, stacked: false } => Ok(steps[0]),
            _ => Err(self
                .refuse("it has views of views")
                .remedy("Use views() or stack() once in a column.")),
        };
        Ok(Views { steps: exprs.map(step).collect::<Result<_>>()?, stacked: true })
    }

    /// Calls `add` with the steps of `exprs` for each view. One without views serves them all.
    fn add_each(
        &mut self,
        exprs: &[Expr],
        mut add: impl FnMut(&mut Self, Vec<usize>) -> Result<usize>,
    ) -> Result<Views> {
        let inputs =
            exprs.iter().map(|expr| self.add_settled(expr, None)).collect::<Result<Vec<_>>>()?;
        let mut counts = inputs.iter().filter_map(Views::count);
        let count = counts.next();
        if let Some((count, other)) = count.zip(counts.find(|&other| Some(other) != count)) {
            return Err(self.refuse(format_args!("it pairs {count} views with {other}")));
        }
        let of_view =
            |view| inputs.iter().map(|each| each.steps[view % each.steps.len()]).collect();
        let steps = (0..count.unwrap_or(1)).map(|view| add(self, of_view(view)));
        Ok(Views { steps: steps.collect::<Result<_>>()?, stacked: count.is_some() })
    }

    fn add_field(&mut self, names: &[String]) -> Result<usize> {
        let (place, stored) = (format!("column {:?}", self.column), self.plan.data.fields());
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
        if let Some(step) =
            self.plan.steps.iter().position(reads_it).filter(|_| field < stored.len())
        {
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
                let checkpoints = Box::new(self.plan.data.checkpoints(name));
                (Action::Read { fields, checkpoints }, value_type.clone())
            }
            Some(0) => (Action::Index, ValueType::scalar(DType::I64)),
            Some(_) => (Action::Valid, ValueType::scalar(DType::Bool)),
        };
        let origin = self.plan.steps.len();
        self.plan.steps.push(Step {
            action,
            value_type,
            place,
            origin,
            ops: 0,
            draws: 0,
            repeats: None,
        });
        Ok(origin)
    }

    pub fn add_gather(&mut self, inputs: Vec<usize>, lazy: bool) -> usize {
        let steps = || inputs.iter().map(|&input| &self.plan.steps[input]);
        let parts = steps().enumerate().map(|(at, step)| (at.to_string(), step.value_type.clone()));
        let value_type = ValueType::Parts(parts.collect());
        let ops = steps().map(|step| step.ops).max().unwrap_or(0);
        let draws = steps().map(|step| step.draws).max().unwrap_or(0);
        let (origin, place) = (self.plan.steps.len(), format!("column {:?}", self.column));
        let action = Action::Gather { inputs, lazy };
        self.plan.steps.push(Step { action, value_type, place, origin, ops, draws, repeats: None });
        origin
    }

    /// Adds `op` after each view of `input`, in the form that `suited` gives it for a type.
    fn add_op(
        &mut self,
        input: &Expr,
        suited: impl Fn(&ValueType) -> Result<Arc<dyn BuiltIn>>,
        op: &Arc<dyn BuiltIn>,
    ) -> Result<Views> {
        let Views { steps: inputs, stacked } = self.add_settled(input, Some(op))?;
        let before =
            inputs.iter().map(|&input| self.plan.steps[input].draws).fold(self.draws, u64::max);
        self.draws = before + u64::from(op.is_random());
        let mut steps = Vec::new();
        for (view, &input) in inputs.iter().enumerate() {
            // Views stay one for as long as they cannot differ, so that they share a decode.
            if view > 0 && inputs[view - 1] == input && op.roles().lazy && !op.is_random() {
                steps.push(steps[view - 1]);
                continue;
            }
            let Step { ops, ref value_type, .. } = self.plan.steps[input];
            let place = self.place(ops, &op.name());
            let op = suited(value_type).map_err(|error| error.at(&place))?;

            let key = keyed(hash_text(&self.column), before);
            let key = if stacked { keyed(keyed(key, VIEWS), view as u64) } else { key };
            // An op that draws without saying so still gets numbers that no other op has.
            let key = if op.is_random() { key } else { keyed(key, ops as u64) };
            steps.push(self.plan.apply(op, input, key, place, (ops + 1, self.draws))?);
        }
        Ok(Views { steps, stacked })
    }
}

impl Plan {
    /// Checks `op`, fits it to the data, and adds its step.
    pub(super) fn apply(
        &mut self,
        op: Arc<dyn BuiltIn>,
        input: usize,
        key: u64,
        place: String,
        (ops, draws): (usize, u64),
    ) -> Result<usize> {
        if op.roles().caches {
            return self.add_cached(input, &place, (ops, draws));
        }
        let Step { origin, ref value_type, .. } = self.steps[input];
        let checked =
            |op: &Arc<dyn BuiltIn>| op.output(value_type).map_err(|error| error.at(&place));
        checked(&op)?;
        let op = op.fitted(&mut |visit| self.show_examples(input, visit))?.unwrap_or(op);
        let took_bytes = *value_type == ValueType::Bytes;
        let (value_type, action) = (checked(&op)?, Action::Apply { op, input, key });
        if value_type == ValueType::Bytes && !took_bytes {
            let field = match &self.steps[origin].action {
                Action::Read { fields, .. } => self.data.fields()[fields[0]].name.as_str(),
                _ => "",
            };
            let store = self.data.checkpoints(&format!("{field}\0{}", self.files.len()));
            self.files.push((self.steps.len(), store));
        }
        self.steps.push(Step { action, value_type, place, origin, ops, draws, repeats: None });
        Ok(self.steps.len() - 1)
    }
}
