"""`from_dataset` calls `ds[i]` one at a time, and never deadlocks over it."""

import io
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

import flatbatch as fb
from flatbatch._user import dataset_lock
from support.loading import load

pytestmark = pytest.mark.filterwarnings("error")


class Items:
    def __init__(self, records, item):
        self.records, self.item = records, item

    def __len__(self):
        return self.records

    def __getitem__(self, i):
        return self.item(i)


def seeking():
    """Item i is i, unless another call moves the shared file's position."""
    file = io.BytesIO(bytes(range(256)))

    def item(i):
        file.seek(i)
        time.sleep(0.0005)
        return file.read(1)[0]

    return item


def values(data, threads=4):
    return load(data, "0", threads=threads, prefetch=0).tolist()


def test_calls_that_share_a_file_come_one_at_a_time_unless_thread_safe():
    ds = Items(100, seeking())
    assert values(fb.from_dataset(ds)) == list(range(100))
    assert values(fb.from_dataset(ds, thread_safe=True)) != list(range(100))


def test_subsets_of_one_object_take_turns_in_loaders_joins_probes_and_reads():
    ds = Items(200, seeking())
    halves = [range(100), range(100, 200)]
    first, second = (fb.from_dataset(torch.utils.data.Subset(ds, half)) for half in halves)
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(values, data) for data in (first, second, fb.concat([first, second]))]
        while not all(run.done() for run in runs):
            assert fb.from_dataset(ds)[7] == {"0": 7}
    assert [run.result() for run in runs] == [list(each) for each in (*halves, range(200))]


def test_two_datasets_that_reseed_torch_keep_their_pairs_aligned_and_are_warned_of():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8))
    crop = v2.Compose([v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(), v2.PILToTensor()])

    def pair(_):
        seed = random.getrandbits(31)
        torch.manual_seed(seed)
        image = crop(picture)
        torch.manual_seed(seed)
        return image, crop(picture)

    with pytest.warns(UserWarning, match="calls torch.manual_seed") as warned:
        datasets = [fb.from_dataset(Items(60, pair)) for _ in range(2)]
    assert warned.pop(UserWarning).filename == __file__
    loaders = [fb.Loader(data, ("0", "1"), 10, threads=3) for data in datasets]
    assert all(a.equal(b) for batches in zip(*loaders, strict=True) for a, b in batches)


def test_a_reused_buffer_is_copied_before_the_next_call():
    buffer = np.zeros(200_000, np.int32)

    def item(i):
        buffer[:] = i
        return buffer

    rows = load(fb.from_dataset(Items(60, item), dtype={"0": "int64"}), "0", threads=4)
    assert (rows == np.arange(60)[:, None]).all()


@pytest.mark.parametrize(
    "read", [lambda inner, i: inner[i]["0"], lambda inner, i: inner.select([i]).column("0")[0]]
)
def test_a_dataset_may_read_another_and_is_still_not_reentered(read):
    inner, inside = fb.from_dataset(Items(20, seeking())), threading.Lock()

    def item(i):
        assert inside.acquire(blocking=False)
        value = read(inner, i)
        inside.release()
        return value

    outer = fb.from_dataset(Items(20, item))
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(values, inner)
        assert values(outer) == beside.result() == list(range(20))


def test_a_call_that_waits_for_another_by_way_of_a_thread_is_warned_of(monkeypatch):
    monkeypatch.setattr(dataset_lock, "STALL_TIMEOUT", 0.05)
    inner = fb.from_dataset([5])
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="thread_safe=True"):
        outer = fb.from_dataset(Items(1, lambda i: pool.submit(inner.__getitem__, i).result()))
        assert values(outer) == [5]


def test_a_call_that_runs_a_loader_over_its_own_dataset_ends(monkeypatch):
    monkeypatch.setattr(dataset_lock, "STALL_TIMEOUT", 0.05)
    made = []
    ds = Items(2, lambda i: made[0].select([0]).column("0")[0] + 1 if i and made else 5)
    made.append(fb.from_dataset(ds))
    with pytest.warns(UserWarning, match="has not returned"):
        assert made[0][1] == {"0": 6}


BLOCKED = """
import os, signal, sys, threading, warnings
import flatbatch as fb
from flatbatch._user import callbacks, dataset_lock

callbacks.CLOSE_TIMEOUT = callbacks.EXIT_TIMEOUT = 0.3
dataset_lock.STALL_TIMEOUT = 600
inside, go, calls = threading.Event(), threading.Event(), []

class Items:
    def __len__(self):
        return 1000

    def __getitem__(self, i):
        if 0 < i < 60:
            calls.append(i)
            inside.set()
            go.wait()
        return i

data = fb.from_dataset(Items())
loader = fb.Loader(data.select(range(60)), "0", threads=4, tensors="numpy", prefetch=4)
threading.Thread(target=lambda: [None for _ in loader], daemon=True).start()
threading.excepthook = lambda _: None
inside.wait()
"""
ENDINGS = {
    "exit": "",
    "close": """
loader.close()
go.set()
loader.close()
assert len(calls) == 1
""",
    "fork": """
warnings.simplefilter("ignore")
if not os.fork():
    os._exit(list(fb.Loader(data.select([70]), "0", tensors="numpy")) != [70])
assert os.wait()[1] == 0
""",
    "ctrl-c": """
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    fb.from_dataset([1])
    sys.exit(1)
except KeyboardInterrupt:
    go.set()
assert fb.from_dataset([1])[0] == {"0": 1} and data[70] == {"0": 70}
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_threads_that_wait_for_a_blocked_call_hold_up_no_ending(ending):
    command = [sys.executable, "-c", BLOCKED + ENDINGS[ending]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
