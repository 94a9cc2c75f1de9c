"""Prints one line for each case: the case, and a digest of all that it showed.

Run it on two builds with the same FOLDER, and compare the output, to show that a change
kept the behaviour. The inputs are generated in FOLDER by the first run. It uses the flatbatch
that Python finds, through its public names only.

Each line of the files in cases/ is a Python expression over the names in calls.py. In it,
<a|b> stands for each alternative in turn, and <images/*> for each input that matches.
"""

import argparse
import glob
import hashlib
import itertools
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

import flatbatch as fb
from digests import calls

CASES = Path(__file__).resolve().with_name("cases")
# Text that depends on timing: a duration, and a compressed tar's record, which a message names
# by its key only while the tar is open.
UNSTABLE = re.compile(r'(?<= in )[\d.]+ s\b|(\.tar\.\w+), (?:sample \d+|key "[^"]*")')


def expand(line: str) -> Iterator[str]:
    parts = re.split(r"<([^<>]*[|*][^<>]*)>", line)
    choices = [[part] if n % 2 == 0 else alternatives(part) for n, part in enumerate(parts)]
    return map("".join, itertools.product(*choices))


def alternatives(pattern: str) -> list[str]:
    found = pattern.split("|") if "|" in pattern else sorted(glob.glob(pattern))
    assert found, f"no input matches {pattern}"
    return found


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=6).hexdigest()


def describe(value: object) -> str:
    """Text that differs if the value's type, layout or bytes do."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{value.strides}:{digest(value.tobytes())}"
    if isinstance(value, fb.Ragged):
        return f"{value!r}{describe([value.values, value.offsets, value.shapes])}"
    if isinstance(value, fb.Strings):
        return f"{value!r}{describe([value.data, value.offsets])}"
    if isinstance(value, bytes):
        return f"bytes({len(value)}):{digest(value)}"
    if isinstance(value, Mapping):
        return f"{type(value).__name__}{describe(list(value.items()))}"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({', '.join(map(describe, value))})"
    return repr(value)


def cache_files(cache: Path) -> Iterator[tuple[str, bytes]]:
    for file in sorted(filter(Path.is_file, cache.rglob("*"))):
        # A cached shard ends in the time at which it was written.
        end = -8 if file.suffix == ".fbshard" else None
        yield str(file.relative_to(cache)), file.read_bytes()[:end]


def run_case(case: str, cache: Path, verbose: bool) -> str:
    """Values are grouped by their label, with a digest for each. Messages are given in full."""
    values: dict[str, list[str]] = {}
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = eval(case, vars(calls))
            for label, value in result if isinstance(result, Iterator) else [("value", result)]:
                values.setdefault(label, []).append(describe(value))
        except Exception as error:
            notes = getattr(error, "__notes__", [])
            messages.append(" ".join([f"{type(error).__name__}: {error}", *notes]))
    messages += [f"{each.category.__name__}: {each.message}" for each in caught]
    for name, content in cache_files(cache):
        values.setdefault(f"cache/{name.split('/')[0]}", []).append(describe((name, content)))

    def stable(text: str) -> str:
        return UNSTABLE.sub(r"\1", text.replace(str(cache), "CACHE"))

    columns = [case]
    for label, texts in values.items():
        text = stable("; ".join(texts))
        columns.append(f"{label}={text if verbose else digest(text.encode(errors='replace'))}")
    columns += [ascii(stable(message)) for message in messages]
    return "\t".join(columns)


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/digests", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases that match")
    parser.add_argument("--only", default="*", metavar="NAME", help="only cases/NAME.txt")
    parser.add_argument("--verbose", action="store_true", help="values in place of digests")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    if not Path("complete").exists():
        if any(Path().iterdir()):
            parser.error("FOLDER must be empty, or hold the inputs of an earlier run")
        # The formats' writers take seconds to import.
        from digests.inputs import write_inputs

        write_inputs()
        Path("complete").touch()

    for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        os.environ.pop(name, None)
    for file in sorted(CASES.glob(f"{options.only}.txt")):
        lines = [line for line in file.read_text().splitlines() if line and line[0] != "#"]
        for case in filter(re.compile(options.k).search, itertools.chain(*map(expand, lines))):
            with tempfile.TemporaryDirectory() as cache:
                os.environ["FLATBATCH_CACHE"] = cache
                print(run_case(case, Path(cache), options.verbose), flush=True)


if __name__ == "__main__":
    main()
