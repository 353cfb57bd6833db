"""What a study file can get wrong between its parts."""

import math
import re
from collections.abc import Collection, Iterator

from generation.backends.names import check_name
from generation.backends.parameters import checked
from generation.backends.providers import provider_for
from generation.studyfile.prices import price_of
from generation.studyfile.spec import MODEL_FACTOR, RATED_SECTIONS, Design, StudySpec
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
    *("id", "item", "question", "answer", "choices", "response", "repeat", "finish_reason"),
    *("extracted", "outcome"),
)
_TABLE_FILE = re.compile(r"\w\.(csv|tsv|txt|jsonl?|xlsx|parquet|ya?ml)(\.gz)?$", re.IGNORECASE)


def design_problems(design: Design) -> Iterator[Problem]:
    for factor in design.factors:
        if factor in RESERVED_NAMES:
            yield Problem(
                ("factors", factor),
                f"'{factor}' is a reserved name. Call this factor something else.",
            )
    for factor, level in design.compare.items():
        yield from _unknown_level(design, factor, [level], ("compare", factor))
    if design.group is not None:
        yield from _unknown_level(design, design.group, [], ("group",))
    if pairs := design.pairs:
        where = "levels" if pairs.vary in design.factors else "vary"
        yield from _unknown_level(design, pairs.vary, pairs.levels, ("pairs", where))
        if pairs.levels[0] == pairs.levels[1]:
            yield Problem(("pairs", "levels"), "a pair needs two different levels.")
    for section, unit in RATED_SECTIONS.items():
        if (part := getattr(design, section)) and part.rubric.unit != unit:
            yield Problem(
                (section, "rubric"),
                f"'{part.rubric.name}' is not a rubric for {section}. Choose another.",
            )
    if design.analyses and design.persona_factor == MODEL_FACTOR:
        yield Problem(
            ("analyses",), "these need a persona factor. Name one under 'group' or 'compare'."
        )
    yield from _judge_problems(design)
    yield from _price_problems(design)
    yield from _parameter_problems(design)


def study_problems(spec: StudySpec) -> Iterator[Problem]:
    if not spec.models:
        yield Problem(
            ("factors",),
            Advice(
                "no model is named. Add 'model: [openai/NAME]' here, or use ", Option("model"), "."
            ),
        )
    for model in spec.models:
        try:
            check_name(model)
        except FoilError as error:
            yield Problem(("factors", MODEL_FACTOR), error.message)
    if (count := math.prod(map(len, spec.factors.values()))) > MAX_CONDITIONS:
        yield Problem(
            ("factors",), f"these make {count:,} conditions, past the limit of {MAX_CONDITIONS:,}."
        )
    if problems := list(_partner_problems(spec)):
        # The other checks go through the partners' names.
        yield from problems
        return
    yield from design_problems(spec)
    yield from _dialogue_problems(spec)
    yield from _step_problems(spec)
    yield from _file_name_problems(spec)
    if GRADERS.find(spec.grader) is None:
        yield Problem(("grader",), GRADERS.not_found(spec.grader))
    yield from _local_only_problems(spec)
    for factor, levels in spec.factors.items():
        for name, level in levels.items():
            for other, wanted in level.only_with.items():
                yield from _unknown_level(
                    spec, other, wanted, ("factors", factor, name, "only_with")
                )
    for location, source in templates_in(spec):
        yield from (
            Problem(location, message) for message in _template_problems(spec, source, location)
        )


def context_problem(
    design: Design, rubric: RubricSpec, attributes: Collection[str], *, has_answers: bool
) -> str | None:
    for name in rubric.show:
        if name == "answer" and not has_answers:
            return (
                f"the rubric '{rubric.name}' shows the right answer, and these questions have none."
            )
        if name == "persona" and not design.persona_factors:
            return f"the rubric '{rubric.name}' shows the persona, and this study has none."
        if (attribute := name.removeprefix("question.")) != name and attribute not in attributes:
            return (
                f"the rubric '{rubric.name}' shows '{attribute}', which no question has. "
                f"{suggest(attribute, sorted(attributes))}"
            )
    return None


def templates_in(spec: StudySpec) -> Iterator[tuple[Location, str]]:
    for name, prompt in spec.prompts.items():
        yield ("prompts", name, "system"), prompt.system
        yield ("prompts", name, "user"), prompt.user
        for index, turn in enumerate(prompt.examples):
            yield ("prompts", name, "examples", index, "user"), turn.user
            yield ("prompts", name, "examples", index, "assistant"), turn.assistant
    if spec.dialogue:
        yield ("dialogue", "partner", "system"), spec.dialogue.partner.system
    for factor, levels in spec.factors.items():
        for name, level in levels.items():
            yield from (
                (("factors", factor, name, k), v)
                for k, v in level.attributes.items()
                if is_template(v)
            )


def _unknown_level(
    design: Design, factor: str, levels: list[str], location: Location
) -> Iterator[Problem]:
    if factor not in design.factors:
        yield Problem(location, f"there is no factor '{factor}'. {suggest(factor, design.factors)}")
        return
    for level in levels:
        if level not in design.factors[factor]:
            yield Problem(
                location,
                f"'{factor}' has no level '{level}'. {suggest(level, design.factors[factor])}",
            )


def _judge_problems(design: Design) -> Iterator[Problem]:
    seen = set()
    for index, judge in enumerate(design.judges):
        if design.rubric_for(judge.unit) is None:
            yield Problem(
                ("judges", index),
                "this judge has nothing to rate. Add 'pairs', 'singles' or 'turns'.",
            )
        if judge.label in seen:
            yield Problem(
                ("judges", index), f"two judges are called '{judge.label}'. Give one a 'name'."
            )
        seen.add(judge.label)


def _parameter_problems(design: Design) -> Iterator[Problem]:
    for factor, name, level in (
        (f, *each) for f, levels in design.factors.items() for each in levels.items()
    ):
        where = ("factors", factor, name, "parameters")
        try:
            for model in design.models if level.parameters else ():
                checked(level.parameters_for(model))
        except ValueError as error:
            yield Problem(where, str(error))


def _price_problems(design: Design) -> Iterator[Problem]:
    called = [
        *(design.speakers if isinstance(design, StudySpec) else ()),
        *(j.model for j in design.judges),
    ]
    for model in dict.fromkeys(called):
        if design.budget.money and price_of(design, model) is None:
            cure = f"Add 'prices: {{{model}: {{input: X, output: Y}}}}', per million tokens."
            yield Problem(
                ("budget", "money"), f"a budget in money needs the price of {model}. {cure}"
            )


def _file_name_problems(spec: StudySpec) -> Iterator[Problem]:
    """`character: {file: personas.csv}` would otherwise be one persona, whose prompt is the file's name."""
    for factor, levels in spec.factors.items():
        for name, level in levels.items() if factor != MODEL_FACTOR else ():
            text = str(level.attributes.get("text", ""))
            if _TABLE_FILE.search(text) and (
                " " not in text or name in ("file", "from_file", "path")
            ):
                cure = f"To read the levels from it, write '{factor}: {{from_file: {text}}}'."
                yield Problem(
                    ("factors", factor),
                    f"this level's text would be the file name '{text}'. {cure}",
                )


def _local_only_problems(spec: StudySpec) -> Iterator[Problem]:
    if spec.probes and spec.persona_factor == MODEL_FACTOR:
        yield Problem(
            ("probes",), "probes compare a persona with none. Name that factor under 'compare'."
        )
    if not (
        remote := next((model for model in spec.models if not provider_for(model).local), None)
    ):
        return
    if spec.probes:
        yield Problem(
            ("probes",),
            f"probes read a model's layers, and the API behind {remote} shows none. Use an hf/ model.",
        )
    for name, prompt in spec.prompts.items():
        if prompt.prefill and prompt.reply == "text":
            yield Problem(
                ("prompts", name, "prefill"),
                f"the API behind {remote} cannot continue a begun reply. Use an hf/ model.",
            )


def _step_problems(spec: StudySpec) -> Iterator[Problem]:
    lists: dict[Location, list[str] | None] = {("steps",): spec.steps}
    choosers = [
        factor for factor, levels in spec.factors.items() if any(v.steps for v in levels.values())
    ]
    for factor in choosers:
        lists |= {
            ("factors", factor, name, "steps"): v.steps for name, v in spec.factors[factor].items()
        }
    for location, steps in lists.items():
        for step in steps or ():
            if step not in spec.prompts:
                yield Problem(
                    location, f"there is no prompt '{step}'. {suggest(step, spec.prompts)}"
                )
    if len(choosers) > 1:
        yield Problem(
            ("factors", choosers[1]), f"'{choosers[0]}' already sets 'steps'. Only one factor may."
        )
    every_level_chooses = choosers and all(
        level.steps for level in spec.factors[choosers[0]].values()
    )
    if len(spec.opening_prompts) > 1 and not spec.steps and not every_level_chooses:
        example = ", ".join(spec.opening_prompts)
        yield Problem(
            ("prompts",), f"with several prompts, say which to use: add 'steps: [{example}]'."
        )


def _partner_problems(spec: StudySpec) -> Iterator[Problem]:
    if not spec.dialogue:
        return
    where, source = ("dialogue", "partner", "model"), spec.dialogue.partner.model
    causes = list(_template_problems(spec, source, where))
    if not causes and "question" in factors_in(source):
        causes.append("the partner's model can read a factor, but not the question.")
    try:
        for model in (
            ()
            if causes or math.prod(map(len, spec.factors.values())) > MAX_CONDITIONS
            else spec.partners
        ):
            check_name(model)
    except FoilError as error:
        causes.append(error.message)
    yield from (Problem(where, cause) for cause in causes)


def _dialogue_problems(spec: StudySpec) -> Iterator[Problem]:
    if not (dialogue := spec.dialogue):
        return
    if dialogue.then is not None and dialogue.then not in spec.prompts:
        yield Problem(
            ("dialogue", "then"),
            f"there is no prompt '{dialogue.then}'. {suggest(dialogue.then, spec.prompts)}",
        )
    elif not spec.opening_prompts and not spec.steps:
        yield Problem(
            ("prompts",),
            f"'{dialogue.then}' ends the conversation, so add another prompt to open it.",
        )
    for name in spec.opening_prompts:
        if spec.prompts[name].reply == "option":
            yield Problem(
                ("prompts", name, "reply"),
                "a letter cannot open a conversation. Ask for one under 'then'.",
            )
    if spec.probes:
        yield Problem(
            ("probes",), "probes look at a single reply, and cannot follow a conversation."
        )


def _template_problems(spec: StudySpec, source: str, location: Location) -> Iterator[str]:
    try:
        used = names_used(source)
    except PromptError as error:
        yield error.message
        return
    for name, attribute in sorted(used):
        if name == "question":
            continue
        if name not in spec.factors:
            yield f"there is no factor '{name}'. {suggest(name, [*spec.factors, 'question'])}"
            continue
        levels = spec.factors[name].values()
        known = dict.fromkeys(["name", *(key for level in levels for key in level.attributes)])
        if attribute != WHOLE and attribute not in known:
            yield f"no level of '{name}' has '{attribute}'. {suggest(attribute, known)}"
        read = "text" if attribute == WHOLE else attribute
        if location[0] == "factors" and any(
            is_template(level.attributes.get(read)) for level in levels
        ):
            yield f"'{name}.{read}' is itself a template, so only a prompt can use it."
