//! What a host program is told of a loader's memory and threads.

use std::fmt::Debug;

/// Each may be called on any thread, with the loader's locks held.
pub(crate) trait Hooks: Debug + Send + Sync {
    /// A slab has been mapped, and nothing has been written to it.
    fn slab_mapped(&self, start: *mut u8, bytes: usize);

    /// A slab is about to be unmapped.
    fn slab_unmapped(&self, start: *mut u8, bytes: usize);

    /// Called on worker `index`, before its first sample.
    fn thread_started(&self, index: usize);

    /// Called on worker `index`, after its last sample.
    fn thread_stopped(&self, index: usize);
}
