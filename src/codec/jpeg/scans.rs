//! Goes through a file's scans, and keeps the coefficients under the rectangle. Sequential scans are
//! read here, from the top.

use super::blocks::Reader;
use super::header::{Frame, Header, Scan, Tables, div_rem};
use super::huffman::Decoder;
use super::progressive::Progression;
use super::segments::{EOI, SOS, next_marker, next_segment, restart_marker};
use super::strips::{StripBuilder, Window};
use super::unstuff::{ends_properly, unstuff};
use super::{Block, Error};
use crate::sys::{Scratch, Simd};

/// Encoders write about ten. A few bytes of scan can cost a pass over the image, so there is a
/// limit.
const MAX_SCANS: u16 = 500;
/// Marks a coefficient that no scan has coded.
const UNSEEN: u8 = u8::MAX;

/// Why a scan stopped early.
enum Stop {
    /// The file ends, after this many rows of the scan's MCUs.
    CutShort(usize),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct ScanDecoder<'i, 'c> {
    frame: &'i Frame,
    strips: &'i mut StripBuilder<'c>,
    window: Window,
    /// The window's MCUs: one row of them at a time if `is_streaming`, and else all.
    blocks: &'i mut [Block],
    is_streaming: bool,
    simd: Simd,
}

/// Returns new checkpoints if the file is progressive, takes them, and was given no usable ones.
pub fn decode<'a>(
    header: &Header<'_>,
    strips: &mut StripBuilder<'_>,
    checkpoints: Option<&[u8]>,
    simd: Simd,
    scratch: &'a Scratch,
) -> Result<Option<&'a [u8]>, Error> {
    let (frame, window, is_streaming) =
        (&header.frame, strips.window().clone(), header.is_single_scan());
    if !is_streaming && !header.is_long_enough() {
        return Err(Error::ScansMissing { whole: 0 });
    }
    let rows = if is_streaming { 1 } else { window.rows.len() };
    let blocks = scratch.zeroed(rows * window.columns.len() * frame.blocks)?;
    let buffer = scratch.uncleared(header.data.len() + 8)?;
    let mut image = ScanDecoder { frame, strips, window, blocks, is_streaming, simd };
    if frame.progressive {
        let window = image.window.clone();
        let mut progression = Progression::new(header, window, checkpoints, simd, scratch)?;
        image.read_scans(header, Some(&mut progression), buffer)?;
        return Ok(progression.finish()?);
    } else if !is_streaming {
        return image.read_scans(header, None, buffer).map(|()| None);
    }

    for (c, component) in frame.components().iter().enumerate() {
        image.strips.set_quantiser(c, &header.tables.quantiser(component)?);
    }
    let mut rest = header.data;
    match image.read_scan(&header.scan, &header.tables, &mut rest, buffer) {
        Ok(unread) if ends_properly(unread, rest) => Ok(None),
        Ok(_) => Err(Error::EndMissing),
        Err(Stop::CutShort(rows)) => {
            Err(Error::CutShort { percent: (100 * rows / frame.rows) as u8 })
        }
        Err(Stop::Failed(error)) => Err(error),
    }
}

impl ScanDecoder<'_, '_> {
    fn read_scans(
        &mut self,
        header: &Header<'_>,
        mut progression: Option<&mut Progression<'_, '_>>,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        let Header { mut scan, mut tables, data: mut rest, .. } = *header;
        let components = self.frame.components();
        // The lowest bit of each coefficient that has been coded.
        let mut lowest = [[UNSEEN; 64]; 4];
        let mut whole = 0;
        let is_ended = 'scans: loop {
            for c in scan.parts().iter().map(|part| part.component) {
                if lowest[c] == [UNSEEN; 64] {
                    self.strips.set_quantiser(c, &tables.quantiser(&components[c])?);
                }
                lowest[c][scan.first..=scan.last].fill(scan.shift as u8);
            }
            let cut = Error::ScansMissing { whole };
            match &mut progression {
                Some(progression) => {
                    progression.read_scan((&scan, &tables), &mut rest, buffer, self.blocks, cut)?;
                }
                None => match self.read_scan(&scan, &tables, &mut rest, buffer) {
                    Ok(_) => {}
                    Err(Stop::CutShort(_)) => return Err(cut),
                    Err(Stop::Failed(error)) => return Err(error),
                },
            }
            whole += 1;
            scan = loop {
                match next_segment(&mut rest) {
                    None => break 'scans false,
                    Some((EOI, _)) => break 'scans true,
                    Some((SOS, _)) if whole == MAX_SCANS => {
                        return Err(Error::Unsupported("a JPEG of more than 500 scans"));
                    }
                    Some((SOS, body)) => break Scan::parse(body, self.frame)?,
                    Some((marker, body)) => tables.define(marker, body)?,
                }
            };
        };
        // A writer may leave fine detail out. A file that lacks bits of its coarsest AC coefficients
        // cannot be told from one that was cut between scans, and Pillow makes those bits up.
        if lowest[..components.len()].iter().any(|bits| bits[0] == UNSEEN || bits[1..10] != [0; 9])
        {
            return Err(Error::ScansMissing { whole });
        } else if !is_ended {
            return Err(Error::EndMissing);
        }
        let rows = self.blocks.chunks(self.window.columns.len() * self.frame.blocks);
        for (row, blocks) in self.window.rows.clone().zip(rows) {
            self.strips.add_blocks(row, self.window.columns.start, blocks);
            self.strips.finish_row(row);
        }
        Ok(())
    }

    /// Takes a sequential scan's data off `rest`. Returns how many bytes of it were left over.
    fn read_scan(
        &mut self,
        scan: &Scan,
        tables: &Tables<'_>,
        rest: &mut &[u8],
        buffer: &mut [u8],
    ) -> Result<usize, Stop> {
        match self.simd.avx2() {
            // SAFETY: `simd` proves that the processor has these instructions.
            #[cfg(target_arch = "x86_64")]
            true => unsafe { self.read_intervals_avx2(scan, tables, rest, buffer) },
            _ => self.read_intervals(scan, tables, rest, buffer),
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe,popcnt")]
    fn read_intervals_avx2(
        &mut self,
        scan: &Scan,
        tables: &Tables<'_>,
        rest: &mut &[u8],
        buffer: &mut [u8],
    ) -> Result<usize, Stop> {
        self.read_intervals(scan, tables, rest, buffer)
    }

    #[inline(always)]
    fn read_intervals(
        &mut self,
        scan: &Scan,
        tables: &Tables<'_>,
        rest: &mut &[u8],
        buffer: &mut [u8],
    ) -> Result<usize, Stop> {
        let mut states = [const { None }; 4];
        for (state, part) in states.iter_mut().zip(scan.parts()) {
            let (dc, ac) = (Decoder::new(tables.dc(part)?), Decoder::new(tables.ac(part)?));
            *state = Some(ComponentState { dc, ac, last_dc: 0, discard: [0; 64] });
        }
        // The MCU of a scan of one component is a single block.
        let (columns, rows) = match scan.parts() {
            [part] => self.frame.grid(&self.frame.components()[part.component]),
            _ => (self.frame.columns, self.frame.rows),
        };
        let interval =
            if tables.restart_interval == 0 { usize::MAX } else { tables.restart_interval };
        let (mut column, mut row, mut unread) = (0, 0, 0);
        for number in 0..(columns * rows).div_ceil(interval) {
            if number > 0 {
                match next_marker(rest) {
                    None | Some(EOI) => return Err(Stop::CutShort(row)),
                    Some(marker) if marker == restart_marker(number - 1) => {}
                    Some(_) => return Err(Error::Damaged("a restart marker is missing").into()),
                }
            }
            let len = unstuff(rest, buffer, self.simd);
            buffer[len..][..8].fill(0);
            let mut reader = Reader::new(&buffer[..len + 8]);
            states.iter_mut().flatten().for_each(|state| state.last_dc = 0);
            for _ in 0..interval.min(columns * rows - number * interval) {
                let is_valid = self.read_mcu(scan, &mut states, &mut reader, column, row).is_some();
                // What seems an undefined code may be the beginning of a defined one.
                if reader.bit + if is_valid { 0 } else { 16 } > 8 * len {
                    return Err(match next_marker(rest) {
                        None | Some(EOI) => Stop::CutShort(row),
                        Some(_) => Error::Damaged("a marker interrupts its data").into(),
                    });
                } else if !is_valid {
                    return Err(Error::NO_SUCH_CODE.into());
                }
                column += 1;
                if column == columns {
                    self.end_row(row);
                    (column, row) = (0, row + 1);
                }
            }
            unread = len - reader.bit.div_ceil(8);
        }
        Ok(unread)
    }

    fn end_row(&mut self, row: usize) {
        if self.is_streaming && self.window.rows.contains(&row) {
            self.strips.add_blocks(row, self.window.columns.start, self.blocks);
            self.strips.finish_row(row);
            self.blocks.as_flattened_mut().fill(0);
        }
    }

    #[inline(always)]
    fn read_mcu(
        &mut self,
        scan: &Scan,
        states: &mut [Option<ComponentState<'_>>],
        reader: &mut Reader<'_>,
        column: usize,
        row: usize,
    ) -> Option<()> {
        let components = self.frame.components();
        if let [part] = scan.parts() {
            let component = &components[part.component];
            let ((column, x), (row, y)) =
                (div_rem(column, component.across), div_rem(row, component.down));
            let offset = component.first_block + y * component.across + x;
            return self.read_block(states[0].as_mut()?, reader, column, row, offset);
        }
        for (part, state) in scan.parts().iter().zip(states) {
            let component = &components[part.component];
            for i in 0..component.across * component.down {
                self.read_block(state.as_mut()?, reader, column, row, component.first_block + i)?;
            }
        }
        Some(())
    }

    /// Reads block number `offset` of the frame's MCU at `column` and `row`.
    #[inline(always)]
    fn read_block(
        &mut self,
        state: &mut ComponentState<'_>,
        reader: &mut Reader<'_>,
        column: usize,
        row: usize,
        offset: usize,
    ) -> Option<()> {
        let Window { columns, rows } = &self.window;
        let kept = (columns.contains(&column) && rows.contains(&row)).then(|| {
            let above = if self.is_streaming { 0 } else { (row - rows.start) * columns.len() };
            &mut self.blocks[(above + column - columns.start) * self.frame.blocks + offset]
        });
        let block = kept.unwrap_or(&mut state.discard);
        reader.dc(&state.dc, &mut state.last_dc, block)?;
        reader.ac(&state.ac, block)
    }
}

/// What a scan needs for one component.
struct ComponentState<'a> {
    dc: Decoder<'a>,
    ac: Decoder<'a>,
    last_dc: i16,
    /// Takes the coefficients of blocks outside the window.
    discard: Block,
}
