"""One pass over a ``DataLoader``."""

from __future__ import annotations

import os
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from .delivery import Delivery
from .makers import Maker
from .order import Pass

if TYPE_CHECKING:
    from .dataloader import DataLoader


class BatchIterator:
    """As with torch's, several may run at once, and one goes on after a batch has failed."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._process, self._is_over = loader, os.getpid(), False
        self._maker: Maker | None = None
        self._delivery: Delivery | None = None
        self._pass: Pass | None = None
        # The next batch, if it is being pinned already.
        self._ahead: Future[Any] | None = None
        # A state is taken up with the first batch, since a framework sets the sampler's epoch late.
        if loader._order.loaded is None:
            maker, _ = self._begin()
            if loader.num_workers:
                maker.fill()

    def _begin(self) -> tuple[Maker, Pass]:
        if self._maker is None or self._pass is None:
            self._pass = Pass(self._loader._order)
            self._maker, self._delivery = self._loader._start(self._pass)
        return self._maker, self._pass

    def __iter__(self) -> BatchIterator:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._is_over:
            raise StopIteration
        maker, order = self._begin()
        self._loader._order.latest = order
        if self._ahead is None:
            maker.fill()
        if not order.pending:
            self._close()
            raise StopIteration
        try:
            batch = self._take(maker)
        except Exception as error:
            self._ahead = None
            order.hand_out()
            if isinstance(error, StopIteration):
                raise RuntimeError("the dataset or collate_fn raised StopIteration") from error
            raise
        self._ahead = None
        order.hand_out()
        if type(maker) is not Maker:
            maker.fill()
            self._pin_next(maker)
        return batch

    def is_at_end(self) -> bool:
        """Whether the latest batch was the last."""
        return self._pass is not None and not self._pass.has_more()

    def _take(self, maker: Maker) -> Any:
        if (delivery := self._delivery) is None:
            return maker.take()
        return delivery.upload(self._ahead.result() if self._ahead else delivery.pin(maker.take()))

    def _pin_next(self, maker: Maker) -> None:
        if self._delivery is not None and maker.is_ready():
            try:
                self._ahead = self._delivery.pin_ahead(maker.take())
            except Exception as error:
                self._ahead = Future()
                self._ahead.set_exception(error)

    def _close(self) -> None:
        parts, self._is_over = (self._maker, self._delivery), True
        self._maker = self._delivery = None
        if self._pass is not None:
            self._pass.close()
        for part in parts if self._process == os.getpid() else ():
            if part is not None:
                part.close()

    def __del__(self) -> None:
        self._close()
