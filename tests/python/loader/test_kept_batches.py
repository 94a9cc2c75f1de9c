"""Kept batches and columns stay valid, and cost about their bytes."""

import itertools
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import PHOTO

MIB = 2**20
# Each row is filled with its own number: 256 KiB of it, 4 KiB and 8 bytes.
ROWS = np.arange(64, dtype=np.int32)[:, None]
DATA = fb.from_columns({"huge": ROWS.repeat(65_536, 1), "large": ROWS.repeat(1024, 1)})
COLUMNS = {"huge": "huge", "large": "large", "index": "_index"}


def endless(loader):
    return itertools.chain.from_iterable(itertools.repeat(loader))


def is_intact(batch):
    return all((batch[name] == batch["index"][:, None]).all() for name in batch if name != "index")


@pytest.mark.parametrize("tensors", ["numpy", "torch"])
def test_a_kept_view_survives_a_thousand_batches_and_its_loader(tensors):
    loader = fb.Loader(DATA, COLUMNS, 2, shuffle=True, tensors=tensors)
    batches = endless(loader)
    kept = {name: column[1:] for name, column in next(batches).items()}
    assert all(map(is_intact, itertools.islice(batches, 1000)))
    loader.close()
    del loader, batches
    assert is_intact(kept)


def test_large_columns_are_not_copied_and_their_memory_is_used_again():
    loader = fb.Loader(DATA, "huge", 4, tensors="numpy")
    assert len({batch.ctypes.data for batch in itertools.islice(endless(loader), 200)}) <= 4


def ragged_loader(lengths, **options):
    """Batches of one row each, of ``lengths`` times 64 KiB."""
    sizes, order = np.unique(lengths, return_inverse=True)
    data = fb.from_columns({"x": [np.ones(size << 16, np.uint8) for size in sizes]})
    return fb.Loader(data.select(order), "x", tensors="numpy", **options)


def test_a_ragged_column_settles_on_as_few_buffers_as_a_dense_one():
    loader = ragged_loader(np.random.default_rng(0).choice([2, 8, 30, 50], 400), prefetch=0)
    addresses = [batch.values.ctypes.data for batch in loader]
    assert len(set(addresses[100:])) <= 2


def test_a_late_stall_of_the_model_takes_no_more_ragged_buffers():
    loader = ragged_loader([30, 20] * 100, prefetch=6, threads=1)
    batches = endless(loader)
    warm = max(loader.stats()["memory_in_use"] for _ in itertools.islice(batches, 100))
    # The workers now get as far ahead as they may, for the first time.
    time.sleep(0.5)
    later = max(loader.stats()["memory_in_use"] for _ in itertools.islice(batches, 20))
    assert later < warm + MIB


def test_the_buffers_of_an_outsized_ragged_batch_are_given_back():
    loader = ragged_loader([320] + [2] * 199, prefetch=0, threads=1)
    used = [loader.stats()["memory_in_use"] for _ in loader]
    assert used[0] > 20 * MIB and used[-1] < 4 * MIB


def test_large_ragged_batches_that_keep_coming_leave_memory_level_until_they_stop():
    loader = ragged_loader(([160] + [2] * 299) * 4 + [2] * 4200, prefetch=0, threads=1)
    used = [loader.stats()["memory_in_use"] for _ in loader]
    assert max(used[310:1200]) - min(used[310:1200]) < MIB
    assert used[1200] > 20 * MIB and used[-1] < 4 * MIB


def test_keeping_small_columns_holds_no_arena():
    loader = fb.Loader(DATA, COLUMNS, 16, memory_limit="24MiB", tensors="numpy")
    kept = [batch["index"] for batch in itertools.islice(endless(loader), 500)]
    assert loader.stats()["batches_held"] == 0
    assert np.concatenate(kept).tolist() == list(range(64)) * 125


def test_keeping_one_large_column_holds_no_other():
    loader = fb.Loader(DATA, COLUMNS, 16, tensors="numpy")
    kept = [
        {"large": b["large"], "index": b["index"]} for b in itertools.islice(endless(loader), 200)
    ]
    stats = loader.stats()
    assert stats["batches_held"] == 200
    assert stats["memory_in_use"] <= 200 * kept[0]["large"].nbytes + stats["memory_planned"]
    assert all(map(is_intact, kept))


def test_memory_comes_back_once_held_batches_are_let_go():
    loader = fb.Loader(DATA, COLUMNS, 2, tensors="numpy")
    everything = list(loader)
    assert all(map(is_intact, everything))
    assert loader.stats()["memory_in_use"] >= 16 * MIB
    thread = threading.Thread(target=everything.clear)
    thread.start()
    thread.join()
    assert all(map(is_intact, itertools.islice(endless(loader), 100)))
    assert loader.stats()["memory_in_use"] <= loader.stats()["memory_planned"]


def test_at_the_limit_prefetch_gives_way_and_then_the_error_counts_the_batches():
    loader = fb.Loader(DATA, "huge", 4, prefetch=4, memory_limit="10.5MiB", tensors="numpy")
    kept = []
    with pytest.raises(fb.MemoryLimitError, match=r"10\.5 MiB; 10 batches are held"):
        for batch in loader:
            kept.append(batch)
            assert loader.stats()["memory_in_use"] <= 10.5 * MIB
    assert [batch[0, -1] for batch in kept] == list(range(0, 40, 4))
    kept.clear()
    assert sum(map(len, loader)) == 64


def test_a_batch_that_cannot_fit_is_refused_by_the_constructor():
    with pytest.raises(fb.MemoryLimitError, match=r"needs 16\.0 MiB.*is 8\.0 MiB"):
        fb.Loader(DATA, "huge", 64, memory_limit="8MiB")


def test_outsized_records_take_turns_and_their_memory_is_given_back():
    small, huge = encoded(picture(20, 20)), encoded(picture(20, 20).resize((2000, 2000), 0))
    data, image = fb.from_columns({"image": [huge] * 8 + [small] * 2000}), PHOTO.resize((8, 8))
    loader = fb.Loader(data, image, 8, threads=4, memory_limit="60MiB", tensors="numpy")
    batches = iter(loader)
    assert len(next(batches)) == 8
    assert len(list(itertools.islice(batches, 200))) == 200
    assert loader.stats()["memory_in_use"] < 4 * MIB

    tight = fb.Loader(data, image, 8, memory_limit="5MiB", on_error="skip")
    with pytest.raises(fb.MemoryLimitError, match=r"decode_image\): record \d.*memory_limit"):
        next(iter(tight))


def run_measured(script, **environment):
    start = """
import flatbatch as fb
def mib(name):
    return next(int(l.split()[1]) for l in open("/proc/self/status") if l.startswith(name)) / 1024
"""
    subprocess.run([sys.executable, "-c", start + script], check=True, env=os.environ | environment)


@pytest.mark.parametrize(("format", "options"), [("PNG", {}), ("JPEG", {"progressive": True})])
def test_the_process_itself_stays_under_the_limit(format, options, tmp_path):
    file = encoded(picture(20, 20).resize((2000, 2000), 0), format, **options)
    write_files(tmp_path, {f"{index}.png": file for index in range(24)})
    run_measured(f"""
# The library's code becomes resident as it first runs, and is no part of the limit.
peak = lambda: mib("VmHWM") - mib("RssFile")
image, before = fb.field("image").decode_image().resize((8, 8)), peak()
data = fb.open({str(tmp_path)!r})
list(fb.Loader(data, image, 4, threads=4, memory_limit="40MiB", tensors="numpy"))
assert 20 < peak() - before < 40 + 2, peak() - before
""")


def test_an_idle_loader_makes_room_for_one_that_shares_its_limit():
    run_measured(
        """
import numpy as np
limit = fb.Loader(fb.range(1), "_index", tensors="numpy").stats()["memory_limit"]
data = fb.from_columns({"x": np.ones((1, limit // 4 - 8192), np.uint8)}).select([0] * 6)
train, validation = (fb.Loader(data, "x", tensors="numpy") for _ in range(2))
for loader in (train, validation) * 2:
    assert sum(batch[0, -1] for batch in loader) == 6
kept = [next(iter(train)) for _ in range(4)]
try:
    next(iter(validation))
except fb.MemoryLimitError as error:
    assert "other loaders have" in str(error)
else:
    raise AssertionError
""",
        LOCAL_WORLD_SIZE="500",
    )


def test_looking_at_raw_images_stays_within_the_limit():
    # A PNG's header would be enough, but a TIFF is decoded.
    data = fb.from_columns({"image": [encoded(picture(20, 20).resize((2000, 2000), 0), "TIFF")]})
    with pytest.raises(fb.MemoryLimitError, match=r"(?s)record 0.*Raise memory_limit"):
        fb.Loader(data, fb.field("image").decode_image("raw"), memory_limit="4MiB")


def test_working_space_that_no_worker_uses_any_more_is_given_back():
    small, huge = encoded(picture(20, 20)), encoded(picture(20, 20).resize((2000, 2000), 0))
    data = fb.from_columns({"image": [huge, small]}).select([0] * 16 + [1] * 984)
    loader = fb.Loader(data, PHOTO.resize((8, 8)), 4, threads=4, prefetch=0, tensors="numpy")
    used = [loader.stats()["memory_in_use"] for _ in loader]
    assert max(used) > 20 * MIB
    assert used[-1] < 4 * MIB
