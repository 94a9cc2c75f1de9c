"""The same records in each kind of source."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

import flatbatch as fb
from support.files import write_files
from support.shards import write_mds, write_tars

ONE_FILE_PER_RECORD = ["folder", "table", "coco"]
IN_PLACE = ["tar", "mds", "parquet"]
UNPACKED = ["tar.gz", "mds.zstd", "parquet.zstd"]
SOURCES = ONE_FILE_PER_RECORD + IN_PLACE + UNPACKED


class Source(NamedTuple):
    kind: str
    path: Path
    options: dict[str, Any]
    files: list[Path]
    """The files that hold the records' bytes, in order."""

    def open(self, **options):
        return fb.open(self.path, **self.options, **options)

    @property
    def content(self):
        return fb.field("file").read_file() if self.kind == "table" else fb.field("image")


def write_source(kind, folder, shards):
    """``shards`` is a list of lists of bytes."""
    (format, _, codec), path, options = kind.partition("."), folder, {}
    folder.mkdir(parents=True, exist_ok=True)
    if kind in ONE_FILE_PER_RECORD:
        contents = [content for shard in shards for content in shard]
        names = [f"{number:04}.png" for number in range(len(contents))]
        write_files(folder, dict(zip(names, contents, strict=True)))
        if kind == "table":
            path = folder / "list.csv"
            path.write_text("\n".join(["file", *names]))
        elif kind == "coco":
            path, options, size = folder / "a.json", {"images": folder}, {"width": 1, "height": 1}
            images = [
                {"id": number, "file_name": name, **size} for number, name in enumerate(names)
            ]
            path.write_text(json.dumps({"images": images, "annotations": []}))
        return Source(kind, path, options, [folder / name for name in names])
    if format == "tar":
        samples = [[{"__key__": str(n), "image": c} for n, c in enumerate(s)] for s in shards]
        write_tars(folder, samples, kind)
    for number, shard in enumerate(shards):
        if format == "mds":
            samples, part = ({"image": content} for content in shard), folder / f"{number:04}"
            write_mds(part, {"image": "bytes"}, samples, compression=codec or None, size_limit=None)
        elif format == "parquet":
            table = pa.table({"image": pa.array(shard, pa.binary())})
            pq.write_table(table, folder / f"s-{number:04}.parquet", compression=codec or "none")
    return Source(kind, path, options, sorted(folder.rglob(f"*.{format}*")))
