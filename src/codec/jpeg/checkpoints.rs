//! Points of a scan, packed to be kept. `docs/jpeg.md` gives the layout.

use super::header::Header;
use super::walk::{self, Found, Point};
use crate::sys::{OutOfMemory, Scratch};

const VERSION: u8 = 1;
/// Checkpoints take at most one part in so many of the file's size.
const SHARE: usize = 40;
/// Closer ones would cost more to fetch than they save.
const LEAST_SPACING: usize = 4;

/// How a component's DC coefficient is stored: as what it has above `least`, in `bits`.
#[derive(Clone, Copy, Default)]
struct Field {
    least: i16,
    bits: u8,
}

/// Follows from the file and the fields, so stored bytes cannot ask for a costly spacing.
struct Layout {
    fields: [Field; 4],
    head: usize,
    position_bits: u32,
    record_bits: usize,
    spacing: usize,
    count: usize,
}

impl Layout {
    fn new(header: &Header<'_>, fields: [Field; 4]) -> Self {
        let head = 5 + 3 * header.frame.components().len();
        let position_bits = (8 * header.data.len()).ilog2() + 1;
        let record_bits =
            position_bits as usize + fields.iter().map(|f| usize::from(f.bits)).sum::<usize>();
        let room = 8 * (header.file_len / SHARE - head) / record_bits;
        // The first MCU needs no record.
        let spacing = header.frame.mcus().div_ceil(room + 1).max(LEAST_SPACING);
        let spacing = spacing.next_multiple_of(walk::spacing(header));
        let count = header.frame.mcus().div_ceil(spacing) - 1;
        Self { fields, head, position_bits, record_bits, spacing, count }
    }

    fn len(&self) -> usize {
        self.head + (self.count * self.record_bits).div_ceil(8)
    }
}

/// As many of the points as fit the share of a file that takes checkpoints.
pub fn pack<'a>(
    found: &Found<'_>,
    header: &Header<'_>,
    scratch: &'a Scratch,
) -> Result<&'a [u8], OutOfMemory> {
    let (mut least, mut most) = ([0i16; 4], [0i16; 4]);
    for point in &*found.points {
        least = std::array::from_fn(|c| least[c].min(point.dc[c]));
        most = std::array::from_fn(|c| most[c].max(point.dc[c]));
    }
    let field = |c: usize| Field {
        least: least[c],
        bits: 16 - most[c].abs_diff(least[c]).leading_zeros() as u8,
    };
    let layout = Layout::new(header, std::array::from_fn(field));

    let bytes = scratch.zeroed::<u8>(layout.len() + size_of::<u128>())?;
    bytes[0] = VERSION;
    bytes[1..5].copy_from_slice(&(header.file_len as u32).to_le_bytes());
    for (place, field) in bytes[5..layout.head].as_chunks_mut().0.iter_mut().zip(layout.fields) {
        let [low, high] = field.least.to_le_bytes();
        *place = [low, high, field.bits];
    }
    let points = found.points.iter().step_by(layout.spacing / found.spacing).skip(1);
    for (i, point) in points.enumerate() {
        let fields = layout.fields.iter().zip(point.dc).rev();
        let dc = fields
            .fold(0u64, |all, (field, dc)| all << field.bits | u64::from(dc.abs_diff(field.least)));
        let record = u128::from(dc) << layout.position_bits | u128::from(point.bit);
        let bit = i * layout.record_bits;
        let place = &mut bytes[layout.head + bit / 8..][..size_of::<u128>()];
        place.copy_from_slice(&(record << (bit % 8) | u128::from(place[0])).to_le_bytes());
    }
    Ok(&bytes[..layout.len()])
}

pub struct Checkpoints<'c> {
    layout: Layout,
    records: &'c [u8],
}

impl<'c> Checkpoints<'c> {
    /// `None` if `bytes` are plainly not what [`pack`] made for this file.
    pub fn open(bytes: &'c [u8], header: &Header<'_>) -> Option<Self> {
        let rest = bytes
            .strip_prefix(&[VERSION])?
            .strip_prefix(&(header.file_len as u32).to_le_bytes())?;
        let (list, records) = rest.split_at_checked(3 * header.frame.components().len())?;
        let mut fields = [Field::default(); 4];
        for (field, &[low, high, bits]) in fields.iter_mut().zip(list.as_chunks().0) {
            *field =
                (bits <= 16).then_some(Field { least: i16::from_le_bytes([low, high]), bits })?;
        }
        let layout = Layout::new(header, fields);
        (layout.len() == bytes.len()).then_some(Self { layout, records })
    }

    /// The MCUs from one checkpoint to the next.
    pub fn spacing(&self) -> usize {
        self.layout.spacing
    }

    /// The point of MCU number `index * spacing`, which the image must have.
    pub fn get(&self, index: usize) -> Point {
        let Some(index) = index.checked_sub(1) else { return Point::default() };
        let bit = index * self.layout.record_bits;
        let rest = &self.records[bit / 8..];
        let bytes = rest.first_chunk().copied();
        let bytes =
            bytes.unwrap_or_else(|| std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0)));
        let mut record = u128::from_le_bytes(bytes) >> (bit % 8);
        let mut take = |bits: u32| {
            let value = record as u64 & ((1 << bits) - 1);
            record >>= bits;
            value
        };
        let bit = take(self.layout.position_bits) as u32;
        let dc = self
            .layout
            .fields
            .map(|field| field.least.wrapping_add(take(field.bits.into()) as i16));
        Point { bit, dc }
    }

    /// A number of bytes of the stream that holds all the MCUs before `mcu`.
    pub fn bytes_before(&self, mcu: usize) -> usize {
        match mcu.div_ceil(self.layout.spacing) {
            index if index <= self.layout.count => self.get(index).bit.div_ceil(8) as usize,
            _ => usize::MAX,
        }
    }
}
