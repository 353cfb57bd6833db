"""People's and judges' scores on a set of items, arranged for analysis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from persona_stats.corrected import MIN_RATED_QUESTIONS, CorrectedMeans
from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.means import commonest, means_by_cluster
from persona_stats.measurement import Measurement
from persona_stats.raters import Ratings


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
    measurement: Measurement
    sampling: Sampling = Sampling()
    # What predicts the human rating, if not the judges' scores.
    predictors: list[Floats] | None = None

    @classmethod
    def from_frames(
        cls,
        items: pd.DataFrame,
        people: pd.DataFrame,
        verdicts: pd.DataFrame,
        measurement: Measurement,
    ) -> Self:
        """`items` has group, cluster and probability by item; the others have item, rater and score."""
        groups, group_names = pd.factorize(items["group"])
        judged = items.index.get_indexer(pd.Index(verdicts["item"]))
        judge_codes, judge_names = pd.factorize(verdicts["rater"])
        given = verdicts["score"].to_numpy(float)
        by_item = means_by_cluster if measurement.averaged else commonest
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
            measurement=measurement,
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
        """Recode the scores so that their mean is a label's share."""
        return self._recoded(partial(self.measurement.share_of, label), 1)

    @cached_property
    def headline(self) -> "Scores | None":
        """The one series that sums the scores up: themselves, or the only share that is tested."""
        measurement = self.measurement
        if not measurement.averaged:
            return self.share_of(measurement.tested[0]) if len(measurement.tested) == 1 else None
        if measurement.nominal:
            return self._recoded(measurement.as_figures, measurement.step / measurement.highest)
        return self

    @cached_property
    def shares(self) -> dict[str, "Scores"]:
        return {label: self.share_of(label) for label in self.measurement.shares}

    @cached_property
    def tested(self) -> dict[str | None, "Scores"]:
        """What is compared between groups: the headline, or else several shares as one family."""
        labels = self.measurement.tested
        if self.headline is not None:
            return {labels[0] if labels else None: self.headline}
        return {label: self.shares[label].spending(1 / len(labels)) for label in labels}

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
            measurement=Measurement(self.measurement.kind, 0, 1, step),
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
        drawable = self.sampling.drawable
        kept = self.sampled[self.items]
        return CorrectedMeans(
            np.where(self.sampled, self.human, np.nan),
            np.column_stack(predictors) if predictors else np.empty((len(self.groups), 0)),
            self.groups
            if drawable is None
            else np.where(drawable, self.groups, len(self.group_names)),
            self.clusters,
            self.weights,
            self.measurement.unit or 1,
            ends=(self.measurement.lowest, self.measurement.highest),
            ratings=Ratings(self.items[kept], self.raters[kept], self.values[kept]),
            skipped=self.sampling.skipped,
        )

    def errors_of(self, judge: Floats) -> CorrectedMeans:
        """The judge's score less the people's, with the same allowance for who rated which group."""
        kept = ~np.isnan(judge[self.items])
        ratings = Ratings(
            self.items[kept], self.raters[kept], (judge[self.items] - self.values)[kept]
        )
        nothing, step = np.empty((len(judge), 0)), self.measurement.unit or 1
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
