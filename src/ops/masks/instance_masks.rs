//! `instance_masks`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::Deserialize;

use crate::ops::arguments::{require, wrong_input};
use crate::ops::roles::{BuiltIn, Content, Roles};
use crate::types::{Array, DType, Error, Number, Result, ValueType};
use crate::{Image, Op, Sample, Value};

/// Splits an image of ids into the parts `masks`, `[objects, H, W]` by ascending id, and `labels`,
/// as Hugging Face's MaskFormer processor does.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InstanceMasks {
    instance_channel: usize,
    class_channel: Option<usize>,
    ignore_index: Option<i64>,
    reduce_labels: bool,
    dtype: DType,
}

impl InstanceMasks {
    /// A float32 mask for each value in channel 0, which is also its label.
    pub fn new() -> Self {
        Self {
            instance_channel: 0,
            class_channel: None,
            ignore_index: None,
            reduce_labels: false,
            dtype: DType::F32,
        }
    }

    setters! {
        /// The channel that holds the ids.
        instance_channel: usize,
        /// The channel that holds the labels. An object with several gets the highest.
        class_channel: usize,
        /// An id that gets no mask. It is compared after `reduce_labels`.
        ignore_index: i64,
        /// Leaves out id 0, and takes 1 from other ids and from labels. It needs `ignore_index`.
        reduce_labels: bool,
        /// The type of the masks' zeros and ones.
        dtype: DType,
    }

    /// Fails with a cause if an image with so many channels lacks one that is named.
    fn check_channels(&self, channels: usize) -> Result<(), String> {
        match self.instance_channel.max(self.class_channel.unwrap_or(0)) {
            last if last < channels => Ok(()),
            last => Err(format!("there is no channel {last} in {channels} channels")),
        }
    }

    /// The masks and labels of an image whose elements are `T`.
    fn split<'a, T: Pod + Ord + Into<usize> + TryFrom<usize>>(
        &self,
        image: Image<'a>,
        sample: &Sample<'a>,
    ) -> Result<[Value<'a>; 2]> {
        let ([_, height, width], scratch) = (image.shape(), sample.scratch);
        let pixels = Array::room(image.dtype(), &image.shape(), scratch)?;
        image.write(pixels, false, sample)?;
        let plane =
            |channel| &cast_slice::<u8, T>(pixels)[channel * height * width..][..height * width];
        let ids = plane(self.instance_channel);
        let classes = self.class_channel.map_or(ids, plane);

        // For each id, one more than its class, or 0 if it is absent.
        let highest = ids.iter().copied().max().map_or(0, Into::into);
        let found = scratch.zeroed::<usize>(highest + 1)?;
        for (&id, &class) in ids.iter().zip(classes) {
            if found[id.into()] <= class.into() {
                found[id.into()] = class.into() + 1;
            }
        }
        let reduction = i64::from(self.reduce_labels);
        let kept = found.iter().enumerate().filter(|&(id, &class)| {
            let id = id as i64 - reduction;
            class > 0 && id >= 0 && Some(id) != self.ignore_index
        });

        let objects = kept.map(|(id, &class)| {
            (T::try_from(id).ok().expect("a pixel has this id"), class as i64 - 1 - reduction)
        });
        self.paint(ids, objects, (height, width), sample)
    }

    /// The same for signed ids, and for those that are too large to index a table.
    fn split_wide<'a>(&self, image: Image<'a>, sample: &Sample<'a>) -> Result<[Value<'a>; 2]> {
        let ([_, height, width], scratch) = (image.shape(), sample.scratch);
        let pixels = image.to_planar(sample)?.cast(DType::I64, scratch)?.values::<i64>()?;
        let plane = |channel| &pixels[channel * height * width..][..height * width];
        let ids = plane(self.instance_channel);
        let classes = self.class_channel.map_or(ids, plane);

        let (pairs, mut count) = (scratch.zeroed::<[i64; 2]>(ids.len())?, 0);
        for (&id, &class) in ids.iter().zip(classes) {
            if pairs[..count].last() != Some(&[id, class]) {
                pairs[count] = [id, class];
                count += 1;
            }
        }
        pairs[..count].sort_unstable();
        let reduction = i64::from(self.reduce_labels);
        let objects = pairs[..count].chunk_by(|a, b| a[0] == b[0]).filter_map(|same_id| {
            let &[id, class] = same_id.last()?;
            let is_background = self.reduce_labels && id == 0;
            let is_kept = !is_background && Some(id.saturating_sub(reduction)) != self.ignore_index;
            is_kept.then_some((id, class.saturating_sub(reduction)))
        });
        self.paint(ids, objects, (height, width), sample)
    }

    /// The masks and labels of `objects`, each an id and a label.
    fn paint<'a, T: Copy + Eq>(
        &self,
        ids: &[T],
        objects: impl Iterator<Item = (T, i64)> + Clone,
        (height, width): (usize, usize),
        sample: &Sample<'a>,
    ) -> Result<[Value<'a>; 2]> {
        let scratch = sample.scratch;
        let shape = scratch.copy(&[objects.clone().count(), height, width])?;
        let (masks, size) = (Array::room(self.dtype, shape, scratch)?, self.dtype.size());
        let labels = scratch.zeroed::<i64>(shape[0])?;
        let one = Number::Whole(1).to_array(self.dtype, scratch)?.bytes();
        let slots = masks.chunks_exact_mut(height * width * size).zip(labels.iter_mut());
        for ((id, class), (mask, label)) in objects.zip(slots) {
            *label = class;
            match size {
                1 => mark::<T, u8>(ids, id, one, mask),
                2 => mark::<T, u16>(ids, id, one, mask),
                4 => mark::<T, u32>(ids, id, one, mask),
                _ => mark::<T, u64>(ids, id, one, mask),
            }
        }
        let masks = Array::from_bytes(self.dtype, shape, masks)?;
        Ok([masks.into(), Array::new(&shape[..1], labels)?.into()])
    }
}

fn mark<T: Copy + Eq, Bits: Pod>(ids: &[T], id: T, one: &[u8], mask: &mut [u8]) {
    let one: Bits = bytemuck::pod_read_unaligned(one);
    for (to, &own) in cast_slice_mut(mask).iter_mut().zip(ids) {
        *to = if own == id { one } else { Bits::zeroed() };
    }
}

default_is_new!(InstanceMasks);

impl Op for InstanceMasks {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        let image = input.as_image()?;
        if image.layered {
            let cause = "its input has a mask for each object already";
            return Err(Error::spec(cause).remedy("Leave it out."));
        }
        if image.dtype.is_float() {
            let remedy = match image.is_scaled() {
                true => "Leave out to_float() and normalize().",
                false => "Save the masks with an integer dtype.",
            };
            return Err(wrong_input("whole-number ids", input).remedy(remedy));
        }
        image.channels.map_or(Ok(()), |count| self.check_channels(count)).map_err(Error::spec)?;
        require(!self.reduce_labels || self.ignore_index.is_some(), || {
            "reduce_labels needs an ignore_index, such as 255".to_owned()
        })?;
        let [_, height, width] = image.extents();
        let masks = ValueType::Array { dtype: self.dtype, shape: vec![None, height, width] };
        let labels = ValueType::ragged(DType::I64, 1);
        Ok(ValueType::Parts(vec![("masks".to_owned(), masks), ("labels".to_owned(), labels)]))
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let image = value.into_image(sample)?;
        self.check_channels(image.channels()).map_err(Error::data)?;
        let parts = match image.dtype() {
            DType::U8 => self.split::<u8>(image, sample)?,
            DType::U16 => self.split::<u16>(image, sample)?,
            _ => self.split_wide(image, sample)?,
        };
        Ok(Value::Parts(sample.scratch.copy(&parts)?))
    }
}

impl BuiltIn for InstanceMasks {
    fn roles(&self) -> Roles<'_> {
        Roles { gives: Content::InstanceMasks, ..Roles::default() }
    }
}
