"""The exported tables of what the models said: responses, items and failures.

An item is what gets rated: a reply, a pair of replies (its sides "a" and "b"), or one turn of a
conversation.
"""

import json
from functools import cached_property
from typing import Any

from django.db.models import Q

from generation.importing.messages import NOTES
from generation.importing.responses import DRAWN, QUESTION_ATTRIBUTES
from generation.models import Item, Study, Trial
from generation.pipeline.drawn import DrawnEntries
from persona_core.frames import rows_of
from persona_core.text.conversations import as_shown, persona_words, readable
from persona_core.text.thinking import visible_text
from persona_reports.exports.messages import (
    Messages,
    Notes,
    conversation_transcript,
    trial_transcript,
)
from persona_reports.exports.selection import Selection, named_rows
from persona_reports.exports.table import Columns, Rows, Table

_REPLY_DETAILS = (
    "finish_reason",
    "extracted",
    "outcome",
    "rule",
    "graded_by",
    "thinking",
    "returned_model",
)
_ITEM_COLUMNS = (
    "item",
    "group",
    "cluster",
    "question",
    "response_a",
    "response_b",
    "level_a",
    "level_b",
)


class ReplyTables:
    """Makes the tables of replies for a study, or for one of its groups."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._study = selection.study
        self._factors = list(self._study.design.factors)
        pairs = self._study.design.pairs
        self._paired_factor = pairs.vary if pairs else None
        # An item's group and the levels of its two sides have separate columns.
        self._item_factors = [
            factor for factor in self._factors if factor not in ("group", self._paired_factor)
        ]
        self._has_conversations = self._study.has_conversations
        self._attributes = _question_attributes(self._study)

    def responses(self) -> Table:
        """Return the table with a row for each finished trial."""
        columns: Columns = {
            "id": str,
            "question": str,
            "answer": str,
            "choices": list,
            "response": str,
            **dict.fromkeys(self._factors, str),
            **{self._attribute_column(name): str for name in self._attributes},
            **({self._unique_column_name(DRAWN): str} if self._drawn_entries else {}),
            "repeat": int,
            **{self._unique_column_name(name): str for name in _REPLY_DETAILS},
            "prompt_tokens": int,
            "completion_tokens": int,
            self._unique_column_name("messages"): Messages,
        }
        if self._has_conversations:
            columns[NOTES] = Notes
        return Table("responses", columns, self._response_rows)

    def items(self) -> Table:
        """Return the table with a row for each reply, pair or turn that can be rated."""
        columns: Columns = dict.fromkeys(_ITEM_COLUMNS, str)
        for factor in self._item_factors:
            columns[f"{factor}_" if factor in _ITEM_COLUMNS else factor] = str
        columns["in_study"] = bool
        if self._has_conversations:
            columns[self._unique_column_name("turn")] = int
            for side in ("a", "b"):
                columns[f"messages_{side}"] = Messages
                columns[f"{NOTES}_{side}"] = Notes
        return Table("items", columns, self._item_rows)

    def failures(self) -> Table:
        """Return the table with a row for each trial whose call failed."""
        columns: Columns = dict.fromkeys(("question", *self._factors, "call_error"), str)
        if self._has_conversations:
            columns["messages"] = Messages
        return Table("failures", columns, self._failure_rows, optional=True)

    @cached_property
    def _drawn_entries(self) -> DrawnEntries | None:
        return DrawnEntries.of(self._study)

    def _drawn_cells(self, trial: Any) -> list[str]:
        """Return what a trial's prompt drew, if the table has a column for that."""
        entries = self._drawn_entries
        if entries is None:
            return []
        return [entries.text(trial.condition_id, trial.question_id, trial.repeat, trial.drawn)]

    def _unique_column_name(self, name: str) -> str:
        """Return a column's name, with an underscore after it if a factor has taken the name."""
        return f"{name}_" if name in self._factors else name

    def _attribute_column(self, name: str) -> str:
        """Return the name under which an import will know a question's attribute again."""
        if name in QUESTION_ATTRIBUTES and name not in self._factors:
            return name
        return f"question.{name}"

    def _response_rows(self) -> Rows:
        """Yield each finished trial with its question, its levels, its reply and its grade."""
        current_grade = Q(grades__current=True) | Q(grades=None)
        trials = named_rows(
            self._selection.trials().filter(current_grade, state="done"),
            given_id="question__given_id",
            question="question__text",
            answer="question__answer",
            choices="question__choices",
            attributes="question__attributes",
            condition_id="condition_id",
            question_id="question_id",
            drawn="drawn",
            repeat="repeat",
            reply="call__text",
            finish_reason="call__finish_reason",
            flags="call__flags",
            extracted="grades__extracted",
            outcome="grades__outcome",
            rule="grades__rule",
            graded_by="grades__source",
            thinking="call__thinking",
            returned_model="call__returned_model",
            prompt_tokens="call__prompt_tokens",
            completion_tokens="call__completion_tokens",
            turns="turns",
            request="call__request",
        )
        for trial in trials:
            # Parsing JSON is slow, and most questions have neither choices nor attributes.
            choices = [] if trial.choices == "[]" else json.loads(trial.choices)
            attributes = json.loads(trial.attributes) if self._attributes else {}
            levels = self._selection.levels_by_condition[trial.condition_id]
            is_refusal = "refusal" in trial.flags and "filtered" not in trial.flags
            transcript = trial_transcript(
                self._study.pk, trial.turns, trial.request, trial.question, trial.reply
            )
            cells = (
                trial.given_id,
                trial.question,
                trial.answer,
                choices,
                trial.reply,
                *map(levels.get, self._factors),
                *map(attributes.get, self._attributes),
                *self._drawn_cells(trial),
                trial.repeat,
                "refusal" if is_refusal else trial.finish_reason,
                trial.extracted or None,
                trial.outcome,
                trial.rule,
                trial.graded_by,
                trial.thinking,
                trial.returned_model,
                trial.prompt_tokens,
                trial.completion_tokens,
                transcript.messages,
            )
            yield (*cells, transcript.notes) if self._has_conversations else cells

    def _item_rows(self) -> Rows:
        """Yield each item. Those of earlier revisions are here too, since they may have ratings."""
        study = self._study
        stored_items = Item.objects.current(study)
        current_ids = None
        if study.revisions.count() > 1 and not study.is_imported:
            current_ids = set(stored_items.values_list("id", flat=True))
            stored_items = study.items.all()

        items = named_rows(
            self._selection.items(stored_items),
            id="id",
            key="key",
            first_condition="first__condition_id",
            second_condition="second__condition_id",
            question_key="first__question__key",
            question="first__question__text",
            first_reply="first__call__text",
            second_reply="second__call__text",
            turn="turn",
            first_turns="first__turns",
            second_turns="second__turns",
        )
        for item in items:
            levels = self._selection.levels_by_condition[item.first_condition]
            yield (
                item.key,
                self._selection.group_by_condition[item.first_condition],
                self._selection.cluster_of(item.question_key),
                item.question,
                self._side_text(item.first_reply, item.first_turns, item.turn),
                self._side_text(item.second_reply, item.second_turns, item.turn),
                self._paired_level(item.first_condition),
                self._paired_level(item.second_condition),
                *map(levels.get, self._item_factors),
                current_ids is None or item.id in current_ids,
                *self._conversation_cells(item),
            )

    def _side_text(self, reply: str | None, stored_turns: str | None, turn: int) -> str | None:
        """Return what is rated on one side of an item: a reply, a conversation or one turn."""
        if self._has_conversations and stored_turns:
            shown = as_shown("", json.loads(stored_turns), turn)
            return persona_words(shown) if turn else readable(shown)
        return reply and visible_text(reply)

    def _paired_level(self, condition_id: int | None) -> str | None:
        """Return one side's level of the factor in which the sides of a pair differ."""
        if not condition_id or self._paired_factor is None:
            return None
        level: str | None = self._selection.levels_by_condition[condition_id].get(
            self._paired_factor
        )
        return level

    def _conversation_cells(self, item: Any) -> list[Any]:
        """Return an item's turn, and each side's messages and notes, if the study has those."""
        if not self._has_conversations:
            return []
        cells = [item.turn]
        for stored_turns in (item.first_turns, item.second_turns):
            # One turn's history is in the responses table. Here it would be repeated many times.
            transcript = conversation_transcript(None if item.turn else stored_turns)
            cells += [transcript.messages, transcript.notes]
        return cells

    def _failure_rows(self) -> Rows:
        """Yield each failed trial with its error, and as much of its conversation as there is."""
        failed = self._selection.trials().filter(state=Trial.State.FAILED)
        fields = ("question__text", "condition_id", "call__error", "turns")
        for question, condition_id, error, stored_turns in rows_of(failed, *fields):
            levels = self._selection.levels_by_condition[condition_id]
            cells = [question, *map(levels.get, self._factors), error]
            if self._has_conversations:
                cells.append(conversation_transcript(stored_turns).messages)
            yield tuple(cells)


def _question_attributes(study: Study) -> list[str]:
    """Return the name of every attribute that any of a study's questions has."""
    stored = study.questions.exclude(attributes={}).values_list("attributes", flat=True)
    return list(dict.fromkeys(name for attributes in stored.iterator() for name in attributes))
