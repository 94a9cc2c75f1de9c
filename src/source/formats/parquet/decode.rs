//! A column chunk, decoded by the library a page at a time.

use std::sync::{Arc, mpsc};

use ::parquet::basic::Type as PhysicalType;
use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::column::reader::ColumnReaderImpl;
use ::parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96Type,
};
use ::parquet::errors::{ParquetError, Result as Decoded};
use ::parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};

use super::page::Header;
use crate::source::formats::shared::columnar::element::Physical;
use crate::source::formats::shared::columnar::encoding::{Chunk, Decoder};
use crate::source::formats::shared::columnar::input::Input;
use crate::source::formats::shared::columnar::rows::Rows;
use crate::source::formats::shared::columnar::schema::Leaf;
use crate::storage::{Location, Stat};
use crate::sys::HeapReservation;
use crate::types::{Error, Interrupt, Result, catch_panic};

/// About how many values are decoded at once.
const VALUES_PER_READ: usize = 4096;

pub(super) fn open_group<'g>(
    file: &'g Location,
    stat: Stat,
    chunks: &[Chunk],
    _: &'g [u64],
) -> Result<Decoder<'g>> {
    let ranges = chunks.iter().map(|chunk| chunk.start..chunk.start + chunk.len);
    let mut input = Input::new(file, stat, ranges.collect())?;
    Ok(Box::new(move |chunk, rows| decode(&mut input, chunk, rows)))
}

/// Decodes a whole chunk into `rows`.
fn decode(input: &mut Input<'_>, chunk: &Chunk, rows: &mut Rows<'_>) -> Result<()> {
    let decode = match rows.leaf.physical {
        Physical::Bool => decode_as::<BoolType>,
        Physical::Int32 => decode_as::<Int32Type>,
        Physical::Int64 => decode_as::<Int64Type>,
        Physical::Int96 => decode_as::<Int96Type>,
        Physical::Float => decode_as::<FloatType>,
        Physical::Double => decode_as::<DoubleType>,
        Physical::Binary => decode_as::<ByteArrayType>,
        Physical::Fixed(_) => decode_as::<FixedLenByteArrayType>,
    };
    input.begin(chunk.start..chunk.start + chunk.len)?;
    let mut page = chunk.start;
    catch_panic(|| Ok(decode(input, chunk, rows, &mut page)))
        .unwrap_or_else(|_| Err(Error::data("it is damaged")))
        .map_err(|error| error.at(format_args!("the page at byte {page}")))?;
    rows.finish()
}

/// Keeps the offset of the current page in `page_offset`, for an error message.
fn decode_as<T: DataType>(
    input: &mut Input<'_>,
    chunk: &Chunk,
    rows: &mut Rows<'_>,
    page_offset: &mut u64,
) -> Result<()> {
    let (leaf, (pages, feed)) = (rows.leaf, mpsc::channel());
    let descriptor = descriptor(T::get_physical_type(), leaf).map_err(damaged)?;
    // The memory reservations for the dictionary and the latest data page, which the reader holds.
    let mut claims = [None, None];
    let mut reader = ColumnReaderImpl::<T>::new(descriptor, Box::new(PageQueue(feed)));
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let run = VALUES_PER_READ * rows.count as usize / chunk.values as usize;
    let mut left = chunk.values;
    while left > 0 {
        *page_offset = input.at();
        let header = Header::read(input)?;
        let (mut undecoded, run) = (header.values(), run.min(header.max_rows_per_read()).max(1));
        left = (left.checked_sub(undecoded))
            .ok_or_else(|| Error::data("it claims more values than its column has"))?;
        let (most, kept) = if rows.in_place { (0, 0) } else { header.memory(chunk.codec) };
        let mut claim = HeapReservation::claim(most)?;
        let body = match rows.in_place {
            true => header.body_as_ranges(input, leaf)?,
            false => header.body(input, chunk.codec)?,
        };
        claim.shrink(kept);
        let _replaced = claims[usize::from(undecoded > 0)].replace(claim);
        if let Some(page) = header.page(body, leaf)? {
            pages.send(page).map_err(Error::data)?;
        }
        while undecoded > 0 {
            Interrupt::check()?;
            let (records, _, levels) = reader
                .read_records(run, Some(&mut definitions), Some(&mut repetitions), &mut values)
                .map_err(damaged)?;
            undecoded = (undecoded.checked_sub(levels as u64).filter(|_| records + levels > 0))
                .ok_or_else(|| Error::data("it has fewer values than it claims"))?;
            let mut stored = values.iter().map(AsBytes::as_bytes);
            for at in 0..levels {
                let level = |levels: &[i16]| levels.get(at).copied().unwrap_or(0);
                let definition = level(&definitions);
                let value = if definition == leaf.defined { stored.next() } else { None };
                rows.push(level(&repetitions) as usize, definition, value)?;
            }
            definitions.clear();
            repetitions.clear();
            values.clear();
        }
    }
    Ok(())
}

fn damaged(why: ParquetError) -> Error {
    Error::data(format!("it cannot be decoded ({why})"))
}

fn descriptor(stored: PhysicalType, leaf: &Leaf) -> Decoded<Arc<ColumnDescriptor>> {
    let width = if let Physical::Fixed(width) = leaf.physical { width } else { -1 };
    let node = Arc::new(Type::primitive_type_builder("", stored).with_length(width).build()?);
    let (lists, path) = (leaf.lists.len() as i16, ColumnPath::new(Vec::new()));
    Ok(Arc::new(ColumnDescriptor::new(node, leaf.defined, lists, path)))
}

/// The pages that have been read so far. The crate's reader continues when another arrives.
struct PageQueue(mpsc::Receiver<Page>);

impl Iterator for PageQueue {
    type Item = Decoded<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.try_recv().ok().map(Ok)
    }
}

impl PageReader for PageQueue {
    fn get_next_page(&mut self) -> Decoded<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Decoded<Option<PageMetadata>> {
        Ok(None)
    }

    fn skip_next_page(&mut self) -> Decoded<()> {
        self.get_next_page().map(drop)
    }

    /// A row may go on in the next page. [`Rows`] finds where it ends.
    fn at_record_boundary(&mut self) -> Decoded<bool> {
        Ok(false)
    }
}
