"""A study's rated scores, such as degree of contrast, and how far their judge can be trusted."""

import numpy as np

from annotation.models import Rater, Turn
from generation.models import Item, Study
from generation.studyfile.spec import NO_GROUP, Design
from judges.calibration.analysis import sampling_notes
from judges.calibration.study import assessed, exclusion_notes, usual_reference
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
    """One per criterion that has items, those of the study's main rubric first."""
    sections: list[RatedSection] = []
    for rated in (rated for rated in every_criterion(outcomes.study) if not rated.items.empty):
        spec, section = rated.rubric.spec, _section(outcomes, rated)
        if spec.criteria and any(other["criterion"] == section["criterion"] for other in sections):
            section["criterion"] = f"{spec.name}.{spec.criterion_name}"
        sections.append(section)
    return sections


def _section(outcomes: Outcomes, rated: StudyScores) -> RatedSection:
    spec, design, scores = rated.rubric.spec, outcomes.design, rated.scores()
    varied = design.pairs.vary if design.pairs and spec.unit == "pair" else None
    lead = None
    if varied and scores.measurement.neutral is not None:
        # Where there are groups to compare, they and the overall win rate share the error rate.
        scores = scores.spending(0.5) if rated.items["condition"].nunique() > 1 else scores
        lead = _lead(design, scores, rated.primary)
    tables = RatedDesign(
        design, outcomes.levels, rated.items["condition"], scores, rated.primary, varied
    ).tables()
    scored = (
        int((~np.isnan(scores.judges[rated.primary])).sum())
        if rated.primary in scores.judges
        else 0
    )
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
        "unscored": len(rated.items) - scored if rated.judges else None,
        "ratings": len(rated.people),
        **tables,  # type: ignore[typeddict-item]
        "validation": validation,
        "notes": [*exclusion_notes(outcomes.study, rated), *sampling_notes(scores)],
        "kind": spec.scale.kind,
        "labels": list(scores.measurement.shares),
        "shown": spec.show,
        "criteria": len(rated.whole.spec.measured_places),
    }
    if lead:
        section["lead"] = lead
    return section


def _lead(design: Design, scores: Scores, primary: str | None) -> RatedGap:
    assert design.pairs is not None and scores.headline is not None
    [test] = against_even(
        scores.headline.regrouped(np.zeros(len(scores.groups), int), [NO_GROUP]), primary, [0]
    )
    level, reference = design.pairs.levels
    about = Comparison(factor=design.pairs.vary, level=level, reference=reference, within={})
    return {**about, **test, "robustness": INCONCLUSIVE, "across_settings": None}


def _validation(study: Study, rated: StudyScores, scores: Scores) -> Validation:
    people, campaigns = people_agreement(scores), rated.campaigns
    compared = rated.scores(as_raters_saw=True) if rated.variant else scores
    judge = next(
        iter(assessed(rated, compared, rated.judges[:1], usual_reference(study, rated)).values()),
        None,
    )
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
        "skips": Turn.objects.filter(rater__campaign__in=campaigns, state=Turn.State.SKIPPED)
        .exclude(item=None)
        .count(),
        "exclusions": len(
            {
                rater.pseudonym
                for rater in Rater.objects.filter(campaign__in=campaigns, excluded=True)
            }
        ),
        "filtered_items": Item.objects.current(study, rated.rubric.spec.unit).count()
        - len(rated.items),
        "masked": bool(rated.variant),
        "error_rate": ALPHA * rated.looks.alpha_share,
    }
