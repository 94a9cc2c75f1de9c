//! A scan's sync points, packed for the cache. `docs/reference/jpeg.md` gives the layout.

use super::cursors::SyncPoint;
use super::header::Header;
use super::prescan::{self, SyncPoints};
use crate::sys::{OutOfMemory, Scratch};

const VERSION: u8 = 1;
/// Checkpoints take at most the file's size divided by this.
const FILE_SIZE_DIVISOR: usize = 40;
/// Closer ones would cost more to fetch than they save.
const MIN_SPACING: usize = 4;

/// A component's DC coefficient is stored as its offset from `min`, in `bits` bits.
#[derive(Clone, Copy, Default)]
struct DcField {
    min: i16,
    bits: u8,
}

/// Follows from the file and the fields, so stored bytes cannot ask for a costly spacing.
struct Layout {
    fields: [DcField; 4],
    header_len: usize,
    position_bits: u32,
    point_bits: usize,
    spacing: usize,
    count: usize,
}

impl Layout {
    fn new(header: &Header<'_>, fields: [DcField; 4]) -> Self {
        let header_len = 5 + 3 * header.frame.components().len();
        let position_bits = (8 * header.data.len()).ilog2() + 1;
        let point_bits =
            position_bits as usize + fields.iter().map(|f| usize::from(f.bits)).sum::<usize>();
        let capacity = 8 * (header.file_len / FILE_SIZE_DIVISOR - header_len) / point_bits;
        // The first MCU needs no checkpoint.
        let spacing = header.frame.mcus().div_ceil(capacity + 1).max(MIN_SPACING);
        let spacing = spacing.next_multiple_of(prescan::spacing(header));
        let count = header.frame.mcus().div_ceil(spacing) - 1;
        Self { fields, header_len, position_bits, point_bits, spacing, count }
    }

    fn len(&self) -> usize {
        self.header_len + (self.count * self.point_bits).div_ceil(8)
    }
}

/// Packs as many of the points as fit the size limit. The file must take checkpoints.
pub fn pack<'a>(
    found: &SyncPoints<'_>,
    header: &Header<'_>,
    scratch: &'a Scratch,
) -> Result<&'a [u8], OutOfMemory> {
    let (mut min, mut max) = ([0i16; 4], [0i16; 4]);
    for point in &*found.points {
        min = std::array::from_fn(|c| min[c].min(point.dc[c]));
        max = std::array::from_fn(|c| max[c].max(point.dc[c]));
    }
    let field = |c: usize| DcField {
        min: min[c],
        bits: 16 - max[c].abs_diff(min[c]).leading_zeros() as u8,
    };
    let layout = Layout::new(header, std::array::from_fn(field));

    let bytes = scratch.zeroed::<u8>(layout.len() + size_of::<u128>())?;
    bytes[0] = VERSION;
    bytes[1..5].copy_from_slice(&(header.file_len as u32).to_le_bytes());
    let list = bytes[5..layout.header_len].as_chunks_mut().0;
    for (to, field) in list.iter_mut().zip(layout.fields) {
        let [low, high] = field.min.to_le_bytes();
        *to = [low, high, field.bits];
    }
    let points = found.points.iter().step_by(layout.spacing / found.spacing).skip(1);
    for (i, point) in points.enumerate() {
        let mut dc = 0u64;
        for c in (0..4).rev() {
            let DcField { min, bits } = layout.fields[c];
            dc = dc << bits | u64::from(point.dc[c].wrapping_sub(min) as u16);
        }
        let packed = u128::from(dc) << layout.position_bits | u128::from(point.bit);
        let bit = i * layout.point_bits;
        let to = &mut bytes[layout.header_len + bit / 8..][..size_of::<u128>()];
        to.copy_from_slice(&(packed << (bit % 8) | u128::from(to[0])).to_le_bytes());
    }
    Ok(&bytes[..layout.len()])
}

pub struct Checkpoints<'c> {
    layout: Layout,
    points: &'c [u8],
}

impl<'c> Checkpoints<'c> {
    /// `None` if `bytes` are plainly not what [`pack`] made for this file.
    pub fn open(bytes: &'c [u8], header: &Header<'_>) -> Option<Self> {
        let rest = bytes
            .strip_prefix(&[VERSION])?
            .strip_prefix(&(header.file_len as u32).to_le_bytes())?;
        let (list, points) = rest.split_at_checked(3 * header.frame.components().len())?;
        let mut fields = [DcField::default(); 4];
        for (field, &[low, high, bits]) in fields.iter_mut().zip(list.as_chunks().0) {
            *field =
                (bits <= 16).then_some(DcField { min: i16::from_le_bytes([low, high]), bits })?;
        }
        let layout = Layout::new(header, fields);
        (layout.len() == bytes.len()).then_some(Self { layout, points })
    }

    /// The MCUs from one checkpoint to the next.
    pub fn spacing(&self) -> usize {
        self.layout.spacing
    }

    /// The point of MCU number `index * spacing`, which the image must have.
    pub fn get(&self, index: usize) -> SyncPoint {
        let Some(index) = index.checked_sub(1) else { return SyncPoint::default() };
        let bit = index * self.layout.point_bits;
        let rest = &self.points[bit / 8..];
        let bytes = rest.first_chunk().copied();
        let bytes =
            bytes.unwrap_or_else(|| std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0)));
        let mut packed = u128::from_le_bytes(bytes) >> (bit % 8);
        let mut take = |bits: u32| {
            let value = packed as u64 & ((1 << bits) - 1);
            packed >>= bits;
            value
        };
        let bit = take(self.layout.position_bits) as u32;
        let dc =
            self.layout.fields.map(|field| field.min.wrapping_add(take(field.bits.into()) as i16));
        SyncPoint { bit, dc }
    }

    /// An upper bound on the bytes of scan data that hold all the MCUs before `mcu`.
    pub fn bytes_before(&self, mcu: usize) -> usize {
        match mcu.div_ceil(self.layout.spacing) {
            index if index <= self.layout.count => self.get(index).bit.div_ceil(8) as usize,
            _ => usize::MAX,
        }
    }
}
