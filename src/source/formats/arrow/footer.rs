//! A file's columns and record batches, from its messages' headers.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::layout::{Dictionaries, LeafLayout};
use super::messages::Messages;
use super::nodes::Nodes;
use crate::source::formats::shared::columnar::encoding::{Chunk, Footer, Group, check_values};
use crate::source::formats::shared::columnar::hints::Hints;
use crate::source::formats::shared::columnar::schema;
use crate::storage::{Location, Stat};
use crate::types::{Error, Interrupt, Result};

/// The batches of one file go to a temporary file from this size on.
const MAX_HELD_BYTES: usize = 256 << 10;
/// Each batch repeats the places of its dictionary's parts. Together, the layouts may take this many
/// times the file's size, and `FREE_LAYOUT_BYTES` more.
const LAYOUT_GROWTH: u64 = 64;
const FREE_LAYOUT_BYTES: u64 = 256 << 20;

pub(super) fn read(file: &Location, stat: Stat) -> Result<Footer> {
    let (mut messages, schema) = Messages::open(file, stat)?;
    let (Nodes { nodes, unreadable }, mut hints) = (Nodes::of(&schema)?, Hints::default());
    if let Some(features) = schema.metadata().get("huggingface") {
        hints.take(b"huggingface", features.as_bytes());
    }
    hints.take_schema(&schema);
    let leaves = schema::leaves(&nodes, &hints)?;

    let (mut dictionaries, mut spool) = (Dictionaries::of(&schema), Spool::new());
    let mut values = 0u64;
    while let Some((message, body, reader)) = messages.next()? {
        Interrupt::check()?;
        let (start, version) = (body.start, message.version());
        let located = |error: Error| error.at(format_args!("the batch at byte {start}"));
        if let Some(batch) = message.header_as_record_batch() {
            let fields = schema.fields().iter().map(|field| &**field);
            let own =
                dictionaries.leaves(fields, (batch, version, body), reader).map_err(located)?;
            let lengths = own.iter().flat_map(|leaf| &leaf.levels).map(|level| level.len);
            values = values.saturating_add(lengths.max().unwrap_or(0));
            check_values(values, stat.size)?;
            spool.push(batch.length() as u64, &own).map_err(failed)?;
        } else if let Some(dictionary) = message.header_as_dictionary_batch()
            && let Some(batch) = dictionary.data()
        {
            let (id, is_delta) = (dictionary.id(), dictionary.isDelta());
            dictionaries.update(id, is_delta, (batch, version, body), reader).map_err(located)?;
        } else {
            return Err(located(Error::data("it is neither a record batch nor a dictionary")));
        }
        if spool.bytes > stat.size.saturating_mul(LAYOUT_GROWTH).saturating_add(FREE_LAYOUT_BYTES) {
            return Err(Error::data("its dictionaries are extended too often")
                .remedy("Write it again, after unify_dictionaries()."));
        }
    }
    let warning = messages.ending.map(|ending| format!("{file} {ending}."));
    let groups = Box::new(spool.into_groups(leaves.len()).map_err(failed)?);
    Ok(Footer { leaves, groups, unreadable, warning })
}

fn failed(why: io::Error) -> Error {
    Error::io("cannot use a temporary file", &why).remedy("Free some space, or set TMPDIR.")
}

/// A file's batches, which may be too many for the heap. Each is its rows and the words of its
/// layout, then a chunk and a flag for each leaf, and then that layout.
struct Spool {
    file: BufWriter<SpooledTempFile>,
    groups: u64,
    bytes: u64,
}

impl Spool {
    fn new() -> Self {
        Self { file: BufWriter::new(SpooledTempFile::new(MAX_HELD_BYTES)), groups: 0, bytes: 0 }
    }

    fn push(&mut self, rows: u64, leaves: &[LeafLayout]) -> io::Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let words = |leaf: &LeafLayout| size_of_val(&leaf.levels[..]) as u64 / 8;
        self.file.write_all(bytemuck::bytes_of(&[rows, leaves.iter().map(words).sum()]))?;
        let mut start = 0;
        for (number, leaf) in (0..).zip(leaves) {
            let (len, values) = (words(leaf), leaf.values.max(rows));
            let chunk = Chunk { leaf: number, start, len, codec: 0, values, bytes: leaf.bytes };
            self.file.write_all(bytemuck::bytes_of(&chunk))?;
            self.file.write_all(&[leaf.is_addressable().into()])?;
            start += len;
        }
        (self.groups, self.bytes) = (self.groups + 1, self.bytes + 8 * start);
        leaves.iter().try_for_each(|leaf| self.file.write_all(bytemuck::cast_slice(&leaf.levels)))
    }

    fn into_groups(self, leaves: usize) -> io::Result<impl Iterator<Item = Result<Group>>> {
        let mut file = BufReader::new(self.file.into_inner()?);
        file.rewind()?;
        let mut read = move || {
            let (mut counts, mut chunk, mut flag) = ([0u64; 2], Chunk::default(), [0]);
            file.read_exact(bytemuck::bytes_of_mut(&mut counts))?;
            let mut group =
                Group { rows: counts[0], chunks: Vec::new(), layout: vec![0; counts[1] as usize] };
            for _ in 0..leaves {
                file.read_exact(bytemuck::bytes_of_mut(&mut chunk))?;
                file.read_exact(&mut flag)?;
                group.chunks.push((chunk, flag == [1]));
            }
            file.read_exact(bytemuck::cast_slice_mut(&mut group.layout)).map(|()| group)
        };
        Ok((0..self.groups).map(move |_| read().map_err(failed)))
    }
}
