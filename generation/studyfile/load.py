"""From a study file and the command line's overrides to a study that is known to render."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from generation.studyfile.checks import context_problem, study_problems, templates_in
from generation.studyfile.dialogues import requests_of
from generation.studyfile.level_files import read_level_files
from generation.studyfile.questions import QuestionSet, load_questions
from generation.studyfile.recipes import QUESTION_FIELDS, Recipe, expand, names_a_level
from generation.studyfile.spec import MODEL_FACTOR, RATED_SECTIONS, StudySpec
from generation.studyfile.template_values import WHOLE, PromptError
from generation.studyfile.templates import names_used
from persona_core.advice import Advice, Option
from persona_core.documents import Document, read_document
from persona_core.errors import FoilError, suggest
from persona_core.sections import Location, Problem
from persona_core.tables.names import column_name
from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.gold import lists_options
from persona_measures.measures.grading.graders import GRADERS
from persona_measures.rubrics import DEFAULT_RUBRIC, load_rubric
from persona_measures.rubrics.spec import RubricSpec

FIRST_MODEL = "first-model"
TUTOR_FACTOR = "tutor"
MAX_TRIALS = 1_000_000_000


@dataclass(frozen=True)
class Overrides:
    models: Sequence[str] = ()
    judges: Sequence[str] = ()
    # A path is taken from the working folder, and text as the study file would have it.
    questions: Path | str | None = None
    limit: int | Literal["all"] | None = None
    name: str | None = None
    columns: Mapping[str, str] | None = None
    repeats: int | None = None
    probes: bool = False
    skip_ungradable: bool = False
    tutors: Sequence[str] = ()
    # By model. Those under an empty name are for each model that plays the persona.
    parameters: Mapping[str, Mapping[str, Any]] | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class LoadedStudy:
    spec: StudySpec
    questions: QuestionSet
    conditions: list[tuple[dict[str, str], Recipe]]

    @property
    def trials(self) -> int:
        return len(self.conditions) * len(self.questions.rows) * self.spec.repeats


def load_study(path: Path, overrides: Overrides | None = None) -> LoadedStudy:
    return load_document(read_document(path), path.parent, overrides)


def load_document(
    document: Document,
    folder: Path,
    overrides: Overrides | None = None,
    vet: Callable[[Document], None] | None = None,
) -> LoadedStudy:
    """`vet` sees the file with its overrides, before anything that it names is opened."""
    apply_overrides(overrides or Overrides(), document.data)
    _resolve_first_model(document.data)
    _pair_the_models(document.data)
    if vet:
        vet(document)
    _resolve_rubrics(document, folder)
    read_level_files(document, folder)
    if overrides and isinstance(overrides.questions, Path) and not overrides.questions.exists():
        raise FoilError(
            f"The file of questions, {overrides.questions}, does not exist. Check the path."
        )
    return load_spec(document.validate(StudySpec), document, folder)


def load_spec(spec: StudySpec, document: Document, folder: Path) -> LoadedStudy:
    """`document` gives each problem its line."""
    if problems := list(study_problems(spec)):
        raise document.error(problems)
    if spec.questions.file and not (file := folder / spec.questions.file).exists():
        message = Advice(
            f"{file} does not exist. Paths are relative to the study file; or use ",
            Option("questions", "FILE"),
            ".",
        )
        raise document.error([Problem(("questions", "file"), message)])
    questions = load_questions(
        spec.questions, folder, spec.seed, spec.grader, _columns_in_prompts(spec)
    )
    spec = spec.model_copy(update={"cluster_by": spec.cluster_by or shared_attributes(spec)})
    study = LoadedStudy(spec, questions, list(expand(spec, questions.rows.values())))
    if not study.conditions:
        raise document.error(
            [Problem(("factors",), "'only_with' leaves no combination of levels.")]
        )
    if study.trials > MAX_TRIALS:
        raise FoilError(
            f"This study has {study.trials:,} trials, past the limit of {MAX_TRIALS:,}. Use ",
            Option("limit"),
            ".",
        )
    if (
        problem := _unknown_question_field(study)
        or _letters_without_options(study)
        or _unrenderable(study)
        or _unshowable(study)
    ):
        raise document.error([problem])
    return study


def apply_overrides(overrides: Overrides, data: dict[str, Any]) -> None:
    if isinstance(data.get("questions"), str):
        data["questions"] = {"file": data["questions"]}
    elif isinstance(data.get("questions"), list):
        data["questions"] = {"texts": data["questions"]}
    if overrides.name is not None:
        data["name"] = overrides.name
    if overrides.models and isinstance(data.get("factors"), dict):
        data["factors"][MODEL_FACTOR] = list(dict.fromkeys(overrides.models))
    if overrides.tutors:
        _set_tutors(overrides.tutors, data)
    if overrides.parameters:
        _set_parameters(overrides.parameters, data)
    if overrides.repeats:
        data["repeats"] = overrides.repeats
    if overrides.probes:
        data.setdefault("probes", {})
    if overrides.judges:
        data["judges"] = list(dict.fromkeys(overrides.judges))
    if overrides.questions:
        file = (
            overrides.questions.resolve()
            if isinstance(overrides.questions, Path)
            else overrides.questions
        )
        data["questions"] = questions_from({"file": str(file)}, data.get("questions"))
    if overrides.columns and isinstance(data.get("questions"), dict):
        data["questions"]["columns"] = dict(overrides.columns)
    if overrides.encoding and isinstance(data.get("questions"), dict):
        data["questions"]["encoding"] = overrides.encoding
    if overrides.skip_ungradable and isinstance(data.get("questions"), dict):
        data["questions"]["skip_ungradable"] = True
    if overrides.limit is not None and isinstance(data.get("questions"), dict):
        data["questions"]["limit"] = None if overrides.limit == "all" else overrides.limit


def _set_parameters(given: Mapping[str, Mapping[str, Any]], data: dict[str, Any]) -> None:
    models = data["factors"].get(MODEL_FACTOR) if isinstance(data.get("factors"), dict) else None
    playing = list(models) if isinstance(models, list | dict) else [models]
    written = data["parameters"] = data.get("parameters") or {}
    for name, values in sorted(given.items()) if isinstance(written, dict) else ():
        for model in map(str, [name] if name else playing):
            written[model] = {
                **(written[model] if isinstance(written.get(model), dict) else {}),
                **values,
            }


def _tutor(model: str) -> dict[str, str]:
    return {"text": model, "label": f"the tutor {model}"}


def _set_tutors(models: Sequence[str], data: dict[str, Any]) -> None:
    """They become the levels of one factor. A level of it that has no model stays, as what they are compared with."""
    dialogue, factors = data.get("dialogue"), data.get("factors")
    if (
        not isinstance(dialogue, dict)
        or not isinstance(dialogue.get("partner"), dict)
        or not isinstance(factors, dict)
    ):
        raise FoilError(
            "This study has no 'dialogue' with a 'partner', so it has no place for a tutor."
        )
    earlier = factors[TUTOR_FACTOR] if isinstance(factors.get(TUTOR_FACTOR), dict) else {}
    alone = {
        name: own
        for name, own in earlier.items()
        if not (own.get("text") if isinstance(own, dict) else own)
    }
    alone.pop(FIRST_MODEL, None)
    factors[TUTOR_FACTOR] = alone | {model: _tutor(model) for model in models}
    dialogue["partner"]["model"] = "{{ tutor }}"
    if isinstance(compare := data.setdefault("compare", {}), dict):
        compare[TUTOR_FACTOR] = next(iter(factors[TUTOR_FACTOR]))


def questions_from(origin: dict[str, Any], earlier: object) -> dict[str, Any]:
    """Another source of questions, sampled and described as the earlier one was."""
    given = earlier if isinstance(earlier, dict) else {}
    return {key: given[key] for key in ("limit", "shuffle", "subjects") if key in given} | origin


def _resolve_first_model(data: dict[str, Any]) -> None:
    factors, judges, dialogue = data.get("factors"), data.get("judges"), data.get("dialogue")
    if (
        not isinstance(factors, dict)
        or not isinstance(models := factors.get(MODEL_FACTOR), str | list | dict)
        or not models
    ):
        return
    first = models if isinstance(models, str) else next(iter(models))
    if isinstance(judges, list):
        data["judges"] = [first if judge == FIRST_MODEL else judge for judge in judges]
    if isinstance(dialogue, dict) and isinstance(partner := dialogue.get("partner"), dict):
        if partner.get("model") == FIRST_MODEL:
            partner["model"] = first
        if isinstance(tutors := factors.get(TUTOR_FACTOR), dict) and FIRST_MODEL in tutors:
            del tutors[FIRST_MODEL]
            tutors[str(first)] = _tutor(str(first))


def _pair_the_models(data: dict[str, Any]) -> None:
    """Pairs of models need no `levels`: they are the first two. With one model, there is nothing to pair."""
    pairs, factors = data.get("pairs"), data.get("factors")
    if (
        isinstance(pairs, dict)
        and pairs.get("vary") == MODEL_FACTOR
        and "levels" not in pairs
        and isinstance(factors, dict)
    ):
        models = factors.get(MODEL_FACTOR)
        pairs["levels"] = list(models)[:2] if isinstance(models, list | dict) else []
        if len(pairs["levels"]) < 2 and "singles" in data:
            del data["pairs"]


def _resolve_rubrics(document: Document, folder: Path) -> None:
    for section in RATED_SECTIONS:
        part = document.data.get(section)
        if isinstance(part, dict) and isinstance(name := part.get("rubric", DEFAULT_RUBRIC), str):
            try:
                part["rubric"] = load_rubric(name, folder)
            except FoilError as error:
                raise document.error([Problem((section, "rubric"), error.message)]) from None
        if section == "turns" and isinstance(part, dict):
            part["rubric"] = _for_turns(part["rubric"])


def _for_turns(rubric: Any) -> Any:
    """Whatever can be asked of one reply can be asked of one turn."""
    written = rubric.model_dump() if isinstance(rubric, RubricSpec) else rubric
    return (
        written | {"unit": "turn"}
        if isinstance(written, dict) and written.get("unit") == "single"
        else rubric
    )


def shared_attributes(spec: StudySpec) -> list[str]:
    """Questions that are alike in these follow one and the same conversation, and differ only in its last prompt."""
    if not spec.dialogue or not spec.dialogue.then:
        return []
    talk = (
        source
        for place, source in templates_in(spec)
        if place[:2] != ("prompts", spec.dialogue.then)
    )
    read = {part for source in talk for name, part in names_used(source) if name == "question"}
    return [] if read & {WHOLE, *QUESTION_FIELDS} else sorted(read)


def _unknown_question_field(study: LoadedStudy) -> Problem | None:
    known = {
        *QUESTION_FIELDS,
        *(key for row in study.questions.rows.values() for key in row.attributes),
    }
    asks_the_question = False
    for location, source in templates_in(study.spec):
        for name, attribute in names_used(source):
            asks_the_question |= name == "question"
            if name == "question" and attribute != WHOLE and attribute not in known:
                return Problem(
                    location,
                    f"the questions have no '{attribute}'. {suggest(attribute, sorted(known))}",
                )
    if unknown := [
        name for name in study.spec.cluster_by if name not in known - {*QUESTION_FIELDS}
    ]:
        return Problem(("cluster_by",), f"the questions have no attribute '{unknown[0]}'.")
    if not asks_the_question:
        return Problem(
            ("prompts",), "no prompt shows the question. Put {{ question.text }} in one."
        )
    return None


def _unshowable(study: LoadedStudy) -> Problem | None:
    rows = study.questions.rows.values()
    has_answers, attributes = (
        any(row.answer for row in rows),
        {name for row in rows for name in row.attributes},
    )
    for rubric in study.spec.rubrics:
        if cause := context_problem(study.spec, rubric, attributes, has_answers=has_answers):
            return Problem((f"{rubric.unit}s", "rubric"), cause)
    return None


def _columns_in_prompts(spec: StudySpec) -> set[str]:
    used = {
        part
        for _, source in templates_in(spec)
        for name, part in names_used(source)
        if name == "question"
    }
    return used - {*QUESTION_FIELDS, "subject"}


def _letters_without_options(study: LoadedStudy) -> Problem | None:
    """A prompt that reads the questions' other columns may be showing the options itself."""
    rows, read = study.questions.rows.values(), study.questions.read
    bare = [
        r
        for r in rows
        if r.answer in tuple(LETTERS) and not r.choices and not lists_options(r.text)
    ]
    if not bare or not read or not GRADERS.is_built_in(study.spec.grader):
        return None
    if (
        _columns_in_prompts(study.spec)
        & set(bare[0].attributes)
        & set(map(column_name, read["columns"]))
    ):
        return None
    others = ", ".join([*read["taken"].get("attributes", ()), *read["unused"]][:30])
    cause = (
        f"the answer on line {bare[0].line} of the questions is the letter {bare[0].answer}, "
        "but the question has no options. "
    )
    if not others:
        return Problem(("questions",), f"{cause}Add them in a column called choices.")
    message = Advice(
        f"{cause}The other columns are: {others}. Name the options with ",
        Option("column", "choices=FIRST+SECOND+THIRD"),
        ".",
    )
    return Problem(("questions",), message)


def _unrenderable(study: LoadedStudy) -> Problem | None:
    """Render each level, on each shape of question, so that a missing attribute shows before any call."""
    shapes = {
        (
            tuple(row.attributes),
            bool(row.choices),
            names_a_level(row, study.spec.factors) and names_used(row.text),
        ): row
        for row in study.questions.rows.values()
    }
    seen: set[tuple[str, str, str]] = set()
    for levels, recipe in study.conditions:
        prompts = "".join(step["user"] + step["system"] for step in recipe.steps)
        uses = {(prompts, factor, level) for factor, level in levels.items()}
        if uses <= seen:
            continue
        seen |= uses
        for row in shapes.values():
            for step, prompt in enumerate(recipe.steps):
                try:
                    recipe.request(row, repeat=0, step=step)
                except PromptError as error:
                    name = next(
                        n for n, p in study.spec.prompts.items() if p.user == prompt["user"]
                    )
                    return _unfilled(("prompts", name), levels, error)
            try:
                requests_of(recipe, row, "(a reply)")
            except PromptError as error:
                return _unfilled(("dialogue",), levels, error)
    return None


def _unfilled(location: Location, levels: Mapping[str, str], error: PromptError) -> Problem:
    where = ", ".join(f"{factor}={level}" for factor, level in levels.items())
    return Problem(location, f"for {where}, {error} Give every level what it reads.")
