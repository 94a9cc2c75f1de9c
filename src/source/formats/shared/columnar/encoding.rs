//! What a format must tell of its files, and how it decodes them.

use std::ops::Range;

use super::rows::Rows;
use super::schema::{Column, Leaf};
use super::values::Found;
use crate::storage::{Location, Stat};
use crate::sys::Scratch;
use crate::types::{ByteSize, Error, Result};

/// A file may hold this many values, and `VALUES_PER_BYTE` more for each of its bytes.
const FREE_VALUES: u64 = 1 << 26;
const VALUES_PER_BYTE: u64 = 1 << 14;

pub(crate) struct Encoding {
    /// What messages call the format, and a group of rows in it.
    pub name: &'static str,
    pub group_name: &'static str,
    pub read_footer: fn(&Location, Stat) -> Result<Footer>,
    pub open_group: OpenGroup,
    /// `Some` if a file's own offsets lead to each row of a chunk that can be read in place.
    pub direct: Option<Direct>,
}

/// Gets ready to decode these chunks of a group with this [layout](Group::layout), in this order.
pub(crate) type OpenGroup =
    for<'g> fn(&'g Location, Stat, &[Chunk], &'g [u64]) -> Result<Decoder<'g>>;
pub(crate) type Decoder<'g> = Box<dyn FnMut(&Chunk, &mut Rows<'_>) -> Result<()> + 'g>;

#[derive(Clone, Copy)]
pub(crate) struct Direct {
    pub read: for<'a> fn(&Row<'_, 'a>) -> Result<Found<'a>>,
    /// Where in the file the items of the row's list lie, if it is one plain list without a null.
    pub locate_list: fn(&Row<'_, '_>) -> Option<Range<u64>>,
}

/// One row of a chunk that is read in place.
pub(crate) struct Row<'r, 'a> {
    pub number: u64,
    pub chunk: &'r Chunk,
    /// The [layout](Group::layout) of the chunk's group.
    pub layout: &'r [u64],
    pub column: &'r Column,
    pub leaf: &'r Leaf,
    /// Reads a range of the file into `scratch`.
    pub read: &'r dyn Fn(Range<u64>) -> Result<&'a [u8]>,
    pub scratch: &'a Scratch,
}

/// A file's columns, and where each group of rows keeps them.
pub(crate) struct Footer {
    pub leaves: Vec<(Column, Leaf)>,
    /// Those that have rows.
    pub groups: Box<dyn Iterator<Item = Result<Group>> + Send>,
    /// The name and the type of each column that cannot be read.
    pub unreadable: Vec<(String, &'static str)>,
    pub warning: Option<String>,
}

#[derive(Default)]
pub(crate) struct Group {
    pub rows: u64,
    /// Each chunk, and whether its values can be read in place.
    pub chunks: Vec<(Chunk, bool)>,
    /// Whatever else the format needs to find the chunks' values. The index stores it.
    pub layout: Vec<u64>,
}

/// One column of one row group. The index stores this struct's bytes.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Chunk {
    /// Its number among the file's leaves, and in the index among the dataset's.
    pub leaf: u64,
    /// Its bytes in the file, or its words in the layout if its group has one.
    pub start: u64,
    pub len: u64,
    pub codec: u64,
    /// Nulls and empty lists count too.
    pub values: u64,
    /// About what it takes when it is decoded.
    pub bytes: u64,
}

/// Refuses a file of `size` bytes that claims more `values` than any compression could hold.
pub(crate) fn check_values(values: u64, size: u64) -> Result<()> {
    if values > size.saturating_mul(VALUES_PER_BYTE).saturating_add(FREE_VALUES) {
        return Err(Error::data(format!("it claims {values} values in {}", ByteSize(size))));
    }
    Ok(())
}
