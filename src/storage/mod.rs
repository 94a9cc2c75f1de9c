//! Bytes on disk: the dataset's own files, and what flatbatch keeps in its cache folder.

mod cache;
mod checkpoints;
mod index_file;
mod local;

pub use cache::Cache;
pub use checkpoints::CheckpointStore;
pub(crate) use index_file::{IndexFile, IndexWriter};
pub(crate) use local::read_whole;
