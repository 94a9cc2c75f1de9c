"""Pins slabs, copies them to a GPU, and releases them when the copy is done."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, sizeof
from typing import Any, NamedTuple

from .._columns import Ragged
from .._native import lib
from .._native.export import exporter, tensor_converter, to_numpy
from .._native.lib import DENSE, OFFSETS, RAGGED, SHAPES, VALUES, BatchHandle
from .._user import callbacks
from .device import Cuda
from .normalize import Normalizer

PARTS = {DENSE: (VALUES,), RAGGED: (VALUES, OFFSETS, SHAPES)}
# How many steps the host may get ahead of the GPU. Each has a batch waiting in the GPU's memory.
STEPS_AHEAD = 2


class Transfer(NamedTuple):
    """A batch being copied: its GPU tensors by column and part, and the event after the copy."""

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
        loader: lib.LoaderHandle,
        columns: list[dict[str, Any]],
        normalizers: dict[int, Normalizer],
        as_list: bool,
    ) -> None:
        self._gpu, self._loader, self._columns, self._as_list = gpu, loader, columns, as_list
        self._to_tensor = tensor_converter("torch")
        self._normalizers = {index: each.to(gpu.device) for index, each in normalizers.items()}
        self._constants = [
            term for each in self._normalizers.values() for term in (each.gain, each.offset)
        ]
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
        self._copy_sources: list[Any] = []
        self._copied: Any = None
        self._prefetched: Transfer | None = None
        self._work: deque[Any] = deque()
        self._lock, self._process = threading.RLock(), os.getpid()

    @contextmanager
    def step(self) -> Iterator[None]:
        """The context in which to wait for a batch and ``receive`` it."""
        with self._lock, self._gpu.selected():
            self._wait_for_copies()
            self._work.append(self._gpu.mark_work())
            while len(self._work) > STEPS_AHEAD:
                self._work.popleft().synchronize()
            yield

    def receive(self, batch: BatchHandle, serial: int) -> list[Any]:
        """The columns of ``batch``, ready for this thread's stream. The next copy then starts."""
        transfer, self._prefetched = self._prefetched, None
        if transfer is None or transfer.serial != serial:
            del transfer
            transfer = self._send(batch, serial)
        self._gpu.wait_and_record(transfer.copied, [*transfer.tensors.values(), *self._constants])
        columns = [self._column(batch, index, transfer) for index in range(len(self._columns))]

        upcoming, info = BatchHandle(), lib.BatchInfo(sizeof(lib.BatchInfo))
        if lib.loader_peek(self._loader, byref(upcoming)) == lib.OK:
            lib.batch_describe(upcoming, byref(info))
            self._prefetched = self._send(upcoming, info.serial)
        return columns

    def close(self, timeout: float) -> None:
        """Closes the loader, and releases its slabs once they have been read."""
        if self._process != os.getpid():
            return
        # This ends a wait on another thread, which holds the lock. Slabs in use stay mapped.
        with self._gpu.selected():
            callbacks.close(self._loader, timeout)
            with self._lock:
                self._wait_for_copies()
                self._prefetched = None
                self._work.clear()

    def _wait_for_copies(self) -> None:
        if self._copy_sources:
            # There is no event if an exception cut the last send short.
            (self._gpu.mark_copies() if self._copied is None else self._copied).synchronize()
            self._copy_sources.clear()

    def _send(self, batch: BatchHandle, serial: int) -> Transfer:
        hosts = {buffer: self._to_tensor(batch, *buffer) for buffer in self._buffers}
        self._copied = None
        self._copy_sources.extend(hosts.values())
        tensors = {}
        # Small buffers are not pinned, so their copies must not queue behind the large ones.
        for buffer, host in sorted(hosts.items(), key=lambda item: item[1].nbytes):
            self._gpu.pin(host)
            tensors[buffer] = self._gpu.copy(host)
        self._copied = self._gpu.mark_copies()
        return Transfer(serial, tensors, self._copied)

    def _column(self, batch: BatchHandle, index: int, transfer: Transfer) -> Any:
        if index in self._strings:
            return self._strings[index](batch)
        column, values = self._columns[index], transfer.tensors[index, VALUES]
        if column["layout"] == DENSE:
            return self._normalizers[index].apply(values) if index in self._normalizers else values
        offsets, shapes = transfer.tensors[index, OFFSETS], transfer.tensors[index, SHAPES]
        rows = Ragged(values, offsets, shapes, column["channels_last"])
        # Copies, because the user must never hold a pinned slab.
        rows._on_host = (
            to_numpy(batch, index, OFFSETS).copy(),
            to_numpy(batch, index, SHAPES).copy(),
        )
        return rows.tolist() if self._as_list else rows
