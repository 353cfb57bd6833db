"""People's and judges' scores on a set of items, arranged for analysis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from persona_stats.corrected import CorrectedMeans
from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.means import means_by_cluster

_MOST_POINTS = 21


@dataclass(frozen=True)
class Scale:
    lowest: float
    highest: float
    # Zero for a continuous scale.
    step: float = 1

    @classmethod
    def of(cls, scores: Floats) -> Self:
        if not len(scores):
            return cls(-np.inf, np.inf)
        step = next((step for step in (1, 0.5) if np.allclose(scores / step, np.round(scores / step))), 0)
        return cls(float(scores.min()), float(scores.max()), step)

    @property
    def unit(self) -> float:
        return self.step or (self.highest - self.lowest) / 10

    @property
    def points(self) -> list[float]:
        if not self.step or (self.highest - self.lowest) / self.step >= _MOST_POINTS:
            return []
        return [float(point) for point in np.arange(self.lowest, self.highest + self.step / 2, self.step)]

    def rounded(self, scores: Floats) -> Floats:
        """To the nearest point; a half goes up."""
        return np.floor(scores / self.step + 0.5 + 1e-9) * self.step if self.step else scores


@dataclass(frozen=True)
class Scores:
    # One entry per item.
    groups: Codes
    clusters: Codes
    weights: Floats
    judges: dict[str, Floats]
    # One entry per human rating.
    items: Codes
    raters: Codes
    values: Floats
    group_names: list[str]
    scale: Scale

    @classmethod
    def from_frames(
        cls, items: pd.DataFrame, people: pd.DataFrame, verdicts: pd.DataFrame, scale: Scale | None = None
    ) -> Self:
        """`items` has group, cluster and probability by item; the others have item, rater and score."""
        groups, group_names = pd.factorize(items["group"])
        judged = items.index.get_indexer(pd.Index(verdicts["item"]))
        judge_codes, judge_names = pd.factorize(verdicts["rater"])
        given = verdicts["score"].to_numpy(float)
        judges = {
            str(name): means_by_cluster(given[own], judged[own], len(items))
            for code, name in enumerate(judge_names)
            if (own := (judge_codes == code) & (judged >= 0)).any()
        }
        people = people[people["item"].isin(items.index)]
        values = people["score"].to_numpy(float)
        return cls(
            groups=groups,
            clusters=pd.factorize(items["cluster"], sort=True)[0],
            weights=1 / _filled(items["probability"].to_numpy(float), groups),
            judges=judges,
            items=items.index.get_indexer(pd.Index(people["item"])),
            raters=pd.factorize(people["rater"], sort=True)[0],
            values=values,
            group_names=[str(name) for name in group_names],
            scale=scale or Scale.of(values),
        )

    @cached_property
    def human(self) -> Floats:
        """Each item's mean rating; NaN where it has none."""
        return means_by_cluster(self.values, self.items, len(self.groups))

    @property
    def rated(self) -> Mask:
        return ~np.isnan(self.human)

    @cached_property
    def corrected(self) -> CorrectedMeans:
        return self.means_of(self.human, list(self.judges.values()))

    def means_of(self, values: Floats, predictors: list[Floats] | None = None) -> CorrectedMeans:
        features = np.column_stack(predictors) if predictors else np.empty((len(values), 0))
        return CorrectedMeans(values, features, self.groups, self.clusters, self.weights, self.scale.unit or 1)

    def with_judge(self, name: str) -> Self:
        """A judge that has scored nothing yet is there all the same."""
        return replace(self, judges={name: np.full(len(self.groups), np.nan)} | self.judges)

    def regrouped(self, groups: Codes, names: list[str]) -> Self:
        return replace(self, groups=groups, group_names=names)

    def only_ratings_on(self, items: Mask) -> Self:
        kept = items[self.items]
        return replace(self, items=self.items[kept], raters=self.raters[kept], values=self.values[kept])


def _filled(probabilities: Floats, groups: Codes) -> Floats:
    """An item with no stated probability takes its group's mean."""
    typical = np.nan_to_num(means_by_cluster(probabilities, groups, int(groups.max(initial=0)) + 1), nan=1)
    return np.where(np.isnan(probabilities), typical[groups], probabilities)
