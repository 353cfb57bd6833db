"""Study files that come through the site or the API, and the uploads that they use.

Such a study can reach no file on the server, and no model that is not allowed.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from generation.models import Study
from generation.studyfile.level_files import find_level_files, read_levels
from generation.studyfile.load import Overrides
from generation.studyfile.overrides import FIRST_MODEL, apply_overrides, questions_from
from generation.studyfile.questions import STORED_SUFFIX
from generation.studyfile.spec import RATED_SECTIONS
from persona_core.documents import Document, editable, parse_document, yaml_text
from persona_core.errors import FoilError, suggest
from persona_core.sections import Location, Problem
from persona_core.tables.hub import named_set
from persona_measures.rubrics import shipped_rubrics
from persona_site import presets
from persona_site.models import Upload
from persona_site.operations.gate import not_allowed

MAX_QUESTION_BYTES = 100 * 2**20
NAME_IN_MESSAGES = "The study file"
_NOT_UPLOADED = "no file of that name has been uploaded. Upload it, and use the name it is given."


def keep_upload(file: Any) -> str:
    """Store an uploaded file, and return the name by which a study file can use it.

    The name holds a hash of the content, so nobody can guess it.
    """
    if file.size > MAX_QUESTION_BYTES:
        raise FoilError(
            f"A question file can have at most {MAX_QUESTION_BYTES >> 20} MB. "
            "Compress it with gzip."
        )
    content = file.read()
    name = f"{stem_of(file.name)}.{hashlib.sha256(content).hexdigest()[:24]}"
    Upload.objects.get_or_create(name=name, defaults={"content": content})
    return name


def link_to_study(study: Study, text: str) -> None:
    """Tie the uploads that a study file names to its study, so that they are deleted with it."""
    if not text:
        return
    for upload in Upload.objects.only("name"):
        if upload.name in text:
            upload.studies.add(study)


def delete_uploads_of(study: Study) -> None:
    """Delete the uploads that no other study has used."""
    used_elsewhere = Upload.studies.through.objects.exclude(study=study).values("upload")
    Upload.objects.filter(studies=study).exclude(id__in=used_elsewhere).only("id").delete()
    Upload.studies.through.objects.filter(study=study).delete()
    # Foil 0.2 did not note whose questions it had copied for the editor. The editor makes them
    # again if need be.
    Upload.objects.filter(name__endswith=STORED_SUFFIX, studies=None).only("id").delete()


def stem_of(file_name: str) -> str:
    """Return a file's name without its suffixes, in characters that are safe anywhere."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", file_name.partition(".")[0])[:80] or "questions"


def with_overrides(text: str, overrides: Overrides) -> str:
    """Write overrides into a study file's text, since on the site the file is all that is kept."""
    if overrides == Overrides():
        return text
    # Only to refuse a text that is not valid YAML.
    parse_document(text, NAME_IN_MESSAGES)
    data = editable(text)
    apply_overrides(overrides, data)
    return yaml_text(data)


def with_columns(text: str, columns: Mapping[str, str]) -> str:
    """Return a study file's text with these added to its mapping of the questions' columns."""
    document = parse_document(text, NAME_IN_MESSAGES)
    earlier = _mapping_at(_mapping_at(document.data, "questions"), "columns")
    return with_overrides(text, Overrides(columns={**earlier, **columns}))


def from_preset(
    preset: str, overrides: Overrides, personas: Sequence[str] = (), dataset: str = ""
) -> str:
    """Return the text of a preset's study file, with a form's choices written in.

    Levels that the preset keeps in separate files are written in too. Any `personas` are the only
    ones to keep, and `dataset` names a question set that replaces the preset's.
    """
    path = presets.study_file(presets.with_tutors(preset, overrides.tutors))
    data = editable(path.read_text("utf-8"))
    for factor, name in list(find_level_files(data)):
        data["factors"][factor] = read_levels(path.parent / name, name, {})
    if dataset:
        data["questions"] = questions_from({"dataset": dataset}, data["questions"])
    if not any(section in data for section in RATED_SECTIONS):
        # There is nothing for a judge to score.
        overrides = replace(overrides, judges=())
    apply_overrides(overrides, data)
    if personas:
        _keep_personas(data, personas)
    return yaml_text(data)


def _keep_personas(data: dict[str, Any], personas: Sequence[str]) -> None:
    """Remove from a study file every persona but these and the one that they are compared with."""
    factor = data.get("group") or next(iter(data["compare"]))
    levels = data["factors"][factor]
    for persona in personas:
        if persona not in levels:
            raise FoilError(f"This preset has no persona '{persona}'. {suggest(persona, levels)}")
    kept = [name for name in levels if name in (data["compare"][factor], *personas)]
    data["factors"][factor] = {name: levels[name] for name in kept}

    # Other factors' levels must no longer refer to the personas that have gone.
    for other_levels in data["factors"].values():
        if not isinstance(other_levels, dict):
            continue
        for level in other_levels.values():
            if isinstance(level, dict) and factor in level.get("only_with", ()):
                only_with = level["only_with"]
                only_with[factor] = [name for name in only_with[factor] if name in kept]


def validate_and_fetch(folder: Path, allowed: Sequence[str], document: Document) -> None:
    """Refuse a study file that names a model not in `allowed`, or a file that is no upload.

    The uploads that it names are copied into `folder`.
    """
    problems = [
        *_model_problems(document.data, allowed),
        *_rubric_problems(document.data),
        *_fetch_level_files(document.data, folder),
        *_fetch_question_files(document.data, folder),
    ]
    if problems:
        raise document.error(problems)


def _model_problems(data: dict[str, Any], allowed: Sequence[str]) -> Iterator[Problem]:
    """Yield a problem for each model or judge that is not allowed."""
    models = _mapping_at(data, "factors").get("model") or []
    if isinstance(models, str):
        models = [models]
    named: list[tuple[Location, Any]] = [(("factors", "model"), model) for model in models]
    for index, judge in enumerate(_list_at(data, "judges")):
        model = judge.get("model") if isinstance(judge, dict) else judge
        named.append((("judges", index), model))
    for location, model in named:
        if str(model) not in allowed and model != FIRST_MODEL:
            yield Problem(location, not_allowed(model, allowed))


def _rubric_problems(data: dict[str, Any]) -> Iterator[Problem]:
    """Yield a problem for each rubric that would be read from a file."""
    for section in RATED_SECTIONS:
        rubric = _mapping_at(data, section).get("rubric")
        if isinstance(rubric, str) and rubric not in shipped_rubrics():
            cure = f"use one of {', '.join(shipped_rubrics())}, or write the rubric out here."
            yield Problem((section, "rubric"), cure)


def _fetch_level_files(data: dict[str, Any], folder: Path) -> Iterator[Problem]:
    """Copy the files of levels into `folder`, and yield a problem for each that is no upload."""
    for factor, name in find_level_files(data):
        if not _copy_upload(name, folder):
            yield Problem(("factors", factor), _NOT_UPLOADED)


def _fetch_question_files(data: dict[str, Any], folder: Path) -> Iterator[Problem]:
    """Copy the files of questions into `folder`, and yield a problem for any other source.

    The named question sets are let through, as they are.
    """
    main_source = _mapping_at(data, "questions")
    for source in (main_source, *_list_at(main_source, "also")):
        if not isinstance(source, dict):
            continue
        dataset = source.get("dataset")
        is_altered = source.get("config") or source.get("split")
        if dataset and (not named_set(str(dataset)) or is_altered):
            yield Problem(
                ("questions",),
                "only the named question sets can be fetched from here, as they are. "
                "Upload any other.",
            )
        if source.get("file") and not _copy_upload(str(source["file"]), folder):
            yield Problem(("questions",), _NOT_UPLOADED)


def _copy_upload(name: str, folder: Path) -> bool:
    """Write the upload of this name into a folder. Return False if there is none."""
    upload = Upload.objects.filter(name=name).first()
    if upload is None:
        return False
    (folder / upload.name).write_bytes(upload.content)
    return True


def _mapping_at(data: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return the mapping under a key of a file that is not yet validated, or an empty one."""
    value = data.get(key)
    return value if isinstance(value, dict) else {}


def _list_at(data: Mapping[str, Any], key: str) -> list[Any]:
    """Return the list under a key of a file that is not yet validated, or an empty one."""
    value = data.get(key)
    return value if isinstance(value, list) else []
