"""A mask of classes: the fill that it is padded with, and ``lookup`` on its values."""

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import v2

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

IDS = np.random.default_rng(0).choice(np.uint8([0, 7, 26]), (37, 45))
TRAIN_IDS = {0: 255, 7: 0, 26: 13}
MASK = fb.field("mask").decode_image("raw")


def pair(ids=IDS):
    return fb.from_columns(
        {"image": [encoded(picture(45, 37))], "mask": [encoded(Image.fromarray(ids))]}
    )


@pytest.mark.parametrize(
    ("image", "reference"),
    [
        (PHOTO.pad((1, 2, 3, 4), fill=(1, 2, 3)), v2.Pad((1, 2, 3, 4), 255)),
        (PHOTO.pad(3, padding_mode="reflect"), v2.Pad(3, padding_mode="reflect")),
        (PHOTO.random_crop((41, 49), 2), v2.RandomCrop((41, 49), 2, fill=255)),
        (PHOTO.center_crop((41, 49)), v2.Pad(2, 255)),
        (PHOTO.crop(-1, -2, 40, 50), v2.Pad((2, 1, 3, 2), 255)),
        (PHOTO.random_rotation((25, 25), fill=9), v2.RandomRotation((25, 25), fill=255)),
        (PHOTO.random_affine((9, 9)), v2.RandomAffine((9, 9), fill=255)),
    ],
)
def test_all_padding_shows_the_followers_own_fill(image, reference):
    mask, other = load(pair(), (MASK.follow(image, fill=255), PHOTO.follow(image, fill=255)))
    assert np.array_equal(mask[0], chw(reference(Image.fromarray(IDS))))
    assert np.array_equal(other[0], chw(reference(picture(45, 37))))


@pytest.mark.parametrize(
    "pad",
    [
        lambda image, fill: image.letterbox(60, fill, "nearest"),
        lambda image, fill: image.random_zoom_out(fill, p=1),
        lambda image, fill: image.random_perspective(0.5, 1, "nearest", fill),
    ],
)
def test_the_fill_is_as_if_the_leaders_op_had_been_given_it(pad):
    [expected] = load(pair(), pad(MASK, 255))
    [followed] = load(pair(), MASK.follow(pad(PHOTO, (1, 2, 3)), fill=255))
    assert np.array_equal(followed, expected) and followed.max() == 255


def test_the_fill_and_the_default_are_part_of_what_is_cached(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(Image.fromarray(IDS)))
    data, mask = fb.open(tmp_path), fb.field("image").decode_image("raw")
    for value in (0, 9, 255):
        assert load(data, mask.follow(PHOTO.pad(1), fill=value).cache())[0][0, 0, 0] == value
        assert load(data, mask.lookup([7], default=value).cache())[0].max() == value


@pytest.mark.parametrize("dtype", ["int64", "uint8", "int16"])
@pytest.mark.parametrize("stored", [np.uint8, np.uint16])
def test_lookup_replaces_a_masks_values_before_or_after_geometry(stored, dtype):
    image = PHOTO.random_resized_crop(50).random_horizontal_flip().random_rotation(30).pad(2)
    plain = MASK.follow(image, fill=255)
    before = MASK.lookup(TRAIN_IDS, dtype=dtype).follow(image, fill=255)
    after = plain.lookup(TRAIN_IDS, default=255, dtype=dtype)
    plain, before, after = load(pair(IDS.astype(stored)), (plain, before, after))
    expected = np.vectorize({**TRAIN_IDS, 255: 255}.get)(plain)
    assert before.dtype == after.dtype == dtype and set(expected.flat) == {0, 13, 255}
    assert np.array_equal(before, expected) and np.array_equal(after, expected)


def test_lookup_sees_a_single_pixel_anywhere_in_a_plain_row():
    ids = np.uint8(np.eye(45)) * 7
    data = fb.from_columns({"mask": [encoded(Image.fromarray(ids))]})
    assert np.array_equal(load(data, MASK.lookup({0: 3, 7: 9}))[0][0], np.where(ids, 9, 3))


def test_a_default_serves_text_and_arrays_too():
    data = fb.from_columns({"word": ["a", "z"], "ids": [[5, 6], [7]]})
    columns = fb.field("word").lookup(["a"], -100), fb.field("ids").lookup([7], -1, "int8")
    words, ids = load(data, columns)
    assert words.tolist() == [0, -100] and ids.values.tolist() == [-1, -1, 0]


def test_a_value_that_is_not_listed_makes_a_bad_record():
    with pytest.raises(fb.DataError, match=r"record 0.*value 26 is not in the vocabulary"):
        load(pair(), MASK.lookup([0, 7]).follow(PHOTO.resize(20)))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (MASK.follow(PHOTO.pad(1), fill=256), "fill must be from 0 to 255"),
        (MASK.follow(PHOTO.pad(1), fill=(1, 2, 3)), "fill has 3 levels"),
        (MASK.shape().cast("float32", (-1, 3)).pad_to(4).follow(PHOTO, fill=1), "a fill is for"),
        (PHOTO.lookup([0]), 'mode="raw"'),
        (MASK.lookup({0: -1}, dtype="uint8"), "-1 does not fit uint8"),
        (MASK.lookup([0], dtype="float32"), "whole numbers"),
        (MASK.lookup(["road"]), "not of whole numbers"),
    ],
)
def test_mistakes_are_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(pair(), column)
