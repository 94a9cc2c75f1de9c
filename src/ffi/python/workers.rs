//! Calls into worker processes, which need nothing of this process's Python.
//!
//! `_user/workers/protocol.py` describes the messages, and Python starts and ends the processes.

use std::fs::File;
use std::io::{self, ErrorKind::Interrupted, ErrorKind::WouldBlock};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use crate::sys::{Budget, OutOfMemory, Reservation, Scratch, memory_file};
use crate::types::{Error, ErrorKind, Interrupt, Result, lock};

const ANSWERED: u64 = 0;
const RAISED: u64 = 2;
const NO_ROOM: u64 = 3;
const DIED: u64 = 5;
const TIMED_OUT: u64 = 6;
const MAX_REPLY: usize = 8192;
/// A buffer is emptied once this many calls in a row have used under a quarter of it.
const MAX_UNDERUSED: u32 = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    serial: u64,
    channel: u64,
    call: Call,
    size: u64,
    room: u64,
}

/// Which object to call, with which number, and the seed of Python's global generators.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Call {
    pub key: u64,
    pub number: u64,
    pub seed: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reply {
    serial: u64,
    status: u64,
    offset: u64,
    size: u64,
    nanoseconds: u64,
}

/// Carried by an error that Python raises as `WorkerError`.
pub(super) struct WorkerFailure;

/// What a worker has sent back, aligned for any element, and how long that took it.
pub(super) struct Answer<'a> {
    pub bytes: &'a [u8],
    pub is_exception: bool,
    pub time: Duration,
}

/// The sockets to one template's workers.
#[derive(Debug)]
pub(super) struct Workers {
    requests: UnixDatagram,
    free: Mutex<Vec<Channel>>,
    freed: Condvar,
}

/// What one call has to itself: a socket for the reply, and shared memory for the values.
#[derive(Debug)]
struct Channel {
    number: u64,
    replies: UnixDatagram,
    serial: u64,
    buffer: Option<Buffer>,
}

#[derive(Debug)]
struct Buffer {
    file: File,
    reservation: Reservation,
    size: u64,
    underused: u32,
    /// The process that made it.
    owner: u32,
}

impl Workers {
    pub fn new(requests: UnixDatagram, replies: Vec<UnixDatagram>) -> io::Result<Self> {
        requests.set_write_timeout(Some(Interrupt::TICK))?;
        let channels = replies.into_iter().zip(0..).map(|(replies, number)| {
            replies.set_read_timeout(Some(Interrupt::TICK))?;
            Ok(Channel { number, replies, serial: 0, buffer: None })
        });
        let free = Mutex::new(channels.collect::<io::Result<_>>()?);
        Ok(Self { requests, free, freed: Condvar::new() })
    }

    /// Has a worker make `call`. If that worker dies, another tries once more.
    pub fn call<'a>(
        &self,
        call: Call,
        input: &[u8],
        (scratch, budget): (&'a Scratch, &Arc<Budget>),
    ) -> Result<Answer<'a>> {
        let mut channel = self.take_channel()?;
        let answer = channel.call(&self.requests, call, input, (scratch, budget));
        let mut free = lock(&self.free);
        free.push(channel);
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::MemoryLimit) {
            free.iter_mut().for_each(|channel| channel.buffer = None);
        }
        self.freed.notify_one();
        answer
    }

    fn take_channel(&self) -> Result<Channel> {
        let mut free = lock(&self.free);
        loop {
            if let Some(channel) = free.pop() {
                return Ok(channel);
            }
            Interrupt::check()?;
            let waited = self.freed.wait_timeout(free, Interrupt::TICK);
            free = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Channel {
    fn call<'a>(
        &mut self,
        requests: &UnixDatagram,
        call: Call,
        input: &[u8],
        (scratch, budget): (&'a Scratch, &Arc<Budget>),
    ) -> Result<Answer<'a>> {
        let (mut message, mut has_died) = ([0; MAX_REPLY], false);
        loop {
            // It is put back only after an answer, since until then a worker may write to it.
            let mut buffer = self.buffer.take().map_or_else(|| Buffer::new(budget), Ok)?;
            buffer.reserve(input.len() as u64)?;
            buffer.file.write_all_at(input, 0).map_err(memory_error)?;
            self.serial += 1;
            let (size, room) = (input.len() as u64, buffer.size.saturating_add(budget.room()));
            let request = Request { serial: self.serial, channel: self.number, call, size, room };
            patiently(|| send(requests, bytemuck::bytes_of(&request), &buffer.file))?;
            let (reply, text) = self.receive(&mut message)?;
            match reply.status {
                ANSWERED | RAISED => {
                    buffer.reserve(reply.offset + reply.size)?;
                    let bytes = buffer.read(reply.offset, reply.size as usize, scratch)?;
                    let is_underused = reply.size.max(size) < buffer.size / 4;
                    buffer.underused = if is_underused { buffer.underused + 1 } else { 0 };
                    let is_exception = reply.status == RAISED;
                    self.buffer = Some(buffer)
                        .filter(|buffer| !is_exception && buffer.underused < MAX_UNDERUSED);
                    let time = Duration::from_nanos(reply.nanoseconds);
                    return Ok(Answer { bytes, is_exception, time });
                }
                NO_ROOM => return Err(OutOfMemory { wanted: reply.size }.into()),
                DIED if !has_died => has_died = true,
                DIED | TIMED_OUT => {
                    let (cause, remedy) = text.split_once(".\n").unwrap_or((&text, ""));
                    return Err(failure(cause).remedy(remedy));
                }
                _ => return Err(workers_gone()),
            }
        }
    }

    /// The reply to the latest request, and the text after it.
    fn receive(&self, message: &mut [u8]) -> Result<(Reply, String)> {
        loop {
            let len = patiently(|| self.replies.recv(message))?;
            let parts = message[..len].split_at_checked(size_of::<Reply>());
            let (reply, text) = parts.ok_or_else(workers_gone)?;
            let reply: Reply = bytemuck::pod_read_unaligned(reply);
            // A worker that dies just after replying is replied for a second time.
            if reply.serial == self.serial {
                return Ok((reply, String::from_utf8_lossy(text).into_owned()));
            }
        }
    }
}

impl Buffer {
    fn new(budget: &Arc<Budget>) -> Result<Self> {
        let file = memory_file().map_err(memory_error)?;
        let (reservation, owner) = (Reservation::new(budget), std::process::id());
        Ok(Self { file, reservation, size: 0, underused: 0, owner })
    }

    fn reserve(&mut self, size: u64) -> Result<(), OutOfMemory> {
        if size > self.size {
            self.reservation.resize(size as usize)?;
            self.size = size;
        }
        Ok(())
    }

    fn read<'a>(&self, offset: u64, size: usize, scratch: &'a Scratch) -> Result<&'a [u8]> {
        let bytes = &mut bytemuck::cast_slice_mut(scratch.words(size.div_ceil(8))?)[..size];
        self.file.read_exact_at(bytes, offset).map_err(memory_error)?;
        Ok(bytes)
    }
}

impl Drop for Buffer {
    /// Frees the memory even though processes that were forked meanwhile have the file open.
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            self.file.set_len(0).ok();
        }
    }
}

/// Sends `message`, and with it a descriptor of `file`.
fn send(socket: &UnixDatagram, message: &[u8], file: &File) -> io::Result<usize> {
    let mut piece =
        libc::iovec { iov_base: message.as_ptr().cast_mut().cast(), iov_len: message.len() };
    let (mut control, descriptor_size) = ([0u64; 4], size_of::<RawFd>() as u32);
    // SAFETY: all zeros is an empty header. `control` is aligned for a control message, and has
    // room for one with a descriptor. All that the header points to outlives the call.
    let sent = unsafe {
        let mut header: libc::msghdr = std::mem::zeroed();
        (header.msg_iov, header.msg_iovlen) = (&raw mut piece, 1);
        header.msg_control = control.as_mut_ptr().cast();
        header.msg_controllen = libc::CMSG_SPACE(descriptor_size) as _;
        let rights = libc::CMSG_FIRSTHDR(&header);
        ((*rights).cmsg_level, (*rights).cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        (*rights).cmsg_len = libc::CMSG_LEN(descriptor_size) as _;
        libc::CMSG_DATA(rights).cast::<RawFd>().write_unaligned(file.as_raw_fd());
        libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL)
    };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// Repeats a call on a socket that has timed out, until the loader is closed.
fn patiently(mut attempt: impl FnMut() -> io::Result<usize>) -> Result<usize> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    loop {
        match attempt() {
            Ok(len) => return Ok(len),
            Err(why) if matches!(why.kind(), WouldBlock | Interrupted) => Interrupt::check()?,
            Err(why) if matches!(why.kind(), BrokenPipe | ConnectionReset) => {
                return Err(workers_gone());
            }
            Err(why) => return Err(Error::io("cannot reach the workers", &why)),
        }
    }
}

pub(super) fn workers_gone() -> Error {
    failure("the process that starts the workers has ended")
        .remedy("The system may be out of memory. The next pass starts another.")
}

fn failure(cause: &str) -> Error {
    Error::new(ErrorKind::Bug, cause).carrying(Arc::new(WorkerFailure))
}

fn memory_error(why: io::Error) -> Error {
    Error::io("cannot use the workers' shared memory", &why)
}
