//! Documents' lengths and computed values, in temporary files that any thread may add to.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::{Column, unwritable};
use crate::sys::MappedFile;
use crate::types::{Array, DType, Error, Result, lock};

/// A writer empties its buffers once they hold this much.
const BUFFER_BYTES: usize = 256 << 10;
/// The length of a document that was skipped.
const SKIPPED: u64 = u64::MAX;
/// The bounds of no number at all.
const NO_BOUNDS: (i64, i64) = (i64::MAX, i64::MIN);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Document {
    /// How many tokens lie before its own in each column's file.
    pub offset: u64,
    tokens: u64,
}

impl Document {
    pub fn tokens(&self) -> Option<usize> {
        (self.tokens != SKIPPED).then_some(self.tokens as usize)
    }
}

/// The order of the values depends on timing. That of the documents does not.
pub(crate) struct Spool<'s> {
    columns: &'s [Column],
    documents: File,
    /// For each column, with its least and greatest whole number. A stored one's stays empty.
    values: Vec<(File, Mutex<(i64, i64)>)>,
    tokens: AtomicU64,
}

/// A spool that has been filled.
pub(super) struct Spooled {
    documents: MappedFile,
    /// For each column, its values and their bounds, if they are known.
    pub values: Vec<(MappedFile, Option<(i64, i64)>)>,
}

/// Adds consecutive documents.
pub(crate) struct Writer<'w> {
    spool: &'w Spool<'w>,
    /// The index of the first of `documents`.
    first: u64,
    documents: Vec<Document>,
    tokens: u64,
    values: Vec<(Vec<u8>, (i64, i64))>,
}

impl<'s> Spool<'s> {
    pub(super) fn new(columns: &'s [Column], temporary: &dyn Fn() -> Result<File>) -> Result<Self> {
        let values = columns.iter().map(|_| Ok((temporary()?, Mutex::new(NO_BOUNDS))));
        let (values, tokens) = (values.collect::<Result<_>>()?, AtomicU64::new(0));
        Ok(Self { columns, documents: temporary()?, values, tokens })
    }

    /// A writer for the documents from `first` on.
    pub fn writer(&self, first: u64) -> Writer<'_> {
        let values = vec![(Vec::new(), NO_BOUNDS); self.columns.len()];
        Writer { spool: self, first, documents: Vec::new(), tokens: 0, values }
    }

    pub(super) fn finish(self) -> Result<Spooled> {
        let mapped = |file: &File| MappedFile::new(file).map_err(unwritable);
        let values = self.values.iter().map(|(file, bounds)| {
            Ok((mapped(file)?, Some(*lock(bounds)).filter(|&bounds| bounds != NO_BOUNDS)))
        });
        Ok(Spooled { documents: mapped(&self.documents)?, values: values.collect::<Result<_>>()? })
    }
}

impl Spooled {
    pub fn documents(&self) -> &[Document] {
        bytemuck::cast_slice(self.documents.words())
    }
}

impl Writer<'_> {
    /// Adds a document, with an array of `tokens` items for each column, or none if all are stored.
    /// It adds nothing if it fails because the document is bad.
    pub fn push(&mut self, tokens: usize, arrays: &[Array<'_>]) -> Result<()> {
        if tokens >= u32::MAX as usize {
            return Err(Error::data(format!("it has {tokens} tokens, of 2^32 - 2 at most")));
        }
        let all = self.spool.columns.iter().zip(arrays).zip(&mut self.values);
        for ((_, array), (bytes, bounds)) in all.filter(|((own, _), _)| own.stored.is_none()) {
            bytes.extend_from_slice(array.bytes());
            *bounds = match array.dtype() {
                DType::I64 => widened::<i64>(*bounds, array.bytes()),
                DType::I32 => widened::<i32>(*bounds, array.bytes()),
                DType::U32 => widened::<u32>(*bounds, array.bytes()),
                _ => NO_BOUNDS,
            };
        }
        self.documents.push(Document { offset: self.tokens, tokens: tokens as u64 });
        self.tokens += tokens as u64;
        let is_full = self.values.iter().any(|(bytes, _)| bytes.len() >= BUFFER_BYTES);
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn skip(&mut self) {
        self.documents.push(Document { offset: 0, tokens: SKIPPED });
    }

    pub fn flush(&mut self) -> Result<()> {
        let Spool { columns, documents, values, tokens } = self.spool;
        let offset = tokens.fetch_add(std::mem::take(&mut self.tokens), Relaxed);
        for ((column, (file, all)), (bytes, own)) in
            columns.iter().zip(values).zip(&mut self.values)
        {
            let size = (column.dtype.size() * column.width()) as u64;
            file.write_all_at(bytes, offset * size).map_err(unwritable)?;
            bytes.clear();
            let all = &mut *lock(all);
            *all = (all.0.min(own.0), all.1.max(own.1));
        }
        self.documents.iter_mut().for_each(|document| document.offset += offset);
        let at = self.first * size_of::<Document>() as u64;
        documents.write_all_at(bytemuck::cast_slice(&self.documents), at).map_err(unwritable)?;
        self.first += self.documents.len() as u64;
        self.documents.clear();
        Ok(())
    }
}

/// The least and the greatest of `bounds` and the numbers in `bytes`.
fn widened<T: Pod + Into<i64>>(bounds: (i64, i64), bytes: &[u8]) -> (i64, i64) {
    let numbers = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    numbers.map(T::into).fold(bounds, |(least, most), one| (least.min(one), most.max(one)))
}
