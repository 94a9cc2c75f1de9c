//! The count of skipped records, and the budget for them.

use std::collections::VecDeque;
use std::io::Write;

use crate::types::{Error, Result};

/// This many are allowed whatever the rate, or one early bad record would stop a run.
const ALWAYS_ALLOWED: u64 = 10;
const REMEMBERED: usize = 100;

pub(super) struct Skips {
    max_rate: f64,
    pub count: u64,
    pub latest: VecDeque<String>,
}

impl Skips {
    pub fn new(max_rate: f64) -> Self {
        Self { max_rate, count: 0, latest: VecDeque::new() }
    }

    /// Counts one batch's bad records, and gives a warning for each. `samples` includes the batch.
    pub fn record(&mut self, skipped: Vec<Error>, samples: u64) -> Result<Vec<String>> {
        let Some(last) = skipped.last() else { return Ok(Vec::new()) };
        let warnings: Vec<_> = skipped.iter().map(|error| error.cause().to_owned()).collect();
        self.count += skipped.len() as u64;
        self.latest.extend(warnings.iter().cloned());
        self.latest.drain(..self.latest.len().saturating_sub(REMEMBERED));
        let Self { count, max_rate, .. } = *self;
        if count > ALWAYS_ALLOWED && count as f64 > max_rate * samples as f64 {
            let cause =
                format!("{count} of {samples} records were bad, over max_error_rate={max_rate}");
            return Err(Error::data(format!("{cause}. The last: {}", last.cause()))
                .remedy("Fix them, or raise max_error_rate."));
        }
        Ok(warnings)
    }
}

/// Warns of skipped records on standard error.
pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        writeln!(std::io::stderr(), "flatbatch: skipped a bad record: {warning}").ok();
    }
}
