"""The recommender and the forecaster: their batches, their learning, resuming and memory."""

import os
import re
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash

import flatbatch as fb
import recommender
import time_series
from recommender import BUCKETS, DENSE, SPARSE
from support.files import ROOT
from time_series import COLUMNS, FUTURE, PAST, STEPS_PER_SERIES

JOBS = {"recommender": recommender, "time_series": time_series}


@pytest.mark.parametrize(
    ("job", "options", "most"),
    [
        ("recommender", None, 0.5),
        ("recommender", [], 1),
        ("time_series", None, 0.3),
        ("time_series", ["--series", "sensor", "--columns", "temperature", "load"], 0.6),
    ],
)
def test_it_learns_from_its_own_data_and_from_yours(
    job, options, most, tmp_path, monkeypatch, capsys
):
    JOBS[job].generate(tmp_path / "data", 1500)
    arguments = [] if options is None else [str(tmp_path / "data"), *options]
    monkeypatch.setattr(sys, "argv", [job, *arguments])
    JOBS[job].main()
    assert float(re.findall(r"loss (\S+)", capsys.readouterr().out)[-1]) < most


def test_the_recommenders_rows_are_pyarrows(tmp_path):
    recommender.generate(tmp_path / "data", 300)
    rows = pq.read_table(tmp_path / "data").to_pylist()
    [batch] = recommender.make_loader(fb.open(tmp_path / "data"), shuffle=False)

    def bucket(text):
        return BUCKETS if text is None else xxhash.xxh64_intdigest(text.encode()) % BUCKETS

    assert batch["dense"].tolist() == [[row[name] or 0 for name in DENSE] for row in rows]
    assert batch["sparse"].tolist() == [[bucket(row[name]) for name in SPARSE] for row in rows]
    assert batch["label"].tolist() == [row["label"] for row in rows]


def test_the_forecasters_windows_are_numpys(tmp_path):
    time_series.generate(tmp_path / "data", 2 * STEPS_PER_SERIES)
    table = pq.read_table(tmp_path / "data")
    values = np.stack([table[name].to_numpy() for name in COLUMNS], axis=1).astype(np.float32)
    views = np.lib.stride_tricks.sliding_window_view(values.reshape(2, -1, 3), PAST + FUTURE, 1)
    wanted = views.transpose(0, 1, 3, 2).reshape(-1, PAST + FUTURE, 3)
    loader = time_series.make_loader(fb.open(tmp_path / "data"), batch_size=999, tensors="numpy")
    [(past, future)] = loader
    [order] = fb.Loader(loader.dataset, "_index", 999, shuffle=True, tensors="numpy")
    assert sorted(order) == list(range(len(wanted))) and np.isnan(past).any()
    np.testing.assert_array_equal(past, wanted[order, :PAST], strict=True)
    np.testing.assert_array_equal(future, wanted[order, PAST:, 0], strict=True)


@pytest.mark.parametrize("job", JOBS)
def test_it_resumes_exactly(job, tmp_path):
    def loader(threads):
        data = fb.open(tmp_path / "data")
        return JOBS[job].make_loader(data, batch_size=50, threads=threads, tensors="numpy")

    def contents(batches):
        listed = (batch.values() if isinstance(batch, dict) else batch for batch in batches)
        return [
            [xxhash.xxh64_intdigest(column.tobytes()) for column in columns] for columns in listed
        ]

    JOBS[job].generate(tmp_path / "data", 1000)
    list(first := loader(1))
    running = iter(first)
    next(running)
    state, resumed = first.state_dict(), loader(3)
    resumed.load_state_dict(state)
    assert contents([*running, *first]) == contents([*resumed, *resumed])


MEASURE = """
import gc, sys
import pyarrow as pa, pyarrow.parquet as pq
import flatbatch as fb, recommender, time_series
from flat_memory import Case, endless
from pathlib import Path

gc.disable()
folder, epochs, passed = Path(sys.argv[1]), 100, []
for job in recommender, time_series:
    job.generate(path := folder / job.__name__, 4000)
    loader = job.make_loader(fb.open(path), batch_size=256, threads=2)
    rows = len(loader.dataset)
    steps = (len(batch["label" if job is recommender else 0]) for batch in endless(loader))
    passed.append(Case(job.__name__, 10 * rows, epochs * rows, 1, 16).passes(steps))

table = pa.table({"tokens": [[7] * (n % 99) for n in range(4000)], "text": ["text " * 30] * 4000})
with pa.ipc.new_stream(folder / "a.arrow", table.schema) as writer:
    writer.write_table(table, 10)
loader = fb.Loader(fb.open(folder / "a.arrow"), ("text", "tokens"), 256, shuffle=True, threads=2)
steps = (len(text) for text, _ in endless(loader))
passed.append(Case("arrow", 40_000, 400_000, 1, 16).passes(steps))
sys.exit(not all(passed))
"""


def test_memory_is_flat_over_a_hundred_epochs_and_a_planted_leak_is_caught(tmp_path):
    paths = [ROOT / "benches", ROOT / "examples/jobs", os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    subprocess.run([sys.executable, "-c", MEASURE, tmp_path], check=True, env=environment)
