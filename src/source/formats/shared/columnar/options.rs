//! Which columns are read, and under what names and types.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::element::Element;
use super::schema::Column;
use crate::source::Field;
use crate::types::{DType, Error, Result, hash_text};

#[derive(Default)]
pub(crate) struct Options {
    /// The columns to read, by their stored names.
    pub columns: Option<Vec<String>>,
    /// From stored names to new ones, which the options below use.
    pub rename: BTreeMap<String, String>,
    pub as_json: Vec<String>,
    pub dtypes: BTreeMap<String, DType>,
    /// They replace all classes that the files name.
    pub classes: Option<BTreeMap<String, Vec<String>>>,
    /// The folder that relative paths start from.
    pub root: Option<PathBuf>,
}

impl Options {
    /// Whether the column that is stored under this name is read.
    pub fn reads(&self, name: &str) -> bool {
        self.columns
            .as_ref()
            .is_none_or(|names| names.iter().any(|given| Field::is_within(name, given)))
    }

    /// Hashes of the old names and the new, since two stored columns can be given the same name.
    pub(super) fn renames(&self) -> impl Iterator<Item = u64> {
        self.rename.iter().flat_map(|(old, new)| [hash_text(old), hash_text(new)])
    }

    /// Gives one file's column its new name and classes, and says whether it is JSON.
    pub(super) fn apply(&self, column: &mut Column) {
        let Column { name, nested, .. } = column;
        let covers = |old: &String| if *nested { Field::is_within(name, old) } else { name == old };
        if let Some((old, new)) = self.rename.iter().rfind(|(old, _)| covers(old)) {
            name.replace_range(..old.len(), new);
        }
        column.as_json = self.as_json.iter().any(|given| Field::is_within(&column.name, given));
        if let Some(classes) = &self.classes {
            column.classes = classes.get(&column.name).cloned().unwrap_or_default();
        }
    }

    /// Gives a column its dtype, once all files have been joined.
    pub(super) fn retype(&self, column: &mut Column) -> Result<()> {
        let mut given =
            self.dtypes.iter().filter(|(given, _)| Field::is_within(&column.name, given));
        let Some((_, &dtype)) = given.next_back() else { return Ok(()) };
        if column.element.dtype().is_none() {
            return Err(Error::spec(format!(
                "dtypes: the column {:?} holds no numbers",
                column.name
            ))
            .remedy("Leave it out, and parse its text with cast()."));
        }
        column.element = Element::Number(dtype);
        Ok(())
    }
}
