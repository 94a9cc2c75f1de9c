"""COCO as labelling tools write it, on any system."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import load

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")

PHOTOS = [encoded(picture(40, 20, seed)) for seed in range(2)]
POLYGON = [2, 2, 19, 3, 9, 15]
NAN = float("nan")


def document(names=("0.png", "1.png"), ids=(1, 2), categories=(1, 2)):
    return {
        "images": [
            {"id": id, "file_name": name, "width": 40, "height": 20}
            for id, name in zip(ids, names, strict=True)
        ],
        "annotations": [
            {
                "id": n,
                "image_id": ids[image],
                "category_id": categories[n % 2],
                "bbox": [n, 2, 17, 13],
                "iscrowd": 0,
                "segmentation": [[n + side for side in POLYGON]],
            }
            for n, image in enumerate([1, 0, 1])
        ],
        "categories": [{"id": id, "name": f"class {n}"} for n, id in enumerate(categories)],
    }


def opened(root, content, at="result.json", folder="images", **options):
    photos = {f"{folder}/{n}.png": photo for n, photo in enumerate(PHOTOS)}
    write_files(root, photos | {at: json.dumps(content).encode("utf-8-sig")})
    return fb.open(root / at, **options)


def assert_reads_as(data, content):
    reference = COCO()
    reference.dataset = content
    reference.createIndex()
    for record, id, photo in zip(data, reference.imgs, PHOTOS, strict=True):
        objects = reference.imgToAnns[id]
        assert record["image"] == photo
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (o["bbox"] for o in objects)]
        assert record["boxes"].tolist() == boxes
        names = [reference.cats[o["category_id"]]["name"] for o in objects]
        assert [data.classes[label] for label in record["labels"]] == names
        assert record["iscrowd"].tolist() == [o["iscrowd"] for o in objects]
        assert np.array_equal(record["masks"], [reference.annToMask(o) for o in objects])


@pytest.mark.parametrize(
    ("name", "at", "folder"),
    [
        ("images\\{}.png", "result.json", "images"),
        (".\\images\\{}.png", "result.json", "images"),
        ("..\\..\\label-studio\\media\\upload\\4\\{}.png", "result.json", "images"),
        ("C:\\Users\\ann\\photos\\{}.png", "result.json", "."),
        ("\\\\server\\share\\{}.png", "result.json", "images"),
        ("/home/ann/export/data/{}.png", "labels.json", "data"),
        ("/data/local-files/?d=my%20set/{}.png", "result.json", "my set"),
        ("https://example.invalid/a/{}.png?token=1", "result.json", "images"),
        ("{}.png", "annotations/instances_default.json", "images/default"),
        ("{}.png", "train/_annotations.coco.json", "train"),
        ("JPEGImages\\{}.png", "annotations.json", "JPEGImages"),
    ],
)
def test_images_are_found_by_the_paths_of_other_machines(tmp_path, name, at, folder):
    content = document([name.format(n) for n in range(2)])
    assert_reads_as(opened(tmp_path, content, at, folder), content)
    data = fb.open(tmp_path / at, images=tmp_path / folder)
    assert data[1]["path"] == name.format(1)
    assert load(data, fb.field("image").cache()).tolist() == PHOTOS
    (tmp_path / folder / "1.png").write_bytes(b"another")
    assert load(data, fb.field("image").cache()).tolist() == [PHOTOS[0], b"another"]


def test_the_end_of_a_path_never_stands_for_another_image(tmp_path):
    data = opened(tmp_path, document(["C:\\a\\0.png", "C:\\b\\0.png"]))
    with pytest.raises(fb.DataError, match="may be another image"):
        data[0]
    write_files(tmp_path, {"images/a/0.png": b"a", "images/b/0.png": b"b"})
    assert [record["image"] for record in data] == [b"a", b"b"]

    data = opened(tmp_path, document(["0.png", "lost/1.png"]))
    with pytest.raises(fb.DataError, match=r"lost/1\.png does not exist"):
        data[1]
    with pytest.warns(UserWarning, match=r'"val/0.png" lead to no file.*images='):
        opened(tmp_path, document(["val/0.png", "val/1.png"]))


@pytest.mark.parametrize("images", [None, "coco", "coco/val2017"])
def test_lvis_names_its_images_by_url(tmp_path, images):
    content = document()
    for image in content["images"]:
        image["coco_url"] = f"http://images.cocodataset.org/val2017/{image.pop('file_name')}"
    lvis = json.loads(json.dumps(content).replace('"iscrowd": 0, ', ""))
    at, images = "lvis/lvis_v1_val.json", images and tmp_path / images
    data = opened(tmp_path, lvis, at, "coco/val2017", images=images)
    assert_reads_as(data, content)
    assert data[0]["path"] == "val2017/0.png"


@pytest.mark.parametrize(
    ("ids", "wanted"),
    [
        (("seq01_0005", "12e4"), ["seq01_0005", "12e4"]),
        (("007", "7"), ["007", "7"]),
        (("a", 7), ["a", "7"]),
        ((2**64 + 1, 2**64 + 2), [str(2**64 + 1), str(2**64 + 2)]),
        ((1.5, 2.5), ["1.5", "2.5"]),
        (("005", "6"), [5, 6]),
        ((5.0, 6.0), [5, 6]),
    ],
)
@pytest.mark.parametrize("categories", [(3, 1), ("3", 1.0), ("dog", "cat")])
def test_ids_may_be_names(tmp_path, ids, wanted, categories):
    content = document(ids=ids, categories=categories)
    data = opened(tmp_path, content)
    assert_reads_as(data, content)
    assert data.column("image_id").tolist() == wanted


def by_id(items, keep_id=True):
    return {i["id"]: {k: v for k, v in i.items() if keep_id or k != "id"} for i in items}


@pytest.mark.parametrize(
    "change",
    [
        lambda c: {name: by_id(items) for name, items in c.items()},
        lambda c: {name: by_id(items, keep_id=False) for name, items in c.items()},
        lambda c: {"categories": {one["id"]: one["name"] for one in c["categories"]}},
        lambda c: {"categories": {one["name"]: one["id"] for one in c["categories"]}},
        lambda c: {"annotations": {1: c["annotations"][1:2], 2: c["annotations"][::2]}},
    ],
)
def test_lists_may_be_objects_keyed_by_id(tmp_path, change):
    assert_reads_as(opened(tmp_path, document() | change(document())), document())


def corners(polygons):
    return np.reshape(polygons[0], (-1, 2)).tolist()


@pytest.mark.parametrize(
    ("part", "key", "change"),
    [
        *(("images", "width", lambda _, v=v: v) for v in (None, NAN, "", 0, "40", 40.0)),
        *(("annotations", "iscrowd", lambda _, v=v: v) for v in (None, NAN, "", False, "False")),
        ("annotations", "area", lambda _: NAN),
        ("annotations", "bbox", lambda box: [f"{side:.2f}" for side in box]),
        ("annotations", "bbox", lambda box: [box]),
        ("annotations", "segmentation", lambda polygons: polygons[0]),
        ("annotations", "segmentation", lambda polygons: [[], *polygons]),
        ("annotations", "segmentation", lambda polygons: [list(map(str, polygons[0]))]),
        ("annotations", "segmentation", corners),
        ("annotations", "segmentation", lambda polygons: [corners(polygons)]),
    ],
)
def test_values_may_be_spelt_in_other_ways(tmp_path, part, key, change):
    content = document()
    for item in content[part]:
        item[key] = change(item.get(key))
    assert_reads_as(opened(tmp_path, content), document())


def test_an_rle_may_be_in_a_list(tmp_path):
    content, listed = document(), document()
    for plain, other in zip(content["annotations"], listed["annotations"], strict=True):
        plain["segmentation"] = {"size": [20, 40], "counts": [30, 70, 700]}
        other["segmentation"] = [plain["segmentation"]]
    assert_reads_as(opened(tmp_path, listed), content)


@pytest.mark.parametrize(
    "nothing",
    [None, NAN, "", [], [[]], [None], {}, {"size": [20, 40], "counts": []}, [[1, 2, 3, 4]]],
)
def test_a_segmentation_or_a_box_may_be_absent_in_many_ways(tmp_path, nothing):
    content = document()
    content["annotations"][1] |= {"segmentation": nothing, "bbox": [None] * 4}
    with pytest.warns(UserWarning, match="1 annotation.* no segmentation"):
        data = opened(tmp_path, content)
    assert not data[0]["masks"].any() and data[0]["boxes"] is None
    assert data[1]["masks"].any() and data[1]["boxes"].shape == (2, 4)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"categories": [{"id": 1, "name": "a"}]}, "1 annotation.* not listed, such as 2"),
        ({"categories": [{"id": n // 2 + 1, "name": n} for n in range(3)]}, '"0" and "1" have one'),
        ({"annotations": None}, 'no list called "annotations"'),
    ],
)
def test_what_is_unknown_is_warned_of_at_each_opening(tmp_path, change, warning):
    with pytest.warns(UserWarning, match=warning):
        opened(tmp_path, document() | change)
    with pytest.warns(UserWarning, match=warning):
        fb.open(tmp_path / "result.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"annotations": "a.json"}, '"annotations" is neither a list'),
        ({"annotations": document()["annotations"][0]}, '"annotations" is neither a list'),
        ({"images": 2}, '"images" is neither a list'),
        ({"categories": ["cat", "dog"]}, '"categories" is neither a list of objects'),
        (
            {"annotations": [], "images": [{"id": 1, "file_name": "a", "annotations": [{"a": 1}]}]},
            "annotations lie inside its images",
        ),
        ({"annotations": [{"image_id": 1, "category_id": "cat"}]}, '"category_id" is "cat"'),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, change, cause):
    with pytest.raises(fb.DataError, match=cause):
        opened(tmp_path, document() | change)
