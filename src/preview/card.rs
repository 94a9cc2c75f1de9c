//! One sample: which of its values become tiles, which are drawn on those, and which are captions.

use super::canvas::Canvas;
use super::tile::{self, Grid};
use crate::batch::Layout;
use crate::ops::roles::Content;
use crate::plan::ColumnRole;
use crate::types::{Array, DType, Number, Result};
use crate::{Batch, Field};

const MAX_TILES: usize = 32;
/// An array of unknown content is drawn only if both sides have at least this many elements.
const MIN_PICTURE_SIDE: usize = 8;
const MAX_LISTED: usize = 24;

pub(super) struct Card {
    pub tiles: Vec<Canvas>,
    pub captions: Vec<Caption>,
}

pub(super) enum Caption {
    Text(String),
    /// It takes one line, and is cut at the start, since its end tells the most.
    FileName(String),
}

/// One view of one column.
struct Item<'a> {
    name: &'a str,
    role: &'a ColumnRole,
    layout: &'a Layout,
    channels_last: bool,
    shape: Vec<usize>,
    dtype: DType,
    bytes: &'a [u8],
    is_drawn: bool,
}

/// A tile that masks, boxes and keypoints can be drawn on.
struct Picture {
    tile: usize,
    size: (usize, usize),
    geometry: Option<usize>,
}

impl Card {
    pub fn new(
        batch: &Batch,
        row: usize,
        roles: &[Vec<ColumnRole>],
        classes: &[String],
    ) -> Result<Self> {
        let mut items = Vec::new();
        for (index, (column, views)) in batch.schema().columns.iter().zip(roles).enumerate() {
            for (view, role) in views.iter().enumerate().take(MAX_TILES) {
                let (shape, bytes) = batch.sample(index, view, row);
                items.push(Item {
                    name: &column.name,
                    role,
                    layout: &column.layout,
                    channels_last: column.options.channels_last,
                    shape,
                    dtype: column.dtype(),
                    bytes,
                    is_drawn: role.content == Content::PixelMask,
                });
            }
        }
        let (mut card, mut pictures) = (Self { tiles: Vec::new(), captions: Vec::new() }, vec![]);
        // Images come first, so that masks can be drawn on them.
        for masks in [false, true] {
            for item in items.iter_mut().filter(|item| item.is_mask() == masks && !item.is_drawn) {
                item.is_drawn = card.draw(item, &mut pictures)?;
            }
        }
        card.draw_boxes(&mut items, &pictures, classes)?;
        card.draw_keypoints(&mut items, &pictures)?;

        items.retain(|item| !item.is_drawn);
        items.dedup_by_key(|item| item.name);
        items.sort_by_key(|item| (!item.is_label(), !item.shape.is_empty(), item.is_file_name()));
        card.captions = items.iter().map(|item| item.caption(classes)).collect::<Result<_>>()?;
        card.tiles.truncate(MAX_TILES);
        Ok(card)
    }

    /// Draws the item, if it can be drawn, and says whether it was.
    fn draw(&mut self, item: &Item<'_>, pictures: &mut Vec<Picture>) -> Result<bool> {
        let ColumnRole { content, geometry, .. } = *item.role;
        if content == Content::Audio && matches!(item.shape.len(), 1 | 2) && item.dtype.is_float() {
            let channels = item.shape.iter().rev().nth(1).copied().unwrap_or(1);
            self.tiles.push(tile::waveform(&item.numbers()?, channels));
            return Ok(true);
        }
        let Some(grid) = item.grid()? else { return Ok(false) };
        let size = (grid.height, grid.width);
        let under = pictures.iter().find(|p| (p.geometry, p.size) == (geometry, size));
        let tile = match (content, under) {
            (Content::Mask | Content::InstanceMasks, Some(under)) => {
                grid.overlay(&mut self.tiles[under.tile], content == Content::InstanceMasks);
                return Ok(true);
            }
            (Content::InstanceMasks, None) => {
                let mut tile = grid.backdrop();
                grid.overlay(&mut tile, true);
                tile
            }
            _ => item.picture(&grid),
        };
        pictures.push(Picture { tile: self.tiles.len(), size, geometry });
        self.tiles.push(tile);
        Ok(true)
    }

    fn draw_boxes(
        &mut self,
        items: &mut [Item<'_>],
        pictures: &[Picture],
        classes: &[String],
    ) -> Result<()> {
        for at in 0..items.len() {
            let Item { role, ref shape, .. } = items[at];
            let under = pictures.iter().find(|picture| picture.geometry == role.geometry);
            let (Content::Boxes, [4] | [_, 4], Some(under)) = (role.content, &shape[..], under)
            else {
                continue;
            };
            let (corners, mut names) = (items[at].corners(under.size)?, Vec::new());
            let is_their_labels = |item: &&mut Item<'_>| {
                item.role.field == "labels" && item.shape == [corners.len() / 4]
            };
            if let Some(labels) = items.iter_mut().find(is_their_labels) {
                (names, labels.is_drawn) = (labels.elements_as_text(usize::MAX, classes)?, true);
            }
            tile::boxes(&mut self.tiles[under.tile], under.size, &corners, &names);
            items[at].is_drawn = true;
        }
        Ok(())
    }

    fn draw_keypoints(&mut self, items: &mut [Item<'_>], pictures: &[Picture]) -> Result<()> {
        for item in items {
            let under = pictures.iter().find(|picture| picture.geometry == item.role.geometry);
            if let (Content::Keypoints, &[_, each, 3], Some(under)) =
                (item.role.content, &item.shape[..], under)
            {
                tile::keypoints(&mut self.tiles[under.tile], under.size, &item.numbers()?, each);
                item.is_drawn = true;
            }
        }
        Ok(())
    }
}

impl Item<'_> {
    fn is_mask(&self) -> bool {
        matches!(self.role.content, Content::Mask | Content::InstanceMasks)
    }

    fn is_label(&self) -> bool {
        Field::names_labels(&self.role.field)
    }

    fn is_file_name(&self) -> bool {
        ["path", "__key__"].contains(&self.role.field.as_str())
    }

    fn array(&self) -> Result<Array<'_>> {
        Array::from_bytes(self.dtype, &self.shape, self.bytes)
    }

    fn numbers(&self) -> Result<Vec<f32>> {
        let mut numbers = vec![0f32; self.bytes.len() / self.dtype.size()];
        self.array()?.cast_into(DType::F32, bytemuck::cast_slice_mut(&mut numbers))?;
        Ok(numbers)
    }

    /// Its boxes as left, top, right and bottom, in pixels of a picture of that size.
    fn corners(&self, (height, width): (usize, usize)) -> Result<Vec<f32>> {
        let (layout, mut numbers) = (self.role.box_layout, self.numbers()?);
        let sides = if layout.normalized { [width as f64, height as f64] } else { [1.0; 2] };
        for each in numbers.as_chunks_mut::<4>().0 {
            let corners = layout.coordinates.to_corners(each.map(f64::from));
            *each = std::array::from_fn(|at| (corners[at] * sides[at % 2]) as f32);
        }
        Ok(numbers)
    }

    fn grid(&self) -> Result<Option<Grid>> {
        let content = self.role.content;
        let (channels, height, width, interleaved) = match self.shape[..] {
            [objects, height, width] if content == Content::InstanceMasks => {
                (objects, height, width, false)
            }
            [_, _, 3] if content == Content::Keypoints => return Ok(None),
            [channels @ 1..=4, height, width] => (channels, height, width, self.channels_last),
            [height, width, channels @ 1..=4] => (channels, height, width, true),
            [height, width] if content != Content::Boxes => (1, height, width, false),
            _ => return Ok(None),
        };
        if height.min(width) < if content == Content::Unknown { MIN_PICTURE_SIDE } else { 1 } {
            return Ok(None);
        }
        Ok(Some(Grid { values: self.numbers()?, channels, height, width, interleaved }))
    }

    /// Undoes any normalisation. Numbers that are not colours are scaled from black to white.
    fn picture(&self, grid: &Grid) -> Canvas {
        let is_colour = !self.is_mask() || grid.channels >= 3;
        if let Some((mean, std)) = self.role.normalization.as_ref().filter(|_| is_colour) {
            let of = |given: &[f64], channel: usize| given[channel % given.len()] as f32;
            return grid.picture(|at, value| 255.0 * (value * of(std, at) + of(mean, at)));
        }
        let (low, high) = match self.dtype {
            DType::U8 if is_colour => (0.0, 255.0),
            _ => tile::min_and_max(&grid.values),
        };
        grid.picture(|_, value| 255.0 * (value - low) / (high - low))
    }

    /// Its first elements, with labels by their names.
    fn elements_as_text(&self, most: usize, classes: &[String]) -> Result<Vec<String>> {
        let classes = if self.is_label() && self.role.is_as_stored { classes } else { &[] };
        let word = |number: Number| match number {
            Number::Whole(label) => match usize::try_from(label).map(|label| classes.get(label)) {
                Ok(Some(name)) if !name.is_empty() => name.clone(),
                _ => label.to_string(),
            },
            Number::Float(float) => format!("{:?}", float as f32),
            Number::Bool(truth) => truth.to_string(),
        };
        Ok(Number::all_of(self.array()?).take(most).map(word).collect())
    }

    fn caption(&self, classes: &[String]) -> Result<Caption> {
        let value = match self.layout {
            Layout::Strings { text: true } => String::from_utf8_lossy(self.bytes).into_owned(),
            Layout::Strings { .. } => format!("{} bytes", self.bytes.len()),
            _ if self.shape.is_empty() => self.elements_as_text(1, classes)?.concat(),
            _ => {
                let is_cut = self.bytes.len() > MAX_LISTED * self.dtype.size();
                let more = if is_cut { ", ..." } else { "" };
                format!("[{}{more}]", self.elements_as_text(MAX_LISTED, classes)?.join(", "))
            }
        };
        Ok(match self.is_file_name() {
            true => Caption::FileName(value),
            false => Caption::Text(format!("{}: {value}", self.name)),
        })
    }
}
