"""The entries that a study's prompts took with the filter `draw`, such as a persona's name.

They follow from each trial's recipe, question and repeat. Only imported trials have them stored.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import pandas as pd

from generation.models import Question, Study, Trial
from generation.studyfile.recipes import Recipe, draw_seed, names_a_level
from generation.studyfile.template_values import Draw, PromptError, Values, drawn_position
from generation.studyfile.templates import draws

_SEPARATOR = " · "


def drawn_entries(study: Study) -> "pd.Series[str] | None":
    """Return the drawn text of each current trial, by its id, or None if no prompt draws.

    The text is empty where a trial draws nothing. An imported study has what its files gave.
    """
    finder = DrawnEntries.of(study)
    if finder is None:
        return None
    trials = Trial.objects.current(study).order_by("id")
    trial_ids = []
    texts = []
    rows = trials.values_list("id", "condition_id", "question_id", "repeat", "drawn")
    for trial_id, condition_id, question_id, repeat, stored in rows.iterator(chunk_size=20_000):
        trial_ids.append(trial_id)
        texts.append(finder.text(condition_id, question_id, repeat, stored))
    return pd.Series(texts, index=pd.Index(trial_ids, dtype="int64"), dtype=object, name="drawn")


class DrawnEntries:
    """Works out what a study's trials drew.

    Most conditions draw from the same lists every time. Their prompts are filled in once, to find
    those lists, and only the positions are worked out for each trial.
    """

    def __init__(self, study: Study, recipes: dict[int, Recipe], drawing: set[int]) -> None:
        self._recipes = recipes
        self._drawing_questions = drawing
        self._questions = study.questions.exclude(position=None).in_bulk() if recipes else {}
        self._varying = {pk for pk, recipe in recipes.items() if not recipe.draws_from_fixed_lists}
        self._fixed_lists: dict[int, list[list[str]]] = {}
        self._position = cache(drawn_position)

    @classmethod
    def of(cls, study: Study) -> "DrawnEntries | None":
        """Prepare for a study, or return None if none of its prompts or questions draws."""
        if study.is_imported:
            has_entries = study.trials.filter(drawn__isnull=False).exists()
            return cls(study, {}, set()) if has_entries else None
        drawing_questions = _drawing_questions(study)
        assert study.revision is not None
        if not drawing_questions and "draw" not in study.revision.spec:
            return None
        stored = study.conditions.exclude(position=None).values_list("id", "recipe")
        recipes = {pk: Recipe(**(recipe or {})) for pk, recipe in stored}
        if not drawing_questions and not any(recipe.uses_draw for recipe in recipes.values()):
            return None
        return cls(study, recipes, drawing_questions)

    def text(self, condition_id: int, question_id: int, repeat: int, stored: str | None) -> str:
        """Return what one current trial drew. `stored` is the trial's own field `drawn`."""
        if not self._recipes:
            return stored or ""
        recipe = self._recipes[condition_id]
        question = self._questions[question_id]
        # A prompt that cannot be filled in was never sent, so it drew nothing.
        with suppress(PromptError):
            if condition_id in self._varying or question_id in self._drawing_questions:
                made = recipe.draws_made(question, repeat)
                return _joined(_as_text(draw.entries[draw.position]) for draw in made)
            if condition_id not in self._fixed_lists:
                self._fixed_lists[condition_id] = _lists(recipe.draws_made(question, repeat))
            seed = draw_seed(recipe.seed, question.text, repeat)
            lists = self._fixed_lists[condition_id]
            return _joined(entries[self._position(seed, len(entries))] for entries in lists)
        return ""


def _drawing_questions(study: Study) -> set[int]:
    """Return the ids of the study's questions that are templates which draw."""
    candidates = Question.objects.filter(study=study, answer="", text__contains="draw")
    return {
        question.pk
        for question in candidates.filter(text__contains="{").exclude(position=None)
        if names_a_level(question, study.design.factors) and draws(question.text)
    }


def _lists(made: Sequence[Draw]) -> list[list[str]]:
    """Return the lists that were drawn from, with each entry as text."""
    return [[_as_text(entry) for entry in draw.entries] for draw in made]


def _as_text(entry: Any) -> str:
    """Return a list's entry as text. One with attributes goes by its text or its name."""
    if isinstance(entry, dict):
        return str(Values(entry)) or json.dumps(entry, ensure_ascii=False, sort_keys=True)
    return str(entry)


def _joined(texts: Iterable[str]) -> str:
    """Join a trial's entries. One that is drawn in two places is given once."""
    return _SEPARATOR.join(dict.fromkeys(texts))
