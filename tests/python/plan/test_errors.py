"""Mistakes get an error that names the place, the cause and the remedy."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

import flatbatch as fb
from support.images import encoded, picture
from support.loading import PHOTO, load

GOOD = encoded(picture(8, 8))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("imgae", 'column "x": there is no field "imgae".*Did you mean "image"'),
        (fb.field("image").resize(8), r'"x", op 1 \(resize\).*gets bytes.*Put decode_image'),
        (PHOTO.decode_image(), r"op 2 \(decode_image\).*Decode once"),
        (fb.field("label").decode_image(), "takes bytes, but gets int64.*read_file"),
        (fb.field("path").decode_image(), "takes bytes, but gets text.*read_file"),
        (fb.field("path").resize(8), "read_file.*decode_image"),
        (fb.field("path").read_file("nowhere"), "starts from the working folder"),
        (fb.field("path").lookup(["a", "a"]), "twice.*each value once"),
        (fb.field("label").follow(PHOTO.resize(8)), "Labels need no follow"),
        (PHOTO.normalize(0, 1).resize(8), r"op 3 \(resize\).*before to_float"),
        (PHOTO.normalize(0, 1).normalize(0, 1), "normalised already"),
        (PHOTO.normalize(0, 1).to_float(), r"op 3 \(to_float\)"),
        (PHOTO.normalize((0, 0), 1), "2 means.*3 channels"),
        (PHOTO.normalize(0, 0), "std cannot be 0"),
        (PHOTO.to_float("int32"), "float32, float16 or bfloat16"),
        (PHOTO.to_float("flaot16"), 'Did you mean "float16"'),
        (PHOTO.resize(8, "bilnear"), r'op 2 \(resize\).*Did you mean "bilinear"'),
        (PHOTO.resize(0), "size must be from 1"),
        (PHOTO.resize(-3), '"size".*expected a whole number'),
        (PHOTO.resize((1, 2, 3)), r"\[height, width\]"),
        (PHOTO.resize(8, max_size=8), "max_size"),
        (PHOTO.random_resized_crop(8, scale=(1, 0.5)), "scale must be"),
        (PHOTO.random_horizontal_flip(50), "p must be from 0 to 1"),
        (PHOTO.center_crop(4).random_crop(8), "smaller than the crop.*pad_if_needed"),
        (PHOTO.pad(1, fill=256), "fill must be from 0 to 255"),
        (fb.field("image").decode_image("grey"), 'Did you mean "gray"'),
        (fb.field("image").decode_image, "lacks its brackets"),
    ],
)
def test_a_wrong_column_is_refused_by_the_constructor(photos, column, message):
    with pytest.raises(fb.SpecError, match=f"(?s){message}"):
        fb.Loader(fb.open(photos), {"x": column})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PHOTO.resize(sise=8), 'resize: there is no argument "sise".*mean "size"'),
        (lambda: PHOTO.decode_audio(sr=8), '^decode_audio: there is no argument "sr"'),
        (lambda: PHOTO.to_tensor(), "Use to_float"),
        (lambda: PHOTO.lookup({"a", "b"}), "order differs.*sorted"),
        (lambda: load(fb.range(1), "_index", num_workers=2), "Use workers"),
        (lambda: fb.range(3).select(False), "np.array"),
        (lambda: PHOTO.centre_crop(8), 'Did you mean "center_crop"'),
        (lambda: fb.open(".", cachedir="x"), 'Did you mean "cache_dir"'),
        (lambda: fb.open(".", "foldr"), 'Did you mean "folder"'),
        (lambda: load(fb.range(1), "_index", shufle=True), 'Did you mean "shuffle"'),
        (lambda: load(fb.range(1), "_index", on_error="skipp"), 'Did you mean "skip"'),
        (lambda: load(fb.range(1), "_index", tensors="jax"), "torch, numpy"),
        (lambda: load(fb.range(1), "_index", threads=0), "threads must be"),
        (lambda: load(fb.range(1), "_index", memory_limit="lots"), "2GiB"),
        (lambda: load(fb.range(1), "_index", rank=2, world_size=2), "rank is 2"),
        (lambda: load(fb.range(1), {}), "no columns"),
        (lambda: load(fb.range(1), {"a.b": "_index", "a": {"b": "_index"}}), "two columns"),
        (lambda: fb.Loader(fb.range(1), "_index", 0), "batch_size must be at least 1"),
        (lambda: fb.Loader("train", "_index"), "fb.open"),
        (lambda: fb.range(-1), "whole number"),
        (lambda: fb.range(3).select([3]), "index 3 is outside"),
        (lambda: fb.range(3).select(range(-1, 2)), "index -1 is outside"),
        (lambda: fb.range(3).select([True]), "1 entries for 3 records"),
        (lambda: fb.range(3).select([0.5]), "whole numbers"),
        (lambda: fb.from_columns({"a": [1], "b": [1, 2]}), '"b" has 2 records'),
        (lambda: fb.from_columns({"a": [1, None]}), "record 1 is None"),
        (lambda: fb.from_columns({"a": [1, "2"]}), "record 1 is '2'"),
        (lambda: fb.from_columns({"a": [[1], [[2]]]}), "record 1 has 2 axes"),
        (lambda: fb.from_columns({"a": "text"}), "not an array or a list"),
        (lambda: fb.from_columns({"a": ["\ud800"]}), "record 0 is not UTF-8"),
        (lambda: fb.from_columns({"_index": [1]}), "another name"),
    ],
)
def test_a_wrong_argument_is_refused(call, message):
    with pytest.raises(fb.SpecError, match=f"(?s){message}"):
        call()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batchsize": 2}, 'Did you mean "batch_size"'),
        ({"version": 2}, "version 2"),
        ({"columns": {"x": {"feild": "image"}}}, 'column "x".*Did you mean "field"'),
        ({"columns": {"x": {"field": "image", "ops": [{"op": "resise"}]}}}, 'mean "resize"'),
        ({"columns": {"x": {"field": "image", "ops": [{"op": "resize"}]}}}, '"size" is missing'),
        (
            {"columns": {"x": {"field": "image", "ops": [{"op": "resize", "sise": 1}]}}},
            'mean "size"',
        ),
        ({"columns": {"x": {"value": "foto"}}, "values": {"photo": "image"}}, 'mean "photo"'),
        ({"values": {"a": {"value": "b"}, "b": {"value": "a"}}}, "made from itself"),
    ],
)
def test_a_wrong_spec_is_refused(change, message):
    spec = {"source": {"range": 3}, "columns": {"x": "_index"}, **change}
    with pytest.raises(fb.SpecError, match=f"(?s){message}"):
        fb.Loader.from_json(json.dumps(spec))


def test_errors_come_in_batch_order_and_the_loader_stays_usable():
    data = fb.from_columns({"image": [GOOD] * 5 + [b"bad", b"worse"] + [GOOD] * 9})
    loader = fb.Loader(data, (PHOTO, "_index"), 4, threads=7, tensors="numpy")
    for epoch in range(20):
        batches = iter(loader)
        assert next(batches)[1].tolist() == [0, 1, 2, 3]
        with pytest.raises(fb.DataError, match="record 5"):
            next(batches)
        assert (list(batches), loader.state_dict()["epoch"]) == ([], epoch)


@pytest.mark.filterwarnings("ignore:skipped")
def test_skipping_has_a_budget():
    files = [GOOD, b"bad"] * 10
    assert load(files, (PHOTO, "_valid"), on_error="skip")[1].sum() == 10
    with pytest.raises(fb.DataError, match="11 of 22 records were bad"):
        load([*files, GOOD, b"bad"], PHOTO, on_error="skip")
    with pytest.raises(fb.DataError, match="None of the 16 records after it"):
        load([b"bad"] * 17 + [GOOD], PHOTO, on_error="skip", max_error_rate=1)


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_stand_in_brings_all_of_its_own_fields():
    data = fb.from_columns({"image": [GOOD, b"bad", GOOD], "label": [5, 6, 7], "name": list("abc")})
    _, label, name, file = load(data, (PHOTO, "label", "name", "image"), on_error="skip")
    assert (label.tolist(), name, file) == ([5, 7, 7], ["a", "c", "c"], [GOOD] * 3)


def test_close_from_another_thread_ends_a_pass(photos):
    loader = fb.Loader(fb.open(photos).select([0] * 10**6), PHOTO.resize((2, 2)), 10**6)
    threading.Timer(0.1, loader.close).start()
    for _ in range(2):
        with pytest.raises(fb.Error, match="closed"):
            next(iter(loader))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_leaves_the_parent_alone():
    loader = fb.Loader(fb.range(10**6), "_index", 10**5, tensors="numpy")
    batches = iter(loader)
    kept = next(batches)
    if not (child := os.fork()):
        try:
            next(batches)
        except fb.Error as error:
            right = "forked" in str(error) and kept[-1] == 99_999
            loader.close()
            del loader, batches, kept
            os._exit(0 if right else 1)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert sum(map(len, batches)) == 900_000


def test_ctrl_c_interrupts_a_wait(photos):
    script = f"""
import flatbatch as fb
data = fb.open({str(photos)!r}).select([0] * 10**7)
loader = fb.Loader(data, fb.field("image").decode_image().resize((1, 1)), 10**7, tensors="numpy")
import os, signal, threading
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
next(iter(loader))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == -signal.SIGINT
    assert done.stderr.endswith(b"KeyboardInterrupt\n")


def test_a_wait_that_is_interrupted_loses_no_batch(photos):
    columns = PHOTO.resize((700, 700)).resize((8, 8)), "_index"
    loader = fb.Loader(fb.open(photos), columns, 8, threads=1, prefetch=0, tensors="numpy")
    batches, before = iter(loader), signal.signal(signal.SIGALRM, signal.default_int_handler)
    for first in range(0, 40, 8):
        # The signal comes long before the batch, and Python acts on it when the wait returns.
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            next(batches)
        assert loader.state_dict()["offset"] == first
        assert next(batches)[1][0] == first
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("source", [7, True, "range", ["range"]])
def test_a_source_that_is_no_object_is_refused(source):
    with pytest.raises(fb.SpecError, match="invalid type"):
        fb.Loader.from_json(json.dumps({"source": source, "columns": ["_index"]}))
