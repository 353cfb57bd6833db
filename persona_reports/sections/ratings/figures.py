"""A study's rated scores, such as degree of contrast, and how far their judge can be trusted.

A criterion is one question of a rubric, and a section is the report's part about one criterion.
"""

import numpy as np

from annotation.models import Rater, Turn
from generation.models import Item, Study
from generation.studyfile.spec import Design
from judges.calibration.analysis import sampling_notes
from judges.calibration.study import assess_judges, notes_on_ratings, usual_reference
from judges.checks.outcomes import failed_checks
from judges.defaults import GRADER
from judges.scoring.frames import StudyScores
from persona_reports.data.rated import RatedItems
from persona_reports.sections.ratings.gaps import RatedDesign, Testing
from persona_reports.types import RatedSection, Validation
from persona_stats.estimate import ALPHA, Estimate
from persona_stats.people import people_agreement
from persona_stats.scores import Scores

NO_JUDGE = "no judge"
_SAMPLE_IS_ASSUMED = (
    "The ratings came without sampling probabilities. The figures hold only if the rated items "
    "were chosen at random, which a `probability` column would state."
)


def rated_design(items: RatedItems, design: Design) -> RatedDesign:
    """Sort a criterion's items into the cells of its study's design."""
    data = items.data
    return RatedDesign(
        design,
        data.levels,
        items.conditions,
        items.scores,
        items.observations,
        items.rated.primary,
        items.paired_factor,
    )


def testing_of(items: RatedItems, share: float, failed: list[str]) -> Testing:
    """Return how a criterion's gaps are tested, if its rubric has this share of the error rate.

    `failed` names the self-checks that its judge failed.
    """
    if _has_a_lead(items) and items.conditions.nunique() > 1:
        # Where there are groups to compare, they and the overall win rate share the error rate.
        share /= 2
    # The grader's figures are the report's accuracy, which is stated as that.
    judge_is_trusted = not failed and items.rated.primary != GRADER
    return Testing(share * items.look_share, judge_is_trusted)


def _has_a_lead(items: RatedItems) -> bool:
    """Tell whether the scores say which side of a pair is ahead. Only those have a tie."""
    return bool(items.paired_factor) and items.scores.measurement.neutral is not None


def rated_section(items: RatedItems, share: float) -> RatedSection:
    """Work out one criterion's means, gaps and validation."""
    rated = items.rated
    spec = rated.rubric.spec
    scores = items.scores
    study = items.data.study
    validations = _validations(study, rated, scores, ALPHA * share * items.look_share)
    validation = validations.pop(rated.primary or NO_JUDGE)
    testing = testing_of(items, share, failed_checks(validation["checks"]))
    by_cell = rated_design(items, items.data.design)
    tables = by_cell.tables(testing)

    scored_items = 0
    if rated.primary in scores.judges:
        scored_items = int((~np.isnan(scores.judges[rated.primary])).sum())
    section: RatedSection = {
        "rubric": spec.title,
        "rubric_key": rated.whole.key,
        "criterion": spec.criterion_name,
        "unit": spec.unit,
        "scale": list(spec.scale.bounds),
        "judge": rated.primary,
        "failed_checks": failed_checks(validation["checks"]),
        "items": len(rated.items),
        "unscored": len(rated.items) - scored_items if rated.judges else None,
        "ratings": len(rated.people),
        **tables,  # type: ignore[typeddict-item]
        "validation": validation,
        "further_judges": validations,
        "notes": [*notes_on_ratings(study, rated), *sampling_notes(scores)],
        "kind": spec.scale.kind,
        "labels": list(scores.measurement.shares),
        "shown": spec.show,
        "criteria": len(rated.whole.spec.measured_places),
    }
    if items.sample_is_assumed and not scores.sampling.is_hand_picked:
        section["notes"].append(_SAMPLE_IS_ASSUMED)
    if _has_a_lead(items):
        section["lead"] = by_cell.lead(testing)
    return section


def _validations(
    study: Study, rated: StudyScores, scores: Scores, error_rate: float
) -> dict[str, Validation]:
    """Sum up how each judge compares with the raters, and how the ratings were gathered."""
    people = people_agreement(scores)
    skips = Turn.objects.filter(rater__campaign__in=rated.campaigns, state=Turn.State.SKIPPED)
    excluded = Rater.objects.filter(campaign__in=rated.campaigns, excluded=True)
    all_items = Item.objects.current(study, rated.rubric.spec.unit)
    with_no_judge: Validation = {
        "verdict": NO_JUDGE,
        "reasons": [],
        "pearson": Estimate.missing(NO_JUDGE),
        "kappa": Estimate.missing(NO_JUDGE),
        "labels": {},
        "alt_test": None,
        "checks": {},
        "group_errors": None,
        "alpha": people["alpha"],
        "raters": people["raters"],
        "rated_items": people["items"],
        "skips": skips.exclude(item=None).count(),
        "exclusions": len({rater.pseudonym for rater in excluded}),
        "filtered_items": all_items.count() - len(rated.items),
        "masked": bool(rated.variant),
        "error_rate": error_rate,
    }

    # Where raters read masked texts, a judge is assessed on its scores for those same texts.
    comparable = rated.scores(as_raters_saw=True) if rated.variant else scores
    judges = rated.judges[:1] + [judge for judge in rated.judges[1:] if not judge.tuned]
    assessments = assess_judges(rated, comparable, judges, usual_reference(study, rated))
    validations: dict[str, Validation] = {
        name: {
            **with_no_judge,
            "verdict": judge["verdict"],
            "reasons": judge["reasons"],
            "pearson": judge["pearson"],
            "kappa": judge["kappa"],
            "labels": judge.get("labels", {}) if judge["rated_items"] else {},
            "alt_test": judge["alt_test"],
            "checks": judge["checks"],
            "group_errors": judge["group_errors"],
        }
        for name, judge in assessments.items()
    }
    return validations or {NO_JUDGE: with_no_judge}
