"""A study's rated scores, such as degree of contrast, and how far their judge can be trusted.

A criterion is one question of a rubric, and a section is the report's part about one criterion.
"""

import numpy as np

from annotation.models import Rater, Turn
from generation.models import Item, Study
from generation.studyfile.spec import NO_GROUP, Design
from judges.calibration.analysis import sampling_notes
from judges.calibration.study import assess_judges, notes_on_ratings, usual_reference
from judges.checks.outcomes import failed_checks
from judges.scoring.frames import StudyScores, every_criterion
from persona_reports.sections.gaps import INCONCLUSIVE
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sections.rated_gaps import RatedDesign
from persona_reports.sections.types import Comparison, RatedGap, RatedSection, Validation
from persona_stats.estimate import ALPHA, Estimate
from persona_stats.group_means import against_even
from persona_stats.people import people_agreement
from persona_stats.scores import Scores

NO_JUDGE = "no judge"


def rated_sections(outcomes: Outcomes) -> list[RatedSection]:
    """Return a section for each criterion that has items, those of the main rubric first."""
    sections: list[RatedSection] = []
    for rated in every_criterion(outcomes.study):
        if rated.items.empty:
            continue
        spec = rated.rubric.spec
        section = _section(outcomes, rated)
        name_is_taken = any(earlier["criterion"] == section["criterion"] for earlier in sections)
        if spec.criteria and name_is_taken:
            section["criterion"] = f"{spec.name}.{spec.criterion_name}"
        sections.append(section)
    return sections


def _section(outcomes: Outcomes, rated: StudyScores) -> RatedSection:
    """Work out one criterion's means, gaps and validation."""
    spec = rated.rubric.spec
    design = outcomes.design
    scores = rated.scores()
    conditions = rated.items["condition"]
    paired_factor = design.pairs.vary if design.pairs and spec.unit == "pair" else None
    lead = None
    # Only scores that say which side of a pair is ahead have a neutral point, the tie.
    scores_pick_a_side = scores.measurement.neutral is not None
    if paired_factor and scores_pick_a_side:
        if conditions.nunique() > 1:
            # Where there are groups to compare, they and the overall win rate share the error rate.
            scores = scores.spending(0.5)
        lead = _overall_lead(design, scores, rated.primary)
    by_cell = RatedDesign(design, outcomes.levels, conditions, scores, rated.primary, paired_factor)
    tables = by_cell.tables()
    scored_items = 0
    if rated.primary in scores.judges:
        scored_items = int((~np.isnan(scores.judges[rated.primary])).sum())
    validation = _validation(outcomes.study, rated, scores)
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
        "notes": [*notes_on_ratings(outcomes.study, rated), *sampling_notes(scores)],
        "kind": spec.scale.kind,
        "labels": list(scores.measurement.shares),
        "shown": spec.show,
        "criteria": len(rated.whole.spec.measured_places),
    }
    if lead:
        section["lead"] = lead
    return section


def _overall_lead(design: Design, scores: Scores, primary: str | None) -> RatedGap:
    """Test whether the first of the paired levels wins more or less than half of all the pairs."""
    assert design.pairs is not None and scores.headline is not None
    as_one_group = scores.headline.regrouped(np.zeros(len(scores.groups), int), [NO_GROUP])
    [test] = against_even(as_one_group, primary, [0])
    level, reference = design.pairs.levels
    comparison = Comparison(factor=design.pairs.vary, level=level, reference=reference, within={})
    return {**comparison, **test, "robustness": INCONCLUSIVE, "across_settings": None}


def _validation(study: Study, rated: StudyScores, scores: Scores) -> Validation:
    """Sum up how the main judge compares with the raters, and how the ratings were gathered."""
    people = people_agreement(scores)
    # Where raters read masked texts, the judge is assessed on its scores for those same texts.
    comparable = rated.scores(as_raters_saw=True) if rated.variant else scores
    # The first judge is the main one.
    assessments = assess_judges(rated, comparable, rated.judges[:1], usual_reference(study, rated))
    judge = next(iter(assessments.values()), None)

    skips = Turn.objects.filter(rater__campaign__in=rated.campaigns, state=Turn.State.SKIPPED)
    excluded = Rater.objects.filter(campaign__in=rated.campaigns, excluded=True)
    all_items = Item.objects.current(study, rated.rubric.spec.unit)
    return {
        "verdict": judge["verdict"] if judge else NO_JUDGE,
        "reasons": judge["reasons"] if judge else [],
        "pearson": judge["pearson"] if judge else Estimate.missing(NO_JUDGE),
        "kappa": judge["kappa"] if judge else Estimate.missing(NO_JUDGE),
        "alt_test": judge["alt_test"] if judge else None,
        "checks": judge["checks"] if judge else {},
        "group_errors": judge["group_errors"] if judge else None,
        "alpha": people["alpha"],
        "raters": people["raters"],
        "rated_items": people["items"],
        "skips": skips.exclude(item=None).count(),
        "exclusions": len({rater.pseudonym for rater in excluded}),
        "filtered_items": all_items.count() - len(rated.items),
        "masked": bool(rated.variant),
        "error_rate": ALPHA * rated.looks.alpha_share,
    }
