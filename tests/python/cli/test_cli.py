"""The ``flatbatch`` command, as a shell runs it."""

import fcntl
import io
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import wave
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.files import ROOT, write_files
from support.images import encoded, picture
from support.servers import serving

COMMAND = [sys.executable, "-m", "flatbatch"]
STORED = ROOT / "tests/stored/data"
JPEG = encoded(picture(48, 64), "JPEG", quality=95)
NASTY = "\x1b[31m\x1b]0;title\x07\r\x9b\u202e\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, status=0):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True)
    out, err = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, out + err
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", out + err)
    return out, err


def report(*words, status=0):
    return json.loads(run(*words, "--json", status=status)[0])


def tar_of(members, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def clip(samples):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes((9000 * np.sin(np.arange(samples) / 9)).astype("<i2").tobytes())
    return file.getvalue()


def first_batch(spec):
    with fb.Loader.from_json(json.dumps({**spec, "batch_size": 2}), tensors="numpy") as loader:
        return next(iter(loader))


def test_inspect_tells_the_format_fields_and_class_counts(tmp_path):
    write_files(tmp_path, {f"pets/{name}.jpg": JPEG for name in ("cat/1", "dog/1", "dog/2")})
    found = report("inspect", "pets")
    assert (found["format"], found["records"], found["shards"]) == ("folder", 3, None)
    assert [(f["name"], f["holds"]) for f in found["fields"]] == [
        ("image", "image"),
        ("path", None),
        ("label", None),
    ]
    assert [(c["name"], c["count"]) for c in found["classes"]["counts"]] == [("cat", 1), ("dog", 2)]
    text = run("inspect", "pets")[0]
    assert "48x64" in text and re.search(r"1 +dog +2\n", text)
    assert json.loads(text[text.index("\n{") :]) == found["spec"]
    assert first_batch(found["spec"])["image"].shape == (2, 3, 224, 224)


@pytest.mark.parametrize(
    "path",
    [
        "coco/a.json",
        "metadata",
        "mds",
        "parquet/*.parquet",
        "table",
        "webdataset/s-{0000..0001}.tar.gz",
        "yolo",
        "voc",
    ],
)
def test_the_starting_spec_runs_as_it_is_in_each_format(path, tmp_path):
    (tmp_path / "spec.json").write_text(run("inspect", STORED / path, "--spec")[0])
    assert run("preview", "spec.json", "-n", 2)[0] == "Drew 2 samples in preview.png.\n"
    assert Image.open("preview.png").format == "PNG"
    assert report("check", STORED / path) == {"records": len(fb.open(STORED / path)), "bad": []}


def test_check_names_the_line_of_a_bad_label_and_inspect_counts_the_rest(tmp_path):
    labels = {"a": b"1 .5 .5 .5 .5\n1 .2 .2 .1 .1", "b": b"0 .5 .5 .5 .5\n0 .5 .5", "c": b""}
    write_files(tmp_path, {f"set/images/train/{name}.jpg": JPEG for name in "abcd"})
    write_files(tmp_path, {f"set/labels/train/{name}.txt": text for name, text in labels.items()})
    (tmp_path / "set/data.yaml").write_text("train: images/train\nnames: [cat, dog]")
    [bad] = report("check", "set/data.yaml", "-O", "split=train", status=1)["bad"]
    assert bad["record"] == 1 and "labels/train/b.txt: line 2: it has 3 number" in bad["cause"]
    found = report("inspect", "set")
    assert (found["format"], found["records"]) == ("yolo", 4)
    assert [(c["name"], c["count"]) for c in found["classes"]["counts"]] == [("cat", 0), ("dog", 2)]
    assert found["spec"]["values"]["image"]["ops"][0] == {"op": "decode_image", "exif": True}


def test_check_lists_boxes_that_are_for_an_image_of_another_size(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    for name, width in {"a": 48, "b": 96, "c": 0}.items():
        size = f"<size><width>{width}</width><height>{64 if width else 0}</height></size>"
        xml = f"<annotation>{size}<object><name>cat</name>{box}</object></annotation>".encode()
        write_files(tmp_path, {f"v/JPEGImages/{name}.jpg": JPEG, f"v/Annotations/{name}.xml": xml})
    [bad] = report("check", "v", status=1)["bad"]
    assert bad["record"] == 1 and "for an image of 96x64" in bad["cause"]


def test_masks_follow_their_images_though_one_is_absent_and_one_has_another_size(tmp_path):
    sizes = {"b": (48, 64), "c": (24, 32), "d": (48, 64), "e": (48, 64)}
    masks = {f"masks/{name}.png": encoded(Image.new("L", size, 7)) for name, size in sizes.items()}
    write_files(tmp_path, {**{f"images/{name}.jpg": JPEG for name in "abcde"}, **masks})
    dataset = "images", "-O", 'sidecars={"mask": "../masks/*.png"}'
    [bad] = report("check", *dataset, status=1)["bad"]
    assert bad["record"] == 2 and "24x32" in bad["cause"]
    with pytest.warns(UserWarning, match="skipped"):
        masks = first_batch(report("inspect", *dataset)["spec"])["mask"]
    assert [mask.shape for mask in masks] == [(1, 384, 384)] * 2 and (masks[0] == 7).all()


def test_the_recipe_follows_the_content_and_not_the_names(tmp_path):
    members = {"a.jpg": JPEG, "a.blob": clip(20000), "a.txt": b"one"}
    members |= {"b.png": encoded(picture(9, 9)), "b.blob": clip(30000)}
    write_files(tmp_path, {"mixed.tar": tar_of(members)})
    batch = first_batch(report("inspect", "mixed.tar")["spec"])
    assert batch["jpg"].shape == (2, 3, 224, 224) and batch["blob"].shape == (2, 1, 32000)
    assert sorted(batch["txt"]) == ["", "one"]


def test_a_table_gets_its_options_its_files_and_its_rare_gaps_filled(tmp_path):
    rows = "".join(f"a.jpg!{'' if i == 501 else i}\n" for i in range(999))
    write_files(tmp_path, {"t/a.jpg": JPEG, "t/t.csv": f"file!n\n{rows}".encode()})
    options = "-O", "delimiter=!", "-O", 'dtypes={"n": "uint16"}', "--cache-dir", "own"
    spec = report("inspect", "t/t.csv", *options)["spec"]
    spec["source"]["select"] = [501, 502]
    batch = first_batch(spec)
    assert batch["file"].shape == (2, 3, 224, 224) and batch["n"].dtype == np.uint16
    assert sorted(batch["n"]) == [0, 502] and os.listdir("own/index")


def test_a_spec_is_told_from_a_dataset_in_json(tmp_path):
    rows = b'{"source": "wiki", "columns": 2}\n{"source": "news", "columns": 3}\n'
    spec = json.dumps({"source": {"range": 5}, "columns": {"n": "_index"}}).encode()
    write_files(tmp_path, {"rows.json": rows, "spec": spec, "cut.json": spec[:-2]})
    assert report("inspect", "rows.json")["format"] == "table"
    assert report("inspect", "spec")["records"] == 5
    assert "cut.json: the spec is not valid JSON" in run("inspect", "cut.json", status=2)[1]


def test_check_lists_every_bad_record_in_order(tmp_path):
    kinds = [JPEG, JPEG[:-40], b"", JPEG, b"<html>", encoded(picture(20, 20))[:-99]]
    write_files(tmp_path, {f"d/{i:02}.jpg": kinds[i % 6] for i in range(60)})
    bad = [i for i in range(60) if i % 3]
    for i in bad:
        with pytest.raises(OSError):
            Image.open(f"d/{i:02}.jpg").load()
    out, err = run("check", "d", "--threads", 3, status=1)
    assert [int(re.search(r"/d/(\d+)\.jpg", line)[1]) for line in out.splitlines()] == bad
    assert "the file is empty" in out.splitlines()[1] and "60 records: 40 bad" in err
    listed = report("check", "d", status=1)["bad"]
    assert [(b["record"], b["name"]) for b in listed] == [
        (i, f"{tmp_path}/d/{i:02}.jpg") for i in bad
    ]


def test_check_goes_past_missing_files_and_decodes_audio(tmp_path):
    files = {"1.wav": clip(900)[:-500], "2.wav": clip(900)}
    write_files(tmp_path / "d", {**files, "metadata.csv": b"file_name\n0.wav\n1.wav\n2.wav\n"})
    assert [bad["record"] for bad in report("check", "d", status=1)["bad"]] == [0, 1]


def test_check_of_a_spec_finds_damage_outside_its_crop_and_what_its_ops_refuse(tmp_path):
    write_files(tmp_path, {"d/0.jpg": JPEG, "d/1.jpg": JPEG[:-40], "d/2.jpg": JPEG})
    corner = fb.field("image").decode_image().crop(0, 0, 8, 8)
    columns = corner, fb.field("path").lookup(["0.jpg", "1.jpg"])
    (tmp_path / "s.json").write_text(fb.Loader(fb.open("d"), columns, tensors="numpy").to_json())
    bad = report("check", "s.json", status=1)["bad"]
    assert [each["record"] for each in bad] == [1, 2] and "lookup" in bad[1]["cause"]


def test_check_goes_past_shards_that_keep_the_dataset_from_opening(tmp_path):
    good, last = tar_of({"a.jpg": JPEG}), tar_of({"b.jpg": JPEG, "c.jpg": b"?"})
    write_files(tmp_path, {"d/0.tar": good[:700], "d/1.tar": good, "d/3.tar": last})
    for path, files in ("d/{0..3}.tar", "023"), ("d", "03"):
        found = report("check", path, status=1)
        assert "".join(re.search(r"(\d)\.tar", bad["name"])[1] for bad in found["bad"]) == files
        assert found["records"] == 3 and found["bad"][-1]["record"] == 1


def test_check_lists_the_records_of_a_lost_shard(tmp_path):
    shutil.copytree(STORED / "mds", "mds")
    first = json.loads((tmp_path / "mds/index.json").read_text())["shards"][0]
    (tmp_path / "mds" / first["zip_data"]["basename"]).unlink()
    bad = report("check", "mds", status=1)["bad"]
    assert [each["record"] for each in bad] == list(range(first["samples"]))


def test_a_url_is_fetched_and_checked(tmp_path):
    write_files(tmp_path, {"0.tar": tar_of({"a.jpg": JPEG}), "1.tar": tar_of({"b.jpg": b"?"})})
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        found = report("check", server.url + "/{0..2}.tar", "-O", "retries=0", status=1)
    assert found["records"] == 2 and [bad["record"] for bad in found["bad"]] == [0, None]


@pytest.mark.parametrize(
    "words, message",
    [
        (["check", "nowhere"], "nowhere does not exist"),
        (["check", "none-{0..3}.tar"], "does not exist"),
        (["check"], "<DATASET>"),
        (["chek", "."], "'check'"),
        (["inspect", STORED / "table", "-O", "delimitter=;"], 'Did you mean "delimiter"'),
        (["preview", STORED / "table", "-o", "a.jpg"], "PNG"),
        (["bench", STORED / "table", "--batch-size", "0"], "batch_size"),
    ],
)
def test_other_errors_exit_with_2(words, message):
    out, err = run(*words, status=2)
    assert message in err and not out


def test_index_leaves_a_run_nothing_to_build(tmp_path, cache):
    photo = encoded(picture(300, 200), "JPEG", quality=95)
    write_files(tmp_path, {"d/0.jpg": photo, "d/1.jpg": photo, "d/2.jpg": b""})
    assert report("index", "d", "--no-checkpoints")["decoded"] == 0
    assert not (cache / "checkpoints").exists()
    assert report("index", "d").items() >= {"records": 3, "decoded": 2, "bad": 1}.items()
    built = {path: path.read_bytes() for path in cache.glob("*/*")}
    assert any(path.parent.name == "checkpoints" for path in built)
    crop = fb.field("image").decode_image().random_resized_crop(8)
    list(fb.Loader(fb.open("d").select([0, 1]), crop, tensors="numpy"))
    assert built == {path: path.read_bytes() for path in cache.glob("*/*")}


def test_clearing_the_cache_spares_others_files_and_shards_in_use(tmp_path, cache):
    write_files(tmp_path, {f"{i}.tar.gz": tar_of({f"{i}.jpg": JPEG}, "w:gz") for i in range(2)})
    run("check", "*.tar.gz")
    shards = sorted(cache.glob("shards/*.fbshard"))
    names = "notes.txt", "index/0123456789abcdef", "shards/mine.tar", "values/a/b"
    write_files(cache, dict.fromkeys(names, b"someone else's"))
    kinds = report("cache")["kinds"]
    assert kinds["shards"] == {"files": 2, "bytes": sum(s.stat().st_size for s in shards)}
    assert (kinds["index"]["files"], kinds["values"]["files"]) == (1, 0)
    with shards[0].open() as reader:
        fcntl.flock(reader, fcntl.LOCK_SH)
        assert report("cache", "clear")["bytes"] == shards[0].stat().st_size
    assert not shards[1].exists() and all((cache / name).exists() for name in names)
    assert report("cache", "clear")["bytes"] == 0
    run("check", "*.tar.gz")


def test_bench_gives_speed_stages_memory_and_a_plot(tmp_path):
    write_files(tmp_path, {"d/0.jpg": JPEG, "d/1.jpg": JPEG})
    found = report("bench", "d", "--seconds", 0.2, "--threads", 1, "--plot", "rss.png")
    assert found["samples_per_second"] == pytest.approx(found["samples"] / found["seconds"])
    assert found["cpu_seconds"]["decode"] > 0 and found["cpu_seconds"]["transform"] > 0
    memory, batch = found["memory"], 2 * 3 * 224 * 224 * 4
    assert memory["planned"] >= batch and memory["rss"] > memory["anonymous"] > batch
    assert len(Image.open("rss.png").getcolors()) > 4


def test_bench_needs_no_dataset_and_leaves_nothing_behind(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    out = run("bench", "--seconds", 0, "--batch-size", 2)[0]
    assert "500 records" in out and "a second" in out
    assert not os.listdir(tmp_path) and not os.listdir(cache)


def test_no_name_or_value_sends_a_control_code(tmp_path):
    write_files(
        tmp_path / "d", {f"{NASTY}/{NASTY}.jpg": b"?", "b/1.jpg": JPEG, f"{NASTY}.jpg": b""}
    )
    write_files(tmp_path, {"t.jsonl": json.dumps({NASTY: NASTY}).encode()})
    assert len(run("check", "d", status=1)[0].splitlines()) == 1
    assert report("check", "d", status=1)["bad"][0]["name"].endswith(f"{NASTY}.jpg")
    assert report("inspect", "d")["classes"]["counts"][0]["name"] == NASTY
    assert "\\u001b[31m" in run("inspect", "t.jsonl")[0]
    assert "skipped" in run("preview", "d", "-o", f"{NASTY}.png")[1]
    run("bench", "t.jsonl", "--seconds", 0)
    run("inspect", f"absent{NASTY}", status=2)
    run("inspect", f"--{NASTY}", status=2)


@pytest.mark.parametrize("verb", ["inspect", "check", "bench"])
def test_a_closed_pipe_ends_it_quietly(verb, tmp_path):
    write_files(tmp_path, {"d/0.jpg": b"", "d/1.jpg": JPEG})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, verb, "d"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_stops_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    spec = {"source": {"range": 10**15}, "columns": ["_index"], "threads": 1}
    (tmp_path / "endless.json").write_text(json.dumps(spec))
    screen, terminal = pty.openpty()
    process = subprocess.Popen([*COMMAND, "check", "endless.json"], stderr=terminal)
    os.close(terminal)
    try:
        shown = b""
        with suppress(OSError):
            while b"checking" not in shown:
                shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert b"checking" in shown and process.wait(30) == -signal.SIGINT
    finally:
        process.kill()
        os.close(screen)


def test_inspect_shows_a_mixs_shares_and_repeats_and_preview_follows_its_batcher(tmp_path):
    source = {"mix": [{"range": 900}, {"path": str(STORED / "table/a.jsonl")}], "weights": [3, 1]}
    order = {"epoch_size": 56, "batch_size": 5, "batcher": {"kind": "length", "key": "_index"}}
    (tmp_path / "mix.json").write_text(
        json.dumps({"source": source, "columns": ["_source"], **order})
    )
    parts = report("inspect", "mix.json")["mix"]
    assert [(part["records"], part["share"], part["repeats"]) for part in parts] == [
        (900, 0.75, 42 / 900),
        (7, 0.25, 2),
    ]
    assert re.search(r"1 +7 +25.00% +2.000 +/", run("inspect", "mix.json")[0])
    assert report("preview", "mix.json", "-n", 1)["samples"] == 1
