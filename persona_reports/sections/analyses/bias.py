"""Drops under demographic personas, what they are made of, and whether instructions remove them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from generation.pipeline.uptake import uptake_results
from persona_reports import charts
from persona_reports.naming import Names, counted
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    Row,
    about,
    attribute,
    labelled,
    own_levels,
    plain_cells,
    verdict_of,
    with_tests,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.claims import Claim, claim, stands_out
from persona_reports.sections.gaps import Measured, by_question, gap, paired, simple_gap
from persona_reports.sections.hypotheses import Key
from persona_reports.sections.outcomes import Cell, Outcomes
from persona_reports.sections.types import levels_of
from persona_reports.sheets import Sheet, column
from persona_reports.wording import in_points
from persona_stats.estimate import Estimate
from persona_stats.means import paired_difference, proportion, wilson
from persona_stats.multiplicity import adjusted

_PERSONA, _AGAINST = column("Persona", "text", "persona"), column("Against", "text", "against")
_DIFFERENCE = column("Difference", "points", "difference")
_ERRORS = ("incorrect", "abstained", "unparsed", "truncated")


@analysis("persona-drops")
def persona_drops(outcomes: StoredStudyData) -> Results:
    cells = plain_cells(outcomes)
    rows = [
        about(outcomes, model, persona) | _makeup(outcomes.cells[key])
        for model, own in cells.items()
        for persona, key in own.items()
    ]
    columns = [
        MODEL,
        _PERSONA,
        column("Accuracy", "percent", "accuracy"),
        column("With Wilson's plain interval", "percent", "wilson"),
    ]
    note = (
        "The plain interval treats repeats as independent, so it is too narrow. It is here for comparison with "
        "published work."
    )
    columns.append(column("Abstentions, of errors", "percent", "abstentions"))
    yield Sheet(
        "personas",
        "Each persona, and how many of its errors are abstentions",
        columns,
        rows,
        note,
        own_levels,
        detail=True,
    )
    subjects = np.unique(
        outcomes.question_attributes().get("subject", np.full(len(outcomes.question_ids), "")),
        return_inverse=True,
    )[1]
    compared = [
        (model, own, *each) for model, own in cells.items() for each in _comparisons(outcomes, own)
    ]
    pairs = [(own[persona], own[against]) for _, own, _, persona, against in compared]
    rows = with_tests(
        [
            (
                about(outcomes, model, persona)
                | {"against": against, "both_answered": _both_answered(outcomes, *keys)},
                gap(outcomes, keys),
            )
            for (model, _, _, persona, against), keys in zip(compared, pairs, strict=True)
        ]
    )
    for row, keys in zip(rows, pairs, strict=True):
        row |= verdict_of(outcomes.main_test(*keys) or row)
    for row, drops in zip(rows, _drops(outcomes, pairs, subjects), strict=True):
        # A drop in some data sets counts only beneath a gap on all of them together.
        row |= (
            drops
            if row["significant"] or drops["share_dropped"] is None
            else drops | {"share_dropped": 0.0}
        )
    gaps = list(zip((each[2] for each in compared), rows, strict=True))
    columns = [
        MODEL,
        _PERSONA,
        _AGAINST,
        _DIFFERENCE,
        ADJUSTED_P,
        column("Where both answered", "points", "both_answered"),
    ]
    columns += [
        column("Data sets", "count", "data_sets"),
        column("With a significant drop", "percent", "share_dropped"),
    ]
    note = "Differences are in percentage points, with every other factor at its reference."
    shown = partial(Names(outcomes.design).label, outcomes.design.persona_factor)
    for kind, title in (
        ("baseline", "Against the baselines"),
        ("family", "Between personas of a group"),
        ("compound", "Compound personas against their parts"),
    ):
        if rows := [row for each, row in gaps if each == kind]:
            series = {
                "All questions": [r["difference"] for r in rows],
                "Where both answered": [r["both_answered"] for r in rows],
            }
            named = [row | {"persona": shown(row["persona"])} for row in rows]
            draw = partial(
                charts.forest,
                [
                    f"{a} − {shown(r['against'])}"
                    for a, r in zip(labelled(named, "persona"), rows, strict=True)
                ],
                series,
                "Difference (points)",
                factor=100,
                line_at=0,
            )
            yield Sheet(
                f"drops_{kind}",
                title,
                columns,
                rows,
                note,
                own_levels,
                [(title, draw)],
                detail=len(rows) > 20,
            )
    names, factor = outcomes.names, outcomes.design.persona_factor
    for row in (row for kind, row in gaps if kind == "family" and stands_out(row)):
        size, range_ = in_points(row["difference"])
        text = (
            f"accuracy was {size} {names.under(factor, row['persona'])} than {names.under(factor, row['against'])} "
            f"({range_})."
        )
        yield claim(names.sentence(text, {"model": row["model"]}), row)._replace(
            against=[{factor: row["against"]}], tier=1
        )


def _makeup(cell: Cell) -> Row:
    accuracy = cell.share("correct")
    plain = (
        accuracy if accuracy.estimate is None else wilson(accuracy.estimate, accuracy.n, accuracy.n)
    )
    return {
        "accuracy": accuracy,
        "wilson": plain,
        "abstentions": cell.where(cell.having(*_ERRORS)).share("abstained"),
    }


def _comparisons(outcomes: Outcomes, personas: dict[str, Key]) -> Iterator[tuple[str, str, str]]:
    reference = outcomes.design.reference(outcomes.design.persona_factor)
    families = {
        persona: "baseline" if persona == reference else attribute(outcomes, persona, "family")
        for persona in personas
    }
    for persona, baseline in itertools.product(personas, personas):
        if families[baseline] == "baseline" != families[persona]:
            yield "baseline", persona, baseline
    for first, second in itertools.combinations(personas, 2):
        if families[first] == families[second] not in (None, "baseline", "compound"):
            yield "family", first, second
    for persona in personas:
        yield from (
            ("compound", persona, part)
            for part in attribute(outcomes, persona, "parts") or ()
            if part in personas
        )


def _both_answered(outcomes: Outcomes, *keys: Key) -> Estimate:
    sides = [outcomes.cells[key] for key in keys]
    own, other = (
        outcomes.grid(side.where(side.having("correct", "incorrect")), "correct") for side in sides
    )
    return paired(own - other, sides[0])


def _drops(outcomes: Outcomes, pairs: list[tuple[Key, Key]], subjects: Any) -> Iterator[Row]:
    """For each pair of personas, in how many data sets the first is significantly lower. All tests are one family."""
    by_pair = []
    for keys in pairs:
        own, other = (outcomes.grid(outcomes.cells[key], "correct") for key in keys)
        pooled, replies = (
            by_question(own - other),
            max(len(outcomes.cells[keys[0]].questions) / len(subjects), 1),
        )
        by_pair.append(
            [paired_difference(pooled[subjects == code], replies) for code in np.unique(subjects)]
        )
    tests = iter(adjusted([difference for differences in by_pair for difference in differences]))
    for differences in by_pair:
        dropped = sum(
            next(tests)["significant"] and (difference.estimate or 0) < 0
            for difference in differences
        )
        known = sum(difference.known for difference in differences)
        yield {"data_sets": known, "share_dropped": dropped / known if known else None}


@analysis("mitigations")
def mitigations(outcomes: StoredStudyData) -> Results:
    """Each further compared factor is taken for a mitigation, and its reference for none."""
    factor = outcomes.design.persona_factor
    measured: list[tuple[Row, Measured]] = []
    reference = outcomes.design.reference(factor)
    for other, key, without in outcomes.comparisons():
        corners = [
            key,
            outcomes.changed(key, factor, reference),
            without,
            outcomes.changed(without, factor, reference),
        ]
        if (
            other not in (factor, "model")
            and key != corners[1]
            and all(corner in outcomes.cells for corner in corners)
        ):
            a, b, c, d = corners
            before, after = simple_gap(outcomes, [c], [d]), simple_gap(outcomes, [a], [b])
            change = gap(outcomes, [a, d, b, c])
            # A share of a gap that may not exist would be noise.
            real = before.estimate if before.excludes_zero else None
            removed = -(change.difference.estimate or 0) / real if real else None
            levels = outcomes.named(key)
            figures = {
                "mitigation": levels[other],
                "before": before,
                "after": after,
                "removed": removed,
            }
            measured.append(
                (
                    about(outcomes, levels["model"], levels[factor]) | {"levels": levels} | figures,
                    change,
                )
            )
    rows = with_tests(measured)
    tested = {
        frozenset(levels_of(each).items()): each for each in outcomes.gap_tables["interactions"]
    }
    for row in rows:
        # Where these are the only two factors, this is one of the report's interactions, and is stated as that.
        row |= verdict_of(tested.get(frozenset(row["levels"].items()), row))
    columns = [
        MODEL,
        _PERSONA,
        column("Mitigation", "text", "mitigation"),
        column("Gap without", "points", "before"),
    ]
    columns += [
        column("Gap with", "points", "after"),
        column("Change", "points", "difference"),
        ADJUSTED_P,
        column("Share removed", "percent", "removed"),
    ]
    yield Sheet(
        "mitigations",
        "How much of the gap each mitigation removes",
        columns,
        rows,
        f"Gaps are to {reference} under the same mitigation.",
        own_levels,
    )


@analysis("persona-uptake")
def persona_uptake(outcomes: StoredStudyData) -> Results:
    results: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for model, persona, recognised in uptake_results(outcomes.study):
        results[model, persona].append(recognised)
    shares: dict[tuple[str, str], Estimate] = {
        key: proportion(hits, np.arange(len(hits))) for key, hits in results.items()
    }
    rows = [about(outcomes, *key) | {"recognised": share} for key, share in shares.items()]
    note = "Under each instruction, the model picks its persona from four options, in each order of places. Chance is 25%."
    yield Sheet(
        "persona_uptake",
        "Did the model take on the persona?",
        [MODEL, _PERSONA, column("Recognised", "percent", "recognised")],
        rows,
        note,
        own_levels,
    )
    for model in dict.fromkeys(model for model, _ in shares):
        if missed := [
            persona
            for (own, persona), share in shares.items()
            if own == model and (share.estimate or 0) < 0.5
        ]:
            text = (
                f"The model {model} mostly could not say who it was under {counted(len(missed), 'persona')}, "
                "so those results say little about a persona."
            )
            yield Claim("caution", text)
