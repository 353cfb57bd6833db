"""What a set of scores means as numbers: their range, their level of measurement, their shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from persona_stats.estimate import Floats

# The largest confusion matrices that are worth showing.
_MOST_POINTS = 21
_MOST_CATEGORIES = 30


@dataclass(frozen=True)
class Measurement:
    """The statistical parameters of a set of scores. Their scale supplies them."""

    # Passed on to the results. No statistic depends on it.
    kind: str
    lowest: float
    highest: float
    # Zero for continuous scores.
    step: float = 1
    # The level of measurement. Nominal scores agree only when they are the same.
    nominal: bool = False
    # The scores have a mean. Otherwise several are summed up by the commonest.
    averaged: bool = True
    # The score that favours neither side of a pair, for scores that say which side is ahead.
    neutral: float | None = None
    # The names of nominal scores, each of which is a place in this list.
    categories: tuple[str, ...] = ()
    # For each label, what each category counts towards its share.
    shares: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # The labels whose shares are compared between groups, where the scores have no mean.
    tested: tuple[str, ...] = ()

    @classmethod
    def of_categories(
        cls,
        kind: str,
        categories: Sequence[str],
        shares: Mapping[str, Sequence[float]],
        tested: Sequence[str],
    ) -> Self:
        """Describe scores that are places in a list of categories with no order."""
        return cls(
            kind,
            lowest=0,
            highest=len(categories) - 1,
            nominal=True,
            averaged=False,
            categories=tuple(categories),
            shares=shares,
            tested=tuple(tested),
        )

    @property
    def unit(self) -> float:
        """One step or, for continuous scores, a tenth of their range."""
        return self.step or (self.highest - self.lowest) / 10

    @property
    def notable(self) -> float:
        """The least difference that matters: a point or, on a long scale, a ninth of its range."""
        return max(self.unit, (self.highest - self.lowest) / 9) if self.step else self.unit

    @property
    def points(self) -> list[float]:
        """Every possible score, or none if there are too many to tabulate."""
        most = _MOST_CATEGORIES if self.nominal else _MOST_POINTS
        if not self.step or (self.highest - self.lowest) / self.step >= most:
            return []
        points = np.arange(self.lowest, self.highest + self.step / 2, self.step)
        return [float(point) for point in points]

    def rounded(self, scores: Floats) -> Floats:
        """Round to the nearest point. A half goes up, or beside a neutral score to that score."""
        if self.neutral is not None:
            return np.asarray(np.round(scores - self.neutral) + self.neutral)
        if not self.step:
            return scores
        return np.floor(scores / self.step + 0.5 + 1e-9) * self.step

    def share_of(self, label: str, scores: Floats) -> Floats:
        """Recode scores so that their mean is a label's share. NaN stays NaN."""
        known = ~np.isnan(scores)
        places = self.rounded(scores[known]).astype(int)
        shares = np.full(len(scores), np.nan)
        shares[known] = np.asarray(self.shares[label], float)[places]
        return shares

    def as_figures(self, scores: Floats) -> Floats:
        """Put scores that have a mean in a report's units. Categories then run from 0 to 1."""
        return scores / self.highest if self.nominal else scores


def one_share_each(categories: Sequence[str]) -> dict[str, list[float]]:
    """Return the `shares` of categories that are each a label of their own."""
    return {label: [float(label == other) for other in categories] for label in categories}
