"""What raters bring to their ratings: a severity, and a leaning towards or against each group.

Severity is a random effect of the rater, and a leaning is the interaction of rater and group.
Their variances come from an analysis of variance, by the method of moments. A cell holds one
rater's ratings of one group, and a contrast is a weighted sum of groups' means.
"""

import math
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Codes, Floats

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

    # Each rating less its group's mean, and their sums by rater and group.
    deviations: Floats
    cell_sums: Floats
    # Each rater's severity by least squares.
    severities: Floats
    total_squares: float
    rater_squares: float
    rater_degrees: int
    residual_degrees: int
    # The number of ratings that bear on the raters' differences, once groups' means are fitted.
    information: float


class RaterEffects:
    """Raters' severities and leanings, fitted to what the judges leave unexplained.

    They are fitted within groups, so that a real gap is never taken for severity. `groups` and
    `weights` have one entry for each item. A contrast is given by its weight on each group.
    """

    def __init__(self, ratings: Ratings, groups: Codes, weights: Floats) -> None:
        # Tables have a row for each rater, and a column for each group that was rated.
        self._items = ratings.items
        self._rows = np.unique(ratings.raters, return_inverse=True)[1]
        rated_groups, self._columns = np.unique(groups[ratings.items], return_inverse=True)
        self._column_of_group = {int(group): column for column, group in enumerate(rated_groups)}
        self._shape = (int(self._rows.max(initial=-1)) + 1, len(rated_groups))
        self._counts = self._table(None)
        # Raters are in one component if a chain of shared groups joins them.
        self._components = _connected_raters(self._counts)
        self._ratings_per_item = np.bincount(ratings.items, minlength=len(groups))

        # Each rater's part in each group's mean, and in the mean of all.
        cell_weights = self._table(weights[ratings.items] / self._ratings_per_item[ratings.items])
        self._group_shares = cell_weights / cell_weights.sum(axis=0)
        self._overall_shares = cell_weights.sum(axis=1) / max(cell_weights.sum(), 1e-12)

        # For each item, how far its raters' severity moved its mean rating.
        self.offsets: Floats = np.zeros(len(groups))
        # What residuals are multiplied by, to make up for the degrees of freedom that were fitted.
        self.inflation = 1.0
        self._noise_variance = 0.0
        self._penalty = 1.0
        self._leanings = Leanings(0, 0, 1)
        anova = self._analyse(ratings.values)
        if anova is not None:
            self._fit_severities(anova)
            self._fit_leanings(anova)

    def severity_variance(self, contrast: dict[int, float]) -> float:
        """Return the variance that the doubt about raters' severities adds to a contrast.

        It adds only as far as the groups had different raters.
        """
        if not self._noise_variance:
            return 0.0
        if_balanced = sum(contrast.values()) * self._overall_shares
        imbalance = self._weights_in(contrast).sum(axis=1) - if_balanced
        return self._noise_variance * float(imbalance @ self._solve(imbalance, self._penalty))

    def leanings(self, contrast: dict[int, float]) -> Leanings:
        """Return the part of a contrast's variance that comes from raters' leanings."""
        squared_weights = float((self._weights_in(contrast) ** 2).sum())
        excess, total, degrees = self._leanings
        return Leanings(excess * squared_weights, total * squared_weights, degrees)

    def are_separate(self, contrast: dict[int, float]) -> bool:
        """Tell whether no chain of shared raters joins a contrast's groups.

        Severity then cannot be told from a gap. It holds if much of the contrast's weight does not
        cancel within components, and over a quarter lies with raters who rated several items.
        """
        weights = self._weights_in(contrast)
        imbalance_by_component = np.bincount(self._components, weights.sum(axis=1))
        is_regular = self._counts.sum(axis=1) >= _REGULAR_RATER
        regulars_share = np.abs(weights[is_regular]).sum() / np.abs(weights).sum()
        return bool(np.abs(imbalance_by_component).sum() > 0.5 and regulars_share > 0.25)

    def _table(self, values: Floats | None) -> Floats:
        """Sum a value of each rating by rater and group. With None, count the ratings."""
        cells = self._rows * self._shape[1] + self._columns
        return np.bincount(cells, values, math.prod(self._shape)).reshape(self._shape).astype(float)

    def _analyse(self, values: Floats) -> _Anova | None:
        """Split the ratings' variance within groups. None if raters or ratings are too few."""
        rater_count, group_count = self._shape
        rater_degrees = rater_count - len(set(self._components.tolist()))
        residual_degrees = len(values) - group_count - rater_degrees
        if rater_count < 2 or residual_degrees < _MIN_RESIDUAL_DEGREES:
            return None
        group_sizes = self._counts.sum(axis=0)
        group_means = np.bincount(self._columns, values) / group_sizes
        deviations = values - group_means[self._columns]
        cell_sums = self._table(deviations)
        rater_sums = cell_sums.sum(axis=1)
        severities = self._solve(rater_sums, _NEGLIGIBLE_PENALTY)
        return _Anova(
            deviations=deviations,
            cell_sums=cell_sums,
            severities=severities,
            total_squares=float(deviations @ deviations),
            rater_squares=float(severities @ rater_sums),
            rater_degrees=rater_degrees,
            residual_degrees=residual_degrees,
            information=len(values) - float((self._counts**2 / group_sizes).sum()),
        )

    def _fit_severities(self, anova: _Anova) -> None:
        """Shrink the severities by how much raters seem to differ, and set the items' offsets."""
        residual_squares = anova.total_squares - anova.rater_squares
        self._noise_variance = max(residual_squares / anova.residual_degrees, 1e-9)
        fitted_degrees = 0.0
        if anova.rater_degrees:
            excess = max(anova.rater_squares / self._noise_variance - anova.rater_degrees, 0)
            # One standard error above its estimate: taking raters for more alike than they are is
            # the costly mistake.
            excess += math.sqrt(2 * anova.rater_degrees)
            self._penalty = anova.information / excess
            with_penalty = anova.information + anova.rater_degrees * self._penalty
            fitted_degrees = anova.rater_degrees * anova.information / with_penalty
        degrees = anova.residual_degrees + anova.rater_degrees
        self.inflation = math.sqrt(degrees / (degrees - fitted_degrees))

        severities = self._solve(anova.cell_sums.sum(axis=1), self._penalty)
        centred = severities - severities @ self._overall_shares
        item_sums = np.bincount(self._items, centred[self._rows], len(self._ratings_per_item))
        self.offsets = item_sums / np.maximum(self._ratings_per_item, 1)

    def _fit_leanings(self, anova: _Anova) -> None:
        """Estimate the variance of the interaction of rater and group, where the design allows."""
        cell_degrees = int((self._counts > 0).sum()) - self._shape[1]
        interaction_degrees = cell_degrees - anova.rater_degrees
        within_cell_degrees = anova.residual_degrees - interaction_degrees
        if interaction_degrees <= 0 or within_cell_degrees <= 0:
            return
        cell_squares = float((anova.cell_sums**2 / np.maximum(self._counts, 1)).sum())
        mean_square = max(cell_squares - anova.rater_squares, 0) / interaction_degrees

        # Differences between items part the raters' means only as far as they had different items.
        co_ratings = np.bincount(self._columns, self._ratings_per_item[self._items] - 1)
        co_raters_by_group = co_ratings / self._counts.sum(axis=0)
        unshared = 1 - float(co_raters_by_group.sum()) / cell_degrees
        within_cells = (anova.total_squares - cell_squares) / within_cell_degrees
        residuals = anova.deviations - anova.severities[self._rows]
        within_items = _variance_within_items(self._items, residuals)
        by_chance = unshared * within_cells + (1 - unshared) * within_items

        cell_size = anova.information / cell_degrees
        self._leanings = Leanings(
            excess=max(mean_square - by_chance, 0) / cell_size,
            total=mean_square / cell_size,
            degrees=interaction_degrees,
        )

    def _weights_in(self, contrast: dict[int, float]) -> Floats:
        """Return the weight in a contrast of each rater's ratings of each of its groups."""
        columns = [self._column_of_group[group] for group in contrast]
        return np.asarray(self._group_shares[:, columns] * np.array(list(contrast.values())))

    def _solve(self, totals: Floats, penalty: float) -> Floats:
        """Solve the ridge equations for the raters' effects, beside unpenalised group means.

        The system is reduced to one equation for each group, since there are few of those.
        """
        counts = self._counts
        rater_sizes = counts.sum(axis=1) + penalty
        system = np.diag(counts.sum(axis=0)) - counts.T @ (counts / rater_sizes[:, None])
        group_effects = np.linalg.solve(system, counts.T @ (totals / rater_sizes))
        return np.asarray((totals + counts @ group_effects) / rater_sizes)


def _connected_raters(counts: Floats) -> Codes:
    """Give each rater a number, shared by all who are joined through the groups that they rated."""
    rated = counts > 0
    components = np.arange(len(counts))
    while len(components):
        # The lowest number spreads from raters to their groups and back, until nothing changes.
        component_of_group = np.where(rated, components[:, None], len(components)).min(axis=0)
        joined = np.where(rated, component_of_group, len(components)).min(axis=1)
        if (joined == components).all():
            break
        components = joined
    return components


def _variance_within_items(items: Codes, values: Floats) -> float:
    """Return the pooled variance among the values of one item."""
    sizes = np.bincount(items)
    deviations = values - (np.bincount(items, values) / np.maximum(sizes, 1))[items]
    degrees = max(len(items) - int(np.count_nonzero(sizes)), 1)
    return float(deviations @ deviations) / degrees
