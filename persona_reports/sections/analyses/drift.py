"""Drift: whether a persona lasts through a conversation.

For each criterion that is rated turn by turn, drift is the mean score in the second half of a
conversation less that in the first. A score is estimated in three ways: by people alone, by the
judge alone, and "corrected", which is the judge's scores corrected by people's ratings. A sheet is
a table with its charts, and a claim is a finding stated in a sentence.

A difference stands out if it is significant, or would be but for a caution such as failed calls.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from generation.models import Item, Study
from generation.studyfile.spec import MODEL_FACTOR
from judges.checks.outcomes import failed_checks
from judges.checks.results import check_results
from judges.scoring.frames import StudyScores, study_scores
from judges.scoring.panel import rubrics_in_use
from persona_core.frames import frame_of
from persona_reports import charts
from persona_reports.naming import capitalised, measure_name
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    ERROR_SHARE,
    Results,
    SheetRow,
    row_levels,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.claims import (
    Claim,
    claim_from_row,
    seen_by_the_judge_alone,
    stands_out,
)
from persona_reports.sections.tables import CAUTION, ESTIMATE_TITLES
from persona_reports.sheets import Column, Sheet, column
from persona_reports.wording import (
    Style,
    describe_score_gap,
    describe_share_gap,
    interval,
    styles_for,
)
from persona_stats.drift import drift
from persona_stats.estimate import Estimate, Mask
from persona_stats.group_means import group_estimates, tested_scores
from persona_stats.multiplicity import Family
from persona_stats.scores import Scores

# More levels than this are pooled, since their lines could not be told apart.
_MAX_LEVELS = 12


def drift_results(data: StoredStudyData) -> Results:
    """Yield the sheets and claims about drift, for each criterion that is rated turn by turn."""
    for number, rated in enumerate(_scores_of_turns(data.study), 1):
        suffix = f"_{number}" if number > 1 else ""
        yield from _Drift(data, rated, suffix).results()


def _scores_of_turns(study: Study) -> Iterator[StudyScores]:
    """Yield the scores on each criterion that is about single turns, and has any items."""
    for rubric in rubrics_in_use(study):
        if rubric.spec.unit != "turn":
            continue
        for place in rubric.spec.measured_places:
            rated = study_scores(study, rubric, place=place)
            if len(rated.items):
                yield rated


class _Subset(NamedTuple):
    """Some of the conversations: the start of their row in a sheet, and a mask of their turns."""

    row: SheetRow
    members: Mask


class _Drift:
    """The analysis of one criterion. `suffix` keeps its sheets' names apart from another's."""

    def __init__(self, data: StoredStudyData, rated: StudyScores, suffix: str) -> None:
        self._data = data
        self._rated = rated
        self._suffix = suffix
        self._scores = rated.scores()
        self._title = rated.rubric.spec.title
        self._criterion = rated.rubric.spec.criterion_name
        self._mean_style, self._change_style = styles_for(rated.scale.kind)

        # For each item: its turn's number, its conversation's length, and its levels.
        ratable = Item.objects.ratable(data.study, "turn")
        items = frame_of(ratable, item="id", trial="first_id", turn="turn")
        items = items.set_index("item").reindex(rated.items.index)
        self._turns = items["turn"].to_numpy()
        self._lengths = items.groupby("trial")["turn"].transform("max").to_numpy()
        self._levels = pd.DataFrame([data.levels[pk] for pk in rated.items["condition"]])
        self._factors = [
            factor for factor in data.factors if 1 < self._levels[factor].nunique() <= _MAX_LEVELS
        ]

    def results(self) -> Results:
        """Yield the claims, the sheet of tests and the sheet of each turn's mean."""
        if self._lengths.max() < 2:
            return
        # Only the main judge matters, which is the first. There may be none.
        judge_is_trusted = not any(
            failed_checks(check_results(judge, self._rated.items))
            for judge in self._rated.judges[:1]
        )
        tests = []
        for label, series in self._scores.tested.items():
            rows = self._tests(series, label)
            tests += rows
            yield from self._claims(rows, judge_is_trusted)
        means = self._means_by_turn()
        yield self._tests_sheet(tests, means)
        yield self._means_sheet(means)

    def _tests_sheet(self, tests: list[SheetRow], means: list[SheetRow]) -> Sheet:
        """Tabulate the tests of drift, with charts of the means by turn."""
        changes = _estimate_columns(self._change_style)
        note = (
            "Each figure is the second half of the persona's turns less the first half, within "
            "each conversation. Only people's ratings can make it significant, since a judge may "
            "be swayed by a longer history."
        )
        return Sheet(
            f"drift{self._suffix}",
            f"{self._title}: does the persona last?",
            [*self._first_columns(), *changes, ADJUSTED_P, CAUTION],
            tests,
            note,
            levels=row_levels,
            charts=list(self._charts(means)),
            criterion=self._criterion,
        )

    def _means_sheet(self, means: list[SheetRow]) -> Sheet:
        """Tabulate the mean score at each turn."""
        turn = column("Turn", "count", "turn")
        return Sheet(
            f"by_turn{self._suffix}",
            f"{self._title} by turn",
            [*self._first_columns(), turn, *_estimate_columns(self._mean_style)],
            means,
            "A later turn's figure is of the conversations that got that far.",
            levels=row_levels,
            detail=True,
            criterion=self._criterion,
        )

    def _first_columns(self) -> list[Column]:
        """Return the columns that say which conversations, and which label, a row is about."""
        columns = [column("Conversations", "text", "name")]
        if self._scores.measurement.tested:
            columns.append(column("Label", "text", "label"))
        return columns

    def _all_conversations(self) -> _Subset:
        return _Subset({"levels": {}, "name": "All"}, np.ones(len(self._turns), bool))

    def _by_level(self, factor: str) -> Iterator[_Subset]:
        """Yield the conversations at each level of a factor that has any."""
        for level in self._data.design.factors[factor]:
            members = (self._levels[factor] == level).to_numpy()
            if members.any():
                name = self._data.names.label(factor, level)
                yield _Subset({"levels": {factor: level}, "name": name}, members)

    def _tests(self, series: Scores, label: str | None) -> list[SheetRow]:
        """Test for drift in all the conversations and then at each level, adjusted together."""
        subsets = [self._all_conversations()]
        for factor in self._factors:
            subsets += self._by_level(factor)
        subsets = [subset for subset in subsets if self._lengths[subset.members].max() > 1]
        changes = [
            drift(series, self._rated.primary, self._turns, self._lengths, subset.members)
            for subset in subsets
        ]
        family = Family.by_holm([change.tested.estimate for change in changes])
        tests = tested_scores(series, changes, family.spending(ERROR_SHARE), label)
        return [{**subset.row, **test} for subset, test in zip(subsets, tests, strict=True)]

    def _charted_subsets(self) -> list[_Subset]:
        """Return the conversations of each line in a chart: by persona, or else by model."""
        for factor in (self._data.design.persona_factor, MODEL_FACTOR):
            if factor in self._factors:
                return list(self._by_level(factor))
        return [self._all_conversations()]

    def _means_by_turn(self) -> list[SheetRow]:
        """Estimate the mean score at each turn of each charted subset."""
        subsets = self._charted_subsets()
        longest = int(self._turns.max())
        # One group for each turn of each subset.
        subset_of_item = np.argmax([subset.members for subset in subsets], axis=0)
        groups = subset_of_item * longest + self._turns - 1
        group_names = [str(group) for group in range(len(subsets) * longest)]

        rows = []
        for label, series in self._scores.tested.items():
            regrouped = series.regrouped(groups, group_names)
            for group in np.unique(groups).tolist():
                subset_number, earlier_turns = divmod(group, longest)
                row = subsets[subset_number].row | {"turn": earlier_turns + 1}
                if label:
                    row["label"] = label
                rows.append({**row, **group_estimates(regrouped, self._rated.primary, group)})
        return rows

    def _charts(self, means: list[SheetRow]) -> Iterator[tuple[str, charts.Drawing]]:
        """Yield, for each label, a chart of the means by people and one by the judge alone."""
        limits = self._rated.scale.bounds
        by_people = "corrected" if any(row["corrected"].known for row in means) else "human_only"
        for label in self._scores.tested:
            measure = f"Share of “{label}”" if label else self._title
            for estimator in (by_people, "judge_only"):
                lines: dict[str, list[tuple[float, Estimate]]] = {}
                for row in means:
                    if row.get("label") == label and row[estimator].known:
                        lines.setdefault(row["name"], []).append((row["turn"], row[estimator]))
                if lines:
                    axis = f"{measure} ({ESTIMATE_TITLES[estimator].lower()})"
                    draw = partial(charts.curves, lines, "The persona's turn", axis, limits=limits)
                    yield f"{axis} by turn, with 95% intervals", draw

    def _claims(self, tests: list[SheetRow], judge_is_trusted: bool) -> Iterator[Claim]:
        """State each drift that people found or the judge alone saw, or that none was found."""
        for row in _rows_to_state(tests, stands_out):
            change = _human_estimate(row)
            yield self._as_drift_claim(
                claim_from_row(self._sentence(row, change), row, row["levels"], change)
            )
        if judge_is_trusted:
            for row in _rows_to_state(tests, seen_by_the_judge_alone):
                text = self._sentence(row, row["judge_only"], "by the judge alone, ")
                text += " Too few ratings bear on this to rule out the judge's own bias."
                yield self._as_drift_claim(Claim("unvalidated", text, levels=row["levels"]))
        overall = tests[0]
        if overall["p_adjusted"] is not None and not any(map(stands_out, tests)):
            bounds = interval(_human_estimate(overall), self._change_style)
            text = (
                f"No drift was found in {self._measure_name(overall)} from the first half of a "
                f"conversation to the second (95% CI {bounds} points)."
            )
            yield self._as_drift_claim(Claim("no difference", text))

    def _as_drift_claim(self, finding: Claim) -> Claim:
        """Mark a claim as being about this criterion, and not about a gap between levels."""
        return finding._replace(criterion=self._criterion, is_a_gap=False)

    def _measure_name(self, row: SheetRow) -> str:
        """Return what a sentence calls the thing that a row measures."""
        # Described as one of several criteria, so that it is named by its title.
        part = {"rubric": self._title, "judge": None, "kind": self._rated.scale.kind, "criteria": 2}
        return measure_name(part, row.get("label"))

    def _sentence(self, row: SheetRow, change: Estimate, opening: str = "") -> str:
        """Say how far a row's conversations drifted. `opening` starts the sentence."""
        in_percent = self._rated.scale.wording.in_percent
        size, bounds = describe_share_gap(change) if in_percent else describe_score_gap(change)
        text = (
            f"{opening}{self._measure_name(row)} drifted: it was {size} in the second half of a "
            f"conversation than in the first ({bounds})."
        )
        if row["levels"]:
            return self._data.names.sentence(text, row["levels"])
        return capitalised(text)


def _estimate_columns(style: Style) -> list[Column]:
    """Return a column for each of the three ways in which a figure is estimated."""
    return [column(title, style, key) for key, title in ESTIMATE_TITLES.items()]


def _human_estimate(row: SheetRow) -> Estimate:
    """Return a row's corrected estimate or, failing that, the one by people alone."""
    estimate: Estimate = row["corrected" if row["corrected"].known else "human_only"]
    return estimate


def _rows_to_state(tests: list[SheetRow], drifts: Callable[[SheetRow], bool]) -> list[SheetRow]:
    """Choose the drifting rows that get a sentence. The first row is of all the conversations.

    A drift is stated once for all, unless it shows at only some of a factor's levels.
    """
    overall, *by_level = tests
    drifting = [row for row in by_level if drifts(row)]
    if not drifts(overall):
        return drifting
    uneven_factors = {factor for row in by_level if not drifts(row) for factor in row["levels"]}
    return [overall, *(row for row in drifting if row["levels"].keys() <= uneven_factors)]
