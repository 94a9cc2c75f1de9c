//! Why a file cannot be decoded.

use crate::sys::OutOfMemory;

/// Each message is a predicate, to follow the name of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is cut short: it ends after {percent}% of its rows")]
    CutShort { percent: u8 },
    /// A file of several scans has no whole row until the last one.
    #[error("is cut short: it ends after {whole} of its scans")]
    ScansMissing { whole: u16 },
    #[error("is cut short: its end marker is missing")]
    EndMissing,
    #[error("is a damaged JPEG: {0}")]
    Damaged(&'static str),
    #[error("is {0}, which flatbatch cannot decode")]
    Unsupported(&'static str),
    #[error("cannot be decoded: {0}")]
    OutOfMemory(#[from] OutOfMemory),
}

impl Error {
    pub(super) const NO_SUCH_CODE: Self = Self::Damaged("its data holds an undefined Huffman code");
}
