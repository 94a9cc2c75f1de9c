"""Python datasets: their speed, a short step beside them, their leaks, and the bound's cost."""

import argparse
import tempfile
from pathlib import Path

import torch

import dino_views

from . import leaks, speed
from .cases import CASES

DEFAULT_CASES = {
    "speed": ["heavy", "medium", "light", "large"],
    "step": ["heavy", "medium"],
    "memory": ["tuples", "dino", "appends"],
    "cost": ["tuples", "tuples-small", "tuples-photo", "appends"],
}
PHOTOS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=DEFAULT_CASES)
    parser.add_argument("--cases", nargs="+", choices=CASES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="of a turn, for cost")
    parser.add_argument("--epochs", type=int, default=12, help="for memory")
    parser.add_argument("--persistent", action="store_true", help="keep the workers, for speed")
    parser.add_argument("--plot", type=Path, help="for memory")
    options = parser.parse_args()
    names, curves = options.cases or DEFAULT_CASES[options.what], {}
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        if {"dino", "tuples-photo"} & {*names}:
            dino_views.generate(Path(temporary), PHOTOS)
        for name in names:
            if options.what == "speed":
                speed.epochs(name, options.rounds, options.persistent)
            elif options.what == "step":
                speed.steps(name, options.rounds)
            elif options.what == "cost":
                leaks.cost(name, Path(temporary), options.rounds, options.seconds)
            else:
                curves[name] = leaks.memory(name, Path(temporary), options.epochs)
    if options.plot:
        leaks.plot(curves, options.plot)


main()
