"""The manual, the methods of `Expr` and the library's registry have the same ops."""

import inspect
import json
import re

import pytest

import flatbatch as fb
from support.files import ROOT

METHODS = {name for name in dir(fb.Expr) if not name.startswith("_")}


def documented():
    """Each op in the first column of a table in the manual, with its arguments' names."""
    pages = "".join(page.read_text() for page in (ROOT / "docs/reference/ops").glob("*.md"))
    cells = re.findall(r"^\|([^|]*)\|", pages, re.MULTILINE)
    calls = re.findall(r"`(\w+)\(([^`]*)\)`", " ".join(cells))
    flat = [(name, re.sub(r"\([^()]*\)|\[[^]]*\]", "", given)) for name, given in calls]
    return [(name, re.findall(r"(?:^|, )\*?(\w+)", given)) for name, given in flat]


def test_the_manual_lists_every_method_and_no_other():
    assert {name for name, _ in documented()} == METHODS


def test_the_manual_names_arguments_that_exist_in_their_order():
    for name, listed in documented():
        real = inspect.signature(getattr(fb.Expr, name)).parameters
        assert listed == [each for each in real if each in listed], name


def test_every_registered_op_has_a_method():
    registry = (ROOT / "src/ops/registry.rs").read_text()
    registered = set(re.findall(r'entry::<super::\w+>\("(\w+)"\)', registry))
    # The plan itself does two, Python alone has two, and two are written with brackets.
    registered.remove("features")
    assert registered | {"views", "follow", "map", "transform"} == METHODS | {"get", "slice"}


@pytest.mark.parametrize("name", sorted(METHODS - {"map", "transform"}))
def test_a_spec_can_name_every_method(name):
    column = {"field": "_index", "ops": [{"op": name, "nonsense": 0}]}
    with pytest.raises(fb.SpecError, match='there is no argument "nonsense"'):
        fb.Loader.from_json(json.dumps({"source": {"range": 1}, "columns": [column]}))


@pytest.mark.parametrize("name", sorted(METHODS))
def test_a_misspelt_argument_of_any_method_gets_the_nearest_match(name):
    method = getattr(fb.field("x"), name)
    for argument in list(inspect.signature(method).parameters)[-1:]:
        with pytest.raises(fb.SpecError, match=f'Did you mean "{argument}"'):
            method(**{f"{argument}s": 0})
