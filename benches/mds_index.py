"""The index.json of a large MDS dataset, as MDSWriter and merge_index write it, with no shards."""

import json
from collections.abc import Iterable
from pathlib import Path

SAMPLE_BYTES = 10_000_000


def write_mds_index(root: Path, sizes: Iterable[int], compressed: bool = False) -> Path:
    """``sizes`` is the number of samples in each shard."""
    raw, packed = (
        {"basename": f"%(name)s{ending}", "bytes": "BYTES", "hashes": {}}
        for ending in ("", ".zstd")
    )
    entry = {
        "column_encodings": ["str", "jpeg", "bytes", "int"],
        "column_names": ["caption", "image", "t5_embedding", "width"],
        "column_sizes": [None, None, None, 8],
        "compression": "zstd" if compressed else None,
        "format": "mds",
        "hashes": [],
        "raw_data": raw,
        "samples": "SAMPLES",
        "size_limit": 1 << 26,
        "version": 2,
        "zip_data": packed if compressed else None,
    }
    template = json.dumps(entry).replace('"BYTES"', "%(bytes)d").replace('"SAMPLES"', "%(samples)d")
    with (root / "index.json").open("w") as index:
        index.write('{"shards": [')
        for number, samples in enumerate(sizes):
            name = f"{number // 1000}/shard.{number % 1000:05}.mds"
            values = {"name": name, "bytes": 300 + samples * SAMPLE_BYTES, "samples": samples}
            index.write(", " * (number > 0) + template % values)
        index.write('], "version": 2}')
    return root
