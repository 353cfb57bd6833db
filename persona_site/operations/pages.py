"""Making the parts of pages that need statistics.

Each is a job's stored result, which is shown until its study changes.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from django.template.loader import render_to_string
from django.urls import reverse

from annotation.campaigns import overview
from annotation.models import Campaign
from generation.models import Study
from judges.calibration import revising
from judges.defaults import SELF_CHECK_ITEMS
from judges.models import Judge
from judges.scoring.frames import scores_of_judge
from judges.scoring.panel import calling_judges
from persona_core import progress
from persona_reports import charts
from persona_reports.build import build_report
from persona_reports.render.calibration_layout import by_criterion
from persona_reports.render.calibration_layout import overview as calibration_overview
from persona_reports.render.layout import page_context
from persona_site.operations import results, samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import StudyCalibrationOptions
from persona_site.operations.samples import Sample
from persona_site.running.costs import self_check_cost


@dataclass
class _Gallery:
    """Collects a page's charts while its template renders, through the template's chart tag.

    Each chart gets a separate address, so that the page itself stays small.
    """

    address_of: Callable[[int], str]
    drawings: list[tuple[charts.Drawing, charts.Size]] = field(default_factory=list)

    def add(self, draw: charts.Drawing, size: charts.Size) -> str:
        """Add a chart, to be drawn later, and return the address that it will have."""
        self.drawings.append((draw, size))
        return self.address_of(len(self.drawings) - 1)


@operation(
    Effect.READS,
    Sample(study=samples.IMPORTED, group=None, download="?table="),
    title="Bias report",
)
@requires_study_access
def report_page(
    actor: Actor, study: Study, group: str | None, download: str, against: str | None = None
) -> dict[str, Any]:
    """Render and store the report's body and charts, and return their files' ids.

    `download` is the start of each table's download address. The template adds the table's name.
    """
    progress.report("Working out the figures")
    report = build_report(study, group, results.earlier_study(actor, against))
    context = page_context(report) | {"download": download}
    return _render_and_store(actor, study, "reports/report_body.html", context)


@operation(Effect.READS, Sample(study=samples.GENERATED, options={}), title="Calibration")
@requires_study_access
def calibration_page(
    actor: Actor, study: Study, options: StudyCalibrationOptions
) -> dict[str, Any]:
    """Render and store the calibration's body, and return what the page around it needs."""
    progress.report("Working out the figures")
    rated = results.scores_for(actor, study, options)
    result = results.calibration_of(study, rated, options)
    # The page shows the tables of one criterion: the chosen one, which comes first.
    chosen_criterion = by_criterion(result)[:1]
    context = {"overview": calibration_overview(result), "criteria": chosen_criterion}
    file_ids = _render_and_store(actor, study, "reports/calibration_body.html", context)
    checkable = [judge for judge in calling_judges(study) if judge.whole_rubric == rated.whole]
    return file_ids | {
        "plan": result["plan"]["groups"],
        "check_cost": self_check_cost(study, checkable, SELF_CHECK_ITEMS) if checkable else None,
        "reference": result["reference"],
        # A variant is a form of the text that raters saw: masked in some way, or plain.
        "variant": rated.variant,
        "other_variants": rated.other_variants,
    }


@operation(
    Effect.READS, Sample(study=samples.GENERATED, campaign=samples.CAMPAIGN), title="Campaign"
)
@requires_study_access
def campaign_figures(actor: Actor, study: Study, campaign: Campaign) -> dict[str, Any]:
    """Count a campaign's progress, each rater's work, and the items on which raters disagree.

    The result is stored, so it refers to raters only by their ids.
    """
    summaries = {}
    for summary in overview.rater_summaries(campaign):
        names = [column.name for column in fields(summary) if column.name != "rater"]
        summaries[str(summary.rater.pk)] = {name: getattr(summary, name) for name in names}
    return {
        "groups": overview.group_progress(campaign),
        "summaries": summaries,
        "disputes": overview.disputes(campaign),
    }


@operation(Effect.READS, Sample(study=samples.GENERATED, judge=1), title="Largest disagreements")
@requires_study_access
def judge_disagreements(actor: Actor, study: Study, judge: Judge) -> dict[str, Any]:
    """List the items on which a judge is furthest from the raters."""
    rated = scores_of_judge(study, judge)
    rows = revising.largest_disagreements(rated, judge)
    for row in rows:
        row["score"] = rated.scale.as_summary(row["score"])
        row["people"] = rated.scale.as_summary(row["people"])
    return {"disagreements": rows}


def _render_and_store(
    actor: Actor, study: Study, template: str, context: dict[str, Any]
) -> dict[str, Any]:
    """Render a template, draw its charts, store them as the job's files, and return their ids."""
    assert actor.job is not None
    job_id = actor.job.pk
    gallery = _Gallery(lambda number: reverse("chart", args=[study.name, job_id, number]))
    body = render_to_string(template, context | {"study": study, "gallery": gallery})

    chart_ids = []
    for number, (draw, size) in enumerate(gallery.drawings, 1):
        progress.report(f"Drawing chart {number} of {len(gallery.drawings)}")
        drawn = io.BytesIO(charts.render(draw, "svg", size))
        chart_ids.append(actor.keep_file(f"{number}.svg", "image/svg+xml", drawn).pk)
    body_id = actor.keep_file("body.html", "text/html", io.BytesIO(body.encode())).pk
    return {"body_file": body_id, "chart_files": chart_ids}
