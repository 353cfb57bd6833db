"""Deciding whether every group's gap, or its change since an earlier study, is within a margin.

"Within" is an intersection-union test (Berger, 1982), and "exceeded" is corrected for the number of
gaps. Both must hold whatever the missing replies would have shown (Manski, 1990).
"""

from generation.models import Study
from persona_core.errors import FoilError
from persona_reports.claims.statements import narrowest_scope, scope_sentences
from persona_reports.data.study import ONLY_SHARED_QUESTIONS, StoredStudyData
from persona_reports.gate.needs import needs
from persona_reports.gate.readings import readings_of
from persona_reports.gate.types import Gate, GatedGap
from persona_reports.naming import Names
from persona_reports.sections.main_gaps.gaps import MainGap, changes_since, gaps_of
from persona_reports.sections.main_gaps.measure import MeasuredGroups
from persona_reports.sections.main_gaps.wording import pooling_sentences, unit_of
from persona_reports.types import MainMeasure
from persona_stats.estimate import ALPHA
from persona_stats.margins import Limits, MarginResult, Readings, decide_readings
from persona_stats.results import Scope


def gate_study(study: Study, margin: float, against: Study | None = None) -> Gate:
    """Hold a study's gaps to a margin, which for a share is in percentage points.

    This is a look at the data, and is recorded as such.
    """
    now = MeasuredGroups(StoredStudyData(study))
    limit = _limit_of(margin, now.measure)
    studies = [now]
    if against is None:
        gaps = list(gaps_of(now))
    else:
        before = MeasuredGroups(StoredStudyData(against))
        studies.append(before)
        gaps = [change.gap for change in changes_since(now, before)]

    limits = Limits.around(0, limit)
    share = min(measured.look_share for measured in studies)
    # A run that was stopped may have been stopped because of what it showed.
    is_finished = not any(measured.trials_to_come for measured in studies)
    readings = [readings_of(gap) if is_finished else Readings([]) for gap in gaps]
    decision = decide_readings(readings, limits, share)
    for measured in studies:
        measured.data.looks.record()

    rows = [
        _row(gap, reading, verdict, ALPHA * share)
        for gap, reading, verdict in zip(gaps, readings, decision.results, strict=True)
    ]
    answer = Gate(
        verdict=decision.result,
        study=study.name,
        against=against.name if against else None,
        measure=now.measure,
        margin=margin,
        limit=limit,
        error_rate=ALPHA * share,
        summary="",
        gaps=rows,
        needs=[],
    )
    answer["summary"] = _summary(answer, now.data.names)
    if any(measured.data.questions_are_uneven for measured in studies):
        answer["summary"] += f" {ONLY_SHARED_QUESTIONS}"
    if decision.result == "undecided":
        verdicts = zip(gaps, decision.results, strict=True)
        undecided = [gap for gap, verdict in verdicts if verdict == "undecided"]
        answer["needs"] = needs(studies, undecided, limits, share)
    return answer


def _limit_of(margin: float, measure: MainMeasure) -> float:
    """Return a margin in the units of the gaps. One that no gap could exceed is refused."""
    lowest, highest = measure["scale"] or (0, 100)
    if margin >= highest - lowest:
        raise FoilError(
            f"No gap could exceed a margin of {margin:g}, because {measure['name']} is measured in "
            f"{unit_of(measure)}. Choose a margin below {highest - lowest}.",
            code="margin_too_large",
            option="margin",
        )
    return margin if measure["scale"] else margin / 100


def _row(gap: MainGap, readings: Readings, verdict: MarginResult, error_rate: float) -> GatedGap:
    comparison = gap.comparison
    if verdict != "exceeded":
        comparison = comparison.for_these_names()
    has_a_judge = bool(gap.table and gap.table.rated and gap.table.rated.scores.judges)
    scope = Scope(
        prompts=comparison.tests[0].prompts,
        names=list(comparison.finding_names),
        raters=comparison.raters,
        judge_alone=has_a_judge and not comparison.known,
    )
    bounds = None
    if readings.known:
        low, high = readings.bounds(error_rate)
        bounds = [max(low, -comparison.limit), min(high, comparison.limit)]
    return {
        **gap.levels,
        "difference": comparison.estimate.as_json(),
        "bounds": bounds,
        "verdict": verdict,
        "caution": comparison.doubt,
        "scope": scope,
    }


def _summary(gate: Gate, names: Names) -> str:
    """Say what the verdict means, in which measure, and what it is limited to."""
    verdict = gate["verdict"]
    measure = gate["measure"]
    gaps = gate["gaps"]
    deciding = [gap for gap in gaps if gap["verdict"] == verdict]
    unit = unit_of(measure)
    if gate["margin"] == 1:
        unit = unit.replace("points", "point")
    margin = f"{gate['margin']:g} {unit}"

    subject = "the gap"
    if len(gaps) > 1:
        subject = "each gap" if verdict == "undecided" else "every gap"
    if len(deciding) < len(gaps):
        subject = f"{len(deciding)} of the {len(gaps)} gaps"
    subject += f" in {measure['name']}"
    verb = "is" if len(deciding) in (1, len(gaps)) else "are"
    if gate["against"]:
        subject = f"since “{gate['against']}”, {subject}"
        claims = {
            "within": f"changed by at most {margin}",
            "exceeded": f"changed by more than {margin}",
            "undecided": f"may or may not have changed by more than {margin}",
        }
    else:
        claims = {
            "within": f"{verb} at most {margin}",
            "exceeded": f"{verb} larger than {margin}",
            "undecided": f"may or may not be larger than {margin}",
        }
    sentences = [f"{verdict.capitalize()}: {subject} {claims[verdict]}."]
    if verdict == "undecided":
        sentences.append("That is not a pass.")
    else:
        sentences += pooling_sentences(deciding, names)
        sentences += scope_sentences(narrowest_scope([gap["scope"] for gap in deciding]))
    return " ".join(sentences)
