//! Anonymous mappings, which go back to the system the moment that they are dropped.

use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use super::machine::page_size;
use super::{Budget, OutOfMemory, Reservation};

/// Mappings from this size up ask for huge pages.
#[cfg(target_os = "linux")]
const HUGE_PAGE_THRESHOLD: usize = 4 << 20;

/// Page-aligned, zero-initialised memory that counts against a [`Budget`].
#[derive(Debug)]
pub struct Pages {
    map: MmapRaw,
    _reservation: Reservation,
}

impl Pages {
    /// Maps at least `len` bytes.
    pub fn new(len: usize, budget: &Arc<Budget>) -> Result<Self, OutOfMemory> {
        let refusal = OutOfMemory { wanted: len as u64 };
        let len = Self::size_for(len).ok_or(refusal)?;
        let mut reservation = Reservation::new(budget);
        reservation.resize(len)?;
        let map = MmapOptions::new().len(len).map_anon().or(Err(refusal))?;
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE_THRESHOLD {
            map.advise(memmap2::Advice::HugePage).ok();
        }
        Ok(Self { map: map.into(), _reservation: reservation })
    }

    /// The same, with every page resident from the start.
    pub fn touched(len: usize, budget: &Arc<Budget>) -> Result<Self, OutOfMemory> {
        let pages = Self::new(len, budget)?;
        for at in (0..pages.size()).step_by(page_size()) {
            // SAFETY: `at` lies in the mapping, which is new and all zeros.
            unsafe { pages.start().add(at).write_volatile(0) };
        }
        Ok(pages)
    }

    /// What a mapping of `len` bytes really takes.
    pub fn size_for(len: usize) -> Option<usize> {
        len.max(1).checked_next_multiple_of(page_size())
    }

    pub fn size(&self) -> usize {
        self.map.len()
    }

    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }
}
