"""Measures a loader's memory in a process of its own."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import flatbatch as fb
from support.files import write_files

# Threads' stacks, Python's objects, and code that runs for the first time.
UNCOUNTED_MIB = 6
ORDINARY_RECORDS = 400


def probe_memory(work, *arguments):
    command, given = (
        [sys.executable, Path(__file__).with_name("memory_probe.py")],
        (work, arguments),
    )
    done = subprocess.run(command, input=pickle.dumps(given), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def spec_of(data, column, **options):
    with fb.Loader(data, {"x": column}, tensors="numpy", **options) as loader:
        return loader.to_json()


def write_outsized_folder(folder, outsized, ordinary, ending):
    files = [*outsized, *[ordinary] * ORDINARY_RECORDS]
    return write_files(folder, {f"{n:04}.{ending}": file for n, file in enumerate(files)})
