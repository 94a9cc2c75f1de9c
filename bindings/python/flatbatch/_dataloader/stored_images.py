"""torchvision's datasets whose ``__getitem__`` is known: their images and labels, as arrays."""

import os
import sys
import zlib
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._expr.expr import Expr, field
from .._expr.transforms.step import name_of
from .tree import Indices, NotNative

FOLDERS = {"ImageFolder", "DatasetFolder", "ImageNet"}
COLOUR = {"CIFAR10", "CIFAR100"}
GREY = {"MNIST", "FashionMNIST", "KMNIST", "EMNIST"}
# How many files, across a folder, are looked at for grey of over 8 bits.
EXAMPLES = 16
# Files that never have such grey, or that Pillow scales as flatbatch does.
SHALLOW = (".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".avif")


class StoredImages(NamedTuple):
    """``images`` is a list of paths, or an array of ``[N, H, W]`` or ``[N, H, W, 3]`` levels."""

    images: Any
    labels: Indices
    channels: int

    @property
    def layout(self) -> Hashable:
        """What datasets must share to be one table."""
        return None if isinstance(self.images, list) else self.images.shape[1:]

    def fingerprint(self) -> Hashable:
        """It changes when the images do, as when a user edits ``samples`` between epochs."""
        if isinstance(self.images, list):
            return hash(tuple(self.images)), os.getcwd()
        return zlib.crc32(np.ascontiguousarray(self.images).reshape(-1).data), self.images.shape

    def image(self) -> Expr:
        """What the dataset gives its transform."""
        stored = field("image")
        return stored.read_file(".").decode_image() if isinstance(self.images, list) else stored


def depth_check(images: Any) -> Expr | None:
    """A column that reads only a header, and fails on over 8 bits, so that Pillow takes the batch.

    There is none where no file can need it, or where it would fail on a folder's deep colour.
    """
    others = [path for path in images if not _is_shallow(path)] if isinstance(images, list) else []
    if len(others) <= EXAMPLES and not any(map(_is_deep_grey, others)):
        return None
    if any(";16" in _modes(path)[1] for path in _examples(images)):
        return None
    return field("image").read_file(".").decode_image(mode="raw", dtype="uint8").shape()


def read(dataset: Any) -> StoredImages:
    """The records of one of the known datasets. A subclass may do anything, so it is not one."""
    kind = type(dataset)
    name, known = kind.__name__, FOLDERS | COLOUR | GREY
    if not _is_torchvision(kind) or name not in known:
        bases = [c.__name__ for c in kind.__mro__ if _is_torchvision(c) and c.__name__ in known]
        raise NotNative(
            f"{name} is a subclass of {bases[0]}" if bases else f"{name} is Python code"
        )
    if not _is_torchvision(kind.__getitem__) or hasattr(dataset, "__getitems__"):
        raise NotNative(f"{name} has been patched")
    if name in FOLDERS:
        return _folder(dataset)
    try:
        images = np.asarray(dataset.data)
    except (TypeError, ValueError):
        images = np.zeros(())
    pixel = (3,) if name in COLOUR else ()
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] != pixel:
        raise NotNative(f"the data of {name} is not an array of images")
    labels = dataset.targets
    if name in GREY and hasattr(labels, "__array__"):
        labels = np.asarray(labels).astype(np.int64)
    return StoredImages(images, _labels(labels, len(images)), 3 if pixel else 1)


def _is_torchvision(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("torchvision.datasets.")


def _folder(dataset: Any) -> StoredImages:
    loader, folder = dataset.loader, sys.modules["torchvision.datasets.folder"]
    is_pillow = _is_torchvision(folder.pil_loader) and _is_torchvision(loader)
    if name_of(loader) == "default_loader":
        is_pillow = is_pillow and sys.modules["torchvision"].get_image_backend() == "PIL"
    if not is_pillow or name_of(loader) not in ("default_loader", "pil_loader"):
        raise NotNative(f"the dataset reads its files with {name_of(loader)}")
    paths = [path for path, _ in dataset.samples]
    if not all(issubclass(kind, (str, os.PathLike)) for kind in set(map(type, paths))):
        raise NotNative("the dataset's samples are not paths")
    for path in _examples(paths):
        if _is_deep_grey(path):
            raise NotNative(f"{path} has over 8 bits, which Pillow clamps and flatbatch scales")
    return StoredImages(paths, _labels([label for _, label in dataset.samples], len(paths)), 3)


def _examples(paths: list[Any]) -> list[Any]:
    return paths[:: max(len(paths) // EXAMPLES, 1)]


def _is_shallow(path: Any) -> bool:
    return str(path).lower().endswith(SHALLOW)


def _is_deep_grey(path: Any) -> bool:
    return _modes(path)[0].startswith(("I", "F"))


def _modes(path: Any) -> tuple[str, str]:
    """Pillow's mode for a file that may have over 8 bits, and how its samples are stored."""
    if not _is_shallow(path):
        # A bad file is reported with its batch.
        with suppress(Exception), sys.modules["PIL.Image"].open(path) as image:
            return image.mode, str(image.tile[:1])
    return "", ""


def _labels(labels: Any, records: int) -> Indices:
    is_array = isinstance(labels, np.ndarray) and labels.ndim == 1
    kinds = {labels.dtype.type} if is_array else set(map(type, labels))
    if not kinds <= {int, np.int64} or len(labels) < records:
        raise NotNative("the dataset's labels are not a whole number for each image")
    return np.array(labels[:records], np.int64)
