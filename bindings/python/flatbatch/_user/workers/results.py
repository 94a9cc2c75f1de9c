"""A task's result in its buffer: the large arrays, and after them a pickle of all the rest."""

from __future__ import annotations

import mmap
import os
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .buffers import Mapping
from .pickling import dump
from .protocol import ANSWERED, KEPT, Request
from .worker import NoRoom, read, write

# Smaller arrays are copied out, so that keeping labels does not hold a batch.
MIN_SHARED = 64 << 10

_writer: _Writer | None = None


def answer_task(run: Callable[[Any], Any], request: Request, buffer: int) -> tuple[int, int, int]:
    """Runs in a worker."""
    global _writer
    task = pickle.loads(read(buffer, request.size))
    _writer = writer = _Writer(buffer, request.size, request.room)
    try:
        stream = dump(run(task), writer.keep_inline)
    finally:
        _writer = None
    trailer = pickle.dumps((writer.spans, stream))
    offset = writer.reserve(len(trailer))
    write(buffer, trailer, offset)
    return KEPT if writer.is_referred_to() else ANSWERED, offset, len(trailer)


def load_result(trailer: bytearray, view: Callable[[], NDArray[np.uint8]]) -> Any:
    """Runs in the parent. ``view`` gives the buffer's bytes, if they are needed."""
    spans, stream = pickle.loads(trailer)
    if not spans:
        return pickle.loads(stream)
    shared = view()
    return pickle.loads(stream, buffers=[shared[start : start + size] for start, size in spans])


class _Writer:
    def __init__(self, buffer: int, start: int, room: int) -> None:
        self._buffer, self._end, self._room = buffer, start, room
        self._mapped: list[tuple[weakref.ref[Mapping], int]] = []
        self.spans: list[tuple[int, int]] = []

    def reserve(self, size: int, alignment: int = 64) -> int:
        offset = self._end + -self._end % alignment
        self._end = offset + size
        if self._end > self._room:
            raise NoRoom(self._end)
        return offset

    def allocate(self, size: int) -> NDArray[np.uint8]:
        """Bytes in the buffer itself, which need no copy if they are part of the result."""
        offset = self.reserve(size, mmap.PAGESIZE)
        if os.fstat(self._buffer).st_size < self._end:
            os.ftruncate(self._buffer, self._end)
        mapping = Mapping(self._buffer, offset, size, mmap.MAP_POPULATE)
        self._mapped.append((weakref.ref(mapping), offset))
        return np.asarray(mapping)

    def keep_inline(self, array: pickle.PickleBuffer) -> bool:
        flat = array.raw()
        if (size := len(flat)) < MIN_SHARED:
            return True
        address = np.frombuffer(flat, np.uint8).__array_interface__["data"][0]
        for reference, offset in self._mapped:
            if (mapping := reference()) and 0 <= address - mapping.address < mapping.size:
                self.spans.append((offset + address - mapping.address, size))
                return False
        self.spans.append((self.reserve(size), size))
        write(self._buffer, flat, self.spans[-1][0])
        return False

    def is_referred_to(self) -> bool:
        return any(reference() for reference, _ in self._mapped)


def redirect_collate() -> None:
    """Makes torch's ``default_collate`` stack into the task's buffer, and not into ``/dev/shm``."""
    if not (torch := sys.modules.get("torch")):
        return

    def new_shared(cls: Any, size: int, *, device: Any = "cpu") -> Any:
        if _writer is None or size < MIN_SHARED or torch.device(device).type != "cpu":
            return cls(size, device=device)
        return torch.from_numpy(_writer.allocate(size)).untyped_storage()

    torch.UntypedStorage._new_shared = classmethod(new_shared)
