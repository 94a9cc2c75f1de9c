"""Forecasting from windows over a table of several series, such as the readings of sensors.

python examples/jobs/time_series.py                                  on series that it makes up
python examples/jobs/time_series.py FILE --series ID --columns A B   on a table in order of time

The rows of each series must lie together. The first of the columns is the one to forecast.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn

import flatbatch as fb
from command_line import argument_parser, open_or_generate

SERIES = "sensor"
COLUMNS = ("load", "temperature", "hour")
PAST, FUTURE = 48, 12
STEPS_PER_SERIES = 500


def make_loader(
    data: fb.Dataset,
    columns: Sequence[str] = COLUMNS,
    series: str | None = SERIES,
    batch_size: int = 64,
    **options: Any,
) -> fb.Loader:
    """Batches of the past, ``[B, PAST, columns]``, and of the future, ``[B, FUTURE]``."""
    # A gap becomes NaN in a column of floats, so that the loop can tell it from a reading.
    windows = data.windows(PAST + FUTURE, within=series, fill_missing=float("nan"))
    past = fb.features(columns)[:PAST]
    future = fb.field(columns[0]).cast("float32")[PAST:]
    return fb.Loader(windows, (past, future), batch_size, shuffle=True, **options)


def loss_of(model: nn.Module, past: torch.Tensor, future: torch.Tensor) -> torch.Tensor:
    """Each window is scaled by its own past. Gaps count as its mean, and are not forecast."""
    mean = past.nanmean(1, keepdim=True).nan_to_num()
    scale = (past - mean).abs().nanmean(1, keepdim=True).nan_to_num() + 1e-3
    forecast = model(((past - mean) / scale).nan_to_num().flatten(1))
    wanted = (future - mean[..., 0]) / scale[..., 0]
    return nn.functional.l1_loss(forecast[~wanted.isnan()], wanted[~wanted.isnan()])


def generate(folder: Path, records: int) -> None:
    """Daily waves with noise. One reading in fifty is a gap."""
    rng, rows = np.random.default_rng(0), np.arange(records)
    sensor, hour = rows // STEPS_PER_SERIES, rows % 24
    wave = np.sin(2 * np.pi * hour / 24 + sensor)
    load = 10 * (sensor + 1) * (2 + wave + rng.normal(0, 0.1, records))
    table = {
        SERIES: [f"sensor {number}" for number in sensor],
        "load": pa.array(load, mask=rng.random(records) < 0.02),
        "temperature": (15 - 5 * wave + rng.normal(0, 1, records)).astype(np.float32),
        "hour": hour.astype(np.int8),
    }
    folder.mkdir()
    pq.write_table(pa.table(table), folder / "readings.parquet")


def main() -> None:
    parser = argument_parser("Trains a linear forecaster.", "a Parquet, Arrow or CSV table")
    parser.add_argument("--series", help="the column that tells the series apart, if any")
    parser.add_argument("--columns", nargs="+", default=COLUMNS)
    options = parser.parse_args()
    torch.manual_seed(0)
    with open_or_generate(options.path, generate, records=4 * STEPS_PER_SERIES) as (data, _):
        loader = make_loader(data, options.columns, options.series if options.path else SERIES)
        model = nn.Linear(PAST * len(options.columns), FUTURE)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
        for epoch in range(options.epochs):
            total = 0.0
            for past, future in loader:
                optimizer.zero_grad()
                (loss := loss_of(model, past, future)).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                total += loss.item()
            print(f"epoch {epoch}: {len(loader.dataset)} windows, loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
