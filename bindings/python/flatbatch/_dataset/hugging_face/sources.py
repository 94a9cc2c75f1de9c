"""From a Hugging Face ``Dataset`` to the sources of a spec that have its rows."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._errors import SpecError, unknown_name
from .blocks import Block, NotInFiles, blocks_of, dtypes
from .copies import copy_of

CLASSES = {"Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict"}
# For each feature, the setting that only ``datasets``' own decoding heeds, and the op that has it.
DECODING = {
    "Audio": ("sampling_rate", "decode_audio(sample_rate={!r})"),
    "Image": ("mode", "decode_image(mode=...)"),
}


class Sources(NamedTuple):
    parts: list[dict[str, Any]]
    """Their records, one after another, are the rows of the dataset's table."""
    indices: NDArray[np.int64] | None
    """Which of those the dataset has, unless it has all."""
    rows: int
    """How many rows the parts must have."""


def kind_of(given: Any) -> str | None:
    """Which of the classes of ``datasets`` this is, if any."""
    own = (each for each in type(given).__mro__ if each.__module__.startswith("datasets."))
    return next((each.__name__ for each in own if each.__name__ in CLASSES), None)


def sources_of(given: Any, options: dict[str, Any]) -> Sources:
    """``options`` are those of ``open``."""
    options = {name: value for name, value in options.items() if value is not None}
    ds = _one_split(given, options)
    _check(ds, options)
    wanted = _wanted_fields(ds, options.pop("columns", None))
    names = list(dict.fromkeys(wanted.values()))
    classes = {
        field: labels
        for name in names
        for field, labels in _classes(name, ds.features[name])
        if any(f"{field}.".startswith(f"{each}.") for each in wanted)
    }
    # As in ``datasets``, relative paths start from the working folder.
    options = {"format": "arrow", "classes": classes, "root": os.getcwd(), **options}
    try:
        blocks = list(blocks_of(ds.data, names))
        parts = _merged([_source(block, wanted, options) for block in blocks])
    except NotInFiles as why:
        if ds.cache_files:
            warnings.warn(
                f"The dataset is copied into flatbatch's cache, since {why}. To read it in place, "
                "call save_to_disk() and open that folder.",
                stacklevel=4,
            )
        _warn_of_decoding(ds, {name: {} for name in names})
        path = copy_of(ds.with_format(None).select_columns(names), options.get("cache_dir"))
        return Sources([{"path": path, "columns": list(wanted), **options}], None, len(ds))
    stored = blocks[0].stored_features
    _warn_of_decoding(
        ds, {name: stored.get(own.stored_name) for name, own in blocks[0].columns.items()}
    )
    indices = None if ds._indices is None else ds._indices.column(0).to_numpy().astype(np.int64)
    return Sources(parts, indices, ds.data.num_rows)


def _one_split(given: Any, options: dict[str, Any]) -> Any:
    kind = kind_of(given) or ""
    if kind.startswith("Iterable"):
        raise SpecError(
            "open cannot read a streaming dataset, whose rows have no numbers.\n"
            'Load it without streaming=True, or open its files, as in "hf://datasets/NAME/data".'
        )
    if kind == "Dataset":
        return given
    splits = [str(name) for name in given]
    split = options.pop("split", splits[0] if len(splits) == 1 else None)
    if split is None:
        raise SpecError(
            f"the DatasetDict holds the splits {', '.join(splits)}.\n"
            'Open one of them, as in fb.open(ds["train"]).'
        )
    if split not in splits:
        raise SpecError(unknown_name("split", split, splits))
    return given[split]


def _check(ds: Any, options: dict[str, Any]) -> None:
    if ds.format["type"] == "custom":
        raise SpecError(
            "the dataset has a transform, which open would not run.\n"
            "Pass ds.with_format(None) for its stored values, and transform them with ops. Or use "
            "fb.from_dataset(ds), which runs it."
        )
    if taken := sorted(options.keys() & {"rename", "dtypes", "classes", "split"}):
        raise SpecError(
            f"open takes no {taken[0]} with a Hugging Face Dataset.\n"
            "Use its own methods, such as rename_column() and cast_column()."
        )
    if options.get("format", "arrow") != "arrow":
        raise SpecError("a Hugging Face Dataset is always Arrow.\nLeave format out.")
    if not ds.data.num_rows or not ds.column_names:
        raise SpecError("the dataset has no rows or no columns.")
    if (dtype := ds.format["format_kwargs"].get("dtype")) is not None:
        warnings.warn(
            f"The dataset's format has dtype={dtype}, but fields keep their stored types. "
            "Convert them with cast().",
            stacklevel=5,
        )


def _wanted_fields(ds: Any, given: Any) -> dict[str, str]:
    """Each column or part of one that is to be read, with the name of its column."""
    if given is None:
        shown = ds.column_names if ds.format["output_all_columns"] else ds.format["columns"]
        return {name: name for name in shown}
    if isinstance(given, str):
        raise SpecError(f"columns is a list of names, such as [{given!r}].")
    wanted = {name: name if name in ds.features else str(name).split(".")[0] for name in given}
    for name, column in wanted.items():
        if column not in ds.features:
            raise SpecError(unknown_name("column", name, ds.column_names))
    return wanted


def _classes(name: str, feature: Any) -> Iterator[tuple[str, list[str]]]:
    if isinstance(feature, Mapping):
        for part, inner in feature.items():
            yield from _classes(f"{name}.{part}", inner)
    elif isinstance(feature, list):
        yield from _classes(name, feature[0])
    elif hasattr(feature, "feature"):
        yield from _classes(name, feature.feature)
    elif type(feature).__name__ == "ClassLabel":
        yield name, list(feature.names)


def _source(block: Block, wanted: dict[str, str], options: dict[str, Any]) -> dict[str, Any]:
    columns = block.columns
    source = {
        "path": [block.path],
        "columns": [
            columns[top].stored_name + name.removeprefix(top) for name, top in wanted.items()
        ],
        "rename": {
            own.stored_name: name for name, own in columns.items() if own.stored_name != name
        },
        "dtypes": {
            field: dtype
            for name, own in columns.items()
            for field, dtype in dtypes(name, own.stored_type, own.type).items()
            if any(f"{field}.".startswith(f"{each}.") for each in wanted)
        },
        **options,
    }
    if block.rows is not None:
        source["select"] = {"start": block.rows.start, "stop": block.rows.stop}
    return source


def _merged(sources: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Makes one source of neighbouring whole files that are read alike."""
    merged = sources[:1]
    for source in sources[1:]:
        if "select" not in source and merged[-1] | {"path": source["path"]} == source:
            merged[-1]["path"] += source["path"]
        else:
            merged.append(source)
    return merged


def _warn_of_decoding(ds: Any, stored: Mapping[str, Any]) -> None:
    """Warns of settings that a cast has given media since they were stored with these features."""
    for name, before in stored.items():
        feature = ds.features[name]
        setting, op = DECODING.get(type(feature).__name__, ("", ""))
        value = getattr(feature, setting, None)
        if value is not None and not (isinstance(before, dict) and before.get(setting) == value):
            warnings.warn(
                f"The column {name!r} has {setting}={value!r}, but its field holds the stored "
                f"files. Say that again in {op.format(value)}.",
                stacklevel=5,
            )
