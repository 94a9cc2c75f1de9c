"""Datasets on a far server, read by flatbatch, webdataset and mosaicml-streaming.

The server is on loopback, and answers after 30 ms. Each loader runs in a process of its own, with
an empty cache, and decodes nothing. Tars are read over HTTP, and MDS as if from S3.
"""

import argparse
import json
import math
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

LATENCY, BATCH = 0.03, 16
ENDPOINTS = ["AWS_ENDPOINT_URL", "S3_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "HF_ENDPOINT"]


class Job(NamedTuple):
    shards: int
    records: int
    """In each shard."""
    record_bytes: int
    each: float
    """Bytes a second for each connection, and for all."""
    total: float
    pause: float
    """The consumer's seconds for each batch."""

    @property
    def bytes(self) -> int:
        return self.shards * self.records * self.record_bytes


JOBS = {
    # The consumer takes 10 MB/s of a link of 20. A tar's headers add a tenth to what is sent.
    "paced": Job(1024, 16, 20_000, 5e6, 22e6, BATCH * 20_000 / 10e6),
    "unpaced": Job(1024, 16, 20_000, 5e6, 200e6, 0),
    "large": Job(1, 256, 1_000_000, 5e6, math.inf, 0),
}


def write(job: Job, folder: Path) -> None:
    """The same records as tars and as MDS, by those formats' own writers."""
    from streaming import MDSWriter
    from webdataset import ShardWriter

    (folder / "tars").mkdir(parents=True)
    content, limit = random.randbytes(job.record_bytes), job.records * (job.record_bytes + 8) + 500
    tars = ShardWriter(f"{folder}/tars/%04d.tar", job.records, math.inf, verbose=0, mtime=0)
    with tars, MDSWriter(out=f"{folder}/mds", columns={"bin": "bytes"}, size_limit=limit) as mds:
        for key in range(job.shards * job.records):
            tars.write({"__key__": str(key), "bin": content})
            mds.write({"bin": content})


@contextmanager
def serving(folder: Path, each: float, total: float) -> Iterator[str]:
    script = Path(__file__).with_name("slow_server.py")
    command = [sys.executable, *map(str, (script, folder, LATENCY, each, total))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


Reader = Callable[[Job, str, str], Iterable[Sized]]


def flatbatch(packed: str) -> Reader:
    import flatbatch as fb

    def read(job: Job, url: str, cache: str) -> Iterable[Sized]:
        tars = f"{url}/tars/{{0000..{job.shards - 1:04}}}.tar"
        counts: dict[str, Any] = {"samples_per_shard": job.records} if packed == "tars" else {}
        data = fb.open(tars if packed == "tars" else "s3://mds", cache_dir=cache, **counts)
        return fb.Loader(data, "bin", BATCH, shuffle=True, tensors="numpy")

    return read


def _sizes(samples: list[dict[str, bytes]]) -> list[int]:
    """Only this leaves a peer's workers, which spares them the cost of sending the bytes."""
    return [len(sample["bin"]) for sample in samples]


def webdataset(workers: str) -> Reader:
    from torch.utils.data import DataLoader
    from webdataset import WebDataset

    def read(job: Job, url: str, _: str) -> Iterable[Sized]:
        tars = f"{url}/tars/{{0000..{job.shards - 1:04}}}.tar"
        samples = WebDataset(tars, shardshuffle=job.shards, seed=0, empty_check=False).shuffle(64)
        count = min(int(workers), job.shards)
        return DataLoader(samples, BATCH, num_workers=count, collate_fn=_sizes)

    return read


def mosaic(workers: str) -> Reader:
    from streaming import StreamingDataset
    from streaming.base.util import clean_stale_shared_memory
    from torch.utils.data import DataLoader

    def read(job: Job, _: str, cache: str) -> Iterable[Sized]:
        clean_stale_shared_memory()
        # As many shards are mixed as in flatbatch's 64 lanes.
        options = {"shuffle": True, "shuffle_block_size": 64 * job.records, "download_timeout": 600}
        samples = StreamingDataset(remote="s3://mds", local=cache, batch_size=BATCH, **options)
        return DataLoader(
            samples, BATCH, num_workers=min(int(workers), job.shards), collate_fn=_sizes
        )

    return read


READERS = {"flatbatch": flatbatch, "webdataset": webdataset, "mosaic": mosaic}
LOADERS = ["flatbatch:tars", "flatbatch:mds", "webdataset:16", "mosaic:8"]


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def consume(job: Job, loader: str, url: str) -> dict[str, float]:
    """One epoch, timed from before the dataset is opened."""
    name, variant = loader.split(":")
    read = READERS[name](variant)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        begun, cpu = time.perf_counter(), cpu_seconds()
        batches = iter(read(job, url, cache))
        records, first, waited = len(next(batches)), time.perf_counter(), 0.0
        while records < job.shards * job.records:
            time.sleep(job.pause)
            asked = time.perf_counter()
            records += len(next(batches))
            waited += time.perf_counter() - asked
        ended = time.perf_counter()
        # A worker's time counts only once it has ended.
        assert next(batches, None) is None
        return {
            "first batch, s": first - begun,
            "epoch, s": ended - begun,
            "waits after it, %": 100 * waited / (ended - first),
            "MB/s": job.bytes / 1e6 / (ended - begun),
            "CPU, s": cpu_seconds() - cpu,
        }


def reopen_parquet(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    import flatbatch as fb

    (folder / "parquet").mkdir(exist_ok=True)
    for number in range(500):
        pq.write_table(pa.table({"label": [number] * 100}), folder / f"parquet/{number}.parquet")
    with serving(folder, math.inf, math.inf) as url, tempfile.TemporaryDirectory() as cache:
        for what in ("opening", "reopening", "reopening", "reopening"):
            begun, cpu = time.perf_counter(), time.process_time()
            assert len(fb.open(url + "/parquet/{0..499}.parquet", cache_dir=cache)) == 50_000
            wall, cpu = time.perf_counter() - begun, time.process_time() - cpu
            print(f"{what} 500 Parquet URLs: {wall:.2f} s, {cpu:.2f} s of CPU", flush=True)


def isolate() -> None:
    """Leaves no client a reason to look for a cloud's credentials, or to leave loopback."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "HF_")) or "PROXY" in name.upper():
            del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID="none", AWS_SECRET_ACCESS_KEY="none", HF_HUB_OFFLINE="1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", PYTHONWARNINGS="ignore")
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the datasets are written, once: 1.2 GB")
    parser.add_argument("--jobs", nargs="*", default=["parquet", *JOBS], choices=["parquet", *JOBS])
    parser.add_argument("--loaders", nargs="*", default=LOADERS, help="each as NAME:WORKERS")
    parser.add_argument("--url", help=argparse.SUPPRESS)
    given = parser.parse_args()
    isolate()
    if given.url:
        print(json.dumps(consume(JOBS[given.jobs[0]], given.loaders[0], given.url)))
        return
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.jobs:
        if name == "parquet":
            reopen_parquet(given.folder)
            continue
        job = JOBS[name]
        if not (folder := given.folder / f"{job.shards}-shards").exists():
            write(job, folder)
        for loader in given.loaders:
            with serving(folder, job.each, job.total) as url:
                own = [__file__, str(folder), "--jobs", name, "--loaders", loader, "--url", url]
                endpoints = os.environ | dict.fromkeys(ENDPOINTS, url)
                run = subprocess.run([sys.executable, *own], env=endpoints, stdout=subprocess.PIPE)
            if run.returncode:
                print(f"{name}, {loader}: failed", flush=True)
                continue
            figures = json.loads(run.stdout.splitlines()[-1]).items()
            row = "; ".join(f"{what} {value:.2f}" for what, value in figures)
            print(f"{name}, {loader}: {row}", flush=True)


if __name__ == "__main__":
    main()
