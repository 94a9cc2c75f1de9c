"""Divides a transform's steps into native ops and runs of Python.

What a step does depends on what it gets: a resize rounds differently on a tensor than on a Pillow
image. So the steps are read in order, keeping track of the form that the image would have.
"""

from __future__ import annotations

import enum
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..._user.torchvision import TransformError
from . import timm, torchvision
from .step import TIMM, V1, V2, NoTwin, Twin, class_of, flatten, name_of, twin


class Form(enum.Enum):
    PILLOW = enum.auto()
    # A uint8 tensor.
    LEVELS = enum.auto()
    # A tensor of levels over 255. No op has divided yet, so the image can still be cropped.
    UNIT = enum.auto()
    FLOATS = enum.auto()


TO_UNIT = {(V1, "ToTensor"), (V2, "ToTensor"), (TIMM, "MaybeToTensor")}
TO_LEVELS = {(V1, "PILToTensor"), (V2, "PILToTensor"), (TIMM, "MaybePILToTensor"), (V2, "ToImage")}
FLIPS = {"random_horizontal_flip", "random_vertical_flip"}
# The ops that only copy pixels, and so give the same on a tensor.
COPIES = {"center_crop", "random_crop", "pad"}
# The ops whose result has one size for all images.
SIZED = {"center_crop", "random_crop", "random_resized_crop"}
# Transforms without a twin that give a Pillow image of the same mode for one.
KEEP_PILLOW = {"AugMix", "AugMixAugment", "AutoAugment", "ElasticTransform", "JPEG"}
KEEP_PILLOW |= {"RandomChannelPermutation", "RandAugment", "ResizeKeepRatio", "CenterCropOrPad"}
CONTAINERS = {"Compose", "RandomApply", "RandomChoice", "RandomOrder"}
MOVES_PIXELS = re.compile(
    "Crop|Flip|Rotat|Affine|Perspective|Elastic|Aug|Size|Resize|Pad|Zoom|Scale"
)


class Native(NamedTuple):
    """The first steps of a transform as ops, and what the steps after them would be given."""

    twins: tuple[Twin, ...] = ()
    # How many steps they stand for, and why the next one is not among them.
    steps: int = 0
    obstacle: str = ""
    form: Form = Form.PILLOW
    channels: int | None = None
    # Whether the tensor is a ``tv_tensors.Image``.
    is_wrapped: bool = False

    @property
    def ops(self) -> list[Twin]:
        return [*self.twins, twin("to_float")] if self.form is Form.UNIT else [*self.twins]

    def then(self, *twins: Twin, **changes: Any) -> Native:
        return self._replace(twins=(*self.twins, *twins), **changes)


def native_prefix(steps: Sequence[Any], channels: int | None) -> Native:
    """As many of ``steps`` as ops can do, from a Pillow image of so many ``channels``."""
    native = Native(channels=channels)
    for step in steps:
        try:
            native = _advance(native, step)._replace(steps=native.steps + 1)
        except NoTwin as reason:
            return native._replace(obstacle=f"{name_of(step)} {reason}")
    return native


def _advance(native: Native, step: Any) -> Native:
    kind = library, name = class_of(step)
    is_pillow = native.form is Form.PILLOW
    if not library:
        raise NoTwin("is your own code")
    if kind in TO_UNIT | TO_LEVELS:
        if not is_pillow and library == V1:
            raise NoTwin("gets a tensor")
        if kind in TO_UNIT and str(sys.modules["torch"].get_default_dtype()) != "torch.float32":
            raise NoTwin("gives torch's default dtype, which is not float32")
        form = native.form if not is_pillow else Form.UNIT if kind in TO_UNIT else Form.LEVELS
        return native.then(form=form, is_wrapped=native.is_wrapped or name == "ToImage")
    if kind in ((V2, "Identity"), (V2, "ToPureTensor")):
        return native.then(is_wrapped=native.is_wrapped and name == "Identity")
    if kind == (V2, "RGB") and native.channels and native.form is not Form.FLOATS:
        expand = [twin("grayscale", num_output_channels=3)] * (native.channels == 1)
        return native.then(*expand, channels=3)
    keeps_levels = native.form is Form.LEVELS or (is_pillow and library == V2)
    if name == "ToPILImage" and step.mode is None and keeps_levels:
        return native.then(form=Form.PILLOW, is_wrapped=False)
    if name in ("ToDtype", "ConvertImageDtype") and not is_pillow:
        return _convert(native, step)
    if name == "Normalize" and native.form is Form.UNIT:
        op = twin("normalize", mean=step.mean, std=step.std)
        each = {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in op[1].items()}
        is_wrapped = native.is_wrapped and library == V2
        return native.then(twin(op.op, **each), form=Form.FLOATS, is_wrapped=is_wrapped)
    if name == "Normalize":
        raise NoTwin("has a twin only on levels that have been divided by 255")
    op = timm.twin_of(step) if library == TIMM else torchvision.twin_of(step, native.channels)
    if is_pillow:
        if op.op == "random_erasing":
            raise NoTwin("has a twin only on a tensor")
        return native.then(op, channels=op.arguments.get("num_output_channels", native.channels))
    return _on_tensor(native.then(is_wrapped=native.is_wrapped and library == V2), op)


def _convert(native: Native, step: Any) -> Native:
    dtype = str(step.dtype).removeprefix("torch.")
    if dtype == ("uint8" if native.form is Form.LEVELS else "float32"):
        return native
    if dtype == "float32" and getattr(step, "scale", True):
        return native.then(form=Form.UNIT, is_wrapped=native.is_wrapped and class_of(step)[0] == V2)
    raise NoTwin("has a twin only for scaling to float32")


def _on_tensor(native: Native, op: Twin) -> Native:
    if op.op == "random_erasing":
        if native.form is Form.LEVELS:
            return native.then(op)
        return native._replace(twins=(*native.ops, op), form=Form.FLOATS)
    # A fill is in the tensor's own units.
    has_fill = native.form is Form.UNIT and op.arguments.get("fill", 0) != 0
    if op.op in FLIPS or (op.op in COPIES and native.form is not Form.FLOATS and not has_fill):
        return native.then(op)
    raise NoTwin("gets a tensor, and its twin is exact on Pillow images: put it before the tensor")


class InPython:
    """Steps that run in Python, from a Pillow image."""

    def __init__(self, steps: Sequence[Any], later: Native | None) -> None:
        """``later`` has the ops that take its result, if any."""
        self.steps, self._gives_pillow = list(steps), later is not None
        self.__name__ = " + ".join(map(name_of, steps))
        self.finds_size = not (later and any(map(_fixes_size, later.twins)))
        self.moves_pixels = _moves_pixels(steps)

    def __call__(self, image: Any) -> Any:
        for step in self.steps:
            image = step(image)
        mode = getattr(image, "mode", None) if hasattr(image, "getbands") else None
        if self._gives_pillow and mode not in ("L", "RGB", "RGBA"):
            raise TransformError(
                f"{self.__name__} gave {f'a {mode} image' if mode else type(image).__name__}, but "
                "the native ops after it need a Pillow image in L, RGB or RGBA.\n"
                "To run the whole transform in Python, use map(transform, pil=True)."
            )
        return image


def translate(transform: Any, channels: int | None) -> list[Twin | InPython]:
    """What does the work of ``transform`` on a Pillow image, in order."""
    steps, stages = list(flatten(transform)), list[Twin | InPython]()
    while (native := native_prefix(steps, channels)).steps < len(steps):
        # Python must start from a Pillow image, so it takes over any steps on tensors.
        while native.form is not Form.PILLOW:
            native = native_prefix(steps[: native.steps - 1], channels)
        steps, channels = steps[native.steps :], None
        count, later = _python_run(steps)
        stages += [*native.ops, InPython(steps[:count], later)]
        steps = steps[count:]
    return stages + native.ops


def _python_run(steps: Sequence[Any]) -> tuple[int, Native | None]:
    """How many of ``steps`` run in Python, and the ops that can take over then."""
    is_pillow = True
    for count in range(1, len(steps)):
        is_pillow = is_pillow and _keeps_pillow(steps[count - 1])
        later = native_prefix(steps[count:], None)
        # A user's step may give anything, unless the steps after it take only Pillow images.
        kinds = [class_of(step) for step in steps[count : count + later.steps]]
        needs_pillow = any(kind in kinds[1:] for kind in ((V1, "ToTensor"), (V1, "PILToTensor")))
        is_usable = later.steps == len(steps) - count or later.form is Form.PILLOW
        if later.steps and is_usable and (is_pillow or needs_pillow):
            return count, later
    return len(steps), None


def _keeps_pillow(step: Any) -> bool:
    library, name = class_of(step)
    if library and name in CONTAINERS:
        return all(map(_keeps_pillow, step.transforms))
    return bool(library) and (name in KEEP_PILLOW or name in torchvision.TWINS)


def _moves_pixels(steps: Iterable[Any]) -> bool:
    """Whether any of the libraries' own geometry is among ``steps``, or a subclass of it."""
    for step in steps:
        packages = ("torchvision.", "timm.")
        names = [c.__name__ for c in type(step).__mro__ if c.__module__.startswith(packages)]
        if any(map(MOVES_PIXELS.search, names)):
            return True
        if CONTAINERS.intersection(names) and _moves_pixels(step.transforms):
            return True
    return False


def _fixes_size(op: Twin) -> bool:
    return op.op in SIZED or (op.op == "resize" and isinstance(op.arguments["size"], list))
