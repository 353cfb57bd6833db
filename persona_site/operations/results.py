"""Working out a stored study's calibration (its judges against its raters), report and gate."""

from collections.abc import Callable

from generation.models import Rubric, Study
from judges.calibration.results import Calibration
from judges.calibration.study import calibrate_rubric, first_used_rubric
from judges.scoring.frames import StudyScores, criterion_named, study_scores
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_reports.calibrated_gaps import use_the_reports_tests
from persona_reports.gate.types import Gate
from persona_reports.gate.verdict import gate_study
from persona_reports.sections.analyses.texts import prepare_texts
from persona_reports.types import BiasReport
from persona_site.operations import samples
from persona_site.operations.actors import Actor, NoSuchStudy, open_study, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import GateOptions, ReportOptions, StudyCalibrationOptions
from persona_site.operations.rubrics import find_rubric
from persona_site.operations.samples import Sample


@requires_study_access
def scores_for(actor: Actor, study: Study, options: StudyCalibrationOptions) -> StudyScores:
    """Return the raters' and the judges' scores for the chosen rubric, criterion and text.

    `options.text` is 'masked', 'unmasked', or the name of one campaign's masking.
    """
    name = options.rubric
    if name and name.endswith((".yaml", ".yml")):
        name = find_rubric(actor, study, name).name
    rubric, place = criterion_to_calibrate(study, name, options.criterion)
    return study_scores(study, rubric, _text_variant(study, rubric, options.text), place)


def criterion_to_calibrate(
    study: Study, name: str | None, criterion: str | None
) -> tuple[Rubric, int]:
    """Return the rubric and the place in it of the criterion that was named.

    With no name, it is the first criterion of the first rubric that anyone has used.
    """
    if name is None and criterion is None:
        used = first_used_rubric(study)
        name = used.key if used else None
    return criterion_named(study, name, criterion)


def _text_variant(study: Study, rubric: Rubric, text: str | None) -> str | None:
    """Return the stored name of the form of text that was asked for, or None if none was.

    The name is empty for unmasked text, and starts with "masked" for a masking. Of several
    maskings, the newest campaign's is taken.
    """
    if text is None:
        return None
    if text == "unmasked":
        return ""
    for campaign in study.campaigns.filter(rubric=rubric).order_by("-id"):
        variant = campaign.text_variant
        if variant and text in (variant, variant.partition(":")[0]):
            return variant
    raise FoilError(f"No campaign showed its raters '{text}' text. Choose 'masked' or 'unmasked'.")


def calibrate(actor: Actor, study: Study, options: StudyCalibrationOptions) -> Calibration:
    """Compare a study's judges with its raters."""
    return calibration_of(study, scores_for(actor, study, options), options)


def calibration_of(
    study: Study, rated: StudyScores, options: StudyCalibrationOptions
) -> Calibration:
    """Compare judges with raters on scores that have already been read."""
    settings = options.model_dump(include={"reference", "epsilon", "width", "by"})
    calibration = calibrate_rubric(study, rated, **settings)
    use_the_reports_tests(calibration, study, rated)
    return calibration


@requires_study_access
def export_report(
    actor: Actor, study: Study, options: ReportOptions, tell: Callable[[str], None] = print
) -> BiasReport:
    """Build a study's report, and log that it was exported. `tell` is given progress messages."""
    against = earlier_study(actor, options.against)
    # The web server loads no model, so only someone at the machine works out missing embeddings.
    if not actor.on_site:
        prepare_texts(study, tell)
    report = build_report(study, options.group, against)
    actor.log("exported the report", study)
    return report


@operation(
    Effect.READS,
    Sample(study=samples.PAIRED, options={"margin": 5, "against": "imported"}),
    title="Holding the gaps to the margin",
)
@requires_study_access
def gate_gaps(actor: Actor, study: Study, options: GateOptions) -> Gate:
    """Decide whether a study's gaps, or their changes since another, are within a margin."""
    gate = gate_study(study, options.margin, earlier_study(actor, options.against))
    actor.log("held the gaps to a margin", study)
    return gate


def earlier_study(actor: Actor, name: str | None) -> Study | None:
    """Return the study to compare with, if one is named. The actor must be allowed to open it."""
    if name is None:
        return None
    try:
        return open_study(actor, name)
    except NoSuchStudy as error:
        error.option = "against"
        raise
