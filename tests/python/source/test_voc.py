"""Pascal VOC's files give the objects that torchvision reads from them."""

import pytest
from torchvision.datasets import VOCDetection

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import PHOTO, load

pytestmark = pytest.mark.filterwarnings("error")

IMAGE = encoded(picture(40, 20), "JPEG")
SIDES = "xmin", "ymin", "xmax", "ymax"


def box(corners=(1, 2, 30, 14)):
    sides = "".join(f"<{side}>{at}</{side}>" for side, at in zip(SIDES, corners, strict=False))
    return f"<bndbox>{sides}</bndbox>"


def thing(name="dog", corners=(1, 2, 30, 14), more=""):
    return f"<object><name>{name}</name>{more}{box(corners)}</object>"


def document(*objects, size="<size><width>40</width><height>20</height><depth>3</depth></size>"):
    """Each object has a line of its own, from the third on."""
    head = f"<annotation>\n<owner><name>Ada</name></owner><filename>other.jpg</filename>{size}"
    return "\n".join([head, *objects, "</annotation>"])


def write(root, documents, images="JPEGImages", labels="Annotations"):
    files = {f"{images}/{name}.jpg": IMAGE for name in documents}
    for name, text in documents.items():
        if text is not None:
            files[f"{labels}/{name}.xml"] = text if isinstance(text, bytes) else text.encode()
    return write_files(root, files)


@pytest.fixture
def voc(tmp_path):
    hand = f"<part><name>hand</name>{box((3, 3, 4, 4))}</part><difficult>1</difficult>"
    documents = {
        "1": document(
            thing("person", (5, 6.5, 7, 8), hand), thing(more="<difficult>0</difficult>")
        ),
        "2": document(thing("cat")),
        "3.b": document(thing()),
        "4": document(),
    }
    lists = {"Main/train": b"3.b\r\n1\r\n", "Main/val": b"2\n4", "Segmentation/val": b"1\n"}
    root = write(tmp_path / "VOCdevkit/VOC2012", documents)
    write_files(root, {f"ImageSets/{name}.txt": content for name, content in lists.items()})
    return write_files(root, {"SegmentationClass/1.png": b"mask"})


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_split_has_torchvisions_objects_and_the_whole_datasets_classes(voc, split):
    data = fb.open(voc, split=split)
    assert data.classes == ["cat", "dog", "person"]
    for record, (_, target) in zip(data, VOCDetection(voc.parents[1], "2012", split), strict=True):
        objects = target["annotation"]["object"]
        assert record["boxes"].tolist() == [[float(o["bndbox"][s]) for s in SIDES] for o in objects]
        assert [data.classes[label] for label in record["labels"]] == [o["name"] for o in objects]
        assert record["difficult"].tolist() == [int(o.get("difficult", 0)) for o in objects]
        assert record["iscrowd"].tolist() == [0] * len(objects)
        assert (record["image"], record["masks"]) == (IMAGE, None)


def test_without_a_split_every_image_is_read_and_no_mask(voc):
    with pytest.warns(UserWarning, match="splits train, val"):
        assert fb.open(voc).column("path") == ["1.jpg", "2.jpg", "3.b.jpg", "4.jpg"]
    for path in voc.parent, voc / "Annotations", voc / "JPEGImages":
        assert [len(record["labels"]) for record in fb.open(path, format="voc")] == [2, 1, 1, 0]
    with pytest.raises(fb.SpecError, match=r'(?s)no split "test".*train, val'):
        fb.open(voc, split="test")


def test_the_masks_of_a_segmentation_split_are_sidecars(voc):
    [record] = fb.open(
        voc, split="Segmentation/val", sidecars={"mask": "../SegmentationClass/*.png"}
    )
    assert (record["path"], record["mask"]) == ("1.jpg", b"mask")


def test_classes_can_be_given_and_then_no_other_is_taken(voc):
    data = fb.open(voc, split="train", classes=["", "person", "dog"])
    assert data[1]["labels"].tolist() == [1, 2]
    with pytest.warns(UserWarning, match='2.xml: line 3: the class "cat" is not among classes'):
        fb.open(voc, split="val", classes=["dog"])


@pytest.mark.parametrize(
    ("images", "labels", "options"),
    [
        ("images", "annotations", {}),
        ("images/train", "labels/train", {"split": "train"}),
        ("valid", "valid", {"split": "val"}),
        (".", ".", {"format": "voc"}),
    ],
)
def test_other_layouts_and_an_image_without_a_file(tmp_path, images, labels, options):
    data = fb.open(write(tmp_path, {"a": document(thing()), "b": None}, images, labels), **options)
    boxes = load(data, fb.field("boxes").follow(PHOTO.random_horizontal_flip(1)))
    assert (boxes[0].tolist(), boxes[1].shape) == ([[10, 2, 39, 14]], (0, 4))


@pytest.mark.parametrize(
    "content",
    [
        document(thing("R&amp;&#233;")).encode("utf-8-sig"),
        document(thing("R&amp;é")).replace("\n", "\r\n").encode("utf-16"),
        document(thing("<![CDATA[R&é]]>", (" 1.0", "2e0", "\n30\n", 14)), size=""),
        document(thing("\n R&é<!-- x -->"), size="<size><width>0</width><height/></size>"),
        b'<?xml version="1.0" encoding="GBK"?>'
        + document(thing("R&amp;&#xe9;")).replace("Ada", "图 & 片").encode("gbk"),
    ],
    ids=range(5),
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    data = fb.open(write(tmp_path, {"a": content}))
    assert data.classes == ["R&é"]
    assert load(data, fb.field("boxes").follow(PHOTO))[0].tolist() == [[1, 2, 30, 14]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (document(thing(), thing(corners=(1, "2,5", 3, 4))), 'line 4: <ymin> is "2,5"'),
        (document(thing(), thing(corners=(1, 2, 3))), "line 4: the object has no <ymax>"),
        (document(thing("")), "line 3: the object has no <name>"),
        (document(thing(corners=(9, 2, 3, 4))), "line 3: .* ends before it begins"),
        (document(thing(more=box())), "line 3: .* a second <xmin>"),
        (document(f"<objects>{thing()}</objects>"), "line 3: an <object> lies inside <objects>"),
        (document(thing("é")).encode("latin-1"), "line 3: the name is not UTF-8"),
        (document(thing(), "<object></name>"), "line 4: it is not valid XML"),
        (document(thing())[:-14], "line 3: .* ends inside <annotation>"),
        ("<annotations></annotations>", "line 1: it is no <annotation>"),
        ("", "line 1: it is no <annotation>"),
        ("<a>" * 10_000, "line 1: .* nests"),
    ],
    ids=range(12),
)
def test_a_bad_file_makes_only_its_record_bad_and_its_line_is_named(tmp_path, content, cause):
    with pytest.warns(UserWarning, match="1 record.* are bad"):
        data = fb.open(write(tmp_path, {"a": content, "b": document(thing())}))
    with pytest.raises(fb.DataError, match=f"Annotations/a.xml: {cause}"):
        load(data, "boxes")
    assert data[1]["boxes"].tolist() == [[1, 2, 30, 14]]


def test_boxes_for_an_image_of_another_size_are_bad(tmp_path):
    size = "<size><width>80</width><height>40</height></size>"
    data = fb.open(write(tmp_path, {"a": document(thing(), size=size)}))
    with pytest.raises(fb.DataError, match=r"for an image of 80x40, but .* is 40x20"):
        load(data, fb.field("boxes").follow(PHOTO))
