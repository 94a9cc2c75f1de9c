"""Writers of token files, after those of llm.c and Megatron, and documents to put in them."""

import struct
from pathlib import Path

import numpy as np

MEGATRON_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


def documents(count, longest=40, dtype="uint16", seed=0):
    """Documents in which no token comes twice, and none is under 10."""
    lengths = np.random.default_rng(seed).integers(1, longest + 1, count)
    return np.split(np.arange(10, 10 + lengths.sum(), dtype=dtype), np.cumsum(lengths)[:-1])


def write_llm_c(path, tokens, stated=None):
    header = np.zeros(256, np.int32)
    header[:2] = (20240520, 1) if tokens.dtype == np.uint16 else (20240801, 7)
    header[2] = len(tokens) if stated is None else stated
    Path(path).write_bytes(header.tobytes() + tokens.tobytes())
    return path


def write_megatron_index(path, lengths, dtype, bounds=None):
    """As ``_IndexWriter``. ``bounds`` has the sequence at which each document begins."""
    lengths = np.asarray(lengths, np.int64)
    bounds = np.arange(len(lengths) + 1) if bounds is None else bounds
    with open(path, "wb") as file:
        file.write(b"MMIDIDX\x00\x00" + struct.pack("<QB", 1, MEGATRON_CODES[np.dtype(dtype).name]))
        file.write(struct.pack("<QQ", len(lengths), len(bounds)))
        file.write(lengths.astype(np.int32).tobytes())
        file.write(((np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize).tobytes())
        file.write(np.asarray(bounds, np.int64).tobytes())
    return path


def write_megatron(prefix, sequences, bounds=None):
    np.concatenate(sequences).tofile(f"{prefix}.bin")
    lengths = [len(sequence) for sequence in sequences]
    return write_megatron_index(Path(f"{prefix}.idx"), lengths, sequences[0].dtype, bounds)


def pieces(rows, column):
    """Each piece of some packed rows, by their ``segment_ids``."""
    return [
        row[column][row["segment_ids"] == segment].tolist()
        for row in rows
        for segment in range(1, row["segment_ids"].max() + 1)
    ]
