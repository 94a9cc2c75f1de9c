"""The package's modules, and its subpackages, import each other without a cycle."""

import ast
import importlib.util
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import flatbatch as fb

PACKAGE = Path(fb.__file__).parent


def run_time_imports(node):
    """Each import under ``node``, even in a function, but for those under ``TYPE_CHECKING``."""
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from run_time_imports(child)


def import_graph(folder):
    """The modules of the package in ``folder``, each with those of them that it imports."""
    files = {}
    for file in folder.rglob("*.py"):
        name = ".".join(file.relative_to(folder.parent).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = file, name.rpartition(".")[0]
    graph = {module: set() for module in files}
    for module, (file, package) in files.items():
        for node in run_time_imports(ast.parse(file.read_text())):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{name}" if f"{base}.{name}" in files else base for name in names]
            graph[module] |= files.keys() & names
    return graph


def test_no_module_is_in_an_import_cycle():
    graph = import_graph(PACKAGE)
    assert "flatbatch._dataset.dataset" in graph["flatbatch._loader.loader"]
    TopologicalSorter(graph).prepare()


def test_no_two_subpackages_import_each_other():
    def subpackage(module):
        return ".".join(module.split(".")[:2])

    sorter = TopologicalSorter()
    for module, imported in import_graph(PACKAGE).items():
        sorter.add(subpackage(module), *set(map(subpackage, imported)) - {subpackage(module)})
    sorter.prepare()


@pytest.mark.parametrize(
    "source",
    [
        "from . import a",
        "import planted.a",
        "def f():\n    from .a import x",
        "if TYPE_CHECKING:\n    pass\nelse:\n    from planted.a import x",
    ],
)
def test_a_planted_cycle_is_caught(source, tmp_path):
    (folder := tmp_path / "planted").mkdir()
    (folder / "a.py").write_text("from .b import y")
    (folder / "b.py").write_text(source)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(folder)).prepare()
