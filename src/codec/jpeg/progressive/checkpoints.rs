//! Entry points into a progressive file's AC scans, packed for the cache. The manual's page on the
//! JPEG decoder gives the layout.

use bytemuck::Zeroable;

use super::super::header::Header;
use super::symbols::top_bits;
use crate::sys::{OutOfMemory, Scratch};

/// Version 1. The top bit sets it apart from the versions of a sequential file's checkpoints.
const VERSION: u8 = 0x81;
const HEADER_LEN: usize = 13;
/// Checkpoints take at most the file's size divided by this.
const FILE_SIZE_DIVISOR: usize = 40;
/// Closer ones would cost more to fetch than they save.
const MIN_SPACING: usize = 4;
/// A file with more AC scans gets no points, only the proof that it is whole.
const MAX_SCANS: usize = 64;
/// A spacing that leaves no point.
const NO_POINTS: usize = u32::MAX as usize;
/// The width of the order of a scan's codes.
const ORDER_BITS: u32 = 5;

/// A reader's state before some block.
#[derive(Clone, Copy, Zeroable)]
pub struct Point {
    /// Counted from the start of the scan, without stuffed bytes and restart markers.
    pub bit: u32,
    pub eob_run: u32,
}

/// Gathers more points than can be kept, since what they take is known only at the end.
pub struct Recorder<'a> {
    file_len: usize,
    spacing: usize,
    scans: [&'a mut [Point]; MAX_SCANS],
    count: usize,
}

impl<'a> Recorder<'a> {
    pub fn new(header: &Header<'_>) -> Self {
        // The points at one block take well over a byte together.
        let blocks = header.frame.mcus() * header.frame.blocks;
        let spacing = blocks.div_ceil(header.file_len / FILE_SIZE_DIVISOR).max(MIN_SPACING);
        let scans = std::array::from_fn(|_| Default::default());
        Self { file_len: header.file_len, spacing, scans, count: 0 }
    }

    /// The blocks from one point to the next. The first block needs none.
    pub fn spacing(&self) -> usize {
        self.spacing
    }

    /// Room for the points of the next AC scan.
    pub fn next_scan(
        &mut self,
        blocks: usize,
        scratch: &'a Scratch,
    ) -> Result<&mut [Point], OutOfMemory> {
        self.count += 1;
        let Some(points) = self.scans.get_mut(self.count - 1) else { return Ok(&mut []) };
        *points = scratch.zeroed((blocks - 1) / self.spacing)?;
        Ok(points)
    }

    /// Packs as many of the points as fit the size limit.
    pub fn pack(&self, scratch: &'a Scratch) -> Result<&'a [u8], OutOfMemory> {
        let room = 8 * (self.file_len / FILE_SIZE_DIVISOR - HEADER_LEN);
        let points: usize = self.scans.iter().map(|points| points.len()).sum();
        // A point seldom takes under a byte.
        let mut step = if self.count > MAX_SCANS { NO_POINTS } else { (8 * points / room).max(1) };
        let bits = loop {
            let mut bits = 0;
            self.for_each_field(step, |_, width| bits += width as usize);
            if bits <= room {
                break bits;
            }
            step = (step * bits / room).max(step + 1);
        };

        let len = HEADER_LEN + bits.div_ceil(8);
        let bytes = scratch.zeroed::<u8>(len + size_of::<u128>())?;
        let numbers = [self.file_len, len, NO_POINTS.min(step * self.spacing)];
        bytes[0] = VERSION;
        bytes[1..HEADER_LEN]
            .copy_from_slice(numbers.map(|n| (n as u32).to_le_bytes()).as_flattened());
        let mut bit = 8 * HEADER_LEN;
        self.for_each_field(step, |value, width| {
            let to = &mut bytes[bit / 8..][..size_of::<u128>()];
            let field = u128::from(value) << (128 - width as usize - bit % 8);
            to.copy_from_slice(&(field | u128::from(to[0]) << 120).to_be_bytes());
            bit += width as usize;
        });
        Ok(&bytes[..len])
    }

    /// Calls `visit` with each value and its width in bits, for one point out of each `step`.
    fn for_each_field(&self, step: usize, mut visit: impl FnMut(u64, u32)) {
        for points in self.scans.iter().filter(|points| points.len() >= step) {
            let count = points.len() / step;
            let order = (points[count * step - 1].bit as usize / count).max(1).ilog2();
            visit(order.into(), ORDER_BITS);
            let mut exp_golomb = |value: u32, order: u32| {
                let value = u64::from(value) + (1 << order);
                visit(value, 2 * value.ilog2() + 1 - order);
            };
            let mut last = 0;
            for point in points[step - 1..].iter().step_by(step) {
                exp_golomb(point.bit - last, order);
                exp_golomb(point.eob_run, 0);
                last = point.bit;
            }
        }
    }
}

/// Reads packed points, in the order of the file.
pub struct Unpacker<'c> {
    bytes: &'c [u8],
    bit: usize,
    spacing: usize,
}

impl<'c> Unpacker<'c> {
    /// `None` if `bytes` are plainly not what [`Recorder::pack`] made for this file.
    pub fn open(bytes: &'c [u8], header: &Header<'_>) -> Option<Self> {
        let numbers = bytes.strip_prefix(&[VERSION])?.as_chunks().0.first_chunk()?;
        let [file_len, len, spacing] = numbers.map(|number| u32::from_le_bytes(number) as usize);
        let fits = file_len == header.file_len && len == bytes.len() && spacing >= MIN_SPACING;
        fits.then_some(Self { bytes, bit: 8 * HEADER_LEN, spacing })
    }

    /// The points of the next AC scan.
    pub fn next_scan(&mut self, blocks: usize) -> ScanPoints<'_, 'c> {
        let last_block = (blocks - 1) / self.spacing * self.spacing;
        let order = if last_block > 0 { self.take(ORDER_BITS) as u32 } else { 0 };
        ScanPoints { from: self, order, last_block, block: 0, point: Point::zeroed() }
    }

    /// The next 57 bits or more, with zeros after the end.
    fn word(&self) -> u64 {
        let rest = self.bytes.get(self.bit / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) << (self.bit % 8)
    }

    fn take(&mut self, width: u32) -> u64 {
        let value = top_bits(self.word(), width);
        self.bit += width as usize;
        value
    }

    fn exp_golomb(&mut self, order: u32) -> u32 {
        let zeros = self.word().leading_zeros().min(32 - order);
        self.bit += zeros as usize;
        self.take(zeros + order + 1).saturating_sub(1 << order) as u32
    }
}

/// One scan's points. It must be [finished](Self::finish) before those of the next are read.
pub struct ScanPoints<'u, 'c> {
    from: &'u mut Unpacker<'c>,
    order: u32,
    /// The last block that has a point.
    last_block: usize,
    block: usize,
    point: Point,
}

impl ScanPoints<'_, '_> {
    /// The last point at or before `block`, and its block. Calls must not go backwards.
    pub fn last_up_to(&mut self, block: usize) -> (usize, Point) {
        while self.block + self.from.spacing <= block.min(self.last_block) {
            self.block += self.from.spacing;
            self.point.bit = self.point.bit.wrapping_add(self.from.exp_golomb(self.order));
            self.point.eob_run = self.from.exp_golomb(0);
        }
        (self.block, self.point)
    }

    pub fn finish(mut self) {
        self.last_up_to(self.last_block);
    }
}
