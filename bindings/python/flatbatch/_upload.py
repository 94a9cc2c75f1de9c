"""When slabs are pinned, copied to a GPU and let go."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, sizeof
from typing import Any, NamedTuple

from . import _calls, _native
from ._columns import Ragged
from ._cuda import Cuda
from ._export import exporter, to_numpy, wrapper
from ._floats import Floats
from ._native import DENSE, OFFSETS, RAGGED, SHAPES, VALUES, BatchHandle

PARTS = {DENSE: (VALUES,), RAGGED: (VALUES, OFFSETS, SHAPES)}
# How many steps the host may get ahead of the GPU. Each has a batch waiting in the GPU's memory.
STEPS_AHEAD = 2


class Sent(NamedTuple):
    """A batch on its way: its tensors on the device by column and part, and the event after."""

    serial: int
    tensors: dict[tuple[int, int], Any]
    copied: Any


class Upload:
    """Copies each batch's numbers to a GPU, one batch ahead of their use.

    That batch is only peeked at, so the loader's state, stats and errors know nothing of it.
    """

    def __init__(
        self,
        gpu: Cuda,
        loader: _native.LoaderHandle,
        columns: list[dict[str, Any]],
        floats: dict[int, Floats],
        as_list: bool,
    ) -> None:
        self._gpu, self._loader, self._columns, self._as_list = gpu, loader, columns, as_list
        self._wrap = wrapper("torch")
        self._floats = {index: each.on(gpu.device) for index, each in floats.items()}
        self._terms = [term for each in self._floats.values() for term in (each.gain, each.offset)]
        self._buffers = [
            (index, part)
            for index, column in enumerate(columns)
            for part in PARTS.get(column["layout"], ())
        ]
        self._strings = {
            index: exporter(index, column, to_numpy, as_list)
            for index, column in enumerate(columns)
            if column["layout"] not in PARTS
        }
        # The host's tensors that a copy may be reading, and the event after the last such copy.
        self._lent: list[Any] = []
        self._copied: Any = None
        self._ahead: Sent | None = None
        self._work: deque[Any] = deque()
        self._lock, self._process = threading.RLock(), os.getpid()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Surrounds the wait for a batch, and its ``receive``."""
        with self._lock, self._gpu.selected():
            self._settle()
            self._work.append(self._gpu.mark_work())
            while len(self._work) > STEPS_AHEAD:
                self._work.popleft().synchronize()
            yield

    def receive(self, batch: BatchHandle, serial: int) -> list[Any]:
        """The columns of ``batch``, ready for this thread's stream. The next copy then starts."""
        sent, self._ahead = self._ahead, None
        if sent is None or sent.serial != serial:
            del sent
            sent = self._send(batch, serial)
        self._gpu.hand_over(sent.copied, [*sent.tensors.values(), *self._terms])
        columns = [self._column(batch, index, sent) for index in range(len(self._columns))]

        coming, info = BatchHandle(), _native.BatchInfo(sizeof(_native.BatchInfo))
        if _native.loader_peek(self._loader, byref(coming)) == _native.OK:
            _native.batch_describe(coming, byref(info))
            self._ahead = self._send(coming, info.serial)
        return columns

    def close(self, patience: float) -> None:
        """Closes the loader, and lets go of its slabs once they have been read."""
        if self._process != os.getpid():
            return
        # This ends a wait on another thread, which holds the lock. Lent slabs stay mapped.
        with self._gpu.selected():
            _calls.close(self._loader, patience)
            with self._lock:
                self._settle()
                self._ahead = None
                self._work.clear()

    def _settle(self) -> None:
        if self._lent:
            # There is no event if an exception cut the last send short.
            (self._gpu.mark_copies() if self._copied is None else self._copied).synchronize()
            self._lent.clear()

    def _send(self, batch: BatchHandle, serial: int) -> Sent:
        hosts = {buffer: self._wrap(batch, *buffer) for buffer in self._buffers}
        self._copied = None
        self._lent.extend(hosts.values())
        tensors = {}
        # Small buffers are not pinned, so their copies must not queue behind the large ones.
        for buffer, host in sorted(hosts.items(), key=lambda item: item[1].nbytes):
            self._gpu.pin(host)
            tensors[buffer] = self._gpu.copy(host)
        self._copied = self._gpu.mark_copies()
        return Sent(serial, tensors, self._copied)

    def _column(self, batch: BatchHandle, index: int, sent: Sent) -> Any:
        if index in self._strings:
            return self._strings[index](batch)
        column, values = self._columns[index], sent.tensors[index, VALUES]
        if column["layout"] == DENSE:
            return self._floats[index].apply(values) if index in self._floats else values
        offsets, shapes = sent.tensors[index, OFFSETS], sent.tensors[index, SHAPES]
        rows = Ragged(values, offsets, shapes, column["channels_last"])
        # Copies, because the user must never hold a pinned slab.
        rows._on_host = (
            to_numpy(batch, index, OFFSETS).copy(),
            to_numpy(batch, index, SHAPES).copy(),
        )
        return rows.tolist() if self._as_list else rows
