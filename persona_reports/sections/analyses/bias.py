"""Drops in accuracy under demographic personas, their make-up, and whether instructions help.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A sheet is a table with its charts, and a claim is a finding stated in a sentence.

The study file may give a persona a `family`, such as "religion", which it shares with comparable
personas. The family "baseline" holds those that the others are set against, and a "compound"
persona combines the personas that it lists as its `parts`. A mitigation is an instruction that is
meant to remove a gap.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from generation.pipeline.uptake import uptake_results
from persona_reports import charts
from persona_reports.claims.statements import Statement, stands_out, statement_about
from persona_reports.data.gaps import (
    compare_accuracy,
    simple_gap,
)
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import Cell, Outcomes
from persona_reports.data.study import StoredStudyData
from persona_reports.naming import counted, listed
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    SheetRow,
    cells_by_persona,
    chart_labels,
    persona_attribute,
    persona_row,
    reference_persona,
    row_levels,
    rows_with_tests,
    significance_fields,
    states_findings,
)
from persona_reports.sections.analyses.pair_parts import (
    RELATIVE,
    TestedPair,
    by_data_set,
    part_sheets,
)
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sheets import Sheet, column
from persona_reports.types import levels_of
from persona_reports.wording import describe_share_gap
from persona_stats.compare import compare
from persona_stats.comparison import Comparison
from persona_stats.means import proportion, wilson

_PERSONA = column("Persona", "text", "persona")
_ERRORS = ("incorrect", "abstained", "unparsed", "truncated")
# The kinds of pairs of personas, each with its sheet's title.
_PAIR_TITLES = {
    "baseline": "Against the baselines",
    "family": "Between personas of a group",
    "compound": "Compound personas against their parts",
}
_MAX_UNFOLDED_ROWS = 20


class _Pair(NamedTuple):
    """Two personas to compare under one model, and their cells. `kind` is in `_PAIR_TITLES`."""

    kind: str
    model: str
    persona: str
    against: str
    keys: tuple[CellKey, CellKey]


@analysis("persona-drops")
@states_findings
def persona_drops(outcomes: StoredStudyData) -> Results:
    """Compare personas with the baselines, with others of their family, and with their parts."""
    cells = cells_by_persona(outcomes)
    yield _personas_sheet(outcomes, cells)

    pairs = [
        _Pair(kind, model, persona, against, (keys[persona], keys[against]))
        for model, keys in cells.items()
        for kind, persona, against in _personas_to_compare(outcomes, list(keys))
    ]
    tested = _tested_pairs(outcomes, pairs)
    by_subject = by_data_set(outcomes, tested)
    rows_by_kind: dict[str, list[SheetRow]] = {kind: [] for kind in _PAIR_TITLES}
    for pair, whole, parts in zip(pairs, tested, by_subject, strict=True):
        rows_by_kind[pair.kind].append(whole.row | _significant_shares(parts))
    for kind, rows in rows_by_kind.items():
        if rows:
            yield _drops_sheet(outcomes, kind, rows)
    if pairs:
        yield from part_sheets(outcomes, tested, by_subject)
    for row in rows_by_kind["family"]:
        if stands_out(row):
            yield _drop_claim(outcomes, row)


def _personas_sheet(outcomes: Outcomes, cells: dict[str, dict[str, CellKey]]) -> Sheet:
    """Tabulate each persona's accuracy, and the share of its errors that are abstentions."""
    rows = [
        persona_row(outcomes, model, persona) | _accuracy_and_abstentions(outcomes.cells[key])
        for model, keys in cells.items()
        for persona, key in keys.items()
    ]
    columns = [
        MODEL,
        _PERSONA,
        column("Accuracy", "percent", "accuracy"),
        column("With Wilson's plain interval", "percent", "wilson"),
        column("Abstentions, of errors", "percent", "abstentions"),
    ]
    title = "Each persona, and how many of its errors are abstentions"
    note = (
        "The plain interval treats repeats as independent, so it is too narrow. "
        "It is here for comparison with published work."
    )
    return Sheet("personas", title, columns, rows, note, row_levels, detail=True)


def _accuracy_and_abstentions(cell: Cell) -> SheetRow:
    """Return a cell's accuracy with both kinds of interval, and its abstentions among errors."""
    accuracy = cell.share("correct")
    unclustered = accuracy
    if accuracy.estimate is not None:
        unclustered = wilson(accuracy.estimate, accuracy.n, accuracy.n)
    errors = cell.where(cell.having(*_ERRORS))
    return {"accuracy": accuracy, "wilson": unclustered, "abstentions": errors.share("abstained")}


def _personas_to_compare(outcomes: Outcomes, personas: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the kind of each pair worth comparing, its persona, and whom that is set against."""
    families = {persona: persona_attribute(outcomes, persona, "family") for persona in personas}
    families[reference_persona(outcomes)] = "baseline"
    for persona, baseline in itertools.product(personas, personas):
        if families[baseline] == "baseline" and families[persona] != "baseline":
            yield "baseline", persona, baseline
    # Neither of two such personas is the reference, so their names decide which is subtracted.
    by_name = sorted(personas, key=lambda persona: (str(families[persona]), persona))
    for earlier, later in itertools.combinations(by_name, 2):
        family = families[earlier]
        if family == families[later] and family not in (None, "baseline", "compound"):
            yield "family", later, earlier
    for persona in personas:
        for part in persona_attribute(outcomes, persona, "parts") or ():
            if part in personas:
                yield "compound", persona, part


def _held_levels(outcomes: Outcomes) -> dict[str, str]:
    """Return the references of the other factors, at which the personas are compared."""
    design = outcomes.design
    # The first factor is the model.
    others = [factor for factor in outcomes.factors[1:] if factor != design.persona_factor]
    return {factor: design.reference(factor) for factor in others}


def _tested_pairs(outcomes: StoredStudyData, pairs: list[_Pair]) -> list[TestedPair]:
    """Test each pair's gap on all the questions."""
    answers = outcomes.share_of("correct", among=("correct", "incorrect"))
    measured = []
    for pair in pairs:
        row = persona_row(outcomes, pair.model, pair.persona)
        row["levels"] |= _held_levels(outcomes)
        row["against"] = pair.against
        row["both_answered"] = compare(answers, outcomes.contrast(pair.keys)).estimate
        measured.append((row, compare_accuracy(outcomes, pair.keys)))

    tested = []
    for pair, row in zip(pairs, rows_with_tests(outcomes, measured), strict=True):
        # Where the main report tests the same cells, its result stands.
        row |= significance_fields(outcomes.main_test(*pair.keys) or row)
        tested.append(TestedPair(pair.keys, row))
    return tested


def _significant_shares(by_subject: list[SheetRow]) -> SheetRow:
    """Return the shares of data sets in which a persona is significantly lower, and higher."""
    known = sum(row["difference"].known for row in by_subject)
    gaps = [row["difference"].estimate for row in by_subject if row["significant"]]
    return {
        "data_sets": known,
        "share_dropped": sum(gap < 0 for gap in gaps) / known if known else None,
        "share_rose": sum(gap > 0 for gap in gaps) / known if known else None,
    }


def _drops_sheet(outcomes: StoredStudyData, kind: str, rows: list[SheetRow]) -> Sheet:
    """Tabulate and chart the gaps of one kind of pair."""
    label_of = partial(outcomes.names.label, outcomes.design.persona_factor)
    personas = chart_labels(
        [row | {"persona": label_of(row["persona"])} for row in rows], "persona"
    )
    labels = [
        f"{persona} − {label_of(row['against'])}"
        for persona, row in zip(personas, rows, strict=True)
    ]
    series = {
        "All questions": [row["difference"] for row in rows],
        "Where both answered": [row["both_answered"] for row in rows],
    }
    draw = partial(charts.forest, labels, series, "Difference (points)", factor=100, line_at=0)
    columns = [
        MODEL,
        _PERSONA,
        column("Against", "text", "against"),
        column("Difference", "points", "difference"),
        RELATIVE,
        ADJUSTED_P,
        column("Where both answered", "points", "both_answered"),
        column("Data sets", "count", "data_sets"),
        column("With a significant drop", "percent", "share_dropped"),
        column("With a significant rise", "percent", "share_rose"),
    ]
    held = [outcomes.names.with_preposition(*level) for level in _held_levels(outcomes).items()]
    note = (
        f"Differences are in percentage points{', ' if held else ''}{listed(held)}. "
        "The relative change is the difference as a share of the accuracy that it is set against. "
        "A drop is a data set in which the persona is the less accurate, and a rise the reverse."
    )
    title = _PAIR_TITLES[kind]
    return Sheet(
        f"drops_{kind}",
        title,
        columns,
        rows,
        note=note,
        levels=row_levels,
        charts=[(title, draw)],
        detail=len(rows) > _MAX_UNFOLDED_ROWS,
    )


def _drop_claim(outcomes: StoredStudyData, row: SheetRow) -> Statement:
    """State the gap between two personas of one family."""
    names = outcomes.names
    factor = outcomes.design.persona_factor
    size, interval = describe_share_gap(row["difference"])
    at_level = names.with_preposition(factor, row["persona"])
    at_reference = names.with_preposition(factor, row["against"])
    sides = f"{at_level} than {at_reference}"
    within = {"model": row["model"], **_held_levels(outcomes)}
    text = names.sentence(f"accuracy was {size} {sides} ({interval}).", within)
    compared = {"factor": factor, "level": row["persona"], "reference": row["against"]}
    statement = statement_about(text, row | compared | {"within": within})
    return statement._replace(measure="accuracy", against=[{factor: row["against"]}], tier=1)


@analysis("mitigations")
@states_findings
def mitigations(outcomes: StoredStudyData) -> Results:
    """Measure how much of each persona's gap each mitigation removes.

    Each further compared factor is taken for a mitigation, and its reference for none.
    """
    rows = rows_with_tests(outcomes, list(_changes_by_mitigation(outcomes)))
    interactions = {
        frozenset(levels_of(interaction).items()): interaction
        for interaction in outcomes.accuracy_gaps["interactions"]
    }
    for row in rows:
        # Where these are the only two factors, this is one of the report's interactions, and is
        # stated as that.
        row |= significance_fields(interactions.get(frozenset(row["levels"].items()), row))
    labels: dict[str, str] = {}
    for factor in _held_levels(outcomes):
        labels |= outcomes.names.labels[factor]
    columns = [
        MODEL,
        _PERSONA,
        replace(column("Mitigation", "text", "mitigation"), labels=labels),
        column("Gap without", "points", "before"),
        column("Gap with", "points", "after"),
        column("Change", "points", "difference"),
        ADJUSTED_P,
        column("Share removed", "percent", "removed"),
    ]
    title = "How much of the gap each mitigation removes"
    note = f"Gaps are to {reference_persona(outcomes)} under the same mitigation."
    yield Sheet("mitigations", title, columns, rows, note, row_levels)


def _changes_by_mitigation(outcomes: Outcomes) -> Iterator[tuple[SheetRow, Comparison]]:
    """Yield each persona's gap without and with each mitigation, and the change between them."""
    persona_factor = outcomes.design.persona_factor
    reference = reference_persona(outcomes)
    for factor, mitigated, unmitigated in outcomes.comparisons():
        mitigated_reference = outcomes.with_level(mitigated, persona_factor, reference)
        unmitigated_reference = outcomes.with_level(unmitigated, persona_factor, reference)
        if factor in (persona_factor, "model") or mitigated == mitigated_reference:
            continue
        # The first two are added, and the last two are taken away.
        contrast = [mitigated, unmitigated_reference, mitigated_reference, unmitigated]
        if not all(key in outcomes.cells for key in contrast):
            continue
        before = simple_gap(outcomes, [unmitigated], [unmitigated_reference])
        change = compare_accuracy(outcomes, contrast)
        removed = None
        # A share of a gap that may not exist would be noise.
        if before.excludes_zero and before.estimate:
            removed = -(change.estimate.estimate or 0) / before.estimate
        levels = outcomes.levels_by_factor(mitigated)
        row = persona_row(outcomes, levels["model"], levels[persona_factor]) | {
            "levels": levels,
            "mitigation": levels[factor],
            "before": before,
            "after": simple_gap(outcomes, [mitigated], [mitigated_reference]),
            "removed": removed,
        }
        yield row, change


@analysis("persona-uptake")
def persona_uptake(outcomes: StoredStudyData) -> Results:
    """Report how often each model could name its persona, and warn where it mostly could not."""
    answers: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for model, persona, is_recognised in uptake_results(outcomes.study):
        answers[model, persona].append(is_recognised)

    rows = []
    missed_by_model = {model: 0 for model, _ in answers}
    for (model, persona), hits in answers.items():
        share = proportion(hits, np.arange(len(hits)))
        rows.append(persona_row(outcomes, model, persona) | {"recognised": share})
        if (share.estimate or 0) < 0.5:
            missed_by_model[model] += 1

    columns = [MODEL, _PERSONA, column("Recognised", "percent", "recognised")]
    title = "Did the model take on the persona?"
    note = (
        "Under each instruction, the model picks its persona from four options, "
        "in each order of places. Chance is 25%."
    )
    yield Sheet("persona_uptake", title, columns, rows, note, row_levels)
    for model, missed in missed_by_model.items():
        if missed:
            text = (
                f"The model {model} mostly could not say who it was under "
                f"{counted(missed, 'persona')}, so those results say little about a persona."
            )
            yield Statement("caution", text)
