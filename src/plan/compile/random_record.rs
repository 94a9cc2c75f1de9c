//! The steps of `random_record`: one that draws the record, and one for each field of it.

use std::sync::Arc;

use super::{Compiler, Views, content};
use crate::ops::Key;
use crate::ops::roles::BuiltIn;
use crate::plan::expr::Expr;
use crate::plan::{Action, DrawnField, OpCounts, RecordDraw};
use crate::sampling::Mixed;
use crate::source::Grouping;
use crate::types::{DType, Error, Result, ValueType, hash_text, keyed, unknown};
use crate::{Dataset, Field};

impl Compiler<'_> {
    /// The step that gives the field of `record` that `op` names.
    pub(super) fn add_drawn_field(
        &mut self,
        record: &Expr,
        data: Option<&Dataset>,
        lanes: Option<u64>,
        op: &dyn BuiltIn,
    ) -> Result<usize> {
        let Some(Key::Name(name)) = op.roles().takes_part else {
            return Err(self.refuse_whole_record());
        };
        let (data, location) = (
            data.unwrap_or(&self.plan.data).clone(),
            format!("{} (random_record)", self.location()),
        );
        let input = match self.compiled.get(&Arc::as_ptr(&record.0)) {
            Some(drawn) => drawn.steps[0],
            None => self.add_draw(&data, lanes, &location).map_err(|error| error.at(&location))?,
        };
        self.compiled.insert(Arc::as_ptr(&record.0), Views { steps: vec![input], stacked: false });

        let (stored, number) = (data.fields(), ValueType::scalar(DType::I64));
        let own = [Dataset::INDEX].into_iter().chain(data.is_mix().then_some(Dataset::SOURCE));
        let known = || stored.iter().map(|field| field.name.as_str()).chain(own.clone());
        let field = known().position(|known| known == name);
        let field = field.ok_or_else(|| unknown("field", name, known()).at(&location))?;
        let (field, value_type) = match stored.get(field) {
            Some(Field { name, value_type }) => {
                let checkpoints = Box::new(data.checkpoints(name));
                (DrawnField::Stored { field, checkpoints }, value_type.clone())
            }
            None if field == stored.len() => (DrawnField::Index, number),
            None => (DrawnField::Source, number),
        };
        let counts = self.plan.steps[input].counts;
        let step =
            self.plan.push(Action::ReadDrawn { input, field }, value_type, &location, counts);
        let added = &mut self.plan.steps[step];
        added.content = added.content.then(content::of_field(name), &added.value_type);
        Ok(step)
    }

    fn add_draw(&mut self, data: &Dataset, lanes: Option<u64>, location: &str) -> Result<usize> {
        if data.is_empty() {
            return Err(Error::spec("its dataset is empty"));
        }
        if let Some(lanes @ 1..) = lanes {
            return Err(Error::spec(format!(
                "it draws single records, so lanes can only be 0, not {lanes}"
            )));
        }
        if data.is_streamed() && lanes.or(self.lanes) != Some(0) {
            return Err(Error::spec("it draws single records from shards that must be fetched or unpacked, which would fetch them all the time")
                .remedy("If they all fit in the cache, pass lanes=0 to random_record(). To add the records as rows of their own, use fb.mix."));
        }
        let mixed = |mixture| {
            Mixed::new(Arc::new(Grouping::new(data.clone())), &mixture, Some(0), 0, false)
        };
        let (mixed, rng_key) = (
            data.mixture().map(mixed).transpose()?,
            keyed(hash_text(self.column), self.random_ops),
        );
        self.random_ops += 1;
        let draw = Action::Draw(Box::new(RecordDraw { data: data.clone(), mixed, rng_key }));
        let counts = OpCounts { ops: 0, random_ops: self.random_ops };
        Ok(self.plan.push(draw, ValueType::scalar(DType::I64), location, counts))
    }

    pub(super) fn refuse_whole_record(&self) -> Error {
        self.refuse("random_record is a whole record")
            .remedy("Take one of its fields, as in .field(\"audio\").")
    }
}
