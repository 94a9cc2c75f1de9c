"""Ops that move pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from ..._errors import checks_arguments
from .base import Ops, check_antialias

if TYPE_CHECKING:
    from ..expr import Expr

Size = int | Sequence[int]
Interval = float | Sequence[float]
Interpolation = Literal["bilinear", "bicubic", "nearest"]
ResizeFilter = Interpolation | Literal["lanczos", "box"]
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]


class GeometryOps(Ops):
    __slots__ = ()

    @checks_arguments
    def resize(
        self,
        size: Size | None,
        interpolation: ResizeFilter = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> Expr:
        """Resizes to ``(height, width)``, or so that the shorter side is ``size``.

        ``max_size`` limits the longer side, or sets it if ``size`` is ``None``. As on Pillow
        images, ``antialias`` is always on.
        """
        check_antialias(antialias)
        return self._then("resize", size=size, interpolation=interpolation, max_size=max_size)

    @checks_arguments
    def center_crop(self, size: Size) -> Expr:
        """Cuts the middle, padding with black where the image is too small."""
        return self._then("center_crop", size=size)

    @checks_arguments
    def crop(self, top: int, left: int, height: int, width: int) -> Expr:
        """Cuts a fixed window, padding with black where it reaches outside."""
        return self._then("crop", top=top, left=left, height=height, width=width)

    @checks_arguments
    def pad(self, padding: Size, fill: Size = 0, padding_mode: PaddingMode = "constant") -> Expr:
        """Pads by one number, ``(horizontal, vertical)`` or ``(left, top, right, bottom)``."""
        return self._then("pad", padding=padding, fill=fill, padding_mode=padding_mode)

    @checks_arguments
    def random_crop(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Size = 0,
        padding_mode: PaddingMode = "constant",
    ) -> Expr:
        """Cuts a window of a fixed size at a random position, after padding if asked."""
        return self._then(
            "random_crop",
            size=size,
            padding=padding,
            pad_if_needed=pad_if_needed,
            fill=fill,
            padding_mode=padding_mode,
        )

    @checks_arguments
    def random_resized_crop(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: ResizeFilter | Literal["random"] = "bilinear",
        antialias: bool | None = True,
    ) -> Expr:
        """Cuts a window with a random share of the area and aspect ratio, and resizes it.

        As on Pillow images, ``antialias`` is always on. As in timm, ``interpolation="random"`` is
        bilinear or bicubic.
        """
        check_antialias(antialias)
        return self._then(
            "random_resized_crop", size=size, scale=scale, ratio=ratio, interpolation=interpolation
        )

    @checks_arguments
    def random_horizontal_flip(self, p: float = 0.5) -> Expr:
        """Swaps left and right, with probability ``p``."""
        return self._then("random_horizontal_flip", p=p)

    @checks_arguments
    def random_vertical_flip(self, p: float = 0.5) -> Expr:
        """Swaps top and bottom, with probability ``p``."""
        return self._then("random_vertical_flip", p=p)

    @checks_arguments
    def random_rotation(
        self,
        degrees: Interval,
        interpolation: Interpolation = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Size | None = 0,
    ) -> Expr:
        """Turns anticlockwise by an angle from ``(low, high)``, or up to ``degrees`` either way.

        ``center`` is ``(x, y)``. With ``expand`` the result holds the whole image, and is ragged.
        """
        return self._then(
            "random_rotation",
            degrees=degrees,
            interpolation=interpolation,
            expand=expand,
            center=center,
            fill=0 if fill is None else fill,
        )

    @checks_arguments
    def random_affine(
        self,
        degrees: Interval,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Interval | None = None,
        interpolation: Interpolation = "nearest",
        fill: Size | None = 0,
        center: Sequence[float] | None = None,
    ) -> Expr:
        """Turns clockwise, shifts, scales and shears at random, keeping the size.

        ``translate`` is the longest shift, as shares of the width and the height. ``shear`` is in
        degrees: one number or a range along x, or four numbers for x and then y.
        """
        return self._then(
            "random_affine",
            degrees=degrees,
            translate=translate,
            scale=scale,
            shear=shear,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
            center=center,
        )

    @checks_arguments
    def random_perspective(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = "bilinear",
        fill: Size | None = 0,
    ) -> Expr:
        """Moves each corner up to ``distortion_scale`` of the way to the middle. The size stays."""
        return self._then(
            "random_perspective",
            distortion_scale=distortion_scale,
            p=p,
            interpolation=interpolation,
            fill=0 if fill is None else fill,
        )

    @checks_arguments
    def random_zoom_out(
        self, fill: Size | None = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> Expr:
        """Puts the image at a random place on a canvas that is ``side_range`` times as large."""
        fill = 0 if fill is None else fill
        return self._then("random_zoom_out", fill=fill, side_range=side_range, p=p)

    def geometry(self) -> Expr:
        """Where the image was cut from, as SDXL is conditioned on. No pixel is computed for it.

        ``["original_size"]`` is the height and width as decoded. ``["crop_top_left"]`` is how much
        has been cut off the top and the left, in this image's pixels. Both are int64 ``[2]``.
        """
        return self._then("geometry")
