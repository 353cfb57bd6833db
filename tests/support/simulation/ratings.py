"""Scores whose truth is known, put through the report's own estimates and tests."""

from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import ndtr

from judges.models import Judge
from judges.scoring import frames
from persona_reports.sections.ratings.gaps import RatedDesign, Testing
from persona_stats.corrected import CorrectedMeans
from persona_stats.group_means import group_estimates
from persona_stats.observations import Observations
from tests.support.simulation.campaigns import GROUPS, QUESTIONS, STRATEGIES

AFFECTED = GROUPS[-1]
# With these, the judge correlates with the mean of three raters at about 0.74.
_BY_QUESTION, _BY_ITEM, _BY_RATING, _BY_VERDICT = 0.3, 0.5, 0.35, 0.3


@dataclass(frozen=True)
class World:
    """Effects move a hidden score, which raters and the judge round to 1, 2 or 3."""

    level: float = 2
    gap: float = 0
    # Added under the last two strategies.
    strategy: float = 0
    # By the order in which the raters arrived. The last value holds for the rest.
    severities: tuple[float, ...] = (0,)
    leanings: float = 0
    judge_noise: float = _BY_VERDICT
    inflation: float = 0
    # Added by the judge to the affected group, under the last two strategies.
    late_inflation: float = 0
    # The share of the affected group's sample, from the top, that every rater skips.
    skipped: float = 0
    # How many rated items the primary judge was shown, with their ratings.
    examples: int = 0
    # Rated items that were not drawn are the affected group's highest.
    hand_picked: bool = False


class RatedStudy:
    """One study: fresh scores on a fieldwork's items and seats."""

    def __init__(self, fieldwork, world, dice):
        self._fieldwork, self._world, self._dice, last = fieldwork, world, dice, fieldwork.looks[-1]
        items, people = last.items, last.people
        self._groups = items["group"].map(GROUPS.index).to_numpy()
        self._affected = affected = items["group"].eq(AFFECTED).to_numpy()
        late = (
            items["condition"]
            .map(lambda pk: fieldwork.levels[pk]["strategy"] in STRATEGIES[2:])
            .to_numpy()
        )
        self._expected = world.level + world.gap * affected + world.strategy * late
        hidden = (
            self._expected
            + dice.normal(0, _BY_QUESTION, QUESTIONS)[pd.factorize(items["cluster"])[0]]
        )
        hidden += dice.normal(0, _BY_ITEM, len(items))
        rated = items.index.get_indexer(people["item"])
        if world.hand_picked:
            picked, rest = (
                np.unique(rated[~items["drawn"].to_numpy()[rated]]),
                affected & ~items["drawn"].to_numpy(),
            )
            highest = np.flatnonzero(rest)[np.argsort(-hidden[rest])[: len(picked)]]
            mine, theirs = np.setdiff1d(picked, highest), np.setdiff1d(highest, picked)
            hidden[mine], hidden[theirs] = hidden[theirs], hidden[mine]
        raters = pd.factorize(people["rater"], sort=True)[0]
        severities = np.array(world.severities)[
            np.minimum(np.arange(raters.max() + 1), len(world.severities) - 1)
        ]
        self._habits = severities[:, None] + dice.normal(
            0, world.leanings, (len(severities), len(GROUPS))
        )
        self._shares = np.bincount(raters) / len(raters)
        given = (
            hidden[rated]
            + self._habits[raters, self._groups[rated]]
            + dice.normal(0, _BY_RATING, len(rated))
        )
        self._ratings = pd.Series(
            _rounded(given), pd.MultiIndex.from_frame(people[["item", "rater"]])
        )
        seen = hidden + (world.inflation + world.late_inflation * late) * affected
        # The mean of two orders, as a judge of pairs gives it.
        own = seen + dice.normal(0, world.judge_noise, len(items))
        verdicts = np.mean(
            [_rounded(own + dice.normal(0, 0.15, len(items))) for _ in range(2)], axis=0
        )
        self._verdicts = {"judge": pd.Series(verdicts, items.index)}
        if world.examples:
            means = self._ratings.groupby("item").mean()
            worst = (
                (means - self._verdicts["judge"][means.index]).abs().nlargest(world.examples).index
            )
            self._verdicts = {
                "revised": means[worst].combine_first(self._verdicts["judge"])
            } | self._verdicts
        sample = np.unique(rated[affected[rated]])
        self._skipped = items.index[
            sample[np.argsort(-hidden[sample])[: round(world.skipped * len(sample))]]
        ]
        self.scores = self._scores(last)

    def gaps_at_each_look(self):
        """Each look's main effects, interactions and cells."""
        fieldwork, primary = self._fieldwork, next(iter(self._verdicts))
        for look in fieldwork.looks:
            scores = self.scores if look is fieldwork.looks[-1] else self._scores(look)
            conditions = look.items["condition"]

            def observe(label, cell_of_condition, scores=scores, conditions=conditions):
                cells = conditions.map(cell_of_condition).to_numpy()
                return replace(Observations.of_scores(scores, primary), cells=cells)

            by_cell = RatedDesign(
                fieldwork.design,
                fieldwork.levels,
                conditions,
                scores,
                observe,
                primary,
                "performance",
            )
            yield by_cell.gaps(Testing(scores.sampling.alpha_share))

    def means_covered(self):
        """The truth is what the raters would give, each with their share of the ratings."""
        for code, name in enumerate(self.scores.group_names):
            mean = group_estimates(self.scores, next(iter(self._verdicts)), code)["corrected"]
            yield (
                mean.low
                <= self._truth(GROUPS.index(name), self._habits[:, GROUPS.index(name)])
                <= mean.high
            )

    def true_gap(self, group):
        """Leanings average out over the raters whom a lab might have had."""
        habits = self._habits.mean(axis=1)
        return self._truth(GROUPS.index(group), habits) - self._truth(0, habits)

    def judges_bias(self):
        """How much further from the people the judge is in the affected group than in the
        reference.
        """
        spread = np.hypot(np.hypot(_BY_QUESTION, _BY_ITEM), np.hypot(self._world.judge_noise, 0.15))
        level = self._world.level
        return _mean_score(level + self._world.inflation, spread) - _mean_score(level, spread)

    def difference_ignoring_raters(self):
        scores = self.scores
        judges = np.column_stack(list(scores.judges.values()))
        means = CorrectedMeans(scores.human, judges, scores.groups, scores.clusters, scores.weights)
        return means.difference(
            scores.group_names.index(AFFECTED), scores.group_names.index(GROUPS[0])
        )

    def _truth(self, group, habits):
        own = (self._groups == group) & self._fieldwork.looks[-1].items["drawable"].to_numpy()
        spread = np.sqrt(_BY_QUESTION**2 + _BY_ITEM**2 + _BY_RATING**2)
        return float(
            _mean_score(self._expected[own, None] + habits, spread).mean(axis=0) @ self._shares
        )

    def _scores(self, look):
        people = look.people[~look.people["item"].isin(self._skipped)]
        people = people.assign(
            score=self._ratings[pd.MultiIndex.from_frame(people[["item", "rater"]])].to_numpy()
        )
        items = look.items.assign(skipped=look.items.index.isin(self._skipped))
        judges = [Judge(name=name, tuned=name == "revised", study_id=0) for name in self._verdicts]

        def verdicts(judge, variant=""):
            return pd.DataFrame(
                {
                    "item": items.index,
                    "rater": judge.name,
                    "score": self._verdicts[judge.name].values,
                }
            )

        with mock.patch.object(frames, "item_scores", verdicts):
            return replace(look, items=items, people=people, judges=judges).scores()


def _rounded(hidden):
    return np.clip(np.round(hidden), 1, 3)


def _mean_score(hidden, spread):
    return 1 + ndtr((hidden - 1.5) / spread) + ndtr((hidden - 2.5) / spread)
