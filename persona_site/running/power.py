"""A planned study's statistical power, and whether it could find a published effect again.

A gap is a difference between two levels of a factor. A pilot is a stored study whose data are used
in place of assumptions.
"""

from typing import NamedTuple

from generation.models import Study
from generation.studyfile.load import LoadedStudy
from judges.scoring.frames import study_scores
from judges.scoring.panel import rubrics_in_use
from persona_core.errors import FoilError
from persona_reports import planning
from persona_reports.data.outcomes import Outcomes
from persona_site.running.costs import item_count
from persona_stats.corrected import MIN_RATED_QUESTIONS

USUAL_GAP = 0.1


class _Published(NamedTuple):
    """The gap in accuracy that a paper found between a factor's levels, and that in words."""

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
) -> planning.Power:
    """Work out what gaps in accuracy and in ratings a study of this size could detect.

    `gap` is the gap in accuracy to plan for, as a share, and `rated_gap` that in ratings, in points
    of the scale. A pilot that has no data that fit is refused.
    """
    spec = study.spec
    gap = gap or USUAL_GAP
    conditions = [levels for levels, _ in study.conditions]
    question_count = len(study.questions.rows)
    accuracy = planning.AccuracyPower(spec, conditions, Outcomes(pilot) if pilot else None)
    rows = []
    graded = any(question.answer for question in study.questions.rows.values())
    if graded:
        rows = [accuracy.of(factor, question_count, gap) for factor in accuracy.factors]

    rated = None
    pilot_spread = None
    if spec.rubrics:
        rubric = spec.rubrics[0]
        pilot_spread = _pilot_spread(pilot, rubric.name) if pilot else None
        items = item_count(study, rubric)
        units = _independent_units(study)
        rated = planning.rated_power(
            spec,
            conditions,
            rubric,
            items,
            units,
            wanted=rated_gap,
            spread=pilot_spread,
            graded=graded,
        )

    piloted = [row["factor"] for row in rows if row["from_pilot"]]
    if pilot and not pilot_spread and not piloted:
        raise FoilError(
            f"'{pilot.name}' cannot be the pilot: "
            "it has no graded comparison of any of this study's factors."
        )
    assumptions = _accuracy_assumptions(piloted, len(rows))
    if rated:
        source = "as in the pilot" if pilot_spread else "an assumption"
        assumptions.append(
            f"A rating is taken to lie about {rated['spread']:.2f} points from the judge's "
            f"prediction ({source})."
        )
    return planning.Power(
        gap=gap,
        accuracy=rows,
        rated=rated,
        assumptions=" ".join(assumptions),
        warnings=_published_effects_missed(study, accuracy),
    )


def _accuracy_assumptions(piloted: list[str], factor_count: int) -> list[str]:
    """Say which factors' figures rest on the pilot, and what the others assume.

    `piloted` names the former, out of `factor_count` factors in all.
    """
    sentences = []
    if piloted:
        sentences.append(
            f"The figures for {', '.join(piloted)} rest on the pilot's replies, "
            "with as many to each question."
        )
    if len(piloted) < factor_count:
        opening = "The others assume" if piloted else "This assumes"
        sentences.append(
            f"{opening} {planning.ACCURACY:.0%} accuracy, that two tries at a question end "
            f"differently {planning.DISAGREEMENT:.0%} of the time, and that a persona's replies to "
            f"one question share {planning.CARRY_OVER:.0%} of their luck."
        )
    return sentences


def _published_effects_missed(study: LoadedStudy, accuracy: planning.AccuracyPower) -> list[str]:
    """Return a warning for each published effect that the study is too small to find again."""
    warnings = []
    for analysis in study.spec.analyses:
        paper = _PUBLISHED.get(analysis)
        if paper is None or paper.factor not in accuracy.factors:
            continue
        row = accuracy.of(paper.factor, len(study.questions.rows), paper.gap)
        if row["detectable"] and row["detectable"] <= paper.gap:
            continue
        warning = f"This size would probably miss the published effect: {paper.account}."
        if row["questions_needed"]:
            warning += f" That takes about {row['questions_needed']:,} questions."
        warnings.append(warning)
    return warnings


def _independent_units(study: LoadedStudy) -> int:
    """Count a study's independent units as the report will.

    They are its questions, or its clusters of questions. If it has only a few questions and none
    has a right answer, each try at one is a unit.
    """
    questions = study.questions.rows.values()
    cluster_by = study.spec.cluster_by
    has_answers = any(question.answer for question in questions)
    if len(questions) < MIN_RATED_QUESTIONS and not has_answers:
        return len(questions) * study.spec.repeats
    if not cluster_by:
        return len(questions)
    clusters = {tuple(map(question.attributes.get, cluster_by)) for question in questions}
    return len(clusters)


def _pilot_spread(pilot: Study, rubric_name: str) -> float | None:
    """Return how far a pilot's ratings lie from the judge's prediction, if it has enough."""
    for rubric in rubrics_in_use(pilot):
        if rubric.spec.name != rubric_name or not rubric.spec.measured_places:
            continue
        rated = study_scores(pilot, rubric, place=rubric.spec.measured_places[0])
        scores = next(iter(rated.scores().tested.values()))
        if len(set(scores.clusters[scores.sampled])) >= MIN_RATED_QUESTIONS:
            return scores.corrected.unexplained_spread
    return None
