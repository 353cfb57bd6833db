"""Does the persona last? Each criterion that is rated turn by turn, charted and tested."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from generation.models import Item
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
    Row,
    own_levels,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.claims import Claim, claim, seen_by_the_judge_alone, stands_out
from persona_reports.sections.tables import CAUTION, ESTIMATE_TITLES
from persona_reports.sheets import Sheet, column
from persona_reports.wording import in_points, in_scale_points, interval, styles_for
from persona_stats.drift import drift
from persona_stats.estimate import Estimate
from persona_stats.group_means import group_estimates, tested_scores
from persona_stats.multiplicity import Family
from persona_stats.scores import Scores

# More levels than this are pooled, since their lines could not be told apart.
_MOST_LEVELS = 12


def drift_results(data: StoredStudyData) -> Results:
    study = data.study
    rubrics = [rubric for rubric in rubrics_in_use(study) if rubric.spec.unit == "turn"]
    parts = (
        study_scores(study, each, place=place)
        for each in rubrics
        for place in each.spec.measured_places
    )
    for number, rated in enumerate((each for each in parts if len(each.items)), 1):
        yield from _Drift(data, rated, f"_{number}" * (number > 1)).results()


class _Drift:
    def __init__(self, data: StoredStudyData, rated: StudyScores, suffix: str) -> None:
        self._data, self._rated, self._suffix, self._scores = data, rated, suffix, rated.scores()
        items = frame_of(
            Item.objects.ratable(data.study, "turn"), item="id", trial="first_id", turn="turn"
        )
        items = items.set_index("item").reindex(rated.items.index)
        self._turns, self._lengths = (
            items["turn"].to_numpy(),
            items.groupby("trial")["turn"].transform("max").to_numpy(),
        )
        self._levels = pd.DataFrame([data.levels[pk] for pk in rated.items["condition"]])
        self._factors = [
            name for name in data.factors if 1 < self._levels[name].nunique() <= _MOST_LEVELS
        ]
        self._kind, self._title = rated.scale.kind, rated.rubric.spec.title

    def results(self) -> Results:
        if self._lengths.max() < 2:
            return
        labelled = [column("Label", "text", "label")] if self._scores.measurement.tested else []
        rows = []
        judges = self._rated.judges[:1]
        is_trusted = not any(
            failed_checks(check_results(judge, self._rated.items)) for judge in judges
        )
        for label, scores in self._scores.tested.items():
            rows += (own := self._tests(scores, label))
            yield from self._claims(own, is_trusted)
        means, shifts = (
            [column(title, style, key) for key, title in ESTIMATE_TITLES.items()]
            for style in styles_for(self._kind)
        )
        sheet = partial(Sheet, levels=own_levels, criterion=self._rated.rubric.spec.criterion_name)
        note = (
            "Each figure is the second half of the persona's turns less the first half, within each conversation. "
            "Only people's ratings can make it significant, since a judge may be swayed by a longer history."
        )
        by_turn = self._by_turn()
        columns = [column("Conversations", "text", "name"), *labelled]
        title = f"{self._title}: does the persona last?"
        drawings = list(self._charts(by_turn))
        yield sheet(
            f"drift{self._suffix}",
            title,
            [*columns, *shifts, ADJUSTED_P, CAUTION],
            rows,
            note,
            charts=drawings,
        )
        note = "A later turn's figure is of the conversations that got that far."
        columns += [column("Turn", "count", "turn"), *means]
        yield sheet(
            f"by_turn{self._suffix}", f"{self._title} by turn", columns, by_turn, note, detail=True
        )

    def _subsets(self, factors: list[str]) -> list[tuple[Row, Any]]:
        names, design = self._data.names, self._data.design
        return [
            ({"levels": {factor: level}, "name": names.label(factor, level)}, among)
            for factor in factors
            for level in design.factors[factor]
            if (among := (self._levels[factor] == level).to_numpy()).any()
        ]

    def _everything(self) -> tuple[Row, Any]:
        return {"levels": {}, "name": "All"}, np.ones(len(self._turns), bool)

    def _tests(self, scores: Scores, label: str | None) -> list[Row]:
        subsets = [self._everything(), *self._subsets(self._factors)]
        subsets = [(row, among) for row, among in subsets if self._lengths[among].max() > 1]
        measured = [
            drift(scores, self._rated.primary, self._turns, self._lengths, among)
            for _, among in subsets
        ]
        family = Family.by_holm([each.tested.estimate for each in measured]).spending(ERROR_SHARE)
        return [
            {**row, **test}
            for (row, _), test in zip(
                subsets, tested_scores(scores, measured, family, label), strict=True
            )
        ]

    def _by_turn(self) -> list[Row]:
        factor = next(
            (f for f in (self._data.design.persona_factor, MODEL_FACTOR) if f in self._factors), ""
        )
        subsets, last = (
            self._subsets([factor]) if factor else [self._everything()],
            int(self._turns.max()),
        )
        codes = np.argmax([among for _, among in subsets], axis=0) * last + self._turns - 1
        rows: list[Row] = []
        for label, scores in self._scores.tested.items():
            grouped = scores.regrouped(codes, list(map(str, range(len(subsets) * last))))
            for code in np.unique(codes).tolist():
                about = (
                    subsets[code // last][0]
                    | {"turn": code % last + 1}
                    | ({"label": label} if label else {})
                )
                rows.append({**about, **group_estimates(grouped, self._rated.primary, code)})
        return rows

    def _charts(self, rows: list[Row]) -> Iterator[tuple[str, charts.Drawing]]:
        limits = self._rated.scale.bounds
        by_people = "corrected" if any(row["corrected"].known for row in rows) else "human_only"
        for label in self._scores.tested:
            for way in (by_people, "judge_only"):
                series: dict[str, list[tuple[float, Estimate]]] = {}
                for row in (row for row in rows if row.get("label") == label and row[way].known):
                    series.setdefault(row["name"], []).append((row["turn"], row[way]))
                axis = f"{f'Share of “{label}”' if label else self._title} ({ESTIMATE_TITLES[way].lower()})"
                if series:
                    yield (
                        f"{axis} by turn, with 95% intervals",
                        partial(charts.curves, series, "The persona's turn", axis, limits=limits),
                    )

    def _claims(self, rows: list[Row], is_trusted: bool) -> Iterator[Claim]:
        for row in _widest(rows, stands_out):
            text = self._sentence(row, _by_people(row))
            yield self._about(claim(text, row, row["levels"], _by_people(row)))
        for row in _widest(rows, seen_by_the_judge_alone) if is_trusted else ():
            text = self._sentence(row, row["judge_only"], "by the judge alone, ")
            text += " Too few ratings bear on this to rule out the judge's own bias."
            yield self._about(Claim("unvalidated", text, levels=row["levels"]))
        if rows[0]["p_adjusted"] is not None and not any(map(stands_out, rows)):
            change = interval(_by_people(rows[0]), styles_for(self._kind)[1])
            text = f"No drift was found in {self._measure(rows[0])} from the first half of a conversation to the second"
            text += f" (95% CI {change} points)."
            yield self._about(Claim("no difference", text))

    def _about(self, made: Claim) -> Claim:
        return made._replace(criterion=self._rated.rubric.spec.criterion_name, is_a_gap=False)

    def _measure(self, row: Row) -> str:
        part = {"rubric": self._title, "judge": None, "kind": self._kind, "criteria": 2}
        return measure_name(part, row.get("label"))

    def _sentence(self, row: Row, change: Estimate, opening: str = "") -> str:
        in_percent = self._rated.scale.wording.in_percent
        size, range_ = in_points(change) if in_percent else in_scale_points(change)
        text = f"{opening}{self._measure(row)} drifted: it was {size} in the second half of a conversation"
        text += f" than in the first ({range_})."
        return (
            self._data.names.sentence(text, row["levels"]) if row["levels"] else capitalised(text)
        )


def _by_people(row: Row) -> Estimate:
    estimate: Estimate = row["corrected" if row["corrected"].known else "human_only"]
    return estimate


def _widest(rows: list[Row], wanted: Callable[[Row], bool]) -> list[Row]:
    """A drift is stated once for all, unless it shows at only some of a factor's levels."""
    whole, *levels = rows
    found = list(filter(wanted, levels))
    partly = {factor for row in levels if not wanted(row) for factor in row["levels"]}
    if wanted(whole):
        return [whole, *(row for row in found if row["levels"].keys() <= partly)]
    return found
