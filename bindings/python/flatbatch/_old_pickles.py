"""Keeps pickles from earlier releases loading. A pickle names classes and functions by module."""

import sys
from types import ModuleType

from ._dataset import constructors, dataset, record
from ._expr import expr
from ._expr.ops import text
from ._loader import preview
from ._user import map_op

# What has moved, by its former module and name. Public classes are pickled as ``flatbatch.Name``.
MOVED: dict[str, dict[str, object]] = {
    "_dataset": {
        "open_source": dataset.open_source,
        "open": constructors.open,
        "range": constructors.range,
        "from_columns": constructors.from_columns,
        "concat": constructors.concat,
    },
    "_expr": {"field": expr.field, "stack": expr.stack, "block_mask": expr.block_mask},
    "_items": {"from_dataset": constructors.from_dataset},
    "_map": {"Function": map_op.MapFunction, "map": expr.map},
    "_ops": {},
    "_ops.text": {"_TokenizerJson": text._TokenizerJson},
    "_preview": {"Preview": preview.Preview},
    "_record": {"Nested": record.Nested},
}


def register() -> None:
    """Makes the former names importable."""
    for path, names in MOVED.items():
        module = f"{__package__}.{path}"
        vars(sys.modules.setdefault(module, ModuleType(module))).update(names)
