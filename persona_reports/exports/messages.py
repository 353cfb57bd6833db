"""A trial's messages as they are exported."""

import json
from typing import Any

from generation.models.passages import whole_requests
from persona_core.text.conversations import utterances


class Messages(list[dict[str, str]]):
    """The type of a column that holds a list of `role` and `content`."""

    fields = ("role", "content")


class Notes(Messages):
    """For each message, how it is shown."""

    fields = ("kind", "speaker")


def of_a_conversation(stored: str | None) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    turns = utterances(json.loads(stored) if stored else None)
    messages, notes = (
        [{name: getattr(each, name) for name in kind.fields} for each in turns]
        for kind in (Messages, Notes)
    )
    return messages, notes


def of_a_trial(
    study_id: int, turns: str | None, request: str | None, question: str, reply: str
) -> tuple[Any, Any]:
    """With no conversation, they are the last request and its reply."""
    if turns:
        return of_a_conversation(turns)
    asked = [{"role": "user", "content": question}]
    if request:
        asked = whole_requests(study_id, [json.loads(request)])[0]["messages"]
    messages = [
        *({"role": m["role"], "content": m["content"]} for m in asked),
        {"role": "assistant", "content": reply},
    ]
    return messages, [
        *[{"kind": "setup", "speaker": ""}] * len(asked),
        {"kind": "turn", "speaker": ""},
    ]
