//! The arguments of a pack, besides its columns.

use serde::Deserialize;

use super::Column;
use crate::source::dataset::by_name::{ByName, Element};
use crate::types::{Error, Result};

/// Laying out rows takes a word of heap for each length that a piece can have.
const MAX_LENGTH: usize = 1 << 24;

/// How documents are put in rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PackStrategy {
    /// Cuts only a document that is longer than a row. From the longest down, each piece goes in
    /// the fullest row that has room for it.
    #[default]
    BestFit,
    /// Joins all documents and cuts anywhere, so that only the last row is padded.
    Concat,
}

#[derive(Clone, Debug)]
pub(crate) struct PackOptions {
    pub length: usize,
    pub strategy: PackStrategy,
    pub separator: ByName,
    pub pad_value: ByName,
    pub start_value: ByName,
    /// `None` takes the documents in their stored order.
    pub seed: Option<u64>,
}

/// What a column has where it has no token.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub separator: Element,
    pub pad: Element,
    /// It replaces the first value of each piece.
    pub start: Option<Element>,
}

impl Marks {
    pub fn bits(&self) -> [Option<u64>; 3] {
        [Some(self.separator), Some(self.pad), self.start].map(|mark| Some(mark?.0))
    }
}

impl PackOptions {
    pub fn new(length: usize) -> Self {
        let (strategy, separator, pad_value, start_value) = Default::default();
        Self { length, strategy, separator, pad_value, start_value, seed: Some(0) }
    }

    /// Checks all of the options, and gives each column's marks.
    pub(super) fn marks(&self, columns: &[Column]) -> Result<Vec<Marks>> {
        if !(1..=MAX_LENGTH).contains(&self.length) {
            let cause = format!("length must be from 1 to {MAX_LENGTH}, not {}", self.length);
            return Err(Error::spec(cause));
        }
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let of_column = |Column { name, dtype, .. }: &Column| {
            let mark = |argument: &str, given: &ByName| {
                given.check_names("column", &names).map_err(|error| error.at(argument))?;
                given.get(name).map(|number| Element::new(number, *dtype)).transpose().map_err(|error| {
                    error.at(format_args!("the {argument} of {name:?}")).remedy(
                        "Cast the column to a dtype that holds it, or give a value for each column.",
                    )
                })
            };
            let separator = mark("separator", &self.separator)?;
            if separator.is_none() && self.separator.is_given() {
                return Err(Error::spec(format!("there is no separator for {name:?}"))
                    .remedy("Give one for every column, so that they stay in step."));
            }
            Ok(Marks {
                separator: separator.unwrap_or_default(),
                pad: mark("pad_value", &self.pad_value)?.unwrap_or_default(),
                start: mark("start_value", &self.start_value)?,
            })
        };
        columns.iter().map(of_column).collect()
    }
}
