//! The count of bytes that a loader has claimed, against its limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A claim that would pass the memory limit, or that the system refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} more bytes of memory are not to be had")]
pub struct OutOfMemory {
    pub(crate) wanted: u64,
}

/// A memory limit, shared by everything that allocates for one loader.
#[derive(Debug)]
pub struct Budget {
    limit: u64,
    used: AtomicU64,
    parent: Option<Arc<Budget>>,
}

impl Budget {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), parent: None })
    }

    /// A budget that keeps its own count, but shares this one's limit with its siblings.
    pub fn child(self: &Arc<Self>) -> Arc<Self> {
        let parent = Some(Arc::clone(self));
        Arc::new(Self { limit: self.limit, used: AtomicU64::new(0), parent })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// What could still be claimed.
    pub(crate) fn room(&self) -> u64 {
        self.limit.saturating_sub(self.parent.as_deref().unwrap_or(self).used())
    }

    fn claim(&self, wanted: u64) -> Result<(), OutOfMemory> {
        if let Some(parent) = &self.parent {
            parent.claim(wanted)?;
            self.used.fetch_add(wanted, Relaxed);
            return Ok(());
        }
        let within = |now: u64| now.checked_add(wanted).filter(|&sum| sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, within).map(drop).or(Err(OutOfMemory { wanted }))
    }

    fn refund(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
        if let Some(parent) = &self.parent {
            parent.refund(bytes);
        }
    }
}

/// Bytes of a [`Budget`], claimed before the memory is allocated and given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Reservation {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: Arc::clone(budget), bytes: 0 }
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// Changes its size to `bytes`. Shrinking always succeeds.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let bytes = bytes as u64;
        match bytes.checked_sub(self.bytes) {
            Some(wanted) => self.budget.claim(wanted)?,
            None => self.budget.refund(self.bytes - bytes),
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.refund(self.bytes);
    }
}
