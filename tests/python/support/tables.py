"""Tables of every kind of column, and the fields that Parquet and Arrow must give for them."""

import base64
import json
import random

import numpy as np
import pyarrow as pa

ARROW = pa.types


def is_list(kind):
    return "list" in str(kind).partition("<")[0]


def leaves(name, kind, values, depth=0):
    """Each field that the manual promises for one of pyarrow's columns, with its values."""

    def inside(value, change, depth=depth):
        if value is None or depth == 0:
            return None if value is None else change(value)
        return [inside(one, change, depth - 1) for one in value]

    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, kind.storage_type, values, depth)
    elif ARROW.is_dictionary(kind):
        yield from leaves(name, kind.value_type, values, depth)
    elif ARROW.is_map(kind):
        for at, (part, inner) in enumerate([("key", kind.key_type), ("value", kind.item_type)]):
            parts = [inside(value, lambda pair, at=at: pair[at], depth + 1) for value in values]
            yield from leaves(f"{name}.{part}", inner, parts, depth + 1)
    elif is_list(kind):
        yield from leaves(name, kind.value_type, values, depth + 1)
    elif ARROW.is_struct(kind):
        is_media = depth == 0 and {part.name for part in kind} == {"bytes", "path"}
        for part in kind:
            parts = [inside(value, lambda struct, key=part.name: struct[key]) for value in values]
            own = name if is_media and part.name == "bytes" else f"{name}.{part.name}"
            yield from leaves(own, part.type, parts, depth)
    else:
        text = (
            (lambda v: base64.b64encode(v).decode() if isinstance(v, bytes) else v)
            if depth
            else None
        )
        yield name, (kind, depth, [inside(value, text or (lambda v: v)) for value in values])


def expected_fields(table):
    fields = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if ARROW.is_temporal(column.type):
            column = column.cast(pa.int64() if column.type.bit_width == 64 else pa.int32())
        fields.update(leaves(name, column.type, column.to_pylist()))
    return fields


def assert_reads_as(data, table, most=150):
    fields = expected_fields(table)
    assert (len(data), list(data.fields)) == (table.num_rows, list(fields))
    for row in {*range(0, len(data), len(data) // most + 1), len(data) - 1}:
        record = data[row]
        for name, (kind, depth, values) in fields.items():
            value = record[name]
            if isinstance(value, np.ndarray):
                assert ARROW.is_null(kind) or value.dtype == kind.to_pandas_dtype(), name
                value = value.tolist()
            elif depth and value is not None:
                value = json.loads(value)
            assert repr(value) == repr(values[row]), (name, row)


def mixed(rows=120, blob=20):
    """A column of each kind, with nulls at every level."""
    rng = random.Random(0)

    def column(make, kind=None):
        return pa.array([None if rng.random() < 0.2 else make() for _ in range(rows)], kind)

    def some(make):
        return lambda: [None if rng.random() < 0.1 else make() for _ in range(rng.randrange(4))]

    def word():
        return rng.choice(["", 'é\n"', "zebra", "ant"]) * rng.randrange(3)

    def digit():
        return rng.randrange(-9, 10)

    pair = pa.struct([("a", pa.int8()), ("b", pa.list_(pa.string()))])
    return {
        "id": np.arange(rows),
        "flag": column(lambda: rng.random() < 0.5),
        "real": column(rng.random, pa.float32()),
        "word": column(word),
        "blob": column(lambda: rng.randbytes(rng.randrange(2 * blob)) + bytes(blob)),
        "tokens": column(
            lambda: [digit() for _ in range(rng.randrange(blob))], pa.list_(pa.int32())
        ),
        "holes": column(some(some(digit)), pa.large_list(pa.list_(pa.int16()))),
        "floats": column(some(lambda: rng.choice([0.1, 1e300, -np.inf, np.nan]))),
        "blobs": column(some(lambda: rng.randbytes(rng.randrange(5)))),
        "pairs": column(some(lambda: {"a": digit(), "b": some(word)()}), pa.list_(pair)),
        "pair": column(lambda: {"a": digit(), "b": some(word)()}, pair),
        "map": column(lambda: [("x", digit()), ("y", None)], pa.map_(pa.string(), pa.int64())),
        "nothing": pa.nulls(rows),
    }
