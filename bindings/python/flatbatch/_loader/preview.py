"""A contact sheet, which the library draws."""

import operator
import os
import struct
import warnings
from contextlib import nullcontext
from ctypes import byref
from pathlib import Path

from .._errors import SpecError
from .._json import encode
from .._native import lib
from .._pipeline.pipeline import UNDISTRIBUTED, next_batch
from .._user import callbacks
from .runner import Runner, with_ranks

MAX_SAMPLES = 256


class Preview:
    """A picture of a batch. A notebook shows it, and ``save`` writes it as a PNG file."""

    def __init__(self, loader: lib.LoaderHandle, batch: lib.BatchHandle, samples: int) -> None:
        handle = lib.PngHandle()
        lib.loader_preview(loader, batch, samples, byref(handle))
        png = lib.Png.from_address(handle.value or 0)
        self._png = bytes(lib.copy_bytes(png.data, png.size))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the PNG file."""
        if Path(path).suffix.lower() not in ("", ".png"):
            raise SpecError(f"a preview is a PNG, not {os.fspath(path)}.\nEnd its name in .png.")
        Path(path).write_bytes(self._png)

    def _repr_png_(self) -> bytes:
        return self._png

    def __repr__(self) -> str:
        width, height = struct.unpack_from(">II", self._png, 16)
        return f"<a preview of {width}x{height} pixels: see it in a notebook, or call .save(path)>"


def make_preview(runner: Runner, samples: int) -> Preview:
    """Draws the next samples with a native loader of its own, so that ``runner`` does not move."""
    if not 1 <= operator.index(samples) <= MAX_SAMPLES:
        raise SpecError(f"a preview shows 1 to {MAX_SAMPLES} samples, not {samples}.")
    samples, state, listed = operator.index(samples), lib.loader_state(runner.handle), runner.listed
    order = listed.of_epoch(state["epoch"], state["offset"] > 0) if listed else None
    options = {"drop_last": False, "pad_last": False, "batch_size": samples}
    if listed and order and listed.has_batches:
        options = {"batch_size": max(order.longest, 1)}
    elif runner.has_batcher or (runner.spec.get("sampler") or {}).get("kind") == "group":
        # These orders depend on the batch size.
        options = {}
    spec, calls = (
        with_ranks({**runner.spec, **UNDISTRIBUTED, **options}),
        runner.pipeline.new_calls(),
    )
    handle = runner.pipeline.new_loader(spec, calls=calls)
    try:
        if listed and order:
            order.send(handle, listed.has_batches)
        lib.loader_load_state(handle, encode(state))
        lib.loader_start_epoch(handle)
        with calls.running() if calls else nullcontext():
            batch = next_batch(handle)
        if batch is None:
            raise SpecError("the dataset has no record to show.")
        for skipped in lib.loader_errors(handle):
            warnings.warn(f"skipped a bad record: {skipped}", stacklevel=3)
        return Preview(handle, batch, samples)
    finally:
        callbacks.close(handle, callbacks.CLOSE_TIMEOUT)
