"""``Loader(workers=)``: the same bytes however they are run, and memory that stays bounded."""

import functools
import gc
import itertools
import multiprocessing
import os
import random
import sys
import threading
import time

import numpy as np
import pytest
import torch

import flatbatch as fb
from support.loading import PHOTO, load
from support.processes import descendants, own_memory, shared_buffers

MIB = 2**20
INDEX = fb.field("_index")
LEAKED = []
pytestmark = pytest.mark.filterwarnings("error")


def loader_of(data, columns, batch_size=4, **options):
    return fb.Loader(data, columns, batch_size, **{"tensors": "numpy", "workers": 2, **options})


def rows(batches):
    return np.concatenate(list(batches))


def draws(*_):
    uniform = [random.random(), np.random.rand(), torch.rand(()).item()]
    # These keep a second number for the next call.
    return np.array([*uniform, random.gauss(0, 1), np.random.randn(), torch.randn(()).item()])


class Augmented:
    def __init__(self, leak=0):
        self.leak = leak

    def __len__(self):
        return 40

    def __getitem__(self, i):
        LEAKED.append(b"x" * self.leak)
        return {"draws": draws()}


def augmented(leak=0, **options):
    data = fb.from_dataset(Augmented(leak))
    LEAKED.clear()
    again = fb.field("draws").map(lambda d: np.append(d, draws()), shape=12)
    column = again.map(lambda d: np.append(d, draws()), shape=18)
    return loader_of(data, column, shuffle=True, **options)


def test_users_draws_are_the_same_at_any_workers_across_replacements_and_after_a_resume():
    one = augmented(workers=1)
    expected = [rows(one), rows(one)]
    # No two samples, epochs, functions or generators share their numbers.
    assert len(np.unique(np.float32(expected))) > 0.995 * np.size(expected)
    for options in ({"workers": 2, "batch_size": 7}, {"workers": 5, "threads": 1}):
        loader = augmented(**options)
        np.testing.assert_array_equal([rows(loader), rows(loader)], expected)

    replaced = augmented(leak=MIB, worker_growth="3MiB")
    np.testing.assert_array_equal(rows(replaced), expected[0])
    assert replaced.stats()["workers_replaced"] >= 2 and replaced.stats()["workers_died"] == 0

    list(itertools.islice(replaced, 3))
    resumed = augmented(workers=3)
    resumed.load_state_dict(replaced.state_dict())
    np.testing.assert_array_equal(rows(resumed), expected[1][12:])
    assert not np.isin(rows(augmented(seed=1))[:, 0], expected).any()


def test_a_record_that_comes_twice_and_each_view_draw_anew():
    twice = fb.from_dataset(Augmented()).select([3, 3])
    views = fb.field("draws").views(2).map(draws, shape=6)
    own, viewed = load(twice, ("draws", views), workers=1)
    assert len({*own[:, 0], *viewed[..., 0].ravel()}) == 6


def test_the_parents_generators_are_left_alone():
    loader = augmented()
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    rows(loader)
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert before == after


def test_workers_give_what_threads_give(photos):
    offset = 3

    def tint(pixels, label, rng):
        pixels[..., label % 3] = rng.integers(200) + offset
        return {"image": pixels, "name": f"class {label}", "none": None if label else 1}

    tinted = PHOTO.resize(40).map(tint, "label", rng=True)
    columns = tinted["image"].center_crop(32), tinted["name"], tinted["none"].fill_missing(7)
    for got, expected in zip(
        *(load(fb.open(photos).select(range(0, 40, 5)), columns, workers=n) for n in (2, 0)),
        strict=True,
    ):
        np.testing.assert_array_equal(list(got), list(expected))


def test_calls_run_in_all_the_workers_which_end_with_the_pass():
    before, buffers = descendants(), shared_buffers()
    pid = INDEX.map(lambda _: time.sleep(0.01) or os.getpid(), dtype="int64", shape=())
    loader, pids = loader_of(fb.range(10**6), pid, workers=3), set()
    assert descendants() == before
    for batch in itertools.islice(loader, 2000):
        if len(pids := pids | set(batch)) == 3:
            break
    assert len(pids) == 3 and pids < set(descendants())
    del loader, batch
    assert (descendants(), shared_buffers()) == (before, buffers)
    finished = loader_of(fb.range(4), pid)
    rows(finished)
    assert (descendants(), shared_buffers()) == (before, buffers)


def test_no_sample_needs_the_parents_gil():
    counter = multiprocessing.RawValue("q")

    def count(i):
        counter.value += 1
        return i

    with loader_of(
        fb.range(500), INDEX.map(count, dtype="int64", shape=()), 100, workers=1, prefetch=4
    ) as loader:
        batches = iter(loader)
        next(batches)
        # `in` on an iterator of C functions runs no bytecode, and so never lets go of the GIL.
        values = map(getattr, itertools.repeat(counter, 10**9), itertools.repeat("value"))
        assert 500 in values


def test_each_pass_sees_what_has_changed_since_the_last():
    scale = [1]
    loader = loader_of(fb.range(4), INDEX.map(lambda i: i * scale[0]))
    assert rows(loader).tolist() == [0, 1, 2, 3]
    next(iter(loader))
    scale[0] = 10
    assert rows(loader).tolist() == [0, 10, 20, 30]


def test_workers_do_not_share_the_position_of_an_open_file(tmp_path):
    np.arange(200).tofile(tmp_path / "records")

    class Seeking(list):
        file = None

        def __getitem__(self, i):
            # `from_dataset` reads some items, and so opens it in the parent.
            self.file = self.file or open(tmp_path / "records", "rb", buffering=0)  # noqa: SIM115
            self.file.seek(8 * i)
            time.sleep(0.001)
            return int.from_bytes(self.file.read(8), "little")

    ds = Seeking(range(200))
    assert rows(loader_of(fb.from_dataset(ds), "0", workers=4)).tolist() == list(range(200))
    ds.file.close()


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_managers_list_can_be_read():
    with multiprocessing.get_context("fork").Manager() as manager:
        data = fb.from_dataset(manager.list(range(200)))
        assert rows(loader_of(data, "0", workers=3, timeout=20)).tolist() == list(range(200))


def test_a_worker_may_read_another_dataset_and_run_a_loader():
    inner = fb.from_dataset([(i * i,) for i in range(8)])
    column = INDEX.map(lambda i: inner[i]["0"] + load(inner, "0").sum())
    assert rows(loader_of(fb.range(8), column)).tolist() == [i * i + 140 for i in range(8)]


def test_workers_start_while_other_loaders_hold_locks_in_users_code(photos):
    lock, done = threading.Lock(), threading.Event()

    def locked(i):
        with lock:
            time.sleep(0.002)
        return i

    def keep_loading(loader):
        while not done.wait(0.005):
            list(itertools.islice(loader, 2))

    column = INDEX.map(locked, dtype="int64", shape=())
    others = [loader_of(fb.range(20), column, workers=0, threads=2)]
    others += [loader_of(fb.open(photos), "image", workers=0, threads=1)]
    others += [loader_of(fb.range(20), column, timeout=20)]
    threads = [threading.Thread(target=keep_loading, args=[other]) for other in others]
    loader = loader_of(fb.range(8), column, timeout=20)
    try:
        for thread in threads:
            thread.start()
        for _ in range(5):
            assert rows(loader).tolist() == list(range(8))
    finally:
        done.set()
        for thread in threads:
            thread.join()


def allocate(i):
    LEAKED.append(bytearray(b"x") * (MIB // 8))


def make_cycle(i):
    cycle = [bytearray(b"x") * (MIB // 8)]
    cycle.append(cycle)


@pytest.mark.parametrize("leak", ["allocates", "makes cycles", "touches"])
def test_a_worker_stays_within_its_growth(leak):
    # Each of these is on a page of its own.
    inherited = [b"x" * 4096 + bytes([i % 256]) for i in range(32 * 400)]
    leaks = {"allocates": allocate, "makes cycles": make_cycle}
    leaks["touches"] = lambda i: sum(map(len, inherited[32 * i : 32 * i + 32]))

    def growth(bound):
        first = []

        def work(i):
            gc.disable()
            leaks[leak](i)
            if i % 8 and first:
                return 0
            first.append(own_memory())
            return first[-1] - first[0]

        column = INDEX.map(work, dtype="int64", shape=())
        loader = loader_of(fb.range(400), column, workers=1, worker_growth=bound)
        return rows(loader).max(), loader.stats()["workers_replaced"]

    grown, replaced = growth(16 * MIB)
    assert 10 * MIB < grown <= 16 * MIB and 2 <= replaced <= 5
    grown, replaced = growth("1GiB")
    assert grown > 45 * MIB and replaced == 0


def test_what_a_worker_loads_once_or_frees_again_is_no_growth():
    model = []

    def work(i):
        model[:] = model or [b"x" * 16 * MIB]
        return len([b"x" * (64 << 10) + bytes([k]) for k in range(200)])

    column = INDEX.map(work, dtype="int64", shape=())
    loader = loader_of(fb.range(20), column, workers=1, worker_growth="8MiB")
    rows(loader)
    assert loader.stats()["workers_replaced"] == 0


def test_shared_memory_counts_against_the_limit_and_is_not_in_dev_shm():
    def used(workers):
        column = INDEX.map(lambda _: np.zeros(4 * MIB, np.uint8)).map(len)
        with loader_of(fb.range(9), column, 1, workers=workers, threads=1, prefetch=0) as loader:
            batches = iter(loader)
            next(batches)
            return loader.stats()["memory_in_use"], os.statvfs("/dev/shm").f_bfree

    (alone, free), (with_buffer, still_free) = used(0), used(1)
    assert with_buffer >= alone + 4 * MIB and free - still_free < 256

    sized = INDEX.map(lambda i: np.zeros(64 * MIB if i == 5 else 1, np.uint8))
    batches = iter(loader := loader_of(fb.range(9), sized, 1, memory_limit="16MiB"))
    assert len(list(itertools.islice(batches, 5))) == 5
    with pytest.raises(fb.MemoryLimitError, match="record 5"):
        next(batches)
    assert loader.stats()["memory_in_use"] <= 16 * MIB


def spin(i):
    end = time.thread_time() + 0.004
    while time.thread_time() < end:
        pass
    return i


def test_stats_name_python_and_say_what_to_do():
    for workers, advice in ((0, "Pass workers="), (1, "more workers")):
        rows(loader := loader_of(fb.range(24), INDEX.map(spin), workers=workers))
        stats = loader.stats()
        assert stats["bottleneck"] == "python" and advice in stats["advice"]
        assert stats["workers"] == workers and stats["seconds_in_python"] >= 24 * 0.004


def test_stats_blame_the_gil_and_not_the_model_for_a_step_that_waits_for_it(monkeypatch):
    made = []

    def verdict(work):
        column = INDEX.map(lambda i: made.append(work(i)) or i, dtype="int64", shape=())
        made.clear()
        with loader_of(fb.range(10**6), column, 2, workers=0, threads=1) as loader:
            for step, _ in enumerate(itertools.islice(loader, 40)):
                # As a step of many small torch ops does, it gives the GIL up until all is made.
                while len(made) < 2 * (step + 3):
                    time.sleep(0.0001)
                time.sleep(0.005 if work is int else 0)
            return loader.stats()

    assert verdict(int)["bottleneck"] != "gil"
    # On a busy machine, the function gets a core for little of the time.
    monkeypatch.setattr("flatbatch._loader.stats.MAX_STALLED_SHARE", 0.001)
    held_up = verdict(spin)
    assert held_up["bottleneck"] == "gil" and "workers=" in held_up["advice"]


def test_a_preview_shows_the_next_samples_as_workers_draw_them():
    noise = INDEX.map(lambda _: np.random.randint(0, 256, (8, 8, 3), np.uint8), shape=(8, 8, 3))
    loader = loader_of(fb.range(4), noise.resize((8, 8)))
    assert loader.preview()._repr_png_() == loader.preview()._repr_png_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "workers must be from 0"),
        ({"workers": 1.5}, "workers must be from 0"),
        ({"timeout": 0}, "timeout must be a positive"),
        ({"worker_growth": "much"}, "worker_growth: .*not a size"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(fb.SpecError, match=message):
        loader_of(fb.range(4), INDEX.map(int), **options)


def test_options_that_have_no_effect_are_warned_of():
    with pytest.warns(UserWarning, match="workers has no effect") as caught:
        assert rows(loader_of(fb.range(2), "_index")).tolist() == [0, 1]
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="no use for timeout"):
        loader_of(fb.range(2), INDEX.map(int), workers=0, timeout=5)


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_drawing_from_a_generator_that_the_workers_copy_is_warned_of(make):
    class Noisy(Augmented):
        def __getitem__(self, i):
            return self.noise[0].random()

    ds = Noisy()
    ds.noise, rng = [make(0)], make(1)
    with pytest.warns(UserWarning, match="generator of its own, Noisy.noise") as caught:
        list(loader_of(fb.from_dataset(ds), "0"))
    assert len(caught) == 1 and caught[0].filename == __file__
    with pytest.warns(UserWarning, match="generator of its own, rng"):
        list(loader_of(fb.range(8), INDEX.map(lambda _: rng.random())))


def test_the_template_keeps_no_copy_of_the_loaders_batches():
    before = descendants()
    column = INDEX.map(lambda i: np.full(4 * MIB, i, np.uint8), dtype="uint8", shape=4 * MIB)
    loader = loader_of(fb.range(24), column, workers=1)
    assert sum(1 for _ in loader) == 6
    batches = iter(loader)
    assert sum(1 for _ in itertools.islice(batches, 5)) == 5
    template, _worker = (pid for pid in descendants() if pid not in before)
    assert own_memory(template) < 24 * MIB


def test_a_function_that_imports_torch_itself_is_seeded(monkeypatch):
    def draw(_):
        sys.modules["torch"] = torch
        return torch.rand(()).item()

    loader = functools.partial(loader_of, fb.range(6), INDEX.map(draw, dtype=float, shape=()))
    expected = rows(loader())
    monkeypatch.delitem(sys.modules, "torch")
    np.testing.assert_array_equal(rows(loader()), expected)


@pytest.mark.parametrize(
    ("cores", "others", "is_lower"), [(2, 0, True), (3, 0, False), (2, 10**6, False)]
)
def test_workers_give_way_only_where_they_take_the_loops_core(cores, others, is_lower, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr("flatbatch._user.workers.priority._runnable_threads", lambda: 1 + others)
    niceness = INDEX.map(lambda _: os.nice(0), dtype=int, shape=())
    assert set(rows(loader_of(fb.range(4), niceness))) == {min(os.nice(0) + 10 * is_lower, 19)}
