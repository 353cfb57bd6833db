"""Streaming readers for the tables that people bring."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from generation.errors import FoilError
from generation.tables.rows import PairRow, QuestionRow, RatingRow, ResponseRow, Row

Columns = Mapping[str, str] | None


class TableError(FoilError):
    pass


def read_table(path: Path | str, *, columns: Columns = None, name: str | None = None) -> Iterator[Row]:
    with Path(path).open(encoding="utf-8-sig", newline="\n") as file:
        rows = map(json.loads, file) if str(path).endswith(".jsonl") else csv.DictReader(file)
        for line, row in enumerate(rows, 1):
            yield Row(row | {ours: row[theirs] for ours, theirs in (columns or {}).items()}, line)


def _question(row: Row) -> QuestionRow:
    answer = str(row.values["answer"]).rpartition("####")[2].strip()
    choices = tuple(row.values.get("choices") or ())
    return QuestionRow(row.values.get("question", ""), answer, choices, line=row.line)


def read_questions(
    path: Path | str, *, columns: Columns = None, name: str | None = None
) -> Iterator[QuestionRow]:
    return map(_question, read_table(path, columns=columns, name=name))


def load_hub_questions(
    name: str, *, split: str | None = None, config: str | None = None, columns: Columns = None
) -> Iterator[QuestionRow]:
    raise TableError(f"Cannot load {name} from the hub. Give a file with --questions.")


def read_responses(
    path: Path | str, *, factors: Sequence[str] = (), columns: Columns = None, name: str | None = None
) -> Iterator[ResponseRow]:
    for row in read_table(path, columns=columns, name=name):
        levels = {factor: str(row.values[factor]) for factor in factors}
        yield ResponseRow(_question(row), row.values["response"], levels, line=row.line)


def read_pairs(path: Path | str, *, columns: Columns = None, name: str | None = None) -> Iterator[PairRow]:
    for row in read_table(path, columns=columns, name=name):
        v = row.values
        yield PairRow(
            v.get("id", ""), v["question"], v["response_a"], v["response_b"], v.get("group", ""), row.line
        )


def holds_pairs(path: Path | str, *, columns: Columns = None, name: str | None = None) -> bool:
    return "response_a" in next(read_table(path, columns=columns, name=name)).values


def read_ratings(
    path: Path | str, *, columns: Columns = None, name: str | None = None
) -> Iterator[RatingRow]:
    for row in read_table(path, columns=columns, name=name):
        v = row.values
        yield RatingRow(
            v["item"], v["rater"], v["kind"], float(v["score"]), v.get("group", ""), line=row.line
        )


def spreadsheet_safe(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
