//! Which pieces of which documents make each row.
//!
//! A saved state means the same rows for ever, so this arithmetic can never change.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::spool::Document;
use super::{PackOptions, PackStrategy, unwritable};
use crate::storage::Progress;
use crate::sys::edit_mapped;
use crate::types::{Interrupt, Permutation, Result, keyed};

/// Set in a piece's document if the piece ends in the separator.
const SEPARATED: u64 = 1 << 63;
/// The end of a list of items.
const NONE: u64 = u64::MAX;
/// The `link` of an item that does not begin a row.
const INSIDE: u64 = NONE - 1;
/// How many positions of an order are worked out together.
const CHUNK: u64 = 4096;

/// A run of one document's tokens.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Piece {
    document: u64,
    start: u32,
    /// With the separator.
    len: u32,
}

impl Piece {
    /// Its document's index.
    pub fn document(&self) -> u64 {
        self.document & !SEPARATED
    }

    /// The positions that it takes in its row.
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Which of its document's tokens it has.
    pub fn tokens(&self) -> Range<usize> {
        let start = self.start as usize;
        start..start + self.len() - usize::from(self.document & SEPARATED != 0)
    }
}

/// A piece, in two linked lists that lie in a mapped file.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Item {
    piece: Piece,
    /// The next piece of its row.
    next: u64,
    /// If it begins a row, the next row that has as much room.
    link: u64,
}

pub(super) struct Layout<'l> {
    pub documents: &'l [Document],
    pub options: &'l PackOptions,
}

/// Takes the pieces of each row in turn.
type RowSink<'s> = dyn FnMut(&[Piece]) -> Result<()> + 's;

impl Layout<'_> {
    /// `temporary` is an empty file without a name.
    pub fn each_row(&self, temporary: File, sink: &mut RowSink<'_>) -> Result<()> {
        match self.options.strategy {
            PackStrategy::Concat => self.concat(sink),
            PackStrategy::BestFit => self.best_fit(temporary, sink),
        }
    }

    /// The positions that a document takes: 0 for one that was skipped.
    fn size(&self, document: u64) -> usize {
        let tokens = self.documents[document as usize].tokens();
        tokens.map_or(0, |tokens| tokens + usize::from(self.options.separator.is_given()))
    }

    fn piece(&self, document: u64, positions: Range<usize>) -> Piece {
        let is_separated =
            self.options.separator.is_given() && positions.end == self.size(document);
        let document = if is_separated { document | SEPARATED } else { document };
        Piece { document, start: positions.start as u32, len: positions.len() as u32 }
    }

    /// Visits `0..len`, in an order that the seed and `salt` decide.
    fn shuffled(
        &self,
        len: u64,
        salt: u64,
        mut visit: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let shuffle = self.options.seed.map(|seed| Permutation::new(len, keyed(seed, salt)));
        let progress = Progress::records("laying out rows", len);
        for first in (0..len).step_by(CHUNK as usize) {
            let positions: Vec<_> = (first..len.min(first + CHUNK)).collect();
            let mut order = positions.clone();
            shuffle.inspect(|shuffle| shuffle.each(&positions, |at, index| order[at] = index));
            order.into_iter().try_for_each(&mut visit)?;
            progress.advance(positions.len() as u64)?;
        }
        Ok(())
    }

    fn concat(&self, sink: &mut RowSink<'_>) -> Result<()> {
        let (mut row, mut room) = (Vec::new(), self.options.length);
        self.shuffled(self.documents.len() as u64, 0, |document| {
            let (mut start, size) = (0, self.size(document));
            while start < size {
                let end = size.min(start + room);
                row.push(self.piece(document, start..end));
                (room, start) = (room - (end - start), end);
                if room == 0 {
                    sink(&row)?;
                    row.clear();
                    room = self.options.length;
                }
            }
            Ok(())
        })?;
        if row.is_empty() { Ok(()) } else { sink(&row) }
    }

    /// Best fit decreasing, over all documents at once.
    fn best_fit(&self, mut temporary: File, sink: &mut RowSink<'_>) -> Result<()> {
        let (length, documents) = (self.options.length, self.documents.len() as u64);
        // A counting sort. This is first the number of pieces of each length, and then where the
        // next of them goes.
        let mut places = vec![0u64; length + 1];
        for size in (0..documents).map(|document| self.size(document)) {
            places[length] += (size / length) as u64;
            places[size % length] += 1;
        }
        let mut count = 0;
        for place in places[1..].iter_mut().rev().filter(|pieces| **pieces > 0) {
            count += std::mem::replace(place, count);
        }
        if count == 0 {
            return Ok(());
        }
        let mut zeros = io::repeat(0).take(count * size_of::<Item>() as u64);
        let mut writer = BufWriter::with_capacity(256 << 10, &temporary);
        io::copy(&mut zeros, &mut writer).map_err(unwritable)?;
        writer.into_inner().map_err(|failure| unwritable(failure.into_error()))?;

        let arrange = |bytes: &mut [u8]| {
            let items: &mut [Item] = bytemuck::cast_slice_mut(bytes);
            self.shuffled(documents, 0, |document| {
                let size = self.size(document);
                for start in (0..size).step_by(length) {
                    let piece = self.piece(document, start..size.min(start + length));
                    items[places[piece.len()] as usize] = Item { piece, next: NONE, link: INSIDE };
                    places[piece.len()] += 1;
                }
                Ok(())
            })?;
            fill_rows(items, length)?;
            // Rows are made from the longest pieces down, which is no order to read them in.
            let mut row = Vec::new();
            self.shuffled(count, 1, |first| {
                let head = Some(&items[first as usize]).filter(|item| item.link != INSIDE);
                let all = std::iter::successors(head, |item| items.get(item.next as usize));
                row.clear();
                row.extend(all.map(|item| item.piece));
                if row.is_empty() { Ok(()) } else { sink(&row) }
            })
        };
        edit_mapped(&mut temporary, arrange).map_err(unwritable)?
    }
}

/// Links each item into the row with the least room that holds it, or else begins a row with it.
fn fill_rows(items: &mut [Item], length: usize) -> Result<()> {
    // For each amount of room, the first item of a row that has that much.
    let mut by_room = BTreeMap::<usize, u64>::new();
    for at in 0..items.len() {
        let len = items[at].piece.len();
        let (room, row) = match by_room.range_mut(len..).next() {
            Some((&room, first)) => {
                let row = *first as usize;
                *first = items[row].link;
                if *first == NONE {
                    by_room.remove(&room);
                }
                items[at].next = std::mem::replace(&mut items[row].next, at as u64);
                (room, row)
            }
            None => (length, at),
        };
        items[row].link = match by_room.entry(room - len) {
            _ if room == len => NONE,
            Entry::Occupied(mut others) => others.insert(row as u64),
            Entry::Vacant(none) => {
                none.insert(row as u64);
                NONE
            }
        };
        if (at as u64).is_multiple_of(CHUNK) {
            Interrupt::check()?;
        }
    }
    Ok(())
}
