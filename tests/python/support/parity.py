"""Compares ``fb.DataLoader`` with torch's."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pytest
import torch

import flatbatch as fb


def assert_same(ours, theirs, tolerance=0):
    """The same types, dtypes, shapes and values, however they nest."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, (torch.Tensor, np.ndarray)):
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
    elif isinstance(theirs, Mapping):
        assert_same(list(ours.items()), list(theirs.items()), tolerance)
    elif dataclasses.is_dataclass(theirs):
        assert_same(vars(ours), vars(theirs), tolerance)
    elif isinstance(theirs, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert ours == theirs


def assert_as_torch(dataset, options=dict, tolerance=0, **more):
    """Two epochs are the same, and leave torch's generator alike. It gives flatbatch's loader.

    ``options`` makes the arguments that each loader must have its own of.
    """
    runs = []
    for kind in (torch.utils.data.DataLoader, fb.DataLoader):
        torch.manual_seed(7)
        loader = kind(dataset, **options(), **more)
        runs.append([list(loader), list(loader), torch.rand(1)])
    assert_same(runs[1], runs[0], tolerance)
    assert runs[0][0]
    return loader


def with_workers(names, *usual):
    """Each name with no workers and with two. Forking is slow, so most of those are long."""
    return [(name, 0) for name in names] + [
        pytest.param(name, 2, marks=() if name in usual else pytest.mark.long) for name in names
    ]
