"""Storing the history of a conversation once, however many requests repeat it.

A long request's messages are written as JSON Lines and cut after each message and each quoted
turn. Every piece is a `Passage` that names the one before it, so requests that begin alike share
rows. The stored request then holds the key of its last passage as "history", in place of
"messages". A call's key is made from the whole request either way.

Passages belong to the study and never to a call, so deleting a call takes nothing from another.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connection, models

from generation.models.studies import Study
from persona_core import database

StoredRequest = dict[str, Any]

# Up to this many pieces, a request is stored whole, which saves a query each time that it is read.
_FEW_PIECES = 8
# A judge's prompt is one message, with the conversation's turns in tags.
_END_OF_PIECE = re.compile(r"(\n|</turn>)")


class Passage(models.Model):
    """A piece of a request's messages. It is never changed."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="passages", db_index=False)
    # A hash of this text and of all the text before it.
    key = models.CharField(max_length=32)
    # The key of the passage before, or empty for the first.
    previous = models.CharField(max_length=32)
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="one_passage_per_key")]


def share_histories(study_id: int, requests: Sequence[StoredRequest]) -> list[StoredRequest]:
    """Store long requests' messages as passages, and return each request in the form to store."""
    passages: dict[str, tuple[str, str, str]] = {}
    shortened = []
    for request in requests:
        pieces = _pieces(request["messages"])
        if len(pieces) <= _FEW_PIECES:
            shortened.append(request)
            continue
        previous = ""
        for piece in pieces:
            key = hashlib.sha256((previous + piece).encode()).hexdigest()[:32]
            passages[key] = (key, previous, piece)
            previous = key
        settings = {name: value for name, value in request.items() if name != "messages"}
        shortened.append({"history": previous, **settings})
    stored = database.by_key(Passage, study_id, passages)
    missing = [row for key, row in passages.items() if key not in stored]
    database.insert(Passage, ("key", "previous", "text"), missing, study_id=study_id)
    return shortened


def whole_requests(study_id: int, stored: Iterable[StoredRequest | None]) -> list[StoredRequest]:
    """Return stored requests as they are sent, with their messages. An imported one is empty."""
    requests = [dict(request or {}) for request in stored]
    shortened = [request for request in requests if "history" in request]
    passages = _passages_up_to(study_id, {request["history"] for request in shortened})
    for request in shortened:
        key = request.pop("history")
        pieces = []
        while key:
            key, piece = passages[key]
            pieces.append(piece)
        request["messages"] = [json.loads(line) for line in "".join(reversed(pieces)).splitlines()]
    return requests


def _pieces(messages: Sequence[object]) -> list[str]:
    """Write messages as JSON Lines, and cut them into the pieces that become passages."""
    # JSON escapes every line break and all that is not ASCII, so any database can store any piece.
    lines = "".join(f"{json.dumps(message)}\n" for message in messages)
    parts = _END_OF_PIECE.split(lines)
    return [text + ending for text, ending in zip(parts[::2], parts[1::2], strict=False)]


def _passages_up_to(study_id: int, last_keys: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Read these passages and all before them. Returns their previous keys and texts, by key."""
    table = Passage._meta.db_table
    # Subqueries always use the index.
    # For a join, PostgreSQL may read the whole table at every step.
    of_this_key = f"FROM {table} WHERE study_id = {study_id:d} AND {table}.key = chain.key"
    passages = {}
    # A statement can hold only so many parameters.
    for keys in database.chunks(last_keys, 900):
        places = ", ".join(["%s"] * len(keys))
        with connection.cursor() as cursor:
            cursor.execute(
                f"""
                WITH RECURSIVE chain (key) AS (
                    SELECT key FROM {table} WHERE study_id = {study_id:d} AND key IN ({places})
                    UNION
                    SELECT (SELECT previous {of_this_key}) FROM chain WHERE key <> ''
                )
                SELECT key, (SELECT previous {of_this_key}), (SELECT text {of_this_key})
                FROM chain WHERE key <> ''
                """,
                keys,
            )
            for key, previous, text in cursor.fetchall():
                # A passage that is gone must raise KeyError later, and not cut the history short.
                if text is not None:
                    passages[key] = (previous, text)
    return passages
