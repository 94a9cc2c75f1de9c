//! From expressions to a plan, with every mistake found before any work.
//!
//! Views are unrolled here: each gets steps of its own, and only a column knows of several.

mod audio;
mod cache;
mod column;
mod content;
mod examples;
mod follow;
mod grouped;
mod lists;
mod objects;
mod placement;
mod random_record;
mod schedule;
mod uniform;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(super) use content::Tracked;

use super::expr::{Expr, Node};
use super::{Action, BatcherKind, OpCounts, Plan, Spec, Step};
use crate::ops::roles::{BuiltIn, Content, Examples, Roles};
use crate::ops::{Pads, infer_type};
use crate::sys::{Budget, Simd};
use crate::types::{DType, Error, Result, ValueType, hash_text, keyed, unknown};
use crate::{Dataset, Field};

const MAX_VIEWS: usize = 1024;
/// Each sample has room for the value of every step.
const MAX_STEPS: usize = 1 << 16;
/// Mixed into the RNG key, with a view's number, so that each view draws differently.
const VIEW_SALT: u64 = u64::MAX;

impl Plan {
    pub fn new(spec: &Spec, budget: &Arc<Budget>) -> Result<Self> {
        if spec.columns.is_empty() {
            return Err(Error::spec("there are no columns").remedy("Ask for at least one."));
        }
        let mut plan = Self {
            data: spec.data.clone(),
            warnings: Vec::new(),
            steps: Vec::new(),
            tasks: Vec::new(),
            grouped: None,
            columns: Vec::new(),
            batch_steps: Vec::new(),
            file_checkpoints: Vec::new(),
            simd: Simd::requested()
                .map_err(|cause| Error::spec(cause).remedy("Name one of those, or unset it."))?,
            budget: Arc::clone(budget),
            example_scratch: Mutex::default(),
        };
        let (compiled, lanes) = (HashMap::new(), spec.settings.lanes);
        let mut compiler = Compiler { plan: &mut plan, compiled, column: "", random_ops: 0, lanes };
        for (name, expr) in &spec.columns {
            (compiler.column, compiler.random_ops) = (name, 0);
            compiler.add_column(expr, spec.settings.channels_last)?;
        }
        if let Some(BatcherKind::Shape(expr)) = spec.batcher_kind() {
            compiler.mark_uniform_columns(expr).map_err(|error| error.at("ShapeBatcher"))?;
        }
        plan.check_leaders()?;
        plan.mark_partial_reads();
        (plan.tasks, plan.example_scratch) = (plan.schedule(|_| true), Mutex::default());
        plan.grouped = plan.grouped();
        Ok(plan)
    }

    /// Adds a step, which inherits its origin and content from its first input.
    fn push(
        &mut self,
        action: Action,
        value_type: ValueType,
        location: &str,
        counts: OpCounts,
    ) -> usize {
        let number = self.steps.len();
        let input = action.inputs().first().map(|&input| &self.steps[input]);
        let origin = match (&action, input) {
            (Action::Gather { .. } | Action::ReadDrawn { .. }, _) | (_, None) => number,
            (_, Some(input)) => input.origin,
        };
        let gives = match &action {
            Action::Read { fields, .. } => content::of_field(&self.data.fields()[fields[0]].name),
            Action::Apply { op, .. } => op.roles().gives,
            _ => Content::Unknown,
        };
        let content = input.map(|input| input.content).unwrap_or_default().then(gives, &value_type);
        let location = location.to_owned();
        let (repeats, is_objects, canvas) = (None, false, None);
        let step = Step {
            action,
            value_type,
            content,
            location,
            origin,
            counts,
            repeats,
            is_objects,
            canvas,
            is_read_partly: false,
        };
        self.steps.push(step);
        number
    }

    /// Checks `op`, fits it to the data, and adds its step.
    fn push_op(
        &mut self,
        op: Arc<dyn BuiltIn>,
        input: usize,
        rng_key: u64,
        location: &str,
        counts: OpCounts,
    ) -> Result<usize> {
        let Roles { caches, takes_missing, takes_clips, .. } = op.roles();
        if caches {
            return self.push_cached(input, location, counts);
        }
        let input = match op.roles().reads_placement {
            true => self.with_placement(input).map_err(|error| error.at(location))?,
            false => input,
        };
        let input = match op.roles().has_optional_inputs {
            true => self.with_optional_parts(input),
            false => input,
        };
        let op = self.fit_to_sound(op, input).map_err(|error| error.at(location))?;
        if op.roles().takes_whole_text {
            self.warn_of_lists(input, location);
        }
        let op = self.fit_to_lists(op, input)?;
        let Step { origin, value_type: input_type, .. } = &self.steps[input];
        let (origin, input_type) = (*origin, &input_type.clone());
        let output = |op: &dyn BuiltIn| op.output(input_type).map_err(|error| error.at(location));
        output(&*op)?;
        let op = self.with_examples(&*op, input, |examples| op.fitted(examples))?.unwrap_or(op);
        let value_type = output(&*op)?;
        if value_type == ValueType::Bytes && *input_type != ValueType::Bytes {
            let field = self.field_name(&self.steps[origin]).unwrap_or_default();
            let store = self.data.checkpoints(&format!("{field}\0{}", self.file_checkpoints.len()));
            self.file_checkpoints.push((self.steps.len(), store));
        }
        let action = Action::Apply { op, input, rng_key, takes_missing, takes_clips };
        Ok(self.push(action, value_type, location, counts))
    }

    /// Shows `learn` the `input` of `op` in the first records. Of long recordings, only their ends
    /// are read for that.
    fn with_examples<T>(
        &mut self,
        op: &dyn BuiltIn,
        input: usize,
        learn: impl FnOnce(&mut Examples<'_>) -> Result<T>,
    ) -> Result<T> {
        let file = self.first_part(input);
        self.steps[file].is_read_partly = op.roles().audio.decodes_segment();
        let learnt = learn(&mut |visit| self.visit_examples(input, visit));
        self.steps[file].is_read_partly = false;
        learnt
    }

    /// A step like `input` that is missing only if its first part is, and comes from that one's record.
    fn with_optional_parts(&mut self, input: usize) -> usize {
        let Step {
            action: Action::Gather { inputs, lazy, .. }, value_type, location, counts, ..
        } = &self.steps[input]
        else {
            return input;
        };
        let origin = self.steps[self.first_part(input)].origin;
        let action = Action::Gather { inputs: inputs.clone(), lazy: *lazy, required: 1 };
        let step = self.push(action, value_type.clone(), &location.clone(), *counts);
        self.steps[step].origin = origin;
        step
    }
}

/// The steps that give an expression: one for each view if it is `stacked`, and else just one.
#[derive(Clone)]
struct Views {
    steps: Vec<usize>,
    stacked: bool,
}

impl Views {
    fn count(&self) -> Option<usize> {
        self.stacked.then_some(self.steps.len())
    }
}

/// Adds the steps of one column after another to a plan.
struct Compiler<'p> {
    plan: &'p mut Plan,
    compiled: HashMap<*const Node, Views>,
    /// The name of the column that is being added.
    column: &'p str,
    /// The column's random ops so far. Counting across its inputs makes their draws independent.
    random_ops: u64,
    /// The loader's own `lanes`.
    lanes: Option<u64>,
}

impl Compiler<'_> {
    /// The steps that give `expr`. An expression that several columns share belongs to the first.
    fn add(&mut self, expr: &Expr) -> Result<Views> {
        if let Some(views) = self.compiled.get(&Arc::as_ptr(&expr.0)) {
            return Ok(views.clone());
        }
        let views = match &*expr.0 {
            Node::Field(names) => Views { steps: vec![self.add_field(names)?], stacked: false },
            Node::Apply { input, op } => match &*input.0 {
                Node::RandomRecord { data, lanes } => {
                    let step = self.add_drawn_field(input, data.as_ref(), *lanes, &**op)?;
                    Views { steps: vec![step], stacked: false }
                }
                _ => self.add_op(expr, input, op)?,
            },
            Node::RandomRecord { .. } => return Err(self.refuse_whole_record()),
            Node::Inputs(exprs) => {
                self.add_each(exprs, |compiler, inputs| Ok(compiler.add_gather(inputs, false)))?
            }
            Node::Follow { follower, leader, how } => {
                let pair = [follower.clone(), leader.without_padding().0.clone()];
                self.add_each(&pair, |compiler, pair| compiler.add_follow(pair[0], pair[1], how))?
            }
            Node::Objects(objects) => self.add_objects(objects)?,
            Node::Views { input, n } => self.add_stack(std::iter::repeat_n(input, *n))?,
            Node::Stack(exprs) => self.add_stack(exprs.iter())?,
            Node::Batch(op) => return Err(self.refuse_ops_after(&**op)),
        };
        if self.plan.steps.len() > MAX_STEPS {
            return Err(self.refuse(format_args!("all views together have over {MAX_STEPS} ops")));
        }
        self.compiled.insert(Arc::as_ptr(&expr.0), views.clone());
        Ok(views)
    }

    /// Like [`add`](Self::add), with a type inferred from the data where an op with the `next`
    /// roles needs one. That step counts as part of the one before it, in messages and RNG keys.
    fn add_typed(&mut self, expr: &Expr, next: Roles<'_>) -> Result<Views> {
        let mut views = self.add(expr)?;
        for step in &mut views.steps {
            let Step { ref value_type, ref location, counts, .. } = self.plan.steps[*step];
            if let Some(op) = infer_type(value_type, next) {
                *step = self.plan.push_op(op, *step, 0, &location.clone(), counts)?;
            }
        }
        Ok(views)
    }

    /// What messages call the column.
    fn location(&self) -> String {
        format!("column {:?}", self.column)
    }

    /// What messages call the op that comes after `step`.
    fn location_after(&self, step: usize, name: &str) -> String {
        format!("{}, op {} ({name})", self.location(), self.plan.steps[step].counts.ops + 1)
    }

    fn refuse(&self, cause: impl std::fmt::Display) -> Error {
        Error::spec(format!("{}: {cause}", self.location()))
    }

    fn add_stack<'e>(&mut self, exprs: impl ExactSizeIterator<Item = &'e Expr>) -> Result<Views> {
        let count = exprs.len();
        if !(1..=MAX_VIEWS).contains(&count) {
            return Err(self.refuse(format!("it can have 1 to {MAX_VIEWS} views, not {count}")));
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
        let inputs = exprs.iter().map(|expr| self.add_typed(expr, Roles::default()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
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
        let (location, stored) = (self.location(), self.plan.data.fields());
        let source = self.plan.data.is_mix().then_some(Dataset::SOURCE);
        let own = [Dataset::INDEX, Dataset::VALID].into_iter().chain(source);
        let known = || stored.iter().map(|f| f.name.as_str()).chain(own.clone());
        let find = |name: &String| known().position(|known| known == name);
        let mut fields: Vec<_> = names.iter().filter_map(find).collect();
        let wanted = names.first().map_or("", String::as_str);
        let field =
            *fields.first().ok_or_else(|| unknown("field", wanted, known()).at(&location))?;
        // `_index`, `_valid` and `_source` are never missing, and are never a fallback for another field.
        fields.retain(|&field| field < stored.len());
        let reads_it =
            |step: &Step| matches!(&step.action, Action::Read { fields: f, .. } if *f == fields);
        let (action, value_type) = match field.checked_sub(stored.len()) {
            None => {
                if let Some(step) = self.plan.steps.iter().position(reads_it) {
                    return Ok(step);
                }
                let Field { name, value_type } = &stored[field];
                let mut others = fields.iter().map(|&other| &stored[other]);
                if let Some(other) = others.find(|other| other.value_type != *value_type) {
                    let (other, its_type) = (&other.name, &other.value_type);
                    let cause = format!("{name:?} is {value_type}, but {other:?} is {its_type}");
                    return Err(self.refuse(cause).remedy("Name fields of one type."));
                }
                let checkpoints = Box::new(self.plan.data.checkpoints(name));
                (Action::Read { fields, checkpoints }, value_type.clone())
            }
            Some(0) => (Action::Index, ValueType::scalar(DType::I64)),
            Some(1) => (Action::Valid, ValueType::scalar(DType::Bool)),
            Some(_) => (Action::Source, ValueType::scalar(DType::I64)),
        };
        Ok(self.plan.push(action, value_type, &location, OpCounts::default()))
    }

    fn add_gather(&mut self, inputs: Vec<usize>, lazy: bool) -> usize {
        let steps = || inputs.iter().map(|&input| &self.plan.steps[input]);
        let parts = steps().enumerate().map(|(at, step)| (at.to_string(), step.value_type.clone()));
        let value_type = ValueType::Parts(parts.collect());
        let counts = OpCounts {
            ops: steps().map(|step| step.counts.ops).max().unwrap_or(0),
            random_ops: steps().map(|step| step.counts.random_ops).max().unwrap_or(0),
        };
        let action = Action::Gather { required: inputs.len(), inputs, lazy };
        self.plan.push(action, value_type, &self.location(), counts)
    }

    /// Adds `expr`, which is `op` after each view of `input`. A run of padding ops becomes one.
    fn add_op(&mut self, expr: &Expr, input: &Expr, op: &Arc<dyn BuiltIn>) -> Result<Views> {
        let (unpadded, paddings) = expr.without_padding();
        let input = if paddings.is_empty() { input } else { unpadded };
        let Views { steps: inputs, stacked } = self.add_typed(input, op.roles())?;
        let random_ops = inputs.iter().map(|&input| self.plan.steps[input].counts.random_ops);
        let random_before = random_ops.fold(self.random_ops, u64::max);
        self.random_ops = random_before + u64::from(op.is_random());
        let mut steps = Vec::new();
        for (view, &input) in inputs.iter().enumerate() {
            // Views share a step for as long as they cannot differ, so that they share a decode.
            if view > 0 && inputs[view - 1] == input && op.roles().lazy && !op.is_random() {
                steps.push(steps[view - 1]);
                continue;
            }
            let Step { counts: OpCounts { ops, .. }, ref value_type, .. } = self.plan.steps[input];
            let location = self.location_after(input, &op.name());
            let op: Arc<dyn BuiltIn> = if paddings.is_empty() {
                Arc::clone(op)
            } else {
                Arc::new(Pads::new(&paddings, value_type, false).map_err(|e| e.at(&location))?)
            };

            let key = keyed(hash_text(self.column), random_before);
            let key = if stacked { keyed(keyed(key, VIEW_SALT), view as u64) } else { key };
            // An op that draws without saying so still gets numbers that no other op has.
            let rng_key = if op.is_random() { key } else { keyed(key, ops as u64) };
            let counts = OpCounts { ops: ops + 1, random_ops: self.random_ops };
            if let Some(step) = self.add_objects_op(&op, input, &location, counts)? {
                steps.push(step);
                continue;
            }
            let input = self.complete_input(&*op, input, &location)?;
            steps.push(self.plan.push_op(op, input, rng_key, &location, counts)?);
        }
        Ok(Views { steps, stacked })
    }
}
