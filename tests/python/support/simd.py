"""Runs a program at each level of SIMD instructions."""

import os
import platform
import subprocess
import sys

IS_ARM = platform.machine() in ("aarch64", "arm64")
# The empty name stands for the best level.
LEVELS = ["neon", "plain"] if IS_ARM else ["", "sse4", "plain"]


def output_at(level, program):
    environment = {**os.environ, "FLATBATCH_SIMD": level}
    return subprocess.check_output([sys.executable, "-c", program], env=environment)


def output_at_every_level(program):
    """What the program prints, which must be the same at all levels."""
    best, *others = (output_at(level, program) for level in LEVELS)
    for level, output in zip(LEVELS[1:], others, strict=True):
        assert output == best, level
    return best
