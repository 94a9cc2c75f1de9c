//! `Dataset::pack`: its columns are checked, and computed for every document, once.

use std::sync::{Arc, Mutex};

use super::pure::PurePlan;
use super::{Action, Expr, Pass, Plan, Settings, Spec};
use crate::source::pack::{Column, PackFile, Packing, Skipped, Spool};
use crate::source::{PackOptions, PackStrategy};
use crate::sys::Interpreter;
use crate::types::{Array, DType, Error, ErrorKind, Number, Result, ValueType, keyed, lock};
use crate::{Dataset, OnError, Sample, Value};

/// The arguments of [`Dataset::pack`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Pack {
    pub(super) columns: Vec<(String, Expr)>,
    pub(super) options: PackOptions,
    pub(super) on_error: OnError,
    pub(super) threads: Option<usize>,
}

impl Pack {
    /// Rows of `length` positions, with no column yet.
    pub fn new(length: usize) -> Self {
        let options = PackOptions::new(length);
        Self { columns: Vec::new(), options, on_error: OnError::Raise, threads: None }
    }

    /// Adds a column. It must draw nothing, and agree with the others in each document's length.
    pub fn column(mut self, name: impl Into<String>, expr: impl Into<Expr>) -> Self {
        self.columns.push((name.into(), expr.into()));
        self
    }

    /// How documents are put in rows.
    pub fn strategy(mut self, strategy: PackStrategy) -> Self {
        self.options.strategy = strategy;
        self
    }

    /// A token that is added to the end of each document, in every column.
    pub fn separator(mut self, token: i64) -> Self {
        self.options.separator.others = Some(Number::Whole(token.into()));
        self
    }

    /// What one column has in the separator's place.
    pub fn separator_of(mut self, column: impl Into<String>, value: f64) -> Self {
        self.options.separator.set(column.into(), Number::Float(value));
        self
    }

    /// What a column is padded with. 0 by default.
    pub fn pad_value(mut self, column: impl Into<String>, value: f64) -> Self {
        self.options.pad_value.set(column.into(), Number::Float(value));
        self
    }

    /// What replaces the first value of each piece in a column, such as the label that a loss
    /// ignores.
    pub fn start_value(mut self, column: impl Into<String>, value: f64) -> Self {
        self.options.start_value.set(column.into(), Number::Float(value));
        self
    }

    /// The seed of the documents' shuffle, 0 by default. `None` takes them in their stored order.
    pub fn seed(mut self, seed: impl Into<Option<u64>>) -> Self {
        self.options.seed = seed.into();
        self
    }

    /// With [`OnError::Skip`], a bad record is left out, with a [warning](Dataset::warnings).
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// The threads that compute the columns. By default, one for every core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// `arguments` are those of its spec, if it has one.
    pub(super) fn open(
        &self,
        data: &Dataset,
        arguments: Option<serde_json::Value>,
        interpreter: Option<&Arc<dyn Interpreter>>,
    ) -> Result<Dataset> {
        data.refuse_mix("pack")?;
        let mut settings = Settings::default();
        // The other ranks wait meanwhile.
        (settings.threads, settings.world_size) = (self.threads, Some(1));
        settings.check()?;
        let spec = Spec { columns: self.columns.clone(), ..Spec::new(data.clone()) };
        let budget = settings.budget();
        let plan = Plan::new(&spec, &budget)?;

        let (mut columns, mut id) = (Vec::new(), 0);
        for (number, (name, expr)) in self.columns.iter().enumerate() {
            let checked = check_column(&plan, number, expr);
            let (column, hash) =
                checked.map_err(|error| error.at(format_args!("column {name:?}")))?;
            columns.push(column);
            id = keyed(id, hash);
        }
        let (packing, pure) = (Packing::new(data, columns, &self.options)?, PurePlan::new(plan));
        let pass = Pass::new(data.len(), self.threads, &budget, interpreter);
        let stamp = pure.stamp(&pass, "checking documents")?;
        let file = PackFile::open_or_build(&packing, (id, stamp), |spool| {
            self.compute(&pure, packing.columns(), &pass, spool)
        })?;
        match file.skipped() {
            Skipped { first: Some((_, cause)), .. } if self.on_error != OnError::Skip => {
                Err(Error::data(cause).remedy("Fix the record, or pass on_error=\"skip\"."))
            }
            Skipped { first: Some((_, cause)), count } if *count == data.len() => {
                Err(Error::data(format!("every record is bad. The first is {cause}")))
            }
            _ => packing.into_dataset(file, arguments),
        }
    }

    fn compute(
        &self,
        pure: &PurePlan,
        columns: &[Column],
        pass: &Pass<'_>,
        spool: &Spool<'_>,
    ) -> Result<Skipped> {
        let skipped = Mutex::new(Skipped::default());
        pass.runs("packing", &|run, visitor| {
            let mut writer = spool.writer(run.start);
            for index in run {
                let pushed = visitor.visit(|scratch, stopwatch| {
                    if let Some(tokens) = stored_length(&pure.plan.data, columns, index) {
                        return writer.push(tokens, &[]);
                    }
                    pure.compute(index, scratch, stopwatch, |values, sample| {
                        let arrays = arrays_of(&pure.plan, values, sample)?;
                        writer.push(arrays[0].shape()[0], arrays)
                    })
                });
                match pushed {
                    Err(error)
                        if error.kind() == ErrorKind::Data && self.on_error == OnError::Skip =>
                    {
                        writer.skip();
                        let Skipped { count, first } = &mut *lock(&skipped);
                        *count += 1;
                        if first.as_ref().is_none_or(|&(earlier, _)| index < earlier) {
                            *first = Some((index, error.cause().to_owned()));
                        }
                    }
                    outcome => outcome?,
                }
            }
            writer.flush()
        })?;
        Ok(std::mem::take(&mut *lock(&skipped)))
    }
}

impl Dataset {
    /// A dataset of rows of one length, which hold this one's records as documents. No token is
    /// dropped.
    ///
    /// Besides the columns it has `position_ids`, which restart at each piece of a document, and
    /// `segment_ids`, which number the pieces from 1 and are 0 in the padding. The columns are
    /// computed once, into the cache folder. One that is a stored field is read in place.
    ///
    /// ```
    /// use flatbatch::{Array, Columns, Dataset, Pack, Scratch};
    ///
    /// let documents = [Array::new(&[2], &[7i64, 8])?, Array::new(&[1], &[9i64])?];
    /// let data = Dataset::from_columns(Columns::new().ragged("tokens", documents)?)?;
    /// let rows = data.pack(&Pack::new(6).column("tokens", "tokens").separator(1))?;
    /// let scratch = Scratch::default();
    /// assert_eq!(rows.read(0, "tokens", &scratch)?.as_array()?.values::<i64>()?, [7, 8, 1, 9, 1, 0]);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn pack(&self, pack: &Pack) -> Result<Self> {
        pack.open(self, None, None).map_err(|error| error.at("pack"))
    }
}

/// What the pack needs to know of a column, and a hash of its expression.
fn check_column(plan: &Plan, number: usize, expr: &Expr) -> Result<(Column, u64)> {
    let refuse = |cause: String, remedy: &str| Err(Error::spec(cause).remedy(remedy));
    let column = &plan.columns[number];
    let (&[last], None) = (&column.steps[..], column.options.views) else {
        return refuse("it is not one value for each record".into(), "Leave its views out.");
    };
    if let Some(op) = plan.random_op_before(last) {
        let remedy = "A pack is computed once for all epochs. Put that op in the loader's columns.";
        return refuse(format!("it draws random numbers, in {op}"), remedy);
    }
    let value_type = &plan.steps[last].value_type;
    let (dtype, length, item_shape) = match value_type {
        ValueType::Array { dtype, shape } if !shape.is_empty() => {
            (*dtype, &shape[0], shape[1..].iter().copied().collect::<Option<Vec<_>>>())
        }
        ValueType::Array { .. } => {
            let remedy = "A record must be a whole document. Cut single tokens with windows().";
            return refuse(format!("it is one {value_type}, not an array"), remedy);
        }
        _ => {
            let remedy =
                "Tokenize it, as in tokenize(tokenizer, None, padding=False)[\"input_ids\"].";
            return refuse(format!("it is {value_type}, not an array"), remedy);
        }
    };
    let Some(item_shape) = item_shape else {
        let remedy = "Fix the others, as in cast(dtype, shape=(-1, 8)).";
        return refuse(format!("it is {value_type}, but only its first axis may vary"), remedy);
    };
    let is_tokenized = plan.chain_steps(last).any(|step| step.roles().pads_parts.is_some());
    if !expr.without_padding().1.is_empty() || (is_tokenized && length.is_some()) {
        let remedy = "Leave pad_to() out, and give tokenize() padding=False.";
        return refuse("it is padded, and the padding would be packed too".into(), remedy);
    }
    let hashes = plan.hashes(&plan.ancestors(last, Action::inputs), &|op| {
        op.cache_key().ok_or_else(|| {
            Error::spec(format!("it runs {}, which may give another value each time", op.name()))
                .remedy("Promise that a map() is pure, with key=\"v1\".")
        })
    })?;
    let (name, stored) = (column.name.clone(), stored_field(plan, last));
    Ok((Column { name, dtype, item_shape, stored }, hashes[last]))
}

/// The field that `step` reads, or casts, if it can be read again for each row. A row's documents
/// come from anywhere, so their shards must not have to be fetched.
fn stored_field(plan: &Plan, step: usize) -> Option<usize> {
    let read = match plan.steps[step].action {
        Action::Apply { ref op, input, .. } if op.roles().casts_to.is_some() => &plan.steps[input],
        _ => &plan.steps[step],
    };
    let (Action::Read { fields, .. }, ValueType::Array { .. }) = (&read.action, &read.value_type)
    else {
        return None;
    };
    let &[field] = &fields[..] else { return None };
    // A source without a stamp, such as a user's, may give another value each time.
    let is_in_place = !plan.data.is_streamed() && plan.data.source().field_stamp(field).is_some();
    is_in_place.then_some(field)
}

/// A document's length, if all columns are stored and agree in it without being read.
fn stored_length(data: &Dataset, columns: &[Column], index: u64) -> Option<usize> {
    let record = data.record(index);
    let mut lengths = columns.iter().map(|column| data.source().length_of(record, column.stored?));
    lengths.next()?.filter(|&first| lengths.all(|other| other == Some(first)))
}

/// Each column's array, among the `values` of all steps.
fn arrays_of<'a>(
    plan: &Plan,
    values: &[Value<'a>],
    sample: &Sample<'a>,
) -> Result<&'a [Array<'a>]> {
    let empty = Array::from_bytes(DType::U8, &[0], &[])?;
    let arrays = sample.scratch().filled(plan.columns.len(), empty)?;
    for (at, column) in plan.columns.iter().enumerate() {
        let step = column.steps[0];
        arrays[at] = match values[step] {
            Value::Missing(why) => return Err(Error::data(why).in_step(step)),
            value => value.as_array()?,
        };
        let ([first, own], other) = ([0, at].map(|at| arrays[at].shape()[0]), &column.name);
        if own != first {
            return Err(Error::data(format!("it has {first} values, but {other:?} has {own}"))
                .remedy("Give all columns of a pack one length for each document."));
        }
    }
    Ok(arrays)
}
