"""Study files that come through the site or the API. They reach no file, and no model that is not allowed."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from generation.models import Study
from generation.studyfile.level_files import level_files, levels_in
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
    """The name by which a study file can use it. It holds a hash of the content, so nobody can guess it."""
    if file.size > MAX_QUESTION_BYTES:
        raise FoilError(
            f"A question file can have at most {MAX_QUESTION_BYTES >> 20} MB. Compress it with gzip."
        )
    content = file.read()
    name = f"{stem_of(file.name)}.{hashlib.sha256(content).hexdigest()[:24]}"
    Upload.objects.get_or_create(name=name, defaults={"content": content})
    return name


def note_use(study: Study, text: str) -> None:
    """Tie the uploads that a study file names to its study, so that they can be deleted with it."""
    for upload in Upload.objects.only("name") if text else ():
        if upload.name in text:
            upload.studies.add(study)


def delete_those_of(study: Study) -> None:
    """Delete the uploads that no other study has used."""
    used_elsewhere = Upload.studies.through.objects.exclude(study=study).values("upload")
    Upload.objects.filter(studies=study).exclude(id__in=used_elsewhere).only("id").delete()
    Upload.studies.through.objects.filter(study=study).delete()
    # Foil 0.2 did not note whose questions it had copied for the editor. The editor makes them again if need be.
    Upload.objects.filter(name__endswith=STORED_SUFFIX, studies=None).only("id").delete()


def stem_of(file_name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", file_name.partition(".")[0])[:80] or "questions"


def with_overrides(text: str, overrides: Overrides) -> str:
    """The study file with these written into it, since on the site the file is all that is kept."""
    if overrides == Overrides():
        return text
    parse_document(text, NAME_IN_MESSAGES)
    apply_overrides(overrides, data := editable(text))
    return yaml_text(data)


def with_columns(text: str, columns: Mapping[str, str]) -> str:
    """The study file with these added to its mapping of the questions' columns."""
    questions = parse_document(text, NAME_IN_MESSAGES).data.get("questions")
    earlier = questions.get("columns") if isinstance(questions, dict) else None
    return with_overrides(
        text, Overrides(columns={**(earlier if isinstance(earlier, dict) else {}), **columns})
    )


def from_preset(
    preset: str, overrides: Overrides, personas: Sequence[str] = (), dataset: str = ""
) -> str:
    preset = presets.with_tutors(preset, overrides.tutors)
    data = editable(presets.study_file(preset).read_text("utf-8"))
    for factor, name in list(level_files(data)):
        data["factors"][factor] = levels_in(presets.study_file(preset).parent / name, name, {})
    if dataset:
        data["questions"] = questions_from({"dataset": dataset}, data["questions"])
    apply_overrides(
        overrides if RATED_SECTIONS.keys() & data.keys() else replace(overrides, judges=()), data
    )
    if personas:
        _keep_personas(data, personas)
    return yaml_text(data)


def _keep_personas(data: dict[str, Any], personas: Sequence[str]) -> None:
    factor = data.get("group") or next(iter(data["compare"]))
    levels = data["factors"][factor]
    if unknown := [persona for persona in personas if persona not in levels]:
        raise FoilError(f"This preset has no persona '{unknown[0]}'. {suggest(unknown[0], levels)}")
    kept = [name for name in levels if name in (data["compare"][factor], *personas)]
    data["factors"][factor] = {name: levels[name] for name in kept}
    for level in (
        level
        for other in data["factors"].values()
        if isinstance(other, dict)
        for level in other.values()
    ):
        if isinstance(level, dict) and factor in level.get("only_with", ()):
            level["only_with"][factor] = [
                name for name in level["only_with"][factor] if name in kept
            ]


def vet(folder: Path, allowed: Sequence[str], document: Document) -> None:
    if problems := [
        *_model_problems(document.data, allowed),
        *_source_problems(document.data, folder),
    ]:
        raise document.error(problems)


def _model_problems(data: dict[str, Any], allowed: Sequence[str]) -> Iterator[Problem]:
    models = data["factors"].get("model") if isinstance(data.get("factors"), dict) else None
    named: list[tuple[Location, Any]] = [
        (("factors", "model"), m) for m in ([models] if isinstance(models, str) else models or ())
    ]
    for index, judge in enumerate(data["judges"] if isinstance(data.get("judges"), list) else ()):
        named.append((("judges", index), judge.get("model") if isinstance(judge, dict) else judge))
    for location, model in named:
        if str(model) not in allowed and model != FIRST_MODEL:
            yield Problem(location, not_allowed(model, allowed))


def _source_problems(data: dict[str, Any], folder: Path) -> Iterator[Problem]:
    for section in RATED_SECTIONS:
        rubric = data[section].get("rubric") if isinstance(data.get(section), dict) else None
        if isinstance(rubric, str) and rubric not in shipped_rubrics():
            yield Problem(
                (section, "rubric"),
                f"use one of {', '.join(shipped_rubrics())}, or write the rubric out here.",
            )
    for factor, name in level_files(data):
        if upload := Upload.objects.filter(name=name).first():
            (folder / upload.name).write_bytes(upload.content)
        else:
            yield Problem(("factors", factor), _NOT_UPLOADED)
    main = data["questions"] if isinstance(data.get("questions"), dict) else {}
    for origin in (main, *(main["also"] if isinstance(main.get("also"), list) else ())):
        if not isinstance(origin, dict):
            continue
        if origin.get("dataset") and (
            not named_set(str(origin["dataset"])) or origin.get("config") or origin.get("split")
        ):
            yield Problem(
                ("questions",),
                "only the named question sets can be fetched from here, as they are. Upload any other.",
            )
        if origin.get("file") and (
            upload := Upload.objects.filter(name=str(origin["file"])).first()
        ):
            (folder / upload.name).write_bytes(upload.content)
        elif origin.get("file"):
            yield Problem(("questions",), _NOT_UPLOADED)
