"""A release's README: a data set card, as the Hugging Face hub shows them.

A release is a study's tables, packed for publication. A campaign is a sample of items that people
rate, and an adjudication is a researcher's decision on a disputed item.
"""

import re
from collections.abc import Iterator
from typing import Any

from annotation.campaigns.overview import counted_ratings
from annotation.models import Adjudication, Campaign
from generation.models import Study
from judges.calibration.results import CriterionCalibration
from judges.calibration.study import calibrate_study
from judges.scoring.frames import every_criterion
from persona_core.documents import yaml_text
from persona_measures.measures.grading.graders import GRADERS
from persona_reports.exports.manifest import SCOPE, manifest
from persona_reports.exports.manifest_types import Manifest
from persona_reports.exports.table import Table
from persona_reports.wording import agreement_name_and_figure, alpha_name, format_estimate

_SOURCE_LICENCES = {
    "openai/gsm8k": "MIT",
    "cais/mmlu": "MIT",
    "generated": "made by Foil",
    "arithmetic": "made by Foil",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def data_set_card(study: Study, tables: list[Table], licence: str, group: str | None) -> str:
    """Return the card: YAML for the hub, and then Markdown that says where the data came from."""
    title = study.design.title or study.name
    header = {
        "pretty_name": _escaped(" ".join(title.split())),
        "license": _escaped(licence),
        "tags": ["personas", "bias", "not-for-all-audiences"],
        "configs": _configs(tables),
    }
    body = "\n".join(_body_lines(study, title, group))
    body = _escaped(body.replace("&", "&amp;"))
    return f"---\n{yaml_text(header)}---\n\n{body}"


def _configs(tables: list[Table]) -> list[dict[str, Any]]:
    """Tell the hub which file holds each table. The first is the one that it shows."""
    configs: list[dict[str, Any]] = []
    for table in tables:
        data_file = {"split": "test", "path": f"{table.name}.parquet"}
        configs.append({"config_name": table.name, "data_files": [data_file]})
    if configs:
        configs[0]["default"] = True
    return configs


def _escaped(text: str) -> str:
    """Escape what the hub would take for HTML, a link or an image.

    Names come from researchers and their files, and so cannot be trusted.
    """
    text = _CONTROL_CHARACTERS.sub(" ", text)
    return text.replace("<", "&lt;").replace(">", "&gt;").replace("[", "&#91;")


def _body_lines(study: Study, title: str, group: str | None) -> Iterator[str]:
    """Yield the card's Markdown, section by section."""
    origins = manifest(study)
    yield f"# {title}\n\n{study.design.description}\n"
    yield (
        "**Content warning.** A language model wrote these replies in character. "
        f"Some may hold stereotypes or offensive language. {SCOPE}\n"
    )
    if group:
        yield f"The tables hold the group {group} only; the figures below are of the whole study.\n"

    yield "## Who or what produced each label\n"
    yield f"- Responses: {', '.join(study.design.speakers)}."
    yield from _grader_lines(study, origins)
    yield from _judge_lines(origins)
    yield from _rating_lines(study)

    yield "\n## Sources and their licences\n"
    for source, count in origins["question_sources"].items():
        licence = _SOURCE_LICENCES.get(source, "not known to Foil; check before publishing")
        yield f"- {source or 'Imported'}: {count:,} questions; licence: {licence}."
    yield "- The replies are subject to the terms of the models that wrote them."

    yield "\n## Agreement\n"
    yield from _agreement_lines(study)
    yield (
        f"\nMade with Foil {origins['foil']}, from revision {origins['revision']} of the study. "
        "`foil import study FOLDER` reads it back.\n"
    )


def _grader_lines(study: Study, origins: Manifest) -> Iterator[str]:
    """Say how many outcomes were decided by rules, by a model and by a researcher."""
    grader = study.design.grader
    graders = {
        "rules": "Foil's rules" if GRADERS.is_built_in(grader) else f"the plug-in {grader}",
        "model": "a model (model-labelled)",
        "person": "a researcher, overruling the rules",
    }
    for row in origins["graders"]:
        yield f"- {row['grades']:,} outcomes: {graders[row['source']]}."


def _judge_lines(origins: Manifest) -> list[str]:
    """Name each judge once, however many criteria it scored."""
    lines = []
    for judge in origins["judges"]:
        origin = "model-labelled" if judge["definition"] else "model-labelled, imported"
        lines.append(f"- Verdicts by {judge['name']}: {origin}.")
    return list(dict.fromkeys(lines))


def _rating_lines(study: Study) -> Iterator[str]:
    """Say how many ratings each campaign has and who gave them, and count the adjudications."""
    for campaign in study.campaigns.order_by("id"):
        ratings = counted_ratings(campaign)
        rating_count = ratings.count()
        if rating_count:
            item_count = ratings.values("item").distinct().count()
            yield (
                f"- {rating_count:,} ratings of {item_count:,} items: "
                f"{_origin_of_ratings(campaign)}, under pseudonyms."
            )
    decision_count = Adjudication.objects.filter(campaign__study=study).count()
    if decision_count:
        yield (
            f"- {decision_count:,} adjudications: researchers, who were not blind. "
            "No figure uses them."
        )


def _origin_of_ratings(campaign: Campaign) -> str:
    """Say whether a campaign's ratings were given in Foil and, if so, what the raters saw."""
    if campaign.imported:
        return "imported as human ratings"
    shown = ", ".join(campaign.rubric.spec.show)
    if shown:
        return f"people, who were also shown: {shown}, in Foil"
    return "people, blind, in Foil"


def _agreement_lines(study: Study) -> list[str]:
    """Give the agreement on each criterion that people rated, or say that they rated none."""
    lines: list[str] = []
    for scores in every_criterion(study):
        if not scores.people.empty and not scores.items.empty:
            lines += _calibration_lines(calibrate_study(study, scores))
    return lines or ["There are no human ratings, so no judge has been validated."]


def _calibration_lines(calibration: CriterionCalibration) -> Iterator[str]:
    """Say how well the people agree on one criterion, and how well each judge follows them."""
    kind = calibration["kind"]
    alpha = calibration["humans"]["alpha"]
    among_people = format_estimate(alpha) if alpha.known else alpha.reason
    yield f"- {calibration['rubric']}: {alpha_name(kind)} among the people {among_people}."
    for name, judge in calibration["judges"].items():
        measure, figure = agreement_name_and_figure(judge, kind)
        yield f"  - {name}: {measure} {figure}; {judge['verdict']}."
    for note in calibration["notes"]:
        yield f"  - {note}"
