"""Trains a small network with Lightning Fabric, and resumes from its checkpoint if there is one.

python examples/train_fabric.py CHECKPOINT [--devices 2]
"""

import argparse
from pathlib import Path

import torch
from lightning.fabric import Fabric
from train import PATTERNS, network, stripes

import flatbatch as fb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    fabric = Fabric(devices=options.devices)
    fabric.launch()
    fabric.seed_everything(0)
    image = fb.field("image").random_resized_crop(32, scale=(0.5, 1.0)).normalize(0.5, 0.25)
    # It finds its rank and shuffles each epoch by itself, so it needs no setup_dataloaders.
    loader = fb.Loader(
        stripes(), (image, "label"), 32 // fabric.world_size, shuffle=True, device=fabric.device
    )
    model = network(PATTERNS)
    model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters(), lr=3e-3))

    state = {"model": model, "optimizer": optimizer, "loader": loader}
    if options.checkpoint.exists():
        fabric.load(options.checkpoint, state)
    for epoch in range(loader.state_dict()["epoch"], options.epochs):
        total = torch.zeros((), device=fabric.device)
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            fabric.backward(loss)
            optimizer.step()
            total += loss.detach() / len(loader)
        fabric.print(f"epoch {epoch}: loss {fabric.all_reduce(total):.4f}")
        fabric.save(options.checkpoint, state)


if __name__ == "__main__":
    main()
