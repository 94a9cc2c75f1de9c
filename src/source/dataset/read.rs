//! Reading one record, without a loader.

use crate::Value;
use crate::source::Dataset;
use crate::storage::retry_if_stale;
use crate::sys::Scratch;
use crate::types::{Error, Result, catch_panic, unknown};

impl Dataset {
    /// A stored field of the record at `index`, undecoded. It may be [`Value::Missing`].
    ///
    /// ```
    /// use flatbatch::{Columns, Dataset, Scratch};
    ///
    /// let data = Dataset::from_columns(Columns::new().text("name", ["first", "second"])?)?;
    /// assert_eq!(data.read(1, "name", &Scratch::default())?.as_text()?, "second");
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn read<'a>(&'a self, index: u64, field: &str, scratch: &'a Scratch) -> Result<Value<'a>> {
        if index >= self.len() {
            let cause = format!("index {index} is outside a dataset of {} records", self.len());
            return Err(Error::spec(cause));
        }
        let names = || self.fields().iter().map(|field| field.name.as_str());
        let number = names().position(|name| name == field);
        let (number, record) =
            (number.ok_or_else(|| unknown("field", field, names()))?, self.record(index));
        let checked =
            |value: Value<'a>| value.check(&self.fields()[number].value_type).map(|()| value);
        let value =
            retry_if_stale(|| self.source().read(record, number, scratch)).and_then(checked);
        value.map_err(|error| error.at(self.describe(record)).at(format_args!("field {field:?}")))
    }

    /// A record's location, for an error message.
    pub(crate) fn describe(&self, record: u64) -> String {
        match catch_panic(|| Ok(self.source().describe(record))).ok().flatten() {
            Some(name) => format!("{name} (record {record})"),
            None => format!("record {record}"),
        }
    }
}
