//! What a loader knows of the interpreter that runs a user's code for it.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use super::Budget;

/// It may run the code in other processes, while the calling thread waits.
pub(crate) trait Interpreter: Debug + Send + Sync {
    /// Makes this thread's calls its own from now on. Their memory counts against `budget`.
    fn adopt_thread(self: Arc<Self>, budget: &Arc<Budget>);

    /// How many more threads it takes to keep those processes busy.
    fn waiting_threads(&self) -> usize;

    /// The time that they have worked for this thread since it last asked.
    fn take_time(&self) -> Duration;
}
