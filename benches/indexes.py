"""Measures the time, size and memory of building an index, at two sizes of each kind of dataset.

Each dataset is opened in a new process, first with an empty cache and then with its index.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sized
from pathlib import Path

import flatbatch as fb
from mds_index import write_mds_index


def status_mib(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def cpu_seconds(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def opener(name: str) -> Callable[[str, str], Sized]:
    """The function that opens a dataset, given its path and a cache folder."""
    if name != "mosaic":
        return lambda path, cache: fb.open(path, cache_dir=cache)
    from streaming import StreamingDataset

    return lambda path, cache: StreamingDataset(remote=path, local=cache, batch_size=64)


def measure(name: str, path: str, cache: str) -> dict[str, float]:
    """Opens a dataset. Memory is counted from what the process had before."""
    open_dataset = opener(name)
    heap, rss, opened = status_mib("RssAnon"), status_mib("VmRSS"), threading.Event()
    sampled = {"heap": heap, "cpu": 0.0}

    def watch() -> None:
        while not opened.wait(0.005):
            sampled["heap"] = max(sampled["heap"], status_mib("RssAnon"))
        sampled["cpu"] = cpu_seconds(resource.RUSAGE_THREAD)

    watcher = threading.Thread(target=watch)
    wall, cpu = time.perf_counter(), cpu_seconds(resource.RUSAGE_SELF)
    watcher.start()
    try:
        data = open_dataset(path, cache)
    finally:
        opened.set()
        watcher.join()
    return {
        "records": len(data),
        "wall": time.perf_counter() - wall,
        "cpu": cpu_seconds(resource.RUSAGE_SELF) - cpu - sampled["cpu"],
        "heap": max(sampled["heap"], status_mib("RssAnon")) - heap,
        "rss": status_mib("VmHWM") - rss,
    }


def write_folder(root: Path, files: int) -> Path:
    for label in range(files // 1000):
        folder = root / f"class{label:04}"
        folder.mkdir()
        for file in range(1000):
            (folder / f"image_{file:06}.jpg").touch()
    return root


def write_csv(root: Path, rows: int) -> Path:
    with (root / "table.csv").open("w") as table:
        table.write("id,file,label,weight\n")
        table.writelines(f"{i},img/{i:08}.jpg,{i % 1000},0.{i % 977}\n" for i in range(rows))
    return root / "table.csv"


def write_json_lines(root: Path, rows: int) -> Path:
    line = '{"id": %d, "file": "img/%08d.jpg", "label": %d, "weight": 0.%d}\n'
    with (root / "table.jsonl").open("w") as table:
        table.writelines(line % (i, i, i % 1000, i % 977) for i in range(rows))
    return root / "table.jsonl"


def write_coco(root: Path, images: int) -> Path:
    """As in COCO's own, an image has 7 objects of about 500 bytes each."""
    shape = {"bbox": [1.5, 2.5, 30.25, 40.75], "segmentation": [[123.45, 67.89] * 28]}
    rest = json.dumps({"category_id": 1, "iscrowd": 0, **shape})[1:]
    photos = [
        {"id": i, "file_name": f"{i}.jpg", "height": 480, "width": 640} for i in range(images)
    ]
    (root / "0.jpg").touch()
    with (root / "instances.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(photos)}, "annotations": [')
        for i in range(7 * images):
            file.write(f'{"," if i else ""}{{"image_id": {i % images}, {rest}')
        file.write("]}")
    return root / "instances.json"


def write_mds(root: Path, shards: int) -> Path:
    return write_mds_index(root, [6] * shards)


# Each kind's writer, and its number of records at scale 1.
CASES: dict[str, tuple[Callable[[Path, int], Path], int]] = {
    "folder": (write_folder, 100_000),
    "csv": (write_csv, 1_000_000),
    "jsonl": (write_json_lines, 1_000_000),
    "coco": (write_coco, 12_000),
    "mds": (write_mds, 130_000),
    # The same index, opened by mosaicml-streaming. The larger size takes it about 8 GiB.
    "mosaic": (write_mds, 130_000),
}


def report(name: str, records: int) -> str:
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as cache:
        path = CASES[name][0](Path(root), records)
        command = [sys.executable, __file__, "--measure", name, str(path), cache]
        first = json.loads(subprocess.check_output(command))
        # Mosaic keeps no index of its own, so it does all of that again.
        again = first if name == "mosaic" else json.loads(subprocess.check_output(command))
        size = sum(file.stat().st_size for file in Path(cache).rglob("*") if file.is_file())
    reopen = "" if again is first else f"{again['wall']:.3f}"
    return (
        f"| {name} | {first['records']:,} | {first['wall']:.2f} | {first['cpu']:.2f} "
        f"| {reopen} | {size / 2**20:.1f} | {first['heap']:.1f} | {first['rss']:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(*arguments.measure)))
        return
    print(
        "| Dataset | Records | Index, s | CPU, s | Reopen, s | Index, MiB | Heap, MiB | RSS, MiB |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.only:
        for scale in arguments.scales:
            print(report(name, CASES[name][1] * scale), flush=True)


if __name__ == "__main__":
    main()
