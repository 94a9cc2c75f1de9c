//! Where the tokens of a file without documents lie, and their dtype.

use xxhash_rust::xxh3::xxh3_64;

use super::megatron;
use crate::source::formats::shared::array_files::{HEAD_BYTES, REWRITE, start_and_size};
use crate::storage::{Location, Stat};
use crate::sys::Scratch;
use crate::types::npy::{self, Header, Literal};
use crate::types::{DType, Error, Result};

/// llm.c's header is 256 `i32`: a magic number, a version, the number of tokens, and zeros.
const LLM_C_BYTES: u64 = 1024;
const LLM_C_KINDS: [([u32; 2], DType); 2] =
    [([20_240_520, 1], DType::U16), ([20_240_801, 7], DType::U32)];

pub(super) struct Stream {
    pub dtype: DType,
    /// The byte at which the tokens begin.
    pub offset: u64,
    pub tokens: u64,
    /// Of all that the file holds.
    pub size: u64,
    /// A hash of its first bytes.
    pub head: u64,
}

pub(super) fn llm_c_dtype(start: &[u8]) -> Option<DType> {
    let found: [u32; 2] = bytemuck::pod_read_unaligned(start.get(..8)?);
    LLM_C_KINDS.into_iter().find(|(words, _)| *words == found).map(|(_, dtype)| dtype)
}

/// Refuses a `given` dtype that is not the one which `place` states.
pub(super) fn check_dtype(given: Option<DType>, stated: DType, place: &str) -> Result<()> {
    match given.filter(|&given| given != stated) {
        Some(given) => Err(Error::spec(format!("dtype is {given}, but {place} says {stated}"))
            .remedy("Leave dtype out.")),
        None => Ok(()),
    }
}

pub(super) fn read(file: &Location, stat: Stat, given: Option<DType>) -> Result<Stream> {
    let (start, size) = start_and_size(file, stat, HEAD_BYTES)?;
    let (dtype, offset, stated) = if let Some(dtype) = llm_c_dtype(&start) {
        let tokens = start.get(8..12).map_or(0, bytemuck::pod_read_unaligned::<u32>);
        (dtype, LLM_C_BYTES, Some(tokens.into()))
    } else if start.starts_with(npy::MAGIC) {
        of_npy(&start)?
    } else if start.starts_with(megatron::MAGIC) {
        return Err(Error::data("it is Megatron's index, but is not named as one")
            .remedy("Name it NAME.idx, beside its NAME.bin."));
    } else {
        (bare_dtype(file, given)?, 0, None)
    };
    check_dtype(given, dtype, "its header")?;
    let (each, body) = (dtype.size() as u64, size.checked_sub(offset));
    let tokens = match (stated, body) {
        (None, _) if size.is_multiple_of(each) => size / each,
        (None, _) => {
            let cause = format!("its {size} bytes are not a whole number of {dtype} tokens");
            return Err(Error::data(cause).remedy("Check dtype, and that its writer has finished."));
        }
        (Some(tokens), Some(body)) if tokens.checked_mul(each) == Some(body) => tokens,
        (Some(tokens), _) => {
            let held = body.unwrap_or(0) / each;
            let cause = format!("its header states {tokens} tokens, but it holds {held}");
            return Err(Error::data(cause).remedy(REWRITE));
        }
    };
    Ok(Stream { dtype, offset, tokens, size, head: xxh3_64(&start) })
}

/// The dtype of a `.npy` file, where its elements begin, and their number.
fn of_npy(start: &[u8]) -> Result<(DType, u64, Option<u64>)> {
    let (place, scratch) = (npy::header_place(start)?, Scratch::default());
    let text = Literal(start.get(place.clone()).ok_or_else(npy::cut_short)?);
    let Header { element: (dtype, big_endian), fortran_order, shape } =
        text.header(Literal::element, &scratch)?;
    if big_endian || fortran_order {
        return Err(Error::data("its array is big-endian or in Fortran order")
            .remedy("Open it with format=\"numpy\"."));
    }
    let tokens = shape.iter().fold(1u64, |count, &extent| count.saturating_mul(extent as u64));
    Ok((dtype, place.end as u64, Some(tokens)))
}

/// A bare file's dtype is never guessed: it is given, or stated by Megatron's index beside it.
fn bare_dtype(file: &Location, given: Option<DType>) -> Result<DType> {
    let Some(stated) = megatron::dtype_beside(file)? else {
        return given.ok_or_else(|| {
            Error::spec("it has no header that says how wide its tokens are").remedy(
                "Pass the dtype that it was written in, such as dtype=\"uint16\" for GPT-2's \
                 tokens, or \"uint32\" for a vocabulary of over 65,536.",
            )
        });
    };
    check_dtype(given, stated, "the .idx beside it").map(|()| stated)
}
