"""A file's bytes and text, whatever it was compressed or encoded with."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from persona_core.tables import limits
from persona_core.tables.limits import TableError
from persona_core.text.encodings import EncodingError, encoding_of, undecodable

_CHUNK = 2**17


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
            raise TableError(
                f"{name} is past the limit of {limits.MAX_FILE_BYTES >> 30} GB. Split it."
            )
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
            raise TableError(
                f"{self.name} is a damaged or incomplete gzip file. Copy it again."
            ) from None
        return size

    @cached_property
    def _encoding(self) -> str:
        """The whole file has to be valid in it, so that no import fails half-way."""
        sample, first_line = self._telling_part()
        line = 1
        try:
            decoder = codecs.getincrementaldecoder(
                encoding := encoding_of(sample, self.name, first_line)
            )()
            for chunk in self._chunks():
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except EncodingError as error:
            raise TableError(error.message) from None
        except UnicodeDecodeError as error:
            if error.encoding == "utf-8" and b"\0" in self.head:
                cure = "Use CSV, TSV, JSON, JSON Lines, xlsx or Parquet."
                raise TableError(f"{self.name} is not a table. {cure}") from None
            raise TableError(str(undecodable(self.name, error, line))) from None
        return encoding

    def _telling_part(self) -> tuple[bytes, int]:
        """A part that is not plain ASCII, and its first line. A file too large to hold may have one only at its end."""
        chunks, line = self._chunks(), 1
        for chunk in chunks:
            if not chunk.isascii():
                return chunk + next(chunks, b""), line
            line += chunk.count(b"\n")
        return self.head, 1
