"""The order of records, passes, ranks and saved states."""

import itertools
import json
import time

import numpy as np
import pytest

import flatbatch as fb
from support.loading import PHOTO, TRAIN, load
from support.simd import IS_ARM, output_at, output_at_every_level


def numbers(n, batch_size=4, **options):
    return fb.Loader(
        fb.range(n), "_index", batch_size, tensors="numpy", **{"shuffle": True, **options}
    )


def flat(batches):
    return [number for batch in batches for number in batch.tolist()]


def test_the_bytes_are_the_same_at_any_thread_count_and_batch_size(photos):
    def run(batch_size, threads, **columns):
        columns |= {"image": TRAIN, "free": PHOTO.resize(20), "path": "path"}
        options = {"shuffle": True, "seed": 5, "threads": threads, "tensors": "numpy"}
        loader = fb.Loader(fb.open(photos), columns, batch_size, **options)
        rows = (zip(b["image"], b["free"], b["path"], strict=True) for _ in "12" for b in loader)
        return [(a.tobytes(), b.tobytes(), path) for a, b, path in itertools.chain(*rows)]

    wanted = run(8, 1)
    assert len(set(wanted)) == 80
    for batch_size, threads in itertools.product((1, 7, 64), (1, 2, 7)):
        assert run(batch_size, threads) == wanted
    assert run(8, 2, unrelated=PHOTO.random_crop(5)) == wanted


def test_the_bytes_are_the_same_at_every_simd_level(photos):
    script = f"""
import sys, flatbatch as fb
image = fb.field("image").decode_image().random_resized_crop(40).normalize(0.4, 0.2)
for batch in fb.Loader(fb.open({str(photos)!r}), image, 8, tensors="numpy"):
    sys.stdout.buffer.write(batch.tobytes())
"""
    assert len(output_at_every_level(script)) == 40 * 3 * 40 * 40 * 4


@pytest.mark.parametrize("level", ["avx2" if IS_ARM else "neon", "none"])
def test_a_simd_level_that_the_processor_lacks_is_refused(level):
    script = """
import flatbatch as fb
try:
    fb.Loader(fb.from_columns({"x": [0]}), fb.field("x"), tensors="numpy")
except fb.SpecError as error:
    print(error)
"""
    message = output_at(level, script).decode()
    assert f'FLATBATCH_SIMD is "{level}", but this processor has only' in message
    assert "plain" in message


def test_copies_of_one_image_get_other_crops_in_each_place_and_epoch(photos):
    def crops(threads):
        loader = fb.Loader(
            fb.open(photos).select([0] * 16), TRAIN, 16, threads=threads, tensors="numpy"
        )
        return [crop.tobytes() for _ in range(2) for batch in loader for crop in batch]

    assert len(set(crops(1))) == 32
    assert crops(1) == crops(5)


def test_draws_do_not_depend_on_the_fields_name_or_on_shuffling(photos):
    files = [path.read_bytes() for path in sorted(photos.rglob("*.jpg"))]
    renamed = fb.field("jpg").decode_image().random_resized_crop(8)
    ours, index = load(fb.from_columns({"jpg": files}), (renamed, "_index"), shuffle=True)
    np.testing.assert_array_equal(
        ours, load(fb.open(photos), (PHOTO.random_resized_crop(8),))[0][index]
    )


def test_each_pass_is_the_next_epoch():
    loader = numbers(50)
    epochs = [flat(loader) for _ in range(5)]
    assert all(sorted(epoch) == list(range(50)) for epoch in epochs)
    assert len({tuple(epoch) for epoch in [*epochs, flat(numbers(50, seed=1))]}) == 6

    loader = numbers(50)
    iter(loader)
    assert next(iter(loader)).tolist() == epochs[0][:4]
    assert flat(itertools.islice(loader, len(loader))) == epochs[1]
    assert flat(loader) == epochs[2]
    loader.set_epoch(0, step=3)
    assert (flat(loader), flat(loader)) == (epochs[0][12:], epochs[1])

    running = iter(loader)
    first = next(running)
    loader.set_epoch(4)
    assert (flat([first, *running]), flat(loader)) == (epochs[2], epochs[4])


def test_a_later_pass_ends_an_earlier_one():
    loader = numbers(50)
    earlier, later = iter(loader), iter(loader)
    next(earlier), next(later)
    with pytest.raises(fb.Error, match="later pass"):
        next(earlier)
    assert len(flat(later)) == 46


def test_a_billion_records_start_at_once():
    loader = numbers(10**9, 1024)
    first = next(iter(loader))
    assert len(set(first.tolist())) == 1024
    assert 0.45e9 < first.mean() < 0.55e9
    assert loader.stats()["memory_in_use"] < 2**20


@pytest.mark.parametrize(("records", "world_size"), [(10, 2), (11, 4), (1, 3), (25, 3)])
@pytest.mark.parametrize("pad_last", [False, True])
def test_ranks_take_equal_steps_and_overlap_only_in_marked_padding(records, world_size, pad_last):
    options = {"shuffle": True, "pad_last": pad_last, "world_size": world_size, "tensors": "numpy"}
    loaders = [
        fb.Loader(fb.range(records), ("_index", "_valid"), 2, rank=r, **options)
        for r in range(world_size)
    ]
    steps = list(zip(*loaders, strict=True))
    assert len(steps) == len(loaders[0])
    assert not pad_last or all(len(index) == 2 for step in steps for index, _ in step)
    together = [flat(index[valid] for index, valid in step) for step in steps]
    assert together == [batch.tolist() for batch in numbers(records, 2 * world_size)]


def test_ranks_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert flat(numbers(9, 2, shuffle=False, drop_last=True)) == [2, 3, 6, 7]
    assert len(flat(numbers(9, world_size=1))) == 9


@pytest.mark.parametrize("stops", [(3, 3), (8, 2), (1, 7)])
def test_a_run_in_pieces_equals_the_unbroken_one(photos, stops):
    def start(threads):
        return fb.Loader(fb.open(photos), TRAIN, 5, shuffle=True, threads=threads, tensors="numpy")

    def endless(loader):
        return itertools.chain.from_iterable(itertools.repeat(loader))

    pieces, state = [], start(1).state_dict()
    for threads, count in enumerate((*stops, 20 - sum(stops)), 1):
        loader = start(threads)
        loader.load_state_dict(json.loads(json.dumps(state)))
        pieces += itertools.islice(endless(loader), count)
        state = loader.state_dict()
    np.testing.assert_array_equal(pieces, list(itertools.islice(endless(start(2)), 20)))


def test_a_state_holds_at_another_batch_size_and_through_set_epoch():
    whole, first = flat(numbers(50)), numbers(50)
    taken = flat(itertools.islice(first, 3))
    second = numbers(50, 7)
    second.load_state_dict(first.state_dict())
    second.set_epoch(0)
    assert taken + flat(second) == whole
    for other in (numbers(51), numbers(50, seed=1), numbers(50, shuffle=False)):
        with pytest.raises(fb.SpecError, match="another dataset"):
            other.load_state_dict(first.state_dict())


def test_a_restored_epoch_with_no_step_left_is_not_run_again():
    first, second = numbers(100, 10, drop_last=True), numbers(100, 20, drop_last=True)
    assert len(flat(itertools.islice(first, 9))) == 90
    second.load_state_dict(first.state_dict())
    second.set_epoch(0)
    assert (flat(second), flat(second)) == ([], flat(first))


class Scaled:
    factor = 1

    def __len__(self):
        return 40

    def __getitem__(self, i):
        return self.factor * (i + 1)


@pytest.mark.parametrize("through", ["map", "dataset", "concat"])
@pytest.mark.parametrize("then", ["set_epoch", "sampler", "load_state_dict", "nothing", "resume"])
def test_a_pass_keeps_no_batch_that_python_code_made_before_it(through, then):
    ds = Scaled()
    data, column = fb.from_dataset(ds), "0"
    if through == "map":
        data, column = fb.range(40), fb.map(ds.__getitem__, "_index")
    elif through == "concat":
        data = fb.concat([data.select(range(20)), data.select(range(20, 40))])
    loader = fb.Loader(data, column, 8, tensors="numpy", threads=2)
    taken = 2 if then == "resume" else 5
    assert flat(itertools.islice(loader, taken)) == list(range(1, 8 * taken + 1))
    # This lets the threads get ahead, if they are going to.
    time.sleep(0.05)
    if then == "sampler":
        # Lightning names the epoch before the hook in which things are changed.
        loader.sampler.set_epoch(1)
        time.sleep(0.05)
    ds.factor = -1
    if then == "set_epoch":
        loader.set_epoch(1)
    elif then in ("load_state_dict", "resume"):
        loader.load_state_dict(loader.state_dict())
    assert flat(loader) == [-i for i in range(8 * taken % 40 + 1, 41)]


def test_python_code_is_not_run_ahead_into_the_next_epoch():
    calls = []
    column = fb.map(lambda i: calls.append(i) or i, "_index", dtype=int, shape=())
    loader = fb.Loader(fb.range(20), column, 4, tensors="numpy", threads=2)
    for epoch in (1, 2):
        assert flat(loader) == list(range(20))
        time.sleep(0.05)
        assert sorted(calls) == sorted([*range(20)] * epoch)
