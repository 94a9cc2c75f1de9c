"""``fb.objects`` follow an image as one, lose rows together, and have torchvision's coordinates."""

import json

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask
from torchvision import ops as box_ops
from torchvision import tv_tensors
from torchvision.transforms import v2

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import PHOTO, load

HEIGHT, WIDTH = 47, 61
BOXES = np.float32([[10, 8, 40, 30], [0, 0, 5, 6], [50.5, 40.25, 60, 46], [20, 20, 20.5, 40]])
POINTS = np.random.default_rng(0).uniform((0, 0, 1), (WIDTH - 1, HEIGHT - 1, 2), (4, 5, 3))
POINTS = np.float32(np.dstack([POINTS[..., :2], POINTS[..., 2].round()]))
POINTS[0, 0, 2] = 0
MASKS = np.random.default_rng(1).integers(0, 2, (4, HEIGHT, WIDTH), np.uint8)
PARTS = {"boxes": BOXES, "labels": np.arange(4) + 10, "masks": MASKS, "keypoints": POINTS}
OBJECTS = fb.objects(**{name: name for name in PARTS}, flip_pairs=[])


def records(counts=(4,), **changed):
    """A record for each count, with so many of the objects."""
    fields = {name: [rows[:n] for n in counts] for name, rows in PARTS.items()}
    return fb.from_columns(
        {"image": [encoded(picture(WIDTH, HEIGHT))] * len(counts), **fields, **changed}
    )


def targets(objects, data=None):
    return load(data or records(), fb.per_sample(objects))


def as_tensors():
    size = {"canvas_size": (HEIGHT, WIDTH)}
    return {
        "boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", **size),
        "labels": torch.tensor(PARTS["labels"]),
        "keypoints": tv_tensors.KeyPoints(POINTS[..., :2], **size),
    }


FIXED = [
    [("resize", "Resize", ((20, 90),)), ("center_crop", "CenterCrop", (16,))],
    [("pad", "Pad", ((-12, 2, 3, -4),)), ("pad", "Pad", (20,)), ("resize", "Resize", (33,))],
    [("random_horizontal_flip", "RandomHorizontalFlip", (1,)), ("resize", "Resize", (70,))],
    [("random_vertical_flip", "RandomVerticalFlip", (1,))],
    [("random_crop", "RandomCrop", ((51, 65), 2))],
    [("random_resized_crop", "RandomResizedCrop", (24, (2, 2), (0.5, 0.5)))],
    [("random_resize", "RandomResize", (30, 31))],
    [("random_shortest_size", "RandomShortestSize", (80, 90))],
    [("scale_jitter", "ScaleJitter", ((64, 40), (1.5, 1.5)))],
    [("random_rotation", "RandomRotation", ((25, 25),))],
    [("random_affine", "RandomAffine", ((10, 10), None, (1.3, 1.3), (5, 5, 9, 9)))],
]


@pytest.mark.parametrize("ops", FIXED, ids=lambda ops: "+".join(op[0] for op in ops))
def test_objects_match_torchvision(ops):
    image, theirs, visibility = PHOTO, as_tensors(), POINTS[..., 2].copy()
    masks = [v2.functional.to_pil_image(mask) for mask in MASKS]
    for name, their_name, arguments in ops:
        image, transform = getattr(image, name)(*arguments), getattr(v2, their_name)(*arguments)
        transform.interpolation = v2.InterpolationMode.NEAREST
        theirs, masks = transform(theirs, masks)
        each = tv_tensors.wrap(theirs["keypoints"].flatten(0, 1), like=theirs["keypoints"])
        visibility *= v2.functional.sanitize_keypoints(each)[1].reshape(4, 5).numpy()
    _, kept = v2.functional.sanitize_bounding_boxes(theirs["boxes"])
    followed = OBJECTS.follow(image)
    for objects, rows in [(followed, slice(None)), (followed.sanitize(), kept.numpy())]:
        [ours] = targets(objects)
        np.testing.assert_allclose(ours["boxes"], theirs["boxes"].numpy()[rows], atol=1e-3)
        np.testing.assert_allclose(
            ours["keypoints"][..., :2], theirs["keypoints"].numpy()[rows], atol=1e-3
        )
        assert np.array_equal(ours["keypoints"][..., 2], visibility[rows])
        assert np.array_equal(ours["masks"], np.stack(masks)[rows])
        assert np.array_equal(ours["labels"], PARTS["labels"][rows])


def test_keypoints_match_torchvision_with_the_corners_that_a_perspective_drew():
    corners = [[0, 0], [WIDTH - 1, 0], [WIDTH - 1, HEIGHT - 1], [0, HEIGHT - 1]]
    data = records([4] * 8, corners=np.float32([[[[*corner, 1] for corner in corners]]] * 8))
    image = PHOTO.random_perspective(p=1, interpolation="nearest")
    columns = [
        fb.objects(keypoints=name).follow(image)["keypoints"] for name in ("corners", "keypoints")
    ]
    for [drawn], ours in zip(*load(data, columns), strict=True):
        ends = drawn[:, :2].round().astype(int).tolist()
        theirs = v2.functional.perspective(as_tensors()["keypoints"], corners, ends)
        np.testing.assert_allclose(ours[..., :2], theirs, atol=1e-3)
        assert ends != corners


@pytest.mark.parametrize(("across", "down"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_one_flip_swaps_the_pairs_and_two_do_not(across, down):
    image = PHOTO.random_horizontal_flip(across).random_vertical_flip(down)
    paired = fb.objects(keypoints="keypoints", flip_pairs=[(0, 3), (4, 1)])
    columns = paired.follow(image)["keypoints"], paired["keypoints"].follow(image)
    plain = load(records(), OBJECTS.follow(image)["keypoints"])[0]
    for [swapped] in load(records(), columns):
        assert np.array_equal(swapped, plain[:, [3, 4, 2, 0, 1]] if across != down else plain)


@pytest.mark.filterwarnings("error")
def test_keypoints_that_follow_a_flip_without_pairs_get_a_warning():
    flipped, unpaired = (
        PHOTO.random_horizontal_flip().resize(9),
        fb.objects(**{n: n for n in PARTS}),
    )
    for keypoints in (unpaired, unpaired.sanitize()["keypoints"], fb.field("keypoints")):
        with pytest.warns(UserWarning, match="flip_pairs") as caught:
            keypoints.follow(flipped)
        assert caught[0].filename == __file__
        keypoints.follow(PHOTO.random_horizontal_flip(0).resize(9))
    for others in (OBJECTS, unpaired["boxes"], fb.objects(boxes="boxes")):
        others.follow(flipped)


@pytest.mark.parametrize(("min_size", "min_area"), [(1, 1), (5, 1), (5.5, 1), (1, 30), (1, 55)])
def test_sanitize_has_torchvisions_limits(min_size, min_area):
    theirs = v2.SanitizeBoundingBoxes(min_size, min_area)(as_tensors())
    [ours] = targets(OBJECTS.follow(PHOTO).sanitize(min_size, min_area))
    assert ours["labels"].tolist() == theirs["labels"].tolist()


def test_other_parts_lose_rows_but_never_move():
    objects = fb.objects(
        boxes="boxes", first=fb.field("boxes"), crowd=fb.field("labels").cast(bool)
    )
    [ours] = targets(objects.follow(PHOTO.crop(7, 7, 40, 40)).sanitize())
    assert np.array_equal(ours["first"], BOXES[:1]) and ours["crowd"].tolist() == [True]
    assert ours["boxes"].tolist() == [[3, 1, 33, 23]]


def test_a_part_can_mark_objects_to_drop():
    objects = fb.objects(boxes="boxes", labels="labels", crowd="crowd").sanitize(drop="crowd")
    assert load(records(crowd=[[0, 1, 0, 0]]), objects["labels"])[0].tolist() == [10, 12]


def test_no_objects_keep_their_shapes_and_whole_numbers_become_floats():
    listed = [
        json.dumps({name: rows[:n].astype(int).tolist() for name, rows in PARTS.items()})
        for n in (0, 1, 2)
    ]
    stored = fb.field("json").parse_json()
    objects = fb.objects(**{name: stored[name] for name in PARTS})
    none, one, two = targets(
        objects.follow(PHOTO.crop(7, 7, 30, 40)).sanitize(), records((0, 1, 2), json=listed)
    )
    assert [part.shape for part in none.values()] == [(0, 4), (0,), (0, 30, 40), (0, 0, 3)]
    assert one["boxes"].dtype == one["keypoints"].dtype == np.float32
    assert np.array_equal(two["masks"], MASKS[:1, 7:37, 7:47])


@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_masks_keep_their_dtype_and_take_a_fill(dtype):
    objects = fb.objects(boxes="boxes", masks=fb.field("masks").cast(dtype))
    [ours] = targets(objects.follow(PHOTO.pad(2, fill=9), fill=1).sanitize())
    assert ours["masks"].dtype == dtype
    assert np.array_equal(
        ours["masks"], np.pad(MASKS[:3], ((0, 0), (2, 2), (2, 2)), constant_values=1)
    )


def test_objects_go_through_views_cache_json_and_map():
    image = PHOTO.views(2).random_crop(30).random_horizontal_flip()
    objects = OBJECTS.cache().follow(image).sanitize()
    columns = {
        "labels": objects["labels"].pad_to(4, value=-1),
        "boxes": objects["boxes"].pad_to(4, axis=0),
        "plain": fb.field("boxes").follow(image).pad_to(4, axis=0),
    }
    loader = fb.Loader(records([4] * 6), columns, 6, tensors="numpy")
    batch = next(iter(loader))
    again = next(iter(fb.Loader.from_json(loader.to_json(), records([4] * 6), tensors="numpy")))
    assert all(np.array_equal(batch[name], again[name]) for name in columns)
    kept = (batch["plain"][..., 2:] - batch["plain"][..., :2] >= 1).all(-1)
    assert np.array_equal(batch["boxes"][batch["labels"] >= 0], batch["plain"][kept])
    assert 0 < kept.mean() < 1
    summed = OBJECTS.follow(PHOTO).sanitize().map(lambda parts: parts["masks"].sum(), shape=())
    assert load(records(), summed) == MASKS[:3].sum()


def coco(folder, **image):
    polygons = [[5, 5, 25, 5, 25, 25], [40, 30, 58, 30, 58, 44]]
    annotations = [
        {
            "id": n,
            "image_id": 0,
            "category_id": n + 1,
            "bbox": [p[0], p[1], p[4] - p[0], p[5] - p[1]],
            "segmentation": [p],
        }
        for n, p in enumerate(polygons)
    ]
    file = {
        "images": [{"id": 0, "file_name": "0.png", "width": WIDTH, "height": HEIGHT, **image}],
        "annotations": annotations,
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    write_files(
        folder, {"0.png": encoded(picture(WIDTH, HEIGHT)), "a.json": json.dumps(file).encode()}
    )
    return fb.open(folder / "a.json"), coco_mask.decode(
        coco_mask.frPyObjects(polygons, HEIGHT, WIDTH)
    )


@pytest.mark.filterwarnings("ignore:__array__")
def test_cocos_objects_are_pycocotools_and_must_fit_their_image(tmp_path):
    objects = fb.objects(boxes="boxes", labels="labels", masks="masks")
    objects = objects.follow(PHOTO.crop(26, 26, 30, 30)).sanitize()
    data, masks = coco(tmp_path / "right")
    [ours] = targets(objects, data)
    assert ours["labels"].tolist() == [2] and ours["boxes"].tolist() == [[14, 4, 30, 18]]
    assert np.array_equal(ours["masks"][0], np.pad(masks[26:, 26:56, 1], ((0, 9), (0, 0))))
    with pytest.raises(fb.DataError, match=r"boxes are for an image of 99x47"):
        load(coco(tmp_path / "wrong", width=99)[0], objects["boxes"])


def test_masks_that_are_dropped_are_never_drawn():
    """Three hundred masks of 256 KiB would not fit in the limit, at any step."""
    boxes, masks = np.zeros((1, 300, 4), np.float32), np.ones((1, 300, 8, 8), np.uint8)
    boxes[0, 0, 2:] = 8
    data = fb.from_columns(
        {"image": np.zeros((1, 8, 8, 3), np.uint8), "boxes": boxes, "masks": masks}
    )
    image = fb.field("image").resize(500).pad(12).random_rotation(9).resize(512)
    objects = fb.objects(boxes="boxes", masks="masks").follow(image)
    assert load(data, objects.sanitize()["masks"], memory_limit="32MiB")[0].shape == (1, 512, 512)
    with pytest.raises(fb.MemoryLimitError):
        load(data, objects["masks"], memory_limit="32MiB")


@pytest.mark.parametrize("format", ["xyxy", "xywh", "cxcywh"])
def test_box_formats_are_torchvisions(format):
    image = PHOTO.resize((20, 90)).to_float().pad_to(128)
    corners = OBJECTS.follow(image)["boxes"]
    columns = corners, corners.box_format(format), corners.box_format(format, normalize=True)
    [corners], [converted], [normalized] = load(records(), columns)
    expected = box_ops.box_convert(torch.tensor(corners), "xyxy", format).numpy()
    np.testing.assert_allclose(converted, expected, atol=1e-4)
    np.testing.assert_allclose(normalized, expected / [90, 20, 90, 20], atol=1e-6)
    back = fb.field("boxes").box_format("xyxy", source=format).follow(PHOTO)
    stored = box_ops.box_convert(torch.tensor(BOXES), "xyxy", format).numpy()
    np.testing.assert_allclose(load(records(boxes=[stored]), back)[0], BOXES, atol=1e-4)


def test_boxes_are_normalized_by_the_image_that_each_followed():
    data = records(
        small=np.zeros((1, 50, 100, 3), np.uint8), large=np.zeros((1, 100, 200, 3), np.uint8)
    )
    leaders = "small", "large", PHOTO
    columns = [fb.field("boxes").follow(each).box_format("xyxy", True) for each in leaders]
    for [boxes], size in zip(
        load(data, columns), [(100, 50), (200, 100), (WIDTH, HEIGHT)], strict=True
    ):
        np.testing.assert_allclose(boxes, BOXES / np.tile(size, 2), atol=1e-6)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"labels": [np.arange(3)]}, "labels has 3 rows, but boxes has 4"),
        ({"masks": [MASKS[:1]]}, "masks has 1 rows, but boxes has 4"),
        ({"masks": [MASKS[:, :9]]}, "61x9, but the image to follow is 61x47"),
        ({"boxes": [np.zeros((4, 5)), np.zeros((4, 4))]}, r"boxes must be \[n, 4\], not \[4, 5\]"),
        ({"keypoints": [POINTS[:, :2], POINTS]}, "names keypoint 4, but the 2"),
    ],
)
def test_parts_that_disagree_make_a_bad_record(changed, words):
    objects = fb.objects(**{name: name for name in PARTS}, flip_pairs=[(3, 4)])
    with pytest.raises(fb.DataError, match=f"record 0.*{words}"):
        targets(objects.follow(PHOTO), records([4] * len(*changed.values()), **changed))


CENTRED = fb.field("boxes").follow(PHOTO).box_format("cxcywh")


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (OBJECTS, r'Take one, as in \["boxes"\]'),
        (OBJECTS["box"], 'Did you mean "boxes"'),
        (fb.objects(), "no parts"),
        (fb.objects(boxes="labels"), r"boxes must be \[n, 4\]"),
        (fb.objects(keypoints="boxes"), r"keypoints must be \[n, k, 3\]"),
        (fb.objects(masks=PHOTO), "instance_masks"),
        (fb.objects(boxes="boxes", id="_index"), "id must be an array with a row"),
        (fb.objects(boxes="boxes", mask="masks"), 'Call it "masks"'),
        (fb.objects(boxes="boxes", flip_pairs=[(0, 1)]), "no keypoints"),
        (fb.objects(keypoints="keypoints", flip_pairs=[(0, 1), (1, 0)]), "keypoint 0 twice"),
        (fb.objects(keypoints="keypoints", flip_pairs=[0, 2, 1]), "flip_pairs"),
        (fb.objects(labels="labels").follow(PHOTO), "no boxes, masks or keypoints"),
        (fb.objects(boxes="boxes").follow(PHOTO, fill=255), "a fill is for masks"),
        (fb.objects(masks="masks").sanitize(), "have no boxes"),
        (fb.field("boxes").sanitize(), "it takes objects"),
        (OBJECTS.sanitize(drop="label"), 'Did you mean "labels"'),
        (OBJECTS.sanitize(drop="masks"), "one number for each object"),
        (OBJECTS.sanitize(-1), "min_size must be 0 or more"),
        (OBJECTS["boxes"].box_format("xywh", normalize=True), r"Put follow\(image\) before"),
        (OBJECTS["boxes"].box_format("xyhw"), 'Did you mean "xy'),
        (OBJECTS["labels"].box_format("xywh").follow(PHOTO), "have been converted"),
        (fb.objects(boxes=CENTRED), "have been converted"),
        (CENTRED.box_format("xywh"), "the form that its source says"),
        (fb.field("boxes").follow(PHOTO).box_format("xyxy", source="xywh"), "before follow"),
    ],
)
def test_mistakes_are_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(records((4, 2)), column)
