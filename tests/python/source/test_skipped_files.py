"""Files that opening a dataset skips, or cannot read, are named in a warning or an error."""

import io
import struct
import zipfile

import pytest

import flatbatch as fb
from support.files import write_files
from support.shards import tar_of

pytestmark = pytest.mark.filterwarnings("error")


def folder(root, names):
    return write_files(root, dict.fromkeys(names.split(), b"x"))


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        ("images/a.jpg masks/a.png", "images/ and masks/ .* two classes"),
        ("JPEGImages/a.jpg SegmentationClass/a.png", "JPEGImages/ and SegmentationClass/"),
        ("train_images/a.jpg train_labels/a.png", "train_images/ and train_labels/"),
        ("1/images/a.png 1/masks/a.png 2/images/a.png", "1/masks/ .* separate records"),
        ("input/images/a.png input/masks/a.png", "input/images/ and input/masks/"),
        ("TrainImages/a.png TrainMasks/a.png", "TrainImages/ and TrainMasks/"),
        ("1_sat.jpg 1_mask.png", "masks of others, such as 1_mask.png"),
        ("1.png 1-mask.png", "masks of others, such as 1-mask.png"),
        ("img_1.png mask_1.png", "masks of others, such as mask_1.png"),
        ("images/a.jpg images/b.jpg labels.txt", "such as labels.txt"),
        ("a.png a_mask.png", "masks of others, such as a_mask.png"),
        ("a.jpg a.txt b.jpg b.jpg.txt c.jpg c.caption", r"3 file.* such as a.txt"),
        ("19/19-0.flac 19/19-1.flac 19/19-2.flac 19/19.trans.txt", "19/19.trans.txt"),
        ("p/wav/1.wav p/txt/1.txt", "p/txt/1.txt"),
        ("a.jpg _annotations.coco.json", "_annotations.coco.json"),
        ("cat/a.jpg cat/a.xml dog/b.jpg", "cat/a.xml"),
        ("cat/a.jpg cat/b.mp4 dog/b.jpg", "cat/b.mp4.* video"),
    ],
)
def test_a_folder_warns_of_what_it_drops_or_mistakes_at_each_opening(tmp_path, names, warning):
    folder(tmp_path, names)
    for _ in range(2):
        with pytest.warns(UserWarning, match=warning) as warned:
            fb.open(tmp_path)
        assert len(warned) == 1


@pytest.mark.parametrize(
    "names",
    [
        "with_mask/a.jpg without_mask/a.jpg",
        "images/mask/a.jpg images/no_mask/a.jpg",
        "cat/0.jpg dog/0.jpg README.md LICENSE.txt Thumbs.db all.zip",
        "face_mask.jpg",
        "cat/a.jpg dog/a.jpg gas_mask/a.jpg picture_frame/a.jpg",
        "n01/a.jpg n02/b.jpg imagenet_class_index.json labels.txt",
        "train/a/1.jpg train/b/2.jpg croissant.json",
    ],
)
def test_an_ordinary_folder_gets_no_warning(tmp_path, names):
    assert len(fb.open(folder(tmp_path, names))) == names.count(".jpg")


def test_masks_are_noticed_after_a_split_without_any(tmp_path):
    folder(tmp_path, "test/images/a.png train/images/a.png train/masks/a.png")
    with (
        pytest.warns(UserWarning, match="classes .* are test, train"),
        pytest.warns(UserWarning, match="train/images/ and train/masks/"),
    ):
        fb.open(tmp_path)


def test_the_remedies_for_masks_and_captions_work(tmp_path):
    folder(tmp_path, "images/a.jpg masks/a.png images/a.txt")
    assert len(fb.open(tmp_path / "images", metadata=False)) == 1
    rows = "file_name,mask_file_name,caption_file_name\nimages/a.jpg,masks/a.png,images/a.txt"
    (tmp_path / "metadata.csv").write_text(rows)
    [record] = fb.open(tmp_path)
    assert record["mask"] == record["caption"] == b"x"
    (tmp_path / "metadata.csv").write_text("file_name\nimages/a.jpg\nmasks/a.png")
    with pytest.warns(UserWarning, match="images/a.txt"):
        fb.open(tmp_path)
    fb.open(tmp_path, metadata=True)


def test_a_folder_of_labels_is_not_to_be_removed(tmp_path):
    with pytest.raises(fb.DataError, match=r"(?s)labels has no images.*If this one holds labels"):
        fb.open(folder(tmp_path, "photos/a.jpg labels/a.txt"))


def test_the_rarer_endings_of_media_are_listed(tmp_path):
    names = "a.aifc a.caf a.mka a.mp2 a.nist a.rf64 a.snd a.w64 a.wave a.weba"
    assert fb.open(folder(tmp_path, names)).column("path").tolist() == names.split()
    with pytest.raises(fb.DataError, match=r'(?s)no images, but 10 audio.*media="audio"'):
        fb.open(tmp_path, media="image")


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


KINDS = {
    "video": ("a.mp4", b"RIFF\0\0\0\0AVI "),
    "HDF5": ("a.h5", b"\x89HDF\r\n\x1a\n"),
    # A record of no bytes begins with its length and that length's masked CRC-32C.
    "TFRecord": ("a.tfrecord-00000-of-00004", struct.pack("<QI", 0, 0x07980329)),
    "LMDB": ("data.mdb", bytes(16) + struct.pack("<I", 0xBEEFC0DE)),
    "ZIP": ("a.zip", written(lambda f: zipfile.ZipFile(f, "w").writestr("a", "b"))),
    "DICOM": ("a.dcm", bytes(128) + b"DICM"),
    "NIfTI": ("a.nii.gz", bytes(344) + b"n+1\0"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_data_that_is_not_read_is_called_by_its_kind(tmp_path, kind):
    name, content = KINDS[kind]
    write_files(
        tmp_path, {f"named/deep/{name}": b"x", "named/state.json": b"{}", "bare/1": content}
    )
    for path in "named", f"named/deep/{name}", "bare", "bare/1":
        with pytest.raises(fb.DataError, match=f"{kind}.*which flatbatch does not read"):
            fb.open(tmp_path / path)


@pytest.mark.parametrize(
    ("names", "remedy"),
    [("pos/1.txt", "Loose text"), ("part-0.json", 'format="table"'), ("a.xyz", r"\.jpg")],
)
def test_a_folder_of_other_files_is_not_called_empty(tmp_path, names, remedy):
    with pytest.raises(fb.DataError, match=f"(?s)only files such as {names}.*{remedy}"):
        fb.open(folder(tmp_path, names))


@pytest.mark.parametrize(
    "row",
    [
        "wav/{0}.wav|{1}",
        "LJ001-000{0}|{1}",
        "anna,{1}",
        "{1}\tThis is what {1} said.",
        "https://example.invalid/{1},{1}",
        "0000{0},{1}",
    ],
)
def test_a_first_row_of_text_that_is_data_is_warned_of(tmp_path, row):
    lines = [row.format(n, word) for n, word in enumerate(["ant", "bee", "cat"])]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    for _ in range(2):
        with pytest.warns(UserWarning, match="line 1 is taken for the header.*names="):
            fb.open(tmp_path / "a.csv")
    assert len(fb.open(tmp_path / "a.csv", names=["a", "b"])) == 3


@pytest.mark.parametrize(
    ("ending", "content"), [("csv", b"cls\n1\n"), ("tar", tar_of([("a.cls", b"1")]))]
)
def test_other_formats_skip_work_folders_and_warn_of_partitions(tmp_path, ending, content):
    names = "_classes", "part-0", "_temporary/0/part-0"
    root = write_files(tmp_path / "k=1", {f"{name}.{ending}": content for name in names})
    assert len(fb.open(root)) == 2
    assert len(fb.open(root / "_temporary")) == 1
    paths = tmp_path, f"{tmp_path}/**/*.{ending}"
    assert [len(fb.open(path)) for path in paths] == [2, 2]
    write_files(tmp_path, {f"k=2/part-0.{ending}": content})
    for path in paths:
        with pytest.warns(UserWarning, match='give no field "k"'):
            assert len(fb.open(path)) == 3


def test_a_cell_may_be_the_name_of_its_column(tmp_path):
    (tmp_path / "a.csv").write_text("word,tag\nthe,O\nword,O\nis,O\n")
    assert fb.open(tmp_path / "a.csv").column("word").tolist() == ["the", "word", "is"]
    (tmp_path / "b.csv").write_text(
        "".join(f"{w},{'xyz'[n % 3]}\n" for n, w in enumerate("abcdefg"))
    )
    with pytest.warns(UserWarning, match="taken for the header"):
        fb.open(tmp_path / "b.csv")
