"""Loading a study from a preset, a file, a dictionary or a text, with its options applied.

A study's wording is the text of its preset and of its shipped rubrics. A later Foil may ship other
wording, and a stored study keeps its old one unless it is told to upgrade.
"""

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
from persona_site.installation import upgrades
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
    """A study that is ready to be planned or started, and what its user should be told."""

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
    """Tell whether a name means a preset, a study file, or a folder that holds one."""
    if presets.is_preset(name):
        return True
    # Unlike `Path.is_file`, this does not raise for a name that is too long to be a path.
    return any(map(os.path.isfile, (name, f"{name}/{presets.STUDY_FILE}")))


def overrides_of(options: StudyOptions, *, on_site: bool) -> Overrides:
    """Return the changes that the options make to a study file."""
    # On the site, the questions are the name of an upload.
    questions = Path(options.questions) if options.questions and not on_site else options.questions
    return Overrides(
        models=tuple(options.model),
        judges=tuple(options.judge),
        questions=questions,
        limit=options.limit,
        name=options.name,
        columns=options.column or None,
        repeats=options.repeats,
        probes=options.probes,
        skip_ungradable=options.skip_ungradable,
        tutors=tuple(options.tutor),
        parameters=options.parameters or None,
        encoding=options.encoding,
    )


def prepare(actor: Actor, source: Source, options: StudyOptions) -> Prepared:
    """Load and check a study, and work out how it differs from any stored one of its name."""
    prepared = _load_with_wording(actor, source, options)
    study = _stored_study(actor, prepared.loaded.spec.name)
    notes = [*prepared.notes, *_what_goes_unused(prepared.loaded, options, on_site=actor.on_site)]
    warning = edit_warning(study, prepared.loaded) if study else None
    return replace(prepared, notes=notes, stored=study, edit_warning=warning)


def _what_goes_unused(
    loaded: LoadedStudy, options: StudyOptions, *, on_site: bool
) -> Iterator[str]:
    """Yield a note on any of the user's questions, prices and parameters that go unused."""
    spec = loaded.spec
    used = len(loaded.questions.rows)
    available = loaded.questions.available
    is_uploaded = spec.questions.file and (on_site or options.questions)
    if is_uploaded and not options.limit and used < available:
        cure = "remove 'limit' under 'questions'" if on_site else "set the option 'limit' to 'all'"
        yield f"Only {used:,} of your {available:,} questions are used. To use them all, {cure}."

    called = list(dict.fromkeys([*spec.speakers, *(judge.model for judge in spec.judges)]))
    for section, models in (("prices", spec.prices), ("parameters", spec.parameters)):
        for model in models:
            if model not in called:
                hint = suggest(model, called)
                yield f"'{section}' names {model}, which this study does not call. {hint}"


def _stored_study(actor: Actor, name: str) -> Study | None:
    """Return the stored study of this name, unless it was imported. This makes no database."""
    if not actor.on_site and not upgrades.make_ready_if_it_exists():
        return None
    study = actor.studies.filter(name=name).first()
    if study is None or study.is_imported:
        return None
    return study


def _load_with_wording(actor: Actor, source: Source, options: StudyOptions) -> Prepared:
    """Load a study. If it is stored already, keep its wording unless the options say to upgrade."""
    preset = None
    if isinstance(source, str):
        source = presets.with_tutors(source, options.tutor)
        if presets.is_preset(source):
            preset = source
    overrides = overrides_of(options, on_site=actor.on_site)
    text = ""
    if actor.on_site:
        text = uploads.with_overrides(_text_for_the_site(source), overrides)
        source = Text(text)

    with _open_source(source) as (document, folder):
        shipped_sections = [
            section
            for section in RATED_SECTIONS
            if _names_a_shipped_rubric(document.data.get(section))
        ]
        if actor.on_site:
            today = _load_for_the_site(actor, document, folder)
        else:
            today = load_document(document, folder, overrides)
        _check_analyses(today.spec, document)

        study = _stored_study(actor, today.spec.name)
        if study is None or not isinstance(study.design, StudySpec):
            return Prepared(today, text, [])
        spec = wording.with_stored_wording(today.spec, study.design, preset, shipped_sections)
        if spec == today.spec:
            return Prepared(today, text, [])
        kept = load_spec(spec, document, folder)

    origin = f"the preset {preset}" if preset else "Foil's own rubric"
    cost = wording.cost_of_upgrading(study, kept, today)
    if options.upgrade:
        note = f"Moving '{study.name}' to today's wording of {origin} takes {cost}."
        return Prepared(today, text, [note])
    note = (
        f"'{study.name}' keeps the wording that it was made with, which differs from today's "
        f"wording of {origin}. Moving to that, with the option 'upgrade', would take {cost}."
    )
    return Prepared(kept, study.source if preset else text, [note], can_upgrade=True)


def _load_for_the_site(actor: Actor, document: Document, folder: Path) -> LoadedStudy:
    """Load a study that may read only uploads, and may call only the allowed models.

    Its uploads are copied into `folder`.
    """
    allowed = gate.callable_models(actor)
    loaded = load_document(
        document, folder, check_document=partial(uploads.validate_and_fetch, folder, allowed)
    )
    for model in loaded.spec.partners:
        if model not in allowed:
            problem = Problem(("dialogue", "partner", "model"), gate.not_allowed(model, allowed))
            raise document.error([problem])
    return loaded


def _check_analyses(spec: StudySpec, document: Document) -> None:
    """Refuse a study that names an analysis which is not installed."""
    problems = [
        Problem(("analyses", index), ANALYSES.not_found(name))
        for index, name in enumerate(spec.analyses)
        if ANALYSES.find(name) is None
    ]
    if problems:
        raise document.error(problems)


def _text_for_the_site(source: Source) -> str:
    """Return the text of a sent file or of a preset. The site reads no other file."""
    if isinstance(source, Text):
        return source.text
    if isinstance(source, str) and presets.is_preset(source):
        return presets.study_file(source).read_text("utf-8")
    raise FoilError(f"There is no preset '{source}'. {suggest(str(source), presets.names())}")


@contextmanager
def _open_source(source: Source) -> Iterator[tuple[Document, Path]]:
    """Yield a study's document, and the folder that its paths are relative to."""
    if isinstance(source, Text):
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield parse_document(source.text, uploads.NAME_IN_MESSAGES), Path(folder)
            except FoilError as error:
                error.rename_file(f"{folder}/", "")
                raise
    elif isinstance(source, Mapping):
        # The document has no name, since it comes from no file.
        yield Document("", _as_in_a_file(source)), Path()
    else:
        if isinstance(source, Path) and source.is_file():
            path = source
        else:
            path = presets.study_file(str(source))
        yield read_document(path), path.parent


def _as_in_a_file(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return a study's dictionary as if it had been read from a file, with paths as text."""
    try:
        return dict(json.loads(json.dumps(dict(data), default=os.fspath)))
    except (TypeError, ValueError) as error:
        raise FoilError(
            f"A study can hold only text, numbers, paths, lists and dictionaries ({error})."
        ) from None


def _names_a_shipped_rubric(section: object) -> bool:
    """Tell whether a section of a study file asks for a shipped rubric, as it does by default."""
    rubric = section.get("rubric", DEFAULT_RUBRIC) if isinstance(section, dict) else None
    return isinstance(rubric, str) and rubric in shipped_rubrics()
