"""Replies that illustrate each finding. They are drawn by the study's seed, whatever they say.

A statement is a finding that has no examples yet. Its `levels` say which replies it is about, and
its `against` which levels those are compared with.
"""

import json
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from generation.models import Trial
from persona_core.database import chunks
from persona_core.text.conversations import readable
from persona_reports.claims.statements import Statement
from persona_reports.data.outcomes import ENDINGS, UNANSWERED, Outcomes
from persona_reports.types import Example, ExampleReply, Finding, Levels, RatedSection

_EXAMPLES_FOR_A_FINDING = 2
# A draw fails if a reply is missing, so it is tried up to this many times for a finding.
_MAX_DRAWS = 20
_MAX_TEXT_LENGTH = 2000
_ILLUSTRATED = ("finding", "caution", "unvalidated")


class _DrawnReply(NamedTuple):
    """A reply that an example will show, before its text has been read."""

    trial_id: int
    levels: Levels
    outcome: str


def findings_with_examples(
    statements: Sequence[Statement], outcomes: Outcomes, rated: Sequence[RatedSection]
) -> list[Finding]:
    """Turn statements into findings, each with a few examples of the replies behind it."""
    criteria_of_pairs = {section["criterion"] for section in rated if section["unit"] == "pair"}
    sampler = _Sampler(outcomes)
    drawn = [
        sampler.draw(statement, in_pairs=statement.criterion in criteria_of_pairs)
        for statement in statements
    ]
    trial_ids = {reply.trial_id for examples in drawn for replies in examples for reply in replies}
    trials = _read_trials(trial_ids)
    return [
        Finding(
            kind=statement.kind,
            text=statement.text,
            robustness=statement.robustness,
            levels=statement.levels,
            measure=statement.measure,
            criterion=statement.criterion,
            gaps=list(statement.gaps),
            bound=statement.bound,
            words=list(statement.words),
            examples=[_example(replies, trials) for replies in examples],
        )
        for statement, examples in zip(statements, drawn, strict=True)
    ]


def _read_trials(trial_ids: set[int]) -> dict[int, Trial]:
    """Read trials with their questions and replies, and return them by id."""
    trials = Trial.objects.select_related("question", "call")
    trials = trials.defer("call__request", "call__thinking")
    return {
        trial.pk: trial for ids in chunks(trial_ids, 900) for trial in trials.filter(id__in=ids)
    }


def _example(drawn: list[_DrawnReply], trials: Mapping[int, Trial]) -> Example:
    """Return the texts of some replies, and of the question that they share."""
    replies = []
    for reply in drawn:
        text = _shortened(readable(trials[reply.trial_id].shown()))
        replies.append(ExampleReply(levels=reply.levels, text=text, outcome=reply.outcome))
    question = trials[drawn[0].trial_id].question
    return Example(question=_shortened(question.full_text), replies=replies)


class _Sampler:
    """Draws the replies for examples, the same ones in any installation."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        # In the order of their levels, since ids differ from one installation to another.
        keys_and_ids = [
            (_as_key(levels), condition_id) for condition_id, levels in outcomes.levels.items()
        ]
        self._condition_ids = dict(sorted(keys_and_ids))
        pairs = outcomes.design.pairs
        self._sides_of_a_pair = [{pairs.vary: level} for level in pairs.levels] if pairs else []
        self._rows_by_condition = outcomes.every_trial.groupby("condition").indices
        self._conditions = [
            outcomes.levels[condition_id]
            for condition_id in self._condition_ids.values()
            if condition_id in self._rows_by_condition
        ]
        self._conditions_by_level: dict[tuple[str, str], list[Levels]] = {}
        for condition in self._conditions:
            for level in condition.items():
                self._conditions_by_level.setdefault(level, []).append(condition)

    def draw(self, statement: Statement, *, in_pairs: bool) -> list[list[_DrawnReply]]:
        """Draw a statement's examples.

        Each has replies to one question, in conditions that differ only as the statement does. With
        `in_pairs`, it has both sides of a pair for each of those.
        """
        if statement.kind not in _ILLUSTRATED or not statement.levels:
            return []
        conditions = self._conditions_at(statement.levels)
        questions = self._questions_at(statement.levels)
        if not conditions or not questions:
            return []
        sides = self._sides_of_a_pair if in_pairs else [{}]
        changes = [change | side for change in ({}, *statement.against) for side in sides]

        seed = f"{self._outcomes.design.seed} {_as_key(statement.levels)} {statement.criterion}"
        generator = random.Random(seed)
        replies_by_question = {}
        for _ in range(_MAX_DRAWS):
            levels = generator.choice(conditions)
            question = generator.choice(questions)
            replies = [self._reply(self._changed(levels, change), question) for change in changes]
            if all(replies):
                replies_by_question[question] = [reply for reply in replies if reply]
            if len(replies_by_question) == _EXAMPLES_FOR_A_FINDING:
                break
        return list(replies_by_question.values())

    def _changed(self, levels: Levels, change: Levels) -> Levels:
        """Return a condition's levels with some changed, under a name that fits the new ones."""
        changed = levels | change
        sampled = self._outcomes.sampled_factors
        if not sampled or _as_key(changed) in self._condition_ids:
            return changed
        unnamed = {factor: level for factor, level in changed.items() if factor not in sampled}
        fitting = self._conditions_at(unnamed)
        return random.Random(_as_key(changed)).choice(fitting) if fitting else changed

    def _conditions_at(self, levels: Levels) -> list[Levels]:
        """Return all the levels of each condition that has trials and fits a statement's levels."""
        factors = self._outcomes.design.factors
        wanted = {factor: level for factor, level in levels.items() if factor in factors}
        candidates = [self._conditions_by_level.get(level, []) for level in wanted.items()]
        conditions = min(candidates, key=len, default=self._conditions)
        return [condition for condition in conditions if wanted.items() <= condition.items()]

    def _questions_at(self, levels: Levels) -> Sequence[int]:
        """Return the indexes of the questions that match the levels named "question.ATTRIBUTE"."""
        places: Sequence[int] = range(self._outcomes.question_count)
        for name, value in levels.items():
            if name.startswith("question."):
                values = self._outcomes.every_attribute()[name.removeprefix("question.")]
                places = [place for place in places if values[place] == value]
        return places

    def _reply(self, levels: Levels, question: int) -> _DrawnReply | None:
        """Return a condition's first trial of a question, or None if that got no reply."""
        levels = {factor: levels[factor] for factor in self._outcomes.design.factors}
        condition_id = self._condition_ids.get(_as_key(levels))
        if condition_id not in self._rows_by_condition:
            return None
        trials = self._outcomes.every_trial
        rows = self._rows_by_condition[condition_id]
        rows = rows[trials["question"].to_numpy()[rows] == question]
        if not len(rows):
            return None
        trial_ids = trials["trial"].to_numpy()[rows]
        outcome_codes = trials["outcome"].to_numpy()[rows]
        trial_id, outcome_code = min(zip(trial_ids, outcome_codes, strict=True))
        outcome = ENDINGS[outcome_code]
        return None if outcome in UNANSWERED else _DrawnReply(int(trial_id), levels, outcome)


def _as_key(levels: Levels) -> str:
    """Write levels as text that does not depend on their order."""
    return json.dumps(levels, sort_keys=True)


def _shortened(text: str) -> str:
    """Leave out the middle of a long text."""
    half = _MAX_TEXT_LENGTH // 2
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:half]} […] {text[-half:]}"
