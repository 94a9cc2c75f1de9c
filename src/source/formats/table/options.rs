//! The options of a table, which override the guesses.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use serde::Deserialize;

use crate::types::{DType, Error, Result, unknown};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    dtypes: BTreeMap<String, String>,
    pub(super) delimiter: Option<char>,
    pub(super) decimal: Option<char>,
    encoding: Option<String>,
    /// The columns' names, where no line gives them.
    pub(super) names: Option<Vec<String>>,
    /// The lines above the table.
    pub(super) skip_rows: Option<u64>,
    pub(super) quoting: Option<bool>,
}

/// The type that `dtypes` gives a column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Declared {
    Text,
    Numbers(DType),
}

impl Options {
    pub const NAMES: [&str; 7] =
        ["dtypes", "delimiter", "decimal", "encoding", "names", "skip_rows", "quoting"];

    pub(super) fn check(&self) -> Result<()> {
        let separates = |c: &char| c.is_ascii() && !matches!(c, '"' | '\n' | '\r');
        if let Some(other) = self.delimiter.filter(|c| !separates(c)) {
            return Err(Error::spec(format!("{other:?} cannot be the delimiter"))
                .remedy("Give one ASCII character that is no quote or line end."));
        }
        if let Some(other) = self.decimal.filter(|c| !matches!(c, '.' | ',')) {
            return Err(Error::spec(format!("decimal must be \".\" or \",\", not {other:?}")));
        }
        if self.names.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::spec("names is empty").remedy("Give a name for each column."));
        }
        self.dtypes.keys().try_for_each(|name| self.declared(name).map(drop))?;
        self.encoding().map(drop)
    }

    pub(super) fn declared(&self, column: &str) -> Result<Option<Declared>> {
        let Some(name) = self.dtypes.get(column) else { return Ok(None) };
        Ok(Some(match name.as_str() {
            "str" | "string" | "text" => Declared::Text,
            "int" => Declared::Numbers(DType::I64),
            "float" => Declared::Numbers(DType::F64),
            _ => Declared::Numbers(DType::named(name).ok_or_else(|| {
                let known = DType::NAMES.iter().copied().chain(["str"]);
                unknown("dtype", name, known).at(format_args!("dtypes[{column:?}]"))
            })?),
        }))
    }

    pub(super) fn declared_columns(&self) -> impl Iterator<Item = &str> {
        self.dtypes.keys().map(String::as_str)
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(name) = &self.encoding else { return Ok(None) };
        // Python has spellings of its own.
        let spelt = name.to_lowercase().replace('_', "-");
        let label = match spelt.as_str() {
            "utf-8-sig" => "utf-8",
            "latin-1" => "latin1",
            "cp932" => "shift_jis",
            "cp936" => "gbk",
            "cp949" => "euc-kr",
            "mac-roman" => "macintosh",
            other => other,
        };
        let common = [
            "utf-8",
            "utf-16",
            "windows-1250",
            "windows-1251",
            "windows-1252",
            "gbk",
            "shift_jis",
            "euc-kr",
        ];
        let encoding = Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Some).ok_or_else(|| unknown("encoding", name, common))
    }
}
