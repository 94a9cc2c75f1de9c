//! A leaf's values: those of a whole record batch, or of one row in place.

use std::ops::Range;

use super::buffers::{Buffers, spans};
use super::layer::{Content, Layer, Place, out_of_bounds};
use super::layout::{Level, Span, kind};
use crate::source::formats::shared::columnar::REWRITE;
use crate::source::formats::shared::columnar::element::Element;
use crate::source::formats::shared::columnar::encoding::{Chunk, Decoder, Row};
use crate::source::formats::shared::columnar::input::Input;
use crate::source::formats::shared::columnar::rows::{Cell, Rows};
use crate::source::formats::shared::columnar::schema::{Column, Leaf};
use crate::source::formats::shared::columnar::values::{Found, value_of};
use crate::storage::{Location, Stat};
use crate::sys::Scratch;
use crate::types::{Array, Interrupt, Result};

/// How many rows are decoded between two checks for Ctrl-C.
const ROWS_PER_CHECK: u64 = 4096;

fn levels<'l>(chunk: &Chunk, layout: &'l [u64]) -> &'l [Level] {
    bytemuck::cast_slice(&layout[chunk.start as usize..][..chunk.len as usize])
}

pub(super) fn open_group<'g>(
    file: &'g Location,
    stat: Stat,
    chunks: &[Chunk],
    layout: &'g [u64],
) -> Result<Decoder<'g>> {
    let all = chunks.iter().flat_map(|chunk| spans(levels(chunk, layout)));
    let mut ranges: Vec<_> = all.map(|(span, _)| span.start..span.start + span.len).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut input, mut scratch) = (Input::new(file, stat, ranges)?, Scratch::default());
    Ok(Box::new(move |chunk, rows| {
        scratch.reset();
        let buffers = Buffers::read(&mut input, levels(chunk, layout))?;
        let fetch = |span, range: Option<Range<u64>>| {
            let all = buffers.get(span);
            range
                .map_or(Some(all), |own| all.get(own.start as usize..own.end as usize))
                .ok_or_else(out_of_bounds)
        };
        let layer = Layer::load(levels(chunk, layout), 0..rows.count, &fetch, &scratch)?;
        for row in 0..rows.count {
            if row % ROWS_PER_CHECK == 0 {
                Interrupt::check()?;
            }
            layer.shred(row, Place::default(), rows)?;
        }
        rows.finish()
    }))
}

/// Where a range of a buffer, or all of it, lies in the file.
fn place_of(span: Span, range: Option<Range<u64>>) -> Result<Range<u64>> {
    match range.unwrap_or(0..span.len) {
        Range { start, end } if start > end || end > span.len => {
            Err(out_of_bounds().remedy(REWRITE))
        }
        Range { start, end } => Ok(span.start + start..span.start + end),
    }
}

pub(super) fn locate_list(row: &Row<'_, '_>) -> Option<Range<u64>> {
    let (values, above) =
        levels(row.chunk, row.layout).split_last().filter(|(last, _)| last.kind == kind::FIXED)?;
    if above.iter().any(|level| level.buffers.contains(&values.buffers[1])) {
        return None;
    }
    // Only the place of the values is wanted.
    let fetch = |span, range| match span == values.buffers[1] {
        true => Ok(&[][..]),
        false => (row.read)(place_of(span, range)?),
    };
    let mut layer =
        Layer::load(levels(row.chunk, row.layout), row.number..row.number + 1, &fetch, row.scratch)
            .ok()?;
    for _ in above {
        layer = match layer.content {
            Content::Struct(inner) | Content::Lists { items: inner, .. } if !layer.has_nulls() => {
                *inner
            }
            _ => return None,
        };
    }
    let bytes = layer.first.saturating_mul(values.width)..layer.end.saturating_mul(values.width);
    place_of(values.buffers[1], Some(bytes)).ok().filter(|_| !layer.has_nulls())
}

pub(super) fn read_row<'a>(row: &Row<'_, 'a>) -> Result<Found<'a>> {
    let Row { number: row, chunk, layout, column, leaf, read, scratch } = *row;
    let fetch = |span, range| read(place_of(span, range)?);
    let layer = Layer::load(levels(chunk, layout), row..row + 1, &fetch, scratch)?;
    if let Some(found) = as_stored(&layer, column, leaf, scratch)? {
        return Ok(found);
    }
    let mut found = Found::Null;
    let mut sink = |_, cell: Cell<'_>| {
        found = match cell {
            Cell::Value(value) => value_of(column, scratch.aligned(value)?, scratch)?,
            Cell::Mistyped(mistyped) => Found::Mistyped(scratch.copy(mistyped)?),
        };
        Ok(())
    };
    let mut rows = Rows::new((column, leaf), 1, false, &mut sink);
    layer.shred(row, Place::default(), &mut rows).and_then(|()| rows.finish())?;
    Ok(found)
}

/// The value of a layer's one row, if it is a string or an array whose bytes lie in the file as they
/// are wanted, or need only a cast. That spares taking it apart.
fn as_stored<'a>(
    mut layer: &Layer<'a>,
    column: &Column,
    leaf: &Leaf,
    scratch: &'a Scratch,
) -> Result<Option<Found<'a>>> {
    if column.is_json() || column.unit != leaf.unit {
        return Ok(None);
    }
    let (shape, mut axes) = (scratch.zeroed::<usize>(column.shape.len())?, 0);
    let bytes = loop {
        layer = match layer.content {
            _ if layer.has_nulls() => return Ok(None),
            Content::Struct(part) => part,
            Content::Lists { bounds, items } => {
                let len = |item| {
                    layer.list(bounds, item).end.wrapping_sub(layer.list(bounds, item).start)
                };
                if (layer.first..layer.end).any(|item| len(item) != len(layer.first)) {
                    return Ok(None);
                }
                (shape[axes], axes) = (len(layer.first) as usize, axes + 1);
                items
            }
            Content::Fixed { bytes, .. } | Content::Strings { bytes, .. } => break bytes,
            _ => return Ok(None),
        };
    };
    let (Element::Number(stored), Some(wanted)) = (leaf.element, column.element.dtype()) else {
        return value_of(column, bytes, scratch).map(Some);
    };
    if let Some(tensor) = &leaf.tensor {
        if !tensor.permutation.is_sorted() || shape[axes - 1] != tensor.elements() {
            return Ok(None);
        }
        shape[axes - 1..].copy_from_slice(&tensor.stored);
    }
    let fits = column
        .shape
        .iter()
        .zip(&*shape)
        .all(|(fixed, own)| fixed.is_none_or(|fixed| fixed == *own));
    // Any other conversion has its values checked one by one.
    let is_plain = stored == wanted
        || if wanted.is_float() {
            stored.is_float() || stored.size() < 8
        } else {
            !stored.is_float()
        };
    if !fits || !is_plain {
        return Ok(None);
    }
    let array = Array::from_stored(stored, shape, bytes, scratch)?;
    Ok(array.cast(wanted, scratch).ok().map(|array| Found::Value(array.into())))
}
