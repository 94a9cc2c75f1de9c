"""Every way to end a loader in the middle of a user's code, each in a process of its own."""

import subprocess
import sys

import pytest

START = """
import os, signal, sys, threading, time
import flatbatch as fb
from flatbatch._user import callbacks

callbacks.CLOSE_TIMEOUT = callbacks.EXIT_TIMEOUT = PATIENCE
inside, lock, loaders, running = threading.Event(), threading.Lock(), [], set()

def code(i):
    # It is begun only once the first batch is out, which a dataset's lock would else hold up.
    if i == 4:
        running.add(i)
        inside.set()
        WORK
        running.remove(i)
    return i

class Items:
    def __len__(self):
        return 1000

    def __getitem__(self, i):
        return code(i)

def start():
    data, column = SOURCE
    loaders.append(fb.Loader(data, column, threads=2, prefetch=4, tensors="numpy"))
    batches = iter(loaders[0])
    next(batches)
    inside.wait()
    return batches
"""
SOURCES = {
    "map": "fb.range(1000), fb.map(code, '_index')",
    "dataset": "fb.from_dataset(Items()), '0'",
}
WORKS = {
    "brief": ("time.sleep(0.2)", 60),
    "blocked": ("threading.Event().wait()", 0.1),
    "spinning": ("while True: pass", 0.1),
    "waking": ("while True: time.sleep(0.0001)", 0.1),
}


def run(source, work, patience, script):
    start = START.replace("SOURCE", SOURCES[source]).replace("WORK", work)
    command = [sys.executable, "-c", start.replace("PATIENCE\n", f"{patience}\n") + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def succeeds(*arguments):
    result = run(*arguments)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("work", WORKS)
@pytest.mark.parametrize("source", SOURCES)
def test_leaving_the_interpreter(source, work):
    result = run(source, *WORKS[work], "batches = start(); sys.exit(7)")
    assert (result.returncode, result.stderr) == (7, "")


@pytest.mark.parametrize("work", ["blocked", "spinning"])
def test_ctrl_c(work):
    script = """
batches = start()
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
with loaders[0]:
    list(batches)
"""
    result = run("map", *WORKS[work], script)
    assert result.returncode == -2 and result.stderr.endswith("KeyboardInterrupt\n")


def test_close_waits_for_the_code_and_ends_the_threads():
    script = """
start(); loaders[0].close()
assert not running and len(sys._current_exceptions()) == 1
"""
    succeeds("map", *WORKS["brief"], script)


@pytest.mark.parametrize("source", SOURCES)
def test_dropping_a_loader_under_a_lock_that_its_code_wants(source):
    script = """
threads = lambda: len(os.listdir("/proc/self/task"))
before = threads()
with lock:
    start()
    loaders.clear()
while threads() > before or fb._native.lib.objects:
    time.sleep(0.01)
"""
    succeeds(source, "lock.acquire()", 60, script)


@pytest.mark.parametrize("ending", ["loaders.clear()", "loaders.pop().close()"])
@pytest.mark.parametrize("source", SOURCES)
def test_the_code_itself_ends_its_loader(source, ending):
    script = """
with lock:
    start()
while running:
    time.sleep(0.01)
"""
    succeeds(source, f"lock.acquire(); {ending}", 600, script)


def test_a_child_of_fork_exits_without_waiting_for_its_parents_code():
    script = """
import warnings; warnings.simplefilter("ignore")
with lock:
    start()
    if not os.fork():
        sys.exit(list(fb.Loader(fb.range(1), fb.map(abs, "_index"), tensors="numpy")) != [0])
    assert os.wait()[1] == 0
"""
    succeeds("map", "lock.acquire()", 600, script)
