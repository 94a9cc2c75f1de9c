"""The manual's lists of torchvision's transforms agree with torchvision, and with our ops."""

import enum
import inspect
import re

import pytest
from torchvision.transforms import v2

import flatbatch as fb
from support.files import ROOT

METHODS = {name for name in dir(fb.Expr) if not name.startswith("_")}
TRANSFORMS = {
    name
    for name, value in vars(v2).items()
    if inspect.isclass(value) and issubclass(value, v2.Transform) and value is not v2.Transform
}


def tables():
    """The cells of each row, by the table's heading."""
    sections = (ROOT / "docs/reference/torchvision.md").read_text().split("\n## ")[1:]
    return {
        heading: [line.split("|")[1:-1] for line in lines if line.startswith("| `")]
        for heading, *lines in map(str.splitlines, sections)
    }


TABLES = tables()
TWINS = TABLES["With a twin"]
OTHERS = TABLES["Native, in another form"] + TABLES["Without a twin"]


def quoted(cell):
    return re.findall(r"`(\w+)(?:\(\))?`", cell)


def namesake(transform):
    return next((name for name in METHODS if name.replace("_", "") == transform.lower()), None)


def test_every_transform_is_listed_once():
    listed = [name for first, *_ in TWINS + OTHERS for name in quoted(first)]
    assert sorted(listed) == sorted(TRANSFORMS)


def defaults(function):
    def plain(value):
        value = value.value if isinstance(value, enum.Enum) else value
        return tuple(value) if isinstance(value, list) else value

    return {
        name: plain(each.default) for name, each in inspect.signature(function).parameters.items()
    }


@pytest.mark.parametrize("row", TWINS, ids=lambda row: row[0].strip(" `"))
def test_a_twin_has_its_transforms_arguments_and_defaults(row):
    [transform], [method], excepted = map(quoted, row)
    assert method == namesake(transform)
    ours, theirs = (
        [item for item in defaults(function).items() if item[0] not in ("self", *excepted)]
        for function in (getattr(fb.Expr, method), getattr(v2, transform))
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("row", OTHERS, ids=lambda row: quoted(row[0])[0])
def test_the_other_rows_name_real_ops_and_explain_any_namesake(row):
    named = set(re.findall(r"`(\w+)\(\)`", row[1]))
    assert named <= METHODS
    assert {namesake(transform) for transform in quoted(row[0])} - {None} <= named
