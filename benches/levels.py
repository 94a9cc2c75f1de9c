"""The CPU for a sample at each level of SIMD instructions that this processor has.

python benches/levels.py PHOTOS

Each level has a process of its own, with loaders of one thread. They take turns on the same
samples, and each figure is the median of the rounds. Measure a release build.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import chain, repeat
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import flatbatch as fb
from compare.dino import flatbatch_views
from vision.turns import take_turn

LEVELS = ["avx2", "sse4", "neon", "plain"]
BATCH_SIZE = 20


class Recipe(NamedTuple):
    title: str
    columns: Any
    is_first_epoch: bool = False
    tensors: Any = "numpy"


def normalized(image: fb.Expr, dtype: str = "float32") -> fb.Expr:
    return image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD, dtype)


PHOTO = fb.field("image").decode_image()
CROP = PHOTO.random_resized_crop(224).random_horizontal_flip()
RECIPES = {
    "uint8": Recipe("Training, uint8", CROP),
    "uint8-first": Recipe("Training, uint8, first epoch", CROP, is_first_epoch=True),
    "float32": Recipe("Training, float32", normalized(CROP)),
    "float32-first": Recipe("Training, float32, first epoch", normalized(CROP), True),
    "evaluation": Recipe("Evaluation, float32", normalized(PHOTO.resize(256).center_crop(224))),
    "rand-augment": Recipe(
        "timm's RandAugment, bicubic", normalized(CROP.timm_rand_augment(interpolation="bicubic"))
    ),
    "dino": Recipe("DINOv3's ten views, bfloat16", flatbatch_views(PHOTO), tensors="torch"),
}


def choose(level: str) -> bool:
    """Sets this process's level, and says whether the processor has it."""
    os.environ["FLATBATCH_SIMD"] = level
    try:
        fb.Loader(fb.from_columns({"x": [0]}), fb.field("x"), tensors="numpy").close()
    except fb.SpecError:
        return False
    return True


@cache
def batches(name: str, folder: Path, count: int) -> Iterator[int]:
    """The lengths of a loader's batches. A first epoch goes on through the copies of the photos."""
    recipe = RECIPES[name]
    data = fb.open(folder / "photos", cache_dir=tempfile.mkdtemp(dir=folder))
    data = data if recipe.is_first_epoch else data.select(range(count))
    loader = fb.Loader(
        data, recipe.columns, BATCH_SIZE, drop_last=True, threads=1, tensors=recipe.tensors
    )
    return (BATCH_SIZE for _ in chain.from_iterable(repeat(loader)))


def turn(name: str, folder: Path, count: int) -> float:
    return 1e6 * take_turn(batches(name, folder, count), count).cpu


def report(levels: dict[str, Executor], arguments: argparse.Namespace, folder: Path) -> None:
    found = sorted(p for p in arguments.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    photos = found[:: max(1, len(found) // arguments.count)][: arguments.count]
    if len(photos) < BATCH_SIZE:
        raise SystemExit(f"{arguments.photos} holds fewer than {BATCH_SIZE} JPEGs")
    (folder / "photos").mkdir()
    for index, photo in enumerate(photos * (arguments.rounds + 3)):
        (folder / f"photos/{index:06}.jpg").symlink_to(photo.resolve())

    best, *others = levels
    titles = [*(f"`{level}`, µs" for level in levels), *(f"`{o}` / `{best}`" for o in others)]
    print(f"| Recipe | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    for name in arguments.recipes:
        # The first round warms the memory, and finds the JPEGs' checkpoints.
        _, *rounds = (
            [each.submit(turn, name, folder, len(photos)).result() for each in levels.values()]
            for _ in range(1 + arguments.rounds)
        )
        times = map(statistics.median, zip(*rounds, strict=True))
        ratios = (statistics.median(r[n] / r[0] for r in rounds) for n in range(1, len(levels)))
        cells = [*(f"{time:,.0f}" for time in times), *(f"{ratio:.2f}" for ratio in ratios)]
        print(f"| {RECIPES[name].title} | {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs, at any depth")
    parser.add_argument("--count", type=int, default=200, help="how many of them to use")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES), choices=RECIPES)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        levels: dict[str, Executor] = {}
        for level in LEVELS:
            process = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            if process.submit(choose, level).result():
                levels[level] = process
        report(levels, arguments, Path(folder))


if __name__ == "__main__":
    main()
