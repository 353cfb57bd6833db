"""Coefficients of agreement between two sets of scores, or among a group of raters.

Each function returns NaN where its coefficient is undefined. Ordered scores are passed as the
codes that `order_codes` makes. `items` numbers the item that each rating belongs to.
"""

import numpy as np

from persona_stats.estimate import Codes, Floats

_NEARLY_ZERO = 1e-12
# With more cells than this in their contingency table, SciPy computes Kendall's tau.
_LARGEST_TABLE = 1_000_000


def pearson(x: Floats, y: Floats) -> float:
    """Return Pearson's correlation."""
    if len(x) < 2 or np.ptp(x) < _NEARLY_ZERO or np.ptp(y) < _NEARLY_ZERO:
        return np.nan
    x = x - x.mean()
    y = y - y.mean()
    correlation = (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum())
    return float(np.clip(correlation, -1, 1))


def order_codes(values: Floats) -> Codes:
    """Return each value's place among the distinct values, counting from the lowest."""
    # Rounding keeps equal means of scores tied.
    return np.unique(values.round(10), return_inverse=True)[1]


def _midranks(codes: Codes) -> Floats:
    """Rank order codes, giving tied ones the middle of the ranks that they span."""
    counts = np.bincount(codes)
    return np.asarray((counts.cumsum() - counts / 2)[codes])


def spearman(x: Codes, y: Codes) -> float:
    """Return Spearman's rank correlation, from order codes."""
    return pearson(_midranks(x), _midranks(y))


def kendall(x: Codes, y: Codes) -> float:
    """Return Kendall's tau-b, from order codes, by counting pairs in their contingency table."""
    if len(x) < 2 or not np.ptp(x) or not np.ptp(y):
        return np.nan
    rows = int(x.max()) + 1
    columns = int(y.max()) + 1
    if rows * columns > _LARGEST_TABLE:
        from scipy.stats import kendalltau

        return float(kendalltau(x, y).statistic)
    counts = np.bincount(x * columns + y, minlength=rows * columns)
    table = counts.reshape(rows, columns).astype(float)
    # For each cell, the observations with a lower x: at the same y, a lower y and a higher y.
    tied_in_y = table.cumsum(axis=0) - table
    concordant = tied_in_y.cumsum(axis=1) - tied_in_y
    discordant = tied_in_y.sum(axis=1, keepdims=True) - tied_in_y - concordant
    untied_y_pairs = (len(x) ** 2 - (table.sum(axis=0) ** 2).sum()) / 2
    untied_x_pairs = (len(x) ** 2 - (table.sum(axis=1) ** 2).sum()) / 2
    net_concordant = (table * (concordant - discordant)).sum()
    return float(net_concordant / np.sqrt(untied_y_pairs * untied_x_pairs))


def quadratic_kappa(x: Floats, y: Floats) -> float:
    """Return Cohen's kappa with quadratic weights.

    The weights are distances on the whole scale, whether or not every point was used.
    """
    if not len(x):
        return np.nan
    expected_disagreement = x.var() + y.var() + (x.mean() - y.mean()) ** 2
    if expected_disagreement > _NEARLY_ZERO:
        return float(1 - ((x - y) ** 2).mean() / expected_disagreement)
    return np.nan


def ordinal_alpha(items: Codes, scores: Codes) -> float:
    """Return Krippendorff's ordinal alpha, from the order codes of items rated at least twice.

    The ordinal distance between two scores is the difference of their midranks, so no coincidence
    matrix is needed.
    """
    if not len(scores) or not np.ptp(scores):
        return np.nan
    ranks = _midranks(scores)
    sizes = np.bincount(items)[items]
    item_means = np.bincount(items, ranks)[items] / sizes
    observed_disagreement = ((ranks - item_means) ** 2 * sizes / (sizes - 1)).mean()
    return float(1 - observed_disagreement / ranks.var(ddof=1))


def nominal_alpha(items: Codes, labels: Codes) -> float:
    """Return Krippendorff's nominal alpha, from the labels of items rated at least twice."""
    if not len(labels) or not np.ptp(labels):
        return np.nan
    counts = np.bincount(labels)
    expected = (counts * (counts - 1.0)).sum() / (len(labels) * (len(labels) - 1.0))
    observed = agreeing_pairs(items, labels).mean()
    return float(1 - (1 - observed) / (1 - expected))


def cohen_kappa(x: Codes, y: Codes) -> float:
    """Return Cohen's unweighted kappa between two sets of labels."""
    if not len(x):
        return np.nan
    label_count = int(max(x.max(), y.max())) + 1
    x_shares = np.bincount(x, minlength=label_count) / len(x)
    y_counts = np.bincount(y, minlength=label_count)
    expected = x_shares @ y_counts / len(y)
    if expected < 1 - _NEARLY_ZERO:
        return float(((x == y).mean() - expected) / (1 - expected))
    return np.nan


def agreeing_pairs(items: Codes, scores: Codes) -> Floats:
    """Return, for each rating, the share of the item's other ratings that are the same."""
    item_and_score = items * (int(scores.max()) + 1) + scores
    cells = np.unique(item_and_score, return_inverse=True)[1]
    others_alike = np.bincount(cells)[cells] - 1
    others = np.bincount(items)[items] - 1
    return np.asarray(others_alike / others)


def mean_of_the_rest(items: Codes, scores: Floats) -> Floats:
    """Return, for each rating, the mean of the item's other ratings."""
    sum_of_others = np.bincount(items, scores)[items] - scores
    others = np.bincount(items)[items] - 1
    return np.asarray(sum_of_others / others)
