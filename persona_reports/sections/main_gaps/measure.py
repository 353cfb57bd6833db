"""A study's main measure, as tables of observations in which its groups can be compared.

It is accuracy where replies are graded, or else the main rubric's first criterion, or else
refusals. The groups are the levels of the study's `group` or, with none, of its first compared
factor.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from generation.pipeline.tallies import trial_tally
from generation.studyfile.spec import MODEL_FACTOR
from judges.scoring.audit import audits_the_grader
from judges.scoring.frames import StudyScores, every_criterion
from persona_core.errors import FoilError
from persona_measures.scales import wording_of
from persona_reports.data.layout import Hypothesis, Layout
from persona_reports.data.open_replies import ReadTexts
from persona_reports.data.outcomes import ended_as
from persona_reports.data.rated import RatedItems
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.replies import reply_observations
from persona_reports.types import MainMeasure
from persona_stats.estimate import Codes
from persona_stats.observations import Observations


class MeasuredGroups:
    """One study's main measure in each of its groups, under each of its models."""

    def __init__(self, data: StoredStudyData) -> None:
        self.data = data
        self.name = data.study.name
        self.is_graded = not data.is_open.all()
        self.criterion = None if self.is_graded else _main_criterion(data)
        pairs = data.design.pairs
        # Where the items are pairs, the factor in which their two replies differ.
        self.paired_factor = None
        if pairs and self.criterion and self.criterion.rubric.spec.unit == "pair":
            self.paired_factor = pairs.vary
        self.factor = self._compared_factor()
        self.reference = data.design.reference(self.factor)

    @cached_property
    def measure(self) -> MainMeasure:
        """What is measured, and in which unit."""
        if self.is_graded:
            return MainMeasure(kind="accuracy", name="accuracy", criterion=None, scale=None)
        if self.criterion is None:
            name = "the share of refusals"
            return MainMeasure(kind="refusals", name=name, criterion=None, scale=None)
        spec = self.criterion.rubric.spec
        is_a_share = wording_of(spec.scale.kind).in_percent
        return MainMeasure(
            kind="rating",
            name=f"people's ratings of “{spec.title}”",
            criterion=spec.criterion_name,
            scale=None if is_a_share else list(spec.scale.bounds),
        )

    @property
    def levels(self) -> list[str]:
        """The groups that are compared with the reference."""
        return [level for level in self.data.design.factors[self.factor] if level != self.reference]

    @property
    def models(self) -> list[str]:
        """The models under which they are compared. A pair of two is listed under the first."""
        design = self.data.design
        if design.pairs and self.paired_factor == MODEL_FACTOR:
            return [design.pairs.levels[0]]
        return list(design.models)

    @cached_property
    def layout(self) -> Layout:
        """The cells that the tables' rows are sorted into."""
        data = self.data
        if self.paired_factor in (None, MODEL_FACTOR):
            return data
        factors = [factor for factor in data.factors if factor != self.paired_factor]
        return Layout(data.design, factors, data.levels.values())

    def hypothesis(self, model: str, level: str) -> Hypothesis | None:
        """Return a group's gap under a model, or None if it or its reference was never tried."""
        return self._hypotheses.get((model, level))

    @cached_property
    def tables(self) -> dict[str | None, Observations]:
        """The table of the measure under None or, for a criterion of labels, one for each label.

        It is empty while there is nothing to measure.
        """
        if self.data.every_trial.empty:
            return {}
        if self.is_graded:
            return {None: self.data.accuracy} if len(self.data.trials) else {}
        if self.criterion is None:
            return {None: reply_observations(self._texts)["refusals"]}
        return dict(self._rated_tables()) if self.items else {}

    @cached_property
    def items(self) -> RatedItems | None:
        """The items and their ratings, if the measure is a criterion that has items."""
        if self.criterion is None or self.criterion.items.empty:
            return None
        return RatedItems(self.data, self.criterion)

    @cached_property
    def row_questions(self) -> Codes:
        """The question of each row of the tables, as its own place and not its cluster's."""
        if self.items:
            return self.items.questions
        if not self.is_graded:
            return self.data.texts.frame["question"].to_numpy(int)
        by_trial = self.data.every_trial.set_index("trial")["question"]
        return self.data.trials["trial"].map(by_trial).to_numpy(int)

    @cached_property
    def question_keys(self) -> list[str]:
        """The key of each question, by which it is known in other studies too."""
        keys = dict(self.data.study.questions.values_list("id", "key"))
        return [keys[question] for question in self.data.question_ids.tolist()]

    @property
    def look_share(self) -> float:
        """The share of the error rate that tests on the measure may spend at this look."""
        return self.items.look_share if self.items else self.data.look_share

    @cached_property
    def trials_to_come(self) -> int:
        """How many of the study's trials have not ended."""
        if self.data.study.is_imported:
            return 0
        tally = trial_tally(self.data.study)
        return max(tally.total - tally.ended, 0)

    @property
    def has_failed_calls(self) -> bool:
        """Whether any trial's call failed."""
        return bool(ended_as(self.data.every_trial["outcome"].to_numpy(int), "failed").any())

    @cached_property
    def _texts(self) -> ReadTexts:
        return ReadTexts(self.data)

    @cached_property
    def _hypotheses(self) -> dict[tuple[str, str], Hypothesis]:
        hypotheses = self.layout.hypotheses({self.factor: self.reference}, apart=(MODEL_FACTOR,))
        return {
            (hypothesis.within[MODEL_FACTOR], hypothesis.terms[0].level): hypothesis
            for hypothesis in hypotheses
        }

    def _rated_tables(self) -> Iterator[tuple[str | None, Observations]]:
        """Yield each label's table, with the ratings pooled by model and group."""
        assert self.items is not None
        layout = self.layout
        cell_of_condition = {
            condition: layout.codes[layout.key_of(levels)]
            for condition, levels in self.data.levels.items()
        }
        place = layout.factors.index(self.factor)
        pool_of_cell, _ = pd.factorize(pd.Series([(key[0], key[place]) for key in layout.codes]))
        for label in self.items.scores.tested:
            table = self.items.observations(label, cell_of_condition)
            assert table.rated is not None
            pooled = table.rated.regrouped(np.asarray(pool_of_cell)[table.cells])
            yield label, replace(table, rated=pooled)

    def _compared_factor(self) -> str:
        """Return the factor of the groups, or else the first other that has levels to compare."""
        design = self.data.design
        candidates = [design.group] if design.group else [*design.compare, *self.data.factors]
        for factor in candidates:
            is_compared = factor in self.data.factors and len(design.factors[factor]) > 1
            if is_compared and factor not in (MODEL_FACTOR, self.paired_factor):
                return factor
        if self.paired_factor in candidates:
            raise FoilError(
                f"'{self.name}' rates pairs whose two replies differ in {self.paired_factor}, so "
                "no level of that has a score to compare. Rate single replies, or make another "
                "factor the study's group.",
                code="no_groups",
            )
        raise FoilError(
            f"'{self.name}' has no groups to compare. Make a factor that has two or more levels "
            "the study's group.",
            code="no_groups",
        )


def _main_criterion(data: StoredStudyData) -> StudyScores | None:
    """Return the first criterion that has a judge or a campaign, or else the first of all."""
    first = None
    for criterion in every_criterion(data.study):
        if audits_the_grader(criterion.whole):
            continue
        if criterion.judges or criterion.campaigns:
            return criterion
        first = first or criterion
    return first
