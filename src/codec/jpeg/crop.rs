//! Decodes the MCUs under a rectangle. Each cursor starts from a sync point.

use super::Error;
use super::cursors::{CURSORS, Cursors, SyncPoint};
use super::header::Header;
use super::strips::{MAX_OPEN_ROWS, StripBuilder, Window};

/// A cursor is given about this many runs of a row at a time: few, so that the cursors finish
/// together, and wide rows are finished soon after they are begun.
const RUNS_PER_JOB: usize = 2;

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
    job_len: usize,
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
        // The next job begins on a sync point, so that no MCU is decoded twice.
        let end = match mcu + self.job_len {
            end if end + self.job_len / 2 <= row_end => end,
            _ => row_end,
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
        job_len: (RUNS_PER_JOB * longest).next_multiple_of(spacing),
        row: window.rows.start,
        column: window.columns.start,
        window: window.clone(),
    };
    let components = *cursors.components();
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
        for (block, &component) in blocks.iter_mut().zip(&components) {
            let dc = &mut job.dc[usize::from(component) % 4];
            *dc = dc.wrapping_add(block[0]);
            block[0] = *dc;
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
