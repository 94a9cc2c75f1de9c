//! The scans of a progressive file (T.81, annex G).
//!
//! The first decode reads every scan to its end, and notes `checkpoints` within those of AC
//! coefficients. Later ones jump to the checkpoint before each row of the window. A block can be
//! refined only by one who knows which of its coefficients are set, so all scans of a component
//! have their checkpoints at the same blocks, and all read the same ones.
//!
//! `walk` takes a `pass` through a scan's data, and the pass reads its `symbols`.

mod checkpoints;
mod pass;
mod symbols;
mod walk;

use super::header::{Frame, Header, Scan, Tables};
use super::strips::Window;
use super::{Block, Error, MAX_SCAN_BYTES, MIN_SCAN_BYTES};
use crate::sys::{OutOfMemory, Scratch, Simd};
use checkpoints::{Recorder, Unpacker};
use pass::{FirstAc, FirstDc, RefineAc, RefineDc};
use symbols::SymbolTable;
use walk::{Grid, Shortcuts, Walk};

/// Whether the file is a progressive one that is large enough to gain from checkpoints.
pub fn takes_checkpoints(header: &Header<'_>) -> bool {
    header.frame.progressive && (MIN_SCAN_BYTES..MAX_SCAN_BYTES).contains(&header.data.len())
}

/// What lasts from one scan of a file to the next.
pub struct Progression<'i, 'a> {
    frame: &'i Frame,
    window: Window,
    /// For each block of the image, which coefficients are not zero. Components follow each other.
    nonzero: &'a mut [u64],
    /// From an earlier decode, which also shows that the file has no damage.
    known: Option<Unpacker<'i>>,
    found: Option<Recorder<'a>>,
    simd: Simd,
    scratch: &'a Scratch,
}

impl<'i, 'a> Progression<'i, 'a> {
    pub fn new(
        header: &'i Header<'_>,
        window: Window,
        checkpoints: Option<&'i [u8]>,
        simd: Simd,
        scratch: &'a Scratch,
    ) -> Result<Self, OutOfMemory> {
        let (frame, takes) = (&header.frame, takes_checkpoints(header));
        let known = checkpoints.filter(|_| takes).and_then(|bytes| Unpacker::open(bytes, header));
        let found = (takes && known.is_none()).then(|| Recorder::new(header));
        let nonzero = scratch.zeroed(frame.mcus() * frame.blocks)?;
        Ok(Self { frame, window, nonzero, known, found, simd, scratch })
    }

    /// Takes a scan's data off `rest`, and adds it to the `blocks` of the window's MCUs. `buffer`
    /// has room for all of the data and eight bytes. `cut` is the error if the file ends.
    pub fn read_scan(
        &mut self,
        (scan, tables): (&Scan, &Tables<'_>),
        rest: &mut &[u8],
        buffer: &mut [u8],
        blocks: &mut [Block],
        cut: Error,
    ) -> Result<(), Error> {
        let (frame, simd, part) = (self.frame, self.simd, &scan.parts()[0]);
        let grid = Grid::new(frame, scan, &self.window);
        let mut walk = Walk::new(rest, buffer, tables.restart_interval, cut, simd);
        // DC coefficients are quick to read, and would take large checkpoints.
        if scan.first == 0 {
            let shortcuts = if self.known.is_some() { Shortcuts::Stop } else { Shortcuts::None };
            return match scan.refines {
                true => walk.run(RefineDc::new(frame, scan), &grid, blocks, shortcuts),
                false => walk.run(FirstDc::new(frame, scan, tables)?, &grid, blocks, shortcuts),
            };
        }

        let table = SymbolTable::new(tables.ac(part)?);
        let first_block = frame.mcus() * frame.components()[part.component].first_block;
        let nonzero = &mut self.nonzero[first_block..];
        let shortcuts = match (&mut self.known, &mut self.found) {
            (Some(known), _) => Shortcuts::Jump(known.next_scan(grid.units())),
            (_, Some(found)) => {
                let spacing = found.spacing();
                Shortcuts::Record(spacing, found.next_scan(grid.units(), self.scratch)?)
            }
            _ => Shortcuts::None,
        };
        match scan.refines {
            true => walk.run(RefineAc::new(scan, &table, nonzero), &grid, blocks, shortcuts),
            false => walk.run(FirstAc::new(scan, &table, nonzero), &grid, blocks, shortcuts),
        }
    }

    /// The new checkpoints, if any were wanted. Every scan must have been read without an error.
    pub fn finish(self) -> Result<Option<&'a [u8]>, OutOfMemory> {
        self.found.map(|found| found.pack(self.scratch)).transpose()
    }
}
