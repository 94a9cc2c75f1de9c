"""The names that cases use. Each function yields what it observes, as labelled values."""

import io
import json
import pickle
import shlex
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import flatbatch as fb

Observed = Iterator[tuple[str, object]]

# One thread with no prefetch fills the cache's files in the same order every time.
DEFAULTS = {"batch_size": 3, "threads": 1, "prefetch": 0, "memory_limit": "1GiB"}
MOST_STEPS = 40

field = fb.field
photo = field("image").decode_image()
raw = field("image").decode_image("raw")
clip = field("audio").decode_audio()


def memory() -> fb.Dataset:
    """Four records with a field of each kind."""
    rng = np.random.default_rng(0)
    texts = ["A Photo of a cat", "", "Crème brûlée, 東京", "the dog " * 9]
    objects = [{"a": n, "b": [n, 0.5], "c": {"d": "x" * n}, "e": n or None} for n in range(4)]
    columns: dict[str, Any] = {
        "number": [3, 0, 2, 1],
        "real": [0.5, -1e9, float("nan"), 7.0],
        "flag": [True, False, False, True],
        "dense": rng.normal(size=(4, 2, 3)).astype(np.float32),
        "ragged": [np.arange(n) for n in (2, 0, 5, 1)],
        "text": texts,
        "kind": ["cat", "dog", "dog", "cat"],
        "list": ["[1, 2]", "3 4", "(0,)", "[]"],
        "json": [json.dumps(each) for each in objects],
        "bytes": [rng.bytes(8) for _ in range(4)],
        "npy": [Path(f"arrays/{n}.npy").read_bytes() for n in range(4)],
        "image": [file.read_bytes() for file in sorted(Path("photos").rglob("*.jpg"))[:4]],
        "audio": [file.read_bytes() for file in sorted(Path("speech").rglob("*.*"))],
        "pixels": rng.integers(0, 256, (4, 20, 24, 3), np.uint8),
        "ids": rng.integers(0, 4, (4, 5, 6), np.uint8).repeat(4, 1).repeat(4, 2),
        "boxes": [np.tile(np.array([2, 3, 10 + n, 15], "f4"), (n, 1)) for n in range(4)],
    }
    return fb.from_columns(columns)


def file(path: str, cut: float = 1, flip: float | None = None) -> fb.Dataset:
    """One file as the field ``image`` or ``audio``, cut to a share or with one byte inverted."""
    content = bytearray(Path(path).read_bytes())
    if flip is not None:
        content[int(len(content) * flip)] ^= 0xFF
    name = "audio" if path.startswith("audio") else "image"
    return fb.from_columns({name: [bytes(content[: int(len(content) * cut)])]})


def items(kind: str = "tuple") -> list[Any]:
    """A map-style Python dataset."""
    rows = [(Image.new("RGB", (9 + n, 8), n), {"y": n, "z": np.ones((n, 4))}) for n in range(5)]
    return rows if kind == "tuple" else [{"image": image, **rest} for image, rest in rows]


def make(data: fb.Dataset | str, columns: Any, **options: Any) -> fb.Loader:
    data = fb.open(data) if isinstance(data, str) else data
    settings: dict[str, Any] = {**DEFAULTS, "tensors": "numpy", **options}
    return fb.Loader(data, columns, **settings)


def iterate(loader: fb.Loader, epochs: int) -> Observed:
    with loader:
        yield "repr", (loader, len(loader))
        try:
            yield "json", loader.to_json()
        except fb.Error as error:
            yield "json", str(error)
        for _ in range(epochs):
            for batch in islice(loader, MOST_STEPS):
                yield "batches", batch
                yield "states", loader.state_dict()
        yield "skipped", (loader.errors, loader.stats()["skipped"], list(loader.stats()))


def run(data: fb.Dataset | str, columns: Any, epochs: int = 1, **options: Any) -> Observed:
    yield "columns", columns
    yield from iterate(make(data, columns, **options), epochs)


def ops(columns: Any, **options: Any) -> Observed:
    return run(memory(), columns, **options)


def order(data: fb.Dataset, world_size: int = 1, **options: Any) -> Observed:
    """Two epochs of records and draws, on each rank."""
    columns = "_index", "_valid", field("_index").random_replace(-1, 0.5)
    for rank in range(world_size):
        yield from run(data, columns, 2, rank=rank, world_size=world_size, **options)


def resume(data: fb.Dataset, steps: int, changes: dict[str, Any], **options: Any) -> Observed:
    """Loads the state after some steps into a loader whose options have these changes."""
    with make(data, "_index", **options) as first:
        first.set_epoch(3, step=1)
        yield "batches", list(islice(first, steps))
        state = first.state_dict()
    second = make(data, "_index", **{**options, **changes})
    second.load_state_dict(state)
    yield from iterate(second, 2)


def spec(given: object, data: fb.Dataset | None = None) -> Observed:
    text = json.dumps(DEFAULTS | given) if isinstance(given, dict) else str(given)
    return iterate(fb.Loader.from_json(text, data, tensors="numpy"), 1)


def op(name: str, **entry: Any) -> Observed:
    """One op as a spec gives it, past the checks that Python makes."""
    before = [{"op": "decode_image"}] if name == "image" else []
    return spec({"columns": {"x": {"field": name, "ops": [*before, entry]}}}, memory())


def look(data: fb.Dataset | str, **options: Any) -> Observed:
    """A dataset's description, its records, and a shuffled epoch of all its fields."""
    data = fb.open(data, **options) if isinstance(data, str) else data
    yield "dataset", (data, len(data), data.fields, data.classes)
    for index in range(min(len(data), MOST_STEPS)):
        try:
            yield "records", data[index]
        except fb.DataError as error:
            yield "records", str(error)
    yield from run(data, [*data.fields, "_index", "_valid"], shuffle=True, on_error="skip")


def pickled(data: fb.Dataset) -> Observed:
    return look(pickle.loads(pickle.dumps(data)))


def pixels(png: Path | io.BytesIO) -> object:
    with Image.open(png) as image:
        return np.asarray(image)


def preview(data: fb.Dataset | str, columns: Any, samples: int = 2, **options: Any) -> Observed:
    with make(data, columns, **options) as loader:
        sheet = loader.preview(samples)
        yield "preview", (sheet, pixels(io.BytesIO(sheet._repr_png_())))


def cli(line: str) -> Observed:
    command = [sys.executable, "-m", "flatbatch", *shlex.split(line)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    yield "status", done.returncode
    yield "stdout", done.stdout
    yield "stderr", done.stderr
    if (sheet := Path("sheet.png")).exists():
        yield "preview", pixels(sheet)
        sheet.unlink()
