"""MDS shards from Mosaic's own writer."""

import io
import json
import random
import shutil
from decimal import Decimal

import numpy as np
import pytest
from PIL import Image
from streaming.base.compression import decompress
from streaming.base.format import reader_from_json
from streaming.base.util import merge_index

import flatbatch as fb
from support.files import SHARED, needs_shared_data
from support.images import chw, picture
from support.loading import load
from support.shards import NUMBERED, numbers_of, write_mds, write_numbered

IN_SHARED = sorted(SHARED.glob("*/mds/**/index.json"))


def as_mosaic_reads(folder, copy):
    """Its own shard reader's samples. It needs raw files, so it gets a copy to unpack in."""
    shutil.copytree(folder, copy, copy_function=shutil.copyfile)
    for entry in json.loads((copy / "index.json").read_text())["shards"]:
        raw = copy / entry["raw_data"]["basename"]
        if not raw.exists():
            packed = (copy / entry["zip_data"]["basename"]).read_bytes()
            raw.write_bytes(decompress(entry["compression"], packed))
        shard = reader_from_json(str(copy), None, entry)
        yield from (shard[n] for n in range(entry["samples"]))


def assert_same(data, place, name, expected):
    own = data[place][name]
    if isinstance(expected, Image.Image):
        pixels = load(data.select([place]), fb.field(name).decode_image())[0]
        np.testing.assert_array_equal(pixels, chw(expected.convert("RGB")))
    elif isinstance(expected, list) and all(isinstance(item, Image.Image) for item in expected):
        for number, item in enumerate(expected):
            assert_same(data, place, f"{name}.{number}", item)
        assert data[place].get(f"{name}.{len(expected)}") is None
    elif isinstance(own, str) and isinstance(expected, (int, float, Decimal)):
        assert type(expected)(own) == expected
    elif isinstance(own, str) and not isinstance(expected, str):
        np.testing.assert_equal(json.loads(own), expected)
    else:
        np.testing.assert_equal(own, expected)
        assert not isinstance(expected, np.ndarray) or own.dtype == expected.dtype


@needs_shared_data
@pytest.mark.parametrize("index", IN_SHARED, ids=lambda path: path.parent.name)
def test_other_projects_datasets_read_as_mosaic_reads_them(index, tmp_path):
    data, expected = fb.open(index.parent), list(as_mosaic_reads(index.parent, tmp_path / "copy"))
    assert len(data) == len(expected)
    for place in range(0, len(data), max(len(data) // 200, 1)):
        for name, value in expected[place].items():
            assert_same(data, place, name, value)


@pytest.mark.parametrize("codec", [None, "br", "bz2", "gz:3", "snappy", "zstd:9"])
def test_its_writers_encodings_and_codecs_give_its_readers_values(codec, tmp_path):
    rng = np.random.default_rng(0)
    makers = {
        "bytes": lambda n: rng.bytes(40_000 * n) + b"ab" * 100_000 + bytes(n),
        "str": lambda n: "größe" * n,
        "json": lambda n: {"n": [n, float("nan")]},
        "int": lambda n: -n,
        "uint16": np.uint16,
        "float16": lambda n: np.float16(n / 3),
        "str_int": lambda n: 10**20 + n,
        "str_decimal": lambda n: Decimal(n) / 7,
        "ndarray": lambda n: rng.random((n + 1, 300), np.float32),
        "ndarray:int8": lambda n: np.arange(n + 1, dtype=np.int8),
        "ndarray:float64:2,3": lambda n: rng.random((2, 3)),
        "pil": lambda n: picture(13 + n, 7, n).convert(["RGB", "L", "RGBA", "1", "CMYK"][n]),
        "jpeg": lambda n: picture(20, 9 + n, n),
        "list[png]": lambda n: [picture(5, 5, n + item) for item in range(2 - n % 3)],
    }
    columns = {f"c{number}": encoding for number, encoding in enumerate(makers)}
    samples = ({name: makers[encoding](n) for name, encoding in columns.items()} for n in range(5))
    folder = write_mds(tmp_path / "data", columns, samples, compression=codec, size_limit=700_000)
    before, data = sorted(folder.iterdir()), fb.open(folder)
    for place, expected in enumerate(as_mosaic_reads(folder, tmp_path / "copy")):
        for name, value in expected.items():
            assert_same(data, place, name, value)
    assert (len(data), data.fields["c10"], data.fields["c8"]) == (
        5,
        "float64[2, 3]",
        "float32[?, ?]",
    )
    assert sorted(folder.iterdir()) == before


def test_parts_read_the_same_merged_unmerged_and_listed(tmp_path):
    write_mds(tmp_path / "a", {"n": "int"}, [{"n": 1}, {"n": 2}], compression="zstd")
    write_mds(tmp_path / "b", {"n": "int", "s": "str"}, [{"n": 3, "s": "x"}])
    expected = [{"n": 1, "s": None}, {"n": 2, "s": None}, {"n": 3, "s": "x"}]
    assert (
        list(fb.open(tmp_path))
        == list(fb.open([tmp_path / "a", tmp_path / "b/index.json"]))
        == expected
    )
    merge_index([str(tmp_path / part / "index.json") for part in "ab"], str(tmp_path))
    assert (tmp_path / "index.json").exists() and list(fb.open(tmp_path)) == expected
    write_mds(tmp_path / "c", {"n": "str"}, [{"n": "four"}])
    with pytest.raises(fb.DataError, match=r'c/index.json: shard 0: its column "n" is str'):
        fb.open([tmp_path / "a", tmp_path / "c"])


def test_a_pickle_arrives_as_bytes(tmp_path):
    write_mds(tmp_path, {"p": "pkl"}, [{"p": io.BytesIO}])
    assert fb.open(tmp_path)[0]["p"].startswith(b"\x80")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-40], "not a valid MDS index: EOF.*line 1 column"),
        (lambda text: text.replace('"mds"', '"csv"'), 'shard 0: it is "csv"'),
        (lambda text: text.replace('"samples": 4', '"samples": -4'), "shard 0: its entry"),
        (lambda text: text.replace('"samples": 4', '"samples": 4000000000'), "cannot hold"),
        (lambda text: text.replace('"bin", ', ""), "differ in length"),
        (
            lambda text: text.replace('"hashes": []', '"hashes": ' + "[" * 20_000_000),
            "entry of over",
        ),
        (lambda text: "{}", "missing field `shards`"),
    ],
    ids=range(7),
)
def test_a_damaged_index_is_refused_with_its_name_and_place(change, message, tmp_path):
    index = write_numbered("mds", tmp_path, [4, 4]) / "index.json"
    index.write_text(change(index.read_text()))
    with pytest.raises(fb.DataError, match=f"index.json.*{message}"):
        fb.open(tmp_path, "mds")


@pytest.mark.parametrize("compressed", [False, True])
def test_a_missing_or_cut_shard_is_named_and_never_skipped(compressed, tmp_path):
    write_numbered("mds", tmp_path, [4] * 3, compressed=compressed)
    second, third = sorted(tmp_path.glob("shard*"))[1:]
    second.write_bytes(second.read_bytes()[:-9])
    third.unlink()
    data = fb.open(tmp_path)
    for place, message in [(4, "00001.mds.* has .* bytes, not the"), (8, "00002.mds")]:
        with pytest.raises(fb.DataError, match=message):
            load(data.select([0, place]), "cls", on_error="skip")


def test_a_damaged_sample_is_a_bad_record(tmp_path):
    shard = write_numbered("mds", tmp_path, [4]) / "shard.00000.mds"
    whole, rng = shard.read_bytes(), random.Random(0)
    start = int.from_bytes(whole[8:12], "little")
    for at in [start, start + 3, 8, 11, *rng.sample(range(4, 24), 12)]:
        shard.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        with pytest.raises(fb.DataError, match=r"shard.00000.mds, sample \d"):
            numbers_of([load(fb.open(tmp_path), NUMBERED)])


def test_a_rewritten_dataset_is_indexed_and_unpacked_again(tmp_path):
    for numbers in ([1, 2], [3, 4]):
        shutil.rmtree(tmp_path)
        write_mds(tmp_path, {"n": "int"}, [{"n": n} for n in numbers], compression="gz")
        assert fb.open(tmp_path).column("n").tolist() == numbers
