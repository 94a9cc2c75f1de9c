"""Pairs of ops: each must handle another's output as it handles any value."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import load


@pytest.mark.parametrize(
    "to_array",
    [lambda image: image.cast("int64"), lambda image: image.random_replace(np.zeros((1, 4, 4)), 0)],
)
def test_a_raw_image_with_other_channels_is_a_bad_record_as_an_array_too(to_array):
    files = [encoded(picture(4, 4, mode="L"))] * 33 + [encoded(picture(4, 4))]
    mask = fb.field("mask").decode_image("raw").resize((4, 4))
    with pytest.raises(fb.DataError, match=r"record 33.*\[3, 4, 4\]"):
        load(fb.from_columns({"mask": files}), to_array(mask))


def test_a_replaced_image_is_resized_with_the_filter_that_was_asked_for():
    data = fb.from_columns({"image": [encoded(picture(4, 4))]})
    image = fb.field("image").decode_image().random_replace(200, 1).pad(2).resize((5, 5))
    padded = ImageOps.expand(Image.new("RGB", (4, 4), (200,) * 3), 2)
    assert np.array_equal(load(data, image)[0], chw(padded.resize((5, 5), Image.BILINEAR)))


def test_a_replaced_mask_is_still_never_blended():
    data = fb.from_columns({"image": np.zeros((1, 8, 8, 3), np.uint8)})
    mask = fb.field("image").follow(fb.field("image").center_crop(4), mask=True)
    assert set(load(data, mask.random_replace(200, 1).pad(2).resize((5, 5))).flat) == {0, 200}


@pytest.mark.parametrize("channels_last", [False, True])
def test_images_from_arrays_of_any_size_are_padded_into_one_tensor(channels_last):
    arrays = [np.asarray(picture(6, 5)), np.asarray(picture(4, 7))]
    image = fb.field("image").random_horizontal_flip(1).pad_to(value=9)
    batch = load(fb.from_columns({"image": arrays}), image, channels_last=channels_last)
    expected = np.full((2, 7, 6, 3), 9)
    expected[0, :5], expected[1, :, :4] = arrays[0][:, ::-1], arrays[1][:, ::-1]
    assert isinstance(batch, np.ndarray)
    assert np.array_equal(batch, expected.transpose(0, 3, 1, 2))
