"""One pass over a loader, and the wait for each batch."""

from __future__ import annotations

import warnings
from ctypes import byref, c_char_p, sizeof
from typing import TYPE_CHECKING, Any

from . import _dataset_lock, _native
from ._errors import Error

if TYPE_CHECKING:
    from ._loader import Loader

# Python handles Ctrl-C only between calls, so a wait is made of short ones.
WAIT_MS = 50


def next_batch(loader: _native.LoaderHandle) -> _native.BatchHandle | None:
    """Waits for a batch, unless the epoch has ended."""
    batch = _native.BatchHandle()
    if (status := _native.loader_next(loader, 0, byref(batch))) == _native.TIMEOUT:
        with _dataset_lock.released():
            while status == _native.TIMEOUT:
                _native.wait(loader, WAIT_MS)
                status = _native.loader_next(loader, 0, byref(batch))
    return None if status == _native.END_OF_EPOCH else batch


class Pass:
    """One epoch. It begins when its first batch is asked for, and survives Ctrl-C."""

    def __init__(self, loader: Loader) -> None:
        self._loader: Loader | None = loader
        self._number = 0
        self._taken: _native.BatchHandle | None = None
        self._info = _native.BatchInfo(sizeof(_native.BatchInfo))

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        loader = self._loader
        if loader is None:
            raise StopIteration
        if not self._number:
            self._number = loader._begin_pass()
        if self._number != loader._passes:
            raise Error(
                "a later pass over this loader has begun, which ended this one.\n"
                "Make a loader for each pass that is to run at the same time."
            )
        if loader._upload is None:
            batch = self._wait(loader)
            columns = [export(batch) for export in loader._exporters]
        else:
            with loader._upload.step():
                # Pinning takes long enough for Ctrl-C to land in it, which must not lose the batch.
                batch = self._taken = self._taken or self._wait(loader)
                columns = loader._upload.receive(batch, self._info.serial)
                self._taken = None
        for index in range(self._info.skipped):
            message = c_char_p()
            _native.batch_warning(batch, index, byref(message))
            warnings.warn(f"skipped a bad record: {(message.value or b'').decode()}", stacklevel=2)
        return loader._structure.rebuild(iter(columns))

    def _wait(self, loader: Loader) -> _native.BatchHandle:
        if (batch := next_batch(loader._handle)) is None:
            self._loader = None
            raise StopIteration
        _native.batch_describe(batch, byref(self._info))
        return batch
