"""Runs one job's loader for many epochs, and prints whether its memory stayed flat.

Its arguments are the job and an empty folder. Its path must have benches/ and examples/jobs/.
"""

import gc
import json
import sys
from pathlib import Path

import numpy as np

import corpus
import flatbatch as fb
from jobs.job import epochs
from jobs.memory import catches_planted_faults, trace

EPOCHS = 50


def gpt(folder):
    from gpt_pretraining import make_loader

    corpus.write_pretraining(folder, 20_000)
    data = fb.open(folder / "train.bin", dtype="uint16"), fb.open(folder / "text.jsonl")
    return make_loader(*data, folder / "tokenizer.json", 0, 256), "input_ids"


def chat(folder):
    from chat_trainer import make_loader, pack_chats, transformers

    corpus.write_chats(folder, 3000)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "tokenizer")
    return make_loader(pack_chats(fb.open(folder / "chats.jsonl"), tokenizer, 128), True), "labels"


def rows(folder):
    np.savez(folder / "a.npz", x=np.ones((100_000, 32), np.float32), y=np.arange(100_000))
    np.savez_compressed(folder / "b.npz", x=np.ones((9000, 32), np.float32), y=np.arange(9000))
    columns = {"x": "x", "y": fb.field("y").cast("int32")}
    return fb.Loader(fb.open(folder / "*.npz"), columns, 1024, shuffle=True), "x"


if __name__ == "__main__":
    loader, column = globals()[sys.argv[1]](Path(sys.argv[2]))
    gc.disable()
    lengths, records = epochs(lambda: (batch[column] for batch in loader)), len(loader.dataset)
    curve = trace(lengths, records, 3, EPOCHS, float("inf"))
    found = {"samples": curve.readings[-1].samples, "growth": curve.growth("anonymous")}
    found["is_flat"] = not (curve.has_growth() or curve.has_step())
    print(json.dumps(found | {"sees_leaks": catches_planted_faults(lengths, records)}))
