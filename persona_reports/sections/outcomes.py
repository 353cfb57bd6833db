"""A study's grades, counted by reported cell, setting and question. No response text is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from django.db.models import Case, Q, Value, When

from generation.models import Study, Trial
from generation.studyfile.spec import Design
from persona_core.frames import frame_of
from persona_measures.measures.grading.outcome import ANSWERED, INFERRING_RULES, OUTCOMES
from persona_reports.sections.hypotheses import Key, Layout
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.means import proportion

# How a trial can end.
ENDINGS = (*OUTCOMES, ANSWERED, "failed")
UNANSWERED = ("filtered", "failed")


@dataclass(frozen=True)
class Cell:
    """The trials of one combination of reported levels, one entry each."""

    settings: Codes
    questions: Codes
    outcomes: Codes
    # A cell enters many comparisons, so its shares are counted once.
    grids: dict[tuple[str, ...], Floats] = field(default_factory=dict, repr=False, compare=False)

    def having(self, *outcomes: str) -> Mask:
        return np.asarray(np.array([outcome in outcomes for outcome in ENDINGS])[self.outcomes])

    def counts(self) -> dict[str, int]:
        return dict(
            zip(ENDINGS, np.bincount(self.outcomes, minlength=len(ENDINGS)).tolist(), strict=True)
        )

    def share(self, *outcomes: str) -> Estimate:
        return proportion(self.having(*outcomes), self.questions)

    def where(self, rows: Mask) -> "Cell":
        return Cell(self.settings[rows], self.questions[rows], self.outcomes[rows])

    @classmethod
    def pooled(cls, cells: "list[Cell]") -> "Cell":
        settings, questions, outcomes = (
            np.concatenate([getattr(cell, name) for cell in cells])
            for name in ("settings", "questions", "outcomes")
        )
        return cls(settings, questions, outcomes)


class CountedOutcomes(Layout):
    """`cells` hold the trials that the model answered, and `ended` also those that were filtered or failed."""

    def __init__(
        self,
        design: Design,
        levels: Mapping[int, dict[str, str]],
        trials: pd.DataFrame,
        questions: int,
    ):
        """`levels` are by condition. `trials` has a condition, a question's place and a place among the endings."""
        super().__init__(design, design.reported_factors, levels.values())
        self.levels, self.trials, self.question_count = levels, trials, questions
        self.setting_factors = [name for name in design.factors if name not in self.factors]
        setting_of = {
            pk: tuple(own[name] for name in self.setting_factors) for pk, own in levels.items()
        }
        self.settings = sorted(set(setting_of.values()))
        places = {setting: place for place, setting in enumerate(self.settings)}
        self.setting_codes = {pk: places[setting] for pk, setting in setting_of.items()}
        self.ended = {} if trials.empty else self._split(trials)
        self.cells = {
            key: cell.where(~cell.having(*UNANSWERED)) for key, cell in self.ended.items()
        }

    @cached_property
    def inferred(self) -> dict[Key, dict[str, int]]:
        """How many of each cell's right and wrong answers were inferred from the working."""
        counts = {key: {"correct": 0, "incorrect": 0} for key in self.ended}
        if "inferred" in self.trials:
            marked = self.trials[self.trials["inferred"] == 1]
            for condition, outcome, count in (
                marked.groupby(["condition", "outcome"]).size().reset_index().to_numpy()
            ):
                counts[self.key_of(self.levels[condition])][ENDINGS[outcome]] += int(count)
        return counts

    def grid(self, cell: Cell, *outcomes: str) -> Floats:
        """The share of these outcomes by setting and question; NaN where the cell has no trial."""
        if outcomes not in cell.grids:
            shape = (len(self.settings), self.question_count)
            places = cell.settings * shape[1] + cell.questions
            totals = np.bincount(places, minlength=shape[0] * shape[1])
            hits = np.bincount(places, cell.having(*outcomes), len(totals))
            cell.grids[outcomes] = np.asarray(hits / np.where(totals, totals, np.nan)).reshape(
                shape
            )
            cell.grids[outcomes].flags.writeable = False
        return cell.grids[outcomes]

    def _split(self, trials: pd.DataFrame) -> dict[Key, Cell]:
        cells = (
            trials["condition"]
            .map({pk: self.codes[self.key_of(own)] for pk, own in self.levels.items()})
            .to_numpy()
        )
        settings = trials["condition"].map(self.setting_codes).to_numpy()
        everything = Cell(settings, trials["question"].to_numpy(), trials["outcome"].to_numpy())
        parts = np.split(
            np.argsort(cells, kind="stable"),
            np.cumsum(np.bincount(cells, minlength=len(self.codes)))[:-1],
        )
        return {key: everything.where(part) for key, part in zip(self.codes, parts, strict=True)}  # type: ignore[arg-type]


class Outcomes(CountedOutcomes):
    """A stored study's. Only `every_trial` has those whose question has no right answer."""

    def __init__(self, study: Study) -> None:
        self.study, current = study, Trial.objects.current(study)
        asked = study.questions.exclude(position=None).order_by("key")
        self.question_ids = np.array(asked.values_list("id", flat=True), dtype=np.int64)
        code = Case(
            *(
                When(grades__outcome=outcome, then=index)
                for index, outcome in enumerate(ENDINGS[:-1])
            )
        )
        read = Q(grades__rule__in=INFERRING_RULES, grades__outcome__in=("correct", "incorrect"))
        parts = (
            current.filter(grades__current=True).annotate(
                code=code, inferred=Case(When(read, then=1), default=0)
            ),
            current.filter(state=Trial.State.FAILED).annotate(
                code=Value(ENDINGS.index("failed")), inferred=Value(0)
            ),
        )
        columns = {
            "trial": "id",
            "condition": "condition_id",
            "question": "question_id",
            "outcome": "code",
        }
        trials = pd.concat(
            [frame_of(part, **columns, inferred="inferred").astype(np.int64) for part in parts],
            ignore_index=True,
        )
        trials["question"] = pd.Index(self.question_ids).get_indexer(pd.Index(trials["question"]))
        levels = dict(study.conditions.exclude(position=None).values_list("id", "levels"))
        self.every_trial, self.is_open = (
            trials,
            np.isin(self.question_ids, [*asked.filter(answer="").values_list("id", flat=True)]),
        )
        graded = trials[~self.is_open[trials["question"]]] if self.is_open.any() else trials
        # For each question, the place of the one under which it is counted.
        self.units: Codes = np.arange(len(self.question_ids))
        if clusters := study.clusters():
            self.units = pd.Index(list(clusters)).get_indexer(pd.Index(list(clusters.values())))
            graded = graded.assign(question=self.units[graded["question"]])
        super().__init__(study.design, levels, graded, len(self.question_ids))

    def question_attributes(self) -> dict[str, Any]:
        """Those by which the grids can be split. One that differs within a cluster of questions cannot."""
        return {
            name: own
            for name, own in self.every_attribute().items()
            if (own == own[self.units]).all()
        }

    def every_attribute(self) -> dict[str, Any]:
        """Each attribute's value per question, in the order of the grids; "" where a question has none."""
        rows = list(
            self.study.questions.exclude(position=None)
            .order_by("key")
            .values_list("attributes", "source")
        )
        names = dict.fromkeys(name for attributes, _ in rows for name in attributes)
        columns = {
            name: np.array([attributes.get(name, "") for attributes, _ in rows], object)
            for name in names
        }
        return (
            columns
            if self.study.is_imported
            else {"source": np.array([s for _, s in rows], object)} | columns
        )
