"""JSON and JSON Lines, read as records: rows that name their cells."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from persona_core.advice import Place
from persona_core.tables import limits
from persona_core.tables.json_objects import rows_in_object
from persona_core.tables.limits import TableError
from persona_core.tables.source import Source
from persona_core.text.characters import storable

# Each record with its line, or with its number where it has no line.
Records = Iterator[tuple[int, Any]]

# An object or a list of rows. A code fence or a comment before it is then refused as bad JSON,
# and not misread as CSV.
_JSON_OPENING = re.compile(r'\s*(?:(?:```|//|#).*\s+)?(?:\{\s*["}\']|\[\s*(?:[{\["\]]|$))')
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_CHUNK_CHARACTERS = 2**20
# An error this many characters from the buffer's end may be only a word, a number or an escape that
# was cut in two.
_MAX_TOKEN_LENGTH = 16


class _RepeatedKey(ValueError):
    """An object that has a key twice. The argument is the key."""


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dictionary of a JSON object's members, unless one would hide another."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(repeated_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKey(storable(repeated_key[:100]))
    return members


# Numbers keep their spelling, so that an id such as 1e3 or 9007199254740993 survives.
_decoder = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda _: None,
    object_pairs_hook=_object_with_unique_keys,
    strict=False,
)


class _Value(NamedTuple):
    """A JSON value, with the line on which it starts and its length in characters."""

    line: int
    content: Any
    length: int


def parse_json_cell(text: str) -> Any:
    """Return the JSON value that a cell holds, or None if it holds none."""
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError):
        return None


def is_json(source: Source) -> bool:
    """Say whether a file's text begins as JSON or JSON Lines does."""
    with source.text("") as file:
        return bool(_JSON_OPENING.match(file.read(4096)))


def json_records(source: Source) -> Records:
    """Yield the rows of a JSON list, of JSON Lines, or of one object that holds a table."""
    with source.text("\n") as file:
        values = iter(_Scanner(file, source.name))
        first_two = list(itertools.islice(values, 2))
        held_rows: Iterable[Any] | None = None
        if len(first_two) == 1 and isinstance(first_two[0].content, dict):
            held_rows = rows_in_object(first_two[0].content, source.name)
        if held_rows is not None:
            yield from enumerate(held_rows, 1)
            return
        for line, content, length in itertools.chain(first_two, values):
            if length > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(source.name, line)
            yield line, content


class _Scanner:
    """Reads the members of one JSON list, or values one after another, a chunk at a time."""

    def __init__(self, file: IO[str], name: str) -> None:
        self._file = file
        self._name = name
        self._buffer = file.read(_CHUNK_CHARACTERS)
        self._position = 0
        self._line = 1
        self._is_in_list = self._buffer.lstrip().startswith("[")
        # A first value outside a list may be an object that holds the whole table.
        self._most_characters = limits.MAX_WHOLE_BYTES
        if self._is_in_list:
            self._move_to(self._buffer.index("[") + 1)
            self._most_characters = limits.MAX_ROW_CHARACTERS

    def __iter__(self) -> Iterator[_Value]:
        while True:
            self._skip_to_a_value()
            try:
                content, end = _decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                if self._read_more_after(error):
                    continue
                if self._position == len(self._buffer) and not self._is_in_list:
                    return
                raise self._syntax_error(error) from None
            except _RepeatedKey as error:
                raise self._error(f"the key '{error}' appears twice. Remove one.") from None
            except RecursionError:
                raise self._error(f"nested past {limits.MAX_NESTING} levels.") from None
            yield _Value(self._line, content, end - self._position)
            self._move_to(end)
            self._most_characters = limits.MAX_ROW_CHARACTERS

    def _move_to(self, position: int) -> None:
        """Advance in the buffer, counting lines."""
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _skip_to_a_value(self) -> None:
        """Advance past spaces and commas, and past the bracket that ends the list."""
        separator = _BETWEEN_VALUES.match(self._buffer, self._position)
        if separator:
            self._move_to(separator.end())
        if self._is_in_list and self._buffer.startswith("]", self._position):
            self._is_in_list = False
            self._position += 1
            self._skip_to_a_value()

    def _read_more_after(self, error: json.JSONDecodeError) -> bool:
        """Extend the buffer if its end may have caused the error. Say whether that was done."""
        unread_length = len(self._buffer) - self._position
        if unread_length > self._most_characters:
            raise self._error(f"past the limit of {self._most_characters:,} characters.") from None
        is_near_the_end = error.pos > len(self._buffer) - _MAX_TOKEN_LENGTH
        if not is_near_the_end and not _is_unterminated(error):
            return False
        # Doubling keeps down the number of times that a long value is parsed.
        more = self._file.read(max(_CHUNK_CHARACTERS, unread_length))
        if not more:
            return False
        self._buffer = self._buffer[self._position :] + more
        self._position = 0
        return True

    def _syntax_error(self, error: json.JSONDecodeError) -> TableError:
        """Return the error for text that is not JSON, or that ends too soon."""
        if self._buffer.startswith("```", self._position):
            return self._error("this is not JSON, but the ``` around a block of code. Remove it.")
        if self._buffer.startswith(("//", "#"), self._position):
            return self._error("this is not JSON, which has no comments. Remove the line.")
        if error.pos >= len(self._buffer.rstrip()) or _is_unterminated(error):
            cause = "the file ends in the middle of its JSON"
        else:
            cause = f"this is not JSON ({error.msg})"
        line = self._line
        # In JSON Lines the fault is on the row's line, even if it shows only on the next.
        if not self._buffer.startswith('{"', self._position):
            line += self._buffer.count("\n", self._position, error.pos)
        return TableError(
            Place(self._name, line), f": {cause}. Correct it, or copy the file again."
        )

    def _error(self, cause: str) -> TableError:
        return TableError(Place(self._name, self._line), f": {cause}")


def _is_unterminated(error: json.JSONDecodeError) -> bool:
    """Say whether the error is about a string that runs to the end of the buffer."""
    return error.msg.startswith("Unterminated")
