"""The vision benchmark counts its workers' CPU, and each of its jobs runs in flat memory."""

import multiprocessing
import os
import subprocess
import sys
import time

import pytest

from support.files import ROOT
from vision.job import FILES
from vision.turns import take_turn


def burn(requests):
    while requests.recv():
        end = time.process_time() + 0.02
        while time.process_time() < end:
            pass


def test_a_turn_counts_the_cpu_that_a_worker_spends_after_the_last_batch():
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("fork").Process(target=burn, args=[theirs])
    worker.start()
    try:
        turn = take_turn(iter(lambda: ours.send(True) or 1, None), 5)
    finally:
        ours.send(False)
        worker.join()
    assert turn.cpu >= 0.019


@pytest.mark.long
@pytest.mark.parametrize("mode", [["--rounds", "1"], ["--check"]], ids=["speed", "memory"])
@pytest.mark.parametrize("job", FILES)
def test_a_vision_job_runs_and_its_memory_is_flat(job, mode, photos):
    paths = [ROOT / "benches", ROOT / "examples/jobs", os.environ.get("PYTHONPATH")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    command = [sys.executable, "-m", "vision", photos, "--jobs", job, *mode]
    subprocess.run(command, check=True, env=environment)
