"""The CPU for a recommender's rows from Parquet: 13 dense and 26 sparse columns, and a label.

python benches/tables.py

It writes rows with Criteo's share of nulls and zeros. Each loader gives float32 [B, 13], int64
[B, 26] and the labels, with 0 for a null, on one thread. Each figure is the median of the rounds,
in which the loaders take turns. Measure a release build.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flatbatch as fb
from vision.turns import take_turn

DENSE, SPARSE = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
DENSE_NULLS = [0.45, 0, 0.21, 0.22, 0.03, 0.22, 0.04, 0, 0.04, 0.45, 0.04, 0.77, 0.22]
SPARSE_NULLS = dict.fromkeys([3, 4, 12, 16, 21, 24], 0.03) | dict.fromkeys([19, 20, 25, 26], 0.44)
SPARSE_NULLS |= {6: 0.12, 22: 0.76}
ROWS_PER_FILE = 250_000
BATCH_SIZE = 4096
BUCKETS = 1_000_003


def write_files(folder: Path, rows: int) -> None:
    """One file's rows are drawn, and each file has them in another order."""
    rng, size = np.random.default_rng(0), ROWS_PER_FILE
    columns = {"label": pa.array(rng.random(size) < 0.25).cast(pa.int32())}
    for name, nulls in zip(DENSE, DENSE_NULLS, strict=True):
        counts = rng.lognormal(1, 1.5, size).astype(np.int32)
        columns[name] = pa.array(counts, mask=rng.random(size) < nulls)
    for number, name in enumerate(SPARSE, 1):
        ids = rng.integers(1, 2**32, 10 ** (1 + number % 6))
        ranks = (len(ids) ** rng.random(size)).astype(int) - 1
        columns[name] = pa.array(ids[ranks], mask=rng.random(size) < SPARSE_NULLS.get(number, 0))
    folder.mkdir()
    for number in range(rows // size):
        table = pa.table(columns).take(rng.permutation(size))
        pq.write_table(table, folder / f"{number:03}.parquet")


def ours(data: fb.Dataset, hashed: bool) -> Iterator[int]:
    dense = fb.features(DENSE).fill_missing(0)
    sparse = fb.features(SPARSE, "int64").fill_missing(0)
    columns = dense, sparse.hash(BUCKETS) if hashed else sparse, "label"
    loader = fb.Loader(data, columns, BATCH_SIZE, shuffle=True, lanes=0, threads=1, tensors="numpy")
    return (len(labels) for _, _, labels in chain.from_iterable(repeat(loader)))


def stacked(table: pa.Table, names: list[str], dtype: Any) -> Any:
    # Filling whole columns and transposing them once is faster than writing each with a stride.
    columns = np.empty((len(names), len(table)), dtype)
    for own, name in zip(columns, names, strict=True):
        own[:] = table[name].fill_null(0).to_numpy()
    return np.ascontiguousarray(columns.T)


def with_pyarrow(folder: Path) -> Iterator[int]:
    """It reads a file at a time, and shuffles only within that."""
    files, rng = sorted(folder.iterdir()), np.random.default_rng(0)
    for _ in count():
        for file in rng.permutation(len(files)):
            table = pq.ParquetFile(files[file], memory_map=True).read(use_threads=False)
            labels = table["label"].to_numpy()
            columns = stacked(table, DENSE, np.float32), stacked(table, SPARSE, np.int64), labels
            for rows in np.array_split(rng.permutation(len(table)), len(table) // BATCH_SIZE):
                batch = [column.take(rows, axis=0) for column in columns]
                yield len(batch[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keep the files and their index here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = arguments.folder or Path(temporary)
        if not (folder := root / "rows").exists():
            write_files(folder, arguments.rows)
        start = time.process_time()
        data = fb.open(folder, cache_dir=root / "cache")
        opening = time.process_time() - start
        index_bytes = sum(file.stat().st_size for file in (root / "cache/index").iterdir())
        loaders = {
            "flatbatch | All rows": ours(data, hashed=False),
            "flatbatch, with `hash` | All rows": ours(data, hashed=True),
            f"pyarrow {pa.__version__} and NumPy | Within each file": with_pyarrow(folder),
        }
        rounds = [
            [take_turn(lengths, 2 * ROWS_PER_FILE) for lengths in loaders.values()]
            for _ in range(1 + arguments.rounds)
        ]

    print(
        f"{len(data):,} rows. Opening them took {1e6 * opening / len(data):.2f} µs of CPU a row, "
        f"and their index has {index_bytes / 2**20:,.0f} MiB.\n"
    )
    print("| Loader | Shuffles | CPU µs a row | Wall µs a row |\n|---|---|--:|--:|")
    for name, turns in zip(loaders, zip(*rounds[1:], strict=True), strict=True):
        cpu, wall = (1e6 * statistics.median(times) for times in zip(*turns, strict=True))
        print(f"| {name} | {cpu:.2f} | {wall:.2f} |")


if __name__ == "__main__":
    main()
