//! Where samples end up: arenas, their pool, and the layouts of columns.

mod arena;
mod finished;
mod headroom;
mod packing;
mod padding;
mod pool;
mod reader;
mod schema;
mod slab;
mod views;

pub use arena::Arena;
pub(crate) use arena::Rows;
pub use finished::Batch;
pub(crate) use finished::{BufferGuard, Tensor};
pub(crate) use padding::{Margin, Padding};
pub use pool::Pool;
pub use reader::{BatchStruct, Reader};
pub use schema::Schema;
pub(crate) use schema::{Layout, LayoutOptions, MOST_AXES, Part};
pub use views::{ColumnView, Dense, Ragged, Strings};
