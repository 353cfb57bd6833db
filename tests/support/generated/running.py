"""Running a generated study through Foil's importers and its report. Django must have started."""

import json

from generation.models import Item
from generation.queue.states import find_study
from persona_core.strict_json import as_json
from persona_site.operations import imports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RatingsImport, ReportOptions, ResponsesImport
from persona_site.operations.results import export_report
from tests.support.generated.plans import TONES
from tests.support.generated.ratings import ScriptedScores, item_identity, rubric_for
from tests.support.generated.replies import factors_of, reply_rows


def reports_on(study, folder):
    """Import a study's prompts look by look, and return the JSON of the report after each.

    The database must not hold a study of this seed yet. `folder` is for the imported files.
    """
    plan = study.plan
    name = f"generated-{plan.seed}"
    options = _import_options(plan, folder)
    scores = ScriptedScores(study) if plan.is_rated else None
    reports = []
    imported = 0
    for prompt_count in plan.prompts_by_look:
        new_prompts = range(imported, prompt_count)
        imported = prompt_count
        replies_file = _write_rows(folder / "replies.jsonl", reply_rows(study, new_prompts))
        imports.import_responses(COMMAND_LINE, name, replies_file, options)

        score_rows = list(scores.rows(new_prompts, _item_keys(name))) if scores else []
        if score_rows:
            ratings_file = _write_rows(folder / "ratings.jsonl", score_rows)
            imports.import_ratings(COMMAND_LINE, find_study(name), ratings_file, RatingsImport.of())

        report = export_report(COMMAND_LINE, find_study(name), ReportOptions(), lambda text: None)
        reports.append(as_json(report))
    return reports


def _import_options(plan, folder):
    options = {"factors": factors_of(plan), "group": "race"}
    if plan.is_rated:
        rubric_file = folder / "rubric.yaml"
        rubric_file.write_text(json.dumps(rubric_for(plan)))
        options["rubric"] = str(rubric_file)
    if plan.measure == "preferences":
        options["pair"] = "tone=" + ",".join(TONES)
    return ResponsesImport.of(**options)


def _write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _item_keys(name):
    """Return the ids by which a file of ratings names a study's items, by their identities."""
    items = Item.objects.filter(study=find_study(name)).values_list(
        "key", "first__question__text", "first__condition__levels", "first__repeat", "turn"
    )
    return {item_identity(*identity): key for key, *identity in items}
