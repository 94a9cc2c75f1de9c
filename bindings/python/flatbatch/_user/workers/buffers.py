"""The shared memory that a task's result comes back in.

Each buffer is a memfd. It has no name, takes no room in ``/dev/shm``, and is gone when the last
process that has it ends, however that ends.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import MemoryLimitError
from ..._native import lib
from .protocol import new_memfd

# A buffer is given up once this many results in a row have used under a quarter of it.
MAX_UNDERUSED = 64

# Python's own mappings each keep a file open, and users may hold thousands of batches.
_libc = ctypes.PyDLL(None, use_errno=True)
_libc.mmap.restype = c_void_p
_libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_int64
_libc.munmap.argtypes = c_void_p, c_size_t

_open: weakref.WeakSet[Buffer] = weakref.WeakSet()
_pools: weakref.WeakSet[Buffers] = weakref.WeakSet()


class Mapping:
    """Part of a buffer. It is unmapped when the last array over it has gone."""

    address = 0

    def __init__(self, descriptor: int, offset: int, size: int, flags: int = 0) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address = _libc.mmap(None, size, access, mmap.MAP_SHARED | flags, descriptor, offset)
        if address == c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), f"cannot map {size} bytes of shared memory")
        self.address, self.size = address, size

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.size,),
            "data": (self.address, False),
        }

    def __del__(self, unmap: Any = _libc.munmap) -> None:
        if self.address:
            unmap(self.address, self.size)


class Budget:
    """A ``memory_limit``. Without one, it shares the default limit of the process's loaders."""

    def __init__(self, limit: int | None) -> None:
        self.handle = lib.BudgetHandle()
        lib.budget_new(None if limit is None else byref(c_uint64(limit)), byref(self.handle))
        self._bytes = np.zeros(3, np.uint64)
        self._address = self._bytes.ctypes.data
        self.limit = self._read(0)

    @property
    def used(self) -> int:
        return self._read(1)

    @property
    def room(self) -> int:
        return self._read(2)

    def _read(self, which: int) -> int:
        lib.budget_bytes(self.handle, self._address)
        return int(self._bytes[which])


class Buffer:
    descriptor = -1

    def __init__(self, budget: Budget) -> None:
        self._reservation, self.size = lib.ReservationHandle(), 0
        lib.reservation_new(budget.handle, byref(self._reservation))
        self.descriptor = new_memfd(b"flatbatch")
        self.mapping: Mapping | None = None
        self.underused = 0
        _open.add(self)

    def reserve(self, size: int) -> bool:
        """Counts at least ``size`` bytes against the limit, and says whether they fit."""
        if size > self.size and not lib.reservation_resize(self._reservation, size):
            return False
        self.size = max(size, self.size)
        return True

    def close(self, close: Any = os.close) -> None:
        """It will not be used again. Arrays that lie in it stay valid."""
        descriptor, self.descriptor, self.mapping = self.descriptor, -1, None
        if descriptor >= 0:
            close(descriptor)

    def __del__(self) -> None:
        self.close()


class Lease:
    """The use of a buffer, by a task and then by its result's arrays. The last to go returns it."""

    mapping: Mapping
    __array_interface__: dict[str, Any]

    def __init__(self, owner: Buffers, buffer: Buffer) -> None:
        self._owner, self.buffer = weakref.ref(owner), buffer
        # Not while a worker may write to it, nor if that has left it in an unknown state.
        self.is_reusable = True

    def __del__(self) -> None:
        owner, buffer = self._owner(), self.buffer
        if (
            owner
            and self.is_reusable
            and buffer.descriptor >= 0
            and buffer.underused < MAX_UNDERUSED
        ):
            owner.spare.append(buffer)


class Buffers:
    """The buffers of one pool, which go round: to a worker, to the user, and back."""

    def __init__(self, limit: int | None) -> None:
        self.budget = Budget(limit)
        self.spare: list[Buffer] = []
        self.held: weakref.WeakSet[Lease] = weakref.WeakSet()
        _pools.add(self)

    def take(self) -> Lease:
        while self.spare:
            if (buffer := self.spare.pop()).descriptor >= 0:
                return Lease(self, buffer)
        return Lease(self, Buffer(self.budget))

    def view(self, lease: Lease) -> NDArray[np.uint8]:
        """All of a buffer's bytes, as an array that keeps the lease."""
        buffer = lease.buffer
        if buffer.mapping is None or buffer.mapping.size < buffer.size:
            buffer.mapping = Mapping(buffer.descriptor, 0, buffer.size)
        lease.mapping, lease.__array_interface__ = (
            buffer.mapping,
            buffer.mapping.__array_interface__,
        )
        self.held.add(lease)
        return np.asarray(lease)

    def refusal(self, wanted: int) -> MemoryLimitError:
        held = len(self.held)
        remedy = (
            "Let go of earlier batches or clone just what you keep of them, or raise memory_limit."
        )
        return MemoryLimitError(
            f"a batch needs {wanted:,} bytes of shared memory, beyond the memory_limit of "
            f"{self.budget.limit:,}; {held} {'batch is' if held == 1 else 'batches are'} held.\n"
            + (remedy if held else "Raise memory_limit, or lower batch_size.")
        )


def _before_fork() -> None:
    """A child may keep a result after the parent has dropped it, so it is never overwritten."""
    for pool in list(_pools):
        for lease in list(pool.held):
            lease.buffer.close()


def _after_fork() -> None:
    for buffer in list(_open):
        buffer.close()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
