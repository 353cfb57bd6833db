"""The first pass of an import: check the whole file, and spool it to disk so that memory stays flat."""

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
from generation.importing.responses import NO_SHARED_QUESTION_CURE, read_pairs, read_responses
from generation.studyfile.checks import MAX_CONDITIONS
from generation.studyfile.questions import question_key
from generation.studyfile.recipes import condition_key
from generation.studyfile.spec import MODEL_FACTOR
from persona_core.advice import Advice, Option, Place
from persona_core.errors import FoilError
from persona_core.tables.rows import QuestionRow
from persona_core.text.conversations import Utterance
from persona_measures.measures.grading.graders import AUTO, GRADERS

# Each commit rewrites many index pages, so a chunk is as large as waiting raters can bear.
_CHUNK_CHARACTERS = 4_000_000
_LEAST_ROW_CHARACTERS = 1000


class SpooledReply(NamedTuple):
    key: str
    condition: str
    repeat: int
    text: str
    finish_reason: str
    ruling: tuple[str, ...] = ()
    error: str = ""
    # As JSON: a conversation's turns, or the messages before a single reply.
    turns: str | None = None
    request: str | None = None


class Entry(NamedTuple):
    """One row of the file: a reply or a ready-made pair, with any key that the file gives its item."""

    question_key: str
    question: QuestionRow
    replies: tuple[SpooledReply, ...]
    item: str = ""


class Spool:
    def __init__(self, path: Path, options: ImportOptions) -> None:
        self.name = options.file_name or str(path)
        self.levels: dict[str, dict[str, str]] = {}
        self._path, self._options = path, options
        self._keys: dict[tuple[str, ...], str] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._chunks = 0

    def close(self) -> None:
        self._file.close()

    def read(self, *, pairs: bool) -> Iterator[list[Entry]]:
        # An unnamed database lives in a temporary file.
        # Python's own SQLite spills this scratch table to a nameless file. Foil's would keep all of it in memory.
        with closing(sqlite3.connect("")) as seen:
            seen.execute(
                "CREATE TABLE seen (key TEXT PRIMARY KEY, count INTEGER, content INTEGER) WITHOUT ROWID"
            )
            for chunk in _in_chunks(self._pairs(seen) if pairs else self._responses(seen)):
                # As plain tuples: pickling the objects takes several times as long.
                plain = [
                    (
                        e.question_key,
                        (*vars(e.question).values(),),
                        [*map(tuple, e.replies)],
                        e.item,
                    )
                    for e in chunk
                ]
                marshal.dump(marshal.dumps(plain, 2), self._file)
                self._chunks += 1
                yield chunk

    def again(self) -> Iterator[list[Entry]]:
        self._file.seek(0)
        for _ in range(self._chunks):
            plain = marshal.loads(marshal.load(self._file))
            yield [
                Entry(key, QuestionRow(*asked), tuple(map(SpooledReply._make, replies)), item)
                for key, asked, replies, item in plain
            ]

    def _responses(self, seen: sqlite3.Connection) -> Iterable[Entry]:
        options = self._options
        factors = [factor for factor in options.factors if factor != MODEL_FACTOR]
        intake, shared = (
            replace(options.intake, objection=GRADERS.get(options.grader or AUTO).objection),
            False,
        )
        for row in read_responses(
            self._path,
            factors=factors,
            columns=options.columns,
            name=options.file_name,
            intake=intake,
        ):
            question = question_key(row.question)
            condition = self._condition({MODEL_FACTOR: row.model or options.model} | row.levels)
            repeat = _count(seen, condition + question)[0] if row.repeat is None else row.repeat
            reply = _reply(condition, question, repeat, row.response, row.finish_reason or "")
            if _count(seen, reply.key)[0]:
                raise FoilError(
                    Place(self.name, row.line),
                    ": an earlier row has the same question, levels and repeat. "
                    "Name the column that tells them apart in ",
                    Option("factors"),
                    ", or remove one.",
                )
            shared = shared or _count(seen, question, hash(condition))[1] != hash(condition)
            reply = _with_messages(reply, row.turns, row.question.text)
            if row.ruling or row.error:
                reply = reply._replace(ruling=row.ruling, error=row.error)
            if row.item and _count(seen, f"item {row.item}")[0]:
                raise FoilError(
                    Place(self.name, row.line),
                    f": an earlier reply has the id '{row.item}'. Change one.",
                )
            yield Entry(question, row.question, (reply,), "" if row.error else row.item)
        if len(self.levels) > 1 and not shared:
            intake.remark(
                Advice(
                    "The conditions share no question, so they cannot be compared. ",
                    NO_SHARED_QUESTION_CURE,
                )
            )

    def _pairs(self, seen: sqlite3.Connection) -> Iterable[Entry]:
        sides: dict[str, list[str]] = {}
        asked = key = ""
        for row in read_pairs(
            self._path,
            columns=self._options.columns,
            name=self._options.file_name,
            intake=self._options.intake,
        ):
            texts = row.question, row.first, row.second, row.group, *map(str, row.turns)
            item, content = row.id or f"i{_digest(*texts)[:19]}", hash(texts)
            times_seen, first_content = _count(seen, item, content)
            if first_content != content:
                raise FoilError(
                    Place(self.name, row.line),
                    f": an earlier pair has the id '{item}'. Change one.",
                )
            # An export of ratings repeats each pair once per rating.
            if times_seen:
                continue
            question, group = (
                QuestionRow(row.question, answer="", line=row.line),
                row.group or "all",
            )
            if group not in sides:
                levels = {MODEL_FACTOR: self._options.model, GROUP: group}
                sides[group] = [self._condition(levels | {SIDE: side}) for side in SIDES]
            # Pairs on one question differ by their id, whichever file or order they come in.
            if row.question != asked:
                asked, key = row.question, question_key(question)
            repeat, (a, b) = int(_digest(item)[:8], 16) >> 1, sides[group]
            replies: Iterable[SpooledReply] = (
                _reply(a, key, repeat, row.first, ""),
                _reply(b, key, repeat, row.second, ""),
            )
            if row.turns:
                replies = map(_with_messages, replies, row.turns, [row.question] * 2)
            yield Entry(key, question, tuple(replies), item)

    def _condition(self, levels: dict[str, str]) -> str:
        if (known := tuple(levels.values())) not in self._keys:
            if len(self._keys) == MAX_CONDITIONS:
                raise FoilError(
                    f"The factors make over {MAX_CONDITIONS:,} conditions, the limit. Check ",
                    Option("factors"),
                    ".",
                )
            self._keys[known] = condition_key(levels, None)
            self.levels[self._keys[known]] = levels
        return self._keys[known]


def _in_chunks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    chunk, size = [], 0
    for entry in entries:
        chunk.append(entry)
        texts = (
            len(reply.text) + len(reply.turns or reply.request or "") for reply in entry.replies
        )
        size += max(len(entry.question.text) + sum(texts), _LEAST_ROW_CHARACTERS)
        if size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def reply_key(condition: str, question: str, repeat: int) -> str:
    """It begins as its question's does, so that a question's replies go into one page of the index."""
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
    stored, request = as_stored(turns, question) if turns else (None, None)
    return reply._replace(turns=stored, request=request) if stored or request else reply


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]


def _count(seen: sqlite3.Connection, key: str, content: int = 0) -> tuple[int, int]:
    """How often the key came before, and its content's hash the first time."""
    if seen.execute("INSERT OR IGNORE INTO seen VALUES (?, 0, ?)", (key, content)).rowcount:
        return 0, content
    seen.execute("UPDATE seen SET count = count + 1 WHERE key = ?", (key,))
    count, first_content = seen.execute(
        "SELECT count, content FROM seen WHERE key = ?", (key,)
    ).fetchone()
    return count, first_content
