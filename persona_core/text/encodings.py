"""Which encoding a text file was saved in."""

import codecs
import re

from persona_core.advice import Advice, Place

# Among more candidates, chardet misreads short Western texts: it takes Italian's "è" for a
# Cyrillic letter. So it chooses among these, and any other encoding has to be named.
_RECOGNISED = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
)
# Almost any bytes are valid Windows-1252, so chardet never rules it out. These do.
_NOT_WINDOWS_1252 = re.compile(
    # A character in UTF-8.
    rb"(?<![\x80-\xff])(?:[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2})(?![\x80-\xff])"
    # A word in another script.
    rb"|([\xa1-\xff])(?!\1)[\xa1-\xff]{4}"
)
# Python has these codecs too, but no file is saved in them.
_NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")


def encoding_of(sample: bytes) -> str:
    """Return the encoding in which to read a file, from a part of it that is not all ASCII.

    What is in no encoding that Foil recognises is taken for UTF-8, and so fails to decode.
    """
    import chardet

    detected = chardet.detect(sample, include_encodings=_RECOGNISED, max_bytes=len(sample) or 1)
    encoding = codecs.lookup(detected["encoding"] or "utf-8").name
    if encoding == "cp1252" and _NOT_WINDOWS_1252.search(sample):
        return "utf-8"
    return encoding


def checked_encoding(name: str) -> str:
    """Return the name that a user gave to an encoding, or raise ValueError if there is none."""
    try:
        # This fails for codecs that are not for text, such as base64.
        "".encode(name)
        is_known = codecs.lookup(name).name not in _NOT_FOR_FILES
    except (LookupError, ValueError):
        is_known = False
    if not is_known:
        raise ValueError(
            f"'{name[:40]}' is not an encoding. Give one such as utf-8, windows-1250 or shift-jis."
        )
    return name


def encoding_label(encoding: str) -> str:
    """Return an encoding's name as people write it, such as "Windows-1252" for "cp1252"."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name.startswith("cp125"):
        return name.replace("cp", "Windows-")
    return name.upper()


def undecodable(name: str, encoding: str, error: UnicodeError, first_line: int = 1) -> Advice:
    """Say where a file fails to decode. The bytes in the error begin on `first_line`."""
    line = first_line
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].count(b"\n")
    return Advice(Place(name, line), f": a character here is not {encoding_label(encoding)}.")
