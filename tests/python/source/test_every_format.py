"""What holds whichever format the records are in."""

import json

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import flatbatch as fb
from support.loading import TRAIN
from support.shards import write_mds, write_tars


def written(format, files, folder):
    """The path that holds ``files`` in that format, and the expression for their bytes."""
    contents = [file.read_bytes() for file in files]
    if format.startswith("tar"):
        samples = [{"__key__": str(n), "jpg": content} for n, content in enumerate(contents)]
        return write_tars(folder, [samples[:7], samples[7:]], format), fb.field("jpg")
    if format.startswith("mds"):
        samples = ({"image": content} for content in contents)
        codec = format[4:] or None
        write_mds(folder, {"image": "jpeg"}, samples, compression=codec, size_limit=1 << 19)
    elif format.startswith("parquet"):
        features = datasets.Features({"image": datasets.Image()})
        table = datasets.Dataset.from_dict({"image": contents}, features)
        table.to_parquet(file := folder / "train.parquet", batch_size=16)
        if codec := format[8:]:
            pq.write_table(pq.read_table(file), file, 16, compression=codec)
    elif format == "arrow":
        features = datasets.Features({"image": datasets.Image()})
        datasets.Dataset.from_dict({"image": contents}, features).save_to_disk(folder)
    elif format == "table":
        (folder / "list.csv").write_text("\n".join(["file", *map(str, files)]))
        return folder, fb.field("file").read_file()
    elif format in ("yolo", "voc"):
        (folder / "images").symlink_to(files[0].parents[1])
        (folder / "labels/class0").mkdir(parents=True)
        end, text = ("txt", "") if format == "yolo" else ("xml", "<annotation/>")
        (folder / f"labels/class0/00.{end}").write_text(text)
    else:
        (folder / "photos").symlink_to(files[0].parents[1])
        sizes = [dict(zip(("width", "height"), Image.open(f).size, strict=True)) for f in files]
        names = [f"photos/{file.parent.name}/{file.name}" for file in files]
        images = [{"id": n, "file_name": name, **sizes[n]} for n, name in enumerate(names)]
        (folder / "a.json").write_text(json.dumps({"images": images, "annotations": []}))
        return folder / "a.json", fb.field("image")
    return folder, fb.field("image")


def epochs(data, stored):
    image = stored.decode_image().random_resized_crop(32).random_horizontal_flip()
    columns = {"image": image.normalize(0.5, 0.25)}
    with fb.Loader(data, columns, 40, shuffle=True, lanes=0, tensors="numpy") as loader:
        return [next(iter(loader))["image"] for _ in range(2)]


@pytest.mark.parametrize(
    "format",
    [
        "tar",
        "tar.gz",
        "mds",
        "mds.zstd",
        "parquet",
        "parquet.snappy",
        "arrow",
        "table",
        "coco",
        "yolo",
        "voc",
    ],
)
def test_the_same_photos_give_the_same_bytes_through_checkpoints(format, photos, tmp_path, cache):
    path, stored = written(format, sorted(photos.rglob("*.jpg")), tmp_path)
    options = {"images": tmp_path} if format == "coco" else {}
    own = epochs(fb.open(path, **options), stored)
    [store] = (file for file in (cache / "checkpoints").iterdir() if not file.suffix)
    slots = np.fromfile(store, np.uint64, 40, offset=32)
    assert slots.all()
    with fb.Loader(fb.open(photos), {"image": TRAIN}, 40, shuffle=True, tensors="numpy") as folder:
        np.testing.assert_array_equal(own, [next(iter(folder))["image"] for _ in range(2)])
