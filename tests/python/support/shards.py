"""Shards made by the formats' own writers."""

import io
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import webdataset
from streaming import MDSWriter


def write_tars(folder, shards, ending="tar"):
    """``shards`` is a list of lists of WebDataset's samples."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, samples in enumerate(shards):
        with webdataset.TarWriter(str(folder / f"s-{number:04}.{ending}")) as writer:
            for sample in samples:
                writer.write(sample)
    return folder


def tar_of(members, format=tarfile.PAX_FORMAT):
    """The bytes of a tar with exactly these names and contents."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as tar:
        for name, content in members:
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def write_mds(folder, columns, samples, **options):
    with MDSWriter(out=str(folder), columns=columns, **options) as writer:
        for sample in samples:
            writer.write(sample)
    return folder


def blob(number, size):
    """Bytes that only record ``number`` has."""
    return number.to_bytes(4, "little") * (size // 4)


def write_numbered(format, folder, sizes, record_bytes=400, compressed=False):
    """Shards of these sizes, whose records have their number in ``cls``, and a ``bin``.

    MDS cuts its own shards, so there they all have the first size.
    """
    numbers = iter(range(sum(sizes)))
    shards = [[next(numbers) for _ in range(size)] for size in sizes]
    if format == "webdataset":
        samples = [
            [{"__key__": f"{n:06}", "cls": n, "bin": blob(n, record_bytes)} for n in shard]
            for shard in shards
        ]
        return write_tars(folder, samples, "tar.gz" if compressed else "tar")
    if format == "mds":
        samples = ({"cls": n, "bin": blob(n, record_bytes)} for n in range(sum(sizes)))
        limit, codec = sizes[0] * (record_bytes + 16) + 250, "zstd" if compressed else None
        columns = {"cls": "int", "bin": "bytes"}
        return write_mds(folder, columns, samples, size_limit=limit, compression=codec)
    folder.mkdir(parents=True)
    for number, shard in enumerate(shards):
        table = pa.table({"cls": shard, "bin": [blob(n, record_bytes) for n in shard]})
        codec = "zstd" if compressed else "none"
        path = folder / f"s-{number:04}.parquet"
        pq.write_table(table, path, compression=codec, use_dictionary=False)
    return folder


def numbers_of(batches):
    """The numbers in batches of ``cls`` and ``bin``, each checked against its bytes."""
    numbers = []
    for batch in batches:
        for number, content in zip(batch["cls"].tolist(), batch["bin"], strict=True):
            assert content and content == blob(number, len(content))
            numbers.append(number)
    return numbers


NUMBERED = {"cls": "cls", "bin": "bin"}


def cached_bytes(cache):
    """The size of the shard cache. Its files may be evicted while they are summed."""
    total = 0
    for file in (cache / "shards").glob("*.fb*"):
        try:
            total += file.stat().st_size
        except FileNotFoundError:
            continue
    return total
