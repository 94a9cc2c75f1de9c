"""The shard cache gives the right records whatever shares it, and whether or not locks work."""

import gzip
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler

import pytest
from streaming.base.hashing import get_hashes

import flatbatch as fb
from support.files import ROOT
from support.servers import serving
from support.shards import blob, cached_bytes, tar_of, write_mds, write_numbered

RECORD = 20_000
LOCKS = ["local", "absent"]
READER = """
import json, sys, flatbatch as fb
data = fb.open(sys.argv[1], **json.loads(sys.argv[2]))
options = dict(shuffle=True, lanes=2, seed=int(sys.argv[3]), tensors="numpy", threads=3)
with fb.Loader(data, {"cls": "cls", "bin": "bin"}, 4, **options) as loader:
    rows = [(n, b) for batch in loader for n, b in zip(batch["cls"].tolist(), batch["bin"])]
assert all(b and b == n.to_bytes(4, "little") * (len(b) // 4) for n, b in rows)
assert sorted(n for n, _ in rows) == list(range(len(data)))
"""


class Files(BaseHTTPRequestHandler):
    """Serves ``server.files`` by whole URL, all with one date. ``server.send`` writes each body."""

    def do_HEAD(self):
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("Last-Modified", "Wed, 01 Jan 2025 00:00:00 GMT")
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.server.fetched[self.path] += 1
        self.server.send(self.path, self.do_HEAD(), self.wfile)

    def log_message(self, *_):
        pass


@pytest.fixture
def web():
    with serving(Files) as server:
        server.fetched, server.send = Counter(), lambda _, body, out: out.write(body)
        yield server


def publish(web, format, folder, sizes):
    """The URL and the options that open numbered shards without fetching them."""
    write_numbered(format, folder, sizes, RECORD)
    web.files = {f"/{file.name}": file.read_bytes() for file in folder.iterdir()}
    if format == "mds":
        return f"{web.url}/index.json", {}
    return f"{web.url}/s-{{0000..{len(sizes) - 1:04}}}.tar", {"samples_per_shard": sizes}


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """Starts a reader that stands for another machine."""
    library = tmp_path_factory.mktemp("mount") / "network_mount.so"
    source = ROOT / "tests/c/network_mount.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)

    def start(locks, url, options, seed=0, program=READER):
        env = {**os.environ, "LD_PRELOAD": str(library), "LOCKS": locks}
        env["TMPDIR"] = str(library.parent)
        command = [sys.executable, "-c", program, url, json.dumps(options), str(seed)]
        return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)

    return start


def assert_right(*readers):
    for reader in readers:
        assert (reader.communicate(timeout=120)[1], reader.returncode) == ("", 0)


def test_urls_that_differ_only_in_their_query_are_different_shards(web):
    web.files = {f"/get.tar?id={n}": tar_of([("a.cls", b"%d" % n)]) for n in range(3)}
    for options in ({}, {"samples_per_shard": 1}):
        data = fb.open(web.url + "/get.tar?id={0..2}", **options)
        assert data.column("cls").tolist() == [0, 1, 2]
    assert [fb.open(f"{web.url}/get.tar?id={n}")[0]["cls"] for n in (2, 0)] == [2, 0]


def test_local_names_that_are_not_utf8_are_different_shards(tmp_path):
    for number, name in enumerate((b"\xe8.tar.gz", b"\xe9.tar.gz")):
        file = tmp_path / os.fsdecode(name)
        file.write_bytes(gzip.compress(tar_of([("a.cls", b"%d" % number)]), 0))
        os.utime(file, (0, 0))
    assert fb.open(tmp_path).column("cls").tolist() == [0, 1]


@pytest.mark.parametrize("locks", LOCKS)
@pytest.mark.parametrize("format", ["mds", "webdataset"])
def test_machines_that_share_a_cache_fetch_each_shard_about_once(
    format, locks, machine, web, tmp_path
):
    url, options = publish(web, format, tmp_path / "data", [6] * 16)

    def slowly(_, body, out):
        out.write(body[:1000])
        time.sleep(0.05)
        out.write(body[1000:])

    web.send = slowly
    assert_right(*[machine(locks, url, options) for _ in range(3)])
    assert 16 <= sum(n for path, n in web.fetched.items() if "index" not in path) <= 20


@pytest.mark.parametrize("locks", LOCKS)
def test_a_machine_that_takes_over_a_stalled_fetch_spoils_nothing(
    locks, machine, web, tmp_path, cache
):
    url, options = publish(web, "mds", tmp_path / "data", [40])
    stalled, overtaken, resumed = (threading.Event() for _ in range(3))

    def interleaved(path, body, out):
        """The first writer has half when the second begins, and finishes before it goes on."""
        is_first = web.fetched[path] == 1
        is_cut = path.endswith(".mds") and web.fetched[path] <= 2
        cut = len(body) // (2 if is_first else 8) if is_cut else None
        out.write(body[:cut])
        if cut:
            (stalled if is_first else overtaken).set()
            (overtaken if is_first else resumed).wait(60)
            out.write(body[cut:])

    web.send = interleaved
    first = machine(locks, url, options)
    assert stalled.wait(60)
    first.send_signal(signal.SIGSTOP)
    # Until all its threads have stopped, one of them could take over from another.
    os.waitpid(first.pid, os.WUNTRACED)
    [draft] = [file for file in cache.glob("shards/*.fbpart") if file.stat().st_size]
    os.utime(draft, (0, 0))
    second = machine(locks, url, options)
    assert overtaken.wait(60)
    os.utime(draft)
    first.send_signal(signal.SIGCONT)
    assert_right(first)
    resumed.set()
    assert_right(second, machine(locks, url, options))
    assert sorted(file.suffix for file in cache.glob("shards/*.fb*")) == [".fbshard"]


@pytest.mark.parametrize("locks", LOCKS)
@pytest.mark.parametrize("format", ["mds", "webdataset"])
def test_machines_that_evict_each_others_shards_lose_nothing(
    format, locks, machine, web, tmp_path, cache
):
    url, options = publish(web, format, tmp_path / "data", [6] * 48)
    shard = max(map(len, web.files.values()))
    options["cache_limit"] = 10 * shard
    assert_right(*[machine(locks, url, options, seed) for seed in range(3)])
    assert 0 < cached_bytes(cache) <= 13 * shard


def test_a_shard_that_goes_stale_in_the_middle_of_a_read_is_fetched_again(
    machine, web, tmp_path, cache
):
    url, options = publish(web, "webdataset", tmp_path / "data", [400] * 2)
    reader, removed = machine("local", url, options), 0
    while reader.poll() is None:
        for file in cache.glob("shards/*.fbshard") if removed < 6 else ():
            file.unlink(missing_ok=True)
            removed += 1
        time.sleep(0.002)
    assert_right(reader)
    assert sum(web.fetched.values()) > 2


def test_a_ledger_that_has_lost_count_is_corrected(web, tmp_path, cache):
    url, _ = publish(web, "mds", tmp_path / "data", [2] * 60)
    limit = 20 * 2 * RECORD
    data = fb.open(url, cache_limit=limit)
    for number in range(0, len(data), 2):
        assert data[number]["bin"] == blob(number, RECORD)
        # As if another machine had written an older total over this one's.
        (cache / "shards/ledger").write_bytes(bytes(8) + b"\xff" * 8)
    assert cached_bytes(cache) <= 1.2 * limit


# Cutting a mapped file does what its removal by another machine does: the next touch kills.
INDEX_IS_TAKEN_AWAY = """
import glob, os, sys, flatbatch as fb
if sys.argv[3] == "1":
    os.chmod(f"{os.environ['TMPDIR']}/flatbatch-{os.getuid()}", 0o777)
data = fb.open(sys.argv[1])
[index] = glob.glob(os.environ["FLATBATCH_CACHE"] + "/index/" + "?" * 16)
os.truncate(index, 0)
assert data.column("cls").tolist() == list(range(len(os.listdir(sys.argv[1])) * 3))
"""


def test_an_index_that_another_machine_takes_away_does_no_harm(machine, tmp_path):
    folder = write_numbered("webdataset", tmp_path / "tars", [3] * 4)
    # The machine's own copy is first made, then out of date, and last not to be trusted.
    for tars, is_open_to_all in (3, 0), (2, 0), (1, 1):
        (folder / f"s-{tars:04}.tar").unlink()
        assert_right(machine("local", folder, {}, is_open_to_all, INDEX_IS_TAKEN_AWAY))


def test_what_has_long_gone_unused_is_evicted_when_the_cache_grows(photos, cache, tmp_path):
    def use(folder):
        small = fb.field("image").decode_image().resize((8, 8))
        assert list(fb.Loader(fb.open(folder), (small, small.cache()), 40, tensors="numpy"))

    def files():
        return {file for file in cache.glob("*/*") if not file.suffix}

    use(photos / "class0")
    unused = files()
    use(photos / "class1")
    used_again = files() - unused
    use(photos / "class2")
    assert {file.parent.name for file in unused} == {"index", "checkpoints", "values"}
    (foreign := cache / "index" / ("0" * 16)).write_text("not one of flatbatch's")
    for file in (before := files()):
        days = 31 if file in {*unused, *used_again, foreign} else 29
        os.utime(file, (time.time() - days * 86_400,) * 2)
    use(photos / "class1")
    for file in used_again:
        os.utime(file, (0, file.stat().st_mtime))

    program = "import sys, flatbatch; flatbatch.open(sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, photos / "class3"], check=True)
    assert before - files() == unused


@pytest.mark.parametrize("algorithm", sorted(get_hashes()))
def test_a_downloaded_mds_shard_is_checked_against_its_hash(algorithm, web, tmp_path):
    codec = "gz" if len(algorithm) % 2 else None
    samples = [{"text": "abc"}, {"text": "xyz"}]
    write_mds(tmp_path / "own", {"text": "str"}, samples, hashes=[algorithm], compression=codec)
    web.files = {f"/{file.name}": file.read_bytes() for file in (tmp_path / "own").iterdir()}
    assert list(fb.open(f"{web.url}/index.json")) == samples

    [shard] = [name for name in web.files if "shard" in name]
    # Neither the size nor gzip's own checksum shows this: its header has a byte for the system.
    at = 9 if codec else -1
    web.files[shard] = bytearray(web.files[shard])
    web.files[shard][at] ^= 1
    with pytest.raises(fb.DataError, match=f"{shard} does not have the hash"):
        list(fb.open(f"{web.url}/index.json", cache_dir=tmp_path / "other"))
