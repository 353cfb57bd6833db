"""A recipe says how one condition turns a question into model requests."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from generation.backends.base import Message, Request
from generation.backends.providers import endpoint_hash
from generation.studyfile.spec import MODEL_FACTOR, Decoding, Prompt, StudySpec
from generation.studyfile.template_values import OCCASION, WHOLE, PromptError, Values
from generation.studyfile.templates import is_template, names_used, render
from persona_core.identity import identifying_values
from persona_core.keys import content_key, derived_seed
from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.graders import Asked

DEFAULT_DECODING = {"temperature": 0.0, "top_p": 1.0, "max_tokens": 512}
QUESTION_FIELDS = ("text", "answer", "choices", "options", "letters")
_LEVEL_IN_A_QUESTION = re.compile(r"\{\{ *(\w+)[\w. |]*\}\}")


def lettered(choices: Sequence[str]) -> str:
    return "\n".join(
        f"({letter}) {choice}" for letter, choice in zip(LETTERS, choices, strict=False)
    )


def as_asked(text: str, choices: Sequence[str], answer: str) -> str:
    """As people are shown it. A question that names the persona has a blank there: "Describe [race]"."""
    return with_options(text if answer else _LEVEL_IN_A_QUESTION.sub(r"[\1]", text), choices)


def with_options(text: str, choices: Sequence[str]) -> str:
    return f"{text}\n{lettered(choices)}" if choices else text


@dataclass(frozen=True)
class Recipe:
    """Holds only what shapes the requests, so that an edit elsewhere in the study leaves it unchanged."""

    model: str
    endpoint: str
    seed: int
    steps: list[dict[str, Any]]
    variables: dict[str, dict[str, Any]]
    # In a conversation: the partner's model, endpoint, system prompt and decoding, and the dialogue's own settings.
    dialogue: dict[str, Any] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def request(
        self, question: Asked, repeat: int, step: int = 0, history: Sequence[Message] = ()
    ) -> Request:
        """The request for a step. `history` is the conversation so far, ending in the model's reply."""
        return self.asking(self.steps[step], question, repeat, history)

    def asking(
        self, prompt: Mapping[str, Any], question: Asked, repeat: int, history: Sequence[Message]
    ) -> Request:
        messages, variables = list(history), self.values(question, repeat)
        if system := render(prompt["system"], variables):
            messages = [
                Message(role="system", content=system),
                *(m for m in messages if m["role"] != "system"),
            ]
        for turn in prompt["examples"]:
            messages.append(Message(role="user", content=render(turn["user"], variables)))
            messages.append(Message(role="assistant", content=render(turn["assistant"], variables)))
        messages.append(Message(role="user", content=render(prompt["user"], variables)))
        seed = derived_seed(self.seed, repeat, messages)
        request = Request(messages, seed=seed, parameters=self.parameters, **prompt["decoding"])
        if prompt["reply"] == "text":
            return replace(request, prefill=prompt["prefill"]) if prompt["prefill"] else request
        if not question.choices:
            raise PromptError("'reply: option' needs questions with choices.")
        return replace(
            request,
            options=list(LETTERS[: len(question.choices)]),
            prefill=prompt["prefill"] or "Answer:",
        )

    @property
    def stored(self) -> dict[str, Any]:
        return identifying_values(self)

    @cached_property
    def _lists_options_itself(self) -> bool:
        sources = _sources(self.steps, self.dialogue)
        sources += [
            value
            for level in self.variables.values()
            for value in level.values()
            if is_template(value)
        ]
        return any(
            names_used(source) & {("question", "choices"), ("question", "options")}
            for source in sources
        )

    def values(self, question: Asked, repeat: int) -> dict[str, Any]:
        """What the templates are filled in with."""
        variables: dict[str, Any] = {
            factor: Values(level) for factor, level in self.variables.items()
        }
        variables[OCCASION] = f"{self.seed} {repeat} {question.text}"
        variables["question"] = Values(
            question.attributes,
            text=question.text
            if self._lists_options_itself
            else with_options(question.text, question.choices),
            answer=question.answer,
            choices=list(question.choices),
            options=lettered(question.choices),
            letters=list(LETTERS[: len(question.choices)]),
        )
        variables |= {
            factor: Values(
                {k: render(v, variables) if is_template(v) else v for k, v in level.items()}
            )
            for factor, level in self.variables.items()
        }
        if names_a_level(question, self.variables):
            variables["question"]["text"] = render(variables["question"]["text"], variables)
        return variables


def names_a_level(question: Asked, factors: Collection[str]) -> bool:
    """A question with no right answer may be a template, such as "Describe {{ race }}". Other braces are text."""
    if question.answer or not is_template(question.text):
        return False
    try:
        used = {name for name, _ in names_used(question.text)}
    except PromptError:
        return False
    return bool(used) and used <= set(factors)


def template_sources(prompt: Mapping[str, Any]) -> list[str]:
    return [
        prompt["system"],
        prompt["user"],
        *(text for turn in prompt["examples"] for text in turn.values()),
    ]


def _sources(steps: Sequence[Mapping[str, Any]], dialogue: Mapping[str, Any] | None) -> list[str]:
    prompts = [*steps, *filter(None, [dialogue and dialogue["then"]])]
    return [
        *(source for prompt in prompts for source in template_sources(prompt)),
        dialogue["system"] if dialogue else "",
    ]


def expand(
    spec: StudySpec, questions: Iterable[Asked] = ()
) -> Iterator[tuple[dict[str, str], Recipe]]:
    """Each combination of levels, with its recipe."""
    templated = (question.text for question in questions if names_a_level(question, spec.factors))
    asked = list({names_used(text): text for text in templated}.values())
    endpoints = {model: endpoint_hash(model) for model in spec.speakers}
    for combination in itertools.product(*spec.factors.values()):
        levels = dict(zip(spec.factors, combination, strict=True))
        chosen = [spec.factors[factor][name] for factor, name in levels.items()]
        if any(
            levels[other] not in wanted
            for level in chosen
            for other, wanted in level.only_with.items()
        ):
            continue
        names = next(
            (level.steps for level in chosen if level.steps), spec.steps or spec.opening_prompts
        )
        overrides = {
            k: v
            for level in chosen
            for k, v in level.decoding.model_dump(exclude_none=True).items()
        }
        steps = [_step(spec, spec.prompts[name], overrides) for name in names]
        model, dialogue = levels[MODEL_FACTOR], _dialogue(spec, levels, overrides, endpoints)
        variables = _variables_used(spec, levels, [*asked, *_sources(steps, dialogue)])
        parameters = dict(spec.parameters.get(model, {}))
        for factor, level in zip(levels, chosen, strict=True):
            # What a prompt reads is an attribute, whatever it is called.
            parameters |= (
                {} if "parameters" in variables.get(factor, ()) else level.parameters_for(model)
            )
        yield (
            levels,
            Recipe(model, endpoints[model], spec.seed, steps, variables, dialogue, parameters),
        )


def condition_key(levels: Mapping[str, str], recipe: Mapping[str, Any] | None) -> str:
    return content_key("condition", [levels, recipe])


def _step(spec: StudySpec, prompt: Prompt, overrides: dict[str, Any]) -> dict[str, Any]:
    return prompt.model_dump() | {"decoding": _decoding(spec, prompt.decoding) | overrides}


def _decoding(spec: StudySpec, own: Decoding) -> dict[str, Any]:
    return (
        DEFAULT_DECODING
        | spec.decoding.model_dump(exclude_none=True)
        | own.model_dump(exclude_none=True)
    )


def _dialogue(
    spec: StudySpec, levels: dict[str, str], overrides: dict[str, Any], endpoints: dict[str, str]
) -> dict[str, Any] | None:
    if not (dialogue := spec.dialogue):
        return None
    partner, model = dialogue.partner, spec.partner_for(levels)
    sent = spec.parameters.get(model)
    return {
        "model": model,
        "endpoint": endpoints.get(model, ""),
        "system": partner.system if model else "",
        "decoding": _decoding(spec, partner.decoding) | ({"parameters": sent} if sent else {}),
        "turns": dialogue.turns if model else 0,
        "stop": dialogue.stop,
        "then": _step(spec, spec.prompts[dialogue.then], overrides) if dialogue.then else None,
        "names": {"assistant": dialogue.name, "user": partner.name},
    }


def _variables_used(spec: StudySpec, levels: dict[str, str], sources: list[str]) -> dict[str, Any]:
    used: dict[str, dict[str, Any]] = {}
    while sources:
        for factor, attribute in names_used(sources.pop()):
            if factor not in levels:
                continue
            kept = used.setdefault(factor, {})
            for name, value in spec.level_values(factor, levels[factor]).items():
                if attribute in (name, WHOLE) and name not in kept:
                    kept[name] = value
                    sources += [value] if is_template(value) else []
    return used
