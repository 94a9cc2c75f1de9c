"""An Arrow file in the cache folder, for a dataset whose values lie in no file of its own."""

from __future__ import annotations

import hashlib
import os
import time
import uuid
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ..._errors import Error
from ..._native import lib

ROWS_PER_BATCH = 1000


class _Digest:
    """A file that only hashes what is written to it."""

    closed = False

    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.hash.update(data)


def copy_of(ds: Any, cache_dir: str | os.PathLike[str] | None) -> str:
    """The path of a file with the rows of ``ds``. It is named by its content, so runs share it."""
    chosen = None if cache_dir is None else os.fsencode(os.path.expanduser(cache_dir))
    _write(ds, digest := _Digest())
    path = Path(lib.folder_of_copies(chosen), digest.hash.hexdigest()[:16])
    try:
        if not path.exists():
            _publish(ds, path)
    except OSError as why:
        raise Error(
            f"cannot copy the dataset to {path.parent}: {why}.\n"
            "Free some space, or name another cache_dir."
        ) from why
    # This keeps it from being evicted. A new time of change would make its index stale.
    with suppress(OSError):
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
    return str(path)


def _publish(ds: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            _write(ds, file)
            file.flush()
            os.fsync(file.fileno())
        try:
            # Unlike a rename, this never replaces a file that another rank has opened.
            os.link(draft, path)
        except OSError:
            if not path.exists():
                draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(ds: Any, file: Any) -> None:
    pyarrow = import_module("pyarrow")
    schema = ds.features.arrow_schema
    with pyarrow.ipc.new_file(pyarrow.PythonFile(file, mode="w"), schema) as writer:
        for rows in ds.with_format("arrow").iter(ROWS_PER_BATCH):
            writer.write_table(rows.select(schema.names).combine_chunks())
