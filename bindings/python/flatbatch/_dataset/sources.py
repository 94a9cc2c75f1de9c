"""The ``source`` of a spec, as a pickled dataset holds it."""

import os
from collections.abc import Iterator
from typing import Any


def leaf_sources(source: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The sources in a spec's ``source`` that are not joins, in order."""
    if source.get("concat") is not None:
        for part in source["concat"]:
            yield from leaf_sources(part)
    elif "join" not in source:
        yield source


def with_absolute_paths(source: dict[str, Any], opened_in: list[Any]) -> dict[str, Any]:
    """Changes the paths in ``source`` to absolute ones, from the folders they were opened in."""

    def absolute(path: Any, folder: str) -> Any:
        if isinstance(path, list):
            return [absolute(each, folder) for each in path]
        pieces = (os.path.expanduser(piece) for piece in path.split("::"))
        return "::".join(
            p if "://" in p or p[:2] == "${" else os.path.join(folder, p) for p in pieces
        )

    # A loop of joins nests the lists deeper than Python may recurse.
    waiting: list[Any] = [opened_in]
    for leaf in leaf_sources(source):
        while isinstance(folder := waiting.pop(), list):
            waiting += reversed(folder)
        for key in leaf.keys() & {"path", "cache_dir", "images"}:
            leaf[key] = absolute(leaf[key], folder)
    return source
