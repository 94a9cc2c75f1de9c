"""torchvision's transforms in `map`: right, or refused."""

import functools

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import flatbatch as fb
from support.loading import load

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 8, 6, 3), np.uint8)
DATA, IMAGE = fb.from_columns({"image": PIXELS}), fb.field("image")
FLIP = v2.RandomHorizontalFlip(1.0)
BOXES = tv_tensors.BoundingBoxes([[0, 1, 2, 3]], format="XYXY", canvas_size=(8, 6))
REMEDY = r"NumPy array to torchvision's \w+.*\n.*ToPILImage\(\) or v2.ToImage\(\)"


class Inverting(v2.Transform):
    def transform(self, image, params):
        return 255 - image


class Augmenter:
    def __call__(self, pixels):
        return FLIP({"image": pixels})["image"].copy()


IGNORING = {
    "v2": FLIP,
    "never drawn": v2.RandomHorizontalFlip(1e-9),
    "compose": v2.Compose([FLIP]),
    "converted too late": v2.Compose([v2.ColorJitter(0.5), v2.ToImage()]),
    "random apply": v2.RandomApply([v2.GaussianBlur(3)], p=1e-9),
    "random choice": v2.RandomChoice([v2.Identity(), FLIP], p=[1, 1e-9]),
    "sequential": torch.nn.Sequential(FLIP),
    "subclass": Inverting(),
    "auto augment": v2.RandAugment(),
    "v1": v1.Resize(4),
    "v1, never drawn": v1.Compose([v1.RandomHorizontalFlip(1e-9), v1.ToTensor()]),
    "lambda": lambda pixels: FLIP(pixels[1:]),
    "partial": functools.partial(lambda transform, pixels: transform(pixels), FLIP),
    "object": Augmenter(),
    "beside boxes": lambda pixels: FLIP(pixels, BOXES)[0],
    "beside plain boxes": lambda pixels: FLIP(pixels, torch.zeros(2, 4))[0],
    "beside a label": lambda pixels: FLIP(pixels, torch.tensor(3))[0],
    "beside a mask": lambda pixels: FLIP(pixels, tv_tensors.Mask(pixels[..., 0].copy()))[0],
}


@pytest.mark.parametrize("name", IGNORING)
def test_a_transform_that_cannot_use_an_array_is_refused_when_the_loader_is_made(name):
    with pytest.raises(fb.SpecError, match=REMEDY):
        fb.Loader(DATA, IMAGE.map(IGNORING[name]))


def test_a_declared_type_does_not_hide_it():
    declared = {"dtype": "uint8", "shape": (8, 6, 3)}
    with pytest.raises(fb.SpecError, match=REMEDY):
        fb.Loader(DATA, IMAGE.map(FLIP, **declared))
    loader = fb.Loader(DATA, IMAGE.map(lambda a: FLIP(a), **declared), on_error="skip")
    for _ in range(20):
        with pytest.raises(fb.SpecError, match=REMEDY):
            next(iter(loader))


FLIPPED = PIXELS[:, :, ::-1].transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("transform", "wanted"),
    [
        (v2.Compose([v2.ToImage(), FLIP]), FLIPPED),
        (v2.Compose([v2.ToPILImage(), FLIP]), FLIPPED),
        (v1.Compose([v1.ToPILImage(), v1.RandomHorizontalFlip(1.0)]), FLIPPED),
        (v1.Compose([v1.ToTensor(), v1.RandomHorizontalFlip(1.0)]), FLIPPED / np.float32(255)),
        (v2.Compose([v2.Lambda(lambda a: a[:, ::-1].copy()), v2.ToImage()]), FLIPPED),
        (v2.Compose([v2.Identity(), v2.RandomApply([v2.ToImage(), FLIP], p=1)]), FLIPPED),
        (lambda a: v2.ClampBoundingBoxes()(a, BOXES)[0], PIXELS),
        (lambda a: FLIP(v2.ToImage()(a), np.zeros(2))[0], FLIPPED),
    ],
)
@pytest.mark.filterwarnings("error")
def test_transforms_that_convert_first_work(transform, wanted):
    assert np.array_equal(list(load(DATA, IMAGE.map(transform))), wanted)


def test_a_mask_that_is_left_behind_as_an_array_is_warned_of():
    def flip_both(pixels):
        return FLIP(tv_tensors.Image(pixels.transpose(2, 0, 1)), pixels[..., 0])[1]

    with pytest.warns(UserWarning, match="tv_tensors.Mask"):
        load(DATA, IMAGE.map(flip_both))


@pytest.mark.parametrize("convert", [v2.ToPILImage(), v2.ToImage()], ids=["pillow", "tensor"])
def test_boxes_that_are_left_behind_as_an_array_are_warned_of(convert):
    with pytest.warns(UserWarning, match="tv_tensors.BoundingBoxes"):
        load(DATA, IMAGE.map(lambda pixels: FLIP(convert(pixels), np.zeros((3, 4)))[1]))
