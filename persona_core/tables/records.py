"""Formats whose rows name their own cells: JSON, JSON Lines and Parquet."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from persona_core.advice import Place
from persona_core.tables import limits
from persona_core.tables.limits import TableError
from persona_core.tables.source import Source
from persona_core.text.characters import storable

Records = Iterator[tuple[int, Any]]

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_HOLDERS = (
    "data",
    "rows",
    "records",
    "items",
    "examples",
    "instances",
    "questions",
    "responses",
    "ratings",
    "samples",
)
# An object of objects usually holds columns, as pandas writes it. With one of these inside, it holds rows by id.
_ONLY_IN_A_ROW = {"messages", "conversation_a"}
_CHUNK, _BATCH_BYTES = 2**20, 2**24


class _RepeatedKey(ValueError):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise _RepeatedKey(storable(Counter(key for key, _ in pairs).most_common(1)[0][0][:100]))
    return record


# Numbers keep their spelling, so that an id such as 1e3 or 9007199254740993 survives.
_decoder = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda _: None,
    object_pairs_hook=_unique,
    strict=False,
)


def parse_json_cell(text: str) -> Any:
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError):
        return None


def json_records(source: Source) -> Records:
    values = _values(source)
    first = list(itertools.islice(values, 2))
    if (
        len(first) == 1
        and isinstance(first[0][1], dict)
        and (held := _held_rows(first[0][1], source)) is not None
    ):
        return enumerate(held, 1)
    return (_as_a_row(source, *value) for value in itertools.chain(first, values))


def _as_a_row(source: Source, line: int, value: Any, length: int) -> tuple[int, Any]:
    if length > limits.MAX_ROW_CHARACTERS:
        raise limits.row_too_long(source.name, line)
    return line, value


def _held_rows(document: dict[str, Any], source: Source) -> Iterable[Any] | None:
    """The rows inside a file that is one object, in the shapes that pandas and benchmarks write."""
    firsts = (value[0] for value in document.values() if isinstance(value, list) and value)
    if any(
        isinstance(first, dict)
        and first.keys() & {"role", "from"}
        and first.keys() & {"content", "value"}
        for first in firsts
    ):
        # One conversation, whose messages are not rows.
        return None
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        rows = [row for row in document["data"] if isinstance(row, list)]
        return [dict(zip(map(str, document["columns"]), row, strict=False)) for row in rows]
    for key in (*_HOLDERS, *(document if len(document) == 1 else ())):
        if isinstance(held := document.get(key), list) and held and isinstance(held[0], dict):
            # BIG-bench keeps the words that go before every question beside the questions.
            before = {"context": document["task_prefix"]} if document.get("task_prefix") else {}
            return (
                [before | row if isinstance(row, dict) else row for row in held] if before else held
            )
    columns = list(document.values())
    if columns and all(isinstance(row, dict) and row.keys() & _ONLY_IN_A_ROW for row in columns):
        return [{"id": key} | row for key, row in document.items()]
    if columns and all(isinstance(column, dict) for column in columns):
        indexes = dict.fromkeys(index for column in columns for index in column)
        if len(indexes) * len(columns) > max(
            limits.MAX_EXPANSION // 10 * sum(map(len, columns)), 1_000_000
        ):
            raise TableError(
                f"{source.name} is an object whose members share almost no keys, so it is not a table of columns. "
                "Save it as a list of rows."
            )
        return (
            {"index": i} | {name: column.get(i) for name, column in document.items()}
            for i in indexes
        )
    if columns and all(
        isinstance(column, list) and len(column) == len(columns[0]) for column in columns
    ):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _values(source: Source) -> Iterator[tuple[int, Any, int]]:
    """The members of one array, or values one after another, each with the line it starts on and its length."""
    with source.text("\n") as file:
        buffer, line, position = file.read(_CHUNK), 1, 0
        in_array = buffer.lstrip().startswith("[")
        if in_array:
            position = buffer.index("[") + 1
            line += buffer.count("\n", 0, position)
        largest = limits.MAX_ROW_CHARACTERS if in_array else limits.MAX_WHOLE_BYTES
        while True:
            start = _BETWEEN_VALUES.match(buffer, position).end()  # type: ignore[union-attr]
            line, position = line + buffer.count("\n", position, start), start
            if in_array and buffer.startswith("]", position):
                in_array, position = False, position + 1
                continue
            try:
                value, end = _decoder.raw_decode(buffer, position)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(buffer) - 16 or error.msg.startswith("Unterminated")
                if len(buffer) - position > largest:
                    raise TableError(
                        Place(source.name, line), f": past the limit of {largest:,} characters."
                    ) from None
                if cut_short and (more := file.read(max(_CHUNK, len(buffer) - position))):
                    buffer, position = buffer[position:] + more, 0
                    continue
                if position == len(buffer) and not in_array:
                    return
                cut_short = error.pos >= len(buffer.rstrip()) or error.msg.startswith(
                    "Unterminated"
                )
                cause = (
                    "the file ends in the middle of its JSON"
                    if cut_short
                    else f"this is not JSON ({error.msg})"
                )
                at = (
                    line
                    if buffer.startswith('{"', position)
                    else line + buffer.count("\n", position, error.pos)
                )
                raise TableError(
                    Place(source.name, at), f": {cause}. Correct it, or copy the file again."
                ) from None
            except _RepeatedKey as error:
                raise TableError(
                    Place(source.name, line), f": the key '{error}' appears twice. Remove one."
                ) from None
            except RecursionError:
                raise TableError(
                    Place(source.name, line), f": nested past {limits.MAX_NESTING} levels."
                ) from None
            yield line, value, end - position
            line, position, largest = (
                line + buffer.count("\n", position, end),
                end,
                limits.MAX_ROW_CHARACTERS,
            )


def parquet_records(source: Source) -> Records:
    import pyarrow
    import pyarrow.parquet

    with source.binary() as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=_CHUNK)
            groups, allowed = (
                [*map(table.metadata.row_group, range(table.num_row_groups))],
                limits.unpacked_limit(source.size),
            )
            if sum(group.total_byte_size for group in groups) > allowed:
                raise limits.expands_too_far(source.name)
            line, unpacked = 1, 0
            for batch in table.iter_batches(
                batch_size=min((_rows_at_once(g, source) for g in groups), default=1)
            ):
                if (unpacked := unpacked + batch.nbytes) > allowed:
                    raise limits.expands_too_far(source.name)
                yield from enumerate(batch.to_pylist(), line)
                line += batch.num_rows
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError):
            raise TableError(
                f"{source.name} is a damaged or incomplete Parquet file. Copy it again."
            ) from None


def _rows_at_once(group: Any, source: Source) -> int:
    """A dictionary stores a cell once, however many rows hold it, so a small file can have very long rows."""
    rows, longest = max(group.num_rows, 1), 1
    for column in map(group.column, range(group.num_columns)):
        size = column.total_uncompressed_size
        is_packed = column.has_dictionary_page and size > 10 * column.total_compressed_size
        longest += size * -(-column.num_values // rows) if is_packed else size // rows
    if longest > 2 * limits.MAX_WHOLE_BYTES:
        raise limits.expands_too_far(source.name)
    return int(min(max(_BATCH_BYTES // longest, 1), 64))
