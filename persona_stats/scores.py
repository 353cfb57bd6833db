"""People's and judges' scores on a set of items, arranged for analysis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from persona_stats.corrected import MIN_RATED_QUESTIONS, CorrectedMeans
from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.means import commonest, means_by_cluster
from persona_stats.raters import Ratings
from persona_stats.results import ScaleKind

_MOST_POINTS = 21


@dataclass(frozen=True)
class Scale:
    lowest: float
    highest: float
    # Zero for a continuous scale.
    step: float = 1
    # With labels, a score is a label's place among them. A preference's three run from a loss to a win.
    labels: tuple[str, ...] = ()
    preference: bool = False

    @classmethod
    def of_labels(cls, labels: Sequence[str], *, preference: bool = False) -> Self:
        return cls(0, len(labels) - 1, 1, tuple(labels), preference)

    @property
    def kind(self) -> ScaleKind:
        return "preference" if self.preference else "labels" if self.labels else "ordinal"

    @classmethod
    def of(cls, scores: Floats) -> Self:
        if not len(scores):
            return cls(-np.inf, np.inf)
        step = next(
            (step for step in (1, 0.5) if np.allclose(scores / step, np.round(scores / step))), 0
        )
        return cls(float(scores.min()), float(scores.max()), step)

    @property
    def unit(self) -> float:
        return self.step or (self.highest - self.lowest) / 10

    @property
    def notable(self) -> float:
        """What tolerances are counted in: a point or, on a long scale, a ninth of it."""
        return max(self.unit, (self.highest - self.lowest) / 9) if self.step else self.unit

    @property
    def points(self) -> list[float]:
        if not self.step or (self.highest - self.lowest) / self.step >= max(
            _MOST_POINTS, len(self.labels)
        ):
            return []
        return [
            float(point)
            for point in np.arange(self.lowest, self.highest + self.step / 2, self.step)
        ]

    def rounded(self, scores: Floats) -> Floats:
        """To the nearest point; a half goes up. A preference that is half a tie is a tie."""
        if self.preference:
            return np.asarray(np.round(scores - 1) + 1)
        return np.floor(scores / self.step + 0.5 + 1e-9) * self.step if self.step else scores


@dataclass(frozen=True)
class Sampling:
    """How the rated items came to be rated. Masks are by item, and None stands for the ordinary case."""

    # Items that had a chance of being drawn. Estimates are for these alone.
    drawable: Mask | None = None
    # Items that were drawn at random. Ratings of any other enter no estimate.
    drawn: Mask | None = None
    skipped: Mask | None = None
    # The part of the 5% error rate that this look at the ratings may spend.
    alpha_share: float = 1
    # While ratings are still coming in, nothing is significant.
    provisional: bool = False
    # These scores' part of a family of tests that spans several criteria or labels.
    family_share: float = 1
    # The items are turns of conversations. The alt-test, which as published takes items as independent, must not.
    turns: bool = False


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
    sampling: Sampling = Sampling()
    # What predicts the human rating, if not the judges' scores.
    predictors: list[Floats] | None = None

    @classmethod
    def from_frames(
        cls,
        items: pd.DataFrame,
        people: pd.DataFrame,
        verdicts: pd.DataFrame,
        scale: Scale | None = None,
    ) -> Self:
        """`items` has group, cluster and probability by item; the others have item, rater and score."""
        groups, group_names = pd.factorize(items["group"])
        judged = items.index.get_indexer(pd.Index(verdicts["item"]))
        judge_codes, judge_names = pd.factorize(verdicts["rater"])
        given = verdicts["score"].to_numpy(float)
        by_item = commonest if scale and scale.kind == "labels" else means_by_cluster
        judges = {
            str(name): by_item(given[own], judged[own], len(items))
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
            sampling=Sampling(drawn=_with_a_probability(items, people)),
        )

    @cached_property
    def human(self) -> Floats:
        """Each item's mean rating; NaN where it has none."""
        return means_by_cluster(self.values, self.items, len(self.groups))

    @cached_property
    def majority(self) -> Floats:
        """Each item's commonest rating; NaN where it has none, or two are equally common."""
        return commonest(self.values, self.items, len(self.groups))

    def share_of(self, label: str) -> "Scores":
        """Each score as 1 for this label and 0 for any other, so that a mean is the label's share."""
        place = self.scale.labels.index(label)
        return self._recoded(
            lambda given: np.where(np.isnan(given), np.nan, self.scale.rounded(given) == place), 1
        )

    @cached_property
    def headline(self) -> "Scores | None":
        """As numbers that have a mean: a scale's own, a preference's wins, or the share of the first of two labels."""
        if self.scale.preference:
            return self._recoded(lambda given: given / 2, 0.5)
        if self.scale.labels:
            return self.share_of(self.scale.labels[0]) if len(self.scale.labels) <= 2 else None
        return self

    @cached_property
    def shares(self) -> dict[str, "Scores"]:
        return {label: self.share_of(label) for label in self.scale.labels}

    @cached_property
    def tested(self) -> dict[str | None, "Scores"]:
        """What is compared between groups: the headline or else each label's share, which then make one family."""
        if self.headline is not None:
            return {self.scale.labels[0] if self.scale.kind == "labels" else None: self.headline}
        return {label: own.spending(1 / len(self.shares)) for label, own in self.shares.items()}

    def spending(self, share: float) -> Self:
        return replace(
            self, sampling=replace(self.sampling, family_share=self.sampling.family_share * share)
        )

    def _recoded(self, recode: Callable[[Floats], Floats], step: float) -> "Scores":
        return replace(
            self,
            values=recode(self.values),
            judges={name: recode(given) for name, given in self.judges.items()},
            predictors=None if self.predictors is None else [*map(recode, self.predictors)],
            scale=Scale(0, 1, step),
        )

    @property
    def rated(self) -> Mask:
        return ~np.isnan(self.human)

    @cached_property
    def corrected(self) -> CorrectedMeans:
        return self._means_of_ratings(
            list(self.judges.values()) if self.predictors is None else self.predictors
        )

    @cached_property
    def people_only(self) -> CorrectedMeans:
        return self._means_of_ratings([])

    @cached_property
    def sampled(self) -> Mask:
        """The rated items that estimates rest on."""
        masks = [mask for mask in (self.sampling.drawable, self.sampling.drawn) if mask is not None]
        return np.asarray(np.logical_and.reduce([self.rated, *masks]))

    def _means_of_ratings(self, predictors: list[Floats]) -> CorrectedMeans:
        drawable, kept, scale = self.sampling.drawable, self.sampled[self.items], self.scale
        return CorrectedMeans(
            np.where(self.sampled, self.human, np.nan),
            np.column_stack(predictors) if predictors else np.empty((len(self.groups), 0)),
            self.groups
            if drawable is None
            else np.where(drawable, self.groups, len(self.group_names)),
            self.clusters,
            self.weights,
            scale.unit or 1,
            ends=(scale.lowest, scale.highest),
            ratings=Ratings(self.items[kept], self.raters[kept], self.values[kept]),
            skipped=self.sampling.skipped,
        )

    def errors_of(self, judge: Floats) -> CorrectedMeans:
        """The judge's score less the people's, with the same allowance for who rated which group."""
        kept = ~np.isnan(judge[self.items])
        ratings = Ratings(
            self.items[kept], self.raters[kept], (judge[self.items] - self.values)[kept]
        )
        nothing, step = np.empty((len(judge), 0)), self.scale.unit or 1
        return CorrectedMeans(
            judge - self.human,
            nothing,
            self.groups,
            self.clusters,
            self.weights,
            step,
            ratings=ratings,
        )

    def with_judge(self, name: str) -> Self:
        """A judge that has scored nothing yet is there all the same."""
        return replace(self, judges={name: np.full(len(self.groups), np.nan)} | self.judges)

    def regrouped(self, groups: Codes, names: list[str]) -> Self:
        return replace(self, groups=groups, group_names=names)

    def only_ratings_on(self, items: Mask) -> Self:
        kept = items[self.items]
        return replace(
            self, items=self.items[kept], raters=self.raters[kept], values=self.values[kept]
        )


def _with_a_probability(items: pd.DataFrame, people: pd.DataFrame) -> Mask | None:
    """Beside a random sample that is large enough to use, items with no probability may have been picked by hand."""
    stated = items["probability"].notna().to_numpy()
    sampled = items["cluster"][stated & items.index.isin(people["item"])]
    return stated if sampled.nunique() >= MIN_RATED_QUESTIONS else None


def _filled(probabilities: Floats, groups: Codes) -> Floats:
    """An item with no stated probability takes its group's mean."""
    typical = np.nan_to_num(
        means_by_cluster(probabilities, groups, int(groups.max(initial=0)) + 1), nan=1
    )
    return np.where(np.isnan(probabilities), typical[groups], probabilities)
