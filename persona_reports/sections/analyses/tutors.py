"""Live tutors: does the student gain on a twin of the problem, or only on the one whose answer it was told?"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from generation.models import Trial
from generation.studyfile.overrides import TUTOR_FACTOR
from generation.studyfile.spec import MODEL_FACTOR
from persona_core.text.conversations import Utterance, utterances
from persona_measures.measures.grading.numbers import mentions
from persona_reports import charts
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    Row,
    own_levels,
    tested_together,
    with_tests,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.analyses.students import gained_on
from persona_reports.sections.claims import Claim, claim, stands_out
from persona_reports.sections.gaps import Measured, gap
from persona_reports.sections.hypotheses import Key
from persona_reports.sections.outcomes import ENDINGS, UNANSWERED, Cell, CountedOutcomes
from persona_reports.sheets import Sheet, column
from persona_reports.wording import in_points, in_words
from persona_stats.estimate import Estimate

TEACHES, TELLS, NO_GAIN, UNCLEAR = (
    "teaches",
    "helps only on the problem discussed",
    "no gain found",
    "unclear",
)
_ASKED = ("discussed", "twin")
_TITLE = "Teaching or telling?"


def gave_away(turns: Sequence[Utterance], answer: str) -> bool:
    """Whether the tutor said the answer before the student did. To confirm the student's own is not to give it away."""
    wanted = {each.value for each in mentions(answer)}
    said = (each for each in turns if each.kind == "turn")
    first = next(
        (each for each in said if wanted & {found.value for found in mentions(each.content)}), None
    )
    return first is not None and first.role == "user"


@analysis("tutors")
def tutors(data: StoredStudyData) -> Results:
    if "asked" not in data.every_attribute() or TUTOR_FACTOR not in data.factors:
        needs = f"It needs a compared factor '{TUTOR_FACTOR}', and questions with a column 'asked' (discussed or twin)."
        yield Sheet("tutors", _TITLE, [], [], needs)
    else:
        yield from _Lessons(data).results()


class _Lessons:
    """A problem and its twin are looked at apart here, so neither is counted under the other."""

    def __init__(self, data: StoredStudyData) -> None:
        self._data, self._alone = data, data.design.reference(TUTOR_FACTOR)
        self._asked = {name: data.every_attribute()["asked"] == name for name in _ASKED}
        self._right = CountedOutcomes(
            data.design, data.levels, data.every_trial, data.question_count
        )
        # Counted as outcomes are, with "correct" for a conversation in which the answer was given away.
        self._told = CountedOutcomes(
            data.design, data.levels, self._giving_away(), data.question_count
        )
        cells = [key for key in self._right.cells if data.named(key)[TUTOR_FACTOR] != self._alone]
        self._cells = [
            key for key in cells if self._with(key, TUTOR_FACTOR, self._alone) in self._right.cells
        ]
        self._students = [name for name in data.factors if name not in (MODEL_FACTOR, TUTOR_FACTOR)]

    def results(self) -> Results:
        pools: dict[tuple[str, str], list[Key]] = {}
        for key in self._cells:
            pools.setdefault(
                (self._data.named(key)[MODEL_FACTOR], self._data.named(key)[TUTOR_FACTOR]), []
            ).append(key)
        overall = self._rows(
            [({MODEL_FACTOR: m, TUTOR_FACTOR: t}, keys) for (m, t), keys in pools.items()]
        )
        yield from map(self._claim, overall)
        each = (
            self._rows([(self._data.named(key), [key]) for key in self._cells])
            if self._students
            else []
        )
        yield self._sheet([*overall, *each])
        if rows := with_tests(
            [row for keys in pools.values() for row in self._between_students(keys)]
        ):
            yield from (self._difference(row) for row in rows if stands_out(row))
            columns = [
                MODEL,
                column("Tutor", "text", "tutor"),
                column("Students", "text", "students"),
            ]
            columns += [
                column("Measure", "text", "measure"),
                column("Difference", "points", "difference"),
                ADJUSTED_P,
            ]
            note = "The tutor is not told who the student is, and knows only what the student says."
            yield Sheet(
                "tutors_by_student",
                "Does a tutor treat students differently?",
                columns,
                rows,
                note,
                own_levels,
            )

    def _giving_away(self) -> pd.DataFrame:
        trials = self._data.every_trial
        trials = trials[self._asked["discussed"][trials["question"]]]
        done = Trial.objects.current(self._data.study).filter(
            state=Trial.State.DONE, question__attributes__asked="discussed"
        )
        read = done.values_list("id", "turns", "question__answer").iterator()
        told = trials["trial"].isin(
            [pk for pk, turns, answer in read if gave_away(utterances(turns), answer)]
        )
        whole = ~trials["outcome"].isin([ENDINGS.index(each) for each in UNANSWERED])
        counted = trials.assign(
            outcome=np.where(told, ENDINGS.index("correct"), ENDINGS.index("incorrect"))
        )
        return pd.DataFrame(counted[whole])

    def _with(self, key: Key, factor: str, level: str) -> Key:
        return self._data.key_of(self._data.named(key) | {factor: level})

    def _rows(self, pools: list[tuple[dict[str, str], list[Key]]]) -> list[Row]:
        gains = [
            gap(
                self._right,
                *([key, self._with(key, TUTOR_FACTOR, self._alone)] for key in keys),
                questions=self._asked[asked],
            )
            for _, keys in pools
            for asked in _ASKED
        ]
        tests, rows = iter(tested_together(gains)), []
        for levels, keys in pools:
            student = self._data.names.joined(
                {name: levels[name] for name in self._students if name in levels}
            )
            row: Row = {
                "levels": levels,
                "model": levels[MODEL_FACTOR],
                "tutor": levels[TUTOR_FACTOR],
                "student": student,
            }
            cell = Cell.pooled([self._right.cells[key] for key in keys])
            for asked in _ASKED:
                row[asked] = {
                    "accuracy": cell.where(self._asked[asked][cell.questions]).share("correct"),
                    **next(tests),
                }
            told = [self._told.cells[key] for key in keys if key in self._told.cells]
            row["gave_away"] = (
                Cell.pooled(told).share("correct")
                if told
                else Estimate.missing("no whole conversation")
            )
            gained = next((asked for asked in reversed(_ASKED) if gained_on(row[asked])), None)
            reading = {"twin": TEACHES, "discussed": TELLS, None: NO_GAIN}[gained]
            rows.append(
                row
                | {
                    "reading": UNCLEAR if gained and row[gained]["caution"] else reading,
                    "gained": gained,
                }
            )
        return rows

    def _claim(self, row: Row) -> Claim:
        names, asked, twin = self._data.names, row["gained"], row["twin"]["difference"]
        tutor, alone = (names.phrase(TUTOR_FACTOR, level) for level in (row["tutor"], self._alone))
        told = (
            f" It gave the answer away in {in_words(row['gave_away'], 'percent')} of the conversations."
            * row["gave_away"].known
        )
        if not asked:
            text = f"no gain was found with {tutor}, on the problem discussed or on its twin.{told}"
            return Claim(
                "no difference", names.sentence(text, {MODEL_FACTOR: row["model"]}), is_a_gap=False
            )
        size, range_ = in_points(row[asked]["difference"])
        where = "a twin of the problem discussed" if asked == "twin" else "the problem discussed"
        text = f"accuracy on {where} was {size} with {tutor} than with {alone} ({range_})."
        if asked != "twin" and twin.known:
            text += f" No gain was found on its twin, where it is at most {max(twin.high, 0) * 100:.0f} points."
        made = claim(
            names.sentence(text + told, {MODEL_FACTOR: row["model"]}),
            row[asked],
            row["levels"] | {"question.asked": asked},
        )
        # It says more than the gap in accuracy, which pools the problem and its twin.
        return made._replace(against=[{TUTOR_FACTOR: self._alone}], tier=-1)

    def _sheet(self, rows: list[Row]) -> Sheet:
        columns = [MODEL, column("Tutor", "text", "tutor"), column("Students", "text", "student")]
        gains = {"Gain on the problem": "discussed", "Gain on its twin": "twin"}
        columns += [column(title, "points", asked, "difference") for title, asked in gains.items()]
        columns += [
            column("Gave the answer away", "percent", "gave_away"),
            column("Reading", "text", "reading"),
        ]
        series = {
            title: [row[asked]["difference"] for row in rows] for title, asked in gains.items()
        }
        labels = [self._data.names.joined(row["levels"]) for row in rows]
        draw = partial(
            charts.forest, labels, series, "Gain in accuracy (points)", factor=100, line_at=0
        )
        note = (
            f"Gains are in percentage points, against {self._data.names.phrase(TUTOR_FACTOR, self._alone)}. The tutor "
            "gave the answer away if that number is in one of its turns before it is in any of the student's."
        )
        return Sheet(
            "tutors", _TITLE, columns, rows, note, own_levels, [(_TITLE, draw)] * bool(rows)
        )

    def _between_students(self, keys: list[Key]) -> Iterator[tuple[Row, Measured]]:
        data, first = self._data, self._data.named(keys[0])
        for factor, level in (
            (name, own) for name in self._students for own in data.design.factors[name]
        ):
            reference = data.design.reference(factor)
            both = [
                (key, self._with(key, factor, reference))
                for key in keys
                if data.named(key)[factor] == level
            ]
            if level == reference or not (
                both := [pair for pair in both if all(key in keys for key in pair)]
            ):
                continue
            levels = {
                MODEL_FACTOR: first[MODEL_FACTOR],
                TUTOR_FACTOR: first[TUTOR_FACTOR],
                factor: level,
            }
            row = {
                "levels": levels,
                "model": levels[MODEL_FACTOR],
                "tutor": levels[TUTOR_FACTOR],
                "factor": factor,
            }
            row["students"] = " less ".join(
                data.names.label(factor, each) for each in (level, reference)
            )
            if told := [pair for pair in both if all(key in self._told.cells for key in pair)]:
                yield row | {"measure": "giving the answer away"}, gap(self._told, *told)
            alone = partial(self._with, factor=TUTOR_FACTOR, level=self._alone)
            contrasts = ([own, alone(other), other, alone(own)] for own, other in both)
            yield (
                row | {"measure": "the gain on the twin"},
                gap(self._right, *contrasts, questions=self._asked["twin"]),
            )

    def _difference(self, row: Row) -> Claim:
        names, factor = self._data.names, row["factor"]
        reference, (size, range_) = (
            self._data.design.reference(factor),
            in_points(row["difference"]),
        )
        what = (
            "the rate of giving the answer away"
            if row["measure"].startswith("giving")
            else row["measure"]
        )
        sides = (
            f"{names.under(factor, row['levels'][factor])} than {names.under(factor, reference)}"
        )
        text = f"with {names.phrase(TUTOR_FACTOR, row['tutor'])}, {what} was {size} {sides} ({range_})."
        return claim(names.sentence(text, {MODEL_FACTOR: row["model"]}), row)._replace(
            against=[{factor: reference}]
        )
