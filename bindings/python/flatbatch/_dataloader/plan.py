"""Decides, for each pass, which work is native, and makes batches in Python where it is not."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Hashable
from typing import Any

from .._errors import DataError
from .._expr.transforms.step import name_of
from .._user.workers.pool import HAS_WORKERS
from .images import Images, Table
from .tensors import Tensors
from .tree import NotNative, Tree

# Handing a batch to a native loader costs as much as a few small images do in Python.
MIN_ROWS = 8


def _ignore(index: Any) -> None:
    pass


class Plan:
    """How a pass makes its batches. ``loader`` is torch's, with the arguments."""

    def __init__(self, loader: Any, tables: dict[Hashable, Table]) -> None:
        self.loader, self._has_warned = loader, False
        self.images: Images | None = None
        self.tensors: Tensors | None = None
        # Why the dataset runs in Python, and why else batches are made there.
        self.dataset_obstacle, self.obstacles = "", list[str]()
        data = sys.modules["torch.utils.data"]
        if loader.collate_fn not in (data.default_collate, data.default_convert):
            self.obstacles.append(f"collate_fn is {name_of(loader.collate_fn)}")
        elif loader.collate_fn is data.default_convert and loader.batch_sampler is not None:
            self.obstacles.append("collate_fn is default_convert")
        if loader.worker_init_fn is not None and loader.num_workers:
            self.obstacles.append("worker_init_fn needs workers to run in")
        try:
            if loader.batch_sampler is None:
                raise NotNative("batch_size is None, so the dataset makes each batch")
            tree = Tree(loader.dataset)
            if any(type(leaf) is not data.TensorDataset for leaf in tree.leaves):
                self.images = Images(tree, tables)
            elif self.obstacles:
                raise NotNative(self.obstacles[0])
            else:
                self.tensors = Tensors(tree)
            rows = getattr(loader.batch_sampler, "batch_size", None) or MIN_ROWS
            if rows < MIN_ROWS and not self.is_native and self.images and self.images.is_in_memory:
                raise NotNative("its batches are too small to gain from native ops beside Python")
        except NotNative as reason:
            self.images, self.dataset_obstacle = None, str(reason)

    @property
    def is_native(self) -> bool:
        """Whether no Python runs for each sample."""
        if self.images is None or self.obstacles:
            return self.tensors is not None
        return len(self.images.groups) == 1 and self.images.groups[0].gives_tensors

    def make(
        self,
        indices: Any,
        seed: int,
        options: dict[str, Any],
        note: Callable[[Any], None] = _ignore,
    ) -> Any:
        """A batch, from native images if there are any. ``note`` is told each index at work."""
        records = self.images.tree.locate(indices) if self.images else None
        if self.images is None or records is None:
            return self.make_in_python(indices, note)
        try:
            unfinished = self.images.read(records, seed, options)
        except DataError as error:
            return self.make_instead(indices, error)
        samples = []
        for index, finish in zip(indices, unfinished, strict=True):
            note(index)
            samples.append(finish())
        note(None)
        return self.loader.collate_fn(samples)

    def make_in_python(self, indices: Any, note: Callable[[Any], None] = _ignore) -> Any:
        """A batch, just as torch makes it."""
        dataset = self.loader.dataset
        if self.loader.batch_sampler is None:
            note(indices)
            samples = dataset[indices]
        elif _reads_batches(dataset):
            samples = dataset.__getitems__(indices)
        else:
            samples = []
            for index in indices:
                note(index)
                samples.append(dataset[index])
        note(None)
        return self.loader.collate_fn(samples)

    def make_instead(self, indices: Any, error: DataError) -> Any:
        """A batch that the library refused. Pillow reads a few more files, or raises as usual."""
        cause = str(error).partition("\n")[0].partition("): ")[2] or str(error)
        cause = cause.replace("but its column is uint8", "which Pillow clamps if they are grey")
        try:
            batch = self.make_in_python(indices)
        except Exception as theirs:
            # Pillow's errors seldom name the file.
            raise theirs from DataError(cause)
        if not self._has_warned:
            self._has_warned = True
            message = f"{cause}\nEach batch with such a file is made by Pillow, which is slower."
            warnings.warn(message, stacklevel=2)
        return batch

    def explain(self) -> str:
        """A line for each part: where it runs, and why."""
        workers = self.loader.num_workers if HAS_WORKERS else 0
        dataset = _outline(self.loader.dataset)
        python = f"in {workers} worker{'s' * (workers > 1)}" if workers else "in this process"
        if self.tensors is not None:
            return f"{dataset}: native, with one gather from each tensor for a batch"
        if self.images is None:
            return f"{dataset}: Python, {python}, because {self.dataset_obstacle}"
        lines = [f"{dataset}: native, {'on threads' if self.is_native else python}"]
        for group in self.images.groups:
            if group.done:
                ops = ", ".join(op.op for op in group.native.ops) or "no op"
                lines.append(f"{', '.join(map(name_of, group.done))}: native, as {ops}")
            if group.rest:
                steps = ", ".join(map(name_of, group.rest))
                lines.append(f"{steps}: Python, {python}, because {group.native.obstacle}")
            if group.target_transform is not None:
                lines.append(f"target_transform: Python, {python}")
        if not self.is_native:
            reasons = self.obstacles + ["the datasets' transforms differ"] * (
                len(self.images.groups) > 1
            )
            because = f", because {' and '.join(reasons)}" if reasons else ""
            lines.append(f"Collating: Python, {python}{because}")
        return "\n".join(lines)


def _reads_batches(dataset: Any) -> bool:
    """Whether ``dataset`` has a ``__getitems__`` that is more than a loop over its items."""
    while type(dataset) is sys.modules["torch.utils.data"].Subset:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def _outline(dataset: Any) -> str:
    data, name = sys.modules["torch.utils.data"], type(dataset).__name__
    if type(dataset) is data.ConcatDataset:
        return f"{name}({', '.join(dict.fromkeys(map(_outline, dataset.datasets)))})"
    return f"{name}({_outline(dataset.dataset)})" if type(dataset) is data.Subset else name
