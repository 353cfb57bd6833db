"""What raters bring to their ratings: a severity, and a leaning towards or against each group.

Severity is a random effect of the rater, and a leaning is the interaction of rater and group.
Their variances come from an analysis of variance, by the method of moments. A cell holds one
rater's ratings of one group, and a contrast is a weighted sum of groups' means.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from persona_stats.estimate import Codes, Floats
from persona_stats.severity_equations import SeverityEquations
from persona_stats.sparse_rows import (
    row_of,
    squares_against_the_rest,
    summed,
    weighted_sum,
    with_the_rest,
)

_MIN_RESIDUAL_DEGREES = 5
# With fewer ratings than this, a rater may have missed a group by chance, and their severity is
# part of the noise.
_REGULAR_RATER = 4
# Just enough to make the equations solvable.
_NEGLIGIBLE_PENALTY = 1e-6


class Ratings(NamedTuple):
    """Ratings as parallel arrays, with one entry for each."""

    items: Codes
    raters: Codes
    values: Floats


class Leanings(NamedTuple):
    """The part of a contrast's variance that comes from raters' leanings."""

    # What the interaction of rater and group adds to the variance, beyond what chance would.
    excess: float
    # The same with chance's part left in, and its degrees of freedom.
    total: float
    degrees: float


class _Anova(NamedTuple):
    """An analysis of variance of the ratings, by rater within groups."""

    # Each rating less its group's mean, and their sums by cell and by rater.
    deviations: Floats
    cell_sums: Floats
    rater_sums: Floats
    # Each rater's severity by least squares.
    severities: Floats
    total_squares: float
    rater_squares: float
    rater_degrees: int
    residual_degrees: int
    # The number of ratings that bear on the raters' differences, once groups' means are fitted.
    information: float


class _SeverityDoubt:
    """The doubt about raters' severities, prepared so that a contrast needs no equations solved.

    It bears on a group only as far as the raters' `shares` in its mean are not their overall ones.
    """

    def __init__(self, equations: SeverityEquations, shares: csr_array, overall: Floats) -> None:
        by_group = equations.whiten(shares)
        balanced = equations.whiten(csr_array(overall[None, :]))
        self._dense = by_group.dense - balanced.dense
        self._sparse = by_group.sparse
        # Taking this from every sparse row would fill them, so it is taken from their sum.
        self._balanced = balanced.sparse.toarray()[0]
        self._balanced_squares = float(self._balanced @ self._balanced)

    def of(self, rows: list[int], weights: Floats) -> float:
        """Return the variance of a weighted sum of groups, for ratings with a noise of one."""
        dense = weights @ self._dense[rows]
        sparse = weighted_sum([row_of(self._sparse, row) for row in rows], weights)
        total = weights.sum()
        with_balanced = sparse.values @ self._balanced[sparse.columns]
        imbalance = sparse.squares - 2 * total * with_balanced + total**2 * self._balanced_squares
        return float(dense @ dense + max(imbalance, 0))

    def against_the_rest(self, rows: list[int]) -> Floats:
        """Return the same for each of these groups, less the average of the others."""
        dense = self._dense[rows]
        dense = (dense - dense.mean(axis=0)) * len(rows) / (len(rows) - 1)
        sparse = squares_against_the_rest([row_of(self._sparse, row) for row in rows])
        return np.asarray((dense**2).sum(axis=1) + sparse)


class RaterEffects:
    """Raters' severities and leanings, fitted to what the judges leave unexplained.

    They are fitted within groups, so that a real gap is never taken for severity. `groups` and
    `weights` have one entry for each item. A contrast is given by its weight on each group.
    """

    def __init__(self, ratings: Ratings, groups: Codes, weights: Floats) -> None:
        # Tables have a row for each group that was rated, and a column for each rater.
        self._items = ratings.items
        rated_groups, self._rows = np.unique(groups[ratings.items], return_inverse=True)
        raters, self._raters = np.unique(ratings.raters, return_inverse=True)
        self._row_of_group = {int(group): row for row, group in enumerate(rated_groups)}
        self._shape = (len(rated_groups), len(raters))
        cells, self._cells = np.unique(self._rows * len(raters) + self._raters, return_inverse=True)
        self._cell_rows, self._cell_raters = np.divmod(cells, max(len(raters), 1))
        self._cell_sizes = np.bincount(self._cells).astype(float)
        self._counts = self._table(self._cell_sizes)
        self._group_sizes = np.bincount(self._rows)
        self._is_regular = np.bincount(self._raters) >= _REGULAR_RATER
        # Raters are in one component if a chain of shared groups joins them.
        self._components = _connected_raters(self._cell_rows, self._cell_raters, self._shape)
        self._ratings_per_item = np.bincount(ratings.items, minlength=len(groups))

        # Each rater's part in each group's mean, and in the mean of all.
        rating_weights = weights[ratings.items] / self._ratings_per_item[ratings.items]
        group_weights = np.bincount(self._rows, rating_weights)
        cell_shares = np.bincount(self._cells, rating_weights) / group_weights[self._cell_rows]
        self._group_shares = self._table(cell_shares)
        self._squared_shares = np.bincount(self._cell_rows, cell_shares**2).astype(float)
        rater_weights = np.bincount(self._raters, rating_weights)
        self._overall_shares = rater_weights / max(rater_weights.sum(), 1e-12)

        # For each item, how far its raters' severity moved its mean rating.
        self.offsets: Floats = np.zeros(len(groups))
        # What residuals are multiplied by, to make up for the degrees of freedom that were fitted.
        self.inflation = 1.0
        self._noise_variance = 0.0
        self._doubt: _SeverityDoubt | None = None
        self._leanings = Leanings(0, 0, 1)
        anova = self._analyse(ratings.values)
        if anova is not None:
            self._fit_severities(anova)
            self._fit_leanings(anova)

    def severity_variance(self, contrast: dict[int, float]) -> float:
        """Return the variance that the doubt about raters' severities adds to a contrast.

        It adds only as far as the groups had different raters.
        """
        if self._doubt is None:
            return 0.0
        weights = np.array(list(contrast.values()), float)
        return self._noise_variance * self._doubt.of(self._rows_of(contrast), weights)

    def leanings(self, contrast: dict[int, float]) -> Leanings:
        """Return the part of a contrast's variance that comes from raters' leanings."""
        weights = np.array(list(contrast.values()), float)
        return self._leanings_with(weights**2 @ self._squared_shares[self._rows_of(contrast)])

    def against_the_rest(self, groups: Sequence[int]) -> list[tuple[float, Leanings]]:
        """Return the severities' variance and the leanings for each group less the others' mean."""
        rows = self._rows_of(groups)
        severity_variances: Floats = np.zeros(len(rows))
        if self._doubt is not None:
            severity_variances = self._noise_variance * self._doubt.against_the_rest(rows)
        leanings = map(self._leanings_with, with_the_rest(self._squared_shares[rows]))
        return list(zip(severity_variances.tolist(), leanings, strict=True))

    def are_separate(self, contrast: dict[int, float]) -> bool:
        """Tell whether no chain of shared raters joins a contrast's groups.

        Severity then cannot be told from a gap. It holds if much of the contrast's weight does not
        cancel within components, and over a quarter lies with raters who rated several items.
        """
        shares = [row_of(self._group_shares, row) for row in self._rows_of(contrast)]
        weights = np.array(list(contrast.values()), float)
        # All of a group's raters are in one component.
        components = [self._components[row.columns[0]] for row in shares]
        imbalance = np.abs(summed(np.array(components), weights).values).sum()
        regulars = [row.values[self._is_regular[row.columns]].sum() for row in shares]
        regulars_share = np.abs(weights) @ regulars / np.abs(weights).sum()
        return bool(imbalance > 0.5 and regulars_share > 0.25)

    def _rows_of(self, groups: Iterable[int]) -> list[int]:
        return [self._row_of_group[group] for group in groups]

    def _leanings_with(self, squared_weights: float) -> Leanings:
        """Return the leanings' part in a contrast, given the sum of its cells' squared weights."""
        excess, total, degrees = self._leanings
        return Leanings(float(excess * squared_weights), float(total * squared_weights), degrees)

    def _table(self, by_cell: Floats) -> csr_array:
        """Arrange a value of each cell by group and rater."""
        row_starts = np.searchsorted(self._cell_rows, np.arange(self._shape[0] + 1))
        return csr_array((by_cell, self._cell_raters, row_starts), shape=self._shape)

    def _analyse(self, values: Floats) -> _Anova | None:
        """Split the ratings' variance within groups. None if raters or ratings are too few."""
        group_count, rater_count = self._shape
        rater_degrees = rater_count - len(set(self._components.tolist()))
        residual_degrees = len(values) - group_count - rater_degrees
        if rater_count < 2 or residual_degrees < _MIN_RESIDUAL_DEGREES:
            return None
        group_means = np.bincount(self._rows, values) / self._group_sizes
        deviations = values - group_means[self._rows]
        rater_sums = np.bincount(self._raters, deviations).astype(float)
        severities = SeverityEquations(self._counts, _NEGLIGIBLE_PENALTY).solve(rater_sums)
        absorbed = self._cell_sizes**2 / self._group_sizes[self._cell_rows]
        return _Anova(
            deviations=deviations,
            cell_sums=np.bincount(self._cells, deviations).astype(float),
            rater_sums=rater_sums,
            severities=severities,
            total_squares=float(deviations @ deviations),
            rater_squares=float(severities @ rater_sums),
            rater_degrees=rater_degrees,
            residual_degrees=residual_degrees,
            information=len(values) - float(absorbed.sum()),
        )

    def _fit_severities(self, anova: _Anova) -> None:
        """Shrink the severities by how much raters seem to differ, and set the items' offsets."""
        residual_squares = anova.total_squares - anova.rater_squares
        self._noise_variance = max(residual_squares / anova.residual_degrees, 1e-9)
        fitted_degrees = 0.0
        penalty = 1.0
        if anova.rater_degrees:
            excess = max(anova.rater_squares / self._noise_variance - anova.rater_degrees, 0)
            # One standard error above its estimate: taking raters for more alike than they are is
            # the costly mistake.
            excess += math.sqrt(2 * anova.rater_degrees)
            penalty = max(anova.information / excess, _NEGLIGIBLE_PENALTY)
            with_penalty = anova.information + anova.rater_degrees * penalty
            fitted_degrees = anova.rater_degrees * anova.information / with_penalty
        degrees = anova.residual_degrees + anova.rater_degrees
        self.inflation = math.sqrt(degrees / (degrees - fitted_degrees))

        equations = SeverityEquations(self._counts, penalty)
        self._doubt = _SeverityDoubt(equations, self._group_shares, self._overall_shares)
        severities = equations.solve(anova.rater_sums)
        centred = severities - severities @ self._overall_shares
        item_sums = np.bincount(self._items, centred[self._raters], len(self._ratings_per_item))
        self.offsets = item_sums / np.maximum(self._ratings_per_item, 1)

    def _fit_leanings(self, anova: _Anova) -> None:
        """Estimate the variance of the interaction of rater and group, where the design allows."""
        cell_degrees = len(self._cell_sizes) - self._shape[0]
        interaction_degrees = cell_degrees - anova.rater_degrees
        within_cell_degrees = anova.residual_degrees - interaction_degrees
        if interaction_degrees <= 0 or within_cell_degrees <= 0:
            return
        cell_squares = float((anova.cell_sums**2 / self._cell_sizes).sum())
        mean_square = max(cell_squares - anova.rater_squares, 0) / interaction_degrees

        # Differences between items part the raters' means only as far as they had different items.
        co_ratings = np.bincount(self._rows, self._ratings_per_item[self._items] - 1)
        co_raters_by_group = co_ratings / self._group_sizes
        unshared = 1 - float(co_raters_by_group.sum()) / cell_degrees
        within_cells = (anova.total_squares - cell_squares) / within_cell_degrees
        residuals = anova.deviations - anova.severities[self._raters]
        within_items = variance_within(self._items, residuals)
        by_chance = unshared * within_cells + (1 - unshared) * within_items

        cell_size = anova.information / cell_degrees
        self._leanings = Leanings(
            excess=max(mean_square - by_chance, 0) / cell_size,
            total=mean_square / cell_size,
            degrees=interaction_degrees,
        )


def _connected_raters(cell_rows: Codes, cell_raters: Codes, shape: tuple[int, int]) -> Codes:
    """Give each rater a number, shared by all who are joined through the groups that they rated."""
    group_count, rater_count = shape
    nodes = group_count + rater_count
    edges = (cell_rows, group_count + cell_raters)
    graph = csr_array((np.ones(len(cell_rows)), edges), shape=(nodes, nodes))
    components: Codes = connected_components(graph, directed=False)[1]
    return components[group_count:]


def variance_within(codes: Codes, values: Floats) -> float:
    """Return the pooled variance among values that have the same code, such as one item's."""
    sizes = np.bincount(codes)
    deviations = values - (np.bincount(codes, values) / np.maximum(sizes, 1))[codes]
    degrees = max(len(codes) - int(np.count_nonzero(sizes)), 1)
    return float(deviations @ deviations) / degrees
