//! Megatron's `.idx`, which says where the documents of the `.bin` beside it lie.
//!
//! After its header come an `i32` length for each sequence, an `i64` byte offset for each, and the
//! `i64` number of the sequence at which each document begins, and then the end.

use std::collections::HashSet;
use std::io::{BufReader, Read};

use crate::source::formats::shared::array_files::{
    REWRITE, is_compressed, start_and_size, unreadable,
};
use crate::source::open::{Files, ends_in};
use crate::storage::{Location, Progress, Stat};
use crate::types::{DType, Error, Result};

pub(super) const MAGIC: &[u8] = b"MMIDIDX\0\0";
const HEADER_BYTES: u64 = 34;
/// By their codes, from 1. The last two are fairseq's.
const DTYPES: [DType; 10] = {
    use DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [U8, I8, I16, I32, I64, F64, F32, U16, U32, U64]
};

/// `file` with another ending of three letters.
fn beside(file: &Location, ending: &[u8; 3]) -> Location {
    let name = file.file_name();
    file.parent().join(&[&name[..name.len().saturating_sub(3)], ending].concat())
}

/// The indexes among `listed` and the `.bin` of each, unless there is none.
pub(super) fn pairs(listed: &Files) -> Result<Option<[Files; 2]>> {
    let is_index = |file: &Location| ends_in(file.file_name(), &[".idx"]);
    let [mut indexes, mut bins] = [(); 2].map(|()| Files::new(&listed.location(0)));
    for (file, stat) in listed.iter().filter(|(file, _)| is_index(file)) {
        if is_compressed(&file) {
            return Err(
                Error::data(format!("{file} is compressed")).remedy("Unpack it and its .bin.")
            );
        }
        indexes.push(&file, Some(stat));
        bins.push(&beside(&file, b"bin"), None);
    }
    if indexes.len() == 0 {
        return Ok(None);
    }
    let paired: HashSet<_> = bins.entries().map(|(bin, _)| bin.to_string()).collect();
    let is_alone = |file: &Location| !is_index(file) && !paired.contains(&file.to_string());
    if let Some((file, _)) = listed.iter().find(|(file, _)| is_alone(file)) {
        return Err(Error::data(format!("{file} has no .idx, but other files do"))
            .remedy("Open \"*.idx\" for documents, or \"*.bin\" for single tokens."));
    }
    bins.stat_all()?;
    Ok(Some([indexes, bins]))
}

/// The dtype that the index of a `.bin` states, if it has one.
pub(super) fn dtype_beside(bin: &Location) -> Result<Option<DType>> {
    let index = beside(bin, b"idx");
    let is_bin = ends_in(bin.file_name(), &[".bin"]) && !is_compressed(bin);
    let Some(stat) = is_bin.then(|| index.find_beside()).transpose()?.flatten() else {
        return Ok(None);
    };
    let (start, _) = start_and_size(&index, stat, HEADER_BYTES)?;
    let counts = start.starts_with(MAGIC).then(|| Counts::of(&start, stat.size));
    Ok(counts.transpose().map_err(|error| error.naming(&index))?.map(|counts| counts.dtype))
}

/// What the header states.
pub(super) struct Counts {
    pub dtype: DType,
    sequences: u64,
    bounds: u64,
}

fn damaged(cause: String) -> Error {
    Error::data(cause).remedy(REWRITE)
}

impl Counts {
    pub fn read(index: &Location, stat: Stat) -> Result<Self> {
        Self::of(&start_and_size(index, stat, HEADER_BYTES)?.0, stat.size)
    }

    fn of(start: &[u8], size: u64) -> Result<Self> {
        if !start.starts_with(MAGIC) {
            return Err(Error::data("it is not Megatron's index: it does not begin with MMIDIDX")
                .remedy("Open the .bin itself, with its dtype."));
        }
        if size < HEADER_BYTES {
            return Err(damaged("it is cut short in its header".into()));
        }
        let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&start[at..at + 8]);
        let (version, code, sequences, bounds) = (word(9), start[17], word(18), word(26));
        let (1, Some(&dtype)) = (version, DTYPES.get(usize::from(code).wrapping_sub(1))) else {
            let cause = format!("its version is {version} and its dtype {code}, not 1 and 1 to 10");
            return Err(damaged(cause));
        };
        let needed = u128::from(HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(bounds);
        if needed > size.into() {
            return Err(damaged(format!(
                "its header states {sequences} sequences, which take {needed} bytes, but it has {size}"
            )));
        }
        Ok(Self { dtype, sequences, bounds })
    }

    /// Shows `visit` the token at which each document begins, and then the end. The sequences must
    /// lie end to end, and fill a `.bin` of `bin_bytes`.
    pub fn each_bound(
        &self,
        (index, stat): (&Location, Stat),
        bin_bytes: u64,
        visit: &mut dyn FnMut(u64),
    ) -> Result<()> {
        let Self { dtype, sequences, bounds } = *self;
        let mut offset = HEADER_BYTES;
        let mut array = |count: u64, size: usize| {
            let bytes = offset..offset + count * size as u64;
            offset = bytes.end;
            let input =
                if count == 0 { Box::new(&[][..]) } else { index.read_range(stat, bytes)? };
            let mut input = BufReader::with_capacity(64 << 10, input);
            Ok::<_, Error>((0..count).map(move |_| {
                let mut word = [0; 8];
                input.read_exact(&mut word[..size]).map_err(unreadable)?;
                Ok::<_, Error>(u64::from_le_bytes(word))
            }))
        };
        let mut places = array(sequences, 4)?.zip(array(sequences, 8)?);
        let stated = array(bounds, 8)?;
        // Where the writer ended no document, each sequence is one.
        let implied = (0..=sequences).filter(|_| bounds < 2).map(Ok);
        let progress = Progress::records("indexing", sequences);
        let (size, mut sequence, mut token) = (dtype.size() as u64, 0, 0u64);
        visit(0);
        let mut end_document = |end: u64| {
            if !(sequence..=sequences).contains(&end) {
                return Err(damaged(format!("a document ends at sequence {end}, out of order")));
            }
            for (length, offset) in places.by_ref().take((end - sequence) as usize) {
                let (length, offset, due) = (length?, offset?, token.saturating_mul(size));
                if offset != due {
                    return Err(damaged(format!(
                        "sequence {sequence} is at byte {offset}, not {due}"
                    )));
                }
                (sequence, token) = (sequence + 1, token.saturating_add(length));
                if sequence.is_multiple_of(4096) {
                    progress.advance(4096)?;
                }
            }
            visit(token);
            Ok(())
        };
        let mut last = 0;
        for (at, end) in stated.filter(|_| bounds >= 2).chain(implied).enumerate() {
            last = end?;
            if at > 0 || last > 0 {
                end_document(last)?;
            }
        }
        if last < sequences {
            end_document(sequences)?;
        }
        match token.saturating_mul(size) {
            bytes if bytes == bin_bytes => Ok(()),
            bytes => {
                Err(damaged(format!("its tokens take {bytes} bytes, but its .bin has {bin_bytes}")))
            }
        }
    }
}
