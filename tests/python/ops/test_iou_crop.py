"""``random_iou_crop`` draws as torchvision's does, and all that follows it is cut alike."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

import flatbatch as fb
from support.images import chw
from support.loading import load

HEIGHT, WIDTH = 40, 56
BOXES = np.float32([[4, 6, 30, 28], [35, 20, 50, 38], [24.5, 2, 29, 7.25]])
# Each pixel says where it is, so a crop's first pixel gives its window.
PLACES = np.uint8(np.dstack([*np.mgrid[:HEIGHT, :WIDTH], np.zeros((HEIGHT, WIDTH))]))
IMAGE = fb.field("image")
OBJECTS = fb.objects(boxes="boxes", labels="labels", masks="masks")


def records(count, boxes=BOXES):
    masks = np.uint8(PLACES[..., 1] + np.arange(len(boxes))[:, None, None])
    fields = {"image": PLACES, "boxes": boxes, "labels": np.arange(len(boxes)), "masks": masks}
    return fb.from_columns({name: [value] * count for name, value in fields.items()})


def window(crop):
    return {
        "top": int(crop[0, 0, 0]),
        "left": int(crop[1, 0, 0]),
        "height": crop.shape[1],
        "width": crop.shape[2],
    }


def their_boxes():
    return tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(HEIGHT, WIDTH))


def test_with_the_same_window_all_is_as_torchvision_has_it():
    image = IMAGE.random_iou_crop(OBJECTS.follow(IMAGE), sampler_options=[0.1, 0.3])
    followed = OBJECTS.follow(image)
    columns = image, fb.per_sample(followed), followed.sanitize()["labels"]
    dropped = 0
    for crop, ours, labels in zip(*load(records(60), columns), strict=True):
        drawn = window(crop)
        corner = np.array([drawn["left"], drawn["top"]])
        centres = (BOXES[:, :2] + BOXES[:, 2:]) / 2 - corner
        inside = ((centres > 0) & (centres < crop.shape[:0:-1])).all(1)
        drawn["is_within_crop_area"] = torch.tensor(inside)
        cut = v2.RandomIoUCrop().transform
        assert np.array_equal(crop, chw(cut(Image.fromarray(PLACES), drawn)))
        np.testing.assert_allclose(ours["boxes"], cut(their_boxes(), drawn), atol=1e-3)
        assert np.array_equal(ours["masks"], crop[1] + np.arange(3)[:, None, None])
        assert labels.tolist() == np.flatnonzero(inside).tolist()
        dropped += 3 - len(labels)
    assert dropped > 30


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "min_scale": 0.5,
            "max_scale": 0.8,
            "max_aspect_ratio": 1.2,
            "sampler_options": [0.4, 0.55, 1],
            "trials": 3,
        },
    ],
)
def test_windows_have_torchvisions_distribution(options):
    torch.manual_seed(0)
    reference, given = v2.RandomIoUCrop(**options), [torch.zeros(3, HEIGHT, WIDTH), their_boxes()]
    whole = {"top": 0, "left": 0, "height": HEIGHT, "width": WIDTH}
    theirs = [reference.make_params(given) or whole for _ in range(400)]
    ours = [window(crop) for crop in load(records(3000), IMAGE.random_iou_crop("boxes", **options))]
    for key in whole:
        assert (
            stats.ks_2samp(*([each[key] for each in all] for all in (ours, theirs))).pvalue > 0.01
        )


def test_it_sees_the_boxes_as_earlier_geometry_left_them_and_survives_json():
    flipped = IMAGE.random_horizontal_flip().random_vertical_flip()
    image = flipped.random_iou_crop(OBJECTS.follow(flipped), sampler_options=[0.6])
    loader = fb.Loader(records(40), (image, OBJECTS.follow(image)["boxes"]), 40)
    first, again = (
        next(iter(each)) for each in (loader, fb.Loader.from_json(loader.to_json(), records(40)))
    )
    assert torch.equal(first[1], again[1])
    for crop, boxes in zip(*first, strict=True):
        assert (boxes[:, 2:] - boxes[:, :2]).prod(1).max() >= 0.6 * crop[0].numel()


@pytest.mark.parametrize("boxes", [BOXES[:0], BOXES[2:]], ids=["none", "small"])
def test_an_image_that_no_window_suits_is_left_whole(boxes):
    [crop] = load(records(1, boxes), IMAGE.random_iou_crop(OBJECTS, sampler_options=[0.9]))
    assert np.array_equal(crop, chw(PLACES))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (IMAGE.random_iou_crop("labels"), "objects or float boxes"),
        (IMAGE.random_iou_crop(fb.objects(masks="masks")), "no boxes"),
        (IMAGE.random_iou_crop(OBJECTS.follow(IMAGE.resize(9))), "that the image has not had"),
        (IMAGE.to_float().random_iou_crop(OBJECTS), "before to_float"),
        (IMAGE.random_iou_crop(OBJECTS, max_scale=2), "within 0 to 1"),
        (IMAGE.random_iou_crop(OBJECTS, min_aspect_ratio=3), "aspect ratios"),
        (IMAGE.random_iou_crop(OBJECTS, sampler_options=[]), "sampler_options"),
        (IMAGE.random_iou_crop(OBJECTS, trials=0), "trials"),
    ],
)
def test_mistakes_are_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(records(1), column)
