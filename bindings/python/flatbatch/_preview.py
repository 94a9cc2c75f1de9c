"""A contact sheet, which the library draws."""

import os
import struct
from ctypes import byref
from pathlib import Path

from . import _native
from ._errors import SpecError

MOST_SAMPLES = 256


class Preview:
    """A picture of a batch. A notebook shows it, and ``save`` writes it as a PNG file."""

    def __init__(self, loader: _native.LoaderHandle, batch: _native.BatchHandle) -> None:
        handle = _native.PngHandle()
        _native.preview(loader, batch, byref(handle))
        png = _native.Png.from_address(handle.value or 0)
        self._png = bytes(_native.copied(png.data, png.size))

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
