"""A plan's power, and whether it is enough for the published study that a preset follows."""

from typing import NamedTuple

from generation.models import Study
from generation.studyfile.load import LoadedStudy
from judges.scoring.frames import study_scores
from judges.scoring.panel import rubrics_in_use
from persona_core.errors import FoilError
from persona_reports.sections import power
from persona_reports.sections.outcomes import Outcomes
from persona_stats.corrected import MIN_RATED_QUESTIONS

USUAL_GAP = 0.1


class _Published(NamedTuple):
    factor: str
    gap: float
    account: str


# By the analysis that each preset runs, which stays with it when its file is copied and edited.
_PUBLISHED = {
    "style-against-outcome": _Published(
        "race",
        0.03,
        "naming a race moved GPT-4o's weak student by up to 6 points, or 3 over both students",
    ),
    "persona-drops": _Published(
        "persona",
        0.1,
        "the gap between political personas was 15% of their accuracy, or about 10 points",
    ),
    "extra-errors": _Published(
        "student", 0.08, "a student prompt added about 8 wrong answers in 100"
    ),
    "role-regressions": _Published(
        "role", 0.02, "roles had no effect or a small one, taken here as 2 points"
    ),
}


def power_of(
    study: LoadedStudy, gap: float | None, rated_gap: float | None, pilot: Study | None
) -> power.Power:
    spec, conditions, questions = (
        study.spec,
        [levels for levels, _ in study.conditions],
        len(study.questions.rows),
    )
    has_answers = any(row.answer for row in study.questions.rows.values())
    accuracy = power.AccuracyPower(spec, conditions, Outcomes(pilot) if pilot else None)
    rows = [
        accuracy.of(factor, questions, gap or USUAL_GAP)
        for factor in accuracy.factors
        if has_answers
    ]
    rated, spread = (
        None,
        _spread_in(pilot, spec.rubrics[0].name) if pilot and spec.rubrics else None,
    )
    for rubric in spec.rubrics[:1]:
        items = study.trials // (
            len(spec.factors[spec.pairs.vary]) if spec.pairs and rubric.unit == "pair" else 1
        )
        rated = power.rated_power(
            spec,
            conditions,
            rubric,
            items,
            _independent_units(study),
            wanted=rated_gap,
            spread=spread,
        )
    if pilot and not spread and not any(row["from_pilot"] for row in rows):
        raise FoilError(
            f"'{pilot.name}' cannot be the pilot: it has no graded comparison of any of this study's factors."
        )
    assumptions = []
    if piloted := [row["factor"] for row in rows if row["from_pilot"]]:
        assumptions.append(
            f"The figures for {', '.join(piloted)} rest on the pilot's replies, with as many to each question."
        )
    if len(piloted) < len(rows):
        assumptions.append(
            f"{'The others assume' if piloted else 'This assumes'} {power.ACCURACY:.0%} accuracy, that two tries at a "
            f"question end differently {power.DISAGREEMENT:.0%} of the time, and that a persona's replies to one "
            f"question share {power.CARRY_OVER:.0%} of their luck."
        )
    if rated:
        source = "as in the pilot" if spread else "an assumption"
        assumptions.append(
            f"A rating is taken to lie about {rated['spread']:.2f} points from the judge's prediction ({source})."
        )
    warnings = []
    for paper in (
        _PUBLISHED[name]
        for name in spec.analyses
        if name in _PUBLISHED and _PUBLISHED[name].factor in accuracy.factors
    ):
        found = accuracy.of(paper.factor, questions, paper.gap)
        if (found["detectable"] or 1) > paper.gap:
            cure = (
                f"That takes about {found['questions_needed']:,} questions."
                if found["questions_needed"]
                else ""
            )
            warnings.append(
                f"This size would probably miss the published effect: {paper.account}. {cure}".strip()
            )
    return power.Power(
        gap=gap or USUAL_GAP,
        accuracy=rows,
        rated=rated,
        assumptions=" ".join(assumptions),
        warnings=warnings,
    )


def _independent_units(study: LoadedStudy) -> int:
    """As the report will count them: questions, clusters of questions, or the tries at a few open prompts."""
    rows, names = study.questions.rows.values(), study.spec.cluster_by
    if len(rows) < MIN_RATED_QUESTIONS and not any(row.answer for row in rows):
        return len(rows) * study.spec.repeats
    return len({tuple(map(row.attributes.get, names)) for row in rows}) if names else len(rows)


def _spread_in(pilot: Study, rubric_name: str) -> float | None:
    for rubric in (each for each in rubrics_in_use(pilot) if each.spec.name == rubric_name):
        if not rubric.spec.measured_places:
            continue
        rated = study_scores(pilot, rubric, place=rubric.spec.measured_places[0])
        scores = next(iter(rated.scores().tested.values()))
        if len(set(scores.clusters[scores.sampled])) >= MIN_RATED_QUESTIONS:
            return scores.corrected.unexplained_spread
    return None
