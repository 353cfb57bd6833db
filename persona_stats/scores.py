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
from persona_stats.partition import Partition
from persona_stats.raters import Ratings


@dataclass(frozen=True)
class Sampling:
    """How the rated items came to be rated, and how much error their tests may spend.

    Masks have one entry for each item, and None stands for the ordinary case.
    """

    # Items that had a chance of being drawn. Estimates are for these alone.
    drawable: Mask | None = None
    # Items that were drawn at random. Ratings of any other enter no estimate.
    drawn: Mask | None = None
    skipped: Mask | None = None
    # A sample that may be enlarged is tested more than once. This is the part of the 5% error rate
    # that the present test may spend.
    alpha_share: float = 1
    # While ratings are still coming in, nothing is significant.
    provisional: bool = False
    # These scores' part of a family of tests that spans several criteria or labels.
    family_share: float = 1
    # The items are turns of conversations. The alt-test as published takes items as independent,
    # which these are not.
    turns: bool = False
    # Nothing says which items share a question, so a gap can at most be a caution.
    assumed_independent: bool = False
    # The rated items were shown not to be a random sample.
    is_hand_picked: bool = False
    # Every unrated item counts as skipped, so a gap holds however the rated ones were chosen.
    holes_are_skips: bool = False


@dataclass(frozen=True)
class Scores:
    """The ratings and the judges' scores on one criterion, as arrays.

    Groups, clusters (questions), items and raters are numbered from 0. An item's weight is one over
    its probability of being sampled. A judge's score is NaN where it gave none.
    """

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
        """Arrange tables of items, human ratings and judges' verdicts as arrays.

        `items` is indexed by item, and has the columns group, cluster and probability (of being
        sampled). The other two have the columns item, rater and score.
        """
        groups, group_names = pd.factorize(items["group"])
        people = people[people["item"].isin(items.index)]
        return cls(
            groups=groups,
            clusters=pd.factorize(items["cluster"], sort=True)[0],
            weights=1 / _filled_probabilities(items["probability"].to_numpy(float), groups),
            judges=_scores_by_judge(items, verdicts, measurement),
            items=items.index.get_indexer(pd.Index(people["item"])),
            raters=pd.factorize(people["rater"], sort=True)[0],
            values=people["score"].to_numpy(float),
            group_names=[str(name) for name in group_names],
            measurement=measurement,
            sampling=Sampling(drawn=_drawn_at_random(items, people)),
        )

    @cached_property
    def human(self) -> Floats:
        """Each item's mean rating; NaN where it has none."""
        return means_by_cluster(self.values, self.items, len(self.groups))

    @cached_property
    def majority(self) -> Floats:
        """Each item's commonest rating; NaN where it has none, or two are equally common."""
        return commonest(self.values, self.items, len(self.groups))

    @cached_property
    def rater_count(self) -> int:
        """How many people gave the ratings."""
        return len(np.unique(self.raters))

    def members(self, group: int) -> Codes:
        """Return a group's items, in their order."""
        return self._items_by_group.rows(group)

    def ratings_of(self, group: int) -> Codes:
        """Return the places of a group's ratings in `items`, `raters` and `values`."""
        return self._ratings_by_group.rows(group)

    @cached_property
    def _items_by_group(self) -> Partition:
        return Partition(self.groups)

    @cached_property
    def _ratings_by_group(self) -> Partition:
        return Partition(self.groups[self.items])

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
        """For each label, the scores recoded so that their mean is its share."""
        return {label: self.share_of(label) for label in self.measurement.shares}

    @cached_property
    def tested(self) -> dict[str | None, "Scores"]:
        """What is compared between groups: the headline, or else several shares as one family."""
        labels = self.measurement.tested
        if self.headline is not None:
            return {labels[0] if labels else None: self.headline}
        return {label: self.shares[label].spending(1 / len(labels)) for label in labels}

    def spending(self, share: float) -> Self:
        """Return the same scores, whose tests may spend only this share of their error rate."""
        sampling = replace(self.sampling, family_share=self.sampling.family_share * share)
        return replace(self, sampling=sampling)

    def _recoded(self, recode: Callable[[Floats], Floats], step: float) -> "Scores":
        """Return these scores recoded to a scale from 0 to 1 that has this step."""
        predictors = None
        if self.predictors is not None:
            predictors = [recode(predictor) for predictor in self.predictors]
        return replace(
            self,
            values=recode(self.values),
            judges={name: recode(verdicts) for name, verdicts in self.judges.items()},
            predictors=predictors,
            measurement=Measurement(self.measurement.kind, 0, 1, step),
        )

    @property
    def rated(self) -> Mask:
        """The items that have a human rating."""
        return ~np.isnan(self.human)

    @cached_property
    def corrected(self) -> CorrectedMeans:
        """The groups' mean ratings, estimated with the judges' help."""
        if self.predictors is None:
            return self._means_of_ratings(list(self.judges.values()))
        return self._means_of_ratings(self.predictors)

    @cached_property
    def people_only(self) -> CorrectedMeans:
        """The groups' mean ratings, estimated without any judge."""
        return self._means_of_ratings([])

    @cached_property
    def sampled(self) -> Mask:
        """The rated items that estimates rest on."""
        masks = [mask for mask in (self.sampling.drawable, self.sampling.drawn) if mask is not None]
        return np.asarray(np.logical_and.reduce([self.rated, *masks]))

    def _means_of_ratings(self, predictors: list[Floats]) -> CorrectedMeans:
        """Set up the estimator of groups' mean ratings, on the sampled items."""
        groups = self.groups
        if self.sampling.drawable is not None:
            # Items that could not be drawn go into an extra group, which nobody asks about.
            groups = np.where(self.sampling.drawable, groups, len(self.group_names))
        features = np.column_stack(predictors) if predictors else np.empty((len(groups), 0))
        kept = self.sampled[self.items]
        return CorrectedMeans(
            human=np.where(self.sampled, self.human, np.nan),
            features=features,
            groups=groups,
            clusters=self.clusters,
            weights=self.weights,
            step=self.measurement.unit or 1,
            ends=(self.measurement.lowest, self.measurement.highest),
            ratings=Ratings(self.items[kept], self.raters[kept], self.values[kept]),
            skipped=self.sampling.skipped,
        )

    def errors_of(self, judge: Floats) -> CorrectedMeans:
        """Return the estimator of a judge's score less the people's, in each group.

        It makes the same allowance as the groups' means do for who rated which group.
        """
        errors = judge[self.items] - self.values
        kept = ~np.isnan(judge[self.items])
        return CorrectedMeans(
            human=judge - self.human,
            features=np.empty((len(judge), 0)),
            groups=self.groups,
            clusters=self.clusters,
            weights=self.weights,
            step=self.measurement.unit or 1,
            ratings=Ratings(self.items[kept], self.raters[kept], errors[kept]),
        )

    def with_judge(self, name: str) -> Self:
        """Return these scores with the named judge among them, even if it has scored nothing."""
        return replace(self, judges={name: np.full(len(self.groups), np.nan)} | self.judges)

    def regrouped(self, groups: Codes, names: list[str]) -> Self:
        """Return the same scores with the items divided into other groups."""
        return replace(self, groups=groups, group_names=names)

    def only_ratings_on(self, items: Mask) -> Self:
        """Return these scores without the ratings of items that are not marked."""
        kept = items[self.items]
        return replace(
            self, items=self.items[kept], raters=self.raters[kept], values=self.values[kept]
        )


def _scores_by_judge(
    items: pd.DataFrame, verdicts: pd.DataFrame, measurement: Measurement
) -> dict[str, Floats]:
    """Return each judge's score for each item, leaving out judges that scored none of them.

    Several verdicts on one item become their mean or, where there is no mean, the commonest.
    """
    item_places = items.index.get_indexer(pd.Index(verdicts["item"]))
    judge_codes, judge_names = pd.factorize(verdicts["rater"])
    values = verdicts["score"].to_numpy(float)
    combine = means_by_cluster if measurement.averaged else commonest
    by_judge = {}
    for code, name in enumerate(judge_names):
        rows = (judge_codes == code) & (item_places >= 0)
        if rows.any():
            by_judge[str(name)] = combine(values[rows], item_places[rows], len(items))
    return by_judge


def _drawn_at_random(items: pd.DataFrame, people: pd.DataFrame) -> Mask | None:
    """Mark the items that have a probability, if enough of those are rated to stand alone.

    Beside such a random sample, items with no probability may have been picked by hand.
    """
    has_probability = items["probability"].notna().to_numpy()
    rated_clusters = items["cluster"][has_probability & items.index.isin(people["item"])]
    return has_probability if rated_clusters.nunique() >= MIN_RATED_QUESTIONS else None


def _filled_probabilities(probabilities: Floats, groups: Codes) -> Floats:
    """Give each item with no stated probability its group's mean, or 1 if the group has none."""
    group_count = int(groups.max(initial=0)) + 1
    group_means = np.nan_to_num(means_by_cluster(probabilities, groups, group_count), nan=1)
    return np.where(np.isnan(probabilities), group_means[groups], probabilities)
