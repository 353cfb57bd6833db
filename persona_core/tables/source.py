"""A file's bytes and text, whatever it was compressed or encoded with."""

import codecs
import gzip
import io
import itertools
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from persona_core.advice import Advice, Option
from persona_core.tables import limits
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.text.encodings import encoding_label, encoding_of, undecodable

_CHUNK_BYTES = 2**17
_HEAD_BYTES = 4096
_GZIP_SIGNATURE = b"\x1f\x8b"
_AS_SPACES = str.maketrans(',;|"', "    ")
_MAX_EXAMPLE_LENGTH = 30


class NotText(TableError):
    """A file that was opened as text, and is binary."""


class Source:
    """A file that can be read any number of times, as bytes or as text.

    `name` is what messages call it. `intake` holds the user's options, and so may name the
    encoding. It is told which encoding was used. Without one, errors do not suggest naming it.
    """

    def __init__(self, path: Path, name: str, intake: Intake | None = None) -> None:
        self.path = path
        self.name = name
        self._intake = intake
        # Once the text has been opened: its encoding and a word in it, unless that is UTF-8.
        self.encoding_remark = ""
        try:
            self.size = path.stat().st_size
            if not path.is_file():
                raise TableError(f"{name} is not a file. Save the table to a file and name that.")
            with path.open("rb") as file:
                self._is_gzipped = file.read(2) == _GZIP_SIGNATURE
        except FileNotFoundError:
            raise TableError(f"{name} does not exist. Check the path.") from None
        except OSError as error:
            raise TableError(f"{name} cannot be read: {error.strerror}.") from None
        if self.size > limits.MAX_FILE_BYTES:
            raise TableError(
                f"{name} is past the limit of {limits.MAX_FILE_BYTES >> 30} GB. Split it."
            )
        if self._is_gzipped:
            self.size = self._unpacked_size()

    def binary(self) -> IO[bytes]:
        """Open the file's bytes, unpacked."""
        if self._is_gzipped:
            return cast(IO[bytes], gzip.open(self.path))
        return self.path.open("rb")

    def text(self, newline: str) -> io.TextIOWrapper:
        """Open the file as text. `newline` is as for Python's `open`."""
        encoding = self._encoding
        return io.TextIOWrapper(self.binary(), encoding=encoding, newline=newline)

    def lines(self, newline: str) -> Iterator[str]:
        """Yield the file's lines, and refuse one that is too long before it is read whole."""
        most = limits.MAX_ROW_CHARACTERS
        with self.text(newline) as file:
            while line := file.readline(most + 1):
                if len(line) > most:
                    raise TableError(
                        f"{self.name} has a line past the limit of {most:,} characters."
                    )
                yield line

    @cached_property
    def head(self) -> bytes:
        """The file's first bytes, from which its format can be told."""
        with self.binary() as file:
            return file.read(_HEAD_BYTES)

    def _chunks(self) -> Iterator[bytes]:
        with self.binary() as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def _unpacked_size(self) -> int:
        """Measure a gzip file's content, and refuse one that is damaged or expands too far."""
        allowed = limits.unpacked_limit(self.size)
        size = 0
        try:
            for chunk in self._chunks():
                size += len(chunk)
                if size > allowed:
                    raise limits.expands_too_far(self.name)
        except (EOFError, OSError, zlib.error):
            raise TableError(
                f"{self.name} is a damaged or incomplete gzip file. Copy it again."
            ) from None
        return size

    @cached_property
    def _encoding(self) -> str:
        """The encoding that the user named, or else the one that the file seems to have.

        Finding it checks that the whole file decodes, and tells the user of any encoding but UTF-8.
        """
        if self._intake and self._intake.encoding:
            encoding = codecs.lookup(self._intake.encoding).name
        else:
            # A file can be too large to hold, and plain ASCII says nothing about its encoding.
            chunks = itertools.dropwhile(bytes.isascii, self._chunks())
            encoding = encoding_of(b"".join(itertools.islice(chunks, 2)) or self.head)
        if encoding == "utf-8" and self.head.startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"

        # The whole file is decoded now, so that no import fails half-way.
        example = ""
        for text in self._decoded_chunks(encoding):
            if not example and not encoding.startswith("utf-8"):
                example = _first_non_ascii_word(text)
        if example and self._intake:
            self.encoding_remark = self._encoding_remark(encoding, example)
            self._intake.remark(self.encoding_remark)
        return encoding

    def _decoded_chunks(self, encoding: str) -> Iterator[str]:
        """Yield the file's text in pieces, or refuse it at the first line that does not decode."""
        decoder = codecs.getincrementaldecoder(encoding)()
        line = 1
        try:
            for chunk in self._chunks():
                text = decoder.decode(chunk)
                line += text.count("\n")
                yield text
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            if encoding == "utf-8" and b"\0" in self.head:
                raise NotText(f"{self.name} is not a table.") from None
            cure = Advice(" Save the file as UTF-8")
            if self._intake:
                cure = Advice(cure, ", or name its encoding with ", Option("encoding"))
            cause = undecodable(self.name, encoding, error, line)
            raise TableError(cause, cure, ".", code="bad_encoding") from None

    def _encoding_remark(self, encoding: str, example: str) -> Advice:
        """Word the remark from which the user can see whether the encoding is the right one."""
        return Advice(
            f"{Path(self.name).name} is read as {encoding_label(encoding)}, as in '{example}'. ",
            "If that looks wrong, name its encoding with ",
            Option("encoding"),
            ".",
        )


def _first_non_ascii_word(text: str) -> str:
    """Return the first word that is not plain ASCII, shortened, or "" if there is none."""
    if text.isascii():
        return ""
    for word in text.translate(_AS_SPACES).split():
        if not word.isascii() and word.isprintable():
            plain_start = len(list(itertools.takewhile(str.isascii, word)))
            start = max(plain_start - _MAX_EXAMPLE_LENGTH // 2, 0)
            return word[start : start + _MAX_EXAMPLE_LENGTH]
    return ""
