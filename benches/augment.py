"""The CPU that each automatic augmentation adds to a sample of ImageNet's plain recipe.

python benches/augment.py PHOTOS

All chains run on one thread and take turns of an epoch, so that they see the same machine. Each
figure is the median of the rounds. Measure a release build.
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from itertools import chain, repeat
from pathlib import Path

import flatbatch as fb
from vision.turns import take_turn

CROP = fb.field("image").decode_image().random_resized_crop(224).random_horizontal_flip()
OPS = ["rand_augment", "timm_rand_augment", "trivial_augment_wide", "auto_augment"]
FILTERS = ["nearest", "bilinear", "bicubic"]


def measure(data: fb.Dataset, images: list[fb.Expr], rounds: int) -> list[list[float]]:
    """For each chain, the CPU µs per sample in each round."""
    with ExitStack() as stack:
        columns = [image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD) for image in images]
        loaders = [
            stack.enter_context(fb.Loader(data, column, 16, threads=1, tensors="numpy"))
            for column in columns
        ]
        passes = [map(len, chain.from_iterable(repeat(loader))) for loader in loaders]
        # The first epoch finds the JPEGs' checkpoints.
        turns = [[take_turn(each, len(data)) for each in passes] for _ in range(1 + rounds)][1:]
    return [[1e6 * turn.cpu for turn in own] for own in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos, at any depth")
    parser.add_argument("--count", type=int, default=200, help="how many of them to use")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--ops", nargs="+", default=OPS, choices=OPS)
    arguments = parser.parse_args()

    chains = [getattr(CROP, op)(interpolation=name) for op in arguments.ops for name in FILTERS]
    with tempfile.TemporaryDirectory() as cache:
        data = fb.open(arguments.photos, cache_dir=cache)
        data = data.select(range(0, len(data), max(1, len(data) // arguments.count)))
        plain, *augmented = measure(data, [CROP, *chains], arguments.rounds)

    added = (
        f"{statistics.median(own - base for own, base in zip(times, plain, strict=True)):.0f}"
        for times in augmented
    )
    print(f"The plain recipe takes {statistics.median(plain):.0f} µs a sample. These add:\n")
    print(f"| Op | {' | '.join(FILTERS)} |\n|---|{'--:|' * len(FILTERS)}")
    for op in arguments.ops:
        print(f"| `{op}` | {' | '.join(next(added) for _ in FILTERS)} |")


if __name__ == "__main__":
    main()
