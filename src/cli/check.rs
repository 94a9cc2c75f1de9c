//! `flatbatch check`.

use serde_json::{Value, json};

use super::input::{Input, Job};
use super::terminal::{self, Terminal, counted, with_commas};
use super::{BAD_RECORDS, default_spec, fields};
use crate::Dataset;
use crate::loader::audit::{Demand, audit};
use crate::source::pieces::files_of;
use crate::storage::Progress;
use crate::types::{ErrorKind, Result};

/// What has been found so far.
struct Findings<'t> {
    terminal: &'t Terminal,
    records: u64,
    bad_records: u64,
    bad_files: u64,
    /// Kept only for JSON. Text is printed as it is found.
    listed: Vec<Value>,
}

/// Gives the exit status.
pub(super) fn run(input: &Input, terminal: &Terminal) -> Result<u8> {
    let mut job = input.job()?;
    let mut found =
        Findings { terminal, records: 0, bad_records: 0, bad_files: 0, listed: Vec::new() };
    match job.open() {
        Ok(data) => found.check(&job, &data)?,
        Err(error) => {
            let files =
                if error.kind() == ErrorKind::Spec { vec![] } else { files_of(&job.source) };
            if files.is_empty() {
                return Err(error);
            }
            terminal::note("The dataset does not open as a whole, so each file is checked alone.");
            job.source["samples_per_shard"] = Value::Null;
            for file in files {
                job.source["path"] = json!(file);
                match job.open() {
                    Ok(data) => found.check(&job, &data)?,
                    Err(error) => found.list(None, &file, error.cause())?,
                }
            }
            if found.bad_files == 0 {
                found.list(None, "the files together", error.cause())?;
            }
        }
    }
    let Findings { records, bad_records, bad_files, listed, .. } = found;
    terminal.report(&json!({"records": records, "bad": listed}))?;
    let (all, bad) = (counted(records, "record"), with_commas(bad_records));
    match (bad_records, bad_files) {
        _ if terminal.is_json => {}
        (0, 0) => terminal::note(format_args!("Checked {all}: none is bad.")),
        (_, 0) => terminal::note(format_args!("Checked {all}: {bad} bad.")),
        (_, files) => terminal::note(format_args!(
            "Checked {all}: {bad} bad, and {} that cannot be opened.",
            counted(files, "file")
        )),
    }
    Ok(if bad_records + bad_files == 0 { 0 } else { BAD_RECORDS })
}

impl Findings<'_> {
    fn check(&mut self, job: &Job, data: &Dataset) -> Result<()> {
        let (spec, demand) = match &job.spec {
            Some(spec) => (spec.clone(), Demand::Columns),
            None => (default_spec::every_field(&fields::survey(data)), Demand::AnyFile),
        };
        let progress = Progress::records("checking", data.len());
        audit(&job.parse_spec(&spec, data)?, demand, &mut |records, faults| {
            self.records += records;
            for fault in faults {
                progress.aside(|| self.list(Some(fault.record), &fault.name, &fault.cause))?;
            }
            progress.advance(records)
        })
    }

    /// Reports a bad record, or if `record` is `None`, a bad file.
    fn list(&mut self, record: Option<u64>, name: &str, cause: &str) -> Result<()> {
        *if record.is_some() { &mut self.bad_records } else { &mut self.bad_files } += 1;
        if self.terminal.is_json {
            let name =
                record.and_then(|n| name.strip_suffix(&format!(" (record {n})"))).unwrap_or(name);
            self.listed.push(json!({"record": record, "name": name, "cause": cause}));
        }
        match cause.starts_with(name) {
            true => self.terminal.line(cause),
            false => self.terminal.line(format_args!("{name}: {cause}")),
        }
    }
}
