//! A pack's index file, which one rank builds and all map.
//!
//! | Section | Content |
//! |---|---|
//! | 0 | A [`Summary`], in JSON |
//! | 1 | A `u64` for each row: the number of its first piece. Then the number of pieces. |
//! | 2 | Each [`Piece`]: its document's index as a `u64`, whose top bit says that it ends in the separator; its first token and its length, as `u32`s |
//! | 3 | For each row, the values of each computed column, in the narrowest dtype that holds them all. Separators and padding are zeros. |

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::layout::{Layout, Piece};
use super::spool::{Spool, Spooled};
use super::{Column, PackOptions, Packing, placed, unwritable};
use crate::storage::{IndexFile, IndexWriter};
use crate::sys::Scratch;
use crate::types::{Array, DType, Result, hash_text, keyed};

const VERSION: u64 = 1;
const SUMMARY: usize = 0;
const ROWS: usize = 1;
const PIECES: usize = 2;
const VALUES: usize = 3;

type Index = IndexFile<4>;

/// The bad documents that were left out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Skipped {
    pub count: u64,
    /// The index and the error of the first.
    pub first: Option<(u64, String)>,
}

impl Skipped {
    pub(super) fn warning(&self) -> Option<String> {
        let (count, (_, cause)) = (self.count, self.first.as_ref()?);
        Some(format!("pack: skipped {count} bad record(s). The first is {cause}."))
    }
}

#[derive(Serialize, Deserialize)]
struct Summary {
    /// Of all that the columns were computed from.
    stamp: u64,
    /// Of the pieces and the values.
    digest: u64,
    /// The positions of all rows that are padding.
    padding: u64,
    skipped: Skipped,
    /// `None` for a column that is read in place.
    columns: Vec<Option<Kept>>,
    row_bytes: usize,
}

/// How a computed column lies in each row's values.
#[derive(Serialize, Deserialize)]
struct Kept {
    dtype: DType,
    offset: usize,
    /// Its number of elements, as a shape.
    shape: [usize; 1],
    /// Whether it holds only 0 and 1.
    is_mask: bool,
}

pub(crate) struct PackFile {
    index: Index,
    summary: Summary,
}

impl PackFile {
    /// Opens the file of the columns that `id` stands for, unless it has another `stamp`. Then
    /// `compute` must give the spool every document.
    pub fn open_or_build(
        packing: &Packing,
        (id, stamp): (u64, u64),
        compute: impl Fn(&Spool<'_>) -> Result<Skipped>,
    ) -> Result<Self> {
        let PackOptions { length, strategy, ref separator, seed, .. } = packing.options;
        let is_stored: Vec<_> = packing.columns.iter().map(|own| own.stored.is_some()).collect();
        let what = format!("pack {:?}", (length, strategy, separator.is_given(), seed, is_stored));
        let (cache, key) = packing.data.cache_entry(keyed(id, hash_text(&what)));
        let fresh =
            |index: &Index| index.json(SUMMARY).is_ok_and(|own: Summary| own.stamp == stamp);
        let index = Index::open_or_build(cache, key, VERSION, fresh, |index| {
            let spool = Spool::new(&packing.columns, &|| index.temporary().map_err(unwritable))?;
            let skipped = compute(&spool)?;
            write(packing, &spool.finish()?, (stamp, skipped), index)
        })?;
        Ok(Self { summary: index.json(SUMMARY)?, index })
    }

    pub(super) fn rows(&self) -> u64 {
        self.index.words(ROWS).len() as u64 - 1
    }

    pub(super) fn pieces(&self, row: u64) -> &[Piece] {
        let (starts, row) = (self.index.words(ROWS), row as usize);
        &bytemuck::cast_slice(self.index.words(PIECES))
            [starts[row] as usize..starts[row + 1] as usize]
    }

    /// A row of a computed column, as it is kept.
    pub(super) fn values<'a>(
        &'a self,
        row: u64,
        column: usize,
        scratch: &'a Scratch,
    ) -> Result<Array<'a>> {
        let Kept { dtype, offset, shape, .. } =
            self.summary.columns[column].as_ref().expect("the column is computed");
        let start = row as usize * self.summary.row_bytes + offset;
        let bytes = self.index.read(VALUES, start..start + shape[0] * dtype.size(), scratch)?;
        Array::from_bytes(*dtype, shape, bytes)
    }

    /// The same for files that give the same rows, wherever they were built.
    pub(super) fn digest(&self) -> u64 {
        self.summary.digest
    }

    pub(super) fn stamp(&self) -> u64 {
        self.summary.stamp
    }

    pub(super) fn is_mask(&self, column: usize) -> bool {
        self.summary.columns[column].as_ref().is_some_and(|kept| kept.is_mask)
    }

    pub(super) fn has_padding(&self) -> bool {
        self.summary.padding > 0
    }

    pub fn skipped(&self) -> &Skipped {
        &self.summary.skipped
    }
}

/// The smallest dtype that holds a column's numbers.
fn narrowest(column: &Column, bounds: Option<(i64, i64)>) -> DType {
    let holds = |dtype: &DType| {
        let both = dtype.whole_range().zip(bounds);
        both.is_some_and(|((low, high), (least, most))| low <= least.into() && high >= most.into())
    };
    [DType::U8, DType::I8, DType::U16, DType::I16, DType::I32]
        .into_iter()
        .find(holds)
        .unwrap_or(column.dtype)
}

fn write(
    Packing { columns, options, .. }: &Packing,
    spooled: &Spooled,
    (stamp, skipped): (u64, Skipped),
    index: &mut IndexWriter<4>,
) -> Result<()> {
    let (documents, mut row_bytes) = (spooled.documents(), 0);
    let mut keep = |column: &Column, bounds| {
        let (dtype, offset) = (narrowest(column, bounds), row_bytes);
        let shape = [options.length * column.width()];
        row_bytes += (shape[0] * dtype.size()).next_multiple_of(8);
        Kept { dtype, offset, shape, is_mask: matches!(bounds, Some((0..=1, 0..=1))) }
    };
    let all = || columns.iter().zip(&spooled.values);
    let kept: Vec<_> =
        all().map(|(own, &(_, bounds))| own.stored.is_none().then(|| keep(own, bounds))).collect();

    let (mut words, mut digest) = (vec![0u64; row_bytes / 8], Xxh3::new());
    let (mut pieces_before, mut padding) = (0, 0);
    let temporary = index.temporary().map_err(unwritable)?;
    Layout { documents, options }.each_row(temporary, &mut |pieces| {
        let row: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        row.fill(0);
        for ((column, (values, _)), kept) in all().zip(&kept) {
            let Some(Kept { dtype, offset, .. }) = *kept else { continue };
            let [from_size, to_size] = [column.dtype, dtype].map(|own| own.size() * column.width());
            for (piece, positions) in placed(pieces) {
                let (tokens, document) = (piece.tokens(), documents[piece.document() as usize]);
                let first = document.offset as usize + tokens.start;
                let from = &values.bytes()[first * from_size..][..tokens.len() * from_size];
                let to = &mut row[offset + positions.start * to_size..][..tokens.len() * to_size];
                Array::from_bytes(column.dtype, &[tokens.len(), column.width()], from)?
                    .cast_into(dtype, to)?;
            }
        }
        index.push_word(ROWS, pieces_before);
        for (section, bytes) in [(PIECES, bytemuck::cast_slice(pieces)), (VALUES, &*row)] {
            index.push(section, bytes);
            digest.update(bytes);
        }
        pieces_before += pieces.len() as u64;
        padding += (options.length - pieces.iter().map(Piece::len).sum::<usize>()) as u64;
        Ok(())
    })?;
    index.push_word(ROWS, pieces_before);
    let digest = digest.digest();
    index
        .push_json(SUMMARY, &Summary { stamp, digest, padding, skipped, columns: kept, row_bytes });
    Ok(())
}
