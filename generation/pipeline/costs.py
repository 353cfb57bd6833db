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
TYPICAL_REPLY = 300
TYPICAL_THINKING = 1000
# Providers cache only the openings of prompts that are at least this long.
_MIN_CACHED_TOKENS = 1024


class Habits(NamedTuple):
    """How a model uses its tokens, as measured in this study. What is None has to be assumed."""

    # Whether it thinks where nothing in the request tells it to or not to.
    thinks: bool = False
    # The mean number of tokens in a reply.
    written: float | None = None
    # The share of its prompts' tokens that the provider had cached.
    cached_share: float | None = None


@dataclass
class Cost:
    """The calls and tokens of some work for one model.

    The counts that are not "expected" are a ceiling: every reply is taken to use its whole limit.
    """

    habits: Habits = field(default_factory=Habits)
    calls: int = 0
    calls_done: int = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    expected_prompt_tokens: float = 0
    expected_completion_tokens: float = 0
    expected_cached_tokens: float = 0

    def add(
        self, request: Request, times: int, pending_reply_limits: Sequence[int] = (), done: int = 0
    ) -> None:
        """Add the cost of sending a request so many times, less the times already `done`.

        The prompt may lack earlier replies that it will hold once they are written.
        `pending_reply_limits` has the limit on tokens of each.
        """
        done = min(done, times)
        calls = times - done
        self.calls += calls
        self.calls_done += done

        lengths = [len(message["content"]) / CHARACTERS_PER_TOKEN for message in request.messages]
        expected_prompt = sum(lengths) + sum(map(_typical_length, pending_reply_limits))
        self.prompt_tokens += calls * (sum(lengths) + sum(pending_reply_limits))
        self.expected_prompt_tokens += calls * expected_prompt
        self.expected_cached_tokens += calls * self._cached(sum(lengths[:-1]), expected_prompt)

        max_written = 1 if request.options else request.max_tokens
        typically_written = _typical_length(max_written)
        if self._thinks(request):
            max_written += thinking.ROOM
            typically_written += TYPICAL_THINKING
        expected_written = min(self.habits.written or typically_written, max_written)
        self.completion_tokens += calls * max_written
        self.expected_completion_tokens += calls * expected_written

    def _thinks(self, request: Request) -> bool:
        if thinking.speaks_of_thinking(request.parameters):
            return thinking.asks_to_think(request.parameters)
        return self.habits.thinks

    def _cached(self, opening_tokens: float, prompt_tokens: float) -> float:
        """Return how many of a prompt's tokens the provider is expected to have cached.

        `opening_tokens` are those before its last message, which other prompts may share.
        """
        if self.habits.cached_share is not None:
            return self.habits.cached_share * prompt_tokens
        return opening_tokens if opening_tokens >= _MIN_CACHED_TOKENS else 0


class AlreadyDone(NamedTuple):
    """What the stored study already has."""

    # The number of finished trials, by the key of their condition.
    trials: Mapping[str, int] = {}
    # Tells whether a request has been answered.
    calls: Callable[[Wanted], bool] = lambda wanted: False


def _typical_length(limit: int) -> float:
    """Return the tokens that a reply is assumed to use: half its limit, up to a typical reply."""
    return min(max(limit / 2, 1), TYPICAL_REPLY)


def conversation(recipe: Recipe, question: Asked, reply: str = "") -> list[Request]:
    """Return each step's request, with `reply` standing in for what the model would say."""
    partners_reply = "(the partner's reply)" if reply else ""
    return [move.request for move in requests_of(recipe, question, reply, partners_reply)]


def partners_prompt(recipe: Recipe, question: Asked) -> str:
    """Return the system prompt of a conversation's partner, or nothing if there is none."""
    return render(recipe.dialogue["system"], recipe.values(question, 0)) if recipe.dialogue else ""


def typical_question(study: LoadedStudy) -> Asked:
    """Return a question of about the average length, to stand for all in an estimate."""
    questions = list(itertools.islice(study.questions.rows.values(), _QUESTIONS_MEASURED))
    mean = sum(len(question.text) for question in questions) / len(questions)
    return min(questions, key=lambda question: abs(len(question.text) - mean))


def generation_costs(
    study: LoadedStudy, done: AlreadyDone, habits: Callable[[str], Habits]
) -> dict[str, Cost]:
    """Estimate, by model, the cost of the replies that a study still needs.

    That includes the uptake checks, which ask a model who it is.
    """
    costs = {model: Cost(habits(model)) for model in study.spec.speakers}
    question = typical_question(study)
    question_count = len(study.questions.rows)
    conversation_count = _conversations_per_condition(study)
    counted_steps = set()
    # Conditions whose conversations open alike share those calls. The one that has got furthest
    # counts them.
    for trials_done, recipe in _furthest_first(study, done):
        moves = requests_of(recipe, question)
        step_key = ""
        earlier_limits: list[int] = []
        for number, move in enumerate(moves, 1):
            step_key = content_key("steps", [step_key, Wanted(*move).key])
            if step_key not in counted_steps:
                counted_steps.add(step_key)
                # Only the last step is sure to be asked for each question.
                calls = question_count if number == len(moves) else conversation_count
                calls_done = trials_done * calls // question_count
                times = calls * study.spec.repeats
                costs[move.model].add(move.request, times, earlier_limits, calls_done)
            earlier_limits.append(move.request.max_tokens)

    uptake_checks = checks(study.spec, study.conditions, question)
    distinct = {check.wanted.key: check.wanted for check in uptake_checks}
    for wanted in distinct.values():
        costs[wanted.model].add(wanted.request, 1, done=done.calls(wanted))
    return costs


def _conversations_per_condition(study: LoadedStudy) -> int:
    """Count the distinct conversations in one condition.

    Questions share a conversation if they agree on every attribute that its prompts read.
    """
    questions = study.questions.rows.values()
    names = shared_attributes(study.spec)
    if not names:
        return len(questions)
    return len({tuple(map(question.attributes.get, names)) for question in questions})


def _furthest_first(study: LoadedStudy, done: AlreadyDone) -> list[tuple[int, Recipe]]:
    """Return each condition's number of finished trials and its recipe, the most finished first."""
    progress = []
    for levels, recipe in study.conditions:
        trials = done.trials.get(condition_key(levels, recipe.stored), 0) if done.trials else 0
        progress.append((trials, recipe))
    return sorted(progress, key=lambda entry: -entry[0])
