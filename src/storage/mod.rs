//! Bytes on disk: the dataset's own files, and what flatbatch keeps in its cache folder.

mod cache;
mod checkpoints;
mod index_file;
mod local;

pub(crate) use cache::Cache;
pub(crate) use checkpoints::CheckpointStore;
pub(crate) use index_file::{IndexFile, IndexWriter};
pub(crate) use local::read_whole;
