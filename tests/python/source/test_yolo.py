"""YOLO's labels give COCO's fields, however the dataset is laid out."""

import json
import pickle
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as rle

import flatbatch as fb
import scenes
from support.files import write_files
from support.images import encoded, picture
from support.loading import PHOTO, load

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:pycocotools")

WIDTH, HEIGHT = 40, 20
IMAGE = encoded(picture(WIDTH, HEIGHT), "JPEG")
LINE, BOX = "1 0.5 0.25 0.25 0.5", [15, 0, 25, 10]
NAMES = "names: [cat, dog]\n"


def tree(root, names="", **texts):
    """Images, label files with one box, and files of other text, whose keys have _ for a dot."""
    files = {name: LINE.encode() if name.endswith(".txt") else IMAGE for name in names.split()}
    return write_files(root, files | {n.replace("_", "."): t.encode() for n, t in texts.items()})


def with_labels(root, content, yaml=NAMES):
    tree(root, "images/a.jpg images/b.jpg labels/b.txt", data_yaml=yaml)
    return write_files(
        root, {"labels/a.txt": content.encode() if type(content) is str else content}
    )


def boxes_by_path(data):
    return {record["path"]: record["boxes"].tolist() for record in data}


def test_the_same_objects_come_from_yolo_and_from_coco(tmp_path):
    scenes.write_yolo(tmp_path / "yolo", scenes.drawn(6))
    scenes.write_coco(tmp_path / "coco", scenes.drawn(6))
    yolo, coco = fb.open(tmp_path / "yolo"), fb.open(tmp_path / "coco" / scenes.COCO_FILE)
    assert yolo.fields == coco.fields and yolo.classes == coco.classes[1:]
    image = PHOTO.random_resized_crop(16).random_horizontal_flip()
    columns = image, fb.field("boxes").follow(image), "labels", "iscrowd", "path", "image_id"
    own, wanted = load(yolo, columns), load(coco, columns)
    np.testing.assert_array_equal(own[0], wanted[0])
    for row in range(6):
        np.testing.assert_allclose(own[1][row], wanted[1][row], atol=1e-3)
        assert (own[2][row] + 1).tolist() == wanted[2][row].tolist()
        assert [own[n][row].tolist() for n in (3, 5)] == [wanted[n][row].tolist() for n in (3, 5)]
    assert own[4] == wanted[4] and yolo[0]["masks"] is None
    assert boxes_by_path(pickle.loads(pickle.dumps(yolo))) == boxes_by_path(yolo)


def test_polygons_give_pycocotools_masks_and_their_bounds(tmp_path):
    shares = [np.random.default_rng(n).uniform(0, 1, (3 + n, 2)).round(4) for n in range(5)]
    lines = [" ".join(map(str, [0, *each.ravel()])) for each in shares]
    with pytest.warns(UserWarning, match="2 object.* have no polygon, so their masks are empty"):
        record = fb.open(with_labels(tmp_path, "\n".join([*lines, LINE])))[0]
    polygons = [each * (WIDTH, HEIGHT) for each in shares]
    masks = [rle.decode(rle.frPyObjects([p.ravel().tolist()], HEIGHT, WIDTH)) for p in polygons]
    np.testing.assert_array_equal(record["masks"][:5], np.stack(masks)[..., 0])
    assert not record["masks"][5].any()
    np.testing.assert_allclose(
        record["boxes"][:5], [[*p.min(0), *p.max(0)] for p in polygons], 1e-6
    )


@pytest.mark.parametrize(
    ("each", "points", "wanted"),
    [
        (3, "0.5 0.5 2 0.25 1 1 0 0 0", [[20, 10, 2], [10, 20, 1], [0, 0, 0]]),
        (2, "0.5 0.5 0.25 1 -1 -1", [[20, 10, 2], [10, 20, 2], [-40, -20, 0]]),
    ],
)
def test_pose_lines_give_keypoints(tmp_path, each, points, wanted):
    tree(tmp_path, "images/a.jpg images/b.jpg", **{"labels/a_txt": f"{LINE} {points}"})
    by_option = fb.open(tmp_path, kpt_shape=[3, each])
    for data in by_option, fb.open(tree(tmp_path, data_yaml=f"{NAMES}kpt_shape: [3, {each}]")):
        assert data.fields["keypoints"] == "float32[?, 3, 3]"
        assert (data[0]["boxes"].tolist(), data[0]["keypoints"].tolist()) == ([BOX], [wanted])
        assert data[1]["keypoints"].shape == (0, 3, 3)
    with pytest.warns(UserWarning, match="a.txt: line 1: .* numbers, but a class, a box and 4"):
        fb.open(tmp_path, kpt_shape=[4, each])


@pytest.mark.parametrize(
    "content",
    [
        f"{LINE}\r\n\r\n{LINE} \r\n".encode("utf-8-sig"),
        f"{LINE}\r\n{LINE}".encode("utf-16"),
        f"{LINE}\r{LINE}\r",
        "  1.0\t5e-1  .25 +0.25 0.500000\n\n\n01 0.5 0.25 0.25 0.5",
    ],
)
def test_labels_are_read_however_they_were_saved(tmp_path, content):
    record = fb.open(with_labels(tmp_path, content))[0]
    assert (record["boxes"].tolist(), record["labels"].tolist()) == ([BOX, BOX], [1, 1])


@pytest.mark.parametrize("content", [None, "", " \n"])
def test_an_image_without_labels_has_no_objects(tmp_path, content):
    with_labels(tmp_path, content or "")
    if content is None:
        (tmp_path / "labels/a.txt").unlink()
    boxes, labels = load(fb.open(tmp_path), (fb.field("boxes").follow(PHOTO), "labels"))
    assert (boxes[0].shape, labels[0].shape, boxes[1].tolist()) == ((0, 4), (0,), [BOX])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0.5 0.5 0.2", "4 number"),
        (f"{LINE} 0.9", "6 number"),
        ("dog 0.5 0.5 0.2 0.2", '"dog" is not a number'),
        ("1 0,5 0,5 0,2 0,2", '"0,5" is not a number'),
        ("1 0.5 nan 0.2 0.2", '"nan" is not a number'),
        ("2 0.5 0.5 0.2 0.2", "class is 2, but the classes are 0 to 1"),
        ("-1 0.5 0.5 0.2 0.2", "class is -1"),
        ("0.5 0.5 0.5 0.2 0.2", "class is 0.5"),
        ("1 20 10 8 8", "20 is not from 0 to 1"),
        ("1 0.5 0.5 -0.005 0.2", "negative width"),
        (f"{LINE} 0.5 0.5 2 0.5 0.5 2", "2 is not from 0 to 1"),
    ],
)
def test_a_bad_line_makes_only_its_record_bad_and_is_named(tmp_path, line, cause):
    with pytest.warns(UserWarning, match="1 record.* are bad"):
        data = fb.open(with_labels(tmp_path, f"{LINE}\r\n\r\n{line}\r\n"))
    for field in "boxes", "labels":
        with pytest.raises(fb.DataError, match=f"labels/a.txt: line 3: .*{cause}"):
            load(data, field)
    with pytest.warns(UserWarning):
        assert load(data, ("path", "labels"), on_error="skip", max_error_rate=1)[0] == ["b.jpg"] * 2


def test_an_opening_notices_each_change(tmp_path):
    with_labels(tmp_path, "")
    assert boxes_by_path(fb.open(tmp_path)) == {"a.jpg": [], "b.jpg": [BOX]}
    (tmp_path / "labels/a.txt").write_text(LINE)
    assert boxes_by_path(fb.open(tmp_path))["a.jpg"] == [BOX]
    picture(2 * WIDTH, 2 * HEIGHT).save(tmp_path / "images/a.jpg")
    assert boxes_by_path(fb.open(tmp_path))["a.jpg"] == [[2 * side for side in BOX]]
    assert boxes_by_path(fb.open(tree(tmp_path, "images/c.png")))["c.png"] == []
    assert boxes_by_path(fb.open(tree(tmp_path, "labels/c.txt")))["c.png"] == [BOX]
    assert fb.open(tree(tmp_path, data_yaml="nc: 2")).classes == ["class_0", "class_1"]


ULTRALYTICS = "images/train/a.jpg labels/train/a.txt images/val/b.jpg labels/val/b.txt"
ROBOFLOW = "train/images/a.jpg train/labels/a.txt valid/images/b.jpg valid/labels/b.txt"


@pytest.mark.parametrize(
    ("names", "yaml"),
    [
        (ULTRALYTICS, "train: images/train\nval: images/val\ntest:"),
        (ULTRALYTICS, "path: ../datasets/pets\ntrain: images/train\nval: [images/val]"),
        (ULTRALYTICS, "path: D:\\pets\ntrain: images\\train\nvalidation: ./images/val/"),
        (ULTRALYTICS, "train: train.txt\nval: val.txt"),
        (ULTRALYTICS, ""),
        (ROBOFLOW, "train: ../train/images\nval: ../valid/images"),
        (ROBOFLOW, "train: train\nval: valid"),
        (ROBOFLOW, ""),
        ("train/a.jpg train/a.txt val/b.jpg val/b.txt", "train: train\nval: val"),
    ],
)
def test_each_split_is_found_in_the_usual_layouts(tmp_path, names, yaml):
    lists = {"train_txt": "./images/train/a.jpg\r\n", "val_txt": "data/images/val/b.jpg"}
    root = tree(tmp_path, names, data_yaml=NAMES + yaml, **lists)
    for path in root, root / "data.yaml":
        for split, name in {"train": "a.jpg", "val": "b.jpg"}.items():
            data = fb.open(path, split=split)
            assert (boxes_by_path(data), data.classes) == ({name: [BOX]}, ["cat", "dog"])
    with pytest.warns(UserWarning, match='splits train, val.*split="train"'):
        assert list(boxes_by_path(fb.open(root / "data.yaml")).values()) == [[BOX]] * 2
    with pytest.raises(fb.SpecError, match='no split "test"'):
        fb.open(root, split="test")


@pytest.mark.parametrize(
    ("names", "path", "options"),
    [
        (ROBOFLOW, "train", {}),
        (ROBOFLOW, "train/images", {"format": "yolo"}),
        (ULTRALYTICS, "images/train", {"format": "yolo"}),
        (ULTRALYTICS, "labels/train", {"format": "yolo"}),
        (ULTRALYTICS, "images/train/*.jpg", {"format": "yolo"}),
    ],
)
def test_one_splits_own_folder_takes_its_names_from_above(tmp_path, names, path, options):
    yaml = f"{NAMES}train: {names.split('/a.jpg')[0]}"
    data = fb.open(tree(tmp_path, names, data_yaml=yaml) / path, **options)
    assert (boxes_by_path(data), data.classes) == ({"a.jpg": [BOX]}, ["cat", "dog"])


def test_labels_lie_beside_a_link_to_the_images(tmp_path):
    tree(
        tmp_path, "photos/a.jpg set/labels/train/a.txt", **{"set/data_yaml": "train: images/train"}
    )
    (tmp_path / "set/images").mkdir()
    (tmp_path / "set/images/train").symlink_to(tmp_path / "photos")
    assert boxes_by_path(fb.open(tmp_path / "set")) == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("texts", "classes"),
    [
        ({"data_yaml": "names:\n  1: dog # or wolf\n  0: 'cat: big'"}, ["cat: big", "dog"]),
        (
            {"pets_yml": "\ufeffnc: 3\r\nnames: [7,\r\nno, é\r\n]", "model_yaml": "nc: 80"},
            ["7", "no", "é"],
        ),
        ({"classes_txt": "big cat\r\ndog\r\n"}, ["big cat", "dog"]),
        ({"obj_names": "cat\ndog"}, ["cat", "dog"]),
        ({}, []),
    ],
)
def test_the_classes_come_from_any_usual_file(tmp_path, texts, classes):
    data = fb.open(tree(tmp_path, "a.jpg a.txt", **texts), format="yolo")
    assert (boxes_by_path(data), data.classes) == ({"a.jpg": [BOX]}, classes)
    assert fb.open(tmp_path, format="yolo", classes=["x", "y"]).classes == ["x", "y"]


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [
        ("names: [a\ntrain: images", "not valid YAML.* line"),
        ("names: coco.names", '"names" is not a list'),
        ("nc: 3\n" + NAMES, '2 names, but "nc" is 3'),
        ("lr: 0.1", "no YOLO dataset"),
        ("train: photos", 'split "train" is in photos, which does not exist'),
        ("a: " + "[" * 200_000, "nests"),
    ],
    ids=lambda text: text[:16],
)
def test_a_wrong_configuration_is_refused(tmp_path, yaml, cause):
    with pytest.raises(fb.DataError, match=f"data.yaml: .*{cause}"):
        fb.open(with_labels(tmp_path, LINE, yaml) / "data.yaml")


@pytest.mark.parametrize(
    ("names", "yaml", "warning"),
    [
        ("images/a.jpg", NAMES, "No image has a label file such as .*a.txt"),
        ("images/a.jpg labels/a.txt labels/A.txt", NAMES, "1 label file.* no image.*A.txt"),
        ("images/a.jpg labels/a.txt", "train: /content/set/images", "there is no /content/set"),
    ],
)
def test_what_is_left_out_or_guessed_gets_a_warning(tmp_path, names, yaml, warning):
    for _ in range(2):
        with pytest.warns(UserWarning, match=warning):
            assert len(fb.open(tree(tmp_path, names, data_yaml=yaml) / "data.yaml")) == 1


def test_a_folder_that_opened_as_images_still_does(tmp_path):
    warnings.simplefilter("ignore")

    def fields(name, names, **options):
        return list(fb.open(tree(tmp_path / name, names, data_yaml=NAMES), **options).fields)

    assert fields("0", ROBOFLOW) == ["image", "path", "label"]
    assert fields("1", "a.jpg a.txt") == ["image", "path"]
    assert fields("2", "images/a.jpg labels/a.png labels/a.txt") == ["image", "path", "label"]
    assert fields("3", ULTRALYTICS, allow_empty=True) == ["image", "path", "label"]
    (tmp_path / "3/metadata.jsonl").write_text(json.dumps({"file_name": "images/val/b.jpg"}))
    assert fields("3", ULTRALYTICS) == ["image", "path"]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_labels_are_for_the_upright_picture(tmp_path, format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    # The padding puts a JPEG's size far from its start.
    file = encoded(picture(WIDTH, HEIGHT), format, exif=exif, comment=b"x" * 40_000)
    write_files(with_labels(tmp_path, "1 0.5 0.5 1 1"), {"images/a.jpg": file})
    with pytest.warns(UserWarning, match=r"1 image.* EXIF.*a.jpg.*exif=True"):
        data = fb.open(tmp_path)
    with Image.open(tmp_path / "images/a.jpg") as image:
        size = ImageOps.exif_transpose(image).size
    boxes = fb.field("boxes").follow(fb.field("image").decode_image(exif=True))
    assert load(data, boxes)[0].tolist() == [[0, 0, *size]]
    if orientation == 6:
        with pytest.raises(fb.DataError, match="exif=True"):
            load(data, fb.field("boxes").follow(PHOTO))


def test_an_orientation_that_does_not_exist_turns_nothing(tmp_path):
    file = encoded(picture(WIDTH, HEIGHT), "TIFF", tiffinfo={274: 9})
    write_files(with_labels(tmp_path, "1 0.5 0.5 1 1"), {"images/a.jpg": file})
    boxes = load(fb.open(tmp_path), fb.field("boxes").follow(PHOTO))
    with Image.open(tmp_path / "images/a.jpg") as image:
        assert boxes[0].tolist() == [[0, 0, *image.size]]
