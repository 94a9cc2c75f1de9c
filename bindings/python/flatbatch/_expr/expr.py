"""Expressions: a field, and the ops that follow it. They only describe the work."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._errors import SpecError, UnknownOpError, checks_arguments, unknown_name
from .._json import as_json, dtype_name
from .._repr import call_text
from .._user.map_op import MapFunction
from .._user.pillow import OnPillow, TransformFunction
from .ops.array import ArrayOps
from .ops.audio import AudioOps
from .ops.colour import ColourOps
from .ops.floats import FloatOps
from .ops.geometry import GeometryOps
from .ops.masks import MaskOps
from .ops.objects import ObjectOps
from .ops.read import ReadOps
from .ops.scales import ScaleOps
from .ops.speech import SpeechOps
from .ops.text import TextOps
from .transforms.chain import InPython, translate
from .transforms.step import PILLOW_FILTERS


def field(name: str, *alternatives: str) -> Expr:
    """Starts an expression from the first of these fields that each record has."""
    names = (name, *alternatives)
    if not all(isinstance(each, str) for each in names):
        raise SpecError(f"a field's name is a string, not {names!r}.")
    return Expr({"field": names[0] if len(names) == 1 else names})


def as_expr(given: Expr | str, caller: str) -> Expr:
    """``given``, where a string stands for the field of that name."""
    if not isinstance(given, (Expr, str)):
        raise SpecError(f"{caller} takes expressions or fields' names, not {given!r:.80}.")
    return field(given) if isinstance(given, str) else given


def stack(exprs: Iterable[Expr | str]) -> Expr:
    """Views from different chains, as a column of ``[n, B, ...]``. Later ops apply to each."""
    if isinstance(exprs, str) or not isinstance(exprs, Iterable):
        raise SpecError(f"stack takes a list of expressions, not {exprs!r:.80}.")
    return Expr({"stack": [as_expr(each, "stack") for each in exprs]})


@checks_arguments
def features(exprs: Iterable[Expr | str], dtype: Any = "float32") -> Expr:
    """Several numbers as one column of ``[B, n]``, each converted to ``dtype`` as by ``cast``.

    Arrays of one shape are stacked along a new last axis. A ``fill_missing`` right after it fills
    each feature by itself, with one number or with a list of ``n``. Pass ``dtype="int64"`` for ids,
    since float32 holds whole numbers only up to 2**24.
    """
    if isinstance(exprs, str) or not isinstance(exprs, Iterable):
        raise SpecError(f"features takes a list of expressions or names, not {exprs!r:.80}.")
    if isinstance(exprs, (set, frozenset)):
        raise SpecError("features: a set's order differs from run to run.\nPass sorted() of it.")
    inputs = Expr({"inputs": [as_expr(each, "features") for each in exprs]})
    return inputs._then("features", dtype=dtype_name(dtype))


def objects(
    *,
    boxes: Expr | str | None = None,
    labels: Expr | str | None = None,
    masks: Expr | str | None = None,
    keypoints: Expr | str | None = None,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    **others: Expr | str,
) -> Expr:
    """An image's objects: parts that each have a row for every object, and are taken by name.

    They ``follow`` an image as one, and ``sanitize`` drops a row from all of them.

    Args:
        boxes: ``[n, 4]``: left, top, right and bottom, in pixels.
        masks: ``[n, H, W]``.
        keypoints: ``[n, k, 3]``: x, y and visibility, which becomes 0 outside the image.
        flip_pairs: The keypoints that change places in a flip, such as ``[(1, 2), (3, 4)]``.
            Without it, following a flip gives a warning. Pass ``[]`` if there are none.
        others: Any other arrays. Like ``labels``, they are not moved.
    """
    given = {"boxes": boxes, "labels": labels, "masks": masks, "keypoints": keypoints, **others}
    parts: dict[str, Any] = {
        name: as_expr(part, f"objects' {name}") for name, part in given.items() if part is not None
    }
    if flip_pairs is not None:
        parts["flip_pairs"] = as_json(flip_pairs, "flip_pairs")
    return Expr({"objects": parts})


@checks_arguments
def block_mask(
    grid: int | Sequence[int],
    views: int = 2,
    ratio: Sequence[float] = (0.1, 0.5),
    p: float = 0.5,
) -> Expr:
    """iBOT's patch masks, drawn a batch at a time, for ``views`` grids of patches a sample.

    The share ``p`` of them is masked, in blocks, at evenly spaced ratios. ``["masks"]`` is bool
    ``[views * B, patches]``, ``["indices"]`` has the flat indices of the masked patches, and
    ``["weights"]`` has 1 over the number in its mask for each of those.
    """
    arguments = {"grid": grid, "views": views, "ratio": ratio, "p": p}
    return Expr({"block_mask": as_json(arguments, "block_mask")})


@checks_arguments
def map(
    fn: Callable[..., Any],
    *exprs: Expr | str,
    dtype: Any = None,
    shape: Any = None,
    rng: bool = False,
    pil: bool = False,
    key: str | None = None,
) -> Expr:
    """Calls ``fn`` for each sample, in the loader's ``workers``, or else on its threads.

    Args:
        fn: It gets its own copies of the values of ``exprs``: NumPy arrays (images are
            ``[H, W, C]``), numbers or strings. It returns one such value, a tensor or a Pillow
            image, or a dict of them, whose parts are taken with ``["key"]``. Its exception is
            raised as it is, and never skipped. torchvision's transforms do not take arrays, so
            give them ``pil=True``, or use ``transform``.
        dtype: What the result is cast to, or ``str`` or ``bytes``; for a dict, by key. By default,
            that of the first record's result, which is made when the loader is.
        shape: It makes the column dense. ``None`` in it is an extent that varies, and ``()`` is a
            number. By default every extent may vary, so an array gives a ragged column.
        rng: Pass a ``numpy.random.Generator`` last, which is seeded as any op's draws are.
        pil: Pass images as Pillow's.
        key: A promise that the result depends only on the arguments, and a name for this version
            of ``fn``. Then ``cache()``, samplers and batchers may store its results. Change it
            whenever they would change.
    """
    if not callable(fn):
        raise SpecError(f"map takes a function first, not {fn!r:.60}.")
    function = MapFunction(OnPillow(fn) if pil else fn, len(exprs), dtype, shape, rng, key)
    inputs = [as_expr(each, "map") for each in exprs or ["_index"]]
    return Expr({"op": "map", "fn": function}, Expr({"inputs": inputs}))


class Expr(
    ReadOps,
    GeometryOps,
    ScaleOps,
    ColourOps,
    FloatOps,
    MaskOps,
    ObjectOps,
    AudioOps,
    SpeechOps,
    TextOps,
    ArrayOps,
):
    """How a column's values are made. Each op gives a new expression.

    An expression that is used twice is computed once for each sample, random draws included; two
    calls draw independently. Image ops have torchvision's arguments, defaults and pixels.
    """

    __module__ = "flatbatch"
    __slots__ = ("_input", "_op")
    # Without this, Python would iterate for ever through ``__getitem__``.
    __iter__ = None

    def __init__(self, op: dict[str, Any], before: Expr | None = None) -> None:
        # Without ``before``, ``op`` is what a spec's entry starts from, such as a field.
        self._op, self._input = op, before

    def _dependencies(self) -> Iterator[Expr]:
        """The expressions that this one is made from."""
        for given in (self._input, *self._op.values()):
            given = list(given.values()) if isinstance(given, dict) else given
            listed = given if isinstance(given, list) else [given]
            yield from (each for each in listed if isinstance(each, Expr))

    def _then(self, op: str, **arguments: Any) -> Expr:
        arguments = as_json(arguments, op)
        if isinstance(arguments.get("interpolation"), int):
            number = arguments["interpolation"]
            arguments["interpolation"] = PILLOW_FILTERS.get(number, f"Pillow's filter {number}")
        return Expr({"op": op, **arguments}, self)

    def _then_with(self, op: str, exprs: dict[str, Any], **arguments: Any) -> Expr:
        given = {
            name: each if isinstance(each, Expr) else as_json(each, f"{op}: {name}")
            for name, each in exprs.items()
            if each is not None
        }
        return Expr({"op": op, **given, **as_json(arguments, op)}, self)

    def _paired_with(self, other: Expr | str, caller: str) -> Expr:
        return Expr({"inputs": [self, as_expr(other, caller)]})

    @checks_arguments
    def follow(
        self,
        expr: Expr,
        mask: bool = False,
        fill: int | Sequence[int] | None = None,
        *,
        scale: int = 1,
    ) -> Expr:
        """Repeats the geometry that ``expr`` drew, and none of its other ops.

        It moves a second image with the same filter, a mask (``mode="raw"``, or any with
        ``mask=True``) without blending, float ``[n, 4]`` boxes as xyxy, ``fb.objects``, or a second
        clip or array. Masks are padded with 0, which is usually a real class: pass ``fill=255`` to
        ignore the padding. A second image has the leader's fill unless it is given one.

        With ``scale``, this image has that many times the leader's height and width, as in
        super-resolution. Only crops and flips can then be repeated.
        """
        leader = as_expr(expr, "follow")
        for step in count_uses([leader]).keys() - count_uses([self]).keys():
            if isinstance(fn := step._op.get("fn"), TransformFunction) and fn.moves_pixels:
                raise SpecError(
                    f"follow cannot repeat {fn}, which moves pixels in Python.\n"
                    "Move them with native ops, or with one map of the image and its follower."
                )
        if _has_unpaired_keypoints(self) and _may_flip(leader):
            warnings.warn(
                "These keypoints follow a flip, but have no flip_pairs, so a mirrored left eye "
                "would still be called the left.\nName the pairs that change places, as in "
                "fb.objects(keypoints=..., flip_pairs=[(1, 2), (3, 4)]), or pass flip_pairs=[] "
                "if there are none.",
                stacklevel=3,
            )
        op = {"op": "follow", "expr": leader, "mask": bool(mask)}
        op |= {} if scale == 1 else {"scale": as_json(scale, "follow: scale")}
        return Expr(op if fill is None else {**op, "fill": as_json(fill, "follow: fill")}, self)

    @checks_arguments
    def random_iou_crop(
        self,
        objects: Expr,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> Expr:
        """SSD's crop: a random window that overlaps one of the boxes of ``objects`` by enough.

        Give it objects, or boxes, that have followed this image. When they follow the result, a
        box whose centre is outside the window becomes zeros, for ``sanitize`` to drop.
        """
        return self._paired_with(objects, "random_iou_crop")._then(
            "random_iou_crop",
            min_scale=min_scale,
            max_scale=max_scale,
            min_aspect_ratio=min_aspect_ratio,
            max_aspect_ratio=max_aspect_ratio,
            sampler_options=sampler_options,
            trials=trials,
        )

    def cache(self) -> Expr:
        """Keeps this value in the cache folder, for later epochs and other ranks and runs.

        No random op may come before it, nor a ``map`` without a ``key``. A record that changes is
        made afresh.
        """
        return self._then("cache")

    @checks_arguments
    def map(
        self,
        fn: Callable[..., Any],
        *exprs: Expr | str,
        dtype: Any = None,
        shape: Any = None,
        rng: bool = False,
        pil: bool = False,
        key: str | None = None,
    ) -> Expr:
        """Calls ``fn`` with this value, and then those of ``exprs``. See ``flatbatch.map``."""
        return map(fn, self, *exprs, dtype=dtype, shape=shape, rng=rng, pil=pil, key=key)

    @checks_arguments
    def transform(self, transform: Callable[[Any], Any], shape: Any = None) -> Expr:
        """Does what a torchvision (v1 or v2) or timm transform does to this image as Pillow's.

        Each step that has a native twin becomes that op, with the arguments that it has now. Any
        other runs as ``map``. Print the result to see which is which.

        Args:
            transform: A ``Compose``, one transform, or any function of a Pillow image.
            shape: That of the result, if the last step runs in Python, as for ``map``. By default,
                an extent is fixed if it is the same for the first 16 records.
        """
        if not callable(transform) or isinstance(transform, type):
            raise SpecError(
                f"transform takes a transform, such as a Compose, not {transform!r:.60}."
            )
        expr, stages = self, translate(transform, _channels(self))
        if shape is not None and not (stages and isinstance(stages[-1], InPython)):
            raise SpecError("transform: shape is for a last step in Python.\nLeave it out.")
        for stage in stages:
            if isinstance(stage, InPython):
                declared = shape if stage is stages[-1] else None
                function = TransformFunction(stage, declared, stage.finds_size, stage.moves_pixels)
                expr = Expr({"op": "map", "fn": function}, Expr({"inputs": [expr]}))
            else:
                expr = stage.after(expr)
        # An array takes an image's axes only from an op.
        return expr if stages or _channels(self) else expr.pad(0)

    def __repr__(self) -> str:
        """The Python that makes this expression, with long arguments abridged."""
        before, arguments = self._input, dict(self._op)
        if before is None:
            ((start, given),) = arguments.items()
            if start == "block_mask":
                return call_text(start, block_mask, given)
            if start == "objects":
                return call_text(start, objects, given)
            return f"{start}({_reprs(given if isinstance(given, tuple) else [given])})"
        op = arguments.pop("op")
        if op == "get":
            return f"{before!r}[{arguments['key']!r}]"
        if op == "slice":
            return f"{before!r}[{_slice_text(**arguments)}]"
        if op == "map":
            first, *others = before._op["inputs"]
            return f"{first!r}.map({_reprs([arguments['fn'], *others])})"
        if op == "features":
            return call_text(op, features, {"exprs": before._op["inputs"], **arguments})
        if op == "tokenize" and "inputs" in before._op:
            before, arguments["pair"] = before._op["inputs"]
        if op == "random_iou_crop":
            before, guide = before._op["inputs"]
            arguments = {"objects": guide, **arguments}
        return f"{before!r}.{call_text(op, getattr(Expr, op), arguments)}"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            ops = (op for op in dir(Expr) if not op.startswith("_"))
            raise UnknownOpError(unknown_name("op", name, ops))

        def __add__(self, other):
            raise TypeError(
                "an expression has no arithmetic.\nShift and scale numbers with standardize() or "
                "normalize(), and do anything else in map()."
            )

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__


def count_uses(columns: Iterable[Expr]) -> Counter[Expr]:
    """How often each expression in ``columns`` is used, in the order in which they are met."""
    uses: Counter[Expr] = Counter()
    waiting = list(columns)[::-1]
    while waiting:
        expr = waiting.pop()
        uses[expr] += 1
        if uses[expr] == 1:
            waiting += expr._dependencies()
    return uses


def part_names(expr: Expr) -> list[str] | None:
    """The names of the parts of ``expr``, if it is objects."""
    while expr._input is not None and expr._op["op"] in ("follow", "sanitize", "cache", "views"):
        expr = expr._input
    parts = expr._op.get("objects") if expr._input is None else None
    return parts and [name for name, part in parts.items() if isinstance(part, Expr)]


def _channels(image: Expr) -> int | None:
    """The channels of an image, where its ops show them."""
    while image._input is not None:
        if image._op["op"] == "grayscale":
            return int(image._op["num_output_channels"])
        if image._op["op"] == "decode_image":
            return {"gray": 1, "rgb": 3}.get(image._op["mode"])
        image = image._input
    return None


def _has_unpaired_keypoints(expr: Expr) -> bool:
    while expr._input is not None:
        if expr._op["op"] == "get" and expr._op["key"] != "keypoints":
            return False
        expr = expr._input
    parts = expr._op.get("objects", ())
    return expr._op.get("field") == "keypoints" or (
        "keypoints" in parts and "flip_pairs" not in parts
    )


def _may_flip(expr: Expr) -> bool:
    flips = "random_horizontal_flip", "random_vertical_flip"
    return any(each._op.get("op") in flips and each._op["p"] for each in count_uses([expr]))


def _slice_text(axis: int, **given: int) -> str:
    bounds = ":".join(str(given.get(name, "")) for name in ("start", "stop", "step"))
    own = str(given.get("index", bounds.removesuffix(":")))
    return ", ".join([*":" * axis, own] if axis >= 0 else ["...", own, *":" * (-axis - 1)])


def _reprs(values: Iterable[Any]) -> str:
    return ", ".join(repr(value) for value in values)
