"""Checks that a study file's parts agree, as in that each level it names exists."""

import math
import re
from collections.abc import Collection, Iterator, Sequence

from generation.backends.names import check_name
from generation.backends.parameters import checked
from generation.backends.providers import provider_for
from generation.studyfile.prices import price_of
from generation.studyfile.spec import MODEL_FACTOR, RATED_SECTIONS, Design, Level, StudySpec
from generation.studyfile.template_values import WHOLE, PromptError
from generation.studyfile.templates import factors_in, is_template, names_used
from persona_core.advice import Advice, Option
from persona_core.errors import FoilError, suggest
from persona_core.sections import Location, Problem
from persona_measures.measures.grading.graders import GRADERS
from persona_measures.rubrics.spec import RubricSpec

MAX_CONDITIONS = 100_000
# Factors share a row with these columns in exports, and a name space with `question` in prompts.
RESERVED_NAMES = (
    "id",
    "item",
    "question",
    "answer",
    "choices",
    "response",
    "repeat",
    "finish_reason",
    "extracted",
    "outcome",
)
_TABLE_FILE = re.compile(r"\w\.(csv|tsv|txt|jsonl?|xlsx|parquet|ya?ml)(\.gz)?$", re.IGNORECASE)


def design_problems(design: Design) -> Iterator[Problem]:
    """Yield what is wrong with the parts that generated and imported studies both have."""
    for factor in design.factors:
        if factor in RESERVED_NAMES:
            message = f"'{factor}' is a reserved name. Call this factor something else."
            yield Problem(("factors", factor), message)
    for factor, level in design.compare.items():
        yield from _unknown_levels(design, factor, [level], ("compare", factor))
    if design.group is not None:
        yield from _unknown_levels(design, design.group, [], ("group",))
    yield from _pair_problems(design)
    for section, unit in RATED_SECTIONS.items():
        rated = getattr(design, section)
        if rated and rated.rubric.unit != unit:
            message = f"'{rated.rubric.name}' is not a rubric for {section}. Choose another."
            yield Problem((section, "rubric"), message)
    if design.analyses and design.persona_factor == MODEL_FACTOR:
        message = "these need a persona factor. Name one under 'group' or 'compare'."
        yield Problem(("analyses",), message)
    yield from _judge_problems(design)
    yield from _price_problems(design)
    yield from _parameter_problems(design)


def study_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield what is wrong with a study file, as far as can be told without its questions."""
    yield from _model_problems(spec)
    count = _combination_count(spec)
    if count > MAX_CONDITIONS:
        message = f"these make {count:,} conditions, past the limit of {MAX_CONDITIONS:,}."
        yield Problem(("factors",), message)
    partner_problems = list(_partner_problems(spec))
    if partner_problems:
        # The other checks go through the partners' names.
        yield from partner_problems
        return

    yield from design_problems(spec)
    yield from _dialogue_problems(spec)
    yield from _step_problems(spec)
    yield from _file_name_problems(spec)
    if GRADERS.find(spec.grader) is None:
        yield Problem(("grader",), GRADERS.not_found(spec.grader))
    yield from _local_only_problems(spec)
    for factor, name, level in _all_levels(spec):
        for other_factor, other_levels in level.only_with.items():
            location = ("factors", factor, name, "only_with")
            yield from _unknown_levels(spec, other_factor, other_levels, location)
    for template_location, source in templates_in(spec):
        for message in _template_problems(spec, source, template_location):
            yield Problem(template_location, message)


def context_problem(
    design: Design, rubric: RubricSpec, attributes: Collection[str], *, has_answers: bool
) -> str | None:
    """Return why a rubric cannot show what it asks to, given the questions' attributes."""
    shows = f"the rubric '{rubric.name}' shows"
    for name in rubric.show:
        if name == "answer" and not has_answers:
            return f"{shows} the right answer, and these questions have none."
        if name == "persona" and not design.persona_factors:
            return f"{shows} the persona, and this study has none."
        attribute = name.removeprefix("question.")
        if attribute != name and attribute not in attributes:
            cure = suggest(attribute, sorted(attributes))
            return f"{shows} '{attribute}', which no question has. {cure}"
    return None


def templates_in(spec: StudySpec) -> Iterator[tuple[Location, str]]:
    """Yield each template of a study file, with its place in the file."""
    for name, prompt in spec.prompts.items():
        yield ("prompts", name, "system"), prompt.system
        yield ("prompts", name, "user"), prompt.user
        for index, example in enumerate(prompt.examples):
            yield ("prompts", name, "examples", index, "user"), example.user
            yield ("prompts", name, "examples", index, "assistant"), example.assistant
    if spec.dialogue:
        yield ("dialogue", "partner", "system"), spec.dialogue.partner.system
    for factor, name, level in _all_levels(spec):
        for attribute, value in level.attributes.items():
            if is_template(value):
                yield ("factors", factor, name, attribute), value


def _all_levels(design: Design) -> Iterator[tuple[str, str, Level]]:
    """Yield every level of every factor, after the factor's name and the level's."""
    for factor, levels in design.factors.items():
        for name, level in levels.items():
            yield factor, name, level


def _combination_count(design: Design) -> int:
    """Count the combinations of levels, to which a factor that is another's column adds none."""
    crossed = [factor for factor in design.factors if not design.source_of(factor)]
    return math.prod(len(design.factors[factor]) for factor in crossed)


def _unknown_levels(
    design: Design, factor: str, levels: list[str], location: Location
) -> Iterator[Problem]:
    """Yield a problem if a factor does not exist, or for each of these levels that it lacks."""
    if factor not in design.factors:
        yield Problem(location, f"there is no factor '{factor}'. {suggest(factor, design.factors)}")
        return
    for level in levels:
        if level not in design.factors[factor]:
            cure = suggest(level, design.factors[factor])
            yield Problem(location, f"'{factor}' has no level '{level}'. {cure}")


def _model_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield a problem if no model is named, or for each name that says no provider."""
    if not spec.models:
        message = Advice(
            "no model is named. Add 'model: [openai/NAME]' here, or use ", Option("model"), "."
        )
        yield Problem(("factors",), message)
    yield from model_name_problems(spec.models)


def model_name_problems(models: Sequence[str]) -> Iterator[Problem]:
    """Yield a problem for each model whose name says no provider."""
    for model in models:
        try:
            check_name(model)
        except FoilError as error:
            yield Problem(("factors", MODEL_FACTOR), error.message)


def _pair_problems(design: Design) -> Iterator[Problem]:
    """Yield a problem unless the pairs have two different levels of a factor that exists."""
    pairs = design.pairs
    if not pairs:
        return
    key_at_fault = "levels" if pairs.vary in design.factors else "vary"
    yield from _unknown_levels(design, pairs.vary, pairs.levels, ("pairs", key_at_fault))
    if pairs.levels[0] == pairs.levels[1]:
        yield Problem(("pairs", "levels"), "a pair needs two different levels.")


def _judge_problems(design: Design) -> Iterator[Problem]:
    """Yield a problem for each judge that has no rubric, or has another judge's name."""
    labels = set()
    for index, judge in enumerate(design.judges):
        location = ("judges", index)
        if design.rubric_for(judge.unit) is None:
            message = "this judge has nothing to rate. Add 'pairs', 'singles' or 'turns'."
            yield Problem(location, message)
        if judge.label in labels:
            yield Problem(location, f"two judges are called '{judge.label}'. Give one a 'name'.")
        labels.add(judge.label)


def _parameter_problems(design: Design) -> Iterator[Problem]:
    """Yield a problem for each level whose parameters could not be sent to some model."""
    for factor, name, level in _all_levels(design):
        if not level.parameters:
            continue
        try:
            for model in design.models:
                checked(level.parameters_for(model))
        except ValueError as error:
            yield Problem(("factors", factor, name, "parameters"), str(error))


def _price_problems(design: Design) -> Iterator[Problem]:
    """Yield a problem for each model whose cost a budget in money could not count."""
    speakers = design.speakers if isinstance(design, StudySpec) else []
    judge_models = [judge.model for judge in design.judges]
    for model in dict.fromkeys([*speakers, *judge_models]):
        if design.budget.money and price_of(design, model) is None:
            message = (
                f"a budget in money needs the price of {model}. "
                f"Add 'prices: {{{model}: {{input: X, output: Y}}}}', per million tokens."
            )
            yield Problem(("budget", "money"), message)


def _file_name_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield a problem for each level whose text is a file's name.

    `character: {file: personas.csv}` would otherwise be one persona, with that name as its prompt.
    """
    for factor, name, level in _all_levels(spec):
        text = str(level.attributes.get("text", ""))
        if factor == MODEL_FACTOR or not _TABLE_FILE.search(text):
            continue
        if " " not in text or name in ("file", "from_file", "path"):
            message = (
                f"this level's text would be the file name '{text}'. "
                f"To read the levels from it, write '{factor}: {{from_file: {text}}}'."
            )
            yield Problem(("factors", factor), message)


def _local_only_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield what is wrong with probes and prefills, which only a local model allows."""
    if spec.probes and spec.persona_factor == MODEL_FACTOR:
        message = "probes compare a persona with none. Name that factor under 'compare'."
        yield Problem(("probes",), message)
    api_models = [model for model in spec.models if not provider_for(model).local]
    if not api_models:
        return
    api = f"the API behind {api_models[0]}"
    if spec.probes:
        message = f"probes read a model's layers, and {api} shows none. Use an hf/ model."
        yield Problem(("probes",), message)
    for name, prompt in spec.prompts.items():
        if prompt.prefill and prompt.reply == "text":
            message = f"{api} cannot continue a begun reply. Use an hf/ model."
            yield Problem(("prompts", name, "prefill"), message)


def _step_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield a problem unless each condition has exactly one list of prompts, which all exist."""
    choosing_factors = [
        factor
        for factor, levels in spec.factors.items()
        if any(level.steps for level in levels.values())
    ]
    step_lists: dict[Location, list[str] | None] = {("steps",): spec.steps}
    for factor, name, level in _all_levels(spec):
        step_lists["factors", factor, name, "steps"] = level.steps
    for location, steps in step_lists.items():
        for step in steps or []:
            if step not in spec.prompts:
                yield Problem(location, _no_such_prompt(spec, step))

    if len(choosing_factors) > 1:
        message = f"'{choosing_factors[0]}' already sets 'steps'. Only one factor may."
        yield Problem(("factors", choosing_factors[1]), message)
    every_level_chooses = bool(choosing_factors) and all(
        level.steps for level in spec.factors[choosing_factors[0]].values()
    )
    if len(spec.opening_prompts) > 1 and not spec.steps and not every_level_chooses:
        example = ", ".join(spec.opening_prompts)
        message = f"with several prompts, say which to use: add 'steps: [{example}]'."
        yield Problem(("prompts",), message)


def _no_such_prompt(spec: StudySpec, name: str) -> str:
    return f"there is no prompt '{name}'. {suggest(name, spec.prompts)}"


def _partner_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield what is wrong with the template that names a conversation's partner."""
    if not spec.dialogue:
        return
    location = ("dialogue", "partner", "model")
    source = spec.dialogue.partner.model
    causes = list(_template_problems(spec, source, location))
    if not causes and "question" in factors_in(source):
        causes.append("the partner's model can read a factor, but not the question.")
    # Listing the partners goes through the combinations of levels.
    if not causes and _combination_count(spec) <= MAX_CONDITIONS:
        try:
            for model in spec.partners:
                check_name(model)
        except FoilError as error:
            causes.append(error.message)
    for cause in causes:
        yield Problem(location, cause)


def _dialogue_problems(spec: StudySpec) -> Iterator[Problem]:
    """Yield what is wrong with a conversation's opening and closing prompts, or with its probes."""
    if not spec.dialogue:
        return
    last_prompt = spec.dialogue.then
    if last_prompt is not None and last_prompt not in spec.prompts:
        yield Problem(("dialogue", "then"), _no_such_prompt(spec, last_prompt))
    elif not spec.opening_prompts and not spec.steps:
        message = f"'{last_prompt}' ends the conversation, so add another prompt to open it."
        yield Problem(("prompts",), message)
    for name in spec.opening_prompts:
        if spec.prompts[name].reply == "option":
            message = "a letter cannot open a conversation. Ask for one under 'then'."
            yield Problem(("prompts", name, "reply"), message)
    if spec.probes:
        message = "probes look at a single reply, and cannot follow a conversation."
        yield Problem(("probes",), message)


def _template_problems(spec: StudySpec, source: str, location: Location) -> Iterator[str]:
    """Yield why a template cannot be parsed, or each factor or attribute that it cannot read.

    A level's attribute may not read another attribute that is itself a template.
    """
    try:
        names = names_used(source)
    except PromptError as error:
        yield error.message
        return
    is_in_a_level = location[0] == "factors"
    for factor, attribute in sorted(names):
        if factor == "question":
            continue
        if factor not in spec.factors:
            yield f"there is no factor '{factor}'. {suggest(factor, [*spec.factors, 'question'])}"
            continue
        levels = spec.factors[factor].values()
        known = dict.fromkeys(["name", *(key for level in levels for key in level.attributes)])
        if attribute == WHOLE:
            # A whole level prints as its text.
            attribute = "text"
        elif attribute not in known:
            yield f"no level of '{factor}' has '{attribute}'. {suggest(attribute, known)}"
        if is_in_a_level and any(is_template(level.attributes.get(attribute)) for level in levels):
            yield f"'{factor}.{attribute}' is itself a template, so only a prompt can use it."
