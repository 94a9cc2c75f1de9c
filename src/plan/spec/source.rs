//! A spec's `source`. It is read here because a pack's has expressions.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Given, Reader};
use crate::source::pack::ByName;
use crate::source::{PackOptions, PackStrategy, Selection};
use crate::types::{Result, json};
use crate::{Dataset, OnError, Pack};

/// The other keys of a source that has `pack`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PackArguments {
    columns: Value,
    values: Option<Value>,
    length: usize,
    #[serde(default)]
    strategy: PackStrategy,
    #[serde(default)]
    separator: ByName,
    #[serde(default)]
    pad_value: ByName,
    #[serde(default)]
    start_value: ByName,
    #[serde(default = "first_seed")]
    seed: Option<u64>,
    #[serde(default)]
    on_error: OnError,
    threads: Option<usize>,
}

fn first_seed() -> Option<u64> {
    Some(0)
}

impl Dataset {
    /// Opens the `source` of a spec.
    pub(crate) fn from_json(source: &Value) -> Result<Self> {
        Given::default().open(source)
    }
}

impl Given {
    /// Opens a `source`, which may name these ops and datasets.
    pub fn open(&self, source: &Value) -> Result<Dataset> {
        let mut options: Map<_, _> = json::typed("option", source)?;
        let select = options.shift_remove("select").filter(|select| !select.is_null());
        let data = if let Some(documents) = options.shift_remove("pack") {
            self.pack(&self.open(&documents)?, options.into()).map_err(|error| error.at("pack"))?
        } else if let (Some(number), 1) = (options.get("dataset"), options.len()) {
            self.dataset(json::typed("dataset", number).map_err(|error| error.at("dataset"))?)?
        } else {
            Dataset::open_source(options, &|part| self.open(part))?
        };
        let Some(select) = select else { return Ok(data) };
        data.narrowed(Selection::from_json(&select).map_err(|error| error.at("select"))?)
    }

    fn pack(&self, documents: &Dataset, arguments: Value) -> Result<Dataset> {
        let given: PackArguments = json::typed("argument", &arguments)?;
        let PackArguments { length, strategy, separator, pad_value, start_value, seed, .. } = given;
        let listed = match given.columns {
            Value::String(field) => json!({ &field: field }),
            listed => listed,
        };
        let empty = Map::new();
        let pack = Pack {
            columns: Reader::new(given.values.as_ref(), &empty, self)?.columns("", &listed)?,
            options: PackOptions { length, strategy, separator, pad_value, start_value, seed },
            on_error: given.on_error,
            threads: given.threads,
        };
        pack.open(documents, Some(arguments), self.interpreter.as_ref())
    }
}
