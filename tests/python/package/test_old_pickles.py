"""Pickles that the last release wrote still load, though the modules that they name have moved."""

import subprocess
import sys

import pytest

# Each as the release wrote it, and the start of its repr.
PICKLES = [
    (
        b"\x80\x04\x95U\x00\x00\x00\x00\x00\x00\x00\x8c\x12flatbatch._dataset\x8c\x0bopen_s"
        b"ource\x93}(\x8c\x05rangeK\t\x8c\x06select}(\x8c\x05startK\x02\x8c\x04stopK\x05"
        b"\x8c\x04stepK\x01uu\x85R.",
        "Dataset(3 records)",
    ),
    (
        b"\x80\x04\x95\xaa\x00\x00\x00\x00\x00\x00\x00\x8c\tflatbatch\x8c\x04Expr\x93\x94)"
        b"\x81N}(\x8c\x06_input\x94h\x00)\x81N}(h\x01N\x8c\x03_op\x94}\x8c\x06inputs]h\x00)"
        b"\x81N}(h\x01Nh\x02}\x8c\x05field\x8c\x01xsu\x86basu\x86bh\x02}(\x8c\x02op\x8c\x03"
        b"map\x8c\x02fn\x8c\x0eflatbatch._map\x8c\x08Function\x93(\x8c\x08builtins\x8c\x03a"
        b"bs\x93K\x01\x8c\x05int64N\x89tRuu\x86b.",
        "field('x').map(abs)",
    ),
    (
        b"\x80\x04\x95\xd2\x00\x00\x00\x00\x00\x00\x00\x8c\tflatbatch\x8c\x04Expr\x93\x94)"
        b"\x81N}(\x8c\x06_input\x94h\x00)\x81N}(h\x01N\x8c\x03_op\x94}\x8c\x05field\x8c\x01"
        b"tsu\x86bh\x02}(\x8c\x02op\x8c\x08tokenize\x8c\ttokenizer\x8c\x13flatbatch._ops.te"
        b"xt\x8c\x0e_TokenizerJson\x93\x8c\x02{}\x85\x81\x8c\nmax_length\x94K\x04\x8c\x07pa"
        b"ddingh\x03\x8c\x06pad_idN\x8c\x0cpadding_sideN\x8c\x0ftruncation_sideNuu\x86b.",
        "field('t').tokenize(<tokenizer>, max_length=4)",
    ),
    (
        b"\x80\x04\x95*\x00\x00\x00\x00\x00\x00\x00\x8c\x11flatbatch._record\x8c\x06Nested"
        b"\x93)\x81\x8c\x01a}\x8c\x01bK\x02ss.",
        "{'a': {'b': 2}}",
    ),
    (
        b"\x80\x04\x95)\x00\x00\x00\x00\x00\x00\x00\x8c\x11flatbatch._errors\x8c\rArgumentE"
        b"rror\x93\x8c\x01x\x85R.",
        "ArgumentError('x')",
    ),
    (
        b'\x80\x04\x95"\x00\x00\x00\x00\x00\x00\x00\x8c\x10flatbatch._items\x8c\x0cfrom_dat'
        b"aset\x93.",
        "<function from_dataset",
    ),
]


@pytest.mark.parametrize("pickled, shown", PICKLES, ids=[shown for _, shown in PICKLES])
def test_an_old_pickle_loads_before_flatbatch_is_imported(pickled, shown):
    script = "import pickle, sys; print(repr(pickle.load(sys.stdin.buffer)))"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickled)
    assert printed.decode().startswith(shown)
