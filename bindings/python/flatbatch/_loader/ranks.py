"""The rank and the world size that a loader takes when it is given none."""

import os
import sys
from typing import Any


def is_distributed() -> bool:
    """Whether ``torch.distributed`` is running. It never imports torch."""
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def with_ranks(spec: dict[str, Any]) -> dict[str, Any]:
    """``spec``, with the ranks of ``torch.distributed`` where it is running and none is given."""
    given = {key: value for key, value in spec.items() if value is not None}
    if is_distributed():
        distributed = sys.modules["torch.distributed"]
        rank = 0 if given.get("world_size") == 1 else distributed.get_rank()
        return {"rank": rank, "world_size": distributed.get_world_size(), **given}
    local = os.environ.get("LOCAL_RANK", "")
    is_launched = {"WORLD_SIZE", "NODE_RANK"} <= os.environ.keys() and local.isdigit()
    if is_launched and "RANK" not in os.environ and "world_size" not in given:
        # Lightning sets no RANK. This one serves until it has started torch.distributed.
        return {"rank": int(local), **given}
    return spec
