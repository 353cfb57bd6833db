"""Editing and copying a stored study on the site, wherever it was made.

Rows written inside `staged` stay hidden until its `publishing` block commits.
"""

import hashlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from django.db import transaction

from generation.importing.options import ImportOptions, design_for
from generation.importing.writing import stage_design
from generation.models import Study
from generation.pipeline.stages import staged
from generation.studyfile.load import Overrides
from generation.studyfile.questions import STORED_SUFFIX
from generation.studyfile.spec import Design, StudySpec
from persona_core.documents import yaml_text
from persona_core.errors import FoilError
from persona_core.tables.hub import named_set
from persona_reports.exports import formats
from persona_reports.exports.description import write_description
from persona_reports.exports.reading import Export
from persona_reports.exports.tables import StudyTables
from persona_site.models import Upload
from persona_site.operations import gate, imports, samples, uploads
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import ResponsesImport
from persona_site.operations.rubrics import find_rubric
from persona_site.operations.samples import Sample


@operation(Effect.RESUMES, Sample(study=samples.GENERATED))
@requires_study_access
def study_file(actor: Actor, study: Study, name: str | None = None) -> str:
    """Return a study's file for the editor, under another name if one is given.

    That is the text that it was started from on the site, or else one that makes the same calls.
    Questions that the site could not read for itself are stored as an upload, which the file names.
    """
    spec = study.design
    assert isinstance(spec, StudySpec)
    if study.source:
        return uploads.with_overrides(study.source, Overrides(name=name))

    data: dict[str, Any] = {"schema": 1}
    data.update(spec.model_dump(mode="json", exclude_defaults=True))
    data["name"] = name or study.name

    # The site reads no file on the server, and fetches only the named question sets, unchanged.
    source = spec.questions
    can_be_fetched = not source.dataset or (
        named_set(source.dataset) and not (source.config or source.split)
    )
    if source.file or source.also or not can_be_fetched:
        sampling = {
            key: value for key, value in data["questions"].items() if key in ("limit", "shuffle")
        }
        upload_name = _store_questions_as_upload(study, source.file or source.dataset or "")
        data["questions"] = {"file": upload_name, **sampling}
    return yaml_text(data)


def _store_questions_as_upload(study: Study, origin: str) -> str:
    """Store a study's questions as an upload named after their origin, and return its name."""
    # A question with no position belongs only to an earlier revision.
    asked = study.questions.exclude(position=None).order_by("position")
    rows: Any = asked.values("text", "answer", "choices", "source", "attributes", "given_id")
    content = json.dumps([row | {"id": row["given_id"]} for row in rows]).encode()
    stem = uploads.stem_of(PurePath(origin).name)
    digest = hashlib.sha256(content).hexdigest()[:24]
    name = f"{stem}.{digest}{STORED_SUFFIX}"
    with transaction.atomic():
        upload, _ = Upload.objects.get_or_create(name=name, defaults={"content": content})
        upload.studies.add(study)
    return name


@operation(
    Effect.STAGES,
    Sample(study=samples.IMPORTED, options={"pair": "performance=high,low"}),
    title="Changing the design",
)
@requires_study_access
def redesign(actor: Actor, study: Study, options: ResponsesImport) -> None:
    """Change what an imported study compares, or give it pairs or a rubric that it lacks."""
    with staged(study) as change:
        design = _changed_design(actor, study, options)
        has_pairs = bool(study.design.pairs)
        stage_design(study, design, new_levels={}, change=change, pairs_are_ready_made=has_pairs)
        with change.publishing():
            gate.judge_what_was_added(actor, study)
            actor.log("changed the design", study)
            actor.record_result(None)


def _changed_design(actor: Actor, study: Study, options: ResponsesImport) -> Design:
    """Return the study's design with the options applied. Refuse what would undo any rating."""
    earlier = study.design
    rubric = find_rubric(actor, study, options.rubric) if options.rubric else None
    pairs = earlier.pairs
    if options.pair and pairs and options.pair != (pairs.vary, pairs.levels):
        raise FoilError(
            "This study already has pairs, which may have been rated. "
            "Import its replies again for others."
        )
    if rubric and earlier.rubric_for(rubric.unit) not in (None, rubric):
        raise FoilError(
            "This study already has a rubric of that kind. "
            "To rate on another, open a campaign with it."
        )
    if rubric and rubric.unit == "pair" and not (options.pair or pairs):
        raise FoilError(f"'{rubric.name}' rates pairs, so say which levels to pair.")
    if options.group not in (None, earlier.group) and study.campaigns.exists():
        raise FoilError(
            "A sample has been drawn within this study's groups, so those cannot change. "
            "Make a copy."
        )
    chosen = ImportOptions(
        study.name,
        compare=options.compare,
        group=options.group,
        pair=options.pair,
        rubric=rubric,
        grader=earlier.grader,
    )
    levels = study.conditions.exclude(position=None).values_list("levels", flat=True)
    return design_for(chosen, list(levels), earlier)


@operation(Effect.STAGES, Sample(study=samples.IMPORTED, name="copy"), title="Copying the study")
@requires_study_access
def copy_imported(actor: Actor, study: Study, name: str) -> None:
    """Copy an imported study's replies and design, without its ratings and verdicts."""
    with staged(name), tempfile.TemporaryDirectory() as folder:
        if Study.objects.filter(name=name).exists():
            raise FoilError(f"The name '{name}' is taken. Choose another.")
        tables = (
            table for table in StudyTables(study).all() if table.name in ("responses", "items")
        )
        row_counts = formats.write_tables(tables, "jsonl", Path(folder))
        write_description(study, Path(folder), row_counts)
        path, options = Export(Path(folder), name).replies()
        imports.store_responses(
            actor, path, replace(options, file_name=f"The study '{study.name}'")
        )
