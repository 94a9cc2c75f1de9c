"""Running loaders for their order alone, and the statistics that orders are held to."""

import numpy as np
from scipy import stats

import flatbatch as fb

# Each row's 24 random bits, one in each view.
DRAWS = fb.field("_index").views(24).random_replace(-1, 0.5)


def loader(data, columns="_index", batch_size=16, **options):
    return fb.Loader(data, columns, batch_size, **{"tensors": "numpy", "threads": 1, **options})


def epochs(batches, count=1):
    """One column over several epochs, as one array."""
    return np.concatenate([batch for _ in range(count) for batch in batches])


def rows_of(batch):
    """The valid rows of ``("_index", DRAWS, "_valid")``, each an index and its draws."""
    index, draws, valid = batch
    bits = (1 << np.arange(len(draws))) @ (draws < 0)
    return list(zip(index[valid].tolist(), bits[valid].tolist(), strict=True))


def fits(counts, shares):
    """Whether a chi-squared test finds nothing, at one in a thousand."""
    expected = np.asarray(shares, float) / np.sum(shares) * np.sum(counts)
    return stats.chisquare(counts, expected).pvalue > 1e-3


def is_in_passes(drawn, records):
    """Whether no record comes twice before all have come once, and so on."""
    passes = (drawn[start : start + len(records)] for start in range(0, len(drawn), len(records)))
    return all(len(set(each)) == len(each) and set(each) <= set(records) for each in passes)
