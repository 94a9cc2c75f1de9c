"""One step of a transform: which library's it is, and the op that stands for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._errors import SpecError
from ..._json import as_json

if TYPE_CHECKING:
    from ..expr import Expr

V1, V2, TIMM = "v1", "v2", "timm"
PACKAGES = {
    "torchvision.transforms.v2.": V2,
    "torchvision.transforms.": V1,
    "timm.data.": TIMM,
    "torch.nn.modules.container": "torch",
}
FILTERS = {"nearest", "bilinear", "bicubic", "lanczos", "box"}
PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}


class NoTwin(Exception):
    """A step has no op that equals it. The message says why, and follows the step's name."""


class Twin(NamedTuple):
    """A method of ``Expr``, and its arguments."""

    op: str
    arguments: dict[str, Any]

    def after(self, expr: Expr) -> Expr:
        result: Expr = getattr(expr, self.op)(**self.arguments)
        return result


def twin(op: str, **arguments: Any) -> Twin:
    try:
        return Twin(op, as_json(arguments, op))
    except SpecError:
        raise NoTwin("has an argument that is not a plain number") from None


def name_of(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def class_of(step: Any) -> tuple[str, str]:
    """The library and the class of ``step``. A subclass, or a patched step, has no library."""
    kind = type(step)
    library = next((v for k, v in PACKAGES.items() if kind.__module__.startswith(k)), "")
    own = getattr(step, "__dict__", {})
    is_patched = own.get("_forward_hooks") or own.get("_forward_pre_hooks")
    is_patched = is_patched or any(callable(getattr(kind, name, None)) for name in own)
    return "" if is_patched else library, kind.__name__


def flatten(transform: Any) -> Iterator[Any]:
    """The steps of ``transform``, which may be nested sequences of them."""
    library, name = class_of(transform)
    if (library, name) == ("torch", "Sequential"):
        members = list(transform)
    elif library in (V1, V2) and (
        name == "Compose" or (name == "RandomApply" and transform.p >= 1)
    ):
        members = transform.transforms
    else:
        yield transform
        return
    for member in members:
        yield from flatten(member)


def filter_name(interpolation: Any) -> str:
    """The name of a filter, given as torchvision's mode, Pillow's number or text."""
    value = getattr(interpolation, "value", interpolation)
    name = "nearest" if value == "nearest-exact" else PILLOW_FILTERS.get(value, value)
    if name not in FILTERS:
        raise NoTwin(f"has the filter {value!r}, which no op has")
    return str(name)


def levels(fill: Any) -> int | list[int]:
    """A ``fill`` as whole levels."""
    if isinstance(fill, Mapping):
        if set(fill) != {"others"}:
            raise NoTwin("has a fill for each type, which no op has")
        fill = fill["others"]
    listed = list(fill) if isinstance(fill, (list, tuple)) else [fill or 0]
    if not all(level in range(256) for level in listed):
        raise NoTwin(f"has the fill {fill!r}, which is not in whole levels")
    return int(listed[0]) if len(listed) == 1 else [int(level) for level in listed]
