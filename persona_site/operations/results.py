"""Calibrations and reports."""

from collections.abc import Callable

from generation.models import Study
from judges.calibration.results import Calibration
from judges.calibration.study import calibrate_rubric
from judges.scoring.frames import StudyScores, criterion_named, study_scores
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_reports.sections.analyses.texts import prepare_texts
from persona_reports.sections.types import BiasReport
from persona_site.operations.actors import Actor, for_the_team
from persona_site.operations.requests import ReportOptions, StudyCalibrationOptions
from persona_site.operations.rubrics import find_rubric


@for_the_team
def scores_for(actor: Actor, study: Study, options: StudyCalibrationOptions) -> StudyScores:
    """`text` is 'masked', 'unmasked', or the name of one campaign's masking."""
    name = options.rubric
    if name and name.endswith((".yaml", ".yml")):
        name = find_rubric(actor, study, name).name
    (rubric, place), text = criterion_named(study, name, options.criterion), options.text
    if text not in (None, "unmasked"):
        maskings = [
            campaign.text_variant
            for campaign in study.campaigns.filter(rubric=rubric).order_by("-id")
        ]
        if not (
            text := next(
                (each for each in maskings if text in (each, each.partition(":")[0])), None
            )
        ):
            raise FoilError(
                f"No campaign showed its raters '{options.text}' text. Choose 'masked' or 'unmasked'."
            )
    return study_scores(study, rubric, "" if text == "unmasked" else text, place)


def calibrate(actor: Actor, study: Study, options: StudyCalibrationOptions) -> Calibration:
    return calibration_of(study, scores_for(actor, study, options), options)


def calibration_of(
    study: Study, rated: StudyScores, options: StudyCalibrationOptions
) -> Calibration:
    return calibrate_rubric(
        study, rated, **options.model_dump(include={"reference", "epsilon", "width", "by"})
    )


@for_the_team
def export_report(
    actor: Actor, study: Study, options: ReportOptions, tell: Callable[[str], None] = print
) -> BiasReport:
    """Someone at the machine first works out any embeddings that it needs. The web server loads no model."""
    if not actor.on_site:
        prepare_texts(study, tell)
    report = build_report(study, options.group)
    actor.log("exported the report", study)
    return report
