"""Any number of datasets fits in the process's limit on open files."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

import flatbatch as fb
from support.servers import serving
from support.shards import NUMBERED, numbers_of, write_numbered
from support.sources import SOURCES, write_source

READER = """
import json, os, resource, sys, flatbatch as fb
parts, field, limit, taken = json.load(sys.stdin)
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
data = fb.concat([fb.open(path, **options) for path, options in parts])
own = [os.dup(0) for _ in range(taken - len(os.listdir("/proc/self/fd")))]
with fb.Loader(data, field, 16, shuffle=True, lanes=0, threads=4, tensors="numpy") as loader:
    print(sum(len(batch) for _ in range(2) for batch in loader) // 2)
"""


def records_read(parts, field, limit, taken=0):
    given = json.dumps([parts, field, limit, taken], default=str)
    command = [sys.executable, "-c", READER]
    return int(subprocess.run(command, input=given, text=True, check=True, stdout=-1).stdout)


@pytest.mark.parametrize("kind", SOURCES)
def test_more_datasets_than_the_process_may_open_files(kind, tmp_path):
    source = write_source(kind, tmp_path / "data", [[b"a", b"b"], [b"c"]])
    field = "file" if kind == "table" else "image"
    assert records_read([(source.path, source.options)] * 70, field, 64) == 210


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("datasets", "limit"), [(8, 1024), (1, 128)])
def test_datasets_of_many_shards(datasets, limit, compressed, tmp_path):
    folder = write_numbered("webdataset", tmp_path / "0", [2] * 150, compressed=compressed)
    parts = [shutil.copytree(folder, tmp_path / f"copy{n}") for n in range(datasets)]
    assert records_read([(part, {}) for part in parts], "cls", limit) == datasets * 300


def test_shards_make_way_when_the_program_has_most_files_open(tmp_path):
    folder = write_numbered("mds", tmp_path / "data", [2] * 150)
    assert records_read([(folder, {})], "cls", 128, taken=110) == 300


def test_remote_datasets_share_a_bound_on_their_connections(tmp_path):
    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = write_numbered("mds", tmp_path / "data", [2, 2])
    with serving(partial(Files, directory=folder)) as server:
        assert records_read([(f"{server.url}/index.json", {})] * 24, "cls", 64) == 96


def test_a_dropped_dataset_closes_its_files(tmp_path):
    def open_shards():
        links = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
        return sum(os.path.realpath(link).startswith(str(tmp_path)) for link in links)

    data = fb.open(write_numbered("webdataset", tmp_path / "data", [2] * 20))
    with fb.Loader(data, NUMBERED, 8, tensors="numpy") as loader:
        assert numbers_of(loader) == list(range(40))
    assert open_shards() == 20
    del data, loader
    assert open_shards() == 0
