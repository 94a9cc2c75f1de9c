//! The count of skipped records, and the budget for them.

use std::collections::VecDeque;
use std::io::Write;

use crate::types::{Error, Result};

/// This many are allowed whatever the rate, or one early bad record would stop a run.
const ALWAYS_ALLOWED: u64 = 10;
/// How many of the latest errors are kept.
const REMEMBERED: usize = 100;

pub(super) struct Skips {
    max_rate: f64,
    pub count: u64,
    pub latest: VecDeque<String>,
    /// Warnings that go out with the first batch.
    early: Vec<String>,
}

impl Skips {
    /// `never_drawn` are the errors of records that the sampler leaves out.
    pub fn new(max_rate: f64, never_drawn: Vec<String>) -> Self {
        Self { max_rate, count: 0, latest: never_drawn.clone().into(), early: never_drawn }
    }

    /// Counts one batch's bad records, and gives a warning for each. `samples` includes the batch.
    pub fn record(&mut self, skipped: Vec<Error>, samples: u64) -> Result<Vec<String>> {
        let Some(last) = skipped.last() else { return Ok(std::mem::take(&mut self.early)) };
        let warnings: Vec<_> = skipped.iter().map(|error| error.cause().to_owned()).collect();
        self.count += skipped.len() as u64;
        self.latest.extend(warnings.iter().cloned());
        self.latest.drain(..self.latest.len().saturating_sub(REMEMBERED));
        Self::check_rate(self.count, samples, self.max_rate, last.cause())?;
        Ok(self.early.drain(..).chain(warnings).collect())
    }

    /// Fails if `count` bad records among `all` are too many. `last` is the error of one.
    pub fn check_rate(count: u64, all: u64, max_rate: f64, last: &str) -> Result<()> {
        if count > ALWAYS_ALLOWED && count as f64 > max_rate * all as f64 {
            let cause =
                format!("{count} of {all} records were bad, over max_error_rate={max_rate}");
            return Err(Error::data(format!("{cause}. The last: {last}"))
                .remedy("Fix them, or raise max_error_rate."));
        }
        Ok(())
    }
}

/// Warns of skipped records on standard error.
pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        writeln!(std::io::stderr(), "flatbatch: skipped a bad record: {warning}").ok();
    }
}
