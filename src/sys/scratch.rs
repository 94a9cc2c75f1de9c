//! Bump space that is counted against a memory limit.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use bumpalo::Bump;

use super::kept::{Keeper, Kept};
use super::mapped_bump::MappedBump;
use super::memo::Memo;
use super::{Budget, HeapReservation, OutOfMemory, Reservation};

/// Buffers from this size up come from mappings, and not from the bump.
const LARGE: usize = 32 << 10;
/// Below this size, clearing a buffer costs next to nothing.
const MIN_UNCLEARED: usize = 8 << 10;
/// The least size of a chunk.
const MIN_CHUNK: usize = 64 << 10;
/// What bumpalo may add to a chunk when it rounds the size.
const ROUNDING: usize = 8 << 10;
/// Space up to this size is kept however little of it is used.
const ALWAYS_KEPT: usize = 8 << 20;
/// Larger space is given back after this many resets in a row that used under a quarter of it.
const RESETS_BEFORE_SHRINKING: u32 = 64;

/// Working space for one sample. Whatever is put in it lives until the sample has been stored.
///
/// Once warm it never touches the heap, and it counts against the loader's `memory_limit`.
#[derive(Debug)]
pub struct Scratch {
    bump: Bump,
    /// What the bump holds.
    reservation: RefCell<Reservation>,
    large: RefCell<MappedBump>,
    /// Only ever holds plain bytes, so it can be handed out again without being cleared.
    uncleared: RefCell<MappedBump>,
    keeper: Keeper,
    /// AddressSanitizer sees an overrun only where each buffer is an allocation of its own.
    #[cfg(fuzzing)]
    separate: RefCell<Vec<SeparateAllocation>>,
    used: Cell<usize>,
    underused_resets: u32,
    /// What [`keep_ready`](Self::keep_ready) last asked for.
    ready: usize,
    pub(super) memo: RefCell<Memo>,
    /// The RNG key and the index of the sample that it holds, for a source that draws.
    pub(crate) sample_key: Cell<[u64; 2]>,
}

impl Default for Scratch {
    /// Space without a limit.
    fn default() -> Self {
        Self::within(&Budget::new(u64::MAX))
    }
}

// Each call hands out bytes that no other call has, which is what `mut_from_ref` cannot see.
#[allow(clippy::mut_from_ref)]
impl Scratch {
    pub(crate) fn within(budget: &Arc<Budget>) -> Self {
        let bump = Bump::new();
        bump.set_allocation_limit(Some(0));
        let reservation = RefCell::new(Reservation::new(budget));
        Self {
            bump,
            reservation,
            large: RefCell::default(),
            uncleared: RefCell::default(),
            keeper: Keeper::default(),
            #[cfg(fuzzing)]
            separate: RefCell::default(),
            used: Cell::new(0),
            underused_resets: 0,
            ready: 0,
            memo: RefCell::default(),
            sample_key: Cell::default(),
        }
    }

    /// `len` zeros. Buffers of 256 bytes or more begin on a cache line.
    pub fn zeroed<T: bytemuck::Zeroable + Copy>(
        &self,
        len: usize,
    ) -> Result<&mut [T], OutOfMemory> {
        let start = self.array::<T>(len)?;
        // SAFETY: `array` gave fresh, aligned room for `len` values, and all zeros is a `T`.
        unsafe {
            start.write_bytes(0, len);
            Ok(std::slice::from_raw_parts_mut(start.as_ptr(), len))
        }
    }

    /// `len` bytes of any value, for pixels that are all about to be written. They are aligned as
    /// those of [`zeroed`](Self::zeroed) are.
    pub(crate) fn uncleared(&self, len: usize) -> Result<&mut [u8], OutOfMemory> {
        let bytes = if !(MIN_UNCLEARED..=isize::MAX as usize).contains(&len) || cfg!(fuzzing) {
            self.zeroed(len)?
        } else {
            let start =
                self.uncleared.borrow_mut().take(len, self.reservation.borrow().budget())?;
            self.used.set(self.used.get() + len);
            // SAFETY: nobody else has these bytes. They were mapped as zeros, and have only been
            // written through slices of bytes since.
            unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), len) }
        };
        if cfg!(debug_assertions) {
            // So that tests catch code that relies on zeros.
            bytes.fill(0xa5);
        }
        Ok(bytes)
    }

    /// The same for `len` values that are aligned to a cache line or less.
    pub(crate) fn uncleared_of<T: bytemuck::Pod>(
        &self,
        len: usize,
    ) -> Result<&mut [T], OutOfMemory> {
        match len.checked_mul(size_of::<T>()) {
            Some(bytes @ MIN_UNCLEARED..) if !cfg!(fuzzing) => {
                self.uncleared(bytes).map(bytemuck::cast_slice_mut)
            }
            _ => self.zeroed(len),
        }
    }

    /// A value that outlives resets: as its last user left it, or else all zeros.
    pub(crate) fn kept<T: bytemuck::Zeroable + 'static>(&self) -> Result<Kept<'_, T>, OutOfMemory> {
        self.keeper.take(self.reservation.borrow().budget())
    }

    /// As [`uncleared`](Self::uncleared), but given back on drop, so that the next buffer can reuse
    /// them while they are in cache.
    pub(crate) fn lend(&self, len: usize) -> Result<Loan<'_>, OutOfMemory> {
        let bytes = NonNull::from(self.uncleared(len)?);
        Ok(Loan { bytes, from: &self.uncleared })
    }

    /// `len` words of any value. Clearing a large buffer would cost as much as filling it.
    pub(crate) fn words(&self, len: usize) -> Result<&mut [u64], OutOfMemory> {
        match len.checked_mul(8) {
            Some(bytes @ LARGE..) => self.uncleared(bytes).map(bytemuck::cast_slice_mut),
            _ => self.zeroed(len),
        }
    }

    /// A copy of `values`.
    pub fn copy<T: Copy>(&self, values: &[T]) -> Result<&mut [T], OutOfMemory> {
        let start = self.array::<T>(values.len())?;
        // SAFETY: `array` gave fresh, aligned room for that many values, and the copy fills it.
        unsafe {
            start.as_ptr().copy_from_nonoverlapping(values.as_ptr(), values.len());
            Ok(std::slice::from_raw_parts_mut(start.as_ptr(), values.len()))
        }
    }

    /// `len` copies of `value`.
    pub fn filled<T: Copy>(&self, len: usize, value: T) -> Result<&mut [T], OutOfMemory> {
        let start = self.array::<T>(len)?;
        // SAFETY: `array` gave fresh, aligned room for `len` values, and the loop writes each.
        unsafe {
            (0..len).for_each(|i| start.add(i).write(value));
            Ok(std::slice::from_raw_parts_mut(start.as_ptr(), len))
        }
    }

    /// What `make` gives for each number below `len`. The values are never dropped.
    pub(crate) fn try_fill<T, E: From<OutOfMemory>>(
        &self,
        len: usize,
        mut make: impl FnMut(usize) -> Result<T, E>,
    ) -> Result<&mut [T], E> {
        let start = self.array::<T>(len)?;
        for at in 0..len {
            let value = make(at)?;
            // SAFETY: `array` gave fresh, aligned room for `len` values.
            unsafe { start.add(at).write(value) };
        }
        // SAFETY: the loop has written each of them.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), len) })
    }

    /// A copy of `text`.
    pub fn text(&self, text: &str) -> Result<&str, OutOfMemory> {
        let bytes = self.copy(text.as_bytes())?;
        // SAFETY: the bytes are those of a `str`.
        Ok(unsafe { std::str::from_utf8_unchecked(bytes) })
    }

    /// A copy of `bytes` that is aligned for any element.
    pub(crate) fn aligned(&self, bytes: &[u8]) -> Result<&[u8], OutOfMemory> {
        let start = self.array::<u64>(bytes.len().div_ceil(8))?.as_ptr().cast::<u8>();
        // SAFETY: `array` gave fresh room for at least that many bytes, and the copy fills them.
        unsafe {
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(std::slice::from_raw_parts(start, bytes.len()))
        }
    }

    /// Room for `len` bytes that are about to be written.
    pub(super) fn unwritten(&self, len: usize) -> Result<&mut [MaybeUninit<u8>], OutOfMemory> {
        let start = self.array(len)?;
        // SAFETY: `array` gave fresh room for `len` bytes, which need no value yet.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), len) })
    }

    /// Moves `value` in. It is never dropped.
    pub(crate) fn put<T>(&self, value: T) -> Result<&mut T, OutOfMemory> {
        let mut place = self.array::<T>(1)?;
        // SAFETY: `array` gave fresh, aligned room for one value, which is written first.
        unsafe {
            place.write(value);
            Ok(place.as_mut())
        }
    }

    /// Claims `bytes` of the limit for memory that a library allocates by itself.
    pub(crate) fn reserve(&self, bytes: usize) -> Result<HeapReservation, OutOfMemory> {
        HeapReservation::within(self.reservation.borrow().budget(), bytes)
    }

    /// The bytes that have been put in since the last reset.
    pub(crate) fn used(&self) -> usize {
        self.used.get()
    }

    /// Whether it holds more than is worth keeping while there is no work.
    pub(crate) fn is_outsized(&self) -> bool {
        let mapped = self.large.borrow().size() + self.uncleared.borrow().size();
        self.bump.allocated_bytes() + mapped > ALWAYS_KEPT
    }

    /// The bytes of the large buffers that [`words`](Self::words) has given since the last reset.
    pub(crate) fn mapped_in_use(&mut self) -> usize {
        self.uncleared.get_mut().peak()
    }

    /// Makes `bytes` ready for such buffers, if the limit allows.
    pub(crate) fn keep_ready(&mut self, bytes: usize) {
        self.ready = bytes;
        self.uncleared.get_mut().keep_ready(bytes, self.reservation.get_mut().budget());
    }

    /// As [`reset`](Self::reset), but it then has room for a file of the `usual` size and no more.
    /// It is for when there are many, which must not each grow to the largest record.
    pub(crate) fn reset_to(&mut self, usual: usize) {
        let (budget, large) =
            (self.reservation.get_mut().budget(), if usual > LARGE { usual } else { 0 });
        self.large.get_mut().reset_to(large, budget);
        if self.uncleared.get_mut().size() > usual {
            self.uncleared.get_mut().reset_to(0, budget);
        }
        self.reset();
    }

    /// Forgets all that was put in. Space that an outsized sample needed is given back in time.
    #[inline]
    pub fn reset(&mut self) {
        self.memo.get_mut().clear();
        let (used, bumped) = (self.used.take(), self.bump.allocated_bytes());
        let capacity = bumped + self.large.get_mut().size() + self.uncleared.get_mut().size();
        if used == 0 && capacity <= ALWAYS_KEPT {
            return;
        }
        let is_underused = capacity > ALWAYS_KEPT && used < capacity / 4;
        self.underused_resets =
            if is_underused { self.underused_resets.saturating_add(1) } else { 0 };
        if self.underused_resets > RESETS_BEFORE_SHRINKING && capacity / 2 > self.ready {
            let budget = Arc::clone(self.reservation.get_mut().budget());
            *self = Self::within(&budget);
            return;
        }
        self.large.get_mut().reset();
        self.uncleared.get_mut().reset();
        self.bump.reset();
        if self.bump.allocated_bytes() != bumped {
            self.shrink_reservation();
        }
    }

    #[inline]
    fn array<T>(&self, len: usize) -> Result<NonNull<T>, OutOfMemory> {
        let layout = Layout::array::<T>(len)
            .and_then(|layout| layout.align_to(if layout.size() >= 256 { 64 } else { 1 }))
            .map_err(|_| OutOfMemory { wanted: u64::MAX })?;
        #[cfg(fuzzing)]
        if layout.size() > 0 {
            let allocation = SeparateAllocation::new(layout);
            return Ok(self.separate.borrow_mut().push_mut(allocation).0.cast());
        }
        let start = if layout.size() >= LARGE && layout.align() == 64 {
            self.large.borrow_mut().take(layout.size(), self.reservation.borrow().budget())?
        } else {
            self.bump.try_alloc_layout(layout).or_else(|_| self.grow(layout))?
        };
        self.used.set(self.used.get() + layout.size());
        Ok(start.cast())
    }

    /// Lets the bump take one more chunk: twice all that it has, or else just enough.
    #[cold]
    fn grow(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
        let held = self.bump.allocated_bytes();
        let least = layout.size().max(MIN_CHUNK);
        let mut refusal = OutOfMemory { wanted: least as u64 };
        for chunk in [least.max(2 * held), least.saturating_mul(2), least] {
            let limit = held.saturating_add(chunk).saturating_add(ROUNDING);
            if let Err(error) = self.reservation.borrow_mut().resize(limit) {
                refusal = error;
                continue;
            }
            self.bump.set_allocation_limit(Some(limit));
            let start = self.bump.try_alloc_layout(layout);
            self.shrink_reservation();
            if let Ok(start) = start {
                return Ok(start);
            }
        }
        Err(refusal)
    }

    /// Brings the reservation and the bump's own limit down to what the bump holds.
    fn shrink_reservation(&self) {
        let held = self.bump.allocated_bytes();
        self.bump.set_allocation_limit(Some(held));
        self.reservation.borrow_mut().resize(held).ok();
    }
}

/// Bytes that go back to their scratch space when this is dropped.
pub(crate) struct Loan<'a> {
    bytes: NonNull<[u8]>,
    from: &'a RefCell<MappedBump>,
}

impl Loan<'_> {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: they are this loan's alone until it is dropped, and it is borrowed meanwhile.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.from.borrow_mut().give_back(self.bytes.as_ptr().cast(), self.bytes.len());
    }
}

#[cfg(fuzzing)]
#[derive(Debug)]
struct SeparateAllocation(NonNull<u8>, Layout);

// SAFETY: it owns its allocation.
#[cfg(fuzzing)]
unsafe impl Send for SeparateAllocation {}

#[cfg(fuzzing)]
impl SeparateAllocation {
    fn new(layout: Layout) -> Self {
        // SAFETY: the layout is not empty.
        Self(NonNull::new(unsafe { std::alloc::alloc(layout) }).expect("out of memory"), layout)
    }
}

#[cfg(fuzzing)]
impl Drop for SeparateAllocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { std::alloc::dealloc(self.0.as_ptr(), self.1) }
    }
}
