"""Simulates a large job on one machine: start-up, memory, resuming, and the shards fetched.

The dataset is a real MDS index.json without its shards, of which only `_index` is loaded. Each rank
is a real loader, and the one that is timed runs in a new process.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatbatch as fb
from indexes import status_mib
from mds_index import write_mds_index

RANKS_PER_MACHINE = 8
BATCH_SIZE = 32


def make_loader(data: fb.Dataset, rank: int, machines: int, lanes: int) -> fb.Loader:
    return fb.Loader(
        data,
        "_index",
        BATCH_SIZE,
        shuffle=True,
        lanes=lanes,
        rank=rank,
        world_size=machines * RANKS_PER_MACHINE,
        threads=1,
        tensors="numpy",
    )


def measure(folder: str, machines: int, lanes: int) -> dict[str, float]:
    """One rank's times, and its memory beyond that of Python."""
    # Closing a loader trims the heap. Otherwise memory that imports freed would hide its use.
    make_loader(fb.range(1), 1, machines, lanes).close()
    heap, mapped, start = status_mib("RssAnon"), status_mib("RssFile"), time.perf_counter()
    data = fb.open(Path(folder, "data"), cache_dir=Path(folder, "cache"))
    opened = time.perf_counter()
    loader = make_loader(data, 1, machines, lanes)
    next(iter(loader))
    figures = {"open": opened - start, "first": time.perf_counter() - opened, "resume": 0.0}
    for epoch, step in enumerate(np.linspace(0, len(loader) - 1, 5, dtype=int).tolist(), 3):
        loader.set_epoch(epoch, step)
        state = loader.state_dict()
        loader.close()
        start = time.perf_counter()
        loader = make_loader(data, 1, machines, lanes)
        loader.load_state_dict(state)
        next(iter(loader))
        figures["resume"] = max(figures["resume"], time.perf_counter() - start)
    memory = {"heap": status_mib("RssAnon") - heap, "mapped": status_mib("RssFile") - mapped}
    return figures | memory


def measure_in_subprocess(folder: str, machines: int, lanes: int) -> Any:
    command = [sys.executable, __file__, "--measure", folder]
    command += ["--machines", str(machines), "--lanes", str(lanes)]
    return json.loads(subprocess.check_output(command))


def shards_read(
    data: fb.Dataset, ends: NDArray[np.int64], machine: int, machines: int, lanes: int
) -> tuple[int, int]:
    """The shards that a machine reads in an epoch, and the most that it has open at once."""
    first, last = np.full(len(ends), np.iinfo(np.int64).max), np.full(len(ends), -1)
    for rank in range(machine * RANKS_PER_MACHINE, (machine + 1) * RANKS_PER_MACHINE):
        with make_loader(data, rank, machines, lanes) as loader:
            batches = list(loader)
        shards = np.searchsorted(ends, np.concatenate(batches), side="right")
        steps = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
        np.minimum.at(first, shards, steps)
        np.maximum.at(last, shards, steps)
    first, last = np.sort(first[last >= 0]), np.sort(last[last >= 0])
    still_open = np.arange(1, len(first) + 1) - np.searchsorted(last, first)
    return len(first), int(still_open.max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000_000)
    parser.add_argument("--shards", type=int, default=1_300_000)
    parser.add_argument("--machines", type=int, default=64)
    parser.add_argument("--lanes", nargs="+", type=int, default=[64, 512])
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    machines = options.machines
    if options.measure:
        print(json.dumps(measure(options.measure, machines, *options.lanes)))
        return

    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 1.5, options.shards)
    sizes = rng.multinomial(options.records, weights / weights.sum())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").mkdir()
        path = write_mds_index(Path(folder, "data"), sizes.tolist())
        print(
            f"{machines * RANKS_PER_MACHINE} ranks over {options.records:,} records in "
            f"{options.shards:,} shards. The first opening builds the index, in "
            f"{measure_in_subprocess(folder, machines, 0)['open']:.1f} s.\n\n"
            "| Lanes | Open, s | First batch, s | Resume, s | Heap, MiB | Mapped, MiB "
            "| Shards a machine | Of its share | Open at once |\n" + "|--:" * 9 + "|"
        )
        data, ends = fb.open(path, cache_dir=Path(folder, "cache")), sizes.cumsum()
        for lanes in options.lanes:
            rank = measure_in_subprocess(folder, machines, lanes)
            sampled = {0, machines // 2, machines - 1}
            counts = [shards_read(data, ends, machine, machines, lanes) for machine in sampled]
            shards, at_once = np.max(counts, axis=0)
            print(
                f"| {lanes} | {rank['open']:.2f} | {rank['first']:.2f} | {rank['resume']:.2f} "
                f"| {rank['heap']:.1f} | {rank['mapped']:.1f} | {shards:,} "
                f"| {shards * machines / options.shards:.3f} | {at_once} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
