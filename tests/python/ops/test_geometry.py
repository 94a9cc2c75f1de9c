"""Ops give torchvision's pixels on Pillow images, and draw as it does."""

import io
import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F

import flatbatch as fb
from support.files import SHARED, needs_shared_data
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

FILTERS = ("bilinear", "bicubic", "nearest", "lanczos", "box")


@needs_shared_data
@pytest.mark.parametrize("interpolation", FILTERS)
def test_the_evaluation_recipe_is_exact_on_real_photos(interpolation):
    root = SHARED / "imagenet"
    image = PHOTO.resize(256, interpolation).center_crop(224)
    loader = fb.Loader(fb.open(root), (image, "path"), 200, tensors="numpy")
    recipe = v2.Compose([v2.Resize(256, InterpolationMode(interpolation)), v2.CenterCrop(224)])
    [(first, paths)], [(with_checkpoints, _)] = loader, loader
    assert len(paths) == 200
    for pixels, path in zip(first, paths, strict=True):
        np.testing.assert_array_equal(pixels, chw(recipe(Image.open(root / path).convert("RGB"))))
    np.testing.assert_array_equal(with_checkpoints, first)


def random_step(rng, width, height):
    """One op, as its name and arguments for us, and as a function for torchvision."""
    size = (rng.randint(1, 90), rng.randint(1, 90))
    match rng.choice(["resize", "resize", "side", "crop", "inside", "centre", "pad", "h", "v"]):
        case "resize":
            filter = InterpolationMode(rng.choice(FILTERS))
            return "resize", (size, filter), F.resize
        case "side":
            most = (
                rng.choice([None, size[0] + 60])
                if max(width, height) < 20 * min(width, height)
                else None
            )
            side = size[0] if max(width, height) < 20 * min(width, height) else size
            return "resize", (side, InterpolationMode.BILINEAR, most), F.resize
        case "crop":
            return "crop", (rng.randint(-9, height), rng.randint(-9, width), *size), F.crop
        case "inside":
            top, left = rng.randrange(height), rng.randrange(width)
            size = rng.randint(1, height - top), rng.randint(1, width - left)
            return "crop", (top, left, *size), F.crop
        case "centre":
            return "center_crop", (size,), F.center_crop
        case "pad":
            least = -1 if min(width, height) > 2 else 0
            sides = [rng.randint(least, 12) for _ in range(rng.choice([1, 2, 4]))]
            mode = rng.choice(["constant", "edge", "reflect", "symmetric"])
            return "pad", (sides, 77, mode), F.pad
        case "h":
            return "random_horizontal_flip", (1,), lambda image, _: F.hflip(image)
        case "v":
            return "random_vertical_flip", (1,), lambda image, _: F.vflip(image)


@pytest.mark.parametrize(
    ("mode", "stored", "format"),
    [("rgb", "RGB", "JPEG"), ("rgb", "RGB", "PNG"), ("gray", "L", "JPEG"), ("rgba", "RGBA", "PNG")],
)
def test_any_chain_of_geometry_is_exact(mode, stored, format):
    rng = random.Random(mode + format)
    for case in range(400):
        most = rng.choice([12, 120, 700])
        file = encoded(picture(rng.randint(1, most), rng.randint(1, most), case, stored), format)
        ours, theirs = fb.field("image").decode_image(mode), Image.open(io.BytesIO(file))
        for _ in range(rng.randint(1, 5)):
            name, arguments, reference = random_step(rng, *theirs.size)
            ours, theirs = getattr(ours, name)(*arguments), reference(theirs, *arguments)
        pixels = load([file], ours, channels_last=case % 2 == 0, threads=1)[0]
        np.testing.assert_array_equal(pixels, chw(theirs), repr(ours))


def test_views_of_one_decode_equal_views_decoded_alone(photos):
    data = fb.open(photos)
    views = {name: PHOTO.random_resized_crop(24, (0.3, 1)) for name in "abc"}
    views["twice"] = PHOTO.resize(50).resize((20, 30))
    together = load(data, views)
    assert not np.array_equal(together["a"], together["b"])
    for name, view in views.items():
        np.testing.assert_array_equal(together[name], load(data, {name: view})[name])


def windows(op, width, height, count):
    """The top, left, height and width that ``op`` cuts, read from pixels that hold their place."""
    places = np.zeros((height, width, 3), np.uint8)
    places[..., 0], places[..., 1] = np.indices((height, width)) + 1
    data = fb.from_columns({"image": places[None]}).select([0] * count)
    rows, columns, _ = load(data, op(fb.field("image"))).astype(int).swapaxes(0, 1) - 1
    top, left = rows[:, 0, 0], columns[:, 0, 0]
    return np.stack([top, left, rows[:, -1, -1] - top + 1, columns[:, -1, -1] - left + 1], 1)


@pytest.mark.parametrize(
    ("size", "scale"), [((60, 45), (0.08, 1.0)), ((21, 64), (0.3, 1.0)), ((64, 9), (0.9, 1.0))]
)
def test_random_resized_crops_have_torchvisions_distribution(size, scale):
    ours = windows(lambda x: x.random_resized_crop(64, scale, interpolation="nearest"), *size, 6000)
    torch.manual_seed(0)
    image, draw = Image.new("L", size), v2.RandomResizedCrop.get_params
    theirs = np.array([draw(image, scale, (3 / 4, 4 / 3)) for _ in range(6000)])
    for measure in (*np.eye(4), [0, 0, 1, -1], [0, 0, 1, 1], [1, 0, 1, 0], [1, -1, 0, 0]):
        assert stats.ks_2samp(ours @ measure, theirs @ measure).pvalue > 1e-3, measure


@pytest.mark.parametrize(
    "options",
    [
        {"size": (4, 5)},
        {"size": 6, "padding": 2, "fill": (1, 2, 3)},
        {"size": 6, "padding": (1, 0, 2, 3), "padding_mode": "reflect"},
        {"size": (9, 6), "pad_if_needed": True, "padding_mode": "edge"},
    ],
)
def test_random_crops_are_torchvisions_and_equally_likely(options):
    image, reference = picture(8, 7), v2.RandomCrop(**options)
    torch.manual_seed(0)
    possible = {chw(reference(image)).tobytes() for _ in range(1500)}
    crops = load([encoded(image)] * 3000, PHOTO.random_crop(**options))
    seen, counts = np.unique(crops.reshape(3000, -1), axis=0, return_counts=True)
    assert {crop.tobytes() for crop in seen} == possible
    assert stats.chisquare(counts).pvalue > 1e-3


def test_flips_are_independent_and_have_their_probability():
    flips = windows(lambda x: x.random_vertical_flip(0.2).random_horizontal_flip(), 2, 2, 8000)
    counts = np.bincount(2 * flips[:, 0] + flips[:, 1])
    assert stats.chisquare(counts, [3200, 3200, 800, 800]).pvalue > 1e-3


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_floats_are_torchvisions(dtype, channels_last):
    image, numbers = picture(64, 37), (fb.IMAGENET_MEAN, fb.IMAGENET_STD)
    whole = PHOTO.center_crop((37, 64))
    columns = (
        whole.to_float(dtype),
        whole.normalize(*numbers, dtype),
        whole.to_float().normalize(*numbers),
    )
    scaled, normal, twice = load(
        [encoded(image)] * 2, columns, tensors="torch", channels_last=channels_last
    )
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert normal.is_contiguous(memory_format=layout)
    assert torch.equal(scaled[1], F.to_tensor(image).to(dtype))
    assert torch.equal(normal, twice.to(dtype))
    torch.testing.assert_close(
        twice[1], F.normalize(F.to_tensor(image), *numbers), atol=1e-6, rtol=0
    )


def test_the_layout_follows_from_the_plan_and_not_from_the_batch():
    files = [encoded(picture(30, 20))] * 2
    free, short, fixed = load(files, (PHOTO, PHOTO.resize(10), PHOTO.resize((10, 15))))
    assert isinstance(free, fb.Ragged)
    assert short.shapes.tolist() == [[3, 10, 15]] * 2
    np.testing.assert_array_equal(np.stack(short.tolist()), fixed)


@pytest.mark.parametrize("filter", [Image.BICUBIC, Image.LANCZOS, Image.Resampling.BOX])
def test_pillows_constants_name_filters_as_in_torchvision(filter):
    image = picture(30, 20)
    pixels = load([encoded(image)], PHOTO.resize((7, 9), filter))[0]
    np.testing.assert_array_equal(pixels, chw(image.resize((9, 7), filter)))
