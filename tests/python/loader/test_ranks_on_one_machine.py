"""What the ranks of one machine share: cores, memory and indexes."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler

import pytest

import flatbatch as fb
from mds_index import write_mds_index
from support.servers import serving


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for name in os.environ:
        if (
            name.startswith(("SLURM_", "OMPI_", "MPI_", "MV2_", "MASTER_"))
            or "PROXY" in name.upper()
        ):
            monkeypatch.delenv(name)


def stats(**options):
    with fb.Loader(fb.range(9), "_index", tensors="numpy", **options) as loader:
        return loader.stats()


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        ("LOCAL_WORLD_SIZE=4", 4),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=3", 3),
        ("MPI_LOCALNRANKS=5", 5),
        ("SLURM_NODEID=1 SLURM_STEP_TASKS_PER_NODE=8(x2),6,2(x3)", 8),
        ("SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=8(x2),6,2(x3)", 6),
        ("SLURM_NODEID=5 SLURM_STEP_TASKS_PER_NODE=8(x2),6,2(x3)", 2),
        ("SLURM_NODEID=0 SLURM_STEP_TASKS_PER_NODE=1(x2) LOCAL_WORLD_SIZE=4", 4),
        ("SLURM_NODEID=0 SLURM_TASKS_PER_NODE=8", 1),
        ("MASTER_ADDR=localhost", 16),
        ("MASTER_ADDR=node7", 1),
        ("LOCAL_WORLD_SIZE=none", 1),
    ],
)
def test_the_ranks_of_a_machine_share_its_memory_and_cores(variables, ranks, monkeypatch):
    alone = stats()
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    shared = stats(rank=1, world_size=16)
    assert shared["memory_limit"] == alone["memory_limit"] // ranks
    assert max(alone["threads"] // ranks, 1) <= shared["threads"] <= max(os.cpu_count() // ranks, 1)


def test_threads_follow_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert stats()["threads"] == 1
    finally:
        os.sched_setaffinity(0, cores)
    assert stats()["threads"] <= len(cores)


RANK = """
import os, sys
os.sched_setaffinity(0, map(int, sys.argv[1:]))
import flatbatch as fb
print("bound", flush=True)
input()
print(fb.Loader(fb.range(9), "_index", tensors="numpy").stats()["threads"], flush=True)
input()
"""


@pytest.mark.parametrize("is_shared", [False, True])
def test_cores_that_torchrun_has_bound_are_divided_once(is_shared):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 4 or stats()["threads"] < len(cores):
        pytest.skip("it needs four cores, and no quota")
    half = len(cores) // 2
    sets = [cores[:half], cores[:half] if is_shared else cores[half : 2 * half]]
    env = {**os.environ, "LOCAL_WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    commands = ([sys.executable, "-c", RANK, *map(str, each)] for each in sets)
    ranks = [subprocess.Popen(command, env=env, **pipes) for command in commands]
    for wanted in ("bound", half // 2 if is_shared else half):
        assert [rank.stdout.readline() for rank in ranks] == [f"{wanted}\n"] * 2
        for rank in ranks:
            rank.stdin.write("\n")
    assert [rank.wait(60) for rank in ranks] == [0, 0]


@pytest.mark.parametrize(("caches", "builds"), [("aaaa", 1), ("abcd", 4)])
def test_ranks_that_open_a_new_dataset_at_once_build_its_index_once(caches, builds, tmp_path):
    manifest = (write_mds_index(tmp_path, [3] * 100) / "index.json").read_bytes()
    together, reads = threading.Barrier(4, timeout=120), []

    class Manifest(BaseHTTPRequestHandler):
        def describe(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(manifest)))
            self.send_header("ETag", '"1"')
            self.end_headers()

        def do_HEAD(self):
            together.wait()
            self.describe()

        def do_GET(self):
            reads.append(self.path)
            # The first reader is held up, so that the others find no index either.
            threading.Event().wait(0.3)
            self.describe()
            self.wfile.write(manifest)

    script = "import sys, flatbatch as fb; print(len(fb.open(sys.argv[1], 'mds', sys.argv[2])))"
    with serving(Manifest) as server:
        command = [sys.executable, "-c", script, f"{server.url}/index.json"]
        ranks = [subprocess.Popen([*command, tmp_path / c], stdout=subprocess.PIPE) for c in caches]
        assert [rank.communicate()[0] for rank in ranks] == [b"300\n"] * 4
    assert len(reads) == builds
