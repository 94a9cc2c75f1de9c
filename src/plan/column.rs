//! A column: how its expression ends, and how its values get into an arena.

use std::any::Any;
use std::sync::Arc;

use super::check::Checker;
use super::expr::{Expr, Node};
use super::{Action, Plan};
use crate::batch::{Arena, LayoutOptions, Rows};
use crate::ops::{BlockMask, Get, InstanceMasks, Pads};
use crate::sys::Scratch;
use crate::types::{Error, ImageType, Result, Rng, Stage, ValueType, hash_text, keyed};
use crate::{Sample, Value};

pub(super) struct Output {
    pub name: String,
    pub value_type: ValueType,
    pub form: LayoutOptions,
    /// One for each view. A column that is made a batch at a time has none.
    pub steps: Vec<usize>,
    /// The flat field that this column is a plain copy of. It needs no step to be run.
    pub copied: Option<usize>,
    pads: Option<Pads>,
}

/// A `block_mask`, with the columns that take its parts.
pub(super) struct Drawn {
    expr: Expr,
    mask: BlockMask,
    key: u64,
    /// Each column, and its part.
    columns: Vec<(usize, usize)>,
}

impl Checker<'_> {
    pub fn add_column(&mut self, name: &str, expr: &Expr) -> Result<()> {
        if let Node::Apply { input, op } = &*expr.0
            && let Node::BlockMask(mask) = &*input.0
            && let Some(get) = (&**op as &dyn Any).downcast_ref()
        {
            let added = self.plan.add_drawn(name, input, mask, get);
            return added.map_err(|error| error.at(format_args!("column {name:?} (block_mask)")));
        }
        let (unpadded, mut calls) = expr.without_padding();
        let views = self.add_settled(unpadded, None)?;
        let plan = &*self.plan;
        let types: Vec<_> = views.steps.iter().map(|&step| &plan.steps[step].value_type).collect();
        let mut value_type =
            shared_type(&types).map_err(|e| e.at(format_args!("column {name:?}")))?;
        let channels_last = plan.channels_last
            && types.iter().all(|each| matches!(each, ValueType::Image(image) if !image.layered));
        let mut form =
            LayoutOptions { views: views.count(), channels_last, ..LayoutOptions::default() };

        let first = &plan.steps[views.steps[0]];
        #[cfg(feature = "tokenizers")]
        let implied = plan.token_padding(views.steps[0]).filter(|_| calls.is_empty());
        #[cfg(not(feature = "tokenizers"))]
        let implied: Option<crate::ops::PadTo> = None;
        calls.extend(implied.as_ref());
        let pads = (!calls.is_empty()).then(|| Pads::new(&calls, &value_type, channels_last));
        let pads = pads.transpose().map_err(|error| error.at(self.place(first.ops, "pad_to")))?;
        let pads = pads.map(|pads| pads.made_dense(plan.lists_objects(views.steps[0])));
        if let Some(Pads { longest, shape, .. }) = &pads {
            value_type = ValueType::Array { dtype: longest.dtype, shape: shape.clone() };
            form.longest = Some(longest.clone()).filter(|longest| !longest.margins.is_empty());
        }
        let copied = match &first.action {
            Action::Read { fields, .. } if !views.stacked && pads.is_none() => {
                plan.data.source().flat(fields[0]).map(|_| fields[0])
            }
            _ => None,
        };
        let (name, steps) = (name.to_owned(), views.steps);
        self.plan.columns.push(Output { name, value_type, form, steps, copied, pads });
        Ok(())
    }
}

/// The type that holds each of a column's views.
fn shared_type(types: &[&ValueType]) -> Result<ValueType> {
    let mut shared = types[0].clone();
    if let ValueType::Parts(parts) = &shared {
        let first = parts.first().map_or("", |(name, _)| name);
        return Err(
            Error::spec(format!("it is {shared}")).remedy(format!("Take one, as in [{first:?}]."))
        );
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
    /// Whether the first axis of a value has one mask for each object, however many they are.
    fn lists_objects(&self, step: usize) -> bool {
        let splits = |step: usize| match (&self.steps[step].value_type, &self.steps[step].action) {
            (ValueType::Image(image), _) => image.layered,
            (_, Action::Apply { op, .. }) => (&**op as &dyn Any).is::<InstanceMasks>(),
            _ => false,
        };
        match &self.steps[step].value_type {
            ValueType::Image(image) => image.layered,
            ValueType::Array { shape, .. } => shape.len() == 3 && self.chain(step).any(splits),
            _ => false,
        }
    }

    fn add_drawn(&mut self, name: &str, expr: &Expr, mask: &BlockMask, get: &Get) -> Result<()> {
        let parts = mask.parts()?;
        let part = get.part(&parts)?;
        let (value_type, column) = (parts[part].1.clone(), (self.columns.len(), part));
        match self.drawn.iter_mut().find(|drawn| Arc::ptr_eq(&drawn.expr.0, &expr.0)) {
            Some(drawn) => drawn.columns.push(column),
            None => {
                let (expr, mask, key) = (expr.clone(), mask.clone(), hash_text(name));
                self.drawn.push(Drawn { expr, mask, key, columns: vec![column] });
            }
        }
        let (name, form) =
            (name.to_owned(), LayoutOptions { whole: true, ..LayoutOptions::default() });
        let steps = Vec::new();
        self.columns.push(Output { name, value_type, form, steps, copied: None, pads: None });
        Ok(())
    }

    /// The padding that a row of tokens, or of their mask, has asked the batch for.
    #[cfg(feature = "tokenizers")]
    fn token_padding(&self, step: usize) -> Option<crate::ops::PadTo> {
        let ops = || {
            self.chain(step).filter_map(|step| match &self.steps[step].action {
                Action::Apply { op, .. } => Some(&**op as &dyn Any),
                _ => None,
            })
        };
        let tokenize: &crate::ops::Tokenize = ops().find_map(|op| op.downcast_ref())?;
        let part: &Get = ops().find_map(|op| op.downcast_ref())?;
        let is_row = self.steps[step].value_type.tensor()?.1 == [None];
        tokenize.batch_padding(part).filter(|_| is_row)
    }

    /// Fills the columns that are made a batch at a time. `draws` is the batch's own key.
    pub fn finish(&self, arena: &mut Arena, draws: u64, scratch: &mut Scratch) -> Result<()> {
        self.drawn.iter().try_for_each(|Drawn { mask, key, columns, .. }| {
            let parts = mask.draw(arena.rows(), &mut Rng::new(keyed(draws, *key)), scratch);
            let stored = parts.and_then(|parts| {
                let mut columns = columns.iter();
                Ok(columns.try_for_each(|&(column, part)| arena.set_whole(column, parts[part]))?)
            });
            scratch.reset();
            stored
        })
    }

    /// Puts each view of one column into `row`.
    #[inline(always)]
    pub(super) fn store(
        &self,
        values: &[Value<'_>],
        column: usize,
        rows: &mut Rows<'_>,
        row: usize,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let Output { steps, pads, form, .. } = &self.columns[column];
        for (view, &step) in steps.iter().enumerate() {
            let whole;
            let value = match &values[step] {
                Value::Clip(clip) => {
                    // A ragged column takes any number of channels.
                    pads.iter().try_for_each(|_| clip.check_channels())?;
                    whole = Value::Array(clip.whole()?);
                    &whole
                }
                value => value,
            };
            sample.stopwatch.enter(Stage::Pack);
            let (shape, bytes) = match (value, pads) {
                (Value::Array(array), None) => (array.shape(), array.bytes()),
                (Value::Text(text), _) => (&[][..], text.as_bytes()),
                (Value::Bytes(bytes), _) => (&[][..], *bytes),
                (Value::Parts(_) | Value::Clip(_), _) => unreachable!("a column holds neither"),
                (Value::Missing(why), _) => {
                    return Err(Error::data(why).remedy(
                        "Give a value with fill_missing(), name alternatives in field(), or pass \
                         on_error=\"skip\".",
                    ));
                }
                (Value::Image(image), None) => {
                    // A ragged column takes any number of channels.
                    if let ValueType::Image(declared @ ImageType { size: Some(_), .. }) =
                        self.steps[step].value_type
                    {
                        image.check_shape(declared)?;
                    }
                    let place = rows.place(column, view, row, &image.shape(), image.bytes())?;
                    image.write(place, form.channels_last, sample)?;
                    continue;
                }
                (Value::Array(array), Some(pads)) => {
                    let shape = pads.shape_for(array.shape(), sample)?;
                    let place = rows.place(column, view, row, shape, pads.bytes(shape))?;
                    pads.write_array(*array, place, shape);
                    continue;
                }
                (Value::Image(image), Some(pads)) => {
                    let shape = pads.shape_for(&image.shape(), sample)?;
                    let place = rows.place(column, view, row, shape, pads.bytes(shape))?;
                    pads.write_image(image, place, shape, sample)?;
                    continue;
                }
            };
            rows.place(column, view, row, shape, bytes.len())?.copy_from_slice(bytes);
        }
        Ok(())
    }
}
