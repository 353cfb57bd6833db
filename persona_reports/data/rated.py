"""One criterion's items and ratings as a table of observations."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from generation.models import Item
from judges.scoring.frames import StudyScores, with_excluded_raters
from judges.scoring.sampled_levels import in_sampled_levels
from persona_core.frames import frame_of
from persona_reports.data.outcomes import ENDINGS
from persona_reports.data.study import StoredStudyData
from persona_stats.estimate import Codes, Floats
from persona_stats.observations import Observations, RatedSample
from persona_stats.scores import Scores

# Ratings were meant for every item if a group has the first share rated, and all the second.
_FULLY_RATED = 0.95
_MOSTLY_RATED = 0.7


class RatedItems:
    """A study's items on one criterion, with everything that was sampled to get each."""

    def __init__(self, data: StoredStudyData, rated: StudyScores) -> None:
        self.data = data
        self.rated = rated
        self.conditions = rated.items["condition"]
        self.scores = self._with_holes_as_skips(self._with_unsampled_levels_apart(rated.scores()))
        unit = rated.rubric.spec.unit
        pairs = data.design.pairs
        # The factor in which the two replies of an item differ, if the items are pairs.
        self.paired_factor = pairs.vary if pairs and unit == "pair" else None

        items = frame_of(
            Item.objects.ratable(data.study, unit),
            item="id",
            trial="first_id",
            second="second_id",
            turn="turn",
            # These are read afresh, because a trial may have ended since the study's were read.
            condition="first__condition_id",
            question="first__question_id",
            repeat="first__repeat",
        )
        items = items.set_index("item").reindex(rated.items.index)
        self.turns: Codes | None = items["turn"].to_numpy(int) if unit == "turn" else None
        cut_off = data.every_trial.loc[data.every_trial["outcome"] == ENDINGS.index("truncated")]
        is_cut_off = items[["trial", "second"]].isin(cut_off["trial"].tolist()).any(axis=1)
        self._is_cut_off = is_cut_off.to_numpy(bool)
        # Each item's question, as its own place and not its cluster's.
        self.questions = pd.Index(data.question_ids).get_indexer(pd.Index(items["question"]))
        trials = items[["trial", "condition", "repeat"]].reset_index(drop=True)
        self.trials = trials.assign(question=data.units[self.questions])

    @cached_property
    def look_share(self) -> float:
        """The share of the error rate that tests on these ratings may spend at this look."""
        if self.rated.looks.samples:
            # A campaign's samples are counted as looks whether or not anybody looked.
            return self.rated.looks.alpha_share
        sizes = self.data.counts_by_cell(self.rated.conditions_of_ratings())
        return self.data.looks.share(self.rated.whole.key, sizes)

    def observations(self, label: str | None, cell_of_condition: dict[int, int]) -> Observations:
        """Return the table of the mean score or, with a label, of that label's share."""
        series = self.scores.tested[label]
        with_excluded = self._with_excluded and self._with_excluded.tested[label]
        cell_count = max(cell_of_condition.values()) + 1
        sample = RatedSample(
            series,
            with_excluded,
            failed=self._withheld("failed", cell_of_condition, cell_count),
            filtered=self._withheld("filtered", cell_of_condition, cell_count),
            is_cut_off=self._is_cut_off if self._is_cut_off.any() else None,
            turns=self.turns,
        )
        of_scores = Observations.of_scores(series, self.rated.primary)
        return replace(
            self._as_sampled,
            values=of_scores.values,
            cells=self.conditions.map(cell_of_condition).to_numpy(int),
            ends=of_scores.ends,
            step=of_scores.step,
            rated=sample,
            provisional=of_scores.provisional,
            from_a_test=not self.data.is_open.any(),
        )

    @cached_property
    def _as_sampled(self) -> Observations:
        return self.data.observe(self.trials, np.zeros(len(self.trials)), of_text=True)

    @cached_property
    def _with_excluded(self) -> Scores | None:
        """The scores with the ratings of excluded raters, if there are any such."""
        with_all = with_excluded_raters(self.rated)
        if with_all is None:
            return None
        scores = with_all.scores()
        # A label that only they used would put the two sets of scores out of step.
        if scores.tested.keys() != self.scores.tested.keys():
            return None
        return replace(scores, sampling=self.scores.sampling)

    def _with_unsampled_levels_apart(self, scores: Scores) -> Scores:
        """Mark as not drawable the items of the levels that were never sampled."""
        data = self.data
        drawable = in_sampled_levels(self.conditions, scores.rated, data.levels, data.factors)
        if scores.sampling.drawable is not None:
            drawable &= scores.sampling.drawable
        return replace(scores, sampling=replace(scores.sampling, drawable=drawable))

    @property
    def sample_is_assumed(self) -> bool:
        """Whether some items are unrated, and nothing says how the rated ones were chosen."""
        has_no_probability = self.rated.items["probability"].isna().to_numpy()
        return bool(has_no_probability[self.scores.sampled].any() and not self.scores.rated.all())

    def _with_holes_as_skips(self, scores: Scores) -> Scores:
        """Take unrated items for skipped ones, where the ratings look like an attempt at them all.

        With no stated sample, one group that is fully rated makes the holes in another suspect.
        """
        drawable = scores.sampling.drawable
        assert drawable is not None
        if self.rated.items["probability"].notna().any() or not drawable.any():
            return scores
        rated = pd.Series(scores.rated[drawable])
        fullest_group = rated.groupby(scores.groups[drawable]).mean().max()
        if fullest_group < _FULLY_RATED or rated.mean() < _MOSTLY_RATED:
            return scores
        holes = drawable & ~scores.rated
        sampling = replace(scores.sampling, skipped=holes, holes_are_skips=True)
        return replace(scores, sampling=sampling)

    def _withheld(
        self, ending: str, cell_of_condition: dict[int, int], cell_count: int
    ) -> Floats | None:
        """Return how many items each cell lacks because trials had this ending, if any had."""
        trials = self.data.every_trial
        withheld = trials[trials["outcome"] == ENDINGS.index(ending)]
        if withheld.empty:
            return None
        if self.paired_factor:
            # A pair is lost with either of its replies, and is counted under the first's condition.
            withheld = withheld.assign(condition=withheld["condition"].map(self._first_conditions))
            withheld = withheld.drop_duplicates(["condition", "question", "repeat"])
        cells = withheld["condition"].map(cell_of_condition).dropna().to_numpy(int)
        items_per_trial = len(self.trials) / self.trials["trial"].nunique()
        return np.bincount(cells, minlength=cell_count) * float(items_per_trial)

    @cached_property
    def _first_conditions(self) -> dict[int, int]:
        """For each condition that is in a pair, the condition of that pair's first reply."""
        paired = self.data.study.conditions.exclude(partner=None).values_list("id", "partner")
        return {condition: first for first, second in paired for condition in (first, second)}
