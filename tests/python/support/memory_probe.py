"""Calls one function of this file, as named on standard input, and prints its memory figures."""

import contextlib
import ctypes
import gc
import json
import pickle
import resource
import sys
from pathlib import Path

import flatbatch as fb


def status_mib(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name)) / 1024


def epoch(path, spec, hold=False):
    """How far memory rose in an epoch, and where it stood at the end."""
    data, spec = fb.open(path), json.loads(spec)
    # The last record is an ordinary one. It pages in the code, which counts as resident too.
    last = data.select([len(data) - 1])
    list(fb.Loader.from_json(json.dumps(spec | {"threads": 1}), last, tensors="numpy"))
    resident, anonymous, held, error = status_mib("VmRSS"), status_mib("RssAnon"), [], None
    loader = fb.Loader.from_json(json.dumps(spec), data, tensors="numpy")
    try:
        while hold and len(held) < 200:
            held.extend(loader)
    except fb.MemoryLimitError as raised:
        error = str(raised)
    held.clear()
    steps = 0
    for _ in loader:
        # Earlier than the next epoch's outsized records are prefetched.
        if (steps := steps + 1) == len(loader) - 40:
            end = status_mib("RssAnon") - anonymous
    return {"peak": status_mib("VmHWM") - resident, "end": end, "error": error}


def growth_in_epochs(spec, epochs, leak):
    """The MiB gained in so many warm epochs, and in as many that keep ``leak`` bytes a sample."""
    gc.disable()
    loader, kept, levels = fb.Loader.from_json(spec, tensors="numpy"), [], []
    for size in 0, 0, leak:
        for _ in range(epochs):
            for batch in loader:
                kept += [b"x" * size * len(next(iter(batch.values())))] if size else []
        # Otherwise a leak would first fill what the heap holds free.
        ctypes.CDLL(None).malloc_trim(0)
        levels.append(status_mib("RssAnon"))
    return levels[1] - levels[0], levels[2] - levels[1]


def tokenizing(tokenizer, text):
    """The MiB that a text takes, and the least limit, in steps of a tenth, that lets it through."""
    data = fb.from_columns({"text": [text[:12], text]})
    ids = fb.field("text").tokenize(tokenizer, None, False)["input_ids"]
    options = {"threads": 1, "prefetch": 0, "tensors": "numpy"}
    list(fb.Loader(data.select([0]), ids, **options))
    limit, resident = 2.0, status_mib("VmRSS")
    while True:
        with contextlib.suppress(fb.MemoryLimitError):
            list(fb.Loader(data, ids, memory_limit=int(limit * 2**20), **options))
            return status_mib("VmHWM") - resident, limit
        limit *= 1.1


def identity_map(path, limit):
    data, image = fb.open(path), fb.field("image").decode_image().map(lambda pixels: pixels)
    list(fb.Loader(data.select([0]), image.center_crop(8), threads=1, tensors="numpy"))
    resident, data = status_mib("VmRSS"), data.select(list(range(len(data))) * 3)
    list(fb.Loader(data, image.center_crop(8), 40, threads=32, memory_limit=limit, tensors="numpy"))
    return status_mib("VmHWM") - resident


def oversized_headers(cases):
    """The error for each case, under tight limits on address space and CPU time."""
    space = int(status_mib("VmSize") + 300) << 20
    resource.setrlimit(resource.RLIMIT_AS, (space, space))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    errors, resident = {}, status_mib("VmRSS")
    for name, (path, options, spec) in cases.items():
        try:
            with fb.Loader.from_json(spec, fb.open(path, **options), tensors="numpy") as loader:
                errors[name] = f"{len(list(loader))} batches"
        except fb.Error as error:
            errors[name] = f"{type(error).__name__}: {error}"
    return {"errors": errors, "peak": status_mib("VmHWM") - resident}


if __name__ == "__main__":
    work, arguments = pickle.load(sys.stdin.buffer)
    print(json.dumps(globals()[work](*arguments)))
