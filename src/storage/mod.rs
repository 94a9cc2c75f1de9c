//! Bytes on disks and in object stores: a dataset's own files, and what the cache folder keeps.

mod cache;
mod checkpoints;
mod claim;
mod compression;
mod delay;
mod index_file;
mod inventory;
mod ledger;
mod local;
mod location;
mod loose;
mod mapped_shards;
mod open_files;
mod parallel;
#[cfg_attr(not(feature = "audio"), allow(dead_code))]
mod partial;
mod progress;
mod reads;
mod remote;
mod shard_cache;
mod shard_file;
mod shard_files;
mod slotted;
mod snappy;
mod values;

pub use cache::Cache;
pub use checkpoints::CheckpointStore;
pub(crate) use checkpoints::Lookup;
pub(crate) use compression::{Codec, unpacked};
pub(crate) use delay::{take_delay, timed};
pub(crate) use index_file::{IndexFile, IndexWriter};
#[cfg(feature = "arrow")]
pub(crate) use local::read_whole;
pub(crate) use local::{
    let_settle, path_below, read_if_present, read_named, refuse_loop, retry_if_stale, stamp_named,
};
pub(crate) use location::{Location, PARALLEL_STATS, STAT_RUN, Stat, is_litter};
pub(crate) use loose::{HasLooseFiles, LooseFiles};
pub(crate) use mapped_shards::MappedShards;
pub(crate) use parallel::in_parallel;
pub(crate) use partial::FileName;
pub use partial::PartialFile;
pub(crate) use progress::Progress;
pub(crate) use reads::{Found, Reads};
pub(crate) use remote::{Remotes, limit_downloads};
pub(crate) use shard_cache::Draft;
pub(crate) use shard_file::ShardFile;
pub(crate) use shard_files::{Migration, Origin, ShardFiles, Unpack, never_fetch};
pub(crate) use values::ValueStore;
