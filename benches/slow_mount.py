"""The training recipe from a mount that adds 3 ms to each open, stat and read, beside DataLoader.

docs/benchmarks.md has the method.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbatch as fb
from compare import loaders, photo_sets
from compare.loaders import Job
from compare.runner import Runner, race, serve

SHIM = Path(__file__).parents[1] / "tests/c/slow_mount.c"
TARS, BATCH_SIZE, THREADS = 1024, 64, 2
# Each is a folder, whether it is slow, and DataLoader's workers or flatbatch's options.
LOADERS: dict[str, tuple[str, bool, int | dict[str, int]]] = {
    "A folder, from the page cache": ("folder", False, {}),
    "The same, with `io_threads=0`": ("folder", False, {"io_threads": 0}),
    "A slow folder": ("folder", True, {}),
    "A slow folder, with `io_threads=0`": ("folder", True, {"io_threads": 0}),
    f"{TARS:,} slow tars": ("tars", True, {}),
    "DataLoader on the slow folder, 2 workers": ("folder", True, 2),
    "DataLoader on the slow folder, 16 workers": ("folder", True, 16),
}


def counter(name: str) -> ctypes.c_long:
    return ctypes.c_long.in_dll(ctypes.CDLL(os.environ["LD_PRELOAD"]), f"slow_mount_{name}")


def make_loader(folder: Path, **options: Any) -> fb.Loader:
    image = fb.field("image", "jpg").decode_image().random_resized_crop(224)
    image = image.random_horizontal_flip().normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
    options = {"shuffle": True, "drop_last": True, "threads": THREADS, **options}
    columns = image, fb.field("label", "cls")
    return fb.Loader(fb.open(folder), columns, BATCH_SIZE, tensors="numpy", **options)


def serve_loader(name: str, root: Path, microseconds: int) -> None:
    folder, is_slow, options = LOADERS[name]
    counter("microseconds").value = microseconds * is_slow
    lengths: Iterator[int]
    if isinstance(options, int):
        job = Job("train", str(root / folder), str(root), options, BATCH_SIZE)
        lengths = map(len, loaders.opencv(job, one_read=True))
    else:
        epochs = loaders.endless(make_loader(root / folder, **options))
        lengths = (len(labels) for _, labels in epochs)
    serve(lengths, options if isinstance(options, int) else THREADS, sys.stdout)


def time_tars(root: Path, microseconds: int) -> dict[str, float]:
    """Builds the index on the slow mount. Then a first epoch finds the JPEGs' checkpoints."""
    counter("microseconds").value, start = microseconds, time.perf_counter()
    records = len(fb.open(root / "tars"))
    seconds, counter("microseconds").value = time.perf_counter() - start, 0
    counter("reads").value = 0
    for _ in make_loader(root / "tars", drop_last=False, prefetch=0):
        pass
    return {"index": seconds, "reads": counter("reads").value / records}


def write_data(photos: Path, root: Path) -> None:
    from webdataset import TarWriter

    folder, _ = photo_sets.make("photos", photos, root)
    files = Job("train", str(folder.rename(root / "folder")), "", 0, 0).files()
    (root / "tars").mkdir()
    for shard in range(TARS):
        with TarWriter(f"{root}/tars/{shard:04}.tar") as tar:
            for key in range(8 * shard, 8 * shard + 8):
                path, label = files[key % len(files)]
                tar.write({"__key__": str(key), "jpg": Path(path).read_bytes(), "cls": label})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="JPEGs in class folders")
    parser.add_argument("--microseconds", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child in LOADERS:
        return serve_loader(options.child, options.folder, options.microseconds)
    if options.child:
        return print(json.dumps(time_tars(options.folder, options.microseconds)))

    with tempfile.TemporaryDirectory() as temporary:
        (root := Path(temporary, "slow")).mkdir()
        library = f"{temporary}/slow_mount.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", SHIM, "-o", library], check=True)
        os.environ.update(LD_PRELOAD=library, FLATBATCH_CACHE=f"{temporary}/cache")
        write_data(options.folder, root)
        for _ in make_loader(root / "folder", drop_last=False):
            pass
        child = [sys.executable, __file__, str(root), f"--microseconds={options.microseconds}"]
        tars = json.loads(subprocess.check_output([*child, "--child=tars"]))
        print(
            f"The first index of {TARS:,} tars takes {tars['index']:.1f} s, and a sample "
            f"{tars['reads']:.2f} reads.\n"
        )
        turns = race(
            list(LOADERS),
            lambda name: Runner(name, [*child, f"--child={name}"]),
            options.rounds,
            options.seconds,
        )

    print("| | Images/s | Of the page cache's | CPU µs each |\n|---|--:|--:|--:|")
    for name, own in turns.items():
        rate, cpu = map(statistics.median, zip(*own, strict=True))
        cached = turns[next(iter(LOADERS))]
        share = statistics.median(a.rate / b.rate for a, b in zip(own, cached, strict=True))
        print(f"| {name} | {rate:,.0f} | {share:.0%} | {cpu * 1e6:,.0f} |")


if __name__ == "__main__":
    main()
