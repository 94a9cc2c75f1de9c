"""Tests and measures the upload to a GPU. Run it in the folder that ``scripts/gpu-kit`` makes.

It prints a line for each check and each figure, and exits with 1 if a check fails.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import scaling
import torch

import flatbatch as fb

KIT = Path(__file__).resolve().parent
TORCH = Path(torch.__file__).parent
MIB = 1 << 20
FLOATS = fb.field("image").random_horizontal_flip().normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
Outcome = tuple[bool | None, str]


class Rig:
    """The device, and records for it. On the CPU, all is small and nothing is uploaded."""

    def __init__(self, device: str) -> None:
        self.device, self.is_gpu = device, device != "cpu"
        self.side, self.rows, self.steps = (224, 128, 100) if self.is_gpu else (64, 8, 12)
        count, rng = 8 * self.rows, np.random.default_rng(0)
        self.data = fb.from_columns(
            {
                "image": rng.integers(0, 256, (count, self.side, self.side, 3), np.uint8),
                "tokens": [np.arange(record, 2 * record + 1) for record in range(count)],
                "name": [f"record {record}" for record in range(count)],
            }
        )

    def loader(self, columns: Any, **options: Any) -> fb.Loader:
        options = {"device": self.device, **options}
        return fb.Loader(self.data, columns, self.rows, shuffle=True, **options)

    def stall(self) -> None:
        """Keeps the current stream busy for some 20 ms, without using memory or the copy engine."""
        cuda: Any = torch.cuda
        if self.is_gpu:
            cuda._sleep(30_000_000)

    def seconds(self, work: Callable[[], object]) -> float:
        self.finish()
        start = time.perf_counter()
        work()
        self.finish()
        return time.perf_counter() - start

    def finish(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from loader


def wrong_batches(rig: Rig, slow: str, wait: bool = True, **options: Any) -> int:
    """Stalls the copies or the model, and counts the batches that differ from the host's."""
    columns = {"image": FLOATS, "tokens": "tokens", "name": "name"}
    with mock.patch.dict(os.environ, FLATBATCH_POISON="1"):
        loader: Any = rig.loader(columns, **options)
    if rig.is_gpu and slow == "copies":
        gpu, copy = loader._runner.upload._gpu, loader._runner.upload._gpu.copy

        def late_copy(host: torch.Tensor) -> Any:
            with torch.cuda.stream(gpu._side):
                if host.dim() == 4:
                    rig.stall()
            return copy(host)

        gpu.copy = late_copy
    if not wait:
        loader._runner.upload._wait_for_copies = loader._runner.upload._copy_sources.clear

    got = []
    for batch in islice(endless(loader), 20):
        if slow == "model":
            rig.stall()
        # A clone is work on the model's stream, and lets the batch's own memory be used again.
        got.append((batch["image"].clone(), batch["tokens"][-1].clone(), batch["name"]))
    if not wait:
        rig.finish()
    loader.close()

    tolerance = 1e-6 if options.get("normalize_on") == "device" else 0
    wanted = endless(rig.loader(columns, device=None))
    return sum(
        not torch.allclose(image.cpu(), host["image"], rtol=0, atol=tolerance)
        or not torch.equal(tokens.cpu(), host["tokens"][-1])
        or names != host["name"]
        for (image, tokens, names), host in zip(got, wanted, strict=False)
    )


def right_bytes(rig: Rig) -> Iterator[Outcome]:
    cases: list[dict[str, Any]] = [{}, {"normalize_on": "device", "channels_last": True}]
    for slow in ("copies", "model"):
        for options in cases:
            wrong = wrong_batches(rig, slow, **options)
            yield wrong == 0, f"slow {slow}, {options}: {wrong} of 20 batches wrong"
    if rig.is_gpu:
        wrong = wrong_batches(rig, "copies", wait=False)
        yield wrong > 0, f"control, without the wait for the event: {wrong} of 20 batches wrong"


def bandwidth(rig: Rig) -> Iterator[Outcome]:
    """Times the loader's own copy of one of its slabs, beside torch's from its own memory."""
    if not rig.is_gpu:
        return
    loader: Any = rig.loader(FLOATS)
    next(iter(loader))
    slab = loader._runner.upload._copy_sources[0]
    yield slab.is_pinned(), "the loader's slabs are pinned"
    hosts = {"a slab": slab, "torch's pinned memory": slab.clone().pin_memory()}
    for name, host in {**hosts, "pageable memory": slab.clone()}.items():

        def copy_often(host: torch.Tensor = host) -> None:
            for _ in range(20):
                loader._runner.upload._gpu.copy(host)

        copy_often()
        yield None, f"copy from {name}: {20 * host.nbytes / rig.seconds(copy_often) / 1e9:.1f} GB/s"


def idle_time(rig: Rig) -> Iterator[Outcome]:
    """Compares steps that are fed by a loader with the same steps on a batch that is there."""

    def seconds(batches: Iterator[Any]) -> float:
        def train(steps: int) -> None:
            for batch in islice(batches, steps):
                rig.stall()
                batch.to(rig.device).sum().item()

        train(10)
        return rig.seconds(lambda: train(rig.steps))

    busy = seconds(endless([next(iter(rig.loader(FLOATS)))]))
    feeds: dict[str, dict[str, Any]] = {
        ".to(device) in the loop": {"device": None},
        "device=": {},
        'device=, normalize_on="device"': {"normalize_on": "device"},
    }
    for name, options in feeds.items():
        with rig.loader(FLOATS, **options) as loader:
            fed = seconds(endless(loader))
        step = f"{fed / rig.steps * 1e3:.1f} ms a step of {rig.rows} images"
        yield None, f"{name}: idle {max(0, 1 - busy / fed):.1%} of {step}"


def flat_memory(rig: Rig) -> Iterator[Outcome]:
    """The model never waits for the GPU here, which is when batches could pile up on it."""

    def in_use() -> tuple[int, int]:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE"), torch.cuda.memory_reserved() if rig.is_gpu else 0

    if rig.is_gpu:
        torch.cuda.empty_cache()
    marks = []
    with rig.loader(FLOATS) as loader:
        for step, batch in enumerate(islice(endless(loader), 6 * rig.steps)):
            rig.stall()
            batch.sum()
            if step % rig.steps == rig.steps - 1:
                marks.append(in_use())
    for at, name in enumerate(("host", "device")):
        growth = marks[-1][at] - marks[0][at]
        words = f"{name} memory grew by {growth / MIB:.1f} MiB over {5 * rig.steps} steps"
        yield growth <= batch.nbytes + 8 * MIB, f"{words}, to {marks[-1][at] / MIB:.0f} MiB"


def threads(rig: Rig) -> Iterator[Outcome]:
    yield from ((None, line) for line in scaling.table())


def compiled() -> Path | None:
    """The C++ half for this version of torch, unless it would need a compiler that is absent."""
    program = KIT / f"gpu_check-{torch.__version__}"
    sources = [KIT / "gpu_check.cpp", KIT / "prefix/lib/libflatbatch.a"]
    if not program.exists() and shutil.which("c++"):
        names = [
            n for n in ("torch_cuda", "torch_cpu", "c10") if (TORCH / f"lib/lib{n}.so").exists()
        ]
        abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", abi, f"-I{KIT}/prefix/include"]
        flags += [f"-isystem{TORCH}/include", f"-L{TORCH}/lib", f"-Wl,-rpath-link,{TORCH}/lib"]
        flags += ["-Wl,--no-as-needed", *(f"-l{name}" for name in names), "-pthread", "-ldl"]
        subprocess.run(["c++", *sources, "-o", program, *flags], check=True)
    return program if program.exists() else None


def cpp(rig: Rig) -> Iterator[Outcome]:
    program = compiled()
    if program is None:
        yield None, "C++ SKIPPED: the kit was built for another torch, and there is no compiler"
        return
    paths = filter(None, [f"{TORCH}/lib", os.environ.get("LD_LIBRARY_PATH")])
    environment = {**os.environ, "FLATBATCH_POISON": "1", "LD_LIBRARY_PATH": ":".join(paths)}
    done = subprocess.run([program, rig.device], env=environment, stdout=subprocess.PIPE, text=True)
    yield done.returncode == 0, f"C++, slow copies: {done.stdout.strip()}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help='"cpu" only tries this program out')
    parser.add_argument("--compile-only", action="store_true", help="build the C++ half, and stop")
    options = parser.parse_args()
    if options.compile_only:
        (KIT / f"gpu_check-{torch.__version__}").unlink(missing_ok=True)
        compiled()
        return 0
    if options.device != "cpu" and not torch.cuda.is_available():
        print("torch finds no CUDA device, so nothing was tested.", file=sys.stderr)
        return 2

    rig, failed = Rig(options.device), False
    if rig.is_gpu:
        torch.cuda.set_device(torch.device(rig.device).index or 0)
    name = torch.cuda.get_device_name() if rig.is_gpu else "no GPU, so no upload is tested"
    print(f"flatbatch {fb.__version__}, torch {torch.__version__}, {name}")
    for check in (right_bytes, bandwidth, idle_time, flat_memory, cpp, threads):
        for passed, words in check(rig):
            failed |= passed is False
            print({True: "ok    ", False: "FAILED", None: "      "}[passed], words, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
