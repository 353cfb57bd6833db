"""A file's bytes and text, whatever it was compressed or encoded with."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from generation.tables import limits
from generation.tables.limits import TableError

_CHUNK = 2**20
_MARKS = (
    *((codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF32_BE, "utf-32"), (codecs.BOM_UTF8, "utf-8-sig")),
    *((codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16")),
)
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")
_SAVE_AS_UTF8 = "Save the file as UTF-8."


class Source:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        try:
            self.size = path.stat().st_size
            if not path.is_file():
                raise TableError(f"{name} is not a file. Save the table to a file and name that.")
            with path.open("rb") as file:
                self._gzipped = file.read(2) == b"\x1f\x8b"
        except FileNotFoundError:
            raise TableError(f"{name} does not exist. Check the path.") from None
        except OSError as error:
            raise TableError(f"{name} cannot be read: {error.strerror}.") from None
        if self.size > limits.MAX_FILE_BYTES:
            raise TableError(f"{name} is past the limit of {limits.MAX_FILE_BYTES >> 30} GB. Split it.")
        if self._gzipped:
            self.size = self._unpacked_size()

    def binary(self) -> IO[bytes]:
        return gzip.open(self.path) if self._gzipped else self.path.open("rb")  # type: ignore[return-value]

    def text(self, newline: str) -> io.TextIOWrapper:
        encoding = self._encoding
        return io.TextIOWrapper(self.binary(), encoding=encoding, newline=newline)

    def lines(self, newline: str) -> Iterator[str]:
        with self.text(newline) as file:
            while line := file.readline(limits.MAX_ROW_CHARACTERS + 1):
                if len(line) > limits.MAX_ROW_CHARACTERS:
                    raise TableError(
                        f"{self.name} has a line past the limit of {limits.MAX_ROW_CHARACTERS:,} characters."
                    )
                yield line

    @cached_property
    def head(self) -> bytes:
        with self.binary() as file:
            return file.read(4096)

    def _chunks(self) -> Iterator[bytes]:
        with self.binary() as file:
            while chunk := file.read(_CHUNK):
                yield chunk

    def _unpacked_size(self) -> int:
        size, allowed = 0, limits.unpacked_limit(self.size)
        try:
            for chunk in self._chunks():
                if (size := size + len(chunk)) > allowed:
                    raise limits.expands_too_far(self.name)
        except (EOFError, OSError, zlib.error):
            raise TableError(f"{self.name} is a damaged or incomplete gzip file. Copy it again.") from None
        return size

    @cached_property
    def _encoding(self) -> str:
        """Decided on the whole file, since the first accent may come on its last line."""
        marked = next((encoding for mark, encoding in _MARKS if self.head.startswith(mark)), None)
        if not marked and self.head.count(0) > len(self.head) / 4:
            marked = "utf-16-le" if self.head[1::2].count(0) > self.head[::2].count(0) else "utf-16-be"
        if not marked and sum(byte < 9 or 13 < byte < 26 for byte in self.head) > 3 + len(self.head) / 100:
            raise TableError(f"{self.name} is not a table. Use CSV, TSV, JSON, JSON Lines, xlsx or Parquet.")
        if (line := self._first_undecodable_line(marked or "utf-8")) is None:
            return marked or "utf-8"
        if marked or any(_UTF8_SEQUENCE.fullmatch(run[0]) for run in self._high_runs()):
            stated = (marked or "utf-8").upper().removesuffix("-SIG")
            raise TableError(
                f"{self.name}, line {line}: a character here is not {stated}, as the rest of the file is. "
                f"Retype it. {_SAVE_AS_UTF8}"
            )
        # Western text has an accent here and there; whole words of high bytes are another script.
        in_words = sum(len(run[0]) if len(run[0]) > 3 else -len(run[0]) for run in self._high_runs())
        if in_words > 0 or self._first_undecodable_line("cp1252"):
            raise TableError(f"{self.name}, line {line}: this is neither UTF-8 nor Windows-1252. {_SAVE_AS_UTF8}")
        return "cp1252"

    def _high_runs(self) -> Iterator[re.Match[bytes]]:
        return (run for chunk in self._chunks() for run in _HIGH_BYTES.finditer(chunk))

    def _first_undecodable_line(self, encoding: str) -> int | None:
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for chunk in self._chunks():
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        return None
