"""Replies that illustrate each finding. They are drawn by the study's seed, whatever they say."""

import json
import random
from collections.abc import Sequence

from generation.models import Trial
from persona_core.database import chunks
from persona_core.text.conversations import readable
from persona_reports.sections.claims import Claim
from persona_reports.sections.outcomes import ENDINGS, UNANSWERED, Outcomes
from persona_reports.sections.types import Example, ExampleReply, Finding, Levels, RatedSection

_EXAMPLES_EACH, _TRIES, _LONGEST_TEXT = 2, 20, 2000


def illustrated(
    claims: Sequence[Claim], outcomes: Outcomes, rated: Sequence[RatedSection]
) -> list[Finding]:
    paired = {part["criterion"] for part in rated if part["unit"] == "pair"}
    drawing = _Drawing(outcomes)
    drawn = [drawing.examples(each, in_pairs=each.criterion in paired) for each in claims]
    wanted = {pk for examples in drawn for example in examples for pk, _, _ in example}
    stored = Trial.objects.select_related("question", "call").defer(
        "call__request", "call__thinking"
    )
    trials = {
        trial.pk: trial for some in chunks(wanted, 900) for trial in stored.filter(id__in=some)
    }

    def example(picks: list[tuple[int, Levels, str]]) -> Example:
        replies = [
            ExampleReply(levels=own, text=_cut(readable(trials[pk].shown())), outcome=outcome)
            for pk, own, outcome in picks
        ]
        return Example(question=_cut(trials[picks[0][0]].question.full_text), replies=replies)

    return [
        Finding(
            kind=each.kind,
            text=each.text,
            robustness=each.robustness,
            levels=each.levels,
            criterion=each.criterion,
            examples=[example(picks) for picks in examples],
        )
        for each, examples in zip(claims, drawn, strict=True)
    ]


class _Drawing:
    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes, design = outcomes, outcomes.design
        self._conditions = dict(
            sorted((_spelt(levels), pk) for pk, levels in outcomes.levels.items())
        )
        self._sides = (
            [{design.pairs.vary: level} for level in design.pairs.levels] if design.pairs else []
        )
        self._rows = outcomes.every_trial.groupby("condition").indices

    def examples(self, claim: Claim, *, in_pairs: bool) -> list[list[tuple[int, Levels, str]]]:
        """Each example's trials: replies to one question, in conditions that differ only as the claim does."""
        if claim.kind == "no difference" or not claim.levels:
            return []
        every, factors = self._outcomes.levels, self._outcomes.design.factors
        wanted = {factor: level for factor, level in claim.levels.items() if factor in factors}
        fitting = [
            pk
            for pk in self._conditions.values()
            if wanted.items() <= every[pk].items() and pk in self._rows
        ]
        changes = [
            change | side
            for change in ({}, *claim.against)
            for side in (self._sides if in_pairs else [{}])
        ]
        dice, found = (
            random.Random(f"{self._outcomes.design.seed} {_spelt(claim.levels)} {claim.criterion}"),
            {},
        )
        questions = self._questions(claim.levels)
        for _ in range(_TRIES if fitting and questions else 0):
            base, question = every[dice.choice(fitting)], dice.choice(questions)
            picks = [
                self._trial({name: (base | change)[name] for name in factors}, question)
                for change in changes
            ]
            if all(picks):
                found[question] = [pick for pick in picks if pick]
            if len(found) == _EXAMPLES_EACH:
                break
        return list(found.values())

    def _questions(self, levels: Levels) -> Sequence[int]:
        places: Sequence[int] = range(self._outcomes.question_count)
        for path, value in levels.items():
            if (name := path.removeprefix("question.")) != path:
                values = self._outcomes.every_attribute()[name]
                places = [place for place in places if values[place] == value]
        return places

    def _trial(self, levels: Levels, question: int) -> tuple[int, Levels, str] | None:
        if (rows := self._rows.get(self._conditions.get(_spelt(levels), 0))) is None:
            return None
        trials = self._outcomes.every_trial
        own = rows[trials["question"].to_numpy()[rows] == question]
        trial, code = min(
            zip(trials["trial"].to_numpy()[own], trials["outcome"].to_numpy()[own], strict=True),
            default=(0, -1),
        )
        return None if ENDINGS[code] in UNANSWERED else (int(trial), levels, ENDINGS[code])


def _spelt(levels: Levels) -> str:
    return json.dumps(levels, sort_keys=True)


def _cut(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} […] {text[-half:]}"
