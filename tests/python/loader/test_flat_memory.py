"""Memory stays flat in Python. The benchmark fails on growth, and on a planted leak it misses."""

import subprocess
import sys

import pytest

from support.files import ROOT


@pytest.mark.parametrize(
    ("case", "tensors"),
    [("records", "torch"), ("records", "numpy"), ("photos", "torch"), ("loaders", "torch")],
)
def test_memory_stays_flat_with_the_collector_off(case, tensors, photos):
    command = [sys.executable, ROOT / "benches/flat_memory.py", case, photos, "--tensors", tensors]
    subprocess.run([*command, "--photos", "50000"], check=True)
