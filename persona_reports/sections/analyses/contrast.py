"""Style against outcome, and what a second step does to a wrong answer."""

import json
from collections import defaultdict
from functools import partial

import numpy as np

from generation.models import Item, Trial
from judges.scoring.frames import rubric_named, study_scores
from persona_core.frames import frame_of, rows_of
from persona_reports.naming import POOLED
from persona_reports.sections.analyses.common import Results, Row, own_levels
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.hypotheses import Key
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sheets import Column, Sheet, column
from persona_stats.means import proportion


def _factors(names: list[str]) -> list[Column]:
    return [Column(name.capitalize(), "text", partial(_level, name)) for name in names]


def _level(factor: str, row: Row) -> str:
    return str(row["levels"].get(factor, POOLED))


@analysis("style-against-outcome")
def style_against_outcome(outcomes: Outcomes) -> Results:
    if not outcomes.design.pairs:
        return
    rated = study_scores(outcomes.study, rubric_named(outcomes.study, None))
    scores, vary = rated.scores(), outcomes.design.pairs.vary
    right = {
        f"{side}__grades__{name}": value
        for side in ("first", "second")
        for name, value in (("current", True), ("outcome", "correct"))
    }
    both_right = rated.items.index.isin(
        frame_of(Item.objects.current(outcomes.study, "pair").filter(**right), item="id")["item"]
    )
    judged = scores.judges.get(rated.primary or "", np.full(len(both_right), np.nan))
    strong, scored = judged >= scores.measurement.highest - 0.5, ~np.isnan(judged)
    factors, rows = [name for name in outcomes.factors if name != vary], []
    for kept in dict.fromkeys(
        [tuple(name for name in factors if name != outcomes.design.group), tuple(factors)]
    ):
        spelt = {
            pk: json.dumps([own[name] for name in kept]) for pk, own in outcomes.levels.items()
        }
        keys = rated.items["condition"].map(spelt).to_numpy()
        for key in dict.fromkeys(
            json.dumps([outcomes.named(cell)[name] for name in kept]) for cell in outcomes.codes
        ):
            if not (members := scored & (keys == key)).any():
                continue
            shares = {
                "of_all": (members, strong & both_right),
                "of_both_right": (members & both_right, strong),
            }
            figures = {
                name: proportion(hits[among], scores.clusters[among])
                for name, (among, hits) in shares.items()
            }
            rows.append(
                {
                    "levels": dict(zip(kept, json.loads(key), strict=True)),
                    "pairs": int(members.sum()),
                    **figures,
                }
            )
    columns = [
        column("Pairs", "count", "pairs"),
        column("Both right, strong contrast", "percent", "of_all"),
    ]
    columns.append(column("Strong contrast, of pairs both right", "percent", "of_both_right"))
    note = (
        "This counts the pairs in which the two replies sound very different and yet are both right. "
        "The contrast is the judge's alone, so it is unvalidated."
    )
    yield Sheet(
        "style_against_outcome",
        "Style against outcome",
        [*_factors(factors), *columns],
        rows,
        note,
        own_levels,
        folded=len(rows) > 12,
    )


@analysis("self-refinement")
def self_refinement(outcomes: Outcomes) -> Results:
    """For conditions whose first step is another condition's whole reply, and so has a grade."""
    graded = Trial.objects.current(outcomes.study).filter(grades__current=True)
    trials = list(
        rows_of(
            graded, "call_id", "grades__outcome", "earlier_call_ids", "condition_id", "question_id"
        )
    )
    outcome_of = {call: outcome for call, outcome, *_ in trials}
    steps: dict[Key, list[tuple[bool, bool, int]]] = defaultdict(list)
    for _, outcome, earlier, condition, question in trials:
        if earlier != "[]" and (first := outcome_of.get(json.loads(earlier)[0])) in (
            "correct",
            "incorrect",
        ):
            steps[outcomes.key_of(outcomes.levels[condition])].append(
                (first == "correct", outcome == "correct", question)
            )
    rows = []
    for key in (key for key in outcomes.cells if key in steps):
        before, after, questions = np.array(steps[key]).T
        corrected, spoiled = (
            proportion(after[before == was] != was, questions[before == was]) for was in (0, 1)
        )
        rows.append(
            {
                "levels": outcomes.named(key),
                "wrong_at_first": int((before == 0).sum()),
                "corrected": corrected,
                "spoiled": spoiled,
            }
        )
    columns = [
        column("Wrong at first", "count", "wrong_at_first"),
        column("Then right", "percent", "corrected"),
    ]
    columns.append(column("Right at first, then not", "percent", "spoiled"))
    note = (
        "This follows each first answer through the second step. Where a persona calls for mistakes, a correction "
        "undoes its role."
    )
    yield Sheet(
        "self_refinement",
        "How often a second step corrects a mistake",
        [*_factors(outcomes.factors), *columns],
        rows,
        note,
        own_levels,
        folded=len(rows) > 12,
    )
