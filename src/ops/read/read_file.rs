//! `read_file`.

use std::borrow::Cow;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::ops::arguments::wrong_input;
use crate::ops::roles::{BuiltIn, Examples, FileReader, Roles};
use crate::storage::{FileName, Location, LooseFiles};
use crate::types::{DType, Error, ErrorKind, Result, Stage, ValueType};
use crate::{Op, Sample, Value};

/// Reads the file that a value names: a path, a URL or a whole number. A file that does not exist makes
/// the record bad.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadFile {
    root: Option<PathBuf>,
    suffix: String,
}

impl ReadFile {
    /// Names start from the dataset's own folder, or from the working folder if it has none.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder or the URL that names start from.
    #[must_use]
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    setters! {
        /// What is added to each name, such as `.jpg`.
        suffix: &str,
    }

    fn base_folder<'s>(&'s self, sample: &Sample<'s>) -> &'s Path {
        self.root.as_deref().or(sample.root).unwrap_or(Path::new(""))
    }

    fn absolute_root(&self) -> Result<Option<PathBuf>> {
        let Some(root) = &self.root else { return Ok(None) };
        if Location::is_url(root.as_os_str().as_bytes()) {
            return Ok(Some(root.clone()));
        }
        let full = std::path::absolute(Path::new(".").join(root)).unwrap_or_default();
        if !full.is_dir() {
            let cause = format!("root is {}, which is not a folder", root.display());
            let remedy = format!(
                "It stands for {}. A root starts from the working folder, not the dataset's.",
                full.display()
            );
            return Err(Error::spec(cause).remedy(remedy));
        }
        Ok(Some(full))
    }
}

fn loose_files<'a>(sample: &Sample<'a>) -> Cow<'a, LooseFiles> {
    sample.data.map_or_else(Cow::default, |data| Cow::Borrowed(data.loose_files(sample.record)))
}

fn name<'a>(value: Value<'a>, sample: &Sample<'a>) -> Result<&'a [u8]> {
    let Value::Array(array) = value else { return value.as_bytes() };
    let number = array.cast(DType::I64, sample.scratch)?.values::<i64>()?[0];
    let mut digits = std::io::Cursor::new([0; 20]);
    write!(digits, "{number}").expect("an int64 has room");
    Ok(sample.scratch.copy(&digits.get_ref()[..digits.position() as usize])?)
}

impl Op for ReadFile {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        self.absolute_root()?;
        let is_number = matches!(input, ValueType::Array { dtype, shape }
            if shape.is_empty() && dtype.whole_range().is_some());
        if !is_number && *input != ValueType::Text {
            let remedy = "Start from a field of text or whole numbers.";
            return Err(wrong_input("a file's name", input).remedy(remedy));
        }
        Ok(ValueType::Bytes)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        sample.stopwatch.enter(Stage::Read);
        let name = name(value, sample)?;
        if name.is_empty() {
            return Ok(Value::Missing("the file's name is empty"));
        }
        let root = self.base_folder(sample);
        let remedy = |error: Error| match error.kind() {
            ErrorKind::Data => {
                error.remedy("Check read_file(root=, suffix=), or pass on_error=\"skip\".")
            }
            _ => error,
        };
        loose_files(sample)
            .read(root, name, &self.suffix, sample.scratch)
            .map(Value::Bytes)
            .map_err(remedy)
    }
}

impl FileReader for ReadFile {
    fn stamp<'a>(&self, value: Value<'a>, sample: &Sample<'a>) -> Result<u64> {
        if let Value::Missing(_) = value {
            return Ok(0);
        }
        let (root, name) = (self.base_folder(sample), name(value, sample)?);
        loose_files(sample).stamp(root, name, &self.suffix, sample.scratch)
    }

    fn file_name<'a>(&'a self, value: Value<'a>, sample: &Sample<'a>) -> Option<FileName<'a>> {
        let name = name(value, sample).ok().filter(|name| !name.is_empty())?;
        let files = sample.data?.loose_files(sample.record);
        Some(FileName { files, root: self.base_folder(sample), name, suffix: &self.suffix })
    }

    fn path<'a>(&self, value: Value<'a>, sample: &Sample<'a>) -> Option<PathBuf> {
        let name = name(value, sample).ok().filter(|name| !name.is_empty())?;
        if let Some(url) = loose_files(sample).url(self.base_folder(sample), name, &self.suffix) {
            return Some(url.to_string().into());
        }
        let file = format!("{}{}", String::from_utf8_lossy(name), self.suffix);
        Some(self.base_folder(sample).join(file))
    }
}

impl BuiltIn for ReadFile {
    fn roles(&self) -> Roles<'_> {
        Roles { reads_file: Some(self), ..Roles::lazy() }
    }

    fn fitted(&self, _: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        Ok(Some(Arc::new(Self { root: self.absolute_root()?, ..self.clone() })))
    }
}
