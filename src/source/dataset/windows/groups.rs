//! The runs of records that agree in a field, which no window crosses, in a mapped index file.
//!
//! Its sections are a [`Summary`] in JSON, and two of `u64`s for the runs that hold a window: the
//! index of each one's first record; and the number of its first window, and then of all windows.

use serde::{Deserialize, Serialize};

use super::Windows;
use crate::Value;
use crate::source::Dataset;
use crate::source::hooks::locate;
use crate::storage::{IndexFile, IndexWriter, Progress};
use crate::sys::Scratch;
use crate::types::{Array, Error, Result, ValueType, hash_text, keyed};

const VERSION: u64 = 1;
const SUMMARY: usize = 0;
const FIRST_INDICES: usize = 1;
const FIRST_WINDOWS: usize = 2;
/// The bytes of values that are asked for at once.
const RUN_BYTES: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    /// Of the field's values, if the dataset has one for them.
    stamp: Option<u64>,
    /// Of the other sections.
    digest: u64,
    /// The runs that are too short for a window, and their records.
    short_runs: u64,
    short_records: u64,
}

pub(super) struct Groups {
    file: IndexFile<3>,
    summary: Summary,
}

impl Groups {
    pub fn open(data: &Dataset, name: &str, windows: &Windows) -> Result<Self> {
        let field = data.field_number(name).map_err(|error| error.at("within"))?;
        let value_type = &data.fields()[field].value_type;
        if matches!(value_type, ValueType::Image(_) | ValueType::Parts(_)) {
            let cause = format!("within: the field {name:?} is {value_type}, not numbers or text");
            return Err(Error::spec(cause));
        }
        let stamp = data.source().field_stamp(field).map(|own| keyed(data.fingerprint(), own));
        let fresh = |file: &IndexFile<3>| {
            file.json(SUMMARY).is_ok_and(|own: Summary| stamp.is_some() && own.stamp == stamp)
        };
        let what = hash_text(&format!("windows {} {} {name}", windows.size, windows.stride));
        let (cache, key) = data.cache_entry(what);
        let file = IndexFile::open_or_build(cache, key, VERSION, fresh, |index| {
            build(data, field, windows, Summary { stamp, ..Summary::default() }, index)
        })?;
        Ok(Self { summary: file.json(SUMMARY)?, file })
    }

    pub fn windows(&self) -> u64 {
        self.file.words(FIRST_WINDOWS).last().copied().unwrap_or(0)
    }

    pub fn digest(&self) -> u64 {
        self.summary.digest
    }

    /// The index at which a window's run begins, and its number among that run's windows.
    #[inline]
    pub fn find(&self, window: u64) -> (u64, u64) {
        let (run, within) = locate(self.file.words(FIRST_WINDOWS), window);
        (self.file.words(FIRST_INDICES)[run], within)
    }

    /// How many windows begin before `index`.
    pub fn windows_before(&self, index: u64, stride: u64) -> u64 {
        let (starts, firsts) = (self.file.words(FIRST_INDICES), self.file.words(FIRST_WINDOWS));
        let run = starts.partition_point(|&start| start < index).checked_sub(1);
        run.map_or(0, |run| {
            firsts[run + 1].min(firsts[run] + (index - starts[run]).div_ceil(stride))
        })
    }

    pub fn warning(&self, Windows { size, within, .. }: &Windows) -> Option<String> {
        let (Summary { short_runs, short_records, .. }, name) = (&self.summary, within.as_ref()?);
        let runs = short_runs + self.file.words(FIRST_INDICES).len() as u64;
        let hint =
            if 2 * short_runs > runs { " Are the records sorted by that field?" } else { "" };
        (*short_runs > 0).then(|| {
            format!(
                "windows: {short_runs} of {runs} runs of {name:?} are shorter than {size}, so their \
                 {short_records} records are in no window.{hint}"
            )
        })
    }
}

fn build(
    data: &Dataset,
    field: usize,
    windows: &Windows,
    mut summary: Summary,
    index: &mut IndexWriter<3>,
) -> Result<()> {
    let (mut start, mut count) = (0, 0);
    let mut end_run = |end: u64| {
        match windows.count_in(end - start) {
            0 if end == start => {}
            0 => {
                summary.short_runs += 1;
                summary.short_records += end - start;
            }
            more => {
                index.push_word(FIRST_INDICES, start);
                index.push_word(FIRST_WINDOWS, count);
                summary.digest = keyed(keyed(summary.digest, start), more);
                count += more;
            }
        }
        start = end;
    };
    // Missing values agree with each other, and with nothing else.
    let (mut latest, mut was_missing) = (Vec::new(), true);
    each_value(data, field, &mut |at, value| {
        let bytes = value.unwrap_or_default();
        if value.is_none() != was_missing || bytes != latest {
            end_run(at);
            was_missing = value.is_none();
            bytes.clone_into(&mut latest);
        }
    })?;
    end_run(data.len());
    index.push_word(FIRST_WINDOWS, count);
    index.push_json(SUMMARY, &summary);
    Ok(())
}

/// Shows `visit` each index in turn, and the bytes of its value unless that is missing.
fn each_value(
    data: &Dataset,
    field: usize,
    visit: &mut dyn FnMut(u64, Option<&[u8]>),
) -> Result<()> {
    let size = data.fields()[field].value_type.tensor().and_then(|(dtype, shape)| {
        let shape = shape.into_iter().collect::<Option<Vec<_>>>()?;
        Array::bytes_for(dtype, &shape).filter(|&size| size > 0)
    });
    let (progress, mut scratch) = (Progress::records("grouping", data.len()), Scratch::default());
    let (mut at, chunk) = (0, size.map_or(1024, |size| RUN_BYTES.div_ceil(size) as u64));
    while at < data.len() {
        let (begun, end) = (at, data.len().min(at + chunk));
        while let Some(size) = size.filter(|_| at < end)
            && let Some(run) = data.read_run(at..end, field, &scratch)
        {
            for value in run?.chunks_exact(size) {
                visit(at, Some(value));
                at += 1;
            }
        }
        for index in at..end {
            scratch.reset();
            let value = data.read(index, &data.fields()[field].name, &scratch)?;
            match value {
                Value::Missing(_) => visit(index, None),
                Value::Array(array) => visit(index, Some(array.bytes())),
                _ => visit(index, Some(value.as_bytes()?)),
            }
        }
        scratch.reset();
        at = end;
        progress.advance(end - begun)?;
    }
    Ok(())
}
