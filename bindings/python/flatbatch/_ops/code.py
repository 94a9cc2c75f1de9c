"""Ops that keep a value, or hand it to the user's own code."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from .._errors import checks_arguments
from .base import Ops

if TYPE_CHECKING:
    from .._expr import Expr


class CodeOps(Ops):
    __slots__ = ()

    def cache(self) -> Expr:
        """Keeps this value in the cache folder, for later epochs and other ranks and runs.

        No random op or ``map`` may come before it. A record that changes is made afresh.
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
    ) -> Expr:
        """Calls ``fn`` with this value, and then those of ``exprs``. See ``flatbatch.map``."""
        from .._map import map

        return map(fn, cast("Expr", self), *exprs, dtype=dtype, shape=shape, rng=rng)
