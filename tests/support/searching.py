"""Searching bytes for markers, through every packing that Foil or a library uses."""

import base64
import io
import re
import subprocess
import zipfile
import zlib
from contextlib import closing, suppress
from functools import lru_cache

import pyarrow.parquet

from persona_core import sqlite
from tests.support.services import program

_DEEPEST = 4
_COMPRESSED = re.compile(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]")
_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{24,}")
_HEX = re.compile(rb"(?<=\\x)(?:[0-9a-f]{2}){8,}")


def readings(data, depth=0):
    """Yield the bytes, and all that can be unpacked from them."""
    yield data
    if depth < _DEEPEST:
        for inner in _unpacked(data):
            yield from readings(inner, depth + 1)


def _unpacked(data):
    if data.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile):
            archive = zipfile.ZipFile(io.BytesIO(data))
            yield from map(archive.read, archive.namelist())
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        yield str(pyarrow.parquet.read_table(io.BytesIO(data)).to_pylist()).encode()
    for start in _COMPRESSED.finditer(data):
        with suppress(zlib.error):
            # This reads gzip and zlib alike, and a stream that is cut short.
            yield zlib.decompressobj(wbits=47).decompress(memoryview(data)[start.start() :])
    for run in set(_BASE64.findall(data)):
        # In a database's file, a run may begin with the end of the column before it.
        for skipped in range(4):
            digits = run[skipped:]
            whole_bytes = digits[:-1] if len(digits) % 4 == 1 else digits
            yield base64.urlsafe_b64decode(whole_bytes + b"==")
    for run in set(_HEX.findall(data)):
        yield bytes.fromhex(run.decode())


@lru_cache(maxsize=100)
def _searchable(data):
    """Join all readings of some bytes. Most files are searched many times, unchanged."""
    return b"\0".join(readings(data)).lower()


def find(markers, sources):
    """Return (name, place) for each marker that is in a source. Both are given as dictionaries."""
    found = set()
    for place, data in sources.items():
        text = _searchable(data)
        found.update(
            (name, place) for name, marker in markers.items() if marker.lower().encode() in text
        )
    return sorted(found)


def files_under(folder):
    """Return each file's name and bytes, by its path."""
    contents = {}
    for path in folder.rglob("*"):
        # A running site may remove a file at any moment.
        with suppress(FileNotFoundError):
            if path.is_file():
                contents[str(path.relative_to(folder.parent))] = path.read_bytes()
    contents[f"the names in {folder.name}"] = "\n".join(contents).encode()
    return contents


def database_of(foil):
    """Return every cell. In SQLite's own file, a long cell is split over pages."""
    url = foil.env.get("DATABASE_URL")
    if url:
        return {
            "database": subprocess.run(
                [program("pg_dump"), url], check=True, capture_output=True
            ).stdout
        }
    path = foil.folder / "home/foil.sqlite3"
    with closing(sqlite.driver.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [row for (table,) in tables for row in database.execute(f'SELECT * FROM "{table}"')]
    cells = [
        cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row
    ]
    # A file that is kept in a cell is recognised by its first bytes.
    packed = [
        reading
        for cell in cells
        if cell.startswith((b"PK\x03\x04", b"PAR1"))
        for reading in readings(cell)
    ]
    return {"database": b"\n".join([*cells, *packed])}
