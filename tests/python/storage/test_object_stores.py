"""Datasets in object stores, against servers on loopback."""

import fcntl
import functools
import json
import os
import pickle
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from http.server import SimpleHTTPRequestHandler

import psutil
import pytest

import flatbatch as fb
from support.files import write_files
from support.servers import BUCKET, KEY, SECRET, Proxy, free_ports, seaweedfs, serving
from support.shards import NUMBERED, cached_bytes, numbers_of, tar_of, write_numbered

FORMATS = ["mds", "webdataset", "parquet"]
SHARDS, EACH, RECORD = 48, 10, 20_000
ALL = list(range(SHARDS * EACH))
QUARTER = SHARDS * EACH * RECORD // 4


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        assert not os.environ.get("FLATBATCH_TEST_ALL"), "SeaweedFS is not installed"
        pytest.skip("SeaweedFS (weed) is not installed")
    with seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def uploaded(s3, tmp_path_factory):
    @functools.cache
    def url(format):
        folder = tmp_path_factory.mktemp(format) / "data"
        write_numbered(format, folder, [EACH] * SHARDS, RECORD)
        if format == "webdataset":
            (folder / "sizes.json").write_text(json.dumps({f.name: EACH for f in folder.iterdir()}))
        return s3.upload(folder, format)

    return url


@pytest.fixture(autouse=True)
def no_real_cloud(monkeypatch, tmp_path):
    for name in os.environ:
        if name.upper().startswith(("AWS_", "S3_", "AZURE_", "GOOGLE_")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def proxy(s3, no_real_cloud, monkeypatch):
    with serving(Proxy) as proxy:
        proxy.port, proxy.log, proxy.fault = s3.port, [], lambda *_: None
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        # Should the keys ever be missed, the search for others ends here too.
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", proxy.url)
        yield proxy


def is_shard(method, path):
    return method == "GET" and path.endswith((".mds", ".tar", ".parquet"))


def fetched(proxy):
    return sum(size for method, path, size in proxy.log if is_shard(method, path))


def loader(data, **options):
    options = {"shuffle": True, "lanes": 4, "tensors": "numpy", "threads": 2, **options}
    return fb.Loader(data, NUMBERED, options.pop("batch_size", 8), **options)


@pytest.mark.parametrize("format", FORMATS)
def test_a_cache_of_a_quarter_serves_every_record_and_holds_its_limit(
    format, uploaded, proxy, cache
):
    with loader(fb.open(uploaded(format), cache_limit=QUARTER)) as batches:
        orders, most = [[], []], 0
        for order in orders:
            for batch in batches:
                order += numbers_of([batch])
                # No file grows while the ledger is locked, so none is counted beside its successor.
                with (cache / "shards/ledger").open() as ledger:
                    fcntl.flock(ledger, fcntl.LOCK_EX)
                    most = max(most, cached_bytes(cache))
    assert sorted(orders[0]) == sorted(orders[1]) == ALL and orders[0] != orders[1]
    assert QUARTER / 2 < most <= QUARTER
    assert fetched(proxy) < 2 * 1.35 * 4 * QUARTER


@pytest.mark.parametrize("format", FORMATS)
def test_four_ranks_on_their_own_caches_each_fetch_about_their_share(format, s3, proxy, tmp_path):
    folder = write_numbered(format, tmp_path / "data", [8] * 256, RECORD)
    total = sum(file.stat().st_size for file in folder.iterdir() if file.suffix != ".json")
    url, seen, shares = s3.upload(folder, f"ranks-{format}"), [], []
    counts = {"samples_per_shard": 8} if format == "webdataset" else {}
    for rank in range(4):
        data = fb.open(url, cache_dir=tmp_path / str(rank), cache_limit=total // 4, **counts)
        proxy.log.clear()
        with loader(data, rank=rank, world_size=4, lanes=12, batch_size=6) as batches:
            seen += numbers_of(batches)
        shares.append(fetched(proxy) / (total / 4))
    print(format, "fetched, as a multiple of the share:", shares)
    assert sorted(seen) == list(range(8 * 256))
    assert min(shares) > 0.9 and max(shares) <= 1.3


@pytest.mark.parametrize("epoch_size", [None, 700])
def test_four_ranks_of_a_mix_each_fetch_about_their_share(epoch_size, s3, proxy, tmp_path):
    parts = [write_numbered("mds", tmp_path / f"part{n}", [8] * n, RECORD) for n in (256, 130, 126)]
    urls, seen, fetches = [s3.upload(part, f"mix-{part.name}") for part in parts], [], []
    for rank in range(4):
        data = fb.mix([fb.open(url, cache_dir=tmp_path / str(rank)) for url in urls], [5, 3, 2])
        options = {
            "rank": rank,
            "world_size": 4,
            "lanes": 12,
            "batch_size": 6,
            "epoch_size": epoch_size,
        }
        proxy.log.clear()
        with loader(data, **options) as batches:
            seen += [n for _ in range(6 if epoch_size else 1) for n in numbers_of(batches)]
        fetches.append(len([path for method, path, _ in proxy.log if method == "GET"]))
    shares = [count / (len(seen) / 8 / 4) for count in fetches]
    print("a mix fetched, as a multiple of the share:", shares)
    assert min(shares) > 0.9 and max(shares) <= 1.3


@pytest.mark.parametrize("format", FORMATS)
def test_dropped_connections_503s_and_short_bodies_lose_nothing(format, uploaded, proxy):
    url, rng, faults = uploaded(format), random.Random(0), []

    def fault(method, path):
        chosen = rng.choice(["drop", "503", "short", *[None] * 9])
        faults.append(chosen)
        return chosen

    proxy.fault = fault
    with loader(fb.open(url, cache_limit=QUARTER)) as batches:
        assert sorted(numbers_of(batches)) == ALL
    assert {"drop", "503", "short"} <= set(faults)


def test_a_slow_download_in_ranges_loses_nothing_to_the_same_faults(s3, proxy, tmp_path):
    url = s3.upload(write_numbered("mds", tmp_path / "data", [6], 1_000_000), "ranges")
    data, faults = fb.open(url), iter(["slow", "drop", "503", "short", "slow", "short"])
    proxy.fault = lambda *request: next(faults, "slow") if is_shard(*request) else None
    assert numbers_of(loader(data, shuffle=False, lanes=None)) == list(range(6))
    assert len([entry for entry in proxy.log if is_shard(*entry[:2])]) > 8


def test_loose_files_and_a_listing_by_folders_lose_nothing_to_them(s3, proxy, tmp_path):
    names = sorted(f"{label}/{n} é+.jpg" for label in "abc" for n in range(350))
    folder = write_files(tmp_path / "data", {name: name.encode() for name in names})
    url, rng = s3.upload(folder, "loose"), random.Random(0)
    proxy.fault = lambda *_: rng.choice(["drop", "503", "short", *[None] * 20])
    data = fb.open(url)
    assert any("delimiter" in path for _, path, _ in proxy.log)
    assert data.classes == ["a", "b", "c"] and list(data.column("path")) == names
    with fb.Loader(data.select(range(0, 1050, 7)), "image", 50, tensors="numpy") as batches:
        assert [bytes(each).decode() for batch in batches for each in batch] == names[::7]


def test_a_store_that_stays_down_is_an_error_that_is_never_skipped(uploaded, proxy):
    with loader(fb.open(uploaded("mds"), retries=1), on_error="skip") as batches:
        proxy.fault = lambda *request: "503" if is_shard(*request) else None
        with pytest.raises(fb.DataError, match=r"(?s)shard\.\d+\.mds.*2 tries.*503.*raise retries"):
            list(batches)
        proxy.fault = lambda *_: None
        assert sorted(numbers_of(batches)) == ALL


def test_a_listing_of_over_a_thousand_keys_is_whole_even_if_it_breaks(s3, proxy, tmp_path):
    for n in range(1100):
        (tmp_path / f"{n:04}.tar").write_bytes(tar_of([("a.cls", str(n).encode())]))
    url, broken = s3.upload(tmp_path, "many"), []
    proxy.fault = lambda _, path: (
        ("token" in path and not broken and (broken.append(1) or "drop")) or None
    )
    for path in (url, url + "/*.tar"):
        data = fb.open(path, samples_per_shard=1)
        assert len(data) == 1100
        assert [data[n]["cls"] for n in (0, 999, 1000, 1099)] == [0, 999, 1000, 1099]
    assert broken


def test_remote_tars_are_scanned_once_unless_their_counts_are_known(s3, proxy, tmp_path, capfd):
    folder = write_numbered("webdataset", tmp_path / "data", [5] * 19 + [2])
    url = s3.upload(folder, "counted") + "/s-{0000..0019}.tar"

    def opened(cache, **options):
        proxy.log.clear()
        assert len(fb.open(url, cache_dir=tmp_path / cache, **options)) == 97
        return len({path for method, path, _ in proxy.log if is_shard(method, path)})

    assert opened("a", samples_per_shard=5) == 2
    assert opened("b", samples_per_shard=[5] * 19 + [2]) == 1
    assert capfd.readouterr().err == ""
    assert opened("c") == 20
    assert "20 tars (" in (said := capfd.readouterr().err) and "samples_per_shard" in said
    shutil.rmtree(tmp_path / "c/shards")
    assert opened("c") == 0
    wrong = fb.open(url, samples_per_shard=[5, 6] + [5] * 17 + [2])
    with pytest.raises(fb.DataError, match=r"(?s)s-0001.tar holds 5 records, not 6.*Correct"):
        list(loader(wrong, on_error="skip"))


@pytest.mark.parametrize("options", [{}, {"samples_per_shard": 1}])
def test_a_replaced_object_is_never_served_from_the_cache(options, s3, proxy):
    url = f"s3://{BUCKET}/replaced/{{0..2}}.tar"
    for labels in ([1, 2, 3], [1, 7, 3]):
        for number, label in enumerate(labels):
            s3.put(f"replaced/{number}.tar", tar_of([("a.cls", str(label).encode())]))
        assert fb.open(url, **options).column("cls").tolist() == labels


def test_an_object_of_another_size_than_stated_is_refused(s3, proxy, tmp_path):
    folder = write_numbered("mds", tmp_path / "data", [4, 4])
    shard = folder / "shard.00001.mds"
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(fb.DataError, match=r"shard.00001.mds has \d+ bytes, not the \d+ that"):
        list(loader(fb.open(s3.upload(folder, "cut"))))


def test_local_and_remote_shards_share_a_dataset_and_only_fetched_ones_go(
    s3, proxy, tmp_path, cache
):
    folder = write_numbered("webdataset", tmp_path / "data", [6] * 12, RECORD)
    url, size = s3.upload(folder, "mixed"), (folder / "s-0000.tar").stat().st_size
    (cache / "shards").mkdir()
    theirs = shutil.copy(folder / "s-0001.tar", cache / "shards/0123456789abcdef.tar")
    paths = [
        folder / "s-0000.tar",
        theirs,
        folder / "s-{0002..0005}.tar",
        url + "/s-{0006..0011}.tar",
    ]
    for limit, options in [(3 * size + 500, {"lanes": 2}), (size + 500, {"shuffle": False})]:
        for file in (cache / "shards").glob("*.fbshard"):
            file.unlink()
        with loader(fb.open(paths, cache_limit=limit), **options) as batches:
            assert sorted(numbers_of(batches)) == list(range(72))
        assert 0 < cached_bytes(cache) <= limit
    assert theirs.exists() and len(list(folder.iterdir())) == 12
    with pytest.raises(fb.Error, match=r"(?s)cache_limit is.*Raise cache_limit"):
        list(loader(fb.open(paths, cache_dir=tmp_path / "tiny", cache_limit=size // 2)))


def test_open_shards_that_do_not_fit_are_refused_with_both_remedies(uploaded, proxy):
    data = fb.open(uploaded("mds"), cache_limit=QUARTER)
    with pytest.raises(fb.SpecError, match=r"(?s)48 shard.*Raise cache_limit, or lower lanes"):
        loader(data, lanes=None)
    assert fetched(proxy) == 0


READER = """
import sys, flatbatch as fb
data = fb.open(sys.argv[1], cache_limit=int(sys.argv[2]))
options = dict(shuffle=True, lanes=4, seed=int(sys.argv[3]), tensors="numpy", threads=2)
with fb.Loader(data, {"cls": "cls", "bin": "bin"}, 8, **options) as loader:
    rows = [(n, b) for batch in loader for n, b in zip(batch["cls"].tolist(), batch["bin"])]
assert all(b == n.to_bytes(4, "little") * (len(b) // 4) for n, b in rows)
assert sorted(n for n, _ in rows) == list(range(len(data)))
"""


def reader(url, limit, seed=0, **options):
    command = [sys.executable, "-c", READER, url, str(limit), str(seed)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_processes_that_share_a_cache_hold_its_limit_together(uploaded, proxy, cache):
    limit = 2 * QUARTER
    readers, most = [reader(uploaded("mds"), limit, seed) for seed in range(3)], 0
    while any(each.poll() is None for each in readers):
        for each in readers:
            each.send_signal(signal.SIGSTOP)
        time.sleep(0.005)
        most = max(most, cached_bytes(cache))
        for each in readers:
            each.send_signal(signal.SIGCONT)
        time.sleep(0.02)
    assert [each.communicate()[1] for each in readers] == [""] * 3
    assert limit / 2 < most <= limit


@pytest.mark.parametrize("format", FORMATS)
def test_a_process_killed_in_mid_download_leaves_nothing_that_misleads(
    format, uploaded, proxy, cache
):
    fb.open(url := uploaded(format))
    proxy.fault = lambda *request: "stall" if is_shard(*request) else None
    victim = reader(url, QUARTER)
    wait_until(lambda: any(file.stat().st_size for file in cache.glob("shards/*.fbpart")))
    victim.kill()
    victim.communicate()
    proxy.fault = lambda *_: None
    with loader(fb.open(url, cache_limit=QUARTER), seed=1) as batches:
        assert sorted(numbers_of(batches)) == ALL
    assert not list(cache.glob("shards/*.fbpart")) and cached_bytes(cache) <= QUARTER


def test_ctrl_c_stops_a_scan_and_closing_stops_a_download(s3, uploaded, proxy, tmp_path):
    url = s3.upload(write_numbered("webdataset", tmp_path / "data", [3] * 3, RECORD), "stalled")
    proxy.fault = lambda *request: "stall" if is_shard(*request) else None
    for each in (url, uploaded("mds")):
        proxy.log.clear()
        child = reader(each, QUARTER)
        wait_until(lambda: fetched(proxy))
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=25)[1].endswith("KeyboardInterrupt\n")


def test_a_full_disk_is_an_error_and_leaves_a_cache_that_works(uploaded, proxy, cache):
    fb.open(url := uploaded("mds"))

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (RECORD, RECORD))

    said = reader(url, QUARTER, preexec_fn=fill_up).communicate(timeout=60)[1]
    assert "cannot write to the cache" in said and "Free some space" in said
    assert cached_bytes(cache) == 0
    assert reader(url, QUARTER).communicate(timeout=60)[1] == ""


def test_a_really_full_disk_too(uploaded, proxy, tmp_path):
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=500k none "$0" && exec "$@"',
        tmp_path,
    ]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("this user cannot mount a small disk")
    command = [*mount, sys.executable, "-c", READER, uploaded("mds"), str(QUARTER), "0"]
    env = {**os.environ, "FLATBATCH_CACHE": str(tmp_path)}
    said = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60).stderr
    assert "No space left on device" in said and "lower cache_limit" in said


def test_damaged_shards_in_the_cache_are_fetched_again(uploaded, proxy, cache):
    data = fb.open(uploaded("mds"))
    with loader(data) as batches:
        list(batches)
    for number, file in enumerate(cache.glob("shards/*")):
        with file.open("r+b") as damaged:
            damaged.seek(file.stat().st_size // 2)
            damaged.write(b"damage") if number % 2 else damaged.truncate()
    with loader(data) as batches:
        assert sorted(numbers_of(batches)) == ALL


MEASURE = """
import gc, json, os, sys, flatbatch as fb
gc.disable()
data = fb.open(sys.argv[1], cache_limit=int(sys.argv[2]))
options = dict(shuffle=True, lanes=2, tensors="numpy", threads=2)
loader, readings = fb.Loader(data, "bin", 2, **options), []
for epoch in range(3):
    for batch in loader:
        del batch
        anonymous = next(line for line in open("/proc/self/status") if "RssAnon" in line)
        readings.append((int(anonymous.split()[1]) / 1024, len(os.listdir("/proc/self/fd"))))
print(json.dumps(readings))
"""


@pytest.mark.parametrize("format", FORMATS)
def test_memory_and_open_files_stay_flat_with_10_mb_samples(format, s3, proxy, tmp_path):
    folder = write_numbered(format, tmp_path / "data", [2] * 16, 10_000_000)
    url = s3.upload(folder, f"large-{format}")
    shutil.rmtree(folder)
    env = {**os.environ, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.port}"}
    command = [sys.executable, "-c", MEASURE, url, "82000000"]
    readings = json.loads(subprocess.run(command, env=env, check=True, stdout=-1).stdout)
    (early, few), (late, many) = (
        map(max, zip(*part, strict=True)) for part in (readings[:32], readings[32:])
    )
    print(format, f"{early:.1f} to {late:.1f} MiB, {few} to {many} files")
    # A batch is 19 MiB, and how many are in flight at a reading varies. So do ranges, of which
    # there may be 32 of 1.7 MiB, each with a connection. A leak would be 300 MiB.
    assert late < early + 80 and late < 300 and many < 90


def test_wrong_keys_buckets_and_endpoints_get_errors_that_say_so(uploaded, proxy, monkeypatch):
    url = uploaded("mds")
    with pytest.raises(fb.DataError, match="no dataset at s3://data/nothing"):
        fb.open(f"s3://{BUCKET}/nothing")
    with pytest.raises(fb.DataError, match=r"s3://absent.* does not exist"):
        fb.open("s3://absent/train")
    with pytest.raises(fb.DataError, match=r"(?s)access is refused.*credentials"):
        fb.open(url, storage_options={"secret_access_key": "wrong"})
    with pytest.raises(fb.DataError, match=r"(?s)cannot fetch.*endpoint"):
        fb.open(
            url, retries=0, storage_options={"endpoint": f"http://127.0.0.1:{free_ports(1)[0]}"}
        )
    with pytest.raises(fb.SpecError, match="no setting"):
        fb.open(url, storage_options={"endpiont": proxy.url})
    with pytest.raises(fb.SpecError, match="no kind of URL"):
        fb.open("ftp://127.0.0.1/a.tar")


def test_keys_come_from_an_aws_profile(uploaded, proxy, monkeypatch, tmp_path):
    url = uploaded("mds")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id=other\naws_secret_access_key=other\n"
        f"[lab]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert len(fb.open(url)) == len(ALL)
    monkeypatch.setenv("AWS_PROFILE", "sso")
    with pytest.raises(fb.SpecError, match="holds no keys"):
        fb.open(url)


def test_a_remote_dataset_works_after_fork_and_pickling(uploaded, proxy):
    data = fb.open(uploaded("mds"))
    assert pickle.loads(pickle.dumps(data))[3]["cls"] == 3
    if (child := os.fork()) == 0:
        os._exit(int(data[200]["cls"] != 200))
    assert psutil.Process(child).wait(30) == 0
    assert data[300]["cls"] == 300


@pytest.mark.parametrize("scheme", ["http", "gs", "az"])
def test_other_stores_are_read_at_their_endpoints(scheme, tmp_path):
    """A plain file server stands in for them. It takes no ranges, and cuts each first answer."""
    write_numbered("mds", tmp_path / "bucket/train", [4] * 3, RECORD)
    asked = set()

    class Files(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(tmp_path / path.split("?")[0].replace("%2F", "/").replace("%2E", ".")[1:])

        def end_headers(self):
            self.send_header("ETag", '"1"')
            super().end_headers()

        def copyfile(self, source, output):
            output.write(source.read(-1 if self.path in asked else 100))
            asked.add(self.path)

        def log_message(self, *_):
            pass

    with serving(Files) as server:
        url, options = {
            "http": (f"{server.url}/bucket/train?token=hidden", {}),
            "gs": ("gs://bucket/train", {"base_url": server.url, "skip_signature": True}),
            "az": (
                "az://bucket/train",
                {"endpoint": server.url, "account_name": "a", "access_key": "a2V5"},
            ),
        }[scheme]
        data = fb.open(url, storage_options=options)
        (tmp_path / "bucket/train/shard.00002.mds").unlink()
        assert numbers_of(loader(data.select(range(8)), shuffle=False)) == list(range(8))
        with pytest.raises(fb.DataError, match=r"shard.00002.mds does not exist") as raised:
            data[11]
    assert "hidden" not in str(raised.value)
    assert scheme != "http" or all(path.endswith("?token=hidden") for path in asked)
