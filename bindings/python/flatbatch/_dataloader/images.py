"""Datasets of images: the native part of their transforms, and the steps that Python has left."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from .._dataset.constructors import from_columns
from .._dataset.dataset import Dataset
from .._errors import Error, SpecError
from .._expr.expr import Expr
from .._expr.transforms.chain import Form, Native, native_prefix
from .._expr.transforms.step import flatten, name_of
from .._user.workers.seeding import sample_seed
from . import stored_images
from .reader import Reader
from .stored_images import StoredImages
from .tree import Indices, NotNative, Tree


class Table:
    """Images in a native dataset. It lasts for as long as they stay the same."""

    def __init__(self, parts: list[StoredImages]) -> None:
        lists = [part.images for part in parts]
        if len(lists) > 1:
            is_paths = isinstance(lists[0], list)
            lists = [
                [path for each in lists for path in each] if is_paths else np.concatenate(lists)
            ]
        try:
            self.data: Dataset = from_columns({"image": lists[0]})
        except Error as error:
            raise NotNative(f"its images cannot be listed: {_cause(error)}") from None
        self._image, self._check = parts[0].image(), stored_images.depth_check(lists[0])
        # Why each list of ops was refused, or nothing, and a reader that no pass is using.
        self._refusals: dict[str, str] = {}
        self._idle: tuple[str, Reader] | None = None

    def columns(self, native: Native) -> tuple[Expr, ...]:
        image = self._image
        for op in native.ops:
            image = op.after(image)
        # An array takes an image's axes only from an op.
        image = image if native.ops else image.pad(0)
        return (image,) if self._check is None else (image, self._check)

    def refusal(self, native: Native) -> str:
        """Why the library does not take these ops, if it does not."""
        if (key := repr(native.ops)) not in self._refusals:
            self._refusals = dict(list(self._refusals.items())[-16:])
            try:
                Reader(self.data, self.columns(native), {"threads": 1}).close()
                self._refusals[key] = ""
            except SpecError as error:
                self._refusals[key] = _cause(error)
        return self._refusals[key]

    def borrow(self, native: Native, options: dict[str, Any]) -> Reader:
        idle, self._idle = self._idle, None
        if idle and idle[1].process == os.getpid():
            if (idle[0], idle[1].options) == (repr(native.ops), options):
                return idle[1]
            idle[1].close()
        return Reader(self.data, self.columns(native), options)

    def give_back(self, native: Native, reader: Reader) -> None:
        self._idle = repr(native.ops), reader


def _cause(error: Error) -> str:
    return str(error).partition("\n")[0].rpartition("): ")[2].rstrip(".")


class Group:
    """Datasets that share a table and a transform."""

    def __init__(self, table: Table, steps: list[Any], channels: int, relabel: Any) -> None:
        self.table, self.target_transform = table, relabel
        native = native_prefix(steps, channels)
        while native.steps and (refusal := table.refusal(native)):
            obstacle = f"{name_of(steps[native.steps - 1])} is refused by its twin: {refusal}"
            native = native_prefix(steps[: native.steps - 1], channels)._replace(obstacle=obstacle)
        self.native, self.done, self.rest = native, steps[: native.steps], steps[native.steps :]

    @property
    def gives_tensors(self) -> bool:
        """Whether its samples are finished natively, so that a batch needs no Python."""
        has_python = self.rest or self.target_transform is not None
        return not has_python and self.native.form is not Form.PILLOW

    def read(self, rows: list[int], seed: int, options: dict[str, Any]) -> list[Any]:
        """The image in each of the table's ``rows``, as the next step of its transform takes it."""
        reader = self.table.borrow(self.native, options)
        try:
            reader.start([rows], seed)
            images = list(reader.take())
        finally:
            self.table.give_back(self.native, reader)
        if self.native.form is Form.PILLOW:
            return [_as_pillow(image.numpy()) for image in images]
        wrap = sys.modules["torchvision.tv_tensors"].Image if self.native.is_wrapped else None
        return images if wrap is None else [wrap(image) for image in images]

    def finish(self, image: Any, label: Any) -> tuple[Any, Any]:
        for step in self.rest:
            image = step(image)
        return image, label if self.target_transform is None else self.target_transform(label)


class Images:
    """The known image datasets of a tree, as they are now. ``tables`` is kept between passes."""

    def __init__(self, tree: Tree, tables: dict[Hashable, Table]) -> None:
        parts = [stored_images.read(leaf) for leaf in tree.leaves]
        self.tree, self._signature = tree, self._read_signature(tree)
        members: dict[Hashable, list[int]] = {}
        for number, (leaf, part) in enumerate(zip(tree.leaves, parts, strict=True)):
            if len(part.labels):
                members.setdefault((part.layout, _work(leaf, part.channels)), []).append(number)
        self.is_in_memory = all(part.layout is not None for part in parts)
        self.labels = np.concatenate([part.labels for part in parts])
        # Each leaf's group, and what turns its records' numbers into rows of the group's table.
        self._group_of, self._shifts = np.zeros((2, len(parts)), np.int64)
        self.groups: list[Group] = []
        keys = [tuple(parts[n].fingerprint() for n in numbers) for numbers in members.values()]
        for stale in tables.keys() - keys:
            del tables[stale]
        for key, numbers in zip(keys, members.values(), strict=True):
            if key not in tables:
                tables[key] = Table([parts[number] for number in numbers])
            rows, leaf, channels = 0, tree.leaves[numbers[0]], parts[numbers[0]].channels
            for number in numbers:
                self._group_of[number] = len(self.groups)
                self._shifts[number] = rows - tree.starts[number]
                rows += len(parts[number].labels)
            self.groups.append(Group(tables[key], _steps(leaf), channels, leaf.target_transform))
        if not any(group.native.ops or group.gives_tensors for group in self.groups):
            obstacle = next((group.native.obstacle for group in self.groups), "")
            raise NotNative(obstacle or "the transform has no step with a native twin")

    def rows(self, records: Indices) -> Indices:
        """Each record's row in its group's table."""
        return records + self._shifts[self.tree.leaves_of(records)]

    def read(self, records: Indices, seed: int, options: dict[str, Any]) -> list[Callable[[], Any]]:
        """Does the native work for ``records``, and gives a function that finishes each sample."""
        groups, rows = self._group_of[self.tree.leaves_of(records)], self.rows(records)
        images = {
            n: iter(self.groups[n].read(rows[groups == n].tolist(), sample_seed(seed, n), options))
            for n in set(groups.tolist())
        }
        return [
            partial(self.groups[number].finish, next(images[number]), label)
            for number, label in zip(groups.tolist(), self.labels[records].tolist(), strict=True)
        ]

    def is_current(self) -> bool:
        """Whether the datasets still have the attributes and the transforms that were read."""
        return self._signature == self._read_signature(self.tree)

    @staticmethod
    def _read_signature(tree: Tree) -> list[Any]:
        names = ("samples", "data", "targets", "loader")
        return [
            (_work(leaf, None), [id(getattr(leaf, name, None)) for name in names])
            for leaf in tree.leaves
        ]


def _as_pillow(planes: Any) -> Any:
    """Pillow interleaves planes several times as fast as NumPy does."""
    image = sys.modules["PIL.Image"]
    bands = [image.fromarray(plane) for plane in planes]
    return image.merge("RGB", bands) if len(bands) == 3 else bands[0].copy()


def _steps(dataset: Any) -> list[Any]:
    return [] if dataset.transform is None else list(flatten(dataset.transform))


def _work(dataset: Any, channels: int | None) -> Hashable:
    """What is equal for two datasets that do the same to their records."""
    steps = _steps(dataset)
    native = native_prefix(steps, channels)
    rest = tuple(map(id, [*steps[native.steps :], dataset.target_transform]))
    return repr(native.ops), native.form, native.is_wrapped, rest
