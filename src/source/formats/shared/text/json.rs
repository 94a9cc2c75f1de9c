//! JSON that may be far larger than the window.

use std::borrow::Cow;

use super::{Json, Parsed, Text};
use crate::types::{Error, Result};

impl Text<'_> {
    /// Reads something that is small enough for the window. `read` may be called more than once.
    #[inline]
    pub fn json<T>(
        &mut self,
        mut read: impl for<'t> FnMut(&mut Json<'t>, &'t Self) -> Parsed<T>,
    ) -> Result<T> {
        let unfinished = || {
            Error::data("the file ends before the JSON does")
                .remedy("It was cut short: write or download it again.")
        };
        self.peek_after(u8::is_ascii_whitespace)?;
        self.parse(unfinished, |text| {
            let mut json = Json::new(text.rest());
            read(&mut json, text).map(|value| (json.offset(), value))
        })
    }

    fn json_items(
        &mut self,
        brackets: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut more = self.json(|json, _| json.has_first(brackets))?;
        while more {
            item(self)?;
            more = self.json(|json, _| json.has_another(brackets[1]))?;
        }
        Ok(())
    }

    /// Reads a list of any length. `item` must read one value.
    pub fn json_list(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.json_items(*b"[]", item)
    }

    /// Reads an object of any size. `member` gets each key, and must read its value.
    pub fn json_object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.json_items(*b"{}", |text| {
            let key = text.json(|json, _| json.key().map(Cow::into_owned))?;
            member(text, &key)
        })
    }
}
