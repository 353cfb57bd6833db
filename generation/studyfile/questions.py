"""The questions that a study file names."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from generation.studyfile.problems import generated
from generation.studyfile.spec import Origin, QuestionSource
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_core.tables.hub import load_hub_questions
from persona_core.tables.intake import AsRead, Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import read_questions
from persona_core.tables.rows import QuestionRow
from persona_measures.measures.grading.graders import AUTO, GRADERS, Asked

# Ends the name of a file that holds questions just as they were stored, so they keep their keys.
STORED_SUFFIX = ".stored"


@dataclass(frozen=True)
class QuestionSet:
    """The questions that a study asks, and an account of those that its sources hold."""

    # By key, in the order in which they are asked.
    rows: dict[str, QuestionRow]
    # How many different questions there were before the limit, and how many rows repeated one.
    available: int
    repeated: int
    # How the columns of a file were read, if the questions came from one.
    read: AsRead | None = None


def question_key(question: Asked) -> str:
    """Return the key by which a question is known, wherever it was read from."""
    return content_key(
        "question", [question.text, list(question.choices), question.answer, question.attributes]
    )


def load_questions(
    source: QuestionSource,
    folder: Path,
    seed: int,
    grader: str = AUTO,
    placed: Collection[str] = (),
) -> QuestionSet:
    """Read a study's questions from all its sources, drop repeats, and take its sample.

    `placed` are the columns that the study's prompts read by name, which therefore stay attributes.
    """
    # It carries the options for reading, and collects the record of what was read.
    intake = Intake(GRADERS.get(grader).objection, source.skip_ungradable, seed, placed=placed)
    distinct: dict[str, QuestionRow] = {}
    row_count = 0
    for origin in (source, *source.also):
        intake.encoding = origin.encoding
        rows = _rows_of(origin, folder, intake, source.limit)
        if source.subjects or origin.subject:
            rows = _with_subjects(rows, source, origin)
        for row in rows:
            distinct.setdefault(question_key(row), row)
            row_count += 1
    if not distinct:
        raise FoilError(f"{source.file or source.dataset} holds no questions.")

    keys = list(distinct)
    if source.shuffle:
        # Ordering by hash, not by a shuffle, keeps a smaller sample inside every larger one.
        keys.sort(key=lambda key: content_key("order", [seed, key]))
    return QuestionSet(
        {key: distinct[key] for key in keys[: source.limit]},
        available=len(distinct),
        repeated=row_count - len(distinct),
        read=intake.read if intake.read["taken"] else None,
    )


def _with_subjects(
    rows: Iterable[QuestionRow], source: QuestionSource, origin: Origin
) -> Iterator[QuestionRow]:
    """Give each question its subject's attributes, and leave out unlisted subjects if asked.

    The attributes listed under "*" are for every subject.
    """
    for row in rows:
        subject = origin.subject or row.attributes.get("subject") or row.source
        if source.listed_subjects_only and subject not in source.subjects:
            continue
        of_the_subject = source.subjects.get("*", {}) | source.subjects.get(subject, {})
        row.attributes = of_the_subject | row.attributes | {"subject": subject}
        yield row


def _rows_of(
    origin: Origin, folder: Path, intake: Intake, limit: int | None
) -> Iterator[QuestionRow]:
    """Yield one source's questions. An error says how far the file had been read."""
    try:
        yield from _reader_of(origin, folder, intake, limit)
    except TableError as error:
        error.details["read"] = intake.read
        raise


def _reader_of(
    origin: Origin, folder: Path, intake: Intake, limit: int | None
) -> Iterable[QuestionRow]:
    """Return the questions of a file, of the study file itself, of a generator or of the hub."""
    if origin.file and origin.file.endswith(STORED_SUFFIX):
        return _read_stored(folder / origin.file)
    if origin.file:
        return read_questions(folder / origin.file, columns=origin.columns, intake=intake)
    if origin.texts:
        return _inline_questions(origin.texts, intake)
    if origin.generate:
        return generated(origin.generate, intake.seed, limit)
    return load_hub_questions(
        origin.dataset or "",
        split=origin.split,
        config=origin.config,
        columns=origin.columns,
        intake=intake,
        revision=origin.revision,
    )


def _read_stored(path: Path) -> list[QuestionRow]:
    """Read back the questions that Foil wrote out for a copy or an edit of a study."""
    try:
        return TypeAdapter(list[QuestionRow]).validate_json(path.read_bytes())
    except ValidationError:
        raise FoilError(
            f"A name that ends in {STORED_SUFFIX} is for questions that Foil wrote. "
            "Rename the file."
        ) from None


def _inline_questions(texts: list[str], intake: Intake) -> list[QuestionRow]:
    """Return the questions that the study file lists, which have no right answers."""
    rows = [
        QuestionRow(text.strip(), "", id=str(number), source="the study file")
        for number, text in enumerate(texts, 1)
    ]
    if intake.objection and intake.objection(rows[0]):
        raise FoilError(
            "Questions under 'texts' have no right answers. Remove 'grader', or put them in a file."
        )
    return rows
