"""Trains a small network, on a GPU if there is one.

python examples/train.py           on stripes that it draws itself
python examples/train.py FOLDER    on a folder of images, with a folder in it for each class
"""

import argparse

import numpy as np
import torch
from torch import nn

import flatbatch as fb

PATTERNS = 3


def stripes(count: int = 384, side: int = 48) -> fb.Dataset:
    """Noisy stripes that run across, run down, or cross each other. The label says which."""
    across, down = np.indices((side, side, 1))[:2] // 4 % 2
    labels = np.arange(count) % PATTERNS
    noise = np.random.default_rng(0).integers(0, 128, (count, side, side, 3))
    images = 128 * np.stack([across, down, across ^ down])[labels] + noise
    return fb.from_columns({"image": images.astype(np.uint8), "label": labels})


def network(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, classes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network.")
    parser.add_argument("folder", nargs="?", help="images, in a folder for each class")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--size", type=int, default=32, help="the side of each crop")
    options = parser.parse_args()

    if options.folder:
        data = fb.open(options.folder)
        picture, classes = fb.field("image").decode_image(), len(data.classes)
    else:
        data, picture, classes = stripes(), fb.field("image"), PATTERNS
    image = (
        picture.random_resized_crop(options.size, scale=(0.5, 1.0))
        .random_horizontal_flip()
        .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = fb.Loader(
        data, (image, "label"), batch_size=32, shuffle=True, normalize_on="device", device=device
    )

    torch.manual_seed(0)
    model = network(classes).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(options.epochs):
        total = torch.zeros((), device=device)
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            total += loss.detach()
        print(f"epoch {epoch} on {device}: loss {total.item() / len(loader):.4f}")


if __name__ == "__main__":
    main()
