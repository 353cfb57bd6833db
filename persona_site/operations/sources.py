"""From whatever names a study, and the options given with it, to the study that would be run."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from generation.models import Study
from generation.studyfile.load import LoadedStudy, Overrides, load_document, load_spec
from generation.studyfile.spec import RATED_SECTIONS, StudySpec
from persona_core.documents import Document, parse_document, read_document
from persona_core.errors import FoilError, suggest
from persona_core.sections import Problem
from persona_measures.rubrics import DEFAULT_RUBRIC, shipped_rubrics
from persona_reports.sections.analyses.protocol import ANALYSES
from persona_site import presets
from persona_site.installation import upgrades as installation
from persona_site.operations import gate, uploads, wording
from persona_site.operations.actors import Actor
from persona_site.operations.edit_warnings import edit_warning
from persona_site.operations.requests import StudyOptions


@dataclass(frozen=True)
class Text:
    """A study file's contents."""

    text: str


# A string is a preset's name, or a path.
Source = str | Path | Mapping[str, Any] | Text


@dataclass(frozen=True)
class Prepared:
    loaded: LoadedStudy
    # The file to keep for the site's editor; empty for a study from elsewhere.
    text: str
    notes: list[str]
    # What starting it would do to the stored study's ratings.
    edit_warning: str | None = None
    stored: Study | None = None
    # Whether the stored study keeps an older wording of its preset or rubric.
    can_upgrade: bool = False


def names_a_file(name: str) -> bool:
    return presets.is_preset(name) or any(
        map(os.path.isfile, (name, f"{name}/{presets.STUDY_FILE}"))
    )


def overrides_of(options: StudyOptions, *, on_site: bool) -> Overrides:
    questions = Path(options.questions) if options.questions and not on_site else options.questions
    return Overrides(
        tuple(options.model),
        tuple(options.judge),
        questions,
        options.limit,
        options.name,
        options.column or None,
        options.repeats,
        options.probes,
        options.skip_ungradable,
        tuple(options.tutor),
        options.parameters or None,
        options.encoding,
    )


def prepare(actor: Actor, source: Source, options: StudyOptions) -> Prepared:
    prepared = _worded(actor, source, options)
    study = _stored(actor, prepared.loaded.spec.name)
    notes = [*prepared.notes, *_what_goes_unused(prepared.loaded, options, on_site=actor.on_site)]
    warning = edit_warning(study, prepared.loaded) if study else None
    return replace(prepared, notes=notes, stored=study, edit_warning=warning)


def _what_goes_unused(
    loaded: LoadedStudy, options: StudyOptions, *, on_site: bool
) -> Iterator[str]:
    spec, questions = loaded.spec, loaded.questions
    is_uploaded = spec.questions.file and (on_site or options.questions)
    if is_uploaded and not options.limit and len(questions.rows) < questions.available:
        cure = "remove 'limit' under 'questions'" if on_site else "set the option 'limit' to 'all'"
        used = len(questions.rows)
        yield f"Only {used:,} of your {questions.available:,} questions are used. To use them all, {cure}."
    called = list(dict.fromkeys([*spec.speakers, *(judge.model for judge in spec.judges)]))
    for section, models in (("prices", spec.prices), ("parameters", spec.parameters)):
        for model in (model for model in models if model not in called):
            yield f"'{section}' names {model}, which this study does not call. {suggest(model, called)}"


def _stored(actor: Actor, name: str) -> Study | None:
    study = (
        actor.studies.filter(name=name).first()
        if actor.on_site or installation.is_there()
        else None
    )
    return None if study is None or study.is_imported else study


def _worded(actor: Actor, source: Source, options: StudyOptions) -> Prepared:
    source = presets.with_tutors(source, options.tutor) if isinstance(source, str) else source
    preset = source if isinstance(source, str) and presets.is_preset(source) else None
    overrides = overrides_of(options, on_site=actor.on_site)
    text = uploads.with_overrides(_text_for_the_site(source), overrides) if actor.on_site else ""
    with _opened(Text(text) if actor.on_site else source) as (document, folder):
        shipped = [
            section
            for section in RATED_SECTIONS
            if _names_a_shipped_rubric(document.data.get(section))
        ]
        if actor.on_site:
            today = load_document(
                document,
                folder,
                vet=partial(uploads.vet, folder, allowed := gate.callable_models(actor)),
            )
            if refused := [model for model in today.spec.partners if model not in allowed]:
                raise document.error(
                    [
                        Problem(
                            ("dialogue", "partner", "model"), gate.not_allowed(refused[0], allowed)
                        )
                    ]
                )
        else:
            today = load_document(document, folder, overrides)
        _check_analyses(today.spec, document)
        study = _stored(actor, today.spec.name)
        if study is None or not isinstance(study.design, StudySpec):
            return Prepared(today, text, [])
        if (
            spec := wording.with_stored_wording(today.spec, study.design, preset, shipped)
        ) == today.spec:
            return Prepared(today, text, [])
        kept = load_spec(spec, document, folder)
    theirs = f"the preset {preset}" if preset else "Foil's own rubric"
    cost = wording.cost_of_upgrading(study, kept, today)
    if options.upgrade:
        return Prepared(
            today, text, [f"Moving '{study.name}' to today's wording of {theirs} takes {cost}."]
        )
    note = (
        f"'{study.name}' keeps the wording that it was made with, which differs from today's wording of {theirs}. "
        f"Moving to that, with the option 'upgrade', would take {cost}."
    )
    return Prepared(kept, study.source if preset else text, [note], can_upgrade=True)


def _check_analyses(spec: StudySpec, document: Document) -> None:
    if missing := [
        (index, name) for index, name in enumerate(spec.analyses) if ANALYSES.find(name) is None
    ]:
        raise document.error(
            Problem(("analyses", index), ANALYSES.not_found(name)) for index, name in missing
        )


def _text_for_the_site(source: Source) -> str:
    if isinstance(source, Text):
        return source.text
    if isinstance(source, str) and presets.is_preset(source):
        return presets.study_file(source).read_text("utf-8")
    raise FoilError(f"There is no preset '{source}'. {suggest(str(source), presets.names())}")


@contextmanager
def _opened(source: Source) -> Iterator[tuple[Document, Path]]:
    """The document, and the folder that its paths are relative to."""
    if isinstance(source, Text):
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield parse_document(source.text, uploads.NAME_IN_MESSAGES), Path(folder)
            except FoilError as error:
                error.rename_file(f"{folder}/", "")
                raise
    elif isinstance(source, Mapping):
        yield Document("", _as_in_a_file(source)), Path()
    else:
        path = (
            source
            if isinstance(source, Path) and source.is_file()
            else presets.study_file(str(source))
        )
        yield read_document(path), path.parent


def _as_in_a_file(data: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(data), default=os.fspath)))
    except (TypeError, ValueError) as error:
        raise FoilError(
            f"A study can hold only text, numbers, paths, lists and dictionaries ({error})."
        ) from None


def _names_a_shipped_rubric(section: object) -> bool:
    rubric = section.get("rubric", DEFAULT_RUBRIC) if isinstance(section, dict) else None
    return isinstance(rubric, str) and rubric in shipped_rubrics()
