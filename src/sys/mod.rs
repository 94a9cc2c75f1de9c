//! What the machine offers: memory, files, processors and their instructions.

mod budget;
mod cgroup;
mod file;
mod frozen;
mod heap;
mod hooks;
mod interpreter;
mod kept;
mod launch;
mod machine;
mod mapped_bump;
mod memo;
mod os;
mod pages;
mod per_process;
mod scratch;
pub(crate) mod simd;
pub(crate) mod streaming;

pub use budget::{Budget, OutOfMemory, Reservation};
pub use file::{MappedFile, ReadBuffer, free_space, open_for_reading};
pub(crate) use file::{edit_mapped, is_on_network, is_out_of_files, open_file_limit, user_id};
pub use frozen::Frozen;
pub(crate) use heap::HeapReservation;
pub(crate) use hooks::Hooks;
pub(crate) use interpreter::Interpreter;
pub(crate) use kept::Kept;
pub(crate) use launch::Launch;
pub(crate) use machine::{cold_path, cores};
pub use machine::{memory, prefetch, thread_cpu_time, trim_heap};
#[cfg(any(feature = "cli", feature = "internals"))]
pub use os::anonymous_memory;
#[cfg(feature = "cli")]
pub(crate) use os::resident_memory;
pub(crate) use os::{memory_file, thread_sleeps};
pub use pages::Pages;
pub(crate) use per_process::{PerProcess, forks};
pub use scratch::Scratch;
pub use simd::Simd;
