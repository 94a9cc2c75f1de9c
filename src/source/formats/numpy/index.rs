//! Building the index: every file's headers are read, and held to the first one's fields.

use serde::{Deserialize, Serialize};

use super::arrays::{self, Contents, Packing};
use super::leaf::Leaf;
use super::{ALL_SECTIONS, OFFSETS};
use crate::source::formats::shared::array_files::{FilesWriter, Found, PARALLEL_FILES};
use crate::source::open::Files;
use crate::storage::{IndexWriter, in_parallel};
use crate::types::{Error, Result};

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Summary {
    /// Files mostly share one. They may differ in byte order, or in the width of their strings.
    pub layouts: Vec<Layout>,
    pub warnings: Vec<String>,
}

#[derive(PartialEq, Deserialize, Serialize)]
pub(super) struct Layout {
    /// One for each field, in the dataset's order.
    pub leaves: Vec<Leaf>,
    /// How many arrays they lie in.
    pub arrays: usize,
}

pub(super) fn build(
    listed: &Files,
    fields: Option<&[String]>,
    index: &mut IndexWriter<ALL_SECTIONS>,
) -> Result<()> {
    let (mut files, mut summary) =
        (FilesWriter::new(listed.len(), listed.digest()), Summary::default());
    let stat = |at| listed.known_stat(at).expect("all have been looked up");
    let scan = |at| arrays::scan(&listed.location(at), stat(at), fields);
    let (mut left_out, mut trailing) = (None, None);
    in_parallel(listed.len(), PARALLEL_FILES, scan, |at, contents| {
        let file = &listed.location(at);
        let mut contents = contents.map_err(|error| error.naming(file))?;
        let word = summary.number_of(&mut contents).map_err(|error| error.naming(file))?;
        if !contents.left_out.is_empty() && left_out.is_none() {
            let each =
                contents.left_out.iter().take(8).map(|(name, why)| format!("{name:?} {why}"));
            left_out = Some(format!(
                "Some of {file} is left out: {}. Naming the others, with fields=[...], reads it \
                 without this warning.",
                each.collect::<Vec<_>>().join("; ")
            ));
        }
        if let (bytes @ 1.., None) = (contents.trailing, &trailing) {
            trailing = Some(format!(
                "{file} has {bytes} bytes after its array, which are left out. If arrays were saved \
                 to it one after another, save each to a file of its own."
            ));
        }
        let Contents { arrays, head, .. } = contents;
        let is_in_place = file.local().is_some()
            && arrays.iter().all(|own| own.member.packing == Packing::Plain && !own.is_transposed);
        let mut end = 0u64;
        for array in &arrays {
            let in_place = array.member.bytes.start + array.header_bytes;
            index.push_word(OFFSETS, if is_in_place { in_place } else { end });
            end = end.saturating_add(array.data_bytes());
        }
        let (records, unpacked_bytes) = (arrays[0].rows(), (!is_in_place).then_some(end));
        files.push(index, Found { file, stat: stat(at), records, unpacked_bytes, head, word })
    })?;
    summary.warnings.extend(left_out.into_iter().chain(trailing));
    files.finish(index, &summary);
    Ok(())
}

impl Summary {
    /// The number of a file's layout, which is added if it is new.
    fn number_of(&mut self, contents: &mut Contents) -> Result<u64> {
        let (mut leaves, arrays) = (std::mem::take(&mut contents.leaves), contents.arrays.len());
        if let Some(first) = self.layouts.first() {
            leaves = first.matched(leaves, arrays)?;
        }
        let layout = Layout { leaves, arrays };
        let known = self.layouts.iter().position(|known| *known == layout);
        Ok(known.unwrap_or_else(|| {
            self.layouts.push(layout);
            self.layouts.len() - 1
        }) as u64)
    }
}

impl Layout {
    /// Another file's `leaves` in this one's order, if they have the same names and types.
    fn matched(&self, mut leaves: Vec<Leaf>, arrays: usize) -> Result<Vec<Leaf>> {
        let names = |all: &[Leaf]| all.iter().map(|leaf| leaf.name.clone()).collect::<Vec<_>>();
        leaves.sort_by_cached_key(|leaf| self.leaves.iter().position(|own| own.name == leaf.name));
        let (own, first) = (names(&leaves), names(&self.leaves));
        if own != first || arrays != self.arrays {
            return Err(Error::data(format!(
                "it has the fields {own:?}, but the first file has {first:?}"
            ))
            .remedy("Name those that all have with fields=[...], or open the files one by one."));
        }
        for (leaf, first) in leaves.iter().zip(&self.leaves) {
            let (name, own, first) = (&leaf.name, leaf.value_type(), first.value_type());
            if own != first {
                let cause =
                    format!("a row of its {name:?} is {own}, but the first file's is {first}");
                return Err(Error::data(cause).remedy(
                    "Open them one by one, and join them with concat(). If each file is one sample, \
                     list the files in a table, and use read_file() and decode_npy().",
                ));
            }
        }
        Ok(leaves)
    }
}
