"""Images and audio that lie in a bucket one by one, and tables of URLs."""

import json
import random
import subprocess
import sys
import time
import warnings

import pytest

import flatbatch as fb
from support.files import write_files
from support.hub import Hub
from support.sites import ABSENT, files_of, s3_of

NAMES = ["cat/2.jpg", "cat/10.jpg", "cat/a/1.PNG", "cat/a-b/1.jpg", "cat-x/é +%#?.jpg", "dog/1.jpg"]
PHOTOS = {f"train/{name}": name.encode() for name in [*NAMES, ".hidden/1.jpg", "stray.jpg"]}
SCENES = {"images/1.jpg": b"1", "images/1.txt": b"one\n", "images/2.jpg": b"2", "masks/1.png": b"m"}
DESCRIBED = {"a/metadata.csv": b"file_name,text\nb/1.wav,hello\n", "a/b/1.wav": b"sound"}
COCO = {"images": [{"id": 1, "file_name": "1.jpg", "width": 4, "height": 4}], "annotations": []}


def opened(path, **options):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        data = fb.open(path, **options)
    return list(data.classes or []), [data[n] for n in range(len(data))], len(warned)


@pytest.mark.parametrize("store", ["s3", "hf"])
@pytest.mark.parametrize(
    ("files", "path", "options"),
    [
        (PHOTOS, "train", {}),
        (PHOTOS, "train/{dog,cat}", {}),
        (PHOTOS, "train/c*", {}),
        (PHOTOS, "train/*/*.jpg", {}),
        (PHOTOS, "train/dog/1.jpg", {}),
        (SCENES, "images", {"sidecars": {"text": ".txt", "mask": "../masks/*.png"}}),
        (SCENES, "images", {"sidecars": {"text": ".caption.txt"}}),
        (DESCRIBED, "a", {}),
    ],
)
def test_a_remote_folder_is_its_copy_on_a_disk(
    store, files, path, options, bucket, site, tmp_path, monkeypatch
):
    if store == "hf":
        (hub := Hub(site)).push(files)
        monkeypatch.setenv("HF_ENDPOINT", hub.server.url)
    else:
        bucket(files | {"train/cat/": b""})
    root = {"s3": "s3://b", "hf": "hf://datasets/owner/name"}[store]
    expected = opened(f"{write_files(tmp_path / 'data', files)}/{path}", **options)
    assert expected[1] and opened(f"{root}/{path}", retries=0, **options) == expected


def test_files_that_come_go_or_change_are_noticed(bucket):
    bucket(files := {"a/1.jpg": b"one", "b/2.jpg": b"two"})

    def cached():
        loader = fb.Loader(fb.open("s3://b"), fb.field("image").cache(), 8, tensors="numpy")
        return [bytes(each) for batch in loader for each in batch]

    assert cached() == [b"one", b"two"]
    files |= {"a/0.jpg": b"new", "b/2.jpg": b"TWO"}
    assert cached() == [b"new", b"one", b"TWO"]
    data = fb.open("s3://b")
    del files["a/1.jpg"]
    with pytest.raises(fb.DataError, match=r"s3://b/a/1.jpg does not exist"):
        list(fb.Loader(data, "image", on_error="skip"))


def test_cocos_images_in_a_bucket(bucket):
    coco = json.dumps(COCO | {"categories": [{"id": 1, "name": "a"}]}).encode()
    bucket(SCENES | {"instances.json": coco})
    assert fb.open("s3://b/instances.json", images="s3://b/images")[0]["image"] == b"1"


def test_files_without_a_common_folder_are_sent_to_a_table(bucket, site):
    bucket(SCENES)
    web = site(files_of(SCENES)).url
    assert len(fb.open(web + "/images/{1,2}.jpg")) == 2
    for paths in (["s3://b/images", web + "/images/1.jpg"], web + "/images/1.jpg?sig=1"):
        with pytest.raises(fb.SpecError, match="read_file"):
            fb.open(paths)


def read(data, expression, **options):
    with fb.Loader(data, expression, 4, tensors="numpy", **options) as loader:
        return [bytes(each) for batch in loader for each in batch]


def test_each_table_reads_its_urls_with_its_own_settings(site):
    web, parts = site(files_of({"w.bin": b"web"})).url, []
    for own in (b"first", b"second"):
        table = f"name\n1.bin\n../2.bin\ns3://b/2.bin\n{web}/w.bin#top\n".encode()
        server = site(s3_of({"in/t.csv": table, "in/1.bin": own, "2.bin": own.upper()}))
        options = {"endpoint": server.url, "access_key_id": "a", "secret_access_key": "b"}
        parts.append(fb.open("s3://b/in/t.csv", storage_options=options))
    expected = b"first FIRST FIRST web second SECOND SECOND web".split()
    assert read(fb.concat(parts), fb.field("name").read_file("s3://b/in")) == expected


def test_names_in_a_remote_table_start_from_the_working_folder(site, tmp_path, monkeypatch):
    url = site(files_of({"t.csv": b"name\n1.bin\n", "1.bin": b"remote"})).url
    (tmp_path / "1.bin").write_bytes(b"local")
    monkeypatch.chdir(tmp_path)
    assert read(fb.open(f"{url}/t.csv"), fb.field("name").read_file()) == [b"local"]


def test_a_root_that_is_a_url_keeps_its_query(site):
    inner = files_of({"in/0.bin": b"zero", "in/1.bin": b""})
    server = site(lambda request: inner(request) if request.path.endswith("?sig=1") else ABSENT)
    files = fb.field("_index").read_file(server.url + "/in?sig=1", ".bin")
    assert read(fb.range(2), files) == [b"zero", b""]


@pytest.mark.parametrize("io_threads", [None, 0, 1, 32])
def test_bytes_order_and_errors_are_the_same_at_any_latency(io_threads, site, tmp_path):
    files, rng = {f"{n}.bin": bytes([n]) * (300 * n) for n in range(1, 61)}, random.Random(0)

    def answer(request):
        time.sleep(rng.random() * 0.02 if io_threads != 1 else 0)
        number = int(request.path.split(".")[0][1:])
        status, headers, body = files_of(files)(request)
        if number % 7 == 0:
            headers = {"Content-Length": None, "Connection": "close"}
        elif rng.random() < 0.1:
            request.cut_at = len(body) // 2
        return {17: ABSENT, 18: (403, {}, b"")}.get(number, (status, headers, body))

    url = site(answer).url
    (tmp_path / "t.csv").write_text("url\n" + "".join(f"{url}/{n}?key=hidden\n" for n in files))
    data, column = fb.open(tmp_path / "t.csv"), fb.field("url").read_file()
    with pytest.raises(fb.DataError, match=r"/17.bin does not exist") as raised:
        read(data, column, io_threads=io_threads)
    assert "hidden" not in str(raised.value)
    good = data.select([n for n in range(60) if n not in (16, 17)])
    expected = [content for content in files.values() if content[0] not in (17, 18)]
    assert read(good, column, io_threads=io_threads) == expected
    with pytest.warns(match="17.bin|18.bin"):
        assert set(read(data, column, io_threads=io_threads, on_error="skip")) == set(expected)


def test_a_host_that_is_down_is_never_skipped(site, tmp_path):
    (tmp_path / "t.csv").write_text(f"url\n{site(lambda _: (503, {}, b'')).url}/1.jpg\n")
    with pytest.raises(fb.DataError, match=r"cannot fetch.*1.jpg.*503"):
        read(fb.open(tmp_path / "t.csv", retries=0), fb.field("url").read_file(), on_error="skip")


MEASURE = """
import gc, json, os, resource, sys, flatbatch as fb
gc.disable()
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
files = fb.field("url").read_file()
loader, readings = fb.Loader(fb.open(sys.argv[1]), files, 8, io_threads=8, tensors="numpy"), []
for epoch in range(8):
    assert sum(len(batch) for batch in loader) == 120
    anonymous = next(line for line in open("/proc/self/status") if "RssAnon" in line)
    readings.append((int(anonymous.split()[1]) / 1024, len(os.listdir("/proc/self/fd"))))
print(json.dumps(readings))
"""


def test_memory_and_open_files_stay_flat_over_many_hosts(site, tmp_path):
    hosts = [site(lambda _: (200, {}, bytes(200_000))).url for _ in range(60)]
    (tmp_path / "t.csv").write_text("url\n" + "".join(f"{url}/1\n" for url in hosts) * 2)
    command = [sys.executable, "-c", MEASURE, tmp_path / "t.csv"]
    readings = json.loads(subprocess.run(command, check=True, stdout=-1).stdout)
    # Keeping the files would take 110 MiB more, and a connection to each host 240 open files.
    assert readings[-1][0] < readings[2][0] + 12 and max(files for _, files in readings) < 80
