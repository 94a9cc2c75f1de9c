//! Reads from a file's bytes that cannot go out of bounds.

/// The offset of some magic bytes, the bytes, and the kind of file that has them.
pub(super) type Signature = (usize, &'static [u8], &'static str);

pub(super) fn has_magic(file: &[u8], at: usize, magic: &[u8]) -> bool {
    file.get(at..).is_some_and(|rest| rest.starts_with(magic))
}

/// The kind of the first signature that the file has.
pub(super) fn identify(file: &[u8], signatures: &[Signature]) -> Option<&'static str> {
    signatures.iter().find(|(at, magic, _)| has_magic(file, *at, magic)).map(|(.., kind)| *kind)
}

/// The `len` bytes at `offset`, if the file has them.
pub(super) fn slice_at(file: &[u8], offset: u64, len: u64) -> Option<&[u8]> {
    file.get(offset.try_into().ok()?..)?.get(..len.try_into().ok()?)
}

/// Up to 8 bytes as a big-endian number.
#[inline]
pub(super) fn from_be(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Up to 8 bytes as a little-endian number.
#[inline]
pub(super) fn from_le(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The big-endian number in the `len` bytes at `at`.
#[cfg(feature = "audio")]
#[inline]
pub(super) fn big_endian(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(from_be(bytes.get(at..)?.get(..len)?))
}

/// The little-endian number in the `len` bytes at `at`.
#[inline]
pub(super) fn little_endian(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(from_le(bytes.get(at..)?.get(..len)?))
}
