"""One pass over a loader."""

from __future__ import annotations

import warnings
from ctypes import byref, c_char_p, sizeof
from typing import TYPE_CHECKING, Any

from .._errors import Error
from .._native import lib
from .._pipeline.pipeline import next_batch

if TYPE_CHECKING:
    from .loader import Loader


class EpochIterator:
    """One epoch. It begins when its first batch is asked for, and survives Ctrl-C."""

    def __init__(self, loader: Loader) -> None:
        self._loader: Loader | None = loader
        self._pass_number = 0
        self._pending: lib.BatchHandle | None = None
        self._info = lib.BatchInfo(sizeof(lib.BatchInfo))

    def __iter__(self) -> EpochIterator:
        return self

    def __next__(self) -> Any:
        loader = self._loader
        if loader is None:
            raise StopIteration
        runner = loader._runner
        if not self._pass_number:
            self._pass_number = runner.begin_pass()
        if self._pass_number != runner.pass_number:
            raise Error(
                "a later pass over this loader has begun, which ended this one.\n"
                "Make a loader for each pass that is to run at the same time."
            )
        if runner.calls:
            runner.calls.end_step()
        if runner.upload is None:
            batch = self._wait(runner.handle)
            columns = [export(batch) for export in runner.exporters]
        else:
            with runner.upload.step():
                # Ctrl-C is likely to arrive during the slow pinning, and must not lose the batch.
                batch = self._pending = self._pending or self._wait(runner.handle)
                columns = runner.upload.receive(batch, self._info.serial)
                self._pending = None
        runner.steps_taken += 1
        for index in range(self._info.skipped):
            message = c_char_p()
            lib.batch_warning(batch, index, byref(message))
            warnings.warn(f"skipped a bad record: {(message.value or b'').decode()}", stacklevel=2)
        if runner.calls:
            runner.calls.begin_step()
        return loader._structure.rebuild(iter(columns), iter(runner.columns))

    def _wait(self, handle: lib.LoaderHandle) -> lib.BatchHandle:
        if (batch := next_batch(handle)) is None:
            loader, self._loader = self._loader, None
            if loader is not None and loader._runner.calls:
                loader._runner.calls.stop_workers()
            raise StopIteration
        lib.batch_describe(batch, byref(self._info))
        return batch
