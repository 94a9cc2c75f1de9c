//! The rest of a slow download, fetched as ranges on a thread each and handed over in order.
//!
//! This only saves time. If no part can be had, or one fails, the download goes on by itself.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use memmap2::MmapMut;

use super::IO_THREADS;
use super::call::Call;
use super::download::Download;
use crate::storage::Stat;
use crate::sys::{HeapReservation, PerProcess, open_file_limit};
use crate::types::{Interrupt, Result};

/// The most parts of one download, and of all of a process's.
const WIDTH: usize = 16;
const MOST_PARTS: usize = 32;
const SMALLEST: u64 = 512 << 10;
const LARGEST: u64 = 4 << 20;
/// The memory that a part's connection is allowed.
const BUFFERS: u64 = 512 << 10;
/// All parts together take no more than `memory_limit` divided by this.
const MEMORY_SHARE: u64 = 8;

static HELD: LazyLock<PerProcess<Arc<Held>>> = LazyLock::new(PerProcess::default);

/// What the process's parts take.
#[derive(Default)]
struct Held {
    parts: AtomicUsize,
    bytes: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Parts(Option<Split>);

struct Split {
    stat: Stat,
    size: u64,
    /// What no part has been begun for.
    unasked: Range<u64>,
    coming: VecDeque<Coming>,
    interrupt: Interrupt,
}

struct Coming {
    start: u64,
    result: Receiver<Option<Buffer>>,
    thread: JoinHandle<()>,
}

/// A part's bytes. They are mapped, since the allocator would keep them once they are freed.
struct Buffer {
    bytes: MmapMut,
    _permit: Permit,
    _room: HeapReservation,
}

struct Permit(Arc<Held>, usize);

impl Parts {
    /// Splits what is `left` of a download, less a start that its own request is to bring. There are
    /// no parts if too little is left, or if others have all the connections.
    pub fn begin(call: &Call<'_>, stat: Stat, left: Range<u64>) -> Self {
        let len = left.end - left.start;
        let fitting = (memory() / WIDTH as u64).saturating_sub(BUFFERS);
        let size = (len / WIDTH as u64).min(fitting).clamp(SMALLEST, LARGEST);
        if len < 4 * size || HELD.get().parts.load(Relaxed) + 2 > most_parts() {
            return Self(None);
        }
        let (unasked, coming) = (left.start + size..left.end, VecDeque::new());
        let mut parts =
            Self(Some(Split { stat, size, unasked, coming, interrupt: Interrupt::new() }));
        parts.ask_for_more(call);
        parts
    }

    /// Where the first part that is on its way begins.
    pub fn start(&self) -> Option<u64> {
        Some(self.0.as_ref()?.coming.front()?.start)
    }

    pub fn ask_for_more(&mut self, call: &Call<'_>) {
        let Some(split) = &mut self.0 else { return };
        while split.coming.len() < WIDTH && !split.unasked.is_empty() {
            let Some(part) = split.begin_part(call) else { return };
            split.coming.push_back(part);
        }
    }

    /// Waits for the first part, and gives its start and its bytes, or `None` if it has failed.
    pub fn take(&mut self) -> Result<Option<(u64, Bytes)>> {
        let Some(Split { coming, .. }) = &mut self.0 else { return Ok(None) };
        while let Some(first) = coming.front() {
            Interrupt::check()?;
            match first.result.recv_timeout(Interrupt::TICK) {
                Ok(Some(buffer)) => {
                    let start = coming.pop_front().expect("it is the first").start;
                    return Ok(Some((start, Bytes::from_owner(buffer))));
                }
                Err(RecvTimeoutError::Timeout) => {}
                _ => break,
            }
        }
        Ok(None)
    }
}

impl Split {
    fn begin_part(&mut self, call: &Call<'_>) -> Option<Coming> {
        let (start, stat) = (self.unasked.start, self.stat);
        let len = self.size.min(self.unasked.end - start);
        let mut buffer = Buffer::new(len as usize)?;
        let (file, shortcut) = (call.place.clone(), call.shortcut.clone());
        let ((sender, result), interrupt) = (mpsc::channel(), self.interrupt.clone());
        let fetch = move || {
            interrupt.heed();
            let is_whole = Call::new(file.remotes(), &file).and_then(|mut call| {
                call.shortcut = shortcut;
                Download::part(call, stat, start, &mut buffer.bytes)
            });
            sender.send(is_whole.unwrap_or(false).then_some(buffer)).ok();
        };
        let thread = thread::Builder::new().name("flatbatch-part".into()).spawn(fetch).ok()?;
        self.unasked.start += len;
        Some(Coming { start, result, thread })
    }
}

impl Drop for Split {
    fn drop(&mut self) {
        self.interrupt.raise();
        self.coming.drain(..).for_each(|part| drop(part.thread.join()));
    }
}

/// The bytes that parts may take, by the limit of the loader that this thread works for.
fn memory() -> u64 {
    HeapReservation::limit().unwrap_or(u64::MAX) / MEMORY_SHARE
}

fn most_parts() -> usize {
    IO_THREADS.get().unwrap_or(MOST_PARTS).min(open_file_limit() / 16)
}

impl Buffer {
    fn new(len: usize) -> Option<Self> {
        let (held, claimed) = (Arc::clone(HELD.get()), len + BUFFERS as usize);
        let (parts, bytes) =
            (held.parts.fetch_add(1, Relaxed), held.bytes.fetch_add(claimed, Relaxed));
        let _permit = Permit(held, claimed);
        if parts >= most_parts() || (bytes + claimed) as u64 > memory() {
            return None;
        }
        let _room = HeapReservation::claim(claimed).ok()?;
        Some(Self { bytes: MmapMut::map_anon(len).ok()?, _permit, _room })
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.parts.fetch_sub(1, Relaxed);
        self.0.bytes.fetch_sub(self.1, Relaxed);
    }
}
