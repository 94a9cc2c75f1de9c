"""Raw images of any dtype and any number of bands go through the ops unchanged."""

import io
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as F

import flatbatch as fb
from support.images import chw, decode, encoded, picture
from support.loading import load
from support.tiffs import RAW, values, written

KINDS = [("u1", 6), ("u2", 13), ("i1", 1), ("i2", 5), ("i4", 3), ("f2", 2), ("f4", 1), ("f8", 7)]


def moved(array, change):
    """What a change to a Pillow image does to each band, with 7 where it shows the fill."""
    _, height, width = array.shape
    places = np.arange(1, height * width + 1, dtype=np.int32).reshape(height, width)
    sources = np.asarray(change(Image.fromarray(places)))
    return np.where(
        sources == 0, array.dtype.type(7), array.reshape(len(array), -1)[:, sources - 1]
    )


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("dtype", "bands"), KINDS)
def test_geometry_moves_values_as_pillow_does(dtype, bands, channels_last):
    array, nearest = values(dtype, bands), Image.NEAREST
    cases = [
        (RAW.crop(3, 4, 20, 30).random_horizontal_flip(1), array[:, 3:23, 33:3:-1]),
        (RAW.resize((50, 21)), moved(array, lambda image: image.resize((21, 50), nearest))),
        (
            RAW.resize((50, 21)).resize((9, 9)),
            moved(array, lambda image: image.resize((21, 50), nearest).resize((9, 9), nearest)),
        ),
        (RAW.pad(3, fill=7), np.pad(array, [(0, 0), (3, 3), (3, 3)], constant_values=7)),
        (RAW.pad(3, padding_mode="reflect"), np.pad(array, [(0, 0), (3, 3), (3, 3)], "reflect")),
        (
            RAW.pad_to(50, value=7).random_vertical_flip(1),
            np.pad(array, [(0, 0), (0, 0), (0, 5)], constant_values=7)[:, ::-1],
        ),
        (RAW.resize((37, 45)).cache(), array),
        (RAW.random_replace(7, p=1).crop(0, 0, 4, 4), np.full((bands, 4, 4), 7, dtype)),
    ]
    if dtype != "u2":
        turned = moved(array, lambda image: image.rotate(30))
        cases.append((RAW.random_rotation((30, 30), fill=7), turned))
    columns = load([written(array)], tuple(case[0] for case in cases), channels_last=channels_last)
    for number, (column, (_, expected)) in enumerate(zip(columns, cases, strict=True)):
        np.testing.assert_array_equal(column[0], expected, f"case {number}", strict=True)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("dtype", "bands"), KINDS)
def test_floats_are_scaled_as_in_torchvision(dtype, bands, channels_last):
    array, image = values(dtype, bands), RAW.center_crop((37, 45))
    mean, std = np.linspace(0.1, 0.9, bands).tolist(), np.linspace(2, 0.5, bands).tolist()
    scaled = F.to_dtype(torch.from_numpy(array), torch.float32, scale=True)
    columns = (image.to_float(), image.normalize(mean, std), image.to_float().normalize(0.5, std))
    expected = (scaled, F.normalize(scaled, mean, std), F.normalize(scaled, [0.5] * bands, std))
    for column, wanted in zip(
        load([written(array)], columns, channels_last=channels_last), expected, strict=False
    ):
        np.testing.assert_allclose(column[0], wanted, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("channels_last", [False, True])
def test_erasing_covers_every_band(channels_last):
    array, image = np.full((6, 30, 30), -5, np.float32), RAW.center_crop(30)
    mean = np.arange(6.0)
    columns = (
        image.random_erasing(p=1, value=2.5),
        image.to_float().random_erasing(p=1, value=2.5).normalize(mean.tolist(), 1),
        image.normalize(mean.tolist(), 1).random_erasing(p=1, value=2.5),
        image.random_erasing(p=1, value="random"),
    )
    batch = load([written(array)], columns, channels_last=channels_last)
    stored, before, after, noise = (column[0] for column in batch)
    for band in range(6):
        assert set(stored[band].flat) == {-5, 2.5}
        assert set(before[band].flat) == {-5 - band, 2.5 - band}
        assert set(after[band].flat) == {-5 - band, 2.5}
    assert len({band.tobytes() for band in noise}) == 6


def test_a_fill_for_each_of_many_bands_is_refused():
    many, few = written(values("u1", 6)), written(values("u1", 3))
    with pytest.raises(fb.SpecError, match="must share one"):
        load([many], RAW.pad(1, fill=[1, 2, 3, 4, 5, 6]))
    with pytest.raises(fb.DataError, match="6 bands"):
        load([few, many], RAW.pad(1, fill=[1, 2, 3]))


def test_python_code_gets_bands_last():
    array = values("f8", 7)
    np.testing.assert_array_equal(
        load([written(array)], RAW.map(np.copy))[0], array.transpose(1, 2, 0)
    )


@pytest.mark.parametrize(("one", "other"), [("u1", "i1"), ("u2", "i2"), ("u2", "f4"), ("i4", "f2")])
def test_a_column_takes_the_dtype_that_holds_all_its_images(one, other):
    arrays = [values(one, 5), values(other, 5)]
    files, both = [written(array) for array in arrays], np.result_type(one, other)
    for got, array in zip(load(files, RAW), arrays, strict=False):
        np.testing.assert_array_equal(got, array.astype(both), strict=True)
    with pytest.raises(fb.DataError, match=f'dtype="{both}"'):
        decode(files[1], mode="raw", dtype=np.dtype(one).name)


def test_32_bit_ids_give_instance_masks():
    ids = np.random.default_rng(0).choice(np.int32([-1, 0, 3, 70_000, 2**31 - 1]), (9, 11))
    parts = RAW.instance_masks(ignore_index=-1)
    masks, labels = load([encoded(Image.fromarray(ids), "TIFF")], (parts["masks"], parts["labels"]))
    assert labels[0].tolist() == [0, 3, 70_000, 2**31 - 1]
    np.testing.assert_array_equal(masks[0], ids == labels[0][:, None, None])


def test_a_bmp_keeps_the_alpha_that_pillow_wrote():
    image = picture(13, 9, mode="RGBA")
    file = encoded(image, "BMP")
    np.testing.assert_array_equal(decode(file, mode="raw"), chw(image))
    np.testing.assert_array_equal(
        decode(file, mode="rgba"), chw(Image.open(io.BytesIO(file)).convert("RGBA"))
    )
    image.putalpha(0)
    np.testing.assert_array_equal(decode(encoded(image, "BMP"), mode="raw"), chw(image)[:3])


@pytest.mark.parametrize("mode", ["I", "F", "P", "HSV"])
def test_pillows_own_pixels_as_mds_stores_them(mode):
    image = picture(13, 9).convert(mode)
    file = struct.pack("<III", *image.size, len(mode)) + mode.encode() + image.tobytes()
    np.testing.assert_array_equal(decode(file, mode="raw"), chw(image), strict=True)
    with pytest.raises(fb.DataError, match='mode="raw"'):
        decode(file)


def test_a_depth_map_follows_its_photo():
    places = np.arange(37 * 45, dtype=np.float32).reshape(1, 37, 45)
    files = {"image": [written(places.astype(np.uint16))] * 8, "depth": [written(places / 4)] * 8}
    photo = RAW.random_resized_crop(16).random_horizontal_flip()
    depth = fb.field("depth").decode_image("raw").follow(photo)
    led, followed = load(fb.from_columns(files), (photo, depth))
    np.testing.assert_array_equal(followed, led / np.float32(4), strict=True)


def test_a_mean_on_the_scale_of_bytes_warns_unless_the_image_is_raw(recwarn):
    image = fb.field("image")
    image.decode_image(mode="raw").normalize(300, 20)
    image.decode_image().normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
    assert not recwarn
    with pytest.warns(UserWarning, match="Divide both by 255") as caught:
        image.decode_image().resize(8).normalize((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))
    assert caught[0].filename == __file__
