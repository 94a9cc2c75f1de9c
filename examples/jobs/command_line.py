"""The command line that the jobs share. Their loaders need nothing from here."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import flatbatch as fb


def argument_parser(description: str, path_help: str, epochs: int = 2) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("path", nargs="?", help=path_help)
    parser.add_argument("--epochs", type=int, default=epochs)
    return parser


@contextmanager
def open_or_generate(
    path: str | None,
    generate: Callable[[Path, int], None],
    records: int = 32,
    file: str = "",
    **options: Any,
) -> Iterator[tuple[fb.Dataset, Path]]:
    """Yields a dataset and a temporary folder. Without a path, the data is generated in data/.

    ``file`` is what to open in there, and ``options`` go to ``fb.open``.
    """
    with tempfile.TemporaryDirectory() as name:
        temporary = Path(name)
        if path:
            yield fb.open(path, **options), temporary
        else:
            generate(temporary / "data", records)
            cache = temporary / "cache"
            yield fb.open(temporary / "data" / file, cache_dir=cache, **options), temporary
