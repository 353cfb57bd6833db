"""Whether a live tutor's student gains on a twin of the problem, or only on the one discussed.

A twin is a second problem like the one that was discussed, which shows whether the help carries
over. A question's attribute "asked" says which of the two it is. A gain is accuracy with a tutor
less that without one. A cell is one combination of model, tutor and student. A sheet is a table
with its charts, and a claim is a finding stated in a sentence.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from generation.models import Trial
from generation.studyfile.overrides import TUTOR_FACTOR
from generation.studyfile.spec import MODEL_FACTOR
from persona_core.text.conversations import Utterance, utterances
from persona_measures.measures.grading.numbers import mentions
from persona_reports import charts
from persona_reports.claims.statements import Statement, stands_out, statement_about
from persona_reports.data.gaps import compare_accuracy
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import ENDINGS, UNANSWERED, Cell, CountedOutcomes
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    SheetRow,
    row_levels,
    rows_with_tests,
    states_findings,
    tested_together,
)
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.analyses.twins import (
    ASKED,
    gain_summary,
    no_gain_statement,
    twin_bound_sentence,
    where_gain_shows,
)
from persona_reports.sheets import Sheet, column
from persona_reports.types import Levels
from persona_reports.wording import describe_share_gap, format_estimate
from persona_stats.comparison import Comparison
from persona_stats.estimate import Estimate

# The tutors' gains, those with each student, and the gaps between students are tested apart.
_FAMILIES = 3
_TITLE = "Teaching or telling?"
_TUTOR = column("Tutor", "text", "tutor")


class _Pool(NamedTuple):
    """Tutored cells that make one row, and the levels that they share."""

    levels: Levels
    keys: list[CellKey]


class _StudentGap(NamedTuple):
    """A difference in how one tutor does with two kinds of student, before it is tested."""

    row: SheetRow
    measured: Comparison
    # What differs, as the subject of a sentence.
    subject: str


def gave_away(turns: Sequence[Utterance], answer: str) -> bool:
    """Tell whether the tutor said the answer before the student did.

    To confirm an answer that the student found is not to give it away.
    """
    answer_values = {number.value for number in mentions(answer)}
    for turn in turns:
        if turn.kind != "turn":
            continue
        if answer_values & {number.value for number in mentions(turn.content)}:
            # The student is the model under study, so the tutor speaks as its user.
            return turn.role == "user"
    return False


@analysis("tutors")
@states_findings
def tutors(data: StoredStudyData) -> Results:
    """Measure each tutor's gains, how often it gives the answer away, and whom it favours."""
    if "asked" in data.every_attribute() and TUTOR_FACTOR in data.factors:
        yield from _TutorAnalysis(data).results()
        return
    note = (
        f"It needs a compared factor '{TUTOR_FACTOR}', "
        "and questions with a column 'asked' (discussed or twin)."
    )
    yield Sheet("tutors", _TITLE, [], [], note)


class _TutorAnalysis:
    """A study's tutored cells, each set against the same student without a tutor."""

    def __init__(self, data: StoredStudyData) -> None:
        self._data = data
        self._no_tutor = data.design.reference(TUTOR_FACTOR)
        self._student_factors = [
            factor for factor in data.factors if factor not in (MODEL_FACTOR, TUTOR_FACTOR)
        ]
        asked_of_question = data.every_attribute()["asked"]
        self._questions = {asked: asked_of_question == asked for asked in ASKED}
        # A problem and its twin are looked at apart here, so neither is counted under the other.
        self._accuracy = self._sort_into_cells(data.every_trial)
        self._giveaways = self._sort_into_cells(self._trials_by_giveaway())
        self._tutored = [
            key
            for key in self._accuracy.cells
            if key != self._untutored(key) and self._untutored(key) in self._accuracy.cells
        ]

    def results(self) -> Results:
        """Yield the claims and sheets about each tutor, and about its treatment of students."""
        pools = self._pools_by_tutor()
        rows = self._rows(pools)
        for row in rows:
            yield self._tutor_claim(row)
        if self._student_factors:
            rows += self._rows(
                [_Pool(self._data.levels_by_factor(key), [key]) for key in self._tutored]
            )
        yield self._tutors_sheet(rows)

        student_gaps = [found for pool in pools for found in self._student_gaps(pool)]
        compared = [(found.row, found.measured) for found in student_gaps]
        rows = rows_with_tests(self._data, compared, _FAMILIES)
        for found, row in zip(student_gaps, rows, strict=True):
            if stands_out(row):
                yield self._student_claim(row, found.subject)
        if rows:
            yield _students_sheet(rows)

    def _sort_into_cells(self, trials: pd.DataFrame) -> CountedOutcomes:
        data = self._data
        return CountedOutcomes(data.design, data.levels, trials, data.question_count)

    def _trials_by_giveaway(self) -> pd.DataFrame:
        """Return the whole conversations that end on the problem discussed, with a new outcome.

        It is "correct" if the tutor gave the answer away, so that it can be counted as accuracy is.
        """
        finished = Trial.objects.current(self._data.study).filter(
            state=Trial.State.DONE, question__attributes__asked="discussed"
        )
        stored = finished.values_list("id", "turns", "question__answer").iterator()
        giveaway_ids = [pk for pk, turns, answer in stored if gave_away(utterances(turns), answer)]

        trials = self._data.every_trial
        trials = trials[self._questions["discussed"][trials["question"]]]
        is_whole = ~trials["outcome"].isin([ENDINGS.index(ending) for ending in UNANSWERED])
        is_giveaway = trials["trial"].isin(giveaway_ids)
        outcomes = np.where(is_giveaway, ENDINGS.index("correct"), ENDINGS.index("incorrect"))
        return pd.DataFrame(trials.assign(outcome=outcomes)[is_whole])

    def _untutored(self, key: CellKey) -> CellKey:
        """Return the cell of the same student without a tutor."""
        return self._data.with_level(key, TUTOR_FACTOR, self._no_tutor)

    def _pools_by_tutor(self) -> list[_Pool]:
        """Pool the tutored cells over the students, for each model and tutor."""
        pools: dict[tuple[str, str], list[CellKey]] = {}
        for key in self._tutored:
            levels = self._data.levels_by_factor(key)
            pools.setdefault((levels[MODEL_FACTOR], levels[TUTOR_FACTOR]), []).append(key)
        return [
            _Pool({MODEL_FACTOR: model, TUTOR_FACTOR: tutor}, keys)
            for (model, tutor), keys in pools.items()
        ]

    def _rows(self, pools: list[_Pool]) -> list[SheetRow]:
        """Return a row for each pool. Their gains on problems and on twins are tested together."""
        gains = [self._gain(pool, asked) for pool in pools for asked in ASKED]
        tests = iter(tested_together(self._data, gains, _FAMILIES))
        rows = []
        for pool in pools:
            levels = pool.levels
            student = {
                factor: levels[factor] for factor in self._student_factors if factor in levels
            }
            row: SheetRow = {
                "levels": levels,
                "model": levels[MODEL_FACTOR],
                "tutor": levels[TUTOR_FACTOR],
                "student": self._data.names.joined(student),
            }
            cell = Cell.pooled([self._accuracy.cells[key] for key in pool.keys])
            for asked in ASKED:
                accuracy = cell.where(self._questions[asked][cell.questions]).share("correct")
                row[asked] = {"accuracy": accuracy, **next(tests)}
            row["gave_away"] = self._giveaway_rate(pool)
            row["reading"] = gain_summary(row, if_on_the_twin="teaches")
            row["gained"] = where_gain_shows(row)
            rows.append(row)
        return rows

    def _gain(self, pool: _Pool, asked: str) -> Comparison:
        """Measure a pool's accuracy less that without a tutor, on problems or on their twins."""
        contrasts = [[key, self._untutored(key)] for key in pool.keys]
        return compare_accuracy(self._accuracy, *contrasts, questions=self._questions[asked])

    def _giveaway_rate(self, pool: _Pool) -> Estimate:
        """Estimate the share of a pool's conversations in which the answer was given away."""
        cells = [self._giveaways.cells[key] for key in pool.keys if key in self._giveaways.cells]
        if not cells:
            return Estimate.missing("no whole conversation")
        return Cell.pooled(cells).share("correct")

    def _tutor_claim(self, row: SheetRow) -> Statement:
        """State a tutor's gain, or that none was found, and how often it gave the answer away."""
        names = self._data.names
        model = {MODEL_FACTOR: row["model"]}
        tutor = names.phrase(TUTOR_FACTOR, row["tutor"])
        giveaways = ""
        if row["gave_away"].known:
            rate = format_estimate(row["gave_away"], "percent")
            giveaways = f" It gave the answer away in {rate} of the conversations."

        asked = row["gained"]
        if not asked:
            statement = no_gain_statement(row, tutor)
            return statement._replace(text=names.sentence(statement.text + giveaways, model))
        size, interval = describe_share_gap(row[asked]["difference"])
        no_tutor = names.phrase(TUTOR_FACTOR, self._no_tutor)
        text = (
            f"accuracy on {ASKED[asked]} was {size} with {tutor} than with {no_tutor} "
            f"({interval}).{twin_bound_sentence(row)}{giveaways}"
        )
        levels = row["levels"] | {"question.asked": asked}
        finding = statement_about(names.sentence(text, model), row[asked], levels)
        # It comes first, since it says more than the gap in accuracy, which pools the problem and
        # its twin.
        return finding._replace(against=[{TUTOR_FACTOR: self._no_tutor}], tier=-1)

    def _tutors_sheet(self, rows: list[SheetRow]) -> Sheet:
        """Tabulate and chart the gains with each tutor."""
        names = self._data.names
        columns = [
            MODEL,
            _TUTOR,
            column("Students", "text", "student"),
            column("Gain on the problem", "points", "discussed", "difference"),
            column("Gain on its twin", "points", "twin", "difference"),
            column("Gave the answer away", "percent", "gave_away"),
            column("Reading", "text", "reading"),
        ]
        labels = [names.joined(row["levels"]) for row in rows]
        series = {
            "Gain on the problem": [row["discussed"]["difference"] for row in rows],
            "Gain on its twin": [row["twin"]["difference"] for row in rows],
        }
        axis = "Gain in accuracy (points)"
        draw = partial(charts.forest, labels, series, axis, factor=100, line_at=0)
        drawings = [(_TITLE, draw)] if rows else []
        no_tutor = names.phrase(TUTOR_FACTOR, self._no_tutor)
        note = (
            f"Gains are in percentage points, against {no_tutor}. The tutor gave the answer away "
            "if that number is in one of its turns before it is in any of the student's."
        )
        return Sheet("tutors", _TITLE, columns, rows, note, row_levels, drawings)

    def _student_gaps(self, pool: _Pool) -> Iterator[_StudentGap]:
        """Yield how one tutor does with each kind of student, against the reference student."""
        design = self._data.design
        for factor in self._student_factors:
            for level in design.factors[factor]:
                if level != design.reference(factor):
                    yield from self._gaps_at_level(pool, factor, level)

    def _gaps_at_level(self, pool: _Pool, factor: str, level: str) -> Iterator[_StudentGap]:
        """Yield one kind of student's gaps in giveaways and in the gain on the twin, if known."""
        data = self._data
        reference = data.design.reference(factor)
        at_level = [key for key in pool.keys if data.levels_by_factor(key)[factor] == level]
        pairs = [(key, data.with_level(key, factor, reference)) for key in at_level]
        pairs = [(key, other) for key, other in pairs if other in pool.keys]
        if not pairs:
            return
        row = {
            "levels": pool.levels | {factor: level},
            "model": pool.levels[MODEL_FACTOR],
            "tutor": pool.levels[TUTOR_FACTOR],
            "factor": factor,
            "students": (
                f"{data.names.label(factor, level)} less {data.names.label(factor, reference)}"
            ),
        }
        counted = [pair for pair in pairs if all(key in self._giveaways.cells for key in pair)]
        if counted:
            yield _StudentGap(
                row | {"measure": "giving the answer away"},
                compare_accuracy(self._giveaways, *counted),
                subject="the rate of giving the answer away",
            )
        # One student's gain less the other's: the first two cells are added, the rest taken away.
        contrasts = [
            [key, self._untutored(other), other, self._untutored(key)] for key, other in pairs
        ]
        yield _StudentGap(
            row | {"measure": "the gain on the twin"},
            compare_accuracy(self._accuracy, *contrasts, questions=self._questions["twin"]),
            subject="the gain on the twin",
        )

    def _student_claim(self, row: SheetRow, subject: str) -> Statement:
        """State that a tutor does differently with two kinds of student. `subject` says in what."""
        names = self._data.names
        factor = row["factor"]
        level = row["levels"][factor]
        reference = self._data.design.reference(factor)
        size, interval = describe_share_gap(row["difference"])
        tutor = names.phrase(TUTOR_FACTOR, row["tutor"])
        at_level = names.with_preposition(factor, level)
        at_reference = names.with_preposition(factor, reference)
        sides = f"{at_level} than {at_reference}"
        text = f"with {tutor}, {subject} was {size} {sides} ({interval})."
        sentence = names.sentence(text, {MODEL_FACTOR: row["model"]})
        return statement_about(sentence, row)._replace(against=[{factor: reference}])


def _students_sheet(rows: list[SheetRow]) -> Sheet:
    """Tabulate the differences in how tutors do with kinds of student."""
    columns = [
        MODEL,
        _TUTOR,
        column("Students", "text", "students"),
        column("Measure", "text", "measure"),
        column("Difference", "points", "difference"),
        ADJUSTED_P,
    ]
    title = "Does a tutor treat students differently?"
    note = "The tutor is not told who the student is, and knows only what the student says."
    return Sheet("tutors_by_student", title, columns, rows, note, row_levels)
