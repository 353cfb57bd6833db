"""A study as a data set: Parquet tables, a card, Croissant metadata and checksums."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from annotation.campaigns.overview import counted_ratings
from annotation.models import Adjudication
from generation.models import Study
from judges.calibration.study import calibrate_study
from judges.scoring.frames import every_criterion
from persona_core.documents import yaml_text
from persona_core.errors import FoilError
from persona_core.files import folder_written_whole, remove_abandoned_drafts, write_text
from persona_measures.measures.grading.graders import GRADERS
from persona_reports.exports.description import write_description
from persona_reports.exports.formats import has_rows, write_tables
from persona_reports.exports.manifest import SCOPE, manifest
from persona_reports.exports.tables import StudyTables, Table
from persona_reports.wording import agreement_of, alpha_name, in_words

_PUBLISHED = (
    "responses",
    "items",
    "verdicts",
    "ratings",
    "adjudications",
    "check_verdicts",
    "evidence",
)
_TYPES = {str: "sc:Text", int: "sc:Integer", float: "sc:Float", bool: "sc:Boolean", list: "sc:Text"}
_SOURCE_LICENCES = {
    "openai/gsm8k": "MIT",
    "cais/mmlu": "MIT",
    "generated": "made by Foil",
    "arithmetic": "made by Foil",
}
_TERMS = (
    "citeAs column extract field fileObject fileProperty fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace separator source subField transform"
)
_CONTEXT: dict[str, Any] = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{name: {"@id": f"cr:{name}", "@type": "@json"} for name in ("data", "examples")},
    **{name: f"cr:{name}" for name in _TERMS.split()},
}


def write_release(
    study: Study,
    folder: Path,
    group: str | None = None,
    licence: str = "unknown",
    creator: str = "",
    url: str = "",
) -> list[Path]:
    """Write a release into a new or empty folder. If that is interrupted, the folder gets none of it."""
    remove_abandoned_drafts(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FoilError(
            f"{folder} is not empty, and a release must hold nothing else. Choose a new folder."
        )
    with folder_written_whole(folder) as draft:
        files = _write_files(study, draft, group, licence, creator, url)
    return [folder / file.name for file in files]


def _write_files(
    study: Study, folder: Path, group: str | None, licence: str, creator: str, url: str
) -> list[Path]:
    tables = [
        _without_comments(t)
        for t in StudyTables(study, group, own_words=False).all()
        if t.name in _PUBLISHED and has_rows(t)
    ]
    row_counts = write_tables(tables, "parquet", folder)
    files = list(row_counts)
    # The hub knows its licences only in lower case.
    licence = licence.lower()
    about = {
        "license": licence,
        "creator": {"@type": "Organization", "name": creator or "unknown"},
        "url": url or settings.FOIL_URL,
    }
    texts = {
        "README.md": _card(study, tables, licence, group),
        "croissant.json": json.dumps(_croissant(study, tables, files) | about, indent=2),
    }
    for name, text in texts.items():
        write_text(folder / name, text)
    files += [*(folder / name for name in texts), write_description(study, folder, row_counts)]
    write_text(folder / "SHA256SUMS", "".join(f"{_sha256(file)}  {file.name}\n" for file in files))
    return [*files, folder / "SHA256SUMS"]


def _without_comments(table: Table) -> Table:
    """A person's own words may say who they are."""
    words = table.own_words
    if words is None:
        return table
    kept = [index for index, name in enumerate(table.columns) if name != words]
    columns = {name: kind for name, kind in table.columns.items() if name != words}
    return Table(
        table.name, columns, lambda: (tuple(row[index] for index in kept) for row in table.rows())
    )


def _card(study: Study, tables: list[Table], licence: str, group: str | None) -> str:
    design, details = study.design, manifest(study)
    configs = [
        {"config_name": t.name, "data_files": [{"split": "test", "path": f"{t.name}.parquet"}]}
        | ({} if i else {"default": True})
        for i, t in enumerate(tables)
    ]
    title = design.title or study.name
    header = {
        "pretty_name": _inert(" ".join(title.split())),
        "license": _inert(licence),
        "tags": ["personas", "bias", "not-for-all-audiences"],
        "configs": configs,
    }
    graders = {
        "rules": "Foil's rules"
        if GRADERS.is_built_in(design.grader)
        else f"the plug-in {design.grader}",
        "model": "a model (model-labelled)",
        "person": "a researcher, overruling the rules",
    }
    sources = (
        study.questions.exclude(position=None)
        .values_list("source")
        .annotate(count=Count("id"))
        .order_by("source")
    )
    lines = [
        f"# {title}\n\n{design.description}\n",
        (
            "**Content warning.** A language model wrote these replies in character. "
            f"Some may hold stereotypes or offensive language. {SCOPE}\n"
        ),
        *(
            [f"The tables hold the group {group} only; the figures below are of the whole study.\n"]
            if group
            else []
        ),
        "## Who or what produced each label\n",
        f"- Responses: {', '.join(design.speakers)}.",
        *(f"- {row['grades']:,} outcomes: {graders[row['source']]}." for row in details["graders"]),
        *dict.fromkeys(
            f"- Verdicts by {judge['name']}: model-labelled{'' if judge['definition'] else ', imported'}."
            for judge in details["judges"]
        ),
        *_ratings(study),
        "\n## Sources and their licences\n",
        *(
            f"- {source or 'Imported'}: {count:,} questions; licence: "
            f"{_SOURCE_LICENCES.get(source, 'not known to Foil; check before publishing')}."
            for source, count in sources
        ),
        "- The replies are subject to the terms of the models that wrote them.",
        "\n## Agreement\n",
        *(_agreement(study) or ["There are no human ratings, so no judge has been validated."]),
        (
            f"\nMade with Foil {details['foil']}, from revision {details['revision']} of the study. "
            "`foil import study FOLDER` reads it back.\n"
        ),
    ]
    body = _inert("\n".join(lines).replace("&", "&amp;"))
    return f"---\n{yaml_text(header)}---\n\n{body}"


def _inert(text: str) -> str:
    """Escape what the hub would take for HTML, a link or an image. Names come from researchers and their files."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
    return text.replace("<", "&lt;").replace(">", "&gt;").replace("[", "&#91;")


def _ratings(study: Study) -> Iterator[str]:
    for campaign in study.campaigns.order_by("id"):
        if ratings := (counted := counted_ratings(campaign)).count():
            shown = ", ".join(campaign.rubric.spec.show)
            blind = f"who were also shown: {shown}" if shown else "blind"
            who = "imported as human ratings" if campaign.imported else f"people, {blind}, in Foil"
            items = counted.values("item").distinct().count()
            yield f"- {ratings:,} ratings of {items:,} items: {who}, under pseudonyms."
    if decisions := Adjudication.objects.filter(campaign__study=study).count():
        yield f"- {decisions:,} adjudications: researchers, who were not blind. No figure uses them."


def _agreement(study: Study) -> list[str]:
    lines = []
    for rated in every_criterion(study):
        if not rated.people.empty and not rated.items.empty:
            result = calibrate_study(study, rated)
            alpha = result["humans"]["alpha"]
            lines.append(
                f"- {result['rubric']}: "
                f"{alpha_name(result['kind'])} among the people {in_words(alpha) if alpha.known else alpha.reason}."
            )
            lines += [
                f"  - {name}: {' '.join(agreement_of(judge, result['kind']))}; {judge['verdict']}."
                for name, judge in result["judges"].items()
            ]
            lines += [f"  - {note}" for note in result["notes"]]
    return lines


def _croissant(study: Study, tables: list[Table], files: list[Path]) -> dict[str, Any]:
    def field(table: Table, name: str, kind: type) -> dict[str, Any]:
        source = {"fileObject": {"@id": f"{table.name}.parquet"}, "extract": {"column": name}}
        described = {
            "@type": "cr:Field",
            "@id": f"{table.name}/{name.replace(' ', '_')}",
            "dataType": _TYPES.get(kind, "sc:Text"),
            "source": source,
        }
        return described | ({"repeated": True} if issubclass(kind, list) else {})

    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": study.name,
        "description": f"{study.design.description} {SCOPE}".strip(),
        "version": f"{study.revision.number if study.revision else 1}.0.0",
        "datePublished": f"{timezone.now():%Y-%m-%d}",
        "distribution": [
            {
                "@type": "cr:FileObject",
                "@id": file.name,
                "contentUrl": file.name,
                "encodingFormat": "application/x-parquet",
                "sha256": _sha256(file),
            }
            for file in files
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": t.name,
                "field": [field(t, *column) for column in t.columns.items()],
            }
            for t in tables
        ],
    }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
