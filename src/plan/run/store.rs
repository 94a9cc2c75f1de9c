//! Writes a sample's value into its row of a column.

use crate::batch::Rows;
use crate::plan::{Column, Plan};
use crate::types::{Error, ImageType, Result, Stage, ValueType};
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
                    // Only a padded column needs the declared channels. A ragged one takes any.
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
                (Value::Parts(_) | Value::Clip(_) | Value::File(_), _) => {
                    unreachable!("a column holds none of these")
                }
                (Value::Missing(why), _) => {
                    return Err(Error::data(why).remedy(
                        "Give a value with fill_missing(), name alternatives in field(), or pass \
                         on_error=\"skip\".",
                    ));
                }
                (Value::Image(image), None) => {
                    // An image of no fixed size goes in a ragged column, which takes any channels.
                    if let ValueType::Image(declared @ ImageType { size: Some(_), .. }) =
                        self.steps[step].value_type
                    {
                        image.check_shape(declared)?;
                    }
                    let slot = rows.place(column, view, row, &image.shape(), image.bytes())?;
                    image.store(slot, options.channels_last, sample)?;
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
}
