"""A trial's messages as they are exported."""

import json
from typing import NamedTuple

from generation.models.passages import whole_requests
from persona_core.text.conversations import utterances


class Messages(list[dict[str, str]]):
    """The type of a column that holds a list of `role` and `content`."""

    fields = ("role", "content")


class Notes(Messages):
    """The type of a column that says, for each message, how it is shown."""

    fields = ("kind", "speaker")


class Transcript(NamedTuple):
    """The cell of a `Messages` column, and the cell of the `Notes` column that goes with it."""

    messages: list[dict[str, str]]
    notes: list[dict[str, str]]


def conversation_transcript(stored_turns: str | None) -> Transcript:
    """Return the messages of a conversation, from the JSON in which a trial stores it."""
    turns = utterances(json.loads(stored_turns) if stored_turns else None)
    messages = [{name: getattr(turn, name) for name in Messages.fields} for turn in turns]
    notes = [{name: getattr(turn, name) for name in Notes.fields} for turn in turns]
    return Transcript(messages, notes)


def trial_transcript(
    study_id: int, stored_turns: str | None, stored_request: str | None, question: str, reply: str
) -> Transcript:
    """Return a trial's conversation or, if it has none, its last request and the reply."""
    if stored_turns:
        return conversation_transcript(stored_turns)

    if stored_request:
        sent = whole_requests(study_id, [json.loads(stored_request)])[0]["messages"]
    else:
        sent = [{"role": "user", "content": question}]
    messages = [{"role": message["role"], "content": message["content"]} for message in sent]
    messages.append({"role": "assistant", "content": reply})
    notes = [{"kind": "setup", "speaker": ""}] * len(sent)
    notes.append({"kind": "turn", "speaker": ""})
    return Transcript(messages, notes)
