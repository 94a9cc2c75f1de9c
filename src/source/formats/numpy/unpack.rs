//! A file in the shard cache, if it is remote, compressed or in Fortran order: the elements of each
//! array that is read, one array after another, in row-major order and without headers.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use super::arrays::{Packing, StoredArray};
use crate::source::formats::shared::array_files::{REWRITE, unreadable};
use crate::storage::{Cache, Draft, Location, Stat};
use crate::sys::HeapReservation;
use crate::types::{Error, Result, npy};

/// About how much of an array is transposed at once.
const BLOCK_BYTES: u64 = 4 << 20;

pub(super) fn write(
    arrays: &[StoredArray],
    (file, stat): (&Location, Stat),
    cache: &Cache,
    draft: &mut Draft<'_>,
) -> Result<()> {
    for array in arrays.iter().filter(|array| array.data_bytes() > 0) {
        let StoredArray { member, header_bytes, .. } = array;
        if !array.is_transposed {
            copy_elements(array, (file, stat), draft)?;
        } else if file.local().is_some() && member.packing == Packing::Plain {
            transpose(array, (&file.open()?, member.bytes.start + header_bytes), draft)?;
        } else {
            let mut plain = tempfile::tempfile_in(&cache.folder).map_err(unwritable)?;
            copy_elements(array, (file, stat), &mut plain)?;
            transpose(array, (&plain, 0), draft)?;
        }
    }
    Ok(())
}

fn unwritable(why: io::Error) -> Error {
    Error::io("cannot write to the cache", &why)
        .or_remedy("Free some space, or name another cache_dir.")
}

/// Copies an array's elements as they are stored, and checks its size and its checksum.
fn copy_elements(
    array: &StoredArray,
    (file, stat): (&Location, Stat),
    to: &mut dyn Write,
) -> Result<()> {
    let (member, elements) =
        (&array.member, array.header_bytes..array.header_bytes + array.data_bytes());
    // One byte more makes a codec reach the end, where it compares its own checksum.
    let mut input = member.stream(file, stat)?.take(member.size.saturating_add(1));
    let (mut buffer, mut crc, mut at) = (vec![0; 256 << 10], crc32fast::Hasher::new(), 0);
    while let len @ 1.. = input.read(&mut buffer).map_err(unreadable)? {
        let within = |offset: u64| offset.saturating_sub(at).min(len as u64) as usize;
        to.write_all(&buffer[within(elements.start)..within(elements.end)]).map_err(unwritable)?;
        crc.update(&buffer[..len]);
        at += len as u64;
    }
    if at != member.size || member.crc.is_some_and(|stated| stated != crc.finalize()) {
        let cause =
            format!("its array {:?} is damaged: its size or its checksum is wrong", member.name);
        return Err(Error::data(cause).remedy(REWRITE));
    }
    Ok(())
}

/// Writes an array that lies in Fortran order from byte `start` of `from`, a block of rows at a time.
fn transpose(
    array: &StoredArray,
    (from, start): (&File, u64),
    draft: &mut Draft<'_>,
) -> Result<()> {
    let (rows, size, mut shape) = (array.rows(), array.element_bytes, array.shape.clone());
    let block = (BLOCK_BYTES / array.row_bytes).clamp(1, rows);
    let len = (block * array.row_bytes) as usize;
    let _buffers = HeapReservation::claim(2 * len)?;
    let (mut columns, mut transposed) = (vec![0; len], vec![0; len]);
    for first in (0..rows).step_by(block as usize) {
        shape[0] = block.min(rows - first) as usize;
        let len = shape[0] * array.row_bytes as usize;
        // Each place in a row has a run of all rows' elements. Whole runs lie end to end.
        let piece = if block == rows { len } else { shape[0] * size };
        for (column, number) in columns[..len].chunks_mut(piece).zip(0..) {
            let offset = start + (number * rows + first) * size as u64;
            from.read_exact_at(column, offset).map_err(unreadable)?;
        }
        npy::transpose(&columns, &shape, size, &mut transposed[..len]);
        draft.write_all(&transposed[..len]).map_err(unwritable)?;
    }
    Ok(())
}
