"""Tokens, packs and arrays take a heap that grows with neither the data nor the epochs."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import flatbatch as fb
from support.files import ROOT


def test_windows_reach_the_end_of_100_gb(tmp_path, cache):
    with open(tmp_path / "a.bin", "wb") as file:
        file.seek(10**11 - 8)
        file.write(np.arange(4, dtype=np.uint16).tobytes())
    rows = fb.open(tmp_path / "a.bin", dtype="uint16").windows(1025)
    assert len(rows) == 5 * 10**10 - 1024 and rows[-1]["tokens"][-5:].tolist() == [0, 0, 1, 2, 3]
    assert sum(file.stat().st_size for file in cache.rglob("index/*")) < 1000
    (tmp_path / "a.bin").unlink()


@pytest.mark.long
def test_ten_times_the_data_takes_the_same_heap(tmp_path):
    from tokens import scale

    results = scale(tmp_path)
    print(results)
    for small, large in zip(results[::2], results[1::2], strict=True):
        assert large["rows"] > 9 * small["rows"]
        # One byte for each further document would be 8.6 MiB.
        assert large["heap"] < small["heap"] + 4


@pytest.mark.long
@pytest.mark.parametrize("job", ["gpt", "chat", "rows"])
def test_memory_stays_flat_over_many_epochs(job, tmp_path):
    folders = [ROOT / name for name in ("benches", "examples/jobs", "tests/python")]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "support.language_memory", job, tmp_path]
    found = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))
    print(found)
    assert found["is_flat"] and found["sees_leaks"]
