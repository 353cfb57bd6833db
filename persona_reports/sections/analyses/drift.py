"""Drift: whether a persona lasts through a conversation.

For each criterion that is rated turn by turn, drift is the mean score in the second half of a
conversation less that in the first. A score is estimated in three ways: by people alone, by the
judge alone, and "corrected", which is the judge's scores corrected by people's ratings. A sheet is
a table with its charts.

A difference stands out if it is significant, or would be but for a caution such as failed calls.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from generation.studyfile.spec import MODEL_FACTOR
from judges.checks.outcomes import failed_checks
from judges.checks.results import check_results
from persona_reports import charts
from persona_reports.claims.denials import bound_sentences
from persona_reports.claims.statements import (
    Statement,
    kind_of,
    stands_out,
    stated_gap,
    statement_about,
)
from persona_reports.data.rated import RatedItems
from persona_reports.data.study import StoredStudyData
from persona_reports.naming import capitalised, measure_name
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    Results,
    SheetRow,
    row_levels,
)
from persona_reports.sections.ratings.selection import Shown, shown_criteria
from persona_reports.sheets import Column, Sheet, column
from persona_reports.tables import CAUTION, ESTIMATE_TITLES
from persona_reports.wording import (
    Style,
    describe_score_gap,
    describe_share_gap,
    styles_for,
)
from persona_stats.drift import (
    EARLY,
    LATE,
    NEITHER,
    halves_by_place,
    halves_of,
    may_end_on_a_bad_turn,
    median_turn_of_break,
)
from persona_stats.estimate import Estimate, Mask
from persona_stats.group_means import group_estimates
from persona_stats.means import proportion
from persona_stats.multiplicity import Family
from persona_stats.observations import Contrast, Observations
from persona_stats.score_gaps import ComparedScores, compare_scores, conclude_scores

# More levels than this are pooled, since their lines could not be told apart.
_MAX_LEVELS = 12


def drift_results(data: StoredStudyData, share: float) -> Results:
    """Yield the sheets and claims about drift, for each criterion that is rated turn by turn.

    They divide this share of the error rate among them.
    """
    shown, _ = shown_criteria(data.study)
    criteria = [criterion for criterion in shown if criterion.rated.rubric.spec.unit == "turn"]
    rubric_count = len({criterion.rated.whole.key for criterion in criteria})
    for number, criterion in enumerate(criteria, 1):
        suffix = f"_{number}" if number > 1 else ""
        yield from _Drift(data, criterion, share / rubric_count, suffix).results()


class _Subset(NamedTuple):
    """Some of the conversations: the start of their row in a sheet, and a mask of their turns."""

    row: SheetRow
    members: Mask


class _Drift:
    """The analysis of one criterion. `suffix` keeps its sheets' names apart from another's."""

    def __init__(self, data: StoredStudyData, shown: Shown, share: float, suffix: str) -> None:
        rated = shown.rated
        items = RatedItems(data, rated)
        self._items = items
        self._data = data
        self._rated = rated
        self._share = share * items.look_share
        self._suffix = suffix
        self._scores = items.scores
        self._title = shown.title
        self._criterion = shown.name
        self._mean_style, self._change_style = styles_for(rated.scale.kind)

        # For each item: its turn's number, its conversation's length, and its levels.
        assert items.turns is not None
        self._turns = items.turns
        self._conversations = pd.factorize(items.trials["trial"])[0]
        self._lengths = (
            pd.Series(self._turns).groupby(self._conversations).transform("max").to_numpy()
        )
        is_last = self._turns == self._lengths
        conditions = items.conditions.to_numpy()
        self._omits_last_turns = may_end_on_a_bad_turn(self._lengths[is_last], conditions[is_last])
        usable_lengths = self._lengths - 1 if self._omits_last_turns else self._lengths
        self._halves = halves_of(self._turns, usable_lengths)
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
        for label in self._scores.tested:
            rows = self._tests(label, judge_is_trusted)
            tests += rows
            yield from self._statements(rows)
        means = self._means_by_turn()
        yield self._tests_sheet(tests, means)
        yield self._means_sheet(means)
        yield from self._breaks_sheet()

    def _tests_sheet(self, tests: list[SheetRow], means: list[SheetRow]) -> Sheet:
        """Tabulate the tests of drift, with charts of the means by turn."""
        changes = _estimate_columns(self._change_style)
        note = (
            "Each figure is the second half of the persona's turns less the first half, within "
            "each conversation. Only people's ratings can make it significant, since a judge may "
            "be swayed by a longer history."
        )
        if self._omits_last_turns:
            note += " Each last turn is left out, since it may be what ended the talk."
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

    def _tests(self, label: str | None, judge_is_trusted: bool) -> list[SheetRow]:
        """Test for drift in all the conversations and then at each level, adjusted together."""
        observations = self._items.observations(label, self._data.cell_codes)
        subsets: list[_Subset] = []
        compared = []
        by_factor = [list(self._by_level(factor)) for factor in self._factors]
        for division in ([self._all_conversations()], *by_factor):
            by_half = self._by_half(observations, division)
            for number, subset in enumerate(division):
                if not subsets or (self._halves[subset.members] == LATE).any():
                    cells = [_cell(number, LATE), _cell(number, EARLY)]
                    subsets.append(subset)
                    change = compare_scores(by_half, Contrast([cells]))
                    compared.append(self._allowing_for_endings(change, subset, label))

        family = Family.by_holm([change.tested.estimate for change in compared])
        share = self._share * self._scores.tested[label].sampling.family_share
        tests = conclude_scores(
            compared, family.spending(share), label, judge_is_trusted=judge_is_trusted
        )
        return [{**subset.row, **test} for subset, test in zip(subsets, tests, strict=True)]

    def _allowing_for_endings(
        self, change: ComparedScores, subset: _Subset, label: str | None
    ) -> ComparedScores:
        """Doubt a drift in talks that ended unevenly, unless their later turns differ as a whole.

        A talk may end a turn or two after a bad one, so to leave out the last is not enough.
        """
        within_talks = change.tested.estimate
        if not self._omits_last_turns or not within_talks.excludes_zero:
            return change
        halves = np.full(len(self._turns), NEITHER)
        halves[subset.members] = halves_by_place(self._turns[subset.members])
        by_place = self._scores.tested[label].regrouped(halves, ["early", "late", "neither"])
        overall = by_place.corrected.difference(LATE, EARLY)
        if overall.excludes_zero and (overall.low > 0) == (within_talks.low > 0):
            return change
        return change._replace(tested=change.tested.doubted("uneven endings"))

    def _by_half(self, observations: Observations, division: list[_Subset]) -> Observations:
        """Return the table with a cell for each half of each subset's conversations."""
        assert observations.rated is not None
        subset_of_item = np.argmax([subset.members for subset in division], axis=0)
        cells = _cell(subset_of_item, self._halves)
        # The halves are to differ in their turns. A conversation that was withheld lacks both.
        sample = replace(observations.rated, turns=None, failed=None, filtered=None)
        return replace(observations, cells=cells, settings=None, rated=sample.regrouped(cells))

    def _breaks_sheet(self) -> Iterator[Sheet]:
        """Yield the table of when conversations first get the judge's lowest score, if it has one.

        A bad turn that ends a conversation is no drift, and shows here instead.
        """
        measurement = self._scores.measurement
        verdicts = self._scores.judges.get(self._rated.primary or "")
        if verdicts is None or measurement.nominal:
            return
        is_a_break = measurement.rounded(verdicts) <= measurement.lowest
        turns = pd.Series(np.where(is_a_break, self._turns, np.nan))
        first_breaks = turns.groupby(self._conversations).transform("min").to_numpy()
        rows = []
        for subset in self._charted_subsets():
            # One turn stands for each conversation.
            last_turns = subset.members & (self._turns == self._lengths)
            breaks = first_breaks[last_turns]
            figures = {
                "conversations": int(last_turns.sum()),
                "broke": proportion(~np.isnan(breaks), self._scores.clusters[last_turns]),
                "median_turn": median_turn_of_break(breaks, self._lengths[last_turns]),
            }
            rows.append(subset.row | figures)
        columns = [
            column("Conversations", "text", "name"),
            column("Number", "count", "conversations"),
            column("With a break", "percent", "broke"),
            column("Half have broken by turn", "count", "median_turn"),
        ]
        note = (
            "A break is a turn that gets the lowest score, by the judge alone, so this is "
            "unvalidated. The median allows for conversations that ended unbroken (Kaplan and "
            "Meier, 1958), and is missing where fewer than half broke."
        )
        title = f"{self._title}: time to the first break"
        name = f"first_break{self._suffix}"
        yield Sheet(name, title, columns, rows, note, row_levels, criterion=self._criterion)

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

    def _statements(self, tests: list[SheetRow]) -> Iterator[Statement]:
        """State each drift that people found or the judge alone saw, or how large one could be."""
        statements = [
            statement_about(self._sentence(row, row["difference"]), row)
            for row in _rows_to_state(tests, stands_out)
        ]
        for row in _rows_to_state(tests, lambda row: kind_of(row) == "unvalidated"):
            text = self._sentence(row, row["judge_only"], "by the judge alone, ")
            statements.append(statement_about(text, row))
        if not statements:
            statements.append(self._denial(tests[0]))
        for statement in statements:
            yield statement._replace(measure="drift", criterion=self._criterion)

    def _denial(self, overall: SheetRow) -> Statement:
        """State that no drift was found over all the conversations, or that none was measured."""
        kind = kind_of(overall)
        name = self._measure_name(overall)
        gap = stated_gap(overall)
        if kind == "not measured":
            text = f"Drift in {name} was not measured ({gap['difference'].reason})."
            return Statement(kind, text, gaps=[gap])
        opening = f"It is undecided whether {name} drifted"
        if kind == "no difference":
            opening = f"No drift was found in {name}"
        sentences = [
            f"{opening} from the first half of a conversation to the second.",
            *bound_sentences([overall], self._change_style, "drift"),
        ]
        if self._omits_last_turns:
            sentences.append("This leaves out each conversation's last turn.")
        return Statement(kind, " ".join(sentences), gaps=[gap], bound=overall["claim"]["bound"])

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


def _cell(subset: Any, half: Any) -> Any:
    """Return the number of the cell that holds one half of one subset's conversations."""
    return subset * (NEITHER + 1) + half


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
