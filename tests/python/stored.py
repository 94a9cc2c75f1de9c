"""The files of earlier releases, in tests/stored. Run this to add new ones; it changes no others:

python tests/python/stored.py
"""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flatbatch as fb
from support.files import ROOT, write_files
from support.images import encoded, picture
from support.loading import PHOTO, load
from support.shards import write_mds, write_tars
from support.tokens import write_megatron

STORED = ROOT / "tests/stored"
RECORDS = 7
# An index holds its files' absolute paths. Through this link they are the same on every machine.
PORTABLE_CWD = "/proc/self/cwd"


def write(format, folder, first=0):
    """Seven records, which are numbered from ``first``."""
    folder.mkdir(parents=True)
    numbers = range(first, first + RECORDS)
    rows = [{"number": n, "name": f"{n}.png", "list": [n] * (n % 3)} for n in numbers]
    photos = {f"{n % 2}/{n}.png": encoded(picture(2, 2, n)) for n in numbers}
    lines = [json.dumps(row | {"file_name": name}) for row, name in zip(rows, photos, strict=True)]
    if format == "folder":
        write_files(folder, photos)
    elif format == "metadata":
        write_files(folder, photos | {"metadata.jsonl": "\n".join(lines).encode()})
    elif format == "table":
        (folder / "a.jsonl").write_text("\n".join([*lines[:-1], "{}"]))
    elif format == "coco":
        images = [{"id": n, "file_name": name} for n, name in zip(numbers, photos, strict=True)]
        shape = {"category_id": 1, "bbox": [0, 0, 2, 1], "segmentation": [[0, 0, 2, 0, 2, 1]]}
        content = {
            "images": [image | {"width": 2, "height": 2} for image in images],
            "annotations": [{"id": n, "image_id": n, **shape} for n in numbers[::2]],
            "categories": [{"id": 1, "name": "cat"}],
        }
        write_files(folder, photos | {"a.json": json.dumps(content).encode()})
    elif format in ("yolo", "voc"):
        sides = "<xmin>0</xmin><ymin>0</ymin><xmax>2</xmax><ymax>1</ymax>"
        xml = f"<annotation><object><name>cat</name><bndbox>{sides}</bndbox></object></annotation>"
        end, text = ("txt", "0 0 0 1 0 1 0.5") if format == "yolo" else ("xml", xml)
        labels = {f"labels/{n % 2}/{n}.{end}": text.encode() for n in numbers[::2]}
        write_files(folder, labels | {f"images/{name}": photo for name, photo in photos.items()})
    elif format == "webdataset":
        samples = [{"__key__": str(n - first), "cls": n} for n in numbers]
        write_tars(folder, [samples[:3]])
        write_tars(folder, [samples[3:4], samples[4:]], "tar.gz")
    elif format == "mds":
        columns = {"number": "int", "name": "str"}
        write_mds(folder, columns, rows, size_limit=280, compression="zstd")
    elif format == "tokens":
        write_megatron(folder / "a", [np.full(1 + n % 3, n, np.uint16) for n in numbers])
    elif format == "numpy":
        np.savez_compressed(folder / "a.npz", number=numbers, name=list(photos))
    elif format == "arrow":
        table = pa.Table.from_pylist(rows).append_column("long", [["x" * 40] * RECORDS])
        with pa.ipc.new_stream(folder / "a.arrow", table.schema) as writer:
            writer.write_table(table, 3)
    elif format == "compressed_arrow":
        table = pa.table({"number": numbers, "long": [bytes([n]) * 10_000 for n in numbers]})
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(folder / "a.arrow", table.schema, options=options) as writer:
            writer.write_table(table, 3)
    elif format == "large_parquet":
        table = pa.table({"number": numbers, "long": [bytes([n]) * 10_000 for n in numbers]})
        pq.write_table(table, folder / "a.parquet", row_group_size=3, use_dictionary=False)
    else:
        pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet", row_group_size=3)


FORMATS = ["folder", "metadata", "table", "coco", "webdataset", "mds", "parquet", "yolo", "voc"]
FORMATS += ["tokens", "numpy", "arrow"]


def open_dataset(format, folder, **options):
    if format == "coco":
        return fb.open(f"{folder}/a.json", images=folder, **options)
    if format == "mds":
        return fb.open(f"{folder}/index.json", **options)
    if format in ("folder", "metadata", "yolo", "voc"):
        return fb.open(folder, **options)
    return fb.open([f"{folder}/{name}" for name in sorted(os.listdir(folder))], **options)


def open_stored(format):
    return open_dataset(format, STORED / "data" / format)


def mixed():
    inner = fb.mix([fb.range(11), fb.range(2)], [1, 1])
    return fb.mix([fb.range(300), inner, fb.range(70_000).select(range(9, 0, -2))], [0.5, 0.3, 0.2])


def keyed(records=200):
    numbers = np.arange(records)
    return fb.from_columns(
        {
            "class": numbers * numbers % 19,
            "name": [f"class {n % 5}" for n in numbers],
            "length": 1 + numbers * 37 % 101,
            "x": [np.zeros((n % 3, 1 + n % 2)) for n in numbers],
        }
    )


def packed(strategy):
    data = fb.from_columns({"x": [np.arange(n * 37 % 23) + n for n in range(40)]})
    return data.pack({"stored": "x", "computed": fb.field("x")[::-1]}, 16, strategy, 99, seed=5)


# Each gives a dataset, and the options that choose its order.
RUNS = {
    **{format: lambda format=format: (open_stored(format), {}) for format in FORMATS},
    "columns": lambda: (fb.from_columns({"x": np.arange(9), "y": list("abcdefghi")}), {}),
    "unshuffled": lambda: (fb.range(9), {"shuffle": False}),
    "full": lambda: (fb.range(70_000), {}),
    "lanes": lambda: (
        fb.concat([open_stored("mds"), fb.range(300), open_stored("parquet")]),
        {"lanes": 5},
    ),
    "many lanes": lambda: (fb.concat([open_stored("webdataset")] * 30), {}),
    "stepped": lambda: (open_stored("mds").select(range(6, 0, -1)), {"lanes": 2}),
    "listed": lambda: (open_stored("mds").select([6, 0, 3, 3, 1, 5]), {"lanes": 2}),
    "split": lambda: (fb.range(1000).split(0.3, 5)[1].split(0.5)[0], {}),
    "stratified": lambda: (fb.range(40).split(0.5, 1, np.arange(40) % 3)[0], {}),
    "mix": lambda: (mixed(), {}),
    "unshuffled mix": lambda: (mixed(), {"shuffle": False}),
    "mix in lanes": lambda: (
        fb.mix([open_stored("mds"), fb.range(300), open_stored("webdataset")], [2, 1, 2]),
        {},
    ),
    "epoch size": lambda: (fb.range(9), {"epoch_size": 23}),
    "weighted": lambda: (keyed(), {"sampler": fb.WeightedSampler("length")}),
    "balanced": lambda: (keyed(), {"sampler": fb.BalancedSampler("class")}),
    "balanced by a power": lambda: (keyed(), {"sampler": fb.BalancedSampler("class", 0.5)}),
    "text classes": lambda: (keyed(), {"sampler": fb.BalancedSampler("name")}),
    "groups": lambda: (keyed(), {"sampler": fb.GroupSampler("class", 2), "batch_size": 6}),
    "groups of all": lambda: (keyed(), {"sampler": fb.GroupSampler("name", 2), "batch_size": 10}),
    "repeated": lambda: (fb.range(50), {"sampler": fb.RepeatSampler(3)}),
    "by length": lambda: (fb.range(70_000), {"batcher": fb.LengthBatcher("_index")}),
    "by total": lambda: (keyed(), {"batcher": fb.LengthBatcher("length", 150), "batch_size": 5}),
    "by length in lanes": lambda: (
        fb.concat([open_stored("mds")] * 200),
        {"batcher": fb.LengthBatcher("_index")},
    ),
    "by shape": lambda: (keyed(), {"batcher": fb.ShapeBatcher("x")}),
    "windows": lambda: (keyed().windows(3, 2), {}),
    "windows within": lambda: (fb.from_columns({"x": np.arange(99) // 9}).windows(3, 2, "x"), {}),
    "best fit": lambda: (packed("best_fit"), {}),
    "packed end to end": lambda: (packed("concat"), {}),
    "random record": lambda: (fb.range(9), {"drawn": fb.random_record(fb.range(99))}),
    "random record of a mix": lambda: (fb.range(9), {"drawn": fb.random_record(mixed())}),
}


def make_loader(name):
    data, options = RUNS[name]()
    columns = "_index", fb.field("_index").random_replace(-1, 0.5)
    if drawn := options.pop("drawn", None):
        columns += (drawn.field("_index"),)
    options = {"batch_size": 2, "shuffle": True, "seed": 7, "rank": 1, "world_size": 2, **options}
    return fb.Loader(data, columns, tensors="numpy", **options)


def next_batches(loader):
    """The records and draws of a few steps of this epoch, and of the next."""
    batches = (batch for _ in range(2) for _, batch in zip(range(4), loader, strict=False))
    return [np.concatenate(column).tolist() for column in zip(*batches, strict=True)]


@contextmanager
def reproducible_copy(format):
    """A copy of a stored dataset, with the same names and times wherever it is made."""
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        for file in shutil.copytree(STORED / "data" / format, Path(folder, format)).rglob("*"):
            os.utime(file, (1e9, 1e9))
        os.chdir(folder)
        try:
            yield f"{PORTABLE_CWD}/{format}"
        finally:
            os.chdir(before)


def index_files(format, cache):
    """Each index in a cache, by a name that has its number of sections and its version."""
    files = (file for file in Path(cache, "index").iterdir() if not file.suffix)
    heads = ((file, np.fromfile(file, "<u8", 3)) for file in files)
    return {f"{format}-{sections}.v{version}": file for file, (_, version, sections) in heads}


# A folder with metadata has a folder's index and a table's.
INDEXED = [format for format in FORMATS if format != "metadata"]


# The runs whose keys are stored too, one for each kind of key, and those of groups and of a pack.
KEYED = ["weighted", "text classes", "by total", "by shape", "windows within", "best fit"]


def key_table(name):
    """The name and the bytes of the file that a run's keys are kept in."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, FLATBATCH_CACHE=cache):
        make_loader(name).close()
        [(stored_name, file)] = index_files(f"keys-{name.replace(' ', '-')}", cache).items()
        return stored_name, file.read_bytes()


# Images whose checkpoints are stored too, and how each was made.
CHECKPOINTED = {
    "progressive.jpg": lambda: encoded(picture(120, 90), "JPEG", quality=95, progressive=True),
    "whole.png": lambda: encoded(picture(60, 60)),
}


def checkpoints(name):
    """The name and the bytes of a stored image's checkpoints."""
    data = {"image": [(STORED / "data/images" / name).read_bytes()]}
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, FLATBATCH_CACHE=cache):
        # A second thread would store them again, for the next epoch.
        load(fb.from_columns(data), PHOTO, threads=1)
        [store] = (file for file in Path(cache, "checkpoints").iterdir() if not file.suffix)
        # After the store's header, its one slot and the head of the entry.
        content = store.read_bytes()[32 + 8 + 24 :]
    return f"checkpoints-{Path(name).stem}.v{content[0] % 64}", content


# Those whose shards go through the cache.
UNPACKED = ["webdataset", "mds", "large_parquet", "numpy", "compressed_arrow"]


def add_what_is_new():
    for format in FORMATS + UNPACKED:
        if not (STORED / "data" / format).exists():
            write(format, STORED / "data" / format)

    file = STORED / "runs.json"
    runs = json.loads(file.read_text()) if file.exists() else {}
    for name in [name for name in RUNS if name not in runs]:
        with make_loader(name) as loader:
            loader.set_epoch(2, step=1)
            runs[name] = {"state": loader.state_dict(), "following": next_batches(loader)}
    lines = (f" {json.dumps(name)}: {json.dumps(run)}" for name, run in runs.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    (STORED / "indexes").mkdir(exist_ok=True)
    for format in INDEXED:
        with reproducible_copy(format) as folder:
            open_dataset(format, folder, cache_dir="cache")
            for name, index in index_files(format, "cache").items():
                if not (STORED / "indexes" / name).exists():
                    shutil.copy(index, STORED / "indexes" / name)

    for name, make in CHECKPOINTED.items():
        if not (STORED / "data/images" / name).exists():
            write_files(STORED / "data/images", {name: make()})

    for name, content in [*map(key_table, KEYED), *map(checkpoints, CHECKPOINTED)]:
        if not (STORED / "indexes" / name).exists():
            (STORED / "indexes" / name).write_bytes(content)

    for format in UNPACKED:
        with reproducible_copy(format) as folder:
            list(open_dataset(format, folder, cache_dir="cache"))
            shards = sorted(Path("cache/shards").glob("*.fbshard"))
            if not any(STORED.glob(f"shards/{format}-*/{shards[0].name}")):
                version = len(list(STORED.glob(f"shards/{format}-*"))) + 1
                (target := STORED / f"shards/{format}-{version}").mkdir(parents=True)
                for shard in shards:
                    shutil.copy(shard, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FLATBATCH_CACHE"] = cache
        add_what_is_new()
