//! A reader: it takes the next row, and runs the steps that wait for storage.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::batching::BatchPlan;
use crate::loader::engine::Shared;
use crate::loader::queue::Queue;
use crate::sampling::Draw;
use crate::storage::{Reads, limit_downloads, never_fetch, take_delay};
use crate::sys::{HeapReservation, thread_cpu_time, thread_sleeps};
use crate::types::{Stage, catch_panic, lock};

/// Wakes a reader or starts one, if there is a row to read.
pub(in crate::loader) fn wake_reader(shared: &Arc<Shared>, queue: &mut Queue) {
    let ahead = &mut queue.ahead;
    // A reader that is neither reading nor asleep is about to look for a row.
    if !ahead.needs_help() || ahead.running > ahead.reading + ahead.sleeping {
        return;
    } else if ahead.sleeping > 0 {
        return shared.reading.notify_one();
    }
    let own = Arc::clone(shared);
    match thread::Builder::new().name("flatbatch-read".into()).spawn(move || serve(&own)) {
        Ok(thread) => {
            ahead.threads.retain(|thread| !thread.is_finished());
            ahead.threads.push(thread);
            ahead.running += 1;
        }
        Err(_) => ahead.pace.limit_to(ahead.running),
    }
}

/// Reads until the loader is closed, or needs no more readers.
fn serve(shared: &Arc<Shared>) {
    shared.interrupt.heed();
    never_fetch();
    limit_downloads(shared.settings.io_threads);
    let mut queue = lock(&shared.queue);
    HeapReservation::serve(shared.pool.budget(), queue.ahead.readers().max(1));
    while !shared.closed.load(Relaxed) && queue.ahead.readers() > 0 {
        if let Some(claimed) = queue.ahead.claim(&*shared.batcher) {
            queue = read(shared, queue, claimed);
            continue;
        }
        queue.ahead.sleeping += 1;
        queue = shared.reading.wait(queue).unwrap_or_else(PoisonError::into_inner);
        queue.ahead.sleeping -= 1;
    }
    queue.ahead.running -= 1;
}

/// Reads one row with the lock released.
fn read<'s>(
    shared: &'s Arc<Shared>,
    mut queue: MutexGuard<'s, Queue>,
    (batch, row, number): (Arc<BatchPlan>, usize, u64),
) -> MutexGuard<'s, Queue> {
    let (spare, usual) = (queue.ahead.spares.pop_front(), queue.ahead.pace.usual_bytes);
    wake_reader(shared, &mut queue);
    drop(queue);

    let (cpu, sleeps) = (thread_cpu_time(), thread_sleeps());
    let mut reads = spare.unwrap_or_else(|| Reads::new(shared.pool.budget()));
    reads.clear(usual);
    // After an error, the worker goes on from what there is, and meets it in its turn.
    catch_panic(|| {
        let (mut draw, steps) = ([Draw::default()], shared.steps_ahead.as_ref());
        batch.draw(row, &mut draw);
        shared.plan.read_ahead(
            steps.expect("the plan reads"),
            batch.sample_key(row, draw[0]),
            &mut reads,
        )
    })
    .ok();
    let slept = Some(take_delay().reading).filter(|_| thread_sleeps() != sleeps);
    shared.clocks.charge(Stage::Read, thread_cpu_time() - cpu, Duration::ZERO);

    let mut queue = lock(&shared.queue);
    let held_workers_up = queue.ahead.holds_workers_up();
    queue.ahead.pace.note_read(reads.scratch.used(), slept.unwrap_or_default());
    queue.ahead.deliver(number, reads);
    if queue.ahead.readers() == 0 {
        queue.ahead.clear();
        shared.reading.notify_all();
        shared.work.notify_all();
    } else if held_workers_up && !queue.ahead.holds_workers_up() && queue.sleeping > 0 {
        shared.work.notify_one();
    }
    if queue.waiting > 0 && queue.ahead.reading == 0 && queue.pending.is_empty() {
        shared.progress.notify_all();
    }
    queue
}
