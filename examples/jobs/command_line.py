"""The command line that the five jobs share. Their loaders need nothing from here."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import flatbatch as fb


def argument_parser(description: str, path_help: str, epochs: int = 2) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("path", nargs="?", help=path_help)
    parser.add_argument("--epochs", type=int, default=epochs)
    return parser


@contextmanager
def open_or_generate(
    path: str | None, generate: Callable[[Path, int], None], records: int = 32, file: str = ""
) -> Iterator[tuple[fb.Dataset, Path]]:
    """Yields a dataset and a temporary folder. Without a path, the data is generated in data/."""
    with tempfile.TemporaryDirectory() as name:
        temporary = Path(name)
        if path:
            yield fb.open(path), temporary
        else:
            generate(temporary / "data", records)
            yield fb.open(temporary / "data" / file, cache_dir=temporary / "cache"), temporary
