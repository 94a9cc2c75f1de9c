"""Folders of audio, folders with a metadata file, and lists of folders and files."""

import json
import os

import datasets
import pytest

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import load


def folder(root, *names, **texts):
    files = {name: name.encode() for name in names}
    return write_files(
        root, files | {f"metadata.{end}": text.encode() for end, text in texts.items()}
    )


def listing(path, **options):
    data = fb.open(path, **options)
    return [(data[i]["path"], data.classes[data[i]["label"]]) for i in range(len(data))]


def test_the_commoner_kind_of_file_is_read_and_the_other_is_warned_of(tmp_path):
    folder(tmp_path, "no/1.WAV", "no/cover.jpg", "yes/2.flac")
    with pytest.warns(UserWarning, match=r'1 image.*media="image"'):
        data = fb.open(tmp_path)
    assert data[1] == {"audio": b"yes/2.flac", "path": "yes/2.flac", "label": 1}
    assert fb.open(tmp_path, media="image", allow_empty=True)[0]["image"] == b"no/cover.jpg"


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_metadata_gives_the_records_that_datasets_gives(tmp_path, ending):
    root, image = tmp_path / "data", encoded(picture(4, 4))
    files = {}
    for part, names in {"a": ["2.png", "deep/1.png"], "b": ["./3.png"]}.items():
        rows = [{"file_name": name, "text": f"é, {name}", "n": len(name)} for name in names]
        lines = ["file_name,text,n", *('{file_name},"{text}",{n}'.format(**row) for row in rows)]
        files[f"{part}/metadata.{ending}"] = "\n".join(
            lines if ending == "csv" else map(json.dumps, rows)
        ).encode()
        files |= {f"{part}/{name}": image + name.encode() for name in [*names, "unlisted.png"]}
    write_files(root, files)
    wanted = datasets.load_dataset("imagefolder", data_dir=root, cache_dir=tmp_path / "hf")["train"]
    wanted = wanted.cast_column("image", datasets.Image(decode=False))
    # It takes the metadata files in no fixed order.
    wanted = sorted(wanted, key=lambda row: "/data/b/" in row["image"]["path"])
    with pytest.warns(UserWarning, match=r"2 image.*left out"):
        batch = load(fb.open(root), {name: name for name in ("image", "path", "text", "n")})
    assert batch["path"] == [os.path.relpath(row["image"]["path"], root) for row in wanted]
    assert batch["image"] == [(root / path).read_bytes() for path in batch["path"]]
    assert list(zip(batch["text"], batch["n"], strict=True)) == [
        (r["text"], r["n"]) for r in wanted
    ]


def test_metadata_keeps_class_folders_and_can_name_further_files(tmp_path):
    rows = "file_name,clean_file_name,id\nb/1.wav,c.wav,7\na\\1.wav,,8\n"
    data = fb.open(folder(tmp_path, "a/1.wav", "b/1.wav", "c.wav", csv=rows), dtypes={"id": str})
    assert data[0] == {
        "audio": b"b/1.wav",
        "path": "b/1.wav",
        "label": 1,
        "clean": b"c.wav",
        "id": "7",
    }
    assert (data.classes, data[1]["audio"], data[1]["clean"]) == (["a", "b"], b"a/1.wav", None)
    data = fb.open(folder(tmp_path, csv="file_name,label\nb/1.wav,x\na/1.wav,y\nc/gone.wav,z\n"))
    assert (data.classes, load(data, "label")) == ([], ["x", "y", "z"])
    with pytest.raises(fb.DataError, match=r"metadata.csv, data row 3.*gone.wav does not exist"):
        load(data, "audio")


@pytest.mark.parametrize(
    "name", ["/1.jpg", "../1.jpg", "a/../../1.jpg", "C:\\1.jpg", "s3://b/1.jpg"]
)
def test_metadata_cannot_name_a_file_outside_its_folder(tmp_path, name):
    with pytest.raises(
        fb.DataError, match=r"metadata.csv: line 3: the file name .*(absolute|leads out)"
    ):
        fb.open(folder(tmp_path, "1.jpg", csv=f"file_name,n\n1.jpg,1\n{name},2\n"))


def test_metadata_of_another_kind_can_be_ignored(tmp_path):
    with pytest.raises(fb.DataError, match=r'(?s)no column "file_name".*metadata=False'):
        fb.open(folder(tmp_path, "1.jpg", csv="author\nme\n"))
    assert fb.open(tmp_path, metadata=False)[0] == {"image": b"1.jpg", "path": "1.jpg"}


def test_several_folders_share_their_classes_by_name(tmp_path):
    folder(tmp_path, "new/dog/1.jpg", "old/cat/2.jpg", "old/dog/3.jpg")
    wanted = [("new/dog/1.jpg", "dog"), ("old/cat/2.jpg", "cat"), ("old/dog/3.jpg", "dog")]
    assert listing([tmp_path / "new", tmp_path / "old"]) == wanted
    assert fb.open(tmp_path / "{new,old}").classes == ["cat", "dog"]
    assert listing([tmp_path / "old/dog", tmp_path / "old/cat"]) == [
        ("dog/3.jpg", "dog"),
        ("cat/2.jpg", "cat"),
    ]


def test_a_glob_of_files_is_labelled_as_their_folder_is(tmp_path):
    folder(tmp_path, "cat/1.jpg", "cat/2.png", "dog/3.jpg", "dog/._3.jpg")
    assert listing(tmp_path / "*/*.jpg") == [("cat/1.jpg", "cat"), ("dog/3.jpg", "dog")]
    assert fb.open(tmp_path / "cat/*")[1] == {"image": b"cat/2.png", "path": "2.png"}
    folder(tmp_path, "dog/4.jpg")
    assert len(fb.open(tmp_path / "*/*.jpg")) == 3
