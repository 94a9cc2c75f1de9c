"""Through random chains of all geometry, boxes, masks and keypoints stay on a painted object.

Each of three objects is painted in a channel of its own, with a level for each of its quarters. A
keypoint lies in the middle of each quarter.
"""

import itertools
import random
import re

import numpy as np
import pytest
from scipy import ndimage

import flatbatch as fb
from support.files import ROOT
from support.loading import load

HEIGHT, WIDTH, SAMPLES = 120, 150, 8
BOXES = np.float32([[6, 8, 70, 56], [84, 20, 144, 84], [20, 66, 76, 116]])
# Clockwise from the top left, and where each quarter is in a mirror.
QUARTERS = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
LEVELS, MIRRORED = np.array([135, 175, 215, 255]), [1, 0, 3, 2]

OPS = {
    "resize": lambda r: (r.choice([r.randint(70, 140), (r.randint(80, 140), r.randint(80, 140))]),),
    "center_crop": lambda r: ((r.randint(70, 150), r.randint(70, 150)),),
    "crop": lambda r: (r.randint(-15, 25), r.randint(-15, 25), r.randint(70, 130), 110),
    "pad": lambda r: ([r.randint(-9, 20) for _ in range(4)],),
    "random_crop": lambda r: (r.randint(70, 140), r.randint(0, 9), True),
    "random_resized_crop": lambda r: (r.randint(80, 130), (0.3, 1)),
    "random_horizontal_flip": lambda r: (),
    "random_vertical_flip": lambda r: (),
    "random_rotation": lambda r: (180, "bilinear", r.random() < 0.5),
    "random_affine": lambda r: (40, (0.1, 0.1), (0.7, 1.3), 10, "bilinear"),
    "random_perspective": lambda r: (0.3, 0.8),
    "random_resize": lambda r: (70, 140),
    "random_shortest_size": lambda r: ([80, 100, 130], 160),
    "scale_jitter": lambda r: ((150, 120), (0.6, 1.3)),
    "random_zoom_out": lambda r: (0, (1, 1.6), 0.8),
    "letterbox": lambda r: ((r.randint(90, 150), r.randint(90, 150)), 0),
    "resize_to_bucket": lambda r: ([(80, 128), (96, 96), (128, 80)], "random", "bilinear"),
    "random_iou_crop": lambda r: (0.6,),
}
# After these, a box holds its object but is larger than it.
WARPS = {"random_rotation", "random_affine", "random_perspective"}
OBJECTS = fb.objects(
    boxes="boxes", labels="labels", masks="masks", keypoints="points", flip_pairs=[(0, 1), (2, 3)]
)


@pytest.fixture(scope="module")
def data():
    image, points = np.zeros((HEIGHT, WIDTH, 3), np.uint8), np.full((3, 4, 3), 2, np.float32)
    for (label, box), quarter in itertools.product(enumerate(BOXES), range(4)):
        half = (box[2:] - box[:2]) / 2
        (left, top), (width, height) = np.int32([box[:2] + QUARTERS[quarter] * half, half])
        image[top : top + height, left : left + width, label] = LEVELS[quarter]
        points[label, quarter, :2] = left + width / 2, top + height / 2
    masks = np.uint8(image.transpose(2, 0, 1) > 0)
    fields = {
        "image": image,
        "boxes": BOXES,
        "labels": np.arange(3),
        "masks": masks,
        "points": points,
    }
    return fb.from_columns({name: [value] * SAMPLES for name, value in fields.items()})


def chain(seed):
    """The names of up to five ops, which go round all of them, and the image after each."""
    draws = random.Random(seed)
    names = [list(OPS)[seed % len(OPS)], *draws.choices(list(OPS), k=draws.randint(1, 4))]
    draws.shuffle(names)
    images = [fb.field("image")]
    for name in names:
        guide = [OBJECTS.follow(images[-1])] if name == "random_iou_crop" else []
        images.append(getattr(images[-1], name)(*guide, *OPS[name](draws)))
    return names, images


def slack(points_by_step):
    """Each op may round by a pixel, and later ones magnify that."""
    corners = np.stack(points_by_step)[..., :2]
    sides = np.linalg.norm(corners - np.roll(corners, 1, 2), axis=-1)
    # A flip swaps two points, but each side is still between the same two.
    scales = (np.sort(sides, -1) / np.sort(sides[0], -1)).reshape(len(sides), -1)
    return 0.5 + 0.5 * (scales[-1].max() / scales[1:].min(1)).sum()


def extent(mask):
    ys, xs = np.nonzero(mask)
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


def check_object(paint, box, mask, points, reach, is_tight):
    """Fails unless all lie on the paint, within ``reach`` pixels. Counts the visible points."""
    square = 2 * int(np.ceil(reach)) + 1
    assert (paint[ndimage.minimum_filter(mask, square, mode="constant") > 0] > 100).all()
    assert (paint[ndimage.maximum_filter(mask, square, mode="constant") == 0] < 100).all() or min(
        box[2:] - box[:2]
    ) < square
    if mask.any():
        margins = (extent(mask) - box) * [1, 1, -1, -1]
        assert margins.min() >= -reach and (margins.max() <= reach or not is_tight)
    else:
        assert min(box[2:] - box[:2]) <= 2 * reach or not is_tight

    # The points still go clockwise, so a mirror has swapped them.
    (x, y), (next_x, next_y) = points[:, :2].T, np.roll(points[:, :2], -1, 0).T
    assert (x * next_y - next_x * y).sum() > 0
    inside = (x >= 0) & (x < paint.shape[1]) & (y >= 0) & (y < paint.shape[0])
    visible = points[:, 2] > 0
    assert not (visible & ~inside).any()
    own, mirrored = [], []
    for at in np.flatnonzero(visible):
        near = [slice(max(int(each - reach), 0), int(each + reach) + 2) for each in (y[at], x[at])]
        for found, level in [(own, LEVELS[at]), (mirrored, LEVELS[MIRRORED[at]])]:
            found.append((abs(paint[tuple(near)].astype(int) - level) <= 4).any())
    assert all(own) or all(mirrored)
    return len(own)


@pytest.mark.parametrize("first", range(0, 6 * len(OPS), len(OPS)))
def test_targets_stay_on_their_objects_and_rows_stay_together(data, first):
    seen = dropped = 0
    for seed in range(first, first + len(OPS)):
        names, images = chain(seed)
        followed = OBJECTS.follow(images[-1])
        steps = [OBJECTS.follow(image)["keypoints"] for image in images]
        columns = images[-1], fb.per_sample(followed), fb.per_sample(followed.sanitize(4, 40))
        *loaded, steps = load(data, (*columns, steps), seed=seed, threads=1)
        for row, (image, whole, kept) in enumerate(zip(*loaded, strict=True)):
            sides = whole["boxes"][:, 2:] - whole["boxes"][:, :2]
            rows = (sides >= 4).all(1) & (sides.prod(1) >= 40)
            assert all(np.array_equal(kept[name], whole[name][rows]) for name in whole), names
            dropped += (~rows).sum()
            reach = slack([step[row] for step in steps])
            for box, label, mask, points in zip(*kept.values(), strict=True):
                try:
                    seen += check_object(
                        image[label], box, mask, points, reach, WARPS.isdisjoint(names)
                    )
                except AssertionError as error:
                    raise AssertionError(f"seed {seed}, row {row}: {images[-1]}") from error
    assert seen > 600 and dropped > 5


@pytest.mark.parametrize("fault", ["box", "mask", "points", "unswapped", "label"])
def test_the_check_catches_a_target_that_is_off(data, fault):
    image = fb.field("image").random_horizontal_flip(1)
    [paint, *_], [target, *_] = load(data, (image, fb.per_sample(OBJECTS.follow(image))))
    right = {
        "paint": paint[0],
        "box": target["boxes"][0],
        "mask": target["masks"][0],
        "points": target["keypoints"][0],
    }
    wrong = {
        "box": {"box": right["box"] + 4},
        "mask": {"mask": np.roll(right["mask"], 4, 0)},
        "points": {"points": right["points"] + [0, 20, 0]},
        "unswapped": {"points": right["points"][MIRRORED]},
        "label": {"paint": paint[1]},
    }
    assert check_object(**right, reach=2, is_tight=True) == 4
    with pytest.raises(AssertionError):
        check_object(**{**right, **wrong[fault]}, reach=2, is_tight=True)


def test_the_chains_have_every_op_that_moves_pixels():
    sources = "".join(file.read_text() for file in (ROOT / "src/ops/image").glob("*.rs"))
    types = set(re.findall(r"impl (?:GeometricOp|RandomWarp) for (\w+)", sources))
    registered = re.findall(
        r'entry::<super::(\w+)>\("(\w+)"\)', (ROOT / "src/ops/registry.rs").read_text()
    )
    names = {name for rust_type, name in registered if rust_type in types}
    assert len(names) > 10 and names <= set(OPS)
