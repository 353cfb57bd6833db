"""The questions that a study file names."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from generation.errors import FoilError
from generation.grading import answer_kind
from generation.keys import content_key
from generation.recipes import Asked
from generation.studyfile.spec import QuestionSource
from generation.tables import QuestionRow, load_hub_questions, read_questions


@dataclass(frozen=True)
class QuestionSet:
    rows: dict[str, QuestionRow]
    available: int
    repeated: int


def question_key(question: Asked) -> str:
    return content_key("question", [question.text, list(question.choices), question.answer, question.attributes])


def load_questions(source: QuestionSource, folder: Path, seed: int) -> QuestionSet:
    rows: Iterable[QuestionRow]
    if source.file:
        origin = str(folder / source.file)
        rows = read_questions(folder / source.file, columns=source.columns)
    else:
        origin = source.dataset or ""
        rows = load_hub_questions(origin, split=source.split, config=source.config, columns=source.columns)
    unique: dict[str, QuestionRow] = {}
    total = 0
    for row in rows:
        check_gradable(row, origin)
        unique.setdefault(question_key(row), row)
        total += 1
    if not unique:
        raise FoilError(f"{origin} holds no questions.")
    # Ordering by hash, not by a shuffle, keeps a smaller sample inside every larger one.
    keys = sorted(unique, key=lambda key: content_key("order", [seed, key])) if source.shuffle else unique
    chosen = {key: unique[key] for key in itertools.islice(keys, source.limit)}
    return QuestionSet(chosen, available=len(unique), repeated=total - len(unique))


def check_gradable(row: QuestionRow, origin: str) -> QuestionRow:
    if answer_kind(row.answer, row.choices, row.text) is None:
        raise FoilError(
            f"{origin}, line {row.line}, column 'answer': '{row.answer[:60]}' is not a number, yes or no, "
            "or one of the question's choices, so no reply could be graded. Mend or remove the row."
        )
    return row
