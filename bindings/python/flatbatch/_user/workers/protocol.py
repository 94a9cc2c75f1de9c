"""What a loader and its workers say to each other. ``src/ffi/python/workers.rs`` speaks it too.

All workers take requests from one socket. Each request brings a buffer, a memfd that holds its
input and then its answer. The reply goes to the socket, or channel, that the request names.
"""

import ctypes
import mmap
import os
import struct
from ctypes import c_int64, c_uint64
from typing import NamedTuple


class Request(ctypes.Structure):
    _fields_ = (
        # From 1 up. The reply repeats it.
        ("serial", c_uint64),
        ("channel", c_uint64),
        # What to call, with which number, and the seed of the global generators.
        ("key", c_uint64),
        ("number", c_uint64),
        ("seed", c_uint64),
        # The bytes of input, and the most bytes that the buffer may grow to.
        ("size", c_uint64),
        ("room", c_uint64),
    )


class Reply(NamedTuple):
    """After ``DIED`` or ``TIMED_OUT``, the rest of the message says what happened."""

    serial: int
    status: int
    # Where the answer or the exception lies in the buffer. For ``NO_ROOM``, the bytes wanted.
    offset: int = 0
    size: int = 0
    nanoseconds: int = 0


REPLY = struct.Struct("5Q")
MAX_REPLY = 8192
# ``KEPT`` is an answer whose buffer the worker's code still refers to, so it cannot be used again.
ANSWERED, KEPT, RAISED, NO_ROOM, CANCELLED, DIED, TIMED_OUT = range(7)
NO_RECORD = -1
MFD_CLOEXEC = 1
_libc = ctypes.PyDLL(None, use_errno=True)


class WorkerState(ctypes.Structure):
    """What a worker is doing, where the template can still read it after the worker's death."""

    _fields_ = (
        # Its serial is 0 between calls.
        ("request", Request),
        ("record", c_int64),
        ("is_starting", c_int64),
        ("has_outgrown", c_int64),
        # Whether it, or one that it replaces, has taken a request.
        ("has_begun", c_int64),
        # How many of those that replace it need not measure their memory exactly.
        ("walks_to_skip", c_int64),
    )


class PoolState(ctypes.Structure):
    _fields_ = (
        ("is_stopping", c_int64),
        # Requests with a serial below this are no longer wanted.
        ("first_wanted", c_uint64),
        ("replaced", c_int64),
        ("died", c_int64),
        # The name of a generator of the user's own, if a worker has seen it being drawn from.
        ("own_generator", ctypes.c_char * 128),
    )


def shared_page(size: int) -> mmap.mmap:
    """Zeros that this process shares with those that it forks."""
    return mmap.mmap(-1, size, mmap.MAP_SHARED)


def new_memfd(name: bytes) -> int:
    """As ``os.memfd_create``, which Python lacks if it was built for old systems."""
    descriptor: int = _libc.memfd_create(name, MFD_CLOEXEC)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot make shared memory: {os.strerror(code)}")
    return descriptor
