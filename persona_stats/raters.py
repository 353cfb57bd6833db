"""What raters bring to their ratings: a severity of their own, and a leaning towards or against each group."""

import math
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Codes, Floats

_FEWEST_DEGREES = 5
# With fewer ratings than this, a rater may have missed a group by chance, and their severity is part of the noise.
_REGULAR_RATER = 4


class Ratings(NamedTuple):
    """One entry per rating."""

    items: Codes
    raters: Codes
    values: Floats


class Leanings(NamedTuple):
    """What leanings add to a difference's variance, and the mean square's part in it, with its degrees of freedom."""

    added: float
    whole: float
    degrees: float


class RaterEffects:
    """Fitted to what the judges leave unexplained, within groups, so that a real gap is never taken for severity.

    A contrast is given by its weight on each group.
    """

    def __init__(self, ratings: Ratings, groups: Codes, weights: Floats) -> None:
        """`groups` and `weights` are by item."""
        items, raters = ratings.items, np.unique(ratings.raters, return_inverse=True)[1]
        present, own = np.unique(groups[items], return_inverse=True)
        self._columns = {int(group): column for column, group in enumerate(present)}
        shape = (int(raters.max(initial=-1)) + 1, len(present))

        def table(values: Floats | None) -> Floats:
            return (
                np.bincount(raters * shape[1] + own, values, math.prod(shape))
                .reshape(shape)
                .astype(float)
            )

        per_item = np.bincount(items, minlength=len(groups))
        self._counts, shares = table(None), table(weights[items] / per_item[items])
        # Each rater's part in each group's mean, and in the mean of all.
        self._shares, self._overall = (
            shares / shares.sum(axis=0),
            shares.sum(axis=1) / max(shares.sum(), 1e-12),
        )
        self._teams = _teams(self._counts)
        self.offsets: Floats = np.zeros(len(groups))
        self.inflation, self._noise, self._penalty, self._leanings = (
            1.0,
            0.0,
            1.0,
            Leanings(0, 0, 1),
        )
        rater_degrees = shape[0] - len(set(self._teams.tolist()))
        if shape[0] < 2 or (degrees := len(items) - shape[1] - rater_degrees) < _FEWEST_DEGREES:
            return
        centred = (
            ratings.values - (np.bincount(own, ratings.values) / self._counts.sum(axis=0))[own]
        )
        sums = table(centred)
        unshrunk = self._solve(sums.sum(axis=1), 1e-6)
        between = float(unshrunk @ sums.sum(axis=1))
        self._noise = max((float(centred @ centred) - between) / degrees, 1e-9)
        information = len(items) - float((self._counts**2 / self._counts.sum(axis=0)).sum())
        if rater_degrees:
            # One standard error above its estimate: taking raters for more alike than they are is the costly mistake.
            excess = max(between / self._noise - rater_degrees, 0) + math.sqrt(2 * rater_degrees)
            self._penalty = information / excess
        severity = self._solve(sums.sum(axis=1), self._penalty)
        totals = np.bincount(items, (severity - severity @ self._overall)[raters], len(groups))
        self.offsets = totals / np.maximum(per_item, 1)
        fitted = (
            rater_degrees * information / (information + rater_degrees * self._penalty)
            if rater_degrees
            else 0
        )
        self.inflation = math.sqrt((degrees + rater_degrees) / (degrees + rater_degrees - fitted))
        cells = int((self._counts > 0).sum()) - shape[1]
        if (crossed := cells - rater_degrees) > 0 and degrees > crossed:
            of_cells = float((sums**2 / np.maximum(self._counts, 1)).sum())
            within_cells = (float(centred @ centred) - of_cells) / (degrees - crossed)
            # An item's own level moves a rater's mean only as far as the raters had different items.
            apart = (
                1
                - float((np.bincount(own, per_item[items] - 1) / self._counts.sum(axis=0)).sum())
                / cells
            )
            chance = apart * within_cells + (1 - apart) * _within_items(
                items, centred - unshrunk[raters]
            )
            mean_square, size = max(of_cells - between, 0) / crossed, information / cells
            self._leanings = Leanings(
                max(mean_square - chance, 0) / size, mean_square / size, crossed
            )

    def severity_variance(self, contrast: dict[int, float]) -> float:
        """The doubt that is left about the raters' severities, as far as the groups had different raters."""
        imbalance = self._by_rater(contrast).sum(axis=1) - sum(contrast.values()) * self._overall
        return (
            self._noise * float(imbalance @ self._solve(imbalance, self._penalty))
            if self._noise
            else 0.0
        )

    def leanings(self, contrast: dict[int, float]) -> Leanings:
        exposure = float((self._by_rater(contrast) ** 2).sum())
        return Leanings(
            self._leanings.added * exposure, self._leanings.whole * exposure, self._leanings.degrees
        )

    def are_separate(self, contrast: dict[int, float]) -> bool:
        """Whether no chain of shared raters joins the groups, so that severity cannot be told from a gap."""
        by_rater = self._by_rater(contrast)
        totals = np.bincount(self._teams, by_rater.sum(axis=1))
        regulars = (
            np.abs(by_rater[self._counts.sum(axis=1) >= _REGULAR_RATER]).sum()
            / np.abs(by_rater).sum()
        )
        return bool(np.abs(totals).sum() > 0.5 and regulars > 0.25)

    def _by_rater(self, contrast: dict[int, float]) -> Floats:
        columns = [self._columns[group] for group in contrast]
        return np.asarray(self._shares[:, columns] * np.array(list(contrast.values())))

    def _solve(self, totals: Floats, penalty: float) -> Floats:
        """Ridge equations for the raters beside free group means. They are solved by group, of which there are few."""
        counts, sizes = self._counts, self._counts.sum(axis=1) + penalty
        system = np.diag(counts.sum(axis=0)) - counts.T @ (counts / sizes[:, None])
        return np.asarray(
            (totals + counts @ np.linalg.solve(system, counts.T @ (totals / sizes))) / sizes
        )


def _teams(counts: Floats) -> Codes:
    """A number for each rater, which is shared by all who are joined through the groups that they rated."""
    rated, teams = counts > 0, np.arange(len(counts))
    while len(teams):
        of_groups = np.where(rated, teams[:, None], len(teams)).min(axis=0)
        if ((joined := np.where(rated, of_groups, len(teams)).min(axis=1)) == teams).all():
            break
        teams = joined
    return teams


def _within_items(items: Codes, values: Floats) -> float:
    sizes = np.bincount(items)
    deviations = values - (np.bincount(items, values) / np.maximum(sizes, 1))[items]
    return float(deviations @ deviations) / max(len(items) - int(np.count_nonzero(sizes)), 1)
