"""Weighted sums of a table's rows, at a cost that depends only on the rows that take part.

A table has a row for each group, and a column for each question or rater. Most cells are empty.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from persona_stats.estimate import Codes, Floats


class Row(NamedTuple):
    """The filled cells of a row."""

    columns: Codes
    values: Floats

    @property
    def squares(self) -> float:
        """The sum of the squared values."""
        return float(self.values @ self.values)


def row_of(table: csr_array, index: int) -> Row:
    """Return one row of a table."""
    cells = slice(table.indptr[index], table.indptr[index + 1])
    return Row(table.indices[cells], table.data[cells])


def summed(columns: Codes, values: Floats) -> Row:
    """Return the row that has the sum of the values in each column."""
    distinct, codes = np.unique(columns, return_inverse=True)
    return Row(distinct, np.bincount(codes, values, len(distinct)).astype(float))


def weighted_sum(rows: Sequence[Row], weights: Iterable[float]) -> Row:
    """Return a weighted sum of rows."""
    values = [weight * row.values for row, weight in zip(rows, weights, strict=True)]
    return summed(np.concatenate([row.columns for row in rows]), np.concatenate(values))


def squares_against_the_rest(rows: Sequence[Row]) -> Floats:
    """Return, for each row, the sum of squares of that row less the average of the others."""
    total = weighted_sum(rows, np.ones(len(rows)))
    squares = np.array([row.squares for row in rows])
    with_total = np.array(
        [row.values @ total.values[np.searchsorted(total.columns, row.columns)] for row in rows]
    )
    count = len(rows)
    scaled = count**2 * squares - 2 * count * with_total + total.squares
    return np.asarray(np.maximum(scaled, 0) / (count - 1) ** 2)


def with_the_rest(variances: Floats, power: int = 2) -> Floats:
    """Return, for each independent term, the variance of it less the average of the others.

    `power` is that to which the weights are raised.
    """
    return np.asarray(variances + (variances.sum() - variances) / (len(variances) - 1) ** power)
