"""Reading ahead changes no byte, order or error, and takes the reads off the workers."""

import json
import os
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import flatbatch as fb
from support.files import ROOT, write_files
from support.images import encoded, picture
from support.loading import PHOTO
from support.shards import blob, write_mds, write_numbered, write_tars
from support.sources import SOURCES, write_source


def everything(data, columns, batch_size=5, epochs=2, **options):
    """Each batch as lists, and each error and warning, of whole and of broken-off epochs."""
    seen = []
    options = {"shuffle": True, "tensors": "numpy", "threads": 2, **options}
    with fb.Loader(data, columns, batch_size, **options) as loader, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for epoch in range(epochs + 1):
            try:
                for step, batch in enumerate(loader):
                    seen.append([column.tolist() for column in batch])
                    if (epoch, step) == (1, 1):
                        break
            except fb.Error as error:
                seen.append(str(error))
        return seen, [str(error) for error in loader.errors]


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_its_records_at_any_number_of_readers(kind, tmp_path):
    contents = [blob(n, [40, 30_000, 200_000][n % 7 % 3]) for n in range(33)]
    source = write_source(kind, tmp_path, [contents[:20], contents[20:21], contents[21:]])
    columns = "_index", source.content
    wanted = everything(source.open(), columns, io_threads=0)
    assert all(contents[n] == own for batch in wanted[0] for n, own in zip(*batch, strict=True))
    for options in {"io_threads": 1}, {"io_threads": 9}, {"io_threads": 4, "prefetch": 0}:
        assert everything(source.open(), columns, **options) == wanted


@pytest.fixture
def table(tmp_path):
    """Rows that name photos, of which one is absent, one is no photo and one has no name."""
    files = {f"{n}.jpg": encoded(picture(40 + n, 30, n), "JPEG") for n in range(24) if n != 5}
    rows = [{"file": f"{n}.jpg", "files": [f"{n}.jpg", "0.jpg"]} for n in range(24)]
    rows[17] = {"files": ["1.jpg"]}
    lines = "\n".join(map(json.dumps, rows)).encode()
    return fb.open(write_files(tmp_path, files | {"9.jpg": b"?", "t.jsonl": lines}) / "t.jsonl")


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_errors_draws_and_cached_values_are_the_same(table, on_error):
    def crop(name):
        return name.read_file().decode_image().random_resized_crop(4)

    good = table.select([0, 1, 2])
    columns = (
        "_valid",
        crop(fb.field("file")),
        crop(fb.field("files").random_choice()),
        crop(fb.random_record(good).field("file")),
        fb.field("file").read_file().decode_image().resize((3, 3)).cache(),
    )
    options = {"on_error": on_error, "max_error_rate": 1, "epochs": 4}
    seen, skipped = everything(table, columns, io_threads=6, **options)
    assert (seen, skipped) == everything(table, columns, io_threads=0, **options)
    assert any("5.jpg does not exist" in each for each in skipped or seen)


def test_arrays_and_raw_pixels_come_through_a_reader_whole(tmp_path):
    samples = [{"image": picture(9, 5 + n, n), "x": np.full((n, 2), n, "f2")} for n in range(1, 9)]
    data = fb.open(write_mds(tmp_path / "mds", {"image": "pil", "x": "ndarray"}, samples))
    loader = fb.Loader(data, (PHOTO, "x"), 8, io_threads=3, tensors="numpy")
    for image, x, sample in zip(*next(iter(loader)), samples, strict=True):
        assert np.array_equal(image.transpose(1, 2, 0), sample["image"])
        assert x.dtype == "f2" and np.array_equal(x, sample["x"])
    assert loader.stats()["io_threads"] == 3


def test_users_code_runs_once_for_each_sample_and_only_on_workers(tmp_path):
    threads = []

    class Names:
        def __len__(self):
            return 6

        def __getitem__(self, _):
            threads.append(threading.get_native_id())
            return {"file": str(tmp_path / "a")}

    def same(name):
        threads.append(threading.get_native_id())
        return name

    write_files(tmp_path, {"a": b"content"})
    data = fb.concat([fb.from_dataset(Names()), fb.from_columns({"file": [f"{tmp_path}/a"]})])
    loader = fb.Loader(data, fb.map(same, "file").read_file(), 7, threads=1, io_threads=4)
    threads.clear()
    assert list(next(iter(loader))) == [b"content"] * 7
    assert len(threads) == 6 + 7 and len(set(threads)) == 1


def test_readers_give_way_when_memory_is_short(tmp_path):
    data = fb.open(write_numbered("webdataset", tmp_path, [12], record_bytes=1 << 20))
    options = {"threads": 1, "tensors": "numpy", "memory_limit": "7MiB", "prefetch": 1}
    for io_threads in 0, 32:
        loader = fb.Loader(data, "bin", io_threads=io_threads, **options)
        assert all(loader_batch[0] == blob(n, 1 << 20) for n, loader_batch in enumerate(loader))


ON_A_SLOW_MOUNT = """
import ctypes, json, os, sys, zlib, flatbatch as fb
shim = ctypes.CDLL(os.environ["LD_PRELOAD"])
delay, reads, by_workers = (
    ctypes.c_long.in_dll(shim, f"slow_mount_{name}")
    for name in ("microseconds", "reads", "calls_by_workers")
)
delay.value, epochs = int(sys.argv[2]), []
data = fb.open(sys.argv[1])
columns = fb.field("cls", "label"), fb.field("image")
loader = fb.Loader(data, columns, 16, shuffle=True, threads=2, tensors="numpy")
for epoch in range(12):
    if epoch == 6:
        delay.value = 0
    reads.value = by_workers.value = checksum = 0
    for labels, files in loader:
        checksum = zlib.crc32(files.data, zlib.crc32(labels, checksum))
    stats, files = loader.stats(), len(os.listdir("/proc/self/fd"))
    figures = {"checksum": checksum, "reads": reads.value, "by_workers": by_workers.value}
    epochs.append(figures | stats | {"files": files})
print(json.dumps(epochs))
"""


@pytest.fixture(scope="module")
def on_a_slow_mount(tmp_path_factory):
    library = tmp_path_factory.mktemp("mount") / "slow_mount.so"
    source = ROOT / "tests/c/slow_mount.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)

    def run(folder, microseconds, cache):
        env = {**os.environ, "LD_PRELOAD": str(library), "FLATBATCH_CACHE": str(cache)}
        command = [sys.executable, "-c", ON_A_SLOW_MOUNT, folder, str(microseconds)]
        epochs = json.loads(subprocess.check_output(command, env=env, timeout=300))
        return {name: [epoch[name] for epoch in epochs] for name in epochs[0]}

    return run


@pytest.mark.parametrize("kind", ["folder", "tars", "mds"])
def test_readers_come_and_go_with_the_latency(kind, on_a_slow_mount, tmp_path):
    folder, count = tmp_path / "slow/data", 640
    samples = [{"__key__": str(n), "cls": n, "image": blob(n, 20_000)} for n in range(count)]
    if kind == "folder":
        names = [f"{n % 70}/{'a/b/' * (n % 3)}{n}.png" for n in range(count)]
        write_files(folder, {name: blob(n, 20_000) for n, name in enumerate(names)})
    elif kind == "tars":
        write_tars(folder, [samples[first::40] for first in range(40)])
    else:
        write_mds(folder, {"cls": "int", "image": "bytes"}, samples, size_limit=1 << 20)
    fast = on_a_slow_mount(folder, 0, tmp_path / "first")
    slow = on_a_slow_mount(folder, 2000, tmp_path / "second")

    assert slow["checksum"] == fast["checksum"] and len(set(fast["checksum"])) == 12
    assert not any(fast["io_threads"]) and min(slow["io_threads"][:6]) > 4
    assert not any(slow["by_workers"][1:6]) and slow["bottleneck"][5] == "storage"
    assert slow["io_threads"][-1] == 0 < slow["by_workers"][-1]
    # MDS has a table of offsets in each shard. Reading runs ahead of each epoch's end.
    reads = sum(fast["reads"][1:]) / 11 / count
    assert reads == pytest.approx(2 if kind == "mds" else 1, abs=0.02)
    # Each worker may be in the middle of a read.
    assert slow["files"][-1] <= fast["files"][-1] + 2
