"""Stats, ranges and shards come side by side, and that changes no byte."""

import io
import itertools
import random
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
from support.sites import files_of, labelled_tar

PADDING = random.Random(0).randbytes(1_000_003)
LARGE = labelled_tar(1, 6, PADDING)
SMALL = labelled_tar(0, 1, PADDING[:10])


def test_files_are_looked_up_and_their_footers_read_side_by_side(site):
    def parquet(label):
        pq.write_table(pa.table({"cls": [label]}), file := io.BytesIO())
        return file.getvalue()

    inner, most = files_of({f"{n}.parquet": parquet(n) for n in range(60)}), {}

    def answer(request):
        time.sleep(0.1)
        most[request.command] = max(most.get(request.command, 0), server.busy)
        return inner(request)

    server = site(answer)
    assert len(fb.open(server.url + "/{0..59}.parquet")) == 60
    assert min(most["HEAD"], most["GET"]) >= 4


def large_shard(server, **options):
    """Reads the second of two tars, which opening has left alone."""
    data = fb.open(server.url + "/{0,1}.tar", samples_per_shard=[1, 6], retries=2)
    with fb.Loader(data.select(range(1, 7)), "bin", 2, tensors="numpy", **options) as loader:
        assert [bytes(each) == PADDING for batch in loader for each in batch] == [True] * 6
    return [each.headers["Range"] for each in server.log if each.headers["Range"]]


@pytest.mark.parametrize(
    ("options", "fewest", "most"),
    [({}, 6, 18), ({"io_threads": 1}, 1, 2), ({"io_threads": 3}, 3, 5), ({"io_threads": 0}, 1, 2)],
)
def test_a_slow_download_goes_on_in_ranges(options, fewest, most, site):
    server = site(files_of({"0.tar": SMALL, "1.tar": LARGE}), rate=5e6)
    ranges = large_shard(server, threads=1, **options)
    assert fewest <= max(1, len(ranges)) and server.most_busy <= most + 1
    assert bool(ranges) == (fewest > 1)


def test_ranges_keep_to_their_share_of_the_memory_limit(site):
    server = site(files_of({"0.tar": SMALL, "1.tar": LARGE}), rate=5e6)
    assert large_shard(server, threads=1, memory_limit="24MiB")
    assert server.most_busy <= 3 + 2


def test_a_server_without_ranges_sends_the_file_once(site):
    server = site(files_of({"0.tar": SMALL, "1.tar": LARGE}), rate=5e6, longest_range=0)
    assert large_shard(server)
    whole = [each for each in server.log if each.method == "GET" and not each.headers["Range"]]
    assert [each.path for each in whole] == ["/0.tar", "/1.tar"]


@pytest.mark.parametrize("fault", ["short", "503", "503 for good", "403 for good"])
def test_ranges_that_fail_lose_nothing(fault, site):
    inner, turns = files_of({"0.tar": SMALL, "1.tar": LARGE}), itertools.count()

    def answer(request):
        if request.headers["Range"] and ("good" in fault or next(turns) in (0, 3, 4, 9)):
            if fault != "short":
                return int(fault[:3]), {}, b""
            request.cut_at = 100_001
        return inner(request)

    assert large_shard(site(answer, rate=5e6))


def test_a_file_that_changes_between_its_ranges_is_an_error(site):
    old, new = (files_of({"0.tar": SMALL, "1.tar": tar}) for tar in (LARGE, LARGE[::-1]))
    is_changed = threading.Event()

    def answer(request):
        first = int(request.headers.get("Range", "=0-").split("=")[1].split("-")[0])
        if first > len(LARGE) * 0.7:
            is_changed.set()
        return (new if is_changed.is_set() else old)(request)

    server = site(answer, rate=5e6)
    data = fb.open(server.url + "/{0,1}.tar", samples_per_shard=[1, 6])
    try:
        # The first answer alone may have brought all of the old file.
        assert [data[n]["bin"] == PADDING for n in range(1, 7)] == [True] * 6
    except fb.DataError as error:
        assert "has changed" in str(error)
    assert is_changed.is_set()


def shards(site, latency):
    inner = files_of({f"{n}.tar": labelled_tar(n, 8) for n in range(96)})
    server = site(lambda request: time.sleep(latency()) or inner(request))
    return server, fb.open(server.url + "/{0..95}.tar", samples_per_shard=[8] * 96)


def test_each_lanes_next_shard_comes_while_its_first_is_read(site):
    server, data = shards(site, lambda: 0)
    options = {"shuffle": True, "lanes": 24, "tensors": "numpy", "threads": 2}
    order = [n for batch in fb.Loader(data, "_index", 8, **options) for n in batch.tolist()]
    wanted = {f"/{index // 8}.tar" for index in order[: 2 * 24 * 8]}
    with fb.Loader(data, "cls", 8, **options) as loader:
        next(iter(loader))
        deadline = time.monotonic() + 60
        while not wanted <= {each.path for each in server.log if each.method == "GET"}:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    assert len(wanted) == 48 and len({each.path for each in server.log}) <= 49


@pytest.mark.parametrize("io_threads", [None, 0, 1, 40])
def test_the_order_is_the_same_with_any_number_of_fetches(io_threads, site):
    rng = random.Random(0)
    server, data = shards(site, lambda: rng.random() * 0.005)
    options = {"shuffle": True, "lanes": 16, "tensors": "numpy", "threads": 2}
    order = [n // 8 for batch in fb.Loader(data, "_index", 8, **options) for n in batch.tolist()]
    with fb.Loader(data, "cls", 8, io_threads=io_threads, **options) as loader:
        assert [label for batch in loader for label in batch.tolist()] == order
    assert io_threads is None or server.most_busy <= 2 * (io_threads + 2)
