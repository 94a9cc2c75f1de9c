"""Workers that die, hang or raise, and parents that end without warning."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import flatbatch as fb
from support.processes import descendants, eventually, is_alive

ALL = list(range(12))
INDEX = fb.field("_index")


def loader_with(fault, **options):
    """Its function calls ``fault`` for record 5."""

    def work(i):
        if i == 5:
            fault()
        return i

    column = INDEX.map(work, dtype="int64", shape=())
    return fb.Loader(fb.range(12), {"x": column}, 2, workers=2, tensors="numpy", **options)


def numbers(batches):
    return [int(number) for batch in batches for number in batch["x"]]


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


DEATHS = {
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "SIGSEGV": segfault,
    "exit status 0": lambda: os._exit(0),
}


@pytest.mark.parametrize("death", DEATHS)
def test_a_sample_whose_worker_dies_is_tried_once_more(death, tmp_path):
    def die(times):
        with open(tmp_path / str(times), "a") as tries:
            tries.write("x")
        if (tmp_path / str(times)).stat().st_size <= times:
            DEATHS[death]()

    once = loader_with(lambda: die(1))
    assert numbers(once) == ALL and once.stats()["workers_died"] == 1

    twice = loader_with(lambda: die(2), on_error="skip")
    batches = iter(twice)
    assert numbers([next(batches), next(batches)]) == [0, 1, 2, 3]
    with pytest.raises(fb.WorkerError, match=f'(?s)column "x".*record 5.*{death}') as raised:
        next(batches)
    assert ("in segfault" in str(raised.value)) == (death == "SIGSEGV")
    assert numbers(twice) == ALL


def test_workers_that_are_killed_from_outside_change_no_byte():
    column = INDEX.map(lambda i: time.sleep(0.001) or np.random.rand())
    expected, killed = (
        fb.Loader(fb.range(200), column, 10, workers=3, tensors="numpy") for _ in "12"
    )
    before, batches = set(descendants()), []
    for step, batch in enumerate(killed):
        batches.append(batch)
        if step == 5:
            _template, *workers = (pid for pid in descendants() if pid not in before)
            os.kill(workers[0], signal.SIGKILL)
            assert eventually(lambda: killed.stats()["workers_died"] == 1)
    np.testing.assert_array_equal(batches, list(expected))


def test_a_killed_template_is_an_error_and_the_next_pass_has_another(tmp_path):
    def kill_template():
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)

    loader = loader_with(kill_template)
    with pytest.raises(fb.WorkerError, match="process that starts the workers has ended"):
        numbers(loader)
    assert numbers(loader) == ALL


def test_a_call_past_the_timeout_is_killed_with_what_it_started(tmp_path):
    def hang_here():
        with subprocess.Popen(["sleep", "100"]) as program:
            (tmp_path / "pid").write_text(str(program.pid))

    with loader_with(hang_here, timeout=1) as loader:
        with pytest.raises(fb.WorkerError, match=r"(?s)record 5.*timeout of 1 s.*in hang_here"):
            numbers(loader)
        assert eventually(lambda: not is_alive((tmp_path / "pid").read_text()))


def test_a_call_that_blocks_all_signals_still_times_out():
    def hang():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        time.sleep(100)

    with pytest.raises(fb.WorkerError, match=r"record 5.*timeout"):
        numbers(loader_with(hang, timeout=0.5))


def test_waiting_for_a_turn_or_for_the_loop_does_not_count_towards_the_timeout():
    column = {"x": INDEX.map(lambda i: time.sleep(0.1) or i, dtype="int64", shape=())}
    batches = iter(fb.Loader(fb.range(12), column, 6, workers=1, timeout=0.8, threads=12))
    assert numbers(batches) == ALL


class NeedsTwo(Exception):
    def __init__(self, what, why):
        super().__init__(f"{what}: {why}")


class Decorates(Exception):
    def __init__(self, what):
        super().__init__(f"bad {what}")


def raising(make):
    def fault():
        raise make()

    return loader_with(fault)


def test_an_exception_arrives_as_itself_however_badly_it_pickles():
    class Local(Exception):
        pass

    def holds_lock():
        error = KeyError("held")
        error.lock, error.code = threading.Lock(), 7
        return error

    for make in (
        lambda: FileNotFoundError(2, "No such file", "a.jpg"),
        lambda: NeedsTwo("a", "b"),
        lambda: Decorates("label"),
        lambda: Local("made in a function"),
        lambda: SystemExit(3),
        holds_lock,
    ):
        with pytest.raises(type(make())) as raised:
            numbers(raising(make))
        assert str(raised.value) == str(make())
        assert "record 5" in raised.value.__notes__[0]
        assert "in fault" in "".join(traceback.format_exception(raised.value))
    assert raised.value.code == 7


def test_an_exception_whose_class_only_the_worker_has_is_described():
    with pytest.raises(fb.WorkerError, match=r"raised .*Fresh: oh no"):
        numbers(raising(lambda: type("Fresh", (Exception,), {})("oh no")))
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        numbers(raising(StopIteration))


def test_closing_ends_a_call_that_hangs_but_lets_a_short_one_finish(tmp_path):
    def write_slowly(seconds):
        (tmp_path / f"begun {seconds}").touch()
        time.sleep(seconds)
        (tmp_path / f"ended {seconds}").touch()

    before = descendants()
    for seconds in (0.1, 100):
        with loader_with(lambda s=seconds: write_slowly(s), prefetch=4) as loader:
            next(iter(loader))
            assert eventually((tmp_path / f"begun {seconds}").exists)
        assert descendants() == before
        assert (tmp_path / f"ended {seconds}").exists() == (seconds < 1)


SCRIPT = """
import os, signal, subprocess, sys, time
import numpy as np
import flatbatch as fb

def work(i):
    if i == 6 and sys.argv[1] == "hangs":
        program = subprocess.Popen(["sleep", "100"])
        print("ready")
        program.wait()
    if i == 6 and sys.argv[1] == "goes on":
        print("ready")
        sys.stdin.readline()
    return np.full(100_000, i)

signal.signal(signal.SIGUSR1, lambda *_: print("saved", flush=True))
column = fb.map(work, "_index")
loaders = [fb.Loader(fb.range(n), column, 2, workers=2, tensors="numpy") for n in (6, 10)]
other, batches = map(iter, loaders)
next(other)
# Python swallows a Ctrl-C that arrives while it frees a batch, so these are kept.
taken = [next(batches) for _ in range(3)]
print("waiting", file=sys.stderr)
print([int(batch[0][0]) for batch in (*taken, *batches)])
"""


def start(mode):
    command = [sys.executable, "-c", SCRIPT, mode]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    parent = subprocess.Popen(command, text=True, start_new_session=True, **pipes)
    assert parent.stdout.readline() == "ready\n"
    return parent


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_and_no_shared_memory_outlives_the_parent(ending):
    named = set(os.listdir("/dev/shm"))
    with start("hangs") as parent:
        # Two templates, their workers, and the program that one of those runs.
        assert eventually(lambda: len(descendants(parent.pid)) == 7)
        tree = descendants(parent.pid)
        assert parent.stderr.readline() == "waiting\n"
        # A terminal sends Ctrl-C to the whole group.
        os.killpg(parent.pid, ending)
        _, errors = parent.communicate(timeout=60)
    assert parent.returncode == -ending
    assert errors.count("Traceback") == (ending == signal.SIGINT)
    # A memfd cannot outlive the processes that have it.
    assert eventually(lambda: not any(map(is_alive, tree)))
    assert set(os.listdir("/dev/shm")) <= named


def test_a_pass_goes_on_after_signals_that_the_parent_handles():
    with start("goes on") as parent:
        # A scheduler signals every process of a job.
        for pid in (*descendants(parent.pid), parent.pid):
            os.kill(pid, signal.SIGUSR1)
        assert parent.stdout.readline() == "saved\n"
        for pid in descendants(parent.pid):
            os.kill(pid, signal.SIGINT)
        assert parent.communicate(timeout=60) == ("[0, 2, 4, 6, 8]\n", "waiting\n")


def test_too_many_workers_for_the_limit_on_files_is_an_error_that_says_so():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    loader = fb.Loader(fb.range(4), INDEX.map(int), workers=150, threads=1, tensors="numpy")
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        with pytest.raises(fb.WorkerError, match=r"(?s)cannot start 150 workers.*ulimit -n"):
            next(iter(loader))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
