"""A recipe says how one condition turns a question into model requests.

A condition is one level of every factor. Its steps are its prompts, which are asked in order.
A step's decoding is its temperature, top_p and limit on tokens.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from generation.backends.base import Message, Request
from generation.backends.providers import endpoint_hash
from generation.studyfile.spec import MODEL_FACTOR, Decoding, Prompt, StudySpec
from generation.studyfile.template_values import (
    DRAW_SEED,
    DRAWS_MADE,
    WHOLE,
    Draw,
    PromptError,
    Values,
)
from generation.studyfile.templates import (
    draws,
    is_template,
    names_deciding_draws,
    names_used,
    render,
)
from persona_core.identity import identifying_values
from persona_core.keys import content_key, derived_seed
from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.graders import Asked

DEFAULT_DECODING = {"temperature": 0.0, "top_p": 1.0, "max_tokens": 512}
QUESTION_FIELDS = ("text", "answer", "choices", "options", "letters")
_LEVEL_IN_A_QUESTION = re.compile(r"\{\{ *(\w+)[\w. |]*\}\}")


def lettered(choices: Sequence[str]) -> str:
    """List options on separate lines, each after its letter."""
    return "\n".join(
        f"({letter}) {choice}" for letter, choice in zip(LETTERS, choices, strict=False)
    )


def as_asked(text: str, choices: Sequence[str], answer: str) -> str:
    """Return a question as people are shown it.

    One that names the persona has a blank there, as in "Describe [race]".
    """
    if not answer:
        text = _LEVEL_IN_A_QUESTION.sub(r"[\1]", text)
    return with_options(text, choices)


def with_options(text: str, choices: Sequence[str]) -> str:
    """Return a question's text, followed by its options if it has any."""
    return f"{text}\n{lettered(choices)}" if choices else text


@dataclass(frozen=True)
class Recipe:
    """How one condition turns a question into requests.

    It holds only what shapes those, so that an edit elsewhere in the study leaves it unchanged.
    """

    model: str
    # A fingerprint of the model's server.
    endpoint: str
    seed: int
    # Each step's prompt, with its decoding.
    steps: list[dict[str, Any]]
    # By factor, those of the level's attributes that the prompts read.
    variables: dict[str, dict[str, Any]]
    # A conversation's settings, and its partner's model, endpoint, system prompt and decoding.
    dialogue: dict[str, Any] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def request(
        self, question: Asked, repeat: int, step: int = 0, history: Sequence[Message] = ()
    ) -> Request:
        """Build a step's request. `history` is the exchange so far, ending in the model's reply."""
        return self.request_for_prompt(self.steps[step], question, repeat, history)

    def request_for_prompt(
        self, prompt: Mapping[str, Any], question: Asked, repeat: int, history: Sequence[Message]
    ) -> Request:
        """Build the request that asks a prompt after a history."""
        messages = _messages(prompt, self.values(question, repeat), history)
        options = []
        prefill = prompt["prefill"]
        if prompt["reply"] == "option":
            if not question.choices:
                raise PromptError("'reply: option' needs questions with choices.")
            options = list(LETTERS[: len(question.choices)])
            prefill = prefill or "Answer:"
        return Request(
            messages,
            seed=derived_seed(self.seed, repeat, messages),
            options=options,
            prefill=prefill,
            parameters=self.parameters,
            **prompt["decoding"],
        )

    @property
    def stored(self) -> dict[str, Any]:
        """Its fields, as they are stored and as they enter its condition's key."""
        return identifying_values(self)

    @cached_property
    def _templates(self) -> list[str]:
        """The templates of its prompts, and the attributes that are templates."""
        sources = _sources(self.steps, self.dialogue)
        for attributes in self.variables.values():
            sources += [value for value in attributes.values() if is_template(value)]
        return sources

    @cached_property
    def _lists_options_itself(self) -> bool:
        """Whether a template places the options, so that the question's text must go without."""
        option_fields = {("question", "choices"), ("question", "options")}
        return any(names_used(source) & option_fields for source in self._templates)

    @property
    def uses_draw(self) -> bool:
        """Whether one of its templates uses the filter `draw`."""
        return any(map(draws, self._templates))

    @property
    def draws_from_fixed_lists(self) -> bool:
        """Whether its templates draw from the same lists on every question and repeat."""
        for source in filter(draws, self._templates):
            names = names_deciding_draws(source)
            if names is None or any(self._may_vary(*name) for name in names):
                return False
        return True

    def _may_vary(self, variable: str, attribute: str) -> bool:
        """Tell whether a variable's attribute may differ between trials."""
        if variable == "question":
            return True
        attributes = self.variables.get(variable, {})
        read = [value for name, value in attributes.items() if attribute in (name, WHOLE)]
        return any(map(is_template, read))

    def draws_made(self, question: Asked, repeat: int) -> list[Draw]:
        """Return what the filter `draw` takes in one trial."""
        variables = self.values(question, repeat)
        for source in filter(draws, _sources(self.steps, self.dialogue)):
            render(source, variables)
        made: list[Draw] = variables[DRAWS_MADE]
        return made

    def values(self, question: Asked, repeat: int) -> dict[str, Any]:
        """Return the variables with which the templates are filled in for one trial."""
        text = question.text
        if not self._lists_options_itself:
            text = with_options(text, question.choices)
        variables: dict[str, Any] = {
            factor: Values(attributes) for factor, attributes in self.variables.items()
        }
        variables[DRAW_SEED] = draw_seed(self.seed, question.text, repeat)
        variables[DRAWS_MADE] = []
        variables["question"] = Values(
            question.attributes,
            text=text,
            answer=question.answer,
            choices=list(question.choices),
            options=lettered(question.choices),
            letters=list(LETTERS[: len(question.choices)]),
        )
        # An attribute may itself be a template, and so may the question.
        variables |= {
            factor: _filled_in(attributes, variables)
            for factor, attributes in self.variables.items()
        }
        if names_a_level(question, self.variables):
            variables["question"]["text"] = render(text, variables)
        return variables


def draw_seed(study_seed: int, question_text: str, repeat: int) -> str:
    """Return the seed of the filter `draw` for one try at a question, whatever the condition."""
    return f"{study_seed} {repeat} {question_text}"


def _messages(
    prompt: Mapping[str, Any], variables: Mapping[str, Any], history: Sequence[Message]
) -> list[Message]:
    """Fill a prompt in, after a history. Its system message replaces any earlier one."""
    messages = list(history)
    system = render(prompt["system"], variables)
    if system:
        messages = [message for message in messages if message["role"] != "system"]
        messages.insert(0, Message(role="system", content=system))
    for example in prompt["examples"]:
        messages.append(Message(role="user", content=render(example["user"], variables)))
        messages.append(Message(role="assistant", content=render(example["assistant"], variables)))
    messages.append(Message(role="user", content=render(prompt["user"], variables)))
    return messages


def _filled_in(attributes: Mapping[str, Any], variables: Mapping[str, Any]) -> Values:
    """Return a level's attributes, with those that are templates filled in."""
    filled = Values(attributes)
    for name, value in attributes.items():
        if is_template(value):
            filled[name] = render(value, variables)
    return filled


def names_a_level(question: Asked, factors: Collection[str]) -> bool:
    """Tell whether a question is a template that reads factors, as "Describe {{ race }}" is.

    Only a question with no right answer can be one. Any other braces are text.
    """
    if question.answer or not is_template(question.text):
        return False
    try:
        used = {name for name, _ in names_used(question.text)}
    except PromptError:
        return False
    return bool(used) and used <= set(factors)


def template_sources(prompt: Mapping[str, Any]) -> list[str]:
    """Return all the templates of one prompt."""
    sources = [prompt["system"], prompt["user"]]
    for example in prompt["examples"]:
        sources += example.values()
    return sources


def _sources(steps: Sequence[Mapping[str, Any]], dialogue: Mapping[str, Any] | None) -> list[str]:
    """Return all the templates of a condition's steps and of its conversation."""
    prompts = list(steps)
    if dialogue and dialogue["then"]:
        prompts.append(dialogue["then"])
    sources = [source for prompt in prompts for source in template_sources(prompt)]
    if dialogue:
        sources.append(dialogue["system"])
    return sources


def expand(
    spec: StudySpec, questions: Iterable[Asked] = ()
) -> Iterator[tuple[dict[str, str], Recipe]]:
    """Yield each combination of levels that the study allows, with its recipe."""
    # Of the questions that are templates, one is enough for each set of names that they read.
    question_templates = {
        names_used(question.text): question.text
        for question in questions
        if names_a_level(question, spec.factors)
    }
    endpoints = {model: endpoint_hash(model) for model in spec.speakers}
    for levels in _combinations(spec):
        if _is_allowed(spec, levels):
            yield levels, _recipe(spec, levels, endpoints, list(question_templates.values()))


def _combinations(spec: StudySpec) -> Iterator[dict[str, str]]:
    """Cross the factors. One that is another's column has its level set by that other."""
    sources = {factor: spec.source_of(factor) for factor in spec.factors}
    choices = [[""] if sources[factor] else levels for factor, levels in spec.factors.items()]
    for combination in itertools.product(*choices):
        levels = dict(zip(spec.factors, combination, strict=True))
        for factor, source in sources.items():
            if source:
                [levels[factor]] = spec.factors[source][levels[source]].only_with[factor]
        yield levels


def _is_allowed(spec: StudySpec, levels: Mapping[str, str]) -> bool:
    """Tell whether a combination meets the `only_with` of each of its levels."""
    for factor, name in levels.items():
        for other_factor, allowed in spec.factors[factor][name].only_with.items():
            if levels[other_factor] not in allowed:
                return False
    return True


def _recipe(
    spec: StudySpec,
    levels: dict[str, str],
    endpoints: dict[str, str],
    question_templates: list[str],
) -> Recipe:
    """Build one condition's recipe. What its levels set goes before what the study sets."""
    chosen = {factor: spec.factors[factor][name] for factor, name in levels.items()}
    level_steps = [level.steps for level in chosen.values() if level.steps]
    study_steps = spec.steps or spec.opening_prompts
    # At most one factor's levels may set the steps.
    prompt_names = level_steps[0] if level_steps else study_steps
    level_decoding: dict[str, Any] = {}
    for level in chosen.values():
        level_decoding |= level.decoding.model_dump(exclude_none=True)

    steps = [_step(spec, spec.prompts[name], level_decoding) for name in prompt_names]
    dialogue = _dialogue(spec, levels, level_decoding, endpoints)
    variables = _variables_used(spec, levels, [*question_templates, *_sources(steps, dialogue)])

    model = levels[MODEL_FACTOR]
    parameters = dict(spec.parameters.get(model, {}))
    for factor, level in chosen.items():
        # What a prompt reads is an attribute, even if it is called "parameters".
        if "parameters" not in variables.get(factor, ()):
            parameters |= level.parameters_for(model)
    return Recipe(model, endpoints[model], spec.seed, steps, variables, dialogue, parameters)


def condition_key(levels: Mapping[str, str], recipe: Mapping[str, Any] | None) -> str:
    """Return the key of a condition. An imported one has no recipe."""
    return content_key("condition", [levels, recipe])


def _step(spec: StudySpec, prompt: Prompt, level_decoding: dict[str, Any]) -> dict[str, Any]:
    """Return a prompt as a recipe's step, with every setting of its decoding filled in."""
    return prompt.model_dump() | {"decoding": _decoding(spec, prompt.decoding) | level_decoding}


def _decoding(spec: StudySpec, decoding: Decoding) -> dict[str, Any]:
    """Complete a prompt's or a partner's decoding from the study's, and then the defaults."""
    of_the_study = spec.decoding.model_dump(exclude_none=True)
    return DEFAULT_DECODING | of_the_study | decoding.model_dump(exclude_none=True)


def _dialogue(
    spec: StudySpec,
    levels: dict[str, str],
    level_decoding: dict[str, Any],
    endpoints: dict[str, str],
) -> dict[str, Any] | None:
    """Return a recipe's settings for a conversation, or None if the study has none.

    The partner is the model that talks to the persona. A condition with none has no turns.
    """
    dialogue = spec.dialogue
    if not dialogue:
        return None
    model = spec.partner_for(levels)
    decoding = _decoding(spec, dialogue.partner.decoding)
    if spec.parameters.get(model):
        decoding["parameters"] = spec.parameters[model]
    last_step = None
    if dialogue.then:
        last_step = _step(spec, spec.prompts[dialogue.then], level_decoding)
    return {
        "model": model,
        "endpoint": endpoints.get(model, ""),
        "system": dialogue.partner.system if model else "",
        "decoding": decoding,
        "turns": dialogue.turns if model else 0,
        "stop": dialogue.stop,
        "then": last_step,
        "names": {"assistant": dialogue.name, "user": dialogue.partner.name},
    }


def _variables_used(spec: StudySpec, levels: dict[str, str], sources: list[str]) -> dict[str, Any]:
    """Return, by factor, the attributes that templates read, directly or through each other."""
    used: dict[str, dict[str, Any]] = {}
    unread_sources = list(sources)
    while unread_sources:
        for factor, attribute in names_used(unread_sources.pop()):
            if factor not in levels:
                continue
            attributes = used.setdefault(factor, {})
            for name, value in spec.level_values(factor, levels[factor]).items():
                if attribute in (name, WHOLE) and name not in attributes:
                    attributes[name] = value
                    if is_template(value):
                        unread_sources.append(value)
    return used
