//! JSON read into typed values, with errors that name the key and its nearest match.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, Result, unknown};

pub(crate) fn parse(what: &str, text: &str) -> Result<Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|why| Error::spec(format!("the {what} is not valid JSON: {why}")))
}

/// Reads `value`, whose keys are called `key` in messages: "argument" or "option".
pub(crate) fn typed<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, message) = (error.path().to_string(), error.inner().to_string());
        // Serde puts the offending name and then each known one between backquotes.
        let mut names = message.split('`').skip(1).step_by(2);
        match names.next() {
            Some(name) if message.starts_with("unknown field") => unknown(key, name, names),
            Some(name) if message.starts_with("unknown variant") => unknown(&path, name, names),
            Some(name) if message.starts_with("missing field") => {
                Error::spec(format!("the {key} {name:?} is missing"))
            }
            _ if path == "." => Error::spec(plain_words(&message)),
            _ => Error::spec(plain_words(&message)).at(format_args!("{key} {path:?}")),
        }
    })
}

/// Puts Rust's type names into words that users of every language know.
fn plain_words(message: &str) -> String {
    const WHOLE: &str = "expected a whole number, 0 or more";
    let message = match message.split_once("expected struct") {
        Some((start, _)) => format!("{start}expected an object"),
        None => message.to_owned(),
    };
    [("u16", WHOLE), ("u32", WHOLE), ("u64", WHOLE), ("usize", WHOLE)]
        .into_iter()
        .chain([("i32", "expected a whole number"), ("i64", "expected a whole number")])
        .chain([("f64", "expected a number")])
        .fold(message, |text, (rust, words)| text.replace(&format!("expected {rust}"), words))
}
