"""Token windows, packing and rows of a .npy, beside their peers.

python benches/tokens.py            the tables of docs/benchmarks/tokens.md
python benches/tokens.py scale      packing 10 million documents, and opening 100 GB of tokens

It writes about 1 GB to the folder for temporary files. Packing is compared with TRL's if that is
installed: pip install --no-deps trl.
"""

import argparse
import importlib.util
import itertools
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

import flatbatch as fb

BLOCK, VOCABULARY, ROW = 1024, 50_257, 2048
ROUNDS, SECONDS = 5, 0.15
RNG = np.random.default_rng(0)


def print_table(head: str, rows: Iterable[Iterable[object]]) -> None:
    print(f"\n| {head} |\n|---|{'--:|' * head.count('|')}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def workers_seconds() -> float:
    workers = [child.cpu_times() for child in psutil.Process().children()]
    return float(sum(each.user + each.system for each in workers))


def per_row(cases: dict[str, Iterator[Any]], batch_size: int) -> dict[str, tuple[float, float]]:
    """The median CPU and wall µs of a row. The cases take turns, after a round to warm up."""
    timings: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
    for seconds in [4 * SECONDS, *[SECONDS] * ROUNDS]:
        for name, batches in cases.items():
            rows, others, cpu, wall = 0, workers_seconds(), time.process_time(), time.perf_counter()
            while (elapsed := time.perf_counter() - wall) < seconds:
                next(batches)
                rows += batch_size
            spent = time.process_time() - cpu + workers_seconds() - others
            timings[name].append((1e6 * spent / rows, 1e6 * elapsed / rows))
    return {
        name: (statistics.median(c for c, _ in own[1:]), statistics.median(w for _, w in own[1:]))
        for name, own in timings.items()
    }


def windows(folder: Path) -> None:
    import torch

    path = folder / "train.bin"
    np.tile(RNG.integers(0, VOCABULARY, 10**7, np.uint16), 20).tofile(path)
    # A plain array slices faster than a memmap object does.
    tokens = np.asarray(np.memmap(path, np.uint16, "r"))
    views = np.lib.stride_tricks.sliding_window_view(tokens, BLOCK + 1)[::BLOCK]

    class Windows(torch.utils.data.Dataset[Any]):
        def __len__(self) -> int:
            return len(views)

        def __getitem__(self, index: int) -> Any:
            window = torch.from_numpy(views[index].astype(np.int64))
            return window[:-1], window[1:]

    class Batches(Windows):
        def __getitems__(self, indices: list[int]) -> Any:
            batch = views[indices]
            x, y = batch[:, :-1].astype(np.int64), batch[:, 1:].astype(np.int64)
            return torch.from_numpy(x), torch.from_numpy(y)

    rows = fb.open(path, dtype="uint16").windows(BLOCK + 1, stride=BLOCK)
    ids = fb.field("tokens").cast("int64")
    ours = partial(fb.Loader, rows, (ids[:-1], ids[1:]), 32, shuffle=True, drop_last=True)
    peer = partial(torch.utils.data.DataLoader, batch_size=32, shuffle=True, drop_last=True)
    cases = {
        "flatbatch": endless(ours()),
        "flatbatch, `threads=1`": endless(ours(threads=1)),
        "DataLoader on a memmap, without workers": endless(peer(Windows())),
        "The same, with 2 workers": endless(
            peer(Windows(), num_workers=2, persistent_workers=True)
        ),
        "A batch at a time by `__getitems__`, without workers": endless(
            peer(Batches(), collate_fn=tuple)
        ),
    }
    found = per_row(cases, 32)
    ratio = {name: cpu / found["flatbatch"][0] for name, (cpu, _) in found.items()}
    print_table(
        "Windows of 1,025 tokens | CPU µs each | Wall µs each | CPU, against flatbatch",
        ((name, f"{c:.2f}", f"{w:.2f}", f"{ratio[name]:.1f}x") for name, (c, w) in found.items()),
    )
    path.unlink()


def shuffled(rows: int, batch_size: int) -> tuple[NDArray[np.int64], float]:
    """An epoch's batches of indices, and the CPU µs a row that their permutation takes."""
    begun = time.process_time()
    order = RNG.permutation(rows)[: rows // batch_size * batch_size]
    return order.reshape(-1, batch_size), 1e6 * (time.process_time() - begun) / rows


def arrays(folder: Path) -> None:
    def measure(width: int) -> tuple[object, ...]:
        path, batch_size = folder / f"{width}.npy", 1024
        np.save(path, np.tile(RNG.random((1024, width), np.float32), (2**17 // width, 1)))
        mapped = np.load(path, mmap_mode="r")
        array = np.asarray(mapped)
        ours = fb.Loader(fb.open(path), "value", batch_size, shuffle=True, tensors="numpy")
        order, shuffle = shuffled(len(array), batch_size)
        cases = {
            "ours": endless(ours),
            "indexing": (mapped[each] for each in endless(order)),
            "take": (array.take(each, axis=0) for each in endless(order[::-1])),
        }
        # Both have every page in their tables from the start.
        array[:: max(1024 // width, 1), 0].sum()
        sum(1 for _ in itertools.islice(cases["ours"], 100))
        (cpu, wall), (indexing, _), (take, _) = per_row(cases, batch_size).values()
        path.unlink()
        times = (f"{1e3 * each:.0f}" for each in (cpu, wall, indexing, take, shuffle))
        ratios = (f"{cpu / (peer + shuffle):.2f}" for peer in (indexing, take))
        return f"{len(array):,} of {width} float32", *times, *ratios

    print_table(
        "Shuffled rows of a .npy | CPU ns | Wall ns | `array[rows]` | `take` | NumPy's shuffle"
        " | Against `array[rows]` | Against `take`",
        map(measure, (16, 128, 768)),
    )


def write_megatron_index(path: Path, lengths: NDArray[np.int64]) -> Path:
    with path.open("wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1))
        lengths.astype(np.int32).tofile(file)
        (2 * (np.cumsum(lengths) - lengths)).tofile(file)
        np.arange(len(lengths) + 1).tofile(file)
    return path


def document_lengths(count: int) -> NDArray[np.int64]:
    """Like web text: a median of 400 tokens, and a long tail."""
    return RNG.lognormal(6, 1, count).astype(np.int64) + 1


def packing(folder: Path) -> None:
    lengths = document_lengths(20_000)
    tokens = RNG.integers(1, VOCABULARY, lengths.sum(), np.uint16)
    tokens.tofile(folder / "documents.bin")
    data = fb.open(write_megatron_index(folder / "documents.idx", lengths))

    def row(name: str, kept: int, slots: int, seconds: float | None = None) -> tuple[object, ...]:
        cost = "" if seconds is None else f"{1e6 * seconds / len(lengths):.1f}"
        return name, f"{1 - kept / slots:.3%}", f"{len(tokens) - kept:,}", cost

    def ours(name: str, column: fb.Expr, strategy: Any) -> tuple[object, ...]:
        begun = time.process_time()
        packed = data.pack({"ids": column}, ROW, strategy)
        seconds, rows = time.process_time() - begun, packed.column("ids")
        assert rows.sum(dtype=np.int64) == tokens.sum(dtype=np.int64)
        return row(f"flatbatch, {name}", int(np.count_nonzero(rows)), rows.size, seconds)

    def trls(strategy: str) -> tuple[object, ...]:
        import datasets
        import pyarrow as pa
        from trl.data_utils import pack_dataset

        datasets.disable_progress_bars()
        lists = pa.ListArray.from_arrays(np.r_[0, np.cumsum(lengths)], tokens.astype(np.int32))
        table, begun = datasets.Dataset(pa.table({"ids": lists})), time.process_time()
        packed = pack_dataset(table, ROW, strategy)
        seconds = time.process_time() - begun
        kept = sum(len(chunk.flatten()) for chunk in packed.data["ids"].chunks)
        return row(f"TRL, `{strategy}`", kept, ROW * len(packed), seconds)

    stored, cut = fb.field("tokens"), np.minimum(lengths, ROW).reshape(-1, 8)
    rows = [
        ours("`best_fit`", stored, "best_fit"),
        ours("`best_fit` of a computed column", stored.cast("int64")[:], "best_fit"),
        ours("`concat`", stored, "concat"),
        *map(trls, ("bfd", "bfd_split") if importlib.util.find_spec("trl") else ()),
        row("No packing: batches of 8, padded to their longest", cut.sum(), 8 * cut.max(1).sum()),
    ]
    print_table("Rows of 2,048 tokens | Padding | Tokens lost | CPU µs a document", rows)


def heap_bytes() -> int:
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def with_peak_heap(work: Callable[[], int]) -> dict[str, float]:
    before, cpu = heap_bytes(), time.process_time()
    peak, done = before, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, heap_bytes())

    (watcher := threading.Thread(target=watch)).start()
    try:
        rows = work()
    finally:
        done.set()
        watcher.join()
    heap = (max(peak, heap_bytes()) - before) / 2**20
    return {"rows": rows, "seconds": time.process_time() - cpu, "heap": heap}


def one_scale_case(kind: str, path: str) -> int:
    """Opens the data, and loads 100 shuffled batches."""
    if kind == "windows":
        rows = fb.open(path, dtype="uint16").windows(BLOCK + 1, stride=BLOCK)
    else:
        column = fb.field("tokens") if kind == "stored" else fb.field("tokens")[:]
        rows = fb.open(path).pack({"tokens": column}, ROW)
    loader = fb.Loader(rows, "tokens", 8, shuffle=True, tensors="numpy")
    assert sum(1 for _ in itertools.islice(loader, 100)) == 100
    return len(rows)


def scale(folder: Path) -> list[dict[str, Any]]:
    """Each case at two sizes, in a process of its own. The tokens are in sparse files."""
    results = []
    for kind, sizes in (
        ("stored", (10**6, 10**7)),
        ("computed", (10**6, 10**7)),
        ("windows", (10**10, 10**11)),
    ):
        for size in sizes:
            with tempfile.TemporaryDirectory(dir=folder) as own:
                path = tokens = Path(own, "a.bin")
                tokens.touch()
                if kind == "windows":
                    os.truncate(tokens, size)
                    name = f"Windows over {size / 10**9:.0f} GB"
                else:
                    # Computed tokens are written to the cache, so these documents are short.
                    lengths = document_lengths(size) // (1 if kind == "stored" else 64) + 1
                    os.truncate(tokens, 2 * lengths.sum())
                    path = write_megatron_index(tokens.with_suffix(".idx"), lengths)
                    name = f"Packing {size:,} documents, {kind}, of {lengths.mean():.0f} tokens"
                command = [sys.executable, __file__, "scale", "--one", kind, str(path)]
                output = subprocess.check_output(command, env=os.environ | {"FLATBATCH_CACHE": own})
                results.append({"name": name, **json.loads(output)})
    return results


def main() -> None:
    cases = {"windows": windows, "packing": packing, "arrays": arrays}
    parser = argparse.ArgumentParser(description="Times token windows, packing and .npy rows.")
    parser.add_argument("case", nargs="?", choices=[*cases, "scale"])
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return print(json.dumps(with_peak_heap(partial(one_scale_case, *options.one))))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLATBATCH_CACHE"] = folder
        if options.case == "scale":
            line = "{name}|{rows:,}|{seconds:.2f}|{heap:.1f}"
            rows = (line.format(**each).split("|") for each in scale(Path(folder)))
            return print_table("From a cold cache | Rows | CPU s | Peak heap, MiB", rows)
        for name in [options.case] if options.case else cases:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
