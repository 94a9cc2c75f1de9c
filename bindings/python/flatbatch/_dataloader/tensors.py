"""``TensorDataset``: a batch is one gather from each tensor, which is never copied as a whole."""

import sys
from typing import Any

import numpy as np

from .tree import Indices, NotNative, Tree


class Tensors:
    """The ``TensorDataset``s of a tree."""

    def __init__(self, tree: Tree) -> None:
        torch, self.tree = sys.modules["torch"], tree
        tensors = [tensor for leaf in tree.leaves for tensor in leaf.tensors]
        if not all(type(t) is torch.Tensor and t.layout == torch.strided for t in tensors):
            raise NotNative("a TensorDataset holds something other than plain tensors")
        if any(tensor.is_nested or tensor.is_quantized for tensor in tensors):
            raise NotNative("a TensorDataset holds nested or quantized tensors")
        types = {tuple((t.dtype, t.shape[1:], t.device) for t in n.tensors) for n in tree.leaves}
        if len(types) > 1:
            raise NotNative("the TensorDatasets differ in their shapes or dtypes")
        rows = (tensor[:1] for tensor in tree.leaves[0].tensors)
        self.row_bytes: int = sum(row.numel() * row.element_size() for row in rows)
        self.is_plain = all(t.device.type == "cpu" and not t.requires_grad for t in tensors)

    def gather(self, records: Indices) -> list[Any]:
        """What ``default_collate`` makes of these records."""
        torch, tree = sys.modules["torch"], self.tree
        if len(tree.leaves) == 1:
            return [_select(tensor, records) for tensor in tree.leaves[0].tensors]
        which = tree.leaves_of(records)
        parts = [
            [_select(t, records[which == n] - tree.starts[n]) for t in tree.leaves[n].tensors]
            for n in np.unique(which)
        ]
        places = np.argsort(np.argsort(which, kind="stable"))
        return [_select(torch.cat(column), places) for column in zip(*parts, strict=True)]


def _select(tensor: Any, rows: Indices) -> Any:
    index = sys.modules["torch"].from_numpy(rows)
    return tensor.index_select(0, index if tensor.is_cpu else index.to(tensor.device))
