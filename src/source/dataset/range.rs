//! Records with nothing in them but their number.

use crate::Value;
use crate::source::{Field, Source, SourceHooks};
use crate::sys::Scratch;
use crate::types::Result;

pub(super) struct Range(pub u64);

impl Source for Range {
    fn records(&self) -> u64 {
        self.0
    }

    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }

    fn read<'a>(&'a self, _: u64, _: usize, _: &'a Scratch) -> Result<Value<'a>> {
        unreachable!("a range has no field to ask for")
    }
}

impl SourceHooks for Range {}
