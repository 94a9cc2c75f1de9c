"""Whole batches in workers: their shared memory, their bound, and their faults."""

import gc
import os
import random
import signal
import threading
import time

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate, get_worker_info
from torchvision import tv_tensors

import flatbatch as fb
from support.processes import descendants, shared_buffers

MIB = 2**20
KEPT = []
pytestmark = pytest.mark.filterwarnings("error", "ignore:This DataLoader will create")


class Items:
    def __init__(self, count, item):
        self.count, self.item = count, item

    def __len__(self):
        return self.count

    def __getitem__(self, i):
        return self.item(i)


def loader_of(count, item, batch_size=4, **options):
    return fb.DataLoader(Items(count, item), batch_size, **{"num_workers": 2, **options})


def quarter_mib(i):
    return torch.full((65536,), i, dtype=torch.int32)


def holds(batch, first):
    return torch.equal(batch, torch.stack([quarter_mib(first + n) for n in range(len(batch))]))


def test_kept_batches_stay_valid_and_take_few_files():
    before = shared_buffers(), len(os.listdir("/proc/self/fd"))
    loader = loader_of(120, quarter_mib, 1)
    kept = [batch for n, batch in enumerate(loader) if n % 2]
    assert len(os.listdir("/proc/self/fd")) < before[1] + 30
    assert all(holds(batch, n) for n, batch in enumerate(loader))
    loader.close()
    assert all(holds(batch, 2 * n + 1) for n, batch in enumerate(kept))
    del kept
    assert shared_buffers() == before[0]


def test_buffers_are_used_again_and_are_not_in_dev_shm():
    def collate(samples):
        batch = default_collate(samples)
        with open("/proc/self/maps") as maps:
            return batch, maps.read().count("/dev/shm")

    with open("/proc/self/maps") as maps:
        inherited = maps.read().count("/dev/shm")
    loader = loader_of(200, quarter_mib, collate_fn=collate)
    for n, (batch, mapped) in enumerate(loader):
        assert holds(batch, 4 * n) and mapped <= inherited
        assert MIB <= loader.stats()["memory_in_use"] < 8 * MIB


def test_a_batch_that_a_collate_fn_keeps_is_not_overwritten():
    def with_previous(samples):
        KEPT.append(default_collate(samples))
        return KEPT[-1], [int(each[0, 0]) for each in KEPT]

    *_, (_, firsts) = (
        b for b in loader_of(60, quarter_mib, num_workers=1, collate_fn=with_previous)
    )
    assert firsts == list(range(0, 60, 4))


def test_a_batch_that_a_later_loaders_workers_read_is_not_overwritten():
    batches = iter(loader_of(100, quarter_mib))
    held = [next(batches)]
    reader = loader_of(1, lambda _: holds(held[0], 0), persistent_workers=True)
    assert list(reader) == [True]
    held.clear()
    assert sum(1 for _ in batches) == 24 and list(reader) == [True]


def test_arrays_and_tensors_of_every_kind_come_back_as_they_were():
    table = torch.arange(400_000.0).view(4, -1)
    frozen = np.arange(100_000)
    frozen.flags.writeable = False
    items = [table[1], table.T, table[:, ::7], table[0, :1].expand(9, 50_000), torch.ones(0, 4)]
    items += [table.view(1, 4, 100, -1).contiguous(memory_format=torch.channels_last)]
    items += [
        table.bfloat16(),
        table > 5,
        table.cfloat().conj(),
        torch.tensor(3),
        table[:, :9].to_sparse(),
    ]
    items += [tv_tensors.Image(table.view(4, 100, -1)), table.clone().requires_grad_()]
    items += [tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(8, 9))]
    arrays = [frozen, frozen[::2], frozen.reshape(4, -1).T, np.array(["a", None]), np.array(1.5)]
    (got,) = loader_of(1, lambda _: (items, arrays), 1, collate_fn=lambda samples: samples[0])
    for tensor, sent in zip(got[0], items, strict=True):
        torch.testing.assert_close(tensor, sent, rtol=0, atol=0)
        assert (type(tensor), tensor.requires_grad, vars(tensor)) == (
            type(sent),
            sent.requires_grad,
            vars(sent),
        )
    assert got[0][5].stride() == items[5].stride()
    for array, sent in zip(got[1], arrays, strict=True):
        np.testing.assert_array_equal(array, sent, strict=True)
        assert array.flags.writeable


def test_under_a_low_limit_it_prefetches_less_and_then_raises():
    loader = loader_of(80, quarter_mib, memory_limit="2.5MiB", prefetch_factor=4)
    for n, batch in enumerate(loader):
        assert holds(batch, 4 * n) and loader.stats()["memory_in_use"] <= 2.5 * MIB
    assert n == 19
    del batch
    with pytest.raises(fb.MemoryLimitError, match="2 batches are held"):
        list(loader)
    with pytest.raises(fb.MemoryLimitError, match="lower batch_size"):
        next(iter(loader_of(80, quarter_mib, 16, memory_limit="2.5MiB")))


def test_draws_are_the_same_at_any_workers_across_replacements_and_deaths_and_after_a_resume(
    tmp_path,
):
    def loader(workers, fault=lambda i: None, **options):
        def item(i):
            fault(i)
            return torch.tensor([random.random(), np.random.rand(), torch.rand(())])

        generator = torch.Generator().manual_seed(1)
        return loader_of(
            64, item, num_workers=workers, shuffle=True, generator=generator, **options
        )

    def leak_and_die(i):
        KEPT.append(b"x" * MIB)
        if i == 9 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    expected = torch.cat(list(loader(1)))
    assert len(expected.unique()) == 192
    for workers in (2, 5):
        assert torch.equal(torch.cat(list(loader(workers))), expected)
    troubled = loader(2, leak_and_die, worker_growth="8MiB")
    assert torch.equal(torch.cat(list(troubled)), expected)
    assert troubled.stats()["workers_replaced"] >= 2 and troubled.stats()["workers_died"] == 1

    first, resumed = loader(2), loader(5)
    batches = iter(first)
    next(batches)
    resumed.load_state_dict(first.state_dict())
    assert torch.equal(torch.cat(list(resumed)), expected[4:])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "record 6: two workers in turn .* SIGKILL"),
        (lambda: time.sleep(100), "record 6: .* timeout of 1 s"),
    ],
)
def test_a_death_or_a_hang_fails_only_its_batch(fault, message):
    batches = iter(loader_of(12, lambda i: fault() if i == 6 else i, timeout=1))
    assert next(batches).tolist() == [0, 1, 2, 3]
    with pytest.raises(fb.WorkerError, match=message):
        next(batches)
    assert next(batches).tolist() == [8, 9, 10, 11]


def test_a_worker_init_fn_that_dies_and_a_batch_that_cannot_be_pickled_are_errors():
    with pytest.raises(fb.WorkerError, match="exit status 3"):
        list(loader_of(8, int, worker_init_fn=lambda _: os._exit(3)))
    with pytest.raises(TypeError, match="cannot pickle"):
        list(loader_of(8, int, collate_fn=lambda _: threading.Lock()))


def test_ctrl_c_while_waiting_loses_no_batch():
    parent = os.getpid()

    def interrupt(i):
        if i == 1:
            time.sleep(0.3)
            os.kill(parent, signal.SIGINT)
            time.sleep(0.3)
        return i

    batches = iter(loader_of(12, interrupt))
    with pytest.raises(KeyboardInterrupt):
        next(batches)
        time.sleep(30)
    assert torch.cat(list(batches)).tolist() in (list(range(12)), list(range(4, 12)))


def test_a_dropped_loader_leaves_no_process_without_the_collector():
    before = descendants()
    gc.disable()
    try:
        loader = loader_of(100, lambda _: get_worker_info().id, persistent_workers=True)
        assert set(torch.cat(list(loader)).tolist()) == {0, 1}
        assert len(descendants()) == len(before) + 3
        del loader
        assert descendants() == before
    finally:
        gc.enable()


def test_a_generator_of_its_own_is_warned_of_unless_each_worker_seeds_it():
    rng = random.Random(99)
    with pytest.warns(UserWarning, match="generator of its own, rng") as caught:
        for _ in loader_of(8, lambda _: rng.random()):
            pass
    assert caught[0].filename == __file__
    list(loader_of(8, lambda _: rng.random(), worker_init_fn=rng.seed))


def test_stats_name_python_while_the_loop_waits_for_it():
    list(loader := loader_of(8, lambda i: time.sleep(0.01) or i))
    assert loader.stats()["bottleneck"] == "python" and "more workers" in loader.stats()["advice"]


def test_workers_that_are_replaced_all_the_time_are_warned_of(monkeypatch):
    monkeypatch.setattr("flatbatch._user.workers.pool.DEFAULT_GROWTH", 4 * MIB)
    monkeypatch.setattr("flatbatch._user.workers.pool.SHORT_LIFE", 60)
    with pytest.warns(UserWarning, match="replacing them so often") as caught:
        list(loader_of(100, lambda i: KEPT.append(b"x" * MIB) or i, num_workers=1))
    assert len(caught) == 1
