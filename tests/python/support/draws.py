"""Checks that random ops draw as their references do."""

import collections

from scipy import stats

from support.images import picture


def murky(mode="RGB"):
    """A picture that autocontrast and equalising both change."""
    return picture(31, 24, 3, mode).point(lambda level: 20 + level * 3 // 4)


def same_frequencies(ours, theirs):
    """Whether two lists could have been drawn from one distribution."""
    counts = [collections.Counter(side) for side in (ours, theirs)]
    table = [[side[key] for key in counts[0] | counts[1]] for side in counts]
    return stats.chi2_contingency(table).pvalue > 1e-3


def assert_drawn_from(shares, rows):
    """``shares`` has the chance of each result's bytes. Results too rare to count are pooled."""
    counts = collections.Counter(row.tobytes() for row in rows)
    assert set(counts) <= set(shares)
    common = [key for key, share in shares.items() if share * len(rows) >= 5]
    rare = [key for key, share in shares.items() if 0 < share * len(rows) < 5]
    assert all(counts[key] for key in shares if shares[key] * len(rows) >= 10)
    groups = [[key] for key in common] + [rare] * bool(rare)
    expected = [sum(shares[key] for key in group) * len(rows) for group in groups]
    observed = [sum(counts[key] for key in group) for group in groups]
    assert stats.chisquare(observed, expected).pvalue > 1e-4
