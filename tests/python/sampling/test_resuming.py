"""Any order, stopped and resumed at any world sizes, is the unbroken run."""

import random

import numpy as np
import pytest

import flatbatch as fb
from support.orders import DRAWS, loader, rows_of
from support.shards import write_numbered

EPOCHS = 3


@pytest.fixture(scope="module")
def tars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    return fb.open(
        write_numbered("webdataset", folder / "data", [5, 1, 9, 3] * 3, 4), cache_dir=folder
    )


def some_order(rng, tars):
    """A dataset, the options of its order, and the batch sizes that share it."""
    kind = rng.choice(["plain", "repeat", "weighted", "balanced", "group"])
    parts = [tars, fb.range(rng.randint(8, 60)), fb.range(rng.randint(1, 9))]
    if kind in ("plain", "repeat"):
        data = rng.choice([tars, fb.mix(parts), fb.mix(parts, [rng.random() for _ in parts])])
    else:
        data = fb.concat(parts)
    numbers = np.random.default_rng(rng.getrandbits(32))
    labels = numbers.permutation(len(data)) % 9
    options = {
        "seed": rng.getrandbits(40),
        "epoch_size": rng.choice([None, None, 2, 30, 150]),
        "lanes": rng.choice([0, 1, 4, 7]) if kind in ("plain", "repeat") else None,
        "shuffle": rng.random() < 0.8,
        "sampler": {
            "plain": None,
            "repeat": fb.RepeatSampler(rng.randint(2, 4)),
            "weighted": fb.WeightedSampler(numbers.random(len(data))),
            "balanced": fb.BalancedSampler(labels, rng.random()),
            "group": fb.GroupSampler(labels, 2),
        }[kind],
    }
    if kind == "group":
        return data, options, rng.choice([[2, 4, 10], [16]])
    if rng.random() < 0.5:
        lengths = numbers.lognormal(2, 1, len(data))
        batcher = fb.LengthBatcher(lengths, rng.choice([None, 40]))
        return data, {**options, "batcher": batcher}, [rng.randint(2, 9)]
    return data, {**options, "pad_last": rng.random() < 0.3}, [1, 2, 5, 16]


def run(data, options, batch_size, world_size, state, most_steps):
    """Each rank's batches, a step at a time, and the state after them."""
    ranks = [
        loader(
            data,
            ("_index", DRAWS, "_valid"),
            batch_size,
            rank=rank,
            world_size=world_size,
            **options,
        )
        for rank in range(world_size)
    ]
    steps = []
    for rank in ranks if state else []:
        rank.load_state_dict(state)
    while (epoch := ranks[0].state_dict()["epoch"]) < EPOCHS and len(steps) < most_steps:
        assert len({len(rank) for rank in ranks}) == 1
        for batches in zip(*ranks, strict=True):
            assert all(len(batch[0]) for batch in batches)
            steps.append((epoch, [rows_of(batch) for batch in batches]))
            if len(steps) == most_steps:
                break
    (state,) = {tuple(rank.state_dict().items()) for rank in ranks}
    for rank in ranks:
        rank.close()
    return steps, dict(state)


def check(rng, data, options, sizes, most_steps):
    unbroken, end = run(data, options, 1 if 1 in sizes else sizes[0], 1, None, np.inf)
    state, steps = None, []
    while state != end:
        more, state = run(
            data, options, rng.choice(sizes), rng.randint(1, 5), state, rng.randint(1, most_steps)
        )
        steps += more
    if "batcher" in options:
        wanted = [(epoch, batch) for epoch, (batch,) in unbroken]
        assert [(epoch, batch) for epoch, step in steps for batch in step if batch] == wanted
        return
    rows = iter((epoch, row) for epoch, (batch,) in unbroken for row in batch)
    for epoch, step in steps:
        # With lanes, a step is sorted before it is divided.
        own = [(epoch, row) for batch in step for row in batch]
        assert sorted(own) == sorted(next(rows) for _ in own)
    assert next(rows, None) is None


@pytest.mark.parametrize("seed", range(80))
def test_any_stops_and_resumes_give_the_unbroken_runs_records_and_draws(seed, tars):
    rng = random.Random(seed)
    check(rng, *some_order(rng, tars), 12)


def test_a_batcher_resumes_across_its_windows(tars):
    # With lanes and batches of 2, a window has 512 positions.
    batcher = fb.LengthBatcher(np.arange(len(tars)), 70)
    options = {"shuffle": True, "lanes": 3, "epoch_size": 600, "batcher": batcher}
    check(random.Random(0), tars, options, [2], 90)
