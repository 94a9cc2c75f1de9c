"""Runs loaders side by side, and reports samples a second, CPU time per sample and peak PSS.

Each loader lives in a process of its own. They take turns for several rounds, since a shared
machine's speed drifts, and each ratio is the median of the rounds' own ratios.
"""

import argparse
import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from . import photo_sets, shards
from .loaders import Job
from .plot import plot
from .runner import Turn, race, start

PEERS = ["mlx-data", "dali", "opencv", "torchvision.io"]
STOCK = "pillow"
DINO_PEERS = ["opencv", "dali", STOCK]
ONE_THREAD = "flatbatch, 1 thread"
WITH_TORCH = "flatbatch, torch"
SMALL_PEERS = ["dataloader", "dataloader, 0 workers", "dataloader, whole batches"]
SETS = ["photos", "quality-85", "12-megapixel", "shards", "dino", "small-records"]
RECIPES = {"shards": ["train"], "dino": ["dino"], "small-records": ["records"]}
SCALING = ["flatbatch", ONE_THREAD], [ONE_THREAD]


def loaders_and_peers(photo_set: str, recipe: str) -> tuple[list[str], list[str]]:
    """The loaders to run, and those of them that the ratios are against."""
    if photo_set == "small-records":
        return ["flatbatch", *SMALL_PEERS], SMALL_PEERS
    if photo_set == "dino":
        return ["flatbatch", *DINO_PEERS], DINO_PEERS
    if photo_set == "shards":
        return ["flatbatch", *shards.LOADERS], ["webdataset", "mosaicml-streaming"]
    names = ["flatbatch"]
    if recipe == "train":
        names.append("flatbatch, first epoch")
    if photo_set == "12-megapixel":
        names.append("flatbatch, draft")
    return names + PEERS + [STOCK] * (photo_set == "photos"), PEERS


def peak_pss(name: str, job: Job) -> int:
    """Measured alone, because PSS divides a library's pages among all who have it loaded."""
    with start(name, job) as runner:
        return runner.peak_pss()


def report(turns: dict[str, list[Turn]], peers: list[str], pss: dict[str, int]) -> dict[str, float]:
    rates = {name: statistics.median(t.rate for t in own) for name, own in turns.items()}
    fastest = max(peers, key=rates.__getitem__)
    print(
        f"| Loader | Samples/s | CPU µs/sample | Peak PSS MiB | Against {fastest} | flatbatch is |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name, own in turns.items():
        ratios = [a.rate / b.rate for a, b in zip(own, turns[fastest], strict=True)]
        lead = statistics.median(
            a.rate / b.rate for a, b in zip(turns["flatbatch"], own, strict=True)
        )
        cpu = 1e6 * statistics.median(turn.cpu for turn in own)
        against = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        cells = (
            name,
            f"{rates[name]:,.0f}",
            f"{cpu:,.{2 * (cpu < 50)}f}",
            pss.get(name, ""),
            against,
        )
        print("|", " | ".join(map(str, cells)), f"| {lead:.2f} |", flush=True)
    if WITH_TORCH in pss:
        print(f"\nWith torch imported, flatbatch peaks at {pss[WITH_TORCH]} MiB.")
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    parser.add_argument("folder", type=Path, help="JPEGs in class folders")
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn")
    parser.add_argument("--scaling", action="store_true", help="race only against one thread")
    parser.add_argument("--json", type=Path, help="where to write the rates")
    parser.add_argument("--plot", type=Path, help="where to draw the rates on the photos")
    arguments = parser.parse_args()

    results: dict[str, dict[str, dict[str, float]]] = {}
    for photo_set in arguments.sets:
        with tempfile.TemporaryDirectory() as temporary:
            folder, batch_size = photo_sets.make(photo_set, arguments.folder, Path(temporary))
            recipes = RECIPES.get(photo_set, ["train", "eval"])
            for recipe in recipes[:1] if arguments.scaling else recipes:
                print(f"\n{photo_set}, {recipe}, batches of {batch_size}\n", flush=True)
                job = Job(recipe, str(folder), temporary, arguments.threads, batch_size)
                if photo_set == "shards":
                    shards.write(job)
                names, peers = (
                    SCALING if arguments.scaling else loaders_and_peers(photo_set, recipe)
                )
                turns = race(names, partial(start, job=job), arguments.rounds, arguments.seconds)
                measured_for_pss = ["flatbatch", WITH_TORCH, *PEERS, STOCK] * (
                    (photo_set, recipe) == ("photos", "train") and not arguments.scaling
                )
                pss = {name: peak_pss(name, job) for name in measured_for_pss}
                results.setdefault(photo_set, {})[recipe] = report(turns, peers, pss)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.plot:
        plot(results["photos"], arguments.threads, arguments.plot)


if __name__ == "__main__":
    main()
