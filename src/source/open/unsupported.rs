//! Kinds of data that flatbatch does not read, so that an error can call them by name.

use super::{ends_in, last_part};
use crate::types::Error;

#[derive(Clone, Copy)]
pub(crate) struct Unsupported {
    /// What a message calls such data.
    pub noun: &'static str,
    endings: &'static [&'static str],
    /// Bytes that such a file has, each with its offset.
    magic: &'static [(usize, &'static [u8])],
    remedy: &'static str,
}

const CONVERT: &str = "Convert it to Parquet, WebDataset or MDS.";
const SCANS: &str = "Save the slices as TIFF or PNG, or as .npy members of a WebDataset.";

const fn kind(
    noun: &'static str,
    endings: &'static [&'static str],
    magic: &'static [(usize, &'static [u8])],
    remedy: &'static str,
) -> Unsupported {
    Unsupported { noun, endings, magic, remedy }
}

const TFRECORD: Unsupported =
    kind("TFRecord data", &[".tfrecord", ".tfrecords", ".tfrec"], &[], CONVERT);
const ARCHIVE: Unsupported = kind(
    "a ZIP, 7z or RAR archive",
    &[".zip", ".7z", ".rar"],
    &[(0, b"PK\x03\x04"), (0, b"7z\xbc\xaf"), (0, b"Rar!\x1a")],
    "Unpack it, and open the folder.",
);

const KINDS: [Unsupported; 17] = [
    kind(
        "video",
        &[".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"],
        &[(8, b"AVI ")],
        "Save the frames as images. For the sound alone, list the files in a table and use \
         read_file() and decode_audio().",
    ),
    kind("HDF5 data", &[".h5", ".hdf5", ".hdf", ".he5"], &[(0, b"\x89HDF")], CONVERT),
    kind("NetCDF data", &[".nc", ".nc4"], &[(0, b"CDF\x01"), (0, b"CDF\x02")], CONVERT),
    kind(
        "NumPy data outside format=\"numpy\"",
        &[".npy", ".npz"],
        &[(0, b"\x93NUMPY")],
        "Pass that format for a record from each row. If each file is one sample, list the files in \
         a table, and use read_file() and decode_npy().",
    ),
    TFRECORD,
    kind("an LMDB database", &[".mdb", ".lmdb"], &[(16, b"\xde\xc0\xef\xbe")], CONVERT),
    kind("an SQLite database", &[".sqlite", ".sqlite3"], &[(0, b"SQLite format 3")], CONVERT),
    kind("DICOM data", &[".dcm", ".dicom"], &[(128, b"DICM")], SCANS),
    kind("NIfTI data", &[".nii"], &[(344, b"n+1\0"), (4, b"n+2\0")], SCANS),
    kind("NRRD or MetaImage data", &[".nrrd", ".mha", ".mhd"], &[(0, b"NRRD000")], SCANS),
    kind("ORC data", &[".orc"], &[(0, b"ORC")], CONVERT),
    kind("Avro data", &[".avro"], &[(0, b"Obj\x01")], CONVERT),
    kind("Lance, FFCV or RecordIO data", &[".lance", ".beton", ".rec"], &[], CONVERT),
    kind("MATLAB data", &[".mat"], &[(0, b"MATLAB ")], CONVERT),
    kind(
        "a pickle or saved tensors",
        &[".pkl", ".pickle", ".pt", ".pth", ".safetensors"],
        &[],
        "Load it in Python, and pass the arrays to from_columns().",
    ),
    kind("an Excel workbook", &[".xlsx", ".xls"], &[(0, b"\xd0\xcf\x11\xe0")], "Save it as CSV."),
    ARCHIVE,
];

impl Unsupported {
    /// The kind of the file at `path`, by its name.
    pub fn by_name(path: &[u8]) -> Option<Self> {
        let name = last_part(path);
        // TensorFlow puts a shard's number after the ending.
        let is_tfrecord = memchr::memmem::find(name, b".tfrecord").is_some();
        let found = KINDS.into_iter().find(|kind| ends_in(name, kind.endings));
        found.or(is_tfrecord.then_some(TFRECORD))
    }

    /// The kind of a file that begins with `head`.
    pub fn by_content(head: &[u8]) -> Option<Self> {
        let has = |&(at, magic): &(usize, &[u8])| head.get(at..at + magic.len()) == Some(magic);
        let found = KINDS.into_iter().find(|kind| kind.magic.iter().any(has));
        found.or(is_tfrecord(head).then_some(TFRECORD))
    }

    pub fn is_archive(self) -> bool {
        self.noun == ARCHIVE.noun
    }

    /// `subject` begins the message, as in "a.h5 is".
    pub fn refuse(self, subject: impl std::fmt::Display) -> Error {
        Error::data(format!("{subject} {}, which flatbatch does not read", self.noun))
            .remedy(self.remedy)
    }
}

/// A record begins with its length and the masked CRC-32C of that.
fn is_tfrecord(head: &[u8]) -> bool {
    let Some((length, sum)) = head.get(..12).map(|start| start.split_at(8)) else { return false };
    let step = |crc: u32, _| (crc >> 1) ^ (0x82f6_3b78 * (crc & 1));
    let crc = !length.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    sum == crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
