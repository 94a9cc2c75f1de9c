//! A bar on the terminal for long indexing, which is also where that work can be interrupted.

use std::io::{self, IsTerminal, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::types::{Interrupt, Result};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_secs(1);

static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stderr().is_terminal());

/// How far indexing has got. Nothing is drawn unless standard error is a terminal.
pub(crate) struct Progress {
    bar: ProgressBar,
    begun: Instant,
}

impl Progress {
    /// Work on `total` bytes.
    pub fn bytes(total: u64) -> Self {
        Self::new(Some(total), "flatbatch: indexing {wide_bar} {bytes}/{total_bytes}, {eta} left")
    }

    /// Work on files, whose number may be unknown.
    pub fn files(total: Option<u64>) -> Self {
        match total {
            Some(_) => Self::new(total, "flatbatch: indexing {wide_bar} {pos}/{len}, {eta} left"),
            None => Self::new(total, "flatbatch: listing, {human_pos} files so far"),
        }
    }

    /// Any other work on records, such as "checking".
    pub fn records(doing: &str, total: u64) -> Self {
        let rest = "{wide_bar} {human_pos}/{human_len}, {eta} left";
        Self::new(Some(total), &format!("flatbatch: {doing} {rest}"))
    }

    /// Takes the bar away while `print` runs.
    #[cfg(feature = "cli")]
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    fn new(total: Option<u64>, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        Self { bar: bar.with_style(style), begun: Instant::now() }
    }

    /// Counts more work as done, and fails if it is to stop. It takes about 100 ns.
    pub fn advance(&self, done: u64) -> Result<()> {
        if self.bar.is_hidden() && self.begun.elapsed() > DELAY && *HAS_TERMINAL {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(done);
        Interrupt::check()
    }

    /// Advances by each byte that is read.
    pub fn reading<R: Read>(&self, input: R) -> impl Read + use<'_, R> {
        Counted { input, progress: self }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

struct Counted<'p, R> {
    input: R,
    progress: &'p Progress,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(bytes)?;
        self.progress.advance(read as u64)?;
        Ok(read)
    }
}
