"""Giving a calibration the very tests of its study's report, so that the two cannot differ."""

from generation.models import Study
from generation.studyfile.spec import MODEL_FACTOR
from judges.calibration.results import Calibration, CriterionCalibration
from judges.checks.outcomes import failed_checks
from judges.defaults import GRADER
from judges.scoring.frames import StudyScores, study_scores
from persona_reports.data.rated import RatedItems
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.ratings.figures import rated_design, testing_of
from persona_reports.sections.ratings.section import share_per_rubric
from persona_reports.sections.registry import error_shares
from persona_stats.results import ScoreDifference

_ADJUSTMENT = "as in the study's report, over all of its comparisons"


def use_the_reports_tests(calibration: Calibration, study: Study, rated: StudyScores) -> None:
    """Replace a calibration's differences between the groups with those of the study's report.

    `rated` are the scores on its main criterion. This is a look at the ratings, and is recorded.
    """
    data = StoredStudyData(study)
    share = share_per_rubric(data, error_shares(data)["ratings"])
    _replace_tests(calibration, RatedItems(data, rated), share)

    places = {name: place for place, name in enumerate(rated.whole.spec.by_name)}
    for name, criterion in calibration.get("criteria", {}).items():
        if places[name] == rated.place:
            criterion["differences"] = calibration["differences"]
            criterion["adjustment"] = calibration["adjustment"]
        else:
            other = study_scores(study, rated.whole, rated.variant, places[name])
            _replace_tests(criterion, RatedItems(data, other), share)
    data.looks.record()


def _replace_tests(criterion: CriterionCalibration, items: RatedItems, share: float) -> None:
    """Give each group's difference the report's test of it, pooled over the models."""
    design = items.data.design
    factor = design.audited_factor if items.rated.primary == GRADER else design.group
    if not factor or not criterion["differences"]:
        return
    design = design.model_copy(
        update={"compare": design.compare | {factor: criterion["reference"]}}
    )
    judge = criterion["judges"].get(criterion["primary_judge"] or "")
    testing = testing_of(items, share, failed_checks(judge.get("checks", {}) if judge else {}))
    gaps = rated_design(items, design).gaps(testing).main

    # A gap over all the models comes last, and so replaces that under one of them.
    gaps.sort(key=lambda gap: MODEL_FACTOR not in gap["within"])
    tests = {(gap["level"], gap.get("label")): gap for gap in gaps if gap["factor"] == factor}
    for row in criterion["differences"]:
        test = tests.get((row["group"], row.get("label")))
        if test is not None:
            row.update({key: test[key] for key in ScoreDifference.__annotations__ if key in test})  # type: ignore[typeddict-item,literal-required]
            criterion["adjustment"] = _ADJUSTMENT
