//! One field of neighbouring records, stacked into one value.

use std::ops::Range;

use crate::Value;
use crate::source::dataset::by_name::{ByName, Element};
use crate::source::hooks::{GROUP, rows_in};
use crate::source::{Cells, Dataset, Field, Gathered};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ErrorKind, Result, ValueType, keyed};

/// The type of a window of bytes or images names each of its parts.
const MAX_PARTS: u64 = 1 << 16;

pub(super) struct Stacker {
    /// Of one record.
    value_type: ValueType,
    size: usize,
    /// The dtype and the shape of a window, if every window has the same.
    dense: Option<(DType, Vec<usize>)>,
    /// What stands for a missing number.
    fill: Option<Element>,
}

impl Stacker {
    pub fn new(Field { name, value_type }: &Field, size: u64, fills: &ByName) -> Result<Self> {
        let (mut dense, mut fill) = (None, None);
        match *value_type {
            ValueType::Array { dtype, ref shape } => {
                let extents = [Some(size as usize)].into_iter().chain(shape.iter().copied());
                dense = extents.collect::<Option<Vec<_>>>().map(|shape| (dtype, shape));
                if dense.as_ref().is_some_and(|(_, shape)| !Array::is_countable(shape)) {
                    return Err(Error::spec(format!("a size of {size} is too large")));
                }
                fill = match fills.get(name).map(|number| Element::new(number, dtype)) {
                    // One number for all fields, such as NaN, is for those that can hold it.
                    Some(Err(_)) if fills.others.is_some() => None,
                    fill => {
                        fill.transpose().map_err(|e| e.at(format!("fill_missing, {name:?}")))?
                    }
                };
            }
            _ if fills.others.is_none() && fills.get(name).is_some() => {
                let cause =
                    format!("fill_missing: the field {name:?} is {value_type}, not numbers");
                return Err(
                    Error::spec(cause).remedy("Fill an item of it, as in [0].fill_missing().")
                );
            }
            ValueType::Text => {}
            _ if size > MAX_PARTS => {
                let cause = format!("{name:?} is {value_type}, so size can be {MAX_PARTS} at most");
                return Err(Error::spec(cause));
            }
            _ => {}
        }
        Ok(Self { value_type: value_type.clone(), size: size as usize, dense, fill })
    }

    /// The type of a window.
    pub fn value_type(&self) -> ValueType {
        match self.value_type {
            ValueType::Array { dtype, ref shape } => {
                ValueType::Array { dtype, shape: [&[Some(self.size)], &shape[..]].concat() }
            }
            ValueType::Text => ValueType::Text,
            ref other => {
                ValueType::Parts((0..self.size).map(|at| (at.to_string(), other.clone())).collect())
            }
        }
    }

    pub fn digest(&self) -> u64 {
        self.fill.map_or(0, |Element(bits)| keyed(bits, 1))
    }

    #[inline]
    pub fn read<'a>(
        &'a self,
        data: &'a Dataset,
        indices: Range<u64>,
        field: usize,
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        let one = |index| {
            let value = data.source().read(data.record(index), field, scratch);
            let checked = value.and_then(|value| value.check(&self.value_type).map(|()| value));
            checked.map_err(|error| match error.kind() {
                ErrorKind::Data => error.at(data.describe(data.record(index))),
                _ => error,
            })
        };
        if let Some((dtype, shape)) = &self.dense
            && let Some(bytes) = Self::runs(data, indices.clone(), field, (*dtype, shape), scratch)?
        {
            return Ok(Array::from_stored(*dtype, shape, bytes, scratch)?.into());
        }
        if let Some(array) = self.gathered(data, indices.clone(), field, scratch) {
            return Ok(array.into());
        }
        match self.value_type {
            ValueType::Array { dtype, .. } => self.arrays(data, indices, dtype, &one, scratch),
            ValueType::Text => {
                let texts = indices.map(|index| Ok(one(index)?.as_text().ok()));
                let list = serde_json::to_string(&texts.collect::<Result<Vec<_>>>()?);
                Ok(Value::Text(scratch.text(&list.expect("JSON holds any text"))?))
            }
            _ => {
                let parts = scratch.filled(self.size, Value::Bytes(&[]))?;
                for (part, index) in parts.iter_mut().zip(indices) {
                    *part = one(index)?;
                }
                Ok(Value::Parts(parts))
            }
        }
    }

    /// The bytes of a window, if all of it can be read in runs. One run is not copied.
    #[inline]
    fn runs<'a>(
        data: &'a Dataset,
        indices: Range<u64>,
        field: usize,
        (dtype, shape): (DType, &[usize]),
        scratch: &'a Scratch,
    ) -> Result<Option<&'a [u8]>> {
        let Some(first) = data.read_run(indices.clone(), field, scratch).transpose()? else {
            return Ok(None);
        };
        if Some(first.len()) == Array::bytes_for(dtype, shape) {
            return Ok(Some(first));
        }
        let room = Array::room(dtype, shape, scratch)?;
        room[..first.len()].copy_from_slice(first);
        let (mut filled, each) = (first.len(), room.len() / shape[0]);
        while filled < room.len() {
            let rest = indices.start + (filled / each) as u64..indices.end;
            let Some(run) = data.read_run(rest, field, scratch).transpose()? else {
                return Ok(None);
            };
            room[filled..][..run.len()].copy_from_slice(run);
            filled += run.len();
        }
        Ok(Some(room))
    }

    /// A window of single numbers, read a group at a time. Any error is left for `arrays` to name.
    fn gathered<'a>(
        &'a self,
        data: &'a Dataset,
        indices: Range<u64>,
        field: usize,
        scratch: &'a Scratch,
    ) -> Option<Array<'a>> {
        let (dtype, shape) = self.dense.as_ref()?;
        if shape.len() > 1 || !data.source().can_gather(field) {
            return None;
        }
        let (room, size) = (Array::room(*dtype, shape, scratch).ok()?, dtype.size());
        for (to, first) in room.chunks_mut(GROUP * size).zip(indices.step_by(GROUP)) {
            let records = &mut [0; GROUP][..to.len() / size];
            records.iter_mut().zip(first..).for_each(|(own, index)| *own = data.record(index));
            let mut group = [Gathered::new(field, &self.value_type, records.len(), scratch).ok()?];
            data.source().gather(records, &mut group, scratch).ok()?;
            let [Gathered { cells: Cells::Numbers { bytes, .. }, missing, .. }] = group else {
                return None;
            };
            to.copy_from_slice(bytes);
            for row in rows_in(missing) {
                self.fill?.fill(*dtype, &mut to[row * size..][..size]);
            }
        }
        Array::from_stored(*dtype, shape, room, scratch).ok()
    }

    /// Stacks arrays that are read one by one.
    fn arrays<'a>(
        &'a self,
        data: &Dataset,
        indices: Range<u64>,
        dtype: DType,
        one: &dyn Fn(u64) -> Result<Value<'a>>,
        scratch: &'a Scratch,
    ) -> Result<Value<'a>> {
        let name = |index| data.describe(data.record(index));
        let with_room =
            |shape: &'a [usize]| Array::room(dtype, shape, scratch).map(|all| (shape, all));
        let mut window = self.dense.as_ref().map(|(_, shape)| with_room(shape)).transpose()?;
        let (missing, mut count, mut first_gap) = (scratch.filled(self.size, false)?, 0, None);
        for (at, index) in indices.enumerate() {
            let array = match one(index)? {
                Value::Missing(why) => {
                    (missing[at], count) = (true, count + 1);
                    first_gap.get_or_insert((index, why));
                    continue;
                }
                value => value.as_array()?,
            };
            let (shape, room) = match &mut window {
                Some(window) => window,
                None => {
                    let shape = scratch.filled(array.shape().len() + 1, self.size)?;
                    shape[1..].copy_from_slice(array.shape());
                    window.insert(with_room(shape)?)
                }
            };
            if shape[1..] != *array.shape() {
                let (record, own, others) = (name(index), array.shape(), &shape[1..]);
                return Err(Error::data(format!(
                    "{record} has the shape {own:?}, but those before it have {others:?}"
                ))
                .remedy("A window stacks arrays of one shape. Join documents with pack()."));
            }
            room[at * array.bytes().len()..][..array.bytes().len()].copy_from_slice(array.bytes());
        }
        let (shape, room) = match (window, first_gap, self.fill) {
            (Some(window), None, _) => window,
            (Some((shape, room)), Some(_), Some(fill)) => {
                let each = room.len() / self.size;
                for at in (0..self.size).filter(|&at| missing[at]) {
                    fill.fill(dtype, &mut room[at * each..][..each]);
                }
                (shape, room)
            }
            (_, Some((_, why)), _) if count == self.size => return Ok(Value::Missing(why)),
            (_, gap, _) => {
                // A missing window could be filled as a whole, which would lose its other values.
                let (index, why) = gap.expect("a window has a record");
                return Err(Error::data(format!("{}: {why}", name(index))).remedy(
                    "Give windows() a number as fill_missing, or pass on_error=\"skip\".",
                ));
            }
        };
        Ok(Array::from_bytes(dtype, shape, room)?.into())
    }
}
