"""What a batch is: its structure, its columns, and the datasets in memory that feed it."""

import dataclasses
import json
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

import flatbatch as fb
from support.loading import PHOTO, TRAIN, load


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclasses.dataclass(frozen=True)
class Box:
    inner: Any
    name: Any


def test_a_batch_has_the_structure_of_its_columns():
    data = fb.from_columns({"clean": {"id": [5, 6], "path": ["a", "b"]}, "meta.json": [b"1", b""]})
    columns = {"box": Box(Pair("clean.id", ["_index"]), "clean.path"), 7: ("meta.json",), "no": {}}
    batch = load(data, columns)
    assert list(batch) == ["box", 7, "no"]
    assert batch["box"].inner.left.tolist() == [5, 6]
    assert type(batch["box"].inner.right) is list
    assert (batch["box"].name, batch[7], batch["no"]) == (["a", "b"], ([b"1", b""],), {})


@pytest.mark.parametrize("tensors", ["numpy", "torch"])
@pytest.mark.parametrize(
    "dtype", ["?", "u1", "u2", "u4", "u8", "i1", "i2", ">i4", "i8", "f2", "f4", "f8"]
)
def test_arrays_come_back_as_they_went_in(dtype, tensors):
    array = np.arange(60).astype(dtype).reshape(3, 4, 5).transpose(2, 0, 1)
    column = np.asarray(load(fb.from_columns({"x": array}), "x", tensors=tensors))
    assert column.dtype == np.dtype(dtype).newbyteorder("=")
    assert column.flags.writeable
    assert column.ctypes.data % 256 == 0
    np.testing.assert_array_equal(column, array)


def test_torch_is_the_default_and_bfloat16_survives():
    x = torch.randn(4, 3, dtype=torch.bfloat16, requires_grad=True)
    data = fb.from_columns({"x": x, "rows": list(x)})
    for column in load(data, ("x", "rows"), tensors=None):
        assert torch.equal(column, x)
    with pytest.raises(fb.SpecError, match="bfloat16, which NumPy lacks"):
        load(data, "x")


@pytest.mark.parametrize("tensors", ["numpy", "torch"])
def test_ragged_rows_are_views_of_one_buffer(tensors):
    rows = [np.arange(6).reshape(2, 3), np.zeros((0, 4), int), np.ones((1, 1), int)]
    data = fb.from_columns({"x": rows, "tokens": [[1, 2], [], [3]]})
    x, tokens = load(data, ("x", "tokens"), tensors=tensors)
    assert [row.tolist() for row in x] == [row.tolist() for row in rows]
    assert (len(x), x.offsets.tolist(), x.shapes.tolist()) == (
        3,
        [0, 6, 6, 7],
        [[2, 3], [0, 4], [1, 1]],
    )
    x[-1][0, 0] = 9
    assert x.values[6] == 9
    assert tokens.to("cpu")[0].dtype == torch.int64
    assert [row.tolist() for row in load(data, "tokens", ragged="list", tensors=tensors)] == [
        [1, 2],
        [],
        [3],
    ]
    with pytest.raises(IndexError):
        x[3]


def test_strings_are_a_sequence_in_arrows_layout():
    words = ["", "naïve", "a\0b", "猫" * 30_000]
    column, from_array = load(
        fb.from_columns({"a": words, "b": np.array(["x", "yy", "", "z"])}), ("a", "b")
    )
    assert (list(column), column[1], column[-1], column[1:3]) == (
        words,
        words[1],
        words[3],
        words[1:3],
    )
    assert (column.offsets.dtype, column.offsets.tolist()) == (np.int64, [0, 0, 6, 9, 90_009])
    assert column.data.tobytes() == "".join(words).encode()
    assert from_array.tolist() == ["x", "yy", "", "z"]


def test_select_takes_ranges_indices_and_masks_and_keeps_the_index():
    numbers = np.arange(20)
    data = fb.from_columns({"x": numbers * 10})
    picks = range(3, 17, 2), range(19, -1, -3), slice(-4, None), [5, 5, -1, 0], numbers % 3 == 0
    for first in (*picks, torch.tensor([2, 1, 7])):
        for second in (slice(None), range(2, 0, -1), [2, 0]):
            x, index = load(data.select(first).select(second), ("x", "_index"))
            assert index.tolist() == numbers[first][second].tolist()
            assert x.tolist() == (index * 10).tolist()
    assert list(fb.Loader(data.select([]), "x")) == []


def test_an_expression_is_computed_once_and_two_calls_draw_apart(photos):
    crop = PHOTO.random_resized_crop(16)
    a, b, again, other = load(
        fb.open(photos), (crop, crop.to_float(), crop, PHOTO.random_resized_crop(16))
    )
    np.testing.assert_array_equal(a, again)
    np.testing.assert_array_equal(a / np.float32(255), b)
    assert all((x != y).any() for x, y in zip(a, other, strict=True))


def test_a_spec_gives_the_same_batches_in_the_same_structure(photos):
    data, crop = fb.open(photos).select(range(30, 3, -2)), PHOTO.random_crop(9)
    columns = ({"a": TRAIN, "value": {"field": crop}}, crop.to_float(), "path")
    loader = fb.Loader(data, columns, 5, shuffle=True, seed=3, tensors="numpy", ragged="list")
    assert not {"tensors", "ragged"} & set(json.loads(loader.to_json()))
    copy = fb.Loader.from_json(loader.to_json(), tensors="numpy")
    assert copy.to_json() == loader.to_json()
    np.testing.assert_equal(list(copy), list(loader))


def test_a_spec_of_records_in_memory_takes_them_as_an_argument():
    data = fb.from_columns({"x": [4, 5]})
    spec = fb.Loader(data, {"x": "x"}, 2).to_json()
    with pytest.raises(fb.SpecError, match="data="):
        fb.Loader.from_json(spec)
    assert next(iter(fb.Loader.from_json(spec, data)))["x"].tolist() == [4, 5]


def test_numpy_batches_never_import_torch():
    script = """
import sys, flatbatch as fb
list(fb.Loader(fb.from_columns({"x": [[1], [2, 3]], "s": ["a", "b"]}), ("x", "s"), tensors="numpy"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
