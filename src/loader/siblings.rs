//! The loaders that share the default memory limit, such as a training and a validation loader.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::engine::Shared;
use crate::types::lock;

/// How long to wait for a sibling's workers to finish the samples that they have begun.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

static SIBLINGS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

pub(super) fn register(shared: &Arc<Shared>) {
    let mut siblings = lock(&SIBLINGS);
    siblings.retain(|sibling| sibling.strong_count() > 0);
    siblings.push(Arc::downgrade(shared));
}

/// The others that share the limit of `own`.
pub(super) fn of(own: &Arc<Shared>) -> Vec<Arc<Shared>> {
    let all: Vec<_> = lock(&SIBLINGS).iter().filter_map(Weak::upgrade).collect();
    let shares = |other: &Arc<Shared>| {
        own.settings.memory_limit.is_none() && !Arc::ptr_eq(own, other) && !other.pool.forked()
    };
    all.into_iter().filter(shares).collect()
}

/// Makes each sibling that nobody is waiting on give up its prefetched batches, and every sibling
/// its spare memory. The caller holds no queue's lock.
pub(super) fn release_memory(own: &Arc<Shared>) {
    for sibling in &of(own) {
        let (mut queue, deadline) = (lock(&sibling.queue), Instant::now() + LONGEST_WAIT);
        if queue.waiting == 0 {
            queue.cancel();
        }
        while queue.pending.is_empty() && queue.busy > 0 && Instant::now() < deadline {
            queue = sibling.wait(queue, Some(deadline));
        }
        queue.scratches.clear();
        sibling.pool.release_spares();
    }
}
