"""What a study would cost, found without calling a model."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from generation.backends import thinking
from generation.backends.base import Request
from generation.pipeline.uptake import checks
from generation.queue.calls import Wanted
from generation.studyfile.dialogues import requests_of
from generation.studyfile.load import LoadedStudy, shared_attributes
from generation.studyfile.recipes import Recipe, condition_key
from generation.studyfile.templates import render
from persona_core.keys import content_key
from persona_measures.measures.grading.graders import Asked

CHARACTERS_PER_TOKEN = 4
_QUESTIONS_MEASURED = 200
# Assumed, in tokens, until a model has answered in the study.
TYPICAL_REPLY, TYPICAL_THINKING = 300, 1000
# Providers cache only the openings of prompts that are at least this long.
_SHORTEST_CACHED = 1024


class Habits(NamedTuple):
    """How a model uses its tokens, as measured in this study. What is None has to be assumed."""

    # Whether it thinks where nothing in the request tells it to or not to.
    thinks: bool = False
    written: float | None = None
    cached_share: float | None = None


@dataclass
class Cost:
    """The plain counts are a ceiling: every reply is taken to use its whole limit."""

    habits: Habits = field(default_factory=Habits)
    calls: int = 0
    calls_done: int = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    expected_prompt_tokens: float = 0
    expected_completion_tokens: float = 0
    expected_cached_tokens: float = 0

    def add(self, request: Request, times: int, unseen: Sequence[int] = (), done: int = 0) -> None:
        """`unseen` has the limit of each earlier reply that the prompt will hold."""
        done = min(done, times)
        left, lengths = (
            times - done,
            [len(each["content"]) / CHARACTERS_PER_TOKEN for each in request.messages],
        )
        read, limit = (
            sum(lengths) + sum(map(_typical, unseen)),
            1 if request.options else request.max_tokens,
        )
        said = request.parameters
        thinks = (
            thinking.asks_to_think(said)
            if thinking.speaks_of_thinking(said)
            else self.habits.thinks
        )
        repeated = sum(lengths[:-1]) if sum(lengths[:-1]) >= _SHORTEST_CACHED else 0
        self.calls, self.calls_done = self.calls + left, self.calls_done + done
        self.prompt_tokens += left * (sum(lengths) + sum(unseen))
        self.completion_tokens += left * (most := limit + thinks * thinking.ROOM)
        self.expected_prompt_tokens += left * read
        self.expected_completion_tokens += left * min(
            self.habits.written or _typical(limit) + thinks * TYPICAL_THINKING, most
        )
        self.expected_cached_tokens += left * (
            repeated if (share := self.habits.cached_share) is None else share * read
        )


class Done(NamedTuple):
    """What the stored study already has."""

    # By the key of their condition.
    trials: Mapping[str, int] = {}
    calls: Callable[[Wanted], bool] = lambda wanted: False


def _typical(limit: int) -> float:
    return min(max(limit / 2, 1), TYPICAL_REPLY)


def conversation(recipe: Recipe, question: Asked, reply: str = "") -> list[Request]:
    """Each step's request, with `reply` standing in for what the model would say."""
    return [
        move.request
        for move in requests_of(recipe, question, reply, "(the partner's reply)" * bool(reply))
    ]


def partners_prompt(recipe: Recipe, question: Asked) -> str:
    return render(recipe.dialogue["system"], recipe.values(question, 0)) if recipe.dialogue else ""


def typical_question(study: LoadedStudy) -> Asked:
    questions = list(itertools.islice(study.questions.rows.values(), _QUESTIONS_MEASURED))
    mean = sum(len(question.text) for question in questions) / len(questions)
    return min(questions, key=lambda question: abs(len(question.text) - mean))


def generation_costs(
    study: LoadedStudy, done: Done, habits: Callable[[str], Habits]
) -> dict[str, Cost]:
    costs, spec = {model: Cost(habits(model)) for model in study.spec.speakers}, study.spec
    shared = shared_attributes(spec)
    question, rows, seen = typical_question(study), study.questions.rows.values(), set()
    talks = len({tuple(map(row.attributes.get, shared)) for row in rows}) if shared else len(rows)
    finished = [
        (done.trials.get(condition_key(levels, recipe.stored), 0) if done.trials else 0, recipe)
        for levels, recipe in study.conditions
    ]
    # Conditions whose conversations open alike share those calls, so the one that has got furthest counts them.
    for trials, recipe in sorted(finished, key=lambda each: -each[0]):
        key, earlier_replies, moves = "", list[int](), requests_of(recipe, question)
        for place, move in enumerate(moves):
            key = content_key("steps", [key, Wanted(*move).key])
            if key not in seen:
                seen.add(key)
                each = len(rows) if place == len(moves) - 1 else talks
                costs[move.model].add(
                    move.request, each * spec.repeats, earlier_replies, trials * each // len(rows)
                )
            earlier_replies.append(move.request.max_tokens)
    for wanted in {
        check.wanted.key: check.wanted for check in checks(study.spec, study.conditions, question)
    }.values():
        costs[wanted.model].add(wanted.request, 1, done=done.calls(wanted))
    return costs
