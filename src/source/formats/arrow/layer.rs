//! The parts of a leaf's arrays that some rows need, and those rows as Parquet's levels and values.

use std::ops::Range;

use super::layout::{Level, Span, kind};
use crate::source::formats::shared::columnar::rows::Rows;
use crate::sys::Scratch;
use crate::types::{Error, Result};

/// Gives a range of a buffer's bytes, or all of them.
pub(super) type Fetch<'f, 'a> = dyn Fn(Span, Option<Range<u64>>) -> Result<&'a [u8]> + 'f;

/// The items of one array from `first` to `end`.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    pub first: u64,
    pub end: u64,
    /// From the byte that has the bit of `first`. It is empty if there is no null.
    validity: &'a [u8],
    pub content: Content<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Null,
    Bits(&'a [u8]),
    Fixed {
        bytes: &'a [u8],
        width: usize,
    },
    Decimals {
        bytes: &'a [u8],
        width: usize,
    },
    /// `bytes` begin at the first offset.
    Strings {
        offsets: Integers<'a>,
        bytes: &'a [u8],
    },
    Views {
        views: &'a [u8],
        data: &'a [&'a [u8]],
    },
    Struct(&'a Layer<'a>),
    Lists {
        bounds: Bounds<'a>,
        items: &'a Layer<'a>,
    },
    /// The dictionary has a part for each of its batches.
    Keys {
        keys: Integers<'a>,
        dictionary: &'a [Layer<'a>],
    },
}

/// Where each list's items lie.
#[derive(Clone, Copy)]
pub(super) enum Bounds<'a> {
    Offsets(Integers<'a>),
    Fixed(u64),
    Views { offsets: Integers<'a>, sizes: Integers<'a> },
}

/// Little-endian numbers of `width` bytes. A negative one reads as too large.
#[derive(Clone, Copy)]
pub(super) struct Integers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl Integers<'_> {
    #[inline]
    fn get(self, at: usize) -> u64 {
        let bytes = &self.bytes[at * self.width..][..self.width];
        match *bytes {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
        }
    }
}

pub(super) fn out_of_bounds() -> Error {
    Error::data("its offsets or keys point outside its values")
}

impl<'a> Layer<'a> {
    /// Loads these `items` of the first of `levels`, and what they need of the others.
    pub fn load(
        levels: &[Level],
        items: Range<u64>,
        fetch: &Fetch<'_, 'a>,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let (level, inner) = levels.split_first().expect("a layout ends in values");
        let (Range { start: first, end }, [validity, values, more]) = (items, level.buffers);
        if first > end || end > level.len {
            return Err(out_of_bounds());
        } else if first == end {
            return Ok(Self { first, end, validity: &[], content: Content::Null });
        }
        let (width, times_width) =
            (level.width as usize, |count: u64| count.saturating_mul(level.width));
        let bits = |span| fetch(span, Some(first / 8..end.div_ceil(8)));
        let fixed = |span, end| fetch(span, Some(times_width(first)..times_width(end)));
        let integers = |span, end| fixed(span, end).map(|bytes| Integers { bytes, width });
        let child =
            |items| Ok::<_, Error>(&*scratch.put(Self::load(inner, items, fetch, scratch)?)?);
        let covered = |offsets: Integers<'_>| offsets.get(0)..offsets.get((end - first) as usize);
        let content = match level.kind {
            kind::BITS => Content::Bits(bits(values)?),
            kind::FIXED => Content::Fixed { bytes: fixed(values, end)?, width },
            kind::DECIMAL => Content::Decimals { bytes: fixed(values, end)?, width },
            kind::STRINGS => {
                let offsets = integers(values, end + 1)?;
                Content::Strings { offsets, bytes: fetch(more, Some(covered(offsets)))? }
            }
            kind::VIEWS => {
                let data = scratch.try_fill(inner.len(), |at| fetch(inner[at].buffers[1], None))?;
                Content::Views { views: fixed(values, end)?, data }
            }
            kind::STRUCT => Content::Struct(child(first..end)?),
            kind::LISTS => {
                let offsets = integers(values, end + 1)?;
                Content::Lists { bounds: Bounds::Offsets(offsets), items: child(covered(offsets))? }
            }
            kind::FIXED_LISTS => Content::Lists {
                bounds: Bounds::Fixed(level.width),
                items: child(times_width(first)..times_width(end))?,
            },
            kind::LIST_VIEWS => {
                let bounds =
                    Bounds::Views { offsets: integers(values, end)?, sizes: integers(more, end)? };
                Content::Lists { bounds, items: child(0..inner[0].len)? }
            }
            kind::KEYS => Content::Keys {
                keys: integers(values, end)?,
                dictionary: Self::load_dictionary(inner, fetch, scratch)?,
            },
            _ => Content::Null,
        };
        let validity = if validity.len == 0 { &[] } else { bits(validity)? };
        Ok(Self { first, end, validity, content })
    }

    fn load_dictionary(
        mut levels: &[Level],
        fetch: &Fetch<'_, 'a>,
        scratch: &'a Scratch,
    ) -> Result<&'a [Self]> {
        let mut parts = Vec::new();
        while let Some((head, rest)) = levels.split_first() {
            let own;
            (own, levels) = rest.split_at(head.width as usize);
            parts.push(Self::load(own, 0..own[0].len, fetch, scratch)?);
        }
        Ok(scratch.copy(&parts)?)
    }

    #[inline]
    fn bit(&self, bits: &[u8], item: u64) -> bool {
        bits[(item / 8 - self.first / 8) as usize] >> (item % 8) & 1 == 1
    }

    pub fn has_nulls(&self) -> bool {
        !self.validity.is_empty()
            && !(self.first..self.end).all(|item| self.bit(self.validity, item))
    }

    /// The items of the list at `item`.
    #[inline]
    pub fn list(&self, bounds: Bounds<'_>, item: u64) -> Range<u64> {
        let at = (item - self.first) as usize;
        match bounds {
            Bounds::Offsets(offsets) => offsets.get(at)..offsets.get(at + 1),
            Bounds::Fixed(len) => item * len..(item + 1) * len,
            Bounds::Views { offsets, sizes } => {
                offsets.get(at)..offsets.get(at).saturating_add(sizes.get(at))
            }
        }
    }

    /// Pushes one item into `rows`, inside the lists of `place`.
    pub fn shred(&self, item: u64, place: Place, rows: &mut Rows<'_>) -> Result<()> {
        if !(self.first..self.end).contains(&item) {
            return Err(out_of_bounds());
        }
        let (at, Place { repetition, definition, lists }) = ((item - self.first) as usize, place);
        let mut decimal = [0; 32];
        let value = match self.content {
            _ if !self.validity.is_empty() && !self.bit(self.validity, item) => {
                return rows.push(repetition, definition, None);
            }
            Content::Null => return rows.push(repetition, definition, None),
            Content::Bits(bits) => {
                if self.bit(bits, item) {
                    &[1]
                } else {
                    &[0]
                }
            }
            Content::Fixed { bytes, width } => &bytes[at * width..][..width],
            Content::Decimals { bytes, width } => {
                // Parquet's are big-endian.
                decimal[..width].copy_from_slice(&bytes[at * width..][..width]);
                decimal[..width].reverse();
                &decimal[..width]
            }
            Content::Strings { offsets, bytes } => {
                let [start, end] =
                    [at, at + 1].map(|at| offsets.get(at).wrapping_sub(offsets.get(0)) as usize);
                bytes.get(start..end).ok_or_else(out_of_bounds)?
            }
            Content::Views { views, data } => {
                view(&views[16 * at..][..16], data).ok_or_else(out_of_bounds)?
            }
            Content::Struct(part) => {
                return part.shred(item, Place { definition: definition + 1, ..place }, rows);
            }
            Content::Lists { bounds, items } => {
                let own = self.list(bounds, item);
                if own.start > own.end {
                    return Err(out_of_bounds());
                } else if own.is_empty() {
                    return rows.push(repetition, definition + 1, None);
                }
                let mut place = Place { repetition, definition: definition + 2, lists: lists + 1 };
                return own.into_iter().try_for_each(|item| {
                    items.shred(item, place, rows).map(|()| place.repetition = lists + 1)
                });
            }
            Content::Keys { keys, dictionary } => {
                let mut key = keys.get(at);
                for part in dictionary {
                    match key.checked_sub(part.end) {
                        Some(rest) => key = rest,
                        None => return part.shred(key, place, rows),
                    }
                }
                return Err(out_of_bounds());
            }
        };
        rows.push(repetition, definition + 1, Some(value))
    }
}

/// Where an item lies in its row: Parquet's two levels for a null there, and the lists around it.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    repetition: usize,
    definition: i16,
    lists: usize,
}

/// A string of up to 12 bytes lies in its view, and a longer one in one of the buffers.
fn view<'v>(view: &'v [u8], data: &[&'v [u8]]) -> Option<&'v [u8]> {
    let [len, _, buffer, offset] =
        bytemuck::pod_read_unaligned::<[u32; 4]>(view).map(|n| n as usize);
    if len <= 12 { Some(&view[4..][..len]) } else { data.get(buffer)?.get(offset..offset + len) }
}
