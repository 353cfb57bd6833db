"""The first pass of an import: check the whole file, and spool it so that memory stays flat.

To spool is to copy the checked rows to a temporary file, from which the second pass inserts them.
"""

import hashlib
import marshal
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from generation.importing.messages import as_stored
from generation.importing.options import GROUP, SIDE, SIDES, ImportOptions
from generation.importing.pairs import read_pairs
from generation.importing.responses import NO_SHARED_QUESTION_CURE, read_responses
from generation.studyfile.checks import MAX_CONDITIONS
from generation.studyfile.questions import question_key
from generation.studyfile.recipes import condition_key
from generation.studyfile.spec import MODEL_FACTOR
from persona_core.advice import Advice, Option, Place
from persona_core.errors import FoilError
from persona_core.tables.rows import PairRow, QuestionRow, ResponseRow
from persona_core.text.conversations import Utterance
from persona_measures.measures.grading.graders import AUTO, GRADERS

# Each commit rewrites many index pages, so a chunk is as large as waiting raters can bear.
_CHUNK_CHARACTERS = 4_000_000
# A short row counts as this long, since it still takes time to insert.
_MIN_ROW_CHARACTERS = 1000


class SpooledReply(NamedTuple):
    """One reply, with the keys of its call and its condition."""

    key: str
    condition: str
    repeat: int
    text: str
    finish_reason: str
    # A person's or a model's grade from an export: its source, outcome, answer and rule.
    ruling: tuple[str, ...] = ()
    error: str = ""
    # As JSON: a conversation's turns, or the messages before a single reply.
    turns: str | None = None
    request: str | None = None
    drawn: str = ""


class Entry(NamedTuple):
    """One row of the file: a reply or a ready-made pair, with any key for its item."""

    question_key: str
    question: QuestionRow
    replies: tuple[SpooledReply, ...]
    item: str = ""


class _SeenKeys:
    """Counts keys in a temporary file, so that a huge import needs no more memory than a small."""

    def __init__(self) -> None:
        # Python's SQLite spills an unnamed database to disk. Foil's would keep it all in memory.
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE seen (key TEXT PRIMARY KEY, count INTEGER, content INTEGER) WITHOUT ROWID"
        )

    def close(self) -> None:
        """Delete the temporary file."""
        self._database.close()

    def add(self, key: str, content: int = 0) -> tuple[int, int]:
        """Note a key. Returns how often it came before, and the `content` that it first had.

        `content` is a hash of whatever the key stands for, to tell a repeat from a clash.
        """
        execute = self._database.execute
        if execute("INSERT OR IGNORE INTO seen VALUES (?, 0, ?)", (key, content)).rowcount:
            return 0, content
        execute("UPDATE seen SET count = count + 1 WHERE key = ?", (key,))
        stored = execute("SELECT count, content FROM seen WHERE key = ?", (key,))
        count, first_content = stored.fetchone()
        return count, first_content

    def is_repeated(self, key: str) -> bool:
        """Note a key, and tell whether it came before."""
        count, _ = self.add(key)
        return count > 0


class Spool:
    """A file's entries, which are read and checked once and can then be read again from disk."""

    def __init__(self, path: Path, options: ImportOptions) -> None:
        self.name = options.file_name or str(path)
        # The levels of each condition that has been found, by the condition's key.
        self.levels: dict[str, dict[str, str]] = {}
        self._path = path
        self._options = options
        self._condition_keys: dict[tuple[str, ...], str] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._chunk_count = 0

    def close(self) -> None:
        """Delete what was spooled."""
        self._file.close()

    def read(self, *, pairs: bool) -> Iterator[list[Entry]]:
        """Read and check the file, and yield its entries in chunks as they are spooled."""
        with closing(_SeenKeys()) as seen_keys:
            entries = self._pairs(seen_keys) if pairs else self._responses(seen_keys)
            for chunk in _in_chunks(entries):
                marshal.dump(_packed(chunk), self._file)
                self._chunk_count += 1
                yield chunk

    def replay(self) -> Iterator[list[Entry]]:
        """Yield the same chunks from the spool."""
        self._file.seek(0)
        for _ in range(self._chunk_count):
            yield _unpacked(marshal.load(self._file))

    def _responses(self, seen_keys: _SeenKeys) -> Iterator[Entry]:
        """Yield an entry for each reply, and remark on it if no two conditions share a question."""
        options = self._options
        intake = replace(options.intake, objection=GRADERS.get(options.grader or AUTO).objection)
        rows = read_responses(
            self._path,
            factors=[factor for factor in options.factors if factor != MODEL_FACTOR],
            columns=options.columns,
            name=options.file_name,
            intake=intake,
        )
        share_a_question = False
        for row in rows:
            entry = self._entry_for_reply(row, seen_keys)
            if not share_a_question:
                condition = hash(entry.replies[0].condition)
                _, first_condition = seen_keys.add(entry.question_key, condition)
                share_a_question = first_condition != condition
            yield entry
        if len(self.levels) > 1 and not share_a_question:
            cause = "The conditions share no question, so they cannot be compared. "
            intake.remark(Advice(cause, NO_SHARED_QUESTION_CURE))

    def _entry_for_reply(self, row: ResponseRow, seen_keys: _SeenKeys) -> Entry:
        """Turn a row into an entry, and refuse one that repeats an earlier row's trial or id.

        A row that does not say which repeat it is gets the next number.
        """
        question = question_key(row.question)
        condition = self._condition({MODEL_FACTOR: row.model or self._options.model} | row.levels)
        repeat = row.repeat
        if repeat is None:
            repeat, _ = seen_keys.add(condition + question)
        reply = _reply(condition, question, repeat, row.response, row.finish_reason or "")
        if seen_keys.is_repeated(reply.key):
            raise FoilError(
                Place(self.name, row.line),
                ": an earlier row has the same question, levels and repeat. "
                "Name the column that tells them apart in ",
                Option("factors"),
                ", or remove one.",
            )
        reply = _with_messages(reply, row.turns, row.question.text)
        if row.ruling or row.error or row.drawn:
            reply = reply._replace(ruling=row.ruling, error=row.error, drawn=row.drawn)
        if row.item and seen_keys.is_repeated(f"item {row.item}"):
            raise FoilError(
                Place(self.name, row.line),
                f": an earlier reply has the id '{row.item}'. Change one.",
            )
        return Entry(question, row.question, (reply,), "" if row.error else row.item)

    def _pairs(self, seen_keys: _SeenKeys) -> Iterator[Entry]:
        """Yield an entry for each distinct ready-made pair."""
        options = self._options
        rows = read_pairs(
            self._path, columns=options.columns, name=options.file_name, intake=options.intake
        )
        conditions_by_group: dict[str, list[str]] = {}
        # Neighbouring rows often have the same question, whose key is then worked out once.
        last_question = ""
        key = ""
        for row in rows:
            item = self._id_of_new_pair(row, seen_keys)
            if item is None:
                continue
            group = row.group or "all"
            if group not in conditions_by_group:
                levels = {MODEL_FACTOR: options.model, GROUP: group}
                sides = [self._condition(levels | {SIDE: side}) for side in SIDES]
                conditions_by_group[group] = sides
            question = QuestionRow(row.question, answer="", line=row.line)
            if row.question != last_question:
                last_question = row.question
                key = question_key(question)
            yield Entry(key, question, _sides(row, conditions_by_group[group], key, item), item)

    def _id_of_new_pair(self, row: PairRow, seen_keys: _SeenKeys) -> str | None:
        """Return a pair's id, or None if the pair came before, as it does once for each rating.

        Raises FoilError if a different pair had the same id.
        """
        texts = (row.question, row.first, row.second, row.group, *map(str, row.turns))
        item = row.id or f"i{_digest(*texts)[:19]}"
        content = hash(texts)
        times_seen, first_content = seen_keys.add(item, content)
        if first_content != content:
            raise FoilError(
                Place(self.name, row.line), f": an earlier pair has the id '{item}'. Change one."
            )
        return None if times_seen else item

    def _condition(self, levels: dict[str, str]) -> str:
        """Return the key of the condition with these levels, and note it if it is new."""
        level_names = tuple(levels.values())
        if level_names not in self._condition_keys:
            if len(self._condition_keys) == MAX_CONDITIONS:
                raise FoilError(
                    f"The factors make over {MAX_CONDITIONS:,} conditions, the limit. Check ",
                    Option("factors"),
                    ".",
                )
            key = condition_key(levels, None)
            self._condition_keys[level_names] = key
            self.levels[key] = levels
        return self._condition_keys[level_names]


def _sides(
    row: PairRow, conditions: list[str], question: str, item: str
) -> tuple[SpooledReply, SpooledReply]:
    """Return the two replies of a ready-made pair, under the conditions of its two sides."""
    # Pairs on one question differ by their id, whichever file or order they come in. So the id's
    # hash serves as the repeat, cut to the 31 bits that the column holds.
    repeat = int(_digest(item)[:8], 16) >> 1
    first = _reply(conditions[0], question, repeat, row.first, "")
    second = _reply(conditions[1], question, repeat, row.second, "")
    if row.turns:
        first = _with_messages(first, row.turns[0], row.question)
        second = _with_messages(second, row.turns[1], row.question)
    return first, second


def _packed(chunk: list[Entry]) -> bytes:
    """Serialise entries as plain tuples. Pickling the objects takes several times as long."""
    rows = []
    for entry in chunk:
        question_fields = tuple(vars(entry.question).values())
        rows.append((entry.question_key, question_fields, [*map(tuple, entry.replies)], entry.item))
    # Version 2 of the format is quicker, since it does not look for objects that occur twice.
    return marshal.dumps(rows, 2)


def _unpacked(data: bytes) -> list[Entry]:
    """Read back the entries that `_packed` wrote."""
    return [
        Entry(key, QuestionRow(*question_fields), tuple(map(SpooledReply._make, replies)), item)
        for key, question_fields, replies, item in marshal.loads(data)
    ]


def _in_chunks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Group entries into chunks with about the same amount of text."""
    chunk = []
    chunk_size = 0
    for entry in entries:
        chunk.append(entry)
        size = len(entry.question.text)
        for reply in entry.replies:
            size += len(reply.text) + len(reply.turns or reply.request or "")
        chunk_size += max(size, _MIN_ROW_CHARACTERS)
        if chunk_size > _CHUNK_CHARACTERS:
            yield chunk
            chunk = []
            chunk_size = 0
    if chunk:
        yield chunk


def reply_count(entries: Iterable[Entry]) -> int:
    """Count the replies in some entries, of which a pair has two."""
    return sum(len(entry.replies) for entry in entries)


def reply_key(condition: str, question: str, repeat: int) -> str:
    """Return the key of an imported reply's call.

    It begins as its question's does, so that a question's replies share a page of the index.
    """
    return question[:8] + _digest("imported", condition, question, str(repeat))[:24]


def _reply(
    condition: str, question: str, repeat: int, text: str, finish_reason: str
) -> SpooledReply:
    return SpooledReply(
        reply_key(condition, question, repeat), condition, repeat, text, finish_reason
    )


def _with_messages(
    reply: SpooledReply, turns: tuple[Utterance, ...], question: str
) -> SpooledReply:
    """Add to a reply the conversation that it ends, or the messages that came before it."""
    if not turns:
        return reply
    stored_turns, request = as_stored(turns, question)
    return reply._replace(turns=stored_turns, request=request)


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]
