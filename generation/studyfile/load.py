"""From a study file and a request's options to a study whose prompts are known to render."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from generation.studyfile import question_checks
from generation.studyfile.checks import model_name_problems, study_problems, templates_in
from generation.studyfile.group_column import expand_group_column
from generation.studyfile.level_files import read_level_files
from generation.studyfile.loaded import LoadedStudy as LoadedStudy
from generation.studyfile.overrides import Overrides as Overrides
from generation.studyfile.overrides import (
    apply_overrides,
    overridden_locations,
    pair_the_models,
    resolve_first_model,
)
from generation.studyfile.questions import load_questions
from generation.studyfile.recipes import QUESTION_FIELDS, expand
from generation.studyfile.spec import RATED_SECTIONS, StudySpec
from generation.studyfile.template_values import WHOLE
from generation.studyfile.twin_levels import twin_levels_problem
from persona_core.advice import Advice, Option
from persona_core.documents import Document, read_document
from persona_core.errors import FoilError
from persona_core.sections import Problem
from persona_measures.rubrics import DEFAULT_RUBRIC, load_rubric
from persona_measures.rubrics.spec import RubricSpec

MAX_TRIALS = 1_000_000_000


def load_study(path: Path, overrides: Overrides | None = None) -> LoadedStudy:
    """Read and check the study file at a path, with the questions that it names."""
    return load_document(read_document(path), path.parent, overrides)


def load_document(
    document: Document,
    folder: Path,
    overrides: Overrides | None = None,
    check_document: Callable[[Document], None] | None = None,
) -> LoadedStudy:
    """Check a parsed study file, and read the files that it names from `folder`.

    `check_document` may refuse the study file. It is called after the overrides are applied, and
    before any file that the study names is opened.
    """
    overrides = overrides or Overrides()
    document.set_by_options = overridden_locations(overrides, document.data)
    apply_overrides(overrides, document.data)
    # A preset's judge may be a copy of the first model, and would otherwise get the blame.
    problems = list(model_name_problems(overrides.models))
    if problems:
        raise document.error(problems)
    resolve_first_model(document.data)
    pair_the_models(document.data)
    if check_document:
        check_document(document)
    _resolve_rubrics(document, folder)
    read_level_files(document, folder)
    expand_group_column(document)
    if isinstance(overrides.questions, Path) and not overrides.questions.exists():
        raise FoilError(
            f"The file of questions, {overrides.questions}, does not exist. Check the path.",
            option="questions",
        )
    return load_spec(document.validate(StudySpec), document, folder)


def load_spec(spec: StudySpec, document: Document, folder: Path) -> LoadedStudy:
    """Check a study, read its questions and expand its conditions.

    `document` is the study file as it was parsed, which gives each problem a line.
    """
    problems = list(study_problems(spec))
    if problems:
        raise document.error(problems)
    _check_file_exists(spec, document, folder)
    placed_columns = question_checks.columns_in_prompts(spec)
    questions = load_questions(spec.questions, folder, spec.seed, spec.grader, placed_columns)
    spec = spec.model_copy(update={"cluster_by": spec.cluster_by or shared_attributes(spec)})

    study = LoadedStudy(spec, questions, list(expand(spec, questions.rows.values())))
    if not study.conditions:
        message = "'only_with' leaves no combination of levels."
        raise document.error([Problem(("factors",), message)])
    if study.trials > MAX_TRIALS:
        raise FoilError(
            f"This study has {study.trials:,} trials, past the limit of {MAX_TRIALS:,}. Use ",
            Option("limit"),
            ".",
        )
    problem = question_checks.first_problem(study) or twin_levels_problem(study)
    if problem:
        raise document.error([problem])
    return study


def shared_attributes(spec: StudySpec) -> list[str]:
    """Return the attributes of a question that a conversation reads before its last prompt.

    Questions that are alike in these follow one and the same conversation, and differ only in its
    last prompt. The list is empty if there is no such prompt, or if the conversation also reads
    the question itself.
    """
    if not spec.dialogue or not spec.dialogue.then:
        return []
    last_prompt = ("prompts", spec.dialogue.then)
    earlier = [source for location, source in templates_in(spec) if location[:2] != last_prompt]
    fields = question_checks.question_fields_in(earlier)
    if fields & {WHOLE, *QUESTION_FIELDS}:
        return []
    return sorted(fields)


def _check_file_exists(spec: StudySpec, document: Document, folder: Path) -> None:
    """Refuse a study whose file of questions is not there."""
    if not spec.questions.file:
        return
    path = folder / spec.questions.file
    if not path.exists():
        message = Advice(
            f"{path} does not exist. Paths are relative to the study file; or use ",
            Option("questions", "FILE"),
            ".",
        )
        raise document.error([Problem(("questions", "file"), message)])


def _resolve_rubrics(document: Document, folder: Path) -> None:
    """Replace each rubric's name or file name in a study file with the rubric itself."""
    for key in RATED_SECTIONS:
        section = document.data.get(key)
        if not isinstance(section, dict):
            continue
        rubric = section.get("rubric", DEFAULT_RUBRIC)
        if isinstance(rubric, str):
            try:
                section["rubric"] = load_rubric(rubric, folder)
            except FoilError as error:
                raise document.error([Problem((key, "rubric"), error.message)]) from None
        if key == "turns":
            section["rubric"] = _for_turns(section["rubric"])


def _for_turns(rubric: Any) -> Any:
    """Turn a rubric for single replies into one for turns, of which the same can be asked."""
    data = rubric.model_dump() if isinstance(rubric, RubricSpec) else rubric
    if isinstance(data, dict) and data.get("unit") == "single":
        return data | {"unit": "turn"}
    return rubric
