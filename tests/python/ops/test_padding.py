"""``pad_to`` pads as NumPy does, to a length or to the batch's longest."""

import numpy as np
import pytest
import torch

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

X = fb.field("x")
SIZES = [(9, 5), (4, 11), (7, 7)]
FILES = [encoded(picture(*size)) for size in SIZES]


def padded(array, length, value=0, axis=-1):
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, length - array.shape[axis])
    return np.pad(array, widths, constant_values=value)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("bool", True), ("uint8", 255), ("float16", -np.inf), ("float32", 0.5), ("int64", -100)],
)
@pytest.mark.parametrize("length", [None, 9])
def test_rows_are_padded_to_a_length_or_to_each_batchs_longest(dtype, value, length):
    rows = [np.arange(count).astype(dtype) for count in (3, 0, 9, 2, 0, 0, 5)]
    loader = fb.Loader(fb.from_columns({"x": rows}), X.pad_to(length, value), 2, tensors="numpy")
    for first, batch in zip(range(0, 7, 2), loader, strict=True):
        own = rows[first : first + 2]
        expected = [padded(row, length or max(map(len, own)), value) for row in own]
        assert batch.dtype == dtype and np.array_equal(batch, expected)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("height", "width"), [(None, None), (11, 12), (13, None)])
def test_two_axes_of_an_image_combine(height, width, channels_last):
    column = PHOTO.normalize(0.5, 0.5).pad_to(height, 3, axis=1).pad_to(width, 4)
    batch = load(FILES, column, channels_last=channels_last, tensors="torch")
    floats = [chw(picture(*size)) / 127.5 - 1 for size in SIZES]
    expected = [padded(padded(each, height or 11, 3, 1), width or 9, 4) for each in floats]
    np.testing.assert_allclose(batch, expected, atol=1e-6)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert batch.is_contiguous(memory_format=layout)


def test_other_axes_stay_ragged_with_a_length_and_are_padded_without():
    rows, whole = load(FILES, (PHOTO.pad_to(9), PHOTO.pad_to(value=4)))
    for at, size in enumerate(SIZES):
        assert np.array_equal(rows[at], padded(chw(picture(*size)), 9))
        assert np.array_equal(whole[at], padded(padded(chw(picture(*size)), 9, 4), 11, 4, 1))


def test_ops_can_follow_a_length():
    column = PHOTO.pad_to(12, 5).pad_to(11, 6, axis=-2).random_horizontal_flip(1)
    expected = [padded(padded(chw(picture(*size)), 12, 5), 11, 6, 1)[..., ::-1] for size in SIZES]
    assert np.array_equal(load(FILES, column), expected)
    data = fb.from_columns({"x": [np.ones(1), np.ones(3)]})
    assert load(data, X.pad_to(4, 7).fix_length(2, "start")).tolist() == [[1, 7], [1, 1]]


def test_views_are_padded_to_the_longest_of_them_all():
    data = fb.from_columns({"x": [np.ones(1), np.ones(2)], "y": np.ones((2, 3))})
    views = load(data, fb.stack(["x", "y"]).pad_to())
    assert views.tolist() == [[[1, 0, 0], [1, 1, 0]], [[1, 1, 1], [1, 1, 1]]]


def test_a_longer_value_is_never_cut():
    data = fb.from_columns({"x": [np.ones(2), np.ones(5)]})
    with pytest.raises(fb.DataError, match=r"record 1: .*\[5\] is longer .* 4.\n.*fix_length"):
        load(data, X.pad_to(4))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (PHOTO.pad_to().to_float(), "only pad_to.* can follow"),
        (PHOTO.to_float().pad_to(9).random_vertical_flip(), "last op"),
        (PHOTO.pad_to(axis=3), "no axis 3"),
        (PHOTO.pad_to(axis=-4), "no axis -4"),
        (PHOTO.pad_to().pad_to(axis=2), "twice"),
        (PHOTO.pad_to(value=-1), "-1 does not fit uint8"),
        (PHOTO.pad_to(value=0.5), "0.5 does not fit uint8"),
        (PHOTO.center_crop(9).pad_to(8), "longer than 8"),
        (fb.field("image").pad_to(), "gets bytes"),
    ],
)
def test_padding_that_cannot_work_is_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        load(FILES, column)


def test_a_length_beyond_the_memory_limit_is_an_error():
    for column in (PHOTO.pad_to(2**62), PHOTO.pad_to(2**62).pad_to(axis=1)):
        with pytest.raises(fb.MemoryLimitError):
            load(FILES, column)


def test_boxes_are_padded_to_a_tensor_although_their_last_axis_is_fixed():
    rows = [np.ones((count, 4), np.float32) for count in (1, 3)]
    boxes = X.cast("float32", (-1, 4)).pad_to(value=-1)
    [batch] = fb.Loader(fb.from_columns({"x": rows}), boxes, 2, tensors="numpy")
    assert np.array_equal(batch, [padded(row, 3, -1, axis=0) for row in rows])


@pytest.mark.parametrize(("longest", "length", "wanted"), [(8, None, 8), (9, None, 16), (3, 9, 16)])
def test_a_length_is_rounded_up_to_a_multiple(longest, length, wanted):
    rows = [np.ones((2, longest)), np.ones((3, 1))]
    column = fb.field("x").pad_to(length, -1, multiple_of=8).pad_to(value=-1, axis=0)
    padded = [
        np.pad(x, [(0, 3 - len(x)), (0, wanted - x.shape[1])], constant_values=-1) for x in rows
    ]
    np.testing.assert_array_equal(load(fb.from_columns({"x": rows}), column), padded)


def test_a_multiple_pads_an_axis_of_fixed_length_and_no_other():
    x = fb.field("x")
    fixed = load(fb.from_columns({"x": np.ones((2, 5))}), x.pad_to(multiple_of=4).cast("int8"))
    assert fixed.tolist() == [[1] * 5 + [0] * 3] * 2
    data = fb.from_columns({"x": [np.ones((2, 5)), np.ones((3, 1))]})
    assert load(data, x.pad_to(multiple_of=4)).shape == (2, 3, 8)
    with pytest.raises(fb.SpecError, match="multiple_of must be 1 or more"):
        load(data, x.pad_to(multiple_of=0))
