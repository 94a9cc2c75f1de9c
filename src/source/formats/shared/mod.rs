//! Parts that several formats are built from.

pub(super) mod array_files;
#[cfg(feature = "arrow")]
pub(super) mod columnar;
pub(super) mod label_files;
pub(super) mod objects;
pub(super) mod packed;
pub(super) mod shard_table;
pub(super) mod sidecars;
pub(super) mod stamps;
pub(super) mod text;
pub(super) mod whole_records;
