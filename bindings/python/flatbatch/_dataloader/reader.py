"""A native loader of one image column, which is told each run of batches to make."""

from __future__ import annotations

import os
import time
from ctypes import byref
from typing import Any

from .._columns import Ragged
from .._dataset.dataset import Dataset
from .._errors import WorkerError
from .._expr.expr import Expr
from .._loader.iterator import EpochIterator
from .._loader.loader import Loader
from .._native import lib
from .._pipeline.pipeline import WAIT_MS


class _Run(EpochIterator):
    """A pass that begins at once, and waits at most ``timeout`` seconds for a batch, unless 0."""

    timeout = 0.0

    def __init__(self, loader: Loader) -> None:
        super().__init__(loader)
        self._pass_number = loader._runner.begin_pass()

    def _wait(self, handle: lib.LoaderHandle) -> lib.BatchHandle:
        if not self.timeout:
            return super()._wait(handle)
        batch, deadline = lib.BatchHandle(), time.monotonic() + self.timeout
        while lib.loader_next(handle, 0, byref(batch)) == lib.TIMEOUT:
            if time.monotonic() > deadline:
                raise WorkerError(
                    f"DataLoader timed out after {self.timeout} seconds.\n"
                    "Check the disk that the images are on, or raise timeout."
                )
            lib.loader_wait(handle, WAIT_MS)
        lib.batch_describe(batch, byref(self._info))
        return batch


class Reader:
    """``options`` are those of ``Loader``. Any columns after the first only check the records."""

    def __init__(self, data: Dataset, columns: tuple[Expr, ...], options: dict[str, Any]) -> None:
        self.options, self.process = options, os.getpid()
        self._batches: list[list[int]] = []
        self._loader = Loader(
            data, columns, batcher=self._batches, rank=0, world_size=1, tensors="torch", **options
        )

    def start(self, batches: list[list[int]], seed: int, step: int = 0) -> None:
        """Begins to make ``batches``, from ``step``. Their draws follow from ``seed``."""
        self._batches[:] = batches
        # A seed serves as the epoch's number, so that one loader does for all seeds.
        self._loader.set_epoch(seed >> 2, step)
        self._iterator = _Run(self._loader)

    def is_ready(self) -> bool:
        return bool(
            lib.loader_peek(self._loader._runner.handle, byref(lib.BatchHandle())) == lib.OK
        )

    def take(self, timeout: float = 0) -> Any:
        """The next batch's images: a tensor, or a list of them if their size may vary."""
        self._iterator.timeout = timeout
        images = next(self._iterator)[0]
        return images.tolist() if isinstance(images, Ragged) else images

    def stats(self) -> dict[str, Any]:
        return self._loader.stats()

    def close(self) -> None:
        self._loader.close()
