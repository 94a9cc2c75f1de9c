"""What mixes, samplers and batchers cost, in time and memory.

docs/benchmarks/sampling.md has the method.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import flatbatch as fb
from indexes import status_mib

BUCKETS = [(1024, 1024), (896, 1152), (1152, 896), (832, 1216), (1216, 832), (768, 1344)]


def make_loader(data: fb.Dataset, columns: Any, batch_size: int, **options: Any) -> fb.Loader:
    return fb.Loader(data, columns, batch_size, **{"shuffle": True, "tensors": "numpy", **options})


def warm_up() -> float:
    """Gives the heap of Python and the library, once a closed loader has trimmed it."""
    with make_loader(fb.range(9), "_index", 1) as loader:
        next(iter(loader))
    return status_mib("RssAnon")


def command(*arguments: object) -> list[str]:
    """Runs one of ``CHILDREN`` in a new process, which prints its figures as JSON."""
    return [sys.executable, __file__, "--child", json.dumps(arguments)]


def time_large_mix(lanes: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    sizes = rng.multinomial(10**9, rng.dirichlet(np.full(1000, 2))).tolist()
    weights, heap, start = rng.lognormal(size=1000), warm_up(), time.perf_counter()
    parts = [fb.range(size) for size in sizes]
    with_parts, data = status_mib("RssAnon"), fb.mix(parts, weights)

    def made() -> fb.Loader:
        return make_loader(data, ("_index", "_source"), 256, lanes=lanes, rank=3, world_size=8)

    next(iter(loader := made()))
    figures = {"first": time.perf_counter() - start, "resume": 0.0, "heap": 0.0}
    steps = np.linspace(0, len(loader) - 1, 5, dtype=int).tolist()
    for epoch, step in zip((0, 1, 10, 1000, 10**6), steps, strict=True):
        loader.set_epoch(epoch, step)
        state = loader.state_dict()
        loader.close()
        start = time.perf_counter()
        (loader := made()).load_state_dict(state)
        next(iter(loader))
        figures["resume"] = max(figures["resume"], time.perf_counter() - start)
        figures["heap"] = max(figures["heap"], status_mib("RssAnon") - with_parts)
    return figures | {"parts": with_parts - heap}


def large_mix() -> None:
    print("| Lanes | First batch, s | Resume, s | Heap, MiB | The parts' heap, MiB |")
    print("|--:" * 5 + "|")
    for lanes in 0, 64:
        own = json.loads(subprocess.check_output(command("mix", lanes)))
        times = f"{own['first']:.3f} | {own['resume']:.3f}"
        print(f"| {lanes} | {times} | {own['heap']:.2f} | {own['parts']:.2f} |")


def time_keyed_rank(kind: str, path: str) -> dict[str, float]:
    numbers, heap = np.load(path, mmap_mode="r"), warm_up()
    keyed = {"sampler": fb.WeightedSampler, "batcher": fb.LengthBatcher}[kind](numbers)
    start, cpu = time.perf_counter(), time.process_time()
    next(iter(make_loader(fb.range(len(numbers)), "_index", 32, **{kind: keyed})))
    return {"first": time.perf_counter() - start, "cpu": time.process_time() - cpu, "heap": heap}


def run_ranks(kind: str, path: Path, count: int = 4) -> list[dict[str, float]]:
    """Starts a machine's ranks together. Each one's heap is read from outside, for its peak."""
    shared = {"FLATBATCH_CACHE": str(path.with_name("cache")), "WORLD_SIZE": str(count)}
    ranks = [
        subprocess.Popen(
            command("keys", kind, str(path)),
            env={**os.environ, **shared, "LOCAL_WORLD_SIZE": str(count), "RANK": str(rank)},
            stdout=subprocess.PIPE,
        )
        for rank in range(count)
    ]
    peaks = [0.0] * count
    while running := [(n, rank.pid) for n, rank in enumerate(ranks) if rank.poll() is None]:
        for n, pid in running:
            kib = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()
            peaks[n] = max(peaks[n], int(kib[0]) / 1024 if kib else 0)
        time.sleep(0.01)
    figures = [json.loads(rank.communicate()[0]) for rank in ranks]
    return [own | {"heap": peak - own["heap"]} for own, peak in zip(figures, peaks, strict=True)]


def keys(records: int = 100_000_000) -> None:
    print("| Keys | First batch, s | CPU of each rank, s | Peak heap, MiB | A later run, s |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "keys.npy")
        np.save(path, np.ceil(np.random.default_rng(0).lognormal(5, 0.8, records)).astype("f4"))
        for name, kind in ("Weights", "sampler"), ("Lengths", "batcher"):
            ranks, later = run_ranks(kind, path), run_ranks(kind, path)
            first, heap = (max(rank[figure] for rank in ranks) for figure in ("first", "heap"))
            cpu = ", ".join(f"{cpu:.1f}" for cpu in sorted(rank["cpu"] for rank in ranks))
            again = max(rank["first"] for rank in later)
            print(f"| {name} | {first:.1f} | {cpu} | {heap:.1f} | {again:.1f} |", flush=True)


def rates(records: int = 4_000_000, rounds: int = 9) -> None:
    rng = np.random.default_rng(0)

    def table(rows: int) -> fb.Dataset:
        labels, lengths = rng.integers(1000, size=rows), np.ceil(rng.lognormal(5, 0.8, rows))
        x = rng.random((rows, 16), np.float32)
        return fb.from_columns({"x": x, "label": labels, "length": lengths})

    def mix(parts: int) -> fb.Dataset:
        return fb.mix([table(records // parts) for _ in range(parts)], rng.uniform(1, 3, parts))

    data = table(records)
    orders: dict[str, tuple[fb.Dataset, dict[str, Any]]] = {
        "A plain shuffle": (data, {}),
        "A mix of 2": (mix(2), {}),
        "A mix of 10": (mix(10), {}),
        "A mix of 100": (mix(100), {}),
        "`WeightedSampler`": (data, {"sampler": fb.WeightedSampler("length")}),
        "`BalancedSampler`": (data, {"sampler": fb.BalancedSampler("label")}),
        "`GroupSampler`": (data, {"sampler": fb.GroupSampler("label", 4)}),
        "`RepeatSampler`": (data, {"sampler": fb.RepeatSampler(3)}),
        "`LengthBatcher`": (data, {"batcher": fb.LengthBatcher("length")}),
    }
    loaders = {
        name: make_loader(own, ("x", "label"), 1024, threads=2, **options)
        for name, (own, options) in orders.items()
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in orders}
    for _ in range(rounds + 1):
        for name, loader in loaders.items():
            start, cpu = time.perf_counter(), time.process_time()
            for _ in loader:
                pass
            times[name].append((time.perf_counter() - start, time.process_time() - cpu))

    print("| Order | Million records/s | Of a plain shuffle's | CPU ns each |\n|---|--:|--:|--:|")
    plain = np.array(times["A plain shuffle"][1:])[:, 0]
    for name, own in times.items():
        wall, cpu = np.array(own[1:]).T
        print(
            f"| {name} | {records / np.median(wall) / 1e6:.1f} | {np.median(plain / wall):.0%} "
            f"| {np.median(cpu) / records * 1e9:.0f} |"
        )


def padding(records: int = 1_000_000) -> None:
    lengths = np.ceil(np.random.default_rng(0).lognormal(5, 0.8, records))
    print("| Batches | Padding | Batches that come again in the next epoch |\n|---|--:|--:|")
    for name, batch_size, batcher in [
        ("32 rows, shuffled", 32, None),
        ("32 rows, by length", 32, fb.LengthBatcher(lengths)),
        ("By length, with `max_total=8192`", 256, fb.LengthBatcher(lengths, 8192)),
    ]:
        loader = make_loader(fb.range(records), "_index", batch_size, batcher=batcher)
        first, second = ({tuple(sorted(batch.tolist())) for batch in loader} for _ in range(2))
        slots = sum(len(batch) * lengths[list(batch)].max() for batch in first)
        print(
            f"| {name} | {1 - lengths.sum() / slots:.1%} | {len(first & second) / len(first):.1%} |"
        )


def heap_of_buckets(count: int, epochs: int = 30) -> list[float]:
    """The most heap in each epoch."""
    files = []
    for height, width in BUCKETS:
        Image.new("RGB", (width // 4, height // 4)).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    data, photo = fb.from_columns({"image": files * 20}), fb.field("image").decode_image()
    image = photo.resize_to_bucket(BUCKETS[:count]) if count > 1 else photo.resize(BUCKETS[0])
    heap, options = warm_up(), {"batcher": fb.ShapeBatcher(image)} if count > 1 else {}
    loader = make_loader(data, image.to_float(), 8, threads=2, **options)
    return [max(status_mib("RssAnon") for _ in loader) - heap for _ in range(epochs)]


def buckets() -> None:
    print("| Buckets | Peak heap, MiB | Growth after the third epoch, MiB |\n|---|--:|--:|")
    for name, count in ("The largest alone", 1), ("Six", 6):
        heaps = json.loads(subprocess.check_output(command("buckets", count)))
        growth = statistics.median(heaps[-5:]) - statistics.median(heaps[3:8])
        print(f"| {name} | {max(heaps):.0f} | {growth:.2f} |", flush=True)


CHILDREN: dict[str, Callable[..., object]] = {
    "mix": time_large_mix,
    "keys": time_keyed_rank,
    "buckets": heap_of_buckets,
}
TABLES = {table.__name__: table for table in (large_mix, keys, rates, padding, buckets)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(CHILDREN[options.child[0]](*options.child[1:])))
        return
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FLATBATCH_CACHE"] = cache
        for name in options.only:
            TABLES[name]()
            print()


if __name__ == "__main__":
    main()
