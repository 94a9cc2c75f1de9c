//! Which files of a folder are an Arrow dataset. Hugging Face's `save_to_disk` lists them in
//! `state.json`, and the folders of a `DatasetDict` in `dataset_dict.json`.

use std::io::Read;
use std::ops::ControlFlow;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ENDINGS;
use crate::source::open::{Files, Request, ends_in, hive};
use crate::storage::{Location, Progress};
use crate::types::{Error, Result, unknown};

const MAX_JSON_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
struct Splits {
    splits: Vec<String>,
}

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Option<Vec<Named>>,
    /// Versions before 1.16 saved a selection apart.
    #[serde(rename = "_indices_data_files")]
    indices: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    filename: String,
}

/// The files of the dataset, and warnings about what is left out.
pub(super) fn files(request: &Request, split: Option<&str>) -> Result<(Files, Vec<String>)> {
    let (mut warnings, mut has_splits) = (Vec::new(), false);
    let files = request.files_with(&ENDINGS, |folder, files| {
        let inner = split_folder(folder, split)?;
        has_splits |= inner.is_some();
        let folder = inner.as_ref().unwrap_or(folder);
        if !add_saved(folder, files)? {
            warnings.extend(add_all(folder, files)?);
        }
        Ok(())
    })?;
    if split.is_some() && !has_splits {
        let path = request.locations.location(0);
        return Err(Error::spec(format!("{path} is no saved DatasetDict, so it has no splits"))
            .remedy("Leave split out, and name the files of that split."));
    }
    Ok((files, warnings))
}

fn json_in<T: DeserializeOwned>(folder: &Location, name: &str) -> Result<Option<T>> {
    let (file, mut text) = (folder.join(name.as_bytes()), Vec::new());
    let Some(stat) = file.find_beside()? else { return Ok(None) };
    let read = file.read(stat)?.take(MAX_JSON_BYTES).read_to_end(&mut text);
    read.map_err(|why| Error::io(format!("cannot read {file}"), &why))?;
    serde_json::from_slice(&text).map(Some).map_err(|why| {
        Error::data(format!("{file} is not as save_to_disk writes it: {why}"))
            .remedy("Save the dataset again, or open its files with a pattern such as *.arrow.")
    })
}

/// The folder of the split, if `folder` is a `DatasetDict`.
fn split_folder(folder: &Location, wanted: Option<&str>) -> Result<Option<Location>> {
    let Some(Splits { splits }) = json_in(folder, "dataset_dict.json")? else { return Ok(None) };
    let name = match (wanted, &splits[..]) {
        (Some(name), _) if splits.iter().any(|own| own == name) => name,
        (Some(name), _) => return Err(unknown("split", name, splits.iter().map(String::as_str))),
        (None, [only]) => only,
        (None, _) => {
            let example = splits.first().map_or("train", String::as_str);
            return Err(Error::spec(format!("{folder} holds the splits {}", splits.join(", ")))
                .remedy(format!("Choose one, as with split={example:?}, or open its folder.")));
        }
    };
    Ok(Some(folder.join(name.as_bytes())))
}

/// Adds the files that `save_to_disk` has listed, if it wrote `folder`.
fn add_saved(folder: &Location, files: &mut Files) -> Result<bool> {
    let Some(State { files: Some(names), indices }) = json_in(folder, "state.json")? else {
        return Ok(false);
    };
    if indices.is_some_and(|indices| !indices.is_empty()) {
        return Err(Error::data(format!(
            "{folder} was saved with a selection, by an old version of datasets"
        ))
        .remedy("Load it with that version, and save it again after flatten_indices()."));
    } else if names.is_empty() {
        return Err(
            Error::data(format!("the dataset at {folder} has no rows")).remedy("Check the path.")
        );
    }
    names.iter().for_each(|Named { filename }| files.push(&folder.join(filename.as_bytes()), None));
    Ok(true)
}

/// Adds the files with Arrow's endings. The warning is about those that Hugging Face has derived
/// from the others, which would repeat their rows.
fn add_all(folder: &Location, files: &mut Files) -> Result<Option<String>> {
    let (first, progress, mut derived) = (files.len(), Progress::files(None), None);
    let wanted = |path: &[u8]| ends_in(path, &ENDINGS) && !hive::is_in_work_folder(path);
    folder.list(&wanted, &mut |path, stat| {
        match folder.join(path) {
            file if is_derived(file.file_name()) => derived = Some(file),
            file => files.push(&file, Some(stat)),
        }
        progress.advance(1).map(ControlFlow::Continue)
    })?;
    files.sort_from(first);
    let warning = derived.map(|file| {
        format!(
            "Files that datasets has cached are left out, such as {file}. To read the result of a \
             map(), pass that Dataset to open(), or name its files."
        )
    });
    if files.len() == first {
        let cause = format!("no file in {folder} ends in {}", ENDINGS.join(" or "));
        return Err(Error::data(cause)
            .remedy(warning.as_deref().unwrap_or("Check the path and the format.")));
    }
    Ok(warning)
}

/// Whether a name is like `cache-0123456789abcdef.arrow`.
fn is_derived(name: &[u8]) -> bool {
    let fingerprint = name.strip_prefix(b"cache-").and_then(|rest| rest.get(..16));
    fingerprint.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}
