//! Decodes the MCUs under a rectangle, each lane from a known point.

use super::Error;
use super::canvas::{Canvas, MOST_OPEN_ROWS, Window};
use super::header::Header;
use super::lanes::{LANES, Lanes};
use super::walk::Point;

/// A lane is given about this many runs of a row at a time: few, so that the lanes finish together
/// and wide rows close soon after they open.
const RUNS: usize = 4;

/// A stretch of one row. MCUs are numbered through the whole image.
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
struct Plan {
    window: Window,
    image_columns: usize,
    spacing: usize,
    stretch: usize,
    row: usize,
    column: usize,
}

impl Plan {
    /// The next job, if there is one above `row_limit`. It lacks its DC coefficients.
    fn next(&mut self, row_limit: usize) -> Option<Job> {
        if self.row >= self.window.rows.end.min(row_limit) {
            return None;
        }
        let (row, origin) = (self.row, self.row * self.image_columns);
        let (wanted, row_end) = (origin + self.column, origin + self.window.columns.end);
        let mcu = wanted - wanted % self.spacing;
        // The next job begins on a point, so that no MCU is decoded twice.
        let end = match mcu + self.stretch {
            end if end + self.stretch / 2 <= row_end => end,
            _ => row_end,
        };
        (self.row, self.column) = match end < row_end {
            true => (row, end - origin),
            false => (row + 1, self.window.columns.start),
        };
        Some(Job { row, mcu, wanted, end, dc: [0; 4] })
    }
}

/// `point(i)` is that of MCU number `i * spacing`. The lanes must be at rest and clear.
pub fn decode(
    header: &Header<'_>,
    lanes: &mut Lanes<'_>,
    spacing: usize,
    point: &dyn Fn(usize) -> Point,
    canvas: &mut Canvas<'_>,
) -> Result<(), Error> {
    let Header { frame, tables, .. } = header;
    for (c, component) in frame.components().iter().enumerate() {
        canvas.set_quantiser(c, &tables.quantiser(component)?);
    }
    let (window, longest, interval) =
        (canvas.window().clone(), lanes.longest_run(), header.interval());
    let run = |job: &Job| longest.min(job.end - job.mcu).min(interval - job.mcu % interval);
    let mut plan = Plan {
        image_columns: frame.columns,
        spacing,
        stretch: (RUNS * longest).next_multiple_of(spacing),
        row: window.rows.start,
        column: window.columns.start,
        window: window.clone(),
    };
    let mut jobs = [Job::default(); LANES];
    let mut painted = [0; MOST_OPEN_ROWS];
    let mut top = window.rows.start;
    loop {
        for (lane, place) in jobs.iter_mut().enumerate() {
            if lanes.is_resting(lane)
                && let Some(job) = plan.next(top + canvas.open_rows())
            {
                let Point { bit, dc } = point(job.mcu / spacing);
                *place = Job { dc, ..job };
                lanes.start(lane, bit as usize, run(place));
            }
        }
        let Some(halt) = lanes.decode() else { return Ok(()) };
        if halt.failed {
            return Err(Error::NO_SUCH_CODE);
        }

        let (job, steps) = (&mut jobs[halt.lane], lanes.steps());
        let blocks = &mut lanes.blocks(halt.lane)[..halt.mcus * frame.blocks];
        for mcu in blocks.chunks_exact_mut(frame.blocks) {
            for (block, tables) in mcu.iter_mut().zip(steps.blocks()) {
                block[0] = block[0].wrapping_add(job.dc[tables.component]);
                job.dc[tables.component] = block[0];
            }
        }
        let skipped = job.wanted.saturating_sub(job.mcu);
        if skipped < halt.mcus {
            let column = job.mcu + skipped - job.row * frame.columns;
            canvas.paint(job.row, column, &blocks[skipped * frame.blocks..]);
            painted[job.row % MOST_OPEN_ROWS] += halt.mcus - skipped;
        }
        blocks.as_flattened_mut().fill(0);

        job.mcu += halt.mcus;
        if job.mcu == job.end {
            lanes.rest(halt.lane);
        } else if job.mcu.is_multiple_of(interval) {
            job.dc = [0; 4];
            lanes.start(halt.lane, lanes.bit(halt.lane).next_multiple_of(8), run(job));
        } else {
            lanes.start(halt.lane, lanes.bit(halt.lane), run(job));
        }
        while painted[top % MOST_OPEN_ROWS] == window.columns.len() {
            painted[top % MOST_OPEN_ROWS] = 0;
            canvas.close_row(top);
            top += 1;
        }
    }
}
