"""The ridge equations for raters' severities, beside unpenalised means of groups.

They are Henderson's mixed-model equations. Whichever of the raters and the groups are the more
numerous are eliminated, and what remains is factorised once.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array, diags_array

from persona_stats.estimate import Floats


class Whitened(NamedTuple):
    """Rows of weights on raters, changed so that a row's variance is its sum of squares.

    Each row is in two parts, and the sum goes over both.
    """

    sparse: csr_array
    dense: Floats


class SeverityEquations:
    """The equations for one penalty. `counts` has each group's ratings, in a column by rater."""

    def __init__(self, counts: csr_array, penalty: float) -> None:
        self._counts = counts
        group_sizes = counts.sum(axis=1)
        self._rater_sizes = counts.sum(axis=0) + penalty
        self._by_rater = len(self._rater_sizes) <= len(group_sizes)
        if self._by_rater:
            shared = counts.T @ diags_array(1 / group_sizes) @ counts
            system = np.diag(self._rater_sizes) - shared.toarray()
        else:
            shared = counts @ diags_array(1 / self._rater_sizes) @ counts.T
            system = np.diag(group_sizes) - shared.toarray()
        self._factor = np.linalg.cholesky(system)

    def solve(self, totals: Floats) -> Floats:
        """Return the severities, from each rater's total deviation from the groups' means."""
        if self._by_rater:
            return np.asarray(cho_solve((self._factor, True), totals))
        group_totals = self._counts @ (totals / self._rater_sizes)
        group_effects = cho_solve((self._factor, True), group_totals)
        return np.asarray((totals + self._counts.T @ group_effects) / self._rater_sizes)

    def whiten(self, rows: csr_array) -> Whitened:
        """Whiten weighted sums of the severities' errors, for ratings with a noise of one."""
        if self._by_rater:
            independent = csr_array(rows.shape)
            joint = rows.T
        else:
            independent = csr_array(rows @ diags_array(self._rater_sizes**-0.5))
            joint = self._counts @ diags_array(1 / self._rater_sizes) @ rows.T
        return Whitened(independent, solve_triangular(self._factor, joint.toarray(), lower=True).T)
