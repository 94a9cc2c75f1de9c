//! Decodes the MCUs under a rectangle. Each cursor starts from a sync point.

use super::cursors::{CURSORS, Cursors, SyncPoint};
use super::header::{Component, Header};
use super::strips::{MAX_OPEN_ROWS, StripBuilder, Window};
use super::{Block, Error};

/// The MCUs of a job that is just worth handing out.
const MIN_JOB: usize = 2;
/// Few runs make a job, so that wide rows are finished soon after they are begun.
const MAX_JOB_RUNS: usize = 3;

/// A part of one row of MCUs, which are numbered through the whole image.
#[derive(Clone, Copy, Default)]
struct Job {
    row: usize,
    /// The next MCU to decode, which may lie before `wanted`.
    mcu: usize,
    wanted: usize,
    end: usize,
    dc: [i16; 4],
}

/// Cuts the window into jobs, in order.
struct JobQueue {
    window: Window,
    image_columns: usize,
    spacing: usize,
    longest_run: usize,
    row: usize,
    column: usize,
}

impl JobQueue {
    /// The next job, if there is one above `row_limit`. It lacks its DC coefficients.
    fn next(&mut self, row_limit: usize) -> Option<Job> {
        if self.row >= self.window.rows.end.min(row_limit) {
            return None;
        }
        let (row, origin) = (self.row, self.row * self.image_columns);
        let (wanted, row_end) = (origin + self.column, origin + self.window.columns.end);
        let mcu = wanted - wanted % self.spacing;
        // Jobs get shorter towards the end, so that the cursors finish together.
        let left = (self.window.rows.end - row - 1) * self.window.columns.len() + row_end - wanted;
        let most = mcu + (left / CURSORS / 2).max(MIN_JOB).min(MAX_JOB_RUNS * self.longest_run);
        // The next job begins on a sync point, so that no MCU is decoded twice.
        let end = match most < row_end {
            true => (most - most % self.spacing).max(mcu + self.spacing).min(row_end),
            false => row_end,
        };
        (self.row, self.column) = match end < row_end {
            true => (row, end - origin),
            false => (row + 1, self.window.columns.start),
        };
        Some(Job { row, mcu, wanted, end, dc: [0; 4] })
    }
}

/// `point(i)` is the sync point of MCU `i * spacing`. The cursors must be idle.
pub fn decode(
    header: &Header<'_>,
    cursors: &mut Cursors<'_>,
    spacing: usize,
    point: &dyn Fn(usize) -> SyncPoint,
    strips: &mut StripBuilder<'_>,
) -> Result<(), Error> {
    let Header { frame, tables, .. } = header;
    for (c, component) in frame.components().iter().enumerate() {
        strips.set_quantiser(c, &tables.quantiser(component)?);
    }
    let (window, longest, interval) =
        (strips.window().clone(), cursors.longest_run(), header.interval());
    let run = |job: &Job| longest.min(job.end - job.mcu).min(interval - job.mcu % interval);
    let mut queue = JobQueue {
        image_columns: frame.columns,
        spacing,
        longest_run: longest,
        row: window.rows.start,
        column: window.columns.start,
        window: window.clone(),
    };
    let mut jobs = [Job::default(); CURSORS];
    let mut added = [0; MAX_OPEN_ROWS];
    let mut top = window.rows.start;
    loop {
        for (cursor, current) in jobs.iter_mut().enumerate() {
            if cursors.is_idle(cursor)
                && let Some(job) = queue.next(top + strips.open_rows())
            {
                let SyncPoint { bit, dc } = point(job.mcu / spacing);
                *current = Job { dc, ..job };
                cursors.start(cursor, bit as usize, run(current));
            }
        }
        let Some(halt) = cursors.decode() else { return Ok(()) };
        if halt.failed {
            return Err(Error::NO_SUCH_CODE);
        }

        let (job, blocks) = (&mut jobs[halt.cursor], cursors.blocks(halt.cursor));
        for (component, dc) in frame.components().iter().zip(&mut job.dc) {
            *dc = add_up_dc(blocks, frame.blocks, component, *dc);
        }
        let skipped = job.wanted.saturating_sub(job.mcu);
        if skipped < halt.mcus {
            let column = job.mcu + skipped - job.row * frame.columns;
            strips.add_blocks(job.row, column, &blocks[skipped * frame.blocks..]);
            added[job.row % MAX_OPEN_ROWS] += halt.mcus - skipped;
        }
        blocks.as_flattened_mut().fill(0);

        job.mcu += halt.mcus;
        if job.mcu == job.end {
            cursors.stop(halt.cursor);
        } else if job.mcu.is_multiple_of(interval) {
            job.dc = [0; 4];
            cursors.start(halt.cursor, cursors.bit(halt.cursor).next_multiple_of(8), run(job));
        } else {
            cursors.start(halt.cursor, cursors.bit(halt.cursor), run(job));
        }
        while added[top % MAX_OPEN_ROWS] == window.columns.len() {
            added[top % MAX_OPEN_ROWS] = 0;
            strips.finish_row(top);
            top += 1;
        }
    }
}

/// Turns a component's differences into DC coefficients, from `dc` on. Returns the last.
fn add_up_dc(blocks: &mut [Block], per_mcu: usize, component: &Component, mut dc: i16) -> i16 {
    let own = component.across * component.down;
    let (mut at, mut left) = (component.first_block, own);
    while let Some(block) = blocks.get_mut(at) {
        dc = dc.wrapping_add(block[0]);
        block[0] = dc;
        (at, left) = if left == 1 { (at + 1 + per_mcu - own, own) } else { (at + 1, left - 1) };
    }
    dc
}
