//! The files of a dataset that does not open as a whole, so that each can be tried alone.

use std::path::PathBuf;

use serde_json::Value;

use super::{OpenOptions, braces};

/// Each file that a spec's `source` names, present or not. The list is empty unless the format's
/// files can be opened one by one.
pub(crate) fn files_of(source: &Value) -> Vec<String> {
    let mut options = source.as_object().cloned().unwrap_or_default();
    let paths = match options.shift_remove("path").filter(|_| !options.contains_key("select")) {
        Some(Value::Array(paths)) => paths,
        path => path.into_iter().collect(),
    };
    let (options, mut files, mut found) = (OpenOptions { options }, Vec::new(), false);
    let mut add = |name: &str| {
        let listed = list(&options, name);
        found |= listed.is_some();
        files.extend(listed.unwrap_or_else(|| vec![name.to_owned()]));
        Ok(())
    };
    let mut patterns = paths.iter().filter_map(Value::as_str).flat_map(|path| path.split("::"));
    let expanded = patterns.try_for_each(|pattern| braces::expand(pattern, &mut add));
    if expanded.is_ok() && found { files } else { Vec::new() }
}

fn list(options: &OpenOptions, name: &str) -> Option<Vec<String>> {
    let (request, format) = options.request(&[PathBuf::from(name)]).ok()?;
    let files = (format.list_files)(&request)?;
    Some(files.entries().map(|(file, _)| file.to_string()).collect())
}
