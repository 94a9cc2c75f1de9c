"""A record that is drawn for each sample, besides the sample's own."""

from .._errors import SpecError, checks_arguments
from .._expr.expr import Expr
from .._json import as_json
from .._pipeline.spec import Beside
from .dataset import Dataset


class RandomRecord:
    """What ``random_record`` gives. All the fields of one come from the same record."""

    def __init__(self, record: Expr) -> None:
        self._record = record

    def field(self, name: str) -> Expr:
        """Starts an expression from one of the record's fields, or from its ``_index``."""
        if not isinstance(name, str):
            raise SpecError(f"a field's name is a string, not {name!r:.60}.")
        return self._record[name]

    def __repr__(self) -> str:
        return repr(self._record)


@checks_arguments
def random_record(data: Dataset, lanes: int | None = None) -> RandomRecord:
    """A record of ``data``, drawn anew for each sample: noise, a negative, or a mosaic's tile.

    Args:
        data: Any dataset, the loader's own too. Its records are all as likely, unless it is a mix.
        lanes: Pass 0 to draw from shards that must be fetched or unpacked, if all fit in the cache.
    """
    if not isinstance(data, Dataset):
        raise SpecError(f"random_record takes a flatbatch dataset, not {data!r:.60}.")
    arguments = {} if lanes is None else {"lanes": as_json(lanes, "lanes")}
    return RandomRecord(Expr({"random_record": Beside(data, **arguments)}))
