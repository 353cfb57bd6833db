"""What a study file can get wrong that shows only once its questions have been read."""

from collections.abc import Iterable, Mapping

from generation.studyfile.checks import context_problem, templates_in
from generation.studyfile.dialogues import requests_of
from generation.studyfile.loaded import LoadedStudy
from generation.studyfile.recipes import QUESTION_FIELDS, Recipe, names_a_level
from generation.studyfile.spec import StudySpec
from generation.studyfile.template_values import WHOLE, PromptError
from generation.studyfile.templates import names_used
from persona_core.advice import Advice, Option
from persona_core.errors import suggest
from persona_core.sections import Location, Problem
from persona_core.tables.names import column_name
from persona_core.tables.rows import QuestionRow
from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.gold import lists_options
from persona_measures.measures.grading.graders import GRADERS


def first_problem(study: LoadedStudy) -> Problem | None:
    """Return the first way in which a study's prompts or rubrics do not fit its questions."""
    return (
        _unknown_question_field(study)
        or _letters_without_options(study)
        or _unrenderable(study)
        or _unshowable(study)
    )


def question_fields_in(sources: Iterable[str]) -> set[str]:
    """Return what these templates read of a question. WHOLE stands for all of it."""
    return {field for source in sources for name, field in names_used(source) if name == "question"}


def columns_in_prompts(spec: StudySpec) -> set[str]:
    """Return the names of the questions' extra columns that a study's templates read."""
    fields = question_fields_in(source for _, source in templates_in(spec))
    return fields - {*QUESTION_FIELDS, "subject"}


def _attribute_names(study: LoadedStudy) -> set[str]:
    return {name for question in study.questions.rows.values() for name in question.attributes}


def _unknown_question_field(study: LoadedStudy) -> Problem | None:
    """Find a template or a `cluster_by` that names a field which no question has.

    It is also a problem if no template shows the question at all.
    """
    attributes = _attribute_names(study) - set(QUESTION_FIELDS)
    known = {*QUESTION_FIELDS, *attributes}
    shows_the_question = False
    for location, source in templates_in(study.spec):
        for field in question_fields_in([source]):
            shows_the_question = True
            if field != WHOLE and field not in known:
                cure = suggest(field, sorted(known))
                return Problem(location, f"the questions have no '{field}'. {cure}")
    for name in study.spec.cluster_by:
        if name not in attributes:
            return Problem(("cluster_by",), f"the questions have no attribute '{name}'.")
    if not shows_the_question:
        message = "no prompt shows the question. Put {{ question.text }} in one."
        return Problem(("prompts",), message)
    return None


def _unshowable(study: LoadedStudy) -> Problem | None:
    """Find a rubric that asks to show something which the study does not have."""
    has_answers = any(question.answer for question in study.questions.rows.values())
    attributes = _attribute_names(study)
    for rubric in study.spec.rubrics:
        cause = context_problem(study.spec, rubric, attributes, has_answers=has_answers)
        if cause:
            return Problem((f"{rubric.unit}s", "rubric"), cause)
    return None


def _lacks_its_options(question: QuestionRow) -> bool:
    is_a_letter = question.answer in tuple(LETTERS)
    return is_a_letter and not question.choices and not lists_options(question.text)


def _letters_without_options(study: LoadedStudy) -> Problem | None:
    """Find a question whose right answer is a letter, though the model would see no options."""
    # The record of how the file's columns were read. Questions from no file have none.
    read = study.questions.read
    if not read or not GRADERS.is_built_in(study.spec.grader):
        return None
    question = next(filter(_lacks_its_options, study.questions.rows.values()), None)
    if question is None:
        return None
    # A prompt that reads the file's other columns may be showing the options itself.
    file_columns = set(map(column_name, read["columns"]))
    if columns_in_prompts(study.spec) & set(question.attributes) & file_columns:
        return None

    cause = (
        f"the answer on line {question.line} of the questions is the letter {question.answer}, "
        "but the question has no options. "
    )
    other_columns = ", ".join([*read["taken"].get("attributes", ()), *read["unused"]][:30])
    if not other_columns:
        return Problem(("questions",), f"{cause}Add them in a column called choices.")
    message = Advice(
        f"{cause}The other columns are: {other_columns}. Name the options with ",
        Option("column", "choices=FIRST+SECOND+THIRD"),
        ".",
    )
    return Problem(("questions",), message)


def _unrenderable(study: LoadedStudy) -> Problem | None:
    """Find a prompt that cannot be filled in, by trying each level on each kind of question."""
    questions = _one_of_each_shape(study)
    tried: set[tuple[str, str, str]] = set()
    for levels, recipe in study.conditions:
        prompts = "".join(step["user"] + step["system"] for step in recipe.steps)
        uses = {(prompts, factor, level) for factor, level in levels.items()}
        if uses <= tried:
            continue
        tried |= uses
        for question in questions:
            problem = _rendering_problem(study.spec, levels, recipe, question)
            if problem:
                return problem
    return None


def _one_of_each_shape(study: LoadedStudy) -> list[QuestionRow]:
    """Return one question for each combination of attributes, options and factors that it names."""
    by_shape = {}
    for question in study.questions.rows.values():
        is_a_template = names_a_level(question, study.spec.factors)
        names = names_used(question.text) if is_a_template else None
        by_shape[tuple(question.attributes), bool(question.choices), names] = question
    return list(by_shape.values())


def _rendering_problem(
    spec: StudySpec, levels: Mapping[str, str], recipe: Recipe, question: QuestionRow
) -> Problem | None:
    """Build one condition's requests for one question, and return what goes wrong."""
    for number, step in enumerate(recipe.steps):
        try:
            recipe.request(question, repeat=0, step=number)
        except PromptError as error:
            names = [name for name, prompt in spec.prompts.items() if prompt.user == step["user"]]
            return _unfilled(("prompts", names[0]), levels, error)
    try:
        requests_of(recipe, question, "(a reply)")
    except PromptError as error:
        return _unfilled(("dialogue",), levels, error)
    return None


def _unfilled(location: Location, levels: Mapping[str, str], error: PromptError) -> Problem:
    """Return the problem of a template that cannot be filled in at these levels."""
    condition = ", ".join(f"{factor}={level}" for factor, level in levels.items())
    return Problem(location, f"for {condition}, {error} Give every level what it reads.")
