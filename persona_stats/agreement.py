"""How well two sets of scores, or a group of raters, agree. Each function gives NaN where undefined."""

import numpy as np

from persona_stats.estimate import Codes, Floats


def pearson(x: Floats, y: Floats) -> float:
    if len(x) < 2 or np.ptp(x) < 1e-12 or np.ptp(y) < 1e-12:
        return np.nan
    x, y = x - x.mean(), y - y.mean()
    return float(np.clip((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()), -1, 1))


def order_codes(values: Floats) -> Codes:
    """Each value's place among the distinct values. Rounding keeps equal means of scores tied."""
    return np.unique(values.round(10), return_inverse=True)[1]


def _midranks(codes: Codes) -> Floats:
    counts = np.bincount(codes)
    return np.asarray((counts.cumsum() - counts / 2)[codes])


def spearman(x: Codes, y: Codes) -> float:
    return pearson(_midranks(x), _midranks(y))


def kendall(x: Codes, y: Codes) -> float:
    """Tau-b, from order codes."""
    if len(x) < 2 or not np.ptp(x) or not np.ptp(y):
        return np.nan
    rows, columns = int(x.max()) + 1, int(y.max()) + 1
    if rows * columns > 1_000_000:
        from scipy.stats import kendalltau

        return float(kendalltau(x, y).statistic)
    table = (
        np.bincount(x * columns + y, minlength=rows * columns).reshape(rows, columns).astype(float)
    )
    above = table.cumsum(axis=0) - table
    left = above.cumsum(axis=1) - above
    right = above.sum(axis=1, keepdims=True) - above - left
    untied = [(len(x) ** 2 - (table.sum(axis=axis) ** 2).sum()) / 2 for axis in (0, 1)]
    return float((table * (left - right)).sum() / np.sqrt(untied[0] * untied[1]))


def quadratic_kappa(x: Floats, y: Floats) -> float:
    """Weighted by the distance on the whole scale, whether or not every point was used."""
    by_chance = x.var() + y.var() + (x.mean() - y.mean()) ** 2 if len(x) else 0
    return float(1 - ((x - y) ** 2).mean() / by_chance) if by_chance > 1e-12 else np.nan


def ordinal_alpha(items: Codes, scores: Codes) -> float:
    """Krippendorff's, from order codes, on items rated at least twice.

    The ordinal distance between two scores is the difference of their midranks, so no matrix is needed.
    """
    if not len(scores) or not np.ptp(scores):
        return np.nan
    ranks = _midranks(scores)
    sizes = np.bincount(items)[items]
    item_means = np.bincount(items, ranks)[items] / sizes
    observed = ((ranks - item_means) ** 2 * sizes / (sizes - 1)).mean()
    return float(1 - observed / ranks.var(ddof=1))


def nominal_alpha(items: Codes, labels: Codes) -> float:
    """Krippendorff's, on items rated at least twice."""
    if not len(labels) or not np.ptp(labels):
        return np.nan
    counts = np.bincount(labels)
    by_chance = (counts * (counts - 1.0)).sum() / (len(labels) * (len(labels) - 1.0))
    return float(1 - (1 - agreeing_pairs(items, labels).mean()) / (1 - by_chance))


def cohen_kappa(x: Codes, y: Codes) -> float:
    if not len(x):
        return np.nan
    labels = int(max(x.max(), y.max())) + 1
    by_chance = (
        np.bincount(x, minlength=labels) / len(x) @ np.bincount(y, minlength=labels) / len(y)
    )
    return (
        float(((x == y).mean() - by_chance) / (1 - by_chance)) if by_chance < 1 - 1e-12 else np.nan
    )


def agreeing_pairs(items: Codes, scores: Codes) -> Floats:
    """For each rating, the share of the item's other ratings that are the same."""
    cells = np.unique(items * (int(scores.max()) + 1) + scores, return_inverse=True)[1]
    return np.asarray((np.bincount(cells)[cells] - 1) / (np.bincount(items)[items] - 1))


def mean_of_the_rest(items: Codes, scores: Floats) -> Floats:
    return np.asarray(
        (np.bincount(items, scores)[items] - scores) / (np.bincount(items)[items] - 1)
    )
