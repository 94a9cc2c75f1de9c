//! The nested boxes of an ISO media file (ISO/IEC 14496-12), such as AVIF and MP4.

use super::bytes::from_be;

pub(super) type Kind = [u8; 4];

/// Reads a box's big-endian fields in order. Each call gives `None` if the box ends first.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// A number of up to 8 bytes.
    pub fn number(&mut self, len: usize) -> Option<u64> {
        self.bytes(len).map(from_be)
    }

    pub fn kind(&mut self) -> Option<Kind> {
        self.bytes(4)?.try_into().ok()
    }

    /// The version and the flags that a "full box" begins with.
    pub fn version(&mut self) -> Option<(u64, u64)> {
        self.number(1).zip(self.number(3))
    }

    /// The next box's kind and the length of its body.
    pub fn header(&mut self) -> Option<(Kind, usize)> {
        let (size, kind) = (self.number(4)?, self.kind()?);
        let len = match size {
            0 => self.0.len() as u64,
            1 => self.number(8)?.checked_sub(16)?,
            _ => size.checked_sub(8)?,
        };
        Some((kind, len.try_into().ok()?))
    }
}

/// The kind and the body of each box in `bytes`, up to the first that is cut short.
pub(super) fn children(bytes: &[u8]) -> impl Iterator<Item = (Kind, &[u8])> + Clone {
    let mut rest = Fields(bytes);
    std::iter::from_fn(move || {
        let (kind, len) = rest.header()?;
        Some((kind, rest.bytes(len)?))
    })
}

/// The body of the first box of this kind.
pub(super) fn find<'a>(bytes: &'a [u8], kind: &Kind) -> Option<&'a [u8]> {
    children(bytes).find(|(own, _)| own == kind).map(|(_, body)| body)
}
