//! `index.json`, read as a stream: it may list millions of shards.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::hashes::Algorithm;
use crate::types::{ByteSize, Error, Result};

const MAX_ENTRY_BYTES: u64 = 16 << 20;

/// One shard. Its columns stay text, which is parsed only where it differs from what came before.
#[derive(Deserialize)]
#[serde(expecting = "an object that describes a shard")]
pub(super) struct Entry<'e> {
    #[serde(borrow)]
    pub format: Cow<'e, str>,
    pub version: u64,
    pub samples: u32,
    pub column_names: &'e RawValue,
    pub column_encodings: &'e RawValue,
    pub column_sizes: &'e RawValue,
    pub compression: Option<Cow<'e, str>>,
    pub raw_data: Stored<'e>,
    pub zip_data: Option<Stored<'e>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a basename and bytes")]
pub(super) struct Stored<'e> {
    #[serde(borrow)]
    pub basename: Cow<'e, str>,
    pub bytes: u64,
    #[serde(borrow)]
    pub hashes: Option<BTreeMap<Algorithm, Cow<'e, str>>>,
}

/// Calls `each` with every shard of the manifest in `input`.
pub(super) fn read(input: impl Read, each: &mut dyn FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
    let (budget, mut failure) = (Cell::new(MAX_ENTRY_BYTES), None);
    let mut input = BufReader::with_capacity(256 << 10, Bounded { input, budget: &budget });
    let failed = |why| Error::io("it cannot be read", &why);
    if input.fill_buf().map_err(failed)?.starts_with("\u{feff}".as_bytes()) {
        input.consume(3);
    }
    let mut parser = serde_json::Deserializer::from_reader(input);
    let shards = Shards { each, budget: &budget, failure: &mut failure };
    let parsed = parser.deserialize_map(Top(shards)).and_then(|()| parser.end());
    parsed.map_err(|why| match failure {
        Some(error) => error,
        None if why.is_io() => failed(why.into()),
        None => Error::data(format!("it is not a valid MDS index: {why}")).remedy(super::REWRITE),
    })
}

/// A reader that fails once it has read `budget` bytes.
struct Bounded<'b, R> {
    input: R,
    budget: &'b Cell<u64>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(bytes)?;
        let too_large =
            || Error::data(format!("it has an entry of over {}", ByteSize(MAX_ENTRY_BYTES)));
        self.budget.set(self.budget.get().checked_sub(read as u64).ok_or_else(too_large)?);
        Ok(read)
    }
}

struct Shards<'s> {
    each: &'s mut dyn FnMut(Entry<'_>) -> Result<()>,
    budget: &'s Cell<u64>,
    failure: &'s mut Option<Error>,
}

struct Top<'s>(Shards<'s>);

impl<'de> Visitor<'de> for Top<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with \"shards\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut shards = Some(self.0);
        while let Some(key) = map.next_key::<String>()? {
            match shards.take_if(|_| key == "shards") {
                Some(shards) => map.next_value_seed(shards)?,
                None if key == "version" && map.next_value::<u64>()? != 2 => {
                    return Err(de::Error::custom("its version is not 2"));
                }
                None if key == "version" => {}
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        shards.map_or(Ok(()), |_| Err(de::Error::missing_field("shards")))
    }
}

impl<'de> DeserializeSeed<'de> for Shards<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Shards<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of shards")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let mut number = 0u64;
        while let Some(text) = list.next_element::<Box<RawValue>>()? {
            self.budget.set(MAX_ENTRY_BYTES);
            let entry = serde_json::from_str(text.get()).map_err(|why| {
                Error::data(format!("its entry is not that of an MDS shard: {why}")).remedy(
                    "Write the dataset with MDSWriter. Its CSV and JSON shards are not read.",
                )
            });
            if let Err(error) = entry.and_then(&mut *self.each) {
                *self.failure = Some(error.at(format_args!("shard {number}")));
                return Err(de::Error::custom("see the failure"));
            }
            number += 1;
        }
        Ok(())
    }
}
