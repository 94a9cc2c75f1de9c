"""A click-through model on Criteo's columns: 13 counts, 26 categories and a label, from Parquet.

python examples/jobs/recommender.py           on rows that it makes up
python examples/jobs/recommender.py FOLDER    on files with the columns label, I1-I13 and C1-C26
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn

import flatbatch as fb
from command_line import argument_parser, open_or_generate

DENSE = [f"I{n}" for n in range(1, 14)]
SPARSE = [f"C{n}" for n in range(1, 27)]
BUCKETS = 1000
EMBEDDING_SIZE = 4


def make_loader(data: fb.Dataset, batch_size: int = 512, **options: Any) -> fb.Loader:
    # A category may be text or a whole number. A null gets the id after the last bucket.
    ids = [fb.field(name).hash(BUCKETS) for name in SPARSE]
    columns = {
        "dense": fb.features(DENSE).fill_missing(0),
        "sparse": fb.features(ids, "int64").fill_missing(BUCKETS),
        "label": fb.field("label").cast("float32"),
    }
    return fb.Loader(data, columns, batch_size, **{"shuffle": True, **options})


class Model(nn.Module):
    offsets: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        # One table holds the embeddings of all the columns.
        self.register_buffer("offsets", torch.arange(len(SPARSE)) * (BUCKETS + 1))
        self.embeddings = nn.Embedding(len(SPARSE) * (BUCKETS + 1), EMBEDDING_SIZE)
        nn.init.normal_(self.embeddings.weight, std=0.01)
        inputs = len(DENSE) + len(SPARSE) * EMBEDDING_SIZE
        self.layers = nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, dense: torch.Tensor, sparse: torch.Tensor) -> torch.Tensor:
        embedded = self.embeddings(sparse + self.offsets).flatten(1)
        logits: torch.Tensor = self.layers(torch.cat([dense.clamp(min=0).log1p(), embedded], dim=1))
        return logits.squeeze(1)


def loss_of(model: Model, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    logits = model(batch["dense"], batch["sparse"])
    return nn.functional.binary_cross_entropy_with_logits(logits, batch["label"])


def generate(folder: Path, records: int) -> None:
    """Rows whose clicks depend on one count and on one category. A tenth of the cells are null."""
    rng = np.random.default_rng(0)
    counts = rng.lognormal(1, 1, (len(DENSE), records)).astype(np.int32)
    categories = rng.integers(50, size=(len(SPARSE), records))
    logits = 2 * np.log1p(counts[0]) - 5 + 4 * (categories[0] % 2)
    names = np.array([f"{n:08x}" for n in rng.integers(2**32, size=50)])
    cells = zip(DENSE + SPARSE, [*counts, *names[categories]], strict=True)
    table = pa.table({name: pa.array(own, mask=rng.random(records) < 0.1) for name, own in cells})
    table = table.append_column("label", [(logits > rng.logistic(size=records)).astype(np.int8)])
    folder.mkdir()
    pq.write_table(table.slice(0, records // 2), folder / "day-0.parquet")
    pq.write_table(table.slice(records // 2), folder / "day-1.parquet")


def main() -> None:
    options = argument_parser("Trains a click-through model.", "Parquet files").parse_args()
    torch.manual_seed(0)
    with open_or_generate(options.path, generate, records=10_000) as (data, _):
        # The log is in order of time, so the model is tested on its end.
        cut = len(data) * 9 // 10
        train = make_loader(data.select(range(cut)))
        test = make_loader(data.select(range(cut, len(data))), shuffle=False)
        model = Model()
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for epoch in range(options.epochs):
            for batch in train:
                optimizer.zero_grad()
                loss_of(model, batch).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
            with torch.no_grad():
                total = sum(loss_of(model, batch).item() * len(batch["label"]) for batch in test)
            print(f"epoch {epoch}: test loss {total / (len(data) - cut):.3f}")


if __name__ == "__main__":
    main()
