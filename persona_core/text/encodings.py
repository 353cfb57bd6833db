"""Which encoding a text file was saved in."""

import codecs
import re

from persona_core.advice import Place
from persona_core.errors import FoilError

_READABLE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Almost any bytes are valid Windows-1252, so a file in another encoding would be read as nonsense without a word.
_UTF8_CHARACTER = re.compile(
    rb"(?<![\x80-\xff])([\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2})(?![\x80-\xff])"
)
_ANOTHER_SCRIPT = re.compile(rb"([\xa1-\xff])(?!\1)[\xa1-\xff]{4}")


class EncodingError(FoilError):
    code = "bad_encoding"

    def __init__(self, name: str, line: int, cause: str) -> None:
        super().__init__(Place(name, line), f": {cause}. Save the file as UTF-8.")


def encoding_of(sample: bytes, name: str, first_line: int = 1) -> str:
    """`sample` has to hold the file's first character that is not ASCII, if it has one."""
    import chardet

    detected = chardet.detect(sample, include_encodings=_READABLE, max_bytes=len(sample) or 1)[
        "encoding"
    ]
    encoding = codecs.lookup(detected or "utf-8").name
    if encoding == "cp1252" and (
        odd := _UTF8_CHARACTER.search(sample) or _ANOTHER_SCRIPT.search(sample)
    ):
        mixed = odd.re is _UTF8_CHARACTER
        before = sample.decode(errors="replace").partition("\ufffd")[0].count("\n")
        cause = (
            "a character here is not UTF-8, as others are"
            if mixed
            else "this is neither UTF-8 nor Windows-1252"
        )
        raise EncodingError(name, first_line + before, cause)
    return encoding


def undecodable(name: str, error: UnicodeDecodeError, first_line: int = 1) -> EncodingError:
    line = first_line + error.object[: error.start].count(b"\n")
    stated = "Windows-1252" if error.encoding == "charmap" else error.encoding.upper()
    return EncodingError(
        name, line, f"a character here is not {stated}, as the rest of the file is"
    )
