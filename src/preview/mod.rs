//! Pictures for people: a contact sheet of a batch, and a plot of memory.

mod canvas;
mod card;
mod font;
#[cfg(feature = "cli")]
mod plot;
mod tile;

use canvas::{BLACK, Canvas, GREY, LINE_HEIGHT, WHITE, truncate_start, wrapped};
use card::{Caption, Card};
#[cfg(feature = "cli")]
pub(crate) use plot::memory_plot;

use crate::types::Result;
use crate::{Batch, Loader};

const SHEET_WIDTH: usize = 1800;
const TILE_GAP: usize = 4;
const CARD_GAP: usize = 14;
const MIN_CARD_WIDTH: usize = 140;
/// The width of a card that has no tiles.
const TEXT_CARD_WIDTH: usize = 440;

/// Where each tile of a card lies, and the size of them all.
struct Arrangement {
    corners: Vec<(usize, usize)>,
    width: usize,
    height: usize,
}

/// The PNG of a contact sheet, with a card for each of the first `samples` of one of `loader`'s batches.
pub(crate) fn contact_sheet(loader: &Loader, batch: &Batch, samples: usize) -> Result<Vec<u8>> {
    let (roles, classes) = (loader.column_roles(), loader.dataset().classes());
    let cards = (0..batch.rows().min(samples)).map(|row| Card::new(batch, row, &roles, &classes));
    let cards = cards.collect::<Result<Vec<_>>>()?;
    let arranged: Vec<_> = cards.iter().map(|card| arrange(&card.tiles)).collect();

    let widest = arranged.iter().map(|tiles| tiles.width).max().unwrap_or(0);
    let (width, lines_per_caption, lines_per_card) = match widest {
        0 => (TEXT_CARD_WIDTH, 4, 16),
        _ => (widest.max(MIN_CARD_WIDTH), 2, 4),
    };
    let pitch = width + CARD_GAP;
    let square = (1..).find(|side| side * side >= cards.len()).unwrap_or(1);
    let per_row = square.min(SHEET_WIDTH / pitch).max(1);
    let title = wrapped(&title(batch), per_row * pitch - CARD_GAP, 3);
    let captions = |card: &Card| -> Vec<_> {
        let fitted = |caption: &Caption| match caption {
            Caption::Text(text) => wrapped(text, width, lines_per_caption),
            Caption::FileName(name) => vec![truncate_start(name, width)],
        };
        card.captions.iter().flat_map(fitted).take(lines_per_card).collect()
    };
    let captions: Vec<_> = cards.iter().map(captions).collect();

    let heights = arranged.iter().zip(&captions).map(|(a, c)| a.height + 3 + LINE_HEIGHT * c.len());
    let mut tops = vec![2 * CARD_GAP + LINE_HEIGHT * title.len()];
    for row in heights.collect::<Vec<_>>().chunks(per_row) {
        tops.push(tops[tops.len() - 1] + row.iter().max().unwrap_or(&0) + CARD_GAP);
    }
    let mut sheet = Canvas::new(per_row * pitch + CARD_GAP, tops[tops.len() - 1], WHITE);
    for (line, text) in title.iter().enumerate() {
        sheet.write(CARD_GAP, CARD_GAP + line * LINE_HEIGHT, text, GREY);
    }
    for (at, (card, arranged)) in cards.iter().zip(&arranged).enumerate() {
        let (left, top) = (CARD_GAP + at % per_row * pitch, tops[at / per_row]);
        for (tile, (x, y)) in card.tiles.iter().zip(&arranged.corners) {
            sheet.paste(left + x, top + y, tile);
        }
        for (line, text) in captions[at].iter().enumerate() {
            sheet.write(left, top + arranged.height + 3 + line * LINE_HEIGHT, text, BLACK);
        }
    }
    sheet.to_png()
}

/// Each column's name and type.
fn title(batch: &Batch) -> String {
    let columns = batch.schema().columns.iter().map(|column| {
        let views =
            column.options.views.map_or(String::new(), |views| format!("{views} views of "));
        let held = column.value_type.to_string();
        format!("{}: {views}{}", column.name, held.trim_start_matches("an image of "))
    });
    columns.collect::<Vec<_>>().join("   ")
}

/// Puts tiles side by side. Small ones go under one another where a larger one leaves room.
fn arrange(tiles: &[Canvas]) -> Arrangement {
    let mut all = Arrangement { corners: Vec::new(), width: 0, height: 0 };
    // The top of this row of tiles, and the left, right and bottom of its last stack.
    let (mut top, mut left, mut right, mut bottom) = (0, 0, 0, 0);
    for tile in tiles {
        let (x, y) = if all.corners.is_empty() {
            (0, 0)
        } else if bottom + TILE_GAP + tile.height <= all.height {
            (left, bottom + TILE_GAP)
        } else if right + TILE_GAP + tile.width <= SHEET_WIDTH {
            (right + TILE_GAP, top)
        } else {
            (top, right) = (all.height + TILE_GAP, 0);
            (0, top)
        };
        (left, right, bottom) = (x, right.max(x + tile.width), y + tile.height);
        (all.width, all.height) = (all.width.max(right), all.height.max(bottom));
        all.corners.push((x, y));
    }
    all
}
