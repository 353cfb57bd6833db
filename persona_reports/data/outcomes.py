"""A study's grades, counted by cell, setting and question. No reply's text is loaded.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A setting is one combination of the factors that are pooled and not shown, such as the wording. A
grid is an array with a row for each setting and a column for each question.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from django.db.models import Case, Q, QuerySet, Value, When

from generation.models import Question, Study, Trial
from generation.studyfile.spec import Design
from persona_core.frames import frame_of
from persona_measures.measures.grading.outcome import ANSWERED, INFERRING_RULES, OUTCOMES
from persona_reports.data.layout import CellKey, Layout, compared_factors, sampled_factors
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.means import proportion
from persona_stats.named_means import allowing_for_names
from persona_stats.observations import REASONS, Observations

# How a trial can end. Arrays hold an ending as its place here.
ENDINGS = (*OUTCOMES, ANSWERED, "failed")
UNANSWERED = ("filtered", "failed")
# The endings that leave it unknown whether the model was right, and why.
_UNKNOWN_BECAUSE = {
    "unparsed": "unread replies",
    "truncated": "unread replies",
    "failed": "failed calls",
    "filtered": "filtered calls",
}


def ended_as(outcomes: Codes, *endings: str) -> Mask:
    """Mark the trials that ended in any of these ways. `outcomes` are places in `ENDINGS`."""
    return np.asarray(np.isin(ENDINGS, endings)[outcomes])


def why_unknown(outcomes: Codes, *endings: str) -> Codes:
    """Return the reason for each trial that ended in one of these ways, for `Observations`."""
    reasons = [_UNKNOWN_BECAUSE[ending] if ending in endings else None for ending in ENDINGS]
    return np.asarray(np.array([REASONS.index(reason) for reason in reasons], np.int8)[outcomes])


@dataclass(frozen=True)
class Cell:
    """The trials of one cell, as arrays with an entry for each trial.

    The entries are indexes: of the trial's setting, of its question, and of its outcome in
    `ENDINGS`.
    """

    settings: Codes
    questions: Codes
    outcomes: Codes
    # A cell enters many comparisons, so its shares are counted once.
    grids: dict[tuple[str, ...], Floats] = field(default_factory=dict, repr=False, compare=False)

    def having(self, *outcomes: str) -> Mask:
        """Mark the trials that ended in any of these ways."""
        return ended_as(self.outcomes, *outcomes)

    def counts(self) -> dict[str, int]:
        """Count the trials that ended in each way."""
        counts = np.bincount(self.outcomes, minlength=len(ENDINGS)).tolist()
        return dict(zip(ENDINGS, counts, strict=True))

    def share(self, *outcomes: str) -> Estimate:
        """Estimate the share of trials that ended in these ways, clustered by question."""
        return proportion(self.having(*outcomes), self.questions)

    def where(self, rows: Mask | Codes) -> "Cell":
        """Return only these trials."""
        return Cell(self.settings[rows], self.questions[rows], self.outcomes[rows])

    @classmethod
    def pooled(cls, cells: "list[Cell]") -> "Cell":
        """Join several cells' trials."""
        return cls(
            settings=np.concatenate([cell.settings for cell in cells]),
            questions=np.concatenate([cell.questions for cell in cells]),
            outcomes=np.concatenate([cell.outcomes for cell in cells]),
        )


class CountedOutcomes(Layout):
    """Trials sorted into cells.

    `levels` has each condition's levels, by its id. `trials` has the columns condition (an id),
    question (an index) and outcome (an index into `ENDINGS`). `questions` is their number.
    """

    def __init__(
        self,
        design: Design,
        levels: Mapping[int, dict[str, str]],
        trials: pd.DataFrame,
        questions: int,
    ):
        super().__init__(design, compared_factors(design, levels.values()), levels.values())
        self.levels = levels
        self.trials = trials
        self.question_count = questions
        self.sampled_factors = sampled_factors(design, levels.values())
        not_settings = (*self.factors, *self.sampled_factors)
        self.setting_factors = [factor for factor in design.factors if factor not in not_settings]
        self.cell_codes = {
            condition: self.codes[self.key_of(levels[condition])] for condition in levels
        }
        setting_of_condition = {
            condition: tuple(levels[condition][factor] for factor in self.setting_factors)
            for condition in levels
        }
        self.settings = sorted(set(setting_of_condition.values()))
        places = {setting: place for place, setting in enumerate(self.settings)}
        self.setting_codes = {
            condition: places[setting] for condition, setting in setting_of_condition.items()
        }
        # `ended` has all of each cell's trials, and `cells` only those that the model answered.
        self.ended = {} if trials.empty else self._split_into_cells(trials)
        self.cells = {
            key: cell.where(~cell.having(*UNANSWERED)) for key, cell in self.ended.items()
        }

    @cached_property
    def setting_levels(self) -> list[dict[str, str]]:
        """Each setting's levels of those factors in which the settings differ."""
        varying = {
            factor: place
            for place, factor in enumerate(self.setting_factors)
            if len({setting[place] for setting in self.settings}) > 1
        }
        return [
            {factor: setting[place] for factor, place in varying.items()}
            for setting in self.settings
        ]

    @cached_property
    def inferred(self) -> dict[CellKey, dict[str, int]]:
        """How many of each cell's right and wrong answers were inferred from the working."""
        counts = {key: {"correct": 0, "incorrect": 0} for key in self.ended}
        if "inferred" in self.trials:
            inferred = self.trials[self.trials["inferred"] == 1]
            tallies = inferred.groupby(["condition", "outcome"]).size().reset_index()
            for condition, outcome, count in tallies.to_numpy():
                counts[self.key_of(self.levels[condition])][ENDINGS[outcome]] += int(count)
        return counts

    @cached_property
    def accuracy(self) -> Observations:
        """The table of whether each reply was right. One that could not be read counts as wrong."""
        outcomes = self.trials["outcome"].to_numpy(int)
        is_right = ended_as(outcomes, "correct")
        values = np.where(ended_as(outcomes, *UNANSWERED), np.nan, is_right)
        observations = self.observe(self.trials, values)
        unknown = why_unknown(outcomes, *_UNKNOWN_BECAUSE)
        return replace(observations, unknown=unknown, from_a_test=True)

    def accuracy_of(self, *keys: CellKey) -> Estimate:
        """Estimate the accuracy of some cells together."""
        share = Cell.pooled([self.cells[key] for key in keys]).share("correct")
        return allowing_for_names(share, self.accuracy, [self.codes[key] for key in keys])

    def share_of(self, ending: str, among: Sequence[str]) -> Observations:
        """Return the table of how often trials had an ending, among those that had some others."""
        outcomes = self.trials["outcome"].to_numpy(int)
        values = np.where(ended_as(outcomes, *among), ended_as(outcomes, ending), np.nan)
        return replace(self.accuracy, values=values, unknown=None)

    def observe(self, trials: pd.DataFrame, values: Floats) -> Observations:
        """Return the table of a value for each of some trials."""
        settings = None
        if len(self.settings) > 1:
            settings = trials["condition"].map(self.setting_codes).to_numpy(int)
        return Observations(
            values=values,
            cells=trials["condition"].map(self.cell_codes).to_numpy(int),
            questions=trials["question"].to_numpy(int),
            settings=settings,
            setting_levels=self.setting_levels,
        )

    def grid(self, cell: Cell, *outcomes: str) -> Floats:
        """Return a cell's share of these outcomes by setting and question, or NaN with no trial."""
        if outcomes not in cell.grids:
            shape = (len(self.settings), self.question_count)
            places = cell.settings * self.question_count + cell.questions
            totals = np.bincount(places, minlength=shape[0] * shape[1])
            hits = np.bincount(places, cell.having(*outcomes), len(totals))
            shares = np.asarray(hits / np.where(totals, totals, np.nan)).reshape(shape)
            shares.flags.writeable = False
            cell.grids[outcomes] = shares
        return cell.grids[outcomes]

    def _split_into_cells(self, trials: pd.DataFrame) -> dict[CellKey, Cell]:
        """Return each cell's trials, in their order."""
        cell_codes = trials["condition"].map(self.cell_codes).to_numpy()
        all_trials = Cell(
            settings=trials["condition"].map(self.setting_codes).to_numpy(),
            questions=trials["question"].to_numpy(),
            outcomes=trials["outcome"].to_numpy(),
        )
        ends = np.cumsum(np.bincount(cell_codes, minlength=len(self.codes)))
        parts = np.split(np.argsort(cell_codes, kind="stable"), ends[:-1])
        return {key: all_trials.where(rows) for key, rows in zip(self.codes, parts, strict=True)}


class Outcomes(CountedOutcomes):
    """A stored study's trials, sorted into cells.

    The cells leave out questions that have no right answer. `every_trial` has those too.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        questions = _current_questions(study)
        self.question_ids = np.array(questions.values_list("id", flat=True), dtype=np.int64)
        trials = _ended_trials(study)
        trials["question"] = pd.Index(self.question_ids).get_indexer(pd.Index(trials["question"]))
        self.every_trial = trials
        levels = dict(study.conditions.exclude(position=None).values_list("id", "levels"))

        # For each question, whether it has no right answer.
        open_ids = list(questions.filter(answer="").values_list("id", flat=True))
        self.is_open = np.isin(self.question_ids, open_ids)
        graded = trials[~self.is_open[trials["question"]]] if self.is_open.any() else trials

        # For each question, the index of the first in its cluster. A study may cluster questions
        # that are alike, so that they count as one.
        self.units: Codes = np.arange(len(self.question_ids))
        clusters = study.clusters()
        if clusters:
            self.units = pd.Index(list(clusters)).get_indexer(pd.Index(list(clusters.values())))
            graded = graded.assign(question=self.units[graded["question"]])
        super().__init__(study.design, levels, graded, len(self.question_ids))

    def question_attributes(self) -> dict[str, Any]:
        """Return the attributes by which grids can be split, with each question's value.

        One that differs within a cluster of questions cannot split them.
        """
        return {
            name: values
            for name, values in self.every_attribute().items()
            if (values == values[self.units]).all()
        }

    def every_attribute(self) -> dict[str, Any]:
        """Return each attribute's value for each question in the grids' order, or "" for none."""
        rows = list(_current_questions(self.study).values_list("attributes", "source"))
        columns = {}
        if not self.study.is_imported:
            columns["source"] = np.array([source for _, source in rows], object)
        for name in dict.fromkeys(name for attributes, _ in rows for name in attributes):
            columns[name] = np.array([attributes.get(name, "") for attributes, _ in rows], object)
        return columns


def _current_questions(study: Study) -> QuerySet[Question]:
    return study.questions.exclude(position=None).order_by("key")


def _ended_trials(study: Study) -> pd.DataFrame:
    """Read a study's graded trials and then its failed ones, as a table of whole numbers."""
    current = Trial.objects.current(study)
    endings = [When(grades__outcome=name, then=code) for code, name in enumerate(ENDINGS[:-1])]
    is_inferred = Q(grades__rule__in=INFERRING_RULES, grades__outcome__in=("correct", "incorrect"))
    graded = current.filter(grades__current=True).annotate(
        code=Case(*endings), inferred=Case(When(is_inferred, then=1), default=0)
    )
    failed = current.filter(state=Trial.State.FAILED).annotate(
        code=Value(ENDINGS.index("failed")), inferred=Value(0)
    )
    columns = {
        "trial": "id",
        "condition": "condition_id",
        "question": "question_id",
        "repeat": "repeat",
        "outcome": "code",
        "inferred": "inferred",
    }
    frames = [frame_of(trials, **columns).astype(np.int64) for trials in (graded, failed)]
    return pd.concat(frames, ignore_index=True)
