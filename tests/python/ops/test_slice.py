"""`expr[a:b]` is NumPy's."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import flatbatch as fb
from support.loading import PHOTO, load

X = fb.field("x")


def test_every_slice_of_a_ragged_row_is_pythons():
    rows = [np.arange(length, dtype=np.int16) for length in range(6)]
    bounds = [None, -(2**63), -7, -2, -1, 0, 1, 3, 7, 2**63 - 1]
    steps = [None, 2, -1, -3, 2**63 - 1, -(2**63)]
    keys = [slice(*key) for key in itertools.product(bounds, bounds, steps)]
    batch = load(fb.from_columns({"x": rows}), [X[key] for key in keys])
    for key, column in zip(keys, batch, strict=True):
        assert [row.tolist() for row in column] == [row.tolist()[key] for row in rows], key


@pytest.mark.parametrize(
    "key", ["1:", ":, 0", "-2:, 1:3", "..., ::-1", "0, :, -1", "1, ..., 2:", "..., 0, 1", ":, 9:"]
)
def test_axes_are_numpys_and_a_dense_column_stays_dense(key):
    array = np.arange(120.0).reshape(2, 3, 4, 5)
    expr, wanted = eval(f"X[{key}]"), eval(f"array[:, {key}]")
    assert_array_equal(load(fb.from_columns({"x": array}), expr), wanted, strict=True)
    again = eval(repr(expr), {"field": fb.field})
    assert_array_equal(load(fb.from_columns({"x": array}), again), wanted)


def test_a_list_in_json_is_sliced_as_numbers():
    data = fb.from_columns({"x": ['{"ids": [1, 2, 3]}']})
    assert load(data, X["ids"][np.int64(1) :])[0].tolist() == [2, 3]


def test_mistakes_are_named(photos):
    data = fb.from_columns({"x": np.ones((2, 3)), "text": ["ab", "cd"]})
    for make, message in [
        (lambda: load(data, X[::0]), "step cannot be 0"),
        (lambda: load(data, X[:, 1:]), "has no axis 1"),
        (lambda: load(data, X[..., 3]), "no position 3 in an axis of 3"),
        (lambda: load(data, X[0.5:]), "whole number"),
        (lambda: load(data, X[:, None]), "not None"),
        (lambda: load(data, fb.field("text")[1:]), "takes an array, but gets text"),
        (lambda: load(fb.open(photos), PHOTO[1:]), r"crop\(\)"),
    ]:
        with pytest.raises(fb.SpecError, match=message):
            make()
