"""When files change or fail during a run, each source gives the right data or a clear error."""

import fcntl
import gc
import os
import resource
import shutil
import signal
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

import flatbatch as fb
from support.images import encoded
from support.loading import PHOTO
from support.sources import ONE_FILE_PER_RECORD, SOURCES, UNPACKED, write_source

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

RECORDS, SHARD = 40, 10
ALL = list(range(RECORDS))


def numbered(first=0, bad=()):
    """Shards of pictures whose grey is their number. They are too large for Parquet's index."""
    files = [encoded(Image.new("L", (48, 48), first + n), compress_level=0) for n in ALL]
    files = [file[:1500] if number in bad else file for number, file in enumerate(files)]
    return [files[start : start + SHARD] for start in range(0, RECORDS, SHARD)]


@pytest.fixture(params=SOURCES)
def source(request, tmp_path):
    return write_source(request.param, tmp_path / "data", numbered())


def loader_of(source, data=None, batch_size=4, **options):
    columns = source.content.decode_image("gray").center_crop(1), "_index", "_valid"
    data = source.open() if data is None else data
    return fb.Loader(data, columns, batch_size, **{"threads": 3, "tensors": "numpy", **options})


def numbers(batches):
    """Each row's record, which its picture must show."""
    found = []
    for picture, index, _ in batches:
        assert picture.ravel().tolist() == index.tolist()
        found += index.tolist()
    return found


def in_child(work):
    """Calls ``work`` in a forked process, which is killed if it hangs."""
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            work()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def threads_and_files(*folders):
    """The library's threads, and this process's open files below ``folders``."""
    found = set()
    for entry in [*Path("/proc/self/task").iterdir(), *Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):
            name = os.readlink(entry) if entry.is_symlink() else (entry / "comm").read_text()
            if name.startswith(("flatbatch", *map(str, folders))):
                found.add((entry.name, name))
    return found


@pytest.mark.parametrize("mishap", ["deleted", "cut", "rewritten", "renamed over"])
def test_a_file_changes_in_mid_epoch(source, mishap, tmp_path):
    other = write_source(source.kind, tmp_path / "other", numbered(100)).files[-1]
    file, loader = source.files[-1], loader_of(source, prefetch=0)
    assert numbers(loader) == ALL
    batches, kept = iter(loader), shutil.copy2(file, tmp_path / "kept")
    assert numbers([next(batches)]) == ALL[:4]
    os.utime(other, (1, 1))
    if mishap == "deleted":
        file.unlink()
    elif mishap == "cut":
        os.truncate(file, file.stat().st_size // 2)
    else:
        (shutil.copy2 if mishap == "rewritten" else os.replace)(other, file)

    # Only a file that is read through no stored offset, and is not open, may be read afresh.
    own = 1 if source.kind in ONE_FILE_PER_RECORD else SHARD * (source.kind == "mds.zstd")
    try:
        rest = [(grey, n) for b in batches for grey, n in zip(b[0].flat, b[1], strict=True)]
    except fb.DataError as error:
        assert file.name in str(error) or "list.csv, data row 40" in str(error)
    else:
        assert [n for _, n in rest] == ALL[4:]
        assert all(grey == n or (grey == 100 + n and n >= RECORDS - own) for grey, n in rest)
    os.replace(kept, file)
    assert numbers(loader_of(source)) == ALL
    if mishap != "renamed over":
        assert numbers(loader) == ALL


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_cache_costs_only_time(source, damage, cache):
    with loader_of(source) as loader:
        assert numbers(loader) == ALL
    del loader
    for file in filter(Path.is_file, cache.rglob("*")):
        whole = file.read_bytes()
        half = len(whole) // 2
        file.write_bytes(whole[:half] + b"\x55" * (len(whole) - half) * (damage != "cut"))
    assert numbers(loader_of(source)) == ALL


def test_the_cache_is_deleted_in_mid_epoch(source, cache):
    loader = loader_of(source, prefetch=0)
    assert numbers(loader) == ALL
    batches = iter(loader)
    first = next(batches)
    shutil.rmtree(cache, ignore_errors=True)
    assert numbers([first, *batches, *loader]) == ALL * 2


@pytest.mark.parametrize("state", ["unwritable", "full"])
def test_a_cache_that_takes_nothing_costs_time_or_is_named(source, state, tmp_path):
    folder = tmp_path / "cache"

    def work():
        if state == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
        try:
            assert numbers(loader_of(source, source.open(cache_dir=folder), on_error="skip")) == ALL
        except fb.DataError as error:
            assert "cache" in str(error), error
            assert state == "full" or source.kind in UNPACKED

    if state == "unwritable":
        folder.touch()
    in_child(work)
    if state == "unwritable":
        folder.unlink()
    assert numbers(loader_of(source, source.open(cache_dir=folder))) == ALL


def test_a_child_of_fork_is_refused_the_loader_and_can_make_its_own(source):
    data = source.open()
    loader = loader_of(source, data.select(ALL * 10), 40, prefetch=8)
    batches = iter(loader)
    first = next(batches)

    def work():
        with pytest.raises(fb.Error, match="forked"):
            next(batches)
        loader.close()
        assert numbers([first, *loader_of(source, data)]) == ALL * 2

    in_child(work)
    assert numbers([first, *batches]) == ALL * 10


@pytest.mark.parametrize("ending", ["Ctrl-C", "close"])
def test_a_long_wait_is_ended_from_outside(source, ending):
    data, slow = source.open().select(ALL * 500), source.content.decode_image().resize((300, 300))
    loader = fb.Loader(data, slow.resize((1, 1)), len(data), threads=2, tensors="numpy")
    if ending == "close":
        threading.Timer(0.05, loader.close).start()
        with pytest.raises(fb.Error, match="closed"):
            next(iter(loader))
        return
    with loader, pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        next(iter(loader))


@pytest.mark.parametrize("kind", UNPACKED)
def test_closing_while_a_shard_is_unpacked_leaves_no_draft(kind, tmp_path, cache):
    contents = [bytes([number]) * 8_000_000 for number in range(4)]
    data = write_source(kind, tmp_path, [contents]).open()
    shutil.rmtree(cache / "shards", ignore_errors=True)
    loader = fb.Loader(data.select([0, 1, 2, 3] * 500), "image", prefetch=0, tensors="numpy")

    def close():
        until(lambda: any(cache.glob("shards/*.fb*")))
        loader.close()

    closer = threading.Thread(target=close)
    closer.start()
    with pytest.raises(fb.Error, match="closed"):
        for _ in loader:
            pass
    closer.join()
    assert not list(cache.glob("shards/*.fbpart"))
    assert [record["image"] for record in data] == contents


def test_a_second_iterator_ends_the_first(source):
    loader = loader_of(source, shuffle=True)
    first, second = iter(loader), iter(loader)
    taken = numbers([next(first)]), numbers([next(second)])
    with pytest.raises(fb.Error, match="later pass"):
        next(first)
    unbroken = loader_of(source, shuffle=True)
    assert taken[0] == numbers(unbroken)[:4]
    assert taken[1] + numbers(second) == numbers(unbroken)


def test_a_loader_that_is_dropped_in_mid_epoch_leaves_no_thread_or_file(source, tmp_path, cache):
    before = threads_and_files(tmp_path, cache)
    gc.disable()
    try:
        batches = iter(loader_of(source, shuffle=True))
        kept = next(batches)
        assert threads_and_files(tmp_path, cache) - before
        del batches
        until(lambda: threads_and_files(tmp_path, cache) <= before)
    finally:
        gc.enable()
    assert len(numbers([kept])) == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_empty_dataset_has_no_batches_or_is_refused(source, tmp_path):
    for options in ({}, {"shuffle": True, "pad_last": True, "rank": 1, "world_size": 2}):
        loader = loader_of(source, source.open().select([]), **options)
        assert (len(loader), list(loader), list(loader)) == (0, [], [])
    empty = write_source(source.kind, tmp_path / "empty", [[]])
    try:
        data = empty.open()
    except fb.DataError as error:
        assert str(empty.path) in str(error)
    else:
        assert list(fb.Loader(data, "_index", shuffle=True, tensors="numpy")) == []


def test_64_threads_make_batches_of_one(source):
    many, one = (loader_of(source, None, 1, shuffle=True, threads=threads) for threads in (64, 1))
    for _ in range(2):
        order = numbers(many)
        assert sorted(order) == ALL and order == numbers(one)


@pytest.mark.parametrize("kind", SOURCES)
def test_the_next_good_record_of_its_shard_stands_in_at_any_thread_count(kind, tmp_path):
    stand_ins = {3: 5, 4: 5, 19: 10, 39: 30} | (
        {19: 20, 39: 0} if kind in ONE_FILE_PER_RECORD else {}
    )
    source = write_source(kind, tmp_path, numbered(bad=stand_ins))
    for threads in (1, 9):
        loader = loader_of(source, threads=threads, on_error="skip")
        with pytest.warns(UserWarning, match="cut short") as warned:
            batches = list(loader)
        assert numbers(batches) == [stand_ins.get(n, n) for n in ALL]
        assert [v for batch in batches for v in batch[2]] == [n not in stand_ins for n in ALL]
        assert loader.stats()["skipped"] == len(warned) == 4
        for number, error in zip(stand_ins, loader.errors, strict=True):
            assert f"record {number})" in error or f"record {number}:" in error
        with pytest.warns(UserWarning), pytest.raises(fb.DataError, match="11 of 100 records"):
            numbers([*loader, *loader])


def test_stats_name_the_model_while_the_loader_keeps_up():
    loader = fb.Loader(fb.range(2000), "_index", tensors="numpy")
    for _ in loader:
        time.sleep(0.02)
        if (stats := loader.stats())["bottleneck"] == "model":
            break
    assert stats["bottleneck"] == "model"
    assert stats["seconds_waited"] <= 0.1 * stats["seconds_elapsed"]


def test_stats_name_the_stage_that_is_waited_for(photos):
    def stats(column, **options):
        with fb.Loader(fb.open(photos), column, 8, threads=1, tensors="numpy", **options) as loader:
            list(loader)
            return loader.stats()

    # It is long enough that one slow read cannot outweigh the decoding.
    assert stats(PHOTO.resize((1, 1), "nearest"), epoch_size=1000)["bottleneck"] == "decode"
    asleep = stats(fb.field("label").map(lambda label: time.sleep(0.01) or label, dtype="int64"))
    assert asleep["bottleneck"] == "python"


def test_stats_tell_a_wait_for_storage_from_work(tmp_path, cache):
    source = write_source("mds.zstd", tmp_path, numbered())
    loader = loader_of(source, threads=2)
    (cache / "shards").mkdir(exist_ok=True)
    # Another process that is busy in the cache holds this lock.
    ledger = (cache / "shards/ledger").open("a")
    fcntl.flock(ledger, fcntl.LOCK_EX)
    threading.Timer(1, ledger.close).start()
    assert numbers(loader) == ALL
    stats = loader.stats()
    assert stats["bottleneck"] == "storage"
    assert stats["seconds_waited_for_storage"] > sum(stats["cpu_seconds"].values())
