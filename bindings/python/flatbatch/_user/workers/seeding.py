"""Seeds the global random generators that users' augmentations draw from."""

import random
import sys

import numpy as np

MASK = 2**64 - 1


def sample_seed(*numbers: int) -> int:
    """A hash of ``numbers`` in 64 bits, by SplitMix64."""
    bits = 0
    for number in numbers:
        bits = (bits + number + 0x9E3779B97F4A7C15) & MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
        bits ^= bits >> 31
    return bits


def seed_generators(seed: int) -> None:
    """Seeds ``random``, NumPy's global generator and, if it is imported, torch's for the CPU."""
    bits = sample_seed(seed)
    random.seed(bits)
    # These two use 32 bits in the same way, so equal seeds would give them equal numbers.
    np.random.seed(bits >> 32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(bits)
