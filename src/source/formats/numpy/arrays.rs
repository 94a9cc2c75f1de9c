//! The arrays in one file: where each is stored, and what its header says.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::descr::Element;
use super::leaf::Leaf;
use crate::source::Field;
use crate::source::formats::shared::array_files::{
    HEAD_BYTES, REWRITE, contents, is_compressed, start_and_size, unreadable,
};
use crate::storage::{Location, Stat};
use crate::sys::Scratch;
use crate::types::npy::{self, Header, Literal};
use crate::types::{Error, Result, unknown};

pub(super) const ZIP: &[u8] = b"PK\x03\x04";
/// The field of a `.npy` file that is not structured.
const VALUE: &str = "value";
/// Deflate cannot shrink anything further.
const MAX_DEFLATE_RATIO: u64 = 1032;
const BLOCK_BYTES: u64 = 32 << 10;

/// How a `.npy` lies in its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    Plain,
    Deflated,
    /// The whole file is compressed.
    Whole,
}

/// A `.npy` in a file.
pub(super) struct Member {
    /// Empty if it is the whole file.
    pub name: String,
    pub bytes: Range<u64>,
    pub packing: Packing,
    /// When it has been unpacked.
    pub size: u64,
    pub crc: Option<u32>,
}

pub(super) struct StoredArray {
    pub member: Member,
    pub header_bytes: u64,
    /// It has at least one axis.
    pub shape: Vec<usize>,
    pub element_bytes: usize,
    pub row_bytes: u64,
    pub is_transposed: bool,
}

impl StoredArray {
    pub fn rows(&self) -> u64 {
        self.shape[0] as u64
    }

    pub fn data_bytes(&self) -> u64 {
        self.rows() * self.row_bytes
    }
}

/// What is read of a file. It has at least one array, and all have as many rows.
#[derive(Default)]
pub(super) struct Contents {
    pub arrays: Vec<StoredArray>,
    pub leaves: Vec<Leaf>,
    /// The name of what is left out, and why.
    pub left_out: Vec<(String, String)>,
    /// How many bytes follow the arrays.
    pub trailing: u64,
    /// A hash of the arrays' first bytes.
    pub head: u64,
    /// Every name that `fields` could have.
    names: Vec<String>,
}

/// Reads the headers of a file's arrays, or of those that have the `fields`.
pub(super) fn scan(file: &Location, stat: Stat, fields: Option<&[String]>) -> Result<Contents> {
    let (mut found, mut input) = (Contents::default(), Blocks::new(file, stat));
    let (start, size) = start_and_size(file, stat, 8)?;
    if start.starts_with(b"PK") && !is_compressed(file) {
        for member in members(&mut input, &mut found)? {
            let (name, mut wanted) = (member.name.clone(), fields.into_iter().flatten());
            if fields.is_none()
                || wanted
                    .any(|field| Field::is_within(field, &name) || Field::is_within(&name, field))
            {
                let added = found.add(member, &mut input, fields);
                added.map_err(|error| error.at(format_args!("member {name:?}")))?;
            }
            found.names.push(name);
        }
    } else if start.starts_with(npy::MAGIC) {
        let packing = if is_compressed(file) { Packing::Whole } else { Packing::Plain };
        let member = Member { name: String::new(), bytes: 0..stat.size, packing, size, crc: None };
        found.add(member, &mut input, fields)?;
    } else {
        return Err(Error::data("it does not begin as a .npy or a .npz file does").remedy(
            "Write it with numpy.save. If it is bare numbers, as numpy.memmap and tofile write \
             them, pass format=\"tokens\" and their dtype.",
        ));
    }
    found.check(fields).map(|()| found)
}

/// The `.npy` files in a zip archive.
fn members(input: &mut Blocks<'_>, found: &mut Contents) -> Result<Vec<Member>> {
    let failed = |why| match why {
        ZipError::Io(why) if why.kind() != io::ErrorKind::UnexpectedEof => unreadable(why),
        why => Error::data(format!("its archive is damaged: {why}")).remedy(REWRITE),
    };
    let (file_size, mut members) = (input.stat.size, Vec::new());
    let mut archive = ZipArchive::new(input).map_err(failed)?;
    for number in 0..archive.len() {
        let entry = archive.by_index_raw(number).map_err(failed)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let Some(name) = name.strip_suffix(".npy").map(str::to_owned) else {
            found.left_out.extend((!entry.is_dir()).then(|| (name, "is no .npy file".into())));
            continue;
        };
        let (start, stored, size) = (entry.data_start(), entry.compressed_size(), entry.size());
        let (packing, most) = match entry.compression() {
            method if method == CompressionMethod::STORE => (Packing::Plain, stored),
            method if method == CompressionMethod::DEFLATE => {
                (Packing::Deflated, stored.saturating_mul(MAX_DEFLATE_RATIO))
            }
            _ => {
                let cause =
                    format!("its member {name:?} is compressed in a way that NumPy never writes");
                return Err(Error::data(cause).remedy("Save it with numpy.savez_compressed."));
            }
        };
        let bytes = start.and_then(|start| Some(start..start.checked_add(stored)?));
        let bytes =
            bytes.filter(|bytes| bytes.end <= file_size && size <= most).ok_or_else(|| {
                let cause = format!("its member {name:?} claims {size} bytes, more than it holds");
                Error::data(cause).remedy(REWRITE)
            })?;
        members.push(Member { name, bytes, packing, size, crc: Some(entry.crc32()) });
    }
    Ok(members)
}

impl Member {
    /// Its `.npy`, from the start.
    pub fn stream<'f>(&self, file: &'f Location, stat: Stat) -> Result<Box<dyn Read + 'f>> {
        match self.packing {
            Packing::Whole => contents(file, stat),
            _ => Ok(self.inflated(file.read_range(stat, self.bytes.clone())?)),
        }
    }

    fn inflated<'r>(&self, stored: impl Read + 'r) -> Box<dyn Read + 'r> {
        match self.packing {
            Packing::Deflated => {
                Box::new(flate2::bufread::DeflateDecoder::new(BufReader::new(stored)))
            }
            _ => Box::new(stored),
        }
    }

    /// Its header and first elements, and the place of the header's text in those.
    fn start(&self, input: &mut Blocks<'_>) -> Result<(Vec<u8>, Range<usize>)> {
        input.position = self.bytes.start;
        let mut stream = match self.packing {
            Packing::Whole => contents(input.file, input.stat)?,
            _ => self.inflated(input.take(self.bytes.end - self.bytes.start)),
        };
        let mut start = Vec::new();
        stream.by_ref().take(12).read_to_end(&mut start).map_err(unreadable)?;
        let place = npy::header_place(&start)?;
        stream.take(place.end as u64 + HEAD_BYTES).read_to_end(&mut start).map_err(unreadable)?;
        if start.len() < place.end { Err(npy::cut_short()) } else { Ok((start, place)) }
    }
}

impl Contents {
    fn add(
        &mut self,
        member: Member,
        input: &mut Blocks<'_>,
        fields: Option<&[String]>,
    ) -> Result<()> {
        let ((start, place), scratch) = (member.start(input)?, Scratch::default());
        let (header_bytes, is_utf8) = (place.end as u64, start[npy::MAGIC.len()] == 3);
        let Header { element, fortran_order, shape } =
            Literal(&start[place]).header(|text| Element::read(text, is_utf8, 0), &scratch)?;
        let own_name = if member.name.is_empty() { VALUE } else { &member.name };
        let (Some((&rows, row_shape)), false) = (shape.split_first(), element.is_pickled) else {
            let why = match element.is_pickled {
                true => "holds Python objects, which are never unpickled",
                false => "is one value, and has no rows",
            };
            self.left_out.push((own_name.to_owned(), why.into()));
            return Ok(());
        };
        let is_structured = element.leaves.iter().any(|leaf| !leaf.name.is_empty());
        let (element_bytes, name) =
            (element.size, if is_structured { &member.name } else { own_name });
        let row = element.repeated(row_shape)?.named(name);
        let (needed, held) =
            (rows as u128 * row.size as u128, member.size.saturating_sub(header_bytes));
        if needed > held.into() {
            let cause = format!(
                "its header states the shape {shape:?}, which takes {needed} bytes, but it holds {held}"
            );
            return Err(Error::data(cause).remedy(REWRITE));
        }

        let is_wanted =
            |name: &str| fields.is_none_or(|all| all.iter().any(|one| Field::is_within(name, one)));
        self.names.extend(row.leaves.iter().map(|leaf| leaf.name.clone()));
        let unreadable = row.unreadable.into_iter().filter(|(name, _)| is_wanted(name));
        self.left_out.extend(unreadable.map(|(name, what)| (name, format!("has {what}"))));
        let (array, before) = (self.arrays.len(), self.leaves.len());
        let leaves = row.leaves.into_iter().filter(|leaf| is_wanted(&leaf.name));
        self.leaves.extend(leaves.map(|leaf| Leaf { array, row_bytes: row.size, ..leaf }));
        if self.leaves.len() > before {
            self.trailing += held - needed as u64;
            self.head = xxh3_64_with_seed(&start, self.head ^ u64::from(member.crc.unwrap_or(0)));
            let (is_transposed, shape) = (fortran_order && shape.len() > 1, shape.to_vec());
            let row_bytes = row.size as u64;
            self.arrays.push(StoredArray {
                member,
                header_bytes,
                shape,
                element_bytes,
                row_bytes,
                is_transposed,
            });
        }
        Ok(())
    }

    fn check(&mut self, fields: Option<&[String]>) -> Result<()> {
        let refuse = |(name, why): &(String, String)| {
            Error::data(format!("{name:?} {why}"))
                .remedy("Save an array of numbers or strings, with a row for each record.")
        };
        for field in fields.into_iter().flatten() {
            if !self.leaves.iter().any(|leaf| Field::is_within(&leaf.name, field)) {
                self.names.dedup();
                let lacking = || unknown("field", field, self.names.iter().map(String::as_str));
                return Err(self
                    .left_out
                    .iter()
                    .find(|(name, _)| name == field)
                    .map_or_else(lacking, refuse));
            }
        }
        self.left_out.retain(|(name, _)| {
            fields.is_none_or(|all| all.iter().any(|one| Field::is_within(name, one)))
        });
        let mut by_rows = BTreeMap::<u64, Vec<&str>>::new();
        for array in &self.arrays {
            by_rows.entry(array.rows()).or_default().push(&array.member.name);
        }
        match by_rows.last_key_value() {
            None => Err(self
                .left_out
                .first()
                .map_or_else(|| Error::data("it has no field to read"), refuse)),
            Some(_) if by_rows.len() == 1 => Ok(()),
            Some((_, longest)) => {
                let each = by_rows
                    .iter()
                    .rev()
                    .take(8)
                    .map(|(rows, names)| format!("{rows} in {names:?}"));
                let each = each.collect::<Vec<_>>().join(", ");
                Err(Error::spec(format!("its arrays differ in their rows: {each}"))
                    .remedy(format!("Name those that go together, as in fields={longest:?}.")))
            }
        }
    }
}

/// A local or remote file that is read at any place, a block at a time.
struct Blocks<'f> {
    file: &'f Location,
    stat: Stat,
    position: u64,
    /// The latest block, and where it begins.
    block: (Vec<u8>, u64),
}

impl<'f> Blocks<'f> {
    fn new(file: &'f Location, stat: Stat) -> Self {
        Self { file, stat, position: 0, block: (Vec::new(), 0) }
    }
}

impl Read for Blocks<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let (block, start) = &mut self.block;
        if !(*start..*start + block.len() as u64).contains(&self.position) {
            if self.position >= self.stat.size {
                return Ok(0);
            }
            block.clear();
            *start = self.position - self.position % BLOCK_BYTES;
            let bytes = *start..self.stat.size.min(*start + BLOCK_BYTES);
            self.file.read_range(self.stat, bytes)?.read_to_end(block)?;
        }
        let len = block.get((self.position - *start) as usize..).unwrap_or_default().read(to)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Blocks<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.stat.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}
