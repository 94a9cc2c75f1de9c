"""Trains on any number of ranks, and resumes from its last checkpoint when it is run again.

torchrun --nproc-per-node 2 examples/distributed.py "shards/*.tar" checkpoints

Each record of the tars has a ``jpg`` and a ``cls``. Kill the job at any time, and start it on
another number of ranks: it ends with the same weights, within rounding.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save

import flatbatch as fb


class Weights:
    """The model and its optimiser, as one part of a checkpoint. The loader is another."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.parts = model, optimizer

    def state_dict(self) -> dict[str, Any]:
        return dict(zip(("model", "optimizer"), get_state_dict(*self.parts), strict=True))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        model, optimizer = state["model"], state["optimizer"]
        set_state_dict(*self.parts, model_state_dict=model, optim_state_dict=optimizer)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Trains on any number of ranks.")
    parser.add_argument("data", help="the tars: a folder, glob, brace pattern or URL")
    parser.add_argument("checkpoints", type=Path, help="a folder that all the ranks can reach")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--global-batch", type=int, default=192, help="of all the ranks together")
    parser.add_argument("--lanes", type=int, default=64)
    parser.add_argument("--save-every", type=int, default=1000, help="in steps")
    return parser.parse_args()


def train(options: argparse.Namespace, device: str) -> nn.Module:
    batch_size, left_over = divmod(options.global_batch, dist.get_world_size())
    if left_over:
        raise SystemExit("--global-batch must be a multiple of the number of ranks.")
    image = (
        fb.field("jpg")
        .decode_image()
        .random_resized_crop(32)
        .random_horizontal_flip()
        .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
    )
    data, columns = fb.open(options.data), (image, "cls", "_valid")
    loader = fb.Loader(data, columns, batch_size, shuffle=True, lanes=options.lanes, device=device)

    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 8, stride=8), nn.GELU(), nn.Flatten(), nn.Linear(256, options.classes)
    network = nn.Sequential(*layers).to(device)
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    checkpoint = {"weights": Weights(model, optimizer), "loader": loader}
    # A checkpoint's .metadata is written last, so one that has it is complete.
    if saved := sorted(options.checkpoints.glob("*/.metadata")):
        load(checkpoint, checkpoint_id=saved[-1].parent)
    start = loader.state_dict()
    if dist.get_rank() == 0:
        print(f"starting in epoch {start['epoch']}, after {start['offset']} records", flush=True)

    for _ in range(start["epoch"], options.epochs):
        for step, (images, labels, valid) in enumerate(loader, 1):
            losses = nn.functional.cross_entropy(model(images), labels, reduction="none")
            # Padding adds nothing, and a record weighs the same however a step is divided.
            loss = (losses * valid).sum() / batch_size
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            if step % options.save_every == 0:
                name = "{epoch:04}-{offset:012}".format(**loader.state_dict())
                save(checkpoint, checkpoint_id=options.checkpoints / name)
    return network


def main() -> None:
    options = parse_arguments()
    device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu"
    if device != "cpu":
        torch.cuda.set_device(device)
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    network = train(options, device)
    if dist.get_rank() == 0:
        options.checkpoints.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), options.checkpoints / "final.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
