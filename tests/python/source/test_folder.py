"""Folders are read as torchvision reads them, through an index that never misleads."""

import os
import pickle
import subprocess
import sys

import pytest
from torchvision.datasets import ImageFolder

import flatbatch as fb
from support.files import SHARED, needs_shared_data, write_files
from support.loading import load


def listing(root, **options):
    paths, labels = load(fb.open(root, **options), ("path", "label"))
    return list(zip(paths, labels.tolist(), strict=True))


def folder(root, *names):
    return write_files(root, {name: name.encode() for name in names})


def assert_like_torchvision(root):
    reference = ImageFolder(root)
    assert fb.open(root).classes == reference.classes
    assert listing(root) == [(os.path.relpath(p, root), label) for p, label in reference.samples]


def test_order_and_labels_are_torchvisions(tmp_path):
    names = ["10/b.PNG", "10/a.jpg", "2/z.webp", "2/a/b/1.jpg", "2/a-b/1.jpg", "2/a/2.tif"]
    root = folder(tmp_path / "data", *names, "B/é 1.bmp", "B/notes.txt", "a/x.ppm", "a b/x.jpeg")
    (root / "linked").symlink_to(folder(tmp_path / "elsewhere", "1.jpg"))
    (root / "a/link.jpg").symlink_to(root / "10/a.jpg")
    assert_like_torchvision(root)


@needs_shared_data
def test_the_real_photos_are_listed_as_torchvision_lists_them():
    assert_like_torchvision(SHARED / "imagenet")


def test_litter_is_no_class_and_no_record(tmp_path):
    litter = [".ipynb_checkpoints/1.jpg", ".DS_Store", "__MACOSX/cat/._1.jpg", "cat/._1.jpg"]
    folder(tmp_path, *litter, "Thumbs.db", "cat/.ipynb_checkpoints/1.jpg", "cat/1.jpg", "dog/1.jpg")
    os.mkfifo(tmp_path / "cat/pipe.jpg")
    assert fb.open(tmp_path).classes == ["cat", "dog"]
    assert listing(tmp_path) == [("cat/1.jpg", 0), ("dog/1.jpg", 1)]


def test_a_folder_without_classes_has_no_label(tmp_path):
    data = fb.open(folder(tmp_path, "b.jpg", "a.gif", "notes/read.me"))
    assert (data.fields, data.classes) == ({"image": "bytes", "path": "text"}, [])
    assert load(data, "image") == [b"a.gif", b"b.jpg"]


def test_a_name_that_is_not_utf8_is_still_read(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.jpg")).write_bytes(b"content")
    assert load(fb.open(tmp_path), ("path", "image")) == (["caf\ufffd.jpg"], [b"content"])


def test_what_looks_unintended_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="1 image.*outside its class folders"):
        assert len(fb.open(folder(tmp_path / "a", "cat/1.jpg", "loose.jpg"))) == 1
    with pytest.warns(UserWarning, match="train, val. Did you mean"):
        fb.open(folder(tmp_path / "b", "train/cat/1.jpg", "val/cat/1.jpg"))


def test_a_missing_or_empty_folder_is_an_error(tmp_path):
    folder(tmp_path, "train/notes.txt")
    with pytest.raises(fb.DataError, match=r"(?s)trian does not exist.*Did you mean .*train\?"):
        fb.open(tmp_path / "trian")
    with pytest.raises(fb.DataError, match=r"(?s)train is empty.*\.jpg"):
        fb.open(tmp_path / "train")
    with pytest.raises(fb.DataError, match="is a file"):
        fb.open(tmp_path / "train/notes.txt")


def test_an_empty_class_is_an_error_unless_allowed(tmp_path):
    folder(tmp_path, "a/1.jpg", "b/notes.txt", "c/1.jpg")
    with pytest.raises(fb.DataError, match=r"(?s)/b has no images.*allow_empty"):
        fb.open(tmp_path)
    assert listing(tmp_path, allow_empty=True) == [("a/1.jpg", 0), ("c/1.jpg", 2)]


def test_a_loop_of_links_is_an_error(tmp_path):
    (folder(tmp_path, "a/1.jpg") / "a/again").symlink_to(tmp_path)
    with pytest.raises(fb.DataError, match="again leads back"):
        fb.open(tmp_path)


def test_the_index_is_kept_until_the_folder_changes(tmp_path, cache):
    folder(tmp_path, "a/deep/1.jpg", "b/1.jpg")
    before = sorted(tmp_path.rglob("*"))
    fb.open(tmp_path)
    [index] = (path for path in (cache / "index").iterdir() if not path.suffix)
    made = index.stat()
    fb.open(tmp_path)
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (made.st_ino, made.st_mtime_ns)
    assert sorted(tmp_path.rglob("*")) == before

    for count in range(2, 30):
        folder(tmp_path, f"a/deep/{count}.jpg")
        assert len(fb.open(tmp_path)) == count + 1
    (tmp_path / "b").rename(tmp_path / "0")
    assert listing(tmp_path)[0] == ("0/1.jpg", 0)


def test_a_damaged_index_is_rebuilt(tmp_path, cache):
    wanted = listing(folder(tmp_path, "a/1.jpg", "b/2.jpg"))
    [index] = (path for path in (cache / "index").iterdir() if not path.suffix)
    whole = index.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in (b"", whole[:-8], whole[:-3], *flipped):
        index.write_bytes(damaged)
        assert listing(tmp_path) == wanted
        assert index.read_bytes() == whole


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    folder(tmp_path, "data/a/1.jpg", "file")
    assert listing(tmp_path / "data", cache_dir=tmp_path / "file/cache") == [("a/1.jpg", 0)]


def test_a_rewritten_file_is_read_afresh_and_a_deleted_one_is_never_skipped(tmp_path):
    data = fb.open(folder(tmp_path, "a/1.jpg", "a/2.jpg"))
    (tmp_path / "a/1.jpg").write_bytes(b"longer than it was")
    assert load(data, "image")[0] == b"longer than it was"
    (tmp_path / "a/2.jpg").unlink()
    with pytest.raises(fb.DataError, match=r"a/2.jpg \(record 1\).*No such file"):
        load(data, "image", on_error="skip")


def test_a_dataset_travels_to_another_process(photos):
    data = fb.open(photos).select([7, 3])
    script = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)))"
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(data)) == b"2\n"
    )


def test_a_pickle_names_the_same_folder_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(folder(tmp_path, "data/1.jpg", "other/data/2.jpg"))
    data = fb.open("data").select([0])
    monkeypatch.chdir("other")
    assert load(pickle.loads(pickle.dumps(data)), "path") == ["1.jpg"]


def test_a_broken_link_is_warned_of_and_noticed_once_it_works(tmp_path):
    (folder(tmp_path, "data/a/1.jpg", "data/c/1.jpg") / "data/b").symlink_to("../disk/b")
    with pytest.warns(UserWarning, match="data/b leads nowhere"):
        assert fb.open(tmp_path / "data").classes == ["a", "c"]
    folder(tmp_path, "disk/b/1.jpg")
    assert fb.open(tmp_path / "data").classes == ["a", "b", "c"]
