"""COCO's annotations are those of pycocotools, and stay on their objects."""

import gzip
import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as rle
from pycocotools.coco import COCO

import flatbatch as fb
from support.files import SHARED, needs_shared_data, write_files
from support.images import encoded
from support.loading import PHOTO, load

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

FIELDS = {name: name for name in ("path", "image_id", "boxes", "labels", "masks", "iscrowd")}
MASKS = fb.field("masks")
HEIGHT, WIDTH = 20, 40


def annotation(segmentation=((2, 2, 9, 2, 9, 9),), image_id=7, **more):
    known = {"image_id": image_id, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 0}
    return known | {"segmentation": segmentation} | more


def document(annotations, ids=(7,)):
    images = [{"id": i, "file_name": f"{i}.jpg", "height": HEIGHT, "width": WIDTH} for i in ids]
    categories = [{"id": 3, "name": "café"}, {"id": 1, "name": "cat"}]
    return {"annotations": annotations, "categories": categories, "images": images}


@pytest.fixture
def coco(tmp_path):
    def coco(content, image=b"image", **options):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        write_files(tmp_path, {"annotations/instances_val.json": content, "val/7.jpg": image})
        return fb.open(tmp_path / "annotations/instances_val.json", **options)

    return coco


def random_polygons(count):
    """Inside and far outside the image, on ties, crossing themselves, and with no area."""
    rng = np.random.default_rng(0)

    def part():
        corners = rng.uniform(-0.3, 1.3, (rng.integers(3, 9), 2)) * (WIDTH, HEIGHT)
        corners = (corners * rng.choice([1, 1, 1, 0.05, 30])).round(rng.choice([0, 1, 2]))
        if rng.random() < 0.3:
            corners = corners[rng.integers(0, 3, len(corners))]
        if rng.random() < 0.1:
            corners[:, rng.integers(2)] = corners[0, 0]
        return corners.ravel().tolist()

    return [[part() for _ in range(rng.integers(1, 4))] for _ in range(count)]


def drawn(polygons):
    return np.stack([rle.decode(rle.merge(rle.frPyObjects(p, HEIGHT, WIDTH))) for p in polygons])


@needs_shared_data
@pytest.mark.filterwarnings("ignore:.*images were not found")
@pytest.mark.parametrize(
    "file", sorted((SHARED / "public/coco").glob("annotations*/*.json")), ids=lambda file: file.name
)
def test_real_annotations_are_those_of_pycocotools(file):
    reference, data = COCO(file), fb.open(file)
    assert {i: data.classes[i] for i in reference.cats} == {
        i: c["name"] for i, c in reference.cats.items()
    }
    assert data.column("image_id").tolist() == reference.getImgIds()
    for batch in fb.Loader(data, FIELDS, tensors="numpy"):
        [image] = reference.loadImgs(batch["image_id"].tolist())
        objects = reference.imgToAnns[image["id"]]
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (o["bbox"] for o in objects)]
        masks = np.array([reference.annToMask(o) for o in objects], np.uint8)
        assert batch["path"] == [image["file_name"]]
        assert np.array_equal(batch["boxes"][0], np.float32(boxes).reshape(-1, 4))
        assert batch["labels"][0].tolist() == [o["category_id"] for o in objects]
        assert batch["iscrowd"][0].tolist() == [o["iscrowd"] for o in objects]
        assert np.array_equal(batch["masks"][0], masks.reshape(-1, image["height"], image["width"]))
    if file.parent.name == "annotations":
        folder = file.parent.parent / file.stem.split("_")[1]
        assert data[0]["image"] == (folder / data[0]["path"]).read_bytes()


def test_random_polygons_are_those_of_pycocotools(coco):
    polygons = random_polygons(1500)
    data, wanted = coco(document([annotation(p) for p in polygons])), drawn(polygons)
    whole, part = load(data, (MASKS, MASKS.crop(3, 11, 9, 17)), channels_last=True)
    assert whole[0].dtype == np.uint8
    assert whole[0].flags.c_contiguous
    assert np.array_equal(whole[0], wanted)
    assert np.array_equal(part[0], wanted[:, 3:12, 11:28])


def test_both_forms_of_rle_give_the_mask_that_was_encoded(coco):
    rng = np.random.default_rng(0)
    masks = np.uint8([rng.random((HEIGHT, WIDTH)) < p for p in (0, 0.005, 0.1, 0.5, 0.99, 1)])
    forms = []
    for mask in masks:
        packed = rle.encode(np.asfortranarray(mask))
        turns = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
        counts = np.diff([0, *turns, mask.size]).tolist()
        forms += [
            packed | {"counts": packed["counts"].decode()},
            {"counts": counts, "size": packed["size"]},
        ]
    whole, part = load(
        coco(document([annotation(f) for f in forms])), (MASKS, MASKS.crop(3, 11, 9, 17))
    )
    assert np.array_equal(whole[0], masks.repeat(2, 0))
    assert np.array_equal(part[0], masks.repeat(2, 0)[:, 3:12, 11:28])


def test_geometry_on_masks_is_pillows_nearest(coco):
    polygons = random_polygons(6)
    data = coco(document([annotation(p) for p in polygons], ids=(7, 8)))
    chain = MASKS.resize((31, 57)).resize((25, 33)).pad(3).random_rotation((30, 30))
    batch = load(data, chain)
    for got, mask in zip(batch[0], drawn(polygons), strict=True):
        wanted = (
            Image.fromarray(mask).resize((57, 31), Image.NEAREST).resize((33, 25), Image.NEAREST)
        )
        assert np.array_equal(got, ImageOps.expand(wanted, 3).rotate(30))
    assert batch[1].shape == (0, 31, 39)


def extent(mask):
    ys, xs = np.nonzero(mask)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def painted(coco, format="PNG", **options):
    """A white rectangle on black, with its box and its polygon."""
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
    pixels[8:16, 8:24] = 255
    one = annotation([[8, 8, 24, 8, 24, 16, 8, 16]], bbox=[8, 8, 16, 8])
    return coco(document([one] * 6), encoded(Image.fromarray(pixels), format, **options))


def following(image):
    return image, fb.field("boxes").follow(image), MASKS.follow(image)


def test_boxes_and_masks_stay_on_their_object(coco):
    image = PHOTO.random_crop((18, 30), padding=2).random_horizontal_flip().random_vertical_flip()
    data = painted(coco).select([0] * 30)
    images, boxes, masks = load(data, following(image), ragged="list", channels_last=True)
    for shown, own_boxes, own_masks in zip(images[:, 0] > 127, boxes, masks, strict=True):
        assert np.array_equal(own_masks, [shown] * 6)
        assert own_boxes.tolist() == [extent(shown)] * 6
    assert len({tuple(own[0]) for own in boxes}) > 15


def test_boxes_are_in_stored_coordinates_and_a_turned_picture_is_refused(coco):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = painted(coco, "JPEG", exif=exif)
    images, boxes, _ = load(data, following(PHOTO.random_horizontal_flip(1)))
    assert boxes[0][0].tolist() == extent(images[0][0] > 127) == [16, 8, 32, 16]
    turned = fb.field("image").decode_image(exif=True)
    assert load(data, turned)[0].shape == (3, WIDTH, HEIGHT)
    for follower in following(turned)[1:]:
        with pytest.raises(fb.DataError, match=r"(?s)7\.jpg.*40x20.*20x40.*exif=False"):
            load(data, follower)


def test_masks_can_be_cast_and_padded_but_have_no_colours(coco):
    polygons = random_polygons(6)
    data = coco(document([annotation(p) for p in polygons], ids=(7, 8)))
    columns = MASKS.cast("float32"), MASKS.pad_to(axis=0), MASKS.random_replace(1, p=1)
    floats, padded, replaced = load(data, columns, channels_last=True)
    assert np.array_equal(floats[0], drawn(polygons))
    assert np.array_equal([padded[0], padded[1]], [drawn(polygons), 0 * drawn(polygons)])
    assert np.array_equal(replaced[0], np.ones((6, HEIGHT, WIDTH)))
    listed = load(data, MASKS.cast("float32").pad_to(), ragged="list")
    assert [masks.shape for masks in listed] == [(6, HEIGHT, WIDTH), (0, HEIGHT, WIDTH)]
    for wrong in (MASKS.grayscale(), MASKS.instance_masks()["masks"]):
        with pytest.raises(fb.SpecError):
            load(data, wrong)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gzip"])
def test_annotations_find_their_images_in_any_order_and_encoding(coco, encoding):
    annotations = [annotation(image_id=i, category_id=c) for i, c in [(7, 3), (9, 1), (7, 1)]]
    text = json.dumps(document(annotations, ids=(9, 8, 7)), ensure_ascii=False, indent=1)
    data = coco(gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding))
    batch = load(data, FIELDS, ragged="list")
    assert (data.classes, batch["image_id"].tolist()) == (["", "cat", "", "café"], [9, 8, 7])
    assert [labels.tolist() for labels in batch["labels"]] == [[1], [], [3, 1]]
    assert (batch["boxes"][1].shape, batch["masks"][1].shape) == ((0, 4), (0, HEIGHT, WIDTH))
    assert (data[2]["image"], data[2]["masks"].shape) == (b"image", (2, HEIGHT, WIDTH))


def test_the_images_are_named_or_found(coco, tmp_path):
    coco(document([]))
    assert fb.open(tmp_path, format="coco")[0]["image"] == b"image"
    (tmp_path / "val").rename(tmp_path / "elsewhere")
    with pytest.warns(UserWarning, match=r"images were not found.*images="):
        fb.open(tmp_path, format="coco")
    assert fb.open(tmp_path, images=tmp_path / "elsewhere")[0]["image"] == b"image"
    with pytest.raises(fb.DataError, match=r"no folder .*val"):
        fb.open(tmp_path, images=tmp_path / "val")
    write_files(tmp_path, {"annotations/instances_train.json": b"{}"})
    with pytest.raises(fb.SpecError, match=r"instances_train.json, .*instances_val.json"):
        fb.open(tmp_path, format="coco")


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ({"size": [WIDTH, HEIGHT], "counts": [800]}, "RLE is of 20x40"),
        ({"size": [HEIGHT, WIDTH], "counts": [799, 2**32 - 1]}, "RLE has 4294968094 pixels"),
        ({"size": [HEIGHT, WIDTH], "counts": "o" * 99}, "damaged"),
        ([[0, 0, 5, float("nan"), 5, 5]], "damaged"),
    ],
)
def test_a_bad_segmentation_spoils_only_its_own_record(coco, segmentation, cause):
    data = coco(document([annotation(image_id=8), annotation(segmentation)], ids=(7, 8)))
    with pytest.raises(fb.DataError, match=rf"7.jpg \(record 0\): annotation 2 .*{cause}"):
        load(data, "masks")
    assert load(data.select([1]), "masks")[0].any()


def test_a_polygon_of_any_size_is_drawn_at_once(coco):
    data = coco(document([annotation([[-1e30, -1e30, 1e30, -1e30, 1e30, 1e30, -1e30, 1e30]])]))
    assert data[0]["masks"].all()


def test_what_an_annotation_lacks_is_never_made_up_in_silence(coco):
    with pytest.warns(UserWarning, match=r"1 annotation.* no listed image"):
        coco(document([annotation(image_id=8)]))
    with pytest.warns(UserWarning, match=r"1 annotation.* no segmentation"):
        assert not coco(document([annotation(), annotation([])]))[0]["masks"][1].any()
    record = coco(document([annotation([], bbox=[])]))[0]
    assert (record["masks"], record["boxes"], record["labels"].tolist()) == (None, None, [3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(document([annotation()])).encode()[:-20], "line 1: .*ends"),
        (document([{"image_id": 7, "segments_info": []}]), 'has no "category_id"'),
        (document([annotation(image_id="a")]), '"image_id" is "a"'),
        (document([], ids=(7, 7)), "two images have the id 7"),
        ([annotation()], "is a list"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(coco, content, cause):
    with pytest.raises(fb.DataError, match=f"instances_val.json: .*{cause}"):
        coco(content, format="coco")


def test_keypoints_are_those_of_pycocotools_and_invisible_where_there_are_none(coco, tmp_path):
    lists = [[1, 2, 2, 3.5, 4, 1], [0, 0, 0, 7, 8, 2]]
    others = [[[1, 2, 2], [None, None, 0]], [5, 6, 1], [], None]
    objects = [annotation(id=n, keypoints=k) for n, k in enumerate(lists + others)]
    data = coco(document(objects, ids=(7, 8)))
    reference = COCO(tmp_path / "annotations/instances_val.json").imgToAnns[7]
    wanted = [np.reshape(each["keypoints"], (2, 3)).tolist() for each in reference[:2]]
    wanted += [[[1, 2, 2], [0, 0, 0]], [[5, 6, 1], [0, 0, 0]], *np.zeros((2, 2, 3)).tolist()]
    keypoints, masks = load(data, ("keypoints", "masks"))
    assert (keypoints[0].tolist(), keypoints[1].shape) == (wanted, (0, 2, 3))
    np.testing.assert_array_equal(masks[0], drawn([[[2, 2, 9, 2, 9, 9]]] * 6))
    assert "keypoints" not in coco(document([annotation(keypoints=[])])).fields


@pytest.mark.parametrize("bad", [[1, 2], [[1, 2]] * 3, [10, 20, 30], [None, 1, 2], {"nose": 1}])
def test_damaged_keypoints_are_bad_in_their_own_image_only(coco, bad):
    objects = [annotation(keypoints=[1, 2, 2]), annotation(image_id=8, keypoints=bad)]
    data = coco(document(objects, ids=(7, 8)))
    assert data[0]["keypoints"].tolist() == [[[1, 2, 2]]] and len(load(data, "boxes")) == 2
    with pytest.raises(fb.DataError, match=r"8\.jpg.*annotation 2 of the file: its keypoints"):
        load(data, "keypoints")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_file_of_captions_gives_a_list_for_each_image(coco, tmp_path):
    texts = [(8, 'A "cat".\n'), (7, "Un café\\"), (8, "")]
    captions = [{"id": n, "image_id": i, "caption": text} for n, (i, text) in enumerate(texts)]
    data = coco({"images": document([], (7, 8, 9))["images"], "annotations": captions})
    assert list(data.fields) == ["image", "path", "image_id", "captions"]
    reference = COCO(tmp_path / "annotations/instances_val.json").imgToAnns
    wanted = [[each["caption"] for each in reference[i]] for i in (7, 8, 9)]
    assert list(map(json.loads, data.column("captions"))) == wanted
    assert load(data.select([0]), fb.field("captions").random_choice()) == ["Un café\\"]

    both = coco(document([*captions, annotation(caption="Its own.")], (7, 8)))[0]
    assert (both["labels"].tolist(), json.loads(both["captions"])) == ([3], wanted[0])
