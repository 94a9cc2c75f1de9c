"""``transform`` and ``map(pil=True)``, against the transforms themselves on Pillow images."""

import collections
import pickle
import re

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from timm.data import auto_augment
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import flatbatch as fb
from flatbatch._expr.transforms.torchvision import TWINS
from support.draws import murky, same_frequencies
from support.files import ROOT
from support.images import chw, encoded, picture
from support.loading import PHOTO, draw, load

IMAGES = [picture(61 + 9 * i, 70 - 4 * i, i) for i in range(4)]
FILES = [encoded(image) for image in IMAGES]
MEAN, STD = fb.IMAGENET_MEAN, fb.IMAGENET_STD


def pixels(result):
    return chw(result) if isinstance(result, Image.Image) else np.asarray(result)


def in_python(expr):
    return re.findall(r"\.map\((.*?)\)", repr(expr))


def assert_equal(transform, python=()):
    expr = PHOTO.transform(transform)
    assert in_python(expr) == list(python)
    column = load(FILES, expr)
    for ours, image in zip(column, IMAGES, strict=True):
        theirs = pixels(transform(image))
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, atol=1e-6, rtol=0)
    return column


# Each has one outcome, in which every argument shows.
FIXED = {
    "resize": lambda t: [t.Resize(40)],
    "resize to a list": lambda t: [t.Resize([40], Mode.BICUBIC, max_size=44)],
    "resize to a pair": lambda t: [t.Resize((30, 50), Image.LANCZOS)],
    "nearest": lambda t: [t.Resize((30, 50), Mode.NEAREST_EXACT), t.Resize(21, Mode.NEAREST)],
    "crop": lambda t: [t.CenterCrop((80, 31))],
    "pad": lambda t: [t.Pad((1, 2, 3, 4), (9, 8, 7)), t.Pad([2], padding_mode="reflect")],
    "padded crop": lambda t: [t.CenterCrop(20), t.RandomCrop((26, 24), (1, 2, 3, 4), fill=9)],
    "padded pair": lambda t: [t.CenterCrop(20), t.RandomCrop((24, 22), (1, 2), False, 0, "edge")],
    "resized crop": lambda t: [t.RandomResizedCrop((20, 30), (2, 2), (1, 1), Mode.BICUBIC)],
    "flips": lambda t: [t.RandomHorizontalFlip(1), t.RandomVerticalFlip(0)],
    "vertical flip": lambda t: [t.RandomVerticalFlip(1)],
    "rotation": lambda t: [t.RandomRotation((20, 20), Mode.BILINEAR, True, fill=(1, 2, 3))],
    "off centre": lambda t: [t.RandomRotation((20, 20), center=(9, 30))],
    "affine": lambda t: [t.RandomAffine((9, 9), None, (1.5, 1.5), (5, 5, 8, 8), Mode.BICUBIC, 7)],
    "affine centre": lambda t: [t.RandomAffine((9, 9), shear=(5, 5), center=(9, 30))],
    "brightness": lambda t: [t.ColorJitter(brightness=(1.25, 1.25))],
    "contrast": lambda t: [t.ColorJitter(contrast=(0.5, 0.5))],
    "saturation": lambda t: [t.ColorJitter(saturation=(1.5, 1.5))],
    "hue": lambda t: [t.ColorJitter(hue=(0.25, 0.25))],
    "grey": lambda t: [t.Grayscale(), t.ToTensor(), t.Normalize((0.5,), (0.25,))],
    "grey by chance": lambda t: [t.RandomApply([t.Grayscale(3)], 0.999999), t.RandomGrayscale(0)],
    "never": lambda t: [
        t.RandomApply([t.ColorJitter(1)], 0),
        t.RandomApply([t.RandomInvert(1)], 0),
    ],
    "levels": lambda t: [t.RandomPosterize(3, 1), t.RandomSolarize(99, 1), t.RandomInvert(1)],
    "histogram": lambda t: [t.RandomAutocontrast(1), t.RandomEqualize(1)],
    "sharpness": lambda t: [t.RandomAdjustSharpness(2, 1)],
    "floats": lambda t: [t.Resize(40), t.CenterCrop(32), t.ToTensor(), t.Normalize(MEAN, STD)],
    "uint8": lambda t: [t.PILToTensor(), t.CenterCrop(80), t.ToPILImage(), t.Resize(9)],
    "converted": lambda t: [t.PILToTensor(), t.Pad(2, 9), t.ConvertImageDtype(torch.float32)],
    "late geometry": lambda t: [
        *(t.ToTensor(), t.Pad(3), t.CenterCrop(64)),
        *(t.Normalize(torch.tensor(MEAN), [0.5]), t.RandomHorizontalFlip(1)),
    ],
    "nested": lambda t: [
        t.Compose([torch.nn.Sequential(t.Resize(20))]),
        t.RandomApply([t.Pad(1)], 1),
    ],
}


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", FIXED)
def test_twins_give_the_transforms_own_pixels(name, t):
    assert_equal(t.Compose(FIXED[name](t)))


@pytest.mark.parametrize(
    "steps",
    [
        [v2.Resize(None, "bicubic", max_size=40), v2.RGB(), v2.Identity()],
        [v2.Grayscale(), v2.RGB(), v2.ToImage(), v2.ToDtype(torch.uint8, scale=True)],
        [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD), v2.ToPureTensor()],
        [v2.RandomResize(30, 31), v2.RandomShortestSize(20, 22), v2.ScaleJitter((50, 40), (1, 1))],
        [v2.RandomZoomOut(p=0), v2.RandomPhotometricDistort(p=0)],
    ],
)
def test_so_do_those_that_only_v2_has(steps):
    assert_equal(v2.Compose(steps))


def test_every_twin_in_the_manual_is_translated():
    listed = re.findall(
        r"^\| `(\w+)` \| `(\w+)` \|", (ROOT / "docs/reference/torchvision.md").read_text(), re.M
    )
    others = {"Normalize": "normalize", "RandomIoUCrop": "random_iou_crop"}
    assert dict(listed) == {name: op for name, (op, _) in TWINS.items()} | others


def erased(t, **options):
    return t.Compose([t.CenterCrop(4), t.PILToTensor(), t.RandomErasing(**options)])


# Each has few enough outcomes to count.
DRAWN = {
    "crop": lambda t: t.RandomCrop((25, 32), 1, pad_if_needed=True, fill=5),
    "small crop": lambda t: t.RandomCrop((26, 33), pad_if_needed=True, padding_mode="reflect"),
    "shift": lambda t: t.RandomAffine(0, (0.05, 0.1)),
    "perspective": lambda t: t.RandomPerspective(0.07, 0.7, Mode.NEAREST, 9),
    "chances": lambda t: t.RandomApply([t.RandomHorizontalFlip(0.6)], 0.5),
    "rand": lambda t: t.RandAugment(1, 7, 20, Mode.BILINEAR, [1, 2, 3]),
    "solarize": lambda t: t.RandAugment(1, 8),
    "trivial": lambda t: t.TrivialAugmentWide(2),
    "auto": lambda t: t.AutoAugment(t.AutoAugmentPolicy.CIFAR10),
    "erasing": lambda t: erased(t, p=0.8, scale=(0.3, 0.5), ratio=(1, 2), value=(1, 2, 3)),
}


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", DRAWN)
def test_random_twins_have_the_same_outcomes_as_often(name, t):
    torch.manual_seed(0)
    transform, image = DRAWN[name](t), murky()
    expr = PHOTO.transform(transform)
    assert not in_python(expr)
    ours = [row.tobytes() for row in draw(expr, image, 3000)]
    theirs = [pixels(transform(image)).tobytes() for _ in range(400)]
    counts = collections.Counter(ours)
    assert sum(each not in counts for each in theirs) <= 4 and len(counts) > 1
    assert same_frequencies(*([k if counts[k] > 60 else 0 for k in s] for s in (ours, theirs)))


def test_a_blur_is_within_a_level_and_v2s_random_erasing_is_noise():
    for t in (v1, v2):
        blur = t.GaussianBlur((3, 7), 1.5)
        ours = load(FILES, PHOTO.transform(blur))[0]
        assert np.abs(ours.astype(int) - chw(blur(IMAGES[0]))).max() <= 1
    assert "value='random'" in repr(PHOTO.transform(erased(v2, value="random")))


class Darker(v2.Resize):
    def transform(self, image, params):
        return super().transform(image, params).point(lambda level: level // 2)


def halve(image):
    assert image.mode == "RGB"
    return image.point(lambda level: level // 2)


def hooked():
    step = v1.CenterCrop(9)
    step.register_forward_hook(lambda module, given, result: halve(result))
    return step


@pytest.mark.parametrize(
    ("steps", "python"),
    [
        ([v1.Resize((30, 20)), halve], ["halve"]),
        ([v1.CenterCrop(30), halve, v1.ToTensor()], ["halve + ToTensor"]),
        ([halve, v1.Resize((30, 20)), v1.ToTensor(), v1.Normalize(MEAN, STD)], ["halve"]),
        ([v1.functional.to_tensor, v1.Resize((30, 20))], ["to_tensor + Resize"]),
        ([v1.CenterCrop(30), np.array, v1.ToTensor()], ["array + ToTensor"]),
        ([Darker((9, 9))], ["Darker"]),
        ([hooked()], ["CenterCrop"]),
        ([v2.Resize((30, 20), Mode.HAMMING), v2.PILToTensor()], ["Resize"]),
        ([v2.CenterCrop(30), v2.JPEG((50, 50)), v2.Pad(1), v2.JPEG((9, 9))], ["JPEG", "JPEG"]),
        ([v2.CenterCrop(30), v2.Pad(1, {Image.Image: 9, "others": 0})], ["Pad"]),
        ([v2.CenterCrop(50), v2.ToImage(), v2.Resize(20)], ["ToImage + Resize"]),
        ([v2.CenterCrop(9), v2.ToImage(), v2.ToDtype(torch.float32)], ["ToImage + ToDtype"]),
        ([v1.CenterCrop(9), v1.ToTensor(), v1.Pad(1, 1)], ["ToTensor + Pad"]),
        (
            [v1.CenterCrop(9), v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Pad(1)],
            ["ToTensor + Normalize + Pad"],
        ),
    ],
)
def test_what_has_no_exact_twin_runs_in_python_and_still_gives_one_tensor(steps, python):
    assert isinstance(assert_equal(v1.Compose(steps), python), np.ndarray)


def test_sizes_that_vary_are_ragged_and_shape_says_so_where_the_first_records_do_not():
    assert isinstance(
        assert_equal(v1.Compose([halve, v1.ToTensor()]), ["halve + ToTensor"]), fb.Ragged
    )
    files, transform = [FILES[0]] * 16 + FILES, v1.Compose([halve, v1.ToTensor()])
    with pytest.raises(fb.DataError, match="Give transform a shape"):
        load(files, PHOTO.transform(transform))
    expr = pickle.loads(pickle.dumps(PHOTO.transform(transform, (3, None, None))))
    assert load(files, expr)[19].shape == chw(IMAGES[3]).shape


def test_a_mask_follows_native_geometry_and_is_refused_geometry_in_python():
    image = PHOTO.transform(v1.Compose([halve, v1.RandomCrop(20), v1.PILToTensor()]))
    ours, follower = load(FILES, (image, fb.field("image").decode_image().follow(image)))
    assert (ours == follower // 2).all()
    with pytest.raises(fb.SpecError, match="follow cannot repeat RandomChoice, which moves pixels"):
        PHOTO.follow(PHOTO.transform(v2.RandomChoice([v2.RandomHorizontalFlip()])))


def test_mistakes_are_refused():
    with pytest.raises(fb.SpecError, match='Did you mean "random"'):
        load(FILES, PHOTO.random_resized_crop(8, interpolation="randon"))
    with pytest.raises(fb.SpecError, match="takes a transform"):
        PHOTO.transform([v1.ToTensor()])
    with pytest.raises(fb.SpecError, match=r"its input is bytes\.\nPut it after decode_image"):
        load(FILES, fb.field("image").transform(halve))
    other_colours = v1.Compose([lambda image: image.convert("HSV"), v1.Resize(9), v1.ToTensor()])
    with pytest.raises(fb.SpecError, match="gave a HSV image"):
        load(FILES, PHOTO.transform(other_colours))


@pytest.mark.parametrize(
    "options", [{}, {"interpolation": "bicubic", "crop_mode": "squash"}, {"use_prefetcher": True}]
)
def test_timms_evaluation_is_native(options):
    assert_equal(timm.data.create_transform(32, **options))


def test_timms_training_is_the_chain_in_the_manual():
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    made = timm.data.create_transform(32, True, interpolation="random", re_count=2, **options)
    written = (
        PHOTO.random_resized_crop(32, interpolation="random")
        .random_horizontal_flip()
        .timm_rand_augment("rand-m9-mstd0.5-inc1", "random", (124, 116, 104))
        .normalize(MEAN, STD)
        .random_erasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random", max_count=2)
    )
    ours = draw(PHOTO.transform(made), IMAGES[0], 100)
    np.testing.assert_allclose(ours, draw(written, IMAGES[0], 100), atol=1e-6)
    assert not in_python(
        PHOTO.transform(timm.data.create_transform(32, True, color_jitter_prob=0.5))
    )


@pytest.mark.parametrize(
    "config",
    ["rand", "rand-m7-n3-p0.9-mstd101", "rand-m20-mmax30-inc1", "rand-t3aw", "rand-tweights"],
)
def test_timms_string_is_found_again(config):
    made = auto_augment.rand_augment_transform(config, {"interpolation": Image.BICUBIC})
    written = PHOTO.timm_rand_augment(config, "bicubic")
    assert (draw(PHOTO.transform(made), murky(), 50) == draw(written, murky(), 50)).all()


def test_timms_transforms_that_were_altered_run_in_python():
    stronger, fewer = (auto_augment.rand_augment_transform("rand-m5", {}) for _ in range(2))
    stronger.ops[3].magnitude, fewer.ops = 9, fewer.ops[1:]
    shifted = auto_augment.rand_augment_transform("rand", {"translate_pct": 0.1})
    for transform in (stronger, fewer, shifted):
        assert in_python(PHOTO.transform(transform)) == ["RandAugment"]
    original = timm.data.create_transform(32, True, auto_augment="original")
    assert in_python(PHOTO.transform(original)) == ["AutoAugment"]
    assert load(FILES, PHOTO.transform(original)).shape == (4, 3, 32, 32)


def test_a_crop_with_a_random_filter_is_bilinear_or_bicubic():
    crop = timm.data.RandomResizedCropAndInterpolation(9, (2, 2), interpolation="random")
    theirs = [chw(crop(murky())).tobytes() for _ in range(200)]
    ours = [row.tobytes() for row in draw(PHOTO.transform(crop), murky(), 200)]
    assert set(ours) == set(theirs) and len(set(ours)) == 2 and 70 < ours.count(ours[0]) < 130


def test_map_passes_pillow_images_and_leaves_other_values():
    def describe(photo, grey, ids, index, rng):
        assert photo.tobytes() == IMAGES[index].tobytes() and rng.random() < 1
        return f"{photo.mode} {grey.mode} {ids.mode} {ids.getpixel((0, 0))}"

    deep = encoded(Image.fromarray(np.full((3, 2), 999, np.uint16)))
    data = fb.from_columns({"image": FILES, "ids": [deep] * 4})
    others = PHOTO.grayscale(), fb.field("ids").decode_image("raw"), "_index"
    assert set(load(data, PHOTO.map(describe, *others, rng=True, pil=True))) == {"RGB L I;16 999"}
    resized = load(FILES, PHOTO.map(v2.Resize((9, 8)), pil=True).center_crop((9, 8)))
    assert (resized[0] == chw(v2.Resize((9, 8))(IMAGES[0]))).all()


def test_an_array_counts_as_an_image_even_if_no_step_needs_an_op():
    data = fb.from_columns({"image": [np.asarray(IMAGES[0])]})
    assert np.array_equal(load(data, fb.field("image").transform(v2.ToImage()))[0], chw(IMAGES[0]))
