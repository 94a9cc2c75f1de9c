//! Writes values into columns: a sample's into its row, and plain copies and the parts of batch
//! ops many rows at a time.

use crate::batch::{Arena, Rows};
use crate::plan::{BatchStep, Column, Plan};
use crate::sys::Scratch;
use crate::types::{Error, ImageType, Result, Rng, Stage, ValueType, keyed};
use crate::{Sample, Value};

impl Plan {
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
        let Column { steps, pads, options, .. } = &self.columns[column];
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
                    let slot = rows.place(column, view, row, &image.shape(), image.bytes())?;
                    image.write(slot, options.channels_last, sample)?;
                    continue;
                }
                (Value::Array(array), Some(pads)) => {
                    let shape = pads.shape_for(array.shape(), sample)?;
                    let slot = rows.place(column, view, row, shape, pads.bytes(shape))?;
                    pads.write_array(*array, slot, shape);
                    continue;
                }
                (Value::Image(image), Some(pads)) => {
                    let shape = pads.shape_for(&image.shape(), sample)?;
                    let slot = rows.place(column, view, row, shape, pads.bytes(shape))?;
                    pads.write_image(image, slot, shape, sample)?;
                    continue;
                }
            };
            rows.place(column, view, row, shape, bytes.len())?.copy_from_slice(bytes);
        }
        Ok(())
    }

    /// Fills the columns that are plain copies of flat fields, a column at a time, for the rows
    /// from `first` on. It overwrites `indices` with their records.
    pub fn copy(&self, indices: &mut [u64], rows: &mut Rows<'_>, first: usize) -> Result<()> {
        indices.iter_mut().for_each(|index| *index = self.data.record(*index));
        let flats = || {
            let columns = self.columns.iter().enumerate();
            columns
                .filter_map(|(column, out)| Some((column, self.data.source().flat(out.copied?)?)))
        };
        flats().for_each(|(_, flat)| flat.prefetch(indices));
        for (column, flat) in flats() {
            for (&record, row) in indices.iter().zip(first..) {
                let bytes = flat.bytes(record);
                rows.place(column, 0, row, flat.shape(record), bytes.len())?.copy_from_slice(bytes);
            }
        }
        Ok(())
    }

    /// Runs the batch ops, once all rows are filled. `batch_key` is the batch's own RNG key.
    pub fn finish(&self, arena: &mut Arena, batch_key: u64, scratch: &mut Scratch) -> Result<()> {
        self.batch_steps.iter().try_for_each(|BatchStep { op, rng_key, columns }| {
            let parts = op.apply(arena.rows(), &mut Rng::new(keyed(batch_key, *rng_key)), scratch);
            let stored = parts.and_then(|parts| {
                let mut columns = columns.iter();
                Ok(columns.try_for_each(|&(column, part)| arena.set_whole(column, parts[part]))?)
            });
            scratch.reset();
            stored
        })
    }
}
